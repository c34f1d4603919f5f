//! Follows a root and the runs under it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use convoke_engine::{CallNo, Run, RunId, TaskId};
use convoke_plan::Plan;
use futures_util::future::{OptionFuture, select_all};
use tokio::time::Instant;

use super::changes::{Change, Stage, Standing};
use super::scan::{Found, Scan};
use super::{Detail, Feeds};
use crate::base::Error;
use crate::runs::Watch;
use crate::stores::LiveText;
use crate::views::Sight;

/// Further children wait until one of these has ended, or the root has stopped.
const MOST_FOLLOWED: usize = 64;

pub struct Feed {
    feeds: Feeds,
    root: RunId,
    sight: Sight,
    detail: Detail,
    began: Instant,
    watch: Watch,
    standing: Option<Standing>,
    /// The root, and the children that are open.
    scans: HashMap<RunId, Scan>,
    known_children: HashSet<RunId>,
    waiting_children: VecDeque<Child>,
    texts: Vec<OpenText>,
}

struct Child {
    run: RunId,
    parent: RunId,
    tool_call: Option<TaskId>,
}

struct OpenText {
    task: TaskId,
    call: CallNo,
    live: LiveText,
    sent: String,
}

impl Feed {
    pub(super) fn new(feeds: Feeds, root: RunId, sight: Sight, detail: Detail) -> Self {
        Self {
            watch: feeds.runs.watch(root),
            feeds,
            root,
            sight,
            detail,
            began: Instant::now(),
            standing: None,
            scans: HashMap::from([(root, Scan::default())]),
            known_children: HashSet::new(),
            waiting_children: VecDeque::new(),
            texts: Vec::new(),
        }
    }

    pub fn root(&self) -> RunId {
        self.root
    }

    /// Whether the process is stopping, so that nothing more will come.
    pub fn is_cut(&self) -> bool {
        self.feeds.runs.drain().is_over()
    }

    /// Waits for changes or a new stage, for `longest` at most. Gives them, and how the root stands after them.
    pub async fn next(&mut self, longest: Duration) -> Result<(Vec<Change>, &Standing), Error> {
        let (until, stage) = (Instant::now() + longest, self.stage());
        let mut changes = Vec::new();
        loop {
            let stale =
                if self.standing.is_none() { vec![self.root] } else { self.wait(until).await };
            Box::pin(self.read_runs(stale, &mut changes)).await?;
            for text in &mut self.texts {
                let piece = text.live.read(text.sent.len()).await;
                text.sent += &piece;
                changes.extend((!piece.is_empty()).then_some(Change::Text(text.task, piece)));
            }
            if !changes.is_empty()
                || self.stage() != stage
                || Instant::now() >= until
                || self.is_cut()
            {
                let missing = || Error::NotFound(format!("there is no run {}", self.root));
                return Ok((changes, self.standing.as_ref().ok_or_else(missing)?));
            }
        }
    }

    fn stage(&self) -> Option<Stage> {
        self.standing.as_ref().map(|standing| standing.stage)
    }

    /// Gives the runs that may have changed.
    async fn wait(&mut self, until: Instant) -> Vec<RunId> {
        let texts = Vec::from_iter(self.texts.iter_mut().map(|it| Box::pin(it.live.readable())));
        let left = until.saturating_duration_since(Instant::now());
        tokio::select! {
            biased;
            Some(_) = OptionFuture::from((!texts.is_empty()).then(|| select_all(texts))) => {}
            () = self.watch.until_changed(self.began.elapsed(), left) => {}
        }
        self.watch.take_changed()
    }

