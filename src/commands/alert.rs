//! `weir alert`.

use super::query::print_query;
use crate::Result;
use crate::cli::Format;
use crate::client::Client;

const ACTIVE: &str =
    "SELECT alert, severity, rule, key, group_name, start_time, message, acknowledged_time, shelved_until
    FROM alerts WHERE state = 'active' ORDER BY start_time, rule, key";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the alerts that are active
    List {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Say that someone has seen them
    #[command(alias = "ack")]
    Acknowledge(Selection),
    /// Notify nobody of further such alerts for a time. An id stands for its rule and key
    Shelve {
        #[command(flatten)]
        selection: Selection,
        #[arg(long = "for", value_name = "LENGTH")]
        length: String,
    },
    /// End that now
    Unshelve(Selection),
    /// Clear them by hand, as for a sensor that has been removed
    Clear(Selection),
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// An alert's id
    #[arg(required_unless_present_any = ["rule", "key", "group"])]
    alert: Option<String>,
    #[arg(long)]
    rule: Option<String>,
    #[arg(long)]
    key: Option<String>,
    #[arg(long)]
    group: Option<String>,
    /// Kept with the alert
    #[arg(long)]
    note: Option<String>,
}

pub(crate) fn run(client: &Client, command: Command) -> Result<()> {
    let (action, Selection { alert, rule, key, group, note }, length) = match command {
        Command::List { format } => return print_query(client, ACTIVE, format.into()),
        Command::Acknowledge(selection) => ("acknowledge", selection, None),
        Command::Shelve { selection, length } => ("shelve", selection, Some(length)),
        Command::Unshelve(selection) => ("unshelve", selection, None),
        Command::Clear(selection) => ("clear", selection, None),
    };
    let options = [("alert", alert), ("rule", rule), ("key", key), ("group", group), ("note", note), ("for", length)];
    let answer: serde_json::Value = client.ask(client.post(&["v1", "alerts", action])?.query(&options))?;
    println!("ok changed={}", answer["changed"]);
    Ok(())
}
