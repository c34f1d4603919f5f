//! An identity provider whose tokens callers may use in place of keys.

use std::collections::BTreeMap;

use convoke_engine::Namespace;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{Identity, Scope};

/// The prefix of Convoke's scopes in a token's own list of scopes.
const SCOPE_PREFIX: &str = "convoke:";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Issuer {
    /// Exactly as a token's `iss` has it.
    pub issuer: String,
    pub audience: String,
    /// By default, the one that the issuer's discovery document names.
    pub jwks_url: Option<String>,
    #[serde(default)]
    pub namespace: Namespace,
    audience_claim: Option<String>,
    actor_claim: Option<String>,
    groups_claim: Option<String>,
    organization_claim: Option<String>,
    /// What every token may do.
    #[serde(default)]
    scopes: Vec<Scope>,
    /// What the members of each group may do besides.
    #[serde(default)]
    group_scopes: BTreeMap<String, Vec<Scope>>,
}

impl Issuer {
    /// Cognito's access tokens have `client_id` in place of `aud`.
    pub fn check_audience(&self, claims: &Value) -> Result<(), String> {
        let claim = self.audience_claim.as_deref().unwrap_or("aud");
        match texts(&claims[claim]) {
            none if none.is_empty() => Err(format!("it has no `{claim}`")),
            all if all.contains(&self.audience) => Ok(()),
            _ => Err(format!("its audience is not {}", self.audience)),
        }
    }

    /// The holder of a verified token. The actor begins with the issuer's `name`, so that no token
    /// can pose as a key.
    pub fn identity(&self, name: &str, claims: &Value) -> Result<Identity, String> {
        self.check_audience(claims)?;
        let claim = self.actor_claim.as_deref().unwrap_or("sub");
        let actor = claims[claim].as_str().filter(|actor| !actor.is_empty());
        let actor = format!("{name}:{}", actor.ok_or_else(|| format!("it has no `{claim}`"))?);
        let groups = texts(&claims[self.groups_claim.as_deref().unwrap_or("groups")]);
        let own = [texts(&claims["scope"]), texts(&claims["scp"])].concat();
        let own = own.iter().flat_map(|list| list.split(' '));
        let own = own.filter_map(|scope| Scope::named(scope.strip_prefix(SCOPE_PREFIX)?));
        let by_group = groups.iter().filter_map(|group| self.group_scopes.get(group)).flatten();
        Ok(Identity {
            scopes: self.scopes.iter().chain(by_group).copied().chain(own).collect(),
            organization: self
                .organization_claim
                .as_ref()
                .and_then(|claim| texts(&claims[claim]).pop()),
            credential: Some(self.issuer.clone()),
            groups,
            ..Identity::new(&actor, self.namespace.clone())
        })
    }
}

/// Reads a claim that is either a list of strings or a single string.
fn texts(claim: &Value) -> Vec<String> {
    let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
