//! What can go wrong, and how often it does.

use fastrand::Rng;

use super::dice::Dice;

/// What the engine must withstand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Crash,
    Shutdown,
    /// The next process runs a new build, which may be flawed.
    Redeploy,
    CommitRefused,
    /// The commit fails, and is stored or not.
    CommitUnknown,
    /// Another engine takes the store's lease.
    Takeover,
    /// An engine of a group cannot renew its lease for a while.
    CutOff,
    ReadFails,
    ClockLeaps,
    ClockStepsBack,
    /// Time passes, and the process does nothing.
    Freeze,
    FuturesLost,
    /// The shard goes on while a run's code is at work.
    SlowCode,
    ResultLost,
    ResultRepeated,
    /// It comes while a later attempt is running.
    ResultLate,
    ReportsReordered,
}

/// What the engine must never do. The simulation does it in its name, to try the checkers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plant {
    ReplyBeforeCommit,
    LostCommit,
    RepeatedActivity,
    StaleResult,
    IgnoredLateResult,
    /// Each shard counts the threads and keeps the queues' limits by itself.
    SlotsPerShard,
}

/// The odds against each fault at each chance that it has. Each seed has its own mix, with some
/// faults left out, since a steady rain of all of them would hide what takes time to build up.
pub(super) struct Weather(pub(super) Vec<(Fault, u32)>);

impl Weather {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let usual = [
            (Fault::Crash, 150),
            (Fault::Shutdown, 300),
            (Fault::Redeploy, 4),
            (Fault::CommitRefused, 1000),
            (Fault::CommitUnknown, 600),
            (Fault::Takeover, 2000),
            (Fault::CutOff, 200),
            (Fault::ReadFails, 1000),
            (Fault::ClockLeaps, 400),
            (Fault::ClockStepsBack, 200),
            (Fault::Freeze, 400),
            (Fault::FuturesLost, 200),
            (Fault::SlowCode, 12),
            (Fault::ResultLost, 8),
            (Fault::ResultRepeated, 8),
            (Fault::ResultLate, 4),
        ];
        let mut vary =
            |(fault, odds): (_, u32)| Some((fault, odds / rng.pick(&[None, Some(1), Some(4)])?));
        Self(usual.into_iter().filter_map(&mut vary).collect())
    }
}
