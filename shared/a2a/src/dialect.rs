//! The versions of the protocol that differ on the wire.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `message/send`, and objects tagged with `kind`. Agents on 0.2 speak it too.
    V03,
    /// `SendMessage`, and ProtoJSON.
    V1,
}

impl Dialect {
    /// Reads `Major.Minor`, with or without a patch number.
    pub fn from_version(version: &str) -> Option<Self> {
        let mut numbers = version.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("0", Some("2" | "3")) => Some(Self::V03),
            ("1", Some("0") | None) => Some(Self::V1),
            _ => None,
        }
    }

    /// The value of the version header.
    pub fn version(self) -> &'static str {
        self.choose("0.3", "1.0")
    }

    pub fn other(self) -> Self {
        self.choose(Self::V1, Self::V03)
    }

    pub(crate) fn choose<T>(self, v03: T, v1: T) -> T {
        match self {
            Self::V03 => v03,
            Self::V1 => v1,
        }
    }
}
