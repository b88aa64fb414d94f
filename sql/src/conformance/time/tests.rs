//! Property tests and seeded fuzzing of the parsers. The comparison with PostgreSQL is in `tests/reference/postgres`.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_store::time::{DAY, HOUR, MINUTE};

use super::interval::Interval;
use super::literal::{TimestampLiteral, format_timestamp, parse_time_of_day};
use super::parse::parse_timestamp;
use super::pattern::parse_pattern;
use super::zone::{Zone, ZoneConverter};

const ZONES: [&str; 5] = ["Europe/Berlin", "America/Chicago", "Australia/Lord_Howe", "America/Sao_Paulo", "UTC+3"];
const TIME_FRAGMENTS: &str = r#"([0-9]{1,10}|[-+:./ ,TPZ@<>"\\äß]|2026-05-04|day|mon|h|ago|pm|UTC|May){0,12}"#;
const PATTERN_FRAGMENTS: &str =
    r#"(YYYY|YY|MM|DD|DDD|HH24|HH|MI|SS|MS|US|FF3|TZH|TZM|Mon|Day|AM|FM|th|[-: "\\ä0]){0,10}"#;

proptest! {
    #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn parsers_do_not_panic(text in TIME_FRAGMENTS, pattern in PATTERN_FRAGMENTS) {
        let _ = (Interval::parse(&text), parse_time_of_day(&text), Zone::parse(&text), Zone::parse_setting(&text));
        let literals = [TimestampLiteral::parse(&text), parse_pattern(&pattern).and_then(|it| parse_timestamp(&text, &it))];
        for literal in literals.into_iter().flatten() {
            prop_assert!((0..=DAY).contains(&literal.time_of_day));
        }
    }

    #[test]
    fn an_interval_is_parsed_from_its_text(months in -500..500, days in -500..500, microseconds in -99 * DAY..99 * DAY) {
        let interval = Interval { months, days, microseconds };
        prop_assert_eq!(Interval::parse(&interval.to_string()).unwrap(), interval);
    }

    #[test]
    fn a_timestamp_is_parsed_from_its_text(local in -700_000 * DAY..2_900_000 * DAY, minutes in -900i64..900) {
        let literal = TimestampLiteral::parse(&format_timestamp(local, Some(minutes * MINUTE)).unwrap()).unwrap();
        prop_assert_eq!((literal.get_local_time(), literal.zone), (local, Some(Zone::Fixed(minutes * MINUTE))));
    }

    #[test]
    fn the_offset_cache_changes_no_result(zone in 0..ZONES.len(), start in 0..20_000i64, hours in prop::collection::vec(0..200i64, 8)) {
        let zone = Zone::parse(ZONES[zone]).unwrap();
        prop_assert_eq!(Zone::parse_setting(&zone.to_string()).unwrap(), zone);
        let mut cached = ZoneConverter::new(zone);
        for instant in hours.into_iter().map(|hour| start * DAY + hour * HOUR) {
            let local = cached.convert_to_local(instant);
            prop_assert_eq!(local, ZoneConverter::new(zone).convert_to_local(instant));
            let resolved = cached.convert_to_instant(local);
            prop_assert!(resolved == instant || (resolved > instant && cached.convert_to_unique_instant(local).is_err()));
        }
    }
}
