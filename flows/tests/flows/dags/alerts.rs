//! Alerts, on the virtual clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use musher_flows::alert::{Alert, Alerts, Kind};

use super::*;
use crate::server::serve;

const FAILS_IF_TOLD: &str = "tasks: {a: {input: {fails: '{{ dag_run.conf.get(\"fails\") }}'}}}";

struct Watched {
    test: TestEngine,
    desk: Desk,
    delivered: Arc<Mutex<Vec<Alert>>>,
    is_down: Arc<AtomicBool>,
}

impl Watched {
    fn new(adjust: impl FnOnce(Alerts) -> Alerts) -> Self {
        let (desk, delivered) = (Desk::new(), Arc::<Mutex<Vec<Alert>>>::default());
        let is_down = Arc::<AtomicBool>::default();
        let (inbox, outage) = (delivered.clone(), is_down.clone());
        let alerts = adjust(Alerts::new(desk.workspace())).subscribe(move |alert| {
            if outage.load(Ordering::SeqCst) {
                return Err(Failure::new("the pager is down"));
            }
            // It depends on the machine.
            inbox.lock().unwrap().extend((alert.kind != Kind::DiskFilling).then(|| alert.clone()));
            Ok(())
        });
        let test = alerts.register(desk.code()).test().unwrap();
        alerts.start(&test).wait().unwrap();
        test.advance(SECOND).unwrap();
        Self { test, desk, delivered, is_down }
    }

    fn run(&self, id: &str, rest: &str, conf: Value) {
        let mut run = self.desk.dag(&steps(rest)).manual_run(self.test.now(), self.test.now());
        run.conf = serde_json::from_value(conf).unwrap();
        self.test.launch(DAG, id, run).label("dag", "d").start().wait().unwrap();
    }

    /// Those that are delivered in this time.
    fn after(&self, time: Duration) -> Vec<Alert> {
        self.test.advance(time).unwrap();
        std::mem::take(&mut self.delivered.lock().unwrap())
    }

    fn kinds_after(&self, time: Duration) -> Vec<(Kind, bool)> {
        self.after(time).iter().map(|it| (it.kind, it.mended)).collect()
    }
}

#[test]
fn a_failure_is_told_once_through_an_outage_and_a_crash_and_then_its_mending() {
    let watched = Watched::new(|it| it.console_url("http://console/"));
    watched.is_down.store(true, Ordering::SeqCst);
    watched.run("a b", FAILS_IF_TOLD, json!({"fails": true}));
    assert_eq!(watched.after(MINUTE), []);
    watched.test.crash().unwrap();
    watched.is_down.store(false, Ordering::SeqCst);
    let [alert] = &watched.after(6 * MINUTE)[..] else { panic!("there is not one alert") };
    assert_eq!((alert.kind, &*alert.id, &*alert.status), (Kind::Failed, "a b", "failed"));
    assert_mentions(&alert.text, &["no luck", "http://console/#/run?id=a+b"]);

    watched.run("next", FAILS_IF_TOLD, json!({}));
    assert_eq!(watched.kinds_after(MINUTE), [(Kind::Failed, true)]);
    watched.run("last", FAILS_IF_TOLD, json!({}));
    assert_eq!(watched.after(MINUTE), []);
}

#[test]
fn many_failures_are_few_alerts_that_count_them_all() {
    let (watched, mut alerts) = (Watched::new(|it| it), Vec::new());
    for number in 0..100 {
        watched.run(&number.to_string(), FAILS_IF_TOLD, json!({"fails": true}));
        alerts.extend(watched.after(SECOND));
    }
    alerts.extend(watched.after(16 * MINUTE));
    assert_eq!(alerts.iter().map(|it| it.count).collect::<Vec<_>>(), [1, 1, 1, 97]);
}

#[test]
fn a_run_that_hangs_is_late_and_then_times_out() {
    let watched = Watched::new(|it| it.deadline(MINUTE));
    watched.run("run", "dagrun_timeout: 3m\ntasks: {a: {input: {seconds: 9999}}}", json!({}));
    assert_eq!(watched.after(MINUTE - SECOND), []);
    assert_eq!(watched.kinds_after(MINUTE + 2 * SECOND), [(Kind::Late, false)]);
    assert_eq!(watched.kinds_after(3 * MINUTE), [(Kind::TimedOut, false)]);
    watched.run("next", FAILS_IF_TOLD, json!({}));
    assert_eq!(watched.kinds_after(2 * MINUTE), [(Kind::Failed, true), (Kind::Late, true)]);
}

#[test]
fn a_late_run_is_told_of_though_another_ends_as_it_becomes_so() {
    let watched = Watched::new(|it| it.deadline(100 * MINUTE));
    watched.run("first", "tasks: {a: {input: {seconds: 12000}}}", json!({}));
    watched.test.advance(100 * MINUTE - SECOND / 2).unwrap();
    watched.run("second", "tasks: {a: {input: {seconds: 99999}}}", json!({}));
    let ids: Vec<_> = watched.after(120 * MINUTE).into_iter().map(|it| it.id).collect();
    assert_eq!(ids, ["first", "second"]);
}

#[test]
fn a_success_that_began_before_a_failure_does_not_mend_it() {
    let watched = Watched::new(|it| it);
    watched.run("bad", "tasks: {a: {input: {seconds: 60, fails: true}}}", json!({}));
    watched.run("good", "tasks: {a: {input: {seconds: 120}}}", json!({}));
    assert_eq!(watched.kinds_after(10 * MINUTE), [(Kind::Failed, false)]);
}

#[test]
fn a_paused_schedule_is_told_of_at_its_files_deadline() {
    let watched = Watched::new(|it| it);
    let text = "schedule: '@daily'\nstart_date: 2000-01-01\nend_date: 2000-01-01\ncatchup: true\n\
                deadline: 1h\nis_paused_upon_creation: true\ntasks: {a: {}}";
    let schedule = watched.desk.dag(&steps(text)).schedule(watched.test.now());
    watched.test.define_schedule(schedule).wait().unwrap();
    let alerts = watched.after(2 * MINUTE);
    assert_eq!(alerts.len(), 1);
    assert_mentions(&alerts[0].text, &["d@2000-01-01T00:00:00Z has not started", "paused"]);
    watched.test.schedule("d").resume().wait().unwrap();
    assert_eq!(watched.kinds_after(2 * MINUTE), [(Kind::NotStarted, true)]);
}

#[test]
fn a_stall_is_told_of_and_so_is_its_end() {
    let watched = Watched::new(|it| it);
    watched.run("run", "tasks: {a: {activity: missing}}", json!({}));
    assert_eq!(watched.kinds_after(2 * MINUTE), [(Kind::Stalled, false)]);
    watched.test.by_id("run").terminate("enough").wait().unwrap();
    assert!(watched.kinds_after(2 * MINUTE).contains(&(Kind::Stalled, true)));
}

#[test]
fn a_webhook_is_retried_and_gets_text_that_calls_nobody() {
    let mut refusals = 0..2;
    let (url, seen) = serve(move |_| (refusals.next().map_or(200, |_| 503), Value::Null));
    let watched = Watched::new(|it| it.url(url));
    watched.run("<!channel>", FAILS_IF_TOLD, json!({"fails": true}));
    watched.after(MINUTE);
    let seen = seen.lock().unwrap();
    let posts = seen.iter().map(|it| serde_json::from_str::<Value>(&it.1).unwrap());
    let texts: Vec<_> = posts.filter(|it| it["kind"] == "failed").collect();
    assert_eq!(texts.len(), 3);
    assert_mentions(&texts[2]["text"], &["&lt;!channel&gt; has failed"]);
}
