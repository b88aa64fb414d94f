//! Traffic rankings and indices on Austin's buses and on the loop detectors of Los Angeles.

use serde_json::json;

use super::data;
use crate::harness::*;

/// Follows the README: `init`, then `import`. If `init` cannot prove the unit, this sets `unit`.
fn import_austin_day(day: &str, unit: &str) -> Weir {
    let weir = Weir::new("");
    let file = data(&format!("vehicle-gps/austin-capmetro/{day}.csv"));
    std::fs::remove_file(weir.path("weir.toml")).unwrap();
    weir.ok(&["init", &file, "--timezone", "America/Chicago"]);
    let config = std::fs::read_to_string(weir.path("weir.toml")).unwrap();
    if let Some((head, views)) = config.split_once("# [views.traffic]") {
        let views = views.replace("\n# ", "\n").replace("\"…\"", &format!("\"{unit}\""));
        weir.write("weir.toml", format!("{head}[views.traffic]{views}"));
    }
    weir.ok(&["import", "gps", &file]);
    weir
}

#[test]
#[ignore = "needs the data sets"]
fn no_result_on_either_austin_day_has_a_sample_under_the_minimum() {
    // 7 March 2015 is a Saturday, and has no peak hours.
    for (day, unit, has_peak) in [("2017-03-21", "m/s", true), ("2015-03-07", "mph", false)] {
        let weir = import_austin_day(day, unit);
        assert!(weir.count("traffic_skipped WHERE reason = 'parked'") > 0);
        assert_eq!(weir.rows("SELECT sum(fixes) FROM feed_quality('gps')"), [weir.count("gps").to_string()]);

        // SQL recomputes each row's sample and reference from the area's earlier intervals.
        let samples = "(SELECT *, count(*) OVER earlier AS sample_size, \
             sum(mean_speed * events) OVER earlier / sum(events) OVER earlier AS earlier_mean \
             FROM traffic WHERE vehicles >= 3 \
             WINDOW earlier AS (PARTITION BY area ORDER BY time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))";
        let is_ok = "(status = 'ok' OR ratio_status = 'ok')";
        let ok_count = weir.count(&format!("traffic WHERE {is_ok}"));
        let is_sound = "sample_size >= 10 AND abs(reference_speed - earlier_mean) < 1e-6";
        assert!(ok_count > 500, "{day}: {ok_count}");
        assert_eq!(weir.count(&format!("{samples} WHERE {is_ok} AND {is_sound}")), ok_count, "{day}");
        assert!(weir.count("worst_areas('traffic')") >= 10, "{day}");

        let is_peak = "vehicles >= 3 AND is_peak(time)";
        let is_off_peak = "vehicles >= 3 AND NOT is_peak(time)";
        for (query, column, sample, minimum, has_rows) in [
            ("worst_areas", "speed_ratio", "speed_ratio IS NOT NULL", 10, true),
            ("free_flow_speed", "free_flow_speed", is_off_peak, 10, true),
            ("travel_time_index", "travel_time_index", is_peak, 10, has_peak),
            ("travel_time_index", "travel_time_index", is_off_peak, 10, has_peak),
            ("planning_time_index", "planning_time_index", is_peak, 20, has_peak),
            ("planning_time_index", "planning_time_index", is_off_peak, 10, has_peak),
            ("congested_hours", "congested_hours", is_off_peak, 10, true),
            ("hourly_profile", "mean_speed", "vehicles >= 3", 10, true),
            ("daily_profile", "mean_speed", "vehicles >= 3", 10, true),
        ] {
            let results = format!("{query}('traffic') WHERE {column} IS NOT NULL");
            let sampled_areas =
                format!("SELECT area FROM traffic WHERE {sample} GROUP BY 1 HAVING count(*) >= {minimum}");
            let result_count = weir.count(&results);
            let sound_count = weir.count(&format!("{results} AND intervals >= 10 AND area IN ({sampled_areas})"));
            assert_eq!((sound_count, result_count > 0), (result_count, has_rows), "{day}: {query}");
        }
        assert_eq!(weir.count("planning_time_index('traffic') WHERE planning_time_index NOT BETWEEN 1 AND 5"), 0);
        weir.assert_verified();
    }
}

#[test]
#[ignore = "needs the data sets"]
fn the_slowest_detector_of_the_los_angeles_peak_ranks_near_the_top() {
    // 1 March 2012, 00:00 in Los Angeles.
    const START: i64 = 1_330_588_800;
    let weir = Weir::new(&format!(
        "timezone = 'America/Los_Angeles'\n{GPS}\n[views.traffic]\nkind = 'traffic'\ninput = 'gps'\ninterval = '5m'\n\
         areas = {{ file = 'areas.geojson', id = 'name' }}\nspeed_unit = 'mph'\nmin_vehicles = 1"
    ));
    let table = std::fs::read_to_string(data("loop-detectors/los_speed.csv")).unwrap();
    let mut lines = table.lines();
    let detectors = Vec::from_iter(lines.next().unwrap().split(','));

    // Detectors of opposite carriageways are metres apart, so each gets an artificial area one degree wide.
    let get_west_edge = |index: usize| index as f64 - 120.0;
    let features = detectors.iter().enumerate().map(|(index, name)| {
        let west = get_west_edge(index);
        let ring = [[west, 0.0], [west + 1.0, 0.0], [west + 1.0, 1.0], [west, 1.0], [west, 0.0]];
        json!({"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}})
    });
    weir.write("areas.geojson", json!({"type": "FeatureCollection", "features": Vec::from_iter(features)}).to_string());
    let mut fixes = String::new();
    for (time, line) in (START..).step_by(300).zip(lines) {
        for (index, speed) in line.split(',').enumerate() {
            fixes += &format!("{},{time},0.5,{},{speed}\n", detectors[index], get_west_edge(index) + 0.5);
        }
    }
    weir.import("gps", fixes);

    for (start, end) in [
        ("2012-03-01 00:00:00", "2012-03-08 00:00:00"),
        ("2012-03-07 06:00:00", "2012-03-07 09:00:00"),
        ("2012-03-07 16:00:00", "2012-03-07 19:00:00"),
    ] {
        let slowest_detector = format!(
            "SELECT vehicle FROM gps WHERE time >= instant('{start}') AND time < instant('{end}') AND is_peak(time) \
             GROUP BY 1 ORDER BY avg(speed) LIMIT 1"
        );
        let ranking = format!("worst_areas('traffic', '{start}', '{end}')");
        let rank = &weir.rows(&format!("SELECT place FROM {ranking} WHERE area = ({slowest_detector})"))[0];
        assert_eq!(weir.count(&ranking), 207);
        assert!(rank.parse::<u32>().unwrap() <= 5, "from {start}: rank {rank}");
    }
}
