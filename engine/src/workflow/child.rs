//! Child workflows.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::Context;
use super::command::{Command, Kind};
use super::operation::Operation;
use super::script::{Script, Site, Step};
use crate::model::payload::{Equality, Payloads};
use crate::model::queue::{KEY_LABEL, PRIORITY_LABEL};
use crate::model::seed::{Purpose, uuid};
use crate::model::{
    ChildStart, Data, EventKind, Failure, OnCancel, OnParentClose, Payload, Reuse, Workflow,
};

/// A child workflow, started when it is first awaited. See [`Context::child`].
///
/// Await it for the child's result, or [`start`](Self::start) it for a handle. Dropping it does
/// not cancel the child, but a [deadline](Context::within) around it does.
///
/// ```
/// # use musher::{Context, Failure, OnParentClose, Workflow};
/// const SHIP: Workflow<u64, String> = Workflow::new("ship");
/// const SURVEY: Workflow<u64, ()> = Workflow::new("survey");
///
/// async fn order(ctx: Context, number: u64) -> Result<String, Failure> {
///     let parcel = ctx.child(SHIP, number).await?;
///     ctx.child(SURVEY, number).on_parent_close(OnParentClose::Abandon).start().await?;
///     Ok(parcel)
/// }
/// ```
#[must_use = "a child is not started until this is awaited"]
pub struct ChildCall<O> {
    operation: Operation,
    terms: Box<Terms>,
    output: PhantomData<fn() -> O>,
}

struct Terms {
    id: Option<Arc<str>>,
    workflow: Arc<str>,
    /// `None` if it could not be encoded, which has stalled the run.
    input: Option<Payload>,
    labels: BTreeMap<String, String>,
    timeout: Option<Duration>,
    reuse: Reuse,
    on_cancel: OnCancel,
    on_parent_close: OnParentClose,
    /// `None` if replay is not to compare the input.
    equality: Option<Equality>,
}

impl<O: Data> ChildCall<O> {
    #[track_caller]
    pub(super) fn new<I: Data>(ctx: &Context, workflow: &Workflow<I, O>, input: &I) -> Self {
        let mut operation = Operation::new(ctx);
        (operation.is_child, operation.cancel_on_drop) = (true, false);
        let what = format_args!("the input of workflow `{}`", workflow.name);
        let terms = Terms {
            id: None,
            workflow: workflow.name().into(),
            input: ctx.encode(input, what, operation.site),
            labels: BTreeMap::new(),
            timeout: None,
            reuse: Reuse::Never,
            on_cancel: OnCancel::Wait,
            on_parent_close: OnParentClose::default(),
            equality: Some(Payloads::are_equal_as::<I>),
        };
        Self { operation, terms: Box::new(terms), output: PhantomData }
    }

    /// Names the child. If another run has the id, the call fails. By default the id is the
    /// parent's, followed by numbers that no other child has.
    pub fn id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.terms.id = Some(id.into());
        self
    }

    /// Lets the child take the id of a finished run.
    pub fn reuse(mut self, reuse: Reuse) -> Self {
        self.terms.reuse = reuse;
        self
    }

    /// Adds a label to list the child by.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.terms.labels.insert(name.into(), value.into());
        self
    }

    /// Has the child wait for a place in this [`Queue`](crate::Queue), as
    /// [`Launch::queue`](crate::Launch::queue) does.
    pub fn queue(self, name: impl Into<String>) -> Self {
        self.label(musher_storage::Summary::QUEUE, name)
    }

    /// Whose run the child is, in its [queue](Self::queue).
    pub fn queue_key(self, key: impl Into<String>) -> Self {
        self.label(KEY_LABEL, key)
    }

    /// In its [queue](Self::queue), higher priorities go first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        self.label(PRIORITY_LABEL, priority.to_string())
    }

    /// Limits how long the child may take, continuations included.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.terms.timeout = Some(limit);
        self
    }

    /// What cancelling the child does. By default, the parent waits for its outcome.
    pub fn on_cancel(mut self, action: OnCancel) -> Self {
        self.terms.on_cancel = action;
        self
    }

    /// What the parent's end does to the child. By default, it is asked to cancel.
    pub fn on_parent_close(mut self, action: OnParentClose) -> Self {
        self.terms.on_parent_close = action;
        self
    }

    /// Lets the input differ from the recorded one on replay, after a deliberate change.
    pub fn ignore_input_on_replay(mut self) -> Self {
        self.terms.equality = None;
        self
    }

    /// Starts the child, and returns once its start is recorded.
    pub async fn start(mut self) -> Result<Child<O>, Failure> {
        std::future::poll_fn(|cx| self.operation.poll_turn(cx.waker())).await;
        self.open()?;
        std::future::poll_fn(|cx| self.operation.poll_started(cx.waker())).await?;
        Ok(Child(self))
    }

    fn open(&mut self) -> Result<(), Failure> {
        self.operation.open(|script, op, site| self.terms.ask(script, op, site)).map(drop)
    }
}

