//! The connections of a console that a service has mounted.

use axum::Router;
use axum::http::Request;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, oneshot};

use crate::support::*;

/// Everything that the server sends before it closes the connection.
async fn read_all(mut stream: TcpStream) -> String {
    let mut answers = String::new();
    let reading = tokio::time::timeout(HOUR / 6, stream.read_to_string(&mut answers));
    reading.await.unwrap().unwrap();
    answers
}

async fn send(socket: &TcpListener, requests: &str) -> TcpStream {
    let mut stream = TcpStream::connect(socket.local_addr().unwrap()).await.unwrap();
    stream.write_all(requests.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn on_a_server_with_no_bounds_a_stranger_is_left_no_idle_connection() {
    const TOKEN: &str = "a-token-for-reading";
    let access = Access::new().token(Role::Reader, TOKEN).unwrap();
    let rig = Rig::new().configured(|it| it.access(access));
    let known = Request::get("/api/runs").header("authorization", format!("Bearer {TOKEN}"));
    assert_eq!(rig.send(known, "").await.headers.get("connection"), None);

    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut strangers = Vec::new();
    for (path, status) in [("healthz", 200), ("ui/", 200), ("api/runs", 401), ("none", 404)] {
        let request = format!("GET /admin/{path} HTTP/1.1\r\nHost: a\r\n\r\n");
        strangers.push((send(&socket, &request).await, status));
    }
    let app = Router::new().nest_service("/admin", rig.router.clone());
    tokio::spawn(axum::serve(socket, app).into_future());
    for (stream, status) in strangers {
        assert_mentions(read_all(stream).await, &[&format!("HTTP/1.1 {status}")]);
    }
}

#[tokio::test]
async fn within_bounds_a_connection_is_kept_and_the_callers_address_is_known() {
    let (rig, socket) = (Rig::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let requests = "GET /api/runs HTTP/1.1\r\nHost: elsewhere\r\n\r\n\
                    GET /api/runs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    let stream = send(&socket, requests).await;
    tokio::spawn(musher_console::serve(socket, rig.router.clone(), std::future::pending()));
    assert_mentions(read_all(stream).await, &["HTTP/1.1 403", "HTTP/1.1 200"]);
}

#[tokio::test]
async fn a_stop_closes_idle_connections_and_waits_for_requests_in_hand() {
    let [begun, allowed] = [(); 2].map(|()| Arc::new(Notify::new()));
    let notices = (begun.clone(), allowed.clone());
    let slow = move || async move {
        notices.0.notify_one();
        notices.1.notified().await;
        "finished"
    };
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let idle = send(&socket, "").await;
    let busy = send(&socket, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    let (stop, stopped) = oneshot::channel::<()>();
    let app = Router::new().route("/", get(slow));
    let serving = tokio::spawn(musher_console::serve(socket, app, async { _ = stopped.await }));
    begun.notified().await;
    drop(stop);
    assert_eq!(read_all(idle).await, "");
    assert!(!serving.is_finished());
    allowed.notify_one();
    assert_mentions(read_all(busy).await, &["finished"]);
    serving.await.unwrap();
}
