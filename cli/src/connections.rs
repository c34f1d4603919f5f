//! Serving HTTP within a number of connections, so that clients cannot use up the files that calls
//! and the database need.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::Response;
use convoke_api::Settings;
use convoke_api::gate::{Fault, discard};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

/// Longer than load balancers and Convoke's own client keep a connection, so that they close first.
const LONGEST_IDLE: Duration = Duration::from_secs(120);
/// While there is no room for another connection.
const LONGEST_IDLE_IN_A_CROWD: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(250);
/// Connections that nobody may keep. They are for health checks, refusals and the server's calls to
/// its own agents, which the requests under way may be waiting for.
const SPARE: usize = 16;
const HEALTH_CHECKS: [&str; 3] = ["/health", "/api/health", "/ready"];

struct Shared {
    api: TowerToHyperService<Router>,
    settings: Settings,
    most_requests: usize,
    requests: Arc<Semaphore>,
    connections: Arc<Semaphore>,
    crowded: Notify,
    closing: watch::Receiver<()>,
}

/// Serves until the sender of `closing` is dropped, and then until the replies under way are sent.
pub async fn serve(
    listener: TcpListener,
    api: Router,
    settings: Settings,
    most: usize,
    mut closing: watch::Receiver<()>,
) {
    let most_requests = most.saturating_sub(SPARE).max(SPARE);
    let shared = Arc::new(Shared {
        api: TowerToHyperService::new(api),
        settings,
        most_requests,
        requests: Arc::new(Semaphore::new(most_requests)),
        connections: Arc::new(Semaphore::new(most_requests + SPARE)),
        crowded: Notify::new(),
        closing: closing.clone(),
    });
    loop {
        tokio::select! {
            _ = closing.changed() => break,
            (stream, place) = shared.accept(&listener) => {
                tokio::spawn(shared.clone().converse(stream, place));
            }
        }
    }
    drop(listener);
    drop(shared.connections.acquire_many((most_requests + SPARE) as u32).await);
}

#[derive(Clone, Copy)]
enum Phase {
    /// It has sent no whole request since then.
    Opened(Instant),
    Asking,
    /// The end of the reply may still be on its way.
    Answered(Instant),
}

/// A request, until the last of its reply has been handed over.
struct UnderWay {
    phase: Arc<Mutex<Phase>>,
    place: Option<OwnedSemaphorePermit>,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        *self.phase.lock() = Phase::Answered(Instant::now());
    }
}

impl Shared {
    async fn accept(&self, listener: &TcpListener) -> (TcpStream, OwnedSemaphorePermit) {
        loop {
            if let Ok(Ok(place)) = timeout(PAUSE, self.connections.clone().acquire_owned()).await {
                match listener.accept().await {
                    Ok((stream, _)) => return (stream, place),
                    Err(error) => tracing::warn!(%error, "a connection was not accepted"),
                }
                sleep(PAUSE).await;
            }
            self.crowded.notify_waiters();
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, _place: OwnedSemaphorePermit) {
        // This fails only for a connection that is already gone.
        drop(stream.set_nodelay(true));
        let phase = Arc::new(Mutex::new(Phase::Opened(Instant::now())));
        let answer = service_fn(|request| self.answer(request, phase.clone()));
        let (mut http, mut closing) = (http1::Builder::new(), self.closing.clone());
        http.timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), answer));
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => return,
                _ = closing.changed() => break,
                () = self.crowded.notified() => match *phase.lock() {
                    Phase::Opened(at) if at.elapsed() > LONGEST_IDLE_IN_A_CROWD => return,
                    Phase::Answered(at) if at.elapsed() > LONGEST_IDLE_IN_A_CROWD => break,
                    _ => {}
                }
            }
        }
        connection.as_mut().graceful_shutdown();
        drop(timeout(LONGEST_IDLE, connection).await);
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        phase: Arc<Mutex<Phase>>,
    ) -> Result<Response, Infallible> {
        *phase.lock() = Phase::Asking;
        let under_way = UnderWay { phase, place: self.requests.clone().try_acquire_owned().ok() };
        let is_admitted = under_way.place.is_some()
            || HEALTH_CHECKS.contains(&request.uri().path())
            || self.settings.is_own_call(request.headers());
        let mut response =
            if is_admitted { self.api.call(request).await? } else { self.refuse(request) };
        if self.connections.available_permits() < SPARE {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // The closure only keeps `under_way` for as long as the body lasts.
        Ok(response.map(|body| Body::new(body.map_err(move |error| (error, &under_way).0))))
    }

    fn refuse(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        discard(Body::new(body));
        let why = format!(
            "the server has its limit of {} requests under way, and did nothing with this one: \
             send it again shortly, or raise its limit on open files",
            self.most_requests
        );
        Fault::new(StatusCode::SERVICE_UNAVAILABLE, why).respond(head.uri.path())
    }
}
