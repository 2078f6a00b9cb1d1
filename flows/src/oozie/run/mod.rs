//! The workflow that interprets a definition.
//!
//! This is workflow code: every replay must ask for the same things in the same order, so a change
//! to what it asks for needs a new [`Edition`].

mod action;
mod board;
mod calls;
mod coordinated;
mod external;
mod notify;
mod resolve;
mod scope;
mod sub_workflow;
mod walk;

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::future::join;
use musher::schedule::{schedule_of, within_limit};
use musher::{Activity, Builder, ChildCall, Context, Failure, Signal, Workflow};
use serde::{Deserialize, Serialize};

use self::board::Board;
pub(super) use self::board::{SHEET, Sheet};
use self::calls::Calls;
pub(super) use self::calls::{Decision, HOLD};
pub(super) use self::coordinated::CLEANER;
pub(crate) use self::coordinated::{ACTION, Order, TIMEOUT_MESSAGE};
pub(super) use self::coordinated::{Again, INPUTS, Stage};
use self::notify::Notifier;
pub(super) use self::notify::PARENT_ID;
use super::definition::Definition;
use super::load::{Edition, LOAD, Load, Pinned};
use super::rerun::{ORIGIN, Plan, RECALL};
use super::{Element, FAILED, Properties, Submission, WORKFLOW, id};
use crate::launch::{self, tidy};
use crate::{Workspace, pipeline};

/// Lets a job begin that was submitted and not started.
pub(super) const START: Signal<()> = Signal::new("oozie.start");
pub(super) const SUB_WORKFLOW: Workflow<Start, ()> = Workflow::new("oozie.sub-workflow");
const TIDY: Activity<(), ()> = Activity::new("oozie.tidy");

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    load: Load,
    plan: Plan,
    /// The `<global>` sections that parents hand down, the outermost first.
    globals: Vec<Element>,
    depth: u32,
    /// The job that the same task of a DAG ran last, from which the plan is yet to be taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resumes: Option<String>,
}

impl Start {
    fn outermost(load: Load, plan: Plan) -> Self {
        Self { load, plan, globals: Vec::new(), depth: 0, resumes: None }
    }
}

/// One run of a definition.
struct Job<'a> {
    calls: Calls,
    pinned: &'a Pinned,
    definition: Definition<'a>,
    /// With its own `<global>` added.
    start: Start,
    board: Rc<RefCell<Board>>,
    notifier: Notifier,
    naming: Naming,
}

/// How a job comes by the id that it goes by.
#[derive(Clone)]
struct Naming {
    edition: Edition,
    given: Option<String>,
}

impl Naming {
    /// The run's id is asked for each time, since a fork takes a new one.
    fn id(&self, ctx: &Context) -> String {
        match self.edition {
            Edition::First => ctx.id(),
            Edition::Second => id::of_run(&self.given.clone().unwrap_or_else(|| ctx.id())),
        }
    }
}

impl Job<'_> {
    /// What `wf:id()` gives.
    fn id(&self) -> String {
        self.naming.id(&self.calls.ctx)
    }

    fn is_first_edition(&self) -> bool {
        self.pinned.edition == Edition::First
    }
}

pub(super) fn register(builder: Builder, workspace: Workspace) -> Builder {
    calls::register(coordinated::POOLS.register(builder))
        .workflow(ACTION, coordinated::run)
        .resume_on_cancel(ACTION)
        .workflow(CLEANER, coordinated::clean_up)
        .retention(CLEANER, std::time::Duration::from_secs(86_400))
        .activity(TIDY, move |attempt, ()| tidy::run(&workspace, attempt, tidy::everything))
        .resume_on_cancel(WORKFLOW)
        .resume_on_cancel(SUB_WORKFLOW)
        .workflow(WORKFLOW, |ctx, submission| {
            let Submission { application, properties, rerun, is_handed_over, awaits_start } =
                submission;
            let (load, plan) = (
                Load::Installed { application, properties, earlier: None },
                rerun.unwrap_or_default(),
            );
            let has_origin = is_handed_over || plan.number > 0;
            run(ctx, Start::outermost(load, plan), has_origin, awaits_start)
        })
        .workflow(SUB_WORKFLOW, |ctx, start| async move {
            // Its input names any file, and carries a `<global>`.
            if ctx.parent_id().is_none() {
                return Err(failed("only a job can start a sub-workflow; start `oozie` instead"));
            }
            run(ctx, start, false, false).await
        })
}

