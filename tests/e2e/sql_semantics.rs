//! Zones, non-finite values and PostgreSQL's semantics, through each interface. `outside::sql_clients` has the
//! comparison with a real PostgreSQL.

use serde_json::json;

use crate::harness::*;

const BERLIN: &str = "timezone = 'Europe/Berlin'\n";
/// Half-hourly readings across the repeated hour of 2025-10-26, from 00:30 local time.
const AUTUMN_READINGS: &str = "s,2025-10-25T22:30:00Z,0.5\ns,2025-10-25T23:30:00Z,1.5\ns,2025-10-26T00:30:00Z,2.5
s,2025-10-26T01:30:00Z,3.5\ns,2025-10-26T02:30:00Z,0\ns,2025-10-26T23:30:00Z,6\n";

fn create_with_autumn_readings(sections: &str) -> Weir {
    let weir = Weir::new(&format!("{BERLIN}{SIGNAL}{sections}"));
    weir.import("signal", AUTUMN_READINGS);
    weir
}

#[test]
fn literals_casts_and_fields_follow_the_configured_zone_and_output_stays_utc() {
    let weir = create_with_autumn_readings("");
    assert_eq!(weir.count("signal WHERE time >= '2025-10-26 01:00' AND time < '2025-10-26 03:00'"), 3);
    assert_eq!(weir.count("signal WHERE time >= instant('2025-10-26 01:00') AND time::date = '2025-10-26'"), 4);
    assert_eq!(weir.rows("SELECT extract(hour FROM time) FROM signal ORDER BY time"), ["0", "1", "2", "2", "3", "0"]);
    assert_eq!(
        weir.json("SELECT time::date, min(date_trunc('day', time)) AS start FROM signal GROUP BY 1 ORDER BY time"),
        [
            json!({"time": "2025-10-26", "start": "2025-10-25T22:00:00Z"}),
            json!({"time": "2025-10-27", "start": "2025-10-26T23:00:00Z"})
        ]
    );
    assert_eq!(
        weir.rows(
            "SELECT to_char(time, 'Dy DD.MM. HH24:MI TZ'), date_format(time, '%H'), \
             date_bin(INTERVAL '1 day', time AT TIME ZONE 'Asia/Tokyo') FROM signal WHERE value = 6"
        ),
        ["Mon 27.10. 00:30 CET,00,2025-10-27T00:00:00"]
    );
    let with_parameter =
        ["sql", "--format", "csv", "SELECT count(*) AS n FROM signal WHERE time < $t", "--param", "t=2025-10-26 01:00"];
    assert_eq!(weir.ok(&with_parameter), "n\n1\n");
}

#[test]
fn set_time_zone_applies_to_its_request_and_not_to_weirs_own_functions() {
    let weir = create_with_autumn_readings("");
    let (server, query) =
        (weir.start(), "SELECT time::text AS cast, local_time(time) AS own FROM signal WHERE value = 6");
    for (prefix, text) in
        [("SET TIME ZONE 'asia/kolkata';", "2025-10-27 05:00:00+05:30"), ("", "2025-10-27 00:30:00+01")]
    {
        assert_eq!(server.sql(&format!("{prefix}{query}")).ok(), json!([{"cast": text, "own": "2025-10-27T00:30:00"}]));
    }
    weir.fails(&["sql", "SET TIME ZONE 'UTC'"], "one query together");
    weir.fails(&["sql", "SET TIME ZONE 'Mars/Olympus'; SELECT 1"], "unknown time zone");
}

#[test]
fn numbers_have_the_values_of_postgres_or_fail() {
    let weir = create_with_autumn_readings("");
    assert_eq!(
        weir.rows("SELECT 2 ^ 10, -2 ^ 2, 2.5::int, 2.5::float8::int, 0.1 + 0.2 = 0.3, extract(epoch FROM INTERVAL '1 day 1 s')"),
        ["1024.0,4.0,3,2,true,86401.0"]
    );
    // PostgreSQL has no alias in an expression of ORDER BY.
    assert_eq!(weir.rows("SELECT max(value) AS value FROM signal GROUP BY time::date ORDER BY -value"), ["6.0", "3.5"]);
    assert_eq!(weir.count("signal WHERE value <> 0 AND 3 / value > 1"), 3);
    weir.fails(&["sql", "SELECT 3 / value FROM signal"], "division by zero");
    weir.fails(&["sql", "SELECT sum(value::bigint + 4611686018427387904) FROM signal"], "out of range");
    weir.fails(
        &["sql", "SELECT count(*) OVER (ORDER BY time RANGE INTERVAL '1 day' PRECEDING) FROM signal"],
        "24 hours",
    );
}

