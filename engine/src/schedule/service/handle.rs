//! Defining, watching and steering schedules.

use futures_util::TryFutureExt;
use futures_util::future::try_join_all;
use musher_storage::{Filter, Status, Timestamp};
use std::collections::VecDeque;

use super::backfill::BackfillState;
use super::definition::scheduler_id;
use super::grid::{Grid, Page};
use super::launcher::SCHEDULE_LABEL;
use super::ledger::Ledger;
use super::lookup::Found;
use super::scheduler::{COMMAND, Command, DEFINE, DEFINITION, LOOK, SCHEDULER, UNSTARTED};
use super::{
    Backfill, BackfillProgress, DryRun, PlannedDate, Reprocess, Schedule, ScheduleStatus, Trigger,
};
use crate::client::{Client, Pending, RunHandle};
use crate::model::{Data, Error, Reuse, Workflow};
use crate::schedule::{
    KIND_LABEL, NAME_LABEL, Occurrence, Question, RunKind, ScheduledRun, Timetable, run_id,
};

/// The most dates in a backfill of a custom timetable, whose scheduler has to hold them all.
const LISTED_DATES_MAX: usize = 10_000;

/// Schedules. The engine needs [`Builder::enable_schedules`](crate::Builder::enable_schedules).
impl Client {
    /// Creates a schedule, or edits the one with its name. Call it at each start of the service.
    ///
    /// An edit keeps the schedule's place, its pause and its open runs, so no date runs twice.
    pub fn define_schedule(&self, schedule: Schedule) -> Pending<()> {
        let sent = self.check_schedule(&schedule).map(|()| {
            self.launch(SCHEDULER, scheduler_id(&schedule.name), Ledger::new(schedule.clone()))
                .reuse(Reuse::IfFinished)
                .signal(DEFINE, schedule)
                .start()
        });
        self.in_steps(async move {
            match sent?.await {
                Err(Error::Unknown(_)) => Err(Error::Unknown(
                    "this engine keeps no schedules; call `enable_schedules()` on its builder"
                        .into(),
                )),
                started => started.map(drop),
            }
        })
    }

    /// A handle on the schedule with this name.
    pub fn schedule(&self, name: impl Into<String>) -> ScheduleHandle {
        ScheduleHandle { client: self.clone(), name: name.into() }
    }

    /// Every schedule, in order of name, [stalled](ScheduleStatus::stalled) ones included.
    pub fn schedules(&self) -> Pending<Vec<ScheduleStatus>> {
        let client = self.clone();
        self.in_steps(async move {
            let mut filter = Filter::all().workflow(SCHEDULER.name()).open();
            let mut all = Vec::new();
            loop {
                let page = client.list(filter.clone(), 1000).await?;
                let read = |scheduler| ScheduleStatus::read(&client, scheduler);
                all.extend(try_join_all(page.runs.into_iter().map(read)).await?);
                let Some(cursor) = page.next else { break };
                filter.after = Some(cursor);
            }
            all.sort_by(|a, b| a.name.cmp(&b.name));
            all.dedup_by(|a, b| a.name == b.name);
            Ok(all)
        })
    }

    /// Finds now what would otherwise stall the schedule at its first run.
    fn check_schedule(&self, schedule: &Schedule) -> Result<(), Error> {
        schedule.check()?;
        let Schedule { name, timetable, target, .. } = schedule;
        if let Some(custom) = timetable.custom() {
            self.calendar(&custom.calendar)?;
        }
        // No id is longer than this one.
        let date = Timestamp::from_micros(1);
        let run = ScheduledRun::new(name, timetable, RunKind::Manual, timetable.manual(date), date);
        let workflow = Workflow::<_, ()>::named(&target.workflow);
        let launch = self.launch(workflow, run_id(name, date), target.input_for(&run)?);
        let launch = target.labels.iter().fold(launch, |it, (name, value)| it.label(name, value));
        let launch = target.timeout.into_iter().fold(launch, |it, limit| it.timeout(limit));
        launch.label(SCHEDULE_LABEL, name).label(KIND_LABEL, "").check()
    }
}

