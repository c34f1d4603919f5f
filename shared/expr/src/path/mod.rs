//! The Jayway dialect of JSONPath, which differs from RFC 9535 in its names, filters and functions.

mod filter;
mod parse;
mod select;

use filter::Filter;
pub(crate) use select::select;

#[derive(Clone, Debug)]
pub(crate) enum Segment {
    Key(String),
    Index(i64),
    Keys(Vec<String>),
    Indexes(Vec<i64>),
    Slice(Option<i64>, Option<i64>),
    Wildcard,
    /// `..`: the value itself and everything inside it.
    Descend,
    Filter(Box<Filter>),
    Function(Function),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Length,
    Keys,
    First,
    Last,
    Sum,
    Min,
    Max,
    Avg,
}

const MAX_PATH_BYTES: usize = 4096;

/// Parses a path whose leading `$.` may be left out.
pub(crate) fn parse(text: &str) -> Result<Vec<Segment>, String> {
    if text.len() > MAX_PATH_BYTES {
        return Err(format!("a path may be at most {MAX_PATH_BYTES} bytes long"));
    }
    parse::Cursor::new(text.trim()).whole_path()
}