impl Terms {
    fn ask(&mut self, script: &mut Script, op: u32, site: Site) -> Option<()> {
        let input = self.input.take()?;
        let mut request =
            Command::named(Kind::Child, &self.workflow).with_input(&input, self.equality);
        request.target = self.id.as_deref();
        match script.step(request, Some(site)) {
            Step::New => {}
            Step::Recorded(EventKind::ChildCalled { child, .. }) => {
                self.id = Some(child.id.clone());
                return None;
            }
            Step::Recorded(_) | Step::Halted => return None,
        }
        let id = self.id.get_or_insert_with(|| generated_id(script, op)).clone();
        let limits = &script.env.registry.limits;
        let checked = limits
            .check_name("the child's id", &id)
            .and_then(|()| limits.check_name("the workflow's name", &self.workflow))
            .and_then(|()| limits.check_labels(&self.labels))
            .and_then(|()| script.env.registry.check_placement(&self.labels));
        script.valid(site, checked)?;
        let child = ChildStart {
            id,
            workflow: self.workflow.clone(),
            input,
            labels: std::mem::take(&mut self.labels),
            timeout: self.timeout,
            reuse: self.reuse,
            on_cancel: self.on_cancel,
            on_parent_close: self.on_parent_close,
        };
        script.decisions.commands.push(EventKind::ChildCalled { op, child: Arc::new(child) });
        Some(())
    }
}

/// The run's key sets each generation's children apart.
fn generated_id(script: &Script, op: u32) -> Arc<str> {
    let readable = format!("{}/{}.{op}", script.id, script.run);
    if readable.len() <= script.env.registry.limits.name_bytes {
        return readable.into();
    }
    uuid(script.seed.draw(Purpose::ChildId, &[script.run.0, op.into()])).into()
}

impl<O: Data> Future for ChildCall<O> {
    type Output = Result<O, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        std::task::ready!(this.operation.poll_turn(cx.waker()));
        this.open()?;
        this.operation.poll_value(cx.waker(), &this.terms.workflow)
    }
}

/// A child that has started. Await it for its result.
pub struct Child<O>(ChildCall<O>);

impl<O> Child<O> {
    /// The child's id, to [signal](Context::signal) it by.
    pub fn id(&self) -> &str {
        self.0.terms.id.as_deref().unwrap_or_default()
    }

    /// Cancels the child, as [`ChildCall::on_cancel`] says. It does nothing to one that has ended.
    pub fn cancel(&self) {
        self.0.operation.cancel();
    }
}

impl<O: Data> Future for Child<O> {
    type Output = Result<O, Failure>;

    fn poll(self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.get_mut().0).poll(cx)
    }
}

impl<O> std::fmt::Debug for ChildCall<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChildCall").field("workflow", &self.terms.workflow).finish_non_exhaustive()
    }
}

impl<O> std::fmt::Debug for Child<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Child").field("id", &self.id()).finish_non_exhaustive()
    }
}
