//! Applies events to a run. It needs no plan and runs no user code, so replay cannot diverge.

use convoke_calls::json::overlay;
use convoke_calls::{Millis, RunStatus, TaskNo, TaskStatus};
use convoke_expr::SecretSite;
use serde_json::{Map, Value};

use super::upgrade;
use crate::log::{Ended, Event};
use crate::state::{
    Edits, Frame, Hold, ITEMS, Intent, Json, KeptResult, PendingCall, Run, Scheduled, Task,
    TurnState, empty,
};

#[derive(Debug, thiserror::Error)]
pub enum Corrupt {
    #[error("an event names task {0}, which the run does not have")]
    Task(TaskNo),
    #[error("an event quotes a result that the run does not have")]
    Quote,
}

impl Run {
    /// Applies a stored event that was committed at time `at`.
    pub fn fold(&mut self, event: &Event, at: Millis) -> Result<(), Corrupt> {
        let named = match event {
            Event::Scheduled(spec) => {
                spec.retry_of.max(spec.undoes).max(spec.frame.map(|frame| frame.owner))
            }
            Event::Undoing(finish) => finish.culprit,
            Event::VariablesSet(task) | Event::Rewound { from: task @ 1.., .. } => Some(*task),
            Event::Finished { culprit: task, .. } | Event::Quoted(task, _) => *task,
            Event::Called(_, Intent::Steer { task, .. } | Intent::EndMcpSession { task }) => {
                Some(*task)
            }
            other => subject(other),
        };
        if let Some(task) = named.filter(|&task| task >= self.tasks.len()) {
            return Err(Corrupt::Task(task));
        }
        if let Event::Quoted(task, quotes) = event {
            self.fill_in(*task, quotes).ok_or(Corrupt::Quote)?;
        }
        self.apply(event, at);
        Ok(())
    }

