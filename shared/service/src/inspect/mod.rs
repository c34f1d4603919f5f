//! Reading runs, and what people look at: graphs, trees, causes of failure and the inbox.

mod commits;
mod costs;
mod family;
mod inbox;
mod mermaid;
mod reader;
mod rollup;
#[cfg(test)]
mod tests;
mod trail;
mod trees;
mod waits;

pub use commits::CommitView;
pub use costs::{Costs, CostsView, Spending};
pub use family::{Family, Relative};
pub use inbox::{Asked, Inbox, InboxPage, InboxQuery, Question, Waiting, Wanted};
pub use mermaid::mermaid;
pub use reader::Reader;
pub use rollup::Rollup;
pub use trail::{Blame, fork_path};
pub use trees::{Trees, UsageView};
pub use waits::Waits;

pub use convoke_plan::{Arrow, Covers, Outline, Shape, Way};
