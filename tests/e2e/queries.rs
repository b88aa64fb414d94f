//! The shipped queries, on traffic whose answers can be worked out by hand.

use crate::harness::*;

/// A week from Monday in Helsinki, with a fix an hour in each of two areas. `a0` runs at 40 km/h, at 20 in the
/// morning peak, and at 10 on Friday at eight. `a1` runs at 30 plus the hour.
fn week() -> Weir {
    let weir = Weir::new(&format!("timezone = 'Europe/Helsinki'\n{}", city()));
    let fixes = (0..7 * 24).map(|at| {
        let speed = match (at / 24, at % 24) {
            (4, 8) => 10,
            (0..5, 6..9) => 20,
            _ => 40,
        };
        let time = T0 + 3600 * (at - 2);
        fix("a", time, 0, speed) + &fix("b", time, 1, 30 + at % 24)
    });
    weir.import(
        "gps",
        fixes.collect::<String>() + &format!("c,{T0},,,5\nc,{},0,0,-1\nbroken\n", T0 + 1).replace(",0,0,", ",9,9,"),
    );
    weir
}

#[test]
fn each_gives_its_expected_result_as_a_function_and_as_a_file() {
    let weir = week();
    for (name, columns, condition, expected) in [
        (
            "hourly_profile",
            "day_type, mean_speed, intervals, status",
            "area = 'a0' AND hour = 8",
            &["weekday,,5,too_few_intervals", "weekend,,2,too_few_intervals"][..],
        ),
        (
            "daily_profile",
            "weekday, round(mean_speed, 3)",
            "area = 'a0' AND weekday > 3",
            &["4,37.5", "5,37.083", "6,40.0", "7,40.0"],
        ),
        ("free_flow_speed", "*", "true", &["a0,40.0,138,ok", "a1,50.45,138,ok"]),
        ("travel_time_index", "area, round(travel_time_index, 4)", "true", &["a0,1.3483", "a1,1.2012"]),
        ("planning_time_index", "area, round(planning_time_index, 4)", "true", &["a0,2.0", "a1,1.4014"]),
        (
            "congested_hours",
            "*",
            "day IN ('2023-11-17', '2023-11-18')",
            &[
                "a0,2023-11-17,3,24,24,ok",
                "a0,2023-11-18,0,24,24,ok",
                "a1,2023-11-17,8,24,24,ok",
                "a1,2023-11-18,8,24,24,ok",
            ],
        ),
        ("worst_areas", "place, area, round(slow_share * 168)", "true", &["1,a0,15.0", "2,a1,0.0"]),
        ("feed_quality", "*", "day = '2023-11-13'", &["2023-11-13,50,3,24,1,1,0"]),
        ("feed_quality", "fixes, rejected", "rejected > 0", &[",1"]),
    ] {
        let table = if name == "feed_quality" { "gps" } else { "traffic" };
        assert_eq!(
            weir.rows(&format!("SELECT {columns} FROM {name}('{table}') WHERE {condition} ORDER BY 1, 2")),
            expected,
            "{name}"
        );
        let file = std::fs::read_to_string(format!("{}/sql/queries/{name}.sql", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let keys = |query: String| {
            Vec::from_iter(weir.rows(&query).iter().map(|row| Vec::from_iter(row.split(',').take(2)).join(",")))
        };
        assert_eq!(keys(format!("FROM {name}('{table}')")), keys(file), "{name}");
    }
    let two_days = "travel_time_index('traffic', '2023-11-16T00:00:00Z', '2023-11-18T00:00:00Z')";
    assert_eq!(
        weir.rows(&format!("SELECT round(peak_speed * 12), intervals FROM {two_days} WHERE area = 'a0'")),
        ["350.0,12"]
    );
    assert_eq!(
        weir.rows("SELECT day, hours FROM congested_hours('traffic', '2023-11-14', '2023-11-16') LIMIT 2"),
        ["2023-11-14,24", "2023-11-15,24"]
    );
    weir.fails(&["sql", "FROM worst_areas('traffic\"; --')"], "takes a table's name");
}

#[test]
fn a_result_from_too_small_a_sample_is_null_with_a_status() {
    let weir = Weir::new(&city());
    weir.write("areas.geojson", areas(5));
    // Each area's interval count and speed from 05:00, and then from 07:00, which is a peak hour.
    let samples =
        [[(10, 40), (20, 20)], [(9, 40), (20, 20)], [(10, 40), (19, 20)], [(10, 40), (20, 1)], [(0, 0), (9, 2)]];
    let mut fixes = String::new();
    for (area, hours) in (0..).zip(samples) {
        for (hour, (interval_count, speed)) in [5, 7].into_iter().zip(hours) {
            fixes.extend((0..interval_count).map(|minute| fix(area, T0 + 3600 * hour + 60 * minute, area, speed)));
        }
    }
    weir.import("gps", fixes);
    for (query, expected) in [
        ("area, intervals FROM worst_areas('traffic')", &["a3,30", "a1,29", "a0,30", "a2,29"][..]),
        ("* FROM free_flow_speed('traffic') WHERE area < 'a2'", &["a0,40.0,10,ok", "a1,,9,too_few_intervals"]),
        (
            "* FROM planning_time_index('traffic')",
            &[
                "a0,40.0,20.0,2.0,20,10,ok",
                "a1,,20.0,,20,9,no_free_flow",
                "a2,40.0,,,19,10,too_few_intervals",
                "a3,40.0,1.0,,20,10,standstill",
                "a4,,,,9,0,too_few_intervals",
            ],
        ),
        (
            "area, travel_time_index, status FROM travel_time_index('traffic')",
            &["a0,2.0,ok", "a1,,no_free_flow", "a2,2.0,ok", "a3,,standstill", "a4,,too_few_intervals"],
        ),
        (
            "area, congested_hours, status FROM congested_hours('traffic') WHERE area IN ('a0', 'a1', 'a4')",
            &["a0,1,ok", "a1,,no_free_flow", "a4,,too_few_intervals"],
        ),
        (
            "mean_speed, indicator, speed_ratio, intervals, status FROM hourly_profile('traffic') WHERE area = 'a1'",
            &[",,,9,too_few_intervals", "20.0,0.5,0.5,20,ok"],
        ),
        ("mean_speed, status FROM daily_profile('traffic') WHERE area > 'a2'", &["14.0,ok", ",too_few_intervals"]),
    ] {
        assert_eq!(weir.rows(&format!("SELECT {query}")), expected, "{query}");
    }
}

#[test]
fn feed_quality_reads_the_columns_and_unit_of_a_traffic_view() {
    let config = city().replace("lat double", "y double").replace("lon double", "x double").replace("km/h", "m/s");
    let weir = Weir::new(&config.replace("speed_unit", "lat = 'y'\nlon = 'x'\nspeed_unit"));
    // 70 m/s is 252 km/h.
    weir.import("gps", fix("a", T0, 0, 69) + &fix("a", T0 + 60, 0, 70) + &format!("b,{T0},,,5\n"));
    assert_eq!(weir.rows("SELECT * FROM feed_quality('gps') WHERE fixes > 0"), ["2023-11-13,3,2,2,1,1,0"]);
}

#[test]
fn a_jam_that_comes_back_is_a_recurring_hot_spot() {
    let weir = Weir::new(&city().replace("permutations = 99", "permutations = 9999"));
    weir.write("areas.geojson", areas(60));
    let morning = |day: i64, jam: std::ops::Range<i64>| {
        (0..60).map(move |area| {
            fix(
                area,
                T0 + day * DAY + 8 * 3600,
                area,
                if jam.contains(&area) { 3 + (area - jam.start - 1).abs() * (area - jam.start) } else { 40 + area % 3 },
            )
        })
    };
    weir.import(
        "gps",
        [morning(0, 10..13), morning(1, 10..13), morning(2, 40..43)].into_iter().flatten().collect::<String>(),
    );
    weir.edit("permutations = 9999", "permutations = 9999\nneighbours = { nearest = 2 }\none_sided = true");
    let rows = "SELECT * FROM (SELECT * REPLACE (p < 0.005 AS significant) FROM hotspots)";
    assert_eq!(
        weir.rows(&format!("WITH loose AS ({rows}) FROM recurring_hot_spots('loose')")),
        ["a11,weekday,8,LL,2,3"]
    );
}