    /// Once the root has stopped, all under it is read after it, so that nothing of theirs is missed.
    async fn read_runs(
        &mut self,
        mut stale: Vec<RunId>,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let mut of_root = Vec::new();
        if stale.contains(&self.root) {
            let before = self.stage();
            of_root = self.read_root().await?;
            if self.stage() != before {
                stale = self.scans.keys().copied().collect();
            }
        }
        // What the children wrote came before what their parent made of it.
        for run in stale.into_iter().filter(|run| *run != self.root).collect::<Vec<_>>() {
            let found = self.read_child(run, None).await?;
            self.take(found, changes).await?;
        }
        self.take(of_root, changes).await?;
        while self.has_room()
            && let Some(child) = self.waiting_children.pop_front()
        {
            let found = self.read_child(child.run, Some(child)).await?;
            self.take(found, changes).await?;
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.scans.len() <= MOST_FOLLOWED || self.stage() != Some(Stage::Working)
    }

    async fn read_root(&mut self) -> Result<Vec<Found>, Error> {
        let (stage, scan) = (self.stage(), self.scans.entry(self.root).or_default());
        let look = |run: &Run, plan: &Plan| {
            if Some(Stage::of(run)) != stage {
                self.standing = Some(Standing::of(run, self.sight));
            }
            scan.go_on(run, plan, self.detail)
        };
        self.feeds.runs.read(self.root, look).await
    }

    /// `new` is set the first time.
    async fn read_child(&mut self, id: RunId, new: Option<Child>) -> Result<Vec<Found>, Error> {
        self.watch.add(id);
        let (mut scan, detail) = (self.scans.remove(&id).unwrap_or_default(), self.detail);
        let look = |run: &Run, plan: &Plan| {
            // A keyed run that another tree started is none of this caller's business.
            if new
                .as_ref()
                .is_some_and(|it| run.start.origin.is_none_or(|from| from.run != it.parent))
            {
                return (Vec::new(), false);
            }
            let name = run.start.name.clone();
            let started = new.map(|it| Change::SubagentStarted {
                run: id,
                name,
                tool_call: it.tool_call,
                at: run.created,
            });
            let reason = run.outcome().map(|_| run.reason.clone().unwrap_or_default());
            let ended = run.status.is_final().then_some(Change::SubagentEnded(id, reason));
            let [started, ended] =
                [started, ended].map(|it| it.filter(|_| detail == Detail::Work).map(Found::Work));
            let found = started.into_iter().chain(scan.go_on(run, plan, detail)).chain(ended);
            (found.collect(), !run.status.is_final())
        };
        let (found, is_open) = self.feeds.runs.find(id, look).await?.unwrap_or_default();
        if is_open {
            self.scans.insert(id, scan);
        } else {
            self.watch.remove(id);
        }
        Ok(found)
    }

    /// A new child is read in its place, so that a late listener gets things in their order.
    async fn take(&mut self, found: Vec<Found>, changes: &mut Vec<Change>) -> Result<(), Error> {
        let mut pending = Vec::from_iter(found.into_iter().rev());
        while let Some(next) = pending.pop() {
            match next {
                Found::Writing(task, call) => self.listen(task, call, changes),
                Found::Written(task, text) => self.end_text(task, text, changes),
                Found::Work(change) => changes.push(change),
                Found::Child { run, .. } if !self.known_children.insert(run) => {}
                Found::Child { run, parent, tool_call } if self.has_room() => {
                    let found =
                        self.read_child(run, Some(Child { run, parent, tool_call })).await?;
                    pending.extend(found.into_iter().rev());
                }
                Found::Child { run, parent, tool_call } => {
                    self.waiting_children.push_back(Child { run, parent, tool_call });
                }
            }
        }
        Ok(())
    }

    /// After a crash the same task makes another call, which writes its text anew.
    fn listen(&mut self, task: TaskId, call: Option<CallNo>, changes: &mut Vec<Change>) {
        if self.texts.iter().any(|text| text.task == task && Some(text.call) == call) {
            return;
        }
        changes.extend((!self.close(task).is_empty()).then_some(Change::TextDropped(task)));
        if let Some(call) = call {
            let live = self.feeds.texts.open(task.run, call);
            self.texts.push(OpenText { task, call, live, sent: String::new() });
        }
    }

    fn end_text(&mut self, task: TaskId, text: Option<String>, changes: &mut Vec<Change>) {
        let sent = self.close(task);
        let rest = text.as_ref().and_then(|text| text.strip_prefix(&sent));
        changes.extend(rest.is_none().then_some(Change::TextDropped(task)));
        if let Some(rest) = rest.or(text.as_deref()) {
            changes.extend((!rest.is_empty()).then(|| Change::Text(task, rest.to_owned())));
            changes.push(Change::TextEnded(task));
        }
    }

    /// Gives what was sent of the task's text.
    fn close(&mut self, task: TaskId) -> String {
        self.texts.extract_if(.., |text| text.task == task).map(|text| text.sent).collect()
    }
}
