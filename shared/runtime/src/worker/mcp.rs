//! MCP calls, each in the session of its agent step or its run.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use convoke_calls::mcp::{McpServer, McpSession, McpToolCall, SESSION_GONE, SessionAction};
use convoke_calls::{Call, Reply, Request, Revealed};
use convoke_engine::{Failure, McpUse, Outcome};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::outside::{Outside, OutsideCall, Prepared};
use crate::base::Error;
use crate::stores::{KeptSession, McpSessions};

/// For cancelling a call or ending a session. It fits in what a worker keeps back from its time.
const LONGEST_NOTICE: Duration = Duration::from_secs(5);
const STATE_LOST: &str = "the session with the MCP server has ended, and whatever earlier calls \
    left in it is lost. This call was not made. The next one is made in a new session";
const NOT_KEPT: &str = "the MCP server did not know a session that it had just opened; if it has \
    several instances, send each session's requests to the same one";

type Found = Result<KeptSession, Failure>;
/// A session's key, and the id of the session that is known to be gone.
type Wanted = (String, Option<String>);

pub(crate) struct McpCalls {
    sessions: McpSessions,
    outside: Outside,
    /// Parallel calls in this process share one handshake. Between processes the store decides.
    lookups: Mutex<HashMap<Wanted, Weak<OnceCell<Found>>>>,
}

/// A task's request, from which all others to its server are made.
struct Caller<'a> {
    outside: &'a Outside,
    request: &'a Request,
    secrets: &'a Revealed,
    server: &'a McpServer,
    used: &'a McpUse,
}

impl McpCalls {
    pub fn new(sessions: McpSessions, outside: Outside) -> Self {
        Self { sessions, outside, lookups: Mutex::default() }
    }

    /// Makes the call. If `cut_off` resolves first, or its time is up, the server is told to stop.
    pub(super) async fn make(
        &self,
        prepared: &Prepared,
        used: &McpUse,
        cut_off: impl Future<Output = ()>,
    ) -> Result<Reply, Error> {
        let Some(caller) = Caller::of(&self.outside, prepared, used) else {
            return Ok(self.outside.make(prepared).await);
        };
        let longest = caller.request.time_left;
        let in_flight = Mutex::new(None);
        let why = tokio::select! {
            biased;
            () = tokio::time::sleep(longest) => {
                format!("no reply came within {} s", longest.as_secs())
            }
            reply = self.in_session(&caller, &in_flight) => return reply,
            () = cut_off => "the call was cut off".to_owned(),
        };
        if let Some((session, id)) = in_flight.into_inner() {
            caller.notify(session, SessionAction::Cancel(id)).await;
        }
        Ok(Reply::unanswered(Failure::retryable(why).lost()))
    }

    /// It tries once, since a server also ends a session that is left idle.
    pub(super) async fn end(&self, call: Box<OutsideCall>, used: &McpUse) -> Result<(), Error> {
        let run = call.origin.task.run;
        let Some(kept) = self.sessions.get(run, &used.key).await? else { return Ok(()) };
        let prepared = self.outside.prepare(call).await?;
        if let Some(caller) = Caller::of(&self.outside, &prepared, used) {
            caller.notify(kept.session.clone(), SessionAction::End).await;
        }
        self.sessions.forget(run, &used.key, &kept.session).await
    }

    async fn in_session(
        &self,
        caller: &Caller<'_>,
        in_flight: &Mutex<Option<(McpSession, u32)>>,
    ) -> Result<Reply, Error> {
        let mut gone = None;
        loop {
            let kept = match self.find_or_open(caller, gone.as_ref()).await? {
                Ok(kept) => kept,
                Err(failure) => return Ok(Reply::not_called(failure.harmless())),
            };
            let server = caller.server(kept.session.clone());
            let call = match &caller.request.call {
                Call::CallMcpTool(_) if self.counts_on_lost_state(caller, &kept).await? => {
                    // A retry would hide the loss from the model.
                    let is_agents = caller.used.is_agents;
                    let failure = if is_agents { Failure::terminal } else { Failure::retryable };
                    return Ok(Reply::not_called(failure(STATE_LOST)));
                }
                Call::CallMcpTool(call) => {
                    *in_flight.lock() = Some((kept.session.clone(), call.request_id));
                    Call::CallMcpTool(McpToolCall { server, ..call.clone() })
                }
                _ => Call::ListMcpTools(server),
            };
            let reply = caller.send(call, caller.request.time_left).await;
            if reply.outcome != SESSION_GONE {
                return Ok(reply);
            }
            *in_flight.lock() = None;
            if gone.replace(kept.session).is_some() {
                return Ok(Reply::not_called(Failure::retryable(NOT_KEPT)));
            }
        }
    }

