//! The expression functions that look at the world.

use std::process::Command;

use musher::{Attempt, Failure};
use serde::{Deserialize, Serialize};

use crate::oozie::Oozie;
use crate::oozie::el::{EL_ERROR, Value};
use crate::oozie::files::{Files, Location, output};
use crate::oozie::outcome::error;
use crate::oozie::settings::Setup;

#[derive(Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) function: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) name_node: Option<String>,
    pub(crate) setup: Setup,
}

pub(super) fn answer(oozie: &Oozie, attempt: &Attempt, asked: Question) -> Result<Value, Failure> {
    let Question { function, arguments, name_node, setup } = &asked;
    let (settings, last) =
        (&oozie.settings.for_job(setup), arguments.last().map_or("", String::as_str));
    match &**function {
        "hcat:exists" => Err(error(EL_ERROR, "HCatalog is not supported; ask in a shell action")),
        "hadoop:conf" => {
            let mut client = Command::new(settings.program("hadoop").path);
            client.args(["org.apache.hadoop.hdfs.tools.GetConf", "-confKey", last]);
            let found = output::of(&mut client, attempt)?.or_error(EL_ERROR);
            match found {
                Err(failure) if failure.message().contains(" is missing") => {
                    Ok(Value::Text(String::new()))
                }
                found => Ok(Value::Text(found?.trim().into())),
            }
        }
        _ => {
            // With no name node, a bare path is on the client's default file system.
            let location = Location::on(name_node.as_deref().or(Some("hdfs:///")), last)?;
            Files::new(attempt, settings).answer(function, &location)
        }
    }
}
