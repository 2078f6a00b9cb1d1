//! The `sub-workflow` action.

use std::time::Duration;

use musher::{Child, Reuse};

use super::notify::{JOB_URL, PARENT_ID};
use super::{Job, SUB_WORKFLOW, Start};
use crate::oozie::definition::{APPLICATION_PATH, LIBRARY_PATH};
use crate::oozie::load::Load;
use crate::oozie::outcome::{Outcome, error};
use crate::oozie::{Action, ActionOutput, Properties, id};

const OUTERMOST_ID: &str = "oozie.wf.superparent.id";
const DEPTH: &str = "oozie.action.subworkflow.depth";
const INHERITS_LIBRARIES: &str = "oozie.wf.subworkflow.classpath.inheritance";
const DEPTH_MAX: u32 = 50;
/// Leaves room in an id for one more node's name.
const READABLE_ID_BYTES_MAX: usize = 800;

impl Job<'_> {
    pub(super) async fn run_sub_workflow(
        &self,
        number: usize,
        action: Action,
        limit: Option<Duration>,
    ) -> Outcome {
        if self.start.depth == DEPTH_MAX {
            return Err(error("SUBWF001", format!("sub-workflows nest over {DEPTH_MAX} deep")));
        }
        let ctx = &self.calls.ctx;
        let id = Some(format!("{}@{}", ctx.id(), action.node));
        let id = id.filter(|id| id.len() <= READABLE_ID_BYTES_MAX).unwrap_or_else(|| ctx.uuid());
        self.calls.go_on()?;
        let child = ctx.child(SUB_WORKFLOW, self.start_of_child(action)).id(&*id);
        let child = child.reuse(Reuse::IfFinished).start().await?;
        self.board.borrow_mut().graph.nodes[number].child = Some(id.clone());
        self.calls.finish(child, Child::cancel, limit).await.map_err(|failure| {
            let code = failure.code().unwrap_or(crate::oozie::KILLED);
            error(code, format!("the sub-workflow `{id}` did not succeed: {failure}"))
        })?;
        Ok(ActionOutput { external_id: Some(id), ..ActionOutput::default() })
    }

    /// What `wf:id()` gives in the sub-workflow of a node.
    pub(super) fn id_of_child(&self, node: &str) -> String {
        id::of_run(&format!("{}@{node}", self.id()))
    }

    fn start_of_child(&self, action: Action) -> Start {
        let written = action.body.text_of("app-path").unwrap_or_default();
        let (path, deployed_at) = (action.locate(written), written.to_owned());
        let (mut properties, globals) = match action.body.child("propagate-configuration") {
            Some(_) => (self.pinned.properties.clone(), self.start.globals.clone()),
            None => (Properties::new(), Vec::new()),
        };
        let mut plan = self.start.plan.children.get(&action.node).cloned().unwrap_or_default();
        if self.is_first_edition() {
            properties.extend(action.configuration);
        } else {
            properties.extend(self.always_inherited());
            properties.extend(action.configuration);
            self.introduce_to(&mut properties);
            plan.job_id = Some(self.id_of_child(&action.node));
        }
        properties.insert("user.name".into(), action.user);
        properties.insert(APPLICATION_PATH.into(), deployed_at);
        Start {
            load: Load::SubWorkflow { path, properties, rules: self.pinned.rules.clone() },
            plan,
            globals,
            depth: self.start.depth + 1,
            resumes: None,
        }
    }

    /// Oozie hands these down even without `<propagate-configuration>`.
    fn always_inherited(&self) -> Properties {
        let mut inherited = self.pinned.properties.clone();
        inherited.retain(|name, _| name.starts_with("oozie.") || name == "group.name");
        inherited
    }

    /// Sets what Oozie tells a sub-workflow of its parent.
    fn introduce_to(&self, child: &mut Properties) {
        let outermost = self.pinned.properties.get(OUTERMOST_ID).cloned();
        child.insert(PARENT_ID.into(), self.id());
        child.insert(OUTERMOST_ID.into(), outermost.unwrap_or_else(|| self.id()));
        child.insert(DEPTH.into(), (self.start.depth + 1).to_string());
        // Its end is not the job's, and must not be taken for it.
        child.remove(JOB_URL);
        if child.get(INHERITS_LIBRARIES).is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            let own = self.pinned.file.parent().join("lib").to_string();
            let folders: Vec<_> = child.remove(LIBRARY_PATH).into_iter().chain([own]).collect();
            child.insert(LIBRARY_PATH.into(), folders.join(","));
        }
    }
}
