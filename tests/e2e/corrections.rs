//! Late rows, awkward clocks and changed definitions all end in the same rows as an orderly feed.

use std::io::Write;

use serde_json::json;

use crate::harness::*;

const ROWS: &str = "SELECT * EXCLUDE (layer) FROM traffic WHERE layer <> 'open' ORDER BY time, area";

#[test]
fn a_late_row_is_folded_in_unasked_through_downstream_views() {
    let weir = Weir::new(&city());
    let server = weir.start();
    server.send(
        (0..3)
            .flat_map(|minute| (0..4).map(move |area| fix("a", T0 + 60 * minute + area, area, 10 + area)))
            .collect::<String>(),
    );
    server.send(fix("b", T0, 0, 70));
    let values = || weir.rows("SELECT value, layer FROM hotspots WHERE node = 'a0' ORDER BY time");
    eventually("the correction", || values() == ["1.0,batch", "0.25,speed"]);
    weir.assert_verified();
    let metrics = server.get("/metrics").send().unwrap().text().unwrap();
    for line in [
        "weir_late_rows_total{view=\"traffic\"} 1\n",
        "weir_rows_total{stream=\"gps\",source=\"fleet\",outcome=\"stored\"} 13\n",
        "weir_pending_correction_seconds{view=\"hotspots\"} 0.0\n",
        "weir_watermark_lag_seconds{view=\"traffic\"} ",
    ] {
        assert!(metrics.contains(line), "{line}: {metrics}");
    }
}

#[test]
fn a_quiet_feed_closes_its_last_interval_and_then_goes_stale() {
    let weir = Weir::new(&city().replace("\"1m\"", "'2s'"));
    let server = weir.start();
    let latest = || server.get("/v1/traffic/traffic").ok();
    assert_eq!((&latest()["rows"], &latest()["stale"]), (&json!([]), &json!(true)));
    eventually("a fresh answer", || {
        server.send(fix("a", now(), 0, 10)).starts_with("ok") && latest()["stale"] == false
    });
    server.send(fix("a", now() + 1, 1, 20));
    eventually("the last interval", || weir.count("traffic WHERE area = 'a1' AND layer <> 'open'") == 1);
    eventually("staleness", || latest()["stale"] == true);
}

#[test]
fn wrong_clocks_do_not_make_the_others_late() {
    let weir = Weir::new(&city());
    let server = weir.start();
    let reset = "reset,1970-01-01T00:00:05Z,0.5,0.5,10\n".to_owned();
    let wrong = [fix("fast", now() + 3600, 0, 10), fix("far", 4_070_908_800, 0, 10), reset].concat();
    assert_eq!(server.send(fix("a", T0, 0, 10) + &wrong), "ok stored=3 repeats=0 filtered=0 rejected=1");
    server.send(fix("a", T0 + 60, 0, 10) + &fix("a", T0 + 120, 0, 10));
    // After a minute without rows the watermark moves on, and a verification from 1970 can take that long.
    assert_eq!(
        weir.rows("SELECT layer FROM traffic WHERE time > '2000-01-01' ORDER BY time"),
        ["speed", "speed", "open", "open"]
    );
    weir.assert_verified();
    assert_eq!(weir.rows("SELECT time FROM traffic WHERE time < '2000-01-01'"), ["1970-01-01T00:00:00Z"]);
    assert_eq!(weir.count("rejects WHERE reason LIKE '%a day ahead%'"), 1);
}

#[test]
fn a_pause_in_a_month_long_replay_makes_nothing_late() {
    let weir = Weir::new(&city());
    let server = weir.start();
    let fixes: Vec<String> = (0..30 * 24)
        .flat_map(|hour| [58, 59].map(|second| fix("a", T0 + 3600 * hour + second, hour % 4, 30)))
        .collect();
    let mut connection = server.connect("fleet");
    connection.write_all(fixes[..701].concat().as_bytes()).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(5));
    connection.write_all(fixes[701..].concat().as_bytes()).unwrap();
    assert!(finish(connection).starts_with("ok stored=1440"));
    assert_eq!(weir.rows("SELECT sum(late_rows) FROM weir_views"), ["0"]);
    assert_eq!(weir.count("traffic WHERE events = 2 AND layer <> 'batch'"), 720);
}

