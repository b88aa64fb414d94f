//! The tables of views.
//!
//! Views change in memory, where queries see them at once. [`Store::commit_views`] then makes
//! their rows, checkpoints and progress durable in one transaction; after a crash, whatever came
//! later is computed again.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::catalog::Edit;
use crate::parquet_file::Lineage;
use crate::snapshot::Chunk;
use crate::time::ALWAYS;
use crate::{RangeSet, Result, Snapshot, Store, TableKind, rows_within};

/// All views at one moment, to be made durable.
pub struct Sealed {
    snapshot: Arc<Snapshot>,
    checkpoints: BTreeMap<(String, i64), Arc<[u8]>>,
    notes: Vec<(String, String)>,
}

impl Store {
    /// Adds the rows of newly closed intervals to a view.
    pub fn publish(&self, table: &str, batch: RecordBatch) -> Result<()> {
        let mut state = self.shared.state.lock();
        let position = state.snapshot.position;
        let table = state.edit().table_mut(table)?;
        if batch.num_rows() > 0 {
            table.push(Chunk::new(&table.spec, batch, position));
        }
        Ok(())
    }

    /// Replaces the rows of views' tables within `ranges`.
    ///
    /// The slow part comes first: files with such rows are loaded into memory. Then `commit` is
    /// called with the quick step that makes the change, so that it can take its own lock around it.
    pub fn replace<T>(
        &self,
        ranges: &RangeSet,
        rows: Vec<(&str, RecordBatch)>,
        commit: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let _alone = self.shared.rewriting.lock();
        rows.iter().try_for_each(|(table, _)| self.thaw(table, ranges))?;
        commit(&mut || {
            let mut state = self.shared.state.lock();
            let position = state.snapshot.position;
            for (table, batch) in rows.iter().filter(|_| !ranges.is_empty()) {
                let table = state.edit().table_mut(table)?;
                table.sealed = 0;
                let hit: Vec<Chunk> = table.chunks.extract_if(.., |chunk| ranges.overlaps(&chunk.times)).collect();
                let time = table.spec.time.unwrap_or_default();
                let rest = hit.iter().map(|chunk| rows_within(&chunk.batch, time, ranges, false));
                for batch in rest.chain([Ok(batch.clone())]) {
                    let batch = batch?;
                    if batch.num_rows() > 0 {
                        table.push(Chunk::new(&table.spec, batch, position));
                    }
                }
            }
            Ok(())
        })
    }

    fn thaw(&self, name: &str, ranges: &RangeSet) -> Result<()> {
        let snapshot = self.snapshot();
        let table = snapshot.table(name)?;
        let files: Vec<_> = table.files.iter().filter(|file| ranges.overlaps(&file.times)).cloned().collect();
        if files.is_empty() {
            return Ok(());
        }
        let batches = snapshot.load(table, &files)?;
        let mut state = self.shared.state.lock();
        let live = state.edit().table_mut(name)?;
        live.swap_files(&files, &[]);
        live.chunks.extend(batches.into_iter().map(|batch| Chunk::new(&table.spec, batch, snapshot.position)));
        state.thawed.extend(files);
        Ok(())
    }

    /// Keeps commits, corrections and compaction away from the views' files, for as long as it is held.
    pub fn hold_rewrites(&self) -> impl Sized {
        self.shared.rewriting.lock()
    }

