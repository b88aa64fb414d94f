//! Opens `tests/fixtures/format-1-complete`, which a released binary wrote, and continues from it.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use serde_json::{Map, Value};

use crate::harness::*;
use crate::outside::servers::Postgres;

type Row = Map<String, Value>;

/// The wall clock shortly after the server was killed: 2023-11-15 06:30 UTC.
const RESTART_TIME: i64 = T0 + 2 * DAY + 6 * 3600 + 1800;
/// Retention has removed the views' input before this time.
const RETENTION_CUTOFF: &str = "2023-11-14T00:00:00Z";
/// The start of the interval that was open at the kill.
const OPEN_INTERVAL: &str = "2023-11-15T06:00:00Z";
const END_OF_TIME: &str = "9999";
/// The PostgreSQL source's offset is stored under a hash of its address.
const DATABASE_PORT: u16 = 31543;

/// A view that may have another `definition` than the released binary gave it.
struct AllowedRebuild {
    view: &'static str,
    /// The event times of its rows that are recomputed. Other rows are frozen.
    recomputed: Range<&'static str>,
    /// The columns whose recomputed values may differ.
    changed_columns: &'static [&'static str],
    /// Recomputed rows before this time may differ in any way.
    changed_before: &'static str,
}

const UNCHANGED_VALUES: AllowedRebuild =
    AllowedRebuild { view: "", recomputed: RETENTION_CUTOFF..END_OF_TIME, changed_columns: &[], changed_before: "" };

const ALLOWED_REBUILDS: &[AllowedRebuild] = &[
    // A learned reference needs a minimum sample.
    AllowedRebuild {
        view: "traffic",
        changed_columns: &["reference_speed", "reference_basis", "indicator", "status"],
        ..UNCHANGED_VALUES
    },
    // Its input is `traffic`, which has all its rows, so none of its own is frozen.
    AllowedRebuild { view: "hotspots", recomputed: ""..END_OF_TIME, ..UNCHANGED_VALUES },
    // The sensor `total`, which is not in the network, reports until this time.
    AllowedRebuild { view: "pressure_lisa", changed_before: "2023-11-14T02:00:00Z", ..UNCHANGED_VALUES },
    // A stored NaN is read as null. These views have no frozen rows.
    AllowedRebuild { view: "non_finite_window", recomputed: ""..END_OF_TIME, ..UNCHANGED_VALUES },
    AllowedRebuild { view: "non_finite_join", recomputed: ""..END_OF_TIME, ..UNCHANGED_VALUES },
];

fn open_fixture() -> Weir {
    set_clock(Weir::from_fixture("format-1-complete").preload_library("shift_clock"), RESTART_TIME)
}

fn set_clock(weir: Weir, time: i64) -> Weir {
    weir.with_env("CLOCK_OFFSET_SECONDS", &(time - now()).to_string())
}

fn query_rows(server: &Server, query: &str) -> Vec<Row> {
    serde_json::from_value(server.sql(query).ok()).unwrap()
}

fn wait_for_corrections(server: &Server) {
    eventually("corrections", || query_rows(server, "SELECT * FROM weir_pending").is_empty());
}

