//! The values that Oozie gives, which its source shows.

use musher_flows::oozie::{Properties, read_properties};

use super::clients::command_line;
use super::*;

/// What a message comes to after the action `a`.
fn said(kind: &str, body: &str, message: &str) -> App {
    App::new(&(action("a", kind, body, "k") + &kill("k", message)))
}

fn stand_in(app: &mut App, client: &str, script: &str) {
    app.write(client, &format!("#!/bin/sh\n{script}"));
    app.settings.programs.insert(client.into(), app.path(client));
}

fn warnings(app: &App, properties: &[(&str, &str)]) -> String {
    let properties: Properties =
        properties.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
    let report = app.oozie().check(app.path(""), &properties);
    report.warnings().map(|it| format!("{}\n", it.message)).collect()
}

#[test]
fn a_jobs_id_is_one_name_in_a_path_and_its_callback_names_it() {
    let mut app = said("fs", "", "${wf:id()} ${wf:callback('OK')}");
    app.settings.console_url = Some("http://console/".into());
    let failure =
        app.test().run(WORKFLOW, "n@2021-03-01T00:00:00Z/1", app.job()).wait().unwrap_err();
    let id = "n-2021-03-01T00-00-00Z-1-0e19a1ecb09e783e";
    assert_has(
        &failure.to_string(),
        &format!("{id} http://console/api/callbacks/oozie?id={id}@k&status=OK"),
    );
}

#[test]
fn the_application_path_keeps_a_file_name_that_was_given() {
    let app = said("fs", "", "${wf:appPath()}");
    assert!(!app.run().ends_with(".xml"));
    let oozie = app.oozie();
    oozie.install("app", app.path("workflow.xml")).unwrap();
    let test = oozie.register(Engine::builder()).test().unwrap();
    test.start(WORKFLOW, "job", app.job()).wait().unwrap();
    assert_eq!(ending(&test), format!("killed: file://{}", app.text("workflow.xml")));
}

#[test]
fn the_external_status_is_ok_for_what_oozie_does_itself() {
    let status = "${wf:actionExternalStatus('a')}";
    assert_eq!(said("fs", "", status).run(), "killed: OK");
    assert_eq!(said("shell", "<exec>true</exec>", status).run(), "killed: SUCCEEDED");
    let mut app = said("ssh", "<host>h</host><command>c</command>", status);
    stand_in(&mut app, "ssh", "true");
    assert_eq!(app.run(), "killed: OK");
}

#[test]
fn ssh_arguments_lose_their_quotes() {
    let body = "<host>h</host><command>load</command><arg>\"a b\"</arg><arg>'c'</arg>";
    assert_has(&command_line("ssh", "ssh", body), "|ann@h|load 'a b' c|");
}

#[test]
fn a_program_finds_every_library_beside_it_and_gets_variables_of_any_name() {
    let script = "echo \"seen=$(cat app.properties) $(tr '\\0' '\\n' &lt; /proc/$$/environ | grep '^app.mode')\"";
    let body = format!(
        "<exec>sh</exec>{}<env-var>app.mode=full</env-var><capture-output/>",
        tags("argument", &["-c", script])
    );
    let app = said("shell", &body, "${wf:actionData('a').seen}");
    app.write("lib/app.properties", "a:1");
    assert_eq!(app.run(), "killed: a:1 app.mode=full");
}

#[test]
fn configurations_are_included_nested_and_evaluated() {
    let mut app =
        App::new(&action("a", "hive", "<job-xml>conf.xml</job-xml><query>q</query>", "end"));
    let include = "<xi:include xmlns:xi='http://www.w3.org/2001/XInclude' href='common.xml'/>";
    let nested = properties("configuration", &[("nested", "${wf:user()}")]);
    app.write("conf.xml", &format!("<configuration>{include}{nested}</configuration>"));
    app.write("common.xml", &properties("configuration", &[("included", "1")]));
    app.write("config-default.xml", &properties("configuration", &[("default", "${wf:name()}")]));
    let script = format!("echo \"$@\" > {}", app.text("line"));
    stand_in(&mut app, "hive", &script);
    assert_eq!(app.run(), "succeeded");
    assert_has(
        &app.read("line"),
        "--hiveconf default=test --hiveconf included=1 --hiveconf nested=ann",
    );
}

