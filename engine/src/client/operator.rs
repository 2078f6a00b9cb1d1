//! What an operator can do to a run.

use std::sync::Arc;

use super::{Pending, RunHandle};
use crate::model::failure::{MESSAGE_BYTES_MAX, cut};
use crate::model::{Data, Rewind};
use crate::request::calls::{Command, Fork};

/// Repairs. An `op` numbers an activity call; find it in
/// [`History::open_calls`](crate::History::open_calls).
impl<O: Data> RunHandle<O> {
    /// Ends the run at once, whatever its state. Its code takes no further step.
    pub fn terminate(&self, reason: impl Into<String>) -> Pending<()> {
        let reason = cut(reason.into(), MESSAGE_BYTES_MAX);
        self.command(Ok(Command::Terminate(reason)))
    }

    /// Holds back the run's code and new attempts. Results, signals and timers are still recorded,
    /// and deadlines still pass.
    pub fn pause(&self) -> Pending<()> {
        self.command(Ok(Command::Pause))
    }

    /// Lets a paused run go on, or gives a stalled one another try. A paused run with an
    /// [interrupted](crate::OnInterrupt::Stall) call is stalled again.
    pub fn resume(&self) -> Pending<()> {
        self.command(Ok(Command::Resume))
    }

    /// Resumes a run that has stalled on a signal which it cannot read, and has it set aside that
    /// signal and any such before it. The stall's message gives the `position`.
    pub fn skip_signal(&self, position: u32) -> Pending<()> {
        self.command(Ok(Command::SkipSignal(position)))
    }

    /// Makes a call's next attempt without delay, giving up on one that is running.
    pub fn retry_now(&self, op: u32) -> Pending<()> {
        self.command(Ok(Command::RetryNow(op)))
    }

    /// Settles a call with this result, in place of running its activity.
    pub fn supply_result<T: Data>(&self, op: u32, output: T) -> Pending<()> {
        let output = self.client.encode(&output, "the result");
        self.command(output.map(|output| Command::SupplyResult(op, output)))
    }

    /// Carries the run on from an earlier point, whether it is open or has ended.
    ///
    /// It keeps its id, and a call that is made again with the same input keeps its idempotency key,
    /// so it does not have its effect twice. The signals and updates that came since are given to it
    /// again. Nothing that it did is undone, its compensation included.
    ///
    /// Handles follow it, and its old history is that of [`RunInfo::previous`](crate::RunInfo::previous).
    /// A point at which a child is open is refused.
    pub fn rewind(&self, to: Rewind) -> Pending<()> {
        self.command(Ok(Command::Rewind(to)))
    }

    /// Starts a run under a new id, from a copy of this one's events before `position`.
    ///
    /// This run is left as it is. Calls that are unfinished in the copy run again, under new
    /// idempotency keys. A position at which a child is open is refused.
    pub fn fork(&self, position: u32, id: impl AsRef<str>) -> Pending<Self> {
        let (client, source, id) = (&self.client, self.target.clone(), Arc::from(id.as_ref()));
        let checked = client.registry().limits.check_name("the id", &id);
        let sent = checked.and_then(|()| client.send(Fork { source, position, id, mark: None }));
        client.pending_then(sent, |client, started| Ok(Self::started(client, started)))
    }

    /// Deletes a finished run, and every earlier one with its id, which is then free again.
    pub fn purge(&self) -> Pending<()> {
        self.command(Ok(Command::Purge))
    }
}
