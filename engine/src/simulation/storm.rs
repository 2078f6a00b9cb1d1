//! Bringing faults down on the world.

use std::time::Duration;

use fastrand::Rng;
use musher_storage::Store;

use super::build::FLAWS;
use super::dice::Dice;
use super::faults::Fault;
use super::ledger::Exit;
use super::process::Alive;
use super::world::World;
use crate::core::Core;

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
    pub(super) fn tempt_fate(&mut self) -> Alive {
        if self.strikes(Fault::Crash) {
            return Err(Exit::Crash);
        }
        self.disturb_store();
        self.disturb_clock();
        if self.strikes(Fault::FuturesLost) {
            self.process.replace_executor();
            self.feed(Core::handle_futures_lost)?;
        }
        if self.process.is_shutting_down && self.rng.one_in(12) {
            return self.finish_shutdown();
        }
        if !self.process.is_shutting_down && self.strikes(Fault::Shutdown) {
            self.process.is_shutting_down = true;
            self.feed(Core::begin_shutdown)?;
        }
        Ok(())
    }

    pub(super) fn finish_shutdown(&mut self) -> Alive {
        self.feed(Core::finish_shutdown)?;
        while self.advance_commit()? {}
        Err(Exit::Shutdown)
    }

    fn disturb_store(&mut self) {
        for fault in [Fault::CommitRefused, Fault::CommitUnknown] {
            if self.is_due(fault) {
                self.process.commit_fault = Some(fault);
            }
        }
        if self.is_due(Fault::ReadFails) {
            self.store.fail_next_read(true);
        }
        if self.strikes(Fault::Takeover) {
            self.store.acquire().unwrap();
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

    /// Mostly the same build as before. A flawed one is soon corrected.
    pub(super) fn next_build(&mut self) -> super::build::Build {
        let build = self.build();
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
