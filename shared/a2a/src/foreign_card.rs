//! The card of someone else's agent. It stays JSON, so that fields unknown here survive.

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

/// Where and how an agent takes JSON-RPC calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub url: String,
    pub dialect: Dialect,
    pub tenant: Option<String>,
}

impl ForeignCard {
    /// Gives `None` unless this is an object with a name or an address.
    pub fn read(written: Value) -> Option<Self> {
        let is_card = ["name", "url", "supportedInterfaces"]
            .iter()
            .any(|key| !field(&written, key).is_null());
        is_card.then_some(Self(written))
    }

    /// The best JSON-RPC interface in a known dialect.
    pub fn interface(&self) -> Option<Interface> {
        let card = &self.0;
        let is_json_rpc = |binding: &Value| {
            binding.as_str().is_none_or(|name| name.eq_ignore_ascii_case(JSON_RPC))
        };
        let in_v1 = self.interfaces().iter().find_map(|listed| {
            let version = field(listed, "protocolVersion").as_str().unwrap_or("1.0");
            is_json_rpc(field(listed, "protocolBinding")).then_some(Interface {
                url: text(&listed["url"])?,
                dialect: Dialect::from_version(version)?,
                tenant: text(&listed["tenant"]),
            })
        });
        in_v1.or_else(|| {
            let additional = list(field(card, "additionalInterfaces"));
            let url = std::iter::once((card, "preferredTransport"))
                .chain(additional.iter().map(|listed| (listed, "transport")))
                .filter(|(holder, binding)| is_json_rpc(field(holder, binding)))
                .find_map(|(holder, _)| text(&holder["url"]))?;
            Some(Interface { url, dialect: Dialect::V03, tenant: None })
        })
    }

    /// The card as it came, plus the 0.3 spelling of whatever it says only in 1.0's.
    pub fn into_v03(self) -> Value {
        let interfaces = self.interfaces();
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

    fn interfaces(&self) -> &[Value] {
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
