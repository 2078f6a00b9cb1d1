//! Registering code and settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use musher_storage::{SledStore, Store, Timestamp};

use crate::activity::{ActivityDef, Attempt, Job};
use crate::batch;
use crate::client::Client;
use crate::inspect::Replayer;
use crate::model::payload::Payloads;
use crate::model::{
    Activity, BATCH_NAME, Codec, Data, Error, Failure, Limits, OnCancel, Policy, Queue, Signal,
    Workflow,
};
use crate::projection::RunInfo;
use crate::registry::{Registry, WorkflowType, check_as};
use crate::runtime::{Engine, HostRuntime};
use crate::service::Service;
use crate::store;
use crate::workflow::{Context, WorkflowCode, Workflows, launch};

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
    registry: Registry,
    workflows: BTreeMap<String, WorkflowCode>,
    /// By name.
    activities: BTreeMap<String, ActivityDef>,
    runtime: HostRuntime,
    timeouts: BTreeMap<String, Duration>,
    retentions: BTreeMap<String, Duration>,
    retention_max: Option<Duration>,
    resuming: Vec<String>,
    mocks: Vec<ActivityDef>,
    /// Work of a feature's that goes on beside a real engine, by what it serves.
    companions: BTreeMap<usize, Box<dyn FnOnce(Client) + Send + Sync>>,
    /// Every name that was registered, with its kind, repeats included.
    names: Vec<(&'static str, String)>,
}

impl Engine {
    /// Begins to describe an engine.
    pub fn builder() -> Builder {
        // A batch must not wait behind the backlog that it is to stop.
        let first = || Policy::new().priority(i32::MAX);
        Builder::new(Registry::new())
            .workflow(batch::BATCH, batch::work_through)
            .activity(batch::COUNT, |it, runs| batch::wait_for(it, batch::count(it.client(), runs)))
            .activity(batch::STEP, |it, step| batch::wait_for(it, batch::step(it.client(), step)))
            .policy(batch::COUNT, first())
            .policy(batch::STEP, first())
    }

    /// Opens a store whose service is down, to steer its runs without the service's code.
    ///
    /// Requests are recorded, and the next real engine acts on them. No run is started, resumed
    /// or stalled meanwhile, and values are not checked against their types. A request that
    /// cannot do without the code is an [`Error::Offline`]. To only look, use
    /// [`Client::reader`](crate::Client::reader).
    pub fn offline(store: Arc<dyn Store>) -> Result<Self, Error> {
        Builder::new(Registry::offline()).open_store(store)
    }
}

