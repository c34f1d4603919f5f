//! Finds an agent's card.

use std::time::Duration;

use convoke_a2a::{CARD_PATHS, ForeignCard};
use convoke_calls::Failure;
use reqwest::StatusCode;
use url::Url;

use super::routes::has_path_under;
use super::target::Target;
use crate::connections::Link;
use crate::net::{Answer, Outgoing, under};

/// A call can do without the card, so it does not wait long for one.
const LONGEST_GLANCE: Duration = Duration::from_secs(5);

/// Looks only in the usual place, and says whether there was a clear answer.
pub(super) async fn try_usual_place(
    link: &Link<'_>,
    target: &Target<'_>,
) -> (Option<ForeignCard>, bool) {
    let asked = get(link, target, under(&target.url, CARD_PATHS[0]));
    match tokio::time::timeout(LONGEST_GLANCE, asked).await {
        Ok(Ok(answer)) => (read(link, &answer).ok(), !answer.is_transient()),
        _ => (None, false),
    }
}

/// Looks under `agentUrl`, then at its origin, then at the URL itself.
pub(super) async fn search(link: &Link<'_>, target: &Target<'_>) -> Result<ForeignCard, Failure> {
    let card_at = async |url| read(link, &get(link, target, url).await?);
    if target.names_card() {
        return card_at(target.url.clone()).await;
    }
    let [present, former] = CARD_PATHS.map(|path| under(&target.url, path));
    let first = get(link, target, present).await?;
    let fault = match read(link, &first) {
        Ok(card) => return Ok(card),
        Err(fault) => fault,
    };
    let fault = match card_at(former).await {
        Ok(card) => return Ok(card),
        Err(second) if first.status == StatusCode::NOT_FOUND => second,
        // A 404 under the former name must not hide that the agent is busy, or wants a key.
        Err(_) => fault,
    };
    if first.is_transient() || target.is_own(&target.url) {
        return Err(fault);
    }
    // A host may have many agents, so the card at its origin counts only if it names this one.
    let at_origin = CARD_PATHS.iter().filter(|_| target.url.path() != "/");
    for url in at_origin.filter_map(|path| target.url.join(&format!("/{path}")).ok()) {
        if let Ok(card) = card_at(url).await
            && card
                .urls()
                .flat_map(|named| target.url.join(named))
                .any(|named| has_path_under(&named, &target.url))
        {
            return Ok(card);
        }
    }
    let itself = card_at(target.url.clone()).await.ok();
    itself.filter(|card| card.urls().next().is_some()).ok_or(fault)
}

async fn get(link: &Link<'_>, target: &Target<'_>, url: Url) -> Result<Answer, Failure> {
    let headers = target.headers_for(&url)?;
    link.fetch(Outgoing::get(url, headers)).await
}

fn read(link: &Link, answer: &Answer) -> Result<ForeignCard, Failure> {
    if answer.status == StatusCode::NOT_FOUND {
        return Err(Failure::terminal(
            "there is no agent card at `agentUrl` (HTTP 404); check the URL, and for a workflow \
             that its metadata has \"a2a.enabled\": true",
        ));
    }
    if !answer.status.is_success() {
        return Err(answer.failure(answer.is_transient(), &link.credential_for(&answer.url)));
    }
    ForeignCard::read(answer.json()).ok_or_else(|| answer.garbled("an agent card"))
}
