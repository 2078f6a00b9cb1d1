//! A history seen as calls and attempts.

use std::collections::HashMap;

use musher_storage::Timestamp;

use super::History;
use crate::model::{AttemptEnd, EventKind, Failure, Payload};

/// One attempt at an activity, gathered from its events.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttemptRecord {
    /// The number of its call.
    pub op: u32,
    /// The activity's name.
    pub activity: String,
    /// Counts the call's attempts from 1.
    pub number: u32,
    /// The [build](crate::Builder::build_name) that ran it.
    pub build: String,
    /// When it was logged and handed out.
    pub granted_at: Timestamp,
    /// When it really began, if the engine heard.
    pub began_at: Option<Timestamp>,
    /// When it reported its outcome, if it did.
    pub reported_at: Option<Timestamp>,
    /// When its end was recorded.
    pub recorded_at: Option<Timestamp>,
    /// How it ended.
    pub end: Option<AttemptEnd>,
}

/// An activity call that has no outcome yet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its number, for [`retry_now`](crate::RunHandle::retry_now) and
    /// [`supply_result`](crate::RunHandle::supply_result).
    pub op: u32,
    /// The activity's name.
    pub activity: String,
    /// Its input.
    pub input: Payload,
    /// How many attempts have been started.
    pub attempts: u32,
    /// Why the latest of them to fail did.
    pub last_failure: Option<Failure>,
}

impl History {
    /// The [key](crate::Attempt::idempotency_key) that this run gives to the attempts of a call.
    pub fn idempotency_key(&self, op: u32) -> Option<String> {
        let EventKind::Started(start) = &self.events().first()?.kind else { return None };
        Some(start.seed.idempotency_key(self.key(), op))
    }

    /// Every attempt, in order of start. Replay makes none, so each one stands for real work.
    pub fn attempts(&self) -> Vec<AttemptRecord> {
        let (mut attempts, mut build) = (Vec::new(), "");
        let (mut names, mut latest) = (HashMap::new(), HashMap::new());
        for event in self.events() {
            match &event.kind {
                EventKind::Started(start) => build = &start.build,
                EventKind::BuildChanged { build: new } => build = new,
                EventKind::ActivityCalled { op, name, .. } => _ = names.insert(op, name),
                EventKind::AttemptStarted { op, attempt } => {
                    latest.insert(op, attempts.len());
                    attempts.push(AttemptRecord {
                        op: *op,
                        activity: names.get(op).map(|name| name.to_string()).unwrap_or_default(),
                        number: *attempt,
                        build: build.into(),
                        granted_at: event.at,
                        began_at: None,
                        reported_at: None,
                        recorded_at: None,
                        end: None,
                    });
                }
                EventKind::AttemptEnded { op, began, reported, end, .. } => {
                    let Some(record) = latest.get(op).and_then(|index| attempts.get_mut(*index))
                    else {
                        continue;
                    };
                    (record.began_at, record.reported_at) = (*began, *reported);
                    (record.recorded_at, record.end) = (Some(event.at), Some(end.clone()));
                }
                _ => {}
            }
        }
        attempts
    }

    /// The activity calls that the run is waiting on.
    pub fn open_calls(&self) -> Vec<OpenCall> {
        let Ok(run) = self.fold() else { return Vec::new() };
        let calls = run.operations.activities().map(|(op, call)| OpenCall {
            op,
            activity: call.name.to_string(),
            input: call.input.clone(),
            attempts: call.attempt,
            last_failure: call.last_failure.clone(),
        });
        calls.collect()
    }
}
