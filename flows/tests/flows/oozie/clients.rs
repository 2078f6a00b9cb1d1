//! Each client's command line, as its manual gives it. A script stands in, and prints it.

use std::process::Command;

use musher_flows::Secrets;

use super::*;

pub(super) fn command_line(kind: &str, client: &str, body: &str) -> String {
    let mut app = App::new(&action("a", kind, body, "end"));
    app.write("client", &format!("#!/bin/sh\nprintf '%s|' \"$@\" > {}", app.text("line")));
    app.write("s", "");
    app.write("lib/own.jar", "");
    app.settings.programs.insert(client.into(), app.path("client"));
    assert_eq!(app.run(), "succeeded");
    app.read("line").replace(&app.text(""), "./")
}

#[test]
fn each_client_gets_the_command_line_of_its_manual() {
    let conf = properties("configuration", &[("tez.queue.name", "q"), ("oozie.launcher.x", "y")]);
    let script = "<script>s</script><param>IN=hdfs://nn/a b</param><argument>-v</argument>";
    let paths = [
        ("mapred.input.dir", "/in"),
        ("mapred.output.dir", "/out"),
        ("mapred.input.format.class", "F"),
    ];
    for (kind, client, body, expected) in [
        (
            "hive",
            "hive",
            format!("{conf}{script}"),
            "--hiveconf|tez.queue.name=q|--hivevar|IN=file://./data/a b|-f|./s|-v|",
        ),
        (
            "hive2",
            "beeline",
            format!("{conf}<jdbc-url>jdbc:hive2://db</jdbc-url><password>p w</password>{script}"),
            "-u|jdbc:hive2://db|-n|ann|-p|p w|--hiveconf|tez.queue.name=q|\
             --hivevar|IN=file://./data/a b|-f|./s|-v|",
        ),
        (
            "pig",
            "pig",
            format!("{conf}{script}"),
            "-Dpig.additional.jars=./lib/own.jar|-Dtez.queue.name=q|-file|./s|\
             -param|IN=file://./data/a b|-v|",
        ),
        (
            "sqoop",
            "sqoop",
            format!("{conf}<command>sqoop import --table $(id);*</command>"),
            "import|-D|tez.queue.name=q|-libjars|file://./lib/own.jar|--table|$(id);*|",
        ),
        (
            "sqoop",
            "sqoop",
            properties("configuration", &[("oozie.action.sqoop.shellsplitter", "true")])
                + "<command>eval -e 'select 1' --password #x</command>",
            "eval|-libjars|file://./lib/own.jar|-e|select 1|--password|#x|",
        ),
        (
            "sqoop",
            "sqoop",
            format!("{conf}<command>--options-file f</command>"),
            "--options-file|f|",
        ),
        (
            "distcp",
            "hadoop",
            format!("<name-node>hdfs://far</name-node>{}", tags("arg", &["-update", "/a", "/b"])),
            "distcp|-D|fs.defaultFS=hdfs://far/|-libjars|file://./lib/own.jar|-update|/a|/b|",
        ),
        (
            "ssh",
            "ssh",
            "<host>far</host><command>~/ls</command><arg>a b;c</arg><arg>'d e'</arg>".into(),
            "-o|BatchMode=yes|-o|ConnectTimeout=20|--|ann@far|~/ls 'a b;c' 'd e'|",
        ),
        (
            "spark",
            "spark-submit",
            "<master>yarn-cluster</master><name>n</name><class>C</class><jar>own.jar</jar>\
             <spark-opts>--jars x.jar --conf a=\"b c\"</spark-opts><arg>1</arg>"
                .into(),
            "--master|yarn|--deploy-mode|cluster|--name|n|--class|C|--conf|a=b c|--jars|x.jar|\
             ./lib/own.jar|1|",
        ),
        (
            "map-reduce",
            "mapred",
            format!(
                "<name-node>hdfs://nn</name-node><streaming><mapper>cat -n</mapper></streaming>{}",
                properties("configuration", &paths)
            ),
            "streaming|-D|mapred.input.format.class=F|-libjars|file://./lib/own.jar|\
             -input|file://./data/in|-output|file://./data/out|-inputformat|F|-mapper|cat -n|",
        ),
        (
            "map-reduce",
            "mapred",
            "<pipes><program>bin/count#count</program></pipes>".into(),
            "pipes|-libjars|file://./lib/own.jar|-program|file://./bin/count#count|",
        ),
    ] {
        assert_eq!(command_line(kind, client, &body), expected);
    }
}

