//! Values from a trigger or from another task, in a real shell.

use super::templates::commands;
use super::*;

const HOSTILE: &str = r#"a  b'; touch ran; '"; touch ran; " $(touch ran) `touch ran` * \"#;

/// Runs each command with `V` as the trigger's value. Gives its last line, or why it failed.
fn outcomes(templates: &[&str], value: &str) -> Vec<Result<String, String>> {
    let desk = Desk::new();
    desk.write("print.sh", "echo \"$1\"");
    let templates: Vec<_> =
        templates.iter().map(|it| it.replace('V', "{{ params.name }}")).collect();
    let text = commands(&templates.iter().map(String::as_str).collect::<Vec<_>>());
    let (engine, _) = desk.run(&text, json!({ "name": value }));
    assert!(!desk.path("ran").exists());
    let outcome =
        |node: Node| node.message.map_or_else(|| Ok(desk.output(&engine, &node.name)), Err);
    nodes(&engine, "run").into_iter().map(outcome).collect()
}

#[track_caller]
fn assert_all_print(templates: &[&str], value: &str) {
    for (template, outcome) in templates.iter().zip(outcomes(templates, value)) {
        assert_eq!(outcome.as_deref(), Ok(value), "{template}");
    }
}

#[track_caller]
fn assert_all_refused(cases: &[(&str, &str)], value: &str) {
    let templates: Vec<_> = cases.iter().map(|case| case.0).collect();
    for ((template, cause), outcome) in cases.iter().zip(outcomes(&templates, value)) {
        assert_mentions(format!("{template} gave {outcome:?}"), &["pass it in `env`", cause]);
    }
}

#[test]
fn any_value_stays_text_where_that_is_known_to_be_safe() {
    let templates = [
        "echo V",
        "echo \"{{ dag_run.conf.name }}\"",
        "echo '{{ dag_run.conf['name'] | safe }}'",
        "# it's a comment on V\nX={{ params.get('name') }}; echo \"$(echo \"$X\")\"",
        "{% set kept = params.name | upper %}echo {{ ds }} >/dev/null; echo {{ kept | lower }}",
        "echo {% for key, it in params.items() if key == 'name' %}{{ it }}{% endfor %}",
        "echo {% filter replace('x', params.name) %}x{% endfilter %}",
        "{% macro say(it) %}true; echo \"{{ it }}\"{% endmacro %}{{ say(params.name) }}",
        "export A=V; if [ -n \"$A\" ]; then printf '%s\\n' \"${A:-none}\" | cat; fi",
        "source /dev/null; timeout 60 bash print.sh \"V\"",
        "cat <<END\nV\nEND",
        "cat <<'END' | tail -n 1\nV\nEND",
        "cat <<< \"V\" > kept-{{ task.task_id }}; cat kept-{{ task.task_id }}",
        "case \"V\" in *) echo \"V\";; esac",
        "for it in \"V\"; do [[ $it == x ]] || echo \"$it\"; done",
    ];
    assert_all_print(&templates, HOSTILE);
}

#[test]
fn a_plain_word_goes_anywhere_but_into_a_commands_name() {
    let templates = [
        "source /dev/null && echo V",
        "timeout 60 env A=1 echo V",
        "bash -c 'echo V'",
        "eval echo V",
        "sh <<END\necho V\nEND",
        "echo echo V | sh",
        "echo x | xargs -I{} echo V",
        "awk 'BEGIN { print \"V\" }'",
        "say() { echo \"$1\"; }; T=V; say $T",
        "ECHO=echo; $ECHO V",
        "GIT_BRANCH=V bash print.sh V",
        "run() { \"$@\"; }; run echo V",
        "CMD=\"echo V\"; $CMD",
        "echo echo V > made-{{ task.task_id }}; sh made-{{ task.task_id }}",
    ];
    assert_all_print(&templates, "orders");
    assert_all_print(&["echo $(( V + 0 ))", "[ V -lt 1 ] && echo V"], "-42");
}

#[test]
fn no_value_names_a_command() {
    let templates = [
        "V",
        "true && A=1 V ran",
        "echo \"$(V ran)\"",
        "eval V ran",
        "bash -ec 'true; V ran'",
        "sh -c \"sh -c 'V ran'\"",
        "echo V ran | /bin/sh",
        "X=V; Y=$X; $Y ran",
        "for it in V; do \"${it}\" ran; done",
        "f() { \"$1\" ran; }; f V",
        "$(echo V) ran",
        "`echo V` ran",
        ">/dev/null V ran",
        "sudo -u root timeout -k 1 5 env -u A V ran",
        "echo ran | xargs V",
        "find . -maxdepth 0 -exec V ran ';'",
        "trap 'V ran' EXIT",
        "bash <<< 'V ran'",
        "cat <<END | bash\nV ran\nEND",
        "source <(echo V ran)",
        "source V",
        "ssh -p 22 host V ran",
        "PATH=V ls",
        "export V",
        "set -- V ran; \"$@\"",
        "echo V ran > f; sh f",
        "echo V | while read c; do $c ran; done",
        "$(basename V) ran",
    ];
    assert_all_refused(&templates.map(|it| (it, "choose the command")), "touch");
    assert_all_refused(&[("X=V", "choose the command")], "1 touch ran");
    assert_all_refused(&[("cat <<END\nV\ntouch ran\nEND", "choose the command")], "END");
}

