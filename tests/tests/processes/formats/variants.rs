//! A variant is stored as its place in its enum, and exported as its name.

use musher::{
    AttemptEnd, Ending, EventKind, FailureKind, Interruption, OnCancel, OnInterrupt, OnParentClose,
    Reuse, StallKind, Status, Timeout,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The names of an enum's variants, in order. serde lists them when it is given another.
pub(super) fn of<T: DeserializeOwned>() -> Vec<String> {
    let refusal = serde_json::from_value::<T>("".into()).err().unwrap().to_string();
    let names: Vec<_> = refusal.split('`').skip(3).step_by(2).map(String::from).collect();
    assert!(names.len() > 1, "{refusal}");
    names
}

pub(super) fn name_of(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant).unwrap() {
        Value::Object(tagged) => tagged.keys().cloned().collect(),
        bare => bare.as_str().unwrap().into(),
    }
}

#[track_caller]
fn begins_with<T: DeserializeOwned>(released: &str) {
    let released: Vec<_> = released.split_whitespace().collect();
    assert_eq!(of::<T>()[..released.len()], released);
}

#[test]
fn released_variants_keep_their_names_and_places() {
    begins_with::<EventKind>(
        "started began build_changed activity_called attempt_started progress_reported
        job_submitted attempt_ended retry_scheduled retry_due timer_started timer_fired
        child_called child_started signal_sent operation_cancelling operation_completed
        operation_failed value_recorded patched signal_received signal_set_aside update_accepted
        update_answered cancel_requested message_delivered stalled paused resumed forked closed
        late_result result_dropped signals_unread job_stopping job_stopped reseeded call_held
        code_lagging code_caught_up update_failed enqueued admitted rewound",
    );
    begins_with::<AttemptEnd>("succeeded failed interrupted withdrawn cancelled superseded");
    begins_with::<Interruption>("crash shutdown fork");
    begins_with::<Ending>("completed failed cancelled terminated timed_out continued rewound");
    begins_with::<FailureKind>(
        "application panicked timed_out cancelled terminated interrupted refused",
    );
    begins_with::<Timeout>("queue attempt heartbeat total workflow");
    begins_with::<OnInterrupt>("repeat fail stall");
    begins_with::<OnCancel>("try wait abandon wait_at_most");
    begins_with::<OnParentClose>("terminate cancel abandon");
    begins_with::<Reuse>("never if_unsuccessful if_finished");
    begins_with::<StallKind>(
        "panicked diverged unregistered undecodable invalid_call foreign_future blocked
        history_full interrupted crashing",
    );
    begins_with::<Status>(
        "scheduled running retrying paused stalled completed failed cancelled terminated timed_out
        continued queued",
    );
}
