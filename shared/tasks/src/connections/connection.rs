//! One connection, checked and ready for use.

use std::sync::Arc;

use convoke_calls::Failure;
use convoke_calls::Secrets;
use convoke_calls::{Namespace, connection as written};
use reqwest::header::{CONTENT_LENGTH, HOST, HeaderMap, HeaderName, TRANSFER_ENCODING};

use super::credential::Credential;
use super::prefix::Prefix;
use crate::SetupError;
use crate::net::{Clients, Outgoing, Reach, header};

pub(super) struct Connection {
    pub name: String,
    pub prefix: Prefix,
    pub price: Option<f64>,
    pub namespaces: Vec<String>,
    pub clients: Clients,
    pub credential: Option<Credential>,
    headers: HeaderMap,
    session_header: Option<HeaderName>,
}

impl Connection {
    pub fn new(
        name: &str,
        written: &written::Connection,
        allows_private: bool,
        open: &Clients,
        secrets: &Arc<dyn Secrets>,
    ) -> Result<Self, SetupError> {
        let bad = |fault| SetupError::Connection { name: name.to_owned(), fault };
        let prefix = Prefix::parse(&written.url).map_err(bad)?;
        if written.price_usd.is_some_and(|price| !price.is_finite() || price < 0.0) {
            return Err(bad("`price_usd` must be a number, 0 or more".to_owned()));
        }
        let is_open = written.allow_private.unwrap_or(allows_private);
        let (reach, within) =
            (if is_open { Reach::AlsoPrivate } else { Reach::Public }, prefix.clone());
        let credential = written.auth.as_ref().map(|auth| Credential::new(auth, open, secrets));
        let session_header =
            written.session_header.as_ref().map(|it| header_name(it, "session_header"));
        Ok(Self {
            name: name.to_owned(),
            prefix,
            price: written.price_usd,
            namespaces: written
                .namespaces
                .clone()
                .unwrap_or_else(|| vec![Namespace::default().to_string()]),
            clients: Clients::confined(reach, move |url| within.covers(url))?,
            credential: credential.transpose().map_err(bad)?,
            headers: fixed_headers(written).map_err(bad)?,
            session_header: session_header.transpose().map_err(bad)?,
        })
    }

    pub fn serves(&self, namespace: &Namespace) -> bool {
        self.namespaces.iter().any(|listed| listed == "*" || listed == namespace.as_str())
    }

    pub fn has_sessions(&self) -> bool {
        self.session_header.is_some()
    }

    /// Adds its headers and its credential, in place of any of the task's with the same names.
    pub async fn equip(
        &self,
        outgoing: &mut Outgoing,
        session: Option<&str>,
    ) -> Result<(), Failure> {
        // A shared front end could use a Host header to route the credential elsewhere.
        outgoing.headers.remove(HOST);
        outgoing.headers.extend(self.headers.clone());
        if let Some((name, session)) = self.session_header.as_ref().zip(session) {
            outgoing.headers.insert(name, header(session, "sessionId")?);
        }
        let Some(credential) = &self.credential else { return Ok(()) };
        credential.add_to(outgoing).await.map_err(|failure| Failure {
            reason: format!("the connection `{}` has no credential: {}", self.name, failure.reason),
            ..failure.harmless()
        })
    }

    /// Call this after a request with these headers got a 401. True if another try would have a new
    /// credential.
    pub async fn renew(&self, refused: &HeaderMap) -> bool {
        match &self.credential {
            Some(credential) => credential.renew(refused).await,
            None => false,
        }
    }
}

fn fixed_headers(written: &written::Connection) -> Result<HeaderMap, String> {
    let read = |(name, value): (&String, &String)| {
        let place = format!("headers.{name}");
        Ok((header_name(name, &place)?, header(value, &place).map_err(|fault| fault.reason)?))
    };
    written.headers.iter().map(read).collect()
}

pub(super) fn header_name(name: &str, place: &str) -> Result<HeaderName, String> {
    match HeaderName::try_from(name) {
        Ok(name) if name == CONTENT_LENGTH || name == TRANSFER_ENCODING => {
            Err(format!("`{place}` names a header that the client sets itself; remove it"))
        }
        Ok(name) => Ok(name),
        Err(_) => Err(format!("`{place}` must name a header, with no spaces or separators")),
    }
}
