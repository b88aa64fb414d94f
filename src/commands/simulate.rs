//! `weir simulate`: readings of a water network with known faults.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use weir_geo::{NeighboursConfig, Network};
use weir_simulate::{Fault, Water};
use weir_store::time::{Clock, DAY, SECOND, Span, iso};

use super::quoted;
use crate::Result;

const HOUR: i64 = 3600;
pub(super) const CONFIG: &str = include_str!("../../configs/water.toml");

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A new folder for the readings, the faults, the network and a configuration
    folder: PathBuf,
    /// An EPANET .inp file [default: a grid]
    #[arg(long, value_name = "FILE")]
    network: Option<PathBuf>,
    /// The grid's junctions
    #[arg(long, default_value = "12x12", value_name = "ROWSxCOLUMNS", value_parser = size, conflicts_with = "network")]
    grid: (u32, u32),
    /// How many junctions have a sensor
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    sensors: u32,
    /// Days without a fault, at the start
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(0..=3660))]
    clean_days: u32,
    /// How many bursts of six hours follow, one a day
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(0..=3660))]
    bursts: u32,
    /// How many sensors stick for twelve hours meanwhile, one a day
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(0..=3660))]
    flat: u32,
    /// And how many fall silent
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(0..=3660))]
    silent: u32,
    /// The time between readings
    #[arg(long, default_value = "5m")]
    step: Span,
    /// The date at whose start, in UTC, the readings end [default: today]
    #[arg(long)]
    until: Option<chrono::NaiveDate>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn size(text: &str) -> std::result::Result<(u32, u32), &'static str> {
    let side = |side: &str| side.parse().ok().filter(|side| (1..=300).contains(side));
    text.split_once('x')
        .and_then(|(rows, columns)| side(rows).zip(side(columns)))
        .ok_or("give rows and columns from 1 to 300, as in 12x12")
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { folder, clean_days, bursts, flat, silent, seed, .. } = arguments;
    let step = Some(arguments.step.0 / SECOND)
        .filter(|step| (1..=HOUR).contains(step))
        .ok_or("--step must be from 1s to 1h")?;
    let inp = match &arguments.network {
        Some(path) => {
            read_network(path).and_then(|network| {
                if network.parts.is_empty() { Err("--network takes an .inp file".into()) } else { Ok(()) }
            })?;
            std::fs::read(path)?
        }
        None => weir_simulate::grid(arguments.grid.0, arguments.grid.1).into(),
    };
    super::create_folder(folder)?;
    std::fs::write(folder.join("water.inp"), inp)?;
    std::fs::write(folder.join("weir.toml"), CONFIG.replace("\"5m\"", &format!("\"{}\"", arguments.step)))?;
    let network = read_network(&folder.join("water.inp"))?;
    let mut water = Water::new(&network, arguments.sensors as usize, *seed);
    let end = arguments.until.map_or(Clock::system().now() / DAY, |date| date.to_epoch_days().into()) * 24 * HOUR;
    let first_faults = end - i64::from(*bursts.max(flat).max(silent)) * 24 * HOUR;
    let mut events = csv::Writer::from_path(folder.join("events.csv"))?;
    events.write_record(["kind", "node", "start", "end"])?;
    for (fault, name, count, hours) in
        [(Fault::Burst, "burst", bursts, 6), (Fault::Flat, "flat", flat, 12), (Fault::Silent, "silent", silent, 12)]
    {
        for day in 0..i64::from(*count) {
            let start = first_faults
                + day * 24 * HOUR
                + (water.events.len() as u64 * 7).wrapping_add(*seed).rem_euclid(11) as i64 * HOUR;
            let event = water.inject(fault, start..start + hours * HOUR);
            events.write_record([
                name,
                &network.ids[event.node as usize],
                &iso(start * SECOND),
                &iso(event.times.end * SECOND),
            ])?;
        }
    }
    events.flush()?;
    let times = first_faults - i64::from(*clean_days) * 24 * HOUR..end;
    write_wide(&network, &water, times, step, std::fs::File::create(folder.join("pressures.csv"))?)?;
    let [config, pressures, events] =
        ["weir.toml", "pressures.csv", "events.csv"].map(|name| quoted(&folder.join(name)));
    println!("wrote {} sensors and {} faults\n\nnext:", water.sensors.len(), water.events.len());
    println!("  weir -c {config} import pressure {pressures} --wide\n  weir -c {config} score leaks {events}");
    Ok(())
}

pub(super) fn read_network(path: &Path) -> Result<Network> {
    super::network::build(&NeighboursConfig { file: Some(path.into()), ..NeighboursConfig::default() }, None)
}

/// A line per time in seconds, and a column per sensor.
pub(super) fn write_wide(
    network: &Network,
    water: &Water,
    times: Range<i64>,
    step: i64,
    output: impl Write,
) -> Result<()> {
    let (mut csv, bar) = (csv::Writer::from_writer(output), crate::progress::start("simulating"));
    crate::progress::set_length(&bar, (times.end - times.start) as u64);
    csv.write_record(
        ["time"].into_iter().chain(water.sensors.iter().map(|&node| network.ids[node as usize].as_str())),
    )?;
    for time in times.step_by(step as usize) {
        csv.serialize((iso(time * SECOND), water.pressures(time)))?;
        bar.inc(step as u64);
    }
    Ok(csv.flush()?)
}
