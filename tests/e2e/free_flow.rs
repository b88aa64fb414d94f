//! A traffic view's free-flow speed and `speed_ratio`, and the minimum sample of its learned speeds.

use serde_json::json;

use crate::harness::*;

const RATIOS: &str = "reference_speed, indicator, status, free_flow_speed, speed_ratio, ratio_status";

/// A traffic view with the default `reference`, `min_vehicles` and `min_intervals`.
fn build_default_config() -> String {
    city().replace("reference = 40.0\nmin_vehicles = 1\n", "")
}

/// Returns one fix for each of three vehicles, which is the default `min_vehicles`.
fn format_interval(time: i64, area: i64, speed: i64) -> String {
    (0..3).map(|vehicle| fix(format!("v{area}_{vehicle}"), time, area, speed)).collect()
}

/// Returns consecutive one-minute intervals from `start`.
fn format_intervals(start: i64, area: i64, speeds: impl IntoIterator<Item = i64>) -> String {
    (0..).zip(speeds).map(|(minute, speed)| format_interval(start + 60 * minute, area, speed)).collect()
}

#[test]
fn a_daily_jam_ranks_first_although_it_is_usual() {
    let weir = Weir::new(&build_default_config().replace("\"1m\"", "\"15m\""));
    let format_quarter_hour = |index: i64| {
        let is_jam = index / 96 % 7 < 5 && (16..19).contains(&(index / 4 % 24));
        let time = T0 + 900 * index;
        format_interval(time, 0, 50) + &format_interval(time, 1, if is_jam { 10 } else { 50 })
    };
    weir.import("gps", (0..14 * 96).map(format_quarter_hour).collect::<String>());
    assert_eq!(
        weir.rows(&format!("SELECT {RATIOS} FROM traffic WHERE area = 'a1' AND time = '2023-11-21T17:00:00Z'")),
        ["10.0,1.0,ok,50.0,0.2,ok"]
    );
    // 60 of the second week's 672 intervals are at a fifth of free flow.
    assert_eq!(
        weir.rows(
            "SELECT place, area, round(speed_ratio, 4), round(slow_share, 4), intervals \
             FROM worst_areas('traffic', '2023-11-20', '2023-11-27') ORDER BY 1"
        ),
        ["1,a1,0.9286,0.0893,672", "2,a0,1.0,0.0,672"]
    );
    let first_with_total = weir.rows("SELECT *, count(*) OVER () FROM worst_areas('traffic') ORDER BY place LIMIT 1");
    assert!(first_with_total[0].ends_with(",2"), "the limit was applied before the window: {first_with_total:?}");
}

#[test]
fn learned_speeds_need_ten_intervals_with_enough_vehicles() {
    let weir = Weir::new(&build_default_config());
    let lone_vehicle: String = (0..20).map(|minute| fix("lone", T0 + 60 * minute, 0, 2)).collect();
    weir.import("gps", lone_vehicle + &format_intervals(T0 + 1200, 0, [30; 11]) + &fix("lone", T0 + 3000, 0, 2));
    let summary = format!("SELECT {RATIOS}, count(*) FROM traffic GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY min(time)");
    assert_eq!(
        weir.rows(&summary),
        [
            ",,sparse,,,sparse,20",
            ",,no_reference,,,no_free_flow,10",
            "30.0,1.0,ok,30.0,1.0,ok,1",
            "30.0,,sparse,30.0,,sparse,1"
        ]
    );

    // Two late vehicles make the first interval count, so the minimum is reached one interval earlier.
    weir.import("gps", fix("b", T0, 0, 44) + &fix("c", T0, 0, 44));
    assert_eq!(weir.count("traffic WHERE indicator = 1 AND speed_ratio = 1"), 2);
    weir.assert_verified();

    weir.edit("speed_unit", "min_intervals = 0\nspeed_unit");
    weir.fails(&["check"], "`min_intervals` must be at least 1");
}

#[test]
fn an_hour_with_too_few_intervals_uses_all_earlier_intervals() {
    let weir = Weir::new(&build_default_config());
    let monday = format_intervals(T0, 0, [20; 9]) + &format_intervals(T0 + 3600, 0, [39; 10]);
    weir.import("gps", monday + &format_interval(T0 + DAY, 0, 30) + &format_interval(T0 + DAY + 3600, 0, 30));
    assert_eq!(
        weir.rows("SELECT reference_speed, reference_basis FROM traffic WHERE mean_speed = 30 ORDER BY time"),
        ["30.0,all_earlier", "39.0,day_type_hour"]
    );
}

