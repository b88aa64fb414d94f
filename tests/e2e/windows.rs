//! Window and join views.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::harness::*;

fn window(extent: &str, select: &[&str]) -> String {
    format!(
        "{SIGNAL}\n[views.features]\nkind = 'window'\ninput = 'signal'\nwindow = {{ {extent} }}\nselect = {select:?}\n"
    )
}

const SECONDS: &str = "CAST(to_unixtime(time) AS BIGINT) % 86400";

#[test]
fn a_sliding_window_is_open_at_its_start_takes_an_instant_whole_and_says_when_it_is_full() {
    let select =
        ["count(value) AS n", "sum(value) AS total", "value - lag(value) AS change", "time - lag(time) AS gap"];
    let weir = Weir::new(&window("sliding = '10s'", &select));
    let values = [(0, "1"), (5, "4"), (5, "2"), (10, "8"), (12, "NaN"), (15, "16"), (40, "32")];
    weir.import("signal", readings("a", &values) + &readings("b", &[(5, "7")]));
    assert_eq!(
        weir.rows(&format!(
            "SELECT sensor, {SECONDS}, n, total, change, gap, full, status FROM features ORDER BY 1, 2, 6 DESC"
        )),
        [
            "a,0,1,1.0,,,false,filling",
            "a,5,3,7.0,1.0,5.0,false,filling",
            "a,5,3,7.0,2.0,0.0,false,filling",
            "a,10,3,14.0,4.0,5.0,true,ok",
            "a,12,3,14.0,,2.0,true,ok",
            "a,15,2,24.0,,3.0,true,ok",
            "a,40,1,32.0,16.0,25.0,false,filling",
            "b,5,1,7.0,,,false,filling",
        ]
    );
    assert_eq!(weir.count("features WHERE full"), 3);
}

#[test]
fn windows_equal_the_window_functions_of_sql_in_any_order_of_arrival() {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let line = |at: i64| {
        let value = if at % 17 == 0 { String::new() } else { random.random_range(-50.0..50.0f64).to_string() };
        format!("s{},{},{value}\n", at % 3, T0 + 7 * at + at / 400 * DAY)
    };
    let mut lines: Vec<String> = (0..1500).map(line).collect();
    lines.shuffle(&mut random);
    let pairs = [
        ("count(value)", "count(value)"),
        ("sum(value)", "sum(value)"),
        ("avg(abs(value))", "avg(abs(value))"),
        ("stddev(value)", "stddev(value)"),
        ("min(value)", "min(value)"),
        ("max(value)", "max(value)"),
        ("first(value)", "first_value(value)"),
        ("last(value)", "last_value(value)"),
        ("lag(value, 30)", "lag(value, 30)"),
    ];
    let select: Vec<String> = (0..).zip(pairs).map(|(at, (own, _))| format!("{own} AS c{at}")).collect();
    let frames = [
        ("sliding = '5m'", "RANGE BETWEEN INTERVAL '299.5 seconds' PRECEDING AND CURRENT ROW"),
        ("rows = 20", "ROWS BETWEEN 19 PRECEDING AND CURRENT ROW"),
    ];
    for (extent, frame) in frames {
        let weir = Weir::new(&window(extent, &Vec::from_iter(select.iter().map(String::as_str))));
        let server = weir.start();
        lines.chunks(400).for_each(|lines| assert!(server.send(lines.concat()).starts_with("ok")));
        weir.assert_verified();
        let plain: String = (0..).zip(pairs).map(|(at, (_, sql))| format!(", {sql} OVER w AS e{at}")).collect();
        let equal: String = (0..pairs.len())
            .map(|at| format!(" AND (abs(c{at} - e{at}) < 1e-9 OR c{at} IS NULL AND e{at} IS NULL)"))
            .collect();
        let expected =
            format!("SELECT sensor, time{plain} FROM signal WINDOW w AS (PARTITION BY sensor ORDER BY time {frame})");
        assert_eq!(
            weir.count(&format!("features JOIN ({expected}) USING (sensor, time) WHERE true{equal}")),
            1500,
            "{extent}"
        );
    }
}

#[test]
fn time_weighted_avg_holds_each_value_until_the_next_row() {
    let values = [(0, "50"), (60, "5"), (3540, "50"), (12_600, "20"), (15_300, ""), (16_200, "40")];
    for (extent, expected) in [
        ("tumbling = '1h'", &["0,6.5", "10800,35.0", "14400,33.333"][..]),
        ("sliding = '1h'", &["0,50.0", "60,50.0", "3540,5.763", "12600,50.0", "15300,27.5", "16200,20.0"]),
        ("rows = 3", &["0,50.0", "60,50.0", "3540,5.763", "12600,37.512", "15300,43.112", "16200,20.0"]),
    ] {
        let weir = Weir::new(&window(extent, &["time_weighted_avg(value) AS mean"]));
        weir.import("signal", readings("a", &values));
        assert_eq!(
            weir.rows(&format!("SELECT {SECONDS}, round(mean, 3) FROM features ORDER BY 1")),
            expected,
            "{extent}"
        );
    }
}

