//! Letting the partitions of one engine share a transaction.
//!
//! A transaction costs the server far more than the few rows of a commit. So while one is under way,
//! the commits of other partitions gather, and then go together. A task on the connections' own
//! thread sends them, so that no thread has to be woken between one transaction and the next.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::server::{ANSWER_LIMIT, Server, within};
use super::statement::{Commit, send_shared};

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
    waiting: Vec<Waiting>,
}

type Waiting = (Arc<Commit>, oneshot::Sender<Tried>);

impl GroupCommit {
    pub(super) fn try_once(self: &Arc<Self>, server: &Arc<Server>, commit: &Arc<Commit>) -> Tried {
        if commit.bytes() > BYTES_MAX {
            return Tried::NotApplied;
        }
        let (waiter, news) = oneshot::channel();
        let mut state = self.0.lock();
        state.waiting.push((commit.clone(), waiter));
        let bytes = || state.waiting.iter().map(|(it, _)| it.bytes()).sum::<usize>();
        let needs_sender =
            state.senders == 0 || (state.senders == 1 && bytes() >= WORTH_A_TRANSACTION);
        state.senders += usize::from(needs_sender);
        drop(state);
        if needs_sender {
            server.spawn(self.clone().keep_sending(server.clone()));
        }
        server.block_on(news).unwrap_or(Tried::InDoubt)
    }

    async fn keep_sending(self: Arc<Self>, server: Arc<Server>) {
        while let Some(waiting) = self.take_waiting() {
            let (commits, waiters): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
            let tried = send_together(&server, &commits).await;
            // In a task of its own, so that the server gets the next transaction first.
            let answers = waiters.into_iter().zip(tried);
            server.spawn(async move { answers.for_each(|(waiter, tried)| _ = waiter.send(tried)) });
        }
    }

    /// With none, the sender is no longer counted.
    fn take_waiting(&self) -> Option<Vec<Waiting>> {
        let mut state = self.0.lock();
        let waiting = Some(std::mem::take(&mut state.waiting)).filter(|it| !it.is_empty());
        state.senders -= usize::from(waiting.is_none());
        waiting
    }
}

/// It opens no connection, since that would block. Commits that are sent by themselves do.
async fn send_together(server: &Server, commits: &[Arc<Commit>]) -> Vec<Tried> {
    let all = |tried| vec![tried; commits.len()];
    let (_turn, Some(mut connection)) = server.take_turn().await else {
        return all(Tried::NotApplied);
    };
    let answer = within(ANSWER_LIMIT, send_shared(&mut connection, commits)).await;
    match server.conclude(connection, answer) {
        Ok((applied, connection)) => {
            server.give_back(connection);
            applied
                .into_iter()
                .map(|it| if it { Tried::Applied } else { Tried::NotApplied })
                .collect()
        }
        Err(trouble) if trouble.leaves_doubt() => all(Tried::InDoubt),
        Err(_) => all(Tried::NotApplied),
    }
}
