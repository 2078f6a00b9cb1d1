//! Notifications and remote runners, against a server on loopback.

use musher_flows::oozie::ActionOutput;
use serde_json::{Value, json};

use super::*;
use crate::server::{Seen, serve};

fn lines(seen: &Seen, prefix: &str) -> Vec<String> {
    let seen = seen.lock().unwrap();
    seen.iter().filter_map(|(line, _)| line.strip_prefix(prefix)).map(Into::into).collect()
}

#[test]
fn notifications_come_in_order_and_outlast_refusals_and_a_crash() {
    let mut refusals = 0..2;
    let (url, seen) =
        serve(move |line| match line.contains("SUCCEEDED") && refusals.next().is_some() {
            true => (500, Value::Null),
            false => (200, Value::Null),
        });
    let app = App::new(&action("a", "fs", "", "end"));
    let job = app
        .job()
        .property("oozie.wf.workflow.notification.url", format!("{url}/$jobId/$status"))
        .property("oozie.wf.action.notification.url", format!("{url}/$jobId/$nodeName/$status"));
    let test = app.test();
    test.start(WORKFLOW, "job", job).wait().unwrap();
    test.advance(std::time::Duration::from_secs(1)).unwrap();
    test.crash().unwrap();
    assert_eq!(ending(&test), "succeeded");
    let start = ["RUNNING", "%3Astart%3A/T:a", "a/S:RUNNING", "a/T:end", "end/T:null"];
    assert_eq!(lines(&seen, "GET /job/"), [&start[..], &["SUCCEEDED"; 3]].concat());
}

/// A job whose `hive` action goes to a runner that gives these answers to polls, then `running`.
fn remote(polls: Vec<(u16, Value)>) -> (App, TestEngine, Seen) {
    let mut polls = polls.into_iter();
    let (url, seen) = serve(move |line| {
        let answer = line.starts_with("GET").then(|| polls.next()).flatten();
        answer.unwrap_or((200, json!({"status": "running"})))
    });
    let nodes = action("a", "hive", "<query>select '${wf:user()}'</query>", "k");
    let mut app = App::new(&(nodes + &kill("k", "${wf:actionData('a').rows}")));
    app.settings.remotes.insert("hive".into(), url);
    app.settings.console_url = Some("http://console".into());
    let test = app.test();
    test.start(WORKFLOW, "job", app.job()).wait().unwrap();
    test.advance(std::time::Duration::from_secs(1)).unwrap();
    (app, test, seen)
}

#[test]
fn a_poll_covers_a_lost_callback_and_a_restart_submits_nothing() {
    let done = json!({"status": "succeeded", "data": {"rows": "7"}});
    let (_app, test, seen) = remote(vec![(503, Value::Null), (200, done)]);
    test.crash().unwrap();
    assert_eq!((&*ending(&test), lines(&seen, "PUT").len()), ("killed: 7", 1));
}

#[test]
fn a_callback_settles_the_action() {
    let (_app, test, seen) = remote(vec![]);
    let request: Value = serde_json::from_str(&seen.lock().unwrap()[0].1).unwrap();
    assert_eq!(request["action"]["children"][0], json!({"name": "query", "text": "select 'ann'"}));
    let token = request["callback"]["complete"].as_str().unwrap().split('/').nth(5).unwrap();
    let output: ActionOutput = serde_json::from_value(json!({"data": {"rows": "8"}})).unwrap();
    assert_eq!(
        test.complete(&token.parse().unwrap(), output).wait().unwrap(),
        musher::Settled::Now
    );
    assert_eq!(ending(&test), "killed: 8");
}

#[test]
fn a_runner_can_fail_a_job_or_lose_it() {
    let failed = json!({"status": "failed", "code": "E1", "message": "no table"});
    assert_eq!(ending(&remote(vec![(200, failed)]).1), "killed: E1 no table");
    assert_has(&ending(&remote(vec![(404, Value::Null)]).1), "waits for an operator");
}

#[test]
fn a_kill_reaches_the_runner_and_does_not_wait_for_it() {
    let (_app, test, seen) = remote(vec![]);
    test.by_id("job").cancel().wait().unwrap();
    assert_eq!(ending(&test), "stopped: cancelled");
    assert_eq!(lines(&seen, "DELETE"), lines(&seen, "PUT"));
}

fn with_runner(url: &str) -> (App, TestEngine) {
    let mut app = App::new(&action("a", "hive", "<query>q</query>", "end"));
    app.settings.remotes.insert("hive".into(), url.into());
    let test = app.test();
    test.start(WORKFLOW, "job", app.job()).wait().unwrap();
    (app, test)
}

#[test]
fn a_redirect_keeps_the_method_and_the_body() {
    let (url, seen) = serve(|line| match line.contains("/moved") {
        true => (200, json!({"status": "succeeded"})),
        false => (301, json!({"location": "/moved"})),
    });
    assert_eq!(ending(&with_runner(&url).1), "succeeded");
    let (line, body) = seen.lock().unwrap()[1].clone();
    assert_eq!(line, "PUT /moved");
    assert_has(&body, r#""node":"a""#);
}

#[test]
fn a_malformed_notification_url_holds_nothing_up_and_is_shown() {
    let app = App::new(&action("a", "fs", "", "end"));
    let (test, job) =
        (app.test(), app.job().property("oozie.wf.workflow.notification.url", "host/$jobId"));
    let began = test.now();
    test.run(WORKFLOW, "job", job).wait().unwrap();
    assert!(test.now().since(began).as_secs() < 1);
    assert_has(&node(&test, ":notification:").message.unwrap(), "http://");
}

#[test]
#[ignore = "needs openssl"]
fn a_private_certificate_is_named_as_the_cause_until_the_system_trusts_it() {
    let Some(url) = std::env::var("MUSHER_TEST_TLS_URL").ok() else { return with_tls_server() };
    if std::env::var("SSL_CERT_FILE").is_ok_and(|file| file.ends_with("own.pem")) {
        let app = App::new(&action("a", "fs", "", "end"));
        let test = app.test();
        test.run(WORKFLOW, "job", app.job().property("oozie.wf.workflow.notification.url", url))
            .wait()
            .unwrap();
        assert_eq!(node(&test, ":notification:").message, None);
    } else {
        assert_has(&ending(&with_runner(&url).1), "system's trust store");
    }
}

/// Runs the test again beside a server with a certificate of its own: untrusted, and then trusted.
fn with_tls_server() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let folder = tempfile::tempdir().unwrap();
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).current_dir(&folder).stderr(Stdio::null());
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out own.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false";
    assert!(openssl(request).wait().unwrap().success());
    let mut server = openssl("s_server -www -accept 127.0.0.1:0 -key key.pem -cert own.pem");
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url =
        lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?))).unwrap();
    let (url, own) = (("MUSHER_TEST_TLS_URL".to_owned(), url), folder.path().join("own.pem"));
    let outcome = std::panic::catch_unwind(|| {
        crate::support::with_environment(std::slice::from_ref(&url));
        crate::support::with_environment(&[
            url.clone(),
            ("SSL_CERT_FILE".into(), own.display().to_string()),
        ]);
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    outcome.unwrap();
}
