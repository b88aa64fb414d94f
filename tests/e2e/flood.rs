//! The runoff view.

use rand::SeedableRng;
use rand::seq::SliceRandom;

use crate::alerts::play;
use crate::harness::*;

pub(crate) fn flood(more: &str) -> String {
    format!("{SIGNAL}\n[views.flood]\nkind = 'runoff'\ninput = 'signal'\nvalue = 'value'\ninterval = '1h'\n{more}\n")
}

const ONE: &str =
    "catchments = [{ id = 'a', gauge = 'g', area_km2 = 12.0, curve_number = 80, lag = '2h', threshold = 15 }]";
const PRESENT: &str = "flood WHERE valid_at = time";

fn hours(gauge: &str, first: i64, values: &[&str]) -> String {
    readings(gauge, &Vec::from_iter((first..).map(|hour| 3600 * hour).zip(values.iter().copied())))
}

fn column(weir: &Weir, expression: &str) -> String {
    let rows = weir.json(&format!("SELECT {expression} AS cell FROM {PRESENT} ORDER BY catchment, time"));
    Vec::from_iter(rows.iter().map(|row| row["cell"].to_string().replace('"', "").replace("null", "?"))).join(" ")
}

/// The cubic metres that have passed an outlet, or are still to come.
fn volume(weir: &Weir, catchment: &str) -> f64 {
    let rows =
        format!("flood WHERE catchment = '{catchment}' AND (valid_at = time OR time = (SELECT max(time) FROM flood))");
    weir.rows(&format!("SELECT 3600 * sum(flow) FROM {rows}"))[0].parse().unwrap()
}

#[test]
fn six_hours_of_half_an_inch_give_the_runoff_of_the_table_and_all_of_it_flows_out() {
    let weir = Weir::new(&flood(ONE));
    weir.import("signal", hours("g", 0, &["12.7"; 6]));
    assert_eq!(weir.rows(&format!("SELECT round(sum(rain), 9), round(sum(runoff), 9) FROM {PRESENT}")), ["76.2,31.75"]);
    assert!((volume(&weir, "a") / (31.75 * 12_000.0) - 1.0).abs() < 1e-9);
    assert_eq!(weir.count("flood WHERE valid_at > time AND (rain <> 0 OR runoff <> 0)"), 0);
    let peak = "SELECT flow, valid_at FROM flood WHERE time = (SELECT max(time) FROM flood) ORDER BY flow DESC LIMIT 1";
    assert_eq!(weir.rows("SELECT peak_flow, peak_time FROM flood_outlook ORDER BY time DESC LIMIT 1"), weir.rows(peak));
    let crossings =
        "SELECT time, to_unixtime(min(valid_at)) - to_unixtime(time) FROM flood WHERE flow >= 15 GROUP BY 1 ORDER BY 1";
    let outlook =
        weir.rows("SELECT time, CAST(3600 * hours_to_threshold AS INT) FROM flood_outlook WHERE exceeds ORDER BY 1");
    assert_eq!((outlook, weir.count("flood_outlook WHERE NOT exceeds")), (weir.rows(crossings), 4));

    weir.edit("interval", "further_rain = [12.7, 12.7]\ninterval");
    let later =
        |step: &str| weir.rows(&format!("SELECT valid_at, rain, round(flow, 9) FROM flood WHERE {step} ORDER BY 1"));
    assert_eq!(later("time = '2023-11-13T03:00:00Z'")[..3], later("valid_at = time")[3..]);
}

#[test]
fn a_scenario_changes_one_setting_of_one_catchment_and_gives_the_outlook() {
    let set = "set = { flood = { catchments = [{ id = 'a', curve_number = 95 }] } }";
    let weir = Weir::new(&flood(&format!("{ONE}\n[jobs.wet]\nkind = 'scenario'\nview = 'flood_outlook'\n{set}")));
    let changed = Weir::new(&flood(&ONE.replace("= 80", "= 95")));
    [&weir, &changed].iter().for_each(|it| drop(it.import("signal", hours("g", 0, &["12.7"; 6]))));
    weir.ok(&["job", "run", "wet"]);
    let peaks =
        |weir: &Weir, table: &str| weir.rows(&format!("SELECT time, peak_flow, exceeds FROM {table} ORDER BY 1"));
    assert_eq!(peaks(&weir, "wet"), peaks(&changed, "flood_outlook"));
    assert_ne!(peaks(&weir, "wet"), peaks(&weir, "flood_outlook"));
}

