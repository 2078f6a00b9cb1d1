//! The process that runs the triggers of a folder's DAGs.
//!
//! It is a fork of the helper, and talks in lines of JSON. It ends when its connection is closed:
//! once it has been idle for a while, or with the engine.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher::{Client, Failure, Token};
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::FORK_LIMIT;
use crate::dag::airflow::helper::Helper;
use crate::dag::model::About;
use crate::workspace::Log;

const IDLE_MAX: Duration = Duration::from_secs(3);
/// A trigger that no poll has asked for in this time has gone to another engine.
const UNASKED_MAX: Duration = Duration::from_secs(120);
/// A little more than a trigger's `on_kill` is given.
const STOP_PATIENCE: Duration = Duration::from_secs(35);
const TICK: Duration = Duration::from_secs(1);

/// One for each interpreter, folder and meaning. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Triggerers(Arc<Mutex<BTreeMap<String, Arc<Triggerer>>>>);

/// Where a trigger's output and its end go.
pub(super) struct Wait {
    pub(super) client: Client,
    pub(super) token: Token,
    pub(super) ticket: PathBuf,
    pub(super) log: Log,
}

#[derive(Default)]
struct Triggerer {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    connection: Option<UnixStream>,
    /// Those that have ended stay a while, or a poll that was under way would start them again.
    triggers: HashMap<String, Trigger>,
}

struct Trigger {
    asked_at: Instant,
    stage: Stage,
}

enum Stage {
    Running(Arc<Wait>),
    /// With what the task resumes with, unless it was stopped.
    Ended(Option<Value>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Printed { id: String, text: String },
    Ended { id: String, resume: Option<Value> },
}

impl Triggerers {
    /// Has a trigger run, unless it does, and gives what the task resumes with once there is that.
    pub(super) fn ask_for(
        &self,
        dag: &About,
        id: &str,
        prepare: impl FnOnce() -> Result<(Wait, Value), Failure>,
    ) -> Result<Option<Value>, Failure> {
        let triggerer = self.of(dag);
        let mut state = triggerer.state.lock();
        if let Some(trigger) = state.triggers.get_mut(id) {
            trigger.asked_at = Instant::now();
            return Ok(if let Stage::Ended(resume) = &trigger.stage {
                resume.clone()
            } else {
                None
            });
        }
        if state.connection.is_none() {
            state.connection = Some(triggerer.start(dag)?);
        }
        let (wait, request) = prepare()?;
        let trigger = Trigger { asked_at: Instant::now(), stage: Stage::Running(wait.into()) };
        state.triggers.insert(id.into(), trigger);
        state.send(&json!({"id": id, "start": request}));
        Ok(None)
    }

    /// Cancels a trigger, and waits for its `on_kill`.
    pub(super) fn stop(&self, dag: &About, id: &str) {
        let triggerer = self.of(dag);
        let mut state = triggerer.state.lock();
        state.send(&json!({"id": id, "kill": true}));
        let is_running = |state: &mut State| state.wait_of(id).is_some();
        triggerer.has_changed.wait_while_for(&mut state, is_running, STOP_PATIENCE);
    }

    fn of(&self, dag: &About) -> Arc<Triggerer> {
        let key = format!("{:?} {:?}", dag.airflow, dag.root.clone().unwrap_or(dag.folder()));
        self.0.lock().entry(key).or_default().clone()
    }
}

impl Triggerer {
    fn start(self: &Arc<Self>, dag: &About) -> Result<UnixStream, Failure> {
        let (ours, theirs) = UnixStream::pair()?;
        Helper::of(dag)?.ask_with::<()>("triggers", &json!({}), &[theirs.as_fd()], FORK_LIMIT)?;
        ours.set_read_timeout(Some(TICK))?;
        // The state is locked while a request is written.
        ours.set_write_timeout(Some(STOP_PATIENCE))?;
        let (triggerer, input) = (self.clone(), ours.try_clone()?);
        std::thread::Builder::new().name("musher-triggers".into()).spawn(move || {
            if let Err(error) = triggerer.listen(&input) {
                tracing::warn!(%error, "the triggerer has gone; its triggers are started again");
                triggerer.state.lock().close();
                triggerer.has_changed.notify_all();
            }
        })?;
        Ok(ours)
    }

    /// Returns once it has closed the connection for being idle.
    fn listen(&self, input: &UnixStream) -> io::Result<()> {
        let (mut input, mut line) = (BufReader::new(input), Vec::new());
        let (mut busy_at, mut tidied_at) = (Instant::now(), Instant::now());
        loop {
            match input.read_until(b'\n', &mut line) {
                Ok(_) => self.take(serde_json::from_slice(&std::mem::take(&mut line))?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            if tidied_at.elapsed() < TICK {
                continue;
            }
            tidied_at = Instant::now();
            let mut state = self.state.lock();
            state.drop_unwanted();
            if state.triggers.values().any(Trigger::is_running) {
                busy_at = Instant::now();
            } else if busy_at.elapsed() > IDLE_MAX {
                state.close();
                return Ok(());
            }
        }
    }

    fn take(&self, message: Message) {
        let (Message::Printed { id, .. } | Message::Ended { id, .. }) = &message;
        let Some(wait) = self.state.lock().wait_of(id) else { return };
        match message {
            Message::Printed { text, .. } => {
                if let Err(error) = wait.log.add(&text) {
                    tracing::warn!(%error, "could not log what a trigger printed");
                }
            }
            Message::Ended { id, resume } => {
                // The purge of its run deletes it otherwise.
                _ = std::fs::remove_file(&wait.ticket);
                let stage = Stage::Ended(resume.clone());
                self.state.lock().triggers.insert(id, Trigger { asked_at: Instant::now(), stage });
                self.has_changed.notify_all();
                // If this fails, the next poll gives the same.
                resume.into_iter().for_each(|it| _ = wait.client.complete(&wait.token, it).wait());
            }
        }
    }
}

impl State {
    fn wait_of(&self, id: &str) -> Option<Arc<Wait>> {
        match &self.triggers.get(id)?.stage {
            Stage::Running(wait) => Some(wait.clone()),
            Stage::Ended(_) => None,
        }
    }

    /// If it fails, the listener finds the connection closed.
    fn send(&self, request: &Value) {
        if let Some(mut connection) = self.connection.as_ref()
            && connection.write_all(format!("{request}\n").as_bytes()).is_err()
        {
            _ = connection.shutdown(Shutdown::Both);
        }
    }

    fn drop_unwanted(&mut self) {
        let is_unwanted = |_: &String, it: &mut Trigger| it.asked_at.elapsed() > UNASKED_MAX;
        for (id, trigger) in self.triggers.extract_if(is_unwanted).collect::<Vec<_>>() {
            if trigger.is_running() {
                self.send(&json!({"id": id, "kill": false}));
            }
        }
    }

    fn close(&mut self) {
        self.connection = None;
        self.triggers.retain(|_, trigger| !trigger.is_running());
    }
}

impl Trigger {
    fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running(_))
    }
}
