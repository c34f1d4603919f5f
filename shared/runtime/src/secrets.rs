//! Fills secrets into an input for the moment of a call, and keeps them out of what comes back.

use std::collections::BTreeMap;

use convoke_engine::Outcome;
use convoke_expr::{SecretSite, fill_secrets};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{Error, Runtime};

/// Shorter text would match in too many places that are no secret.
const SHORTEST_HIDDEN: usize = 6;

/// The values that were filled in.
pub(crate) struct Revealed(Vec<SecretString>);

impl Runtime {
    pub(crate) async fn reveal(
        &self,
        input: &mut Value,
        sites: &[SecretSite],
    ) -> Result<Revealed, Error> {
        let mut found = BTreeMap::new();
        for name in sites.iter().map(SecretSite::name) {
            found.insert(name, self.backend.secrets.get(&format!("CONVOKE_SECRET_{name}")).await?);
        }
        let lookup = |name: &str| Some(found.get(name)?.as_ref()?.expose_secret().to_owned());
        fill_secrets(input, sites, &lookup);
        let mut values = Vec::new();
        for secret in found.values().flatten().map(ExposeSecret::expose_secret) {
            values.push(secret.to_owned());
            // A secret that is JSON is used piece by piece.
            let mut pieces = serde_json::from_str(secret).unwrap_or(Value::Null);
            each_text(&mut pieces, &mut |piece| values.push(std::mem::take(piece)));
        }
        values.retain(|value| value.len() >= SHORTEST_HIDDEN);
        Ok(Revealed(values.into_iter().map(SecretString::from).collect()))
    }
}

impl Revealed {
    /// The other side may echo a secret, in a reply or in an error.
    pub fn hide_in(&self, outcome: &mut Outcome) {
        let mut hide = |text: &mut String| {
            for secret in self.0.iter().map(ExposeSecret::expose_secret) {
                if text.contains(secret) {
                    *text = text.replace(secret, "[secret]");
                }
            }
        };
        match outcome {
            _ if self.0.is_empty() => {}
            Outcome::Completed(output) | Outcome::Working { output, .. } => {
                each_text(output, &mut hide)
            }
            Outcome::Failed(failure) => {
                hide(&mut failure.reason);
                failure.output.iter_mut().for_each(|output| each_text(output, &mut hide));
            }
            Outcome::Unchanged => {}
        }
    }
}

fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|item| each_text(item, visit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
