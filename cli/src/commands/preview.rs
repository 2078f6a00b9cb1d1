//! `musher preview`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::builder::BoolishValueParser;
use musher::Timestamp;
use musher::schedule::{
    Cadence, Calendar, Fire, Occurrence, Question, RunKind, ScheduledRun, Timetable, Trap, Zone,
    parse_time,
};
use musher_flows::dag;
use musher_flows::oozie::{self, ActionData, Coordinator, Oozie};
use serde::Serialize;

use crate::flows::{ActionOptions, JobProperties};
use crate::output::{Cell, DIM, plain, table};
use crate::{Context, Exit, dags};

const LIMIT_FOR_PEOPLE: usize = 10;
const LIMIT_FOR_JSON: usize = 10_000;
/// A custom timetable's runs can only be counted one by one.
const CUSTOM_RUNS_MAX: usize = 100_000;

/// Show when a schedule runs, and for which dates
#[derive(clap::Args)]
#[command(after_help = "Examples:
  musher preview --schedule '*/10 * * * *' --start 2021-03-07 --now '2021-03-08 08:34'
  musher preview --schedule @daily --start today --timezone Asia/Seoul --fire tick
  musher preview examples/dags/hello.yml --from 2021-03-07 --to '2021-03-07 01:00'")]
pub(crate) struct Args {
    /// The file of a DAG, a coordinator or a bundle, or a folder of them, in place of --schedule and --start
    path: Option<PathBuf>,
    /// Which of its DAGs
    #[arg(long, value_name = "ID", requires = "path")]
    dag: Option<String>,
    /// A cron expression, a preset such as @daily, or a duration such as 10m
    #[arg(long, value_name = "CRON|PRESET|DURATION", required_unless_present = "path")]
    schedule: Option<Cadence>,
    /// The start date
    #[arg(long, value_name = "TIME", required_unless_present = "path")]
    start: Option<String>,
    /// The last logical date
    #[arg(long, value_name = "TIME")]
    end: Option<String>,
    /// The zone of the cron expression, and of times that name none [default: UTC]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Zone>,
    /// Whether a run fires at the end of its interval, or at its tick [default: end]
    #[arg(long, value_parser = ["end", "tick"])]
    fire: Option<String>,
    /// Whether every missed run is made up for, or only the latest [default: true]
    #[arg(long, value_name = "true|false", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    catchup: Option<bool>,
    /// The time to look from
    #[arg(long, value_name = "TIME")]
    now: Option<String>,
    /// Where the interval of the latest existing run ended
    #[arg(long, value_name = "TIME")]
    last_end: Option<String>,
    /// Preview a backfill from this logical date
    #[arg(long, value_name = "TIME", requires = "to")]
    from: Option<String>,
    /// The backfill's last logical date
    #[arg(long, value_name = "TIME", requires = "from")]
    to: Option<String>,
    /// Preview a run that is triggered at --now
    #[arg(long, conflicts_with = "from")]
    manual: bool,
    /// The most runs to list [default: 10, or 10000 with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100_000))]
    limit: Option<u32>,
    #[command(flatten)]
    properties: JobProperties,
    #[command(flatten)]
    actions: ActionOptions,
}

#[derive(Serialize)]
struct Preview {
    #[serde(skip_serializing_if = "Option::is_none")]
    dag: Option<String>,
    description: String,
    count: u64,
    runs: Vec<Run>,
    next: Option<Run>,
    warnings: Vec<Trap>,
}

#[derive(Serialize)]
struct Run {
    #[serde(flatten)]
    dates: Occurrence,
    macros: BTreeMap<String, String>,
    /// For a coordinator.
    #[serde(flatten)]
    action: Option<ActionData>,
}

