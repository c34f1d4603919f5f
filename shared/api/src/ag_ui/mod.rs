//! AG-UI 1.0: chat front ends' way in, and the form of a run's stream. A message goes the way that an
//! A2A message does, so both show and allow the same.

mod request;
mod stream;
mod writer;

use convoke_runtime::feed::Detail;
use convoke_runtime::views::a2a::context_id;
use convoke_service::a2a::Peer;
use serde_json::json;

use self::request::RunInput;
use self::stream::Events;
use self::writer::Writer;
use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;

pub(crate) async fn run(
    cx: Context,
    _: NoQuery,
    Object(input): Object<RunInput>,
) -> Answer<Events> {
    let agent = cx.session.agents().over_ag_ui(cx.subject()).await?;
    let exchange =
        cx.session.exchange(agent, Peer { traceparent: cx.traceparent(), ..Peer::default() });
    let id = input.send(&exchange).await?;
    let writer = Writer::new(id, input.thread_id, input.run_id, input.messages);
    Ok(Events::new(&cx, exchange.feed(id, Detail::Work), writer))
}

/// It begins with a snapshot, so a listener that comes again needs nothing of what it had.
pub(crate) async fn listen(cx: Context, _: NoQuery, _: NoBody) -> Answer<Events> {
    let (id, reader) = (cx.run()?, cx.session.reader());
    let thread = reader.read(id, |run, _| context_id(run)).await?;
    let mut writer = Writer::new(id, thread, id.to_string(), Vec::new());
    writer.emit("MESSAGES_SNAPSHOT", json!({ "messages": [] }));
    Ok(Events::new(&cx, reader.feed(id), writer))
}
