//! The shards and subscriptions that wait for the answers to calls.

use std::sync::Arc;

use musher_storage::Summary;
use parking_lot::Mutex;

use super::serve::Mailbox;
use crate::commit::Responder;
use crate::request::answers::decode_answer;
use crate::request::relay::Caller;
use crate::shard::{Delivery, Shard, Subscriber};

/// A partition's shard, which has sent a notice to another.
pub(crate) struct ShardCaller {
    pub(crate) mailbox: Arc<dyn Mailbox>,
    pub(crate) sent_standings: bool,
}

impl Caller for ShardCaller {
    fn hear(&mut self, answer: &[u8]) -> bool {
        match decode_answer::<Option<Delivery>>(answer) {
            Ok(Some(delivery)) => {
                self.mailbox.admit(Box::new(|shard| shard.handle_delivery(delivery)))
            }
            Ok(None) if self.sent_standings => {
                self.mailbox.admit(Box::new(Shard::handle_standings_heard))
            }
            Ok(None) => {}
            // The notice stays in line, and is sent again when its partition changes hands.
            Err(error) => {
                tracing::warn!(%error, "another engine did not take a message");
                return true;
            }
        }
        false
    }

    fn has_gone(&self) -> bool {
        self.mailbox.is_closed()
    }
}

/// One partition's part in a subscription to changes.
pub(crate) struct SubscriptionPart {
    pub(crate) subscriber: Arc<Subscriber>,
    /// Shared by the parts that have not begun. The last of them answers.
    pub(crate) opening: Option<Arc<Mutex<Responder<()>>>>,
}

impl Caller for SubscriptionPart {
    fn hear(&mut self, answer: &[u8]) -> bool {
        let last = self.opening.take().and_then(Arc::into_inner);
        last.map(|responder| responder.into_inner().send(Ok(())));
        match decode_answer::<Vec<Summary>>(answer) {
            Ok(changes) => self.subscriber.offer(&changes),
            Err(_) => self.subscriber.cut_off(),
        }
        !self.has_gone()
    }

    fn has_gone(&self) -> bool {
        self.opening.is_none() && self.subscriber.has_gone()
    }

    /// Changes may have been missed while the partition changed hands.
    fn will_repeat(&mut self) -> bool {
        if self.opening.is_none() {
            self.subscriber.cut_off();
        }
        self.opening.is_some()
    }
}
