//! What each request does, whichever binding it came by.

use std::time::Duration;

use convoke_a2a::{CardForm, Code, Dialect, Error, Request, Response, Sending, WATCHER_HEADER};
use convoke_service::a2a::{Exchange, Follower, Peer};

use super::cards;
use crate::access;
use crate::context::Context;

pub(super) enum Performed {
    Once(Box<Response>),
    Stream(Box<Follower>),
}

pub(super) async fn perform(
    cx: &Context,
    dialect: Dialect,
    request: Request,
) -> Result<Performed, Error> {
    let exchange = exchange(cx, dialect, request.task()).await?;
    let response = match request {
        Request::Stream(_) | Request::Subscribe { .. } if !cx.settings.can_stream() => {
            let why = "this deployment does not stream: send and get the task, or have it pushed";
            return Err(Error::new(Code::UNSUPPORTED_OPERATION, why));
        }
        Request::Stream(Sending { message, history_length, push, .. }) => {
            let is_first = message.task_id.is_none();
            let id = exchange.send(message, push).await?;
            return exchange
                .stream(id, is_first, history_length)
                .await
                .map(|it| Performed::Stream(it.into()));
        }
        Request::Subscribe { task } => {
            return exchange.subscribe(&task).await.map(|it| Performed::Stream(it.into()));
        }
        Request::Send(Sending { message, blocking, history_length, push }) => {
            let may_be_plain = blocking && message.task_id.is_none();
            let id = exchange.send(message, push).await?;
            if blocking {
                cx.while_connected(exchange.settle(id, cx.patience(Duration::MAX))).await?;
            }
            Response::Event(exchange.answer(id, may_be_plain, history_length).await?)
        }
        Request::Get { task, history_length } => {
            Response::Task(exchange.get(&task, history_length).await?)
        }
        Request::List(listing) => Response::Tasks(exchange.list(&listing).await?),
        Request::Cancel { task } => Response::Task(exchange.cancel(&task).await?),
        Request::SetPush { task, config } => {
            Response::PushConfig { config: exchange.set_push(&task, config).await?, task_id: task }
        }
        Request::GetPush { task, id } => {
            let config = exchange.push_config(&task, id.as_deref()).await?;
            Response::PushConfig { config, task_id: task }
        }
        Request::ListPush { task } => {
            Response::PushConfigs { configs: exchange.push_configs(&task).await?, task_id: task }
        }
        Request::DeletePush { task, id } => {
            exchange.delete_push(&task, &id).await?;
            Response::Deleted
        }
        Request::ExtendedCard => {
            let card = cards::extended(cx, &exchange.agent).ok_or_else(|| {
                let code = match dialect {
                    Dialect::V03 => Code::EXTENDED_CARD_NOT_CONFIGURED,
                    Dialect::V1 => Code::UNSUPPORTED_OPERATION,
                };
                Error::new(code, "only a server that asks for a key has extended cards")
            })?;
            Response::Card(card.render(CardForm::for_version(Some(dialect.version()))))
        }
    };
    Ok(Performed::Once(Box::new(response)))
}

async fn exchange(cx: &Context, dialect: Dialect, task: Option<&str>) -> Result<Exchange, Error> {
    let (agents, is_own) = (cx.session.agents(), cx.caller == access::Caller::Own);
    let agent = match task.filter(|_| is_own) {
        Some(task) => agents.agent_of_task(cx.subject(), task).await?,
        None => agents.agent(cx.subject()).await?,
    };
    if !agent.dialects.contains(&dialect) {
        let why = format!("this agent speaks only A2A {}", dialect.other().version());
        return Err(Error::new(Code::VERSION_NOT_SUPPORTED, why));
    }
    let peer = Peer {
        is_own,
        // This header is trusted only from the deployment's own tasks.
        watcher: cx.header(WATCHER_HEADER).filter(|_| is_own).and_then(|id| id.parse().ok()),
        is_local: cx.settings.is_on_loopback(),
        traceparent: cx.traceparent(),
    };
    Ok(cx.session.exchange(agent, peer))
}
