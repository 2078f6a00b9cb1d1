//! Defaults, groups, dates and arguments: whole DAGs, setting by setting.

use super::*;

const DAY: &str = "{__type__: datetime.timedelta, days: 1}";
const SPANS: &[&str] = &[
    DAY,
    "{__type__: datetime.timedelta, minutes: 1.5}",
    "{__type__: datetime.timedelta, __args__: [0, 20], hours: 2}",
];
const SCALARS: &[&str] = &[
    "1",
    "0644",
    "10_000",
    "1:30",
    "1e3",
    "2.50",
    "no",
    "'no'",
    "~",
    "text",
    "2021-03-07",
    "[b, a]",
    "[]",
    "{}",
    DAY,
    "{__join__: [a, 1, yes]}",
    "{404: skip, on: 1}",
    "!!python/tuple [1, 2]",
    "{__type__: datetime.datetime, year: 2021, month: 3, day: 7, hour: 3}",
    "{__type__: builtins.list, items: [1, {z: 1, a: 2}]}",
];
const TASK_SETTINGS: &[(&str, &[&str])] = &[
    ("retries", &["0", "2", "010", "'3'", "null"]),
    ("retry_delay", &["30", "1:30", DAY]),
    ("retry_exponential_backoff", &["true", "off"]),
    ("max_retry_delay", SPANS),
    ("execution_timeout", SPANS),
    ("owner", &["ada", "'bo b'"]),
    ("priority_weight", &["3", "-2", "10"]),
    ("weight_rule", &["downstream", "upstream", "absolute"]),
    ("trigger_rule", &["all_done", "one_success", "none_failed_or_skipped", "dummy"]),
    ("do_xcom_push", &["yes", "False"]),
];
const BASH_SETTINGS: &[(&str, &[&str])] = &[
    ("env", &["{A: one}", "{B: two}", "{A: three, C: four}", "{}", "null"]),
    ("append_env", &["true", "false"]),
    ("cwd", &["/tmp", "/var", "null"]),
    ("skip_on_exit_code", &["3", "[4, 5]", "null"]),
];
const OWN_DATES: &[(&str, &[&str])] = &[
    ("start_date", &["2021-02-01 00:00:00", "2021-03-20T10:00:00+09:00"]),
    ("end_date", &["2021-04-02 00:00:00", "2021-09-01T00:00:00Z"]),
];
const DAG_SETTINGS: &[(&str, &[&str])] = &[
    ("description", &["one", "two", "null"]),
    ("tags", &["[b, a]", "[c]", "[a, dagfactory, d]"]),
    ("catchup", &["true", "yes", "false"]),
    ("max_active_runs", &["1", "0x4"]),
    ("dagrun_timeout", SPANS),
    ("is_paused_upon_creation", &["true", "false"]),
    ("end_date", &["2021-06-01", "'2021-05-01 12:00'"]),
    ("schedule", SCHEDULES),
];
const SCHEDULES: &[&str] = &["'@daily'", "0 3 * * 1", "'@once'", "None", DAY];
const START_DATES: &[&str] = &[
    "2021-03-07",
    "'2021-03-08'",
    "2021-03-07 05:30:00",
    "{__type__: datetime.datetime, __args__: [2021, 3, 1]}",
];

type Entries = Vec<(String, String)>;

fn map(entries: Entries) -> String {
    let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
    format!("{{{}}}", entries.join(", "))
}

fn block(entries: Entries, indent: &str) -> String {
    entries.iter().map(|(key, value)| format!("{indent}{key}: {value}\n")).collect()
}

fn entry(key: &str, value: impl ToString) -> (String, String) {
    (key.into(), value.to_string())
}

/// Each setting has one chance in `odds`.
fn some_of(rng: &mut Rng, odds: u8, settings: &[(&str, &[&str])]) -> Entries {
    let one = |(key, values): &(&str, &[&str])| {
        (rng.u8(..odds) == 0).then(|| entry(key, pick(rng, values)))
    };
    settings.iter().filter_map(one).collect()
}

/// The keys are few, so that maps from different places meet.
fn values(rng: &mut Rng, depth: u8) -> String {
    let mut keys = ["zone", "db", "table", "all"];
    rng.shuffle(&mut keys);
    let count = rng.usize(1..=3);
    let one = |key: &&str| match depth > 0 && rng.bool() {
        true => entry(key, values(rng, depth - 1)),
        false => entry(key, pick(rng, SCALARS)),
    };
    map(keys[..count].iter().map(one).collect())
}

fn maybe_values(rng: &mut Rng, odds: u8, key: &str) -> Option<(String, String)> {
    (rng.u8(..odds) == 0).then(|| entry(key, values(rng, 2)))
}

fn default_args(rng: &mut Rng) -> Entries {
    let mut args = [some_of(rng, 5, TASK_SETTINGS), some_of(rng, 3, BASH_SETTINGS)].concat();
    args.extend(["params", "op_kwargs", "table"].iter().filter_map(|it| maybe_values(rng, 5, it)));
    args
}