/// Stands for a schedule. If none has its name, each request fails with [`Error::Unknown`].
///
/// A trigger, a backfill or a dry run takes several steps, so it needs to be awaited or waited for.
/// With a custom timetable, those and the grid ask its calendar on the thread that does so.
#[derive(Clone, Debug)]
pub struct ScheduleHandle {
    client: Client,
    name: String,
}

impl ScheduleHandle {
    /// Where it stands.
    pub fn status(&self) -> Pending<ScheduleStatus> {
        let this = self.clone();
        self.naming(self.client.in_steps(async move {
            let scheduler = this.scheduler().info().await?;
            if !scheduler.status.is_open() {
                return Err(no_schedule(&this.name));
            }
            ScheduleStatus::read(&this.client, scheduler).await
        }))
    }

    /// Its latest `limit` logical dates up to `until`, each with the status of its run: those of its
    /// timetable that are due by `now`, and those that were triggered.
    pub fn grid(&self, now: Timestamp, until: Timestamp, limit: usize) -> Pending<Grid> {
        let this = self.clone();
        self.client.in_steps(async move {
            // The last dates may not be due yet, and a page holds one more than it shows.
            let question =
                Question::Latest { until: until.min(now), limit: limit.saturating_mul(2).max(10) };
            let status = this.status().await?;
            let timetable = this.client.consult(&status.timetable, question)?;
            let mut page = Page::of_due_dates(&timetable, now, until, limit);
            page.add_runs(&this.client, &this.name).await?;
            Ok(page.into_grid(&this.name, &status.triggered))
        })
    }

    /// The input that it was last defined with.
    pub fn input<I: Data>(&self) -> Pending<I> {
        let definition = self.naming(self.scheduler().query(DEFINITION, ()));
        self.client.in_steps(async move { definition.await?.target.input() })
    }

    /// Its runs that have been asked for and may not exist yet. A run leaves these only once it does.
    pub fn unstarted(&self) -> Pending<Vec<ScheduledRun>> {
        self.naming(self.scheduler().query(UNSTARTED, ()))
    }

    /// Picks out its runs for [`Client::list`].
    pub fn runs(&self) -> Filter {
        Filter::all().label(SCHEDULE_LABEL, &self.name)
    }

    /// Holds back its timetable and any backfill that is under way. Open runs go on, and so do
    /// triggers and backfills that are asked for during the pause.
    pub fn pause(&self) -> Pending<()> {
        self.command(Command::Pause)
    }

    /// Ends a pause. What was missed is caught up, if the timetable says so.
    pub fn resume(&self) -> Pending<()> {
        self.command(Command::Resume)
    }

    /// Holds back its timetable, for this reason, until it is defined again.
    pub fn withdraw(&self, reason: impl Into<String>) -> Pending<()> {
        self.command(Command::Withdraw(reason.into()))
    }

    /// Ends the schedule and forgets its place. Its runs are left as they are.
    pub fn remove(&self) -> Pending<()> {
        let scheduler = self.scheduler();
        let (info, ended, cancelled) = (scheduler.info(), scheduler.result(), scheduler.cancel());
        self.naming(self.client.in_steps(async move {
            cancelled.await?;
            // A definition that reached it while it was ending would end with it.
            if info.await?.status == Status::Running {
                _ = ended.await;
            }
            Ok(())
        }))
    }

