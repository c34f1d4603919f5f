//! Reads a path's segments.

use super::{Function, Segment};

const MAX_NESTING: usize = 16;

pub(super) struct Cursor<'a> {
    pub(super) rest: &'a str,
    nesting: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, nesting: 0 }
    }

    pub(super) fn whole_path(mut self) -> Result<Vec<Segment>, String> {
        let mut segments = Vec::new();
        if self.rest.starts_with("$.") || self.rest.starts_with("$[") {
            self.eat("$");
        } else if !self.rest.starts_with('[') {
            segments.push(self.dotted()?);
        }
        self.segments(&mut segments)?;
        match (self.rest, segments.last()) {
            ("", _) => Ok(segments),
            (_, Some(Segment::Function(_))) => Err(self.expected("the end after a function")),
            _ => Err(self.expected("`.` or `[` (write a name with spaces as ['a b'])")),
        }
    }

    pub(super) fn segments(&mut self, segments: &mut Vec<Segment>) -> Result<(), String> {
        while !matches!(segments.last(), Some(Segment::Function(_))) {
            if self.eat("..") {
                segments.push(Segment::Descend);
            } else if !self.eat(".") && !self.rest.starts_with('[') {
                break;
            }
            segments.push(if self.eat("[") { self.bracketed()? } else { self.dotted()? });
        }
        Ok(())
    }

    fn dotted(&mut self) -> Result<Segment, String> {
        let ends = if self.nesting == 0 { ".[](" } else { ".[]()=!<>&|" };
        match self.take_while(|c| !c.is_whitespace() && !ends.contains(c)) {
            "" => Err(self.expected("a name")),
            "*" => Ok(Segment::Wildcard),
            name if self.eat("()") => function(name).map(Segment::Function),
            name => Ok(Segment::Key(name.to_owned())),
        }
    }

    fn bracketed(&mut self) -> Result<Segment, String> {
        let segment = if self.token("*") {
            Segment::Wildcard
        } else if self.token("?") {
            Segment::Filter(Box::new(self.nested(Self::filter)?))
        } else if self.at_quote() {
            let keys = self.list(Self::quoted)?;
            <[_; 1]>::try_from(keys).map_or_else(Segment::Keys, |[key]| Segment::Key(key))
        } else if self.rest.split(']').next().is_some_and(|inside| inside.contains(':')) {
            let from = self.bound()?;
            self.require(":")?;
            Segment::Slice(from, self.bound()?)
        } else {
            let indexes = self.list(Self::integer)?;
            <[_; 1]>::try_from(indexes).map_or_else(Segment::Indexes, |[i]| Segment::Index(i))
        };
        self.require("]")?;
        Ok(segment)
    }

    fn bound(&mut self) -> Result<Option<i64>, String> {
        if self.rest.trim_start().starts_with([':', ']']) {
            return Ok(None);
        }
        self.integer().map(Some)
    }

    fn integer(&mut self) -> Result<i64, String> {
        self.skip_space();
        let digits = self.take_while(|c| c == '-' || c.is_ascii_digit());
        digits.parse().map_err(|_| self.expected("an index or a quoted name"))
    }

    pub(super) fn at_quote(&mut self) -> bool {
        self.skip_space();
        self.rest.starts_with(['\'', '"'])
    }

    pub(super) fn quoted(&mut self) -> Result<String, String> {
        if !self.at_quote() {
            return Err(self.expected("a quoted name"));
        }
        let mut chars = self.rest.chars();
        let quote = chars.next();
        let mut text = String::new();
        while let Some(c) = chars.next() {
            if Some(c) == quote {
                self.rest = chars.as_str();
                return Ok(text);
            }
            text.extend(if c == '\\' { chars.next().map(unescape) } else { Some(c) });
        }
        Err(self.expected("a closing quote"))
    }

    pub(super) fn list<T>(
        &mut self,
        item: fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        self.separated(",", item)
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: &str,
        item: fn(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = vec![item(self)?];
        while self.token(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn nested<T>(
        &mut self,
        inner: fn(&mut Self) -> Result<T, String>,
    ) -> Result<T, String> {
        if self.nesting == MAX_NESTING {
            return Err(format!("a filter may nest at most {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let parsed = inner(self);
        self.nesting -= 1;
        parsed
    }

    pub(super) fn take_while(&mut self, mut keep: impl FnMut(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    pub(super) fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn token(&mut self, text: &str) -> bool {
        self.skip_space();
        self.eat(text)
    }

    pub(super) fn require(&mut self, text: &str) -> Result<(), String> {
        if self.token(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(super) fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest:.20}`"),
        }
    }
}

fn unescape(c: char) -> char {
    match c {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        other => other,
    }
}

fn function(name: &str) -> Result<Function, String> {
    Ok(match name {
        "length" | "size" => Function::Length,
        "keys" => Function::Keys,
        "first" => Function::First,
        "last" => Function::Last,
        "sum" => Function::Sum,
        "min" => Function::Min,
        "max" => Function::Max,
        "avg" => Function::Avg,
        _ => {
            return Err(format!(
                "there is no function {name}(); use length, size, keys, first, last, sum, min, \
                 max or avg"
            ));
        }
    })
}
