//! `weir sql` without a query.
//!
//! Each statement is a `weir sql` process of its own. So Ctrl-C ends only that, and a shell that is left open
//! does not hold the data folder.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustyline::error::ReadlineError;
use weir_sql::script::statements;
use weir_sql::{Zone, ZoneChange};

use crate::Result;

const HELP: &str = r"End a statement with a semicolon. Ctrl-C cancels it.
  \d         the tables
  \d TABLE   its columns
  \f FORMAT  print as table, csv, json or geojson
  \q         quit, as does Ctrl-D";
const TABLES: &str = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1";

pub(super) fn run(config: &Path) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _outlives_ctrl_c =
        runtime.block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()) })?;
    let (mut editor, mut text, mut format) = (rustyline::DefaultEditor::new()?, String::new(), "table".to_owned());
    let mut zone = None;
    println!("Weir {}. Type \\? for help.", env!("CARGO_PKG_VERSION"));
    loop {
        let line = match editor.readline(if text.is_empty() { "weir> " } else { "  ... " }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                text.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let is_command = text.is_empty();
        text += &format!("{line}\n");
        match line.trim_end_matches([';', ' ']).split_whitespace().collect::<Vec<_>>()[..] {
            [r"\q" | "quit" | "exit"] if is_command => return Ok(()),
            [r"\d" | r"\dt"] if is_command => ask(config, TABLES, &format, &mut zone)?,
            [r"\d", table] if is_command => ask(config, &format!("DESCRIBE {table}"), &format, &mut zone)?,
            [r"\f", name @ ("table" | "csv" | "json" | "geojson")] if is_command => format = name.into(),
            [word, ..] if is_command && (word.starts_with('\\') || word == "help") => println!("{HELP}"),
            _ if statements(&text).iter().any(|statement| !statement.is_ended) => continue,
            _ => ask(config, &text, &format, &mut zone)?,
        }
        editor.add_history_entry(std::mem::take(&mut text).trim_end())?;
    }
}

/// Stops at a statement that fails or is cancelled. `zone` holds the value of the last `SET TIME ZONE`.
fn ask(config: &Path, script: &str, format: &str, zone: &mut Option<Zone>) -> Result<()> {
    for statement in statements(script) {
        // An invalid zone is reported by the child process.
        if let Ok(Some(change)) = ZoneChange::parse(&statement.words) {
            *zone = change.zone;
            continue;
        }
        let prefix = zone.filter(|_| statement.words.first().is_some_and(|word| word != "set"));
        let text = prefix.map_or_default(|zone| format!("SET TIME ZONE '{zone}';")) + statement.text;
        let (began, mut command) = (Instant::now(), Command::new(crate::instance::own_program()?));
        let mut child =
            command.arg("-c").arg(config).args(["sql", "--format", format, "-"]).stdin(Stdio::piped()).spawn()?;
        // If it has ended already, it has said why.
        let _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
        let status = child.wait()?;
        if !status.success() {
            print!("{}", if status.code().is_none() { "cancelled\n" } else { "" });
            break;
        }
        println!("({:.3} s)", began.elapsed().as_secs_f64());
    }
    Ok(())
}
