//! The traffic view, and the routes that serve it.

use serde_json::json;

use crate::harness::*;

const COLUMNS: &str = "area, events, vehicles, mean_speed, reference_speed, indicator, status";

#[test]
fn fixes_over_tcp_become_parquet_indicators_and_lisa() {
    let weir = Weir::new(&city().replace("min_vehicles = 1", "min_vehicles = 2"));
    let server = weir.start();
    let minute: String = (0..4)
        .flat_map(|area| [fix("a", T0 + area, area, 10 * area), fix("b", T0 + 59, area, 10 * area + 20)])
        .collect();
    let left_out = format!("{}{}c,{T0},,,5\nc,{T0},0.5,0.5,\n", fix("c", T0, 9, 30), fix("c", T0, 0, 251));
    let next = fix("a", T0 + 60, 0, 30) + &fix("a", T0 + 61, 0, 50);
    assert_eq!(server.send(minute + &left_out + &next), "ok stored=14 repeats=0 filtered=0 rejected=0");

    let latest = server.get("/v1/traffic/traffic?area=a1").ok();
    assert_eq!(
        (&latest["time"], &latest["stale"], &latest["rows"][0]["indicator"]),
        (&json!("2023-11-13T00:00:00Z"), &json!(true), &json!(0.5))
    );
    assert!(latest["age_seconds"].as_f64().unwrap() > (now() - T0 - 1000) as f64);
    let map = server.get("/v1/views/hotspots?format=geojson").ok();
    assert_eq!(
        (&map["features"][3]["properties"]["quadrant"], &map["features"][3]["geometry"]["coordinates"][0][0][0]),
        (&json!("HH"), &json!([3.0, 0.0]))
    );
    assert_eq!(
        server.get(&format!("/v1/views/traffic?from={T0}&to=2023-11-13T00:01:00Z")).ok()["rows"]
            .as_array()
            .unwrap()
            .len(),
        4
    );
    assert_eq!(server.get(&format!("/v1/views/traffic?to={T0}")).ok()["rows"], json!([]));
    server.get("/v1/traffic/hotspots").refused(404, "no traffic view");
    server.get("/v1/traffic/traffic?area=zz").refused(404, "no area `zz`");
    server.get("/v1/traffic/traffic?from=soon").refused(400, "`from`");
    server.stop();

    let expected = [
        "a0,2,2,10.0,40.0,0.25,ok,speed",
        "a1,2,2,20.0,40.0,0.5,ok,speed",
        "a2,2,2,30.0,40.0,0.75,ok,speed",
        "a3,2,2,40.0,40.0,1.0,ok,speed",
        "a0,2,1,40.0,40.0,,sparse,open",
    ];
    assert_eq!(weir.rows(&format!("SELECT {COLUMNS}, layer FROM traffic ORDER BY time, area")), expected);
    assert_eq!(
        weir.rows("SELECT node, round(i, 9), quadrant FROM hotspots ORDER BY 1"),
        ["a0,0.6,LL", "a1,0.2,LL", "a2,0.2,HH", "a3,0.6,HH"]
    );
    let skipped = weir.rows("SELECT reason, events FROM traffic_skipped ORDER BY 1");
    assert_eq!(skipped, ["implausible_speed,1", "no_position,1", "no_speed,1", "outside_areas,1"]);
    assert_eq!(weir.rows("SELECT sum(rows) FROM weir_files WHERE name = 'gps' AND location LIKE '%/archive/gps/date=2023-11-13/%.parquet'"), ["14"]);
    assert!(weir.files("log").is_empty());
}

#[test]
fn references_come_from_a_property_and_units_are_converted() {
    let weir = Weir::new(&city().replace("40.0", "'limit'").replace("km/h", "m/s"));
    weir.import("gps", fix("a", T0, 0, 10) + &fix("a", T0 + 1, 2, 10));
    assert_eq!(
        weir.rows(&format!("SELECT {COLUMNS}, layer FROM traffic ORDER BY area")),
        ["a0,1,1,36.0,0.0,,no_reference,batch", "a2,1,1,36.0,40.0,0.9,ok,batch"]
    );
}

#[test]
fn the_learned_reference_follows_day_type_local_hour_and_eight_weeks() {
    let weir =
        Weir::new(&format!("timezone = 'Asia/Tokyo'\n{}", city().replace("reference = 40.0", "min_intervals = 1")));
    // T0 is 09:00 on a Monday in Tokyo.
    let days = [(0, 0, 10), (0, 60, 30), (1, 0, 80), (1, 3600, 20), (5, 0, 50), (6, 0, 70), (57, 0, 40)];
    weir.import("gps", days.map(|(day, second, speed)| fix("a", T0 + day * DAY + second, 0, speed)).concat());
    let references = || weir.rows("SELECT reference_speed, reference_basis, status FROM traffic ORDER BY time");
    let mut expected = [
        ",,no_reference",
        "10.0,all_earlier,ok",
        "20.0,day_type_hour,ok",
        "40.0,all_earlier,ok",
        "35.0,all_earlier,ok",
        "50.0,day_type_hour,ok",
        "80.0,day_type_hour,ok",
    ];
    assert_eq!(references(), expected);

    // A late fix changes the references that were learned from its interval, and no others.
    weir.import("gps", fix("b", T0 + DAY, 0, 120));
    [expected[3], expected[4], expected[6]] = ["60.0,all_earlier,ok", "52.0,all_earlier,ok", "100.0,day_type_hour,ok"];
    assert_eq!(references(), expected);
    weir.assert_verified();
}
