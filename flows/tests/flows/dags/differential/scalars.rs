//! One value, in every way that YAML lets it be written.

use super::definitions::describe;
use super::*;

const PIECES: &[&str] = &[
    "0",
    "1",
    "7",
    "9",
    "12",
    "59",
    "60",
    "_",
    ".",
    ":",
    "-",
    "+",
    "e",
    "E+",
    "0x",
    "0o",
    "0b",
    "f",
    "2021-03-07",
    "2021-3-7",
    " 03:04:05",
    "T3:04:05",
    "Z",
    " +9",
    "-05:30",
    ".inf",
    ".NaN",
    "y",
    "No",
    "oN",
    "OFF",
    "null",
    "~",
    "True",
    "=",
    " ",
    "#",
    ",",
    "?",
    "é",
    "\\",
    "\\n",
    "\\x41",
    "''",
    "99999999999999999999",
];

/// `V` stands for the text.
const FORMS: &[&str] = &[
    " V\n",
    " V\n",
    " V\n",
    " V",
    " [V]\n",
    " {k: V}\n",
    " {V: 1}\n",
    " {V}\n",
    "\n      V: 1\n      z: 2\n",
    "\n    - V\n    - - V\n",
    " 'V'\n",
    " \"V\"\n",
    " \"V\n\n      V\\\n      V\"\n",
    " V\n      V\n",
    " |\n      V\n\n       V\n\n",
    " |\n      V",
    " |+\n      V\n\n",
    " >\n      V\n      V\n\n       V\n",
    " >-\n      V\n      V",
    " >\n      V\n      V",
    " !!str V\n",
    " !!float V\n",
    " !!int 'V'\n",
    " {__join__: [a, V]}\n",
    " [&a {k: V, b: 1}, {a: 1, <<: *a, b: 2}, {<<: [{k: 0, c: 1}, *a]}]\n",
];

fn write_case(case: &Case<'_>, rng: &mut Rng) {
    let text: String = (0..rng.u8(1..4)).map(|_| pick(rng, PIECES)).collect();
    let value = pick(rng, FORMS).replace('V', &text);
    let tasks = "{t: {operator: airflow.operators.empty.EmptyOperator}}";
    case.write(
        "d.yml",
        &format!("dag_a:\n  schedule: None\n  tasks: {tasks}\n  params:\n    p:{value}"),
    );
}

#[test]
#[ignore = "needs Airflow"]
fn a_value_is_what_pyyaml_makes_of_it_or_is_refused() {
    let (cases, mut faults) = (Cases::generate(2000, write_case), Vec::new());
    let (mut compared, mut refused) = (0, 0);
    for (case, theirs) in cases.ask(&[]) {
        let Some(theirs) = theirs.get("dag_a").map(|it| &it["params"]) else { continue };
        let file = case.read().pop().unwrap();
        let Some(ours) = file.dags.first().map(|it| describe(it)["params"].take()) else {
            assert!(file.report.errors().all(|it| it.line.is_some() && it.suggestion.is_some()));
            refused += 1;
            continue;
        };
        compared += 1;
        if ours != *theirs {
            faults.push(format!("{ours}, and in Airflow {theirs}\n{}", case.show()));
        }
    }
    assert_none(&faults);
    assert!(compared >= 1400 && refused <= 60, "{compared} compared, and {refused} refused");
}
