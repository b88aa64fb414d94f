//! Timers under a simulated wall clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Float64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use serde_json::{Value, json};
use weir_speed::Undelivered;
use weir_sql::Language;
use weir_store::time::SECOND;
use weir_store::{TableKind, TableSpec, schema, time_array, time_type};

use super::{Arrival, Rule, Watch, WatchState};
use crate::alerts::Book;

/// The origin of all times in these tests, in seconds since the epoch.
const ORIGIN: i64 = 1_700_000_000;
/// A wall-clock time at which the rows of the tests are a backlog.
const NEXT_DAY: i64 = 86_400;
const LOW: f64 = 5.0;
const NORMAL: f64 = 50.0;

/// A key, a time in seconds after `ORIGIN`, and a value. NaN is null.
type Row = (&'static str, i64, f64);

struct Harness {
    table: TableSpec,
    watch: Watch,
    book: Book,
}

fn to_micros(seconds: i64) -> i64 {
    (ORIGIN + seconds) * SECOND
}

impl Harness {
    /// Creates the rule `value < 20` for 5 minutes, with `settings` added, at the wall-clock time `now`.
    fn new(mut settings: Value, now: i64) -> Self {
        let fields = [("tag", DataType::Utf8), ("time", time_type()), ("value", DataType::Float64)];
        let table = TableSpec { key: vec![0], ..TableSpec::new("tags", TableKind::Stream, schema(fields), Some(1)) };
        for (key, value) in [("input", "tags"), ("when", "value < 20"), ("for", "5m")] {
            settings.as_object_mut().unwrap().entry(key).or_insert(value.into());
        }
        let language = Language::new(&BTreeMap::new(), "UTC".parse().unwrap()).unwrap();
        let config = serde_json::from_value(settings).unwrap();
        let rule = Rule::new("low", &config, std::slice::from_ref(&table), &[], &language).unwrap();
        let mut book = Book::default();
        book.now = to_micros(now);
        let watch = Watch::new(&table, vec![Arc::new(rule)], WatchState::default(), &mut book);
        Self { table, watch, book }
    }

    /// Delivers one batch, and advances the wall clock by 50 ms.
    fn send_rows(&mut self, rows: &[Row]) {
        let tags = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0)));
        let times = time_array(Vec::from_iter(rows.iter().map(|row| to_micros(row.1))));
        let values = Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2)));
        let batch = RecordBatch::try_new(self.table.schema.clone(), vec![tags, times, values]).unwrap();
        self.watch.take(&[batch], Arrival::Fresh, self.book.now, &mut self.book).unwrap();
        self.book.now += SECOND / 20;
        self.watch.expire_live_timers(Undelivered::default, &mut self.book);
    }

    fn advance_clock(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.book.now += SECOND;
            self.watch.expire_live_timers(Undelivered::default, &mut self.book);
        }
    }

    /// Replaces the state by its stored form.
    fn round_trip_state(&mut self) {
        let state = serde_json::from_str(&serde_json::to_string(&self.watch.state).unwrap()).unwrap();
        self.watch = Watch::new(&self.table, self.watch.rules.clone(), state, &mut self.book);
    }

    /// Returns the key, start and end of each alert.
    fn list_alerts(&self) -> Vec<(&str, i64, Option<i64>)> {
        let to_seconds = |time: i64| time / SECOND - ORIGIN;
        let events = self.book.news.iter();
        let latest: BTreeMap<_, _> =
            events.map(|it| ((it.key.as_deref().unwrap(), to_seconds(it.start_time)), it.end_time)).collect();
        latest.into_iter().map(|((key, start), end)| (key, start, end.map(to_seconds))).collect()
    }
}

#[test]
fn backlog_gives_the_same_alerts_for_any_batching_and_key_order() {
    let key_a = [(0, NORMAL), (60, LOW), (120, NORMAL), (200, LOW), (300, f64::NAN), (3540, NORMAL), (3560, LOW)];
    let key_b = [(10, LOW), (310, NORMAL), (400, LOW), (1000, NORMAL), (9000, NORMAL)];
    let key_a = key_a.map(|(time, value)| ("a", time, value));
    let key_b = key_b.map(|(time, value)| ("b", time, value));
    let mut by_time = [&key_a[..], &key_b].concat();
    by_time.sort_by_key(|row| row.1);
    let interleaved = [&key_a[..2], &key_b, &key_a[2..]].concat();
    for rows in [by_time, interleaved, [&key_a[..], &key_b].concat(), [&key_b[..], &key_a].concat()] {
        for batch_size in 1..=rows.len() {
            let mut harness = Harness::new(json!({"clear_after": "1m"}), NEXT_DAY);
            for batch in rows.chunks(batch_size) {
                harness.send_rows(batch);
                harness.round_trip_state();
            }
            harness.advance_clock(11);
            assert_eq!(harness.list_alerts(), [("a", 500, None), ("b", 700, Some(1060))], "{batch_size}: {rows:?}");
        }
    }
}

#[test]
fn quiet_live_key_raises_at_its_deadline_unless_rows_are_undelivered() {
    let mut harness = Harness::new(json!({}), 0);
    harness.send_rows(&[("a", 0, LOW)]);
    harness.advance_clock(299);
    assert_eq!(harness.list_alerts(), []);
    let queued = Undelivered { has_queued_rows: true, ..Undelivered::default() };
    let unread = Undelivered { times: (to_micros(100)..to_micros(101)).into(), ..Undelivered::default() };
    for undelivered in [queued, unread] {
        harness.book.now += SECOND;
        assert!(!harness.watch.expire_live_timers(|| undelivered, &mut harness.book));
    }
    harness.advance_clock(1);
    assert_eq!(harness.list_alerts(), [("a", 300, None)]);
}

