//! AGENT, GET_AGENT_CARD and CANCEL_AGENT: the A2A client.

mod card;
mod directory;
mod exchange;
mod follow_up;
mod own;
mod refusal;
mod remote;
mod routes;
mod send;
mod stream;
mod target;

use std::sync::Arc;

use convoke_a2a::Call;
use convoke_calls::agent::{
    Action, Address, AgentCall, AgentReply, CancelAgent, cancel_output, card_output,
};
use convoke_calls::{Failure, Reply, Request, Secrets, TaskStatus};
use serde_json::Value;

use self::directory::Directory;
use self::exchange::Exchange;
use self::own::Own;
use self::remote::Remote;
use self::stream::OpenStreams;
use self::target::Target;
use crate::connections::Link;
use crate::{OwnServer, SetupError};

pub(crate) struct Agents {
    own: Option<Own>,
    directory: Directory,
    streams: OpenStreams,
}

impl Agents {
    pub fn new(
        own: Option<OwnServer>,
        secrets: &Arc<dyn Secrets>,
        is_long_lived: bool,
    ) -> Result<Self, SetupError> {
        let own = own.map(|it| Own::new(it, secrets.clone())).transpose()?;
        Ok(Self { own, directory: Directory::default(), streams: OpenStreams::new(is_long_lived) })
    }

    pub async fn card(
        &self,
        link: &Link<'_>,
        address: &Address,
        request: &Request,
    ) -> Result<Value, Failure> {
        let (link, target) = self.target(link, address, request).await?;
        card::search(&link, &target).await.map(card_output)
    }

    pub async fn cancel(
        &self,
        link: &Link<'_>,
        call: &CancelAgent,
        request: &Request,
    ) -> Result<Value, Failure> {
        let mut remote = self.locate(link, &call.address, request).await?;
        let task = remote.ask_for_task(&Call::Cancel { id: call.remote.clone() }).await;
        // Any A2A error from the agent leaves this task retryable.
        let task = task.map_err(|refusal| match refusal.code {
            Some(_) => Failure { status: TaskStatus::Failed, ..refusal.into() },
            None => refusal.into(),
        })?;
        Ok(cancel_output(&task))
    }

    pub async fn delegate(&self, link: &Link<'_>, call: &AgentCall, request: &Request) -> Reply {
        let outcome = |it: AgentReply| it.outcome(call, request.started, link.session.as_deref());
        self.ask(link, call, request)
            .await
            .map(outcome)
            .map_or_else(Reply::unanswered, Reply::answered)
    }

    async fn ask(
        &self,
        link: &Link<'_>,
        call: &AgentCall,
        request: &Request,
    ) -> Result<AgentReply, Failure> {
        let remote = self.locate(link, &call.address, request).await.map_err(Failure::harmless)?;
        let is_foreign = !remote.is_own();
        let is_streamed = call.wants_stream && remote.routes.streams != Some(false) && is_foreign;
        let may_push = remote.routes.pushes != Some(false) && is_foreign && !is_streamed;
        let exchange = Exchange { remote, call, request, streams: &self.streams, is_streamed };
        match &call.action {
            Action::Send { message, wants_push } => {
                let push = match self.own.as_ref().filter(|_| *wants_push && may_push) {
                    Some(own) => {
                        own.inbox(request.task, exchange.remote.url(), &own.token().await?)
                    }
                    None => None,
                };
                exchange.send((**message).clone(), push).await
            }
            Action::Poll { remote } => exchange.poll(remote).await,
            Action::Cancel { remote } => exchange.cancel(remote).await,
        }
    }

    async fn locate<'a>(
        &'a self,
        link: &Link<'a>,
        address: &Address,
        request: &Request,
    ) -> Result<Remote<'a>, Failure> {
        let (link, target) = self.target(link, address, request).await?;
        Remote::locate(link, &self.directory, target, &address.card, request.task).await
    }

    async fn target<'a>(
        &'a self,
        link: &Link<'a>,
        address: &Address,
        request: &Request,
    ) -> Result<(Link<'a>, Target<'a>), Failure> {
        let target = Target::new(address, request.namespace.clone(), self.own.as_ref()).await?;
        // An endpoint, or a card in the definition, could lead anywhere.
        let stays_here =
            target.is_own(&target.url) && target.endpoint.is_none() && address.card.is_null();
        Ok((if stays_here { link.inward() } else { link.clone() }, target))
    }
}
