//! What the REST API refuses, and what Oozie's clients cannot show. The command's tests use a client.

use std::time::Duration;

use axum::http::Request;
use musher_flows::oozie::Rest;
use serde_json::{Value, json};

use super::coordinators::{HOUR, Site, inputs};
use super::*;

struct Api {
    rest: Rest,
    test: TestEngine,
}

impl Api {
    fn new(site: &Site, folder: &str) -> Self {
        let test = site.oozie().register(Engine::builder().enable_schedules()).test().unwrap();
        Self { rest: Rest::new(site.oozie()).folder(site.app.path(folder)), test }
    }

    /// Gives the body, or else the error's header.
    fn send(&self, line: &str, pairs: &[(&str, &str)]) -> Result<Value, String> {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("/oozie/v2/{path}"));
        let response = self
            .rest
            .answer(&self.test, request.body(properties("configuration", pairs).into()).unwrap());
        self.test.advance(Duration::from_secs(6)).unwrap();
        match response.headers().get("oozie-error-message") {
            Some(message) => Err(message.to_str().unwrap().into()),
            None => Ok(serde_json::from_str(response.body())
                .unwrap_or_else(|_| response.body().as_str().into())),
        }
    }

    fn submit(&self, kind: &str, path: &str, more: &[(&str, &str)]) -> Result<String, String> {
        let named = [("user.name", "ann"), (&*format!("oozie.{kind}.application.path"), path)];
        Ok(self.send("POST jobs", &[&named[..], more].concat())?["id"].as_str().unwrap().into())
    }

    fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), &[]).unwrap()
    }
}

#[test]
fn applications_come_only_from_the_served_folder_and_the_mounts() {
    let site = Site::new(1, "", "", HOUR);
    let (app, note) = (&site.app, [("note", "n")]);
    app.write("served/a/workflow.xml", &app.read("workflow.xml"));
    app.write("data/b/workflow.xml", &app.read("workflow.xml"));
    app.write(
        "served/c/coordinator.xml",
        &app.read("coordinator.xml").replace("shared.xml", "${sets}").replace(">.<", ">${flow}<"),
    );
    app.write("served/c/shared.xml", &app.read("shared.xml"));
    std::os::unix::fs::symlink(app.path(""), app.path("served/link")).unwrap();
    let api = Api::new(&site, "served");
    for path in ["a", "hdfs://nn/b/workflow.xml", "/b", &format!("file://{}", app.text("served/a"))]
    {
        api.submit("wf", path, &note).unwrap();
    }
    api.submit("wf", "hdfs://cluster/user/ann/served/a", &note).unwrap();
    for path in ["..", "link", "hdfs://other/b", "hdfs://nn/../workflow.xml", "none", &app.text("")]
    {
        assert_has(&api.submit("wf", path, &note).unwrap_err(), "E0504");
    }
    let submit = |sets, flow| api.submit("coord", "c", &[("sets", sets), ("flow", flow)]);
    assert_has(&submit("../../shared.xml", "../a").unwrap_err(), "E0504");
    assert_has(&submit("shared.xml", "../..").unwrap_err(), "E0504");
    assert_eq!(site.notes(), "", "a job has begun without a start");
    submit("shared.xml", "../a").unwrap();
    assert_eq!(site.notes(), "0");
}

#[test]
fn errors_have_oozie_s_codes_and_passwords_are_masked() {
    let site = Site::new(1, "", "", HOUR);
    let api = Api::new(&site, "");
    for (line, code) in [
        ("GET job/0000001-130709155224435-oozie-oozi-W", "E0604"),
        ("GET job/0000001-130709155224435-oozie-mush-C@3", "E0604"),
        ("GET jobs?filter=colour=red", "E0420"),
        ("GET jobs?len=many", "E0303"),
        ("POST jobs", "E0401"),
        ("GET admin/os-env", "E0301"),
    ] {
        assert_has(&api.send(line, &[]).unwrap_err(), code);
    }
    let id = api.submit("wf", ".", &[("note", "tiger-77"), ("db.password", "tiger-77")]).unwrap();
    api.send(&format!("PUT job/{id}?action=start"), &[]).unwrap();
    let info = api.get(&format!("job/{id}"));
    assert_eq!(
        (&info["status"], &info["createdTime"]),
        (&json!("SUCCEEDED"), &json!("Tue, 01 Jan 2030 00:00:36 GMT"))
    );
    assert!(info["conf"].as_str().unwrap().contains("****") && !info.to_string().contains("tiger"));
    assert_has(api.get(&format!("job/{id}?show=definition")).as_str().unwrap(), "<workflow-app");
    assert_has(
        api.get(&format!("job/{id}?show=log")).as_str().unwrap(),
        &format!("ACTION[{id}@a] OK"),
    );
}

#[test]
fn a_bundle_waits_for_its_start_and_sums_up_its_coordinators() {
    let site = Site::new(2, "<timeout>1</timeout>", &inputs(&[("x", &["current(0)"])]), HOUR);
    let entry = "<coordinator name='one'><app-path>coordinator.xml</app-path></coordinator>";
    site.app.write(
        "bundle.xml",
        &format!("<bundle-app xmlns='uri:oozie:bundle:0.2' name='b'>{entry}</bundle-app>"),
    );
    site.arrive(&["x/0"]);
    let api = Api::new(&site, "");
    let id = api.submit("bundle", ".", &[]).unwrap();
    let status = || api.get(&format!("job/{id}?show=status"))["status"].take();
    assert_eq!(status(), "PREP");
    api.send(&format!("PUT job/{id}?action=start"), &[]).unwrap();
    assert_eq!((status(), &*site.notes()), (json!("RUNNING"), "0"));
    api.test.advance(Duration::from_secs(60)).unwrap();
    assert_eq!(status(), "DONEWITHERROR");
    let member =
        api.get("jobs?jobtype=bundle")["bundlejobs"][0]["bundleCoordJobs"][0]["coordJobId"].take();
    let late = api.get(&format!("job/{}?filter=status=TIMEDOUT", member.as_str().unwrap()));
    assert_eq!(
        (&late["total"], &late["actions"][0]["missingDependencies"]),
        (&json!(1), &json!("hdfs://nn/x/1/_SUCCESS"))
    );
    let log = api.get(&format!("job/{}?show=log&type=action&scope=2", member.as_str().unwrap()));
    assert!(log.to_string().contains("@2] TIMEDOUT") && !log.to_string().contains("@1]"), "{log}");
    site.arrive(&["x/1"]);
    api.send(&format!("PUT job/{id}?action=bundle-rerun&date-scope=2029-12-31T01:00Z"), &[])
        .unwrap();
    assert_eq!((status(), &*site.notes()), (json!("SUCCEEDED"), "1"));
}

#[test]
fn a_job_has_its_properties_before_it_has_read_its_definition() {
    let site = Site::new(1, "", "", HOUR);
    let api = Api::new(&site, "");
    let job = musher_flows::oozie::Submission::new("missing").property("db.password", "tiger-77");
    let id = "0000001-130709155224435-oozie-mush-W";
    api.test.start(musher_flows::oozie::WORKFLOW, id, job).wait().unwrap();
    let conf = api.get(&format!("job/{id}"))["conf"].to_string();
    assert!(conf.contains("db.password") && !conf.contains("tiger"), "{conf}");
}