/// The complete lines of `path`, which may be missing or still being written.
fn read_json_lines<T: serde::de::DeserializeOwned>(path: &Path) -> Vec<T> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn append_to_file(path: &Path, text: &str) {
    std::fs::File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn post_rows(server: &Server, stream: &str, csv: String) {
    let response = server.post(&format!("/v1/streams/{stream}"), csv).header("content-type", "text/csv").ok();
    assert_eq!(response["rejected"], 0, "{stream}");
}

fn get_time(row: &Row) -> &str {
    row.get("time").and_then(Value::as_str).unwrap_or_default()
}

/// The values of `columns` that must not change, as one sorted line per row.
fn select_stable_values(rows: &[Row], columns: &[String], rebuild: Option<&AllowedRebuild>) -> Vec<String> {
    let format_row = |row: &Row| {
        let time = get_time(row);
        let rebuild = rebuild.filter(|rebuild| rebuild.recomputed.contains(&time));
        let is_stable = |column: &&String| match column.as_str() {
            // Either layer may compute an interval that is not frozen.
            "layer" => rebuild.is_none() && time < RETENTION_CUTOFF,
            "definition" => rebuild.is_none(),
            column => rebuild.is_none_or(|rebuild| !rebuild.changed_columns.contains(&column)),
        };
        let values = columns.iter().filter(is_stable).map(|column| row.get(column).cloned().unwrap_or_default());
        rebuild.is_none_or(|rebuild| time >= rebuild.changed_before).then(|| Value::from_iter(values).to_string())
    };
    let mut lines: Vec<String> = rows.iter().filter_map(format_row).collect();
    lines.sort();
    lines
}

/// Compares the rows within `times` of each table that is recorded in `expected/{stage}`, and describes the differences.
/// A recording has a line of column names, and then a line per row.
fn find_differences(weir: &Weir, server: &Server, stage: &str, times: Range<&str>) -> Vec<String> {
    let recordings = files(&weir.path("expected").join(stage));
    assert!(!recordings.is_empty(), "expected/{stage} has no recordings");
    let compare_table = |path: &std::path::PathBuf| {
        let table = path.file_stem().unwrap().to_str().unwrap();
        let mut lines = read_json_lines::<Vec<Value>>(path).into_iter();
        let columns: Vec<String> = serde_json::from_value(lines.next().unwrap().into()).unwrap();
        let mut expected: Vec<Row> = lines.map(|values| columns.iter().cloned().zip(values).collect()).collect();
        let column_list = Vec::from_iter(columns.iter().map(|column| format!("\"{column}\""))).join(", ");
        let mut actual = query_rows(server, &format!("SELECT {column_list} FROM {table}"));
        expected.retain(|row| times.contains(&get_time(row)));
        actual.retain(|row| times.contains(&get_time(row)));

        let view = ["_skipped", "_global", "_outlook"].iter().find_map(|suffix| table.strip_suffix(suffix));
        let has_new_definition = |row: &Row| expected.iter().all(|old| old.get("definition") != row.get("definition"));
        let rebuild = (ALLOWED_REBUILDS.iter())
            .find(|rebuild| rebuild.view == view.unwrap_or(table) && actual.iter().any(has_new_definition));
        let [expected, actual] = [&expected, &actual].map(|rows| select_stable_values(rows, &columns, rebuild));
        let index = (0..expected.len().max(actual.len())).find(|&index| expected.get(index) != actual.get(index))?;
        Some(format!("{table}, row {index}: expected {:?}, got {:?}", expected.get(index), actual.get(index)))
    };
    recordings.iter().filter_map(compare_table).collect()
}

#[test]
fn every_table_has_its_recorded_rows_at_each_start() {
    let weir = open_fixture();
    for _ in 0..2 {
        let server = weir.start();
        wait_for_corrections(&server);
        assert_eq!(find_differences(&weir, &server, "opened", ""..END_OF_TIME), [""; 0]);
        weir.assert_verified();
        server.stop();
        weir.ok(&["compact"]);
    }
}

#[test]
fn views_continue_from_their_checkpoints() {
    let weir = open_fixture();
    weir.assert_verified();
    let weir = set_clock(weir, RESTART_TIME + 6 * 3600);
    let server = weir.start();
    for path in files(&weir.path("continuation")) {
        post_rows(&server, path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
    }
    for view in ["program", "hotspots"] {
        let last_closed_interval = format!("SELECT * FROM {view} WHERE time = '2023-11-15T11:00:00Z'");
        eventually(view, || !query_rows(&server, &last_closed_interval).is_empty());
    }
    wait_for_corrections(&server);
    assert_eq!(find_differences(&weir, &server, "continued", OPEN_INTERVAL..END_OF_TIME), [""; 0]);
    weir.assert_verified();
}

#[test]
fn a_traffic_view_learns_from_its_frozen_rows() {
    let weir = open_fixture();
    weir.assert_verified();
    // The 85th percentile of the 24 frozen intervals of `a0` is 27 km/h.
    let query = "SELECT free_flow_speed, ratio_status, reference_basis FROM traffic WHERE area = 'a0'";
    assert_eq!(weir.rows(&format!("{query} AND time = '{RETENTION_CUTOFF}'")), ["27.0,ok,all_earlier"]);
}

#[test]
fn rule_timers_keep_their_start_and_the_shelf_stays_in_force() {
    let weir = set_clock(open_fixture(), RESTART_TIME + 3600);
    let server = weir.start();
    // `rising` has been high since 05:00, and `clearing` low since 05:05. Both timers last two hours.
    let rows = ["rising,2023-11-15T07:00:00Z,7", "clearing,2023-11-15T07:05:00Z,4", "shelved,2023-11-15T07:05:00Z,0.5"];
    post_rows(&server, "level", rows.map(|row| format!("{row},0,false\n")).concat());
    let query = "SELECT rule, key, start_time, end_time, acknowledged_time IS NOT NULL AS acknowledged, note, muted \
        FROM alerts WHERE time >= '2023-11-15T07:00:00Z' AND rule <> 'leaks' ORDER BY key";
    eventually("three changed alerts", || query_rows(&server, query).len() >= 3);
    let expected = serde_json::json!([
        {"rule": "high_level", "key": "clearing", "start_time": "2023-11-15T04:00:00Z", "end_time": "2023-11-15T07:05:00Z",
            "acknowledged": true, "note": "valve 7 is being checked", "muted": false},
        {"rule": "high_level", "key": "rising", "start_time": "2023-11-15T07:00:00Z", "end_time": null,
            "acknowledged": false, "note": null, "muted": false},
        {"rule": "low_level", "key": "shelved", "start_time": "2023-11-15T07:05:00Z", "end_time": null,
            "acknowledged": false, "note": null, "muted": true},
    ]);
    assert_eq!(server.sql(query).ok(), expected);
}

#[test]
fn a_stored_note_is_kept_when_another_is_added() {
    let weir = open_fixture();
    weir.ok(&["alert", "clear", "--key", "clearing", "--note", "valve 7 replaced"]);
    let rows = weir.json("SELECT notes FROM alerts WHERE key = 'clearing' AND notes IS NOT NULL");
    let notes: Vec<Row> = serde_json::from_str(rows[0]["notes"].as_str().unwrap()).unwrap();
    let texts = Vec::from_iter(notes.iter().map(|note| &note["text"]));
    assert_eq!(texts, ["valve 7 is being checked", "valve 7 replaced"]);
}

#[test]
fn stored_rule_timers_expire_without_a_row_of_their_key() {
    let weir = set_clock(open_fixture(), RESTART_TIME + 3600);
    let server = weir.start();
    post_rows(&server, "level", "other,2023-11-15T07:20:00Z,3,0,false\n".into());
    let query = "SELECT key, start_time, end_time FROM alerts \
        WHERE rule = 'high_level' AND time >= '2023-11-15T07:00:00Z' ORDER BY key";
    eventually("two changed alerts", || query_rows(&server, query).len() >= 2);
    let expected = serde_json::json!([
        {"key": "clearing", "start_time": "2023-11-15T04:00:00Z", "end_time": "2023-11-15T07:05:00Z"},
        {"key": "rising", "start_time": "2023-11-15T07:00:00Z", "end_time": null},
    ]);
    assert_eq!(server.sql(query).ok(), expected);
}

#[test]
fn suspended_sinks_deliver_exactly_their_backlog() {
    let weir = open_fixture();
    let server = weir.start();
    wait_for_corrections(&server);
    assert_eq!(weir.count("weir_components WHERE kind = 'sink' AND state = 'suspended'"), 3);
    weir.ok(&["flow", "resume", "kind=sink"]);
    let read_ids = |name: &str| -> BTreeSet<String> {
        let rows = read_json_lines::<Row>(&weir.path(name));
        rows.iter().filter_map(|row| Some(row.get("_id")?.as_str()?.to_owned())).collect()
    };
    eventually("the backlog", || weir.count("weir_sinks WHERE sent = 0 OR unsent_from IS NOT NULL") == 0);
    server.stop();
    for name in ["alert_journal.jsonl", "level_journal.jsonl", "traffic_journal.jsonl"] {
        assert_eq!(read_ids(name), read_ids(&format!("expected/delivered/{name}")), "{name}");
    }
}

/// Asserts that the source `origin` has stored each of the numbers 1 to `last_number` once.
fn assert_counter_is_complete(weir: &Weir, origin: &str, last_number: u32) {
    let rows = format!("counter WHERE origin = '{origin}'");
    eventually(origin, || weir.count(&format!("{rows} AND number = {last_number}")) > 0);
    let expected = Vec::from_iter((1..=last_number).map(|number| number.to_string()));
    assert_eq!(weir.rows(&format!("SELECT number FROM {rows} ORDER BY 1")), expected, "{origin}");
}

#[test]
fn file_sources_resume_at_their_offsets() {
    let weir = open_fixture();
    append_to_file(&weir.path("feeds/tail.csv"), &format!("tail,{RESTART_TIME},6\n"));
    append_to_file(&weir.path("feeds/directory/second.csv"), &format!("directory,{RESTART_TIME},6\n"));
    weir.write("feeds/directory/third.csv", format!("origin,time,number\ndirectory,{RESTART_TIME},7\n"));
    let _server = weir.start();
    assert_counter_is_complete(&weir, "tail", 6);
    assert_counter_is_complete(&weir, "directory", 7);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_source_resumes_at_the_offset_in_the_log() {
    let database = Postgres::start_on_port(DATABASE_PORT);
    database.sql(&format!(
        "CREATE TABLE counter AS SELECT 'database' AS origin, to_timestamp({T0} + 2 * {DAY} + 60 * number) AS time, \
         number::bigint FROM generate_series(1, 7) number"
    ));
    let weir = open_fixture();
    let _server = weir.start();
    weir.ok(&["flow", "start", "sources.database"]);
    assert_counter_is_complete(&weir, "database", 7);
}

#[test]
fn stored_non_finite_values_are_null_in_aggregates_filters_and_pruning() {
    let weir = open_fixture();
    for _ in 0..2 {
        let totals =
            "count(value), min(value), max(value), sum(value), count(*) FILTER (WHERE value > 100 OR value < -100)";
        for grouping in ["", "GROUP BY sensor"] {
            assert_eq!(weir.rows(&format!("SELECT {totals} FROM non_finite {grouping}")), ["8,1.0,9.0,38.0,0"]);
        }
        assert_eq!(weir.rows("SELECT sum(value) FROM non_finite"), ["38.0"]);
        assert_eq!(weir.rows("SELECT value FROM non_finite ORDER BY value DESC NULLS LAST LIMIT 1"), ["9.0"]);
        for (condition, row_count) in
            [("value IS NULL", 7), ("value IS NOT NULL", 8), ("value > 8", 1), ("value < 2", 1)]
        {
            assert_eq!(weir.count(&format!("non_finite WHERE {condition}")), row_count, "{condition}");
        }
        weir.ok(&["compact"]);
    }
}