    pub(crate) fn apply(&mut self, event: &Event, at: Millis) {
        self.updated = at;
        if !self.tasks.is_whole()
            && subject(event).is_some_and(|it| self.tasks[it].lacks_passes())
            && !needs_no_passes(event)
        {
            self.tasks.set_missed(true);
        }
        match event {
            Event::Quoted(..) => {}
            Event::Started(start) => {
                if self.index.latest.is_empty() {
                    (self.created, self.variables) = (at, start.variables.clone());
                }
                self.start = (**start).clone();
                self.apply_own_rules();
            }
            Event::Paused => self.status = RunStatus::Paused,
            Event::Resumed => {
                self.reopenings += u32::from(self.status.is_final());
                (self.status, self.resumed, self.output) = (RunStatus::Running, Some(at), empty());
                (self.reason, self.culprit, self.ended) = (None, None, None);
                (self.cause, self.is_killed, self.undos.under_way) = (None, false, None);
                self.join_progress.0.clear();
                self.restart_clocks(at);
            }
            Event::Rewound { from, by_name } => self.rewind(*from, *by_name),
            Event::Finished { status, output, reason, culprit, cause } => {
                (self.status, self.output, self.ended) = (*status, output.clone(), Some(at));
                (self.reason, self.culprit, self.cause) = (reason.clone(), *culprit, *cause);
                self.undos.under_way = None;
                self.turn.state = match self.turn.state {
                    TurnState::Waiting => TurnState::Withdrawn,
                    TurnState::Taking => TurnState::Ended,
                    over @ (TurnState::None | TurnState::Ended | TurnState::Withdrawn) => over,
                };
            }
            Event::Undoing(finish) => self.begin_undoing(finish),
            Event::UndosRepeated => self.repeat_failed_undos(),
            Event::Killed => {
                self.is_killed = true;
                // Its calls are being cut off, so no retry waits for them.
                for &task in &self.index.failed {
                    // A task with a call out is loaded.
                    if self.tasks.if_loaded(task).is_some() {
                        self.tasks[task].abandoned_call = None;
                    }
                }
            }
            Event::Steered(number) => self.steered = Some(*number),
            Event::OutputRevised(output) => self.output = output.clone(),
            Event::BudgetRaised(raise) => {
                self.raise.merge(raise);
                self.apply_own_rules();
            }
            Event::VariablesSet(task) => {
                self.variables = overlay(&self.variables, &self.tasks[*task].spec.input).into();
            }
            Event::SkipOrdered { reference, output } => {
                self.skips.insert(reference.clone(), output.clone());
            }
            Event::ResultsKept(kept) => self.kept = kept.clone(),
            Event::Watched(watcher) => drop(self.watchers.insert(*watcher)),
            Event::MessageTaken(message) => drop(self.taken_messages.insert(message.clone())),
            Event::MessageRecorded(message) => self.messages.push((at, message.clone())),
            Event::TurnAwaited => {
                (self.turn.state, self.turn.attempt) = (TurnState::Waiting, self.turn.attempt + 1);
            }
            Event::TurnBegan(commits) => {
                self.turn.state = TurnState::Taking;
                self.turn.began.get_or_insert((at, *commits));
                self.apply_own_rules();
                self.restart_clocks(at);
            }
            Event::QuestionRaised { task, version, question } => {
                let risen = self.questions.risen.entry(*task).or_default();
                (risen.version, risen.question) = (*version, question.clone());
            }
            Event::QuestionAnswered(task) => {
                let risen = self.questions.risen.entry(*task).or_default();
                risen.answered = risen.question.as_ref().map(|question| question.id);
            }
            Event::Subscribed(id) => drop(self.subscribers.insert(id.clone(), None)),
            Event::Unsubscribed(id) => {
                self.subscribers.remove(id);
                self.calls.retain(|_, call| !call.intent.is_delivery_to(id));
            }
            Event::SubscriberNotified(id, stage) => {
                self.subscribers.insert(id.clone(), Some(*stage));
            }

            Event::Scheduled(spec) => self.add_task((**spec).clone(), at),
            Event::Reused(task) => self.reuse(*task),
            Event::Admitted(task) => self.tasks[*task].admitted = true,
            Event::ConditionMet(task) => self.tasks[*task].meets_condition = true,
            Event::Edited { task, input, secrets } => self.tasks[*task].edit(input, secrets),
            Event::Began(task) => {
                if let Hold::Call(number) = self.tasks[*task].hold
                    && let Some(call) = self.calls.get_mut(&number)
                {
                    call.is_deferred = false;
                }
                self.tasks[*task].begin(at);
            }
            Event::Deferred(task, why) => {
                let task = &mut self.tasks[*task];
                (task.is_deferred, task.deferred_at, task.reason) = (true, at, Some(why.clone()));
            }
            Event::Held(task, hold) => self.set_hold(*task, *hold),
            Event::Unpolled(task, why) => {
                let task = &mut self.tasks[*task];
                (task.unpolled_at, task.reason) = (Some(at), Some(why.clone()));
            }
            Event::ApprovalShown { to, digest } => {
                self.shown_approvals.insert((to.clone(), digest.clone()));
            }
            Event::Polled { task, worker, domain, terms } => {
                if let Some(terms) = terms {
                    self.tasks[*task].spec.timeouts.response = Some(terms.response_timeout);
                    self.tasks[*task].worker_terms = Some(Box::new(*terms));
                }
                self.set_hold(*task, Hold::Update);
                self.tasks[*task].awaits_report = self.is_flow();
                let task = &mut self.tasks[*task];
                task.begin(at);
                (task.worker_id, task.domain, task.callback) = (worker.clone(), domain.clone(), 0);
                task.poll_count += 1;
            }
            Event::Extended(task, until) => self.tasks[*task].extended_to = *until,
            Event::Progressed(task, output) => {
                let task = &mut self.tasks[*task];
                task.output = output.as_ref().unwrap_or(&task.output).clone();
                task.updated = at;
            }
            Event::Returned(task, after) => {
                self.set_hold(
                    *task,
                    if *after > 0 { Hold::Alarm(at + after) } else { Hold::Nothing },
                );
                let task = &mut self.tasks[*task];
                (task.status, task.callback) = (TaskStatus::Scheduled, *after);
                task.awaits_report = false;
            }
            Event::Delegated(task, state) => {
                let was_child = self.tasks[*task].may_have_own_run();
                self.tasks[*task].delegation = Some(state.clone());
                if !was_child {
                    self.owe_undo_of_child(*task);
                }
            }
            Event::Logged(task, lines) => self.tasks[*task].logs.extend_from_slice(lines),
            Event::Ruled(task, ruling) => self.tasks[*task].rulings.push((at, (**ruling).clone())),
            Event::Withheld(task, output) => {
                self.set_hold(*task, Hold::Nothing);
                let task = &mut self.tasks[*task];
                (task.output, task.is_withheld, task.awaits_report) = (output.clone(), true, false);
            }
            Event::Spent(task, usage) => self.spend(*task, *usage, at),
            Event::PassBegan(task) => {
                let next = self.tasks[*task].passes.as_ref().map_or(0, |passes| passes.current) + 1;
                self.tasks[*task].enter_pass(next);
            }
            Event::PassEnded { task, keep } => self.record_pass(*task, *keep),
            Event::Ended(ended) => self.end_task(ended, at),
            Event::Passed(task) => self.set_passed(*task, Some(self.tasks.len())),
            Event::Reopened(task) => self.reopen_task(*task),

            Event::Called(task, intent) => {
                let number = self.next_call;
                self.next_call += 1;
                match (task, intent) {
                    (Some(task), Intent::Offer) => upgrade::note_offer(&mut self.tasks[*task]),
                    (Some(task), Intent::Perform) => self.note_mcp_call(*task),
                    (_, Intent::EndMcpSession { task }) => self.note_mcp_session_ended(*task),
                    (_, Intent::Compensate { .. }) => self.compensations.push(number),
                    _ => {}
                }
                // A task that holds a permit is offered first. Otherwise it could queue behind
                // tasks that are waiting for that permit.
                let goes_first =
                    *intent == Intent::Offer && task.is_some_and(|task| self.tasks[task].admitted);
                let since = if goes_first { 0 } else { at };
                let is_deferred = task.is_some_and(|task| self.tasks[task].is_deferred);
                self.calls.insert(
                    number,
                    PendingCall { task: *task, intent: intent.clone(), since, is_deferred },
                );
                if let Some(task) = task.filter(|&task| self.tasks[task].is_open()) {
                    self.set_hold(task, Hold::Call(number));
                    self.tasks[task].has_called |=
                        !matches!(intent, Intent::Admit | Intent::Consult { .. });
                }
            }
            Event::Answered(number) => {
                let task = self.calls.remove(number).and_then(|call| call.task);
                if let Some(task) =
                    task.filter(|&task| self.tasks[task].hold == Hold::Call(*number))
                {
                    self.tasks[task].hold = Hold::Nothing;
                    self.reindex(task);
                }
            }
            Event::HeldBack(task) => self.tasks[*task].held_back = Some(self.tasks[*task].hold),
            Event::LetThrough(task) => {
                let task = &mut self.tasks[*task];
                (task.held_back, task.started, task.updated) = (None, Some(at), at);
            }
            Event::SucceededLate(task) => {
                self.tasks[*task].succeeded_late = true;
                self.owe_own_undo(*task);
            }
            Event::AnsweredLate(task, output) => {
                let task = &mut self.tasks[*task];
                (task.late_output, task.awaits_report) = (Some(output.clone()), false);
            }
        }
        if let Some(task) = subject(event) {
            self.reindex(task);
        }
    }

