//! Reads commits back from the log, in order. A store that keeps its log trims only what this has let go of.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;

use crate::error::At;
use crate::log::{self, HEADER};
use crate::open::LOG;
use crate::{Error, Position, Result, Store, TableSpec, conform};

/// All of its methods block.
pub struct Outbox {
    store: Store,
    /// Where some commits start, as the first position of their segment and an offset.
    known: BTreeMap<Position, (Position, u64)>,
    /// By table, its rows of the commit in which reading broke off. A large commit leaves in many messages.
    unfinished: BTreeMap<String, (Position, RecordBatch)>,
}

impl Outbox {
    pub fn new(store: Store) -> Self {
        Self { store, known: BTreeMap::new(), unfinished: BTreeMap::new() }
    }

    /// The commits before `position` will not be read again.
    pub fn release(&mut self, position: Position) -> Result<()> {
        let (shared, last) = (&self.store.shared, position.saturating_sub(1));
        self.known = self.known.split_off(&last);
        self.unfinished.retain(|_, (commit, _)| *commit > last);
        if shared.released.fetch_max(last, Relaxed) < last { shared.trim_log() } else { Ok(()) }
    }

    /// The segments with commits from `position` on, each with an offset that is not past the first of them.
    fn segments(&self, position: Position) -> Result<Vec<(PathBuf, Position, u64)>> {
        let mut all = log::segments(&self.store.folder().join(LOG))?;
        all.drain(..all.partition_point(|(_, first)| *first <= position).saturating_sub(1));
        let known = self.known.range(..=position).next_back().map(|(_, place)| *place);
        let offset = |first| known.filter(|(segment, _)| *segment == first).map_or(0, |(_, offset)| offset);
        Ok(all.into_iter().map(|(path, first)| (path, first, offset(first))).collect())
    }

    /// About how many bytes of the log are from `position` on.
    pub fn bytes_from(&self, position: Position) -> Result<u64> {
        let size =
            |(path, _, offset): (PathBuf, _, u64)| path.metadata().map_or(0, |it| it.len().saturating_sub(offset));
        Ok(if position > self.store.snapshot().position {
            0
        } else {
            self.segments(position)?.into_iter().map(size).sum()
        })
    }

    /// Passes on a table's rows of each commit from `from` to `last`, which must be durable, until `each` breaks off.
    pub fn read(
        &mut self,
        table: &TableSpec,
        (from, last): (Position, Position),
        mut each: impl FnMut(Position, &RecordBatch) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        for (path, first, mut offset) in if from > last { Vec::new() } else { self.segments(from)? } {
            let file = match File::open(&path) {
                // It was released, and has just been trimmed.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                file => file.at(&path)?,
            };
            let (length, mut header) = (file.metadata().at(&path)?.len(), [0; HEADER]);
            let damaged = |offset| Error::Damaged(format!("the log is damaged at byte {offset} of {}", path.display()));
            while offset < length && first <= last {
                file.read_exact_at(&mut header, offset).at(&path)?;
                let (position, size) = log::extent(&header);
                if size > length - offset {
                    return Err(damaged(offset));
                }
                let mut flow = ControlFlow::Continue(());
                if position >= from {
                    let rows = match self.unfinished.remove(&table.name) {
                        Some((commit, rows)) if commit == position && table.schema == *rows.schema_ref() => rows,
                        _ => {
                            let mut bytes = vec![0; size as usize];
                            file.read_exact_at(&mut bytes, offset).at(&path)?;
                            rows_of(table, log::frame(&bytes).ok_or_else(|| damaged(offset))?.2)?
                        }
                    };
                    flow = each(position, &rows)?;
                    self.unfinished.extend(flow.is_break().then(|| (table.name.clone(), (position, rows))));
                }
                if flow.is_break() || position >= last {
                    self.known.insert(position, (first, offset));
                    return Ok(());
                }
                offset += size;
            }
        }
        Ok(())
    }
}

fn rows_of(table: &TableSpec, commit: &[u8]) -> Result<RecordBatch> {
    let mut own = Vec::new();
    log::decode(commit, |name, rows| {
        own.extend((name == table.name).then(|| conform(&rows, &table.schema)).transpose()?);
        Ok(())
    })?;
    Ok(concat_batches(&table.schema, &own)?)
}
