//! Starting runs, and sending them signals, queries and updates.

use std::collections::BTreeMap;
use std::time::Duration;

use musher::{Launch, Query, Reuse, RunHandle, Signal, Timestamp, Update, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Endpoint, Json, Kind, values};
use crate::{Console, Problem, builtin};

/// Starts a registered workflow. If the id exists with the same input, this finds that run.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRun {
    /// The workflow's name.
    pub workflow: String,
    /// The run's id.
    pub id: String,
    /// Its input.
    #[serde(default)]
    pub input: Json,
    /// Labels to list it by.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The queue in which it waits for its turn.
    pub queue: Option<String>,
    /// Whose run it is, in that queue.
    pub queue_key: Option<String>,
    /// In that queue, higher priorities go first.
    pub priority: Option<i32>,
    /// When it begins, if not at once.
    #[schemars(with = "Option<values::Time>")]
    pub at: Option<Timestamp>,
    /// How many seconds it may take once it is due to begin.
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u64>,
    /// Whether it may take the id of a finished run.
    #[serde(default)]
    #[schemars(with = "values::Reuse")]
    pub reuse: Reuse,
    /// A signal to record in the same commit, whether this starts the run or finds it open.
    pub signal: Option<StartSignal>,
}

/// A signal that goes with a start.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartSignal {
    /// Its name.
    pub name: String,
    /// Its value.
    #[serde(default)]
    pub value: Json,
    /// A repeat with the same key sends nothing.
    pub request_key: Option<String>,
}

/// The run that a request started or found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Started {
    /// Its id.
    pub id: String,
    /// Whether this request created it.
    pub is_new: bool,
}

impl<O: musher::Data> From<RunHandle<O>> for Started {
    fn from(run: RunHandle<O>) -> Self {
        Self { id: run.id().into(), is_new: run.is_new() }
    }
}

impl Endpoint for StartRun {
    const PATH: &'static str = "/api/run/start";
    const KIND: Kind = Kind::Steer;
    type Answer = Started;

    async fn answer(self, console: &Console) -> Result<Started, Problem> {
        builtin::check_startable(&self.workflow)?;
        if self.signal.is_some() {
            builtin::check_takes_values(&self.workflow)?;
        }
        let workflow = Workflow::<Json, Json>::named(self.workflow);
        let mut launch = console.client.launch(workflow, self.id, self.input).reuse(self.reuse);
        for (name, value) in self.labels {
            launch = launch.label(name, value);
        }
        launch = self.queue.into_iter().fold(launch, Launch::queue);
        launch = self.queue_key.into_iter().fold(launch, Launch::queue_key);
        launch = self.priority.into_iter().fold(launch, Launch::priority);
        if let Some(time) = self.at {
            launch = launch.at(time);
        }
        if let Some(seconds) = self.timeout_seconds {
            launch = launch.timeout(Duration::from_secs(seconds));
        }
        if let Some(StartSignal { name, value, request_key }) = self.signal {
            launch = match request_key {
                Some(key) => launch.signal_once(Signal::named(name), value, &key),
                None => launch.signal(Signal::named(name), value),
            };
        }
        Ok(launch.start().await?.into())
    }

    fn request_key(&mut self) -> Option<&mut Option<String>> {
        self.signal.as_mut().map(|signal| &mut signal.request_key)
    }
}

/// Adds an event to those of its key, which become one run once they let up.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Debounce {
    /// The name that the service has registered these events under.
    pub name: String,
    /// Whose event it is.
    pub key: String,
    /// The event.
    #[serde(default)]
    pub value: Json,
}

impl Endpoint for Debounce {
    const PATH: &'static str = "/api/debounce";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        let id = format!("{}:{}", self.name, self.key);
        let sent =
            console.client.debounce(musher::Debounce::named(self.name), &self.key, self.value);
        Done::after(sent, console, id).await
    }
}

/// Sends a signal, which the run keeps until its code receives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendSignal {
    /// The run's id.
    pub id: String,
    /// The signal's name.
    pub name: String,
    /// Its value.
    #[serde(default)]
    pub value: Json,
    /// A repeat with the same key does nothing, even after a restart.
    pub request_key: Option<String>,
}

impl Endpoint for SendSignal {
    const PATH: &'static str = "/api/run/signal";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        console.check_takes_values(&self.id).await?;
        let (run, signal) = (console.client.by_id(&self.id), Signal::named(self.name));
        let sent = match &self.request_key {
            Some(key) => run.signal_once(signal, self.value, key),
            None => run.signal(signal, self.value),
        };
        Done::after(sent, console, self.id).await
    }

    fn request_key(&mut self) -> Option<&mut Option<String>> {
        Some(&mut self.request_key)
    }
}

/// What a run's code answered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Answer {
    /// The value.
    pub value: Json,
}

/// Asks a run's code about its state, now or as of any event.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendQuery {
    /// The run's id.
    pub id: String,
    /// Chooses an earlier run of that id.
    pub key: Option<u64>,
    /// The query's name.
    pub name: String,
    /// Its input.
    #[serde(default)]
    pub input: Json,
    /// Answers as the run would have just after the event at this position.
    pub as_of: Option<u32>,
}

impl Endpoint for SendQuery {
    const PATH: &'static str = "/api/run/query";
    const KIND: Kind = Kind::Ask;
    type Answer = Answer;

    async fn answer(self, console: &Console) -> Result<Answer, Problem> {
        let Self { id, key, name, input, as_of } = self;
        let query = Query::named(name);
        let mask = console.mask(&console.find(&id, key).await?).await?;
        let value: Json = if key.is_none() && as_of.is_none() {
            console.client.by_id(id).query(query, input).await?
        } else {
            let replayer = console.client.replayer();
            let replayed = console.with_history(&id, key, move |history, _| {
                Ok(replayer.query(&history.as_of(as_of.unwrap_or(u32::MAX)), query, input)?)
            });
            replayed.await?
        };
        Ok(Answer { value: mask.json(&value)? })
    }
}

/// Has a run's code validate a request, apply it and answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendUpdate {
    /// The run's id.
    pub id: String,
    /// The update's name.
    pub name: String,
    /// Its input.
    #[serde(default)]
    pub input: Json,
    /// A repeat with the same key only gives the first answer, even after a restart.
    pub request_key: Option<String>,
}

impl Endpoint for SendUpdate {
    const PATH: &'static str = "/api/run/update";
    const KIND: Kind = Kind::Steer;
    type Answer = Answer;

    async fn answer(self, console: &Console) -> Result<Answer, Problem> {
        console.check_takes_values(&self.id).await?;
        let (run, update) = (console.client.by_id(self.id), Update::named(self.name));
        let sent = match &self.request_key {
            Some(key) => run.update_once(update, self.input, key),
            None => run.update(update, self.input),
        };
        Ok(Answer { value: sent.await? })
    }

    fn request_key(&mut self) -> Option<&mut Option<String>> {
        Some(&mut self.request_key)
    }
}
