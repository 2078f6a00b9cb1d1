//! Registering code and settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{SledStore, Store};

use super::{Registry, WorkflowDef, check_as};
use crate::activity::ActivityDef;
use crate::model::payload::Payloads;
use crate::projection::OFFLINE_BUILD;
use crate::runtime::HostRuntime;
use crate::{
    Activity, Attempt, Codec, Context, Data, Engine, Error, Failure, Job, Limits, OnCancel, Policy,
    Queue, RunInfo, Signal, Workflow, store,
};

/// Collects a service's workflows, activities and settings. Get one from [`Engine::builder`].
///
/// Mistakes are reported when the engine is opened, before its store is touched.
///
/// ```
/// # use musher::{Activity, Builder, Engine, Policy, Retry, Workflow};
/// const ORDER: Workflow<u64, String> = Workflow::new("order");
/// const CHARGE: Activity<u64, String> = Activity::new("charge");
///
/// /// The service opens it, and its tests call `test` on it.
/// fn service() -> Builder {
///     Engine::builder()
///         .build_name("1.4.0")
///         .workflow(ORDER, |ctx, cents| ctx.call(CHARGE, cents))
///         .activity(CHARGE, |_, cents| Ok(format!("charged {cents}")))
///         .policy(CHARGE, Policy::new().retry(Retry::attempts(5)))
/// }
/// assert_eq!(service().test()?.run(ORDER, "order-1", 999).wait()?, "charged 999");
/// # Ok::<(), musher::Error>(())
/// ```
#[must_use]
pub struct Builder {
    pub(crate) registry: Registry,
    runtime: HostRuntime,
    timeouts: BTreeMap<String, Duration>,
    retentions: BTreeMap<String, Duration>,
    mocks: Vec<ActivityDef>,
    /// Every name that was registered, with its kind, repeats included.
    names: Vec<(&'static str, String)>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let registry = Registry {
            workflows: BTreeMap::new(),
            activities: BTreeMap::new(),
            policies: BTreeMap::new(),
            signals: BTreeMap::new(),
            queues: Vec::new(),
            purge_hooks: Vec::new(),
            payloads: Payloads::PLAIN,
            limits: Limits::default(),
            build: "".into(),
            threads: (cores * 4).max(16),
            is_client: false,
        };
        let (runtime, timeouts, retentions, mocks, names) = Default::default();
        Self { registry, runtime, timeouts, retentions, mocks, names }
    }

    pub(crate) fn offline() -> Self {
        Self::new().build_name(OFFLINE_BUILD).threads(1)
    }

    /// Registers a workflow: an async function that acts only through its [`Context`].
    pub fn workflow<I: Data, O: Data, F>(
        mut self,
        workflow: Workflow<I, O>,
        code: impl Fn(Context, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, Failure>> + 'static,
    {
        let def = WorkflowDef {
            name: workflow.name().into(),
            code: Box::new(move |ctx, input| crate::workflow::launch(ctx, &input, &code)),
            check_input: check_as::<I>,
            are_inputs_equal: Payloads::are_equal_as::<I>,
            timeout: None,
            retention: None,
        };
        let name = self.claim("workflow", workflow.name());
        self.registry.workflows.insert(name, def);
        self
    }

    /// Registers an activity that runs on the thread pool, and so may block.
    pub fn activity<I: Data, O: Data>(
        self,
        activity: Activity<I, O>,
        code: impl Fn(&Attempt, I) -> Result<O, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.define(ActivityDef::blocking(activity, code))
    }

    /// Registers an activity that runs on the host's tokio runtime.
    ///
    /// A cancelled attempt is [told to stop](Attempt::stopped), and waited for. One that times out,
    /// or whose run ends, is dropped if it has not ended after [`Limits::grace`].
    ///
    /// ```
    /// # use musher::{Activity, Engine};
    /// const READ: Activity<String, usize> = Activity::new("read");
    /// # async fn fetch(url: &str) -> std::io::Result<Vec<u8>> { Ok(Vec::new()) }
    ///
    /// let builder = Engine::builder()
    ///     .async_activity(READ, |_attempt, url| async move { Ok(fetch(&url).await?.len()) });
    /// ```
    #[cfg(feature = "tokio")]
    pub fn async_activity<I: Data, O: Data, F>(
        self,
        activity: Activity<I, O>,
        code: impl Fn(Attempt, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        self.define(ActivityDef::asynchronous(activity, code))
    }

    /// The runtime for async activities. By default, the one that the engine is opened in.
    #[cfg(feature = "tokio")]
    pub fn runtime(self, runtime: tokio::runtime::Handle) -> Self {
        Self { runtime: HostRuntime::new(runtime), ..self }
    }

    /// Registers an activity whose work is done elsewhere, and holds no thread meanwhile.
    pub fn job<I: Data, O: Data, H: Data>(
        self,
        activity: Activity<I, O>,
        job: Job<I, O, H>,
    ) -> Self {
        self.define(job.into_def(activity))
    }

    /// Replaces an activity of any kind, registered or not, with a stand-in for tests. Its policy
    /// stays.
    pub fn mock<I: Data, O: Data>(
        mut self,
        activity: Activity<I, O>,
        code: impl Fn(&Attempt, I) -> Result<O, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.mocks.push(ActivityDef::blocking(activity, code));
        self
    }

    /// Like [`mock`](Self::mock), but the stand-in is a job, so a test can play its callback with
    /// [`TestEngine::token`](crate::testing::TestEngine::token).
    pub fn mock_job<I: Data, O: Data, H: Data>(
        mut self,
        activity: Activity<I, O>,
        job: Job<I, O, H>,
    ) -> Self {
        self.mocks.push(job.into_def(activity));
        self
    }

    /// Sets the policy that calls of a registered activity start from.
    pub fn policy<I, O>(mut self, activity: Activity<I, O>, policy: Policy) -> Self {
        let name = self.claim("policy for the activity", activity.name());
        self.registry.policies.insert(name, Arc::new(policy));
        self
    }

    /// Limits the runs of a workflow, continuations included, unless a start sets its own limit.
    pub fn workflow_timeout<I, O>(mut self, workflow: Workflow<I, O>, limit: Duration) -> Self {
        let name = self.claim("timeout for the workflow", workflow.name());
        self.timeouts.insert(name, limit);
        self
    }

    /// Deletes the runs of a workflow this long after they end. By default, runs are kept.
    ///
    /// The runs of an id go oldest first, so one stays for as long as an earlier one is kept. Once
    /// all are gone, the id can be started again.
    pub fn retention<I, O>(mut self, workflow: Workflow<I, O>, age: Duration) -> Self {
        let name = self.claim("retention for the workflow", workflow.name());
        self.retentions.insert(name, age);
        self
    }

    /// Calls `hook` just before the last run of an id is purged, by retention or on request, so
    /// that files kept for that id can go with it. Several hooks may be added.
    ///
    /// After a crash it may be called again for the same run. Commits wait for it, so it should be
    /// quick, and must not wait on the engine.
    pub fn on_purge(mut self, hook: impl Fn(&RunInfo) + Send + Sync + 'static) -> Self {
        self.registry.purge_hooks.push(Box::new(hook));
        self
    }

    /// Declares a signal's type, so that a value which does not fit is refused to its sender.
    ///
    /// It also lets [`Replayer::check`](crate::Replayer::check) test the signals that runs have yet
    /// to read. Without it, such a value is recorded, and left to the run that meets it.
    pub fn declare_signal<T: Data>(mut self, signal: Signal<T>) -> Self {
        let name = self.claim("signal", signal.name());
        self.registry.signals.insert(name, check_as::<T>);
        self
    }

    /// Registers a queue that policies can name.
    pub fn queue(mut self, queue: Queue) -> Self {
        self.claim("queue", &queue.name);
        self.registry.queues.push(queue);
        self
    }

    /// Names this build of the service, with its version or commit, for histories to record.
    pub fn build_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.registry.build = name.into();
        self
    }

    /// How many blocking activities run at once. By default, four for each core and at least 16.
    pub fn threads(mut self, threads: usize) -> Self {
        self.registry.threads = threads;
        self
    }

    /// Changes the limits on sizes and memory.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.registry.limits = limits;
        self
    }

    /// Passes every value through a codec on its way to the store.
    pub fn codec(mut self, codec: impl Codec) -> Self {
        self.registry.payloads.codec = Some(Arc::new(codec));
        self
    }

    /// Opens the engine on a folder, which is created if need be, and resumes its open runs.
    ///
    /// With the `postgres` feature, a `postgres://` URL or libpq's `host=… dbname=…` joins the
    /// engines that share that database.
    pub fn open(self, place: impl AsRef<Path>) -> Result<Engine, Error> {
        match place.as_ref().to_str().filter(|place| store::is_url(place)) {
            Some(url) => self.join(url),
            None => {
                store::check_folder(place.as_ref())?;
                self.open_on(|| Ok(Arc::new(SledStore::open(&place)?)))
            }
        }
    }

    /// Connects to the engines on a PostgreSQL database as a client alone, which runs nothing.
    ///
    /// Only the codec and limits matter here; starts are checked by the engine that takes them.
    /// Calls wait while no engine is running.
    #[cfg(feature = "postgres")]
    pub fn connect(mut self, url: &str) -> Result<Engine, Error> {
        self.registry.is_client = true;
        self.join(url)
    }

    #[cfg(feature = "postgres")]
    fn join(self, url: &str) -> Result<Engine, Error> {
        let runtime = self.runtime.clone();
        let registry = self.checked()?;
        let runtime = runtime.or_current(&registry)?;
        crate::group::join(url, registry, runtime)
    }

    #[cfg(not(feature = "postgres"))]
    fn join(self, _url: &str) -> Result<Engine, Error> {
        let message =
            "this build cannot open a PostgreSQL URL; turn on musher's `postgres` feature";
        Err(Error::Invalid(message.into()))
    }

    /// Opens the engine on a store that you have opened, and resumes its open runs.
    pub fn open_store(self, store: Arc<dyn Store>) -> Result<Engine, Error> {
        self.open_on(|| Ok(store))
    }

    fn open_on(
        self,
        store: impl FnOnce() -> Result<Arc<dyn Store>, Error>,
    ) -> Result<Engine, Error> {
        let runtime = self.runtime.clone();
        let registry = self.finish()?;
        let runtime = runtime.or_current(&registry)?;
        Engine::start_on(store()?, registry, runtime)
    }

    fn claim(&mut self, kind: &'static str, name: &str) -> String {
        self.names.push((kind, name.into()));
        name.into()
    }

    fn define(mut self, def: ActivityDef) -> Self {
        let name = self.claim("activity", &def.name);
        self.registry.activities.insert(name, Arc::new(def));
        self
    }

    pub(crate) fn finish(self) -> Result<Arc<Registry>, Error> {
        self.checked().map(Arc::new)
    }

    /// Checks that the parts fit together.
    fn checked(mut self) -> Result<Registry, Error> {
        self.registry.limits.check()?;
        self.check_names()?;
        let Self { mut registry, mut timeouts, mut retentions, mocks, .. } = self;
        registry
            .activities
            .extend(mocks.into_iter().map(|def| (def.name.to_string(), Arc::new(def))));
        timeouts
            .keys()
            .chain(retentions.keys())
            .try_for_each(|name| registry.workflow(name).map(drop))?;
        for (name, def) in &mut registry.workflows {
            (def.timeout, def.retention) = (timeouts.remove(name), retentions.remove(name));
            if def.timeout == Some(Duration::ZERO) {
                return Err(invalid(
                    "the timeout of",
                    name,
                    "it is zero; leave it unset for no limit",
                ));
            }
        }
        check_activities(&registry)?;
        fill_in_policies(&mut registry);
        registry.payloads.bytes_max = registry.limits.value_bytes;
        Ok(registry)
    }

    fn check_names(&mut self) -> Result<(), Error> {
        let limits = &self.registry.limits;
        self.names.sort();
        if let Some([(kind, name), _]) = self.names.windows(2).find(|pair| pair[0] == pair[1]) {
            let message = format!("the {kind} `{name}` is registered twice; remove or rename one");
            return Err(Error::Invalid(message));
        }
        self.names
            .iter()
            .try_for_each(|(kind, name)| limits.check_name(&format!("the name of a {kind}"), name))
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").field("registered", &self.names).finish_non_exhaustive()
    }
}

