//! Carrying out the effects of a durable commit.

use std::sync::Arc;

use musher_worker::Pool;

use super::HostRuntime;
use super::crew::Crew;
use crate::Attempt;
use crate::activity::Host;
use crate::core::Effect;

pub(super) struct Workers {
    pool: Arc<Pool<Attempt>>,
    runtime: HostRuntime,
    host: Arc<dyn Host>,
}

impl Workers {
    pub(super) fn new(crew: &Crew, host: Arc<dyn Host>) -> Self {
        Self { pool: crew.pool.clone(), runtime: crew.runtime.clone(), host }
    }

    pub(super) fn release(&self, effects: Vec<Effect>) {
        let (mut blocking, mut replies) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Reply(reply) => replies.push(reply),
                Effect::Run(work) if work.is_async() => {
                    self.runtime.spawn(Attempt::new(work, self.host.clone()))
                }
                Effect::Run(work) => blocking.push(Attempt::new(work, self.host.clone())),
                Effect::LoseInterest(line) => line.lose_interest(),
                Effect::Stop { line, reason, abandoned } => {
                    line.stop(reason, abandoned);
                    if abandoned {
                        self.pool.write_off(&line.control);
                    }
                }
            }
        }
        self.pool.submit(blocking);
        replies.into_iter().for_each(|reply| reply());
    }
}