    /// Asks for one run, and answers with the id that it has once the schedule has a place for it.
    ///
    /// [`Trigger`] says which run that is. A logical date or a name that has a run is an
    /// [`Error::Conflict`].
    pub fn trigger(&self, trigger: Trigger) -> Pending<String> {
        self.with_schedule(move |this, _, now| async move {
            let run = trigger.into_run(&this.client, &this.status().await?, now)?;
            if let Some(name) = &run.name {
                this.client.registry().limits.check_name("the run's name", name)?;
                let named = this.client.list(this.runs().label(NAME_LABEL, name), 1).await?;
                if let Some(holder) = named.runs.first() {
                    return Err(Error::conflict(&holder.id, format!("named `{name}`")));
                }
            }
            let id = run_id(&this.name, run.logical_date);
            if let Some(holder) = this.run_of(run.logical_date).await?
                && (run.kind == RunKind::Manual || holder.status.is_open() || holder.covers(&run))
            {
                let difference = format!("for that logical date, which is {}", holder.status);
                return Err(Error::conflict(id, difference));
            }
            this.command(Command::Trigger(Box::new(run))).await.map(|()| id)
        })
    }

    /// Begins a backfill. [`status`](Self::status) shows its progress, and
    /// [`backfill_result`](Self::backfill_result) waits for its end.
    ///
    /// One runs at a time. Repeating the request that is under way only gives its progress. A range
    /// with dates whose runs retention may have deleted needs [`Reprocess::Completed`].
    pub fn backfill(&self, request: Backfill) -> Pending<BackfillProgress> {
        self.with_schedule(move |this, schedule, now| async move {
            request.check(&schedule)?;
            let timetable = this.timetable_for(&request, &schedule, now)?;
            this.check_none_purged(&request, &schedule, &timetable, now).await?;
            let chosen = match request.reprocess {
                Reprocess::OnlyFailed => Some(this.dates_to_run(&request, &timetable, now).await?),
                _ => None,
            };
            let backfill = BackfillState::new(request, timetable, chosen, now)?;
            this.command(Command::Backfill(Box::new(backfill))).await?;
            this.backfill_progress().await
        })
    }

    /// Waits until its latest backfill is over, and says how that went.
    pub fn backfill_result(&self) -> Pending<BackfillProgress> {
        self.with_schedule(|this, _, now| async move {
            let mut events = this.scheduler().events();
            loop {
                let progress = this.backfill_progress().await?;
                if progress.finished {
                    return Ok(progress);
                }
                // Only an event can bring progress, and those from before now have brought theirs.
                while events.recv().await?.ok_or_else(|| no_schedule(&this.name))?.at < now {}
            }
        })
    }

    /// Says what a backfill would do about the first `limit` of its dates, and starts nothing.
    pub fn dry_run(&self, request: Backfill, limit: usize) -> Pending<DryRun> {
        self.with_schedule(move |this, schedule, now| async move {
            request.check(&schedule)?;
            let timetable = this.timetable_for(&request, &schedule, now)?;
            this.check_none_purged(&request, &schedule, &timetable, now).await?;
            let dates = timetable.backfill(request.from, request.to, now)?;
            let mut plan = DryRun { total: dates.total(), dates: Vec::new() };
            for occurrence in request.first(dates, limit) {
                let existing = this.status_of(&occurrence).await?;
                let will_run = request.reprocess.runs(existing);
                plan.dates.push(PlannedDate { occurrence, existing, will_run });
            }
            Ok(plan)
        })
    }

    /// Starts no more of the backfill's dates, and cancels its open runs.
    pub fn cancel_backfill(&self) -> Pending<()> {
        self.command(Command::CancelBackfill)
    }

    fn timetable_for(
        &self,
        request: &Backfill,
        schedule: &Schedule,
        now: Timestamp,
    ) -> Result<Timetable, Error> {
        let (from, to, limit) = (request.from, request.to.min(now), LISTED_DATES_MAX + 1);
        let timetable =
            self.client.consult(&schedule.timetable, Question::Between { from, to, limit })?;
        if timetable.listed().len() > LISTED_DATES_MAX {
            return Err(Error::Invalid(format!(
                "the range has over {LISTED_DATES_MAX} dates of a custom timetable; backfill it in parts"
            )));
        }
        Ok(timetable)
    }

