//! Following transitions from the start to an end.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use musher::{Context, Either, Failure, select};

use super::{Job, failed};
use crate::NodeState;
use crate::oozie::definition::{Kind, START};
use crate::oozie::outcome::error;
use crate::oozie::{ActionOutput, KILLED};

/// The fork that a path belongs to, if any.
type Path = Option<Rc<Fork>>;

struct Fork {
    /// Its paths that have yet to reach the join.
    open: Cell<usize>,
    outer: Path,
}

/// Where a node leads, or how it ends the job.
pub(super) type Exit<'a> = Result<&'a str, Failure>;

/// A node runs once. Paths that reach it meanwhile wait for it, and later ones pass through.
enum Visit<'a> {
    Running(Vec<Path>),
    Left(&'a str),
}

impl<'a> Job<'a> {
    pub(super) async fn walk(self, ctx: &Context) -> Result<(), Failure> {
        self.notifier.job("RUNNING");
        let ending = self.follow_paths(ctx).await;
        let mut board = self.board.borrow_mut();
        for node in board.graph.nodes.iter_mut().filter(|node| node.started_at.is_some()) {
            if !node.state.is_final() {
                (node.state, node.ended_at) = (NodeState::Killed, Some(ctx.now()));
                self.notifier.node(&node.name, "S:KILLED");
            }
        }
        self.notifier.job(match &ending {
            Ok(()) => "SUCCEEDED",
            Err(failure) if failure.is_cancelled() || failure.code() == Some(KILLED) => "KILLED",
            Err(_) => "FAILED",
        });
        ending.map_err(|failure| match failure.code() {
            Some(code) => Failure::permanent(board.secrets.mask(failure.message())).with_code(code),
            None => failure,
        })
    }

    async fn follow_paths(&self, ctx: &Context) -> Result<(), Failure> {
        let mut arrivals = VecDeque::from([(START, None)]);
        let (mut visits, mut running) = (BTreeMap::new(), FuturesUnordered::new());
        let mut cancelled = pin!(ctx.cancelled());
        let ending = loop {
            let Some((name, path)) = arrivals.pop_front() else {
                match select(&mut cancelled, running.next()).await {
                    Either::Left(failure) | Either::Right(Some((_, Err(failure)))) => {
                        break Err(failure);
                    }
                    Either::Right(Some((number, Ok(next)))) => {
                        if let Some(Visit::Running(paths)) =
                            visits.insert(number, Visit::Left(next))
                        {
                            arrivals.extend(paths.into_iter().map(|path| (next, path)));
                        }
                    }
                    Either::Right(None) => {
                        break Err(failed("a join waits for a path that has ended"));
                    }
                }
                continue;
            };
            let Some(number) = self.definition.number(name) else {
                break Err(failed(format!("E0708: `{name}` is not a node")));
            };
            self.begin(number);
            match (self.definition.nodes[number].kind, visits.get_mut(&number)) {
                (Kind::End, _) => {
                    self.pass(number, "null");
                    break Ok(());
                }
                (Kind::Start | Kind::Fork | Kind::Join, _) => {
                    arrivals.extend(self.branch(number, path));
                }
                (_, Some(Visit::Running(paths))) => paths.push(path),
                (_, Some(Visit::Left(next))) => arrivals.push_back((*next, path)),
                (_, None) => {
                    visits.insert(number, Visit::Running(vec![path]));
                    running.push(async move { (number, self.visit(number).await) });
                }
            }
        };
        self.calls.stop();
        while running.next().await.is_some() {}
        ending
    }

    /// Where a path goes from a start, a fork or a join.
    fn branch(&self, number: usize, path: Path) -> Vec<(&'a str, Path)> {
        let node = &self.definition.nodes[number];
        let path = match (node.kind, path) {
            (Kind::Fork, outer) => {
                Some(Rc::new(Fork { open: node.transitions.len().into(), outer }))
            }
            (Kind::Join, Some(fork)) => {
                fork.open.update(|open| open.saturating_sub(1));
                if fork.open.get() > 0 {
                    return Vec::new();
                }
                fork.outer.clone()
            }
            (_, path) => path,
        };
        self.pass(number, if let [only] = node.transitions[..] { only.to } else { "*" });
        node.transitions.iter().map(|transition| (transition.to, path.clone())).collect()
    }