#[test]
fn a_comparison_of_the_local_date_reads_only_that_days_files() {
    let weir = create_with_autumn_readings("");
    weir.import("signal", "s,2025-10-20T12:00:00Z,1\n");
    let plan = weir.ok(&["sql", "EXPLAIN SELECT value FROM signal WHERE time::date = '2025-10-26'"]);
    assert!(plan.contains("date=2025-10-25") && !plan.contains("date=2025-10-20"), "{plan}");
    let plan = weir.ok(&["sql", "EXPLAIN SELECT value FROM signal WHERE extract(year FROM time) = 2024"]);
    assert!(!plan.contains("date=2025"), "{plan}");
}

#[test]
fn a_computed_nan_is_the_greatest_value_in_any_row_order() {
    let weir = create_with_autumn_readings("");
    for nan_at in ["0.5", "2.5", "6"] {
        let values =
            format!("SELECT sensor, CASE WHEN value = {nan_at} THEN 'NaN'::float8 ELSE value + 1 END AS x FROM signal");
        let query =
            format!("SELECT min(x), max(x)::text, count(*) FILTER (WHERE -x > 100) FROM ({values}) GROUP BY sensor");
        assert_eq!(weir.rows(&query), ["1.0,NaN,1"], "NaN at {nan_at}");
    }
}

#[test]
fn a_job_stores_a_computed_nan_as_null() {
    let job = "[jobs.scaled]\nkind = 'sql'\nquery = \"SELECT CASE WHEN value = 0 THEN 'NaN'::float8 ELSE value END AS x FROM signal\"\n";
    let weir = create_with_autumn_readings(job);
    weir.ok(&["job", "run", "scaled"]);
    assert_eq!(weir.rows("SELECT count(x), max(x), count(*) FILTER (WHERE x > 100) FROM scaled"), ["5,6.0,0"]);
}

#[test]
fn a_window_follows_the_zone_and_gives_null_for_a_float_division_by_zero() {
    let weir = create_with_autumn_readings(
        "[views.local]\nkind = 'window'\ninput = 'signal'\nwindow = { rows = 1 }\nselect = [\
         'extract(hour FROM time) AS hour', 'value::bigint AS rounded', 'coalesce(3 / value, -1) ^ 2 AS ratio', 'time::date AS day']\n",
    );
    assert_eq!(
        weir.rows(
            "SELECT hour, rounded, ratio, day, status FROM local WHERE rounded <> 4 AND hour IN (0, 3) ORDER BY time"
        ),
        ["0,0,36.0,2025-10-26T00:00:00Z,ok", "3,0,1.0,2025-10-26T00:00:00Z,ok", "0,6,0.25,2025-10-27T00:00:00Z,ok"]
    );
}

#[test]
fn a_sources_sql_reads_local_times_in_its_zone_and_rejects_the_repeated_hour() {
    let fields = "timezone = 'America/Chicago'\n[sources.fleet.fields]\n\
        time = { from = 'stamp', type = 'text', sql = \"to_timestamp(time, 'DD.MM.YYYY HH24:MI')\" }\n";
    let weir = Weir::new(&format!("{BERLIN}{SIGNAL}{fields}"));
    weir.start().send("sensor,stamp,value\ns,02.11.2025 00:30,1\ns,02.11.2025 01:30,2\n");
    assert_eq!(weir.rows("SELECT time FROM signal"), ["2025-11-02T05:30:00Z"]);
    assert_eq!(weir.count("rejects WHERE reason LIKE '%repeated hour of America/Chicago%'"), 1);
}
