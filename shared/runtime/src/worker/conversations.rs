//! The calls by which a conversation reaches other runs: turns, questions and answers. Each is safe to repeat.

use convoke_engine::{CallNo, Decision, Json, Outcome, Question, QuestionId, RunId, TaskId};

use crate::base::Error;
use crate::runs::{Purpose, Runs};

pub(super) struct Conversations(pub Runs);

impl Conversations {
    pub async fn update_thread(&self, run: RunId) -> Result<Outcome, Error> {
        self.0.update_thread(run).await.map(|()| Outcome::Unchanged)
    }

    pub async fn raise_question(
        &self,
        to: TaskId,
        version: CallNo,
        question: &Option<Question>,
    ) -> Result<Outcome, Error> {
        self.tell(to.run, |it| it.note_childs_question(to.task, version, question.clone())).await
    }

    pub async fn pass_answer(&self, to: QuestionId, answer: &Json) -> Result<Outcome, Error> {
        self.tell(to.asker.run, |it| it.answer_question(to, (**answer).clone())).await
    }

    async fn tell(&self, run: RunId, tell: impl Fn(&mut Decision)) -> Result<Outcome, Error> {
        let change = |decision: &mut Decision| {
            tell(decision);
            Ok(Outcome::Unchanged)
        };
        self.0.transact(run, Purpose::Command, change).await
    }
}
