//! Taking a job from `musher run`.

use musher_flows::Handover;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Endpoint, Json, Kind, Started};
use crate::{Console, Problem};

/// Starts an Oozie job or a DAG's run that `musher run` has read. It names commands, so only those
/// who can read the store's folder may send it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandOver {
    /// The run's id.
    pub id: String,
    /// What to run. Its form belongs to the release.
    pub job: Json,
    /// The token that the console has announced in the store's folder. No other will do.
    pub announced_token: String,
}

impl Endpoint for HandOver {
    const PATH: &'static str = "/api/run/hand-over";
    const KIND: Kind = Kind::Steer;
    type Answer = Started;

    async fn answer(self, console: &Console) -> Result<Started, Problem> {
        let is_sent = |token: &str| token.as_bytes().ct_eq(self.announced_token.as_bytes()).into();
        if !console.announced.as_ref().is_some_and(|announced| is_sent(&announced.token)) {
            return Err(Problem::forbidden(
                "an engine takes files to run only from commands that can read its store's \
                 folder; on its machine, name that folder with --store, and leave out --url",
            ));
        }
        let job: Handover = serde_json::from_str(self.job.as_str()).map_err(|cause| {
            Problem::invalid(format!("the job cannot be read: {cause}; use the engine's release"))
        })?;
        Ok(Started { is_new: job.start(&console.client, &self.id).await?, id: self.id })
    }
}

impl std::fmt::Debug for HandOver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HandOver").field("id", &self.id).finish_non_exhaustive()
    }
}
