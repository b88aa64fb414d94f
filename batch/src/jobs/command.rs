//! A job that runs the user's own program, and takes its output as a table.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use tokio_util::sync::CancellationToken;
use weir_store::time::iso;

use super::Context;
use crate::child::{self, output};
use crate::{Error, Result};

/// Opens the API, until the token is cancelled, to whoever has a new secret, for reading some tables or all.
/// Gives its URL and that secret.
pub type OpenApi =
    Box<dyn Fn(Option<Vec<String>>, CancellationToken) -> Result<(String, String), String> + Send + Sync>;

pub(super) struct Settings {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub output: output::Format,
    pub tables: Option<Vec<String>>,
    pub pass_env: Vec<String>,
    /// Columns of the output that stay text, whatever they look like.
    pub text: Vec<String>,
}

pub(super) async fn run(context: &Context<'_>, settings: &Settings) -> Result<RecordBatch> {
    let (ended, open) = (CancellationToken::new(), context.jobs.open_api.get().ok_or(weir_store::Error::Stopped)?);
    let (url, secret) = open(settings.tables.clone(), ended.clone()).map_err(Error::Job)?;
    let _closes_the_api = ended.drop_guard();
    let mut command = child::command(&settings.words, &settings.folder, &settings.pass_env);
    command.envs([("WEIR_URL", url), ("WEIR_TOKEN", secret), ("WEIR_JOB", context.job.name.clone())]);
    command.envs(
        context.period.iter().flat_map(|period| [("WEIR_START", iso(period.start)), ("WEIR_END", iso(period.end))]),
    );
    let (bytes, format, zone) = (child::run(command, Vec::new(), |_| None).await?, settings.output, context.job.zone);
    // What is text in other periods is text in this one.
    let (snapshot, mut text) = (context.jobs.store().snapshot(), settings.text.clone());
    let stored = snapshot
        .table(&context.job.name)
        .into_iter()
        .filter(|_| context.period.is_some())
        .flat_map(|table| table.spec.schema.fields());
    text.extend(stored.filter(|field| field.data_type().is_string()).map(|field| field.name().clone()));
    let table = tokio::task::spawn_blocking(move || output::read(&bytes, format, zone, &text)).await?;
    table.map_err(|error| {
        Error::Job(format!("cannot read the program's output as {}: {error}", format!("{format:?}").to_lowercase()))
    })
}
