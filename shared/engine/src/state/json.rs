//! Small helpers for stored data.

/// Data that events and state share rather than copy.
pub type Json = std::sync::Arc<serde_json::Value>;

pub(crate) fn empty() -> Json {
    Json::new(serde_json::Map::new().into())
}

pub(crate) fn without_nulls(mut object: serde_json::Value) -> serde_json::Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For a map whose keys JSON's objects cannot have.
pub(crate) mod as_pairs {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        map: impl IntoIterator<Item: Serialize>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, M>(from: D) -> Result<M, D::Error>
    where
        M: IntoIterator<Item: Deserialize<'de>> + FromIterator<M::Item>,
    {
        Ok(Vec::deserialize(from)?.into_iter().collect())
    }
}