/// For a DAG, a `default` or a `defaults.yml`.
fn dag_settings(rng: &mut Rng, mut args: Entries) -> Entries {
    let mut settings = some_of(rng, 3, DAG_SETTINGS);
    settings.extend(maybe_values(rng, 2, "params"));
    if rng.bool() {
        args.extend(default_args(rng));
    }
    settings.extend((!args.is_empty()).then(|| entry("default_args", map(args))));
    settings
}

/// A list with this key for the name, or a map.
fn named(rng: &mut Rng, key: &str, mut all: Vec<(String, Entries)>) -> String {
    rng.shuffle(&mut all);
    let is_list = rng.bool();
    let line = |(name, entries): (String, Entries)| match is_list {
        true => format!("\n    - {}", map([vec![entry(key, name)], entries].concat())),
        false => format!("\n    {name}: {}", map(entries)),
    };
    all.into_iter().map(line).collect()
}

fn operator(rng: &mut Rng, may_be_decorated: bool, decorated: &[String]) -> Entries {
    let of = |class: &str| entry("operator", format!("airflow.operators.{class}Operator"));
    match rng.u8(..4) {
        0 => vec![of("empty.Empty")],
        1 => {
            let mut entries = vec![of("python.Python"), entry("python_callable", "jobs.take")];
            entries.extend(maybe_values(rng, 2, "op_kwargs"));
            entries.extend(rng.bool().then(|| entry("op_args", format!("[{}]", values(rng, 0)))));
            entries
        }
        2 if may_be_decorated => {
            let mut entries =
                some_of(rng, 2, &[("multiple_outputs", &["true"]), ("zone", SCALARS)]);
            entries.push(entry("decorator", "airflow.decorators.task"));
            entries.push(entry("python_callable", "jobs.make"));
            if let Some(source) = rng.choice(decorated) {
                let key = pick(rng, &["", "['rows']"]);
                entries.push(entry("other", format!("\"+{source}{key}\"")));
                entries.push(entry("dependencies", format!("[{source}]")));
            }
            entries
        }
        _ => {
            let entries = vec![of("bash.Bash"), entry("bash_command", "echo 1")];
            [entries, some_of(rng, 4, BASH_SETTINGS)].concat()
        }
    }
}

/// Tasks and groups, each of which depends only on those that were complete before it began.
#[derive(Default)]
struct Members {
    tasks: Vec<(String, Entries)>,
    groups: Vec<(String, Entries)>,
    complete: Vec<String>,
    decorated: Vec<String>,
}

impl Members {
    fn add(&mut self, rng: &mut Rng, around: Option<&str>, depth: u8) {
        let is_group = depth < 3 && rng.u8(..3) == 0;
        let mut entries = match is_group {
            true => some_of(rng, 5, &[("prefix_group_id", &["true"])]),
            // dag-factory cannot find a decorated task that is in a group.
            false => operator(rng, around.is_none(), &self.decorated),
        };
        let before: Vec<_> = self.complete.iter().filter(|_| rng.u8(..3) == 0).cloned().collect();
        if entries.iter().all(|(key, _)| key != "dependencies") {
            entries.push(entry("dependencies", format!("[{}]", before.join(", "))));
        }
        entries.extend((rng.u8(..4) == 0).then(|| entry("default_args", map(default_args(rng)))));
        let name = format!("{}{}", if is_group { "g" } else { "t" }, rng.u32(..));
        if is_group {
            entries.extend(around.map(|it| entry("parent_group_name", it)));
            (0..rng.u8(1..4)).for_each(|_| self.add(rng, Some(&name), depth + 1));
            self.groups.push((name.clone(), entries));
        } else {
            entries.extend(around.map(|it| entry("task_group_name", it)));
            entries.extend([some_of(rng, 6, TASK_SETTINGS), some_of(rng, 5, OWN_DATES)].concat());
            entries.extend(maybe_values(rng, 4, "params"));
            self.decorated
                .extend(entries.iter().any(|it| it.0 == "decorator").then(|| name.clone()));
            self.tasks.push((name.clone(), entries));
        }
        self.complete.push(name);
    }
}

fn dag(rng: &mut Rng, id: &str) -> String {
    let mut start = some_of(rng, 2, &[("timezone", &["Asia/Seoul", "America/New_York"])]);
    start.push(entry("start_date", pick(rng, START_DATES)));
    let mut settings = match rng.bool() {
        true => [dag_settings(rng, Vec::new()), start].concat(),
        false => dag_settings(rng, start),
    };
    settings.extend(some_of(rng, 4, &[("max_active_tasks", &["3"])]));
    let mut members = Members::default();
    (0..rng.u8(1..6)).for_each(|_| members.add(rng, None, 0));
    settings.push(entry("tasks", named(rng, "task_id", members.tasks)));
    if !members.groups.is_empty() {
        settings.push(entry("task_groups", named(rng, "group_name", members.groups)));
    }
    format!("{id}:\n{}", block(settings, "  "))
}

