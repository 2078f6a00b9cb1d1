//! Who gets in.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use axum::http::Request;
use musher_console::{Announcement, Listener};

use crate::support::*;

const OPERATOR: &str = "an-operator's-token";
const READER: &str = "a-token-for-reading";

fn with_tokens() -> Rig {
    let access = Access::loopback().token(Role::Operator, OPERATOR).unwrap();
    Rig::new().configured(|it| it.access(access.token(Role::Reader, READER).unwrap()))
}

fn start() -> Value {
    json!({ "workflow": "adder", "id": "a", "input": 1 })
}

async fn list_with(rig: &Rig, token: &str) -> Reply {
    rig.send(Request::get("/api/runs").header("authorization", format!("Bearer {token}")), "").await
}

fn token_in(link: &str) -> &str {
    link.split_once("/ui/#token=").unwrap().1
}

#[tokio::test]
async fn a_console_is_closed_until_its_service_says_who_gets_in() {
    let mut rig = Rig::new();
    rig.router = Console::new(rig.engine.client()).router();
    for reply in [
        rig.get("/api/runs").await,
        rig.get("/metrics").await,
        rig.post("/api/backup", "").await,
        rig.send(post("/api/run/start").extension(Role::Operator), start()).await,
        list_with(&rig, "").await,
    ] {
        reply.assert_refused(403, "`Console::access`");
    }
    assert_eq!(rig.get("/healthz").await.status, 200);
}

#[tokio::test]
async fn an_announcement_admits_commands_whatever_the_access_and_whenever_it_is_set() {
    let folder = tempfile::tempdir().unwrap();
    let announce = |console: Console| console.announce(&folder, "http://127.0.0.1:1").unwrap();
    let rig = Rig::new().configured(|it| announce(it).access(Access::new()));
    list_with(&rig, &Announcement::all_in(folder.path())[0].token).await.ok();
    rig.get("/api/runs").await.assert_refused(403, "closed");
}

#[tokio::test]
async fn a_generated_token_is_needed_on_loopback_and_may_come_before_the_store() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("data");
    let access = Access::generated(&folder).unwrap();
    let link = access.link("http://127.0.0.1:3000/admin/");
    let kept = fs::read_to_string(folder.join("console.token")).unwrap();
    assert_eq!(link, format!("http://127.0.0.1:3000/admin/ui/#token={}", kept.trim()));
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let store = Arc::new(store::SledStore::open(&folder).unwrap());
    let rig = Rig::with(workflows(), store).configured(|it| it.access(access));
    rig.get("/api/runs").await.assert_refused(401, "console.token");
    assert_eq!(list_with(&rig, token_in(&link)).await.headers["musher-role"], "operator");
}

#[test]
fn a_generated_token_is_kept_unless_it_is_garbled_or_anyone_could_read_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("console.token");
    let generate = || token_in(&Access::generated(&folder).unwrap().link("")).to_owned();
    let first = generate();
    assert_eq!(generate(), first);
    fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_ne!(generate(), first);
    for garbled in [&[][..], &[0; 33], &[255; 33]] {
        fs::write(&file, garbled).unwrap();
        assert_eq!(generate().len(), 32);
    }
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_database_given_for_a_folder_is_refused_without_its_password() {
    let (rig, url) = (Rig::new(), "postgres://me:tiger@db/shop");
    let announced = Console::new(rig.engine.client()).announce(url, "http://127.0.0.1:1");
    for error in [announced.unwrap_err(), Access::generated(url).unwrap_err()] {
        assert_mentions(&error, &["a folder was expected"]);
        assert!(!format!("{error} {error:?}").contains("tiger"));
    }
}

#[test]
fn a_listener_with_no_folder_generates_a_token_for_each_start() {
    let rig = Rig::new();
    let serve = || Listener::bind("127.0.0.1:0").unwrap().serve(Console::new(rig.engine.client()));
    let (first, second) = (serve().unwrap(), serve().unwrap());
    assert_ne!(token_in(first.link()), token_in(second.link()));
    assert!(!format!("{first:?}").contains(token_in(first.link())));
}

#[tokio::test]
async fn on_loopback_only_direct_local_callers_get_in() {
    let rig = Rig::new();
    let list = || Request::get("/api/runs");
    rig.send(list(), "").await.ok();
    rig.send(list().header("host", "[::1]:7433").extension(from("[::1]:1")), "").await.ok();
    for head in [
        list().extension(from("192.0.2.1:1")),
        list().header("host", "rebound.example:7433"),
        list().header("host", "localhost.example"),
        list().header("x-forwarded-for", "192.0.2.1"),
    ] {
        rig.send(head, "").await.assert_refused(403, "give it a token");
    }
}

