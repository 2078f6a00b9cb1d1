//! Sending a message under a request key.
//!
//! The engine compares a repeat with the original as JSON, and only the sender knows their type. So
//! where the two differ, the sender looks again: a set may have come in another order, or the type
//! may have gained a field.

use std::sync::Arc;

use super::{Client, Pending};
use crate::model::payload::Equality;
use crate::model::request_keys::KeyedMessage;
use crate::model::{Error, Payload};
use crate::projection::read_events;

impl Client {
    /// Sends `value`. If its key is taken by an equal value, it sends that one in its place.
    pub(super) fn send_keyed<A: 'static>(
        &self,
        value: Payload,
        are_equal: Equality,
        send: impl Fn(&Self, Payload) -> Pending<A> + Send + 'static,
    ) -> Pending<A> {
        let (first, client) = (send(self, value.clone()), self.clone());
        self.in_steps(async move {
            let error = match first.await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let Error::Conflict { id, request_key: Some(key), .. } = &error else {
                return Err(error);
            };
            let original = client.value_under(id.as_str().into(), key.as_str().into()).await?;
            match original.filter(|it| are_equal(&client.registry().payloads, it, &value)) {
                Some(original) => send(&client, original).await,
                None => Err(error),
            }
        })
    }

    fn value_under(&self, id: Arc<str>, request_key: Arc<str>) -> Pending<Option<Payload>> {
        self.read(move |store, _| {
            let Some(run) = store.receipt(&id, &request_key)? else { return Ok(None) };
            let events = read_events(store, run)?;
            let mut value =
                KeyedMessage::find(&events, &request_key).map(|(_, it)| it.value.clone());
            Payload::fetch(store, run, value.iter_mut())?;
            value.iter_mut().try_for_each(Payload::load)?;
            Ok(value)
        })
    }
}