    /// Time during which the run was paused, had ended or waited for its turn does not count toward timeouts.
    fn restart_clocks(&mut self, at: Millis) {
        for number in self.index.unpassed.clone() {
            self.tasks[number].activated = self.tasks[number].activated.max(at);
            self.reindex(number);
        }
    }

    fn reuse(&mut self, number: TaskNo) {
        let kept = self.kept.remove(&self.full_reference(&self.tasks[number]));
        let task = &mut self.tasks[number];
        task.is_reused = kept.as_ref().is_none_or(|kept| kept.passes.is_none());
        if let Some(KeptResult { input, output, passes, .. }) = kept {
            (task.spec.input, task.output, task.kept_passes) = (input, output, passes);
            // What it did is the other run's to undo.
            task.spec.has_undo &= !task.is_reused && passes.is_none_or(|passes| !passes.are_all);
        }
    }

    fn add_task(&mut self, spec: Scheduled, at: Millis) {
        let number = self.tasks.len();
        let item = self.items_around(spec.frame).next();
        let follows =
            self.index.latest.entry(item).or_default().insert(spec.reference.clone(), number);
        self.skips.remove(&spec.reference);
        let (earlier, frame) = (spec.retry_of, spec.frame.filter(|_| spec.holder().is_some()));
        let is_in_undo =
            spec.undoes.is_some() || frame.is_some_and(|it| self.tasks[it.owner].is_in_undo);
        let task = Task::new(number, spec, earlier.map(|task| &self.tasks[task]), at);
        let activated = task.activated.max(self.resumed.unwrap_or(0));
        let run_reopenings = self.reopenings;
        self.tasks.push(Task { follows, activated, run_reopenings, item, is_in_undo, ..task });
        self.note_undo_began(number);
        if let Some(Frame { owner, pass }) = frame {
            let is_lane = self.tasks[owner].kind().is_fan_out();
            let passes = self.tasks[owner].passes.get_or_insert_default();
            if is_lane {
                passes.current = passes.current.max(pass);
            }
            passes.members.push(number);
            passes.all_members.push(number);
            passes.unpassed += 1;
            self.reindex(owner);
        }
        if let Some(earlier) = earlier {
            self.tasks[earlier].retried = true;
            self.set_passed(earlier, Some(number));
            self.reindex(earlier);
        }
        self.reindex(number);
    }