    async fn dates_to_run(
        &self,
        request: &Backfill,
        timetable: &Timetable,
        now: Timestamp,
    ) -> Result<VecDeque<Occurrence>, Error> {
        let dates = timetable.backfill(request.from, request.to, now)?;
        if dates.total() > LISTED_DATES_MAX as u64 {
            return Err(Error::Invalid(format!(
                "the range has over {LISTED_DATES_MAX} dates to look through; backfill it in parts"
            )));
        }
        let mut chosen = VecDeque::new();
        for date in request.first(dates, LISTED_DATES_MAX) {
            chosen.extend(request.reprocess.runs(self.status_of(&date).await?).then_some(date));
        }
        Ok(chosen)
    }

    async fn status_of(&self, date: &Occurrence) -> Result<Option<Status>, Error> {
        let holder = self.run_of(date.logical_date).await?;
        Ok(holder.filter(|run| run.covers(date)).map(|run| run.status))
    }

    /// A date whose run retention has deleted looks like one that has never run.
    async fn check_none_purged(
        &self,
        request: &Backfill,
        schedule: &Schedule,
        timetable: &Timetable,
        now: Timestamp,
    ) -> Result<(), Error> {
        let registry = self.client.registry();
        let age = registry.workflow(&schedule.target.workflow).ok().and_then(|it| it.retention);
        let is_at_risk = matches!(request.reprocess, Reprocess::None | Reprocess::Failed);
        let Some(age) = age.filter(|_| is_at_risk) else { return Ok(()) };
        let first = self.client.info(self.scheduler().info().await?.origin).await;
        if first.is_ok_and(|first| first.started_at > now - age) {
            return Ok(());
        }
        let dates = timetable.backfill(request.from, request.to, now)?;
        for date in dates.rev().filter(|date| date.run_after <= now - age) {
            if self.run_of(date.logical_date).await?.is_none() {
                return Err(Error::Invalid(format!(
                    "`{}` may have run for {} and before, since runs of that age have been deleted; \
                     begin after that date, or reprocess `completed` dates to run them anyway",
                    self.name, date.logical_date
                )));
            }
        }
        Ok(())
    }

    fn scheduler(&self) -> RunHandle<()> {
        self.client.handle(SCHEDULER, scheduler_id(&self.name))
    }

    fn command(&self, command: Command) -> Pending<()> {
        self.naming(self.scheduler().update(COMMAND, command))
    }

    /// Has an error speak of the schedule, and not of the run that keeps it.
    fn naming<T: 'static>(&self, answer: Pending<T>) -> Pending<T> {
        let name = self.name.clone();
        self.client.in_steps(answer.map_err(move |error| match error {
            Error::NotFound(_) => no_schedule(&name),
            Error::WrongStatus { status, .. } if !status.is_open() => no_schedule(&name),
            other => other,
        }))
    }

    /// Does the calendar's arithmetic on the caller's thread, where it cannot hold up other runs.
    fn with_schedule<T, F>(
        &self,
        act: impl FnOnce(Self, Schedule, Timestamp) -> F + Send + 'static,
    ) -> Pending<T>
    where
        F: Future<Output = Result<T, Error>> + Send,
    {
        let (this, look) = (self.clone(), self.naming(self.scheduler().update(LOOK, ())));
        self.client.in_steps(async move {
            let (schedule, now) = look.await?;
            act(this, schedule, now).await
        })
    }

    async fn backfill_progress(&self) -> Result<BackfillProgress, Error> {
        let none = || Error::Unknown(format!("the schedule `{}` has had no backfill", self.name));
        self.status().await?.backfill.ok_or_else(none)
    }

    async fn run_of(&self, date: Timestamp) -> Result<Option<Found>, Error> {
        Found::by_id(&self.client, &run_id(&self.name, date)).await
    }
}

fn no_schedule(name: &str) -> Error {
    Error::Unknown(format!("no schedule is named `{name}`; it was never defined, or was removed"))
}
