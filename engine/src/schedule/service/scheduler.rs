//! The workflow that keeps one schedule.

use std::future::pending;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::backfill::BackfillState;
use super::launcher::{LAUNCHER, ORDER, Order, REPORT, Report, STARTED};
use super::ledger::{Ledger, Pause};
use super::limit::{GRANT, PLACE, PlaceRequest};
use super::lookup::{Found, POLL_INTERVAL};
use super::round::{Decisions, Outlook, Round};
use super::watches::{Watched, Watches};
use super::{EVERY_RUN_COUNTS, Schedule, ScheduleStatus, consult};
use crate::model::{Failure, OnParentClose, Query, SCHEDULER_NAME, Signal, Update, Workflow};
use crate::schedule::ScheduledRun;
use crate::workflow::{Context, Either, State, select};

pub(super) const SCHEDULER: Workflow<Ledger, ()> = Workflow::new(SCHEDULER_NAME);
pub(super) const DEFINE: Signal<Schedule> = Signal::new("define");
pub(super) const COMMAND: Update<Command, ()> = Update::new("command");
pub(super) const STATUS: Query<(), ScheduleStatus> = Query::new("status");
pub(super) const UNSTARTED: Query<(), Vec<ScheduledRun>> = Query::new("unstarted");
pub(super) const DEFINITION: Query<(), Schedule> = Query::new("definition");
/// An update, since only a new event tells a workflow the time.
pub(super) const LOOK: Update<(), (Schedule, Timestamp)> = Update::new("look");

/// Far below the engine's hint, since the history is replayed at each start of the service.
const HISTORY_EVENTS_MAX: u32 = 2000;

const TRIGGERS_WAITING_MAX: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Command {
    Pause,
    Resume,
    Withdraw(String),
    Trigger(Box<ScheduledRun>),
    Backfill(Box<BackfillState>),
    CancelBackfill,
}

pub(super) async fn keep_schedule(ctx: Context, ledger: Ledger) -> Result<(), Failure> {
    let mut scheduler = Scheduler::new(&ctx, ledger);
    let outcome = scheduler.keep_until_history_is_long().await;
    if let Some(launcher) = &scheduler.launcher {
        // It fails only if the launcher has gone already.
        _ = ctx.signal(launcher, ORDER, Order::Retire).await;
    }
    outcome.inspect_err(|_| discard_reports(&ctx))?;
    ctx.continue_as_new(SCHEDULER, scheduler.ledger.get()).await
}

/// A schedule that has been removed has no use for them, and they would count as unread.
fn discard_reports(ctx: &Context) {
    while ctx.try_receive(STARTED).is_some() {}
    while ctx.try_receive(REPORT).is_some() {}
    while ctx.try_receive(PLACE).is_some() {}
}

struct Scheduler {
    ctx: Context,
    ledger: State<Ledger>,
    /// Whether something has changed that the last round did not see.
    is_stale: State<bool>,
    /// This generation's launcher, once it has needed one.
    launcher: Option<String>,
    watches: Watches,
}

/// What ends the wait between two rounds.
enum Wake {
    Reported(Report),
    Defined(Box<Schedule>),
    Asked(PlaceRequest),
    Ended(Watched, Option<Found>),
    /// The time has come, or a command has been obeyed.
    Due,
}

impl Scheduler {
    fn new(ctx: &Context, ledger: Ledger) -> Self {
        let (ledger, is_stale) = (ctx.state(ledger), ctx.state(false));
        let (clock, flag) = (ctx.clone(), is_stale.clone());
        ledger.on_query(STATUS, |ledger, ()| ScheduleStatus::of(ledger));
        ledger.on_query(UNSTARTED, |ledger, ()| ledger.unstarted().cloned().collect());
        ledger.on_query(DEFINITION, |ledger, ()| ledger.schedule.clone());
        ledger.on_update(LOOK, |_, ()| Ok(()), move |it, ()| (it.schedule.clone(), clock.now()));
        ledger.on_update(COMMAND, validate, move |ledger, command| {
            obey(ledger, command);
            flag.set(true);
        });
        Self { ctx: ctx.clone(), ledger, is_stale, launcher: None, watches: Watches::default() }
    }

