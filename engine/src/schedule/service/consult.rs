//! How a schedule with a custom timetable learns its dates.

use std::sync::Arc;
use std::time::Duration;

use musher_storage::Timestamp;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::builder::Builder;
use crate::client::Client;
use crate::model::{Activity, Error, Failure, OnCancel, Policy, Retry};
use crate::schedule::{Listed, Occurrence, Question, Timetable};
use crate::workflow::{Context, State};

/// The most runs that a scheduler asks for at once.
const RUNS_MAX: usize = 100;
/// How many runs it likes to know in advance, for those who ask what is coming.
const RUNS_AHEAD: usize = 5;
/// An answer may rest on what changes, such as a list of holidays.
const ANSWER_LIFE: Duration = Duration::from_secs(3600);
const FAILURE_LIFE: Duration = Duration::from_secs(60);
/// Without catch-up, a run that is later than this may have to give way to another.
const LATENESS: Duration = Duration::from_secs(5);

type Registered =
    Arc<dyn Fn(&Client, &Timetable, Question) -> Result<Vec<Listed>, Failure> + Send + Sync>;

/// A scheduler's latest question to its calendar.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Asked {
    at: Timestamp,
    last: Option<Occurrence>,
    pub(super) failure: Option<String>,
}

impl Builder {
    /// Registers the code that answers for timetables whose [cadence](crate::schedule::Cadence::custom)
    /// has this name. Schedules ask it through an activity, a few runs ahead of time.
    pub fn calendar(
        self,
        name: &str,
        calendar: impl Fn(&Client, &Timetable, Question) -> Result<Vec<Listed>, Failure>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let (calendar, activity): (Registered, _) = (Arc::new(calendar), ask(name));
        // The scheduler shows a failure, and goes on with triggers until it asks again.
        let policy = Policy::new().retry(Retry::attempts(1)).on_cancel(OnCancel::Try);
        self.extension(activity.name(), calendar.clone())
            .activity(activity.clone(), move |attempt, (timetable, question)| {
                calendar(&attempt.client(), &timetable, question)
            })
            .policy(activity, policy)
    }
}

fn ask(calendar: &str) -> Activity<(Timetable, Question), Vec<Listed>> {
    Activity::named(format!("musher.schedule.calendar.{calendar}"))
}

impl Client {
    /// Does [`Timetable::consult`] on the caller's thread, with the registered calendar.
    pub(super) fn consult(
        &self,
        table: &Timetable,
        question: Question,
    ) -> Result<Timetable, Error> {
        let Some(custom) = table.custom() else { return Ok(table.clone()) };
        let calendar = self.calendar(&custom.calendar)?;
        table.consult(&|table, question| calendar(self, table, question), question)
    }

    pub(super) fn calendar(&self, name: &str) -> Result<Registered, Error> {
        let registry = self.registry();
        let code = registry.extensions.get(ask(name).name());
        let calendar = code.and_then(|code| code.downcast_ref::<Registered>());
        calendar.cloned().ok_or_else(|| {
            Error::Unknown(format!(
                "no calendar is named `{name}`; call `calendar()` on the builder"
            ))
        })
    }
}

/// Asks the calendar, if there is one and the coming round needs a new answer.
pub(super) async fn refresh(ctx: &Context, ledger: &State<Ledger>) {
    let now = ctx.now();
    if ledger.read(|ledger| ledger.next_question(now)).is_none_or(|time| time > now) {
        return;
    }
    let (timetable, last) = ledger.read(|it| (it.schedule.timetable.listing(Vec::new()), it.last));
    let Some(activity) = timetable.custom().map(|custom| ask(&custom.calendar)) else { return };
    let question = Question::Next { last, now, limit: RUNS_MAX, ahead: RUNS_AHEAD };
    let answer = ctx.call(activity, (timetable, question)).await;
    ledger.change(|ledger| {
        let failure = answer.map(|runs| ledger.take_runs(runs, now)).err();
        let failure = failure.map(|failure| failure.message().into());
        ledger.asked = Some(Asked { at: ctx.now(), last, failure });
    });
}

impl Ledger {
    /// When its calendar must next be asked, unless something happens first.
    pub(super) fn next_question(&self, now: Timestamp) -> Option<Timestamp> {
        let timetable = &self.schedule.timetable;
        timetable.custom().filter(|_| self.withdrawal.is_none())?;
        let Some(asked) = &self.asked else { return Some(now) };
        // A run's interval may depend on when it is asked for, so that waits until it can start.
        if self.pause.is_some() || self.places() == 0 || self.awaited_date().is_some() {
            return None;
        }
        if asked.failure.is_some() {
            return Some(asked.at + FAILURE_LIFE);
        }
        let known = timetable.listed_after(self.last);
        let is_late = |run: &Listed| run.occurrence.run_after.max(asked.at) + LATENESS < now;
        let is_stale = known.len() < RUNS_AHEAD && asked.last != self.last
            || !timetable.catchup && known.first().is_some_and(is_late);
        Some(if is_stale { now } else { asked.at + ANSWER_LIFE })
    }

    /// Without catch-up, a calendar may pass over a run as soon as it is due. So the latest due run
    /// of the answer before stands, unless the new one has a due run to take its place.
    fn take_runs(&mut self, mut runs: Vec<Listed>, now: Timestamp) {
        let timetable = &mut self.schedule.timetable;
        let is_due = |run: &&Listed| run.occurrence.run_after <= now;
        let missed = timetable.listed_after(self.last).iter().rfind(is_due);
        if !timetable.catchup && runs.first().filter(is_due).is_none() {
            runs.splice(0..0, missed.cloned());
        }
        *timetable = timetable.listing(runs);
    }
}
