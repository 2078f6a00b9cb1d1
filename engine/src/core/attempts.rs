//! Handing attempts out, and watching them while they run.

use std::time::Duration;

use super::calls::{Arrival, Live};
use super::dispatch::Worker;
use super::residents::Resident;
use super::{Core, Effect};
use crate::activity::{OpId, Report, Role, Work};
use crate::model::uptime::Uptime;
use crate::projection::{ActivityCall, Phase};
use crate::{EventKind, Stall, StopReason, Timeout, Timestamp};

/// What is due for a call at some time.
#[derive(Clone, Copy)]
enum Due {
    Timeout(Timeout),
    Progress,
    Poll,
}

impl Core {
    /// Brings what the process holds for a call into line with its history.
    pub(super) fn tend(&mut self, run: &mut Resident, op: u32) {
        if self.is_offline() {
            return;
        }
        if run.operations.activity(op).is_some_and(ActivityCall::is_cancelling) {
            self.stop_job(run, op);
        }
        let id = OpId { run: run.key, op };
        let in_hand = run.operations.activity(op).filter(|call| match call.phase {
            Phase::Queued { .. } => !run.is_halted(),
            Phase::Running => true,
            Phase::Elsewhere { attended, .. } => attended,
            Phase::Backoff { .. } => false,
        });
        let Some(call) = in_hand else { return self.calls.dismiss(id) };
        if self.calls.get(id).is_none()
            && let Err(stall) = self.admit(id, call)
        {
            if let Phase::Elsewhere { .. } = call.phase
                && let Ok(Some(queue)) = self.registry.queue_of(call.policy())
            {
                self.calls.dispatch.occupy_stray(id, call.policy(), queue);
            }
            return self.stall(run, stall);
        }
        let alarm = self.calls.get(id).and_then(|live| next_due(call, live, self.now, self.uptime));
        self.calls.set_alarm(id, alarm.map(|(time, _)| time));
    }

    /// Tends the calls that a halt or a resumption affects. Tending one may halt the run.
    pub(super) fn tend_all(&mut self, run: &mut Resident) {
        for op in run.operations.calls_where(|_| true) {
            self.tend(run, op);
        }
    }

    fn admit(&mut self, id: OpId, call: &ActivityCall) -> Result<(), Stall> {
        let def = self.registry.activity(&call.name)?.clone();
        let arrival = match call.phase {
            Phase::Elsewhere { .. } => {
                Arrival::Reattached { next_poll: def.poll.as_ref().map(|_| self.uptime) }
            }
            _ if call.crashes > 0 && call.crashes + 2 >= self.registry.limits.crashes => {
                Arrival::Suspect
            }
            _ => Arrival::Queued,
        };
        let queue = self.registry.queue_of(call.policy())?;
        let seat = self.calls.dispatch.seat(id, def, call.policy(), queue);
        self.calls.admit(id, seat, arrival);
        Ok(())
    }

    pub(super) fn grant_attempts(&mut self) {
        // Named queues wait until the jobs that hold places in them have been found again.
        let default_only = self.is_loading_busy_runs();
        let mut granted = 0;
        while let Some((call, worker)) = self.calls.grant(self.now, default_only) {
            self.attend(call.run, |core, run| core.start_attempt(run, call.op, worker));
            granted += 1;
        }
        self.calls.dispatch.note_granted(granted);
        for (meters, depth) in self.meters.queues.iter_mut().zip(self.calls.dispatch.depths()) {
            meters.set_depth(depth);
        }
        if granted > 0 {
            self.note_openings();
        }
    }

    fn start_attempt(&mut self, run: &mut Resident, op: u32, worker: Worker) {
        let limit = self.registry.limits.history_events;
        if run.length >= limit {
            return self.stall(run, Stall::history_full(limit));
        }
        let Some(call) = run.operations.activity(op) else { return };
        let live = self.calls.get(OpId { run: run.key, op });
        if let (Phase::Queued { since }, Some(live)) = (&call.phase, live) {
            self.meters.queues[live.seat.lane].wait.record(self.now.since(*since));
        }
        let attempt = call.attempt + 1;
        self.record(run, EventKind::AttemptStarted { op, attempt });
        self.hand_out(run, op, Role::Attempt, worker);
        self.tend(run, op);
    }

