//! A place in a distributed trace.

use serde::{Deserialize, Serialize};

/// As in W3C Trace Context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Trace {
    pub id: u128,
    /// The span above, or 0 where the trace begins.
    pub parent: u64,
    pub is_sampled: bool,
}

impl Trace {
    /// `None` for a header that the standard says to ignore.
    pub fn from_header(traceparent: &str) -> Option<Self> {
        Self::read(traceparent.trim()).filter(|trace| trace.id != 0 && trace.parent != 0)
    }

    fn read(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut field = |digits: usize| {
            let is_hex = |it: &&str| it.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
            let text = fields.next().filter(|it| it.len() == digits).filter(is_hex)?;
            u128::from_str_radix(text, 16).ok()
        };
        let (version, id, parent, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
        // A later version may add fields.
        let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
        is_whole.then_some(Self { id, parent: parent as u64, is_sampled: flags & 1 == 1 })
    }
}

impl From<Trace> for String {
    fn from(Trace { id, parent, is_sampled }: Trace) -> Self {
        format!("00-{id:032x}-{parent:016x}-{:02x}", u8::from(is_sampled))
    }
}

impl TryFrom<String> for Trace {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::read(&text).ok_or("not a traceparent")
    }
}
