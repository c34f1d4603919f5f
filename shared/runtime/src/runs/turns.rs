//! Runs as the turns of a thread. The thread's log decides whose turn it is.

use std::sync::Arc;

use convoke_engine::{Decision, Memory, Recalled, Run, RunId, TurnState};
use convoke_plan::Plan;

use super::Runs;
use super::loading::Extent;
use super::transaction::Purpose;
use crate::base::Error;
use crate::stores::{Asker, Thread, ThreadEvent, Threads};
use crate::views::turn_record;

impl Runs {
    pub fn threads(&self) -> &Threads {
        &self.shared.threads
    }

    /// Gives a run its memory, which its own log does not hold.
    pub(super) async fn recall(&self, run: &mut Run) -> Result<(), Error> {
        if run.memory.0.is_none()
            && let Some((commits, thread)) =
                run.recalls().and_then(|it| Some((it, run.thread_id()?)))
        {
            run.memory = Recalled(self.memory(thread, commits).await?);
        }
        Ok(())
    }

    /// `None` if the thread is shorter, as it is until an import has brought it.
    pub(crate) async fn memory(
        &self,
        id: RunId,
        commits: u64,
    ) -> Result<Option<Arc<Memory>>, Error> {
        let thread = self.threads().read(id).await?;
        Ok((thread.commits() >= commits).then(|| Arc::new(thread.memory(commits))))
    }

    /// The question that a message to this thread answers, if any. `message` is the id that its own turn
    /// would have. The thread's log decides, so that copies which race agree.
    pub async fn route(&self, id: RunId, message: RunId) -> Result<Option<Asker>, Error> {
        if self.find(message, |_, _| ()).await?.is_some() {
            return Ok(None);
        }
        let mut to = None;
        if let Some(&(run, _)) = self.threads().read(id).await?.line().first() {
            let question = self.find(run, |run, _| run.question()).await?.flatten();
            to = question.map(|(_, it)| Asker { run, question: it.id.to_string() });
        }
        let routed = ThreadEvent::Routed { message, to };
        let route = |thread: &Thread| thread.routed(message).is_none().then(|| routed.clone());
        Ok(self.threads().revise(id, route).await?.routed(message).cloned().flatten())
    }

    /// A turn that goes on remembers nothing of those after it, and so might repeat what they did.
    pub async fn check_is_last_turn(&self, id: RunId) -> Result<(), Error> {
        let look = |run: &Run, _: &Plan| {
            let ended =
                run.thread_id().zip(run.recalls()).filter(|_| run.turn.state == TurnState::Ended);
            ended.map(|(thread, commits)| (thread, commits, run.has_compacted()))
        };
        let Some((thread, commits, has_compacted)) = self.read(id, look).await? else {
            return Ok(());
        };
        let thread = self.threads().read(thread).await?;
        if has_compacted && thread.has_forgotten_since(commits) {
            let cure = "send the thread a new message";
            return Err(Error::Conflict(format!(
                "a turn that run {id} remembers has been erased: {cure}"
            )));
        }
        let in_line = || thread.line().into_iter().map(|(run, _)| run).find(|run| *run != id);
        let later = thread.turn_since(commits, id).or_else(in_line);
        later.map_or(Ok(()), |later| Err(Error::Conflict(overtaken(id, later))))
    }

    /// Tells the run's thread how the run stands, and has the first in line begin. Safe to repeat.
    pub async fn update_thread(&self, id: RunId) -> Result<(), Error> {
        let look = |run: &Run, plan: &Plan| {
            let attempt = run.turn.attempt;
            let event = match run.turn.state {
                TurnState::None | TurnState::Taking => return None,
                TurnState::Waiting => ThreadEvent::Joined { run: id, attempt },
                TurnState::Withdrawn => ThreadEvent::Left { run: id, attempt, record: None },
                TurnState::Ended => {
                    ThreadEvent::Left { run: id, attempt, record: Some(turn_record(run, plan)) }
                }
            };
            Some((run.thread_id()?, event))
        };
        let Some((thread_id, event)) = self.find(id, look).await?.flatten() else { return Ok(()) };
        let mut thread = self.add_once(thread_id, event).await?;
        while let Some(&(run, attempt)) = thread.line().first() {
            let (commits, memory) = (thread.commits(), Arc::new(thread.memory(thread.commits())));
            let begin = |decision: &mut Decision| {
                let recalls = decision.run().recalls().filter(|_| decision.run().awaits_turn());
                // It was retried just as another message came.
                if let Some(later) = recalls.and_then(|it| thread.turn_since(it, run)) {
                    decision.cancel(Some(&overtaken(run, later)))?;
                }
                decision.begin_turn(attempt, commits, &memory);
                Ok(())
            };
            match self.transact(run, Purpose::Delivery, begin).await {
                // It was removed after it was moved away, or was never imported.
                Err(Error::NotFound(_)) => {
                    thread = self
                        .add_once(thread_id, ThreadEvent::Left { run, attempt, record: None })
                        .await?;
                }
                // It begins when it is thawed, here or where it is imported.
                Err(Error::Frozen(_)) => break,
                other => return other,
            }
        }
        Ok(())
    }

    async fn add_once(&self, id: RunId, event: ThreadEvent) -> Result<Thread, Error> {
        self.threads().revise(id, |thread| (!thread.has(&event)).then(|| event.clone())).await
    }

    /// Has the run's thread forget its turn. It fails while another turn is open, which counts on
    /// the places of the messages that it remembers.
    pub(super) async fn forget_turn(&self, run: &Run) -> Result<(), Error> {
        let Some(id) = run.thread_id() else { return Ok(()) };
        let has_it = |thread: &Thread| thread.turns().iter().any(|(it, _)| *it == run.id);
        let open =
            |thread: &Thread| thread.line().into_iter().map(|it| it.0).find(|it| *it != run.id);
        let forgot = ThreadEvent::Forgot { run: run.id };
        let forget = |it: &Thread| (has_it(it) && open(it).is_none()).then(|| forgot.clone());
        let thread = self.threads().revise(id, forget).await?;
        match open(&thread).filter(|_| has_it(&thread)) {
            Some(open) => Err(Error::Conflict(format!(
                "run {open} is an open turn that remembers run {}: end or erase that first",
                run.id
            ))),
            None => Ok(()),
        }
    }

    /// A thread lasts as long as any of its runs. `removed` has its tombstone already, so of two that
    /// go at once, one sees that both have.
    pub(super) async fn erase_from_thread(&self, removed: &Run) -> Result<(), Error> {
        let Some(id) = removed.thread_id() else { return Ok(()) };
        let thread = self.threads().read(id).await?;
        for run in thread.runs().into_iter().rev().filter(|run| *run != removed.id) {
            // It takes no lock, since `removed` is locked.
            if Box::pin(self.caught_up(run, None, Extent::Present)).await?.exists() {
                let is_forgotten =
                    thread.events().any(|it| *it == ThreadEvent::Forgot { run: removed.id });
                return if is_forgotten { self.threads().purge(id, &thread).await } else { Ok(()) };
            }
        }
        self.threads().erase(id, thread).await
    }
}

fn overtaken(run: RunId, later: RunId) -> String {
    format!(
        "the thread of run {run} has gone on with run {later}, whose work it would not know of: \
         send the thread a new message, or fork the run"
    )
}
