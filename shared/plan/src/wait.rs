//! The `duration` and `until` inputs of a WAIT task.

use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit};
use serde_json::Value;

use crate::Millis;

/// Abbreviations map to zones, not offsets: people write PST in summer too, and mean local time.
const ABBREVIATIONS: [(&[&str], &str); 16] = [
    (&["EST", "EDT"], "America/New_York"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["MST", "MDT"], "America/Denver"),
    (&["PST", "PDT"], "America/Los_Angeles"),
    (&["CET", "CEST"], "Europe/Paris"),
    (&["EET", "EEST"], "Europe/Athens"),
    (&["BST"], "Europe/London"),
    (&["BRT"], "America/Sao_Paulo"),
    (&["JST"], "Asia/Tokyo"),
    (&["KST"], "Asia/Seoul"),
    (&["HKT"], "Asia/Hong_Kong"),
    (&["SGT"], "Asia/Singapore"),
    // Queensland has AEST all year.
    (&["AEST"], "Australia/Brisbane"),
    (&["AEDT"], "Australia/Sydney"),
    (&["NZST", "NZDT"], "Pacific/Auckland"),
    (&["UTC", "GMT", "Z"], "UTC"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFor {
    Update,
    Span(Millis),
    Time(Millis),
}

impl WaitFor {
    /// For a flow's `wait` step, where a bare number is seconds, and which never waits for an update.
    pub fn read_step(duration: &Value, until: &Value) -> Result<Self, String> {
        let seconds = duration.as_f64().or_else(|| duration.as_str()?.trim().parse().ok());
        let duration = seconds.map_or_else(|| duration.clone(), |it| format!("{it}s").into());
        match Self::read(&duration, until)? {
            Self::Update => Err("the time to wait is empty: check what it refers to".to_owned()),
            timed => Ok(timed),
        }
    }

    pub fn read(duration: &Value, until: &Value) -> Result<Self, String> {
        let given = |value: &Value| match value {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        };
        match (given(duration), given(until)) {
            (None, None) => Ok(Self::Update),
            (Some(_), Some(_)) => Err("give either `duration` or `until`, not both".to_owned()),
            (Some(text), None) => span(&text).map(Self::Span).ok_or_else(|| {
                format!("the duration \"{text}\" is unreadable: write it like \"30 seconds\" or \"1d 2h\"")
            }),
            (None, Some(text)) => time(&text).map(Self::Time).ok_or_else(|| {
                format!(
                    "the time \"{text}\" is unreadable: write it like \"2030-01-31\", \
                     \"2030-01-31 09:00 GMT+04:00\" or \"2030-01-31T09:00:00Z\""
                )
            }),
        }
    }
}

/// As in `30s` or `1d 12h`.
pub fn span(text: &str) -> Option<Millis> {
    let span: Span = text.to_lowercase().parse().ok()?;
    let millis = span.total((Unit::Millisecond, SpanRelativeTo::days_are_24_hours())).ok()?;
    (millis >= 0.0).then_some(millis as Millis)
}

fn time(text: &str) -> Option<Millis> {
    let moment = text.parse::<Timestamp>().ok().or_else(|| {
        let zoned = text.rsplit_once(' ').and_then(|(clock, name)| Some((clock, zone(name)?)));
        let (clock, zone) = zoned.unwrap_or((text, TimeZone::UTC));
        zone.to_timestamp(clock.trim().parse::<DateTime>().ok()?).ok()
    })?;
    Some(moment.as_millisecond().try_into().unwrap_or(0))
}

fn zone(written: &str) -> Option<TimeZone> {
    let place = ABBREVIATIONS
        .iter()
        .find(|(names, _)| names.contains(&written.to_uppercase().as_str()))
        .map(|known| known.1);
    let offset = || ["GMT", "UTC"].iter().find_map(|prefix| written.strip_prefix(prefix));
    DateTimeParser::new().parse_time_zone(place.or_else(offset).unwrap_or(written)).ok()
}
