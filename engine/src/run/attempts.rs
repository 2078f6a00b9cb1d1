//! Queueing calls, handing their attempts out, and watching those while they run.

use std::time::Duration;

use musher_worker::StopReason;

use super::state::{Alarm, LiveCall, LiveWork};
use super::txn::RunTxn;
use crate::dispatch::{Account, Change, Demand, Ticket};
use crate::model::queue::Key;
use crate::model::uptime::Uptime;
use crate::model::{EventKind, OnInterrupt, Stall, Timeout, invariant};
use crate::projection::{ActivityCall, Phase};
use crate::registry::ActivityType;
use crate::work::{Outcome, Report, Role, Work, WorkHandle, WorkId};

const PROGRESS_PAUSE: Duration = Duration::from_secs(30);
const PROGRESS_PAUSE_MAX: Duration = Duration::from_secs(60);
/// All work stores its items on the same ticks, so that any number of streams share a few commits.
const ITEM_TICK_MILLIS: u64 = 50;

/// What is due for a call at some time.
#[derive(Clone, Copy)]
enum Due {
    Timeout(Timeout),
    Progress,
    Items,
    Poll,
}

/// Tickets.
impl RunTxn<'_> {
    /// Brings the call's ticket and alarm into line with its history.
    pub(super) fn reconcile_call(&mut self, op: u32) {
        if self.registry.is_offline() {
            return;
        }
        if self.run.operations.activity(op).is_some_and(ActivityCall::is_cancelling) {
            self.stop_job(op);
        }
        let needs_ticket = self.run.operations.activity(op).is_some_and(|call| match call.phase {
            Phase::Queued { .. } => !self.run.is_halted(),
            Phase::Running => true,
            Phase::Elsewhere { attended, .. } => attended,
            Phase::Backoff { .. } => false,
        });
        if !needs_ticket {
            return self.release_call(op);
        }
        let is_known = self.run.calls.get(op).is_some_and(|live| live.activity.is_some());
        if !is_known && let Err(stall) = self.enqueue_call(op) {
            return self.stall(stall);
        }
        self.set_alarm(op, self.next_due(op).map(|(time, _)| time));
    }

    /// Reconciling one call may halt the run, which the others then meet.
    pub(super) fn reconcile_calls(&mut self) {
        for op in self.run.operations.calls_where(|_| true) {
            self.reconcile_call(op);
        }
    }

    fn enqueue_call(&mut self, op: u32) -> Result<(), Stall> {
        let (work, registry) = (self.new_work(op, Role::Attempt), self.registry);
        let call = self.run.call(op);
        let (activity, policy) = (registry.activity(&call.name), call.policy());
        let queue = registry.queue_of(policy)?;
        // A running job keeps its place even under a build that cannot attend to it.
        let (demand, next_poll) = if let Phase::Elsewhere { .. } = call.phase {
            let is_polled = activity.as_ref().is_ok_and(|it| it.poll_interval.is_some());
            (None, is_polled.then_some(self.clock.uptime))
        } else {
            (Some(demand(activity.clone()?, call, registry.limits.crashes)), None)
        };
        let (key, priority) =
            (policy.queue_key.as_deref().map(Key::of), policy.priority.unwrap_or(0));
        let ticket = Ticket { work, queue, key, priority, has_waited: call.withdrawn > 0, demand };
        if self.run.calls.get(op).is_none() {
            let live = LiveCall::new(activity.as_ref().ok().map(|it| it.index), work.serial);
            let input = registry.budget.hold(&call.input, registry.limits.memory_bytes);
            self.run.calls.insert(op, LiveCall { next_poll, input, ..live });
            self.effects.tickets.push(Change::Enqueue(ticket));
        }
        activity.map(drop)
    }

    /// Queues a poll or a stop. It goes first, since a job is waiting on it.
    pub(super) fn enqueue_for_job(&mut self, op: u32, role: Role, activity: usize) -> u64 {
        let work = self.new_work(op, role);
        let account = Account { activity, is_stop: role == Role::StopJob };
        let needs_free_thread = account.is_stop;
        let demand =
            Some(Demand { account, is_async: false, needs_free_thread, is_suspect: false });
        let (queue, key, priority, has_waited) = (0, None, i32::MAX, false);
        let ticket = Ticket { work, queue, key, priority, has_waited, demand };
        self.effects.tickets.push(Change::Enqueue(ticket));
        work.serial
    }

    /// Gives up the call's tickets and alarm, if it has any.
    pub(super) fn release_call(&mut self, op: u32) {
        let Some(live) = self.run.calls.remove(op) else { return };
        if let Some(time) = live.alarm {
            self.run.alarms.remove(&(time, Alarm::Call { op }));
        }
        live.poll_ticket.into_iter().chain([live.ticket]).for_each(|serial| self.leave(serial));
    }
}

