use proptest::prelude::*;
use weir_store::time::iso;

use super::*;
use crate::Format;

/// 2027-01-15.
const NOW: i64 = 1_800_000_000 * SECOND;

fn build_reading(time_format: Option<&str>) -> Reading {
    Reading { time_format: time_format.map(Into::into), ..Reading::plain(Format::Csv, chrono_tz::America::Chicago) }
}

fn parse_to_iso(text: &str, time_format: Option<&str>) -> Result<String, TimeError> {
    parse_timestamp(text.as_bytes(), &build_reading(time_format), NOW).map(|timestamp| iso(timestamp.micros))
}

/// The message for `text`, and `reading` with each option that the message suggests.
fn apply_remedies(text: &str, reading: &Reading) -> (String, Vec<Reading>) {
    let Err(error) = parse_timestamp(text.as_bytes(), reading, NOW) else { return Default::default() };
    let message = describe_error(error, text.as_bytes(), reading, true, NOW);
    let mut corrected = Vec::new();
    for clause in message.split("; ") {
        corrected.extend(clause.split('"').skip(1).step_by(2).map(|value| match clause.contains("set precision") {
            true => Reading { precision: Some(value.parse().unwrap()), ..reading.clone() },
            false => Reading { time_format: Some(value.into()), ..reading.clone() },
        }));
    }
    (message, corrected)
}

#[test]
fn spellings_of_one_instant() {
    for text in [
        "2017-03-21T18:05:00Z",
        "2017-03-21T13:05:00-05:00",
        "2017-03-21 20:05:00.000000000+0200",
        "2017-03-21 23:35:00 +05:30",
        "2017-03-21 18:05:00 UTC",
        "2017-03-21 13:05",
        "2017/3/21 1:05:00 PM",
        "20170321T180500Z",
        "1490119500",
        "1490119500000",
        "1490119500000000",
        "1490119500000000000",
        "1490119500.0",
        "1.4901195e12",
    ] {
        assert_eq!(parse_to_iso(text, None).as_deref(), Ok("2017-03-21T18:05:00Z"), "{text}");
    }
    assert_eq!(parse_to_iso("1490119500.25", None).unwrap(), "2017-03-21T18:05:00.250Z");
    assert_eq!(parse_to_iso("2017-03-21", None).unwrap(), "2017-03-21T05:00:00Z");
    assert_eq!(parse_to_iso("02/10/2012 9:00", Some("%d/%m/%Y %H:%M")).unwrap(), "2012-10-02T14:00:00Z");
    assert_eq!(parse_to_iso("04/07/16 01", Some("%d/%m/%y %H")).unwrap(), "2016-07-04T06:00:00Z");
}

#[test]
fn ambiguous_and_malformed_values_are_errors() {
    use TimeError::*;
    for (expected, texts) in [
        (EarlyEpoch, "0|1|08.37|-5|631151999|130000000000"),
        (SpreadsheetSerial, "42815|42815.333"),
        (CompactDate, "170321|20170321|2017032108|2603210800|0703210800|201703210800|170321080000|990321080000"),
        (CompactDate, "001205041230|20170321080000|20170321080000.5|20170321080000123|2.0170321080e13|2017080080000"),
        (Unrecognized, "02/10/2012 9:00|1.49012E+12|2017-02-30|2017-03-21 13:05 CDT|2017-03-21T25:00|9e999|soon"),
    ] {
        for text in texts.split('|') {
            assert_eq!(parse_to_iso(text, None), Err(expected), "{text}");
        }
    }
    assert_eq!(parse_to_iso("631152000", None).unwrap(), "1990-01-01T00:00:00Z");
    assert_eq!(parse_to_iso("-1.5", Some("%s")).unwrap(), "1969-12-31T23:59:58.500Z");
}

#[test]
fn a_year_under_100_never_matches_a_four_digit_year() {
    for (text, format) in [
        ("14/05/26 08:00", "%d/%m/%Y %H:%M"),
        ("26-05-14", "%F"),
        ("0026-05-14", "%Y-%m-%d"),
        ("26-05-14T08:00:00+02:00", "%+"),
        ("26-W20-4", "%G-W%V-%u"),
    ] {
        assert_eq!(parse_to_iso(text, Some(format)), Err(TimeError::ShortYear), "{text}");
    }
    assert_eq!(parse_to_iso("140511", Some("%Y%m%d")), Err(TimeError::FormatMismatch));
    assert!(parse_to_iso("18810511", Some("%Y%m%d")).unwrap().starts_with("1881-05-11"));
    let (message, _) = apply_remedies("03/05/26 08:00", &build_reading(Some("%m/%d/%Y %H:%M")));
    assert!(message.ends_with("to \"%m/%d/%y %H:%M\""), "{message}");
}

