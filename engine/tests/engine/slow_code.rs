//! Workflow code that takes long, on a real engine. It waits at a gate that the test opens.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};
use musher::store::MemoryStore;

use crate::support::*;

const SLOW: Workflow<u32, u32> = Workflow::new("slow");
const TOTAL: Query<(), u32> = Query::new("total");
const ADD: Update<u32, u32> = Update::new("add");

#[derive(Clone)]
struct Gate {
    open: (Sender<()>, Receiver<()>),
    reached: (Sender<()>, Receiver<()>),
}

impl Gate {
    fn new() -> Self {
        Self { open: unbounded(), reached: unbounded() }
    }

    fn pass(&self) {
        self.reached.0.send(()).unwrap();
        self.open.1.recv().unwrap();
    }

    fn await_arrival(&self) {
        self.reached.1.recv_timeout(MINUTE).unwrap();
    }

    fn let_through(&self) {
        self.open.0.send(()).unwrap();
    }
}

/// [`SLOW`] adds up signals until one is 0, and stops at the gate when one is 1.
/// [`FLOW`] waits for a signal, and notes each time that its code begins.
fn service(gate: &Gate, beginnings: &Ledger<u32>) -> Builder {
    let (gate, beginnings) = (gate.clone(), beginnings.clone());
    let builder = flow(move |ctx, number| {
        beginnings.add(number);
        async move { ctx.call(STEP, ctx.receive(NUMBER).await?).await }
    });
    builder.workflow(SLOW, move |ctx, _| {
        let (gate, total) = (gate.clone(), ctx.state(0));
        total.on_query(TOTAL, |total, ()| *total);
        total.on_update(ADD, |_, _| Ok(()), |total, more| (*total += more, *total).1);
        async move {
            loop {
                match ctx.receive(NUMBER).await? {
                    0 => return Ok(total.get()),
                    1 if !ctx.is_replaying() => gate.pass(),
                    _ => {}
                }
                total.change(|total| *total += 1);
            }
        }
    })
}

fn stop_at_gate(engine: &Engine, gate: &Gate, id: &str) -> Outcome<RunHandle<u32>> {
    let run = engine.start(SLOW, id, 0).wait()?;
    run.signal(NUMBER, 1).wait()?;
    gate.await_arrival();
    Ok(run)
}

#[test]
fn others_go_on_and_keep_their_futures_and_history_names_the_culprit() -> Outcome {
    let (gate, beginnings) = (Gate::new(), Ledger::default());
    let engine = service(&gate, &beginnings).open_store(Arc::new(MemoryStore::new()))?;
    let idle = engine.start(FLOW, "idle", 1).wait()?;
    let needed = engine.start(FLOW, "needed", 2).wait()?;
    let slow = [stop_at_gate(&engine, &gate, "a")?, stop_at_gate(&engine, &gate, "b")?];

    needed.signal(NUMBER, 5).wait()?;
    assert_eq!(needed.result().wait()?, 6);
    assert_mentions(history(&engine, "a"), &["the code is slow"]);
    slow.iter().for_each(|_| gate.let_through());
    for run in slow {
        run.signal(NUMBER, 0).wait()?;
        assert_eq!(run.result().wait()?, 1);
    }
    idle.signal(NUMBER, 7).wait()?;
    assert_eq!(idle.result().wait()?, 8);
    assert_eq!(beginnings.entries(), [1, 2, 2]);
    Ok(())
}

#[test]
fn what_comes_meanwhile_is_taken_once_and_in_order() -> Outcome {
    let gate = Gate::new();
    let engine = service(&gate, &Ledger::default()).open_store(Arc::new(MemoryStore::new()))?;
    let run = stop_at_gate(&engine, &gate, "run")?;
    run.signal(NUMBER, 2).wait()?;
    let answers =
        [run.update_once(ADD, 10, "key"), run.update_once(ADD, 10, "key"), run.query(TOTAL, ())];
    gate.let_through();
    assert_eq!(answers.map(|answer| answer.wait().unwrap()), [12, 12, 12]);
    Ok(())
}

#[test]
fn a_signal_that_comes_while_the_code_ends_is_listed_as_unread() -> Outcome {
    let gate = Gate::new();
    let passed = gate.clone();
    let code = flow(move |_, number| (passed.pass(), async move { Ok(number) }).1);
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    let run = engine.start(FLOW, "run", 1).wait()?;
    run.signal(NUMBER, 9).wait()?;
    gate.let_through();
    assert_eq!(run.result().wait()?, 1);
    assert_eq!(dropped(&engine, "run"), [(DroppedKind::UnreadSignal, 9)]);
    Ok(())
}

