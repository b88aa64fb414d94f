use chrono::{DateTime, TimeZone};
use chrono_tz::Tz;
use proptest::prelude::*;
use weir_store::time::{HOUR, MINUTE, SECOND, utc};
use weir_store::times;

use super::*;
use crate::{Decoder, Format, Framing, Reading};

const BERLIN: Tz = chrono_tz::Europe::Berlin;
/// Zones, each with an instant at which its clocks go back: by an hour, by 30 minutes, by two hours, and at midnight.
const TRANSITIONS: [(Tz, &str); 5] = [
    (BERLIN, "2024-10-27T01:00:00Z"),
    (chrono_tz::Australia::Lord_Howe, "2024-04-06T15:00:00Z"),
    (chrono_tz::Antarctica::Troll, "2024-10-27T01:00:00Z"),
    (chrono_tz::America::Santiago, "2024-04-07T03:00:00Z"),
    (chrono_tz::America::Havana, "2024-11-03T05:00:00Z"),
];

fn parse_instant(text: &str) -> i64 {
    DateTime::parse_from_rfc3339(text).unwrap().timestamp_micros()
}

fn build_decoder(zone: Tz, framing: Framing) -> Decoder {
    let config = "columns = ['id text', 'time timestamp', 'value bigint']\nkey = 'id'\ntime = 'time'";
    let stream = Stream::new("readings", toml::from_str(config).unwrap()).unwrap();
    Decoder::new(Plan::new(stream.into(), Reading::plain(Format::Csv, zone), false, None).unwrap(), framing)
}

/// Each row's key, time and value.
fn list_rows(decoded: &Decoded) -> Vec<(String, i64, String)> {
    let format_cell = |column: usize, row: usize| array_value_to_string(decoded.rows.column(column), row).unwrap();
    times(&decoded.rows, 1)
        .iter()
        .enumerate()
        .map(|(row, &time)| (format_cell(0, row), time, format_cell(2, row)))
        .collect()
}

/// Converts rows such as `02:30`, `b@02:30` or `02:30=7` to CSV lines of Berlin's night of 2024-10-27. The default key
/// is `a`, and the default value the row's index.
fn build_lines(rows: &str) -> Vec<String> {
    let build_line = |(index, row): (usize, &str)| {
        let (key, rest) = row.split_once('@').unwrap_or(("a", row));
        let (clock, value) =
            rest.split_once('=').map_or((rest, index.to_string()), |(clock, value)| (clock, value.into()));
        format!("{key},2024-10-27 {clock},{value}\n")
    };
    rows.split(' ').enumerate().map(build_line).collect()
}

/// For each of `lines` that is in the repeated hour: `1` or `2` for its pass, `B` if equal lines are in both, or `x` if
/// it is rejected.
fn describe_passes(lines: &[String], batches: &[Decoded]) -> String {
    let rows: Vec<_> = batches.iter().flat_map(list_rows).collect();
    let rejects: Vec<&Reject> = batches.iter().flat_map(|decoded| &decoded.rejects).collect();
    assert_eq!(rows.len() + rejects.len(), lines.len());
    let describe_line = |line: &String| {
        let [key, local, value] = line.trim().split(',').collect::<Vec<_>>()[..] else { unreachable!() };
        let local = if local.len() == 16 { format!("{local}:00") } else { local.into() };
        let is_stored = |offset: &str| {
            rows.contains(&(key.into(), parse_instant(&format!("{}{offset}", local.replace(' ', "T"))), value.into()))
        };
        let is_rejected = rejects.iter().any(|it| it.bytes == line.trim().as_bytes() && it.reason.contains("repeated"));
        match (is_stored("+02:00"), is_stored("+01:00")) {
            (true, true) => 'B',
            (true, false) => '1',
            (false, true) => '2',
            (false, false) => {
                if is_rejected {
                    'x'
                } else {
                    '?'
                }
            }
        }
    };
    lines.iter().filter(|line| line.contains(" 02:")).map(describe_line).collect()
}

/// Decodes `lines` as a file, `chunk_size` lines at a time.
fn decode_file(zone: Tz, lines: &[String], chunk_size: usize, now: i64) -> Vec<Decoded> {
    let mut decoder = build_decoder(zone, Framing::File);
    let mut batches = Vec::new();
    for chunk in lines.chunks(chunk_size) {
        decoder.feed(chunk.concat().as_bytes(), true, now);
        batches.push(decoder.take_partial().unwrap());
    }
    batches.push(decoder.take().unwrap());
    batches
}

