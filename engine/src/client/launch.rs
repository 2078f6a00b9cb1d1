//! Starting a run with options.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use musher_storage::{Summary, Timestamp};

use super::{Client, Pending, RunHandle};
use crate::model::payload::{Equality, Payloads};
use crate::model::queue::{KEY_LABEL, PRIORITY_LABEL};
use crate::model::{Data, Error, Reuse, Signal};
use crate::request::calls::RunToEnd;
use crate::shard::{Begin, NewRun};

/// A start that has yet to be sent. See [`Client::launch`].
///
/// ```
/// # use musher::{Engine, Reuse, Workflow};
/// # use std::time::Duration;
/// # const REMIND: Workflow<u32, ()> = Workflow::new("remind");
/// # let engine = Engine::builder().workflow(REMIND, |_, _| async { Ok(()) }).test()?;
/// let launch = engine.launch(REMIND, "reminder-7", 7).label("team", "billing");
/// launch.delay(Duration::from_secs(3600)).reuse(Reuse::IfFinished).start().wait()?;
/// # Ok::<(), musher::Error>(())
/// ```
#[must_use = "nothing is started until `start` or `run` is called"]
pub struct Launch<'a, O> {
    client: &'a Client,
    /// The first mistake is kept for the answer.
    new: Result<NewRun, Error>,
    /// Compares values of its signal, if it has one.
    are_signals_equal: Option<Equality>,
    output: PhantomData<fn() -> O>,
}

impl<'a, O: Data> Launch<'a, O> {
    pub(super) fn new<I: Data>(client: &'a Client, workflow: &str, id: &str, input: &I) -> Self {
        let describe = || {
            let registry = client.registry();
            registry.limits.check_name("the id", id)?;
            let input = client.encode(input, format_args!("the input of workflow `{workflow}`"))?;
            // A process that is only a client leaves the check to the engine that has the code.
            let workflow = if registry.is_client {
                workflow.into()
            } else {
                registry.check_input(workflow, &input)?
            };
            Ok(NewRun {
                id: id.into(),
                workflow,
                input,
                labels: BTreeMap::new(),
                begin: None,
                timeout: None,
                reuse: Reuse::Never,
                signal: None,
                seed: None,
            })
        };
        Self { client, new: describe(), are_signals_equal: None, output: PhantomData }
    }

    /// Records the run now, and begins it after this long.
    pub fn delay(self, delay: Duration) -> Self {
        self.set(|new| new.begin = Some(Begin::After(delay)))
    }

    /// Records the run now, and begins it at this time.
    pub fn at(self, time: Timestamp) -> Self {
        self.set(|new| new.begin = Some(Begin::At(time)))
    }

    /// Limits how long the run may take once it is due to begin, its wait in a queue and its
    /// continuations included.
    pub fn timeout(self, limit: Duration) -> Self {
        self.set(|new| new.timeout = Some(limit))
    }

    /// Adds a label to [list](Client::list) the run by.
    pub fn label(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set(|new| _ = new.labels.insert(name.into(), value.into()))
    }

    /// Has the run wait on disk until this [`Queue`](crate::Queue) has a place for it. It keeps
    /// the place until it ends, through sleeps, pauses and continuations.
    ///
    /// The queue, the key and the priority become labels of the run.
    pub fn queue(self, name: impl Into<String>) -> Self {
        self.label(Summary::QUEUE, name)
    }

    /// Whose run it is, in its [queue](Self::queue). Keys take turns, and each one's runs of one
    /// priority begin in the order of their starts.
    pub fn queue_key(self, key: impl Into<String>) -> Self {
        self.label(KEY_LABEL, key)
    }

    /// In its [queue](Self::queue), higher priorities go first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        self.label(PRIORITY_LABEL, priority.to_string())
    }

    /// Lets the run take the id of a finished one.
    pub fn reuse(self, reuse: Reuse) -> Self {
        self.set(|new| new.reuse = reuse)
    }

    /// Signals the run in the same commit, whether this starts it or finds it open.
    ///
    /// The input counts only if this starts it.
    pub fn signal<T: Data>(self, signal: Signal<T>, value: T) -> Self {
        self.with_signal(signal, &value, None)
    }

    /// Like [`signal`](Self::signal), but a repeat with the same key does nothing.
    pub fn signal_once<T: Data>(self, signal: Signal<T>, value: T, request_key: &str) -> Self {
        self.with_signal(signal, &value, Some(request_key))
    }

    /// Sends the start; see [`Client::start`].
    pub fn start(self) -> Pending<RunHandle<O>> {
        self.send(|client, new| {
            let sent = new.and_then(|new| client.send(new));
            client.pending_then(sent, |client, started| Ok(RunHandle::started(client, started)))
        })
    }

    /// Sends the start, and answers with the run's [result](RunHandle::result).
    pub fn run(self) -> Pending<O> {
        self.send(|client, new| {
            let sent = new.and_then(|new| client.send(RunToEnd(new)));
            client.pending_value(sent, "the run's result")
        })
    }

    fn send<A: 'static>(
        self,
        send: fn(&Client, Result<NewRun, Error>) -> Pending<A>,
    ) -> Pending<A> {
        let (client, are_equal, new) = (self.client, self.are_signals_equal, self.checked());
        let signal = new.as_ref().ok().and_then(|new| new.signal.as_ref());
        let Some((value, are_equal)) = signal.map(|it| it.value.clone()).zip(are_equal) else {
            return send(client, new);
        };
        client.send_keyed(value, are_equal, move |client, value| {
            let mut new = new.clone();
            if let Ok(NewRun { signal: Some(signal), .. }) = &mut new {
                signal.value = value;
            }
            send(client, new)
        })
    }

    /// Says whether the start is well formed, without sending it.
    pub(crate) fn check(self) -> Result<(), Error> {
        self.checked().map(drop)
    }

    fn set(mut self, change: impl FnOnce(&mut NewRun)) -> Self {
        _ = self.new.as_mut().map(change);
        self
    }

    fn with_signal<T: Data>(
        mut self,
        signal: Signal<T>,
        value: &T,
        request_key: Option<&str>,
    ) -> Self {
        self.are_signals_equal = Some(Payloads::are_equal_as::<T>);
        self.new = self.new.and_then(|new| {
            if new.signal.is_some() {
                return Err(Error::Invalid(
                    "a start carries one signal; send the others after it".into(),
                ));
            }
            let signal = self.client.new_signal(signal, value, request_key)?;
            Ok(NewRun { signal: Some(Box::new(signal)), ..new })
        });
        self
    }

    pub(crate) fn checked(self) -> Result<NewRun, Error> {
        let new = self.new?;
        if !new.labels.is_empty() {
            let registry = self.client.registry();
            registry.limits.check_labels(&new.labels)?;
            registry.check_placement(&new.labels)?;
        }
        if new.timeout == Some(Duration::ZERO) {
            return Err(Error::Invalid(
                "the run's timeout is zero; leave it unset for no limit".into(),
            ));
        }
        Ok(new)
    }
}

impl<O> std::fmt::Debug for Launch<'_, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").finish_non_exhaustive()
    }
}