#[test]
fn the_next_engine_takes_up_a_turn_that_was_left_unfinished() -> Outcome {
    let (gate, store) = (Gate::new(), Arc::new(MemoryStore::new()));
    let engine = service(&gate, &Ledger::default()).open_store(store.clone())?;
    stop_at_gate(&engine, &gate, "run")?.signal(NUMBER, 0).wait()?;
    engine.shutdown(SECOND / 2)?;

    let next_gate = Gate::new();
    next_gate.let_through();
    let engine = service(&next_gate, &Ledger::default()).open_store(store.clone())?;
    assert_eq!(engine.handle(SLOW, "run").result().wait()?, 1);
    gate.let_through();
    engine.shutdown(HOUR)?;
    store::verify(&*store)?;
    Ok(())
}

#[test]
fn a_long_replay_leaves_the_thread_of_the_live_runs() -> Outcome {
    const LONG: Workflow<String, ()> = Workflow::new("long");
    const THREAD: Query<(), Option<String>> = Query::new("thread");
    let code = Engine::builder().workflow(LONG, |ctx, _| {
        ctx.state(()).on_query(THREAD, |(), ()| std::thread::current().name().map(String::from));
        async { Ok(()) }
    });
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    for (bytes, is_aside) in [(10, false), (5 << 20, true)] {
        let run = engine.start(LONG, bytes.to_string(), "x".repeat(bytes)).wait()?;
        run.result().wait()?;
        assert_eq!(run.query(THREAD, ()).wait()?.unwrap() == "musher-lane", is_aside);
    }
    Ok(())
}

#[test]
fn a_destructor_that_blocks_a_lane_stalls_none_of_its_other_runs() -> Outcome {
    const GUARDED: Workflow<(), ()> = Workflow::new("guarded");
    struct Guard(Gate);
    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.pass();
        }
    }
    let (gate, at_drop) = (Gate::new(), Gate::new());
    let guarded = at_drop.clone();
    let code = service(&gate, &Ledger::default()).workflow(GUARDED, move |ctx, ()| {
        let guard = Guard(guarded.clone());
        async move { ctx.sleep(HOUR).await.map(|()| drop(guard)) }
    });
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    let guarded = engine.start(GUARDED, "guarded", ()).wait()?;
    let others = [engine.start(FLOW, "a", 0).wait()?, engine.start(FLOW, "b", 0).wait()?];
    // This leaves all their futures on a side lane.
    let slow = stop_at_gate(&engine, &gate, "slow")?;
    gate.let_through();
    slow.query(TOTAL, ()).wait()?;

    guarded.terminate("to drop it").wait()?;
    at_drop.await_arrival();
    for run in others {
        run.signal(NUMBER, 1).wait()?;
        assert_eq!(run.result().wait()?, 2);
        at_drop.let_through();
    }
    Ok(engine.health()?)
}

#[test]
fn a_workflow_that_fills_the_lanes_leaves_some_for_long_replays() -> Outcome {
    const LARGE: Workflow<String, usize> = Workflow::new("large");
    let gate = Gate::new();
    let passed = gate.clone();
    let code = flow(move |_, number| (passed.pass(), async move { Ok(number) }).1);
    let code = code.workflow(LARGE, |_, text| async move { Ok(text.len()) });
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    // More than will ever get a lane while the gate is shut.
    for number in 0..60 {
        engine.start(FLOW, number.to_string(), number).wait()?;
    }
    assert_eq!(engine.run(LARGE, "large", "x".repeat(5 << 20)).wait()?, 5 << 20);
    (0..60).for_each(|_| gate.let_through());
    Ok(())
}

/// It takes about ten seconds, since code counts as blocked only after two.
#[test]
fn health_names_a_workflow_for_as_long_as_its_blocked_threads_hold_it_back() -> Outcome {
    let gate = Gate::new();
    let passed = gate.clone();
    let code = flow(move |_, number| (passed.pass(), async move { Ok(number) }).1);
    let engine = code.open_store(Arc::new(MemoryStore::new()))?;
    let start = |number: u32| engine.start(FLOW, number.to_string(), number).wait().unwrap();
    let runs: Vec<_> = (0..60).map(start).collect();
    engine.health()?;

    let blockage = (0..6000).find_map(|_| {
        std::thread::sleep(SECOND / 100);
        engine.health().err()
    });
    assert_mentions(blockage.unwrap(), &["workflow `flow`", "blocked threads"]);
    runs.iter().for_each(|_| gate.let_through());
    assert_eq!(runs[59].result().wait()?, 59);
    Ok(engine.health()?)
}
