//! The launcher that Oozie actions and DAG tasks share.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use musher::testing::crash_everywhere;
use musher::{Activity, Builder, Context, Engine, Error, Failure, FailureKind, Query, Signal};
use musher::{Timeout, Workflow, select};
use tempfile::TempDir;

use super::Process;
use crate::Workspace;
use crate::launch::{self, Kept, Logged, Program};
use crate::support::{entries, eventually, is_running, live, read};

const SCRIPT: Activity<Logged<String>, (i32, String)> = Activity::new("script");
const RUN: Workflow<String, (i32, String)> = Workflow::new("run");
const LOG: Query<(), String> = Query::new("log");
const STOP: Signal<()> = Signal::new("stop");
const DAY: Duration = Duration::from_secs(86_400);
const WITH_A_CHILD: &str = "sleep 600 & echo $! >child; echo $$ >ready; wait";

async fn run(ctx: Context, script: String) -> Result<(i32, String), Failure> {
    let logged = Logged::new(&ctx, "script", script);
    ctx.state(logged.log.clone()).on_query(LOG, |log, ()| log.clone());
    let mut call = ctx.call(SCRIPT, logged).policy(launch::policy()).timeout(DAY);
    if let musher::Either::Left(result) = select(&mut call, ctx.receive(STOP)).await {
        return result;
    }
    call.cancel();
    call.await
}

/// Runs scripts in `folder`, each with two awkward arguments.
fn builder(folder: &Path) -> Builder {
    let home = folder.to_owned();
    let job = launch::job(
        Workspace::new(folder.join("work")),
        move |scratch, script: String| {
            std::fs::write(scratch.folder().join("settings"), "scott/tiger")?;
            let mut program = Program::new("sh").args(["-c", &script, "$(id) *", "pwd=tiger"]);
            (program.folder, program.kept) = (Some(home.clone()), Kept::Stdout { bytes_max: 100 });
            program.env.insert("app.mode-x".into(), "a=b".into());
            Ok((program, ()))
        },
        |ended, ()| Ok((ended.code, String::from_utf8(ended.stdout(100)?)?)),
    );
    Engine::builder().workflow(RUN, run).job(SCRIPT, job)
}

fn run_script(script: &str) -> (TempDir, Result<(i32, String), Error>) {
    let folder = tempfile::tempdir().unwrap();
    let result = live(builder(folder.path())).run(RUN, "a", script.into()).wait();
    (folder, result)
}

/// The only log in a folder, as it is on the disk.
fn log_of(folder: &Path) -> String {
    read(entries(folder).into_iter().find(|it| it.ends_with("output.log")).unwrap())
}

fn failure(result: Result<(i32, String), Error>) -> Failure {
    match result {
        Err(Error::Unsuccessful { failure, .. }) => failure,
        other => panic!("expected a failure, got {other:?}"),
    }
}

