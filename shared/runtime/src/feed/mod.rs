//! What a tree of runs writes and does, as it happens.
//!
//! The logs say which calls are open, and what each wrote in the end. Only the text of a call in flight
//! comes from elsewhere. So a listener that comes late, or again, ends with the same text.

mod changes;
mod follower;
mod scan;

use std::sync::Arc;

use convoke_engine::RunId;

pub use self::changes::{Change, Stage, Standing};
pub use self::follower::Feed;
use crate::runs::Runs;
use crate::stores::LiveTexts;
use crate::views::Sight;

/// What a feed gives, besides how its root stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Nothing,
    Text,
    /// Tool calls and subagents too.
    Work,
}

#[derive(Clone)]
pub struct Feeds {
    runs: Runs,
    texts: Arc<LiveTexts>,
}

impl Feeds {
    pub(crate) fn new(runs: Runs, texts: Arc<LiveTexts>) -> Self {
        Self { runs, texts }
    }

    /// It begins with all that has happened so far.
    pub fn follow(&self, root: RunId, sight: Sight, detail: Detail) -> Feed {
        Feed::new(self.clone(), root, sight, detail)
    }
}
