//! Marking a task as succeeded or failed.

use musher_flows::{Mark, mark};

use super::*;

#[test]
fn a_failed_run_goes_on_from_a_task_that_is_marked() {
    let desk = Desk::new();
    let test = desk.started(&steps("tasks: {a: {input: {fails: true}}, b: {dependencies: [a]}}"));
    assert!(result(&test).is_err());
    mark(&test, "run", "a", Mark::Success).wait().unwrap();
    result(&test).unwrap();
    assert_eq!(states(&test), "a:succeeded b:succeeded");
}

#[test]
fn a_running_task_is_stopped_and_has_no_retry() {
    for (state, states_after) in
        [(Mark::Success, "a:succeeded b:succeeded"), (Mark::Failed, "a:failed b:upstream_failed")]
    {
        let desk = Desk::new();
        let test = desk.started(&tasks(
            "a: {operator: FileSensor, filepath: none, retries: 2}
             b: {operator: EmptyOperator, dependencies: [a]}",
        ));
        test.advance(MINUTE).unwrap();
        let refusal = mark(&test, "run", "x", state).wait().unwrap_err();
        assert_mentions(refusal, &["`x`"]);
        mark(&test, "run", "a", state).wait().unwrap();
        test.advance(SECOND).unwrap();
        test.crash().unwrap();
        assert_eq!(states(&test), states_after);
        assert!(!test.by_id("run").info().wait().unwrap().status.is_open());
    }
}

#[test]
fn one_instance_of_a_mapped_task_is_marked_alone() {
    let desk = Desk::new();
    let test =
        desk.started(&steps("tasks: {a: {expand: {input: [{fails: true}, {fails: true}]}}}"));
    assert!(result(&test).is_err());
    mark(&test, "run", "a[1]", Mark::Success).wait().unwrap();
    assert!(result(&test).is_err());
    mark(&test, "run", "a[0]", Mark::Success).wait().unwrap();
    result(&test).unwrap();
}
