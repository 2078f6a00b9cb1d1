//! The queries and updates that a run takes, by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::Question;
use crate::model::payload::Payloads;
use crate::model::{Error, Payload};

pub(super) type Handler = Rc<dyn Fn(&Payloads, &Payload) -> Result<Payload, Error>>;

/// Takes an update's position and input, and records its answer.
pub(super) type Updater = Rc<dyn Fn(u32, Payload) -> LocalBoxFuture<'static, ()>>;

type Table = BTreeMap<Cow<'static, str>, Handler>;

#[derive(Default)]
pub(super) struct Handlers {
    pub(super) queries: Table,
    pub(super) validators: Table,
    pub(super) updates: BTreeMap<Cow<'static, str>, Updater>,
}

impl Handlers {
    pub(super) fn find(&self, question: Question, name: &str) -> Result<Handler, Error> {
        let (what, table) = match question {
            Question::Query => ("query", &self.queries),
            Question::Validate => ("update", &self.validators),
        };
        table
            .get(name)
            .cloned()
            .ok_or_else(|| Error::unknown(what, name, table.keys().map(|name| &**name)))
    }
}
