//! Coordinators and bundles. A test engine's clock begins on 1 January 2030.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use musher::schedule::Backfill;
use musher::{Filter, Status};
use musher_flows::alert::{Alert, Alerts};
use musher_flows::oozie::{
    ActionOutput, Actions, CoordinatorFile, Properties, Rerun, rerun_actions,
};

use super::*;
use crate::server::serve;

const MINUTE: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

/// The hourly coordinator `c`, whose workflow notes its property `note`, and then waits for a
/// minute if `data/slow` exists.
pub(super) struct Site {
    pub(super) app: App,
    notes: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// It has the hours of 31 December 2029 from 0 to before `hours`.
    pub(super) fn new(hours: u32, controls: &str, events: &str, note: &str) -> Self {
        let note_it = "<action name='a'><note xmlns='x'>${note}</note><ok to='b'/><error to='fail'/></action>\
            <action name='b' retry-max='1' retry-interval='1'><check xmlns='x'/><ok to='end'/><error to='fail'/></action>";
        let site = Self { app: App::new(note_it), notes: Arc::default() };
        let dataset = |name: &str| {
            format!(
                "<dataset name='{name}' frequency='60' initial-instance='2029-12-31T00:00Z' timezone='UTC'>\
                 <uri-template>hdfs://nn/{name}/${{'$'}}{{HOUR + 0}}</uri-template></dataset>"
            )
        };
        site.app.write(
            "shared.xml",
            &format!("<datasets>{}</datasets>", ["x", "y", "out"].map(dataset).concat()),
        );
        site.app.write(
            "coordinator.xml",
            &format!(
                "<coordinator-app xmlns='uri:oozie:coordinator:0.5' xmlns:sla='uri:oozie:sla:0.2' name='c'\n\
                 frequency='${{coord:hours(1)}}' start='2029-12-31T00:00Z' end='2029-12-31T{hours}:00Z' timezone='UTC'>\n\
                 <controls>{controls}</controls>\n<datasets><include>shared.xml</include></datasets>\n{events}\n\
                 <action><workflow><app-path>.</app-path>{}</workflow></action></coordinator-app>",
                properties("configuration", &[("note", note)])
            ),
        );
        site
    }

    fn edit(&self, from: &str, to: &str) {
        self.app.write("coordinator.xml", &self.app.read("coordinator.xml").replacen(from, to, 1));
    }

    pub(super) fn oozie(&self) -> Oozie {
        let (notes, data) = (self.notes.clone(), self.app.path("data"));
        let oozie = self.app.oozie().action_type("note", move |_, action| {
            notes.lock().unwrap().push(action.body.text.replace("hdfs://nn/", ""));
            Ok(ActionOutput::default())
        });
        let tried = Mutex::new(std::collections::HashSet::new());
        oozie.action_type("check", move |attempt, _| {
            let is_first = tried.lock().unwrap().insert(attempt.run_id().to_owned());
            match data.join("broken").exists() || data.join("slow").exists() && is_first {
                true => Err(musher::Failure::new("not now").with_code("JA018")),
                false => Ok(ActionOutput::default()),
            }
        })
    }

    fn read(&self, name: &str, properties: &[(&str, &str)]) -> CoordinatorFile {
        let properties: Properties =
            properties.iter().map(|&(name, it)| (name.into(), it.into())).collect();
        self.oozie().read_coordinators(self.app.path(name), &properties).unwrap()
    }

    fn start_with(&self, builder: Builder, name: &str, properties: &[(&str, &str)]) -> TestEngine {
        let (test, file) = (
            self.oozie().register(builder.enable_schedules()).test().unwrap(),
            self.read(name, properties),
        );
        assert!(file.report.is_valid(), "{}", file.report);
        file.coordinators.iter().for_each(|it| test.define_schedule(it.schedule()).wait().unwrap());
        test
    }

    fn start(&self) -> TestEngine {
        let test = self.start_with(Engine::builder(), "coordinator.xml", &[]);
        test.advance(2 * SECOND).unwrap();
        test
    }

    pub(super) fn arrive(&self, instances: &[&str]) {
        instances.iter().for_each(|it| self.app.write(&format!("data/{it}/_SUCCESS"), ""));
    }

    pub(super) fn notes(&self) -> String {
        std::mem::take(&mut *self.notes.lock().unwrap()).join(" ")
    }
}