#[test]
fn restarts_and_late_rain_in_mid_storm_change_nothing() {
    let rain = hours("g", 20, &["3", "12.7", "25", "0", "8", "40", "0.2", "5", "0", "0"]);
    let (whole, pieces) = (Weir::new(&flood(ONE)), Weir::new(&flood(ONE)));
    whole.import("signal", &rain);
    let lines = Vec::from_iter(rain.split_inclusive('\n'));
    for (round, order) in [&[0, 1, 3][..], &[4, 5], &[6, 2, 7], &[8, 9]].into_iter().enumerate() {
        let server = pieces.start();
        order.iter().for_each(|&at| assert!(server.send(lines[at]).starts_with("ok")));
        if round % 2 == 0 {
            server.stop();
        }
    }
    let all = "SELECT * EXCEPT (layer) FROM flood ORDER BY time, valid_at";
    assert_eq!(pieces.rows(all), whole.rows(all));
    pieces.assert_verified();
}

#[test]
fn six_dry_hours_end_a_storm_and_missing_ones_do_not() {
    let after = |between: &[&str], hour| {
        let weir = Weir::new(&flood(ONE));
        weir.import("signal", hours("g", 0, &[&["38.1"], between].concat()) + &hours("g", hour, &["38.1"]));
        let last = weir.rows(&format!("SELECT round(runoff, 2), status FROM {PRESENT} ORDER BY time DESC LIMIT 1"));
        (last.concat(), weir)
    };
    assert_eq!(after(&["0"; 6], 7).0, "7.26,ok");
    assert_eq!(after(&["0"; 5], 6).0, "24.49,ok");
    assert_eq!(after(&[], 20).0, "24.49,incomplete");
    let (last, weir) = after(&["0", "0", "0", "", "-1", "0", "0", "0"], 9);
    assert_eq!(
        (last.as_str(), column(&weir, "flow > 0").as_str()),
        ("24.49,incomplete", "true true true true ? ? true true true true")
    );
    assert_eq!(weir.rows("SELECT reason FROM flood_skipped ORDER BY time"), ["no_value", "out_of_range"]);
}

#[test]
fn gauges_give_rates_running_totals_or_echoes() {
    let rain = |measure: &str, values: &[&str]| {
        let weir = Weir::new(&flood(&format!("measure = {measure}\n{ONE}")).replace("'1h'", "'2h'"));
        weir.import("signal", hours("g", 0, values));
        column(&weir, "round(rain, 2)")
    };
    assert_eq!(rain("'rate'", &["1", "2", "4"]), "3.0 8.0");
    assert_eq!(rain("'total'", &["100", "101", "100.9", "103", "2", "5"]), "1.0 2.0 5.0");
    assert_eq!(rain("'total'", &["90", "90", "0", "92", "999.9", "93", "94", "95"]), "0.0 2.0 1.0 2.0");
    assert_eq!(rain("'total'", &["90", "90", "90", "104", "90", "90", "90", "125", "125"]), "0.0 0.0 0.0 35.0 0.0");
    assert_eq!(rain("'depth'", &["1", "9999"]), "1.0");
    assert_eq!(rain("'reflectivity'\nz_r = [200, 1.6]", &["23.0103", "39.0103", "53", "70"]), "11.0 149.76");
}

/// Returns CSV lines of running totals, five minutes apart from `first_second`.
fn format_totals(gauge: &str, first_second: i64, totals: &[&str]) -> String {
    readings(gauge, &Vec::from_iter((first_second..).step_by(300).zip(totals.iter().copied())))
}

