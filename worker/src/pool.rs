//! A pool that replaces threads which are stuck.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::control::Seat;
use crate::{Control, catch_panic};

/// Something for a [`Pool`] to run.
pub trait Task: Send + 'static {
    /// The control by which its owner knows it.
    fn control(&self) -> &Control;

    /// Among tasks that wait, higher priorities run first.
    fn priority(&self) -> i32 {
        0
    }

    /// Does the work, and is called once. A panic is caught, and costs the pool no thread.
    fn run(&mut self);
}

/// Runs tasks by priority, then in the order given, on threads that are started as they are needed.
///
/// Dropping the pool discards the tasks that have not begun, and waits for none that have.
pub struct Pool<T: Task>(Arc<Shared<T>>);

struct Shared<T> {
    size: usize,
    state: Mutex<State<T>>,
    work: Condvar,
}

struct State<T> {
    queue: VecDeque<T>,
    /// Threads that count towards the size; written-off ones do not.
    threads: usize,
    /// A thread is on its way to the queue, and will call the next if it leaves work behind.
    /// Calling one at a time spares a burst of quick tasks from waking every thread.
    calling: bool,
    closed: bool,
}

impl<T: Task> Pool<T> {
    /// Makes a pool that runs up to `size` tasks at once, and starts its first thread.
    pub fn new(size: usize) -> io::Result<Self> {
        let state = State { queue: VecDeque::new(), threads: 0, calling: false, closed: false };
        let shared = Arc::new(Shared { size, state: Mutex::new(state), work: Condvar::new() });
        shared.spawn(&mut shared.state.lock())?;
        Ok(Self(shared))
    }

    /// Queues tasks. The caller bounds their number.
    pub fn submit(&self, tasks: impl IntoIterator<Item = T>) {
        let mut state = self.0.state.lock();
        for task in tasks {
            let goes_first = |other: &T| other.priority() >= task.priority();
            match state.queue.back() {
                Some(last) if !goes_first(last) => {
                    let place = state.queue.partition_point(goes_first);
                    state.queue.insert(place, task);
                }
                _ => state.queue.push_back(task),
            }
        }
        self.0.call_thread(&mut state);
    }

    /// Stops counting on the thread that runs this task, if one does, so that another takes its
    /// place. The thread ends when the task returns.
    pub fn write_off(&self, control: &Control) {
        let mut state = self.0.state.lock();
        if control.move_seat(Seat::Taken, Seat::WrittenOff) {
            state.threads -= 1;
            self.0.call_thread(&mut state);
        }
    }
}

impl<T: Task> std::fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").field("size", &self.0.size).finish_non_exhaustive()
    }
}

impl<T: Task> Drop for Pool<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        let discarded = std::mem::take(&mut state.queue);
        drop(state);
        self.0.work.notify_all();
        drop(discarded);
    }
}

impl<T: Task> Shared<T> {
    fn call_thread(self: &Arc<Self>, state: &mut State<T>) {
        if state.calling || state.queue.is_empty() {
            return;
        }
        if self.work.notify_one() {
            state.calling = true;
        } else if state.threads < self.size
            && let Err(error) = self.spawn(state)
        {
            tracing::error!(%error, "could not start an activity thread; work waits for one");
        }
    }

    fn spawn(self: &Arc<Self>, state: &mut State<T>) -> io::Result<()> {
        let shared = Arc::clone(self);
        std::thread::Builder::new().name("musher-activity".into()).spawn(move || shared.serve())?;
        state.threads += 1;
        state.calling = true;
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        let mut state = self.state.lock();
        state.calling = false;
        while !state.closed {
            let Some(task) = state.queue.pop_front() else {
                self.work.wait(&mut state);
                state.calling = false;
                continue;
            };
            self.call_thread(&mut state);
            task.control().move_seat(Seat::None, Seat::Taken);
            if !MutexGuard::unlocked(&mut state, || run(task)) {
                return;
            }
        }
    }
}

/// Returns false if the thread has been written off meanwhile.
fn run(mut task: impl Task) -> bool {
    if let Err(message) = catch_panic(|| task.run()) {
        tracing::error!(message, "a task panicked");
    }
    task.control().move_seat(Seat::Taken, Seat::None)
}