    async fn keep_until_history_is_long(&mut self) -> Result<(), Failure> {
        loop {
            self.read_signals();
            let wake_at = self.round().await?;
            let wake = self.wait(wake_at).await;
            self.note_starts();
            self.handle(wake?);
            if self.ctx.history_length() >= HISTORY_EVENTS_MAX {
                return Ok(());
            }
        }
    }

    fn read_signals(&mut self) {
        self.note_starts();
        while let Some(schedule) = self.ctx.try_receive(DEFINE) {
            self.handle(Wake::Defined(schedule.into()));
        }
        while let Some(report) = self.ctx.try_receive(REPORT) {
            self.handle(Wake::Reported(report));
        }
        while let Some(request) = self.ctx.try_receive(PLACE) {
            self.handle(Wake::Asked(request));
        }
    }

    /// A start calls for no round, so it is not waited for. It is noted before the run's end.
    fn note_starts(&self) {
        while let Some(date) = self.ctx.try_receive(STARTED) {
            self.ledger.change(|ledger| ledger.note_start(date));
        }
    }

    fn handle(&mut self, wake: Wake) {
        let (ledger, now) = (&self.ledger, self.ctx.now());
        match wake {
            Wake::Reported(report) => ledger.change(|it| it.note_end(report)),
            Wake::Defined(schedule) => ledger.change(|it| it.redefine(*schedule, now)),
            Wake::Asked(PlaceRequest::Claim(id)) => {
                // It may be watching an earlier run of that id.
                self.watches.remove(&Watched::Rerun(id.clone()));
                ledger.change(|it| it.queue_rerun(id));
            }
            Wake::Asked(PlaceRequest::Release(id)) | Wake::Ended(Watched::Rerun(id), _) => {
                ledger.change(|it| it.forget_rerun(&id));
            }
            Wake::Asked(PlaceRequest::Leave(id)) => ledger.change(|it| it.stop_counting(&id)),
            Wake::Ended(Watched::Launcher(id), _) => self.forget_launcher(&id),
            Wake::Ended(Watched::Orphan(date), run) => {
                ledger.change(|it| it.settle_orphan(date, run));
            }
            Wake::Due => {}
        }
    }

    /// Starts and cancels what it should, and says when the clock next matters.
    async fn round(&mut self) -> Result<Option<Timestamp>, Failure> {
        self.is_stale.set(false);
        consult::refresh(&self.ctx, &self.ledger).await;
        let (now, is_patched) = (self.ctx.now(), self.ctx.patched(EVERY_RUN_COUNTS));
        self.ledger.change(|ledger| ledger.is_patched = is_patched);
        let outlook = || self.ledger.read(|ledger| Outlook::of(ledger, now));
        let outlook = self.ctx.side_effect("outlook", outlook).await;
        let Decisions { starts, grants, cancellations, wake_at } =
            self.ledger.change(|ledger| Round::decide(ledger, outlook, now));
        if !starts.is_empty() {
            let target = self.ledger.read(|ledger| ledger.schedule.target.clone());
            let launcher = self.order_start(Order::Start { target, runs: starts }).await?;
            self.ledger.change(|ledger| ledger.assign_launcher(&launcher));
        }
        for id in grants {
            if self.ctx.signal(&id, GRANT, ()).await.is_err() {
                self.ledger.change(|ledger| ledger.forget_rerun(&id));
                self.is_stale.set(true);
            }
        }
        for (date, launcher) in cancellations {
            if self.ctx.signal(&launcher, ORDER, Order::Cancel(date)).await.is_err() {
                self.forget_launcher(&launcher);
            }
        }
        Ok(wake_at.into_iter().chain(self.ledger.read(|ledger| ledger.next_question(now))).min())
    }

    /// Returns the id of the launcher that took the order.
    async fn order_start(&mut self, order: Order) -> Result<String, Failure> {
        loop {
            let launcher = match &self.launcher {
                Some(launcher) => launcher.clone(),
                None => self.start_launcher().await?,
            };
            match self.ctx.signal(&launcher, ORDER, order.clone()).await {
                Ok(()) => return Ok(launcher),
                Err(_) => self.forget_launcher(&launcher),
            }
        }
    }

