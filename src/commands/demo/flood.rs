//! The flood demo: a storm that is at its height, over catchments whose flood is yet to come.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use weir_ingest::{Format, Reading};
use weir_simulate::Storms;

use super::{Stage, now};
use crate::Result;
use crate::commands::import::upload;

const CONFIG: &str = include_str!("../../../configs/flood.toml");
const HOUR: i64 = 3600;
/// The view's interval, and the time between readings in the history.
const INTERVAL: i64 = 900;
const STEP: i64 = 300;
const LIVE_PERIOD: Duration = Duration::from_secs(5);

const SIGHTS: [(&str, &str); 3] = [
    (
        "The outlook if the rain stops now. Flows are in m³/s.",
        "SELECT catchment, round(flow) AS flow, round(peak_flow) AS peak_flow, peak_time, threshold, hours_to_threshold
         FROM flood_outlook WHERE time = (SELECT max(time) FROM flood WHERE layer <> 'open') ORDER BY peak_flow DESC",
    ),
    (
        "The town, hour by hour. The first row is the present.",
        "SELECT valid_at, round(rain, 1) AS rain, round(runoff, 1) AS runoff, round(flow) AS flow FROM flood
         WHERE catchment = 'town' AND time = (SELECT max(time) FROM flood WHERE layer <> 'open')
         AND date_part('minute', valid_at) = date_part('minute', time) ORDER BY valid_at LIMIT 8",
    ),
    ("Alerts.", "SELECT rule, key, severity, start_time, message FROM alerts ORDER BY key"),
];

struct Gauges {
    places: Vec<(String, (f64, f64))>,
    /// Their times count from the `present`, so that every run has the same flood.
    storms: Storms,
    present: i64,
}

impl Gauges {
    /// What each has caught in those seconds, stamped with the first.
    fn lines(&self, seconds: Range<i64>) -> String {
        let hours = (seconds.end - seconds.start) as f64 / HOUR as f64;
        let line = |(name, place): &(String, _)| {
            format!("{name},{},{:.4}\n", seconds.start, self.storms.rate(*place, seconds.start - self.present) * hours)
        };
        self.places.iter().map(line).collect()
    }

    fn history(&self, seconds: Range<i64>) -> String {
        seconds.step_by(STEP as usize).map(|time| self.lines(time..time + STEP)).collect()
    }

    fn report(&self, mut time: i64, address: SocketAddr) -> Result<()> {
        let mut connection = TcpStream::connect(address)?;
        connection.write_all(self.history(time - INTERVAL..time).as_bytes())?;
        loop {
            let seconds = time..now().max(time);
            time = seconds.end;
            connection
                .write_all(seconds.map(|second| self.lines(second..second + 1)).collect::<String>().as_bytes())?;
            std::thread::sleep(LIVE_PERIOD);
        }
    }
}

pub(super) fn prepare(folder: &Path) -> Result<String> {
    std::fs::write(folder.join("flood.geojson"), include_str!("../../../configs/flood.geojson"))?;
    Ok(CONFIG.into())
}

pub(super) fn play(stage: &Stage) -> Result<Vec<String>> {
    let present = now() / INTERVAL * INTERVAL;
    let places: std::collections::BTreeMap<_, _> =
        CONFIG.parse::<toml::Table>()?["views"]["flood"]["gauges"].clone().try_into()?;
    let storms = Storms::new(vec![(-30 * HOUR, 4.0, 12.0), (-HOUR / 2, 3.0, 27.0)], 7.39, 1);
    let gauges = Gauges { places: places.into_iter().collect(), storms, present };
    println!("Simulating two days of four rain gauges. A storm has been crossing from the west for three hours.");
    // The last interval is sent as a live feed, so that the rules see it.
    let history = std::io::Cursor::new(gauges.history(present - 48 * HOUR..present - INTERVAL));
    let address = stage.address("gauges")?;
    upload(&stage.client, "rain", &Reading::plain(Format::Csv, chrono_tz::UTC), history)?;
    stage.client.settle()?;
    // It ends with an error when the server stops.
    std::thread::spawn(move || gauges.report(present, address));
    println!("The gauges now report live, over TCP.");
    stage.wait_for("SELECT 1 FROM alerts WHERE key = 'town'")?;
    stage.show(&SIGHTS)?;
    let api = &stage.addresses.api;
    Ok(vec![format!("'{api}/v1/views/flood?key=town'"), format!("{api}/v1/alerts")])
}
