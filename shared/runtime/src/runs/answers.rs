//! A caller's answer to a run's question.

use convoke_a2a::{Dialect, Message, Part, Role};
use convoke_engine::{Decision, Refusal, RunId, overlay, text_input};
use serde_json::Value;

use super::{Purpose, Runs};
use crate::base::Error;
use crate::views::{Sight, a2a};

pub struct Answer<'a> {
    /// It is taken once for each.
    pub key: &'a str,
    pub output: Value,
    pub message: &'a Message,
    /// The id of the only question that may take it.
    pub question: Option<&'a str>,
    pub sight: Sight,
}

impl Answer<'_> {
    /// Answers the open question, and adds both to the run's history. The inner error says why not.
    pub fn give(&self, decision: &mut Decision) -> Result<Result<(), &'static str>, Refusal> {
        if decision.run().has_taken(self.key) {
            return Ok(Ok(()));
        }
        let asked = a2a::question(decision.run(), self.sight);
        if self.question.is_some_and(|it| asked.as_ref().is_none_or(|asked| asked.id != it)) {
            return Ok(Err("does not ask that question, so the answer was not kept"));
        }
        match decision.reply(self.key, self.output.clone(), false) {
            Ok(true) => {}
            Ok(false) => return Ok(Err("asks nothing now, so the message was not kept")),
            Err(Refusal::Conflict(_)) => return Ok(Err("has ended")),
            Err(refusal) => return Err(refusal),
        }
        asked.into_iter().chain([self.message.clone()]).for_each(|it| record_message(decision, it));
        Ok(Ok(()))
    }
}

impl Runs {
    /// Answers with what would be a run's input: its `message` if that is text, and else all of it.
    pub async fn answer_with(
        &self,
        id: RunId,
        key: &str,
        question: Option<&str>,
        input: &Value,
    ) -> Result<Result<(), &'static str>, Error> {
        let (part, output) = match input["message"].as_str() {
            Some(text) => (Part::text(text), overlay(&text_input(&text.into()), input)),
            None => (Part::data(input.clone()), input.clone()),
        };
        let message = &Message::new(key, Role::User, vec![part]);
        let answer = Answer { key, output, message, question, sight: Sight::Answer };
        self.transact(id, Purpose::Command, |decision| Ok(answer.give(decision)?)).await
    }
}

pub fn record_message(decision: &mut Decision, message: Message) {
    let written = a2a::within(decision.run(), message).to_json(Dialect::V1);
    decision.record_message(written.into());
}
