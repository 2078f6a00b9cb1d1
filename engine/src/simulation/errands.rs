//! Small runs beside the main workload, which wait in a queue, write a stream, take updates that
//! await, are rewound, are signalled by batches, and are made of debounced events.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use musher_storage::Filter;

use super::dice::Dice;
use super::requests::{Answer, Awaited, Request};
use super::world::World;
use crate::batch::BatchAction;
use crate::builder::Builder;
use crate::client::Client;
use crate::debounce::Window;
use crate::model::{Debounce, Failure, Fault, Rewind, Signal, Stream, Update, Workflow};
use crate::workflow::Context;

pub(super) const ERRAND: Workflow<(), ()> = Workflow::new("errand");
pub(super) const DIGEST: Workflow<Vec<u64>, ()> = Workflow::new("digest");
pub(super) const QUEUE: &str = "keyed";
pub(super) const LAPS: u64 = 3;
pub(super) const ODD: Fault<u64> = Fault::new("odd");
pub(super) const TAP: Signal<u64> = Signal::new("tap");

const LAP: Duration = Duration::from_millis(200);
const ITEMS: Stream<u64> = Stream::new("laps");
/// Gives an even number back, and fails for an odd one.
const ECHO: Update<u64, u64> = Update::new("echo");
const EDITS: Debounce<u64> = Debounce::new("edits");

#[derive(Clone, Debug)]
pub(super) enum Errand {
    Start {
        key: &'static str,
    },
    Echo(u64),
    Rewind(u32),
    Edit(u64),
    /// Sends this value to every open errand.
    Batch(u64),
}

pub(super) fn register(builder: Builder) -> Builder {
    let builder = builder.workflow(ERRAND, errand).workflow(DIGEST, |ctx, _| ctx.sleep(LAP));
    builder.debounce_all(EDITS, Window::quiet(LAP / 2).at_most(LAP), DIGEST)
}

async fn errand(ctx: Context, (): ()) -> Result<(), Failure> {
    ctx.state(()).on_async_update(
        ECHO,
        |(), _| Ok(()),
        async |ctx, _, number| {
            ctx.sleep(LAP / 4).await?;
            if number.is_multiple_of(2) { Ok(number) } else { Err(ODD.with(number)) }
        },
    );
    for lap in 0..LAPS {
        ctx.emit(ITEMS, &lap);
        ctx.sleep(LAP).await?;
    }
    Ok(())
}

impl Errand {
    pub(super) fn send(self, client: &Client, id: &str) -> Awaited {
        let run = client.handle(ERRAND, id);
        match self {
            Self::Start { key } => {
                let started = client.launch(ERRAND, id, ()).queue(QUEUE).queue_key(key).start();
                started.map_ok(|_| Answer::Done).boxed_local()
            }
            Self::Echo(number) => {
                run.update(ECHO, number).map_ok(|it| Answer::Updated(it as usize)).boxed_local()
            }
            Self::Rewind(position) => {
                run.rewind(Rewind::Event(position)).map_ok(|()| Answer::Done).boxed_local()
            }
            Self::Batch(value) => {
                let open = Filter::all().workflow(ERRAND.name()).open();
                let batch =
                    client.batch(open, BatchAction::signal(TAP, value).unwrap()).per_second(20);
                batch.start(id).map_ok(|_| Answer::Done).boxed_local()
            }
            Self::Edit(edit) => {
                client.debounce(EDITS, "page", edit).map_ok(|()| Answer::Done).boxed_local()
            }
        }
    }
}

impl World {
    pub(super) fn any_errand(&mut self) -> (Arc<str>, Request) {
        let runs = self.ledger.runs.values().filter(|run| *run.start.workflow == *ERRAND.name());
        let run = self.rng.choice(runs.collect::<Vec<_>>());
        let (run, number) = (run.map(|it| (it.id.clone(), it.entries.len())), self.ledger.tick());
        let (id, errand) = match (run, self.rng.u8(..9)) {
            (Some((id, _)), 0 | 1) => (id, Errand::Echo(number)),
            (Some((id, length)), 2) => (id, Errand::Rewind(self.rng.u32(1..=length as u32))),
            (_, 3 | 4) => ("debounce:edits:page".into(), Errand::Edit(number)),
            (Some(_), 5) => (format!("batch {number}").into(), Errand::Batch(number)),
            _ => {
                let key = self.rng.pick(&["w", "x", "y", "z"]);
                (format!("errand {number}").into(), Errand::Start { key })
            }
        };
        (id, Request::Errand(errand))
    }
}