    async fn start_launcher(&mut self) -> Result<String, Failure> {
        loop {
            let call = self.ctx.shielded().child(LAUNCHER, self.ctx.id());
            match call.on_parent_close(OnParentClose::Abandon).start().await {
                Ok(launcher) => {
                    let id = self.launcher.insert(launcher.id().into()).clone();
                    self.watches.add_child(launcher);
                    return Ok(id);
                }
                Err(_) if self.ctx.patched(EVERY_RUN_COUNTS) => {
                    self.ctx.sleep(POLL_INTERVAL).await?;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    fn forget_launcher(&mut self, launcher: &str) {
        self.launcher.take_if(|current| current == launcher);
        self.ledger.change(|ledger| ledger.forget_launcher(launcher));
        self.is_stale.set(true);
    }

    async fn wait(&mut self, until: Option<Timestamp>) -> Result<Wake, Failure> {
        let Self { ctx, ledger, is_stale, launcher, watches } = self;
        let is_patched = ledger.read(|ledger| ledger.is_patched);
        if is_patched {
            let mut wanted = ledger.read(Ledger::to_watch);
            wanted.extend(launcher.clone().map(Watched::Launcher));
            ledger.read(|ledger| watches.set(ctx, &ledger.schedule.name, wanted));
        }
        let ended = async { if is_patched { watches.next_end().await } else { pending().await } };
        let alarm = async {
            match until {
                Some(time) => ctx.sleep_until(time).await,
                None => pending().await,
            }
        };
        // Signals come first, so a launcher's last reports are read before its end is.
        let signal = select(ctx.receive(REPORT), select(ctx.receive(DEFINE), ctx.receive(PLACE)));
        let due = select(is_stale.until(|it| *it), alarm);
        match select(signal, select(ended, due)).await {
            Either::Left(Either::Left(report)) => report.map(Wake::Reported),
            Either::Left(Either::Right(Either::Left(schedule))) => {
                schedule.map(Box::new).map(Wake::Defined)
            }
            Either::Left(Either::Right(Either::Right(request))) => request.map(Wake::Asked),
            Either::Right(Either::Left((watched, run))) => Ok(Wake::Ended(watched, run)),
            Either::Right(Either::Right(Either::Left(due) | Either::Right(due))) => {
                due.map(|()| Wake::Due)
            }
        }
    }
}

fn validate(ledger: &Ledger, command: &Command) -> Result<(), Failure> {
    let name = &ledger.schedule.name;
    let problem = match command {
        Command::Trigger(_) if ledger.triggered.len() >= TRIGGERS_WAITING_MAX => {
            format!(
                "{TRIGGERS_WAITING_MAX} triggered runs of `{name}` are waiting; try again later"
            )
        }
        Command::Trigger(run)
            if ledger.active.contains_key(&run.logical_date)
                || ledger.triggered.iter().any(|other| other.logical_date == run.logical_date) =>
        {
            format!("`{name}` has a run for {} already; choose another date", run.logical_date)
        }
        Command::Trigger(run) if ledger.has_name(&run.name) => {
            format!("`{name}` has a run of that name already; choose another")
        }
        Command::Backfill(new)
            if ledger
                .open_backfill()
                .is_some_and(|open| open.is_stopped || open.request != new.request) =>
        {
            format!("`{name}` has a backfill under way; wait for it, or cancel it")
        }
        _ => return Ok(()),
    };
    Err(Failure::permanent(problem))
}

fn obey(ledger: &mut Ledger, command: Command) {
    match command {
        Command::Pause | Command::Resume => {
            let pauses = matches!(command, Command::Pause);
            ledger.pause = pauses.then_some(Pause::ByOperator);
            ledger.backfill.iter_mut().for_each(|backfill| backfill.is_held = pauses);
        }
        Command::Withdraw(reason) => ledger.withdrawal = Some(reason),
        Command::Trigger(run) => ledger.triggered.push_back(*run),
        // A repeat of the request that is under way.
        Command::Backfill(_) if ledger.open_backfill().is_some() => {}
        Command::Backfill(backfill) => ledger.backfill = Some(*backfill),
        Command::CancelBackfill => ledger.cancel_backfill(),
    }
}
