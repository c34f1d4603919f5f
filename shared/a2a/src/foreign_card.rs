//! The card of someone else's agent. It stays JSON, so that fields unknown here survive.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::Dialect;
use crate::card::JSON_RPC;
use crate::read::{field, list, text};

/// Each kind of security scheme: its wrapper in 1.0, and its `type` in 0.3.
const SCHEMES: [(&str, &str); 5] = [
    ("httpAuthSecurityScheme", "http"),
    ("apiKeySecurityScheme", "apiKey"),
    ("oauth2SecurityScheme", "oauth2"),
    ("openIdConnectSecurityScheme", "openIdConnect"),
    ("mtlsSecurityScheme", "mutualTLS"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignCard(Value);

/// Where and how an agent takes calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub url: String,
    pub binding: Binding,
    pub dialect: Dialect,
    pub tenant: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    JsonRpc,
    /// A2A 1.0 only: 0.3's HTTP+JSON binding has different paths and objects.
    HttpJson,
}

/// An interface as a card lists it, whether or not it is spoken here.
struct Offer<'a> {
    holder: &'a Value,
    binding: String,
    version: &'a str,
}

impl Offer<'_> {
    fn interface(&self) -> Option<Interface> {
        let dialect = Dialect::from_version(self.version)?;
        let binding = match (self.binding.as_str(), dialect) {
            (JSON_RPC, _) => Binding::JsonRpc,
            ("HTTP+JSON", Dialect::V1) => Binding::HttpJson,
            _ => return None,
        };
        let (url, tenant) = (text(&self.holder["url"])?, text(&self.holder["tenant"]));
        Some(Interface { url, binding, dialect, tenant })
    }

    fn name(&self) -> String {
        match (self.binding.as_str(), Dialect::from_version(self.version)) {
            ("GRPC", _) => "gRPC".to_owned(),
            ("HTTP+JSON", Some(Dialect::V03)) => "0.3 REST (HTTP+JSON)".to_owned(),
            (binding, _) => format!("{binding} of version {}", self.version),
        }
    }
}

impl ForeignCard {
    /// Gives `None` unless this is an object with a name or an address.
    pub fn read(written: Value) -> Option<Self> {
        let is_card = ["name", "url", "supportedInterfaces"]
            .iter()
            .any(|key| !field(&written, key).is_null());
        is_card.then_some(Self(written))
    }

    /// The interfaces that are spoken here, best first. The list is empty if the card names none
    /// at all, and the error says what it offers if it names only others.
    pub fn interfaces(&self) -> Result<Vec<Interface>, String> {
        let offers = self.offers();
        let spoken: Vec<_> = offers.iter().filter_map(Offer::interface).collect();
        if offers.is_empty() || !spoken.is_empty() {
            return Ok(spoken);
        }
        let names: BTreeSet<_> = offers.iter().map(Offer::name).collect();
        Err(format!(
            "the agent's card offers only {}; Convoke speaks A2A 1.0 over JSON-RPC or HTTP+JSON, \
             and 0.3 over JSON-RPC",
            Vec::from_iter(names).join(" and ")
        ))
    }

    /// The URLs of all its interfaces.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.offers().into_iter().filter_map(|offer| offer.holder["url"].as_str())
    }

    pub fn streams(&self) -> bool {
        self.0["capabilities"]["streaming"] == true
    }

    pub fn pushes(&self) -> bool {
        field(&self.0["capabilities"], "pushNotifications") == true
    }

    fn offers(&self) -> Vec<Offer<'_>> {
        let card = &self.0;
        let offer = |holder, key, version| {
            let binding = field(holder, key).as_str().unwrap_or(JSON_RPC).to_ascii_uppercase();
            Offer { holder, binding, version }
        };
        let in_v1 = self.listed().iter().map(|listed| {
            offer(
                listed,
                "protocolBinding",
                field(listed, "protocolVersion").as_str().unwrap_or("1.0"),
            )
        });
        // A 1.0 card that was saved in 0.3's shape keeps its version.
        let version = field(card, "protocolVersion").as_str();
        let version = version.filter(|it| Dialect::from_version(it).is_some()).unwrap_or("0.3");
        let additional = list(field(card, "additionalInterfaces")).iter();
        let in_v03 = std::iter::once(offer(card, "preferredTransport", version))
            .chain(additional.map(|listed| offer(listed, "transport", version)));
        in_v1.chain(in_v03).filter(|offer| text(&offer.holder["url"]).is_some()).collect()
    }

    /// The card as it came, plus the 0.3 spelling of whatever it says only in 1.0's.
    pub fn into_v03(self) -> Value {
        let interfaces = self.listed();
        let is_json_rpc = |listed: &&Value| field(listed, "protocolBinding") == JSON_RPC;
        let best = interfaces.iter().find(is_json_rpc).or(interfaces.first());
        let Some(best) = best.filter(|_| self.0["url"].is_null()) else { return self.0 };
        let additional = interfaces
            .iter()
            .map(|it| json!({"url": it["url"], "transport": field(it, "protocolBinding")}));
        let extended = field(&self.0["capabilities"], "extendedAgentCard");
        let additions = [
            ("url", best["url"].clone()),
            ("protocolVersion", field(best, "protocolVersion").clone()),
            ("preferredTransport", field(best, "protocolBinding").clone()),
            ("additionalInterfaces", additional.collect()),
            ("supportsAuthenticatedExtendedCard", extended.clone()),
            ("capabilities", json!({})),
            ("skills", json!([])),
        ];
        let mut card = self.0;
        for (key, value) in additions {
            if card[key].is_null() && !value.is_null() {
                card[key] = value;
            }
        }
        add_v03_security(&mut card);
        card
    }

    fn listed(&self) -> &[Value] {
        list(field(&self.0, "supportedInterfaces"))
    }
}

/// Repeats a card's 1.0 security schemes and requirements in the 0.3 spelling.
pub(crate) fn add_v03_security(card: &mut Value) {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    for scheme in schemes.into_iter().flat_map(Map::values_mut) {
        for (wrapper, kind) in SCHEMES {
            let Some(fields) = scheme[wrapper].as_object().cloned() else { continue };
            scheme["type"] = json!(kind);
            for (key, value) in fields {
                scheme[if key == "location" { "in" } else { &key }] = value;
            }
        }
    }
    if let (Some(requirements), None) =
        (card["securityRequirements"].as_array(), card.get("security"))
    {
        let requirement = |written: &Value| -> Value {
            let schemes = written["schemes"].as_object().into_iter().flatten();
            schemes.map(|(name, scopes)| (name, json!(list(&scopes["list"])))).collect()
        };
        card["security"] = requirements.iter().map(requirement).collect();
    }
}
