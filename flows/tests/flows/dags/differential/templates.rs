//! Templates: those that people write, and generated expressions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::*;

const ORACLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flows/dags/differential/templates.py");

const PARAMS: &str = "{t: true, f: false, none: null, l: [b, a], d: {z: 1, a: 2.0}, byint: {1: one}, \
    oct: 0644, big: 123456789012345678901234567890, day: 2021-03-07, stamp: 2021-03-07 03:00:00, \
    rows: [{name: x, n: 1}, {name: y, n: 5}]}";
const VARIABLES: [(&str, &str); 5] = [
    ("AIRFLOW_VAR_REGION", "eu"),
    ("AIRFLOW_VAR_LIMITS", r#"{"rows": 5, "bytes": 1.5}"#),
    ("AIRFLOW_CONN_WH", "postgresql://etl:a%40b@db:5432/sales?sslmode=require"),
    ("AIRFLOW_CONN_API", r#"{"host": "api", "port": "80", "extra": {"tier": 2}}"#),
    ("TZ", "UTC"),
];

/// What each kind of expression can be. `N`, `T`, `L`, `D` and `S` stand for a number, a text, a
/// list, a time and a span, and `A` for any of them. Those with none in them come first.
const GRAMMAR: [(char, usize, &[&str]); 5] = [
    (
        'N',
        8,
        &[
            "0",
            "3",
            "(-7)",
            "12",
            "2.5",
            "0.1",
            "true",
            "params.oct",
            "(N + N)",
            "(N - N)",
            "(N * N)",
            "(N / N)",
            "(N // N)",
            "(N % N)",
            "(-N)",
            "(N | round)",
            "(N | round(1))",
            "(N | round(1, 'floor'))",
            "(N | abs)",
            "(A | int)",
            "(A | float)",
            "(T | length)",
            "T.find(T)",
            "T.count('a')",
            "(L | length)",
            "D.day",
            "D.weekday()",
            "S.days",
            "S.total_seconds()",
            "(A < A)",
            "(N >= N)",
            "(D <= D)",
            "(D == D)",
            "(A == A)",
            "(T > T)",
            "(A in L)",
            "(T in T)",
            "(A + A == 1)",
            "(N if A else N)",
        ],
    ),
    (
        'T',
        8,
        &[
            "ds",
            "''",
            "'0'",
            "'a b'",
            "' 12 '",
            "'a-b-c'",
            "'éa_b'",
            "'3.5'",
            "(A ~ A)",
            "(T + T)",
            "(T * 2)",
            "T[1:]",
            "T[:-1]",
            "T.zfill(5)",
            "T.strip()",
            "T.upper()",
            "T.title()",
            "T.rjust(6, '.')",
            "T.replace('a', T)",
            "T.partition('-')[2]",
            "(T | title)",
            "(T | replace('-', A, 1))",
            "(T | urlencode)",
            "(A | string)",
            "(L | join(T))",
            "(L | tojson ~ '')",
            "('%s' % [A])",
            "('%03d' % N)",
            "('%.2f|%s' % (N, A))",
            "D.isoformat()",
            "D.strftime('%F %H:%M %z')",
            "(D | ds)",
            "(T or T)",
            "(T | upper)",
        ],
    ),
    (
        'L',
        3,
        &[
            "[]",
            "params.l",
            "[3, 1, 2]",
            "[N, T]",
            "(L + L)",
            "L[1:]",
            "(L * 2)",
            "T.split()",
            "T.split('-', 1)",
            "T.rsplit('-', 1)",
            "(T | list)",
            "([N, N, N] | sort)",
            "[[N, N] | max, [N, N] | sum]",
        ],
    ),
    (
        'D',
        5,
        &[
            "logical_date",
            "logical_date.in_timezone('America/New_York')",
            "logical_date.in_tz('Asia/Seoul')",
            "params.day",
            "params.stamp",
            "(D + S)",
            "(D - S)",
            "D.replace(day=1)",
            "logical_date.date()",
            "logical_date.in_timezone('America/New_York').add(days=7)",
            "logical_date.subtract(months=1, hours=3)",
            "logical_date.in_timezone('Europe/Paris').end_of('month')",
            "logical_date.start_of('week')",
        ],
    ),
    (
        'S',
        3,
        &[
            "macros.timedelta(days=7)",
            "macros.timedelta(hours=1.5)",
            "macros.timedelta(-1, 60)",
            "(S + S)",
            "(S - S)",
            "(S * 2)",
            "(-S)",
            "(S / 4)",
            "(params.day - params.day.replace(day=1))",
        ],
    ),
];

fn expression(rng: &mut Rng, kind: char, depth: u32) -> String {
    let chosen = GRAMMAR.iter().find(|it| it.0 == kind);
    let (_, plain, forms) = chosen.unwrap_or(&GRAMMAR[rng.usize(..GRAMMAR.len())]);
    let form = pick(rng, if depth == 0 { &forms[..*plain] } else { forms });
    let letters: Vec<_> = format!(" {form} ").chars().collect();
    let fill = |around: &[char]| match *around {
        [before, kind, after]
            if "NTLDSA".contains(kind) && !"%/_".contains(before) && !after.is_alphanumeric() =>
        {
            expression(rng, kind, depth.saturating_sub(1))
        }
        _ => around[1].into(),
    };
    letters.windows(3).map(fill).collect()
}

/// Each is the `input` of a DAG of its own, and is `None` if that is refused or fails.
fn rendered_by_musher(desk: &Desk, templates: &[String]) -> Vec<Option<String>> {
    let seen = Arc::new(Mutex::new(BTreeMap::new()));
    let notes = seen.clone();
    let note = move |attempt: &musher::Attempt, text: String| {
        Ok(_ = notes.lock().unwrap().insert(attempt.run_id().to_owned(), text))
    };
    let engine = crate::support::live(desk.code().activity(Activity::new("note"), note));
    let render = |(number, template): (usize, &String)| {
        let task = json!({"operator": "musher.Activity", "activity": "note", "input": template});
        let file = desk.read(&format!("d:\n  params: {PARAMS}\n  tasks: {{t: {task}}}"));
        let id = number.to_string();
        start(&engine, &id, file.choose(None).ok()?, json!({})).result().wait().ok()?;
        seen.lock().unwrap().remove(&id)
    };
    templates.iter().enumerate().map(render).collect()
}

#[test]
#[ignore = "needs Airflow; see .ci/airflow"]
fn a_template_gives_what_airflow_gives_and_fails_where_that_does() {
    if !with_environment(&VARIABLES.map(|(name, value)| (name.into(), value.into()))) {
        return;
    }
    let (desk, rng) = (Desk::new(), &mut seeded());
    let mut templates: Vec<_> = include_str!("templates.txt").lines().map(String::from).collect();
    templates.extend(
        (0..1500).map(|number| format!("{{{{ {} }}}}", expression(rng, 'A', 1 + number % 3))),
    );
    let paths =
        [desk.write("params.yml", PARAMS), desk.write("all.json", &json!(templates).to_string())];
    let answers: Vec<Option<String>> = ask_airflow(&desk, ORACLE, &paths, &[]);
    assert!(answers.iter().flatten().count() > 1000 && answers.contains(&None));

    let compared = templates.iter().zip(answers).zip(rendered_by_musher(&desk, &templates));
    let differing = compared.filter(|((_, airflow), musher)| airflow != musher);
    let fault = |((template, airflow), musher)| {
        format!("{template}\nAirflow: {airflow:?}\nMusher:  {musher:?}")
    };
    assert_none(&differing.map(fault).collect::<Vec<_>>());
}