#[test]
fn a_file_is_resolved_by_its_order_or_rejected() {
    for (name, rows, expected) in [
        ("oldest first", "01:30 02:00 02:30 02:00 02:30 03:00", "1122"),
        ("newest first", "03:00 02:30 02:00 02:30 02:00 01:30", "2211"),
        ("no other rows", "02:00 02:30 02:00 02:30", "1122"),
        ("no other rows, unknown direction", "02:40 02:10", "xx"),
        ("a gap in each pass", "01:50 02:00 02:10 02:00 02:10 03:00", "1122"),
        ("sorted by key", "01:20 02:40 02:10 03:30 b@01:00 b@02:50 b@02:20", "1212"),
        ("duplicate rows", "01:30 02:00=1 02:00=1 02:30 02:00=2 02:00=2 02:30 03:00", "111222"),
        ("a duplicate block", "01:00=0 02:40=1 02:10=2 03:00=3 01:00=0 02:40=1 02:10=2 03:00=3", "1212"),
        ("hourly", "01:00 02:00 02:00 03:00", "12"),
        ("hourly, newest first", "03:00 02:00 02:00 01:00", "21"),
        ("hourly with equal values", "01:00=0 02:00=0 02:00=0 03:00=0", "BB"),
        ("hourly with jitter", "01:00:02 02:00:01 02:00:03 03:00:02", "12"),
        ("hourly with two rows each", "01:00 01:00 02:00 02:00 02:00 02:00 03:00", "1122"),
        ("hourly with one pass, and every row twice", "01:00=0 01:00=0 02:00=0 02:00=0 03:00=0", "xx"),
        ("a duplicate that is not hourly", "01:40 02:17=1 02:17=1 03:05", "xx"),
        ("sorted by local time", "01:30 02:00 02:00 02:30 02:30 03:00", "xxxx"),
        ("sorted by local time, dense", "01:55 02:00 02:12 02:24 02:36 02:48 02:57 03:00 b@01:58 b@02:05", "xxxxxxx"),
        ("sorted by local time, truncated", "01:50 02:00=0 02:00=0 02:10=0 02:10=0", "xxxx"),
        ("one pass is missing", "01:30 02:00 02:30 03:00", "xx"),
        ("a single row", "02:30", "x"),
        ("shuffled", "01:00 02:40 02:10 03:00 02:30 01:30 02:00 02:50", "xxxxx"),
        ("ends in the first pass", "01:30 02:00 02:30", "11"),
        ("starts in the second pass", "02:41 02:52 03:01", "22"),
        ("jitter in one pass", "01:59 02:03:02 02:03:00 02:08", "111"),
        ("other keys show the pass", "01:55 b@02:10 c@02:25 d@02:40 e@02:55 f@02:10 g@02:20", "111122"),
    ] {
        let lines = build_lines(rows);
        for chunk_size in [1, 3, 100] {
            // An import ignores the clock, even during the second pass.
            let batches = decode_file(BERLIN, &lines, chunk_size, parse_instant("2024-10-27T01:35:00Z"));
            assert_eq!(describe_passes(&lines, &batches), expected, "{name}");
        }
    }
}

#[test]
fn a_live_source_is_resolved_by_the_clock() {
    for (name, messages, expected) in [
        ("on time", &[("00:10", "02:10"), ("01:15", "02:15")][..], "12"),
        ("delayed across the transition", &[("01:05", "02:58 02:04")], "12"),
        ("a fast clock", &[("00:55", "02:59 02:02")], "12"),
        ("out of order", &[("01:13", "02:12 02:10 02:13")], "222"),
        ("a poll that repeats the last hours", &[("01:05", "01:30 02:00 02:30 02:00")], "112"),
        ("the same, newest first", &[("01:05", "02:00 02:30 02:00 01:30")], "211"),
        ("a poll that may lack its newest row", &[("01:05", "01:00 02:00")], "x"),
        ("an upload at the end of the first pass", &[("00:56", "02:00 02:10 02:20 02:30 02:40 02:50")], "111111"),
        ("an upload after each pass", &[("01:00", "02:00 02:20 02:40"), ("02:00", "02:00 02:20 02:40")], "111222"),
        (
            "a poll that keeps showing one row",
            &[("00:15", "02:10=7"), ("00:45", "02:10=7"), ("01:15", "02:10=7"), ("01:50", "02:10=7")],
            "1111",
        ),
        ("equal hourly readings", &[("00:10", "02:10=7"), ("01:10", "02:10=7")], "BB"),
        ("two swapped rows in a backlog", &[("05:00", "01:50 01:55 02:00 02:05 02:15 02:10 02:20 02:25")], "111111"),
        ("too late for the clock", &[("05:00", "02:30")], "x"),
        (
            "a backlog in several messages",
            &[("05:00", "01:55 02:10"), ("05:00", "02:25 02:40 02:55"), ("05:01", "02:10")],
            "11112",
        ),
    ] {
        let mut decoder = build_decoder(BERLIN, Framing::Lines);
        let lines = build_lines(&messages.iter().map(|(_, rows)| *rows).collect::<Vec<_>>().join(" "));
        let mut remaining = lines.iter().cloned();
        let mut batches = Vec::new();
        for (arrival, rows) in messages {
            let message: String = remaining.by_ref().take(rows.split(' ').count()).collect();
            decoder.feed(message.as_bytes(), false, parse_instant(&format!("2024-10-27T{arrival}:00Z")));
            batches.push(decoder.take().unwrap());
        }
        assert_eq!(describe_passes(&lines, &batches), expected, "{name}");
    }
}

