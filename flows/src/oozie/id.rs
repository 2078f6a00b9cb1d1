//! The ids that jobs go by, in their own expressions and in the REST API.

use musher::{RunInfo, Timestamp};
use siphasher::sip::SipHasher13;

/// HDFS takes 255 bytes for a name, and files put more beside the id.
const BYTES_MAX: usize = 160;
const READABLE_CHARS_MAX: usize = 60;
const MINUTE_MICROS: u64 = 60_000_000;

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

/// An id in Oozie's form, such as `0000003-210307083400123-oozie-mush-W`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id {
    pub(super) number: u64,
    pub(super) stamp: u64,
    pub(super) kind: Kind,
}

/// What an [`Id`] stands for, and how that is found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A workflow that was submitted over REST, whose run has this very id.
    Submitted,
    /// The workflow of an action. The stamp is its coordinator's, and the number is its nominal time
    /// in minutes, which no edit of the coordinator changes.
    Action,
    /// Any other workflow. The number is the key of its first run.
    Run,
    /// The stamp is a hash of its schedule's name.
    Coordinator,
    Bundle,
}

const ENDINGS: [(Kind, &str); 5] = [
    (Kind::Submitted, "mush-W"),
    (Kind::Action, "coor-W"),
    (Kind::Run, "runs-W"),
    (Kind::Coordinator, "mush-C"),
    (Kind::Bundle, "mush-B"),
];

impl Id {
    pub(super) fn new() -> Self {
        Self {
            number: fastrand::u64(..10_000_000),
            stamp: stamp(Timestamp::now()),
            kind: Kind::Submitted,
        }
    }

    pub(super) fn of_run(first: &RunInfo) -> Self {
        Self { number: first.key.0, stamp: stamp(first.started_at), kind: Kind::Run }
    }

    pub(super) fn of_coordinator(schedule: &str) -> Self {
        let stamp = SipHasher13::new().hash(schedule.as_bytes()) % 10_u64.pow(15);
        Self { number: 0, stamp, kind: Kind::Coordinator }
    }

    /// Gives `None` for a trigger's time that is no whole minute.
    pub(super) fn of_action(schedule: &str, nominal: Timestamp) -> Option<Self> {
        let number = nominal.as_micros() / MINUTE_MICROS;
        let id = Self { number, kind: Kind::Action, ..Self::of_coordinator(schedule) };
        Some(id).filter(|it| it.nominal_time() == nominal)
    }

    pub(super) fn nominal_time(self) -> Timestamp {
        Timestamp::from_micros(self.number.saturating_mul(MINUTE_MICROS))
    }

    pub(super) fn of_bundle(name: &str) -> Self {
        Self { kind: Kind::Bundle, ..Self::of_coordinator(name) }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (numbers, ending) = text.split_once("-oozie-")?;
        let (number, stamp) = numbers.split_once('-')?;
        let (kind, _) = ENDINGS.into_iter().find(|(_, it)| *it == ending)?;
        Some(Self { number: number.parse().ok()?, stamp: stamp.parse().ok()?, kind })
    }
}

fn stamp(time: Timestamp) -> u64 {
    let time = super::coordinator::time::local(time, &musher::schedule::Zone::utc());
    time.strftime("%y%m%d%H%M%S%3f").to_string().parse().unwrap_or_default()
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ending = ENDINGS.iter().find(|(kind, _)| *kind == self.kind).map_or("", |it| it.1);
        write!(f, "{:07}-{:015}-oozie-{ending}", self.number, self.stamp)
    }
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
