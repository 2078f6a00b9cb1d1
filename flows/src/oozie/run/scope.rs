//! Evaluating expressions within a job.

use std::collections::BTreeMap;

use musher::{Failure, Timestamp};

use super::Job;
use crate::oozie::actions::{ASK, Question};
use crate::oozie::definition::application_path;
use crate::oozie::el::{self, EL_ERROR, Halt, Scope, Value};
use crate::oozie::outcome::{Outcome, error, is_transient};
use crate::oozie::{Element, Properties};

/// The job, with what activities have found out for one text.
struct Informed<'a> {
    job: &'a Job<'a>,
    /// The node that the text is in.
    number: usize,
    answers: BTreeMap<(String, Vec<String>), Value>,
}

impl Job<'_> {
    pub(super) async fn evaluate(&self, number: usize, text: &str) -> Result<String, Failure> {
        let mut scope = Informed { job: self, number, answers: BTreeMap::new() };
        loop {
            let (function, arguments) = match el::evaluate(text, &scope) {
                Ok(value) => return Ok(value.trim_ascii().into()),
                Err(Halt::Error(message)) => return Err(error(EL_ERROR, message)),
                Err(Halt::Needs(function, arguments)) => (function, arguments),
            };
            let question = Question {
                function: function.clone(),
                arguments: arguments.clone(),
                name_node: self.global_name_node(),
                setup: self.pinned.rules.setup.clone(),
            };
            let answer = self.calls.call(ASK, question, None).await.map_err(|failure| {
                let passes = failure.code().is_some_and(is_transient);
                if passes { failure } else { error(EL_ERROR, format!("`{function}`: {failure}")) }
            })?;
            scope.answers.insert((function, arguments), answer);
        }
    }

    /// Evaluates every value in an element.
    pub(super) async fn fill_in(
        &self,
        number: usize,
        element: &mut Element,
    ) -> Result<(), Failure> {
        let mut unfilled = vec![element];
        while let Some(Element { name, attributes, text, children, .. }) = unfilled.pop() {
            for value in attributes.values_mut().chain([text]).filter(|it| it.contains("${")) {
                *value = match self.evaluate(number, value).await {
                    // What a cluster would supply is not demanded.
                    Err(_)
                        if matches!(&**name, "job-tracker" | "resource-manager" | "name-node") =>
                    {
                        String::new()
                    }
                    value => value?,
                };
            }
            children.retain(|child| child.name != "launcher" && child.name != "description");
            unfilled.extend(children.iter_mut().rev());
        }
        Ok(())
    }

    fn global_name_node(&self) -> Option<String> {
        let text = self.start.globals.iter().rev().find_map(|it| it.text_of("name-node"))?;
        el::evaluate(text, &self.pinned.properties).ok()
    }
}

impl Scope for Informed<'_> {
    fn properties(&self) -> &Properties {
        &self.job.pinned.properties
    }

    fn call(&self, function: &str, arguments: Vec<String>) -> Result<Value, Halt> {
        let (job, board) = (self.job, self.job.board.borrow());
        let node = arguments.first().and_then(|name| job.definition.number(name));
        let outcome = node.and_then(|node| board.outcomes.get(&node));
        let output = outcome.and_then(|outcome| outcome.as_ref().ok());
        let failure = outcome.and_then(|outcome| outcome.as_ref().err());
        if job.is_first_edition()
            && let Some(value) = self.in_first_edition(function, outcome)
        {
            return Ok(value);
        }
        let ended = node.zip(outcome);
        let text = |text: Option<String>| Value::from(text.as_deref());
        Ok(match function {
            "timestamp" => Value::Text(to_the_minute(job.calls.ctx.now())),
            "wf:id" => Value::Text(job.id()),
            "wf:name" => Value::Text(board.graph.name.clone()),
            "wf:appPath" => {
                let pinned = job.pinned;
                Value::Text(application_path(&pinned.file, pinned.names_file, &pinned.properties))
            }
            "wf:run" => Value::Integer(job.start.plan.number.into()),
            "wf:lastErrorNode" => board.last_error_node.as_deref().into(),
            "wf:errorMessage" => failure.map(Failure::message).into(),
            "wf:errorCode" => failure.and_then(Failure::code).into(),
            "wf:transition" => node.and_then(|it| Some(&**board.transitions.get(&it)?)).into(),
            "wf:actionExternalId" => text(ended.map(|(node, it)| job.external_id(node, it))),
            "wf:actionExternalStatus" => {
                text(ended.map(|(node, it)| job.external_status(node, it)))
            }
            "wf:actionTrackerUri" => text(ended.and_then(|(node, _)| job.tracker_uri(node))),
            "wf:callback" => text(self.callback(&arguments.concat())),
            "wf:actionData" => {
                let data = output.iter().flat_map(|output| output.data.clone());
                Value::Map(data.map(|(name, value)| (name, Value::Text(value))).collect())
            }
            "hadoop:counters" => {
                let counters = node.zip(output).and_then(|(node, it)| job.counters(node, it));
                counters.ok_or_else(|| format!("`{}` has left no counters", arguments.concat()))?
            }
            "wf:conf" | "wf:user" | "wf:group" => self.properties().call(function, arguments)?,
            _ if crate::oozie::el::is_for_coordinators(function) => {
                return Err(format!("there is no function `{function}` in a workflow").into());
            }
            _ => {
                let call = (function.into(), arguments);
                self.answers.get(&call).cloned().ok_or(Halt::Needs(call.0, call.1))?
            }
        })
    }
}

impl Informed<'_> {
    /// The status stays as it is, since it is often a marker for the caller to replace.
    fn callback(&self, status: &str) -> Option<String> {
        let console = self.job.pinned.console_url.as_deref()?.trim_end_matches('/');
        let (id, node) = (self.job.id(), self.job.definition.nodes[self.number].name);
        Some(format!("{console}/api/callbacks/oozie?id={id}@{node}&status={status}"))
    }

    /// The functions whose answers have changed since, as they were.
    fn in_first_edition(&self, function: &str, outcome: Option<&Outcome>) -> Option<Value> {
        Some(match function {
            "wf:appPath" => {
                Value::Text(application_path(&self.job.pinned.file, false, &Properties::new()))
            }
            "wf:actionExternalId" => {
                outcome.and_then(|it| it.as_ref().ok()?.external_id.as_deref()).into()
            }
            "wf:actionExternalStatus" => {
                outcome.map(|it| if it.is_ok() { "SUCCEEDED" } else { "FAILED/KILLED" }).into()
            }
            "wf:actionTrackerUri" | "wf:callback" => Value::Null,
            _ => return None,
        })
    }
}

fn to_the_minute(time: Timestamp) -> String {
    format!("{:.16}Z", time.to_string())
}