#[tokio::test]
async fn a_page_on_another_site_can_neither_read_nor_steer() {
    let rig = Rig::new();
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:8000"),
        ("origin", "null"),
    ] {
        let read = rig.send(Request::get("/api/runs").header(name, value), "").await;
        read.assert_refused(403, "other sites");
        let steered = rig.send(post("/api/run/start").header(name, value), start()).await;
        steered.assert_refused(403, "other sites");
    }
    let form = Request::post("/api/run/start").header("content-type", "text/plain");
    rig.send(form, start()).await.assert_refused(415, "Content-Type");
    assert_eq!(rig.get("/api/runs").await.ok()["runs"], json!([]));
}

#[tokio::test]
async fn every_described_route_asks_for_the_role_that_it_says() {
    let rig = with_tokens();
    let description = rig.get("/api/openapi.json").await.ok();
    let mut open = Vec::new();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        let Some(role) = operation["security"][0]["token"][0].as_str() else {
            open.push(path.as_str());
            continue;
        };
        let status = async |token: Option<&str>| {
            let mut head = post(path).method(&*method.to_uppercase());
            if let Some(token) = token {
                head = head.header("authorization", format!("Bearer {token}"));
            }
            rig.open(head, "{}".into()).await.status().as_u16()
        };
        assert_eq!([status(None).await, status(Some("wrong")).await], [401; 2], "{path}");
        assert_eq!(status(Some(READER)).await == 403, role == "operator", "{path}");
        assert!(![401, 403].contains(&status(Some(OPERATOR)).await), "{path}");
        let only_looks = method == "get" || path.ends_with("/query") || path.ends_with("/dry-run");
        assert_eq!(role == "reader", only_looks, "{path}");
    }
    open.sort_unstable();
    assert_eq!(
        open,
        ["/api/callbacks/{token}/complete", "/api/callbacks/{token}/fail", "/healthz"]
    );
}

#[tokio::test]
async fn the_host_can_give_the_role() {
    let rig = Rig::new().configured(|it| it.access(Access::host()));
    let head = || post("/api/run/start");
    rig.send(head(), start()).await.assert_refused(403, "no role");
    rig.send(head().extension(Role::Reader), start()).await.assert_refused(403, "only read");
    rig.send(head().extension(Role::Operator), start()).await.ok();
}

#[test]
fn other_addresses_and_weak_tokens_are_refused() {
    let everywhere = "0.0.0.0:7433".parse().unwrap();
    for access in [Access::new(), Access::loopback()] {
        assert_mentions(access.check_address(everywhere).unwrap_err(), &["no token"]);
    }
    let access = Access::loopback().token(Role::Operator, OPERATOR).unwrap();
    access.check_address(everywhere).unwrap();
    assert_mentions(access.clone().token(Role::Reader, "short").unwrap_err(), &["16"]);
    assert_mentions(access.token(Role::Reader, OPERATOR).unwrap_err(), &["both roles"]);
}

#[test]
fn an_announcement_lasts_as_long_as_its_server() {
    let (rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
    let listener = Listener::bind("127.0.0.1:0").unwrap().announce(&folder);
    let url = listener.url();
    let server = listener.serve(Console::new(rig.engine.client())).unwrap();
    assert_eq!(Announcement::all_in(folder.path())[0].url, url);
    drop(server);
    assert!(Announcement::all_in(folder.path()).is_empty());
}

const BUILTIN: Workflow<Value, ()> = Workflow::new("musher.example");

async fn with_a_builtin_run(input: Value) -> Rig {
    let code = workflows().workflow(BUILTIN, async |ctx, _| ctx.receive(ADD).await.map(drop));
    let rig = Rig::with(code, Arc::new(MemoryStore::new()));
    rig.engine.start(BUILTIN, "installed", input).await.unwrap();
    rig
}

#[tokio::test]
async fn no_callers_value_reaches_a_workflow_that_runs_commands() {
    let rig = with_a_builtin_run(Value::Null).await;
    assert_eq!(rig.get("/api/about").await.ok()["workflows"], json!(["adder", "pay"]));
    for (action, request) in [
        ("start", json!({ "workflow": "musher.example", "id": "new" })),
        ("start", json!({ "workflow": "oozie", "id": "new", "signal": { "name": "oozie.rerun" } })),
        ("signal", json!({ "id": "installed", "name": "add", "value": 1 })),
        ("update", json!({ "id": "installed", "name": "add" })),
        ("complete", json!({ "id": "installed", "op": 0 })),
        ("fork", json!({ "id": "installed", "new_id": "copy", "before": 1 })),
    ] {
        let reply = rig.post(&format!("/api/run/{action}"), request).await;
        reply.assert_refused(403, "takes no values");
    }
    rig.post("/api/run/pause", json!({ "id": "installed" })).await.ok();
}

#[cfg(feature = "flows")]
#[tokio::test]
async fn the_passwords_of_such_a_run_are_masked() {
    let rig = with_a_builtin_run(json!({ "db.password": "tiger", "note": "use tiger" })).await;
    for path in ["/api/run", "/api/run/events"] {
        let answer = rig.get(&format!("{path}?id=installed")).await.ok().to_string();
        assert!(answer.contains("use ****") && !answer.contains("tiger"), "{answer}");
    }
}
