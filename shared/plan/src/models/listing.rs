//! The list of hosted models. `scripts/refresh_models.py` writes it, from LiteLLM's table.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::price::{Price, Rates};

/// Each model's row, without its name.
pub(super) static ROWS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    include_str!("listed.csv").lines().skip(1).filter_map(|row| row.split_once(',')).collect()
});

#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub price: Price,
    /// In tokens, as is `most_output`.
    pub context: Option<u64>,
    pub most_output: Option<u64>,
    pub sees_images: bool,
    /// The day on which its provider ends it, if that is near.
    pub ends: Option<&'static str>,
}

impl Listing {
    pub(super) fn of(provider: &str, name: &str) -> Option<Self> {
        let row = |model: String| ROWS.get(model.as_str());
        let own = [name, undated(name)].map(|name| format!("{provider}/{name}"));
        let found = own.into_iter().chain(at_its_maker(provider, name)).find_map(row)?;
        let cells: Vec<&'static str> = found.split(',').collect();
        let &[ref prices @ .., context, most_output, vision, ends] = &cells[..] else {
            return None;
        };
        let (usual, [above, higher @ ..]) = prices.split_at_checked(4)? else { return None };
        let usual = rates(usual, None)?;
        Some(Self {
            price: Price { rates: usual, tier: above.parse().ok().zip(rates(higher, Some(usual))) },
            context: context.parse().ok(),
            most_output: most_output.parse().ok(),
            sees_images: !vision.is_empty(),
            ends: Some(ends).filter(|date| !date.is_empty()),
        })
    }
}

/// OpenRouter passes these makers' prices on.
fn at_its_maker(provider: &str, name: &str) -> Option<String> {
    match name.split_once('/').filter(|_| provider == "openrouter")? {
        ("openai", _) => Some(name.to_owned()),
        ("anthropic", _) => Some(name.replace('.', "-")),
        ("google", name) => Some(format!("gemini/{name}")),
        ("x-ai", name) => Some(format!("grok/{name}")),
        _ => None,
    }
}

/// A tier that has no rate of its own for the output has that of the `usual` ones.
fn rates(cells: &[&str], usual: Option<Rates>) -> Option<Rates> {
    let rate = |column: usize| cells.get(column)?.parse().ok();
    let output = rate(1).or(usual.map(|it| it.output))?;
    Some(Rates { input: rate(0)?, output, cached_input: rate(2), cache_write: rate(3) })
}

/// Anthropic's dated names are the same models. OpenAI's, with hyphens, may have prices of their own.
pub(super) fn undated(name: &str) -> &str {
    let is_date = |end: &str| end.len() == 8 && end.bytes().all(|c| c.is_ascii_digit());
    name.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(name, |(stem, _)| stem)
}
