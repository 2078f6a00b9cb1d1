//! State that a run shows to queries and opens to updates.

use std::cell::RefCell;
use std::rc::Rc;

use super::Context;
use super::handlers::Handler;
use super::operation::listen;
use crate::model::{Data, Error, Failure, Query, Update};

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
    pub fn on_update<I: Data, O: Data>(
        &self,
        update: Update<I, O>,
        validate: impl Fn(&S, &I) -> Result<(), Failure> + 'static,
        apply: impl Fn(&mut S, I) -> O + 'static,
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
        let (state, name) = (self.clone(), update.name.clone());
        let handler: Handler = Rc::new(move |payloads, input| {
            let input = payloads.decode(input, &what)?;
            let output = state.change(|state| apply(state, input));
            state.ctx.script().encode(&output, format_args!("the answer to update `{name}`"))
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
