//! `weir import`.

use std::io::Read;
use std::path::PathBuf;

use indicatif::ProgressBar;
use weir_ingest::Reading;
use weir_serving::Imported;

use super::outcome::Outcome;
use crate::client::{Client, body, with_client};
use crate::config::ConfigFile;
use crate::input::{Input, Spelling};
use crate::{Result, progress};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    stream: String,
    /// CSV, JSON, Parquet, xlsx, GTFS-Realtime (.pb) or line protocol (.lp), gzipped if named .gz; - reads standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    spelling: Spelling,
}

pub(crate) fn run(config: &ConfigFile, arguments: &Arguments) -> Result<()> {
    let Arguments { stream: name, files, spelling } = arguments;
    let stream = config.stream(name)?;
    // A pipe can be read only once, and so stays open. Files are opened again in their turn.
    let check = |path: &PathBuf| {
        let opened = spelling.open(path, &stream, config, &ProgressBar::hidden())?;
        Ok((!path.is_file()).then_some(opened))
    };
    let pipes = files.iter().map(check).collect::<Result<Vec<_>>>()?;
    with_client(config, |client| {
        Outcome::of_storing(client, name, |outcome| {
            for (path, pipe) in files.iter().zip(pipes) {
                let bar = progress::start(path.display().to_string());
                let Input { plan, bytes } = pipe.map_or_else(|| spelling.open(path, &stream, config, &bar), Ok)?;
                let imported = upload(client, name, &plan.reading, bytes)
                    .map_err(|error| format!("{}: {error}; any rows before that are stored", path.display()))?;
                outcome.add(imported.counts, imported.times);
                outcome.notes.extend(imported.advice.iter().map(|advice| format!("{}: {advice}", path.display())));
            }
            outcome.notes.extend(spelling.unused_source(&stream, config));
            Ok(())
        })
    })?
    .print()
}

pub(super) fn upload(
    client: &Client,
    stream: &str,
    reading: &Reading,
    bytes: impl Read + Send + 'static,
) -> Result<Imported> {
    let request = client.post(&["control", "import", stream])?.query(&[("reading", serde_json::to_string(reading)?)]);
    client.ask(request.body(body(bytes)))
}