pub(super) const HOUR: &str = "${coord:formatTime(coord:nominalTime(), 'H')}";

pub(super) fn inputs(each: &[(&str, &[&str])]) -> String {
    let input = |(name, calls): &(&str, &[&str])| {
        let names =
            if calls.len() == 2 { &["start-instance", "end-instance"][..] } else { &["instance"] };
        let instances =
            names.iter().zip(*calls).map(|(tag, it)| tags(tag, &[&format!("${{coord:{it}}}")]));
        format!(
            "<data-in name='{name}' dataset='{name}'>{}</data-in>",
            instances.collect::<String>()
        )
    };
    tags("input-events", &[&each.iter().map(input).collect::<String>()])
}

fn id(hour: u32) -> String {
    format!("c@2029-12-31T{hour:02}:00:00Z")
}

fn gate(test: &TestEngine, hour: u32) -> Node {
    test.by_id(id(hour)).query(GRAPH, ()).wait().unwrap().nodes.remove(0)
}

fn count(test: &TestEngine, filter: Filter) -> u64 {
    test.count(filter.workflow("oozie.action")).wait().unwrap()
}

#[test]
fn an_action_names_what_it_lacks_and_runs_when_that_comes_or_times_out() {
    let events = inputs(&[("x", &["current(-1)", "current(0)"])]);
    let site = Site::new(3, "<timeout>10</timeout>", &events, "${coord:dataIn('x')}");
    site.arrive(&["x/0"]);
    site.app.write("data/x/1/part-0", "unfinished");
    let test = site.start();
    assert_eq!(site.notes(), "x/0");
    let lack = "waiting since 2030-01-01T00:00Z for hdfs://nn/x/2/_SUCCESS, hdfs://nn/x/1/_SUCCESS";
    assert_eq!(gate(&test, 2).message.unwrap(), lack);

    let events = || test.by_id(id(2)).history().wait().unwrap().events().len();
    let before = events();
    test.advance(5 * MINUTE).unwrap();
    assert_eq!(events(), before, "a look that finds nothing new is recorded");
    test.crash().unwrap();
    site.arrive(&["x/1"]);
    test.advance(6 * MINUTE).unwrap();
    assert_eq!(site.notes(), "x/1,x/0");
    let reason = test.by_id(id(2)).info().wait().unwrap().reason.unwrap();
    assert_eq!(reason, "it timed out after 10m, waiting for hdfs://nn/x/2/_SUCCESS");
}

#[test]
fn ready_actions_take_turns_in_their_execution_order() {
    for (order, expected) in
        [("FIFO", "0 1 2 3"), ("lifo", "3 2 1 0"), ("LAST_ONLY", "3"), ("NONE", "")]
    {
        let site =
            Site::new(4, &tags("execution", &[order]), &inputs(&[("x", &["current(0)"])]), HOUR);
        site.arrive(&["x/0", "x/1", "x/2", "x/3"]);
        let test = site.start();
        assert_eq!(
            (&*site.notes(), count(&test, Filter::all().status(Status::Completed))),
            (expected, 4)
        );
    }
}

#[test]
fn throttle_bounds_the_waiting_and_concurrency_the_running() {
    let controls = "<concurrency>3</concurrency><throttle>2</throttle>";
    let site = Site::new(9, controls, &inputs(&[("x", &["current(0)"])]), HOUR);
    site.app.write("data/slow", "");
    let test = site.start();
    assert_eq!(count(&test, Filter::all()), 2);
    site.arrive(&["x/0", "x/1", "x/2", "x/3", "x/4", "x/5", "x/6", "x/7", "x/8"]);
    test.advance(10 * SECOND).unwrap();
    assert_eq!((&*site.notes(), count(&test, Filter::all())), ("0 1 2", 5));
    for _ in 0..6 {
        test.crash().unwrap();
        test.advance(MINUTE / 2 + SECOND).unwrap();
    }
    assert_eq!((&*site.notes(), count(&test, Filter::all().open())), ("3 4 5 6 7 8", 0));
}

#[test]
fn latest_and_future_count_only_what_exists() {
    let events = inputs(&[("x", &["latest(-1)", "latest(0)"]), ("y", &["future(1, 5)"])]);
    let site = Site::new(1, "", &events, "${coord:dataIn('x')}+${coord:dataIn('y')}");
    site.arrive(&["x/3", "y/1", "y/7"]);
    let test = site.start();
    assert_has(&gate(&test, 0).message.unwrap(), "${coord:latest(-1)} of hdfs://nn/x/");
    site.arrive(&["x/1", "x/20", "y/4"]);
    test.advance(MINUTE).unwrap();
    assert_eq!(site.notes(), "x/20,x/3+y/4");
}

