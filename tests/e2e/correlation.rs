//! Correlation jobs.

use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::harness::*;

const WEATHER: &str = r#"
[streams.road_weather]
columns = ["area text", "time timestamp", "friction double"]
key = "area"
time = "time"

[jobs.weather]
kind = "correlation"
x = "SELECT area, time, indicator FROM traffic;"
y = "SELECT area, time, friction FROM road_weather -- any comment"
lags = [0, 1]
"#;

fn pearson(pairs: &[(f64, f64)]) -> f64 {
    let n = pairs.len() as f64;
    let (x, y) = pairs.iter().fold((0.0, 0.0), |(x, y), pair| (x + pair.0 / n, y + pair.1 / n));
    let sum = |term: &dyn Fn(f64, f64) -> f64| pairs.iter().map(|pair| term(pair.0 - x, pair.1 - y)).sum::<f64>();
    sum(&|x, y| x * y) / (sum(&|x, _| x * x) * sum(&|_, y| y * y)).sqrt()
}

#[test]
fn correlation_finds_a_lagged_link_and_nothing_in_a_stuck_sensor() {
    let weir = Weir::new(&(city() + WEATHER));
    let grip = |hour: i64| (hour * hour * 7 + hour * 3) % 23;
    let speed = |hour: i64| 20 + 2 * grip(hour - 1) + hour % 5;
    let hours = || (1..24 * 7).map(|hour| (hour, T0 + 3600 * hour));
    let fixes = hours().flat_map(|(hour, time)| {
        (0..3).map(move |area| {
            fix("a", time + area, area, speed(hour) - 3) + &fix("a", time + 600 + area, area, speed(hour) + 3)
        })
    });
    weir.import("gps", fixes.collect::<String>());
    let readings = hours().filter(|(hour, _)| hour % 10 != 0).map(|(hour, time)| {
        let stuck: String = (0..1 + hour % 7).map(|at| format!("a1,{},0.1\n", time + at)).collect();
        format!("a0,{},{}\na0,{time},NaN\n{stuck}", time + 1800, grip(hour))
    });
    weir.import("road_weather", readings.collect::<String>());
    assert!(weir.ok(&["job", "run", "weather"]).contains("wrote 6 rows"));

    let rows = weir.json("SELECT * FROM weather ORDER BY key, lag");
    for lag in [0, 1] {
        let paired = hours().filter(|(hour, _)| hour - lag > 0 && (hour - lag) % 10 != 0);
        let pairs: Vec<_> = paired.map(|(hour, _)| (speed(hour) as f64, grip(hour - lag) as f64)).collect();
        assert_eq!(rows[lag as usize]["n"], pairs.len());
        assert!((rows[lag as usize]["r"].as_f64().unwrap() - pearson(&pairs)).abs() < 1e-12, "{rows:?}");
    }
    assert!(rows[1]["low"].as_f64().unwrap() > 0.9 && rows[1]["q"].as_f64().unwrap() < 1e-9, "{rows:?}");
    assert_eq!(
        [&rows[2]["r"], &rows[2]["status"], &rows[4]["n"], &rows[4]["status"]],
        [&json!(null), &json!("constant"), &json!(0), &json!("no_pairs")]
    );
}

#[test]
fn shared_cycles_are_no_link_and_planted_links_are_found_at_their_lag() {
    let job = "[jobs.links]\nkind = 'correlation'\nlags = [0, 2]\nx = 'SELECT vehicle, time, lat FROM gps'\ny = 'SELECT vehicle, time, lon FROM gps'";
    let (weir, mut random) = (
        Weir::new(&format!("timezone = 'America/Chicago'\n{GPS}{job}")),
        rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1),
    );
    let mut text = String::new();
    for key in 0..305 {
        let (mut noise, mut past) = ([0.0; 2], vec![0.0; 2]);
        for hour in 0..24 * 28 {
            noise = noise.map(|last: f64| 0.7 * last + random.random::<f64>() - 0.5);
            past.push(noise[1]);
            let cycle = 3.0 * (hour as f64 / 24.0 * std::f64::consts::TAU).sin();
            let (name, link) = if key < 300 { ("free", 0.0) } else { ("linked", past[hour]) };
            text += &format!(
                "{name}{key},{},{:.3},{:.3},0\n",
                T0 + 3600 * hour as i64,
                cycle + noise[0] + link,
                cycle + noise[1]
            );
        }
    }
    weir.import("gps", text);
    weir.ok(&["job", "run", "links"]);
    assert_eq!(weir.count("links WHERE lag = 0 AND r > 0.9"), 305);
    assert!((3..=24).contains(&weir.count("links WHERE key LIKE 'free%' AND lag = 0 AND p < 0.05")));
    let best =
        "SELECT DISTINCT ON (key) lag, q < 1e-9 FROM links WHERE key LIKE 'linked%' ORDER BY key, r_adjusted DESC";
    assert_eq!(weir.rows(best), ["2,true"; 5]);
}

