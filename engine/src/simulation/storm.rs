//! Bringing faults down on the world.

use std::time::Duration;

use fastrand::Rng;

use super::build::{Build, FLAWS};
use super::dice::Dice;
use super::faults::Fault;
use super::ledger::Exit;
use super::world::World;

impl World {
    /// Throws the dice for a fault that happens at once if it does.
    pub(super) fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.is_due(fault);
        if strikes {
            self.coverage.note(&fault);
        }
        strikes
    }

    pub(super) fn is_due(&mut self, fault: Fault) -> bool {
        let odds = self.weather.0.iter().find(|(other, _)| self.is_stormy && *other == fault);
        odds.is_some_and(|(_, odds)| self.rng.one_in(*odds))
    }

    /// Gives each fault that can come between two actions its chance.
    pub(super) fn tempt_fate(&mut self) {
        let engine = self.rng.usize(..self.engines.len());
        if self.strikes(Fault::Crash) {
            return self.restart(engine, Exit::Crash);
        }
        if !self.engines[engine].is_shutting_down && self.strikes(Fault::Shutdown) {
            self.begin_shutdown(engine);
        }
        if let Some(is_cut_off) = self.engines[engine].member.as_ref().map(|it| it.is_cut_off) {
            let will_be =
                if is_cut_off { !self.rng.one_in(15) } else { self.strikes(Fault::CutOff) };
            self.engines[engine].member.as_mut().unwrap().is_cut_off = will_be;
        }
        self.disturb_clock();
        let Some(at) = self.rng.place(&self.shards) else { return };
        self.disturb_store(at);
        if self.strikes(Fault::FuturesLost) {
            self.shards[at].replace_executor();
        }
    }

    fn disturb_store(&mut self, at: usize) {
        for fault in [Fault::CommitRefused, Fault::CommitUnknown] {
            if self.is_due(fault) {
                self.shards[at].commit_fault = Some(fault);
            }
        }
        if self.is_due(Fault::ReadFails) {
            self.shards[at].store.fail_next_read(true);
        }
        if self.group.is_none() && self.strikes(Fault::Takeover) {
            self.database.claim(None);
        }
    }

    fn disturb_clock(&mut self) {
        let step =
            |rng: &mut Rng| if rng.one_in(4) { Duration::from_secs(3600) } else { rng.span() };
        if self.strikes(Fault::ClockLeaps) {
            let time = self.now() + step(&mut self.rng);
            self.set_clock(time);
        }
        if self.strikes(Fault::Freeze) {
            let time = self.now() + step(&mut self.rng);
            self.wait_until(time);
        }
        if self.strikes(Fault::ClockStepsBack) {
            self.steps_back += 1;
            let time = self.now() - step(&mut self.rng);
            self.set_clock(time);
        }
    }

    pub(super) fn newest_build(&self) -> Build {
        self.engines.iter().map(|engine| engine.build).max_by_key(|build| build.number).unwrap()
    }

    /// Mostly the newest that any engine has. A flawed one is soon corrected.
    pub(super) fn next_build(&mut self) -> Build {
        let build = self.newest_build();
        if build.flaw.is_some() && (!self.is_stormy || self.rng.one_in(4)) {
            return build.next(&mut self.rng);
        }
        if build.flaw.is_some() || !self.strikes(Fault::Redeploy) {
            return build;
        }
        let mut next = build.next(&mut self.rng);
        next.flaw = self.rng.maybe(2, |rng| rng.pick(&FLAWS).0);
        next
    }
}