#[test]
fn key_with_a_slow_clock_is_not_timed_by_other_keys() {
    let mut harness = Harness::new(json!({}), 0);
    for (step, value) in (0..).zip([NORMAL, LOW, LOW, NORMAL, LOW]) {
        harness.send_rows(&[("accurate", 60 * step, NORMAL)]);
        harness.send_rows(&[("slow", 60 * step - 3600, value)]);
        harness.advance_clock(60);
    }
    assert_eq!(harness.list_alerts(), []);
    harness.advance_clock(241);
    assert_eq!(harness.list_alerts(), [("slow", 540 - 3600, None)]);
}

#[test]
fn pause_in_a_backlog_or_a_restart_raises_no_alert_for_a_short_dip() {
    let mut harness = Harness::new(json!({}), 0);
    harness.send_rows(&[("live", 0, NORMAL)]);
    harness.send_rows(&[("behind", -3600, LOW)]);
    harness.round_trip_state();
    harness.advance_clock(100);
    harness.send_rows(&[("behind", -3540, NORMAL)]);
    assert_eq!(harness.list_alerts(), []);
}

#[test]
fn far_future_row_expires_no_timer() {
    for (key, value) in [("a", LOW), ("a", NORMAL), ("b", NORMAL)] {
        let mut harness = Harness::new(json!({}), NEXT_DAY);
        harness.send_rows(&[("a", 0, LOW)]);
        harness.send_rows(&[(key, 1000 * NEXT_DAY, value)]);
        harness.advance_clock(60);
        harness.send_rows(&[("a", 60, NORMAL)]);
        assert_eq!(harness.list_alerts(), [], "{key} {value}");
    }
}

#[test]
fn one_late_row_gives_the_alerts_of_the_ordered_rows() {
    /// The times and values, the index of the late row, and the start and end of each alert.
    type Case = (&'static [(i64, f64)], usize, &'static [(i64, Option<i64>)]);
    let cases: [Case; 6] = [
        // A breach between two normal rows.
        (&[(0, NORMAL), (60, LOW), (3540, NORMAL)], 1, &[(360, Some(3540))]),
        // The same, shorter than `for`.
        (&[(0, NORMAL), (3300, LOW), (3540, NORMAL)], 1, &[]),
        // The start of the running timer, less and more than `for` before the next row.
        (&[(0, NORMAL), (60, LOW), (100, LOW)], 1, &[(360, None)]),
        (&[(0, NORMAL), (60, LOW), (1000, LOW)], 1, &[(360, None)]),
        // An interruption of the running timer.
        (&[(0, LOW), (50, NORMAL), (100, LOW), (200, LOW)], 1, &[(400, None)]),
        (&[(0, LOW), (50, NORMAL), (100, f64::NAN)], 1, &[]),
    ];
    for (rows, late_index, expected) in cases {
        let mut rows = Vec::from_iter(rows.iter().map(|&(time, value)| ("a", time, value)));
        for _ in 0..2 {
            let mut harness = Harness::new(json!({}), NEXT_DAY);
            for row in &rows {
                harness.send_rows(&[*row]);
                harness.round_trip_state();
            }
            harness.advance_clock(400);
            let expected = Vec::from_iter(expected.iter().map(|&(start, end)| ("a", start, end)));
            assert_eq!(harness.list_alerts(), expected, "{rows:?}");
            rows[late_index..].rotate_left(1);
        }
    }
}

#[test]
fn backlog_between_live_rows_of_its_key_gives_the_alerts_of_the_ordered_rows() {
    let backlog = [(60, LOW), (120, NORMAL), (200, LOW), (900, NORMAL), (1000, LOW), (1400, LOW), (1500, NORMAL)];
    for batch_size in 1..=backlog.len() {
        let mut harness = Harness::new(json!({}), NEXT_DAY);
        for (index, batch) in (0..).zip(backlog.chunks(batch_size)) {
            harness.send_rows(&[("a", NEXT_DAY - 10 + index, NORMAL)]);
            harness.send_rows(&Vec::from_iter(batch.iter().map(|&(time, value)| ("a", time, value))));
        }
        harness.advance_clock(11);
        assert_eq!(harness.list_alerts(), [("a", 500, Some(900)), ("a", 1300, Some(1500))], "{batch_size}");
    }
}

#[test]
fn clear_after_expires_without_rows_for_sequences_deadbands_and_clear_conditions() {
    let sequence = json!({"when": "value > 80", "then": "value < 20", "within": "1m", "for": null});
    for (mut settings, start) in [(sequence, 10), (json!({"deadband": 5}), 310), (json!({"clear": "value > 30"}), 310)]
    {
        settings["clear_after"] = "2m".into();
        let mut harness = Harness::new(settings, 1000);
        harness.send_rows(&[("a", 0, 90.0), ("a", 10, LOW), ("a", 1000, NORMAL)]);
        harness.advance_clock(119);
        assert_eq!(harness.list_alerts(), [("a", start, None)]);
        harness.advance_clock(1);
        assert_eq!(harness.list_alerts(), [("a", start, Some(1120))]);
    }
}
