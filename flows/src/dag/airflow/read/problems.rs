//! The problems that the helper finds in a file, and those that end its fork.

use std::path::Path;

use serde::Deserialize;

use crate::Problem;
use crate::dag::airflow::helper::Fault;

/// The code of the error that no Airflow could be started.
pub(in crate::dag) const NO_AIRFLOW: &str = "no-airflow";
const IMPORT_ERROR: &str = "import-error";
const CODES: [&str; 8] = [
    "database",
    "differs",
    "import-exit",
    "import-memory",
    "missing-module",
    "syntax",
    "unsupported",
    "which-airflow",
];

/// A `problems.Problem`.
#[derive(Deserialize)]
pub(super) struct Found {
    code: String,
    message: String,
    suggestion: Option<String>,
    line: Option<usize>,
    is_error: bool,
}

impl From<Found> for Problem {
    fn from(Found { code, message, suggestion, line, is_error }: Found) -> Self {
        let code = CODES.into_iter().find(|it| *it == code).unwrap_or(IMPORT_ERROR);
        let problem =
            if is_error { Self::error(code, message) } else { Self::warning(code, message) };
        Self { line, suggestion, ..problem }
    }
}

pub(super) fn of_fault(fault: &Fault, file: &Path) -> Problem {
    let last_words = match fault {
        Fault::NoAirflow { cause, remedy } => {
            return Problem::error(NO_AIRFLOW, cause).suggest(remedy);
        }
        Fault::Died { last_words, .. } => last_words,
        _ => return Problem::error(IMPORT_ERROR, fault),
    };
    // Python's `faulthandler` wrote them, with the innermost call first.
    let limit = last_words.lines().find_map(|it| it.strip_prefix("Timeout (")?.strip_suffix(")!"));
    let problem = match limit {
        Some(limit) => {
            let message = format!("the file was still being imported after {limit}");
            Problem::error("import-timeout", message)
                .suggest("move that work into a task, or raise Airflow's `dagbag_import_timeout`")
        }
        None => Problem::error("import-exit", format!("{fault} while it imported the file"))
            .suggest("move that work into a task"),
    };
    let place = format!("File \"{}\", line ", escaped(&file.to_string_lossy()));
    let line = last_words.split(&place).nth(1).and_then(|it| it.split(' ').next()?.parse().ok());
    Problem { line, ..problem }
}

/// As `faulthandler` writes a path.
fn escaped(text: &str) -> String {
    let escape = |it: char| match u32::from(it) {
        0x20..0x7f => it.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    text.chars().map(escape).collect()
}
