//! The variables that tasks set.
//!
//! They are one long-lived run, so every engine of a store sees the same. Python has sealed each
//! value with Airflow's Fernet key, and Musher cannot read it.

use std::collections::BTreeMap;

use musher::{Client, Context, Data, Error, Failure, Query, Reuse, Update, Workflow};

type Values = BTreeMap<String, String>;

pub(in crate::dag) const VARIABLES: Workflow<Values, ()> = Workflow::new("musher.dag.variables");
pub(super) const ID: &str = "airflow:variables";

pub(super) const ALL: Query<(), Values> = Query::new("all");
const GET: Query<String, Option<String>> = Query::new("get");
const KEYS: Query<(), Vec<String>> = Query::new("keys");
/// Sets a variable, or with `None` deletes it.
const SET: Update<(String, Option<String>), ()> = Update::new("set");

/// Of all keys and sealed values together, which are one run's input.
const BYTES_MAX: usize = 64 << 20;
const CHANGES_PER_RUN: usize = 1000;
const CHANGED_BYTES_PER_RUN: usize = 16 << 20;

#[derive(Default)]
struct Variables {
    values: Values,
    changes: usize,
    changed_bytes: usize,
}

pub(in crate::dag) async fn keep(ctx: Context, values: Values) -> Result<(), Failure> {
    // Cancelling it would lose them.
    let ctx = ctx.shielded();
    let state = ctx.state(Variables { values, ..Variables::default() });
    state.on_query(ALL, |it, ()| it.values.clone());
    state.on_query(GET, |it, key| it.values.get(&key).cloned());
    state.on_query(KEYS, |it, ()| it.values.keys().cloned().collect());
    state.on_update(SET, Variables::check, Variables::set);
    let is_long =
        |it: &Variables| it.changes >= CHANGES_PER_RUN || it.changed_bytes >= CHANGED_BYTES_PER_RUN;
    state.until(is_long).await?;
    ctx.continue_as_new(VARIABLES, state.read(|it| it.values.clone())).await
}

impl Variables {
    fn check(&self, (key, value): &(String, Option<String>)) -> Result<(), Failure> {
        let others = self.values.iter().filter(|(it, _)| *it != key);
        let all = others.chain(value.as_ref().map(|value| (key, value)));
        if all.map(|(key, value)| key.len() + value.len()).sum::<usize>() <= BYTES_MAX {
            return Ok(());
        }
        Err(Failure::new(format!(
            "with `{key}`, the variables would take over {BYTES_MAX} bytes; delete some, or keep \
             the value in a file"
        )))
    }

    fn set(&mut self, (key, value): (String, Option<String>)) {
        self.changes += 1;
        self.changed_bytes += value.as_ref().map_or(0, String::len);
        match value {
            Some(value) => self.values.insert(key, value),
            None => self.values.remove(&key),
        };
    }
}

async fn all(client: &Client) -> Result<Values, Error> {
    ask(client, ALL, ()).await
}

/// Like [`all`], but it blocks.
pub(in crate::dag) fn all_now(client: &Client) -> Result<Values, Error> {
    let asker = client.clone();
    client.in_steps(async move { all(&asker).await }).wait()
}

pub(super) async fn get(client: &Client, key: String) -> Result<Option<String>, Error> {
    ask(client, GET, key).await
}

pub(super) async fn keys(client: &Client) -> Result<Vec<String>, Error> {
    ask(client, KEYS, ()).await
}

/// Sets a variable, or with `None` deletes it.
pub(super) async fn set(client: &Client, key: String, value: Option<String>) -> Result<(), Error> {
    let change = (key, value);
    match client.by_id(ID).update(SET, change.clone()).await {
        Err(Error::NotFound(_)) => {}
        Err(Error::WrongStatus { status, .. }) if !status.is_open() => {}
        done => return done,
    }
    // A run that an operator has terminated still has its values.
    let launch = client.launch(VARIABLES, ID, all(client).await?).reuse(Reuse::IfFinished);
    match launch.start().await {
        // Another task has just opened it.
        Ok(_) | Err(Error::Conflict { .. }) => client.by_id(ID).update(SET, change).await,
        Err(error) => Err(error),
    }
}

async fn ask<I: Data, A: Data + Default>(
    client: &Client,
    query: Query<I, A>,
    input: I,
) -> Result<A, Error> {
    match client.by_id(ID).query(query, input).await {
        Err(Error::NotFound(_)) => Ok(A::default()),
        answer => answer,
    }
}