impl Builder {
    fn new(registry: Registry) -> Self {
        let (workflows, activities, runtime, timeouts, retentions, resuming, mocks, names) =
            Default::default();
        Self {
            registry,
            workflows,
            activities,
            runtime,
            timeouts,
            retentions,
            retention_max: None,
            resuming,
            mocks,
            companions: BTreeMap::new(),
            names,
        }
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
        let def = WorkflowType {
            name: workflow.name().into(),
            check_input: check_as::<I>,
            are_inputs_equal: Payloads::are_equal_as::<I>,
            timeout: None,
            retention: None,
            resumes_on_cancel: false,
            ends_when_idle: false,
        };
        let name = self.claim("workflow", workflow.name());
        self.workflows.insert(name.clone(), Arc::new(move |ctx, input| launch(ctx, &input, &code)));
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

    /// Lets a registered activity be [enqueued](Client::enqueue) as a plain job. That adds a
    /// workflow of the same name, which only calls it.
    pub fn standalone<I: Data, O: Data>(self, activity: Activity<I, O>) -> Self {
        let workflow = Workflow::named(activity.name());
        self.workflow(workflow, move |ctx, input| ctx.call(activity.clone(), input))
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

    /// Like [`retention`](Self::retention), for every workflow that has no shorter one.
    pub fn max_retention(self, age: Duration) -> Self {
        Self { retention_max: Some(age), ..self }
    }

    /// Has a request to cancel also resume a run of this workflow that is paused, or stalled on an
    /// interrupted call, so that it winds up at once. By default, it does so when it is resumed.
    pub fn resume_on_cancel<I, O>(mut self, workflow: Workflow<I, O>) -> Self {
        self.resuming.push(workflow.name().into());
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

    /// Registers a queue that policies and starts can name.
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

    /// Passes every value and failure through a codec on its way to the store.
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
    fn join(mut self, url: &str) -> Result<Engine, Error> {
        self.registry.limits.check()?;
        crate::group::share_out(&mut self.registry.limits)?;
        self.start(|service, runtime| crate::group::join(url, service, runtime))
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
        self.start(|service, runtime| Engine::start_on(store()?, service, runtime))
    }

    fn start(
        mut self,
        start: impl FnOnce(Service, HostRuntime) -> Result<Engine, Error>,
    ) -> Result<Engine, Error> {
        let (companions, opened_at) = (std::mem::take(&mut self.companions), Timestamp::now());
        let (runtime, service) = (self.runtime.clone(), self.finish()?);
        let registry = service.registry.clone();
        let engine = start(service, runtime.or_current(&registry)?)?;
        if !registry.is_client && !registry.is_offline() {
            engine.check_build(opened_at)?;
        }
        companions.into_values().for_each(|begin| begin(engine.client()));
        Ok(engine)
    }

    /// Makes a [`Replayer`] of the registered code, in place of an engine.
    pub fn replayer(self) -> Result<Replayer, Error> {
        Ok(Replayer::new(self.finish()?.workflows))
    }

    pub(crate) fn extension(mut self, name: &str, code: impl std::any::Any + Send + Sync) -> Self {
        self.registry.extensions.insert(name.into(), Box::new(code));
        self
    }

    /// Has `begin` called once a real engine is open, and only once for each `subject`.
    #[cfg(feature = "sqlx")]
    pub(crate) fn companion(
        mut self,
        subject: usize,
        begin: impl FnOnce(Client) + Send + Sync + 'static,
    ) -> Self {
        self.companions.insert(subject, Box::new(begin));
        self
    }

    /// See [`WorkflowType::ends_when_idle`].
    pub(crate) fn end_when_idle(mut self, workflow: &str) -> Self {
        self.registry
            .workflows
            .get_mut(workflow)
            .into_iter()
            .for_each(|it| it.ends_when_idle = true);
        self
    }

    fn claim(&mut self, kind: &'static str, name: &str) -> String {
        self.names.push((kind, name.into()));
        name.into()
    }

    fn define(mut self, def: ActivityDef) -> Self {
        let name = self.claim("activity", &def.name);
        self.activities.insert(name, def);
        self
    }

    /// Checks that the parts fit together.
    pub(crate) fn finish(mut self) -> Result<Service, Error> {
        self.registry.limits.check()?;
        self.check_names()?;
        let Self { mut registry, mut activities, mut timeouts, mut retentions, resuming, .. } =
            self;
        activities.extend(self.mocks.into_iter().map(|def| (def.name.to_string(), def)));
        registry.activities =
            activities.values().zip(0..).map(|(def, index)| def.describe(index)).collect();
        let mut named = timeouts.keys().chain(retentions.keys()).chain(&resuming);
        named.try_for_each(|name| registry.workflow(name).map(drop))?;
        for (name, def) in &mut registry.workflows {
            def.timeout = timeouts.remove(name);
            def.retention = retentions.remove(name).into_iter().chain(self.retention_max).min();
            def.resumes_on_cancel = resuming.contains(name);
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
        let registry = Arc::new(registry);
        let workflows = Arc::new(Workflows { registry: registry.clone(), code: self.workflows });
        Ok(Service { registry, workflows, activities: activities.into_values().collect() })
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
    for def in &registry.activities {
        let may_never_answer = def.is_job && def.poll_interval.is_none();
        let on_cancel = if may_never_answer {
            OnCancel::WaitAtMost(registry.limits.grace)
        } else {
            OnCancel::Wait
        };
        let policy = registry.policies.entry(def.name.to_string()).or_default();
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
    for def in &registry.activities {
        if def.poll_interval == Some(Duration::ZERO) {
            return Err(invalid("the job", &def.name, "its polling interval is zero"));
        }
    }
    for (name, policy) in &registry.policies {
        if registry.activity(name).is_err() {
            return Err(Error::unknown(
                "activity",
                name,
                registry
                    .activities
                    .iter()
                    .map(|it| &*it.name)
                    .filter(|it| !it.starts_with(BATCH_NAME)),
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
