//! Moves rows from memory to Parquet, and puts files into and out of the archive.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::MutexGuard;

use crate::catalog::{Catalog, Edit};
use crate::parallel::all_at_once;
use crate::parquet_file::{Lineage, Staged};
use crate::snapshot::by_day;
use crate::store::{Shared, State};
use crate::{
    DataFile, Error, Place, Position, Result, Snapshot, Store, Table, TableKind, TableSpec, bookmarks, on_all_cores,
};

/// Rows per file of a view. A correction loads whole files, so they stay smaller than a stream's.
pub(crate) const VIEW_FILE_ROWS: u64 = 1 << 19;
/// From this much in memory, all cores share the files to write.
const PARALLEL_BYTES: usize = 1 << 20;

impl Store {
    /// Writes every stream's acknowledged rows to Parquet, and trims the log.
    pub fn flush(&self) -> Result<()> {
        let _alone = self.shared.flushing.lock();
        let outcome = self.shared.flush();
        self.shared.state.lock().flush_error = outcome.clone().err();
        self.shared.changed.notify_all();
        outcome
    }

    /// Deletes the files that are out of the catalog and that no snapshot holds.
    pub fn sweep(&self) -> Result<()> {
        let shared = &self.shared;
        let free: Vec<_> = shared.state.lock().garbage.extract_if(.., |(.., held)| held.strong_count() == 0).collect();
        let (mut deleted, mut outcome) = (Vec::new(), Ok(()));
        for (path, place, held) in free {
            // After one failure, the object store is not asked again in this sweep.
            let skip = place == Place::Remote && (outcome.is_err() || !shared.archive.has_remote());
            match if skip { None } else { Some(shared.archive.delete(&path, place)) } {
                Some(Ok(())) => deleted.push((path, place)),
                failed => {
                    outcome = outcome.and(failed.unwrap_or(Ok(())));
                    shared.state.lock().garbage.push((path, place, held));
                }
            }
        }
        if !deleted.is_empty() {
            shared.catalog.lock().commit(deleted.iter().map(|(path, place)| Edit::Deleted(path, *place)))?;
        }
        outcome
    }
}

impl Shared {
    fn flush(&self) -> Result<()> {
        let flushed = self.catalog.lock().flushed()?;
        let sealed = {
            let mut log = self.log.lock();
            log.roll();
            self.state.lock().seal(TableKind::Stream)
        };
        if sealed.position > flushed {
            let files = self.write_sealed(&sealed, TableKind::Stream, flushed + 1)?;
            let marks = serde_json::to_string(&*sealed.bookmarks)?;
            let edits = [Edit::Flushed(sealed.position), Edit::Note(bookmarks::NOTE, &marks)];
            self.swap(self.catalog.lock(), &[], &files, edits, |state| state.release(TableKind::Stream))?;
        }
        self.trim_log()
    }

    /// Removes the segments that are in Parquet, and that no outbox needs.
    pub(crate) fn trim_log(&self) -> Result<()> {
        let flushed = self.catalog.lock().flushed()?;
        let spent = self.log.lock().trim(flushed.min(self.released.load(std::sync::atomic::Ordering::Relaxed)));
        spent.iter().try_for_each(|segment| self.archive.disk.remove(segment))
    }

    /// Puts the sealed rows of all tables of a kind into the archive, one file per table and day.
    pub(crate) fn write_sealed(
        &self,
        sealed: &Snapshot,
        kind: TableKind,
        first: Position,
    ) -> Result<Vec<Arc<DataFile>>> {
        let lineage = Lineage { positions: first..=sealed.position, sorted: false, written: self.clock.now() };
        let mut files = Vec::new();
        for table in sealed.tables().filter(|table| table.spec.kind == kind) {
            files.extend(group(table)?.into_iter().map(|rows| (&*table.spec, rows)));
        }
        let stage = |(spec, rows): &(&TableSpec, Vec<RecordBatch>)| {
            self.archive.stage(spec, lineage.clone(), rows.iter().cloned().map(Ok))
        };
        let is_small = sealed.memory(kind) < PARALLEL_BYTES;
        self.place(if is_small { files.iter().map(stage).collect() } else { on_all_cores(&files, stage) }?)
    }

