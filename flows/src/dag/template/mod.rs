//! Jinja templates, with Airflow's names and Python's values.

mod arguments;
mod check;
mod compile;
mod context;
mod filters;
mod macros;
mod methods;
mod operators;
mod shell;
mod text;
mod time;
mod time_format;
mod timedelta;
mod values;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use musher::Failure;
use musher::schedule::ScheduledRun;

pub(super) use self::check::Checker;
use self::context::{Names, Reads, Shared};
pub(super) use self::context::{Pull, run_times};
use self::shell::Piece;
use super::model::{About, Task};

/// The most steps that one template may take.
const FUEL: u64 = 10_000_000;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| environment(FUEL));

/// Renders the templates of one try of a task. It reads the environment, and may wait for other
/// tasks' values, so it is not for workflow code.
pub(super) struct Renderer {
    names: Arc<Names>,
}

impl Renderer {
    pub(super) fn new(
        run: &ScheduledRun,
        dag: &About,
        task: &Task,
        try_and_index: (u32, Option<u32>),
        pull: Pull,
    ) -> Self {
        let shared = Arc::new(Shared::new(run.clone(), dag));
        Self { names: Arc::new(Names::new(shared, dag, task, try_and_index, pull)) }
    }

    pub(super) fn text(&self, template: &str) -> Result<String, Failure> {
        self.render(template, None)
    }

    /// Renders a shell command, in which values from a trigger or from other tasks stay text.
    pub(super) fn command(&self, template: &str) -> Result<String, Failure> {
        let marked = self.render(template, Some(&self.names.reads))?;
        shell::assemble(&Piece::split(&marked)).map_err(|refusal| {
            Failure::permanent(format!("in `bash_command`, {refusal}; {}", refusal.remedy()))
        })
    }

    fn render(&self, template: &str, reads: Option<&Reads>) -> Result<String, Failure> {
        let template = with_line_feeds(template);
        if !is_template(&template) {
            return Ok(template.strip_suffix('\n').unwrap_or(&template).into());
        }
        let names = Value::from_dyn_object(self.names.clone());
        let compiled = compile::compile(&template, reads);
        compiled.and_then(|it| it.render(&ENVIRONMENT, names)).map_err(|error| {
            let part = error.range().and_then(|range| template.get(range)).unwrap_or_default();
            let cause = describe(&error);
            Failure::permanent(format!("a template cannot be rendered at `{part:.80}`: {cause}"))
        })
    }
}

fn environment(fuel: u64) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(fuel));
    environment.set_unknown_method_callback(methods::call);
    minijinja_contrib::add_to_environment(&mut environment);
    compile::add_filters(&mut environment);
    operators::add_filters(&mut environment);
    filters::add_filters(&mut environment);
    environment
}

fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opener| text.contains(opener))
}

/// Airflow renders every text, and Jinja does this to all that it renders.
fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

fn describe(error: &Error) -> String {
    match error.detail() {
        Some(detail) if error.kind() == ErrorKind::InvalidOperation => detail.into(),
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// For fuzzers: assembles a command, in which the text between each two NULs is a value from outside.
#[cfg(feature = "fuzzing")]
pub fn fuzz_shell_guard(text: &str) {
    let kinds = [shell::Piece::Code, shell::Piece::Value].into_iter().cycle();
    _ = shell::assemble(&Vec::from_iter(text.split('\0').zip(kinds).map(|(it, kind)| kind(it))));
}
