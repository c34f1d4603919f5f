//! Serving HTTP within a number of connections, so that clients cannot use up the files that calls
//! and the database need.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use convoke_api::gate::Fault;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

/// Longer than load balancers and Convoke's own client keep a connection, so that they close first.
const LONGEST_IDLE: Duration = Duration::from_secs(120);
/// While there is no room for another connection.
const LONGEST_IDLE_IN_A_CROWD: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(250);
/// Connections that no request can tie up. They are for health checks and refusals.
const SPARE: usize = 16;

struct Shared {
    api: TowerToHyperService<Router>,
    most_requests: usize,
    requests: Arc<Semaphore>,
    crowded: Notify,
    closing: watch::Receiver<()>,
}

/// Serves until the sender of `closing` is dropped, and then until the replies under way are sent.
pub async fn serve(
    listener: TcpListener,
    api: Router,
    most: usize,
    mut closing: watch::Receiver<()>,
) {
    let most_requests = most.saturating_sub(SPARE).max(SPARE);
    let connections = Arc::new(Semaphore::new(most_requests + SPARE));
    let shared = Arc::new(Shared {
        api: TowerToHyperService::new(api),
        most_requests,
        requests: Arc::new(Semaphore::new(most_requests)),
        crowded: Notify::new(),
        closing: closing.clone(),
    });
    loop {
        tokio::select! {
            _ = closing.changed() => break,
            (stream, place) = shared.accept(&listener, &connections) => {
                tokio::spawn(shared.clone().converse(stream, place));
            }
        }
    }
    drop(listener);
    drop(connections.acquire_many((most_requests + SPARE) as u32).await);
}

/// Since when a connection has had no request.
#[derive(Clone)]
struct Idleness(Arc<Mutex<Option<Instant>>>);

impl Idleness {
    fn set(&self, since: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
    }

    fn span(&self) -> Option<Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).map(|since| since.elapsed())
    }
}

/// A request, until the last of its reply has been handed over.
struct UnderWay {
    idleness: Idleness,
    place: Option<OwnedSemaphorePermit>,
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.idleness.set(Some(Instant::now()));
    }
}

impl Shared {
    async fn accept(
        &self,
        listener: &TcpListener,
        connections: &Arc<Semaphore>,
    ) -> (TcpStream, OwnedSemaphorePermit) {
        loop {
            if let Ok(Ok(place)) = timeout(PAUSE, connections.clone().acquire_owned()).await {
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
        let (idleness, mut closing) =
            (Idleness(Arc::new(Some(Instant::now()).into())), self.closing.clone());
        let answer = service_fn(|request| self.answer(request, idleness.clone()));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), answer));
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => return,
                _ = closing.changed() => break,
                () = self.crowded.notified() => if idleness.span() > Some(LONGEST_IDLE_IN_A_CROWD) {
                    return;
                }
            }
        }
        connection.as_mut().graceful_shutdown();
        drop(connection.await);
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        idleness: Idleness,
    ) -> Result<Response, Infallible> {
        idleness.set(None);
        let under_way =
            UnderWay { idleness, place: self.requests.clone().try_acquire_owned().ok() };
        let path = request.uri().path();
        let response = if under_way.place.is_some()
            || ["/health", "/api/health", "/ready"].contains(&path)
        {
            self.api.call(request).await?
        } else {
            let why = format!(
                "the server has its limit of {} requests under way, and did nothing with this one: \
                 send it again shortly, or raise its limit on open files",
                self.most_requests
            );
            Fault::new(StatusCode::SERVICE_UNAVAILABLE, why).respond(path)
        };
        // The closure only keeps `under_way` for as long as the body lasts.
        Ok(response.map(|body| Body::new(body.map_err(move |error| (error, &under_way).0))))
    }
}