    /// Changes what the task waits for, and abandons any call that it was still waiting for.
    fn set_hold(&mut self, task: TaskNo, hold: Hold) {
        if let Hold::Call(old) = std::mem::replace(&mut self.tasks[task].hold, hold)
            && let Some(call @ PendingCall { intent: Intent::Perform | Intent::Send, .. }) =
                self.calls.remove(&old)
        {
            self.calls.insert(old, PendingCall { intent: Intent::Collect, ..call });
            self.tasks[task].abandoned_call = Some(old);
        }
    }

    fn end_task(&mut self, ended: &Ended, at: Millis) {
        self.set_hold(ended.task, Hold::Nothing);
        let among = self.tasks.len();
        let task = &mut self.tasks[ended.task];
        task.output = ended.output.as_ref().unwrap_or(&task.output).clone();
        let was_deferred = std::mem::take(&mut task.is_deferred);
        let was_waiting = was_deferred || task.unpolled_at.is_some() && task.is_open();
        task.reason = ended.reason.clone().or(task.reason.take().filter(|_| !was_waiting));
        (task.was_busy, task.spent_budget) = (ended.was_busy, ended.spent_budget);
        (task.status, task.retry_after, task.cause) =
            (ended.status, ended.retry_after, ended.cause);
        task.has_unchecked_answer = task.is_withheld && ended.status == TaskStatus::Canceled;
        task.is_withheld = false;
        task.awaits_report &= ended.output.is_none();
        (task.ended, task.updated, task.task_count_at_end) = (Some(at), at, Some(among));
        self.note_mcp_result(ended.task);
        self.note_undos_at_end(ended.task);
    }

    pub(crate) fn reopen_task(&mut self, number: TaskNo) {
        self.set_passed(number, None);
        let task = &mut self.tasks[number];
        task.reopenings += 1;
        // A scope's timeout restarts, or a retry would time out at once.
        if task.is_scope() {
            task.started = Some(self.updated);
        }
        task.status = task.started.map_or(TaskStatus::Scheduled, |_| TaskStatus::InProgress);
        (task.ended, task.task_count_at_end, task.reason, task.cause) = (None, None, None, None);
        let (first_attempt, holder) = (task.first_attempt, task.spec.holder());
        [false, true].into_iter().for_each(|is_childs| self.undos.remove(first_attempt, is_childs));
        if let Some(passes) = holder.and_then(|holder| self.tasks[holder].passes.as_mut()) {
            passes.stopped.remove(&number);
        }
        self.count_lanes(number);
    }

    /// For a fan-out that is reopened: the lanes that ended badly are to go on.
    pub(super) fn count_lanes(&mut self, owner: TaskNo) {
        let is_fan_out = self.tasks[owner].kind().is_fan_out();
        let Some(mut passes) = self.tasks[owner].passes.take_if(|_| is_fan_out) else { return };
        let lanes = || passes.members.iter().map(|&lane| (lane, &self.tasks[lane]));
        passes.succeeded =
            lanes().filter(|(_, it)| it.is_passed() && it.status.is_successful()).count();
        passes.stopped =
            lanes().filter(|(_, it)| it.status.is_bad()).map(|(lane, _)| lane).collect();
        passes.failed = 0;
        self.tasks[owner].passes = Some(passes);
    }

    pub(crate) fn set_passed(&mut self, number: TaskNo, among: Option<usize>) {
        let task = &mut self.tasks[number];
        if task.is_passed() == among.is_some() {
            return;
        }
        task.task_count_at_passing = among;
        let (is_lane, has_succeeded) = (task.kind().is_lane(), task.status.is_successful());
        if let Some(owner) = task.spec.holder() {
            let (passes, step) =
                (self.tasks[owner].passes.get_or_insert_default(), among.map_or(-1, |_| 1));
            passes.unpassed = passes.unpassed.saturating_add_signed(-step);
            if is_lane && !passes.stopped.contains(&number) {
                let count = if has_succeeded { &mut passes.succeeded } else { &mut passes.failed };
                *count = count.saturating_add_signed(step);
            }
            self.reindex(owner);
        }
    }

