//! The process's own AWS identity or a role that it assumes, and requests that are signed with it.

use std::time::{Duration, SystemTime};

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use convoke_calls::Failure;
use tokio::sync::{Mutex, OnceCell};

use crate::net::{Outgoing, causes, secret_header};

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);

/// As the environment gives it. The engine owns retries, so the SDK makes none.
pub(crate) async fn aws_config() -> SdkConfig {
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(Provider::Rustls(CryptoMode::Ring))
        .build_https();
    aws_config::from_env().http_client(http).retry_config(RetryConfig::disabled()).load().await
}

#[derive(Default)]
pub(crate) struct Signer {
    role: Option<String>,
    config: OnceCell<SdkConfig>,
    cached: Mutex<Option<Credentials>>,
}

impl Signer {
    /// `role` is an ARN.
    pub fn assuming(role: Option<String>) -> Self {
        Self { role, ..Self::default() }
    }

    /// Nothing in `outgoing` may change after this.
    pub async fn sign(
        &self,
        outgoing: &mut Outgoing,
        service: &str,
        region: &str,
    ) -> Result<(), Failure> {
        sign_as(self.credentials(region).await?, outgoing, service, region, SystemTime::now())
    }

    pub async fn credentials(&self, region: &str) -> Result<Credentials, Failure> {
        let mut cached = self.cached.lock().await;
        let lasts =
            |it: &&Credentials| it.expiry().is_none_or(|at| at > SystemTime::now() + MARGIN);
        if let Some(credentials) = cached.as_ref().filter(lasts) {
            return Ok(credentials.clone());
        }
        let config = self.config.get_or_init(aws_config).await;
        if let Some(role) = &self.role {
            return Ok(cached.insert(assume(role, config, region).await?).clone());
        }
        let missing = |why: &dyn std::fmt::Display| {
            Failure::retryable(format!(
                "there are no AWS credentials ({why}): set AWS_PROFILE or AWS_ACCESS_KEY_ID"
            ))
        };
        let provider = config.credentials_provider();
        let found = provider.ok_or_else(|| missing(&"no provider"))?.provide_credentials().await;
        Ok(cached.insert(found.map_err(|why| missing(&why))?).clone())
    }
}

async fn assume(role: &str, config: &SdkConfig, region: &str) -> Result<Credentials, Failure> {
    let provider = AssumeRoleProvider::builder(role).session_name("convoke").configure(config);
    let provider = provider.region(Region::new(region.to_owned())).build().await;
    provider.provide_credentials().await.map_err(|error| {
        let cause = causes(&error).last().unwrap_or(&error);
        Failure::retryable(format!(
            "the role {role} cannot be assumed ({cause}): check that it trusts this identity"
        ))
    })
}

pub(crate) fn sign_as(
    credentials: Credentials,
    outgoing: &mut Outgoing,
    service: &str,
    region: &str,
    now: SystemTime,
) -> Result<(), Failure> {
    let refuse = |why: &dyn std::fmt::Display| {
        Failure::terminal(format!("the request cannot be signed: {why}"))
    };
    let identity = credentials.into();
    let params =
        SigningParams::builder().identity(&identity).region(region).name(service).time(now);
    let params = params.settings(settings(service)).build().map_err(|why| refuse(&why))?;
    let headers = outgoing
        .headers
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(outgoing.body.as_deref().unwrap_or_default().as_bytes());
    let request =
        SignableRequest::new(outgoing.method.as_str(), outgoing.url.as_str(), headers, body);
    let signed =
        request.and_then(|request| sign(request, &params.into())).map_err(|why| refuse(&why))?;
    for header in signed.into_parts().0.into_parts().0 {
        outgoing.headers.insert(header.name(), secret_header(header.value(), header.name())?);
    }
    Ok(())
}

/// S3 alone signs a path as it is sent, and wants the body's hash in a header.
fn settings(service: &str) -> SigningSettings {
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    settings
}
