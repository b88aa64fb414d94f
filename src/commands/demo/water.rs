//! The water demo: a burst that began an hour ago, beside a stuck sensor and a silent one.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::time::Duration;

use weir_geo::Network;
use weir_ingest::{Format, Reading};
use weir_simulate::{Fault, Water};

use super::{INTERVAL, Stage, now};
use crate::Result;
use crate::commands::import::upload;
use crate::commands::simulate::{CONFIG, read_network, write_wide};

const HOUR: i64 = 3600;
const LIVE_PERIOD: Duration = Duration::from_secs(2);

const SIGHTS: [(&str, &str); 2] = [
    (
        "Incidents. A broken sensor is reported as that, and neither hides the burst nor passes for one.",
        "SELECT kind, cause, start_time, end_time, node, round(score, 1) AS score, affected FROM leaks_incidents ORDER BY start_time",
    ),
    (
        "The last closed interval. Each sensor's pressure, in metres, is predicted from the others'.",
        "SELECT node, value, round(expected, 2) AS expected, round(score, 1) AS score, alarm, status FROM leaks
         WHERE time = (SELECT max(time) FROM leaks WHERE layer <> 'open') ORDER BY score DESC NULLS FIRST LIMIT 7",
    ),
];

pub(super) fn prepare(folder: &Path, days: u32) -> Result<String> {
    if days < 2 {
        return Err("the water demo needs at least 2 --days, to train on all but one".into());
    }
    std::fs::write(folder.join("water.inp"), weir_simulate::grid(12, 12))?;
    Ok(CONFIG.replace("\"14d\"", &format!("\"{}d\"", 14.min(days - 1))))
}

/// The same for the history and for the live feed. Its faults never end.
fn scene(network: &Network, present: i64) -> Water<'_> {
    let mut water = Water::new(network, 30, 1);
    for (fault, hours) in [(Fault::Burst, 1), (Fault::Flat, 5), (Fault::Silent, 3)] {
        water.inject(fault, present - hours * HOUR..i64::MAX);
    }
    water
}

pub(super) fn play(stage: &Stage) -> Result<Vec<String>> {
    let (network, present) = (read_network(&stage.folder.join("water.inp"))?, now() / INTERVAL * INTERVAL);
    let (water, mut history) = (scene(&network, present), Vec::new());
    let burst = &network.ids[water.events[0].node as usize];
    println!(
        "Simulating {} days of 30 pressure sensors in a grid of pipes. An hour ago, a pipe burst at {burst}.",
        stage.days
    );
    write_wide(&network, &water, present - i64::from(stage.days) * 24 * HOUR..present, INTERVAL, &mut history)?;
    let reading = Reading { wide: true, ..Reading::plain(Format::Csv, chrono_tz::UTC) };
    let stored = upload(&stage.client, "pressure", &reading, std::io::Cursor::new(history))?.counts.stored;
    stage.client.settle()?;
    println!("Stored {stored} readings. The sensors now report live, over TCP.");
    let address = stage.address("loggers")?;
    // It ends with an error when the server stops.
    std::thread::spawn(move || report(&network, present, address));
    stage.show(&SIGHTS)?;
    let api = &stage.addresses.api;
    Ok(vec![
        format!("{api}/v1/views/leaks"),
        format!("{api}/v1/views/extent"),
        format!("{api}/v1/sql -d 'SELECT * FROM leaks_incidents'"),
    ])
}

fn report(network: &Network, present: i64, address: SocketAddr) -> Result<()> {
    let (water, mut connection) = (scene(network, present), TcpStream::connect(address)?);
    loop {
        let time = now();
        let line = |(&node, pressure): (&u32, Option<f64>)| {
            Some(format!("{},{time},{}\n", network.ids[node as usize], pressure?))
        };
        connection.write_all(
            water.sensors.iter().zip(water.pressures(time)).filter_map(line).collect::<String>().as_bytes(),
        )?;
        std::thread::sleep(LIVE_PERIOD);
    }
}
