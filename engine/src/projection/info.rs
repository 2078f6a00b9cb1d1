//! What is known of a run without reading its history.

use std::collections::BTreeMap;
use std::sync::Arc;

use musher_storage::{RunKey, Status, Summary, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::failure::cut;
use crate::model::payload::{Payloads, holds_sealed_text};
use crate::model::{Error, StallKind, envelope};

const REASON_BYTES_MAX: usize = 500;

/// The engine's own part of a stored summary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Detail {
    pub(crate) origin: Option<RunKey>,
    pub(crate) previous: Option<RunKey>,
    pub(crate) closing_position: Option<u32>,
    pub(crate) stall: Option<StallKind>,
    pub(crate) reason: Option<String>,
    /// Whether it has ended, and is all that can tell a repeat of a message from another run.
    pub(crate) has_senders: bool,
    /// Stored as the record's extension, if there are any.
    #[serde(skip)]
    pub(crate) dropped: Dropped,
}

/// How many outcomes have reached no code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dropped {
    pub(crate) results: u32,
    pub(crate) signals: u32,
}

impl Dropped {
    pub(super) fn any(self) -> bool {
        self != Self::default()
    }
}

impl Detail {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(16);
        envelope::encode_into(self, self.dropped.any().then_some(self.dropped), &mut bytes);
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let (detail, dropped) = envelope::decode_extended(bytes)?;
        Ok(Self { dropped: dropped.unwrap_or_default(), ..detail })
    }
}

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// The id that it was started under.
    pub id: String,
    /// Tells apart the runs of an id that has continued as new or been reused.
    pub key: RunKey,
    /// The workflow's name.
    pub workflow: String,
    /// Where it stands.
    pub status: Status,
    /// Why it is retrying or stalled, or why it failed or was terminated.
    pub reason: Option<String>,
    /// The kind of stall, if it has stalled.
    pub stall: Option<StallKind>,
    /// The labels that it was started with.
    pub labels: BTreeMap<String, String>,
    /// When it was accepted.
    pub started_at: Timestamp,
    /// When it ended.
    pub closed_at: Option<Timestamp>,
    /// The run that had this id before it.
    pub previous: Option<RunKey>,
    /// How many of its activities' successes reached no code, as they came too late or their call
    /// had been dropped. [`History::dropped_outcomes`](crate::History::dropped_outcomes) has them.
    pub dropped_results: u32,
    /// How many signals it accepted and will never read.
    pub unread_signals: u32,
    #[serde(skip)]
    pub(crate) origin: RunKey,
    #[serde(skip)]
    pub(crate) closing_position: Option<u32>,
    #[serde(skip)]
    pub(crate) wake_at: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) has_senders: bool,
}

impl RunInfo {
    /// The position of the event that ended it.
    pub fn closing_position(&self) -> Option<u32> {
        self.closing_position
    }

    /// Like [`decode`](Self::decode), with the codec's encoding taken off its reason.
    pub(crate) fn reveal(summary: Summary, payloads: &Payloads) -> Result<Self, Error> {
        let mut info = Self::decode(summary)?;
        info.reveal_reason(payloads);
        Ok(info)
    }

    pub(crate) fn reveal_reason(&mut self, payloads: &Payloads) {
        if let Some(mut reason) = self.reason.take_if(|reason| holds_sealed_text(reason)) {
            payloads.reveal_text(&mut reason);
            self.reason = Some(cut_reason(reason));
        }
    }

    pub(crate) fn decode(mut summary: Summary) -> Result<Self, Error> {
        let detail = Detail::decode(&summary.detail).map_err(|problem| {
            Error::damaged(format!("the summary of `{}`", summary.id), problem)
        })?;
        if detail.dropped.any() {
            summary.labels.remove(Summary::DROPPED_OUTCOMES.0);
        }
        Ok(Self {
            id: summary.id.to_string(),
            key: summary.key,
            workflow: summary.workflow.to_string(),
            status: summary.status,
            reason: detail.reason,
            stall: detail.stall,
            labels: summary.labels,
            started_at: summary.started_at,
            closed_at: summary.closed_at,
            previous: detail.previous,
            dropped_results: detail.dropped.results,
            unread_signals: detail.dropped.signals,
            origin: detail.origin.unwrap_or(summary.key),
            closing_position: detail.closing_position,
            wake_at: summary.wake_at,
            has_senders: detail.has_senders,
        })
    }
}

pub(super) fn cut_reason(reason: String) -> String {
    cut(reason, REASON_BYTES_MAX)
}

/// The run that a request is for: the newest with this id, or the newest of one chain of
/// continuations, so that reuse of the id does not redirect a handle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) id: Arc<str>,
    pub(crate) origin: Option<RunKey>,
}

/// Walks back from the id's `newest` run to the one that is meant.
pub(crate) fn follow(
    target: &Target,
    newest: Option<Summary>,
    mut read: impl FnMut(RunKey) -> Result<Option<Summary>, Error>,
) -> Result<RunInfo, Error> {
    let mut candidate = newest;
    while let Some(summary) = candidate {
        let info = RunInfo::decode(summary)?;
        if target.origin.is_none_or(|origin| origin == info.origin) {
            return Ok(info);
        }
        candidate = info.previous.map(&mut read).transpose()?.flatten();
    }
    Err(Error::NotFound(target.id.to_string()))
}
