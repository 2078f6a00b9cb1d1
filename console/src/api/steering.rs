//! What an operator can do to a run.

use musher::{Error, EventKind, Pending, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Json, Kind, Started, values};
use crate::builtin::is_transition;
use crate::{Console, Problem};

/// The request is durable.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Done {
    /// The run's id.
    pub id: String,
    /// Its status afterwards, unless it is no longer there.
    #[schemars(with = "Option<values::Status>")]
    pub status: Option<Status>,
    /// Why the request has done less than its name says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Done {
    pub(super) async fn after(
        request: Pending<()>,
        console: &Console,
        id: String,
    ) -> Result<Self, Problem> {
        request.await?;
        Ok(Self::now(console, id).await)
    }

    async fn now(console: &Console, id: String) -> Self {
        let status = console.client.by_id(&id).info().await.ok().map(|run| run.status);
        Self { id, status, note: None }
    }

    /// Adds the note that is for its status, if any is.
    fn noting(self, notes: &[(Status, &str)]) -> Self {
        let note = notes.iter().find(|(status, _)| Some(*status) == self.status);
        Self { note: note.map(|(_, it)| (*it).into()), ..self }
    }
}

/// Declares a request that takes only an id, and calls the `RunHandle` method of its name.
macro_rules! plain_request {
    ($(#[$doc:meta])* $name:ident, $method:ident, $notes:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The run's id.
            pub id: String,
        }

        impl Endpoint for $name {
            const PATH: &'static str = concat!("/api/run/", stringify!($method));
            const KIND: Kind = Kind::Steer;
            type Answer = Done;

            async fn answer(self, console: &Console) -> Result<Done, Problem> {
                let done = Done::after(console.client.by_id(&self.id).$method(), console, self.id);
                Ok(done.await?.noting(&$notes))
            }
        }
    };
}

plain_request! {
    /// Asks a run to cancel, which its code can answer by compensating. A paused run does so once it
    /// is resumed. An Oozie or DAG run that is paused or held is resumed for that, with its
    /// sub-workflows, and begins no other node.
    Cancel, cancel, [
        (Status::Stalled, "It ends only once its stall is mended, or it is terminated."),
        (Status::Paused, "It ends only once it is resumed, or terminated."),
    ]
}

plain_request! {
    /// Holds back a run's code and new attempts.
    Pause, pause, []
}

plain_request! {
    /// Lets a paused run go on, or gives a stalled one another try.
    Resume, resume, [(Status::Stalled, "Its explanation says what it waits for.")]
}

/// Lets a run that is stalled on a signal which its code cannot read go on without it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkipSignal {
    /// The run's id.
    pub id: String,
    /// The position of the signal's event.
    pub position: u32,
}

impl Endpoint for SkipSignal {
    const PATH: &'static str = "/api/run/skip-signal";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        let skipped = console.client.by_id(&self.id).skip_signal(self.position);
        Done::after(skipped, console, self.id).await
    }
}

/// Deletes a finished run, every earlier one with its id, and their logs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    /// The run's id.
    pub id: String,
}

impl Endpoint for Purge {
    const PATH: &'static str = "/api/run/purge";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        #[cfg(feature = "flows")]
        if let Some(workspace) = &console.workspace {
            let purged = workspace.purge(&console.client, &self.id);
            crate::console::blocking(|| Ok(purged.wait()?)).await?;
            return Ok(Done { id: self.id, status: None, note: None });
        }
        console.client.by_id(&self.id).purge().await?;
        Ok(Done { id: self.id, status: None, note: None })
    }
}

/// Ends a run at once, without running any of its code.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terminate {
    /// The run's id.
    pub id: String,
    /// Why, for its history.
    pub reason: Option<String>,
}

impl Endpoint for Terminate {
    const PATH: &'static str = "/api/run/terminate";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        let reason = self.reason.unwrap_or_else(|| "by an operator".into());
        Done::after(console.client.by_id(&self.id).terminate(reason), console, self.id).await
    }
}

/// Makes an activity call's next attempt without delay, giving up on one that is running.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    /// The run's id.
    pub id: String,
    /// The call's number. It can be left out when only one call is open.
    pub op: Option<u32>,
    /// Does nothing if an attempt later than this has begun, which makes it safe to repeat.
    pub after_attempt: Option<u32>,
}

