//! What a file in a folder of DAGs seems to be, going by its text.

use std::path::Path;

use crate::dag::read::paths::{has_extension, holds_defaults};
use crate::{FileLimits, Source};

const SAFE_MODE_VARIABLE: &str = "AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// YAML that speaks of `tasks`, or that cannot be read.
    Yaml,
    /// Other YAML. Beside Python DAGs, it is taken for their settings.
    OtherYaml,
    /// Python that plainly makes a DAG.
    Python,
    /// Python that imports dag-factory.
    Loader,
    /// Other Python that Airflow would import to look for DAGs.
    OtherPython,
    /// Defaults, or Python that Airflow would pass over.
    Neither,
}

impl Kind {
    pub(super) fn of(path: &Path, limits: &FileLimits) -> Self {
        if holds_defaults(path) {
            return Self::Neither;
        }
        let source = Source::read_loosely(path, limits);
        let text = source.as_ref().map(Source::text);
        if !has_extension(path, "py") {
            let lacks_tasks = text.is_ok_and(|text| !text.contains("tasks"));
            return if lacks_tasks { Self::OtherYaml } else { Self::Yaml };
        }
        let Ok(text) = text else { return Self::OtherPython };
        // This is Airflow's rule.
        let lower = text.to_ascii_lowercase();
        let may_have_dags =
            lower.contains("airflow") && (lower.contains("dag") || lower.contains("asset"));
        if !may_have_dags && is_in_safe_mode() {
            Self::Neither
        } else if ["DAG(", "@dag", "@asset"].iter().any(|it| text.contains(it)) {
            Self::Python
        } else if text.contains("dagfactory") {
            Self::Loader
        } else {
            Self::OtherPython
        }
    }

    pub(super) fn is_yaml(self) -> bool {
        matches!(self, Self::Yaml | Self::OtherYaml)
    }

    pub(super) fn is_python(self) -> bool {
        matches!(self, Self::Python | Self::Loader | Self::OtherPython)
    }
}

fn is_in_safe_mode() -> bool {
    let value = std::env::var(SAFE_MODE_VARIABLE).unwrap_or_default().to_lowercase();
    !matches!(value.trim(), "false" | "f" | "0")
}
