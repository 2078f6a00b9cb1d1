//! An action's `job-xml` files.

use std::collections::BTreeSet;
use std::path::Path;

use musher::{Attempt, Failure};
use serde::{Deserialize, Serialize};

use super::Action;
use crate::oozie::files::{Files, Location, missing, private_folder};
use crate::oozie::outcome::error;
use crate::oozie::settings::Setup;
use crate::oozie::{Oozie, Properties, configuration, el};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobXml {
    /// The weakest first.
    files: Vec<Location>,
    /// What each text that holds an expression comes to.
    values: Properties,
}

impl JobXml {
    pub(crate) fn of(action: &Action) -> Self {
        let files = action.job_xml.iter().map(|path| action.locate(path)).collect();
        Self { files, values: action.job_xml_values.clone() }
    }

    /// Their properties, with the expressions filled in. Copies from a cluster go to `cache`.
    pub(super) fn read(&self, files: &Files, cache: &Path) -> Result<Properties, Failure> {
        let (mut all, fetch) = (Properties::new(), |it: &Location| files.fetch(it, cache));
        let filled = |text: String| self.values.get(&text).cloned().unwrap_or(text);
        for location in &self.files {
            let file = match fetch(location)? {
                Some(file) => file,
                None if is_the_clients_too(location) => continue,
                None => return Err(missing("JA008", location)),
            };
            let read = configuration::read(&file, location, &files.settings.limits, &fetch);
            let pairs = read.map_err(|report| error("JA008", report))?.into_iter();
            let pairs = pairs.map(|(name, value)| (filled(name), filled(value)));
            all.extend(pairs.filter(|(_, value)| !value.is_empty()));
        }
        Ok(all)
    }
}

/// A client has its own copy of a cluster's files, so such a file may be missing.
pub(crate) fn is_the_clients_too(file: &Location) -> bool {
    file.name().ends_with("-site.xml")
}

/// The names and values in these files that hold expressions.
pub(super) fn expressions(
    oozie: &Oozie,
    attempt: &Attempt,
    (job_xml, setup): (JobXml, Setup),
) -> Result<BTreeSet<String>, Failure> {
    let (settings, cache) = (oozie.settings.for_job(&setup), private_folder()?);
    let all = job_xml.read(&Files::new(attempt, &settings), cache.path())?;
    let texts = all.into_iter().flat_map(|(name, value)| [name, value]);
    let is_ours = |text: &String| text.split("${").skip(1).any(|rest| !is_hadoops(rest));
    Ok(texts.filter(is_ours).collect())
}

/// Escapes each reference that is the client's to expand, so that evaluating leaves it as it is.
pub(crate) fn with_hadoops_kept(text: &str) -> String {
    let mut pieces = text.split("${");
    let mut escaped = pieces.next().unwrap_or_default().to_owned();
    for rest in pieces {
        escaped.push_str(if is_hadoops(rest) { el::ESCAPED_OPENER } else { "${" });
        escaped.push_str(rest);
    }
    escaped
}

/// Whether what follows a `${` is a name such as `hadoop.tmp.dir` or `system:user.name`.
fn is_hadoops(rest: &str) -> bool {
    let name = rest.split('}').next().unwrap_or_default();
    name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.contains(['.', ':'])
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-:".contains(it))
}
