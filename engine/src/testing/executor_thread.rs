//! An executor on a thread of its own, since futures stay put while any thread may direct.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, unbounded};
use musher_storage::RunKey;

use crate::model::Error;
use crate::shard::Shard;
use crate::workflow::{Executor, Task, Verdict, Workflows};

pub(super) struct ExecutorThread {
    tasks: Option<Sender<Task>>,
    verdicts: Receiver<Option<(RunKey, Verdict)>>,
    foreign_wakes: Receiver<RunKey>,
    thread: Option<JoinHandle<()>>,
}

impl ExecutorThread {
    pub(super) fn start(workflows: Arc<Workflows>) -> Result<Self, Error> {
        let ((tasks, queued), (answers, verdicts), (alarm, foreign_wakes)) =
            (unbounded(), unbounded(), unbounded());
        let thread = crate::runtime::spawn("test", move || {
            let mut executor =
                Executor::new(workflows, Arc::default(), Arc::new(move |run| _ = alarm.send(run)));
            queued.into_iter().for_each(|task| _ = answers.send(executor.perform(task)));
        })?;
        Ok(Self { tasks: Some(tasks), verdicts, foreign_wakes, thread: Some(thread) })
    }

    pub(super) fn perform_tasks(&self, shard: &mut Shard) {
        while let Some((task, tasks)) = shard.poll_task().zip(self.tasks.as_ref()) {
            _ = tasks.send(task);
            if let Ok(Some((run, verdict))) = self.verdicts.recv() {
                shard.handle_verdict(run, verdict);
            }
        }
    }

    pub(super) fn take_foreign_wakes(&self) -> Vec<RunKey> {
        self.foreign_wakes.try_iter().collect()
    }
}

/// Waits for the futures' destructors, so that a test can see what they did.
impl Drop for ExecutorThread {
    fn drop(&mut self) {
        self.tasks = None;
        self.thread.take().map(JoinHandle::join);
    }
}