#[test]
fn a_date_is_its_first_instant_where_clocks_change_at_midnight() {
    for (zone, date, expected, midnight_error) in [
        (chrono_tz::America::Havana, "2024-11-03", "2024-11-03T04:00:00Z", TimeError::RepeatedLocalTime),
        (chrono_tz::America::Santiago, "2024-09-08", "2024-09-08T04:00:00Z", TimeError::SkippedLocalTime),
    ] {
        for time_format in [None, Some("%Y-%m-%d".into())] {
            let reading = Reading { time_format, ..Reading::plain(Format::Csv, zone) };
            assert_eq!(parse_unambiguous_time(date.as_bytes(), &reading).map(iso).unwrap(), expected);
            assert_eq!(parse_unambiguous_time(format!("{date}T00:00").as_bytes(), &reading), Err(midnight_error));
        }
    }
}

const FORMATS: [&str; 20] = [
    "%d/%m/%Y %H:%M",
    "%d/%m/%y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%-m/%-d/%Y %-I:%M%P",
    "%d.%m.%Y, %H.%M.%S",
    "%d-%m-%y %H:%M:%S%.3f",
    "%y-%m-%dT%H:%M:%S",
    "%d-%b-%Y %H:%M",
    "%B %d, %Y %H:%M",
    "%d/%b/%Y:%H:%M:%S %z",
    "%d/%m/%Y %H%M",
    "%y%m%d",
    "%Y%m%d",
    "%Y%m%d%H%M",
    "%y%m%d%H%M%S",
    "%Y%m%d%H%M%S",
    "%Y%m%d%H%M%S%.3f",
    "%Y%m%d%H%M%S%3f",
    "%Y%m%d%H%M%S%6f",
    "%Y%j%H%M",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_suggested_option_parses_the_value(
        text in prop_oneof![
            "-?[0-9]{1,21}([.,][0-9]{1,4})?",
            "[0-9]{1,4}[-/.][01]?[0-9][-/.][0-9]{1,4}([ T][0-2]?[0-9](:[0-6][0-9]){0,2}( ?(PM|CET|Z|\\+0100))?)?",
        ],
        time_format in prop::option::of(prop::sample::select(&FORMATS[..])),
        precision in prop::option::weighted(0.2, prop::sample::select(vec![Precision::Auto, Precision::Hours])),
    ) {
        let (message, corrected) = apply_remedies(&text, &Reading { precision, ..build_reading(time_format) });
        for reading in corrected {
            prop_assert!(parse_timestamp(text.as_bytes(), &reading, NOW).is_ok(), "{message}");
        }
    }

    #[test]
    fn one_suggested_option_gives_the_written_time(
        seconds in 631_152_000..NOW / SECOND,
        format in prop::sample::select(&FORMATS[..]),
    ) {
        let text = utc(seconds * SECOND).format(format).to_string();
        let (message, corrected) = apply_remedies(&text, &Reading::plain(Format::Csv, Tz::UTC));
        let times: Vec<_> = corrected.iter().map(|it| parse_timestamp(text.as_bytes(), it, NOW).unwrap().micros).collect();
        prop_assert!(times.iter().any(|&time| utc(time).format(format).to_string() == text), "{text}: {message}");
    }

    /// The digits are also a valid `YYMMDDhhmm` or `YYYYMMDDhh`.
    #[test]
    fn an_epoch_of_the_present_is_accepted(
        digits in "(1[0-9]|2[0-5]|19[0-9]{2}|20[0-9]{2})0[1-9]1[0-9]1[0-9]{3}",
        suffix in prop::sample::select(vec!["", ".0", "000", "000000", "000000000"]),
    ) {
        let now = digits[..10].parse::<i64>().unwrap() * SECOND;
        let text = format!("{}{suffix}", &digits[..10]);
        prop_assert_eq!(parse_timestamp(text.as_bytes(), &build_reading(None), now).map(|it| it.micros), Ok(now));
    }
}
