//! Callbacks and mail.

use super::*;
use crate::support::{eventually, live, read};

fn write_callbacks(desk: &Desk) {
    let note = "def note(context, word):\n    ti = context['ti']\n    \
                with open(__file__ + '.notes', 'a') as notes:\n        \
                print(word, ti.task_id, ti.try_number, file=notes)\n";
    desk.write(
        "hooks.py",
        &format!("{note}def broken(context): raise ValueError('a broken hook')\n"),
    );
}

#[test]
fn each_callback_is_called_once_and_one_that_fails_changes_nothing() {
    let desk = Desk::new();
    write_callbacks(&desk);
    let hook = |name| format!("on_{name}_callback: {{callback: hooks.note, word: {name}}}");
    let hooks = ["success", "retry", "failure"].map(hook).join(", ");
    let text = tasks(&format!(
        "a: {{operator: BashOperator, bash_command: 'true', {hooks}}}
         b: {{operator: BashOperator, bash_command: 'true', on_success_callback: hooks.broken, dependencies: [a]}}
         c: {{operator: BashOperator, bash_command: 'false', retries: 1, retry_delay: 0, {hooks}, dependencies: [b]}}"
    ));
    let of_dag = "\n  on_failure_callback: {callback: hooks.note, word: dag}";
    let (engine, _) = desk.run(&(text + of_dag), json!({}));
    assert_mentions(states(&engine), &["a:succeeded b:succeeded c:failed"]);
    assert_eq!(read(desk.path("hooks.py.notes")), "success a 1\nretry c 1\nfailure c 2\ndag c 2\n");
}

#[test]
fn a_dags_callback_is_called_when_its_run_times_out() {
    let desk = Desk::new();
    write_callbacks(&desk);
    let text = tasks("a: {operator: FileSensor, filepath: none}")
        + "\n  dagrun_timeout: 1s\n  on_failure_callback: {callback: hooks.note, word: dag}";
    assert!(desk.run(&text, json!({})).1.is_err());
    assert_eq!(read(desk.path("hooks.py.notes")), "dag a 1\n");
}

#[test]
#[ignore = "needs an SMTP server"]
fn a_mail_task_and_a_failure_reach_a_real_server() {
    let (desk, mut mailer) = (Desk::new(), musher_flows::Mailer::default());
    mailer.server = Some(std::env::var("MUSHER_TEST_SMTP").unwrap());
    let mark = desk.0.path().file_name().unwrap().to_str().unwrap();
    desk.write("report.csv", "figures");
    let dag = desk.dag(&tasks(&format!(
        "a: {{operator: EmailOperator, to: a@localhost, subject: 'Sales {{{{ ds }}}}', html_content: {mark}, files: [report.csv]}}
         b: {{operator: BashOperator, bash_command: 'echo {mark}; false', email: b@localhost}}"
    )));
    let engine = live(Dags::new(desk.workspace()).mailer(mailer).register(Engine::builder()));
    assert!(start(&engine, "run", &dag, json!({})).result().wait().is_err());
    for parts in [
        ["To: a@localhost", "Sales 2021-03-07", "figures"],
        ["To: b@localhost", "b of run", "has failed"],
    ] {
        eventually(parts[0], || {
            let all = std::fs::read_dir(std::env::var("MUSHER_TEST_MAIL").unwrap()).unwrap();
            let mut texts = all.map(|entry| read(entry.unwrap().path()));
            texts.any(|text| parts.iter().chain([&mark]).all(|part| text.contains(part)))
        });
    }
}