impl Endpoint for Retry {
    const PATH: &'static str = "/api/run/retry";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        let (op, attempts) = choose_call(console, &self.id, self.op).await?;
        if self.after_attempt.is_some_and(|seen| attempts > seen) {
            let note = Some(format!("Attempt {attempts} had begun already, so no other was made."));
            return Ok(Done { note, ..Done::now(console, self.id).await });
        }
        Done::after(console.client.by_id(&self.id).retry_now(op), console, self.id).await
    }
}

/// Settles an activity call with a result, in place of running its activity.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SupplyResult {
    /// The run's id.
    pub id: String,
    /// The call's number. It can be left out when only one call is open.
    pub op: Option<u32>,
    /// The result.
    #[serde(default)]
    pub result: Json,
}

impl Endpoint for SupplyResult {
    const PATH: &'static str = "/api/run/complete";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        if !is_transition(&self.result) {
            console.check_takes_values(&self.id).await?;
        }
        let (op, _) = choose_call(console, &self.id, self.op).await?;
        let supplied = console.client.by_id(&self.id).supply_result(op, self.result);
        Done::after(supplied, console, self.id).await
    }
}

/// The number of the call that is meant, and how many attempts it has had.
async fn choose_call(console: &Console, id: &str, op: Option<u32>) -> Result<(u32, u32), Problem> {
    let open = console.with_history(id, None, |history, _| Ok(history.open_calls())).await?;
    match (op, &open[..]) {
        (Some(op), _) => Ok((op, open.iter().find(|it| it.op == op).map_or(0, |it| it.attempts))),
        (None, [only]) => Ok((only.op, only.attempts)),
        (None, []) => Err(Problem::not_found(format!("`{id}` has no open activity call"))),
        (None, _) => {
            let some = open.iter().take(20).map(|call| format!("{} `{}`", call.op, call.activity));
            let (count, some) = (open.len(), some.collect::<Vec<_>>().join(", "));
            Err(Problem::invalid(format!("`{id}` has {count} open calls; choose an op: {some}")))
        }
    }
}

/// Starts a run under a new id, from a copy of another's events before a position. It is safe to
/// repeat.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// The id of the run to copy, which is left as it is.
    pub id: String,
    /// The position of the first event that is not copied.
    pub before: u32,
    /// The new run's id.
    pub new_id: String,
}

impl Endpoint for Fork {
    const PATH: &'static str = "/api/run/fork";
    const KIND: Kind = Kind::Steer;
    type Answer = Started;

    async fn answer(self, console: &Console) -> Result<Started, Problem> {
        console.check_takes_values(&self.id).await?;
        match console.client.by_id(&self.id).fork(self.before, &self.new_id).await {
            Err(Error::Conflict { .. }) if self.is_made(console).await => {
                Ok(Started { id: self.new_id, is_new: false })
            }
            forked => Ok(forked?.into()),
        }
    }
}

impl Fork {
    /// Whether the run with the new id is this very fork, whose answer was lost.
    async fn is_made(&self, console: &Console) -> bool {
        let Ok(run) = console.find(&self.new_id, None).await else { return false };
        let mark = console.client.events(run.key, self.before, 1).await.unwrap_or_default().pop();
        mark.is_some_and(|it| matches!(it.kind, EventKind::Forked { from, .. } if *from == self.id))
    }
}

/// Carries a run on from an earlier point, under the same id and idempotency keys.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewind {
    /// The run's id.
    pub id: String,
    /// Where to.
    #[serde(default)]
    pub to: RewindPoint,
}

/// The point from which a run carries on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RewindPoint {
    /// The activity call that failed it, which is made again.
    #[default]
    FailedCall,
    /// Just before the event at this position.
    Event(u32),
    /// Just before the first event that the build of this name recorded.
    Build(String),
}

impl From<RewindPoint> for musher::Rewind {
    fn from(point: RewindPoint) -> Self {
        match point {
            RewindPoint::FailedCall => Self::FailedCall,
            RewindPoint::Event(position) => Self::Event(position),
            RewindPoint::Build(name) => Self::Build(name),
        }
    }
}

impl Endpoint for Rewind {
    const PATH: &'static str = "/api/run/rewind";
    const KIND: Kind = Kind::Steer;
    type Answer = Done;

    async fn answer(self, console: &Console) -> Result<Done, Problem> {
        console.check_takes_values(&self.id).await?;
        Done::after(console.client.by_id(&self.id).rewind(self.to.into()), console, self.id).await
    }
}
