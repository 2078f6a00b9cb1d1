//! What an operator can do to a run.

use musher::{Pending, Status};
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
        Self { id, status }
    }
}

/// Declares a request that takes only an id, and calls the `RunHandle` method of its name.
macro_rules! plain_request {
    ($(#[$doc:meta])* $name:ident, $method:ident) => {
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
                Done::after(console.client.by_id(&self.id).$method(), console, self.id).await
            }
        }
    };
}

plain_request! {
    /// Asks a run to cancel, which its code can answer by compensating. A paused run does so once it
    /// is resumed. An Oozie or DAG run that is paused or held is resumed for that, with its
    /// sub-workflows, and begins no other node.
    Cancel, cancel
}

plain_request! {
    /// Holds back a run's code and new attempts.
    Pause, pause
}

plain_request! {
    /// Lets a paused run go on, or gives a stalled one another try.
    Resume, resume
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
            return Ok(Done { id: self.id, status: None });
        }
        console.client.by_id(&self.id).purge().await?;
        Ok(Done { id: self.id, status: None })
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
            return Ok(Done::now(console, self.id).await);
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

/// Starts a run under a new id, from a copy of another's events before a position.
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
        Ok(console.client.by_id(self.id).fork(self.before, self.new_id).await?.into())
    }
}
