//! The tools that the engine computes itself.

use convoke_calls::{Failure, TaskNo};
use convoke_expr::{Fault, Job, Language};
use convoke_plan::{Function, Node, Operation};
use serde_json::{Value, json};

use crate::decide::{Decision, explain};

impl Decision<'_> {
    pub(crate) fn call_function(
        &mut self,
        task: TaskNo,
        node: &Node,
        function: &Function,
    ) -> Option<Job> {
        let input = (*self.task(task).spec.input).clone();
        match function {
            Function::Jq(source) => {
                Some(Job { language: Language::Jq, source: source.clone(), input })
            }
            Function::Arithmetic(operation) => {
                let result = compute(*operation, &input["a"], &input["b"]);
                self.answer_function(
                    task,
                    node,
                    result.map(|it| json!([it])).map_err(|why| Fault::Error(why.to_owned())),
                );
                None
            }
        }
    }

    /// If the program yields exactly one value, that is the result. Otherwise the list of values
    /// is.
    pub(crate) fn answer_function(
        &mut self,
        task: TaskNo,
        node: &Node,
        answer: Result<Value, Fault>,
    ) {
        match answer {
            Ok(all) => {
                let is_single = all.as_array().is_some_and(|all| all.len() == 1);
                self.complete(
                    task,
                    node,
                    json!({ "result": if is_single { &all[0] } else { &all } }),
                );
            }
            Err(fault) => self.fail(task, Failure::terminal(explain(fault))),
        }
    }
}

/// Whole numbers stay exact for as long as they fit in 64 bits.
fn compute(operation: Operation, a: &Value, b: &Value) -> Result<Value, &'static str> {
    if let Some(exact) = a.as_i64().zip(b.as_i64()).and_then(|(a, b)| exactly(operation, a, b)) {
        return Ok(exact.into());
    }
    let (a, b) = (a.as_f64().unwrap_or(f64::NAN), b.as_f64().unwrap_or(f64::NAN));
    let result = match operation {
        Operation::Sum => a + b,
        Operation::Subtract => a - b,
        Operation::Multiply => a * b,
        Operation::Divide if b == 0.0 => return Err("division by zero"),
        Operation::Divide => a / b,
        Operation::Power => a.powf(b),
        Operation::SquareRoot => a.sqrt(),
    };
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    match result {
        _ if result.is_nan() => Err("the result is not a real number"),
        _ if result.is_infinite() => Err("the result is too large"),
        _ if result.fract() == 0.0 && result.abs() <= LARGEST_EXACT => Ok((result as i64).into()),
        _ => Ok(result.into()),
    }
}

fn exactly(operation: Operation, a: i64, b: i64) -> Option<i64> {
    match operation {
        Operation::Sum => a.checked_add(b),
        Operation::Subtract => a.checked_sub(b),
        Operation::Multiply => a.checked_mul(b),
        Operation::Divide => a.checked_div(b).filter(|_| a.checked_rem(b) == Some(0)),
        Operation::Power => a.checked_pow(b.try_into().ok()?),
        Operation::SquareRoot => None,
    }
}