    /// Whether the call was scheduled before anyone was told that the session's state is lost.
    async fn counts_on_lost_state(
        &self,
        Caller { request, used, .. }: &Caller<'_>,
        kept: &KeptSession,
    ) -> Result<bool, Error> {
        Ok(match kept.told_at {
            _ if !kept.lacks_state => false,
            Some(told_at) => used.task < told_at,
            None => {
                used.task < self.sessions.tell(request.task.run, &used.key, used.task_count).await?
            }
        })
    }

    async fn find_or_open(
        &self,
        caller: &Caller<'_>,
        gone: Option<&McpSession>,
    ) -> Result<Found, Error> {
        let (run, key) = (caller.request.task.run, &caller.used.key);
        let look_up = async || match self.sessions.get(run, key).await? {
            Some(kept) if Some(&kept.session) != gone => Ok(Ok(kept)),
            _ => self.open(caller, gone).await,
        };
        let lookup = self.lookup((key.clone(), gone.and_then(|session| session.id.clone())));
        lookup.get_or_try_init(look_up).await.cloned()
    }

    fn lookup(&self, wanted: Wanted) -> Arc<OnceCell<Found>> {
        let mut lookups = self.lookups.lock();
        lookups.get(&wanted).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lookup = Arc::default();
            lookups.retain(|_, lookup| lookup.strong_count() > 0);
            lookups.insert(wanted, Arc::downgrade(&lookup));
            lookup
        })
    }

    async fn open(&self, caller: &Caller<'_>, gone: Option<&McpSession>) -> Result<Found, Error> {
        let opening = Call::McpSession(caller.server(McpSession::default()), SessionAction::Open);
        let session: McpSession = match caller.send(opening, caller.request.time_left).await.outcome
        {
            Outcome::Completed(output) => serde_json::from_value(output)
                .map_err(|why| Error::unreadable("an MCP session", why))?,
            Outcome::Failed(failure) => return Ok(Err(failure)),
            Outcome::Working { .. } | Outcome::Unchanged => {
                return Ok(Err(Failure::retryable(NOT_KEPT)));
            }
        };
        let lacks_state = session.id.is_some() && caller.used.follows_calls;
        let new = KeptSession { session, lacks_state, told_at: None };
        let kept = self.sessions.offer(caller.request.task.run, &caller.used.key, &new, gone).await;
        // After a failed write, the session may be kept all the same.
        if kept.as_ref().is_ok_and(|kept| kept.session.id != new.session.id) {
            caller.notify(new.session, SessionAction::End).await;
        }
        kept.map(Ok)
    }
}

impl<'a> Caller<'a> {
    /// `None` if the task's input makes no call.
    fn of(outside: &'a Outside, prepared: &'a Prepared, used: &'a McpUse) -> Option<Self> {
        let (request, secrets) = (prepared.request.as_ref().ok()?, &prepared.secrets);
        Some(Self { outside, request, secrets, server: request.call.mcp_server()?, used })
    }

    fn server(&self, session: McpSession) -> McpServer {
        McpServer { session, session_key: self.used.key.clone(), ..self.server.clone() }
    }

    async fn send(&self, call: Call, time_left: Duration) -> Reply {
        let namespace = self.request.namespace.clone();
        let idempotency_key = self.request.idempotency_key.clone();
        let request =
            Request { call, namespace, idempotency_key, time_left, live: None, ..*self.request };
        self.outside.make_request(&request, self.secrets).await
    }

    async fn notify(&self, session: McpSession, action: SessionAction) {
        let reply = self.send(Call::McpSession(self.server(session), action), LONGEST_NOTICE).await;
        if let Outcome::Failed(Failure { reason, .. }) = reply.outcome {
            tracing::warn!(task = %self.request.task, reason, "an MCP server was not told to stop");
        }
    }
}
