//! What a run inherits from its parent, and hands on to its children. A run can only narrow it.

use convoke_calls::json::overlay;
use convoke_calls::{Millis, Namespace, RunId};
use convoke_plan::{Budget, Hook, Plan};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::state::{Account, AccountId, Run, RunContext, is_default};

/// How many levels of runs may be nested below a flow, if nothing above it sets a limit.
const USUAL_DEPTH: u32 = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inheritance {
    pub context: RunContext,
    /// Outermost first. A paid call is charged to every one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<Account>,
    /// When the time of the tightest budget is up.
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Millis>,
    /// Outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// The greatest depth that a run may have.
    #[serde(skip_serializing_if = "is_default")]
    pub deepest: Option<u32>,
    /// The only tools that agents may call.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_iterations: Option<u32>,
    /// Every name resolves in the tree's release, even one that only a later release has.
    #[serde(skip_serializing_if = "is_default")]
    pub is_pinned: bool,
    /// Set if the tree's root is a fork, whose keys must differ from the original's.
    #[serde(skip_serializing_if = "is_default")]
    pub fork: Option<RunId>,
    /// An undo started it or a run above it, so no daily cap stops it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_in_undo: bool,
    /// The tree began in commit format 1, so its message ids have no mark of their namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unmarked_keys: bool,
}

/// What a run's own definition adds to what it inherited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnRules {
    #[serde(skip_serializing_if = "is_default")]
    budget: Budget,
    #[serde(skip_serializing_if = "is_default")]
    max_depth: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hooks: Vec<Hook>,
    #[serde(skip_serializing_if = "is_default")]
    is_flow: bool,
}

impl OwnRules {
    pub fn of(plan: &Plan) -> Self {
        let (rules, is_flow) = (&plan.rules, plan.is_flow);
        Self {
            budget: rules.budget,
            max_depth: rules.max_depth,
            hooks: rules.hooks.clone(),
            is_flow,
        }
    }
}

impl Inheritance {
    pub(crate) fn allows_tool(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }

    /// A definition's idempotency key, with the mark of the fork if the tree is one.
    pub(crate) fn fork_key(&self, key: String) -> String {
        self.fork.map(|fork| format!("{key}~{fork}")).unwrap_or(key)
    }

    /// The inheritance of a fork that starts `later` milliseconds after the original: the same
    /// limits, with fresh balances and a deadline that much later.
    pub fn for_fork(mut self, fork: RunId, later: Millis) -> Self {
        for (number, account) in self.accounts.iter_mut().enumerate() {
            account.id = AccountId::Inherited { fork, number: number + 1 };
        }
        Self {
            fork: Some(fork),
            deadline: self.deadline.map(|at| at.saturating_add(later)),
            ..self
        }
    }

    /// Drops each budget that equals one further out, which has been charged at least as much. A
    /// chain of successors would otherwise gain an account with each run.
    pub fn drop_repeated_budgets(&mut self) {
        for account in std::mem::take(&mut self.accounts) {
            if self.accounts.iter().all(|outer| outer.budget != account.budget) {
                self.accounts.push(account);
            }
        }
    }

    /// For an undo, which is charged to every budget, and stopped by none.
    pub fn for_undo(mut self) -> Self {
        self.accounts.iter_mut().for_each(|account| account.budget = Budget::default());
        Self { deadline: None, is_in_undo: true, ..self }
    }

    pub(crate) fn add_budget(&mut self, id: AccountId, budget: Budget, from: Millis) {
        self.deadline = least(self.deadline, budget.time.map(|time| from.saturating_add(time)));
        let budget = Budget { time: None, ..budget };
        if !is_default(&budget) {
            self.accounts.push(Account { id, budget });
        }
    }
}

impl Run {
    pub(crate) fn apply_own_rules(&mut self) {
        let (mut inheritance, own_rules) = (self.start.inheritance.clone(), &self.start.own_rules);
        // The wait for a turn is not the run's time.
        let began = self.turn.began.map_or(self.created, |(at, _)| at);
        self.raise.apply_to(&mut inheritance, self.id, own_rules.budget, began);
        // A flow that calls itself would otherwise ask for the same approval once for each level.
        let added =
            own_rules.hooks.iter().filter(|hook| !self.start.inheritance.hooks.contains(hook));
        inheritance.hooks.extend(added.cloned());
        let usual = (own_rules.is_flow && inheritance.deepest.is_none()).then_some(USUAL_DEPTH);
        let own =
            own_rules.max_depth.or(usual).map(|levels| self.start.depth.saturating_add(levels));
        inheritance.deepest = least(inheritance.deepest, own);
        inheritance.is_pinned |= own_rules.is_flow;
        self.inheritance = inheritance;
    }

    pub fn is_flow(&self) -> bool {
        self.start.own_rules.is_flow
    }

    pub fn namespace(&self) -> &Namespace {
        &self.start.inheritance.context.namespace
    }

    /// What `{{context...}}` reads.
    pub fn context(&self) -> Value {
        overlay(&json!(self.start.inheritance.context), &json!({ "release": self.start.release }))
    }
}

pub(crate) fn least<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
