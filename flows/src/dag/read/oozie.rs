//! The settings of `musher.Oozie`.

use super::keys::{Keys, Setting};
use super::task::TaskReader;
use crate::dag::model::{Operator, Task};
use crate::oozie::{Oozie, Properties, read_properties};
use crate::{Problem, Report, Workspace};

/// Whether these are problems depends on the options of the engine that runs the job.
const OF_THE_ENGINE: [&str; 2] = ["E0723", Problem::MISSING_PROGRAM];

impl TaskReader<'_> {
    pub(super) fn oozie(
        &self,
        task: &Task,
        keys: &Keys<'_>,
        named: &Setting<'_>,
    ) -> Option<Operator> {
        let (application, mut config, mut known) = (self.path(named)?, None, Properties::new());
        if let Some(setting) = keys.get("config") {
            let path = config.insert(self.path(&setting)?);
            known = match read_properties(path) {
                Ok(properties) => properties,
                Err(report) => {
                    return setting.refuse("unreadable", report, "mend that file, or its path");
                }
            };
        }
        let properties = self.texts(task, keys, "properties").unwrap_or_default();
        known.retain(|name, _| !properties.contains_key(name));
        if application.exists() && self.applications.borrow_mut().insert(application.clone()) {
            let oozie = Oozie::new(Workspace::new(""), Default::default());
            pass_on(named, &oozie.check(&application, &known));
        }
        Some(Operator::Oozie { application, config, properties })
    }
}

/// As warnings, since the application is read again when its task begins, and may be mended by then.
fn pass_on(application: &Setting<'_>, report: &Report) {
    for problem in report.problems.iter().filter(|it| !OF_THE_ENGINE.contains(&it.code)) {
        let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
        let message = format!("{}{line}: {}", report.path.display(), problem.message);
        let remedy = problem.suggestion.as_deref().unwrap_or("mend the application");
        application.warn(problem.code, message, remedy);
    }
}
