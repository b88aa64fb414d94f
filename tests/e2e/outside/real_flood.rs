//! The runoff view on TR-55's table, radar over real catchments, and a real terrain model.

use super::{data, python};
use crate::flood::flood;
use crate::harness::*;

#[test]
#[ignore = "needs the table of TR-55"]
fn table_2_1_of_tr_55_is_reproduced_but_for_its_misprint() {
    let table = std::fs::read_to_string(data("flood/tr55/table-2-1-runoff-depth.csv")).unwrap();
    let lines = Vec::from_iter(
        table.lines().map(|line| Vec::from_iter(line.split(',').map(|cell| cell.rsplit(' ').next().unwrap()))),
    );
    let (mut catchments, mut rain, mut printed) = (String::new(), String::new(), std::collections::BTreeMap::new());
    for line in &lines[1..] {
        rain += &format!("{},{T0},{}\n", line[0], 25.4 * line[0].parse::<f64>().unwrap());
        for (number, inches) in lines[0].iter().zip(line).skip(1) {
            catchments +=
                &format!("{{ id = '{0} {number}', gauge = '{0}', area_km2 = 1, curve_number = {number} }},", line[0]);
            printed.insert(format!("{} {number}", line[0]), inches.parse::<f64>().unwrap());
        }
    }
    let weir = Weir::new(&flood(&format!("lag = '1h'\ncatchments = [{catchments}]")));
    weir.import("signal", rain);
    let rows = weir.json("SELECT catchment, runoff / 25.4 AS inches FROM flood WHERE valid_at = time");
    let is_off = |row: &&serde_json::Value| {
        (row["inches"].as_f64().unwrap() - printed[row["catchment"].as_str().unwrap()]).abs() > 0.005_001
    };
    assert_eq!(
        (rows.len(), Vec::from_iter(rows.iter().filter(is_off).map(|row| row["catchment"].to_string()))),
        (22 * 13, vec!["\"7 50\"".into()])
    );
}

#[test]
#[ignore = "needs Shapely, pyproj and the RADOLAN files"]
fn radar_over_the_agger_equals_an_independent_calculation() {
    const RADOLAN: &str = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +a=6370040 +b=6370040 +units=m";
    let grids = ["0250", "0350", "0450"].map(|time| data(&format!("flood/radolan/RW_20221018-{time}.asc")));
    let shapes = data("flood/agger-catchment/agger_merge.shp");
    let weir = Weir::new(&format!(
        "[streams.radar]\ntime = 'time'\ncolumns = ['time timestamp', 'x double', 'y double', 'mm double']\n\
         [sources.radolan]\nstream = 'radar'\nformat = 'grid'\ntime_format = 'RW_%Y%m%d-%H%M'\n\
         fields = {{ time = {{ file = true }}, mm = {{ from = 'value', scale = 0.1 }} }}\n\
         [views.flood]\nkind = 'runoff'\ninput = 'radar'\nvalue = 'mm'\ninterval = '1h'\ncurve_number = 99.9\nlag = '2h'\n\
         grid = {{ file = '{}', crs = '{RADOLAN}' }}\nareas = {{ file = '{shapes}', id = 'FID', crs = 'EPSG:31466' }}",
        grids[0]
    ));
    weir.ok(&["import", "radar", &grids[2], &grids[0], &grids[1]]);
    let rows = weir.ok(&[
        "sql",
        "--format",
        "json",
        "SELECT catchment, rain, runoff FROM flood WHERE valid_at = time ORDER BY time",
    ]);
    python("radar.py", &[&rows, &shapes, RADOLAN, &grids[0], &grids[1], &grids[2]]);
    weir.assert_verified();
}

#[test]
#[ignore = "needs pysheds and the terrain model of Fort Worth"]
fn the_catchment_from_terrain_overlaps_that_of_pysheds() {
    let (weir, terrain) = (Weir::new(""), data("flood/dem/fort-worth-dem.tif"));
    weir.write("catchment.json", weir.ok(&["terrain", &terrain, "--outlet", "-97.294,32.737"]));
    let overlap = python("catchment.py", &[&terrain, weir.path("catchment.json").to_str().unwrap()]);
    assert!(overlap.trim().parse::<f64>().unwrap() >= 0.98, "{overlap}");
}

#[test]
#[ignore = "needs rasterio"]
fn a_geotiff_from_gdal_is_read_with_its_scale_and_offset() {
    let weir = Weir::new("[streams.cells]\ncolumns = ['x double', 'y double', 'value double']");
    python("scaled_grid.py", &[weir.path("rain.tif").to_str().unwrap()]);
    weir.ok(&["import", "cells", "rain.tif"]);
    assert_eq!(weir.rows("SELECT x, y, round(value, 6) FROM cells ORDER BY 1"), ["10.5,49.5,13.7", "12.5,49.5,1.0"]);
}