#[test]
fn input_logic_chooses_combines_and_makes_do() {
    let (x, y) = ("<data-in dataset='x'/>", "<data-in dataset='y'/>");
    for (logic, at_once, later) in [
        (format!("<or name='it'>{x}{y}</or>"), "", ""),
        (format!("<or name='it' min='2'>{y}{x}</or>"), "x/2,x/0", ""),
        (format!("<combine name='it'>{x}{y}</combine>"), "x/2,y/1,x/0", ""),
        (format!("<and name='it' min='1' wait='5'>{x}{y}</and>"), "", "y/1,x/2,x/0"),
    ] {
        let range: &[_] = &["current(0)", "current(2)"];
        let events = inputs(&[("x", range), ("y", range)]) + &tags("input-logic", &[&logic]);
        let site = Site::new(1, "", &events, "${coord:dataIn('it')}");
        site.arrive(&["x/0", "x/2", "y/1"]);
        let test = site.start();
        assert_eq!(site.notes(), at_once, "{logic}");
        test.advance(6 * MINUTE).unwrap();
        assert_eq!(site.notes(), later, "{logic}");
    }
}

#[test]
fn actions_are_rerun_by_number_or_date_and_backfilled() {
    let output = "<output-events><data-out name='o' dataset='out'><instance>${coord:current(0)}</instance></data-out></output-events>";
    let site = Site::new(4, "", output, HOUR);
    site.app.write("data/broken", "");
    let test = site.start();
    let again = |actions, how| {
        let ids = rerun_actions(&test, "c", actions, how).wait().map_err(|it| it.to_string());
        test.advance(10 * MINUTE).unwrap();
        ids.map(|ids| (ids.len(), site.notes()))
    };
    let numbers = |scope: &str| Actions::Numbers(scope.into());
    assert_has(
        &again(numbers("1"), Rerun::new()).unwrap_err(),
        "E1018: `c@2029-12-31T00:00:00Z` has not ended",
    );
    assert_eq!(site.notes(), "0 1 2 3");
    fs::remove_file(site.app.path("data/broken")).unwrap();
    assert_eq!(
        again(numbers("1,3-9"), Rerun::new()),
        Ok((3, "".into())),
        "what had succeeded is repeated"
    );
    assert_eq!(test.by_id(id(3)).info().wait().unwrap().status, Status::Completed);

    site.arrive(&["out/1", "out/2", "out/3"]);
    site.edit("<value>", "<value>new");
    test.define_schedule(site.read("coordinator.xml", &[]).coordinators[0].schedule())
        .wait()
        .unwrap();
    let dates = Actions::Dates("2029-12-31T01:00Z::2029-12-31T02:00Z".into());
    assert_eq!(again(dates, Rerun::new().clean_up()), Ok((2, "new1 new2".into())));
    assert_eq!(again(numbers("4"), Rerun::new()), Ok((1, "new3".into())));
    assert_eq!(
        [1, 2, 3].map(|it| site.app.path(&format!("data/out/{it}")).exists()),
        [false, false, true]
    );
    assert_has(&again(numbers("3-1"), Rerun::new()).unwrap_err(), "swap its ends");

    let later = Backfill::new(
        "2029-12-31T03:00:00Z".parse().unwrap(),
        "2029-12-31T05:30:00Z".parse().unwrap(),
    );
    test.schedule("c").backfill(later).wait().unwrap();
    test.advance(MINUTE).unwrap();
    assert_eq!(site.notes(), "new4 new5");
}

