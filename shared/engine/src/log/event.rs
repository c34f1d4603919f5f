//! The facts that a run's log holds. These are stored: add to them, but never change a meaning.

use convoke_calls::{BudgetLevel, CallNo, Cause, Millis, RunStatus, TaskId, TaskNo, TaskStatus};
use convoke_expr::SecretSite;
use convoke_plan::sdk::WorkerTerms;
use serde::{Deserialize, Serialize};

use super::quotes::Quote;
use crate::state::{
    Delegation, Finish, Hold, Intent, Json, KeptResults, LogLine, Question, Raise, Ruling,
    Scheduled, Stage, Start, Usage, is_default,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The run's first event. A restart or rerun repeats it to change what the run began with.
    Started(Box<Start>),
    Paused,
    /// The run is running again, after a pause or an ending.
    Resumed,
    /// The tasks from number `from` on are dropped, and what they led to is undone.
    Rewound {
        from: TaskNo,
        /// Set only by the upgrade from format 1; see `upgrade::is_reopened_by_name`.
        #[serde(default, skip_serializing_if = "is_default")]
        by_name: bool,
    },
    Finished {
        status: RunStatus,
        output: Json,
        reason: Option<String>,
        culprit: Option<TaskNo>,
        #[serde(default, skip_serializing_if = "is_default")]
        cause: Option<Cause>,
    },
    /// The output of the task, or else of the run, was stored without these. See `Run::to_store`.
    Quoted(Option<TaskNo>, Vec<Quote>),
    /// The run undoes its steps, and then ends in this way. It may come again, to change that.
    Undoing(Box<Finish>),
    /// The undos that failed are owed again.
    UndosRepeated,
    /// The run's calls in flight are to be cut off.
    Killed,
    /// The parent's order with this call number was followed.
    Steered(CallNo),
    OutputRevised(Json),
    BudgetRaised(Box<Raise>),
    /// The task's inputs replaced the variables of the same names.
    VariablesSet(TaskNo),
    /// When the run comes to this task, it is to be skipped with this output.
    SkipOrdered {
        reference: String,
        output: Json,
    },
    /// The run is a fork, and keeps these results of its original.
    #[serde(rename = "bequeathed")]
    ResultsKept(KeptResults),
    /// A task of another run wants a hint when this run ends or asks for input.
    Watched(TaskId),
    /// A follow-up message with this id was taken.
    #[serde(rename = "heard")]
    MessageTaken(String),
    /// A message of the run's A2A history.
    #[serde(rename = "said")]
    MessageRecorded(Json),
    /// The run waits for its turn in its thread.
    TurnAwaited,
    /// Its turn has come, in a thread that has this many commits.
    TurnBegan(u64),
    /// What the task's child asks now. `version` orders these.
    QuestionRaised {
        task: TaskNo,
        version: CallNo,
        question: Option<Question>,
    },
    /// That question has its answer.
    QuestionAnswered(TaskNo),
    Subscribed(String),
    Unsubscribed(String),
    /// The subscriber was notified of this stage, or the delivery was given up.
    #[serde(rename = "told")]
    SubscriberNotified(String, Stage),

    /// A new attempt, which takes the next task number.
    Scheduled(Box<Scheduled>),
    /// The task takes the result that was kept for it.
    #[serde(rename = "inherited")]
    Reused(TaskNo),
    /// The task holds a place under its TaskDef's concurrency limit.
    Admitted(TaskNo),
    /// The step's `when` holds.
    ConditionMet(TaskNo),
    /// An approver changed arguments, as the task's last ruling says, and this is now its input.
    Edited {
        task: TaskNo,
        input: Json,
        secrets: Vec<SecretSite>,
    },
    Began(TaskNo),
    /// The attempt waits to send its call, for this reason. Its time runs anew once it begins again.
    Deferred(TaskNo, String),
    Held(TaskNo, Hold),
    Polled {
        task: TaskNo,
        worker: Option<String>,
        domain: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        terms: Option<WorkerTerms>,
    },
    /// No worker has taken the tool call yet, as this reason says.
    Unpolled(TaskNo, String),
    /// The worker has until this time at least, since the server was not there to hear it.
    Extended(TaskNo, Millis),
    /// A heartbeat, perhaps with the output so far.
    Progressed(TaskNo, Option<Json>),
    /// The worker handed the task back, to be offered again after this long.
    Returned(TaskNo, Millis),
    Delegated(TaskNo, Box<Delegation>),
    Logged(TaskNo, Vec<LogLine>),
    Ruled(TaskNo, Box<Ruling>),
    /// This actor was shown the approval that has this digest, and so may answer without it.
    ApprovalShown {
        to: String,
        digest: String,
    },
    /// The task has this result, which hooks must allow before it ends.
    Withheld(TaskNo, Json),
    /// It adds to what the attempt has spent.
    Spent(TaskNo, Usage),
    PassBegan(TaskNo),
    /// With `keep`, only that many of the latest passes are still shown.
    PassEnded {
        task: TaskNo,
        keep: Option<usize>,
    },
    Ended(Box<Ended>),
    /// Whatever follows the task has been scheduled.
    Passed(TaskNo),
    Reopened(TaskNo),

    /// A new call, which takes the next call number. An open task waits for it.
    Called(Option<TaskNo>, Intent),
    Answered(CallNo),
    /// A pause, here or above, keeps the task's call from being made. Its timeouts stop.
    HeldBack(TaskNo),
    /// The attempt's time begins now: its call is about to be made after a wait, or its child goes on again.
    LetThrough(TaskNo),
    /// A call's result that came after its task had ended. It is evidence, and changes no status.
    AnsweredLate(TaskNo, Json),
    /// The late answer was a success, which the task's next attempt can reuse.
    SucceededLate(TaskNo),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub task: TaskNo,
    pub status: TaskStatus,
    /// `None` leaves the task's output as it is, and likewise for `reason`.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "even_null")]
    pub output: Option<Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_after: Option<Millis>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// A model's provider was too busy to take the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_busy: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_budget: Option<BudgetLevel>,
}

/// A skipped step's output is null, which is not the same as none.
fn even_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(from).map(Some)
}

impl Ended {
    pub(crate) fn new(task: TaskNo, status: TaskStatus) -> Self {
        Self {
            task,
            status,
            output: None,
            reason: None,
            retry_after: None,
            cause: None,
            was_busy: false,
            spent_budget: None,
        }
    }

    pub(crate) fn with(self, output: Json) -> Self {
        Self { output: Some(output), ..self }
    }
}
