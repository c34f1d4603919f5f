//! What models cost.

use std::collections::BTreeMap;

use serde::Deserialize;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Defaults to `input`, as does `cache_write`.
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    pub(super) fn rates(&self) -> impl Iterator<Item = f64> {
        [self.input, self.output].into_iter().chain(self.cached_input).chain(self.cache_write)
    }
}

const fn openai(input: f64, cached: f64, output: f64) -> Price {
    Price { input, output, cached_input: Some(cached), cache_write: None }
}

const fn anthropic(input: f64, output: f64) -> Price {
    Price { input, output, cached_input: Some(input * 0.1), cache_write: Some(input * 1.25) }
}

/// List prices at the standard tier. A model whose price grows with the prompt is left out.
const LISTED: &[(&str, Price)] = &[
    ("openai/gpt-4o", openai(2.5, 1.25, 10.0)),
    ("openai/gpt-4o-mini", openai(0.15, 0.075, 0.6)),
    ("openai/gpt-4.1", openai(2.0, 0.5, 8.0)),
    ("openai/gpt-4.1-mini", openai(0.4, 0.1, 1.6)),
    ("openai/gpt-4.1-nano", openai(0.1, 0.025, 0.4)),
    ("openai/gpt-5", openai(1.25, 0.125, 10.0)),
    ("openai/gpt-5-mini", openai(0.25, 0.025, 2.0)),
    ("openai/gpt-5-nano", openai(0.05, 0.005, 0.4)),
    ("openai/gpt-5.1", openai(1.25, 0.125, 10.0)),
    ("openai/gpt-5.2", openai(1.75, 0.175, 14.0)),
    ("openai/gpt-5.4-mini", openai(0.75, 0.075, 4.5)),
    ("openai/gpt-5.4-nano", openai(0.2, 0.02, 1.25)),
    ("openai/o3", openai(2.0, 0.5, 8.0)),
    ("openai/o4-mini", openai(1.1, 0.275, 4.4)),
    ("anthropic/claude-haiku-4-5", anthropic(1.0, 5.0)),
    ("anthropic/claude-sonnet-4-5", anthropic(3.0, 15.0)),
    ("anthropic/claude-sonnet-4-6", anthropic(3.0, 15.0)),
    ("anthropic/claude-sonnet-5", anthropic(2.0, 10.0)),
    ("anthropic/claude-opus-4-5", anthropic(5.0, 25.0)),
    ("anthropic/claude-opus-4-6", anthropic(5.0, 25.0)),
    ("anthropic/claude-opus-4-7", anthropic(5.0, 25.0)),
    ("anthropic/claude-opus-4-8", anthropic(5.0, 25.0)),
    ("anthropic/claude-opus-5", anthropic(5.0, 25.0)),
];

/// The user's price for the model, else theirs for `provider/*`, else the listed one.
pub(crate) fn price_of(overrides: &BTreeMap<String, Price>, model: &str) -> Option<Price> {
    let (provider, name) = model.split_once('/')?;
    let provider = provider.trim().to_lowercase();
    let model = format!("{provider}/{}", name.trim());
    // Anthropic's dated names are the same models. OpenAI's may have prices of their own.
    let is_date = |end: &str| end.len() == 8 && end.bytes().all(|c| c.is_ascii_digit());
    let undated = model.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(&*model, |it| it.0);
    let own =
        [&model, undated, &format!("{provider}/*")].into_iter().find_map(|key| overrides.get(key));
    own.or_else(|| LISTED.iter().find(|(name, _)| *name == undated).map(|(_, price)| price))
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_price_comes_first_and_no_price_is_guessed() {
        let free = openai(0.0, 0.0, 0.0);
        let overrides = ["openai/gpt-4o", "ollama/*"].map(|name| (name.to_owned(), free)).into();
        let output = |model| price_of(&overrides, model).map(|price| price.output);
        assert_eq!(["openai/gpt-4o", "ollama/any"].map(output), [Some(0.0); 2]);
        assert_eq!(output("Anthropic/claude-haiku-4-5-20251001"), Some(5.0));
        assert_eq!(
            ["openai/gpt-5-pro", "openai/gpt-4o-2024-05-13", "gpt-4o"].map(output),
            [None; 3]
        );
    }
}
