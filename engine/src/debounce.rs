//! Gathering the events under a key into one run.
//!
//! A small workflow for each key takes the events as signals, and runs the service's workflow as its
//! child. It then continues as new with the signals that came meanwhile, or ends if there are none.

use std::rc::Rc;
use std::time::Duration;

use crate::builder::Builder;
use crate::client::{Client, Pending};
use crate::model::{Data, Debounce, Failure, Reuse, Signal, Workflow};
use crate::workflow::{Context, Either, select};

/// How long the finished runs that gathered events are kept.
const RETENTION: Duration = Duration::from_secs(86_400);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// When the events that have been gathered become a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[must_use]
pub struct Window {
    quiet: Duration,
    longest: Option<Duration>,
}

impl Window {
    /// Once no event has come for this long.
    pub fn quiet(quiet: Duration) -> Self {
        Self { quiet, longest: None }
    }

    /// Or this long after the first, however many follow.
    pub fn at_most(self, longest: Duration) -> Self {
        Self { longest: Some(longest), ..self }
    }
}

impl<T> Debounce<T> {
    /// Its input is the key.
    fn gatherer(&self) -> Workflow<String, ()> {
        Workflow::named(format!("musher.debounce.{}", self.name))
    }

    fn signal(&self) -> Signal<T> {
        Signal::named(self.gatherer().name)
    }
}

impl Builder {
    /// Has the [events](Client::debounce) under each key become one run of a registered workflow,
    /// whose input is all of them in order.
    pub fn debounce_all<T: Data, O: Data>(
        self,
        events: Debounce<T>,
        window: Window,
        workflow: Workflow<Vec<T>, O>,
    ) -> Self {
        self.debounce(events, window, workflow, |mut earlier, last| {
            earlier.push(last);
            earlier
        })
    }

    /// Like [`debounce_all`](Self::debounce_all), but the input is the last event alone.
    pub fn debounce_last<T: Data, O: Data>(
        self,
        events: Debounce<T>,
        window: Window,
        workflow: Workflow<T, O>,
    ) -> Self {
        self.debounce(events, window, workflow, |_, last| last)
    }

    fn debounce<T: Data, I: Data, O: Data>(
        self,
        events: Debounce<T>,
        window: Window,
        workflow: Workflow<I, O>,
        combine: fn(Vec<T>, T) -> I,
    ) -> Self {
        let gatherer = events.gatherer();
        let builder = self.declare_signal(events.signal()).retention(gatherer.clone(), RETENTION);
        let code = move |ctx: Context, key: String| {
            let (events, workflow) = (events.clone(), workflow.clone());
            async move {
                // Recorded, so that a new build may change it.
                let window = ctx.side_effect("window", || window).await;
                let (earlier, last) = gather(&ctx, &events, window).await?;
                let id = format!("{}:{key}", events.name);
                run_in_turn(&ctx, workflow, &id, combine(earlier, last)).await?;
                ctx.continue_as_new(events.gatherer(), key).await
            }
        };
        builder.workflow(gatherer.clone(), code).end_when_idle(gatherer.name())
    }
}

impl Client {
    /// Adds an event to those of its key, and answers once it is durable.
    ///
    /// They become a run with the id `NAME:KEY`, as [`Builder::debounce_all`] or
    /// [`Builder::debounce_last`] has set out. An event that comes while that run is open belongs
    /// to the next, which does not begin before it has ended.
    pub fn debounce<T: Data>(&self, events: Debounce<T>, key: &str, event: T) -> Pending<()> {
        let id = format!("debounce:{}:{key}", events.name);
        let launch = self.launch(events.gatherer(), id, key.into()).reuse(Reuse::IfFinished);
        let started = launch.signal(events.signal(), event).start();
        self.in_steps(async move { started.await.map(drop) })
    }
}

/// Another open run may have the id, such as the last one if it has been rewound.
async fn run_in_turn<I: Data, O: Data>(
    ctx: &Context,
    workflow: Workflow<I, O>,
    id: &str,
    input: I,
) -> Result<(), Failure> {
    let workflow = Workflow::<Rc<I>, O>::named(workflow.name().to_owned());
    let (input, mut pause) = (Rc::new(input), FIRST_PAUSE);
    loop {
        let child = ctx.child(workflow.clone(), input.clone()).reuse(Reuse::IfFinished);
        if let Ok(run) = child.id(id).start().await {
            return run.await.err().filter(|_| ctx.is_cancelled()).map_or(Ok(()), Err);
        }
        ctx.sleep(pause).await?;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// One timer serves many events: it is set again only when it fires too soon.
async fn gather<T: Data>(
    ctx: &Context,
    events: &Debounce<T>,
    window: Window,
) -> Result<(Vec<T>, T), Failure> {
    let (mut earlier, mut last) = (Vec::new(), ctx.receive(events.signal()).await?);
    let (latest, mut last_at) = (window.longest.map(|limit| ctx.now() + limit), ctx.now());
    loop {
        let due = latest.map_or(last_at + window.quiet, |it| it.min(last_at + window.quiet));
        let mut timer = ctx.sleep_until(due);
        let has_more = loop {
            match select(ctx.receive(events.signal()), &mut timer).await {
                Either::Left(event) => earlier.push(std::mem::replace(&mut last, event?)),
                Either::Right(fired) => {
                    break fired.map(|()| last_at + window.quiet > ctx.now())?;
                }
            }
            last_at = ctx.now();
            if ctx.should_continue_as_new() {
                break false;
            }
        };
        if !has_more || latest.is_some_and(|latest| latest <= ctx.now()) {
            return Ok((earlier, last));
        }
    }
}