fn write_case(case: &Case<'_>, rng: &mut Rng) {
    // With no schedule at all, Airflow 2 and Airflow 3 disagree.
    let mut outermost = dag_settings(rng, Vec::new());
    outermost.retain(|(key, _)| key != "schedule");
    outermost.push(entry("schedule", pick(rng, SCHEDULES)));
    case.write("defaults.yml", &block(outermost, ""));
    for name in ["a/defaults.yaml", "a/b/defaults.yml", "a/b/defaults.yaml"] {
        let settings = dag_settings(rng, Vec::new());
        if !settings.is_empty() && rng.bool() {
            case.write(name, &block(settings, ""));
        }
    }
    let default = format!("default: {}\n", map(dag_settings(rng, Vec::new())));
    let text = [default, dag(rng, "dag_a"), dag(rng, "dag_b")];
    let file = pick(rng, &["dag.yml", "a/dag.yml", "a/b/dag.yaml", "a/b/c/dag.yml"]);
    case.write(file, &text[rng.usize(..2)..].concat());
}

/// In the oracle's terms.
pub(super) fn describe(dag: &Dag) -> Value {
    let (stored, timetable) = (json!(dag), dag.timetable());
    let (about, tasks) = (&stored["about"], stored["tasks"].as_array().unwrap());
    let describe_task = |task: &Value| {
        let id_at = |at: &Value| tasks[at.as_u64().unwrap() as usize]["id"].as_str();
        let mut upstream: Vec<_> = task["upstream"].as_array().unwrap().iter().map(id_at).collect();
        upstream.sort();
        let mut params = about["params"].as_object().unwrap().clone();
        params.extend(task["params"].as_object().unwrap().clone());
        params.remove("__order__");
        let mut described = json!({
            "operator": describe_operator(task),
            "upstream": upstream,
            "params": params,
            "start": task.get("start").unwrap_or(&json!(timetable.start)),
            "end": task.get("end").unwrap_or(&json!(timetable.end)),
        });
        for key in ["rule", "retries", "timeout", "priority", "owner", "pushes_result"] {
            described[key] = task[key].clone();
        }
        (task["id"].as_str().unwrap().to_owned(), described)
    };
    let first =
        timetable.due(None, at("2022-01-01T00:00:00Z")).next().filter(|_| timetable.catchup);
    let mut described = json!({
        "catchup": timetable.catchup,
        "zone": timetable.zone.to_string(),
        "first_run": first.map(|it| [it.interval_start, it.run_after]),
        "tasks": tasks.iter().map(describe_task).collect::<Map<_, _>>(),
    });
    for key in ["description", "tags", "params"] {
        described[key] = about[key].clone();
    }
    for key in ["max_active_runs", "max_active_tasks", "timeout", "begins_paused"] {
        described[key] = stored[key].clone();
    }
    described
}

fn describe_operator(task: &Value) -> Value {
    let Some(python) = task["operator"].get("python") else {
        return task["operator"]["bash"].clone();
    };
    let result = |(name, source): (&String, &Value)| {
        let key = python["result_keys"][name].as_str().unwrap_or("return_value");
        (name.clone(), json!([source, key]))
    };
    json!({
        "op_args": python["arguments"]["op_args"],
        "op_kwargs": python["arguments"]["op_kwargs"],
        "results": python["results"].as_object().unwrap().iter().map(result).collect::<Map<_, _>>(),
        "multiple_outputs": task["multiple_outputs"] == true,
    })
}

/// Where two values first part.
fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    let inner = ours.as_object().zip(theirs.as_object()).and_then(|(ours, theirs)| {
        let within = |(key, it)| Some(format!(".{key}{}", difference(it, theirs.get(key)?)?));
        ours.iter().find_map(within)
    });
    inner.or_else(|| (ours != theirs).then(|| format!(" is {ours}, and in Airflow {theirs}")))
}

#[test]
#[ignore = "needs Airflow"]
fn dags_have_the_settings_that_airflow_gives_them() {
    let (cases, mut faults, mut compared) = (Cases::generate(150, write_case), Vec::new(), 0);
    for (case, theirs) in cases.ask(&[]) {
        let file = case.read().pop().unwrap();
        let says_end_differs =
            file.report.warnings().any(|it| it.message.contains("would read it as"));
        let excuse = |mut dag: Value| {
            for task in dag["tasks"].as_object_mut().unwrap().values_mut() {
                if says_end_differs {
                    task["end"].take();
                }
                // An empty task has no use for them, and Airflow merges its own in another way.
                if task["operator"].is_null() {
                    task["params"].take();
                }
            }
            dag
        };
        for (id, theirs) in theirs {
            let fault = match file.choose(Some(&id)) {
                Ok(ours) => difference(&excuse(describe(ours)), &excuse(theirs)),
                Err(error) => Some(format!(" is refused: {error}")),
            };
            faults.extend(fault.map(|it| format!("{id}{it}\n{}", case.show())));
            compared += 1;
        }
    }
    assert_none(&faults);
    assert!(compared >= 250, "Airflow loaded only {compared} of 300");
}
