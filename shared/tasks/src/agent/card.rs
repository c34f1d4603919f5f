//! Fetches an agent's card.

use convoke_a2a::{CARD_PATHS, ForeignCard};
use convoke_engine::Failure;
use reqwest::StatusCode;

use super::target::Target;
use crate::net::{Answer, Net, Outgoing, under};

pub(super) async fn fetch(net: &Net<'_>, target: &Target<'_>) -> Result<ForeignCard, Failure> {
    let get = async |url| {
        let headers = target.headers_for(&url)?;
        net.fetch(Outgoing::get(url, headers)).await
    };
    if target.names_card() {
        return read(&get(target.url.clone()).await?);
    }
    let [present, former] = CARD_PATHS.map(|path| under(&target.url, path));
    let first = get(present).await?;
    let fault = match read(&first) {
        Ok(card) => return Ok(card),
        Err(fault) => fault,
    };
    // A 404 under the former name must not hide that the agent is busy, or wants a key.
    let second = get(former).await.and_then(|answer| read(&answer));
    if first.status == StatusCode::NOT_FOUND { second } else { second.or(Err(fault)) }
}

fn read(answer: &Answer) -> Result<ForeignCard, Failure> {
    if answer.status == StatusCode::NOT_FOUND {
        return Err(Failure::terminal(
            "there is no agent card at `agentUrl` (HTTP 404); check the URL, and for a workflow \
             that its metadata has \"a2a.enabled\": true",
        ));
    }
    if !answer.status.is_success() {
        return Err(answer.failure(answer.is_transient(), "the task's `headers`"));
    }
    ForeignCard::read(answer.json()).ok_or_else(|| answer.garbled("an agent card"))
}
