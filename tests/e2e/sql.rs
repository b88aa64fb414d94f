//! SQL's functions, parameters, exports and shortcuts.

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn buckets_follow_the_local_clock_through_daylight_saving() {
    let weir = Weir::new("timezone = 'America/Chicago'");
    let lengths = |width: &str, day: &str| {
        let minutes = format!(
            "generate_series(TIMESTAMPTZ '{day}' - INTERVAL '2 days', TIMESTAMPTZ '{day}' + INTERVAL '2 days', INTERVAL '30 minutes')"
        );
        let bucket = format!("time_bucket('{width}', value)");
        weir.rows(&format!("SELECT count(*) / 2 FROM {minutes} WHERE CAST(local_time({bucket}) AS DATE) = '{day}' GROUP BY {bucket} ORDER BY {bucket}"))
    };
    assert_eq!([lengths("1 day", "2017-03-12"), lengths("1 day", "2017-11-05")], [["23"], ["25"]]);
    assert_eq!(lengths("6 hours", "2017-11-05"), ["7", "6", "6", "6"]);
    assert_eq!([lengths("1 hour", "2017-03-12").len(), lengths("1 hour", "2017-11-05").len()], [23, 25]);
    let at = "TIMESTAMPTZ '2017-04-01 03:00:00Z'";
    assert_eq!(
        weir.rows(&format!("SELECT time_bucket('1 month', {at}), time_bucket(INTERVAL '1 week', {at}), time_bucket('1 hour', {at}, 'Asia/Kolkata'), day_type({at}), is_peak({at})")),
        ["2017-03-01T06:00:00Z,2017-03-27T05:00:00Z,2017-04-01T02:30:00Z,weekday,false"]
    );
    let zoneless = "SELECT day_type(DATE '2023-11-06'), is_peak(local_time('2023-11-06T13:00:00Z')), instant('2023-11-06'), instant('2023-11-06T00:00:00+01:00')";
    assert_eq!(weir.rows(zoneless), ["weekday,true,2023-11-06T06:00:00Z,2023-11-05T23:00:00Z"]);
    weir.fails(&["sql", "SELECT local_time(now(), 'Mars')"], "not a time zone");
    weir.fails(&["sql", "SELECT time_bucket('0 hours', now())"], "one width");
}

#[test]
fn places_are_looked_up_measured_and_exported() {
    let weir = Weir::new(&city());
    weir.import("gps", fix("=cmd", T0, 2, 10) + &fix("b", T0, 9, 10) + &format!("c,{T0},,,1\n"));
    assert_eq!(weir.rows("SELECT vehicle, area_of('traffic', lat, lon) FROM gps ORDER BY 1"), ["'=cmd,a2", "b,", "c,"]);
    // The cell is the H3 library's answer, and a degree of a great circle is 111,195 m.
    let cell = "h3_cell(37.775938728915946, -122.41795063018799, 9)";
    let measures = format!(
        "SELECT {cell}, round(h3_lat({cell}), 2), round(h3_lon({cell}), 2), round(distance(0, 179.5, 0, -179.5)), distance(91, 0, 0, 0)"
    );
    assert_eq!(weir.rows(&measures), ["8928308280fffff,37.78,-122.42,111195.0,"]);
    weir.fails(&["sql", "SELECT area_of('gps', 1, 1)"], "no view 'gps' with areas");

    let features = |query: &str| {
        weir.ok(&["sql", query, "--output", "out.geojson"]);
        serde_json::from_slice::<Value>(&std::fs::read(weir.path("out.geojson")).unwrap()).unwrap()["features"].take()
    };
    let points = features("SELECT * FROM gps ORDER BY 1");
    assert_eq!(
        [&points[0]["geometry"]["coordinates"], &points[0]["properties"]["vehicle"], &points[2]["geometry"]],
        [&json!([2.5, 0.5]), &json!("=cmd"), &Value::Null]
    );
    let shape = features("SELECT area, max(indicator) FROM traffic WHERE events > 0 GROUP BY 1")[0]["geometry"].take();
    assert!(
        shape["coordinates"][0][0][0] == json!([2.0, 0.0])
            && shape == features("SELECT area_shape('traffic', 'a2') AS geometry")[0]["geometry"]
    );
    assert_eq!(
        features(&format!("SELECT h3_shape({cell}) AS geometry"))[0]["geometry"]["coordinates"][0]
            .as_array()
            .unwrap()
            .len(),
        7
    );
    assert_eq!(features("SELECT * FROM gps WHERE false"), json!([]));
    weir.fails(&["sql", "SELECT 1", "-o", "none.geojson"], "GeoJSON needs");
    assert!(!weir.path("none.geojson").exists());

    weir.ok(&["sql", "FROM gps", "-o", "out.parquet"]);
    assert_eq!(weir.ok(&["import", "gps", "out.parquet"]).trim(), "stored=0 repeats=3 filtered=0 rejected=0");
}

#[test]
fn parameters_are_values_and_never_sql() {
    let weir = Weir::new(GPS);
    weir.import("gps", fix("a", T0, 0, 9) + &fix("' OR '1'='1", T0 + 60, 0, 10));
    let server = weir.start();
    let ask =
        |query: &str, parameters: Value| server.sql(&json!({"query": query, "parameters": parameters}).to_string());
    assert_eq!(ask("SELECT speed FROM gps WHERE vehicle = $1", json!(["' OR '1'='1"])).ok(), json!([{"speed": 10.0}]));
    let query = "SELECT speed * ? AS scaled FROM gps WHERE time < ? AND speed > ? LIMIT ?";
    assert_eq!(ask(query, json!([2, "2023-11-13T00:00:30Z", "8.5", 5])).ok(), json!([{"scaled": 18.0}]));
    let query = "SELECT $n AS n, $none AS none FROM gps WHERE array_has($ids, vehicle)";
    assert_eq!(ask(query, json!({"n": 1.5, "none": null, "ids": ["a"]})).ok(), json!([{"n": 1.5, "none": null}]));
    ask("SELECT $1, $2", json!([1])).refused(400, "$2 has no value");
    ask("SELECT * FROM gps WHERE speed > $1", json!(["fast"])).refused(400, "the parameter $1");
    assert_eq!(
        weir.ok(&["sql", "SELECT count(*) AS n FROM gps WHERE speed < $most", "--param", "most=10", "--format", "csv"]),
        "n\n1\n"
    );
}

