//! `weir sql`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use weir_sql::Output;

use crate::Result;
use crate::client::{Client, with_client};
use crate::config::ConfigFile;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The SQL, or - to read it from standard input [default: a shell]
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    /// [default: as the extension of --output says, or table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the result to this file, whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A value for $NAME, where NAME may be a number; give it again for each further one
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Parquet,
    Geojson,
    Arrow,
}

fn parameter(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim_start_matches('$').into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

pub(crate) fn run(config: &ConfigFile, Arguments { query, format, output: file, parameters }: Arguments) -> Result<()> {
    let by_extension = |file: &PathBuf| {
        Format::from_str(&file.extension().unwrap_or_default().to_string_lossy(), true)
            .map_err(|_| format!("the name {} does not say its format; give --format", file.display()))
    };
    let format = format.map(Ok).or_else(|| file.as_ref().map(by_extension)).transpose()?.unwrap_or(Format::Table);
    let output = match format {
        Format::Table => Output::Table,
        Format::Csv => Output::Csv,
        Format::Json => Output::Json,
        Format::Parquet => Output::Parquet,
        Format::Geojson => Output::GeoJson,
        Format::Arrow => Output::Arrow,
    };
    let text = match query {
        None if std::io::stdin().is_terminal() && file.is_none() => return super::shell::run(&config.file.path),
        Some(query) if query != "-" => query,
        _ => std::io::read_to_string(weir_text::decode_text(std::io::stdin()))?,
    };
    if file.is_none() && matches!(output, Output::Parquet | Output::Arrow) && std::io::stdout().is_terminal() {
        return Err("that format is not text; name a file with --output".into());
    }
    let parameters: std::collections::BTreeMap<_, _> = parameters.into_iter().collect();
    let body = if parameters.is_empty() {
        text
    } else {
        serde_json::json!({"query": text, "parameters": parameters}).to_string()
    };
    with_client(config, |client| {
        let Some(path) = &file else { return write(client, &body, output, &mut std::io::stdout().lock()) };
        let (path, mut draft) = (std::path::absolute(path)?, tempfile::Builder::new());
        draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut draft = draft
            .tempfile_in(path.parent().unwrap_or(&path))
            .map_err(|error| format!("cannot write {}: {}", path.display(), error.kind()))?;
        write(client, &body, output, &mut draft)?;
        Ok(draft.persist(&path).map(drop)?)
    })
}

pub(crate) fn print_query(client: &Client, query: &str, output: Output) -> Result<()> {
    write(client, query, output, &mut std::io::stdout().lock())
}

fn write(client: &Client, body: &str, output: Output, to: &mut dyn Write) -> Result<()> {
    // Only the server has the areas' shapes.
    if output == Output::GeoJson {
        return Ok(std::io::copy(&mut client.rendered(body, output)?, to).map(drop)?);
    }
    let (schema, batches) = client.query(body)?;
    super::write(output, &schema, batches, to)
}
