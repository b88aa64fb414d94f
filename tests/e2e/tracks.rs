//! Traffic views that follow vehicles: derived speeds, time weights, parking, dwelling and corridors.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::harness::*;

/// Degrees of latitude.
const METRE: f64 = 1.0 / 111_195.08;

fn tracking(settings: &str) -> Weir {
    Weir::new(&city().replace("min_vehicles = 1", &format!("min_vehicles = 1\n{settings}")))
}

/// A fix in the first area, `north` metres from its middle.
fn at(vehicle: &str, second: i64, north: i64, speed: &str) -> String {
    format!("{vehicle},{},{},0.5,{speed}\n", T0 + second, 0.5 + north as f64 * METRE)
}

fn speeds(weir: &Weir) -> Vec<String> {
    weir.rows(&format!("SELECT to_unixtime(time) - {T0}, events, round(mean_speed, 3) FROM traffic ORDER BY 1"))
}

fn skipped(weir: &Weir) -> Vec<String> {
    weir.rows("SELECT reason, sum(events) FROM traffic_skipped GROUP BY 1 ORDER BY 1")
}

#[test]
fn a_missing_speed_comes_from_the_previous_position_and_a_late_fix_corrects_the_next_interval() {
    let weir = tracking("derive_speed = true");
    weir.import(
        "gps",
        [at("a", 10, 0, ""), at("a", 130, 1200, ""), at("a", 190, 1200, "50"), at("a", 600, 5000, "")].concat(),
    );
    assert_eq!(
        (speeds(&weir), skipped(&weir)),
        (vec!["120,1,36.0".into(), "180,1,50.0".into()], vec!["no_speed,2".into()])
    );
    weir.import("gps", at("a", 110, 1100, ""));
    assert_eq!(speeds(&weir), ["60,1,39.6", "120,1,18.0", "180,1,50.0"]);
    weir.assert_verified();
}

#[test]
fn with_time_weights_a_chatty_vehicle_counts_no_more() {
    let weir = tracking("weight = 'time'");
    let chatty = (0..120).map(|second| at("chatty", second, 3 * second, "10"));
    let quiet = (0..4).map(|turn| at("quiet", 30 * turn + 29, 400 * turn, "50"));
    weir.import("gps", chatty.chain(quiet).chain([at("once", 5, 0, "90")]).collect::<String>());
    assert_eq!(
        (speeds(&weir), skipped(&weir)),
        (vec!["0,62,30.0".into(), "60,62,30.0".into()], vec!["lone_fix,1".into()])
    );
    assert_eq!(weir.rows("SELECT DISTINCT seconds FROM traffic"), ["120.0"]);
}

#[test]
fn parked_and_dwelling_vehicles_are_left_out_and_a_queue_is_kept() {
    let weir = tracking("parked = '3m'\ndwelling = { stops = 'stops.txt' }");
    weir.write(
        "stops.txt",
        format!("stop_id,stop_name,stop_lat,stop_lon\n1,\"Main, North\",{},0.5\n2,Entrance,,\n", 0.5 + 5000.0 * METRE),
    );
    let fixes = (0..60).flat_map(|turn| {
        let second = 10 * turn;
        [at("parked", second, turn % 2 * 8, "0"), at("queue", second, 1000 + turn / 6 * 15, "0")]
    });
    weir.import("gps", fixes.chain([at("bus", 0, 5010, "0"), at("passing", 0, 5010, "30")]).collect::<String>());
    // Of its 42 fixes after three minutes, the first few may fall within the precision of the lookback.
    let left_out = skipped(&weir);
    assert!(
        left_out[0] == "dwelling,1" && (39..=42).any(|count| left_out[1] == format!("parked,{count}")),
        "{left_out:?}"
    );
    assert_eq!(weir.rows("SELECT vehicles, events FROM traffic ORDER BY time DESC LIMIT 1"), ["1,6"]);
    weir.edit("{ stops = 'stops.txt' }", "{ column = 'speed', is = ['30'] }");
    assert_eq!(weir.rows("SELECT sum(events) FROM traffic_skipped WHERE reason = 'dwelling'"), ["1"]);
    // A stay is followed however short the gap is beside it.
    weir.edit("parked = '3m'", "parked = '7m'\nmax_gap = '10s'");
    assert_eq!(weir.rows("SELECT vehicles, events FROM traffic ORDER BY time DESC LIMIT 1"), ["1,6"]);
}