#[test]
fn the_latest_row_per_key_is_that_of_a_full_scan_and_skips_old_row_groups() {
    let (weir, mut random) = (Weir::new(GPS), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(2));
    // Vehicles retire on different days, and late rows make files overlap.
    for round in 0..3 {
        let row = |at: i64| {
            let time = random.random_range(0..9 * DAY / 6000) * 6000 + 2000 * round + at;
            fix(random.random_range(if time < 3 * DAY { 0..12 } else { 4..12 }), T0 + time, 0, time % 1000)
        };
        weir.import("gps", (0..1500).map(row).collect::<String>());
        if round == 1 {
            weir.ok(&["compact"]);
        }
    }
    for query in [
        "SELECT vehicle, max(time), last_value(speed ORDER BY time) FROM TABLE GROUP BY 1 ORDER BY 1",
        "SELECT DISTINCT ON (vehicle) * FROM TABLE ORDER BY vehicle, time DESC",
        "SELECT vehicle, max(time), count(*), first_value(speed ORDER BY time) FROM TABLE GROUP BY 1 ORDER BY 1",
        "SELECT DISTINCT vehicle FROM TABLE ORDER BY 1",
    ] {
        let [short, long] =
            ["gps AS own", "(SELECT * FROM gps WHERE lat < 1)"].map(|table| query.replace("TABLE", table));
        assert!(weir.rows(&short) == weir.rows(&long) && weir.rows(&short).len() == 12, "{query}");
        let files =
            |query: &str| weir.rows(&format!("EXPLAIN FORMAT indent {query}")).concat().contains("date=2023-11-13");
        assert_eq!([files(&short), files(&long)], [query.contains("count"), true], "{query}");
    }
}

#[test]
fn totals_by_key_and_of_joins_equal_those_of_the_plain_plans() {
    let (weir, mut random) = (Weir::new(GPS), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(3));
    let mut rows = |count: i64| -> String {
        let row = |at: i64| {
            let (vehicle, speed) =
                (random.random_range(0..9), Some(random.random_range(0..90)).filter(|speed| speed % 7 > 0));
            let speed = speed.filter(|_| vehicle != 3).map_or_default(|speed| speed.to_string());
            format!("a rather long name {vehicle},{},0,0,{speed}\n", T0 + at)
        };
        (0..count).map(row).collect()
    };
    weir.import("gps", rows(20_000));
    weir.ok(&["compact"]);
    let server = weir.start();
    server.send(rows(500));
    let fleet = "(SELECT 'a rather long name ' || n AS id, firm FROM VALUES (1, 'x'), (1, 'x'), (2, 'x'), (3, 'y'), (77, 'z') AS t(n, firm)) AS fleet";
    for (query, joins) in [
        ("SELECT vehicle, count(*), avg(speed), max(time), array_length(array_agg(lat)) FROM TABLE GROUP BY 1 ORDER BY 1".into(), false),
        (format!("SELECT firm, count(*), count(speed), avg(speed), sum(speed), min(time) FROM TABLE JOIN {fleet} ON vehicle = id GROUP BY 1 ORDER BY 1"), true),
        (format!("SELECT count(*), max(speed) FROM {fleet} JOIN TABLE ON vehicle = id WHERE firm = 'z'"), true),
        (format!("SELECT speed, count(*), max(firm) FROM TABLE JOIN {fleet} ON vehicle = id GROUP BY 1 ORDER BY 1"), false),
        (format!("SELECT count(*) FROM TABLE LEFT JOIN {fleet} ON vehicle = id"), false),
    ] {
        let plain = "(SELECT * REPLACE (arrow_cast(lower(vehicle), 'Utf8') AS vehicle) FROM gps)";
        let [quick, plain] = ["gps", plain].map(|table| query.replace("TABLE", table));
        assert_eq!(weir.rows(&quick), weir.rows(&plain), "{query}");
        let plan = |query: &str| weir.rows(&format!("EXPLAIN {query}")).concat();
        assert_eq!([plan(&quick).contains("__part_0"), plan(&plain).contains("__part_0")], [joins, false], "{query}");
    }
    let totals = "SELECT sum(speed), min(time), max(time) FROM gps";
    assert_eq!(weir.rows(totals), weir.rows(&format!("{totals} WHERE lat = 0")));
    assert!(!weir.rows(&format!("EXPLAIN FORMAT indent {totals}")).concat().contains("parquet"));
}

#[test]
fn a_large_row_group_that_cores_share_is_read_once() {
    let weir = Weir::new(GPS);
    weir.import("gps", (0..150_000).map(|at| fix(at % 50, T0 + at / 50, 0, at % 7)).collect::<String>());
    weir.ok(&["compact"]);
    let brief = "SELECT count(*), count(DISTINCT vehicle) FROM gps WHERE time >= '2023-11-13T00:01:00Z' AND time < '2023-11-13T00:03:00Z'";
    assert_eq!([weir.rows(brief), weir.rows(&format!("{brief} AND vehicle = '7'"))], [["6000,50"], ["120,1"]]);
}
