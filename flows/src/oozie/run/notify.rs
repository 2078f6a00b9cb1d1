//! Calling a job's notification URLs, without holding up its nodes.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures_channel::oneshot;
use futures_util::StreamExt;
use futures_util::future::join;
use musher::{Context, Failure, Retry};

use super::Naming;
use super::board::Board;
use crate::oozie::Properties;
use crate::oozie::actions::NOTIFY;
use crate::oozie::load::Edition;
use crate::{Node, NodeState};

pub(super) const JOB_URL: &str = "oozie.wf.workflow.notification.url";
const NODE_URL: &str = "oozie.wf.action.notification.url";
const ACTION_URL: &str = "oozie.coord.action.notification.url";
pub(in crate::oozie) const PARENT_ID: &str = "oozie.wf.parent.id";

/// After the first try, over about three minutes.
const RETRIES: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_secs(2);
const DELAY_FACTOR: f64 = 4.0;

pub(super) struct Notifier {
    ctx: Context,
    naming: Naming,
    job_url: Option<String>,
    node_url: Option<String>,
    queue: UnboundedSender<Item>,
}

enum Item {
    Url(String),
    /// It is answered when its turn comes.
    Marker(oneshot::Sender<()>),
}

/// The notifications that have not got through.
#[derive(Default)]
pub(super) struct Deliveries {
    /// A failure for each that is still being tried.
    retried: Vec<Failure>,
    /// That of the last to be given up.
    lost: Option<Failure>,
}

impl Deliveries {
    /// They are shown as a node, since they keep the run open after its last one.
    pub(super) fn node(&self) -> Option<Node> {
        let (state, message) = match self.retried.first() {
            Some(failure) => {
                (NodeState::Retrying, format!("trying again for about three minutes: {failure}"))
            }
            None => (NodeState::Failed, self.lost.as_ref()?.to_string()),
        };
        let (name, kind) = (":notification:".into(), "notification".into());
        Some(Node { name, kind, state, message: Some(message), ..Node::default() })
    }
}

impl Notifier {
    /// Also gives the deliveries, which end once the notifier is dropped and all have been made.
    pub(super) fn new(
        ctx: &Context,
        properties: &Properties,
        naming: Naming,
        board: Rc<RefCell<Board>>,
    ) -> (Self, impl Future + use<>) {
        let named = properties.get(PARENT_ID).filter(|_| naming.edition != Edition::First);
        let parent = named.cloned().or_else(|| ctx.parent_id()).unwrap_or_default();
        let url = |name| Some(fill(properties.get(name)?, "$parentId", &parent));
        let (job_url, node_url) = (url(JOB_URL), url(NODE_URL));
        let (queue, items) = mpsc::unbounded();
        let notifier = Self { ctx: ctx.clone(), naming, job_url, node_url, queue };
        (notifier, deliver(ctx.shielded(), items, board))
    }

    /// Like [`new`](Self::new), with a coordinator's action in the job's place.
    pub(super) fn of_action(
        ctx: &Context,
        properties: &Properties,
        action_id: &str,
        board: Rc<RefCell<Board>>,
    ) -> (Self, impl Future + use<>) {
        let naming = Naming { edition: Edition::Second, given: None };
        let (notifier, deliveries) = Self::new(ctx, &Properties::new(), naming, board);
        let job_url = properties.get(ACTION_URL).map(|url| fill(url, "$actionId", action_id));
        (Self { job_url, ..notifier }, deliveries)
    }

    pub(super) fn job(&self, status: &str) {
        self.send(self.job_url.clone(), status);
    }

    pub(super) fn node(&self, name: &str, status: &str) {
        self.send(self.node_url.as_ref().map(|url| fill(url, "$nodeName", name)), status);
    }

    /// Waits until all so far have had their first try.
    pub(super) async fn flush(&self) {
        let (marker, reached) = oneshot::channel();
        _ = self.queue.unbounded_send(Item::Marker(marker));
        _ = reached.await;
    }

    fn send(&self, url: Option<String>, status: &str) {
        let id = self.naming.id(&self.ctx);
        let url = url.map(|url| fill(&url, "$jobId", &id).replace("$status", status));
        _ = url.map(|url| self.queue.unbounded_send(Item::Url(url)));
    }
}

/// First tries are made in order. One that fails is tried again beside the later ones.
async fn deliver(ctx: Context, mut items: UnboundedReceiver<Item>, board: Rc<RefCell<Board>>) {
    let (again, refused) = mpsc::unbounded();
    let (ctx, board) = (&ctx, &board);
    let first_tries = async move {
        while let Some(item) = items.next().await {
            let url = match item {
                Item::Url(url) => url,
                Item::Marker(marker) => {
                    _ = marker.send(());
                    continue;
                }
            };
            let call = ctx.call(NOTIFY, url.clone()).policy(crate::launch::policy());
            match call.await {
                Ok(()) => {}
                Err(failure) if failure.is_permanent() => {
                    board.borrow_mut().deliveries.lost = Some(failure);
                }
                Err(failure) => {
                    board.borrow_mut().deliveries.retried.push(failure);
                    _ = again.unbounded_send(url);
                }
            }
        }
    };
    let retries = refused.for_each_concurrent(None, |url| async move {
        let retry = Retry::attempts(RETRIES).first_delay(FIRST_DELAY).factor(DELAY_FACTOR);
        let outcome = ctx.call(NOTIFY, url).retry(retry).await;
        let deliveries = &mut board.borrow_mut().deliveries;
        deliveries.retried.pop();
        deliveries.lost = outcome.err().or(deliveries.lost.take());
    });
    join(first_tries, retries).await;
}

fn fill(url: &str, variable: &str, value: &str) -> String {
    let encoded: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    url.replace(variable, &encoded.replace('+', "%20"))
}
