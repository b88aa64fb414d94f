//! The real GPS, GTFS, area, weather, detector and signal files.

use serde_json::Value;

use super::{data, python};
use crate::compliance::peers::Site;
use crate::harness::*;

const HFP: &str = "vehicle-gps/helsinki-hfp/hfp-5000.txt";

/// The topic and payload of each recorded message.
pub(super) fn hfp_messages(sample: &str) -> impl Iterator<Item = (&str, Vec<u8>)> {
    let lines = sample.lines().map(|line| line.split_once(' ').unwrap().1);
    lines.map(|line| line.split_at(line.find(" {").unwrap())).map(|(topic, payload)| (topic, payload.into()))
}

pub(super) fn hfp_sample() -> String {
    std::fs::read_to_string(data(HFP)).unwrap()
}

#[test]
#[ignore = "needs the data sets"]
fn helsinki_messages_give_1460_vehicles() {
    let weir = Weir::shipped("helsinki", "mqtt://127.0.0.1:1");
    let filter = "format = \"json\"\nfilter = \"timing = 'ongoing' AND mode IN ('bus', 'tram')\"";
    weir.edit(filter, "format = 'json'\nfilter = \"timing = 'ongoing'\"\nlisten = 'mqtt://127.0.0.1:0'");
    weir.edit("connect = \"mqtt://127.0.0.1:1\"\ntopic =", "#");
    let server = weir.start();
    assert!(publish_on(
        &server.sources["hfp_v1"],
        None,
        rumqttc::QoS::AtLeastOnce,
        hfp_messages(&hfp_sample()).collect()
    ));
    assert_eq!(weir.count("(SELECT DISTINCT operator, number FROM hfp)"), 1460);
    assert_eq!(weir.rows("SELECT filtered, rejected FROM weir_sources WHERE source = 'hfp_v1'"), ["116,0"]);
    let counts = weir.ok(&["import", "hfp", &data(HFP), "--source", "hfp_v1"]);
    assert_eq!(counts, "stored=0 repeats=4884 filtered=116 rejected=0\n");
}

#[test]
#[ignore = "needs the data sets and the GTFS-Realtime bindings"]
fn polled_gtfs_equals_the_standards_bindings_and_repeats_count_once() {
    let (site, files) = (
        Site::new(),
        ["mississauga-1", "mississauga-2", "louisville"].map(|name| data(&format!("gtfs-realtime/{name}.pb"))),
    );
    let weir = Weir::shipped("gtfs", &site.url());
    weir.edit("\"15s\"", "'100ms'");
    let _server = weir.start();
    for file in [&files[0], &files[0], &files[1]] {
        site.answer("200 OK", &std::fs::read(file).unwrap());
    }
    site.answer("304 Not Modified", b"");
    assert_eq!(weir.rows("SELECT stored, repeats, rejected FROM weir_sources WHERE source = 'miway'"), ["252,127,0"]);
    assert!(weir.ok(&["import", "buses", &files[2]]).starts_with("stored=149 "));
    let expected: Vec<(String, i64, f32, f32, Option<f32>)> =
        serde_json::from_str(&python("gtfs.py", &files.each_ref().map(String::as_str))).unwrap();
    let found = weir.json("SELECT vehicle, to_unixtime(time) AS at, lat, lon, speed FROM buses ORDER BY 1, 2");
    let row = |row: &Value| {
        serde_json::from_value(
            ["vehicle", "at", "lat", "lon", "speed"].map(|name| row[name].clone()).into_iter().collect(),
        )
        .unwrap()
    };
    assert_eq!(found.iter().map(row).collect::<Vec<(String, i64, f32, f32, Option<f32>)>>(), expected);
    assert!(weir.count("buses WHERE speed IS NULL") > 200 && weir.count("traffic") > 50);
}