/// Work.
impl RunTxn<'_> {
    /// Hands out work that has been given a slot, unless its ticket has left since.
    pub(crate) fn start_work(&mut self, id: WorkId) {
        if id.role == Role::StopJob {
            return self.start_job_stop(id);
        }
        let (op, limit) = (id.call.op, self.registry.limits.history_events);
        let is_own =
            |live: &LiveCall| live.ticket == id.serial || live.poll_ticket == Some(id.serial);
        if !self.run.calls.get(op).is_some_and(is_own) {
            return;
        }
        let earlier = self.earlier_call(op);
        let (activity, call) = (self.activity_of(op), self.run.call(op));
        let argument = match (&call.phase, &earlier) {
            (Phase::Elsewhere { handle, .. }, _) => handle.clone(),
            (_, Err(error)) => return self.stall(Stall::undecodable(error)),
            _ if self.run.length >= limit => return self.stall(Stall::history_full(limit)),
            _ => call.input.clone(),
        };
        if id.role == Role::Attempt {
            self.record(EventKind::AttemptStarted { op, attempt: call.attempt + 1 });
        }
        let call = self.run.call(op);
        let (policy, is_attempt) = (call.policy(), id.role == Role::Attempt);
        let handle = WorkHandle::new(Work {
            id,
            activity: activity.index,
            is_async: is_attempt && activity.is_async,
            argument,
            run_id: self.run.id.clone(),
            attempt: call.attempt,
            round: call.round,
            submission: call.submission,
            priority: policy.priority.unwrap_or(0),
            seed: self.run.start.seed,
            earlier: earlier.unwrap_or_default(),
            token_key: self.run.start.token_key(),
            progress: call.progress.clone(),
            is_first: call.attempt == call.withdrawn + 1,
            is_timed: is_attempt && policy.timeout.or(policy.heartbeat_timeout).is_some(),
        });
        if is_attempt && call.is_cancelling() {
            handle.control.stop(StopReason::Cancelled);
        }
        self.effects.work.push(handle.clone());
        let (began, has_progress, next_progress, items_due) = Default::default();
        let live = LiveWork { id, handle, began, has_progress, next_progress, items_due };
        self.run.live_call(op).work = Some(live);
        self.set_alarm(op, None);
    }

    /// Takes work back, if it is still waiting for a thread.
    pub(crate) fn take_back(&mut self, id: WorkId) {
        if self.run.current_work(id).is_some_and(WorkHandle::take_back) {
            let at = self.clock.now;
            self.effects.tickets.push(Change::TakenBack(id.serial));
            self.handle_report(Report::Ended {
                work: id,
                began: at,
                at,
                outcome: Outcome::NotBegun,
            });
        }
    }

    /// Says in history that a queued call waits for its activity's hung threads.
    pub(crate) fn note_held(&mut self, op: u32) {
        let is_news =
            |call: &ActivityCall| matches!(call.phase, Phase::Queued { .. }) && !call.is_held;
        if self.run.operations.activity(op).is_some_and(is_news) {
            self.record(EventKind::CallHeld { op });
        }
    }

    /// Hears from work that was handed out. Only a call's current work can settle it.
    pub(crate) fn handle_report(&mut self, report: Report) {
        let id = report.work();
        if id.role == Role::StopJob {
            return self.handle_job_stop_report(report);
        }
        let (op, live) = (id.call.op, self.run.calls.get_mut(id.call.op));
        let current = live.and_then(|live| live.work.as_mut()).filter(|work| work.id == id);
        let Some(work) = current else { return };
        match report {
            Report::Began { at, uptime, .. } => work.began = Some((at, uptime)),
            Report::Progressed { .. } => work.has_progress = true,
            Report::Emitted { .. } => work.items_due = Some(next_item_tick(self.clock.uptime)),
            Report::Ended { began, at, outcome, .. } => self.handle_outcome(id, began, at, outcome),
        }
        self.reconcile_call(op);
    }

    /// Stores what the call's attempt or poll has emitted.
    pub(super) fn store_items(&mut self, op: u32) {
        if let Some(work) = self.run.calls.get_mut(op).and_then(|live| live.work.as_mut()) {
            work.items_due = None;
            let items = work.handle.items.take();
            self.emit_items(items);
        }
    }

    /// Records the running attempt's newest progress, if it has any.
    pub(super) fn record_progress(&mut self, op: u32) {
        let heartbeat_timeout = self.run.call(op).policy().heartbeat_timeout;
        let work = self.run.calls.get_mut(op).and_then(|live| live.work.as_mut());
        let Some(work) = work.filter(|work| work.id.role == Role::Attempt) else { return };
        let pause =
            heartbeat_timeout.map_or(PROGRESS_PAUSE, |it| PROGRESS_PAUSE_MAX.min(it / 5 * 4));
        (work.has_progress, work.next_progress) = (false, self.clock.uptime + pause);
        if let Some(progress) = work.handle.heartbeat.take_progress() {
            self.record(EventKind::ProgressReported { op, progress });
        }
    }
}