#[test]
fn a_sub_workflow_knows_its_parent() {
    let app =
        App::new(&action("a", "sub-workflow", "<app-path>${wf:appPath()}/part</app-path>", "end"));
    app.write(
        "part/workflow.xml",
        &workflow("", &kill("a", "of ${wf:conf('oozie.wf.parent.id')}")),
    );
    assert_has(&app.run(), "of job");
}

#[test]
fn beeline_gets_the_principal_of_a_credential() {
    let principal = properties("credential", &[("hive2.server.principal", "hive/_HOST@R")]);
    let head =
        principal.replacen("<credential", "<credentials><credential name='k' type='hive2'", 1);
    let node =
        action("a", "hive2", "<jdbc-url>jdbc:hive2://db/s</jdbc-url><query>q</query>", "end");
    let mut app = App::new("");
    app.write(
        "workflow.xml",
        &workflow(&(head + "</credentials>"), &node.replacen("'a'", "'a' cred='k'", 1)),
    );
    let script = format!("echo \"$@\" > {}", app.text("line"));
    stand_in(&mut app, "beeline", &script);
    assert_eq!(app.run(), "succeeded");
    assert_has(&app.read("line"), "-u jdbc:hive2://db/s;principal=hive/_HOST@R ");
    assert_has(&warnings(&app, &[]), "gives only its principal");
}

#[test]
fn pig_has_the_counters_that_it_prints() {
    let mut app = said("pig", "<script>s</script>", "${hadoop:counters('a')['RECORD_WRITTEN']}");
    app.write("s", "");
    stand_in(&mut app, "pig", "echo 'Total records written : 42' >&2");
    assert_eq!(app.run(), "killed: 42");
    assert_has(&warnings(&app, &[]), "only the totals that Pig prints");
}

#[test]
fn the_check_warns_of_all_that_is_ignored() {
    let body = "<resource-manager>rm</resource-manager><launcher><vcores>2</vcores></launcher><query>q</query>";
    let app = App::new(&action("a", "hive", body, "end"));
    let given = [
        ("oozie.use.system.libpath", "true"),
        ("oozie.wf.workflow.notification.url", "host/$jobId"),
    ];
    let warnings = warnings(&app, &given);
    for ignored in
        ["<resource-manager>", "<vcores>", "oozie.use.system.libpath", "gets no notification"]
    {
        assert_has(&warnings, ignored);
    }
}

#[test]
fn files_in_latin_1_open() {
    let latin_1 = |text: &str| text.chars().map(|it| u8::try_from(it).unwrap()).collect::<Vec<_>>();
    let app = App::new("");
    let declared = "<?xml version='1.0' encoding='ISO-8859-1'?>".to_owned()
        + &workflow("", &kill("a", "café"));
    fs::write(app.path("workflow.xml"), latin_1(&declared)).unwrap();
    assert_eq!(app.run(), "killed: café");
    fs::write(app.path("job.properties"), latin_1("city=Zürich")).unwrap();
    assert_eq!(read_properties(app.path("job.properties")).unwrap()["city"], "Zürich");
}

#[test]
fn a_submitted_property_cannot_name_a_secret_of_the_engines() {
    let app = App::new(&script("a", "echo '${p}' > seen", "end"));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("p", "\u{fdd1}PATH\u{fdd2}")).wait().unwrap();
    assert_has(&ending(&test), "U+FDD1");
    test.run(WORKFLOW, "entity", app.job().property("p", "&#xFDD1;PATH&#xFDD2;")).wait().unwrap();
    assert_eq!(app.read("seen"), "&#xFDD1;PATH&#xFDD2;\n");
}
