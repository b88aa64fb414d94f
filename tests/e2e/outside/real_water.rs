//! Spatial statistics beside esda, the real networks, and the labelled bursts.

use serde_json::Value;

use super::{data, python};
use crate::harness::*;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
#[ignore = "needs the data sets and esda"]
fn every_statistic_equals_esda() {
    let weir = Weir::new("");
    let speeds = std::fs::read_to_string(data("loop-detectors/los_speed.csv")).unwrap();
    let [ids, morning, evening] = [0, 100, 210].map(|line| speeds.lines().nth(line).unwrap().split(','));
    let rows: String =
        ids.zip(morning).zip(evening).map(|((id, morning), evening)| format!("{id},{morning},{evening}\n")).collect();
    weir.write("los.csv", format!("id,morning,evening\n{rows}"));
    let (los, lisa) = (weir.path("los.csv").display().to_string(), |name: &str| data(&format!("lisa/{name}")));
    let columbus = |weights: &str, rule: &'static str| {
        (
            lisa(&format!("columbus/columbus.{weights}")),
            lisa("columbus/columbus.dbf"),
            ["CRIME", "HOVAL", "POLYID", rule],
        )
    };
    let cases = [
        columbus("gal", ""),
        columbus("shp", "queen"),
        columbus("json", "rook"),
        columbus("shp", "nearest=5"),
        columbus("shp", "within=0.4"),
        (lisa("baltimore/baltim_k4.gwt"), lisa("baltimore/baltim.dbf"), ["PRICE", "SQFT", "STATION", ""]),
        (lisa("afcon/afcon_paper.gal"), lisa("afcon/afcon.csv"), ["totcon", "y", "id", ""]),
        (lisa("desmith/desmith.gal"), lisa("desmith/desmith.txt"), ["z", "id", "id", ""]),
        (data("loop-detectors/los_adj.csv"), los, ["morning", "evening", "id", ""]),
    ];
    let arguments = cases.iter().map(|(weights, values, rest)| {
        [&**weights, values].into_iter().chain(*rest).filter(|it| !it.is_empty()).collect()
    });
    let references = python("spatial.py", &arguments.collect::<Vec<Vec<&str>>>().join(&"+"));
    assert_eq!(references.lines().count(), cases.len());
    for ((weights, values, [column, other, id, rule]), reference) in cases.iter().zip(references.lines()) {
        let (reference, rule): (Value, _) = (
            serde_json::from_str(reference).unwrap(),
            if rule.contains('=') { format!("--{rule}") } else { format!("--contiguity={rule}") },
        );
        let run = |options: &[&str]| -> Vec<Value> {
            let common = [
                "lisa",
                "--weights",
                weights,
                "--values",
                values,
                "--column",
                column,
                "--id",
                id,
                "--format",
                "json",
                &rule,
            ];
            serde_json::from_str(
                &weir.ok(&[&common[..common.len() - usize::from(rule.ends_with('='))], options].concat()),
            )
            .unwrap()
        };
        let assert_close = |found: &Value, expected: &Value| {
            assert!((number(found) - number(expected)).abs() < 1e-9, "{weights} {rule}: {found} {expected}")
        };
        for (statistic, name, scaling) in [
            ("moran", "i", "n-1"),
            ("geary", "c", "n"),
            ("g", "g", "n"),
            ("g_star", "g", "n"),
            ("bivariate", "i", "n-1"),
        ] {
            let options = ["--statistic", statistic, "--scaling", scaling, "--one-sided", "--against", other];
            let (mut found, expected) =
                (run(&options[..if statistic == "bivariate" { 7 } else { 5 }]), &reference["local"][statistic]);
            found.retain(|row| row["status"] != "isolated");
            assert_eq!(found.len(), expected.as_object().unwrap().len());
            for (found, expected) in found.iter().map(|row| (row, &expected[row["node"].as_str().unwrap()])) {
                assert_close(&found[name], &expected["value"]);
                expected.get("z").filter(|z| !z.is_null()).into_iter().for_each(|z| assert_close(&found["z"], z));
                // Both are estimates from 9,999 draws. Among thousands, some differ by four standard errors.
                let (p, theirs) = (number(&found["p"]), number(&expected["p_ties"]));
                assert!(
                    (p - theirs).abs() <= 5.0 * ((p + theirs) / 9999.0).sqrt(),
                    "{weights} {statistic}: {found} {expected}"
                );
            }
        }
        // Getis and Ord define the general G for positive values alone.
        for found in run(&["--global"]).iter().filter(|it| !(it["statistic"] == "g" && values.contains("desmith"))) {
            ["value", "expected", "z", "p"].iter().for_each(|name| {
                assert_close(&found[name], &reference["global"][found["statistic"].as_str().unwrap()][name])
            });
        }
    }
}

#[test]
#[ignore = "needs the data sets"]
fn every_network_loads_with_its_published_counts() {
    let (weir, storm) = (Weir::new(""), |name: &str| data(&format!("water/storm-lisa-grid/{name}")));
    let counts = |arguments: &[&str], expected: &str| {
        let found = weir.ok(&[&["network"], arguments].concat());
        assert!(
            expected.split(' ').all(|count| found.split_whitespace().any(|it| it == count)),
            "{arguments:?}: {found}"
        );
    };
    for (name, junctions, pipes) in [
        ("Net3", 92, 117),
        ("Net6", 3323, 3829),
        ("ky4", 959, 1156),
        ("Hanoi_CMH", 31, 34),
        ("L-TOWN", 782, 905),
        ("C-Town", 388, 429),
    ] {
        counts(
            &[&data(&format!("water/networks/{name}.inp"))],
            &format!("junctions={junctions} pipes={pipes} isolated=0"),
        );
    }
    counts(
        &[&storm("edges_test.csv"), "--nodes", &storm("nodes_test.csv")],
        "nodes=1600 linked_pairs=2360 isolated=14",
    );
    counts(&[&storm("nodes_test.csv"), "--within", "1"], "nodes=1600 linked_pairs=3120");
    counts(&[&storm("topologyInformation.txt"), "--nodes", &storm("nodes_test16.csv")], "nodes=16 isolated=0");
    counts(&[&data("loop-detectors/los_adj.csv")], "nodes=207 isolated=1");
    counts(&[&data("loop-detectors/graph_sensor_locations.csv"), "--nearest", "3"], "nodes=207 isolated=0");
}

#[test]
#[ignore = "needs the data sets"]
fn the_l_town_bursts_are_found_soon_and_near() {
    let weir = Weir::new(include_str!("../../../configs/water.toml").split("[views.extent]").next().unwrap());
    std::fs::copy(data("water/networks/L-TOWN.inp"), weir.path("water.inp")).unwrap();
    weir.ok(&["import", "pressure", &data("water/ltown-bursts/pressures.csv"), "--wide"]);
    let score: Value =
        serde_json::from_str(&weir.ok(&["score", "leaks", &data("water/ltown-bursts/bursts.csv"), "--format", "json"]))
            .unwrap();
    let [events, found, false_incidents, delay, distance] =
        ["events", "found", "false_incidents", "median_delay_minutes", "median_distance_metres"]
            .map(|name| number(&score[0][name]));
    assert!(events == 40.0 && found >= 34.0 && false_incidents <= 1.0 && delay <= 15.0 && distance <= 250.0, "{score}");
}
