//! `weir check`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_ingest::{Counts, Stream};
use weir_speed::Sample;
use weir_sql::Output;

use super::outcome::Outcome;
use crate::config::{ConfigFile, Model};
use crate::input::Spelling;
use crate::{Result, progress};

const SHOWN_ROWS: usize = 10;
const SHOWN_REJECTS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Show how this file would be read, and store nothing
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
    /// The sample's stream [default: that of --source, or the only one]
    #[arg(long, requires = "sample")]
    stream: Option<String>,
    #[command(flatten)]
    spelling: Spelling,
}

pub(crate) fn run(config: &ConfigFile, arguments: Arguments) -> Result<()> {
    let model = config.model()?;
    if let Some(sample) = &arguments.sample {
        return preview(config, &model, sample, arguments.stream, arguments.spelling);
    }
    config.listeners()?;
    for view in &model.views {
        view.advise(&[])?.iter().for_each(|advice| eprintln!("warning: view `{}`: {advice}", view.name));
    }
    let sources: usize = model.streams.iter().map(|stream| config.sources(&stream.name).count()).sum();
    println!(
        "ok streams={} sources={sources} views={} jobs={} rules={} sinks={}",
        model.streams.len(),
        model.views.len(),
        model.jobs.len(),
        model.rules.len(),
        model.sinks.len()
    );
    Ok(())
}

fn preview(config: &ConfigFile, model: &Model, path: &Path, stream: Option<String>, spelling: Spelling) -> Result<()> {
    let has_source =
        |stream: &&Arc<Stream>| config.sources(&stream.name).any(|(name, _)| Some(name) == spelling.source.as_deref());
    let name = match (&stream, model.streams.iter().find(has_source), &model.streams[..]) {
        (Some(stream), ..) => stream.as_str(),
        (None, Some(stream), _) | (None, None, [stream]) => &stream.name,
        _ => return Err("say whose sample it is, with --source or --stream".into()),
    };
    let (stream, bar) = (config.stream(name)?, progress::start(path.display().to_string()));
    let (mut outcome, mut sample, mut first_rows, mut rejects) =
        (Outcome::default(), Sample::default(), Vec::new(), Vec::new());
    for decoded in spelling.open(path, &stream, config, &bar)?.document() {
        let decoded = decoded.map_err(|error| format!("{}: {error}", path.display()))?;
        let (rows, room) = (decoded.rows.num_rows(), SHOWN_ROWS.saturating_sub(outcome.counts.stored as usize));
        first_rows.extend((room > 0).then(|| Ok(decoded.rows.slice(0, rows.min(room)))));
        sample.offer(&decoded.rows);
        outcome.add(Counts { stored: rows as u64, ..Counts::unstored(&decoded) }, None);
        rejects.extend(decoded.rejects.into_iter().take(SHOWN_REJECTS - rejects.len()));
    }
    drop(bar);
    super::print(Output::Table, &stream.spec.schema, first_rows.into_iter())?;
    for reject in rejects {
        println!(
            "rejected: {}: {:?}",
            reject.reason,
            String::from_utf8_lossy(&reject.bytes[..reject.bytes.len().min(160)])
        );
    }
    let Counts { stored, filtered, rejected, .. } = outcome.counts;
    println!("rows={stored} filtered={filtered} rejected={rejected}");
    outcome.notes = sample.advice(name, &model.views)?;
    outcome.notes.extend(spelling.unused_source(&stream, config));
    outcome.print_reasons();
    if stored == 0 { Err("the sample gives no rows".into()) } else { Ok(()) }
}