    /// Deletes a view's rows from `from` on and its checkpoints, in one transaction with `note`.
    /// Nothing may publish to it or rewrite it meanwhile.
    pub fn reset_view(&self, view: &str, tables: &[&str], from: i64, note: (&str, &str)) -> Result<()> {
        let (gone, snapshot) = (RangeSet::from(from..ALWAYS.end), self.snapshot());
        let (mut old, mut staged, mut in_memory) = (Vec::new(), Vec::new(), Vec::new());
        for name in tables {
            let table = snapshot.table(name)?;
            let kept = |batch: &RecordBatch| {
                let kept = rows_within(batch, table.spec.time.unwrap_or_default(), &gone, false);
                kept.map(|kept| Some(kept).filter(|kept| kept.num_rows() > 0)).transpose()
            };
            for file in table.files.iter().filter(|file| gone.overlaps(&file.times)) {
                old.push(file.clone());
                if file.times.start < from {
                    let rows = snapshot.load(table, std::slice::from_ref(file))?;
                    let lineage = Lineage { positions: file.positions.clone(), sorted: false, written: file.written };
                    staged.push(self.shared.archive.stage(&table.spec, lineage, rows.iter().filter_map(kept))?);
                }
            }
            in_memory.push(table.chunks.iter().filter_map(|chunk| kept(&chunk.batch)).collect::<Result<Vec<_>>>()?);
        }
        let new = self.shared.place(staged)?;
        let edits = [Edit::DropCheckpoints(view), Edit::Note(note.0, note.1)];
        self.shared.swap(self.shared.catalog.lock(), &old, &new, edits, |state| {
            state.checkpoints.retain(|(own, _), _| own != view);
            for (name, batches) in tables.iter().zip(in_memory) {
                if let Ok(table) = state.edit().table_mut(name) {
                    table.chunks =
                        batches.into_iter().map(|batch| Chunk::new(&table.spec, batch, snapshot.position)).collect();
                    table.sealed = 0;
                }
            }
        })
    }

    /// Keeps a view's state under a time. For a view of intervals that is a UTC day, and the state is as far as the
    /// day has come.
    pub fn put_checkpoint(&self, view: &str, day: i64, state: Vec<u8>) {
        self.shared.state.lock().checkpoints.insert((view.into(), day), state.into());
    }

    pub fn has_new_checkpoints(&self) -> bool {
        !self.shared.state.lock().checkpoints.is_empty()
    }

    /// A view's latest checkpoint of a day that starts before `before`, with that day.
    pub fn checkpoint(&self, view: &str, before: i64) -> Result<Option<(i64, Arc<[u8]>)>> {
        let catalog = self.shared.catalog.lock();
        let stored = catalog.checkpoint(view, before)?.map(|(day, state)| (day, state.into()));
        let state = self.shared.state.lock();
        let recent = state.checkpoints.range((view.to_string(), i64::MIN)..(view.to_string(), before)).next_back();
        let recent = recent.map(|((_, day), state)| (*day, state.clone()));
        Ok(stored.into_iter().chain(recent).max_by_key(|(day, _)| *day))
    }

    /// The first time that is not before `from`, of those at which a view has a checkpoint.
    pub fn next_checkpoint(&self, view: &str, from: i64) -> Result<Option<i64>> {
        let catalog = self.shared.catalog.lock();
        let (stored, state) = (catalog.next_checkpoint(view, from)?, self.shared.state.lock());
        let recent = state.checkpoints.range((view.to_string(), from)..(view.to_string(), i64::MAX)).next();
        Ok(stored.into_iter().chain(recent.map(|((_, time), _)| *time)).min())
    }

    /// Makes the views durable. `capture` is called with a step that seals them as they are,
    /// along with notes of their progress, so that it can take its own lock around it.
    pub fn commit_views(
        &self,
        capture: impl FnOnce(&dyn Fn(Vec<(String, String)>) -> Sealed) -> Result<Option<Sealed>>,
    ) -> Result<()> {
        let shared = &self.shared;
        let _alone = shared.rewriting.lock();
        let seal = |notes| {
            let mut state = shared.state.lock();
            Sealed { snapshot: state.seal(TableKind::View), checkpoints: state.checkpoints.clone(), notes }
        };
        let Some(Sealed { snapshot, checkpoints, notes }) = capture(&seal)? else { return Ok(()) };
        let files = shared.write_sealed(&snapshot, TableKind::View, snapshot.position)?;
        let thawed = shared.state.lock().thawed.clone();
        let states = checkpoints.iter().map(|((view, day), state)| Edit::Checkpoint(view, *day, state));
        let edits = states.chain(notes.iter().map(|(name, value)| Edit::Note(name, value)));
        shared.swap(shared.catalog.lock(), &thawed, &files, edits, |state| {
            state.release(TableKind::View);
            state.thawed.clear();
            state.checkpoints.retain(|key, state| checkpoints.get(key).is_none_or(|saved| !Arc::ptr_eq(saved, state)));
        })
    }
}
