//! `weir demo`: a simulated city, fed through the same ports and commands as a real one.

mod flood;
mod signals;
mod traffic;
mod water;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use weir_sql::Output;
use weir_store::time::{Clock, SECOND};

use super::{query, quoted, run::serve};
use crate::Result;
use crate::client::Client;
use crate::config::ConfigFile;
use crate::instance::{Addresses, Instance};

/// The views' interval, in seconds.
const INTERVAL: i64 = 300;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_enum, default_value = "traffic")]
    subject: Subject,
    /// Days of history, for traffic and water
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u32).range(1..=366))]
    days: u32,
    /// Keep the configuration and data in this new folder [default: a temporary one]
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Stop after showing the results
    #[arg(long)]
    once: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// Buses, rain and a jam
    Traffic,
    /// Pressure sensors, a burst and two broken sensors
    Water,
    /// Noisy waves, their states, and alerts when they change
    Signals,
    /// A storm over five catchments, and the flood that is coming
    Flood,
}

/// A running demo.
struct Stage<'a> {
    instance: &'a Instance,
    addresses: &'a Addresses,
    client: Client,
    folder: &'a Path,
    days: u32,
}

/// Loads a demo's history, starts its live feed, shows its results, and returns API calls to try.
type Play = fn(&Stage) -> Result<Vec<String>>;

fn now() -> i64 {
    Clock::system().now() / SECOND
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let temporary = tempfile::Builder::new().prefix("weir-demo-").tempdir()?;
    let folder = std::path::absolute(arguments.folder.as_deref().unwrap_or(temporary.path()))?;
    super::create_folder(&folder)?;
    let (config, play): (String, Play) = match arguments.subject {
        Subject::Traffic => (traffic::prepare(&folder)?, traffic::play),
        Subject::Water => (water::prepare(&folder, arguments.days)?, water::play),
        Subject::Signals => (signals::CONFIG.into(), signals::play),
        Subject::Flood => (flood::prepare(&folder)?, flood::play),
    };
    // A usual port that is taken gives way to a free one.
    let taken = ["127.0.0.1:8080", "127.0.0.1:7000", "127.0.0.1:1883"]
        .into_iter()
        .filter(|address| TcpListener::bind(address).is_err());
    let path = folder.join("weir.toml");
    std::fs::write(&path, taken.fold(config, |config, address| config.replace(address, "127.0.0.1:0")))?;
    serve(ConfigFile::read(&path)?, |instance, addresses| {
        let calls = play(&Stage {
            instance,
            addresses,
            client: Client::new(instance.contact.clone())?,
            folder: &folder,
            days: arguments.days,
        })?;
        if !arguments.once {
            let weir = format!("{} -c {}", quoted(&std::env::current_exe()?), quoted(&path));
            println!("\nOpen the console at {}\n\nOr, in another terminal, try:\n", addresses.api);
            calls.iter().for_each(|call| println!("  curl {call}"));
            println!("  {weir} sql 'SELECT source, stored FROM weir_sources'\n  {weir} verify\n\nCtrl-C stops it.");
        }
        Ok(!arguments.once)
    })
}

impl Stage<'_> {
    fn address(&self, source: &str) -> Result<SocketAddr> {
        Ok(self
            .addresses
            .sources
            .iter()
            .find(|(name, _)| name == source)
            .ok_or("the demo's sources are not listening")?
            .1)
    }

    /// Returns once a query has a row, or after a few seconds.
    fn wait_for(&self, sql: &str) -> Result<()> {
        for _ in 0..100 {
            if self.client.query(sql)?.1.any(|rows| rows.is_ok_and(|rows| rows.num_rows() > 0)) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        Ok(())
    }

    /// Prints each title, and its query's result.
    fn show(&self, sights: &[(&str, &str)]) -> Result<()> {
        sights.iter().try_for_each(|(title, sql)| {
            println!("\n{title}");
            query::print_query(&self.client, sql, Output::Table)
        })
    }
}
