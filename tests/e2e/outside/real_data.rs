//! Austin's buses and the published LISA examples, from the folder that `WEIR_TEST_DATA` names.

use std::collections::HashMap;

use serde_json::Value;

use super::{data, python};
use crate::harness::*;

/// The shipped configuration for Austin, with the real areas, and without `parked`, which the Shapely reference lacks.
fn austin(unit: &str) -> Weir {
    let config =
        include_str!("../../../configs/austin.toml").replace("m/s", unit).replace(":8080", ":0").replace(":7000", ":0");
    let weir = Weir::new(&config.replace("data/austin", "data").replace("parked =", "# parked ="));
    std::fs::copy(data("areas/austin.geojson"), weir.path("austin.geojson")).unwrap();
    weir
}

#[track_caller]
fn assert_equals_shapely(weir: &Weir, file: &str, to_kmh: &str) {
    let expected: Vec<Value> =
        serde_json::from_str(&python("traffic.py", &[file, &data("areas/austin.geojson"), to_kmh])).unwrap();
    let found =
        weir.json("SELECT to_unixtime(time) AS start, area, events, vehicles, mean_speed FROM traffic ORDER BY 1, 2");
    assert!(found.len() == expected.len() && found.len() > 3000, "{} {}", found.len(), expected.len());
    for (mut found, mut expected) in found.into_iter().zip(expected) {
        let error = found["mean_speed"].take().as_f64().unwrap() - expected["mean_speed"].take().as_f64().unwrap();
        assert!(found == expected && error.abs() < 1e-8, "{found} {expected} {error}");
    }
}

#[test]
#[ignore = "needs the data sets and Shapely"]
fn austin_equals_shapely_whether_imported_or_sent_late_over_tcp() {
    for (day, unit, to_kmh, counts) in [
        ("2017-03-21", "m/s", "3.6", "stored=45385 repeats=1"),
        ("2015-03-07", "mph", "1.609344", "stored=44425 repeats=139"),
    ] {
        let (file, imported, live) =
            (data(&format!("vehicle-gps/austin-capmetro/{day}.csv")), austin(unit), austin(unit));
        let empty = data("vehicle-gps/austin-capmetro/2016-02-14.csv");
        assert_eq!(imported.ok(&["import", "gps", &empty, &file]), format!("{counts} filtered=0 rejected=0\n"));
        assert_equals_shapely(&imported, &file, to_kmh);

        let server = live.start();
        assert!(server.send(std::fs::read(&file).unwrap()).starts_with(&format!("ok {counts}")));
        live.assert_verified();
        assert_equals_shapely(&live, &file, to_kmh);
        assert_eq!(live.count("weir_views WHERE late_rows > 10000"), 1);
        let hotspots = live.rows("SELECT * EXCLUDE (layer) FROM hotspots ORDER BY time, node");
        assert_eq!(
            hotspots[..8000],
            imported.rows("SELECT * EXCLUDE (layer) FROM hotspots ORDER BY time, node")[..8000]
        );
    }
}

/// Pairs each row of a published table with the row that `weir lisa` gives for its id.
fn published(
    folder: &str,
    [weights, values, expected]: [&str; 3],
    column: &str,
) -> Vec<(HashMap<String, String>, Value)> {
    let [weights, values, expected] = [weights, values, expected].map(|file| data(&format!("lisa/{folder}/{file}")));
    let output = Weir::new("").ok(&[
        "lisa",
        "--weights",
        &weights,
        "--values",
        &values,
        "--column",
        column,
        "--id",
        "id",
        "--format",
        "json",
    ]);
    let found: Vec<Value> = serde_json::from_str(&output).unwrap();
    let expected: Vec<HashMap<String, String>> =
        csv::Reader::from_path(expected).unwrap().deserialize().map(Result::unwrap).collect();
    assert_eq!(found.len(), expected.len());
    expected
        .into_iter()
        .map(|row| (row.clone(), found.iter().find(|it| it["node"] == row["id"]).unwrap().clone()))
        .collect()
}

#[test]
#[ignore = "needs the data sets"]
fn lisa_equals_the_published_values() {
    for (expected, found) in
        published("afcon", ["afcon_paper.gal", "afcon.csv", "afcon_expected_localmoran.csv"], "totcon")
    {
        assert_eq!(
            format!("{:.4e}", found["i"].as_f64().unwrap()),
            format!("{:.4e}", expected["Ii"].parse::<f64>().unwrap())
        );
    }
    for (expected, found) in published("desmith", ["desmith.gal", "desmith.txt", "desmith_expected.csv"], "z") {
        // PySAL divides by n − 1 where Weir divides by n.
        assert!(
            (found["i"].as_f64().unwrap() * 9.0 / 10.0 - expected["Ii"].parse::<f64>().unwrap()).abs() < 1e-8,
            "{found}"
        );
        assert_eq!(found["quadrant"], ["HH", "LH", "LL", "HL"][expected["quadrant"].parse::<usize>().unwrap() - 1]);
    }
}

#[test]
#[ignore = "needs the data sets"]
fn wide_signal_files_load() {
    let weir = Weir::new(
        "[streams.signals]\ncolumns = ['sensor text', 'time timestamp', 'value double']\nkey = 'sensor'\ntime = 'time'",
    );
    for (file, options, rows) in [
        ("loop-detectors/los_speed.csv", &["--start", "2012-03-01", "--step", "5m"][..], 2016 * 207),
        ("water/batadal/dataset04.csv", &["--time-format", "%d/%m/%y %H"], 4177 * 44),
        ("water/ltown-bursts/pressures.csv", &[], 82 * 288 * 33),
    ] {
        let counts = weir.ok(&[&["import", "signals", &data(file), "--wide"], options].concat());
        assert_eq!(counts, format!("stored={rows} repeats=0 filtered=0 rejected=0\n"), "{file}");
    }
    assert_eq!(
        weir.rows("SELECT min(time), max(time) FROM signals WHERE sensor = '773869'"),
        ["2012-03-01T00:00:00Z,2012-03-07T23:55:00Z"]
    );
}
