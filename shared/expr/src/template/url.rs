//! URLs in a flow, in which a reference stays within its segment or its parameter.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Host,
    Path,
    Query,
}

impl Section {
    /// Where a URL that begins with `start` goes on.
    pub fn after(start: &str) -> Self {
        match start.replacen("://", "", 1) {
            rest if rest.contains(['?', '#']) => Self::Query,
            rest if rest.contains('/') => Self::Path,
            _ => Self::Host,
        }
    }
}

/// The segment of `url`'s path that has the place `at`.
pub(super) fn segment_at(url: &str, at: usize) -> &str {
    let start = url[..at].rfind('/').map_or(0, |slash| slash + 1);
    url[start..].split(['/', '?', '#']).next().unwrap_or_default()
}
