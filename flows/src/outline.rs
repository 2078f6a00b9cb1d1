//! What people want to see of a scheduled DAG or coordinator.

use std::path::PathBuf;

use musher::{Client, Pending};
use serde_json::{Map, Value};

use crate::dag::{DAG, Dag};
use crate::oozie::{ACTION, Order};
use crate::secrets::Vault;
use crate::{FileLimits, Report, Secrets, Source};

/// A scheduled DAG or coordinator, with its passwords masked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The file that defines it.
    pub file: PathBuf,
    /// The values that a trigger can set, each with its default.
    pub params: Map<String, Value>,
    secrets: Secrets,
}

/// Gives `None` for a schedule of any other workflow.
pub fn outline(client: &Client, schedule: &str) -> Pending<Option<Outline>> {
    let schedule = client.schedule(schedule);
    client.in_steps(async move {
        let mut secrets = Vault::of_environment().secrets().clone();
        let (file, params) = match schedule.status().await?.workflow {
            workflow if workflow == DAG.name() => Dag::outline(schedule.input().await?),
            workflow if workflow == ACTION.name() => {
                let order: Order = schedule.input().await?;
                secrets.include(order.coordinator.secrets());
                (order.coordinator.file().into(), Map::new())
            }
            _ => return Ok(None),
        };
        let mut params = Value::from(params);
        secrets.search_json(&params);
        secrets.mask_json(&mut params);
        let params = params.as_object().cloned().unwrap_or_default();
        Ok(Some(Outline { file, params, secrets }))
    })
}

impl Outline {
    /// The text of its file, as that is now.
    pub fn source(&self) -> Result<String, Report> {
        Ok(self.secrets.mask(Source::read_loosely(&self.file, &FileLimits::default())?.text()))
    }
}
