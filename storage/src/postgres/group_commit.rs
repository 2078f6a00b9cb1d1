//! Letting the partitions of one engine share a transaction.
//!
//! A transaction costs the server far more than the few rows of a commit. So while one is under way,
//! the commits of other partitions gather, and the first of them then sends them all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;

use super::server::Server;
use super::statement::{Commit, send};

/// With this much waiting, a second transaction begins beside the first. Any less would be quicker
/// in the next one.
const WORTH_A_TRANSACTION: usize = 4 << 10;
/// A larger commit would keep the others waiting.
const BYTES_MAX: usize = 256 << 10;

/// How a shared try went. After any but the first, each commit is sent again by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tried {
    Applied,
    NotApplied,
    InDoubt,
}

#[derive(Default)]
pub(super) struct GroupCommit(Mutex<State>);

#[derive(Default)]
struct State {
    senders: usize,
    /// Each is told how it went or, with `None`, that it is to do the sending.
    waiting: VecDeque<(Arc<Commit>, SyncSender<Option<Tried>>)>,
}

impl GroupCommit {
    pub(super) fn try_once(&self, server: &Server, commit: &Arc<Commit>) -> Tried {
        if commit.bytes() > BYTES_MAX {
            return Tried::NotApplied;
        }
        let mut state = self.0.lock();
        let bytes =
            || state.waiting.iter().map(|(it, _)| it.bytes()).sum::<usize>() + commit.bytes();
        if state.senders == 0 || (state.senders == 1 && bytes() >= WORTH_A_TRANSACTION) {
            state.senders += 1;
        } else {
            let (waiter, news) = sync_channel(1);
            state.waiting.push_back((commit.clone(), waiter));
            drop(state);
            if let Some(tried) = news.recv().unwrap_or(Some(Tried::InDoubt)) {
                return tried;
            }
            state = self.0.lock();
        }
        let others = std::mem::take(&mut state.waiting);
        drop(state);

        let commits: Vec<_> = others.iter().map(|(it, _)| &**it).chain([&**commit]).collect();
        let tried = match server.persevere(|_| false, async |it| send(it, &commits).await) {
            Ok(Some(true)) => Tried::Applied,
            Err(trouble) if trouble.leaves_doubt() => Tried::InDoubt,
            _ => Tried::NotApplied,
        };
        others.into_iter().for_each(|(_, waiter)| _ = waiter.send(Some(tried)));
        let mut state = self.0.lock();
        match state.waiting.pop_front() {
            Some((_, next)) => _ = next.send(None),
            None => state.senders -= 1,
        }
        tried
    }
}
