//! The id that a job goes by in its own expressions.

use siphasher::sip::SipHasher13;

/// HDFS takes 255 bytes for a name, and files put more beside the id.
const BYTES_MAX: usize = 160;
const READABLE_CHARS_MAX: usize = 60;

/// What `wf:id()` gives for a run's id: that id, if it can be one name in a path as it is.
///
/// Replay computes this again, so it must never change.
pub(super) fn of_run(id: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.@".contains(it);
    // Hadoop passes over names that begin with `.` or `_`.
    let begins_well = id.starts_with(|it: char| it.is_ascii_alphanumeric());
    if begins_well && id.len() <= BYTES_MAX && id.chars().all(is_plain) {
        return id.into();
    }
    let start: String = id.chars().take(READABLE_CHARS_MAX).collect();
    let words = start.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let hash = format!("{:016x}", SipHasher13::new().hash(id.as_bytes()));
    words.chain([&*hash]).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::of_run;

    #[test]
    fn an_id_is_kept_or_made_into_one_name_that_no_other_id_has() {
        assert_eq!(of_run("nightly-7@load"), "nightly-7@load");
        assert_eq!(of_run("n@2021-03-01T00:00:00Z/1"), "n-2021-03-01T00-00-00Z-1-0e19a1ecb09e783e");
        let odd = ["a:b", "a/b", "a b", "a*b", "a,b", "..", "_a", "é", &"a".repeat(300)];
        let made = std::collections::BTreeSet::from(odd.map(of_run));
        assert_eq!(made.len(), odd.len());
        for id in made {
            assert!(id.len() < 80 && id.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'));
        }
    }
}