#[test]
fn arguments_arrive_whole_and_the_exit_status_is_collected() {
    let folder = tempfile::tempdir().unwrap();
    let engine = live(builder(folder.path()));
    let result = engine.run(RUN, "a", r#"echo "$0"; echo aside >&2; exit 7"#.into()).wait();
    assert_eq!(result.unwrap(), (7, "$(id) *\n".into()));
}

#[test]
fn a_crash_at_any_point_launches_the_program_once() {
    crash_everywhere(|| {
        let folder = tempfile::tempdir().unwrap();
        let engine = builder(folder.path()).test().unwrap();
        assert_eq!(engine.run(RUN, "a", "echo once >>ran".into()).wait().unwrap().0, 0);
        assert_eq!(read(folder.path().join("ran")), "once\n");
    });
}

#[test]
fn the_log_is_readable_and_masked_while_the_program_runs() {
    let folder = tempfile::tempdir().unwrap();
    let engine = live(builder(folder.path()));
    let run = engine.start(RUN, "a/b", r#"echo "é ${1#*=}!"; sleep 600"#.into()).wait().unwrap();
    let (workspace, log) = (Workspace::new(folder.path().join("work")), run.query(LOG, ()).wait());
    let read = |offset, bytes| workspace.read_log("a/b", log.as_ref().unwrap(), offset, bytes);
    eventually("output", || read(0, 1000).unwrap().text.ends_with("é ****!\n"));

    let (mut pieces, mut offset) = (String::new(), 0);
    while offset < read(0, 1).unwrap().size {
        let chunk = read(offset, 1).unwrap();
        (pieces, offset) = (pieces + &chunk.text, chunk.next);
    }
    assert_eq!(pieces, read(0, 1000).unwrap().text);
    assert!(!pieces.contains("tiger"));
    assert!(workspace.read_log("a/b", "../b", 0, 10).is_err());
    run.cancel().wait().unwrap();
    failure(run.result().wait());
}

#[test]
fn a_program_that_dies_with_its_supervisor_has_vanished() {
    let folder = tempfile::tempdir().unwrap();
    let result = live(builder(folder.path())).run(RUN, "a", "sleep 0.2; kill -9 0".into()).wait();
    assert_eq!(failure(result).code(), Some(launch::VANISHED));
}

#[test]
fn cancelling_the_call_ends_a_group_that_ignores_the_first_request() {
    let folder = tempfile::tempdir().unwrap();
    let engine = live(builder(folder.path()));
    let run = engine.start(RUN, "a", format!("trap '' TERM; {WITH_A_CHILD}")).wait().unwrap();
    eventually("a start", || !read(folder.path().join("ready")).is_empty());
    run.signal(STOP, ()).wait().unwrap();
    failure(run.result().wait());
    eventually("the end", || {
        ["ready", "child"].iter().all(|it| !is_running(folder.path().join(it)))
    });
}

#[test]
fn a_stopped_program_finishes_its_handler_and_leaves_no_descendant() {
    let folder = tempfile::tempdir().unwrap();
    let engine = live(builder(folder.path()));
    // The handler outlasts the time that a program without one is given.
    let script = r#"
        trap 'sleep 6; echo tidied; exit 0' TERM
        (setsid sh -c 'trap "" TERM; echo $$ >daemon; exec sleep 600' <&- >&- 2>&- &)
        echo >ready; sleep 600 & wait"#;
    let run = engine.start(RUN, "a", script.into()).wait().unwrap();
    let daemon = folder.path().join("daemon");
    eventually("a start", || is_running(&daemon) && !read(&daemon).is_empty());
    run.signal(STOP, ()).wait().unwrap();
    failure(run.result().wait());
    assert!(!is_running(daemon));
    assert!(log_of(folder.path()).ends_with("\ntidied\n"));
}

#[test]
fn a_program_of_the_last_release_is_stopped_through_its_group() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process { folder: folder.path().into() };
    let lock = process.claim().unwrap().unwrap();
    let mut program =
        Command::new("sleep").arg("600").stdin(lock).process_group(0).spawn().unwrap();
    std::fs::write(process.file("group"), program.id().to_string()).unwrap();
    process.stop().unwrap();
    assert_eq!(program.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_program_that_a_shutdown_ends_has_vanished() {
    let (_folder, result) = run_script("kill -TERM 0; sleep 600");
    assert_eq!(failure(result).code(), Some(launch::VANISHED));
}

#[test]
fn opening_the_output_again_loses_none_of_it() {
    let (folder, result) =
        run_script("echo one >&2; echo two >/dev/stderr; echo three >/dev/stderr");
    result.unwrap();
    assert!(log_of(folder.path()).ends_with("\none\ntwo\nthree\n"));
}

#[test]
fn any_variable_arrives_and_no_signal_is_ignored_or_blocked() {
    // A shell would drop the variable, so this reads what the shell itself was given.
    let (_folder, result) = run_script(
        r"tr '\0' '\n' </proc/$$/environ | grep ^app; exec grep -E '^Sig(Ign|Blk)' /proc/self/status",
    );
    let output = result.unwrap().1;
    let lines: Vec<_> = output.lines().collect();
    assert_eq!(lines[..2], ["app.mode-x=a=b", "SigBlk:\t0000000000000000"]);
    // The C library keeps the signals from 32 up for itself.
    let ignored = u64::from_str_radix(lines[2].trim_start_matches("SigIgn:\t"), 16).unwrap();
    assert_eq!(ignored & 0x7fff_ffff, 0);
}

#[test]
fn output_is_stored_once_and_for_its_owner_alone() {
    let (folder, result) = run_script("head -c 1000000 /dev/zero");
    assert_eq!(result.unwrap().1, "*".repeat(100));
    let all = entries(&folder.path().join("work"));
    let files = all.iter().map(|it| it.metadata().unwrap()).filter(|it| it.is_file());
    assert!((1_000_000..1_001_000).contains(&files.map(|it| it.len()).sum::<u64>()));
    for path in all {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_secret_that_is_printed_in_pieces_never_reaches_the_disk() {
    let (folder, result) =
        run_script("exec >&2; printf 'a ti'; sleep 0.3; printf 'ger, a ti'; sleep 0.3; printf de");
    result.unwrap();
    assert!(log_of(folder.path()).ends_with("\na ****, a tide"));
    for path in entries(folder.path()) {
        assert!(!read(&path).contains("tiger"), "{}", path.display());
    }
}

#[test]
fn a_nul_is_refused_rather_than_cutting_the_command_short() {
    let (_folder, result) = run_script("echo a\0b");
    assert!(failure(result).message().contains("has a NUL"));
}

#[test]
fn a_timeout_after_a_restart_ends_the_group() {
    let folder = tempfile::tempdir().unwrap();
    let timed = |ctx: Context, script| async move {
        let call = ctx.call(SCRIPT, Logged::new(&ctx, "script", script)).policy(launch::policy());
        call.timeout(Duration::from_secs(5)).await
    };
    let workflow = Workflow::new("timed");
    let engine = builder(folder.path()).workflow(workflow.clone(), timed).test().unwrap();
    let run = engine.start(workflow, "a", WITH_A_CHILD.into()).wait().unwrap();
    engine.crash().unwrap();
    eventually("a start", || !read(folder.path().join("ready")).is_empty());
    assert!(is_running(folder.path().join("child")));
    assert_eq!(failure(run.result().wait()).kind(), FailureKind::TimedOut(Timeout::Attempt));
    eventually("the end", || !is_running(folder.path().join("child")));
}