#[test]
fn a_shell_action_gets_its_files_environment_and_configuration() {
    let body = format!(
        "<prepare><mkdir path='hdfs://nn/made'/></prepare><job-xml>job.xml</job-xml>{}\
         <exec>bin/alias.sh</exec><argument>$(id) *</argument><env-var>A=b=c</env-var>\
         <file>run.sh#alias.sh</file><archive>pack.tar#pack</archive><capture-output/>",
        properties("configuration", &[("own", "action")])
    );
    let nodes = action("a", "shell", &body, "k") + &kill("k", "${wf:actionData('a').seen}");
    let (app, all) =
        (App::new(""), |value| ["own", "global", "default", "xml"].map(|name| (name, value)));
    let global = format!("<global>{}</global>", properties("configuration", &all("global")[..2]));
    app.write("workflow.xml", &workflow(&global, &nodes));
    app.write("config-default.xml", &properties("configuration", &all("default")[..3]));
    app.write("job.xml", &properties("configuration", &all("xml")));
    let values = r"$(sed -n 's/.*<value>\(.*\)<.value>.*/\1/p' $OOZIE_ACTION_CONF_XML | xargs)";
    app.write("run.sh", &format!("#!/bin/sh\necho \"seen=$1 $A $(cat pack/inner) {values}\""));
    app.write("inner", "packed");
    let mut tar = Command::new("tar");
    assert!(
        tar.args(["-cf", "pack.tar", "inner"])
            .current_dir(app.path(""))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(app.run(), "killed: $(id) * b=c packed default global action xml");
    assert!(app.path("data/made").is_dir());
}

#[test]
fn passwords_are_masked_in_logs_messages_and_histories() {
    let arguments =
        tags("argument", &["-c", "echo refused $2; exit 1", "sh", "--password", "${p}"]);
    let app = App::new(&action("a", "shell", &format!("<exec>sh</exec>{arguments}"), "end"));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("p", "tiger")).wait().unwrap();
    let ending = ending(&test);
    let history = test.by_id("job").history().wait().unwrap();
    let history = Secrets::of_history(&history).mask(&history.to_json().unwrap());
    for text in [ending, app.log(&test, "a"), node(&test, "a").message.unwrap(), history] {
        assert_has(&text, "refused ****");
        assert!(!text.contains("tiger"), "{text}");
    }
}

#[test]
fn a_mounted_argument_keeps_its_last_slash() {
    let line = command_line("hive", "hive", "<script>s</script><param>OUT=hdfs://nn/out/</param>");
    assert_eq!(line, "--hivevar|OUT=file://./data/out/|-f|./s|");
}

#[test]
fn the_share_lib_is_not_fetched() {
    let mut app = App::new(&script("a", "true", "end"));
    app.settings.programs.insert("hadoop".into(), app.path("absent"));
    let job = app.job().property("oozie.libpath", "hdfs://far/user/oozie/share/lib/");
    let test = app.test();
    test.start(WORKFLOW, "job", job).wait().unwrap();
    assert_eq!(ending(&test), "succeeded");
}

#[test]
fn a_job_xml_file_may_name_the_jobs_properties() {
    let body = "<job-xml>job.xml</job-xml><exec>cat</exec><argument>.action.xml</argument>";
    let app = App::new(&action("a", "shell", body, "end"));
    let pairs = [("queue", "${queue}"), ("scratch", "${hadoop.tmp.dir}")];
    app.write("job.xml", &properties("configuration", &pairs));
    let test = app.test();
    test.start(WORKFLOW, "job", app.job().property("queue", "etl")).wait().unwrap();
    assert_eq!(ending(&test), "succeeded");
    assert_has(&app.log(&test, "a"), "<value>etl</value>");
    assert_has(&app.log(&test, "a"), "<value>${hadoop.tmp.dir}</value>");
}

#[test]
fn a_script_finds_the_actions_other_files_on_its_path() {
    let body = "<exec>main.sh</exec><file>main.sh</file><file>helper.sh</file>";
    let app = App::new(&action("a", "shell", body, "end"));
    app.write("main.sh", "#!/bin/sh\nhelper.sh");
    app.write("helper.sh", "#!/bin/sh\nexit 0");
    assert_eq!(app.run(), "succeeded");
}

#[test]
fn a_client_has_the_applications_jars_on_its_class_path() {
    for (kind, body, variable) in [
        ("sqoop", "<arg>import</arg>", "HADOOP_CLASSPATH"),
        ("pig", "<script>s</script>", "PIG_CLASSPATH"),
    ] {
        let mut app = App::new(&action("a", kind, body, "end"));
        app.write("client", &format!("#!/bin/sh\necho ${variable} > {}", app.text("seen")));
        app.write("lib/driver.jar", "");
        app.settings.programs.insert(kind.into(), app.path("client"));
        assert_eq!(app.run(), "succeeded");
        assert_has(&app.read("seen"), &app.text("lib/driver.jar"));
    }
}
