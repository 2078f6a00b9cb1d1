//! The thread that reads the store for callers, so that neither they nor the shard wait on a disk.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use musher_storage::Store;
use musher_worker::catch_panic;

use crate::model::Error;
use crate::request::{Length, Read};

const QUEUED_MAX: usize = 1 << 17;

/// Where callers leave their reads.
#[derive(Clone)]
pub(crate) struct Reads(Sender<Option<(Length, Read)>>);

/// Dropping it waits for the reads that have been left, and lets go of the store.
pub(crate) struct Reader {
    reads: Reads,
    thread: Option<JoinHandle<()>>,
}

impl Reads {
    pub(crate) fn add(&self, length: Length, read: Read) -> Result<(), Error> {
        if self.0.len() >= QUEUED_MAX {
            return Err(Error::Overloaded);
        }
        self.0.send(Some((length, read))).map_err(|_| Error::ShutDown)
    }
}

impl Reader {
    pub(crate) fn start(store: Arc<dyn Store>) -> Result<Self, Error> {
        let (reads, queued) = crossbeam_channel::unbounded();
        let thread = super::threads::spawn("reader", move || serve(&*store, queued))?;
        Ok(Self { reads: Reads(reads), thread: Some(thread) })
    }

    pub(crate) fn reads(&self) -> Reads {
        self.reads.clone()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = self.reads.0.send(None);
        self.thread.take().map(JoinHandle::join);
    }
}

fn serve(store: &dyn Store, queued: Receiver<Option<(Length, Read)>>) {
    std::thread::scope(|scope| {
        for (length, read) in queued.into_iter().map_while(|read| read) {
            let read = move || _ = catch_panic(|| read(store));
            match length {
                Length::Short => read(),
                Length::Long => _ = std::thread::Builder::new().spawn_scoped(scope, read),
            }
        }
    });
}
