//! Merges a day's small files into large ones.
//!
//! In a merged file each row group is a slice of time, sorted by key and then time, with a page
//! index. So a time range reads few row groups, and one key reads few pages of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;

use crate::flush::VIEW_FILE_ROWS;
use crate::parquet_file::{Lineage, SORTED_GROUP_ROWS};
use crate::time::{MINUTE, day_of};
use crate::{DataFile, Result, Store, Table, TableKind, TableSpec, by_key, times};

/// The most that one merge takes in, which bounds its memory.
const STREAM_FILE_ROWS: u64 = 4 * SORTED_GROUP_ROWS as u64;
const MAX_BYTES: u64 = 96 << 20;
const MAX_INPUTS: usize = 512;
/// While a day is being written, files are merged this many at a time.
const FAN_IN: usize = 8;
/// A day without a new file for this long is merged as far as it goes.
const QUIET: i64 = 10 * MINUTE;

impl Store {
    /// Does one merge, if one is due, and says whether it did. Given a time `up_to`, it merges the
    /// files written by then as far as they go, and leaves later ones, so that repeating it comes to an end.
    pub fn compact(&self, up_to: Option<i64>) -> Result<bool> {
        let shared = &self.shared;
        let (up_to, quiet_since) = up_to.map_or((i64::MAX, shared.clock.now() - QUIET), |up_to| (up_to, i64::MAX));
        let snapshot = self.snapshot();
        let Some((table, old)) = snapshot.tables().find_map(|table| Some((table, due(table, up_to, quiet_since)?)))
        else {
            return Ok(false);
        };
        shared.check_space()?;
        let rows = snapshot.load(table, &old)?;
        let (first, last) =
            (old.iter().map(|file| *file.positions.start()).min(), old.iter().map(|file| *file.positions.end()).max());
        let written = old.iter().map(|file| file.written).max().unwrap_or_default();
        let lineage =
            Lineage { positions: first.unwrap_or_default()..=last.unwrap_or_default(), sorted: true, written };
        let staged = shared.archive.stage(&table.spec, lineage, lay_out(&table.spec, &rows))?;
        self.exchange(&old, &shared.place(vec![staged])?)?;
        Ok(true)
    }

    /// Swaps files for others with the same rows, unless the old ones have left meanwhile.
    pub(crate) fn exchange(&self, old: &[Arc<DataFile>], new: &[Arc<DataFile>]) -> Result<()> {
        let _views = self.shared.rewriting.lock();
        let (catalog, snapshot) = (self.shared.catalog.lock(), self.snapshot());
        let live = |file: &Arc<DataFile>| {
            snapshot.table(&file.table).is_ok_and(|table| table.files.iter().any(|it| Arc::ptr_eq(it, file)))
        };
        if old.iter().all(live) { self.shared.swap(catalog, old, new, [], |_| {}) } else { Ok(()) }
    }
}

/// Files of one day that should become one. They are neighbours in commit order, so that the
/// result again holds all of the day's rows from a range of commits.
fn due(table: &Table, up_to: i64, quiet_since: i64) -> Option<Vec<Arc<DataFile>>> {
    let max_rows = match table.spec.kind {
        TableKind::Stream => STREAM_FILE_ROWS,
        TableKind::View => VIEW_FILE_ROWS,
        TableKind::Result => return None,
    };
    let mut days = BTreeMap::<i64, Vec<&Arc<DataFile>>>::new();
    for file in table.files.iter() {
        days.entry(day_of(file.times.start).start).or_default().push(file);
    }
    days.into_values().find_map(|mut files| {
        files.sort_by_key(|file| (*file.positions.end(), file.times.start));
        files.truncate(files.iter().take_while(|file| file.written <= up_to).count());
        let quiet = files.iter().all(|file| file.written < quiet_since);
        (0..files.len()).find_map(|start| {
            let (mut rows, mut bytes) = (0, 0);
            let fits = files[start..].iter().take(MAX_INPUTS).take_while(|file| {
                let first = rows == 0;
                (rows, bytes) = (rows + file.rows, bytes + file.decoded);
                first || (rows <= max_rows && bytes <= MAX_BYTES)
            });
            let run: Vec<_> = fits.map(|&file| file.clone()).collect();
            let total: u64 = run.iter().map(|file| file.rows).sum();
            // A file joins a merge only with several times its size, so each row is rewritten few times.
            let balanced = run.len() >= FAN_IN && 4 * run[0].rows <= total;
            let settled = quiet && (run.len() > 1 || !run[0].sorted);
            (balanced || settled).then_some(run)
        })
    })
}

/// The rows as row groups in time order, each sorted by key and then time.
fn lay_out<'a>(spec: &'a TableSpec, batches: &'a [RecordBatch]) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
    let time = spec.time.unwrap_or_default();
    let places =
        |(at, batch): (u32, &'a RecordBatch)| (0u32..).zip(times(batch, time)).map(move |(row, &time)| (time, at, row));
    let mut order: Vec<(i64, u32, u32)> = (0..).zip(batches).flat_map(places).collect();
    // Mostly a few long runs, which this merges.
    order.sort();
    let batches: Vec<&RecordBatch> = batches.iter().collect();
    (0..order.len()).step_by(SORTED_GROUP_ROWS).map(move |start| {
        let slice = order[start..].iter().take(SORTED_GROUP_ROWS);
        let slice: Vec<(usize, usize)> = slice.map(|&(_, at, row)| (at as usize, row as usize)).collect();
        by_key(&interleave_record_batch(&batches, &slice)?, &spec.key, None)
    })
}
