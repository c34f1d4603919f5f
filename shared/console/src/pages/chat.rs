//! A conversation with a served flow. It goes the way of A2A, so it shows what that would.

use axum::response::Response;
use convoke_a2a::{Message, Part, Role};
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::feed::Stage;
use convoke_runtime::{Error, Millis, RunId, Scope};
use convoke_service::a2a::{Exchange, Peer, TurnView};
use maud::{Markup, html};

use crate::parts::forms;
use crate::parts::frame::Page;
use crate::parts::words::{clip, short, tail};
use crate::visit::{Fields, Visit};

const MOST_TURNS: usize = 30;
const LONGEST_MESSAGE: usize = 20_000;
const WHILE_WORKING: Millis = 400;

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    let (exchange, flow) =
        (exchange(visit, &visit.query).await?, visit.query.get("flow").unwrap_or_default());
    let Some(thread) = visit.query.get("thread") else {
        let thread = uuid::Uuid::new_v4().to_string();
        return Ok(visit.send_to("/chat", &[("flow", flow), ("thread", &thread)]));
    };
    let newest = visit.query.get("last").and_then(|id| id.parse().ok());
    let turns = exchange.turns(thread, newest, MOST_TURNS).await?;
    let asking = turns.iter().find(|turn| matches!(turn.stage, Stage::Asking(_)));
    let body = html! {
        header #title.title {
            h1 { "Chat with " (short(flow)) }
            @if !exchange.agent.plan.has_memory() { span.tag { "no memory: each turn stands alone" } }
            a.button.end href=(visit.url("/chat", &[("flow", flow)])) { "New conversation" }
        }
        @if turns.len() >= MOST_TURNS { p #cut.cut { "These are the last " (turns.len()) " turns." } }
        @for turn in &turns { (show_turn(visit, turn)) }
        form #say.chat method="post" action=(visit.action("/chat")) {
            (forms::hidden("flow", flow))
            (forms::hidden("thread", thread))
            (forms::once())
            @if let Some(turn) = asking { (forms::hidden("task", &turn.run.to_string())) }
            label #message.field {
                span { @if asking.is_some() { "Your answer" } @else { "Your message" } }
                input type="text" name="text" required autofocus autocomplete="off";
            }
            div #send.buttons { button.primary { "Send" } }
        }
    };
    let mut page = Page::listing(visit, flow, body);
    if turns.iter().all(|turn| turn.stage == Stage::Ended) {
        page.refresh = None;
    } else if asking.is_none() && visit.console.settings.can_stream() {
        page.refresh = Some(WHILE_WORKING);
    }
    page.show(visit)
}

fn show_turn(visit: &Visit, TurnView { run, stage, messages, failure }: &TurnView) -> Markup {
    html! {
        ol.card.messages.chat id={ "turn-" (run) } {
            @for (role, text) in messages {
                li {
                    span.speaker { @if *role == Role::User { "You" } @else { "Agent" } }
                    div.prose { (clip(text, LONGEST_MESSAGE)) }
                }
            }
            li {
                span {}
                div {
                    @if let Some(why) = failure { p.refusal { (clip(why, 2_000)) } }
                    p.cut {
                        @if *stage == Stage::Working { "Working… " }
                        @if visit.may(Scope::Read) { a href=(visit.run_url(*run)) { "Run " (tail(*run)) } }
                    }
                }
            }
        }
    }
}

pub(crate) async fn say(visit: &Visit) -> Answer<Response> {
    let needed =
        |name| visit.form.get(name).ok_or_else(|| Fault::invalid(format!("`{name}` is empty")));
    let (flow, thread, text) = (needed("flow")?, needed("thread")?, needed("text")?);
    // A form that is sent twice is one message, unless its text was changed in between.
    let id = RunId::derive(&[needed("once")?, text]);
    let message = Message {
        context_id: Some(thread.to_owned()),
        task_id: visit.form.text("task"),
        ..Message::new(id.to_string(), Role::User, vec![Part::text(text)])
    };
    let run = exchange(visit, &visit.form).await?.send(message, None).await?;
    Ok(visit.send_to("/chat", &[("flow", flow), ("thread", thread), ("last", &run.to_string())]))
}

async fn exchange(visit: &Visit, fields: &Fields) -> Answer<Exchange> {
    let (agents, flow) = (visit.session.agents(), fields.get("flow").unwrap_or_default());
    let agent = match agents.over_ag_ui(flow).await {
        Err(Error::NotFound(_)) => agents.agent(flow).await,
        found => found,
    };
    Ok(visit.session.exchange(agent?, Peer::default()))
}
