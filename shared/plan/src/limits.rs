//! The stated limits. Each refusal names the variable that raises its limit.

use convoke_expr::weigh;
use serde_json::Value;

use crate::Problem;

/// How deeply data may nest. A stored event must stay readable, and JSON is read 128 levels deep.
const DEEPEST_DATA: usize = 100;
const DEEPEST_DEFINITION: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub payload_bytes: usize,
    pub variables_bytes: usize,
    pub history_bytes: usize,
    pub nesting: usize,
    pub fork_width: usize,
    pub loop_passes: usize,
    pub depth: usize,
    /// How long a busy provider is waited out.
    pub patience: crate::Millis,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            payload_bytes: 64 << 20,
            variables_bytes: 256 << 10,
            history_bytes: 1 << 30,
            nesting: 32,
            fork_width: 50_000,
            loop_passes: 250_000,
            depth: 64,
            patience: 600_000,
        }
    }
}

const PAYLOAD: &str = "CONVOKE_MAX_PAYLOAD_BYTES";
const VARIABLES: &str = "CONVOKE_MAX_VARIABLES_BYTES";
const HISTORY: &str = "CONVOKE_MAX_HISTORY_BYTES";
const NESTING: &str = "CONVOKE_MAX_NESTING";
const FORK_WIDTH: &str = "CONVOKE_MAX_FORK_WIDTH";
const LOOP_PASSES: &str = "CONVOKE_MAX_LOOP_PASSES";
const DEPTH: &str = "CONVOKE_MAX_DEPTH";

impl Limits {
    /// The defaults, changed by whichever variables `lookup` finds.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let read = |name, default| Self::read_one(name, lookup(name), default);
        let default = Self::default();
        Ok(Self {
            payload_bytes: read(PAYLOAD, default.payload_bytes)?,
            variables_bytes: read(VARIABLES, default.variables_bytes)?,
            history_bytes: read(HISTORY, default.history_bytes)?,
            nesting: read(NESTING, default.nesting)?,
            fork_width: read(FORK_WIDTH, default.fork_width)?,
            loop_passes: read(LOOP_PASSES, default.loop_passes)?,
            depth: read(DEPTH, default.depth)?,
            ..Self::default()
        })
    }

    /// The limit that the variable `name` sets, if it has a `value`.
    pub fn read_one(name: &str, value: Option<String>, default: usize) -> Result<usize, String> {
        let Some(text) = value else { return Ok(default) };
        (text.trim().parse().ok().filter(|&limit| limit > 0))
            .ok_or_else(|| format!("{name} must be a whole number above 0, not \"{text}\""))
    }

    /// Gives the value's size. `what` reads as in "the task's input".
    pub fn check_payload(&self, what: &str, value: &Value) -> Result<usize, String> {
        check_data(what, value, self.payload_bytes, PAYLOAD)
    }

    /// As `check_payload`, for JSON that has not been parsed.
    pub fn check_payload_text(&self, what: &str, json: &str) -> Result<(), String> {
        let mut depths = punctuation(json.as_bytes()).scan(0, |depth, byte| {
            *depth += usize::from(b"[{".contains(&byte));
            *depth -= usize::from(b"]}".contains(&byte));
            Some(*depth)
        });
        if depths.any(|depth| depth > DEEPEST_DATA) {
            return Err(too_deep(what));
        }
        check(what, json.len(), self.payload_bytes, "bytes", PAYLOAD)
    }

    pub fn check_variables(&self, variables: &Value) -> Result<(), String> {
        check_data("the set of variables", variables, self.variables_bytes, VARIABLES).map(drop)
    }

    pub fn check_history(&self, bytes: usize) -> Result<(), String> {
        check("the run's history", bytes, self.history_bytes, "bytes", HISTORY)
    }

    pub(crate) fn check_nesting(&self, levels: usize) -> Result<(), String> {
        check("the nesting of tasks", levels, self.nesting, "levels", NESTING)
    }

    pub fn check_fork_width(&self, branches: usize) -> Result<(), String> {
        check("the fork", branches, self.fork_width, "branches", FORK_WIDTH)
    }

    pub fn check_loop_passes(&self, passes: usize) -> Result<(), String> {
        check("the loop", passes, self.loop_passes, "passes", LOOP_PASSES)
    }

    pub fn check_depth(&self, depth: usize) -> Result<(), String> {
        check("the chain of runs that start runs", depth, self.depth, "levels", DEPTH)
    }
}

pub(crate) fn check_definition_depth(written: &Value) -> Result<(), Problem> {
    let why = || format!("is over the limit of {DEEPEST_DEFINITION} levels of nesting; flatten it");
    weigh(written, DEEPEST_DEFINITION)
        .map(drop)
        .ok_or_else(|| Problem::new("", format!("the definition {}", why())))
}

fn check(what: &str, amount: usize, limit: usize, unit: &str, name: &str) -> Result<(), String> {
    if amount <= limit {
        return Ok(());
    }
    Err(format!("{what} is over the limit of {limit} {unit}; reduce it or raise {name}"))
}

fn too_deep(what: &str) -> String {
    format!("{what} is over the limit of {DEEPEST_DATA} levels of nesting; flatten it")
}

fn check_data(what: &str, value: &Value, limit: usize, name: &str) -> Result<usize, String> {
    let bytes = weigh(value, DEEPEST_DATA).ok_or_else(|| too_deep(what))?;
    check(what, bytes, limit, "bytes", name).map(|()| bytes)
}

/// Refuses JSON that holds too many values, before it is parsed: once parsed, a tiny value takes up
/// to a hundred times its length. Text that is no array or object passes. `limit` is the limit on
/// the text's length.
pub fn check_value_count(what: &str, text: &[u8], limit: usize) -> Result<(), String> {
    let most = (limit / 64).max(1 << 20);
    if text.len() <= most {
        return Ok(());
    }
    check(what, count_values(text, most), most, "values", PAYLOAD)
}

/// About the most memory that this JSON takes while it is read and stored.
pub fn footprint(text: &[u8]) -> usize {
    4 * text.len() + 400 * count_values(text, usize::MAX)
}

/// It stops counting past `most`.
fn count_values(text: &[u8], most: usize) -> usize {
    if !matches!(text.trim_ascii_start().first(), Some(b'[' | b'{')) {
        return 0;
    }
    punctuation(text).filter(|byte| b"[{,".contains(byte)).take(most.saturating_add(1)).count()
}

/// The bytes of JSON that are not inside a string.
fn punctuation(text: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = text.iter().copied();
    std::iter::from_fn(move || {
        let byte = bytes.next()?;
        while byte == b'"' && bytes.find(|it| matches!(it, b'"' | b'\\')) == Some(b'\\') {
            bytes.next();
        }
        Some(byte)
    })
}
