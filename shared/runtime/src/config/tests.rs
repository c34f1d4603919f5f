//! The end-to-end tests in tests/backends and tests/cli cover starting runs.

use convoke_engine::Millis;
use jiff::Timestamp;
use serde_json::json;

use super::Config;
use super::schedule::Schedule;

fn schedule(keys: &str) -> Schedule {
    let config = Config::parse(&format!("[schedules.it]\nworkflow = 'w'\n{keys}")).unwrap();
    config.schedules["it"].clone()
}

fn at(time: &str) -> Millis {
    time.parse::<Timestamp>().unwrap().as_millisecond() as Millis
}

fn due(schedule: &Schedule, through: &str, now: &str) -> Vec<String> {
    schedule.due(at(through), at(now)).0.into_iter().map(|tick| schedule.label(tick)).collect()
}

#[test]
fn a_daily_tick_comes_once_on_the_days_when_the_clocks_change() {
    let nightly = schedule("cron = '30 2 * * *'\ntimezone = 'Europe/Berlin'");
    assert_eq!(
        due(&nightly, "2026-03-28T00:00Z", "2026-03-30T12:00Z"),
        ["2026-03-28T02:30:00+01:00", "2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"]
    );
    assert_eq!(
        due(&nightly, "2026-10-24T12:00Z", "2026-10-26T12:00Z"),
        ["2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"]
    );
}

#[test]
fn looking_often_finds_the_same_ticks_as_looking_forward_does() {
    for cron in ["30 2 * * *", "0 * * * *", "*/20 2 * * *", "15 1,2,3 * * *"] {
        for night in ["2026-03-28T22:00Z", "2026-10-24T22:00Z"] {
            let it = schedule(&format!("cron = '{cron}'\ntimezone = 'Europe/Berlin'"));
            let (from, until) = (at(night), at(night) + 6 * 3_600_000);
            let forward = std::iter::successors(it.next_after(from), |&tick| it.next_after(tick));
            let mut seen = Vec::new();
            for now in (from..=until).step_by(60_000) {
                seen.extend(it.due(seen.last().copied().unwrap_or(from), now).0);
            }
            assert_eq!(seen, Vec::from_iter(forward.take_while(|&tick| tick <= until)), "{cron}");
        }
    }
}

#[test]
fn only_the_latest_missed_ticks_are_made_up_for() {
    let (through, now) = ("2020-01-01T00:00Z", "2026-06-01T12:01Z");
    let hourly = |count| schedule(&format!("cron = '@hourly'\ncatch_up = {count}"));
    assert_eq!(due(&hourly(0), through, now), ["2026-06-01T12:00:00+00:00"]);
    assert_eq!(due(&hourly(2), through, now)[0], "2026-06-01T10:00:00+00:00");
    assert_eq!(hourly(0).due(at(through), at("2026-06-01T12:30Z")), (vec![], true));
}

#[test]
fn a_date_in_an_input_is_text() {
    let it = schedule("cron = '@daily'\ninput = { days = [2026-01-02], n = 1 }");
    assert_eq!(json!(it.input), json!({ "days": ["2026-01-02"], "n": 1 }));
}

#[test]
fn a_bad_trigger_is_refused_with_its_place_and_cure() {
    for (written, cause) in [
        ("[schedules.a]\nworkflow = 'w'\ncron = '61 * * * *'", "minute, hour, day"),
        ("[schedules.a]\nworkflow = 'w'\ncron = '0 0 30 2 *'", "no date ever matches"),
        ("[schedules.a]\nworkflow = 'w'\ncron = '@daily'\ntimezone = 'PST'", "IANA"),
        ("[schedules.a]\nworkflow = 'w'", "missing field `cron`"),
        ("[webhooks.a_b]\nworkflow = 'w'", "[webhooks.a_b]: a name is"),
        ("[webhooks.a]\nworkflow = 'w'\nsignature = 'none'", "`standard`, `github`, `stripe`"),
        ("[events.a]\nworkflow = 'w'\nnamespace = 'A'", "3 | namespace = 'A'"),
        ("[notify.a]\nsigned = true", "[notify.a]: give either"),
        ("[notify.a]\nurl = 'example.com'", "http or https"),
        ("[notify.a]\nevent_bus = 'b'\nstatuses = ['RUNNING']", "may hold only"),
    ] {
        let why = Config::parse(written).unwrap_err();
        assert!(why.contains(cause), "{why}");
    }
}

#[test]
fn a_match_goes_into_tables_and_lists() {
    let written =
        "[events.a]\nworkflow = 'w'\nmatch = { kind = ['x', 'y'], pr.labels.name = 'go' }";
    let pattern = Config::parse(written).unwrap().events["a"].pattern.clone();
    let event = |kind, name| json!({ "kind": kind, "pr": { "labels": [{ "name": "a" }, { "name": name }] } });
    assert!(pattern.admits(&event("y", "go")));
    assert!(![event("z", "go"), event("x", "b"), json!({})].iter().any(|it| pattern.admits(it)));
}
