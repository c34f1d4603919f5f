//! A worker's task is a worker's task, whatever its name.

use convoke_plan::TaskKind;

use super::*;

#[test]
fn a_workers_name_decides_nothing() {
    for name in
        ["TABLE_JOIN", "JOIN", "APPROVAL", "HUMAN", "WAIT", "AGENT", "SUB_WORKFLOW", "MODEL_CALL"]
    {
        let inputs = json!({ "model": "openai/any", "subWorkflowName": "child" });
        let kept = with(simple("kept"), json!({ "name": name, "inputParameters": inputs }));
        let branches = json!([[kept], [simple("draft"), simple("review")]]);
        let mut story = Story::of(fork(branches, &["kept", "review"]));
        let other = RunId::derive(&["other"]);
        for reference in ["draft", "review", "kept"] {
            story.complete(reference, json!({ "taskId": other, "subWorkflowId": other }));
        }
        let task = story.task("kept");
        assert_eq!((task.kind(), task.type_name()), (TaskKind::Simple, name));
        assert_eq!((task.model(), story.run.possible_child(task)), (None, None));

        let rerun = Rerun { from: Some(story.number("review")), ..Rerun::default() };
        story.decide(|decision| decision.rerun(rerun)).unwrap();
        assert_eq!(story.open(), ["join", "review"], "{name}");
        story.complete("review", json!({}));

        let (from, task_input) = (Some(story.number("kept")), Some(json!({ "again": true })));
        story
            .decide(|decision| decision.rerun(Rerun { from, task_input, ..Rerun::default() }))
            .unwrap();
    }
}
