//! State that a run shows to queries and opens to updates.

use std::cell::RefCell;
use std::rc::Rc;

use super::Context;
use super::handlers::{Handler, Updater};
use super::operation::listen;
use crate::model::{Data, Error, EventKind, Failure, Query, Update};

/// A value that a run's code, queries and updates share. Like the rest, it is rebuilt by replay.
///
/// ```
/// # use musher::{Context, Failure, Query, Update};
/// const TOTAL: Query<(), u32> = Query::new("total");
/// const ADD: Update<u32, u32> = Update::new("add");
///
/// async fn collect(ctx: Context, goal: u32) -> Result<u32, Failure> {
///     let total = ctx.state(0);
///     total.on_query(TOTAL, |total, ()| *total);
///     total.on_update(
///         ADD,
///         |_, amount| if *amount > 0 { Ok(()) } else { Err(Failure::new("nothing to add")) },
///         |total, amount| {
///             *total += amount;
///             *total
///         },
///     );
///     total.until(|total| *total >= goal).await?;
///     Ok(total.get())
/// }
/// ```
pub struct State<S> {
    ctx: Context,
    value: Rc<RefCell<S>>,
}

impl<S> Clone for State<S> {
    fn clone(&self) -> Self {
        Self { ctx: self.ctx.clone(), value: self.value.clone() }
    }
}

impl<S: 'static> State<S> {
    pub(super) fn new(ctx: &Context, initial: S) -> Self {
        Self { ctx: ctx.clone(), value: Rc::new(RefCell::new(initial)) }
    }

    /// A copy of the value.
    pub fn get(&self) -> S
    where
        S: Clone,
    {
        self.read(S::clone)
    }

    /// Looks at the value.
    pub fn read<T>(&self, read: impl FnOnce(&S) -> T) -> T {
        read(&self.value.borrow())
    }

    /// Replaces the value.
    pub fn set(&self, value: S) {
        self.change(|state| *state = value);
    }

    /// Changes the value.
    pub fn change<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let output = change(&mut self.value.borrow_mut());
        self.ctx.script().waits.wake_listeners();
        output
    }

    /// Waits until the value meets a condition. Add a timeout with [`Context::within`].
    pub fn until<F>(&self, condition: F) -> impl Future<Output = Result<(), Failure>> + use<S, F>
    where
        F: Fn(&S) -> bool,
    {
        let value = self.value.clone();
        listen(self.ctx.clone(), move |_| condition(&value.borrow()).then_some(()))
    }

    /// Answers a query from now on, and after the run has ended.
    pub fn on_query<I: Data, O: Data>(
        &self,
        query: Query<I, O>,
        answer: impl Fn(&S, I) -> O + 'static,
    ) {
        let (state, name) = (self.clone(), query.name.clone());
        let handler: Handler = Rc::new(move |payloads, input| {
            let input = payloads.decode(input, format_args!("the input of query `{name}`"))?;
            let output = state.read(|state| answer(state, input));
            payloads.encode(&output, format_args!("the answer to query `{name}`"))
        });
        self.ctx.script().handlers.queries.insert(query.name, handler);
    }

    /// Takes an update from now on. One that `validate` rejects leaves no trace; otherwise it is
    /// recorded, and `apply` changes the value and gives the answer.
    #[track_caller]
    pub fn on_update<I: Data, O: Data>(
        &self,
        update: Update<I, O>,
        validate: impl Fn(&S, &I) -> Result<(), Failure> + 'static,
        apply: impl Fn(&mut S, I) -> O + 'static,
    ) {
        self.on_async_update(update, validate, async move |_, state, input| {
            Ok(state.change(|state| apply(state, input)))
        });
    }

    /// Like [`on_update`](Self::on_update), but the handler may await calls, timers and children.
    /// Its failure reaches the caller as an [`Error::Rejected`], and does not fail the run.
    ///
    /// Handlers run beside each other and the workflow's own code. If the run ends or continues as
    /// new first, they are dropped, and their callers get an [`Error::WrongStatus`].
    #[track_caller]
    pub fn on_async_update<I: Data, O: Data>(
        &self,
        update: Update<I, O>,
        validate: impl Fn(&S, &I) -> Result<(), Failure> + 'static,
        handle: impl AsyncFn(Context, Self, I) -> Result<O, Failure> + 'static,
    ) {
        let what = Rc::new(format!("the input of update `{}`", update.name));
        let validator: Handler = Rc::new({
            let (state, what) = (self.clone(), what.clone());
            move |payloads, input| {
                let decoded = payloads.decode(input, &what)?;
                state.read(|state| validate(state, &decoded)).map_err(Error::Rejected)?;
                Ok(input.clone())
            }
        });
        let (state, site) = (self.clone(), std::panic::Location::caller());
        let terms = Rc::new((handle, what, format!("the answer to update `{}`", update.name)));
        let handler: Updater = Rc::new(move |update, input| {
            let (state, terms) = (state.clone(), terms.clone());
            Box::pin(async move {
                let (ctx, (handle, input_name, answer_name)) = (state.ctx.clone(), &*terms);
                let Some(input) = ctx.script().decode(&input, input_name) else { return };
                let answer = match handle(ctx.clone(), state, input).await {
                    Ok(output) => (ctx.encode(&output, answer_name, site))
                        .map(|output| EventKind::UpdateAnswered { update, output }),
                    Err(failure) => Some(EventKind::UpdateFailed { update, failure }),
                };
                answer.into_iter().for_each(|answer| ctx.script().command(answer, None));
            })
        });
        let handlers = &mut self.ctx.script().handlers;
        handlers.validators.insert(update.name.clone(), validator);
        handlers.updates.insert(update.name, handler);
    }
}

impl<S: std::fmt::Debug> std::fmt::Debug for State<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("State").field(&self.value).finish()
    }
}
