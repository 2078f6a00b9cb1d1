//! `$NAME`: what a launched command or function is given.

use super::*;

const VALUES: &[&str] = &[
    "word",
    "/data/sales",
    "two words",
    "0644",
    "5",
    "yes",
    "2021-03-07",
    "1.50",
    "",
    "null",
    "$V0",
    "a,b",
    "[1, b]",
    "{z: 1, a: 2}",
    "'quoted'",
    "it's",
    "a #b",
    "#b",
    "a\\tb",
    " padded ",
    "&x y",
    "postgres://etl:p%40ss@db/wh?ssl=1",
];

/// `N` stands for a variable's name.
const REFERENCES: &[&str] =
    &["$N", "$N", "${N}", "$N/tmp", "a${N}b", "$$N", "$N$N", "x $N", "$N_x", "${N:-d}", "$1$N"];

fn write_case(case: &Case<'_>, rng: &mut Rng) {
    // One name in the range is not set.
    let text = pick(rng, REFERENCES).replace('N', &format!("V{}", rng.usize(..=VALUES.len())));
    let quoted = pick(rng, &["T", "T", "'T'", "\"T\""]).replace('T', &text);
    let seen = case.path("seen");
    let (seen, bash) = (seen.display(), "operator: airflow.operators.bash.BashOperator");
    let python = "operator: airflow.operators.python.PythonOperator\npython_callable: jobs.note";
    let task = match rng.u8(..5) {
        0 => format!("{bash}\nenv:\n  X: {quoted}\nbash_command: printenv X > {seen}"),
        1 => format!("{bash}\nenv: {{X: x}}\nbash_command: |\n  echo \"{text}\" '{text}' > {seen}"),
        2 => format!("{python}\nop_args: [{seen}, [{quoted}]]"),
        3 => format!("{python}\nop_args:\n- {seen}\n- {quoted}: 1"),
        _ => format!("{python}\nop_kwargs:\n  path: {seen}\n  value: {quoted}"),
    };
    // `$$` would be the shell's process id.
    let task = if task.contains("echo") { task.replace("$$", "$") } else { task };
    let task = task.replace('\n', "\n      ");
    case.write("d.yml", &format!("dag_a:\n  schedule: None\n  tasks:\n    t:\n      {task}\n"));
}

#[test]
#[ignore = "needs Airflow"]
fn a_task_is_given_what_it_is_in_airflow_or_check_says_otherwise() {
    let variables =
        VALUES.iter().enumerate().map(|(n, value)| (format!("V{n}"), value.to_string()));
    if !with_environment(&variables.collect::<Vec<_>>()) {
        return;
    }
    let (cases, mut faults, mut compared) = (Cases::generate(200, write_case), Vec::new(), 0);
    let engine = crate::support::live(cases.desk.code());
    for (case, theirs) in cases.ask(&["--run"]) {
        let Some(theirs) = theirs.get("dag_a").and_then(Value::as_str) else { continue };
        let file = case.read().pop().unwrap();
        if says_it_differs(&file) || file.dags.is_empty() {
            continue;
        }
        let run = start(&engine, &case.number.to_string(), &file.dags[0], json!({}));
        let (result, ours) = (run.result().wait(), crate::support::read(case.path("seen")));
        compared += 1;
        if ours != theirs {
            faults
                .push(format!("{ours:?} ({result:?}), and in Airflow {theirs:?}\n{}", case.show()));
        }
    }
    assert_none(&faults);
    assert!(compared >= 140, "only {compared} were compared");
}
