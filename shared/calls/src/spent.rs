//! What a call used. Whoever keeps the budgets prices it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spent {
    /// Nothing was sent.
    NotCalled,
    /// The other side turned it down, which costs nothing.
    Refused,
    Unknown(Unknown),
    /// The other side accepted the call. Only a model call has any tokens.
    Known(Tokens),
}

/// Why it is not known what a call used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// It was sent and lost, and is in doubt.
    NoReply,
    /// A model answered, and did not count its tokens.
    NoCount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Includes the tokens read from the cache and written to it.
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub output: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
}
