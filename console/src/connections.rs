//! Taking connections, within bounds that `axum::serve` does not set.
//!
//! Anyone who can reach the port can connect, token or none. Unbounded, they could use up the file
//! descriptors that the store needs too.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::Request;
use futures_util::future::{Either, select};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy)]
struct Bounds {
    connections: usize,
    /// For each request's head, so it ends an idle connection too.
    patience: Duration,
}

/// Room for every request, callback and stream, within the usual limit of 1,024 open files.
const BOUNDS: Bounds = Bounds { connections: 640, patience: Duration::from_secs(30) };

/// Marks a request that came on a connection within these bounds.
#[derive(Clone, Copy)]
pub(crate) struct Bounded;

/// Serves a service's router over HTTP/1, in place of `axum::serve`, which bounds nothing.
///
/// It has at most 640 connections, and closes one that is idle, or takes over a request's head, for
/// 30 seconds. Further callers wait in the system's queue. Handlers can extract
/// `ConnectInfo<SocketAddr>`.
///
/// Once `stop` is ready it takes no more connections, and returns when the requests in hand are
/// answered. Have `stop` call [`Console::end_streams`](crate::Console::end_streams).
pub async fn serve(socket: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    serve_within(BOUNDS, socket, router, stop).await;
}

async fn serve_within(
    bounds: Bounds,
    mut socket: TcpListener,
    router: Router,
    stop: impl Future<Output = ()>,
) {
    let (stopper, stopped) = watch::channel(());
    let mut connections = JoinSet::new();
    let accept_all = async {
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= bounds.connections {
                connections.join_next().await;
            }
            // Unlike the socket's own, this one waits out errors.
            let (stream, peer) = axum::serve::Listener::accept(&mut socket).await;
            connections.spawn(converse(stream, peer, router.clone(), bounds, stopped.clone()));
        }
    };
    select(pin!(stop), pin!(accept_all)).await;
    drop((socket, stopper));
    while connections.join_next().await.is_some() {}
}

/// Answers requests until the caller leaves, or the sender of `stopped` is dropped.
async fn converse(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    bounds: Bounds,
    mut stopped: watch::Receiver<()>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        request.extensions_mut().insert(Bounded);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(bounds.patience)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let outcome = match select(pin!(connection), pin!(stopped.changed())).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((_, mut connection)) => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, %peer, "a connection to the console has ended");
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_caller_past_the_bound_is_served_once_a_slow_head_has_timed_out() {
        let bounds = Bounds { connections: 1, patience: Duration::from_millis(500) };
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let began = Instant::now();
        let mut slow = TcpStream::connect(address).await.unwrap();
        slow.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let mut next = TcpStream::connect(address).await.unwrap();
        next.write_all(b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n").await.unwrap();
        tokio::spawn(serve_within(bounds, socket, Router::new(), std::future::pending()));

        let mut answer = String::new();
        let reading = next.read_to_string(&mut answer);
        tokio::time::timeout(Duration::from_secs(20), reading).await.unwrap().unwrap();
        assert!(answer.starts_with("HTTP/1.1 404"), "{answer}");
        assert!(began.elapsed() >= bounds.patience);
    }
}
