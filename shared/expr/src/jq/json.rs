//! Writes jaq's values as jq prints them.

use std::fmt;

use jaq_json::Val;
use jaq_std::ValT as _;
use serde::{Serialize, Serializer};

use super::value::Jv;

/// From here on, jq prints a whole float with an exponent.
const WHOLE_FLOAT_LIMIT: f64 = 1e17;

pub(super) struct Json<'a>(pub(super) &'a Val);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Val::Null => out.serialize_unit(),
            Val::Bool(truth) => out.serialize_bool(*truth),
            Val::TStr(text) | Val::BStr(text) => out.serialize_str(&String::from_utf8_lossy(text)),
            Val::Arr(items) => out.collect_seq(items.iter().map(Json)),
            Val::Obj(members) => out.collect_map(members.iter().map(|(k, v)| (Json(k), Json(v)))),
            Val::Num(number) => match (whole(self.0), self.0.as_f64()) {
                (Some(integer), _) => integer.serialize(out),
                _ if self.0.is_int()
                    && let Ok(large) = number.to_string().parse() =>
                {
                    out.serialize_u64(large)
                }
                (None, float) => float.map(|f| f.clamp(f64::MIN, f64::MAX)).serialize(out),
            },
        }
    }
}

/// jq has one type of number, so `10 / 2` must serve wherever `5` does.
pub(super) fn whole(value: &Val) -> Option<isize> {
    value.as_isize().or_else(|| {
        let float = value.as_f64()?;
        (float.fract() == 0.0 && float.abs() < WHOLE_FLOAT_LIMIT).then_some(float as isize)
    })
}

impl Jv {
    pub(super) fn to_json(&self) -> String {
        // Keys are always strings, so this cannot fail.
        serde_json::to_string(&Json(&self.0)).unwrap_or_default()
    }

    /// A string as it is, anything else as JSON.
    pub(super) fn to_text(&self) -> String {
        self.text().map_or_else(|_| self.to_json(), str::to_owned)
    }
}

/// Only error messages use this, so it is kept short.
impl fmt::Display for Jv {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut start = [0; 40];
        let is_cut = serde_json::to_writer(start.as_mut_slice(), &Json(&self.0)).is_err();
        let text = String::from_utf8_lossy(&start);
        let dots = if is_cut { "..." } else { "" };
        write!(out, "{} ({}{dots})", self.kind(), text.trim_end_matches(['\0', '\u{fffd}']))
    }
}