#[test]
fn the_client_is_asked_about_all_paths_at_once_and_its_failure_is_no_answer() {
    let mut site = Site::new(12, "", &inputs(&[("x", &["current(-5)", "current(0)"])]), HOUR);
    site.app.settings.mounts.clear();
    site.app.settings.programs.insert("hadoop".into(), site.app.path("hadoop"));
    let client = format!(
        "#!/bin/sh\ncd {}; echo >> calls; shift 3\n[ -e down ] && echo 'ls: Connection refused' >&2 && exit 1\n\
         for it; do if [ -e \"data/${{it#hdfs://nn/}}\" ]; then echo \"-rw-r--r-- 3 a b 0 2030-01-01 00:00 $it\"; \
         else echo \"ls: \\`$it': No such file or directory\" >&2; fi; done",
        site.app.text("")
    );
    site.app.write("hadoop", &client);
    let test = site.start();
    site.app.write("calls", "");
    site.app.write("down", "");
    test.advance(MINUTE / 2).unwrap();
    let calls = site.app.read("calls").len();
    assert!((1..=12).contains(&calls), "12 actions, with 6 looks each, made {calls} calls");
    assert_has(&gate(&test, 3).message.unwrap(), "(looking failed: ls: Connection refused)");
    fs::remove_file(site.app.path("down")).unwrap();
    site.arrive(&["x/0", "x/1"]);
    test.advance(2 * MINUTE).unwrap();
    assert_eq!(site.notes(), "0 1");
}

#[test]
fn a_missed_sla_is_an_alert_and_each_state_is_notified() {
    let site = Site::new(1, "", &inputs(&[("x", &["current(0)"])]), HOUR);
    let sla = "<sla:info><sla:nominal-time>${coord:actualTime()}</sla:nominal-time>\
        <sla:should-start>1</sla:should-start><sla:should-end>${HOURS / 6}</sla:should-end>\
        <sla:alert-events>end_miss</sla:alert-events><sla:alert-contact>a@example.com</sla:alert-contact></sla:info>";
    site.edit("</action>", &format!("{sla}</action>"));
    let (heard, (url, seen)) = (Arc::<Mutex<Vec<Alert>>>::default(), serve(|_| (200, ().into())));
    let list = heard.clone();
    let alerts = Alerts::new(Workspace::new(site.app.path("work"))).subscribe(move |alert| {
        list.lock().unwrap().push(alert.clone());
        Ok(())
    });
    let url = [("oozie.coord.action.notification.url", &*format!("{url}/$status?$actionId"))];
    let test = site.start_with(alerts.register(Engine::builder()), "coordinator.xml", &url);
    alerts.start(&test).wait().unwrap();
    test.advance(9 * MINUTE).unwrap();
    assert_eq!(heard.lock().unwrap().len(), 0);
    test.advance(2 * MINUTE).unwrap();
    site.arrive(&["x/0"]);
    test.advance(MINUTE).unwrap();
    let [late, mended] = &heard.lock().unwrap().clone()[..] else { panic!("{heard:?}") };
    assert_eq!(
        late.text,
        format!("{} is late: its SLA has it end within 10m of 2030-01-01T00:00Z", id(0))
    );
    assert_eq!((late.contacts.as_deref(), mended.mended), (Some("a@example.com"), true));
    let calls: Vec<_> = seen.lock().unwrap().iter().map(|(line, _)| line.clone()).collect();
    let states: Vec<_> =
        calls.iter().filter_map(|it| Some(it.strip_suffix("-C%401")?.split_once('?')?.0)).collect();
    assert_eq!(states, ["GET /WAITING", "GET /RUNNING", "GET /SUCCEEDED"], "{calls:?}");
}

#[test]
fn a_bundle_configures_its_coordinators_and_holds_them_until_its_kick_off() {
    let site = Site::new(1, "", "", "${coord:name()}:${word}");
    let entry = |name: &str, enabled: &str| {
        let settings = properties("configuration", &[("word", &format!("${{stem}}{name}"))]);
        format!(
            "<coordinator name='{name}' enabled='{enabled}'><app-path>${{root}}</app-path>{settings}</coordinator>"
        )
    };
    site.app.write(
        "all/bundle.xml",
        &format!(
            "<bundle-app xmlns='uri:oozie:bundle:0.2' name='b'><controls><kick-off-time>2030-01-01T00:05Z\
             </kick-off-time></controls>{}{}{}</bundle-app>",
            entry("one", "true"), entry("off", "false"), entry("two", "true")
        ),
    );
    let root =
        format!("hdfs://cluster/apps/{}", site.app.folder.path().file_name().unwrap().display());
    site.app.write(
        "all/job.properties",
        &format!("root={root}\noozie.bundle.application.path=${{root}}/all"),
    );
    assert_has(&site.read("all/job.properties", &[]).report.to_string(), "`stem` is not defined");
    let test = site.start_with(Engine::builder(), "all/job.properties", &[("stem", "w")]);
    test.advance(4 * MINUTE).unwrap();
    assert_eq!(site.notes(), "");
    test.advance(2 * MINUTE).unwrap();
    let names: Vec<_> = test.schedules().wait().unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(
        (&*site.notes(), names),
        ("one:wone two:wtwo", vec!["b.one".into(), "b.two".into()])
    );
}

