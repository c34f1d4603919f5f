//! The A2A protocol: one model, a codec per dialect, and both roles, without I/O.
//!
//! A server reads with [`decode_request`] or [`decode_rest_request`], and answers through a
//! [`Responder`].
//! A client sends [`Call::encode`], and passes a body to [`read_reply`] or events to an [`Assembly`].

mod assembly;
mod call;
mod card;
mod client;
mod dialect;
mod error;
mod foreign_card;
mod model;
mod push;
mod read;
mod request;
mod response;
mod server;
#[cfg(test)]
mod tests;
mod time;
mod token;
mod write;

pub use assembly::{Added, Assembly};
pub use call::Call;
pub use card::{Card, CardForm, Provider, Skill};
pub use client::{Encoded, read_reply};
pub use dialect::Dialect;
pub use error::{Code, Error};
pub use foreign_card::{Binding, ForeignCard, Interface};
pub use model::{Artifact, Content, Message, Part, Reply, Role, State, Status, Task};
pub use push::PushConfig;
pub use request::{Listing, Operation, Request, Sending};
pub use response::{Event, Response, TaskPage, Update};
pub use server::{Responder, decode_request, decode_rest_request};
pub use time::{http_date, timestamp};
pub use token::push_token;

/// Where an agent's card is, under its URL: the present name, then the one before 0.3.
pub const CARD_PATHS: [&str; 2] = [".well-known/agent-card.json", ".well-known/agent.json"];

/// The base path of a deployment's agents, which always answers.
pub const A2A_PATH: &str = "/a2a";

/// Where Conductor serves agents, which answers too.
pub const CONDUCTOR_A2A_PATH: &str = "/api/a2a/workflow";

/// Names the dialect of a request.
pub const VERSION_HEADER: &str = "a2a-version";

/// On a push: the token that its receiver chose.
pub const PUSH_TOKEN_HEADER: &str = "x-a2a-notification-token";

/// Under a deployment's URL and before a task's id: where agents push their changes to that task.
pub const PUSH_PATH: &str = "/api/push";

/// On a send within one deployment: the id of the task to send a hint to when the run changes.
pub const WATCHER_HEADER: &str = "convoke-watcher";

/// With the deployment's own token, the namespace of the run that is calling.
pub const NAMESPACE_HEADER: &str = "convoke-namespace";
