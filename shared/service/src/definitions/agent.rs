//! A served workflow's own settings.

use std::sync::Arc;

use convoke_a2a::Dialect;
use convoke_engine::Millis;
use convoke_plan::{Plan, Problem, Problems};
use serde_json::{Value, json};

/// What `convoke doctor` delegates to. Only the deployment itself can.
pub(crate) const PROBE_AGENT: &str = "convoke_doctor_agent";

pub struct Agent {
    /// The latest version.
    pub plan: Arc<Plan>,
    pub registered: Millis,
    pub dialects: Vec<Dialect>,
    /// The media types that it takes, if it does not take all.
    pub input_modes: Option<Vec<String>>,
    pub(crate) deduplicates: bool,
    /// The definition of the one agent that is not registered.
    pub(crate) built_in: Option<Value>,
}

impl Agent {
    pub(crate) fn of(plan: Arc<Plan>) -> Result<Self, Problem> {
        let is_media_type = |text: &str| text.contains('/').then(|| text.to_ascii_lowercase());
        let versions =
            setting(&plan, "versions", Dialect::from_version, "\"1.0\", \"0.3\" or both")?;
        let modes = setting(&plan, "input_modes", is_media_type, "media types, like \"image/*\"")?;
        let flag = setting(&plan, "deduplicate", |text| text.parse().ok(), "true or false")?;
        Ok(Self {
            dialects: versions.unwrap_or(vec![Dialect::V1, Dialect::V03]),
            input_modes: modes,
            deduplicates: flag != Some(vec![false]),
            registered: 0,
            built_in: None,
            plan,
        })
    }

    pub(crate) fn probe() -> Result<Self, Problems> {
        let task = json!({ "name": "answer", "taskReferenceName": "answer", "type": "NOOP" });
        let written = json!({ "name": PROBE_AGENT, "tasks": [task] });
        let agent = Self::of(Plan::load(&written, &Arc::default())?.into())?;
        Ok(Self { built_in: Some(written), ..agent })
    }

    pub(crate) fn takes(&self, media_type: &str) -> bool {
        let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let fits = |mode: &String| match mode.strip_suffix('*') {
            Some(family) => family == "*/" || essence.starts_with(family),
            None => *mode == essence,
        };
        self.input_modes.as_ref().is_none_or(|modes| modes.iter().any(fits))
    }
}

/// A list, or one item alone. Numbers and flags may be written bare or in quotes.
fn setting<T>(
    plan: &Plan,
    name: &str,
    read: impl Fn(&str) -> Option<T>,
    expected: &str,
) -> Result<Option<Vec<T>>, Problem> {
    let key = format!("a2a.{name}");
    let items = match &plan.metadata[&key] {
        Value::Null => return Ok(None),
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    };
    let read = |item: &Value| item.as_str().map_or_else(|| read(&item.to_string()), &read);
    let items = items.iter().map(read).collect::<Option<Vec<T>>>().filter(|it| !it.is_empty());
    let place = if plan.is_flow { key } else { format!("metadata.{key}") };
    items.map(Some).ok_or_else(|| Problem::new(&place, format!("must be {expected}")))
}
