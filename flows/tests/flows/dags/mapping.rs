//! `expand` and `partial`.

use super::*;

fn outputs(desk: &Desk, client: &Client, task: &str) -> Vec<String> {
    let last_line = |it: &Node| {
        let log = desk.workspace().read_log("run", it.logs.last().unwrap(), 0, 1 << 20).unwrap();
        log.text.lines().last().unwrap_or_default().to_owned()
    };
    node(client, "run", task).instances.iter().map(last_line).collect()
}

#[test]
fn two_lists_give_their_product_in_airflows_order() {
    let desk = Desk::new();
    let (engine, result) = desk.run(
        &tasks(
            "a: {operator: BashOperator, partial: {append_env: true}, expand: {bash_command: ['echo x$ITEM', 'echo y$ITEM'], env: [{ITEM: '1'}, {ITEM: '2'}]}}",
        ),
        json!({}),
    );
    result.unwrap();
    assert_eq!(outputs(&desk, &engine, "a"), ["x1", "x2", "y1", "y2"]);
}

#[test]
fn a_result_is_mapped_over_in_a_chain_and_gathered() {
    let desk = Desk::new();
    desk.write(
        "jobs.py",
        "def numbers(): return [1, 2, 3]\ndef add(x, y): return x + y\ndef show(all): print(list(all))\n",
    );
    let task = "decorator: airflow.decorators.task, python_callable: jobs";
    let (engine, result) = desk.run(
        &tasks(&format!(
            "numbers: {{{task}.numbers}}
             once: {{{task}.add, partial: {{y: 10}}, expand: {{x: +numbers}}}}
             twice: {{{task}.add, partial: {{y: 100}}, expand: {{x: once.output}}}}
             show: {{{task}.show, all: +twice}}"
        )),
        json!({}),
    );
    result.unwrap();
    assert_eq!(desk.output(&engine, "show"), "[111, 112, 113]");
}

#[test]
fn an_empty_list_skips_and_what_is_no_list_fails() {
    let desk = Desk::new();
    let (engine, result) = desk.run(
        &tasks(
            "none: {operator: BashOperator, bash_command: 'echo []'}
             word: {operator: BashOperator, bash_command: echo word}
             a: {operator: musher.Activity, activity: step, expand: {input: none.output}}
             b: {operator: musher.Activity, activity: step, expand: {input: word.output}}",
        ),
        json!({}),
    );
    assert_mentions(result.unwrap_err(), &["list"]);
    assert_eq!(node(&engine, "run", "a").state.as_str(), "skipped");
}

#[test]
fn items_of_a_result_stay_text() {
    let desk = Desk::new();
    desk.write("jobs.py", "def envs(): return [{'T': '{{ 6 * 7 }} $(echo no) $HOME'}]\n");
    let (engine, result) = desk.run(
        &tasks(
            r#"envs: {operator: PythonOperator, python_callable: jobs.envs}
               a: {operator: BashOperator, bash_command: 'echo "$T"', expand: {env: envs.output}}"#,
        ),
        json!({}),
    );
    result.unwrap();
    assert_eq!(outputs(&desk, &engine, "a"), ["{{ 6 * 7 }} $(echo no) $HOME"]);
}
