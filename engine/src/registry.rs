//! What a service has registered: names, types, policies and limits. It is fixed once the engine
//! opens. The code itself is kept by `workflow` and `activity`.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::iter::repeat;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::Summary;
use parking_lot::Mutex;

use crate::model::budget::Budget;
use crate::model::payload::{Equality, Payloads};
use crate::model::queue::{KEY_LABEL, PRIORITY_LABEL};
use crate::model::{BATCH_NAME, BuildCheck, Data, Error, Limits, Payload, Policy, Queue, Stall};
use crate::projection::{ActivityCall, OFFLINE_BUILD, Run, RunInfo};

/// Checks that a payload decodes as a type that is no longer in view.
pub(crate) type Check = fn(&Payloads, &Payload, &dyn Display) -> Result<(), Error>;

pub(crate) fn check_as<T: Data>(
    payloads: &Payloads,
    value: &Payload,
    what: &dyn Display,
) -> Result<(), Error> {
    payloads.decode::<T>(value, what).map(drop)
}

pub(crate) type PurgeHook = Box<dyn Fn(&RunInfo) + Send + Sync>;

pub(crate) struct WorkflowType {
    pub(crate) name: Arc<str>,
    pub(crate) check_input: Check,
    pub(crate) are_inputs_equal: Equality,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retention: Option<Duration>,
    pub(crate) resumes_on_cancel: bool,
    /// Whether continuing with no unread signal ends it. Code that looked for one, and then
    /// returned, could lose a signal that came in between.
    pub(crate) ends_when_idle: bool,
}

pub(crate) struct ActivityType {
    pub(crate) name: Cow<'static, str>,
    pub(crate) index: usize,
    pub(crate) is_async: bool,
    pub(crate) is_job: bool,
    pub(crate) poll_interval: Option<Duration>,
    pub(crate) has_on_stop: bool,
    pub(crate) check_input: Check,
    pub(crate) check_output: Check,
}

pub(crate) struct Registry {
    pub(crate) workflows: BTreeMap<String, WorkflowType>,
    /// In order of name. An activity's index is its place here.
    pub(crate) activities: Vec<ActivityType>,
    /// One for every activity.
    pub(crate) policies: BTreeMap<String, Arc<Policy>>,
    pub(crate) signals: BTreeMap<String, Check>,
    pub(crate) queues: Vec<Queue>,
    pub(crate) purge_hooks: Vec<PurgeHook>,
    /// Code that a feature's clients call on their own threads, by name. The feature knows its type.
    pub(crate) extensions: BTreeMap<String, Box<dyn Any + Send + Sync>>,
    pub(crate) payloads: Payloads,
    pub(crate) limits: Limits,
    /// These two alone change.
    pub(crate) budget: Arc<Budget>,
    pub(crate) build_check: Mutex<BuildCheck>,
    pub(crate) build: Arc<str>,
    pub(crate) threads: usize,
    /// Whether this process only sends calls to a group, and runs nothing.
    pub(crate) is_client: bool,
}

