//! The queries and updates that a run takes, by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Question;
use crate::model::payload::Payloads;
use crate::model::{Error, Payload};

pub(super) type Handler = Rc<dyn Fn(&Payloads, &Payload) -> Result<Payload, Error>>;

pub(super) type Table = BTreeMap<Cow<'static, str>, Handler>;

#[derive(Default)]
pub(super) struct Handlers {
    pub(super) queries: Table,
    pub(super) validators: Table,
    pub(super) updates: Table,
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
