//! Reading runs, and what people look at: graphs, trees, causes of failure and the inbox.

mod commits;
mod costs;
mod family;
mod inbox;
mod mermaid;
mod reader;
#[cfg(test)]
mod tests;
mod trail;
mod trees;
mod waits;

pub use commits::CommitView;
pub use costs::{Costs, CostsView};
pub use family::{Family, Relative};
pub use inbox::{Inbox, InboxPage, InboxQuery, Question, Waiting};
pub use mermaid::mermaid;
pub use reader::Reader;
pub use trail::Blame;
pub use trees::{Trees, UsageView};
pub use waits::Waits;

pub use convoke_plan::{Arrow, Covers, Outline, Shape, Way};