    /// Has the call's activity, or its job's poll, run after this commit.
    fn hand_out(&mut self, run: &Resident, op: u32, role: Role, worker: Worker) {
        let Some(call) = run.operations.activity(op) else { return };
        let Ok(def) = self.registry.activity(&call.name).cloned() else { return };
        let (id, line) = self.calls.begin_work(OpId { run: run.key, op }, Some(worker));
        let (policy, is_attempt) = (call.policy(), role == Role::Attempt);
        if is_attempt && call.is_cancelling() {
            line.control.stop(StopReason::Cancelled);
        }
        self.log.afterwards(Effect::Run(Work {
            id,
            role,
            def,
            argument: if let Phase::Elsewhere { handle, .. } = &call.phase {
                handle
            } else {
                &call.input
            }
            .clone(),
            run_id: run.id.clone(),
            attempt: call.attempt,
            round: call.round,
            submission: call.submission,
            seed: run.start.seed,
            token_key: run.start.token_key(),
            progress: call.progress.clone(),
            line,
            timed: is_attempt && policy.timeout.or(policy.heartbeat_timeout).is_some(),
        }));
    }

    /// Hears from work that was handed out. Only a call's current work can settle it.
    pub(crate) fn handle_report(&mut self, report: Report) {
        let (Report::Began { work, .. } | Report::Progressed { work } | Report::Ended { work, .. }) =
            report;
        let Some(working) = self.calls.current(work) else {
            match report {
                Report::Ended { outcome, .. } if self.job_stops.is_running(work) => {
                    self.job_stop_ended(work, outcome);
                }
                Report::Ended { outcome, .. } => self.abandoned_work_ended(work, outcome),
                Report::Began { .. } | Report::Progressed { .. } => {}
            }
            return;
        };
        let OpId { run, op } = work.call;
        match report {
            Report::Began { at, uptime, .. } => working.began = Some((at, uptime)),
            Report::Progressed { .. } => working.has_progress = true,
            Report::Ended { began, at, outcome, .. } => {
                return self.attend(run, |core, run| core.work_ended(run, op, began, at, outcome));
            }
        }
        self.attend(run, |core, run| core.tend(run, op));
    }

    /// Acts on the earliest alarm of a call in hand, if it is due.
    pub(super) fn ring_call_alarm(&mut self) -> bool {
        let Some(id) = self.calls.due(self.uptime) else { return false };
        self.calls.set_alarm(id, None);
        self.attend(id.run, |core, run| {
            // A heartbeat may have put it off since it was set.
            let due = run.operations.activity(id.op).zip(core.calls.get(id));
            match due
                .and_then(|(call, live)| next_due(call, live, core.now, core.uptime))
                .filter(|(time, _)| *time <= core.uptime)
            {
                Some((_, Due::Timeout(timeout))) => core.time_out(run, id.op, timeout),
                Some((_, Due::Progress)) => core.record_progress(run, id.op),
                Some((_, Due::Poll)) => core.hand_out(run, id.op, Role::PollJob, Worker::Slow),
                None => {}
            }
            core.tend(run, id.op);
        });
        true
    }

    /// Records the running attempt's newest progress, if it has any.
    pub(super) fn record_progress(&mut self, run: &mut Resident, op: u32) {
        let Some(call) =
            run.operations.activity(op).filter(|call| matches!(call.phase, Phase::Running))
        else {
            return;
        };
        let live = self.calls.get(OpId { run: run.key, op });
        let Some(working) = live.and_then(|live| live.work.as_mut()) else { return };
        let pause = call
            .policy()
            .heartbeat_timeout
            .map_or(Duration::from_secs(30), |limit| (limit / 5 * 4).min(Duration::from_secs(60)));
        (working.has_progress, working.next_progress) = (false, self.uptime + pause);
        if let Some(progress) = working.line.heartbeat.take_progress() {
            self.record(run, EventKind::ProgressReported { op, progress });
        }
    }
}

fn next_due(
    call: &ActivityCall,
    live: &Live,
    now: Timestamp,
    uptime: Uptime,
) -> Option<(Uptime, Due)> {
    let policy = call.policy();
    let limit = |from: Option<Uptime>, limit: Option<Duration>, timeout| {
        Some((from? + limit?, Due::Timeout(timeout)))
    };
    match (&call.phase, &live.work) {
        // The wait may have begun under another process, so it goes by the time of day.
        (Phase::Queued { since }, _) => {
            let left = policy.queue_timeout.map(|limit| (*since + limit).since(now));
            limit(Some(uptime), left, Timeout::Queue)
        }
        (Phase::Running, Some(working)) => {
            let began = working.began.map(|(_, uptime)| uptime);
            let last_beat = || working.line.heartbeat.last().or(began);
            let times = [
                limit(began, policy.timeout, Timeout::Attempt),
                policy
                    .heartbeat_timeout
                    .and_then(|gap| limit(last_beat(), Some(gap), Timeout::Heartbeat)),
                working.has_progress.then_some((working.next_progress, Due::Progress)),
            ];
            times.into_iter().flatten().min_by_key(|(time, _)| *time)
        }
        (Phase::Elsewhere { .. }, None) => live.next_poll.map(|time| (time, Due::Poll)),
        _ => None,
    }
}
