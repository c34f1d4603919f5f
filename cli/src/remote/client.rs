//! Requests to a server.

use clap::Args;
use convoke_a2a::{A2A_PATH, Binding, Call, Dialect, Interface, VERSION_HEADER};
use convoke_runtime::RunId;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::server::{API_KEY, link};
use crate::stop::Stop;

const DEFAULT_URL: &str = "http://127.0.0.1:8080";

#[derive(Args)]
pub struct RemoteArgs {
    /// The server, whose key is read from CONVOKE_API_KEY [default: CONVOKE_URL, else http://127.0.0.1:8080]
    #[arg(long, global = true, value_name = "URL", value_parser = base_url)]
    url: Option<String>,
}

type Query = [(&'static str, String)];

pub struct Remote {
    http: Client,
    base: String,
    key: Option<String>,
}

impl Remote {
    pub fn new(args: &RemoteArgs) -> Result<Self, Stop> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let given = args.url.clone().or_else(|| variable("CONVOKE_URL"));
        let base = base_url(given.as_deref().unwrap_or(DEFAULT_URL).trim());
        let base = base.map_err(|cure| Stop::Refused(format!("CONVOKE_URL: {cure}")))?;
        Ok(Self {
            http: convoke_tasks::plain_client()
                .map_err(|why| Stop::cannot("make a client", why))?,
            // A URL that was written for Conductor's clients ends in `/api`.
            base: base.trim_end_matches("/api").to_owned(),
            key: variable(API_KEY),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &Query) -> Result<T, Stop> {
        self.read(&self.call(Method::GET, path, query, None::<()>).await?)
    }

    /// As `get`, but a run that the server does not have gives `None`.
    pub async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>, Stop> {
        match self.get(path, &[]).await {
            Err(Stop::Refused(why)) if why.starts_with("there is no run ") => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: impl Serialize,
    ) -> Result<T, Stop> {
        self.read(&self.call(Method::POST, path, &[], Some(body)).await?)
    }

    /// For a route that answers with a new run's id, as bare text.
    pub async fn start(&self, path: &[&str], body: impl Serialize) -> Result<RunId, Stop> {
        let reply = self.call(Method::POST, path, &[], Some(body)).await?;
        self.read(format!("\"{}\"", String::from_utf8_lossy(&reply)).as_bytes())
    }

    /// A request with no body, whose reply has none.
    pub async fn command(&self, method: Method, path: &[&str], query: &Query) -> Result<(), Stop> {
        self.read(&self.call(method, path, query, None::<()>).await?)
    }

    /// An empty reply reads as null.
    fn read<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T, Stop> {
        let reply = if reply.is_empty() { b"null" } else { reply };
        serde_json::from_slice(reply)
            .map_err(|_| Stop::Failed(self.unexpected_reply(StatusCode::OK)))
    }

    fn unexpected_reply(&self, status: StatusCode) -> String {
        format!("{} answered HTTP {status}, and not as Convoke does: check --url", self.base)
    }

    /// `path` is under `/api`.
    async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &Query,
        body: Option<impl Serialize>,
    ) -> Result<Vec<u8>, Stop> {
        let mut url = link(&format!("{}/api", self.base), path);
        if !query.is_empty() {
            url = Url::parse_with_params(&url, query).map_or(url, String::from);
        }
        let mut request = self.http.request(method, url);
        if let Some(body) = &body {
            request = request.json(body);
        }
        self.body(self.send(request).await?).await
    }

    /// Calls a served agent. The reply may be a stream.
    pub async fn call_agent(&self, name: &str, call: &Call) -> Result<Response, Stop> {
        let (url, dialect) = (link(&format!("{}{A2A_PATH}", self.base), &[name]), Dialect::V1);
        let interface = Interface { url, binding: Binding::JsonRpc, dialect, tenant: None };
        let request = self.http.post(&interface.url).header(VERSION_HEADER, dialect.version());
        self.send(request.json(&call.encode(&interface).body)).await
    }

    pub async fn body(&self, reply: Response) -> Result<Vec<u8>, Stop> {
        reply.bytes().await.map(Vec::from).map_err(|error| self.unreachable(&error))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response, Stop> {
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.trim());
        }
        let reply = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let error = serde_json::from_slice::<Value>(&self.body(reply).await?).unwrap_or_default();
        let why = error["message"].as_str().or(error["error"]["message"].as_str());
        let why = why.map_or_else(|| self.unexpected_reply(status), str::to_owned);
        Err(match status {
            StatusCode::UNAUTHORIZED => {
                Stop::Refused(format!("{} wants another key: set {API_KEY}", self.base))
            }
            _ if status.is_client_error() && error["retryable"] != true => Stop::Refused(why),
            _ => Stop::Failed(why),
        })
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> Stop {
        let causes = std::iter::successors(Some(error), |it| (*it).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Stop::Failed(format!(
            "no reply from {} ({cause}): start `convoke serve`, or give --url",
            self.base
        ))
    }
}

pub fn base_url(text: &str) -> Result<String, &'static str> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
    };
    let cure =
        "give an http or https URL with no user or query, such as https://agents.example.com";
    let url = Url::parse(text).ok().filter(is_base).ok_or(cure)?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
