//! A watched folder.

use musher_flows::dag::{Change, Folder};

use super::*;

fn daily(id: &str, settings: &str) -> String {
    format!(
        "{id}:\n  schedule: '@daily'\n  {settings}\n  tasks: {{a: {{operator: EmptyOperator}}}}\n"
    )
}

fn sync(folder: &mut Folder, test: &TestEngine) -> Vec<String> {
    let describe = |change| match change {
        Change::Reported(report) => report.problems[0].code.to_owned(),
        other => format!("{other:?}").replace('"', ""),
    };
    let changes = folder.sync(test).unwrap().into_iter().map(describe).collect();
    test.advance(SECOND).unwrap();
    changes
}

fn runs(test: &TestEngine, name: &str) -> usize {
    test.list(test.schedule(name).runs(), 100).wait().unwrap().runs.len()
}

#[test]
fn edits_are_picked_up_and_a_broken_file_harms_no_other() {
    let desk = Desk::new();
    let test = desk.code().test().unwrap();
    let mut options = ReadOptions::default();
    options.python = Some(desk.path("no-python"));
    let open = || Folder::new(desk.path(""), options.clone()).unwrap();
    let mut folder = open();
    desk.write("a.yml", &daily("a", "catchup: false"));
    desk.write("more/b.YAML", &daily("b", "catchup: false"));
    desk.write("more/functions.py", "def load(): pass");
    desk.write("old.py", "from airflow import DAG\nwith DAG('old'): pass");
    assert_eq!(sync(&mut folder, &test), ["no-airflow", "Registered(a)", "Registered(b)"]);
    assert!(sync(&mut folder, &test).is_empty());

    desk.write("a.yml", "a: [");
    desk.write("copy.yml", &daily("b", "catchup: false\n  retries: 1"));
    assert_eq!(sync(&mut folder, &test), ["yaml", "duplicate-dag"]);
    ["copy.yml", "old.py", "more/b.YAML"]
        .iter()
        .for_each(|it| std::fs::remove_file(desk.path(it)).unwrap());
    assert_eq!(sync(&mut open(), &test), ["yaml", "Withdrawn(b)"]);
    test.advance(86_400 * SECOND).unwrap();
    assert_eq!([runs(&test, "a"), runs(&test, "b")], [2, 1]);
}

#[test]
fn a_backlog_waits_until_the_file_says_what_to_do_with_it() {
    let desk = Desk::new();
    let test = desk.code().test().unwrap();
    let mut options = ReadOptions::default();
    options.now = Some(test.now());
    let mut folder = Folder::new(desk.path(""), options).unwrap();
    desk.write("a.yml", &daily("a", "start_date: 2029-12-25"));
    assert_eq!(sync(&mut folder, &test), ["backlog", "Registered(a)"]);
    let note = test.schedule("a").status().wait().unwrap().note.unwrap();
    assert_mentions(note, &["7 runs", "catchup: true", "catchup: false", "resume a"]);
    assert_eq!(runs(&test, "a"), 0);

    desk.write("a.yml", &daily("a", "start_date: 2029-12-25\n  catchup: true"));
    sync(&mut folder, &test);
    assert_eq!(runs(&test, "a"), 7);
}

fn watch(desk: &Desk, name: &str) -> (Folder, TestEngine) {
    (Folder::new(desk.path(name), ReadOptions::default()).unwrap(), desk.code().test().unwrap())
}

fn repoint(desk: &Desk, link: &str, target: &str) {
    std::os::unix::fs::symlink(desk.path(target), desk.path("next")).unwrap();
    std::fs::rename(desk.path("next"), desk.path(link)).unwrap();
}

