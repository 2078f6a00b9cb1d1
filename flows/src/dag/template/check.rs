//! Finds the mistakes in a DAG's templates that do not depend on the run.

use std::cell::OnceCell;
use std::sync::{Arc, LazyLock};

use minijinja::value::Object;
use minijinja::{Environment, Error, Value};
use musher::Timestamp;
use musher::schedule::{Cadence, RunKind, ScheduledRun, Timetable};

use super::compile::{Compiled, compile};
use super::context::{Names, Record, Shared};
use super::macros::Macro;
use super::shell::{self, Piece};
use super::{FUEL, describe, environment, is_template, with_line_feeds};
use crate::dag::connections::Connection;
use crate::dag::model::{About, Task};
use crate::{Problem, offer};

/// 15 January 2020, in a month of 31 days and a leap year, so that any `replace` is valid.
const MADE_UP_DATE: Timestamp = Timestamp::from_micros(1_579_046_400_000_000);
const NOT_JINJA: &str = "correct it, or put `{% raw %}` and `{% endraw %}` round what is not Jinja";
const MANUAL: &str = "docs/templates.md lists what a template can use";

/// A folder may have thousands of templates, so each gets less time than when it runs.
static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| environment(FUEL / 200));

/// A problem, with its line in the template, counted from 0.
type Found = (usize, Problem);

pub(in crate::dag) struct Checker<'a> {
    dag: &'a About,
    /// Those of a made-up run.
    shared: OnceCell<Arc<Shared>>,
}

impl<'a> Checker<'a> {
    pub(in crate::dag) fn new(dag: &'a About) -> Self {
        Self { dag, shared: OnceCell::new() }
    }

    pub(in crate::dag) fn check(&self, task: &Task, text: &str, is_command: bool) -> Vec<Found> {
        if !is_template(text) {
            return Vec::new();
        }
        let (text, names) = (with_line_feeds(text), self.made_up_names(task));
        let compiled = match compile(&text, is_command.then_some(&names.reads)) {
            Ok(compiled) => compiled,
            Err(error) if text.contains('\u{a0}') => {
                return vec![refuse(&error, "replace its non-breaking spaces with plain ones")];
            }
            Err(error) => return vec![refuse(&error, NOT_JINJA)],
        };
        let mut problems = self.unknown_names(task, &text, &names);
        problems.extend(unknown_filters(&compiled));
        if !problems.is_empty() {
            return problems;
        }
        match compiled.render(&ENVIRONMENT, Value::from_dyn_object(names.clone())) {
            Ok(marked) if is_command => {
                check_command(&marked).map(|it| (0, it)).into_iter().collect()
            }
            Err(error) if error.to_string().contains("string is not callable") => {
                vec![refuse(&error, "a template cannot call Python; use a Python task")]
            }
            Err(error) if is_certain(&error, &names) => vec![refuse(&error, MANUAL)],
            _ => Vec::new(),
        }
    }

    fn made_up_names(&self, task: &Task) -> Arc<Names> {
        let shared = self.shared.get_or_init(|| {
            let timetable = Timetable::new(Cadence::Never, MADE_UP_DATE);
            let dates = timetable.manual(MADE_UP_DATE);
            let run = ScheduledRun::new("", &timetable, RunKind::Manual, dates, MADE_UP_DATE);
            let mut shared = Shared::new(run, self.dag);
            shared.makes_up_conf = true;
            Arc::new(shared)
        });
        Arc::new(Names::new(
            shared.clone(),
            self.dag,
            task,
            (1, None),
            Arc::new(|_, _| Ok(Some("1".into()))),
        ))
    }

    fn unknown_names(&self, task: &Task, text: &str, names: &Arc<Names>) -> Vec<Found> {
        let Ok(template) = ENVIRONMENT.template_from_str(text) else { return Vec::new() };
        let mut used: Vec<_> = template.undeclared_variables(true).into_iter().collect();
        used.sort();
        let line_of = |path: &str| text.lines().position(|line| line.contains(path)).unwrap_or(0);
        let unknown =
            used.iter().filter_map(|path| Some((self.check_name(task, names, path)?, path)));
        unknown.take(10).map(|(problem, path)| (line_of(path), problem)).collect()
    }

