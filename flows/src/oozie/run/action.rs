//! An action node: its tries, Oozie's two kinds of retry, and waiting for an operator.

use std::time::Duration;

use musher::{Failure, OnCancel};

use super::Job;
use super::calls::Decision;
use super::walk::Exit;
use crate::NodeState;
use crate::launch::{self, Logged, VANISHED};
use crate::oozie::actions::{ADDED, EMAIL, FILES, FileCommand, LAUNCH, REMOTE, Remote};
use crate::oozie::el::EL_ERROR;
use crate::oozie::outcome::{OVERRULED, Outcome, error, is_transient, needs_operator};
use crate::oozie::{ActionOutput, Element};
use crate::pipeline::count_failed_try;

const TRANSIENT_RETRIES: u32 = 3;
const TRANSIENT_DELAY: Duration = Duration::from_secs(10);
const DEFAULT_RETRY_MINUTES: u32 = 10;
const TIMEOUT_SECONDS: &str = "musher.action.timeout.seconds";

impl<'a> Job<'a> {
    pub(super) async fn act(&self, number: usize, body: &Element) -> Exit<'a> {
        let node = &self.definition.nodes[number];
        let earlier = self.start.plan.skipped.get(node.name);
        let outcome = match earlier {
            Some(outcome) => outcome.clone(),
            None => self.try_with_user_retries(number, body).await,
        };
        let (state, exit) = match &outcome {
            Err(failure) if failure.code() == Some(EL_ERROR) || self.calls.go_on().is_err() => {
                return Err(self.fail(number, failure));
            }
            Err(_) => (NodeState::Failed, "error"),
            Ok(_) => (NodeState::Succeeded, "ok"),
        };
        let message = outcome.as_ref().err().map(Failure::to_string);
        if message.is_some() {
            self.board.borrow_mut().last_error_node = Some(node.name.into());
        }
        self.board.borrow_mut().has_acted |= earlier.is_none();
        self.board.borrow_mut().outcomes.insert(number, outcome);
        self.show(number, if earlier.is_some() { NodeState::Skipped } else { state }, message);
        let next = node.exit(exit).unwrap_or_default();
        self.leave(number, next);
        Ok(next)
    }

    async fn try_with_user_retries(&self, number: usize, body: &Element) -> Outcome {
        let (node, rules) = (&self.definition.nodes[number], &self.pinned.rules);
        let attribute = |name| self.evaluate(number, node.element.attribute(name));
        let retries = whole_number("retry-max", &attribute("retry-max").await?)?.unwrap_or(0);
        let minutes = whole_number("retry-interval", &attribute("retry-interval").await?)?;
        let mut delay = Duration::from_secs(60) * minutes.unwrap_or(DEFAULT_RETRY_MINUTES);
        let grows = attribute("retry-policy").await?.eq_ignore_ascii_case("exponential");
        let mut retries = 0..retries.min(rules.retries_max);
        loop {
            self.notifier.node(node.name, "S:RUNNING");
            let failure = match self.patiently(number, || self.try_once(number, body)).await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            count_failed_try(&self.calls.ctx, &self.board.borrow().graph.name);
            let code = failure.code().unwrap_or_default();
            let qualifies = rules.retry_codes.iter().any(|it| it == "ALL" || it == code);
            if !qualifies || matches!(code, EL_ERROR | OVERRULED) || retries.next().is_none() {
                return Err(failure);
            }
            self.wait_to_retry(number, "S:USER_RETRY", &failure, delay).await?;
            delay = delay.saturating_mul(if grows { 2 } else { 1 });
        }
    }

    /// Repeats `work` through transient errors, and through those that an operator has to mend.
    pub(super) async fn patiently<T: Default, W: Future<Output = Result<T, Failure>>>(
        &self,
        number: usize,
        work: impl Fn() -> W,
    ) -> Result<T, Failure> {
        let kind = self.definition.nodes[number].type_name();
        let is_local =
            matches!(kind, "shell" | "java") && !self.pinned.rules.remotes.contains_key(kind);
        let mut retries = 0..TRANSIENT_RETRIES;
        loop {
            let failure = match work().await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            self.calls.go_on()?;
            let code = failure.code().unwrap_or_default();
            if code == VANISHED && is_local && retries.next().is_some() {
                continue;
            }
            if is_transient(code) && retries.next().is_some() {
                self.wait_to_retry(number, "S:START_RETRY", &failure, TRANSIENT_DELAY).await?;
            } else if code == VANISHED || is_transient(code) || needs_operator(code) {
                match self.hold(number, &failure).await? {
                    Decision::Retry => retries = 0..TRANSIENT_RETRIES,
                    Decision::Ok => return Ok(T::default()),
                    Decision::Error => return Err(error(OVERRULED, failure)),
                }
            } else {
                return Err(failure);
            }
        }
    }

    async fn wait_to_retry(
        &self,
        number: usize,
        status: &str,
        failure: &Failure,
        delay: Duration,
    ) -> Result<(), Failure> {
        self.calls.go_on()?;
        self.show(number, NodeState::Retrying, Some(failure.to_string()));
        self.board.borrow_mut().graph.nodes[number].until = Some(self.calls.ctx.now() + delay);
        self.notifier.node(self.definition.nodes[number].name, status);
        self.calls.sleep(delay).await?;
        self.show(number, NodeState::Running, None);
        Ok(())
    }

    async fn hold(&self, number: usize, failure: &Failure) -> Result<Decision, Failure> {
        let name = self.definition.nodes[number].name;
        let reason = self.board.borrow().secrets.mask(&format!(
            "`{name}` waits for an operator: resume the run to try it again, or complete the call \
             with \"ok\" or \"error\". The cause: {failure}"
        ));
        self.show(number, NodeState::Held, Some(reason.clone()));
        self.notifier.node(name, "S:START_MANUAL");
        self.notifier.job("SUSPENDED");
        // A stalled run starts no attempts, so these have to be out first.
        self.notifier.flush().await;
        let decision = self.calls.hold(reason).await?;
        self.notifier.job("RUNNING");
        self.show(number, NodeState::Running, None);
        Ok(decision)
    }

    async fn try_once(&self, number: usize, body: &Element) -> Outcome {
        let (action, rules) = (self.resolve(number, body).await?, &self.pinned.rules);
        let seconds =
            [&action.configuration, &self.pinned.properties].map(|it| it.get(TIMEOUT_SECONDS));
        let seconds = seconds.into_iter().flatten().next().map_or("", String::as_str);
        let limit =
            whole_number(TIMEOUT_SECONDS, seconds)?.map(|it| Duration::from_secs(it.into()));
        let kind = &*body.name;
        if let Some(runner) = rules.remotes.get(kind).cloned() {
            // A stop is only asked for: a runner that is down must not keep a killed job open.
            let policy = launch::policy().on_cancel(OnCancel::Try);
            return self.calls.call_under(policy, REMOTE, Remote { runner, action }, limit).await;
        }
        if rules.added_types.contains(kind) {
            return self.calls.call(ADDED, action, limit).await;
        }
        if kind == "sub-workflow" {
            return self.run_sub_workflow(number, action, limit).await;
        }
        if kind == "email" {
            return self.calls.call(EMAIL, action, limit).await;
        }
        let Logged { log, input: action } =
            Logged::new(&self.calls.ctx, &action.node.clone(), action);
        self.board.borrow_mut().graph.nodes[number].logs.push(log.clone());
        // Each is a call of its own, so that a crash repeats none that finished.
        for command in FileCommand::all_of(&action) {
            self.calls.call(FILES, Logged { log: log.clone(), input: command }, limit).await?;
        }
        match kind {
            "fs" => Ok(ActionOutput::default()),
            _ => self.calls.call(LAUNCH, Logged { log, input: action }, limit).await,
        }
    }
}

fn whole_number(name: &str, text: &str) -> Result<Option<u32>, Failure> {
    let refuse = |_| error(EL_ERROR, format!("`{name}` is `{text}`; make it a whole number"));
    (!text.is_empty()).then(|| text.parse().map_err(refuse)).transpose()
}