#[test]
fn other_text_is_refused_where_it_could_be_run_and_the_construct_is_named() {
    let cases = [
        ("python3 -c \"print('V')\"", "`python3`"),
        ("perl -e 'print \"V\"'", "`perl`"),
        ("psql -c \"select 'V'\"", "`psql`"),
        ("my-wrapper \"V\"", "`my-wrapper`"),
        ("sh -c \"echo V\"", "`sh`"),
        ("$RUN -c \"echo V\"", "`$RUN`"),
        ("python3 - <<END\nprint('V')\nEND", "input of `python3`"),
        ("cat <<END | psql\nV\nEND", "input of `psql`"),
        ("echo \"x V\" | tr a b | sqlite3", "input of `sqlite3`"),
        ("echo \"x V\" > q.sql; psql -f ./q.sql", "`psql`"),
        ("X=\"V\"; awk \"BEGIN { $X }\"", "`awk`"),
        ("node -e \"$(echo \"V\")\"", "`node`"),
        (".venv/bin/sqlite3 :memory: \"select 'V'\"", "`sqlite3`"),
        ("F=x.sh; echo \"V\" > $F; sh ${F}", "a file"),
        ("echo \"V\" > a; cp a x.sh; sh x.sh", "a file"),
        ("exec > x.sh; echo \"V\"; sh x.sh", "a file"),
        ("cat > q.py <<END\nV\nEND\npython3 -m q", "a file"),
        ("for f in V; do :; done", "not in quotes"),
        ("[[ a =~ V ]]", "not in quotes"),
        ("echo $(( V ))", "arithmetic"),
        ("X=\"V\"; echo $((X + 1))", "arithmetic"),
        ("X=\"V\"; (( X ))", "arithmetic"),
        ("declare -i X=\"V\"", "`X`"),
        ("[[ \"V\" -gt 1 ]]", "`-gt`"),
        ("read \"V\" </dev/null", "`read`"),
        ("printf -v \"V\" a", "`printf`"),
        ("X=\"V\"; echo ${X@P}", "expansion"),
        ("a=(1); echo ${a[V]:-0}", "array"),
    ];
    assert_all_refused(&cases, "a[$(touch ran)]");
    assert_all_refused(&[("curl \"V\"", "option")], "-Kfile");
    assert_all_refused(&[("cat <<'END'\nV\nEND", "here-document")], "a\nEND\ntouch ran");
}

#[test]
fn harmless_words_are_split_as_in_airflow_and_patterns_are_refused() {
    let loops =
        ["for t in V; do printf '<%s>' $t; done; echo", "for t in \"V\"; do echo \"<$t>\"; done"];
    assert_eq!(outcomes(&loops, "a  b é!"), [Ok("<a><b><é!>".into()), Ok("<a  b é!>".into())]);
    assert_eq!(outcomes(&["printf '<%s>' V \"V\" x; echo"], ""), [Ok("<><x>".into())]);
    for pattern in ["*.csv", "~/a", "'a b'", "{a,b}"] {
        assert_all_refused(&[("echo V", "not in quotes")], pattern);
    }
}

#[test]
fn the_authors_own_values_are_code() {
    let templates = [
        "{% if params.name %}test V && {{ params.tool }}{% endif %}",
        "{{ 'echo a  b' if params.name else '' }}",
    ];
    assert_eq!(outcomes(&templates, "x"), [Ok("a b".into()), Ok("a b".into())]);
}

#[test]
fn the_check_says_what_a_command_will_not_take() {
    let read = |command| Desk::new().read(&commands(&[command]));
    let refusal = read("sudo {{ dag_run.conf.tool }}").choose(None).unwrap_err();
    assert_mentions(refusal, &["choose the command"]);
    let warnings = |command| {
        read(command).report.warnings().filter(|it| it.message.contains("`psql`")).count()
    };
    assert_eq!(warnings("psql -c \"select '{{ ti.xcom_pull('a') }}'\""), 1);
    assert_eq!(warnings("psql -c \"select '{{ ds }}'\""), 0);
}
