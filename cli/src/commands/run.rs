//! `musher run`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use musher::Timestamp;
use musher_console::api::{GetSchedule, Json, Kind};
use musher_flows::dag::{DAG, DagFile};
use musher_flows::oozie::{CoordinatorFile, Oozie, Submission};
use musher_flows::{Handover, Problem, Report, Severity};
use serde_json::json;

use crate::alerts::AlertOptions;
use crate::coordinators::{self, Follower};
use crate::engine::{self, Engine, Gone};
use crate::flows::{self, ActionOptions, Duties, JobProperties};
use crate::hosting::{Listen, Site, until_stopped};
use crate::session::{Remote, Session};
use crate::{Context, Exit, arguments, dags, progress};

/// How long an engine that has gone is given to come back, before the command takes its store.
const RESTART_PATIENCE: Duration = Duration::from_secs(5);

/// Run a definition to its end, showing each node's progress
#[derive(clap::Args)]
#[command(
    after_help = "If an engine has the store, as `musher serve` does, the job is handed to it.

Examples:
  musher run app/ --config app/job.properties -D day=2021-03-07
  musher run app/ --id nightly-7 --mount hdfs://localhost:8020=data
  musher run app/coordinator.xml --config app/job.properties
  musher run examples/dags/hello.yml --date 2021-03-07 -D name=Ada
  musher run dags/etl.py --python .venv/bin/python --conf '{\"rows\": 100}'"
)]
pub(crate) struct Args {
    /// A definition, a folder that holds Oozie's, or the properties of a coordinator or bundle
    path: PathBuf,
    /// The run's id. The same id again resumes that run, or reports how it ended
    #[arg(long)]
    id: Option<String>,
    /// Which of the file's DAGs
    #[arg(long, value_name = "ID")]
    dag: Option<String>,
    /// The logical date of a DAG's run [default: now]
    #[arg(long, value_name = "TIME")]
    date: Option<String>,
    /// Values for a DAG's run, as a JSON object, @FILE, or - for standard input
    #[arg(long, value_name = "JSON", value_parser = arguments::json)]
    conf: Option<Json>,
    #[command(flatten)]
    properties: JobProperties,
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    actions: ActionOptions,
    #[command(flatten)]
    alerts: AlertOptions,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    ensure!(
        args.is_dag() || args.dag.is_none() && args.date.is_none() && args.conf.is_none(),
        "--conf, --dag and --date are for a DAG's file; give an Oozie job its values with -D"
    );
    let place = &context.place;
    let oozie = Oozie::new(place.workspace(), args.actions.settings());
    if let Some(file) = oozie.read_coordinators(&args.path, &args.properties.read()?) {
        return args.run_coordinators(file, context);
    }
    let live = engine::find_live(place)?;
    let is_live = live.is_some();
    // A run that exists has its own copy of the definition, whatever has become of the file.
    let may_resume = args.id.is_some() && (is_live || place.exists()?);
    let mut read = None;
    if !may_resume {
        let Some(job) = args.read(context, is_live)? else { return Ok(Exit::Unsuccessful) };
        read = Some(job);
    }
    let mut engine = args.reach(context, live, false)?;
    let id = match &args.id {
        Some(id) if args.is_started(&engine, id)? => id.clone(),
        _ => {
            let read = read.map_or_else(|| args.read(context, is_live), |job| Ok(Some(job)))?;
            let Some((name, job)) = read else {
                return engine.close().map(|()| Exit::Unsuccessful);
            };
            let id = args.id.clone().unwrap_or_else(|| new_id(&name));
            engine.start(&id, job)?;
            let place = if engine.is_own() { "" } else { " on the running engine" };
            context.output.note(format_args!("Started {id}{place}"));
            id
        }
    };
    loop {
        match progress::follow(context, engine, &id) {
            // It may have been another `musher run`, whose own job has ended.
            Err(error) if error.is::<Gone>() && place.url.is_none() => {
                context.output.note(format_args!("The engine has gone; looking for {id} again"));
                std::thread::sleep(RESTART_PATIENCE);
                engine = args.reach(context, engine::find_live(place)?, false)?;
            }
            ended => return ended,
        }
    }
}

