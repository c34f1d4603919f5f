//! What a flow's own kinds of step are compiled to.

use serde::Deserialize;

use crate::NodeId;

/// A jq program over `{trigger, steps, context, item, index, previous}`.
#[derive(Clone, Debug)]
pub struct Program {
    pub source: String,
    /// The keys that lead to each part of that input which it may read.
    pub reads: Vec<Vec<String>>,
}

/// A `for_each`, or a `parallel` that can go on without some of its branches. Each item or branch is a
/// *lane*: a task of its own, which holds its steps.
#[derive(Clone, Debug)]
pub struct FanOut {
    pub lanes: Lanes,
    pub need: Need,
    pub stops_early: bool,
}

impl FanOut {
    pub fn most_open(&self) -> usize {
        match self.lanes {
            Lanes::Items { concurrency, .. } => concurrency,
            Lanes::Branches(_) => usize::MAX,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Lanes {
    /// One for each of the input `items`.
    Items {
        lane: Lane,
        concurrency: usize,
    },
    Branches(Vec<Lane>),
}

#[derive(Clone, Debug)]
pub struct Lane {
    /// A branch's. Items have none.
    pub name: String,
    pub node: NodeId,
    pub first_step: NodeId,
}

impl Lanes {
    pub fn written(&self) -> &[Lane] {
        match self {
            Self::Items { lane, .. } => std::slice::from_ref(lane),
            Self::Branches(lanes) => lanes,
        }
    }

    /// The one with this index, from 0.
    pub fn get(&self, index: usize) -> Option<&Lane> {
        match self {
            Self::Items { lane, .. } => Some(lane),
            Self::Branches(lanes) => lanes.get(index),
        }
    }
}

/// How many lanes must succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Count(usize),
    Percent(f64),
}

impl Need {
    pub const ALL: Self = Self::Percent(100.0);

    pub fn of(self, lanes: usize) -> usize {
        match self {
            _ if lanes == 0 => 0,
            Self::Count(count) => count,
            // In thousandths, since 8.8% of 125 must not round up to 12.
            Self::Percent(share) => ((share * 1000.0).round() as usize * lanes).div_ceil(100_000),
        }
    }
}

/// A flow's `loop`.
#[derive(Clone, Debug)]
pub struct Repeat {
    pub first_step: NodeId,
    pub most_passes: usize,
    pub until: Option<Program>,
}

/// A step that runs one of Conductor's task types, with keys and an output of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepType {
    A2a,
    /// The tool `ask_user` too.
    Ask,
    Http,
    Wait,
}

/// What a step does when its remote agent asks a question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnQuestion {
    #[default]
    Fail,
    Ask,
    Continue,
}