#[test]
fn each_mistake_has_its_line_and_its_remedy() {
    for (from, to, line, words) in [
        ("hours(1)", "hour(1)", 1, "did you mean `coord:hours`?"),
        ("${coord:hours(1)}", "0 0 * * 8", 1, "1 for Sunday"),
        ("T2:00Z", "", 1, "is not a time like 2009-01-01T08:00Z"),
        ("T2:00Z", "T0:00Z", 1, "there is no nominal time"),
        ("'UTC'", "'Berlin'", 1, "write `Europe/Berlin`"),
        ("<controls>", "<controls><execution>RANDOM</execution>", 3, "FIFO, LIFO"),
        ("shared.xml", "hdfs://other/shared.xml", 4, "is not on this machine"),
        ("dataset='x'", "dataset='xx'", 5, "did you mean `x`?"),
        ("current(-1)", "current(1)", 5, "start-instance is after"),
        ("current(-1)", "latest(-1)", 5, "the same function"),
        ("current(0)", "current(99999)", 5, "over 10000 instances"),
        ("dataIn('x')", "dataIn('z')", 6, "there is no data-in `z`"),
        ("dataIn('x')", "tableIn('x')", 6, "`coord:tableIn` is for HCatalog"),
    ] {
        let site = Site::new(
            2,
            "",
            &inputs(&[("x", &["current(-1)", "current(0)"])]),
            "${coord:dataIn('x')}",
        );
        site.edit(from, to);
        let file = site.read("coordinator.xml", &[]);
        assert_has(&file.report.to_string(), words);
        let lines: Vec<_> = file.report.errors().map(|it| it.line).collect();
        assert_eq!((lines, file.coordinators.len()), (vec![Some(line)], 0), "{}", file.report);
    }
}

#[test]
fn a_rerun_deletes_all_outputs_at_once_and_does_not_wait_for_the_throttle() {
    let output = "<output-events><data-out name='o' dataset='out'><instance>${coord:current(0)}</instance></data-out></output-events>";
    let events = inputs(&[("x", &["current(0)"])]) + output;
    let site = Site::new(3, "<throttle>1</throttle>", &events, HOUR);
    site.arrive(&["x/0", "x/1", "out/0", "out/1"]);
    let test = site.start();
    assert_eq!(site.notes(), "0 1");
    fs::remove_dir_all(site.app.path("data/x/1")).unwrap();
    rerun_actions(&test, "c", Actions::Numbers("1-2".into()), Rerun::new().clean_up())
        .wait()
        .unwrap();
    assert!(!site.app.path("data/out/1").exists());
    test.advance(MINUTE).unwrap();
    assert_eq!(site.notes(), "0");
}

#[test]
fn an_earlier_start_changes_no_job_id_and_no_backfill_goes_back_past_the_data() {
    let site = Site::new(2, "", &inputs(&[("x", &["current(0)"])]), HOUR);
    site.app.write("workflow.xml", &site.app.read("workflow.xml").replace("${note}", "${wf:id()}"));
    site.arrive(&["x/0", "x/1"]);
    site.edit("start='2029-12-31T00", "start='2029-12-31T01");
    let test = site.start();
    let first = site.notes();
    site.edit("start='2029-12-31T01", "start='2029-12-31T00");
    test.define_schedule(site.read("coordinator.xml", &[]).coordinators[0].schedule())
        .wait()
        .unwrap();
    rerun_actions(&test, "c", Actions::Numbers("2".into()), Rerun::new()).wait().unwrap();
    test.advance(MINUTE).unwrap();
    assert_eq!((first.ends_with("-coor-W"), site.notes()), (true, first));

    let before = "2029-12-30T23:00:00Z".parse().unwrap();
    test.schedule("c").backfill(Backfill::new(before, before)).wait().unwrap();
    test.advance(MINUTE).unwrap();
    let run = test.by_id("c@2029-12-30T23:00:00Z").info().wait().unwrap();
    assert_has(&run.reason.unwrap(), "`initial-instance`");
    assert_eq!(site.notes(), "");
}
