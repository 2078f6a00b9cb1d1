//! Steering a store whose service is down: requests are recorded, and nothing else is done.
//!
//! Such events are marked as the work of a build named [`OFFLINE_BUILD`]. That puts their run at
//! the front of the wake index, so the next engine that has code takes it up at once.

use super::Core;
use super::residents::Resident;
use crate::projection::{OFFLINE_BUILD, Run};
use crate::{Error, Event, EventKind};

impl Core {
    pub(super) fn is_offline(&self) -> bool {
        self.registry.is_offline()
    }

    /// Has the code handle whatever was recorded while it was away.
    pub(super) fn take_up_offline_requests(&mut self, run: &mut Resident) {
        if run.is_open() && *run.build == *OFFLINE_BUILD {
            let (at, build) = (self.now.max(run.last_at), self.registry.build.clone());
            self.append(run, Event { at, kind: EventKind::BuildChanged { build } });
            run.stirred = true;
        }
    }

    /// A value must not be stored in the clear among those that a codec has protected.
    pub(super) fn check_can_store_value(&self, run: &Run) -> Result<(), Error> {
        if self.is_offline() && run.start.input.is_coded() {
            return Err(Error::Offline("pass a value through the service's codec"));
        }
        Ok(())
    }
}