#[test]
#[ignore = "needs the data sets, pyproj, Shapely and H3"]
fn shapefiles_and_hexagons_equal_their_references() {
    let weir = Weir::new(&city());
    let point = |at: i64| {
        format!(
            "{at},{T0},{},{},1\n",
            60.12 + (at as f64 * 0.618_034).fract() * 0.2,
            24.8 + (at as f64 * 0.754_878).fract() * 0.4
        )
    };
    weir.import("gps", (0..20_000).map(point).collect::<String>());
    let (grid, border) =
        (data("areas/helsinki-shp/Vaestotietoruudukko_2015.shp"), data("areas/helsinki-shp/Helsinki_borders.shp"));
    let mut areas = r#"file = "areas.geojson", id = "name""#.to_owned();
    let mut use_areas = |new: String| weir.edit(&std::mem::replace(&mut areas, new.clone()), &new);
    for (kind, detail) in [(&*grid, "INDEX"), (&border, "NAMEFIN"), ("h3", "8")] {
        use_areas(if kind == "h3" {
            "h3 = 8, bounds = [24.8, 60.12, 25.2, 60.32]".into()
        } else {
            format!("file = '{kind}', id = '{detail}'")
        });
        let expected = python("cells.py", &[weir.path("input").to_str().unwrap(), kind, detail]);
        assert_eq!(weir.rows("SELECT area, events FROM traffic ORDER BY 1"), expected.lines().collect::<Vec<_>>());
    }
    for (file, id, count) in
        [("helsinki-osaalueet", "TUNNUS", 148), ("mississauga", "name", 33), ("austin", "name", 70)]
    {
        use_areas(format!("file = '{}', id = '{id}'", data(&format!("areas/{file}.geojson"))));
        weir.import("gps", format!("far,{T0},43.59,-79.64,1\nfar,{T0},30.27,-97.74,1\n"));
        assert_eq!(weir.count("hotspots"), count);
    }
    use_areas(format!("file = '{}', id = 'FID'", data("flood/agger-catchment/agger_merge.shp")));
    weir.fails(&["check"], "has no .prj");
    weir.edit("'FID'", "'FID', crs = 'EPSG:31466'");
    weir.import("gps", format!("agger,{T0},50.98,7.45,1\n"));
    assert_eq!((weir.count("traffic"), weir.count("hotspots")), (1, 13));
}

#[test]
#[ignore = "needs the data sets and openpyxl"]
fn a_workbook_gives_the_rows_of_its_csv() {
    let (weir, file) = (
        Weir::new(include_str!("../../../configs/austin.toml").split("[views").next().unwrap()),
        data("vehicle-gps/austin-capmetro/2017-03-21.csv"),
    );
    python("workbook.py", &[&file, weir.path("day.xlsx").to_str().unwrap()]);
    weir.fails(&["import", "gps", "day.xlsx"], "--sheet: Fixes, Notes");
    assert_eq!(
        weir.ok(&["import", "gps", "day.xlsx", "--sheet", "Fixes"]),
        "stored=45385 repeats=1 filtered=0 rejected=1\n"
    );
    assert!(weir.ok(&["import", "gps", &file]).starts_with("stored=0 repeats=45386"));
}

#[test]
#[ignore = "needs the data sets"]
fn init_alone_loads_each_file() {
    let mut cases = vec![
        (data("vehicle-gps/austin-capmetro/2017-03-21.csv"), "speed_unit = \"m/s\""),
        (data("vehicle-gps/austin-capmetro/2015-03-07.csv"), "# speed_unit = \"…\" # \"mph\" or \"knots\""),
        (data(HFP), "key = [\"topic6\", \"veh\"]"),
        (data("gtfs-realtime/mississauga-1.pb"), "speed_unit = \"m/s\""),
        (data("gtfs-realtime/louisville.pb"), "derive_speed"),
        (data("traffic-weather/Metro_Interstate_Traffic_Volume.csv"), "time_format = \"%d/%m/%Y %H:%M\""),
        (data("loop-detectors/graph_sensor_locations.csv"), "key = [\"sensor_id\"]"),
    ];
    let signals = files(data("control-signals").as_ref()).into_iter().map(|path| path.display().to_string());
    cases.extend(signals.filter(|path| path.ends_with(".csv")).map(|path| (path, "file = { file = true }")));
    assert!(cases.len() > 15);
    for (file, expected) in cases {
        let weir = Weir::new("");
        weir.ok(&["-c", "own.toml", "init", &file]);
        let config = std::fs::read_to_string(weir.path("own.toml")).unwrap();
        assert!(config.contains(&format!("\n{expected}")), "{file}: {config}");
        let stream = if config.contains("[streams.gps]") { "gps" } else { "readings" };
        let output = weir.command(&["-c", "own.toml", "import", stream, &file, "--source", "feed"]).output().unwrap();
        assert!(!String::from_utf8_lossy(&output.stderr).contains("probably"), "{file}: {output:?}");
        let counts: Vec<usize> =
            succeeded(output).split(['=', ' ', '\n']).filter_map(|word| word.parse().ok()).collect();
        let lines =
            std::fs::read_to_string(&file).ok().map(|text| text.lines().count() - usize::from(file.ends_with(".csv")));
        assert!(
            lines.is_none_or(|lines| counts[0] + counts[1] == lines) && counts[0] > 100 && counts[3] == 0,
            "{file}: {counts:?}"
        );
    }
}