/// Each call records what cancelling it does, so that a later default cannot change its meaning.
fn fill_in_policies(registry: &mut Registry) {
    for (name, def) in &registry.activities {
        let may_never_answer = def.is_job && def.poll.is_none();
        let on_cancel = if may_never_answer {
            OnCancel::WaitAtMost(registry.limits.grace)
        } else {
            OnCancel::Wait
        };
        let policy = registry.policies.entry(name.clone()).or_default();
        Arc::make_mut(policy).on_cancel.get_or_insert(on_cancel);
    }
}

fn check_activities(registry: &Registry) -> Result<(), Error> {
    if registry.threads == 0 {
        return Err(Error::Invalid("`threads` is zero, so no activity could run".into()));
    }
    for queue in &registry.queues {
        queue.check().map_err(|problem| invalid("the queue", &queue.name, problem))?;
    }
    for (name, def) in &registry.activities {
        if def.poll.as_ref().is_some_and(|poll| poll.interval.is_zero()) {
            return Err(invalid("the job", name, "its polling interval is zero"));
        }
    }
    for (name, policy) in &registry.policies {
        if !registry.activities.contains_key(name) {
            return Err(Error::unknown(
                "activity",
                name,
                registry.activities.keys().map(String::as_str),
            ));
        }
        policy.check().map_err(|problem| invalid("the policy of", name, problem))?;
        registry.queue_of(policy).map_err(|_| {
            invalid(
                "the policy of",
                name,
                "its queue is not registered; add it with `Builder::queue`",
            )
        })?;
    }
    Ok(())
}

fn invalid(what: &str, name: &str, problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("{what} `{name}` is invalid: {problem}"))
}