#[test]
fn free_flow_ignores_an_outlier_and_is_unknown_in_a_depot() {
    let weir = Weir::new(&build_default_config());
    let road = format_intervals(T0, 0, [240, 10, 10, 10, 10, 10, 10, 40, 40, 40, 20]);
    let depot = format_intervals(T0, 1, [1, 0, 2, 0, 1, 0, 2, 0, 1, 0, 30]);
    weir.import("gps", road + &depot);
    assert_eq!(
        weir.rows(
            "SELECT area, free_flow_speed, speed_ratio, ratio_status FROM traffic \
             WHERE time = '2023-11-13T00:10:00Z' ORDER BY area"
        ),
        ["a0,40.0,0.5,ok", "a1,,,no_free_flow"]
    );
}

#[test]
fn free_flow_covers_eight_weeks_in_both_layers_and_across_restarts() {
    let weir = Weir::new(&build_default_config());
    for (day, speed) in [(0, 80), (30, 40), (56, 40), (57, 40)] {
        let server = weir.start();
        server.send(format_intervals(T0 + day * DAY, 0, [speed; 10]));
        server.stop();
    }
    let query = "SELECT coalesce(free_flow_speed, 0) FROM traffic WHERE date_part('minute', time) = 0 ORDER BY time";
    assert_eq!(weir.rows(query), ["0.0", "80.0", "80.0", "40.0"]);
    weir.assert_verified();

    weir.import("gps", format_intervals(T0 + DAY + 60, 0, [60; 10]));
    assert_eq!(weir.rows(query), ["0.0", "80.0", "80.0", "60.0"]);
    weir.assert_verified();
}

#[test]
fn a_configured_free_flow_applies_from_the_first_interval() {
    let weir = Weir::new(&city());
    weir.import("gps", fix("a", T0, 0, 10) + &fix("b", T0, 1, 10));
    let query = format!("SELECT {RATIOS} FROM traffic ORDER BY area");
    assert_eq!(weir.rows(&query), ["40.0,0.25,ok,40.0,0.25,ok"; 2]);
    weir.edit("reference = 40.0", "free_flow = 'limit'");
    assert_eq!(weir.rows(&query), [",,no_reference,0.0,,no_free_flow", ",,no_reference,20.0,0.5,ok"]);

    let server = weir.start();
    let row = server.get("/v1/traffic/traffic?area=a1").ok()["rows"][0].take();
    let properties = server.get("/v1/traffic/traffic?area=a1&format=geojson").ok()["features"][0]["properties"].take();
    for actual in [row, properties] {
        assert_eq!((&actual["free_flow_speed"], &actual["speed_ratio"]), (&json!(20.0), &json!(0.5)));
    }
    weir.edit("'limit'", "'maxspeed'");
    weir.fails(&["check"], "no area has the property `maxspeed` that `free_flow` names");
}

/// With `parked`, the first intervals after the retention cutoff look back to deleted input and are frozen.
#[test]
fn a_frozen_boundary_within_a_day_keeps_its_rows_and_what_was_learned_from_them() {
    let weir = Weir::new(&build_default_config().replace("speed_unit", "parked = '5m'\nspeed_unit"));
    let midnight = (now() / DAY - 3) * DAY;
    weir.import("gps", format_intervals(midnight - 600, 0, 20..60));
    // Retention rounds its cutoff down to a whole day, which gives `midnight`.
    weir.edit("lateness", &format!("retention = '{}s'\nlateness", now() - midnight - DAY / 2));
    let server = weir.start();
    eventually("retention", || weir.count("gps") == 90);
    weir.assert_verified();
    server.stop();

    let frozen_rows = format!("SELECT * FROM traffic WHERE to_unixtime(time) < {} ORDER BY time", midnight + 300);
    let expected = weir.rows(&frozen_rows);
    weir.edit("speed_unit", "free_flow = 90\nspeed_unit");
    assert!(weir.count("traffic WHERE free_flow_speed = 90") > 0);
    assert_eq!(weir.rows(&frozen_rows), expected);
    weir.assert_verified();
}