impl Registry {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            workflows: BTreeMap::new(),
            activities: Vec::new(),
            policies: BTreeMap::new(),
            signals: BTreeMap::new(),
            queues: Vec::new(),
            purge_hooks: Vec::new(),
            extensions: BTreeMap::new(),
            payloads: Payloads::PLAIN,
            limits: Limits::default(),
            budget: Arc::default(),
            build_check: Mutex::default(),
            build: "".into(),
            threads: (cores * 4).max(16),
            is_client: false,
        }
    }

    /// For a store whose service is down. Requests are recorded as the work of a build of a special
    /// name, which puts their run at the front of the wake index for the next real engine.
    pub(crate) fn offline() -> Self {
        Self { build: OFFLINE_BUILD.into(), threads: 1, ..Self::new() }
    }

    pub(crate) fn is_offline(&self) -> bool {
        *self.build == *OFFLINE_BUILD
    }

    pub(crate) fn check_online(&self, action: &'static str) -> Result<(), Error> {
        if self.is_offline() { Err(Error::Offline(action)) } else { Ok(()) }
    }

    pub(crate) fn workflow(&self, name: &str) -> Result<&WorkflowType, Error> {
        self.check_online("start a workflow")?;
        let unknown = || Error::unknown("workflow", name, self.workflow_names());
        self.workflows.get(name).ok_or_else(unknown)
    }

    /// Those that the service has registered.
    pub(crate) fn workflow_names(&self) -> impl Iterator<Item = &str> {
        self.workflows.keys().map(String::as_str).filter(|name| *name != BATCH_NAME)
    }

    /// Refuses labels that would put a run in a queue that it could never leave.
    pub(crate) fn check_placement(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        let known = || self.queues.iter().map(|queue| &*queue.name);
        let priority = labels.get(PRIORITY_LABEL);
        match labels.get(Summary::QUEUE) {
            Some(name) if !self.is_client && !known().any(|known| known == name) => {
                Err(Error::unknown("queue", name, known()))
            }
            None if priority.is_some() || labels.contains_key(KEY_LABEL) => Err(Error::Invalid(
                "the run has a queue key or a priority, but no queue; name one".into(),
            )),
            _ if priority.is_some_and(|it| it.parse::<i32>().is_err()) => {
                Err(Error::Invalid(format!("the label `{PRIORITY_LABEL}` must be a whole number")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses an input that does not fit the workflow, and otherwise gives the workflow's name.
    pub(crate) fn check_input(&self, workflow: &str, input: &Payload) -> Result<Arc<str>, Error> {
        let (def, what) =
            (self.workflow(workflow)?, format_args!("the input of workflow `{workflow}`"));
        (def.check_input)(&self.payloads, input, &what).map(|()| def.name.clone())
    }

    /// A value must not be stored in the clear among those that a codec protects.
    pub(crate) fn check_coded(&self, value: &Payload) -> Result<(), Error> {
        if self.payloads.codec.is_some() && !value.is_coded() {
            let message =
                "the service passes its values through a codec; give the client the same one";
            return Err(Error::Invalid(message.into()));
        }
        Ok(())
    }

    pub(crate) fn activity(&self, name: &str) -> Result<&ActivityType, Stall> {
        let found = self.activities.binary_search_by(|activity| (*activity.name).cmp(name));
        Ok(&self.activities[found.map_err(|_| Stall::unregistered("activity", name))?])
    }

    pub(crate) fn policy(&self, activity: &str) -> Result<&Arc<Policy>, Stall> {
        self.policies.get(activity).ok_or_else(|| Stall::unregistered("activity", activity))
    }

    /// The number of the policy's queue. The default one is 0, and the registered ones follow.
    pub(crate) fn queue_of(&self, policy: &Policy) -> Result<usize, Stall> {
        let Some(name) = &policy.queue else { return Ok(0) };
        let position = self.queues.iter().position(|queue| *queue.name == **name);
        Ok(position.ok_or_else(|| Stall::unregistered("queue", name))? + 1)
    }

    /// Refuses a value that does not fit the signal's declared type, if it has one.
    pub(crate) fn check_signal(&self, name: &str, value: &Payload) -> Result<(), Error> {
        self.limits.check_name("a signal's name", name)?;
        let Some(check) = self.signals.get(name) else { return Ok(()) };
        check(&self.payloads, value, &format_args!("signal `{name}`"))
    }

    /// Runs the service's hooks for runs that are about to be purged.
    pub(crate) fn before_purging(&self, runs: &[RunInfo]) {
        for (run, hook) in runs.iter().flat_map(|run| repeat(run).zip(&self.purge_hooks)) {
            if let Err(message) = musher_worker::catch_panic(|| hook(run)) {
                tracing::error!(run = run.id, message, "an `on_purge` hook panicked");
            }
        }
    }

    /// What would stall the run, apart from its workflow code.
    pub(crate) fn check_run(&self, run: &Run) -> Result<(), Stall> {
        if run.length >= self.limits.history_events {
            return Err(Stall::history_full(self.limits.history_events));
        }
        run.operations.activities().try_for_each(|(_, call)| self.check_call(call))
    }

    fn check_call(&self, call: &ActivityCall) -> Result<(), Stall> {
        self.queue_of(call.policy())?;
        let what = format_args!("the input of activity `{}`", call.name);
        (self.activity(&call.name)?.check_input)(&self.payloads, &call.input, &what)
            .map_err(Stall::undecodable)
    }
}
