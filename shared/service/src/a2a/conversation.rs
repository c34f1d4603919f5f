//! The tasks of one context, for a page that shows them.

use std::time::Duration;

use convoke_a2a::{Message, Role};
use convoke_engine::{Run, RunId};
use convoke_plan::Plan;
use convoke_runtime::Error;
use convoke_runtime::feed::{Change, Detail, Stage};
use convoke_runtime::ports::{Field, Search, Term};
use convoke_runtime::views::{a2a, answer_text, message_text};

use super::exchange::Exchange;

pub struct TurnView {
    pub run: RunId,
    pub stage: Stage,
    /// It ends with the answer, the open question, or what a model has written so far.
    pub messages: Vec<(Role, String)>,
    pub failure: Option<String>,
}

impl Exchange {
    /// The last `most`, oldest first. `newest` may be too new for the index.
    pub async fn turns(
        &self,
        context: &str,
        newest: Option<RunId>,
        most: usize,
    ) -> Result<Vec<TurnView>, Error> {
        let (client, name) = (self.client(), &self.agent.plan.name);
        let equal =
            [(Field::Client, &*client), (Field::Name, name), (Field::CorrelationId, context)];
        let terms = equal.map(|(field, value)| Term::one_of(field, [value])).into();
        let search =
            Search { terms, text: None, sort: Field::Started, descending: true, skip: 0, most };
        let mut ids =
            Vec::from_iter(self.runs.search(&search).await?.runs.iter().rev().map(|it| it.run));
        ids.extend(newest.filter(|id| !ids.contains(id)));
        let mut turns = Vec::new();
        for id in ids {
            let look = |run: &Run, _: &Plan| {
                let is_theirs =
                    run.start.client.as_ref() == Some(&client) && run.start.name == *name;
                (is_theirs && a2a::context_id(run) == context).then(|| self.turn(run))
            };
            let Some(mut turn) = self.runs.find(id, look).await?.flatten() else { continue };
            if turn.stage == Stage::Working {
                for change in self.feed(id, Detail::Text).next(Duration::ZERO).await?.0 {
                    if let Change::Text(_, text) = change {
                        turn.messages.push((Role::Agent, text));
                    }
                }
            }
            turns.push(turn);
        }
        Ok(turns)
    }

    fn turn(&self, run: &Run) -> TurnView {
        let history = run.messages.iter().filter_map(|(_, message)| Message::read(message).ok());
        let all = history.chain(a2a::question(run, self.sight()));
        let mut messages =
            Vec::from_iter(all.map(|message| (message.role, message_text(&message))));
        let failure =
            run.outcome().map(|it| self.sight().reason(run).unwrap_or(it.as_str().to_owned()));
        messages.extend(
            (run.status.is_final() && failure.is_none()).then(|| (Role::Agent, answer_text(run))),
        );
        TurnView { run: run.id, stage: Stage::of(run), messages, failure }
    }
}