#[test]
fn one_corrupt_total_is_no_rain_at_any_position_around_a_checkpoint() {
    const READING_COUNT: usize = 7;
    let mut catchments = Vec::new();
    let mut lines = Vec::new();
    for corrupt in ["0", "51.2", "189.6"] {
        for index in 0..READING_COUNT {
            let gauge = format!("{corrupt}@{index}");
            let mut totals = ["120.4"; READING_COUNT];
            totals[index] = corrupt;
            catchments.push(format!("{{ id = '{gauge}', gauge = '{gauge}', area_km2 = 12 }}"));
            lines.extend(format_totals(&gauge, DAY - 1200, &totals).split_inclusive('\n').map(String::from));
        }
    }
    let settings = "measure = 'total'\ncurve_number = 80\nlag = '2h'\nthreshold = 5";
    let weir = Weir::new(&flood(&format!("{settings}\ncatchments = [{}]", catchments.join(", "))));
    lines.shuffle(&mut rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
    for batch in lines.chunks(50) {
        weir.import("signal", batch.concat());
    }
    assert_eq!(weir.rows(&format!("SELECT count(rain), max(rain) FROM {PRESENT}")), ["42,0.0"]);
    assert_eq!(weir.count("flood_outlook WHERE NOT exceeds"), 42);
    weir.assert_verified();
}

#[test]
fn a_jump_in_the_newest_total_warns_only_once_the_next_reading_confirms_it() {
    let warning = "[rules.warning]\ninput = 'flood_outlook'\nwhen = 'exceeds'";
    for (next_total, expected_rain, alert_count) in [("10.2", "0.2 0.0", 0), ("110", "100.0 0.0", 1)] {
        let weir = Weir::new(&flood(&format!("measure = 'total'\n{ONE}\n{warning}")));
        play(&weir, &[format_totals("g", DAY - 1200, &["10", "10", "10.2", "110"]), readings("other", &[(DAY, "0")])]);
        assert_eq!(weir.rows("SELECT exceeds, status FROM flood_outlook WHERE layer <> 'open'"), ["false,partial"]);
        play(&weir, &[format_totals("g", DAY, &[next_total]), readings("other", &[(DAY + 3600, "0")])]);
        assert_eq!(column(&weir, "round(rain, 2)"), format!("{expected_rain} ?"));
        assert_eq!(weir.count("alerts"), alert_count);
        weir.assert_verified();
    }
}

#[test]
fn gauges_are_interpolated_and_catchments_drain_into_one_another() {
    let settings = "areas = { file = 'areas.geojson', id = 'name' }\ncurve_number = 100\nlag = '1h'\n\
        gauges = { west = [0.5, 0.5], east = [2.5, 0.5] }\ncatchments = [\n\
        { id = 'a0', gauge = 'west', area_km2 = 1, drains_to = 'a1', travel = '150m' }, { id = 'a1', area_km2 = 2, drains_to = 'a3' },\n\
        { id = 'a2', gauge = { west = 1, east = 3 }, area_km2 = 4, drains_to = 'a3' }, { id = 'a3', gauge = 'east', area_km2 = 8 }]";
    let weir = Weir::new(&flood(settings));
    weir.import("signal", hours("west", 0, &["10", "10"]) + &hours("east", 0, &["30", "0"]));
    assert_eq!(column(&weir, "round(rain, 3)"), "10.0 10.0 20.0 5.0 25.0 2.5 30.0 0.0");
    assert!((volume(&weir, "a3") / (1000.0 * (20.0 + 2.0 * 25.0 + 4.0 * 27.5 + 8.0 * 30.0)) - 1.0).abs() < 1e-6);
    weir.import("signal", hours("east", 2, &["6"]));
    let last = weir.rows(&format!(
        "SELECT rain, status FROM {PRESENT} AND time = (SELECT max(time) FROM flood) ORDER BY catchment"
    ));
    assert_eq!(last, [",no_data", "6.0,incomplete", "6.0,incomplete", "6.0,incomplete"]);
    weir.edit("area_km2 = 8", "area_km2 = 8, drains_to = 'a0'");
    weir.fails(&["check"], "drains in a circle");
}

#[test]
fn grids_arrive_in_a_folder_and_runoff_is_computed_cell_by_cell_on_a_catchment_from_terrain() {
    let grid =
        |cells: &str| format!("ncols 3\nnrows 2\nxllcorner 10\nyllcorner 0\ncellsize 0.01\nNODATA_value -1\n{cells}\n");
    let config = "[http]\nlisten = '127.0.0.1:0'\n[streams.radar]\ntime = 'time'\ncolumns = ['time timestamp', 'x double', 'y double', 'mm double']\n\
        [sources.scans]\nstream = 'radar'\nconnect = 'file://scans'\nformat = 'grid'\ntime_format = 'rain_%Y%m%d-%H%M'\n\
        fields = { time = { file = true }, mm = { from = 'value', scale = 0.1 } }\n\
        [views.flood]\nkind = 'runoff'\ninput = 'radar'\nvalue = 'mm'\ninterval = '1h'\ngrid = { file = 'heights.asc', crs = 'EPSG:4326' }\n\
        terrain = { file = 'heights.asc', crs = 'EPSG:4326' }\ncurve_number = { file = 'soil.asc', crs = 'EPSG:4326' }\n\
        catchments = [{ id = 'a', outlet = [10.015, 0.005], snap = 0 }]";
    let weir = Weir::new(config);
    weir.write("heights.asc", grid("9 8 9\n7 1 7"));
    weir.write("soil.asc", grid("80 80 100\n80 80 80"));
    std::fs::create_dir(weir.path("scans")).unwrap();
    weir.write("scans/rain_20231113-0050.asc", grid("762 0 60\n0 0 0"));
    weir.write("scans/rain_20231113-0150.asc", grid("0 0 -1\n0 0 0"));
    weir.write("scans/rain_20231113-0250.asc", grid("0 0"));
    weir.write("scans/latest.asc", grid("0 0 0\n0 0 0"));
    // One is issued again, and one has other cells.
    weir.write("scans/rain_20231113-0050.txt", grid("700 0 60\n0 0 0"));
    weir.write("scans/rain_20231113-0155.asc", grid("9 9 9\n9 9 9").replace("0.01", "0.005"));
    let server = weir.start();
    eventually("the grids", || weir.count("rejects") == 2 && weir.count("radar") == 18);
    server.stop();
    let rows = weir.rows(&format!(
        "SELECT round(6 * rain, 3), round(6 * runoff, 3), round(6 * coverage, 3), status FROM {PRESENT} ORDER BY time"
    ));
    assert_eq!(rows, ["82.2,37.75,6.0,ok", "0.0,0.0,5.0,partial"]);
    assert!((volume(&weir, "a") / (37.75 * 1230.9) - 1.0).abs() < 0.005);
}

#[test]
fn the_flood_demo_warns_its_town() {
    let shown = Weir::new("").ok(&["demo", "flood", "--once"]);
    assert!(shown.lines().any(|line| line.contains("flood_warning") && line.contains("town")), "{shown}");
}

#[test]
fn missing_rain_neither_hides_a_flood_from_above_nor_gives_an_all_clear() {
    let weir = Weir::new(&flood(
        "lag = '2h'\ncurve_number = 80\nthreshold = 15\nevery = '30m'\ncatchments = [\n\
         { id = 'hills', gauge = 'up', area_km2 = 100, drains_to = 'town' }, { id = 'town', gauge = 'silent', area_km2 = 1 },\n\
         { id = 'mixed', gauge = { silent = 9, dry = 1 }, area_km2 = 1 }, { id = 'plain', gauge = 'dry', area_km2 = 1 },\n\
         { id = 'sparse', gauge = 'half', area_km2 = 1 }]",
    ));
    weir.import(
        "signal",
        readings("up", &[(0, "40"), (1800, "40")])
            + &readings("dry", &[(0, "0"), (1800, "0")])
            + &hours("half", 0, &["0"]),
    );
    assert_eq!(
        weir.rows("SELECT catchment, exceeds, status FROM flood_outlook ORDER BY 1"),
        ["hills,true,ok", "mixed,,incomplete", "plain,false,ok", "sparse,,incomplete", "town,true,no_data"]
    );
}
