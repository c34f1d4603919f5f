//! A caller.

use convoke_engine::{Approver, Namespace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// Read runs and definitions.
    Read,
    /// Start and control runs of registered workflows.
    Run,
    /// Poll for tasks and report on them.
    Work,
    /// Answer approvals.
    Approve,
    /// Call the served agents.
    A2a,
    /// All of those, and register, erase and make keys.
    Admin,
}

impl Scope {
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Run, Self::Work, Self::Approve, Self::A2a, Self::Admin];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scope| scope.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The caller's name. The ids of runs that A2A messages start derive from it, so it must stay
    /// the same when a key is replaced.
    pub actor: String,
    pub organization: Option<String>,
    pub namespace: Namespace,
    /// What an approval's `approvers` may name, besides the actor.
    pub groups: Vec<String>,
    pub scopes: Vec<Scope>,
    /// The id of the key that it came with, or its token's issuer.
    pub credential: Option<String>,
    /// The most requests in a minute.
    pub rate: Option<u32>,
    /// It holds the deployment's own key, or needs none. It makes keys for any namespace.
    pub is_operator: bool,
    /// The one user of a server with no key, who may approve anything.
    pub is_keyless: bool,
}

impl Identity {
    /// A caller with no scopes yet.
    pub fn new(actor: &str, namespace: Namespace) -> Self {
        Self {
            actor: actor.to_owned(),
            organization: None,
            namespace,
            groups: Vec::new(),
            scopes: Vec::new(),
            credential: None,
            rate: None,
            is_operator: false,
            is_keyless: false,
        }
    }

    pub fn operator(is_keyless: bool) -> Self {
        Self {
            scopes: vec![Scope::Admin],
            is_operator: true,
            is_keyless,
            ..Self::new("api", Namespace::default())
        }
    }

    /// Its tasks and threads are kept under this, and their ids derive from it, so it must never change.
    pub fn stored_name(&self) -> String {
        serde_json::json!([self.namespace, self.organization, self.actor]).to_string()
    }

    pub fn as_approver(&self) -> Approver<'_> {
        Approver { actor: &self.actor, groups: &self.groups, may_approve_anything: self.is_keyless }
    }

    pub fn may(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope) || self.scopes.contains(&Scope::Admin)
    }
}
