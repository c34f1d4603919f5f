//! Calls to one agent, by whichever of its routes it answers on.

use convoke_a2a::{Call, Code, Encoded, ForeignCard, Reply, Task, VERSION_HEADER, WATCHER_HEADER};
use convoke_calls::{Failure, TaskId};
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::Value;
use url::Url;

use super::card;
use super::directory::Directory;
use super::refusal::Refusal;
use super::routes::{Route, Routes};
use super::stream::Stream;
use super::target::Target;
use crate::connections::Link;
use crate::net::{Outgoing, header};

pub(super) enum Received {
    Whole(Reply),
    /// A stream whose events have already named the task.
    Stream(Stream),
}

pub(super) struct Remote<'a> {
    link: Link<'a>,
    target: Target<'a>,
    task: TaskId,
    /// `None` if the routes were known without fetching a card.
    directory: Option<&'a Directory>,
    pub routes: Routes,
}

impl<'a> Remote<'a> {
    /// `written` is the card that the definition holds, or null.
    pub async fn locate(
        link: Link<'a>,
        directory: &'a Directory,
        target: Target<'a>,
        written: &Value,
        task: TaskId,
    ) -> Result<Self, Failure> {
        let written = ForeignCard::read(written.clone());
        let written = written.filter(|card| card.urls().next().is_some());
        let is_known = written.is_some() || target.is_own(&target.url) && !target.names_card();
        let routes = match is_known {
            true => Routes::of(&target, written.as_ref(), true)?,
            false => directory.routes(&link, &target).await?,
        };
        Ok(Self { link, target, task, directory: (!is_known).then_some(directory), routes })
    }

    pub fn url(&self) -> &Url {
        self.routes.all.first().map_or(&self.target.url, |route| &route.url)
    }

    pub fn is_own(&self) -> bool {
        self.target.is_own(self.url())
    }

    pub async fn get(&mut self, id: &str, history_length: Option<usize>) -> Result<Task, Failure> {
        let call = Call::Get { id: id.to_owned(), history_length };
        self.ask_for_task(&call).await.map_err(|refusal| explain(refusal, id))
    }

    /// Gives the task as it then stands, even if it had already ended.
    pub async fn cancel(
        &mut self,
        id: &str,
        history_length: Option<usize>,
    ) -> Result<Task, Failure> {
        match self.ask_for_task(&Call::Cancel { id: id.to_owned() }).await {
            Err(late) if late.is(&[Code::TASK_NOT_CANCELABLE, Code::UNSUPPORTED_OPERATION]) => {
                self.get(id, history_length).await
            }
            canceled => canceled.map_err(|refusal| explain(refusal, id)),
        }
    }

    pub async fn ask_for_task(&mut self, call: &Call) -> Result<Task, Refusal> {
        match self.ask(call).await? {
            Received::Whole(Reply::Task(task)) => Ok(task),
            Received::Stream(stream) => Ok(stream.task()),
            Received::Whole(Reply::Message(_)) => {
                Err(Failure::retryable("the agent gave a message when asked about a task").into())
            }
        }
    }

    pub async fn ask(&mut self, call: &Call) -> Result<Received, Refusal> {
        let refusal = match self.ask_by_each_route(call).await {
            Err(refusal) if refusal.is_absent && !matches!(call, Call::Subscribe { .. }) => refusal,
            answered => return answered,
        };
        // The card may be in an unusual place, or may have changed.
        let Some(directory) = self.directory else { return Err(refusal) };
        let card = match card::search(&self.link, &self.target).await {
            Ok(card) => card,
            Err(failure) if failure.is_transient() => return Err(failure.into()),
            Err(_) => return Err(refusal),
        };
        let found = Routes::of(&self.target, Some(&card), self.target.names_card())?;
        if found.all.iter().all(|route| self.routes.all.contains(route)) {
            return Err(refusal);
        }
        directory.correct(&self.target, found.clone()).await;
        self.routes = found;
        self.ask_by_each_route(call).await
    }

    async fn ask_by_each_route(&mut self, call: &Call) -> Result<Received, Refusal> {
        let mut refusals: Vec<(Url, Refusal)> = Vec::new();
        for (index, route) in self.routes.all.clone().into_iter().enumerate() {
            if refusals.iter().any(|(url, refusal)| refusal.is_absent && *url == route.url) {
                continue;
            }
            match self.ask_by(&route, call).await {
                Err(refusal) if refusal.is_wrong_route() => refusals.push((route.url, refusal)),
                answered => {
                    let is_understood = answered.as_ref().err().is_none_or(|it| it.code.is_some());
                    if index > 0 && is_understood {
                        self.prefer(index).await;
                    }
                    return answered;
                }
            }
        }
        // An A2A error explains more than a 404 does.
        let telling =
            refusals.into_iter().map(|(_, refusal)| refusal).min_by_key(|it| it.is_absent);
        Err(telling.unwrap_or_else(|| Failure::terminal("the agent has no endpoint").into()))
    }

    async fn prefer(&mut self, index: usize) {
        self.routes.all[..=index].rotate_right(1);
        if let Some(directory) = self.directory {
            directory.correct(&self.target, self.routes.clone()).await;
        }
    }

    async fn ask_by(&self, route: &Route, call: &Call) -> Result<Received, Refusal> {
        let opened = self.link.open(self.outgoing(route, call)?).await?;
        if opened.has_events() {
            return Stream::begin(opened, route.url.clone()).await;
        }
        let credential =
            match self.link.strays_to(&route.url) || !self.target.names_origin(&route.url) {
                true => "the card, whose URL gets no credentials unless `agentEndpoint` names it"
                    .to_owned(),
                false => self.link.credential_for(&route.url),
            };
        Refusal::or_reply(&opened.whole().await?, &credential).map(Received::Whole)
    }

    fn outgoing(&self, route: &Route, call: &Call) -> Result<Outgoing, Failure> {
        let Encoded { segments, query, body } = call.encode(&route.interface);
        let mut url = route.url.clone();
        if !segments.is_empty()
            && let Ok(mut path) = url.path_segments_mut()
        {
            path.pop_if_empty().extend(segments);
        }
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, &value);
        }
        let mut headers = self.target.headers_for(&url)?;
        headers.insert(VERSION_HEADER, HeaderValue::from_static(route.interface.dialect.version()));
        if call.is_streamed() {
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        if matches!(call, Call::Send { .. }) && self.target.is_own(&url) {
            headers.insert(WATCHER_HEADER, header(&self.task.to_string(), "taskId")?);
        }
        Ok(match body {
            Some(body) => Outgoing::post_json(url, headers, &body),
            None => Outgoing::get(url, headers),
        })
    }
}

fn explain(refusal: Refusal, id: &str) -> Failure {
    if !refusal.is(&[Code::TASK_NOT_FOUND]) {
        return refusal.into();
    }
    Failure::terminal(format!(
        "the agent forgot its task {id}, as one that keeps tasks in memory does when it restarts; \
         start the workflow again"
    ))
}
