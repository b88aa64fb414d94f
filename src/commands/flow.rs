//! `weir flow`.

use crate::Result;
use crate::cli::Format;
use crate::client::Client;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_parser = ["list", "start", "suspend", "resume", "stop"])]
    action: String,
    /// A name, an id such as sources.fleet, or what they must all have: kind=source county=north
    #[arg(value_name = "WHICH")]
    wanted: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// The field or attribute that a word asks about, and its value.
pub(super) fn condition(text: &str) -> (&str, &str) {
    text.split_once('=').unwrap_or((if text.contains('.') { "id" } else { "name" }, text))
}

pub(crate) fn run(client: &Client, Arguments { action, wanted, format }: Arguments) -> Result<()> {
    let wanted = wanted.iter().map(|text| condition(text));
    let request =
        if action == "list" { client.get(&["v1", "components"]) } else { client.post(&["v1", "components", &action]) };
    let rows = weir_serving::components_table(client.ask(request?.query(&Vec::from_iter(wanted)))?)?;
    let rows = rows.project(&[0, 3, 4, 5])?;
    super::print(format.into(), &rows.schema(), std::iter::once(Ok(rows)))
}