    fn record_pass(&mut self, number: TaskNo, keep: Option<usize>) {
        let Some(passes) = &self.tasks[number].passes else { return };
        let members = passes.members.iter().map(|&member| &self.tasks[member]);
        let outputs: Map<String, Value> =
            members.map(|task| (task.spec.reference.clone(), (*task.output).clone())).collect();
        let Task { passes: Some(passes), output, .. } = &mut self.tasks[number] else { return };
        let Some(output) = Json::make_mut(output).as_object_mut() else { return };
        output.insert(passes.current.to_string(), outputs.into());
        passes.is_recorded = true;
        while keep.is_some_and(|keep| passes.forgotten + keep < passes.current) {
            passes.forgotten += 1;
            output.shift_remove(&passes.forgotten.to_string());
        }
    }
}

impl Task {
    fn edit(&mut self, input: &Json, secrets: &[SecretSite]) {
        (self.spec.input, self.spec.secrets) = (input.clone(), secrets.to_vec());
        let earlier = self.edits.take().map(|edits| edits.arguments).unwrap_or_default();
        let edits = self.rulings.last().map(|(_, ruling)| ruling.edits.clone()).unwrap_or_default();
        let ruling = self.rulings.len().saturating_sub(1);
        self.edits = Some(Box::new(Edits { arguments: overlay(&earlier, &edits.into()), ruling }));
    }

    fn begin(&mut self, at: Millis) {
        (self.status, self.updated) = (TaskStatus::InProgress, at);
        if std::mem::take(&mut self.is_deferred) {
            (self.started, self.reason) = (None, None);
            // The time for all attempts stood still too.
            self.activated += at.saturating_sub(self.deferred_at.max(self.activated));
        }
        self.reason.take_if(|_| self.unpolled_at.is_some());
        self.started.get_or_insert(at);
    }

    pub(crate) fn enter_pass(&mut self, pass: usize) {
        let passes = self.passes.get_or_insert_default();
        (passes.current, passes.unpassed, passes.is_recorded) = (pass, 0, false);
        passes.members.clear();
        let Some(output) = Json::make_mut(&mut self.output).as_object_mut() else { return };
        output.insert("iteration".to_owned(), pass.into());
        if let Some(item) = pass.checked_sub(1).and_then(|index| self.spec.input[ITEMS].get(index))
        {
            output.insert("loopItem".to_owned(), item.clone());
            output.insert("loopIndex".to_owned(), (pass - 1).into());
            // Definitions that give their list as the input `items` look for this name.
            if self.spec.input["items"].is_array() {
                output.insert("item".to_owned(), item.clone());
            }
        }
    }
}

/// Whether a DO_WHILE can take the event without its earlier passes. Once it ends in another way, or is
/// passed, others may read its output.
fn needs_no_passes(event: &Event) -> bool {
    match event {
        Event::Ended(ended) => ended.status == TaskStatus::Canceled && ended.output.is_none(),
        other => matches!(other, Event::PassBegan(_) | Event::PassEnded { .. }),
    }
}

/// The task whose own state an event changes.
pub(super) fn subject(event: &Event) -> Option<TaskNo> {
    use Event::*;
    match event {
        Admitted(task) | Began(task) | PassBegan(task) | Passed(task) | Reopened(task) => {
            Some(*task)
        }
        Held(task, _) | Progressed(task, _) | Returned(task, _) => Some(*task),
        Delegated(task, _) | Logged(task, _) | AnsweredLate(task, _) => Some(*task),
        Ruled(task, _) | Withheld(task, _) | Spent(task, _) | Deferred(task, _) => Some(*task),
        Polled { task, .. } | PassEnded { task, .. } | Edited { task, .. } | ConditionMet(task) => {
            Some(*task)
        }
        SucceededLate(task) | Reused(task) | HeldBack(task) | LetThrough(task) => Some(*task),
        QuestionRaised { task, .. } | QuestionAnswered(task) => Some(*task),
        Unpolled(task, _) | Extended(task, _) => Some(*task),
        TurnAwaited | TurnBegan(_) | ApprovalShown { .. } | Quoted(..) => None,
        Ended(ended) => Some(ended.task),
        Called(task, _) => *task,
        Started(_) | Paused | Resumed | Rewound { .. } | Finished { .. } | OutputRevised(_) => None,
        VariablesSet(_) | SkipOrdered { .. } | Watched(_) | MessageTaken(_) | Scheduled(_) => None,
        Killed
        | Steered(_)
        | MessageRecorded(_)
        | Subscribed(_)
        | Unsubscribed(_)
        | SubscriberNotified(..) => None,
        Answered(_) | ResultsKept(_) | BudgetRaised(_) | Undoing(_) | UndosRepeated => None,
    }
}
