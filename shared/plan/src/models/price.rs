//! What models cost.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::listing::undated;
use super::{Listing, canonical_provider};

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Price {
    pub(super) rates: Rates,
    /// The rates for the whole of a call with more than so many tokens of input.
    pub(super) tier: Option<(u64, Rates)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    /// Defaults to `input`, as does `cache_write`.
    pub cached_input: Option<f64>,
    pub cache_write: Option<f64>,
}

/// serde cannot refuse unknown keys beside a flattened struct, so these two repeat `Rates`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    tier: Option<WrittenTier>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTier {
    above: u64,
    input: f64,
    output: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
}

impl From<Written> for Price {
    fn from(Written { input, output, cached_input, cache_write, tier }: Written) -> Self {
        let tier = tier.map(|WrittenTier { above, input, output, cached_input, cache_write }| {
            (above, Rates { input, output, cached_input, cache_write })
        });
        Self { rates: Rates { input, output, cached_input, cache_write }, tier }
    }
}

impl Price {
    /// The user's price for the model, else theirs for `provider/*`, else the listed one.
    pub fn of(model: &str, overrides: &BTreeMap<String, Self>) -> Option<Self> {
        let (provider, name) = model.split_once('/')?;
        let (provider, name) = (canonical_provider(provider), name.trim());
        let own = |name| overrides.get(&format!("{provider}/{name}")).copied();
        let listed = || Some(Listing::of(&provider, name)?.price);
        [name, undated(name), "*"].into_iter().find_map(own).or_else(listed)
    }

    /// For a call with so many tokens of input, cached ones included.
    pub fn rates_at(&self, input: u64) -> Rates {
        self.tier.filter(|(above, _)| input > *above).map_or(self.rates, |(_, rates)| rates)
    }

    pub fn amounts(&self) -> impl Iterator<Item = f64> {
        let all = [self.rates].into_iter().chain(self.tier.map(|(_, rates)| rates));
        all.flat_map(|it| [Some(it.input), Some(it.output), it.cached_input, it.cache_write])
            .flatten()
    }
}