impl Args {
    fn is_dag(&self) -> bool {
        DagFile::is_named_like_one(&self.path)
    }

    fn run_coordinators(&self, file: CoordinatorFile, context: &Context) -> Result<Exit> {
        let live = engine::find_live(&context.place)?;
        let judge = if live.is_some() { show_problems } else { admit };
        if !judge(context, &file.report)? {
            return Ok(Exit::Unsuccessful);
        }
        let engine = self.reach(context, live, file.has_contacts())?;
        let session = Session::open(&context.place, Kind::Read)?;
        let id =
            self.id.clone().map_or_else(|| self.id_for(&file, &session), Ok)?.replace('@', "-");
        if coordinators::schedules_of(&session, &id)?.is_empty() {
            let is_taken = session.call(GetSchedule { name: id.clone() }).is_ok();
            ensure!(!is_taken, "`{id}` is a schedule of something else; choose another --id");
            context.output.note(format_args!("Started {id}"));
            engine.start(&id, Handover::of_coordinators(file))?;
        } else {
            context.output.note(format_args!("Going on with {id}"));
            // A kill may have come before all of a bundle's coordinators were defined.
            let defined = coordinators::schedules_of(&session, &id)?;
            let mut rest = file.with_id(&id);
            rest.coordinators.retain(|it| !defined.iter().any(|known| known.name == it.id()));
            engine.start(&id, Handover::of_coordinators(rest))?;
        }
        let followed = until_stopped(Follower::new(context, &session).follow_job(&id))?;
        let verdict = followed.map(|it| it.map(Follower::verdict));
        drop(session);
        if let (Some(_), Engine::Own(host)) = (&verdict, &engine) {
            host.deliver_alerts(&context.output)?;
        }
        engine.close()?;
        let Some(verdict) = verdict else {
            bail!(
                "`{id}` has not ended; the same command goes on with it, and `musher schedules remove` ends it"
            );
        };
        verdict?.show(context, &id)
    }

    /// The same command goes on with a job that it began, since a second would repeat its actions.
    fn id_for(&self, file: &CoordinatorFile, session: &Session) -> Result<String> {
        let command = (application_name(&file.report.path)?, self.properties.read()?);
        let hash = siphasher::sip::SipHasher13::new().hash(&serde_json::to_vec(&command)?) >> 40;
        let first = format!("{}-{hash:06x}", file.name);
        let mut ids = std::iter::once(first.clone()).chain((2..).map(|it| format!("{first}-{it}")));
        loop {
            let id = ids.next().unwrap_or_default().replace('@', "-");
            let schedules = coordinators::schedules_of(session, &id)?;
            if schedules.is_empty() || !schedules.iter().all(coordinators::is_over) {
                return Ok(id);
            }
        }
    }

    /// Gives the definition's name and its job, or `None` if it is invalid.
    fn read(&self, context: &Context, is_live: bool) -> Result<Option<(String, Handover)>> {
        let properties = self.properties.read()?;
        if self.is_dag() {
            let file = DagFile::read(&self.path, &dags::read_options_by_hand(context));
            // An error in another DAG of the file does not stop one that is named.
            if file.choose(self.dag.as_deref()).is_ok() {
                dags::print_problems(&file.report);
            } else if !show_problems(context, &file.report)? {
                return Ok(None);
            }
            let dag = file.choose(self.dag.as_deref())?;
            let date = dags::date(self.date.as_deref(), &dag.timetable().zone)?;
            let mut run = dag.try_manual_run(date, Timestamp::now())?;
            run.conf = dags::conf(self.conf.as_ref(), properties)?;
            return Ok(Some((dag.id().into(), Handover::of_dag(run))));
        }
        let oozie = Oozie::new(context.place.workspace(), self.actions.settings());
        let report = oozie.check_job(&self.path, &properties);
        // A live engine may have clients that this command does not see.
        let judge = if is_live { show_problems } else { admit };
        if !judge(context, &report)? {
            return Ok(None);
        }
        let name = application_name(&self.path)?;
        let job = oozie.hand_over(&self.path, Submission::new(&name).properties(properties));
        Ok(Some((name, job)))
    }

