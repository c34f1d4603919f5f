//! Requests to a server.

use clap::Args;
use convoke_runtime::RunId;
use reqwest::{Client, Method, StatusCode};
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
        let (base, mut url) = (&self.base, link(&format!("{}/api", self.base), path));
        if !query.is_empty() {
            url = Url::parse_with_params(&url, query).map_or(url, String::from);
        }
        let mut request = self.http.request(method, url);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.trim());
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let unreachable = |error: reqwest::Error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| (*it).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Stop::Failed(format!(
                "no reply from {base} ({cause}): start `convoke serve`, or give --url"
            ))
        };
        let reply = request.send().await.map_err(unreachable)?;
        let (status, body) = (reply.status(), reply.bytes().await.map_err(unreachable)?);
        if status.is_success() {
            return Ok(body.into());
        }
        let error = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        let why =
            error["message"].as_str().map_or_else(|| self.unexpected_reply(status), str::to_owned);
        Err(match status {
            StatusCode::UNAUTHORIZED => {
                Stop::Refused(format!("{base} wants another key: set {API_KEY}"))
            }
            _ if status.is_client_error() && error["retryable"] != true => Stop::Refused(why),
            _ => Stop::Failed(why),
        })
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
