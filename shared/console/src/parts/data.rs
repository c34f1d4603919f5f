//! Data of any size: its beginning in place, and the whole of it a page at a time.

use std::io::{self, Write};

use convoke_api::gate::Answer;
use convoke_runtime::reveal_invisible;
use maud::{Markup, html};
use serde_json::Value;

use super::paging::Paging;
use crate::visit::Visit;

/// What a box shows, in bytes. Escaping can make them six times as many.
pub(crate) const GLIMPSE: usize = 3_000;
pub(crate) const EXCERPT: usize = 24_000;
pub(crate) const PAGE: usize = 200_000;

/// Keeps the first `most` bytes and then fails, so that the rest is never formatted.
struct Head {
    bytes: Vec<u8>,
    most: usize,
}

impl Write for Head {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = bytes.len().min(self.most - self.bytes.len());
        self.bytes.extend(&bytes[..room]);
        Ok(room)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Text as it is and all else as indented JSON, and whether that is the whole of it.
pub(crate) fn beginning(value: &Value, most: usize) -> (String, bool) {
    if let Value::String(text) = value {
        return (text[..text.floor_char_boundary(most)].to_owned(), text.len() <= most);
    }
    let mut head = Head { bytes: Vec::new(), most };
    let is_whole = serde_json::to_writer_pretty(&mut head, value).is_ok();
    (head.bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned(), is_whole)
}

pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_object().is_some_and(|fields| fields.is_empty())
}

/// `whole` is where all of it can be read.
pub(crate) fn block(value: &Value, most: usize, whole: &str) -> Markup {
    let (text, is_whole) = beginning(value, most);
    let text = reveal_invisible(&text);
    html! {
        @if value.is_string() { div.prose tabindex="0" { (text) } } @else {
            pre.data tabindex="0" {
                @for line in text.split_inclusive('\n') {
                    @let (key, rest) = line.split_at(key_length(line));
                    @if !key.is_empty() { i { (key) } }
                    (rest)
                }
            }
        }
        @if !is_whole { p.cut { "This is only the beginning. " a href=(whole) { "Read all of it" } } }
    }
}

/// The length of a line of indented JSON, up to and including the colon after its key.
fn key_length(line: &str) -> usize {
    let Some(inside) = line.trim_start().strip_prefix('"') else { return 0 };
    let mut is_escaped = false;
    let end = inside.find(|letter| {
        let is_end = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_end
    });
    let rest = end.and_then(|end| inside[end + 1..].strip_prefix(':'));
    rest.map_or(0, |rest| line.len() - rest.len())
}

pub(crate) fn paged(visit: &Visit, value: &Value) -> Answer<Markup> {
    let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    let paging = Paging::of(visit, PAGE)?;
    let [from, to] =
        [0, PAGE].map(|more| text.floor_char_boundary(paging.skip.saturating_add(more)));
    Ok(html! {
        (paging.links(visit, text.len(), "byte"))
        pre.data.whole { (reveal_invisible(&text[from..to])) }
    })
}
