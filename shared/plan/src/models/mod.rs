//! What is known of models: what each takes and refuses, its limits, its price and its end.

mod family;
mod listing;
mod price;
#[cfg(test)]
mod tests;
mod tuning;
mod uses;
mod warnings;

pub use self::family::{Api, CallIds, Family, Thinking};
pub use self::listing::Listing;
pub use self::price::{Price, Rates};
pub use self::tuning::{Effort, Tuning};
pub use self::uses::ModelUse;
pub(crate) use self::warnings::warn_of_models;

/// In tokens, for a model that is not listed.
const USUAL_CONTEXT: u64 = 128_000;

/// Conductor has other names for two providers.
pub fn canonical_provider(written: &str) -> String {
    match written.trim().to_lowercase().as_str() {
        "google_gemini" => "gemini".to_owned(),
        "azureopenai" | "azure_openai" => "azure".to_owned(),
        name => name.to_owned(),
    }
}

#[derive(Clone, Copy)]
pub struct Model {
    pub family: &'static Family,
    pub listing: Option<Listing>,
}

impl Model {
    /// From `provider/name`. Any name gives a model, if only one of which nothing is known.
    pub fn named(model: &str) -> Self {
        let (provider, name) = model.split_once('/').unwrap_or(("", model));
        let (provider, name) = (canonical_provider(provider), name.trim());
        Self { family: Family::of(&provider, name), listing: Listing::of(&provider, name) }
    }

    /// The most tokens of input.
    pub fn context(&self) -> u64 {
        self.listing.and_then(|it| it.context).or(self.family.context).unwrap_or(USUAL_CONTEXT)
    }

    pub fn sees_images(&self) -> bool {
        let is_listed_so = |it: Listing| it.sees_images || self.family.always_sees_images;
        self.listing.map_or(self.family.sees_images, is_listed_so)
    }

    /// What to tell whoever still names it, if its provider has set a date for its end.
    pub fn end_warning(model: &str) -> Option<String> {
        let date = Self::named(model).listing?.ends?;
        Some(format!("the last day of {model} is {date}: name a newer model"))
    }
}