#[test]
fn one_reading_neither_hides_nor_creates_a_link_even_if_it_fills_several_hours() {
    let job = "[jobs.links]\nkind = 'correlation'\nfill = '6h'\n\
        x = 'SELECT vehicle, time, speed FROM gps'\ny = 'SELECT vehicle, time, lat FROM gps'";
    let weir = Weir::new(&format!("{GPS}{job}"));
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut csv = String::new();
    for hour in 0..24 * 28 {
        let rain = 50.0 * (random.random::<f64>() - 0.9).max(0.0);
        let dry_speed = 50.0 + 5.0 * random.random::<f64>();
        let wet_speed = dry_speed - rain;
        let corrupt = |value: f64| if hour == 300 { 9831.0 } else { value };
        let rain_with_gap = if (301..307).contains(&hour) { String::new() } else { corrupt(rain).to_string() };
        for (key, speed, rain) in [
            ("linked", wet_speed, rain.to_string()),
            ("linked_bad_speed", corrupt(wet_speed), rain.to_string()),
            ("linked_bad_rain", wet_speed, rain_with_gap),
            ("unlinked_bad_both", corrupt(dry_speed), corrupt(rain).to_string()),
        ] {
            csv += &format!("{key},{},{rain},0,{speed}\n", T0 + 3600 * hour);
        }
    }
    weir.import("gps", csv);
    weir.ok(&["job", "run", "links"]);
    let query = "SELECT key, filled, r > -0.2, r > 0.99, r_adjusted < -0.4, q < 0.05 FROM links ORDER BY key";
    assert_eq!(
        weir.rows(query),
        [
            "linked,0,false,false,true,true",
            "linked_bad_rain,6,true,false,true,true",
            "linked_bad_speed,0,true,false,true,true",
            "unlinked_bad_both,0,true,true,false,false"
        ]
    );
}

#[test]
fn areas_meet_their_nearest_station_with_gaps_filled_and_wild_values_counted() {
    let stations = "stations = \"VALUES ('west', 0.5, 0.0), ('east', 0.5, 3.0), ('dead', 0.5, 0.5)\"";
    let weather = WEATHER
        .replace("lags = [0, 1]", &format!("{stations}\nfill = '2h'\ny_range = [1, 1e6]\nmax_distance = 100000"));
    let weir = Weir::new(&(city() + &weather));
    // The speed rises with the grip, but not in proportion.
    let grip = |hour: i64| 1 + hour / 3 * 7 % 11;
    weir.import(
        "gps",
        (0..72)
            .flat_map(|hour| (0..3).map(move |area| fix(area, T0 + 3600 * hour, area, grip(hour).pow(2))))
            .collect::<String>(),
    );
    let reading = |station: &str, hour: i64, value: i64| format!("{station},{},{value}\n", T0 + 3600 * hour + 60);
    let west = (0..72).step_by(3).filter(|&hour| hour != 30).map(|hour| reading("west", hour, grip(hour)));
    let east = (0..72).map(|hour| reading("east", hour, if hour == 0 { 0 } else { 20 - grip(hour) }));
    weir.import("road_weather", west.chain(east).collect::<String>() + &reading("dead", 5, 0));
    weir.ok(&["job", "run", "weather"]);
    let found = "SELECT key, station, round(distance_metres / 1000), n, filled, y_excluded, round(spearman, 9), abs(r) < 0.99, status FROM weather ORDER BY 1";
    assert_eq!(
        weir.rows(found),
        ["a0,west,56.0,69,46,0,1.0,true,ok", "a1,,,0,0,,,,no_station", "a2,east,56.0,71,0,1,-1.0,true,ok"]
    );
    let pairs = weir.start().get("/v1/jobs/weather/pairs?key=a0&station=west").ok();
    let pairs: Vec<_> =
        pairs.as_array().unwrap().iter().map(|it| ["x", "y"].map(|side| it[side].as_f64().unwrap()).into()).collect();
    let r = weir.json("SELECT r FROM weather WHERE key = 'a0'")[0]["r"].as_f64().unwrap();
    assert!(pairs.len() == 69 && (pearson(&pairs) - r).abs() < 1e-12);
}