/// Alarms.
impl RunTxn<'_> {
    /// Acts on the earliest alarm of the run's calls, if it is due. Loading the run sets them anew.
    pub(crate) fn fire_call_alarm(&mut self) {
        let due = self.run.alarms.first().filter(|(time, _)| *time <= self.clock.uptime);
        let Some(&(time, alarm)) = due else { return };
        self.run.alarms.remove(&(time, alarm));
        let op = match alarm {
            Alarm::Call { op } => op,
            Alarm::RetryStop { serial } => return self.retry_job_stop(serial),
            Alarm::SlowStop { serial } => return self.write_off_job_stop(serial),
        };
        self.run.live_call(op).alarm = None;
        // A heartbeat may have put it off since it was set.
        match self.next_due(op).filter(|(time, _)| *time <= self.clock.uptime) {
            Some((_, Due::Timeout(timeout))) => self.time_out(op, timeout),
            Some((_, Due::Progress)) => self.record_progress(op),
            Some((_, Due::Items)) => self.store_items(op),
            Some((_, Due::Poll)) => {
                let ticket = self.enqueue_for_job(op, Role::PollJob, self.activity_of(op).index);
                let live = self.run.live_call(op);
                (live.poll_ticket, live.next_poll) = (Some(ticket), None);
            }
            None => {}
        }
        self.reconcile_call(op);
    }

    fn set_alarm(&mut self, op: u32, alarm: Option<Uptime>) {
        let earlier = std::mem::replace(&mut self.run.live_call(op).alarm, alarm);
        if earlier != alarm {
            earlier.map(|time| self.run.alarms.remove(&(time, Alarm::Call { op })));
            self.run.alarms.extend(alarm.map(|time| (time, Alarm::Call { op })));
        }
    }

    fn next_due(&self, op: u32) -> Option<(Uptime, Due)> {
        let (call, live) = (
            self.run.call(op),
            invariant(self.run.calls.get(op), "a call with an alarm has a ticket"),
        );
        let policy = call.policy();
        let limit = |from: Option<Uptime>, limit: Option<Duration>, timeout| {
            Some((from? + limit?, Due::Timeout(timeout)))
        };
        match (&call.phase, &live.work) {
            // The wait may have begun under another process, so it goes by the time of day.
            (Phase::Queued { since }, _) => {
                let left = policy.queue_timeout.map(|limit| (*since + limit).since(self.clock.now));
                limit(Some(self.clock.uptime), left, Timeout::Queue)
            }
            (Phase::Running, Some(work)) => {
                let began = work.began.map(|(_, uptime)| uptime);
                let last_beat = policy.heartbeat_timeout.and_then(|_| work.handle.heartbeat.last());
                let times = [
                    limit(began, policy.timeout, Timeout::Attempt),
                    limit(last_beat.or(began), policy.heartbeat_timeout, Timeout::Heartbeat),
                    work.has_progress.then_some((work.next_progress, Due::Progress)),
                    work.items_due.map(|time| (time, Due::Items)),
                ];
                times.into_iter().flatten().min_by_key(|(time, _)| *time)
            }
            (_, Some(poll)) => poll.items_due.map(|time| (time, Due::Items)),
            _ => live.next_poll.map(|time| (time, Due::Poll)),
        }
    }
}

fn next_item_tick(now: Uptime) -> Uptime {
    let ticks = now.since(Uptime::default()).as_millis() as u64 / ITEM_TICK_MILLIS + 1;
    Uptime::default() + Duration::from_millis(ticks * ITEM_TICK_MILLIS)
}

fn demand(activity: &ActivityType, call: &ActivityCall, crashes_max: u32) -> Demand {
    let policy = call.policy();
    // A crash counts against every logged attempt, so after one an attempt is logged only to run.
    let may_wait_in_pool = policy.interrupt_action() == OnInterrupt::Repeat
        && policy.queue_timeout.is_none()
        && call.crashes == 0;
    Demand {
        account: Account { activity: activity.index, is_stop: false },
        is_async: activity.is_async,
        needs_free_thread: !may_wait_in_pool,
        is_suspect: call.crashes > 0 && call.crashes + 2 >= crashes_max,
    }
}
