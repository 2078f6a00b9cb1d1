//! A Python DAG's timetable.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::schedule::{Cadence, Fire, Listed, MakeUp, Question, Timetable, Zone};
use musher::{Client, Failure, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::assets::conceal;
use super::helper::Helper;
use super::variables;
use crate::Problem;
use crate::dag::model::About;
use crate::dag::{Dag, ReadOptions};

/// The name that [`calendar`] is registered under.
pub(in crate::dag) const CALENDAR: &str = "airflow";
/// The code of an error that only keeps a DAG from being started as its file says.
pub(super) const UNSUPPORTED_SCHEDULE: &str = "unsupported-schedule";

const ANSWER_LIMIT: Duration = Duration::from_secs(120);

/// What `timetables.describe` gives.
#[derive(Deserialize)]
pub(super) struct Described {
    plain: Option<Plain>,
    words: String,
    zone: String,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    catchup: bool,
    links: Value,
    /// The assets in its schedule that have watchers.
    watched: Vec<String>,
    failures_max: u32,
}

/// A timetable that needs no calendar.
#[derive(Deserialize)]
struct Plain {
    cadence: String,
    fire: Fire,
    make_up: MakeUp,
}

/// Gives a DAG its timetable, and its links to other DAGs.
pub(super) fn apply(described: Described, dag: &mut Dag, options: &ReadOptions) -> Vec<Problem> {
    dag.timetable = described.timetable(&dag.about);
    dag.failures_max = described.failures_max;
    let now = options.now.unwrap_or_else(Timestamp::now);
    let mut traps = dag.timetable.traps(now, &options.local_zone);
    // Its remedy is a name that only YAML files have.
    traps.retain(|trap| trap.code != "ds-differs");
    let mut problems: Vec<_> =
        traps.into_iter().map(|it| Problem::warning(it.code, it.message)).collect();
    match conceal(described.links).and_then(|links| Ok(serde_json::from_value(links)?)) {
        Ok(links) => dag.links = links,
        Err(failure) => problems.push(Problem::error("bad-schedule", failure.message())),
    }
    dag.timetable.also =
        dag.links.condition.as_ref().map(|it| format!("on updates of {}", it.in_words()));
    if let Some(asset) = described.watched.first() {
        let message = format!("the asset `{asset}` has watchers, which Musher does not run");
        let problem = if options.by_hand { Problem::warning } else { Problem::error };
        let remedy = "update the asset from a DAG that waits with a deferrable sensor";
        problems.push(problem(UNSUPPORTED_SCHEDULE, message).suggest(remedy));
    }
    problems
}

impl Described {
    /// Airflow is asked about whatever Musher cannot work out, an odd cron expression included.
    fn timetable(&self, about: &About) -> Timetable {
        let zone = self.zone.parse::<Zone>();
        let custom = Cadence::custom(CALENDAR, &self.words, json!(about.in_brief()));
        let mut timetable = Timetable::new(custom, self.start.unwrap_or(Timestamp::EPOCH));
        (timetable.end, timetable.catchup) = (self.end, self.catchup);
        if let Some(plain) = &self.plain
            && let Ok(cadence) = plain.cadence.parse()
            && (zone.is_ok() || !matches!(cadence, Cadence::Cron(_)))
        {
            (timetable.cadence, timetable.fire) = (cadence, plain.fire);
            timetable.make_up = plain.make_up;
        }
        timetable.zone(zone.unwrap_or_else(|_| Zone::utc()))
    }
}

/// Answers for the [custom](Cadence::Custom) timetables of Python files, by importing the file.
/// Pass it to [`Timetable::consult`].
pub fn calendar(timetable: &Timetable, question: Question) -> Result<Vec<Listed>, Failure> {
    ask(&BTreeMap::new(), timetable, question)
}

/// Like [`calendar`], and the file sees the variables that tasks have set.
pub(in crate::dag) fn served_calendar(
    client: &Client,
    timetable: &Timetable,
    question: Question,
) -> Result<Vec<Listed>, Failure> {
    ask(&variables::all_now(client)?, timetable, question)
}

fn ask(
    variables: &BTreeMap<String, String>,
    timetable: &Timetable,
    question: Question,
) -> Result<Vec<Listed>, Failure> {
    let Cadence::Custom(custom) = &timetable.cadence else { return Ok(Vec::new()) };
    let about = About::deserialize(custom.definition())?;
    let request = json!({
        "file": about.file.to_string_lossy(),
        "dag": about.id,
        "start": timetable.start,
        "end": timetable.end,
        "catchup": timetable.catchup,
        "question": question,
        "variables": variables,
    });
    let answer = Helper::of(&about).and_then(|it| it.ask("timetable", &request, ANSWER_LIMIT));
    let failure = |fault| Failure::new(format!("the timetable of `{}` fails: {fault}", about.id));
    answer.map_err(failure).map_err(crate::secrets::mask_failure)
}