pub(super) fn run(args: Args, context: &Context) -> Result<Exit> {
    let Some(path) = &args.path else {
        args.show(None, Timetable::new(Cadence::Never, Timestamp::EPOCH), None, context)?;
        return Ok(Exit::Success);
    };
    let mut options = dags::read_options(context);
    let zone = args.timezone.clone().unwrap_or_else(Zone::utc);
    options.now = Some(dags::date(args.now.as_deref(), &zone)?);
    let oozie = Oozie::new(context.place.workspace(), args.actions.settings());
    let (properties, mut files, mut has_dags) = (args.properties.read()?, Vec::new(), true);
    if path.is_dir() && properties.is_empty() {
        let folder = dags::open_folder(path, options.clone())?.oozie(oozie.clone());
        files = folder.read_coordinators();
        has_dags = files.is_empty() || !folder.files().is_empty();
    }
    if files.is_empty() {
        files.extend(oozie.read_coordinators(path, &properties));
        has_dags = files.is_empty();
    }
    files.iter().for_each(|file| dags::print_problems(&file.report));
    let is_meant = |it: &&Coordinator| {
        args.dag.as_ref().is_none_or(|id| it.id() == id || it.id().ends_with(&format!(".{id}")))
    };
    let coordinators: Vec<_> =
        files.iter().flat_map(|it| &it.coordinators).filter(is_meant).collect();
    for coordinator in &coordinators {
        let id = (path.is_dir() || coordinators.len() > 1).then(|| coordinator.id().into());
        args.show(id, coordinator.timetable(), Some(coordinator), context)?;
    }
    let is_valid = files.iter().all(|file| file.report.is_valid());
    let (dags, is_whole) = match &args.dag {
        Some(_) if !coordinators.is_empty() => (Vec::new(), true),
        Some(id) if !has_dags && is_valid => bail!("{} has no coordinator `{id}`", path.display()),
        _ if !has_dags => (Vec::new(), true),
        id if path.is_dir() => dags::read_folder(path, id.as_deref(), &options)?,
        id => dags::read(path, id.as_deref(), &options)?
            .map_or((Vec::new(), false), |dag| (vec![dag], true)),
    };
    for dag in dags {
        args.show(path.is_dir().then(|| dag.id().into()), dag.timetable().clone(), None, context)?;
    }
    Ok(if is_whole && is_valid { Exit::Success } else { Exit::Unsuccessful })
}

impl Args {
    /// `dag` is the id, where there may be several.
    fn show(
        &self,
        dag: Option<String>,
        mut timetable: Timetable,
        coordinator: Option<&Coordinator>,
        context: &Context,
    ) -> Result<()> {
        timetable.zone = self.timezone.clone().unwrap_or(timetable.zone);
        let now = dags::date(self.now.as_deref(), &timetable.zone)?;
        self.amend(&mut timetable, now)?;
        let usual = if context.output.json { LIMIT_FOR_JSON } else { LIMIT_FOR_PEOPLE };
        let limit = self.limit.map_or(usual, |it| it as usize);
        let preview = Preview { dag, ..self.preview(&timetable, coordinator, now, limit)? };
        context.output.show(&preview, |preview| self.describe(preview, &timetable, now))
    }

    fn amend(&self, timetable: &mut Timetable, now: Timestamp) -> Result<()> {
        timetable.start = time(&self.start, timetable, now)?.unwrap_or(timetable.start);
        timetable.end = time(&self.end, timetable, now)?.or(timetable.end);
        timetable.catchup = self.catchup.unwrap_or(timetable.catchup);
        if let Some(cadence) = &self.schedule {
            timetable.cadence = cadence.clone();
        }
        if let Some(fire) = &self.fire {
            timetable.fire = if fire == "tick" { Fire::Tick } else { Fire::End };
        }
        Ok(())
    }

    fn preview(
        &self,
        timetable: &Timetable,
        coordinator: Option<&Coordinator>,
        now: Timestamp,
        limit: usize,
    ) -> Result<Preview> {
        let calendar = if coordinator.is_some() { oozie::calendar } else { dag::calendar };
        let range = time(&self.from, timetable, now)?.zip(time(&self.to, timetable, now)?);
        let last = time(&self.last_end, timetable, now)?;
        let last = last.map(|end| run_ending_at(timetable, &calendar, end)).transpose()?;
        let question = match range {
            _ if self.manual => Question::Manual(now),
            Some((from, to)) => {
                Question::Between { from, to: to.min(now), limit: CUSTOM_RUNS_MAX + 2 }
            }
            None => Question::Next { last, now, limit: CUSTOM_RUNS_MAX + 2, ahead: 1 },
        };
        let timetable = &timetable.consult(&calendar, question)?;
        let run = |kind, dates| Run {
            dates,
            macros: ScheduledRun::new("", timetable, kind, dates, now).macros(),
            action: None,
        };
        let (count, mut runs, mut next): (_, Vec<_>, _) = if self.manual {
            (1, vec![run(RunKind::Manual, timetable.manual(now))], None)
        } else if let Some((from, to)) = range {
            let dates = timetable.backfill(from, to, now)?;
            (dates.total(), dates.take(limit).map(|it| run(RunKind::Backfill, it)).collect(), None)
        } else {
            let dates = timetable.due(last, now);
            let next = timetable.next(dates.clone().next_back().or(last), now);
            let scheduled = |dates| run(RunKind::Scheduled, dates);
            (dates.total(), dates.take(limit).map(scheduled).collect(), next.map(scheduled))
        };
        ensure!(
            count <= CUSTOM_RUNS_MAX as u64 || !matches!(timetable.cadence, Cadence::Custom(_)),
            "over {CUSTOM_RUNS_MAX} runs of a custom timetable are too many to count; give a later --start or --from"
        );
        for run in runs.iter_mut().chain(&mut next) {
            run.action =
                coordinator.map(|it| it.action(run.dates.logical_date, now)).transpose()?;
        }
        let mut warnings = timetable.traps(now, &dags::local_zone());
        // They are about Airflow's dates.
        warnings.retain(|_| coordinator.is_none());
        Ok(Preview { dag: None, description: timetable.to_string(), count, runs, next, warnings })
    }

