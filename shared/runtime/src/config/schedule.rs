//! A cron expression in a time zone, and its ticks.

use convoke_engine::Millis;
use convoke_engine::Namespace;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::triggers::{Trigger, as_json};

/// A tick that is older than this was missed. On AWS, one is seen up to a minute late.
const LATE: Millis = 150_000;
const USUAL_CATCH_UP: u8 = 10;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    workflow: String,
    #[serde(default)]
    namespace: Namespace,
    #[serde(deserialize_with = "cron")]
    cron: Cron,
    #[serde(default, deserialize_with = "timezone")]
    timezone: Option<TimeZone>,
    #[serde(default, deserialize_with = "as_json")]
    pub input: Map<String, Value>,
    /// How many of the latest missed ticks still start a run.
    catch_up: Option<u8>,
}

fn cron<'de, D: Deserializer<'de>>(from: D) -> Result<Cron, D::Error> {
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed);
    let parser = parser.sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cure = "write minute, hour, day, month and weekday, as in \"30 9 * * MON-FRI\"";
    let cron = parser.parse(&String::deserialize(from)?);
    let cron = cron.map_err(|why| D::Error::custom(format!("{why}\n{cure}")))?;
    let long_ago = ZonedDateTime::new(Timestamp::UNIX_EPOCH, TimeZone::UTC);
    match cron.find_next_occurrence(&long_ago, false) {
        Ok(_) => Ok(cron),
        Err(_) => Err(D::Error::custom(format!("no date ever matches it: {cure}"))),
    }
}

fn timezone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeZone>, D::Error> {
    let refuse =
        |_| D::Error::custom("no such time zone: give an IANA name, such as Europe/Lisbon");
    TimeZone::get(String::deserialize(from)?.trim()).map(Some).map_err(refuse)
}

impl Schedule {
    pub fn trigger<'a>(&'a self, name: &'a str) -> Trigger<'a> {
        Trigger::new("schedules", name, &self.workflow, &self.namespace)
    }

    /// All that decides when it ticks.
    pub fn timing(&self) -> String {
        let zone = self.timezone.as_ref().and_then(TimeZone::iana_name);
        format!("{} in {}", self.cron.as_str(), zone.unwrap_or("UTC"))
    }

    pub fn next_after(&self, at: Millis) -> Option<Millis> {
        self.cron.iter_after(self.zoned(at)?).find_map(|tick| millis(&tick))
    }

    /// The ticks after `through` and up to `now` that are to start runs, oldest first, and whether
    /// any older ticks are skipped.
    pub fn due(&self, through: Millis, now: Millis) -> (Vec<Millis>, bool) {
        let earlier = self.zoned(now + 1000).into_iter().flat_map(|at| self.cron.iter_before(at));
        let ticks = earlier.filter_map(|tick| millis(&tick)).filter(|&tick| tick <= now);
        let mut ticks = ticks.take_while(|&tick| tick > through).peekable();
        let mut due =
            Vec::from_iter(std::iter::from_fn(|| ticks.next_if(|tick| tick + LATE > now)));
        due.extend(ticks.by_ref().take(self.catch_up.unwrap_or(USUAL_CATCH_UP).into()));
        due.reverse();
        (due, ticks.next().is_some())
    }

    /// In RFC 3339, with the zone's offset.
    pub fn label(&self, tick: Millis) -> String {
        self.zoned(tick)
            .map(|at| at.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string())
            .unwrap_or_default()
    }

    /// To the second.
    fn zoned(&self, at: Millis) -> Option<ZonedDateTime> {
        let time = Timestamp::from_second((at / 1000).try_into().ok()?).ok()?;
        Some(ZonedDateTime::new(time, self.timezone.clone().unwrap_or(TimeZone::UTC)))
    }
}

fn millis(tick: &ZonedDateTime) -> Option<Millis> {
    tick.timestamp().as_millisecond().try_into().ok()
}