#[test]
fn an_unresolved_time_that_is_not_the_event_time_is_null() {
    let config = "columns = ['id text', 'time timestamp', 'boot timestamp']\nkey = 'id'\ntime = 'time'";
    let stream = Stream::new("readings", toml::from_str(config).unwrap()).unwrap();
    let plan = Plan::new(stream.into(), Reading::plain(Format::Csv, BERLIN), false, None).unwrap();
    let mut decoder = Decoder::new(plan, Framing::Lines);
    let lines = "a,2024-12-01 08:00,2024-10-27 02:30\nb,2024-12-01 08:00,2024-03-31 02:30\n";
    decoder.feed(lines.as_bytes(), false, parse_instant("2024-12-01T07:00:00Z"));
    let Decoded { rows, rejects, .. } = decoder.take().unwrap();
    assert_eq!((rows.num_rows(), rows.column(2).null_count(), rejects.len()), (2, 2, 0));
}

#[test]
fn a_skipped_local_time_is_rejected() {
    let lines = ["01:59", "02:30", "03:30"].map(|clock| format!("a,2024-03-31 {clock},1\n"));
    let decoded = &decode_file(BERLIN, &lines, 3, parse_instant("2025-01-01T00:00:00Z"))[0];
    assert_eq!(times(&decoded.rows, 1), ["2024-03-31T00:59:00Z", "2024-03-31T01:30:00Z"].map(parse_instant));
    assert!(decoded.rejects[0].reason.contains("does not exist"), "{:?}", decoded.rejects);
}

#[test]
fn rows_that_differ_only_in_nanoseconds_are_rejected_and_true_duplicates_are_not() {
    let mut decoder = build_decoder(Tz::UTC, Framing::Lines);
    for (message, expected_rows, expected_rejects) in [
        ("a,2023-11-13T00:00:00Z,1\na,1699833600000000001,1\n", 1, "a,1699833600000000001,1"),
        ("a,1699833600000000000,1\nb,1699833600000000001,1\na,1699833600000000002,2\n", 3, ""),
        ("b,2023-11-13 00:00:00.000000001,1\nb,1699833600.000000003,1\n", 1, "b,1699833600.000000003,1"),
    ] {
        decoder.feed(message.as_bytes(), false, 1_700_000_000 * SECOND);
        let Decoded { rows, rejects, .. } = decoder.take().unwrap();
        let payloads: Vec<u8> = rejects.iter().flat_map(|reject| reject.bytes.clone()).collect();
        assert_eq!((rows.num_rows(), &*String::from_utf8_lossy(&payloads)), (expected_rows, expected_rejects));
        assert!(rejects.iter().all(|reject| reject.reason.contains("microsecond precision")));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// All values are equal, so that nothing but the order tells the passes apart.
    #[test]
    fn regular_series_give_their_true_instants(
        (zone, transition) in prop::sample::select(&TRANSITIONS[..]),
        keys in prop::collection::vec((prop::sample::select(vec![1, 5, 10, 15, 30]), 0..1800i64), 1..4),
        is_sorted_by_key: bool,
        is_newest_first: bool,
        chunk_size in 1..300usize,
    ) {
        let transition = parse_instant(transition);
        let mut expected = Vec::new();
        for (key, (step_minutes, phase_seconds)) in keys.into_iter().enumerate() {
            let range = transition - 5 * HOUR + phase_seconds * SECOND..transition + 5 * HOUR;
            expected.extend(range.step_by((step_minutes * MINUTE) as usize).map(|time| (key.to_string(), time, "0".to_string())));
        }
        let mut input = expected.clone();
        if !is_sorted_by_key {
            input.sort_by_key(|row| row.1);
        }
        if is_newest_first {
            input.reverse();
        }
        let to_local = |time: i64| zone.from_utc_datetime(&utc(time).naive_utc()).naive_local();
        let lines: Vec<String> = input.iter().map(|(key, time, _)| format!("{key},{},0\n", to_local(*time))).collect();
        let mut rows: Vec<_> = decode_file(zone, &lines, chunk_size, transition).iter().flat_map(list_rows).collect();
        rows.sort();
        prop_assert_eq!(rows, expected);
    }
}
