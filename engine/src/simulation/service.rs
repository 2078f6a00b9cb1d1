//! Registering the workload as one build of the service would.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::build::{Build, CRASHES_MAX, Flaw, GRACE, QUEUES, RETENTION};
use super::workload::{
    ASYNC_WORK, Actor, CALLBACK_JOB, DEADLY, FLEETING, KEPT, POLLED_JOB, TICK, TICK_LENGTH, WORK,
};
use crate::activity::{Attempt, Job};
use crate::builder::Builder;
use crate::model::{Failure, Limits, Queue};
use crate::runtime::Engine;
use crate::service::Service;

impl Build {
    pub(super) fn service(self, counter: &Arc<AtomicU64>) -> Service {
        let code = || {
            let counter = counter.clone();
            move |ctx, plan| Actor::new(ctx, plan, self, counter.clone()).run()
        };
        let mut builder = Engine::builder()
            .build_name(self.number.to_string())
            .threads(self.threads)
            .limits(self.limits())
            .enable_schedules()
            .workflow(TICK, |ctx, ()| ctx.sleep(TICK_LENGTH))
            .workflow(KEPT, code())
            .activity(WORK, played)
            .activity(DEADLY, played)
            .job(CALLBACK_JOB, Job::submit(played::<u64>));
        builder = super::errands::register(with_async_work(builder));
        if self.flaw != Some(Flaw::LacksWorkflow) {
            builder = builder.workflow(FLEETING, code()).retention(FLEETING, RETENTION);
        }
        if self.flaw != Some(Flaw::LacksActivity) {
            let job = Job::submit(played::<u64>).poll(Duration::from_millis(200), played);
            builder = builder.job(POLLED_JOB, job.on_stop(played));
        }
        for limits in QUEUES {
            let queue = Queue::new(limits.name).concurrency(limits.concurrency);
            let queue = queue.per_key(limits.per_key);
            builder =
                builder.queue(limits.spacing.into_iter().fold(queue, |it, gap| it.rate(1, gap)));
        }
        builder.finish().unwrap()
    }

    fn limits(self) -> Limits {
        let mut limits = Limits {
            resident_runs: self.resident_runs,
            busy_runs: self.busy_runs,
            memory_bytes: self.memory_bytes,
            hung_threads: self.hung_threads,
            crashes: CRASHES_MAX,
            grace: GRACE,
            ..Limits::default()
        };
        if self.flaw == Some(Flaw::LimitsHistory) {
            limits.history_events = 12;
        }
        limits
    }
}

#[cfg(feature = "tokio")]
fn with_async_work(builder: Builder) -> Builder {
    builder.async_activity(ASYNC_WORK, |attempt, input| async move { played(&attempt, input) })
}

#[cfg(not(feature = "tokio"))]
fn with_async_work(builder: Builder) -> Builder {
    builder.activity(ASYNC_WORK, played)
}

fn played<T>(_: &Attempt, _: u64) -> Result<T, Failure> {
    unreachable!("the simulated workers play the activities")
}
