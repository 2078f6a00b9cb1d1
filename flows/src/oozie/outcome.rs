//! What an action gives, and Oozie's classes of errors.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

use musher::Failure;
use serde::{Deserialize, Serialize};

use super::Properties;

/// The codes that Oozie retries for an action with `retry-max`.
pub(super) const RETRIED_CODES: [&str; 8] =
    ["JA008", "JA009", "JA017", "JA018", "JA019", "FS008", "FS009", "FS014"];

/// The code of an error that an operator chose.
pub(super) const OVERRULED: &str = "operator";

/// What an action that succeeded leaves for later nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ActionOutput {
    /// For `wf:actionData`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: Properties,
    /// For `hadoop:counters`, by group and name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, BTreeMap<String, i64>>,
    /// For `hadoop:counters` too: values that are in no group, as Pig's are.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub statistics: Properties,
    /// For `wf:actionExternalId`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
}

impl From<Properties> for ActionOutput {
    fn from(data: Properties) -> Self {
        Self { data, ..Self::default() }
    }
}

/// How an action ended: with its output, or with the error that it took its transition for.
pub(super) type Outcome = Result<ActionOutput, Failure>;

/// It is tried again soon, a few times.
pub(super) fn is_transient(code: &str) -> bool {
    matches!(code, "JA001" | "JA006" | "JA009")
}

/// Trying again is of no use until somebody has acted.
pub(super) fn needs_operator(code: &str) -> bool {
    matches!(code, "JA002" | "JA003" | "JA004" | "JA005")
}

pub(super) fn error(code: &str, message: impl Display) -> Failure {
    Failure::new(message).with_code(code)
}

pub(super) fn io_error(code: &str, path: &Path, cause: &io::Error) -> Failure {
    let code = match cause.kind() {
        ErrorKind::PermissionDenied => "FS014",
        ErrorKind::StorageFull => "JA003",
        ErrorKind::QuotaExceeded => "JA004",
        _ => code,
    };
    error(code, format_args!("{}: {cause}", path.display()))
}
