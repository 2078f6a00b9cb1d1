//! Moments too narrow to leave to chance, played step by step in the simulated world.

use std::time::Duration;

use futures::FutureExt;
use musher_storage::Timestamp;

use super::build::Build;
use super::ledger::Exit;
use super::world::World;
use crate::builder::Builder;
use crate::client::Client;
use crate::model::{Activity, EventKind, Failure, Limits, Policy, Queue, Reuse, Signal, Workflow};
use crate::runtime::Engine;
use crate::workflow::Context;

const SLEEPER: Workflow<(), Vec<Timestamp>> = Workflow::new("sleeper");
const SENDER: Workflow<(), ()> = Workflow::new("sender");
const RECEIVER: Workflow<(), ()> = Workflow::new("receiver");
const PARENT: Workflow<(), ()> = Workflow::new("parent");
const CHILD: Workflow<(), ()> = Workflow::new("child");
const GO: Signal<()> = Signal::new("go");

const NAP: Duration = Duration::from_secs(600);
const HOUR: Duration = Duration::from_secs(3600);

async fn sleeper(ctx: Context, (): ()) -> Result<Vec<Timestamp>, Failure> {
    let mut times = vec![ctx.now()];
    for _ in 0..3 {
        ctx.sleep(NAP).await?;
        times.push(ctx.now());
    }
    Ok(times)
}

/// No run stays in memory, so every timer is found through the store's index.
fn code() -> Builder {
    Engine::builder()
        .limits(Limits { resident_runs: 0, ..Limits::default() })
        .workflow(SLEEPER, sleeper)
        .workflow(SENDER, |ctx, ()| async move { ctx.signal("target", GO, ()).await })
        .workflow(RECEIVER, |ctx, ()| async move { ctx.receive(GO).await })
        .workflow(PARENT, |ctx, ()| async move {
            ctx.child(CHILD, ()).id("target").reuse(Reuse::IfFinished).await
        })
        .workflow(CHILD, |_, ()| async { Ok(()) })
}

struct Scene(World);

impl Scene {
    fn new() -> Self {
        let mut scene = Self(World::empty(0, false));
        scene.0.is_stormy = false;
        scene.start();
        scene
    }

    fn start(&mut self) {
        let build = Build::first(&mut self.0.rng);
        self.0.start_engine(0, build, code().finish().unwrap());
    }

    fn crash(&mut self) {
        self.0.stop_engine(0, Exit::Crash);
        self.start();
    }

    fn client(&self) -> Client {
        self.0.engines[0].client()
    }

    /// Takes one step, and says whether there was one to take.
    fn step(&mut self) -> bool {
        self.0.round()
    }

    /// Goes on until nothing is left to do, and gives the answer to a request.
    fn finish<T>(&mut self, request: impl Future<Output = Result<T, crate::model::Error>>) -> T {
        while self.step() {}
        request.now_or_never().expect("no answer came").unwrap()
    }

    /// Crashes when the end of the run `target` is durable, before any other run hears of it.
    fn crash_as_target_ends(&mut self) {
        while !self.0.ledger.runs_of("target").any(|run| run.ending().is_some()) {
            assert!(self.step());
        }
        self.crash();
    }

    fn count(&self, wanted: impl Fn(&EventKind) -> bool) -> usize {
        let entries = self.0.ledger.runs.values().flat_map(|run| &run.entries);
        entries.filter(|entry| wanted(entry.kind())).count()
    }
}

/// Steps the clock after so many steps of the engine. Returns false if the run was over by then.
fn sleep_through_a_clock_step(steps: usize, to: fn(Timestamp) -> Timestamp, crashes: bool) -> bool {
    let mut scene = Scene::new();
    let _start = scene.client().start(SLEEPER, "run", ());
    while scene.0.ledger.runs.is_empty() {
        assert!(scene.step());
    }
    let was_busy = (0..steps).all(|_| scene.step());
    scene.0.set_clock(to(scene.0.now()));
    scene.0.shards[0].inbox.wake();
    if crashes {
        scene.crash();
    }
    let times = scene.finish(scene.client().handle(SLEEPER, "run").result());
    assert!(times.is_sorted_by(|earlier, later| *earlier + NAP <= *later), "{times:?}");
    for op in 0..3 {
        assert_eq!(scene.count(|event| *event == EventKind::TimerFired { op }), 1);
    }
    was_busy
}

#[test]
fn each_timer_fires_once_and_time_never_goes_back_wherever_the_clock_steps_an_hour() {
    let steps: [fn(Timestamp) -> Timestamp; 2] = [|now| now + HOUR, |now| now - HOUR];
    for to in steps {
        for crashes in [false, true] {
            let moments = (0..).take_while(|steps| sleep_through_a_clock_step(*steps, to, crashes));
            assert!(moments.count() > 10);
        }
    }
}

#[test]
fn a_sender_learns_that_its_signal_was_taken_though_the_receiver_is_purged_at_once() {
    let mut scene = Scene::new();
    scene.finish(scene.client().start(RECEIVER, "target", ()));
    let _start = scene.client().start(SENDER, "sender", ());
    scene.crash_as_target_ends();
    scene.finish(scene.client().by_id("target").purge());
    scene.finish(scene.client().handle(SENDER, "sender").result());
}

#[test]
fn a_child_starts_once_though_its_id_is_reused_before_its_parent_hears_of_it() {
    let mut scene = Scene::new();
    let _start = scene.client().start(PARENT, "parent", ());
    scene.crash_as_target_ends();
    scene.finish(scene.client().launch(CHILD, "target", ()).reuse(Reuse::IfFinished).run());
    scene.finish(scene.client().handle(PARENT, "parent").result());
    let is_child =
        |event: &EventKind| matches!(event, EventKind::Started(it) if it.parent.is_some());
    assert_eq!(scene.count(is_child), 1);
}

#[test]
fn runs_whose_calls_wait_stay_within_the_budget_across_a_crash() {
    const WAITER: Workflow<(), ()> = Workflow::new("waiter");
    const HOLD: Activity<(), ()> = Activity::new("hold");
    // In memory they would count as over 1 MB.
    let (runs, memory_bytes) = (600, 400 << 10);
    let test = Engine::builder()
        .limits(Limits { memory_bytes, ..Limits::default() })
        .queue(Queue::new("q").rate(1, HOUR))
        .policy(HOLD, Policy::new().queue("q"))
        .activity(HOLD, |_, ()| Ok(()))
        .workflow(WAITER, |ctx, ()| ctx.call(HOLD, ()))
        .test()
        .unwrap();
    let start = |number: u32| test.start(WAITER, number.to_string(), ()).wait().unwrap();
    let runs: Vec<_> = (0..runs).map(start).collect();
    for _ in 0..2 {
        test.advance(NAP).unwrap();
        let spent = test.registry().budget.spent();
        assert!(spent < memory_bytes * 2, "{spent} bytes are spent");
        test.crash().unwrap();
    }
    runs.iter().for_each(|run| run.result().wait().unwrap());
    assert_eq!(test.registry().budget.spent(), 0);
}
