//! The commands and their arguments.

use std::io::Write;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use weir_sql::Output;

use crate::Result;
use crate::client::with_client;
use crate::commands::{
    alert, check, cluster, demo, flow, import, init, job, lisa, maintain, network, place, query, replay, run, score,
    script, signal, simulate, terrain, trial,
};
use crate::config::ConfigFile;

/// The hidden command that runs queries for a server.
pub(crate) const WORKER: &str = "sql-worker";
/// And the one that does a correlation job's arithmetic.
pub(crate) const CORRELATOR: &str = "correlation-worker";

/// A city's sensor streams in, Parquet kept, traffic indicators and spatial statistics out.
#[derive(Parser)]
#[command(name = "weir", version)]
pub struct Cli {
    /// The configuration
    #[arg(short, long, global = true, default_value = "weir.toml", value_name = "FILE")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a simulated city with history, and print where to look
    Demo(demo::Arguments),
    /// Serve until SIGINT or SIGTERM, then write everything to Parquet
    Run,
    /// Write a commented configuration for a sample file
    Init(init::Arguments),
    /// Validate the configuration and the files that it names, or preview a sample
    Check(check::Arguments),
    /// Load files into a stream, and bring the views up to date
    Import(import::Arguments),
    /// Play files or stored rows into a stream in time order, as a live feed, at any speed
    Replay(replay::Arguments),
    /// Run a query, with or without a running server, or open a shell
    Sql(query::Arguments),
    /// Have the running server read its configuration again
    Reload,
    /// Find sources, views and sinks of the running server, or start, suspend, resume or stop them
    Flow(flow::Arguments),
    /// Run a Rhai script that finds, wires, tunes and steers components
    Script(script::Arguments),
    /// Work with jobs
    #[command(subcommand)]
    Job(job::Command),
    /// List, acknowledge, shelve or clear alerts
    #[command(subcommand)]
    Alert(alert::Command),
    /// Show what a rule or window gives over stored rows, without keeping it or notifying anyone
    Try(trial::Arguments),
    /// Recompute the views from the archive and compare; exits 1 on a difference
    Verify {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Spatial statistics of one table, with no configuration
    Lisa(lisa::Arguments),
    /// Count what a file of neighbours holds
    Network(network::Arguments),
    /// Recommend where on a mesh network to put the hub and its relays
    Place(place::Arguments),
    /// Draw the catchments of outlets from a terrain model, as GeoJSON
    Terrain(terrain::Arguments),
    /// Write the readings of a water network with known bursts and sensor faults
    Simulate(simulate::Arguments),
    /// Print a generated signal as CSV, from history or live
    Signal(signal::Arguments),
    /// Score an anomaly view against labelled events: found, delay and false incidents
    Score(score::Arguments),
    /// Run a node of a Ballista cluster, for queries over a large archive
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Merge the archive's small files now
    Compact,
    /// Copy everything acknowledged so far into a new folder
    Backup { folder: PathBuf },
    /// Copy a backup into the data folder, which must be empty
    Restore { folder: PathBuf },
    /// Make a new catalog from the archive and the log, when it has been lost
    RebuildCatalog,
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = WORKER, hide = true)]
    Worker,
    #[command(name = CORRELATOR, hide = true)]
    Correlator,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

impl From<Format> for Output {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Csv => Self::Csv,
            Format::Json => Self::Json,
        }
    }
}

/// Reads an option's value as the configuration would.
pub(crate) fn word<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}

impl Cli {
    pub fn run(self) -> Result<()> {
        crate::memory::use_huge_pages(!matches!(self.command, Command::Run));
        let config = || ConfigFile::read(&self.config);
        match self.command {
            Command::Demo(arguments) => demo::run(arguments),
            Command::Run => run::run(config()?),
            Command::Init(arguments) => init::run(&self.config, &arguments),
            Command::Check(arguments) => check::run(&config()?, arguments),
            Command::Replay(arguments) => replay::run(&config()?, &arguments),
            Command::Import(arguments) => import::run(&config()?, &arguments),
            Command::Sql(arguments) => query::run(&config()?, arguments),
            Command::Reload => with_client(&config()?, maintain::reload),
            Command::Flow(arguments) => with_client(&config()?, |client| flow::run(client, arguments)),
            Command::Script(arguments) => with_client(&config()?, |client| script::run(client, arguments)),
            Command::Job(command) => with_client(&config()?, |client| job::run(client, command)),
            Command::Alert(command) => with_client(&config()?, |client| alert::run(client, command)),
            Command::Try(arguments) => trial::run(&config()?, arguments),
            Command::Signal(arguments) => signal::run(&arguments),
            Command::Verify { format } => with_client(&config()?, |client| maintain::verify(client, format.into())),
            Command::Lisa(arguments) => lisa::run(arguments),
            Command::Network(arguments) => network::run(arguments),
            Command::Place(arguments) => place::run(arguments),
            Command::Terrain(arguments) => terrain::run(arguments),
            Command::Simulate(arguments) => simulate::run(&arguments),
            Command::Score(arguments) => score::run(&config()?, &arguments),
            Command::Cluster(command) => cluster::run(&config()?, command),
            Command::Compact => with_client(&config()?, maintain::compact),
            Command::Backup { folder } => with_client(&config()?, |client| maintain::backup(client, &folder)),
            Command::Restore { folder } => maintain::restore(&config()?, &folder),
            Command::RebuildCatalog => maintain::rebuild_catalog(&config()?),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "weir", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
            Command::Worker => Ok(weir_sql::run_worker(cluster::CONNECT)?),
            Command::Correlator => Ok(weir_batch::jobs::correlate()?),
        }
    }
}
