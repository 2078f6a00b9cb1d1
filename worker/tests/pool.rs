//! The pool, with real threads.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use crossbeam_channel::unbounded;
use musher_worker::{Control, Heartbeat, Pool, StopReason, Task, catch_panic};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

struct Closure(Arc<Control>, Box<dyn FnMut() + Send>, i32);

impl Task for Closure {
    fn control(&self) -> &Control {
        &self.0
    }

    fn priority(&self) -> i32 {
        self.2
    }

    fn run(&mut self) {
        (self.1)();
    }
}

fn task(code: impl FnMut() + Send + 'static) -> Closure {
    Closure(Arc::default(), Box::new(code), 0)
}

#[test]
fn one_thread_runs_tasks_in_order_and_outlives_a_panic() {
    let pool = Pool::new(1).unwrap();
    let (done, results) = unbounded();
    pool.submit([task(|| panic!("on purpose"))]);
    pool.submit((0..100).map(|n| {
        let done = done.clone();
        task(move || done.send(n).unwrap())
    }));
    for n in 0..100 {
        assert_eq!(results.recv_timeout(PATIENCE), Ok(n));
    }
}

#[test]
fn waiting_tasks_run_by_priority_and_then_in_order() {
    let pool = Pool::new(1).unwrap();
    let (done, results) = unbounded();
    pool.submit([0, 5, -1, 0, 5].into_iter().zip(0..).map(|(priority, n)| {
        let done = done.clone();
        Closure(Arc::default(), Box::new(move || done.send(n).unwrap()), priority)
    }));
    assert_eq!([(); 5].map(|()| results.recv_timeout(PATIENCE).unwrap()), [1, 4, 0, 3, 2]);
}

#[test]
fn as_many_tasks_run_at_once_as_there_are_threads() {
    let pool = Pool::new(8).unwrap();
    let (done, results) = unbounded();
    let together = Arc::new(Barrier::new(8));
    pool.submit((0..8).map(|_| {
        let (done, together) = (done.clone(), together.clone());
        task(move || done.send(together.wait().is_leader()).unwrap())
    }));
    let leaders = (0..8).filter(|_| results.recv_timeout(PATIENCE).unwrap()).count();
    assert_eq!(leaders, 1);
}

#[test]
fn a_written_off_thread_is_replaced() {
    let pool = Pool::new(1).unwrap();
    let (_never, stuck) = unbounded::<()>();
    let (begin, begun) = unbounded();
    for round in 0..3 {
        let (begin, stuck) = (begin.clone(), stuck.clone());
        let task = task(move || {
            begin.send(round).unwrap();
            let _ = stuck.recv();
        });
        let control = task.0.clone();
        pool.submit([task]);
        assert_eq!(begun.recv_timeout(PATIENCE), Ok(round));
        pool.write_off(&control);
    }
}

#[test]
fn a_waiting_task_hears_the_first_reason_to_stop() {
    let control = Arc::new(Control::default());
    assert_eq!(control.wait(Duration::ZERO), None);
    let waiter = std::thread::spawn({
        let control = control.clone();
        move || control.wait(Duration::MAX)
    });
    control.stop(StopReason::TimedOut);
    control.stop(StopReason::Shutdown);
    assert_eq!(waiter.join().unwrap(), Some(StopReason::TimedOut));
}

#[test]
fn the_owner_is_told_of_progress_once_and_takes_the_newest() {
    let heartbeat = Heartbeat::default();
    assert!(!heartbeat.beat(1, None));
    assert!(heartbeat.beat(2, Some("old")));
    assert!(!heartbeat.beat(3, Some("new")));
    assert_eq!((heartbeat.last(), heartbeat.take_progress()), (Some(3), Some("new")));
    assert!(heartbeat.beat(4, Some("newer")));
}

#[test]
fn a_panic_yields_its_message() {
    assert_eq!(catch_panic(|| panic!("plain")), Err::<(), _>("plain".into()));
    let code = 7;
    assert_eq!(catch_panic(|| panic!("code {code}")), Err::<(), _>("code 7".into()));
}
