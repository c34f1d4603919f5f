//! What an operator can set.

use std::collections::BTreeMap;

use convoke_plan::Limits;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub limits: Limits,
    /// The values of `${workflow.env.NAME}`.
    pub env: BTreeMap<String, String>,
    /// Workflows to serve over A2A although they do not opt in; `*` stands for all.
    pub also_served: Vec<String>,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((
                name.to_str()?.strip_prefix("CONVOKE_ENV_")?.to_owned(),
                value.into_string().ok()?,
            ))
        });
        let served = variable("CONVOKE_A2A_SERVE").unwrap_or_default();
        Ok(Self {
            limits: Limits::from_variables(variable)?,
            env: env.collect(),
            also_served: served.split_terminator(',').map(|name| name.trim().to_owned()).collect(),
        })
    }
}
