//! Where a provider is, and the credential that it is sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::model::{Provider, REGIONS, Wire};
use convoke_calls::{Failure, Secrets};
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use crate::net::{Outgoing, header, parse_url, secret_header, under};

pub(super) struct Endpoints {
    variables: BTreeMap<String, String>,
    secrets: Arc<dyn Secrets>,
    #[cfg(feature = "aws")]
    signer: crate::sigv4::Signer,
}

/// A model's name may be an ARN.
pub(super) fn path_segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

impl Endpoints {
    pub fn new(variables: BTreeMap<String, String>, secrets: Arc<dyn Secrets>) -> Self {
        Self {
            variables,
            secrets,
            #[cfg(feature = "aws")]
            signer: Default::default(),
        }
    }

    pub fn has_own_url(&self, provider: &Provider) -> bool {
        self.own_url(provider)
            .is_some_and(|url| Some(url.trim_end_matches('/')) != provider.default_url)
    }

    /// Also gives what to check after a 401 or 403.
    pub async fn address(
        &self,
        provider: &Provider<'_>,
        wire: Wire,
        path: &str,
        body: &Value,
    ) -> Result<(Outgoing, String), Failure> {
        let (headers, key) = self.headers(provider).await?;
        let may_sign = wire == Wire::Converse && provider.url_variable.is_some();
        if let Some(first) = provider.keys.first().filter(|_| key.is_none() && !may_sign) {
            return Err(self.missing(provider.name, first.secret));
        }
        let mut outgoing = Outgoing::post_json(self.url(provider, path)?, headers, body);
        let credential = match key {
            Some(key) => key.to_owned(),
            None if may_sign => self.sign(provider, &mut outgoing).await?.to_owned(),
            None => format!("`secret` in [providers.{}]", provider.name),
        };
        Ok((outgoing, credential))
    }

    fn own_url<'a>(&'a self, provider: &Provider<'a>) -> Option<&'a str> {
        provider.url.or_else(|| self.variable(provider.url_variable?))
    }

    fn url(&self, provider: &Provider, path: &str) -> Result<Url, Failure> {
        let variable = provider.url_variable.unwrap_or("url");
        let base = match (self.own_url(provider), provider.default_url) {
            (Some(own), _) => own.to_owned(),
            (None, Some(url)) if url.contains("REGION") => url.replace("REGION", self.region()?),
            (None, Some(url)) => url.to_owned(),
            (None, None) => {
                let name = provider.name;
                return Err(Failure::terminal(format!(
                    "the provider {name} needs a URL: set {variable}, or `url` in [providers.{name}]"
                )));
            }
        };
        let (base, version) = (parse_url(&base, variable)?, provider.version_path);
        Ok(match base.path().trim_end_matches('/').ends_with(version) {
            true => under(&base, path),
            false => under(&base, &format!("{version}/{path}")),
        })
    }

    fn region(&self) -> Result<&str, Failure> {
        let region = REGIONS.iter().find_map(|name| self.variable(name));
        region
            .ok_or_else(|| Failure::terminal("the provider bedrock needs a region: set AWS_REGION"))
    }

    /// Gives what to check if the provider refuses the signature.
    #[cfg(feature = "aws")]
    async fn sign(&self, _: &Provider<'_>, outgoing: &mut Outgoing) -> Result<&str, Failure> {
        self.signer.sign(outgoing, "bedrock", self.region()?).await?;
        Ok("that the AWS role may bedrock:InvokeModel this model")
    }

    #[cfg(not(feature = "aws"))]
    async fn sign(&self, provider: &Provider<'_>, _: &mut Outgoing) -> Result<&str, Failure> {
        let key = provider.keys.first().map_or("a key", |key| key.secret);
        let mut failure = self.missing(provider.name, key);
        failure.reason += ", or build with `--features aws` to sign with AWS credentials";
        Err(failure)
    }

    fn missing(&self, provider: &str, key: &str) -> Failure {
        let why = format!("the provider {provider} needs {key}: {}", self.secrets.cure(key));
        Failure::terminal(why)
    }

    /// Also gives the name of the key that was used.
    async fn headers<'a>(
        &self,
        provider: &Provider<'a>,
    ) -> Result<(HeaderMap, Option<&'a str>), Failure> {
        let mut headers = HeaderMap::new();
        for setting in provider.headers {
            if let Some(value) = self.variable(setting.variable).or(setting.default) {
                headers.insert(setting.name, header(value, setting.variable)?);
            }
        }
        for key in &provider.keys {
            let found = self.secrets.get(key.secret).await;
            if let Some(secret) = found.map_err(|error| Failure::retryable(error.to_string()))? {
                let value = format!("{}{}", key.scheme, secret.expose_secret().trim());
                headers.insert(key.header, secret_header(&value, key.secret)?);
                return Ok((headers, Some(key.secret)));
            }
        }
        Ok((headers, None))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}