    /// Makes staged files durable in the archive. They are garbage until [`Self::swap`] adds them.
    pub(crate) fn place(&self, staged: Vec<Staged>) -> Result<Vec<Arc<DataFile>>> {
        if staged.is_empty() {
            return Ok(Vec::new());
        }
        all_at_once(&staged, |staged| self.archive.disk.sync(&staged.path.0))?;
        let files = self.announce(staged.iter().map(|staged| staged.file.clone()).collect())?;
        self.archive.admit(&staged)?;
        Ok(files)
    }

    /// Lists files as garbage before they appear, so that a crash or an error leaves none behind.
    pub(crate) fn announce(&self, files: Vec<DataFile>) -> Result<Vec<Arc<DataFile>>> {
        self.catalog.lock().commit(files.iter().map(Edit::Announce))?;
        let files: Vec<_> = files.into_iter().map(Arc::new).collect();
        self.state.lock().discard(&files);
        Ok(files)
    }

    /// Replaces `old` files by `new` ones in one transaction with `edits`, and then in the
    /// snapshot in one step with `also`.
    pub(crate) fn swap<'a>(
        &self,
        mut catalog: MutexGuard<Catalog>,
        old: &'a [Arc<DataFile>],
        new: &'a [Arc<DataFile>],
        edits: impl IntoIterator<Item = Edit<'a>>,
        also: impl FnOnce(&mut State),
    ) -> Result<()> {
        let (retire, add) = (old.iter().map(|file| Edit::Retire(file)), new.iter().map(|file| Edit::Add(file)));
        let outcome = catalog.commit(retire.chain(add).chain(edits));
        if let Err(Error::Unavailable(_)) = outcome {
            return outcome;
        }
        let mut state = self.state.lock();
        // A commit that failed otherwise may yet be on the disk, so only the next start may delete these.
        let added: hashbrown::HashSet<_> =
            new.iter().map(|file| (file.path.as_str(), file.place == Place::Remote)).collect();
        state.garbage.retain(|(path, place, _)| !added.contains(&(path.as_str(), *place == Place::Remote)));
        if let Err(error) = outcome {
            return Err(state.failure.insert(error).clone());
        }
        also(&mut state);
        let tables: std::collections::BTreeSet<&str> = old.iter().chain(new).map(|file| file.table.as_str()).collect();
        for table in tables {
            state.edit().table_mut(table)?.swap_files(old, new);
        }
        state.discard(old);
        Ok(())
    }
}

impl State {
    /// Fixes the rows now in memory as the ones to write.
    pub(crate) fn seal(&mut self, kind: TableKind) -> Arc<Snapshot> {
        self.each_table(kind, |table| table.sealed = table.chunks.len());
        self.snapshot.clone()
    }

    /// Drops the sealed rows from memory, as they are in files now.
    pub(crate) fn release(&mut self, kind: TableKind) {
        self.each_table(kind, |table| drop(table.chunks.drain(..std::mem::take(&mut table.sealed))));
    }

    fn each_table(&mut self, kind: TableKind, change: impl FnMut(&mut Table)) {
        let tables =
            self.edit().tables.values_mut().filter(|table| table.spec.kind == kind && !table.chunks.is_empty());
        tables.map(Arc::make_mut).for_each(change);
    }

    fn discard(&mut self, files: &[Arc<DataFile>]) {
        self.garbage.extend(files.iter().map(|file| (file.path.clone(), file.place, Arc::downgrade(file))));
    }
}

/// A table's sealed rows, file by file.
fn group(table: &Table) -> Result<Vec<Vec<RecordBatch>>> {
    let mut days = BTreeMap::<i64, (u64, Vec<RecordBatch>)>::new();
    let mut files = Vec::new();
    for chunk in &table.chunks[..table.sealed] {
        for (day, batch) in by_day(&table.spec, chunk)? {
            let (rows, batches) = days.entry(day).or_default();
            if table.spec.kind == TableKind::View && *rows >= VIEW_FILE_ROWS {
                *rows = 0;
                files.push(std::mem::take(batches));
            }
            *rows += batch.num_rows() as u64;
            batches.push(batch);
        }
    }
    files.extend(days.into_values().map(|(_, batches)| batches));
    Ok(files)
}
