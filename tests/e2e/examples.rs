//! The demo, and the configurations that ship in `configs/`.

use std::path::Path;

use crate::harness::*;

#[test]
fn the_demo_finds_its_jam_and_its_weather_and_feeds_both_sources() {
    let weir = Weir::new("");
    let demo = weir.command(&["demo", "--days", "2", "--folder", "city"]).stdout(std::process::Stdio::piped()).spawn();
    let mut demo = Process(demo.unwrap());
    let lines = std::io::BufRead::lines(std::io::BufReader::new(demo.0.stdout.take().unwrap()));
    let shown: String = lines.map_while(Result::ok).take_while(|line| !line.contains("Ctrl-C")).collect();
    assert!(shown.contains("jam around G8") && shown.contains("| G8   |") && shown.contains("curl"), "{shown}");

    let holds = |query: &str| weir.ok(&["-c", "city/weir.toml", "sql", "--format", "csv", query]).ends_with("true\n");
    assert!(holds("SELECT significant AND quadrant = 'LL' FROM hotspots WHERE node = 'G8' ORDER BY time DESC LIMIT 1"));
    assert!(holds("SELECT count(r) = 91 FROM weather"));
    eventually("the live fleet", || {
        holds("SELECT count(*) = 2 FROM weir_sources WHERE source LIKE 'fleet%' AND stored > 200 AND rejected = 0")
    });
}

#[test]
fn every_shipped_configuration_passes_the_check() {
    let configs = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("configs"));
    let configs: Vec<_> =
        configs.iter().filter_map(|path| path.to_str().filter(|path| path.ends_with(".toml"))).collect();
    assert!(configs.len() >= 3);
    for config in configs {
        let weir = ["WALL_TOKEN", "FLEET_TOKEN", "ADMIN_TOKEN", "PSEUDONYM_SECRET"]
            .iter()
            .fold(Weir::new(""), |weir, name| weir.with_env(name, &name.repeat(2)));
        assert!(weir.ok(&["-c", config, "check"]).starts_with("ok"));
    }
}