    fn describe(&self, preview: &Preview, timetable: &Timetable, now: Timestamp) -> String {
        let Preview { dag, description, count, runs, next, warnings } = preview;
        let now = crate::output::time(now);
        let fires = match (&timetable.cadence, timetable.fire) {
            (Cadence::Once | Cadence::Never | Cadence::Custom(_), _) => "",
            (_, Fire::End) => {
                "\nA run fires at the end of its interval, and is for the interval's start."
            }
            _ => "\nA run fires at its tick.",
        };
        let summary = match (count, self.from.is_some()) {
            _ if self.manual => format!("A trigger at {now} makes this run."),
            (1, true) => "The backfill has 1 run.".into(),
            (_, true) => format!("The backfill has {count} runs."),
            (0, _) => format!("No run is due by {now}."),
            (1, _) => format!("1 run is due by {now}."),
            _ => format!("{count} runs are due by {now}."),
        };
        let subject = dag.as_ref().map_or("Runs".into(), |id| format!("{id} runs"));
        let mut parts = vec![format!("{subject} {description}.{fires}\n{summary}")];
        if runs.iter().chain(next).any(|run| run.action.is_some()) {
            parts.extend(runs.iter().map(|run| describe_action("due", run)));
            parts.extend(
                (*count > runs.len() as u64)
                    .then(|| format!("and {} more", count - runs.len() as u64)),
            );
            parts.extend(next.iter().map(|run| describe_action("next", run)));
        } else if !runs.is_empty() || next.is_some() {
            let zone = if timetable.zone == Zone::utc() {
                dags::local_zone()
            } else {
                timetable.zone.clone()
            };
            parts.push(runs_table(preview, &zone));
        }
        // A file's were printed as it was read.
        if self.path.is_none() {
            parts.extend(warnings.iter().map(|it| format!("warning[{}]: {}", it.code, it.message)));
        }
        parts.join("\n\n")
    }
}

/// A custom timetable may go by the start of the last interval, so that is looked up.
fn run_ending_at(
    timetable: &Timetable,
    calendar: &Calendar<'_>,
    end: Timestamp,
) -> Result<Occurrence> {
    if !matches!(timetable.cadence, Cadence::Custom(_)) {
        return Ok(Occurrence::spanning(Timestamp::EPOCH, end));
    }
    let known =
        timetable.consult(calendar, Question::Latest { until: end, limit: LIMIT_FOR_PEOPLE })?;
    let mut runs = known.upcoming(None, end);
    let before = end - std::time::Duration::from_micros(1);
    Ok(runs.find(|run| run.interval_end == end).unwrap_or(Occurrence::spanning(before, end)))
}

fn time(text: &Option<String>, timetable: &Timetable, now: Timestamp) -> Result<Option<Timestamp>> {
    Ok(text.as_ref().map(|text| parse_time(text, &timetable.zone, now)).transpose()?)
}

fn describe_action(label: &str, Run { dates, action, .. }: &Run) -> String {
    let number =
        action.as_ref().and_then(|it| it.number).map(|it| format!(" {it}")).unwrap_or_default();
    let mut text = format!("Action{number}, for {}, is {label}.", dates.logical_date);
    for (verb, events) in
        action.iter().flat_map(|it| [("reads ", &it.inputs), ("writes", &it.outputs)])
    {
        for (name, uris) in events {
            let none =
                uris.is_empty().then(|| "nothing, as it is before the initial instance".to_owned());
            uris.iter()
                .chain(&none)
                .for_each(|uri| text += &format!("\n  {verb} {}: {}", plain(name), plain(uri)));
        }
    }
    text
}

fn runs_table(Preview { count, runs, next, .. }: &Preview, zone: &Zone) -> String {
    let row = |label: &str, Run { dates, macros, .. }: &Run| {
        let (fires, local) = (dates.run_after.to_string(), zone.format(dates.run_after));
        let (start, end) = (dates.interval_start.to_string(), dates.interval_end.to_string());
        [label, &fires, &local, &start, &end, macros.get("ds").map_or("", String::as_str)]
            .map(Cell::new)
    };
    let headings = ["", "FIRES", "LOCAL TIME", "INTERVAL START", "INTERVAL END", "DS"];
    let mut rows = vec![headings.map(|heading| Cell::new(heading).style(DIM))];
    rows.extend(runs.iter().map(|run| row("due", run)));
    if *count > runs.len() as u64 {
        let more = format!("and {} more", count - runs.len() as u64);
        rows.push(["", &more, "", "", "", ""].map(|text| Cell::new(text).style(DIM)));
    }
    rows.extend(next.iter().map(|run| row("next", run)));
    table(rows)
}