    async fn visit(&self, number: usize) -> Exit<'a> {
        self.calls.go_on()?;
        match self.definition.nodes[number].kind {
            Kind::Action(body) => self.act(number, body).await,
            Kind::Decision => self.decide(number).await,
            _ => Err(self.kill(number).await),
        }
    }

    async fn decide(&self, number: usize) -> Exit<'a> {
        let node = &self.definition.nodes[number];
        if let Some(next) = self.earlier_choice(number) {
            self.pass(number, next);
            return Ok(next);
        }
        let mut chosen = None;
        for case in node.transitions.iter().filter(|it| it.element.name == "case") {
            let value = self.patiently(number, || self.evaluate(number, &case.element.text)).await;
            if value.map_err(|failure| self.fail(number, &failure))? == "true" {
                chosen.get_or_insert(case.to);
            }
        }
        let next = chosen.or(node.exit("default")).unwrap_or_default();
        self.pass(number, next);
        Ok(next)
    }

    /// A rerun goes the way that the run before went, since the actions that it skips may have
    /// changed what the decision looked at. It chooses afresh once an action has run again, and
    /// where the choice was to give up.
    fn earlier_choice(&self, number: usize) -> Option<&'a str> {
        let node = &self.definition.nodes[number];
        let earlier = self.start.plan.decisions.get(node.name)?;
        let next = node.transitions.iter().find(|it| it.to == earlier)?.to;
        let gave_up =
            matches!(self.definition.nodes[self.definition.number(next)?].kind, Kind::Kill);
        (!gave_up && !self.board.borrow().has_acted).then_some(next)
    }

    async fn kill(&self, number: usize) -> Failure {
        let text = self.definition.nodes[number].element.text_of("message").unwrap_or_default();
        let (code, message) = match self.evaluate(number, text).await {
            Ok(message) => ("E0729", message),
            Err(failure) => ("E0756", format!("E0756: the kill message is in error: {failure}")),
        };
        self.board.borrow_mut().outcomes.insert(number, Err(error(code, &message)));
        self.show(number, NodeState::Killed, Some(message.clone()));
        self.notifier.node(self.definition.nodes[number].name, "T:null");
        error(KILLED, message)
    }

    fn begin(&self, number: usize) {
        let node = &mut self.board.borrow_mut().graph.nodes[number];
        if node.started_at.is_none() {
            (node.state, node.started_at) = (NodeState::Running, Some(self.calls.ctx.now()));
        }
    }

    /// Ends a control node.
    fn pass(&self, number: usize, next: &str) {
        self.board.borrow_mut().outcomes.insert(number, Ok(ActionOutput::default()));
        self.show(number, NodeState::Succeeded, None);
        self.leave(number, next);
    }

    pub(super) fn leave(&self, number: usize, next: &str) {
        self.board.borrow_mut().transitions.insert(number, next.into());
        self.notifier.node(self.definition.nodes[number].name, &format!("T:{next}"));
    }

    /// Fails the job at a node, without taking a transition.
    pub(super) fn fail(&self, number: usize, failure: &Failure) -> Failure {
        let name = self.definition.nodes[number].name;
        if self.calls.go_on().is_ok() {
            self.show(number, NodeState::Failed, Some(failure.message().into()));
            self.notifier.node(name, "S:FAILED");
        }
        failed(format!("{} at `{name}`: {failure}", failure.code().unwrap_or("error")))
    }

    pub(super) fn show(&self, number: usize, state: NodeState, message: Option<String>) {
        let node = &mut self.board.borrow_mut().graph.nodes[number];
        (node.state, node.message, node.until) = (state, message, None);
        node.ended_at = state.is_final().then(|| self.calls.ctx.now());
    }
}
