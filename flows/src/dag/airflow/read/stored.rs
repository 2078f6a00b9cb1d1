//! The variables that tasks have set, for a file that reads them as it is imported.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, LazyLock};

use musher::{Client, Engine, History};
use serde::Deserialize;

use crate::dag::airflow::variables::{self, ALL, ID, VARIABLES};

/// Sealed, by their keys.
pub(super) type Values = BTreeMap<String, String>;
type Fetched = Result<Values, String>;
type Fetch = Box<dyn FnOnce() -> Fetched + Send>;

/// They are fetched once, and only if a file asks for one. By default there are none.
#[derive(Clone)]
pub(in crate::dag) struct Stored(Arc<LazyLock<Fetched, Fetch>>);

/// The variables that a file looked for, and did not find in the environment or a secrets backend.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Asked {
    keys: BTreeSet<String>,
    /// Whether it listed them.
    all: bool,
}

impl Stored {
    fn new(fetch: impl FnOnce() -> Fetched + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(fetch))))
    }

    pub(in crate::dag) fn of_engine(client: &Client) -> Self {
        let client = client.clone();
        Self::new(move || variables::all_now(&client).map_err(|error| error.to_string()))
    }

    pub(in crate::dag) fn of_history<E: fmt::Display>(
        find: impl FnOnce(&str) -> Result<Option<History>, E> + Send + 'static,
    ) -> Self {
        let replay = |history: History| {
            let code = Engine::builder().workflow(VARIABLES, variables::keep).replayer();
            code.and_then(|code| code.query(&history, ALL, ())).map_err(|error| error.to_string())
        };
        Self::new(move || find(ID).map_err(|it| it.to_string())?.map_or(Ok(Values::new()), replay))
    }

    pub(super) fn all(&self) -> Result<&Values, String> {
        self.0.as_ref().as_ref().map_err(|cause| format!("cannot read the variables: {cause}"))
    }

    pub(super) fn those(&self, asked: &Asked) -> Result<Values, String> {
        if !asked.all && asked.keys.is_empty() {
            return Ok(Values::new());
        }
        let wanted = self.all()?.iter().filter(|(key, _)| asked.all || asked.keys.contains(*key));
        Ok(wanted.map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

impl Default for Stored {
    fn default() -> Self {
        Self::new(|| Ok(Values::new()))
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stored")
    }
}
