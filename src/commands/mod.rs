//! One module per group of commands.

pub(crate) mod alert;
pub(crate) mod check;
pub(crate) mod cluster;
pub(crate) mod demo;
pub(crate) mod flow;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod job;
pub(crate) mod lisa;
pub(crate) mod maintain;
pub(crate) mod network;
mod outcome;
pub(crate) mod place;
pub(crate) mod query;
pub(crate) mod replay;
pub(crate) mod run;
pub(crate) mod score;
pub(crate) mod script;
mod shell;
pub(crate) mod signal;
pub(crate) mod simulate;
pub(crate) mod terrain;
pub(crate) mod trial;

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use weir_sql::{Output, Renderer};

use crate::Result;

/// Fails if it exists and holds anything.
fn create_folder(folder: &std::path::Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    folder
        .read_dir()?
        .next()
        .map_or(Ok(()), |_| Err(format!("{} is not empty; name a new folder", folder.display()).into()))
}

/// A path as a shell reads it.
fn quoted(path: &std::path::Path) -> String {
    let text = path.display().to_string();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn print(output: Output, schema: &SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
    write(output, schema, batches, &mut std::io::stdout().lock())
}

/// Writes rows as they come, or as a table, all together.
fn write(
    output: Output,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    to: &mut dyn Write,
) -> Result<()> {
    /// A longer table is printed in pieces, each with its own column widths.
    const TABLE_ROWS: usize = 100_000;
    /// Other text is written as it is made, so that it is never all in memory.
    const PIECE_ROWS: usize = 1 << 14;
    let mut renderer = Renderer::new(output, schema)?;
    let (mut batches, mut held, mut rows) = (batches.peekable(), Vec::new(), 0);
    while let Some(batch) = batches.next() {
        rows += held.push_mut(batch?).num_rows();
        if output != Output::Table || rows >= TABLE_ROWS || batches.peek().is_none() {
            let all = arrow::compute::concat_batches(schema, &std::mem::take(&mut held))?;
            let most = if output == Output::Table { usize::MAX } else { PIECE_ROWS };
            for start in (0..rows).step_by(most) {
                to.write_all(&renderer.push(&all.slice(start, most.min(rows - start)))?)?;
            }
            rows = 0;
        }
    }
    to.write_all(&renderer.finish()?)?;
    to.write_all(if output == Output::Json { b"\n" } else { b"" })?;
    Ok(to.flush()?)
}