    /// Takes the live engine, or else opens one.
    fn reach(
        &self,
        context: &Context,
        live: Option<Remote>,
        mails_contacts: bool,
    ) -> Result<Engine> {
        let place = &context.place;
        let remote = match live.ok_or_else(|| Site::claim(place, &self.listen)) {
            Ok(remote) => remote,
            Err(Ok(site)) => {
                let name = application_name(&self.path)?;
                let install = |oozie: &Oozie| _ = oozie.install(name, &self.path);
                let duties =
                    Duties { alerts: Some(&self.alerts), mails_contacts, ..Duties::default() };
                return flows::open(site, place, self.actions.settings(), duties, install)
                    .map(Engine::Own);
            }
            // Another command may have been quicker.
            Err(Err(refusal)) => engine::find_live(place).ok().flatten().ok_or(refusal)?,
        };
        ensure!(self.listen.listen.is_none(), "the running engine has a console; drop --listen");
        self.alerts.check_none_typed()?;
        match self.is_dag() {
            true => self.actions.check_none_typed()?,
            false => self.actions.check_a_job_keeps_all()?,
        }
        Ok(Engine::Live(remote))
    }

    /// Fails if the id is that of something else.
    fn is_started(&self, engine: &Engine, id: &str) -> Result<bool> {
        let Some(run) = engine.find(id)? else { return Ok(false) };
        let (earlier, own) = match self.is_dag() {
            true => (run.workflow, DAG.name().into()),
            false => {
                let earlier = Submission::of_history(&engine.history(id)?)?;
                (earlier.application().into(), application_name(&self.path)?)
            }
        };
        ensure!(earlier == own, "`{id}` is a run of `{earlier}`; choose another --id");
        Ok(true)
    }
}

/// Like [`show_problems`], but it fails if a client is missing.
pub(super) fn admit(context: &Context, report: &Report) -> Result<bool> {
    let is_missing = |problem: &Problem| problem.code == Problem::MISSING_PROGRAM;
    if !report.is_valid() || !report.problems.iter().any(is_missing) {
        return show_problems(context, report);
    }
    let mut report = report.clone();
    let missing = report.problems.iter_mut().filter(|problem| is_missing(problem));
    missing.for_each(|problem| problem.severity = Severity::Error);
    dags::print_problems(&report);
    bail!("a client program is missing, so nothing was started");
}

/// Prints the problems, and says whether the file is valid.
fn show_problems(context: &Context, report: &Report) -> Result<bool> {
    report.path.metadata().with_context(|| report.path.display().to_string())?;
    dags::print_problems(report);
    if !report.is_valid() && context.output.json {
        let verdict = json!({"id": null, "status": "failed", "message": report.to_string()});
        context.output.show(&verdict, |_| String::new())?;
    }
    Ok(report.is_valid())
}

/// The same for `app`, `./app/` and `app/workflow.xml`, even once the file is gone.
fn application_name(path: &Path) -> Result<String> {
    let path = if path.ends_with("workflow.xml") { path.with_file_name(".") } else { path.into() };
    let path = path.canonicalize().or_else(|_| std::path::absolute(&path))?;
    Ok(path.components().collect::<PathBuf>().display().to_string())
}

fn new_id(application: &str) -> String {
    let name = Path::new(application).file_stem().unwrap_or_default().to_string_lossy();
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    format!("{name}-{}", Timestamp::now().as_micros())
}