/// Runs the application at a path as a DAG's task, with `properties` over those in the file
/// `config`. If the task's `last_job` did not succeed, this one skips what that one had done.
pub(crate) fn task(
    ctx: &Context,
    path: PathBuf,
    config: Option<PathBuf>,
    properties: Properties,
    last_job: Option<String>,
) -> ChildCall<()> {
    let start = Start::outermost(Load::Task { path, config, properties }, Plan::default());
    let resumes = last_job.filter(|_| ctx.patched("oozie.task-resumes"));
    ctx.child(SUB_WORKFLOW, Start { resumes, ..start })
}

async fn run(
    ctx: Context,
    mut start: Start,
    has_origin: bool,
    awaits_start: bool,
) -> Result<(), Failure> {
    let board = Board::shown(&ctx, Board::new(start.plan.clone(), start.resumes.clone()));
    if let Some(last_job) = start.resumes.take() {
        start.plan = ctx.call(RECALL, last_job).policy(launch::policy()).await?;
        *board.borrow_mut() = Board::new(start.plan.clone(), None);
    }
    if let Load::Installed { earlier, .. } = &mut start.load
        && has_origin
    {
        *earlier = ctx.receive(ORIGIN).await?;
    }
    board.borrow_mut().awaits_start = awaits_start;
    interpret(&ctx, start, &board).await
}

/// Reads the definition, and follows it to its end.
async fn interpret(
    ctx: &Context,
    mut start: Start,
    board: &Rc<RefCell<Board>>,
) -> Result<(), Failure> {
    let (Load::Installed { properties, .. }
    | Load::Task { properties, .. }
    | Load::SubWorkflow { properties, .. }) = &start.load;
    board.borrow_mut().note_given(properties);
    let loaded = ctx.call(LOAD, start.load.clone()).policy(launch::policy()).await;
    let pinned = Rc::new(loaded.map_err(|it| if it.is_cancelled() { it } else { failed(it) })?);
    let root = Element::parse(&pinned.text, usize::MAX).map_err(|(_, it)| failed(it.message))?;
    start.globals.extend(root.child("global").cloned());
    let definition = Definition::new(&root);
    board.borrow_mut().lay_out(&definition, pinned.clone());
    if board.borrow().awaits_start {
        ctx.receive(START).await?;
        board.borrow_mut().awaits_start = false;
    }
    let naming = Naming { edition: pinned.edition, given: start.plan.job_id.clone() };
    let (notifier, deliveries) =
        Notifier::new(ctx, &pinned.properties, naming.clone(), board.clone());
    // A coordinator's action sees to its own place, and counts itself.
    let is_action = board.borrow().gate.is_some();
    let (name, began, calls) = (board.borrow().graph.name.clone(), ctx.now(), Calls::new(ctx));
    let job =
        Job { calls, pinned: &pinned, definition, start, board: board.clone(), notifier, naming };
    // The walk owns the job, so that its end tells the deliveries that no more will come.
    let work = async { join(job.walk(ctx), deliveries).await.0 };
    let end = match schedule_of(&ctx.id()).filter(|_| !is_action) {
        Some(schedule) => within_limit(ctx, schedule, work).await,
        None => work.await,
    };
    // What was staged for the actions of a job that failed helps to find out why.
    if end.is_ok() && board.borrow().graph.nodes.iter().any(|it| !it.logs.is_empty()) {
        tidy::after_run(ctx, TIDY, ()).await;
    }
    if ctx.parent_id().is_none() && !is_action {
        pipeline::count_run(ctx, &name, began, &end);
    }
    end
}

fn failed(message: impl std::fmt::Display) -> Failure {
    Failure::permanent(message).with_code(FAILED)
}