    fn check_name(&self, task: &Task, names: &Arc<Names>, path: &str) -> Option<Problem> {
        let mut parts = path.split('.');
        let name = parts.next()?;
        let unknown = |remedy| {
            let message = format!("a template uses `{path}`, which is not defined");
            Some(Problem::error("unknown-name", message).suggest(remedy))
        };
        let Some(mut value) = names.get_value(&name.into()) else {
            let is_builtin = ENVIRONMENT.globals().any(|(global, _)| global == name);
            let near = crate::closest(name, names.all());
            let remedy = near.map_or(MANUAL.into(), |it| format!("did you mean `{it}`?"));
            return unknown(remedy).filter(|_| !is_builtin);
        };
        if name == "params" {
            return self.check_param(task, parts.next()?);
        }
        if name == "conn" {
            let field = parts.nth(1).filter(|it| !Connection::FIELDS.contains(it))?;
            return unknown(offer(field, Connection::FIELDS));
        }
        for field in parts {
            let members: Vec<_> = match value.downcast_object_ref::<Macro>() {
                Some(module) => module.members().collect(),
                None => value.downcast_object_ref::<Record>()?.members().collect(),
            };
            if !members.contains(&field) {
                return unknown(offer(field, members));
            }
            value = value.get_attr(field).ok()?;
        }
        None
    }

    fn check_param(&self, task: &Task, name: &str) -> Option<Problem> {
        let is_known = [&self.dag.params, &task.params].iter().any(|it| it.contains_key(name));
        let message = format!("`params` has no `{name}`, unless a trigger gives one");
        let problem =
            Problem::warning("unknown-name", message).suggest("give it a default in `params`");
        Some(problem).filter(|_| !is_known && !["get", "items", "keys", "values"].contains(&name))
    }
}

fn unknown_filters(compiled: &Compiled<'_>) -> Vec<Found> {
    let mut state = ENVIRONMENT.empty_state();
    let mut needs = compiled.needs.clone();
    needs.retain(|(kind, name, _)| !state.perform_test(kind, &[(*name).into()]).unwrap_or(false));
    let refuse = |(kind, name, line): (&str, &str, usize)| {
        let message = format!("a template uses the {kind} `{name}`, which is unknown");
        (line.saturating_sub(1), Problem::error("bad-template", message).suggest(MANUAL))
    };
    needs.into_iter().take(10).map(refuse).collect()
}

/// Whether a failure of the made-up run would be that of every run.
fn is_certain(error: &Error, names: &Names) -> bool {
    error.kind() != minijinja::ErrorKind::OutOfFuel && !names.reads.any_uncertain()
}

fn refuse(error: &Error, remedy: &str) -> Found {
    let problem = Problem::error("bad-template", format!("in a template, {}", describe(error)));
    (error.line().unwrap_or(1).saturating_sub(1), problem.suggest(remedy))
}

/// Tries a plain word and then other text, wherever a value from outside would go.
fn check_command(marked: &str) -> Option<Problem> {
    let refusal_of = |value| {
        let swap =
            |piece| if matches!(piece, Piece::Value(_)) { Piece::Value(value) } else { piece };
        shell::assemble(&Piece::split(marked).into_iter().map(swap).collect::<Vec<_>>()).err()
    };
    if let Some(refusal) = refusal_of("word") {
        return Some(Problem::error("unsafe-command", &refusal).suggest(refusal.remedy()));
    }
    let refusal = refusal_of("a;b")?;
    let message = format!("the task will fail if {refusal}, whereas Airflow would paste it in");
    Some(Problem::warning("differs", message).suggest(refusal.remedy()))
}
