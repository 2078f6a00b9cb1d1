//! What the engine does when one of its own rules is broken.

/// Why an engine has stopped after a panic on one of its own threads.
pub(crate) const BROKEN: &str =
    "one of the engine's own checks failed; please report this as a bug";

/// Gives a value that the engine's rules guarantee, whatever the input or the stored data.
///
/// Going on without it could record something false. So it panics, which stops the engine before
/// its next commit, and leaves the host running.
#[track_caller]
pub(crate) fn invariant<T>(value: Option<T>, rule: &str) -> T {
    match value {
        Some(value) => value,
        None => unreachable!("the engine has broken its rule that {rule}"),
    }
}