#[test]
fn a_link_is_followed_afresh_and_what_cannot_be_read_withdraws_nothing() {
    for link in ["current", "current/team"] {
        let desk = Desk::new();
        for (file, id) in [("one/a.yml", "a"), ("two/a.yml", "a"), ("two/b.yml", "b")] {
            desk.write(file, &daily(id, "catchup: false"));
        }
        std::fs::create_dir_all(desk.path(link).parent().unwrap()).unwrap();
        repoint(&desk, link, "one");
        let (mut folder, test) = watch(&desk, "current");
        assert_eq!(sync(&mut folder, &test), ["Registered(a)"]);
        repoint(&desk, link, "two");
        std::fs::remove_dir_all(desk.path("one")).unwrap();
        assert_eq!(sync(&mut folder, &test), ["Registered(b)"]);
        repoint(&desk, link, "three");
        let code = if link == "current" { "unreadable" } else { "broken-link" };
        assert_eq!(sync(&mut folder, &test), [code]);
        desk.write("three/a.yml", &daily("a", "catchup: false"));
        assert_eq!(sync(&mut folder, &test), ["Withdrawn(b)"]);
    }
}

#[test]
fn defaults_come_from_every_folder_up_to_the_served_one() {
    let desk = Desk::new();
    desk.write("defaults.yml", "end_date: 2021-01-01");
    desk.write("served/defaults.yml", "catchup: false");
    desk.write("served/a/b/d.yml", &daily("d", ""));
    let (mut folder, test) = watch(&desk, "served");
    assert_eq!(sync(&mut folder, &test), ["Registered(d)"]);
    desk.write("served/a/defaults.yml", "schedule: '@hourly'\ntimezone: UTC\nfire: tick");
    assert_eq!(sync(&mut folder, &test), ["Registered(d)"]);
    let timetable = test.schedule("d").status().wait().unwrap().timetable;
    assert_eq!((timetable.catchup, timetable.end), (false, None));
    assert_eq!(timetable.fire, musher::schedule::Fire::Tick);
}

#[test]
fn a_broken_dag_goes_on_while_the_others_of_its_file_come_and_go() {
    let desk = Desk::new();
    let sound = |id| daily(id, "catchup: false");
    desk.write("all.yml", &(sound("a") + &sound("b")));
    let (mut folder, test) = watch(&desk, "");
    assert_eq!(sync(&mut folder, &test), ["Registered(a)", "Registered(b)"]);
    desk.write("all.yml", &(daily("a", "catchup: false\n  max_active_runs: many") + &sound("c")));
    desk.write("copy.yml", &sound("a"));
    let changes = ["bad-value", "duplicate-dag", "Registered(c)", "Withdrawn(b)"];
    assert_eq!(sync(&mut folder, &test), changes);
}

#[test]
fn a_dag_that_the_engine_refuses_is_reported_beside_its_files_warnings() {
    let desk = Desk::new();
    let huge = format!("catchup: false\n  orientation: LR\n  description: {}", "x".repeat(100_000));
    desk.write("a.yml", &(daily("huge", &huge) + &daily("small", "catchup: false")));
    let mut limits = musher::Limits::default();
    limits.value_bytes = 50_000;
    let mut folder = Folder::new(desk.path(""), ReadOptions::default()).unwrap();
    assert_eq!(
        sync(&mut folder, &desk.code().limits(limits).test().unwrap()),
        ["refused", "Registered(small)"]
    );
}

#[test]
fn ignored_and_hidden_files_are_not_read_and_a_doubt_is_named() {
    let desk = Desk::new();
    for (file, id) in
        [("a.yml", "a"), ("old/b.yml", "b"), ("team/c_draft.yml", "c"), (".copies/d.yml", "d")]
    {
        desk.write(file, &daily(id, "catchup: false"));
    }
    desk.write(".airflowignore", "# Not these\r\nold/\r\n");
    desk.write("team/.airflowignore", "*_draft.yml");
    let files = watch(&desk, "").0.read();
    assert_eq!(files.iter().flat_map(|it| &it.dags).map(Dag::id).collect::<Vec<_>>(), ["a"]);
    assert_mentions(&files[0].report, &["`team/c_draft.yml` is ignored", "IGNORE_FILE_SYNTAX"]);
    assert_mentions(&files[1].report, &["`.copies/d.yml` is hidden"]);
}
