//! The ways in which an agent may take calls, from its card or without one.

use convoke_a2a::{Binding, Dialect, ForeignCard, Interface};
use convoke_calls::Failure;
use url::{Position, Url};

use super::target::Target;
use crate::net::{is_local, parse_url};

#[derive(Clone, PartialEq)]
pub(super) struct Route {
    pub url: Url,
    pub interface: Interface,
}

#[derive(Clone)]
pub(super) struct Routes {
    /// The likeliest first. A later one is tried only if those before it accepted nothing.
    pub all: Vec<Route>,
    /// `None` if there is no card to say.
    pub streams: Option<bool>,
    pub pushes: Option<bool>,
}

impl Routes {
    /// `is_given` is true for a card that the task names or holds, and false for one that was
    /// discovered near `agentUrl`.
    pub fn of(
        target: &Target,
        card: Option<&ForeignCard>,
        is_given: bool,
    ) -> Result<Self, Failure> {
        let named = target.endpoint.as_ref().unwrap_or(&target.url);
        let spoken = match card.map(ForeignCard::interfaces) {
            Some(Ok(spoken)) => spoken,
            Some(Err(why)) if target.endpoint.is_none() => return Err(Failure::terminal(why)),
            _ => Vec::new(),
        };
        let is_named =
            |it: &&Interface| named.join(&it.url).is_ok_and(|url| has_same_path(&url, named));
        let (urls, interface) = match spoken.iter().find(is_named).or(spoken.first()).cloned() {
            None if target.names_card() && target.endpoint.is_none() => {
                return Err(Failure::terminal(
                    "the agent's card names no URL; set `agentEndpoint`",
                ));
            }
            None => (vec![named.clone()], without_card(named)),
            Some(best) if target.endpoint.is_some() => (vec![named.clone()], best),
            Some(best) => {
                let listed = locate(&best.url, named)?;
                let is_inside = listed.origin() == named.origin() && has_path_under(&listed, named);
                let urls = match is_inside {
                    _ if is_given || listed == *named => vec![listed],
                    true => vec![listed, named.clone()],
                    // Behind a proxy, a card often gives a host or a path that only the proxy knows.
                    false => vec![named.clone(), listed],
                };
                (urls, best)
            }
        };
        let other = (interface.binding == Binding::JsonRpc)
            .then(|| Interface { dialect: interface.dialect.other(), ..interface.clone() });
        let interfaces = || [&interface].into_iter().chain(&other).cloned();
        let at =
            |url: Url| interfaces().map(move |interface| Route { url: url.clone(), interface });
        Ok(Self {
            all: urls.into_iter().flat_map(at).collect(),
            streams: card.map(ForeignCard::streams),
            pushes: card.map(ForeignCard::pushes),
        })
    }
}

/// A request with no version header means 0.3, so an endpoint with no card is tried in 0.3 first.
fn without_card(url: &Url) -> Interface {
    Interface {
        url: url.to_string(),
        binding: Binding::JsonRpc,
        dialect: Dialect::V03,
        tenant: None,
    }
}

/// By `localhost` or `0.0.0.0` a card means its own machine, and never that of its reader.
fn locate(written: &str, named: &Url) -> Result<Url, Failure> {
    let absolute = named.join(written.trim()).map_or_else(|_| written.to_owned(), String::from);
    let url = parse_url(&absolute, "agentCard.url")?;
    let is_unspecified = matches!(url.host_str(), Some("0.0.0.0" | "[::]"));
    if is_unspecified || is_local(&url) && !is_local(named) {
        let moved = format!("{}{}", &named[..Position::BeforePath], &url[Position::BeforePath..]);
        return parse_url(&moved, "agentCard.url");
    }
    Ok(url)
}

/// Ignores the host, which cards often have wrong.
pub(super) fn has_path_under(url: &Url, base: &Url) -> bool {
    let ended = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    ended(url).starts_with(&ended(base))
}

fn has_same_path(one: &Url, other: &Url) -> bool {
    one.path().trim_end_matches('/') == other.path().trim_end_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cards_name_for_its_own_machine_becomes_the_origin_that_served_it() {
        for (named, written, meant) in [
            ("https://blue.test/x", "http://localhost:9999/rpc?v=1", "https://blue.test/rpc?v=1"),
            ("https://blue.test/x", "/rpc", "https://blue.test/rpc"),
            ("https://blue.test/x", "https://api.blue.test/rpc", "https://api.blue.test/rpc"),
            ("http://127.0.0.1:7/", "http://0.0.0.0:9999/rpc", "http://127.0.0.1:7/rpc"),
            ("http://127.0.0.1:7/", "http://localhost:8/rpc", "http://localhost:8/rpc"),
        ] {
            assert_eq!(locate(written, &named.parse().unwrap()).unwrap().as_str(), meant);
        }
    }
}