#[test]
fn a_corridor_takes_the_vehicles_that_head_along_it() {
    let weir = tracking("");
    weir.edit(
        r#"file = "areas.geojson", id = "name""#,
        "file = 'roads.geojson', id = 'name', width = 40, direction = 'both'",
    );
    let road = json!({"type": "LineString", "coordinates": [[0.5, 0.5], [0.5, 0.51], [0.5, 0.52]]});
    weir.write(
        "roads.geojson",
        json!({"type": "Feature", "properties": {"name": "Main"}, "geometry": road}).to_string(),
    );
    let east = |vehicle: &str, second: i64, metres: f64, north: f64| {
        format!("{vehicle},{},{},{},99\n", T0 + second, 0.51 + north * METRE, 0.5 + metres * METRE)
    };
    let fixes = [
        [at("north", 0, 100, "10"), at("north", 10, 200, "10"), at("north", 70, 200, "0")].concat(),
        [at("south", 0, 900, "50"), at("south", 10, 700, "50")].concat(),
        [east("crossing", 0, -90.0, 0.0), east("crossing", 10, 0.0, 0.0)].concat(),
        [east("beside", 0, 21.0, 0.0), east("beside", 10, 21.0, 100.0)].concat(),
    ];
    weir.import("gps", fixes.concat());
    let rows = weir.rows("SELECT area, mean_speed FROM traffic ORDER BY time, area");
    assert_eq!(rows, ["Main backward,50.0", "Main forward,10.0", "Main forward,0.0"]);
    assert_eq!(skipped(&weir), ["no_heading,2", "other_direction,1", "outside_areas,3"]);
    weir.edit(", width = 40, direction = 'both'", "");
    weir.fails(&["check"], "give a `width`");
}

#[test]
fn tracks_do_not_depend_on_arrival_order_or_restarts() {
    let settings = "derive_speed = true\nweight = 'time'\nparked = '2m'\nmax_gap = '90s'";
    let (imported, live, mut random) =
        (tracking(settings), tracking(settings), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
    [&imported, &live].iter().for_each(|weir| weir.edit("reference = 40.0", "min_intervals = 2"));
    let (mut places, mut fixes) = ([0; 12], Vec::new());
    for second in -900..900 {
        let vehicle = random.random_range(0..places.len());
        places[vehicle] += if (second / 300 + vehicle as i64) % 3 == 0 { 0 } else { random.random_range(0..60) };
        fixes.push(at(&vehicle.to_string(), second, places[vehicle], ["", "20"][vehicle % 2]));
    }
    imported.import("gps", fixes.concat());
    for (round, part) in fixes.chunks_mut(450).enumerate() {
        let server = live.start();
        // In order, only the restart can go wrong; shuffled, most rows are late.
        if round % 2 == 0 {
            part.shuffle(&mut random);
        }
        part.chunks(50).for_each(|lines| drop(server.send(lines.concat())));
        if round == 1 {
            server.stop();
        }
    }
    live.import("gps", &fixes[0]);
    live.assert_verified();
    for table in ["traffic", "traffic_skipped"] {
        let [a, b] =
            [&imported, &live].map(|weir| weir.rows(&format!("SELECT * EXCLUDE (layer) FROM {table} ORDER BY 1, 2")));
        assert!(a == b && a.len() > 20, "{a:?} {b:?}");
    }
}

#[test]
fn an_import_says_when_no_row_is_ok() {
    let weir = Weir::new(&city().replace("min_vehicles = 1", "min_vehicles = 2"));
    let notes = |lines: String| {
        weir.write("input", lines);
        String::from_utf8(weir.command(&["import", "gps", "input"]).output().unwrap().stderr).unwrap()
    };
    let lone = at("a", 0, 0, "10") + &at("a", 60, 0, "10");
    assert_eq!(notes(lone.clone()), "in this period, no row of `traffic` is `ok`: sparse=2\n");
    assert_eq!(notes(lone + &at("b", 60, 0, "10")), "");
}

#[test]
fn swapped_coordinates_and_a_wrong_unit_are_named() {
    let weir = tracking("");
    let advice = |lines: String| {
        weir.write("input", lines);
        String::from_utf8(weir.command(&["import", "gps", "input"]).output().unwrap().stderr).unwrap()
    };
    let drive =
        |vehicle: &str, speed: &str| (0..50).map(|turn| at(vehicle, 10 * turn, 100 * turn, speed)).collect::<String>();
    assert_eq!(advice(drive("right", "36")), "");
    assert!(advice(drive("slow", "10")).contains("`speed_unit` is probably \"m/s\""));
    let swapped: String = (0..50).map(|turn| format!("swapped,{},2.5,0.5,10\n", T0 + turn)).collect();
    let said = advice(swapped.clone());
    assert!(
        said.contains("100% of the fixes") && said.contains("swapped") && said.contains("outside_areas=50"),
        "{said}"
    );

    let server = weir.start();
    server.send(swapped.replace("swapped", "live"));
    eventually("the advice", || weir.count("weir_views WHERE advice LIKE '%swapped%'") == 1);
}
