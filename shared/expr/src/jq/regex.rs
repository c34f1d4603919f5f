//! Regular expressions with Unicode classes and look-around, which jq has and jaq lacks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::{Match, Regex, RegexBuilder};
use jaq_core::native::{Filter, bome, v};
use jaq_core::{Cv, RunPtr};
use jaq_json::Val;

use super::Data;
use super::value::{Error, Jv, Outcome};

const CACHED_PATTERNS: usize = 32;

pub(super) fn natives() -> [Filter<RunPtr<Data>>; 3] {
    [
        ("test", v(2), |call| bome(search(call, Search::test))),
        ("_matches", v(2), |call| bome(search(call, Search::matches))),
        ("_between_matches", v(2), |call| bome(search(call, Search::between_matches))),
    ]
}

struct Search {
    regex: Regex,
    most_matches: usize,
}

fn search((mut context, text): Cv<Data>, find: fn(&Search, &str) -> Outcome) -> Outcome {
    thread_local! {
        static CACHE: RefCell<HashMap<(String, String), Rc<Search>>> = RefCell::default();
    }
    let (flags, pattern) = (context.pop_var(), context.pop_var());
    let flags = if flags.0 == Val::Null { "" } else { flags.text()? };
    let key = (pattern.text()?.to_owned(), flags.to_owned());
    let search = CACHE.with_borrow_mut(|cache| -> Outcome<_> {
        if let Some(search) = cache.get(&key) {
            return Ok(Rc::clone(search));
        }
        let search = Rc::new(Search::new(&key.0, &key.1)?);
        if cache.len() >= CACHED_PATTERNS {
            cache.clear();
        }
        cache.insert(key, Rc::clone(&search));
        Ok(search)
    })?;
    find(&search, text.text()?)
}

impl Search {
    fn new(pattern: &str, flags: &str) -> Outcome<Self> {
        if !flags.chars().all(|flag| "gixnsp".contains(flag)) {
            return Err(Error::str(format_args!("{flags:?} is not made of the flags gixnsp")));
        }
        let regex = RegexBuilder::new(pattern)
            .oniguruma_mode(true)
            .case_insensitive(flags.contains('i'))
            .ignore_whitespace(flags.contains('x'))
            .dot_matches_new_line(flags.contains('p'))
            .find_not_empty(flags.contains('n'))
            .build()
            .map_err(|error| Error::str(format_args!("{pattern:?} is not a regex: {error}")))?;
        Ok(Self { regex, most_matches: if flags.contains('g') { usize::MAX } else { 1 } })
    }

    fn test(&self, text: &str) -> Outcome {
        self.regex.is_match(text).map(Jv::from).map_err(Error::str)
    }

    /// The array of jq's match objects.
    fn matches(&self, text: &str) -> Outcome {
        let mut offsets = CharOffsets { text, byte: 0, character: 0 };
        let mut matches = Vec::new();
        for groups in self.regex.captures_iter(text).take(self.most_matches) {
            let groups = groups.map_err(Error::str)?;
            let [offset, length, string] = offsets.describe(groups.get(0));
            let captures =
                groups.iter().zip(self.regex.capture_names()).skip(1).map(|(group, name)| {
                    let [offset, length, string] = offsets.describe(group);
                    let name = name.map(|name| name.to_owned().into()).unwrap_or_default();
                    Jv::object([offset, length, string, ("name", name)])
                });
            matches.push(Jv::object([offset, length, string, ("captures", captures.collect())]));
        }
        Ok(matches.into_iter().collect())
    }

    /// The array of the text before, between and after the matches.
    fn between_matches(&self, text: &str) -> Outcome {
        let mut pieces = Vec::new();
        let mut from = 0;
        for found in self.regex.find_iter(text).take(self.most_matches) {
            let found = found.map_err(Error::str)?;
            pieces.push(text.get(from..found.start()));
            from = found.end();
        }
        pieces.push(text.get(from..));
        Ok(pieces.into_iter().map(|piece| piece.unwrap_or_default().to_owned().into()).collect())
    }
}

/// Turns byte offsets into character offsets, counting from the one asked for last.
struct CharOffsets<'a> {
    text: &'a str,
    byte: usize,
    character: usize,
}

impl CharOffsets<'_> {
    fn describe(&mut self, found: Option<Match>) -> [(&'static str, Jv); 3] {
        let offset = found.map_or(Jv::from(-1_isize), |found| self.seek(found.start()).into());
        let length = found.map_or(0, |found| found.as_str().chars().count());
        let string = found.map(|found| found.as_str().to_owned().into()).unwrap_or_default();
        [("offset", offset), ("length", length.into()), ("string", string)]
    }

    fn seek(&mut self, byte: usize) -> usize {
        let count = |from, to| self.text.get(from..to).map_or(0, |text| text.chars().count());
        self.character = self.character + count(self.byte, byte) - count(byte, self.byte);
        self.byte = byte;
        self.character
    }
}
