//! Oozie's own files, which are found in `shared/oozie` beside the checkout.

use musher_flows::oozie::{self, Properties, Rerun, read_properties};

use super::*;

fn sample(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../shared/oozie", name].iter().collect()
}

fn app_of(name: &str) -> App {
    let app = App::new("");
    app.write("workflow.xml", &fs::read_to_string(sample(name)).unwrap());
    app
}

#[test]
#[ignore = "needs ../shared"]
fn every_verdict_is_met() {
    let table = fs::read_to_string(sample("expected.tsv")).unwrap();
    let oozie = App::new("").oozie();
    assert!(table.lines().count() > 60);
    for row in table.lines().skip(1) {
        let [path, verdict, reason, ..] = row.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        let lacks_addresses = ["job-tracker", "name-node"].iter().any(|it| reason.contains(it));
        let expected = match verdict {
            _ if path == "apps/hcatalog/coordinator.xml" => Some("unsupported"),
            "invalid" if !lacks_addresses => reason.split(' ').next(),
            _ => None,
        };
        let report = oozie.check(sample(path), &Properties::new());
        assert_eq!(report.errors().next().map(|problem| problem.code), expected, "{report}");
    }
    let waived = [("oozie.wf.validate.ForkJoin".into(), "false".into())].into();
    assert!(oozie.check(sample("invalid/wf-invalid-fork.xml"), &waived).is_valid());
}

#[test]
#[ignore = "needs ../shared"]
fn the_samples_that_need_no_cluster_run() {
    let on_disk = [("nameNodeBasePath", "hdfs://nn/x"), ("base", "/x"), ("choosePath1", "true")];
    for (name, expected) in [
        ("apps/shell/workflow.xml", "succeeded"),
        ("apps/no-op/workflow.xml", "succeeded"),
        ("workflows/fs-decision.xml", "succeeded"),
        ("workflows/parallel-fs-and-shell.xml", "succeeded"),
        ("workflows/wf-fork.xml", "succeeded"),
        ("workflows/rerun-elerr-wf.xml", "failed: EL_ERROR at `dec1`"),
    ] {
        let app = app_of(name);
        let job =
            app.job().properties(read_properties(sample("apps/shell/job.properties")).unwrap());
        let job = on_disk.into_iter().fold(job, |job, (name, value)| job.property(name, value));
        let test = app.test();
        test.start(WORKFLOW, "job", job.property("checkDir", "hdfs://nn/c")).wait().unwrap();
        assert_has(&ending(&test), expected);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_rerun_sample_runs_as_documented() {
    let app = app_of("workflows/rerun-wf.xml");
    app.write("data/p2", "");
    let test = app.test();
    let job = app.job().property("nnbase", "hdfs://nn").property("base", "/");
    test.start(WORKFLOW, "job", job).wait().unwrap();
    assert_eq!(ending(&test), "killed: kill");
    let skip = |nodes: &str| {
        oozie::rerun(&test, "job", Rerun::new().property("oozie.wf.rerun.skip.nodes", nodes)).wait()
    };
    assert_has(&skip("fs1,fs2,dec3").unwrap_err().to_string(), "E0807");
    fs::remove_file(app.path("data/p2")).unwrap();
    skip("fs1").unwrap();
    assert_eq!((&*ending(&test), app.path("data/p3").is_dir()), ("succeeded", true));
}

#[test]
#[ignore = "needs ../shared"]
fn aggregate_and_load_is_corrected_and_runs() {
    let mut app = app_of("aggregate-and-load.xml");
    let report = app.oozie().check(app.path(""), &Properties::new()).to_string();
    assert_has(&report, "`sqoop-export`, which is not a node");
    assert_has(&report, "did you mean `sqoop_export`?");
    app.write("workflow.xml", &app.read("workflow.xml").replace("sqoop-export", "sqoop_export"));
    app.write("client", &format!("#!/bin/sh\necho $1 >> {}", app.text("calls")));
    app.settings.programs.extend(["hive", "sqoop"].map(|name| (name.into(), app.path("client"))));
    assert_eq!((&*app.run(), &*app.read("calls")), ("succeeded", "-f\nexport\n"));
    app.write("client", "#!/bin/sh\necho no such table; exit 9");
    assert_has(&app.run(), "[hive ended with exit code 9: no such table]");
}