#[test]
fn time_weighted_avg_equals_the_integral_across_checkpoints_restarts_and_late_rows() {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(3);
    let mut time = T0;
    let create_line = |_| {
        let max_step = [60, 60, 3000, DAY][random.random_range(0..4)];
        time += random.random_range(1..max_step);
        format!("s{},{time},{}\n", random.random_range(0..3), random.random_range(-50.0..50.0f64))
    };
    let mut lines: Vec<String> = (0..150).map(create_line).collect();
    let late_lines = [100, 40, 7].map(|index| lines.remove(index));
    let segments = "SELECT sensor, value, to_unixtime(time) AS first, \
        coalesce(to_unixtime(lead(time) OVER (PARTITION BY sensor ORDER BY time)), 9999999999) AS next FROM signal";
    for (extent, offset) in [("tumbling = '1h'", 0), ("sliding = '1h'", -3600)] {
        let weir = Weir::new(&window(extent, &["max(value) AS highest", "time_weighted_avg(value) AS mean"]));
        for batch in lines.chunks(50).chain([&late_lines[..]]) {
            crate::alerts::play(&weir, &[batch.concat()]);
        }
        weir.assert_verified();
        let weights = format!(
            "SELECT sensor, time, mean, value, least(next, to_unixtime(time) + {offset} + 3600) \
             - greatest(first, to_unixtime(time) + {offset}) AS weight FROM features JOIN ({segments}) USING (sensor)"
        );
        let errors = format!(
            "SELECT abs(max(mean) - sum(value * weight) / sum(weight)) AS error FROM ({weights}) \
             WHERE weight > 0 GROUP BY sensor, time"
        );
        let result = weir.rows(&format!("SELECT count(error) > 60, max(error) < 1e-9 FROM ({errors})"));
        assert_eq!(result, ["true,true"], "{extent}");
    }
}

#[test]
fn a_huge_value_that_has_left_a_window_leaves_nothing_behind() {
    let weir =
        Weir::new(&window("rows = 3", &["stddev(value) AS spread", "avg(value) AS mean", "slope(value) AS slope"]));
    weir.import("signal", readings("a", &[(0, "1e300"), (1, "1000000001"), (3, "1000000002"), (5, "1000000003")]));
    assert_eq!(
        weir.rows("SELECT spread, mean, slope FROM features ORDER BY time DESC LIMIT 1"),
        ["1.0,1000000002.0,0.5"]
    );
}

#[test]
fn tumbling_windows_functions_of_the_user_and_failing_rows() {
    let select =
        ["count(*) AS n", "span(value) AS span", "value - lag(value) AS change", "10 / CAST(min(value) AS INT) AS q"];
    let functions = "[functions.span]\narguments = ['x']\nsql = 'twice(max(x) - min(x))'\n\
        [functions.twice]\narguments = ['x']\nsql = 'x * 2'";
    let weir = Weir::new(&format!("{}where = 'value < 100'\n{functions}", window("tumbling = '1m'", &select)));
    weir.import("signal", readings("a", &[(0, "5"), (30, "200"), (59, "2"), (60, "0"), (200, "7")]));
    let query = format!("SELECT {SECONDS}, n, span, change, q, status FROM features ORDER BY 1");
    assert_eq!(weir.rows(&query), ["0,2,6.0,,5,filling", "60,1,0.0,-2.0,,error", "180,1,0.0,7.0,1,ok"]);
    weir.edit("x * 2", "x * 3");
    assert_eq!(weir.rows("SELECT max(span) FROM features"), ["9.0"]);
}

#[test]
fn streams_are_joined_on_their_latest_values_up_to_a_maximum_age() {
    let more = "[streams.valve]\ncolumns = ['name text', 'time timestamp', 'open boolean']\nkey = 'name'\ntime = 'time'\n\
        [streams.air]\ncolumns = ['time timestamp', 'value double']\ntime = 'time'\n\
        [views.together]\nkind = 'join'\ninput = ['signal', 'valve', 'air']\nmax_age = '10s'";
    let weir = Weir::new(&format!("{SIGNAL}{more}"));
    weir.import("signal", readings("a", &[(0, "1"), (5, "2"), (13, "3"), (14, "4")]));
    weir.import("valve", readings("a", &[(3, "true"), (5, "false")]) + &readings("b", &[(4, "true")]));
    weir.import("air", format!("{},20\n", T0 + 3));
    assert_eq!(
        weir.rows(&format!(
            "SELECT {SECONDS}, sensor, signal_value, valve_open, air_value, status FROM together ORDER BY 1"
        )),
        [
            "0,a,1.0,,,stale",
            "3,a,1.0,true,20.0,ok",
            "4,b,,true,20.0,stale",
            "5,a,2.0,false,20.0,ok",
            "13,a,3.0,false,20.0,ok",
            "14,a,4.0,false,,stale"
        ]
    );
    weir.assert_verified();
}

