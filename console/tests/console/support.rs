//! An engine with a few workflows, and a way to call its console.

use std::net::SocketAddr;
pub(crate) use std::sync::Arc;
pub(crate) use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::ConnectInfo;
use axum::http::request::Builder as Head;
use axum::http::{HeaderMap, Request};
pub(crate) use musher::store::{MemoryStore, Store};
pub(crate) use musher::*;
pub(crate) use musher_console::{Access, Console, Role};
pub(crate) use serde_json::{Value, json};
use tower::ServiceExt;

/// Adds the signalled numbers to its input until one is 0.
pub(crate) const ADDER: Workflow<u128, u128> = Workflow::new("adder");
/// Calls [`CHARGE`].
pub(crate) const PAY: Workflow<u32, u32> = Workflow::new("pay");
pub(crate) const CHARGE: Activity<u32, u32> = Activity::new("charge");
pub(crate) const ADD: Signal<u128> = Signal::new("add");
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

async fn adder(ctx: Context, first: u128) -> Result<u128, Failure> {
    let total = ctx.state(first);
    total.on_query(Query::new("total"), |total, ()| *total);
    loop {
        match ctx.receive(ADD).await? {
            0 => return Ok(total.get()),
            more => total.change(|total| *total += more),
        }
    }
}

/// [`ADDER`] and [`PAY`], without the activity.
pub(crate) fn workflows() -> Builder {
    let builder = Engine::builder().workflow(ADDER, adder).declare_signal(ADD);
    builder.workflow(PAY, |ctx, cents| ctx.call(CHARGE, cents))
}

pub(crate) struct Rig {
    pub(crate) engine: Engine,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) router: Router,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) bytes: Vec<u8>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(workflows(), Arc::new(MemoryStore::new()))
    }

    pub(crate) fn with(code: Builder, store: Arc<dyn Store>) -> Self {
        let engine = code.open_store(store.clone()).unwrap();
        Self { router: local_console(&engine).router(), engine, store }
    }

    pub(crate) fn configured(mut self, configure: impl FnOnce(Console) -> Console) -> Self {
        self.router = configure(local_console(&self.engine)).router();
        self
    }

    /// Answers as soon as the head has come. The caller is on loopback unless `head` says not.
    pub(crate) async fn open(&self, head: Head, body: String) -> axum::response::Response {
        let mut request = head.body(Body::from(body)).unwrap();
        request.headers_mut().entry("host").or_insert("localhost:7433".parse().unwrap());
        request.extensions_mut().get_or_insert(from("127.0.0.1:50000"));
        self.router.clone().oneshot(request).await.unwrap()
    }

    pub(crate) async fn send(&self, head: Head, body: impl ToString) -> Reply {
        Reply::of(self.open(head, body.to_string()).await).await
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send(Request::get(path), "").await
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send(post(path), body).await
    }

    /// Waits until the run's history has an event that is `wanted`.
    pub(crate) async fn until(&self, id: &str, wanted: impl Fn(&EventKind) -> bool) {
        let mut events = self.engine.by_id(id).events();
        while !wanted(&events.recv().await.unwrap().expect("the run has ended").kind) {}
    }
}

pub(crate) fn local_console(engine: &Engine) -> Console {
    Console::new(engine.client()).access(Access::loopback())
}

pub(crate) fn post(path: &str) -> Head {
    Request::post(path).header("content-type", "application/json")
}

pub(crate) fn from(address: &str) -> ConnectInfo<SocketAddr> {
    ConnectInfo(address.parse().unwrap())
}

impl Reply {
    pub(crate) async fn of(response: axum::response::Response) -> Self {
        let (head, body) = response.into_parts();
        let bytes = to_bytes(body, usize::MAX).await.unwrap().into();
        Self { status: head.status.as_u16(), headers: head.headers, bytes }
    }

    pub(crate) fn text(&self) -> &str {
        std::str::from_utf8(&self.bytes).unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.bytes).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, detail: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_mentions(self.text(), &[detail]);
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from {text}");
    }
}
