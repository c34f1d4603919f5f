//! Reports, once each, the tasks that wait for a worker or a person. It looks at all of the private
//! server's runs, since a child that waits holds up its parent too.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use convoke_runtime::ports::{Field, Search, Term};
use convoke_runtime::{ApprovalView, Error, Run, RunId, RunStatus, Task};
use convoke_service::Session;

use crate::server::{Server, link};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const MOST_RUNS: usize = 100;
const MOST_QUESTIONS_A_RUN: usize = 20;

pub struct Hints<'a> {
    server: &'a Server,
    looked: Option<Instant>,
    said: HashSet<String>,
}

impl<'a> Hints<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, looked: None, said: HashSet::new() }
    }

    /// The approvals under `root` that this has not returned before.
    pub async fn approvals(&mut self, root: RunId) -> Result<Vec<ApprovalView>, Error> {
        let mut waiting = self.server.session.approvals().pending(root).await?;
        waiting.retain(|approval| self.said.insert(approval.digest.clone()));
        Ok(waiting)
    }

    pub fn is_time_to_look(&mut self) -> bool {
        let is_time = self.looked.is_none_or(|at| at.elapsed() >= BETWEEN_LOOKS);
        self.looked = is_time.then(Instant::now).or(self.looked);
        is_time
    }

    /// The messages that this has not returned before.
    pub async fn due(&mut self) -> Result<Vec<String>, Error> {
        let Server { session, url, .. } = self.server;
        let queues =
            session.polling().queue_sizes().await?.into_iter().filter(|(_, size)| *size > 0);
        let for_worker = |(queue, _)| format!("{queue} waits for a worker: point one at {url}/api");
        let mut hints: Vec<_> = queues.map(for_worker).collect();
        for id in open_runs(session).await? {
            hints.extend(session.reader().read(id, |run, _| for_people(run, url)).await?);
        }
        hints.retain(|hint| self.said.insert(hint.clone()));
        Ok(hints)
    }
}

fn for_people(run: &Run, base: &str) -> Vec<String> {
    let hint = |(_, task): (_, &Task)| {
        let reference = &task.spec.reference;
        let url = link(base, &["api", "tasks", &run.id.to_string(), reference, "COMPLETED"]);
        match task.question().as_str() {
            Some(question) => format!(
                "{reference} asks \"{question:.200}\": POST {{\"content\": \"THE ANSWER\"}} to {url}"
            ),
            None => {
                format!("{reference} waits for a person: POST the answer, a JSON object, to {url}")
            }
        }
    };
    run.asking().take(MOST_QUESTIONS_A_RUN).map(hint).collect()
}

/// The newest runs that the index, which may lag, holds to be running.
pub async fn open_runs(session: &Session) -> Result<Vec<RunId>, Error> {
    let search = Search {
        terms: vec![Term::one_of(Field::Status, [RunStatus::Running.as_str()])],
        text: None,
        sort: Field::Started,
        descending: true,
        skip: 0,
        most: MOST_RUNS,
    };
    Ok(session.reader().search(&search).await?.runs.iter().map(|summary| summary.run).collect())
}