#[test]
fn a_window_goes_on_across_a_restart_shows_its_open_rows_and_is_changed_while_rows_flow() {
    let weir = Weir::new(&window("sliding = '1h'", &["sum(value) AS total"]).replace("\"0s\"", "\"100s\""));
    let server = weir.start();
    server.send(readings("a", &[(0, "1"), (200, "2")]));
    server.stop();
    assert_eq!(weir.rows("SELECT total, layer FROM features ORDER BY time"), ["1.0,speed", "3.0,open"]);
    let server = weir.start();
    server.send(readings("a", &[(400, "4")]) + &readings("b", &[(250, "9")]));
    let latest = server.get("/v1/views/features").ok();
    assert_eq!(Vec::from_iter(latest["rows"].as_array().unwrap().iter().map(|row| &row["total"])), [3.0, 9.0]);

    let other = json!({"kind": "window", "input": "signal", "window": {"rows": 2}, "select": ["max(value) AS most"]});
    let tried = server.post(&format!("/v1/views/features/try?from={T0}&limit=2"), other.to_string()).ok();
    assert_eq!((&tried[1]["most"], tried[2].is_null(), weir.count("features WHERE total = 7")), (&json!(2.0), true, 1));
    server.put("/v1/views/features", other).ok();
    server.send(readings("a", &[(600, "3")]));
    weir.assert_verified();
    assert_eq!(weir.rows("SELECT most FROM features WHERE sensor = 'a' ORDER BY time"), ["1.0", "2.0", "4.0", "4.0"]);
}

#[test]
fn a_late_row_changes_only_the_rows_that_it_reaches() {
    let weir = Weir::new(&window("sliding = '10s'", &["sum(value) AS total"]));
    let server = weir.start();
    server.send(readings("a", &Vec::from_iter((0..100).map(|at| (2 * at, "1")))));
    assert_eq!(weir.count("features WHERE layer = 'speed'"), 99);
    server.send(readings("a", &[(51, "100")]));
    weir.assert_verified();
    assert_eq!(
        weir.rows(&format!("SELECT min({SECONDS}), max({SECONDS}), min(total) FROM features WHERE layer = 'batch'")),
        ["51,60,105.0"]
    );
}

#[test]
fn retention_leaves_windows_that_count_rows_right() {
    let config = window("rows = 50", &["count(*) AS n"]);
    let weir = Weir::new(&config);
    let first = now() / DAY * DAY - 9 * DAY;
    weir.import("signal", (0..36).map(|at| format!("a,{},1\n", first + at * DAY / 4)).collect::<String>());
    weir.edit("lateness", "retention = '4d'\nlateness");
    let server = weir.start();
    eventually("retention", || weir.count("signal") < 36);
    server.send(format!("a,{},1\n", first + 8 * DAY + 1));
    weir.assert_verified();
    assert_eq!(weir.rows("SELECT count(*), max(n) FROM features"), ["37,37"]);
}

#[test]
fn mistakes_are_named() {
    for (select, cause) in [
        ("avg(valve)", "no column `valve`; the columns are sensor, time, value"),
        ("median(value)", "a window has count, sum"),
        ("avg(value) OVER ()", "no DISTINCT, FILTER or OVER"),
        ("max(avg(value))", "cannot hold another"),
        ("sum(lag(value))", "cannot hold a lag"),
        ("lag(value, 0)", "whole number of rows"),
        ("avg(sensor)", "is not a number"),
        ("value AS status", "two of its columns would be named `status`"),
        ("random()", "random number"),
        ("again(value)", "calls itself"),
    ] {
        let function =
            if select.starts_with("again") { "[functions.again]\narguments = ['x']\nsql = 'again(x)'" } else { "" };
        Weir::new(&(window("rows = 5", &[select]) + function)).fails(&["check"], cause);
    }
    Weir::new(&window("slidng = '5s'", &["value"])).fails(&["check"], "did you mean `sliding`");
}

#[test]
fn a_joined_interval_counts_from_its_end() {
    let join = "[views.against]\nkind = 'join'\ninput = ['signal', 'features']\nmax_age = '5s'";
    let weir = Weir::new(&(window("tumbling = '10s'", &["avg(value) AS mean"]) + join));
    weir.import("signal", readings("a", &[(1, "1"), (9, "101"), (10, "7"), (16, "9"), (24, "0")]));
    let rows = weir.rows(&format!("SELECT {SECONDS}, features_mean FROM against ORDER BY 1"));
    assert_eq!(rows, ["1,", "9,", "10,51.0", "16,", "24,8.0"]);
}
