//! JSON_JQ_TRANSFORM, INLINE and LAMBDA.

use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::{Fault, Job, Language};
use convoke_plan::{Kind, Node};
use serde_json::{Value, json};

use crate::decide::{Decision, explain};

impl Decision<'_> {
    pub(super) fn ask_expression(&mut self, task: TaskNo, node: &Node) -> Option<Job> {
        let input = self.task(task).spec.input.clone();
        let (key, language) = match node.kind {
            Kind::Jq => ("queryExpression", Language::Jq),
            Kind::Lambda => ("scriptExpression", Language::FunctionBody),
            _ => ("expression", Language::Script),
        };
        let evaluator = input["evaluatorType"].as_str().filter(|_| language == Language::Script);
        let source = input[key].as_str().filter(|source| !source.trim().is_empty());
        let answer = match (source, evaluator) {
            (None, _) => Err(format!("the input `{key}` is missing: give the code to run as text")),
            (Some(source), None | Some("" | "javascript" | "graaljs")) => {
                return Some(Job { language, source: source.to_owned(), input: (*input).clone() });
            }
            (Some(name), Some("value-param")) => Ok(input[name].clone()),
            (Some(_), Some(other)) => {
                Err(format!("Convoke has no \"{other}\" evaluator: use javascript or value-param"))
            }
        };
        self.answer_expression(task, node, answer.map_err(Fault::Error));
        None
    }

    pub(super) fn answer_expression(
        &mut self,
        task: TaskNo,
        node: &Node,
        answer: Result<Value, Fault>,
    ) {
        match (answer, &node.kind) {
            (Ok(all), Kind::Jq) => {
                self.complete(task, node, json!({ "result": all.get(0), "resultList": all }));
            }
            (Ok(result), _) => self.complete(task, node, Value::from_iter([("result", result)])),
            (Err(fault), kind) => {
                let is_final = matches!((kind, &fault), (Kind::Inline, Fault::Error(_)));
                let status =
                    if is_final { TaskStatus::FailedWithTerminalError } else { TaskStatus::Failed };
                let why = explain(fault);
                self.fail(task, Failure::new(status, &why).with_output(json!({ "error": why })));
            }
        }
    }
}
