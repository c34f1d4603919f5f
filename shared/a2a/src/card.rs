//! The card of an agent that is served here.

use serde_json::{Value, json};

use crate::Dialect;
use crate::write::object;

pub(crate) const JSON_RPC: &str = "JSONRPC";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Card {
    pub name: String,
    pub description: String,
    /// The agent's own version, not the protocol's.
    pub version: String,
    /// Where calls go.
    pub url: String,
    pub provider: Option<Provider>,
    /// The media types that the agent and each of its skills take and give.
    pub modes: Vec<String>,
    pub skills: Vec<Skill>,
    /// Calls need a bearer token.
    pub bearer: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub organization: String,
    pub url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skill {
    pub id: String,
    pub name: String,
    pub description: String,
    pub tags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardForm {
    /// Both dialects' fields side by side, which the SDKs of both generations accept.
    Merged,
    /// Only what 1.0 defines, for strict readers.
    Pure,
}

impl CardForm {
    /// The form for a request with this version header. The answer must say that it `Vary`s by it.
    pub fn for_version(version: Option<&str>) -> Self {
        match version.and_then(Dialect::from_version) {
            Some(Dialect::V1) => Self::Pure,
            Some(Dialect::V03) | None => Self::Merged,
        }
    }
}

impl Card {
    pub fn render(&self, form: CardForm) -> Value {
        let interface = |dialect: Dialect| {
            let version = dialect.version();
            json!({"url": self.url, "protocolBinding": JSON_RPC, "protocolVersion": version})
        };
        let provider = |it: &Provider| json!({"organization": it.organization, "url": it.url});
        let mut card = object([
            ("name", json!(self.name)),
            ("description", json!(self.description)),
            ("version", json!(self.version)),
            ("provider", self.provider.as_ref().map(provider).into()),
            ("supportedInterfaces", json!([interface(Dialect::V1)])),
            ("capabilities", json!({"streaming": false, "pushNotifications": false})),
            ("defaultInputModes", json!(self.modes)),
            ("defaultOutputModes", json!(self.modes)),
            ("skills", self.skills.iter().map(|skill| self.skill(skill)).collect()),
        ]);
        if self.bearer {
            card["securitySchemes"] =
                json!({"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}}});
            card["securityRequirements"] = json!([{"schemes": {"bearer": {"list": []}}}]);
        }
        if form == CardForm::Merged {
            card["supportedInterfaces"] = json!([interface(Dialect::V1), interface(Dialect::V03)]);
            card["url"] = json!(self.url);
            card["protocolVersion"] = json!("0.3.0");
            card["preferredTransport"] = json!(JSON_RPC);
            crate::foreign_card::add_v03_security(&mut card);
        }
        card
    }

    fn skill(&self, skill: &Skill) -> Value {
        json!({
            "id": skill.id,
            "name": skill.name,
            "description": skill.description,
            "tags": skill.tags,
            "inputModes": self.modes,
            "outputModes": self.modes,
        })
    }
}