#[test]
fn one_import_spans_ten_years_in_any_order() {
    let weir = Weir::new(&city().replace("reference = 40.0", "min_intervals = 2"));
    weir.import(
        "gps",
        (0..200).map(|at| fix("a", T0 - (at * 37 % 200) * 19 * DAY, at % 4, 20 + at % 30)).collect::<String>(),
    );
    assert_eq!((weir.count("traffic"), weir.count("hotspots")), (200, 800));
    weir.assert_verified();
}

#[test]
fn a_million_keys() {
    let weir = Weir::new(&city());
    let server = weir.start();
    let fixes: String = (0..1_000_000).map(|vehicle| fix(vehicle, T0 + vehicle % 60, vehicle % 2, 30)).collect();
    assert!(server.send(fixes + &fix(0, T0 + 60, 0, 30)).starts_with("ok stored=1000001 repeats=0"));
    assert!(server.send(fix(999_999, T0 + 39, 1, 30)).starts_with("ok stored=0 repeats=1"));
    eventually("the interval", || {
        weir.rows("SELECT vehicles FROM traffic WHERE layer <> 'open'") == ["500000", "500000"]
    });
}

#[test]
fn changed_settings_or_areas_rebuild_a_view_and_those_below() {
    let fixes: String = (0..40).map(|at| fix(at % 3, T0 + 3000 * at, at % 5, at)).collect();
    let (weir, fresh) = (Weir::new(&city()), Weir::new(&city().replace("40.0", "20.0")));
    weir.import("gps", &fixes);
    let files = weir.files("archive");
    weir.edit("min_vehicles = 1", "# Only the spelling changes.\nmin_vehicles=1");
    assert_eq!((weir.count("traffic"), weir.files("archive")), (32, files));

    weir.edit("40.0", "20.0");
    assert_eq!(weir.count("traffic WHERE reference_speed = 20"), 32);
    for each in [&weir, &fresh] {
        each.write("areas.geojson", areas(5));
    }
    fresh.import("gps", &fixes);
    let _server = weir.start();
    weir.assert_verified();
    assert_eq!((weir.rows(ROWS), weir.count("hotspots")), (fresh.rows(ROWS), 200));
}

#[test]
fn verify_reports_rows_that_their_input_does_not_give() {
    let (weir, other) = (Weir::new(&city()), Weir::new(&city()));
    weir.import("gps", fix("a", T0, 0, 10));
    other.import("gps", fix("a", T0, 0, 20));
    std::fs::copy(&other.files("archive/gps")[0], &weir.files("archive/gps")[0]).unwrap();
    weir.fails(&["verify"], "1 intervals differ");
}

#[test]
fn intervals_whose_input_expired_are_frozen() {
    let weir = Weir::new(&city());
    let recent = now() - DAY;
    weir.import("gps", [fix("a", T0, 0, 10), fix("b", T0, 0, 30), fix("a", recent, 0, 10)].concat());
    let before = weir.rows(ROWS);
    weir.edit("lateness", "retention = '30d'\nlateness");
    let server = weir.start();
    eventually("retention", || weir.files("archive/gps").len() == 1);
    assert!(server.send(fix("late", T0, 0, 200)).starts_with("ok stored=1"));
    weir.assert_verified();
    assert_eq!(weir.rows(ROWS), before);
    assert!(weir.ok(&["verify", "--format", "csv"]).contains("traffic,1,0,1,0,"));
    server.stop();
    weir.edit("permutations = 99", "permutations = 999");
    assert_eq!(weir.count("hotspots h JOIN weir_views v ON h.definition = v.definition"), 8);

    // They outlive the catalog.
    std::fs::remove_file(weir.path("data/catalog.sqlite")).unwrap();
    weir.ok(&["rebuild-catalog"]);
    assert_eq!(weir.rows(ROWS), before);
    weir.write("input", fix("older", T0 - DAY, 0, 10));
    let warning = weir.command(&["import", "gps", "input"]).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&warning).contains("1 rows are older"));

    // The frozen rows outlive a change of definition, marked as being of the old one.
    weir.edit("40.0", "20.0");
    let definitions = "SELECT mean_speed, reference_speed, t.definition = v.definition FROM traffic t, weir_views v WHERE v.view = 'traffic' ORDER BY time";
    assert_eq!(weir.rows(definitions), ["20.0,40.0,false", "10.0,20.0,true"]);
    weir.assert_verified();
}
