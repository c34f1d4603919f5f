//! A client for addresses that an operator configures, never for ones that come from a run's data.

use std::time::Duration;

use reqwest::Client;
use reqwest::redirect::Policy;

use crate::SetupError;

/// It follows no redirect, so a key goes only where it was meant to.
pub fn plain_client() -> Result<Client, SetupError> {
    let builder = Client::builder().tls_backend_preconfigured(super::tls::config()?);
    Ok(builder.redirect(Policy::none()).connect_timeout(Duration::from_secs(10)).build()?)
}
