//! What the running build will do to the runs that it found open.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Kind};
use crate::builtin::is_builtin;
use crate::{Console, Problem};

/// Says how far the engine has got with replaying the runs that it found open, and which of them
/// will stall when they wake.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetBuildCheck {}

/// What the check has found so far.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BuildCheck {
    /// Whether every run has been checked.
    pub is_finished: bool,
    /// How many have been.
    pub runs: u64,
    /// How many of those will stall.
    pub broken: u64,
    /// Why, the commonest first.
    pub causes: Vec<StallCause>,
}

/// The runs of one workflow that will stall for the same reason.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StallCause {
    /// The workflow's name.
    pub workflow: String,
    /// The reason that the first of them will have.
    pub reason: String,
    /// How many they are.
    pub runs: u64,
    /// The ids of up to 10.
    pub examples: Vec<String>,
}

impl Endpoint for GetBuildCheck {
    const PATH: &'static str = "/api/build-check";
    const KIND: Kind = Kind::Read;
    type Answer = BuildCheck;

    async fn answer(self, console: &Console) -> Result<BuildCheck, Problem> {
        let musher::BuildCheck { is_finished, runs, broken, causes, .. } =
            console.client.build_check();
        let describe = |musher::StallCause { workflow, stall, runs, examples, .. }| {
            // Its message may quote a definition's passwords.
            let reason =
                if is_builtin(&workflow) { format!("{:?}", stall.kind) } else { stall.message };
            StallCause { workflow, reason, runs, examples }
        };
        Ok(BuildCheck {
            is_finished,
            runs,
            broken,
            causes: causes.into_iter().map(describe).collect(),
        })
    }
}
