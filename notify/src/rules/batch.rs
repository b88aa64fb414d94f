//! Puts a table's new rows in time order, key by key, and tells which are late or have been seen.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, concat_batches, take_record_batch};
use arrow::datatypes::DataType;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use weir_speed::Ordered;
use weir_store::time::{ALWAYS, SECOND};
use weir_store::{RowHasher, TableSpec, times};

use super::gaps::Gaps;
use crate::Result;

pub(super) const MAX_KEYS: usize = 1_000_000;
/// A row further ahead of the clock than this counts as this far ahead.
pub(super) const AHEAD: i64 = 5 * SECOND;
/// A key whose rows are all late for this long, and keep pace with the clock, has had its own clock put back.
const PUT_BACK: i64 = 3 * SECOND;
const NO_ROW: u32 = u32::MAX;

/// How rows come to the rules.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// For the first time.
    Fresh,
    /// From the store, so that those which are not newer than their key's latest have been seen.
    Stored,
    /// From the store, where a correction has changed them.
    Revised,
    /// From history, in time order. Their own times stand for the clock.
    Trial,
}

/// The fields that are not skipped are a stored format, here and in [`Key`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Keys {
    known: HashMap<u64, Key>,
    #[serde(default)]
    gaps: Gaps,
    /// Gaps longer than this are recorded: the shortest `for` of the table's rules.
    #[serde(skip)]
    pub min_gap: Option<i64>,
    /// The newest time of the rows so far, excluding times ahead of the wall clock.
    #[serde(default)]
    event_time: Option<i64>,
    #[serde(skip)]
    batches: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Key {
    latest: i64,
    /// The number of the last batch that had it, and its last row there.
    #[serde(skip)]
    seen: (u64, u32),
    /// The clock and the row's time when its rows began to be late.
    #[serde(skip)]
    late_from: Option<(i64, i64)>,
}

/// Rows in time order.
pub(super) struct Batch {
    pub rows: RecordBatch,
    names: StringArray,
    pub keys: Vec<u64>,
    pub times: Vec<i64>,
    /// For each row, the one before it of the same key, and that key's latest time before it.
    before: Vec<(u32, i64)>,
    /// The index of each late row that is in a recorded gap, in ascending order, and the end of that gap.
    gap_ends: Vec<(u32, i64)>,
    /// The table's event time before this batch.
    pub previous_event_time: i64,
    pub arrival: Arrival,
    pub now: i64,
}

impl Key {
    fn new() -> Self {
        Self { latest: ALWAYS.start, seen: (0, 0), late_from: None }
    }

    fn mind_its_clock(&mut self, time: i64, now: i64) {
        let (then, first) = *self.late_from.get_or_insert((now, time));
        if now - then >= PUT_BACK {
            let keeps_pace = ((now - then) / 2..=2 * (now - then)).contains(&(time - first));
            (self.latest, self.late_from) = (if keeps_pace { time } else { self.latest }, Some((now, time)));
        }
    }
}

impl Keys {
    pub(super) fn batch(
        &mut self,
        table: &TableSpec,
        rows: &[RecordBatch],
        arrival: Arrival,
        now: i64,
    ) -> Result<Batch> {
        drop_oldest(&mut self.known, MAX_KEYS, |key| key.latest);
        let (schema, time) = (&table.schema, table.time.unwrap_or_default());
        let rows = rows.iter().map(|rows| weir_store::conform(rows, schema)).collect::<Result<Vec<_>, _>>()?;
        let (rows, width) = (concat_batches(schema, &rows)?, schema.fields().len());
        let columns = rows.columns().iter().cloned().chain([names(&rows, &table.key)?]);
        let named = RecordBatch::try_from_iter_with_nullable(columns.map(|column| ("", column, true)))?;
        let Ordered { rows, keys } = Ordered::new(named.schema_ref(), std::slice::from_ref(&named), time, &[width])?;
        let (times, mut before) = (times(&rows, time).to_vec(), Vec::with_capacity(keys.len()));
        self.batches += 1;
        self.gaps.evict_old_keys();
        let mut gap_ends = Vec::new();
        for (row, (&hash, &time)) in (0..).zip(keys.iter().zip(&times)) {
            let key = self.known.entry(hash).or_insert_with(Key::new);
            if time >= key.latest {
                key.late_from = None;
            } else if arrival == Arrival::Fresh {
                key.mind_its_clock(time, now);
            }
            before.push((if key.seen.0 == self.batches { key.seen.1 } else { NO_ROW }, key.latest));
            // A repeat is in no key's chain of rows.
            if arrival != Arrival::Stored || time > key.latest || key.seen.0 == self.batches {
                if let Some(min_gap) = self.min_gap.filter(|_| arrival != Arrival::Trial) {
                    // A table read from the store may have rows before a key's first that were not delivered.
                    let has_start = key.latest > ALWAYS.start || arrival == Arrival::Fresh;
                    if time < key.latest {
                        gap_ends.extend(self.gaps.split(hash, time, min_gap).map(|end| (row, end)));
                    } else if time - key.latest > min_gap && time <= now + AHEAD && has_start {
                        self.gaps.push(hash, key.latest, time);
                    }
                }
                key.seen = (self.batches, row);
                key.latest = if time <= now + AHEAD { key.latest.max(time) } else { key.latest };
            }
        }
        let (names, rows) = (rows.column(width).as_string().clone(), rows.columns()[..width].to_vec());
        let rows = RecordBatch::try_new(schema.clone(), rows)?;
        let previous_event_time = self.get_event_time();
        self.event_time = self.event_time.max(times.iter().copied().rfind(|&time| time <= now));
        Ok(Batch { rows, names, keys, times, before, gap_ends, previous_event_time, arrival, now })
    }

    pub(super) fn get_event_time(&self) -> i64 {
        self.event_time.unwrap_or(ALWAYS.start)
    }

    /// The rows of the latest `batch` that have one of `keys`. Each key's are together, in time order.
    pub(super) fn rows_of(&self, batch: &Batch, keys: impl Iterator<Item = u64>) -> Vec<u32> {
        let here = keys.filter_map(|key| self.known.get(&key)).filter(|key| key.seen.0 == self.batches);
        let mut last = Vec::from_iter(here.map(|key| key.seen.1));
        last.sort_unstable_by(|a, b| b.cmp(a));
        last.dedup();
        let earlier = |&row: &u32| Some(batch.before[row as usize].0).filter(|&row| row != NO_ROW);
        let mut rows = Vec::from_iter(last.into_iter().flat_map(|row| std::iter::successors(Some(row), earlier)));
        rows.reverse();
        rows
    }
}

impl Batch {
    pub(super) fn name(&self, row: usize) -> Option<&str> {
        self.names.is_valid(row).then(|| self.names.value(row))
    }

    pub(super) fn is_late(&self, row: usize) -> bool {
        self.times[row] < self.before[row].1
    }

    /// Returns whether the row's time is more than [`AHEAD`] after the wall clock.
    pub(super) fn is_ahead(&self, row: usize) -> bool {
        self.times[row] > self.now + AHEAD
    }

    /// Returns the newest time of the row's key before the row.
    pub(super) fn get_previous_time(&self, row: usize) -> i64 {
        self.before[row].1
    }

    /// For a late row in a recorded gap, returns the time of its key's next row from an earlier batch.
    pub(super) fn get_gap_end(&self, row: usize) -> Option<i64> {
        let index = self.gap_ends.binary_search_by_key(&(row as u32), |(row, _)| *row).ok()?;
        Some(self.gap_ends[index].1)
    }

    /// Whether it shows that its key is still sending.
    pub(super) fn is_news(&self, row: usize) -> bool {
        matches!(self.arrival, Arrival::Fresh | Arrival::Trial) || self.times[row] > self.before[row].1
    }

    pub(super) fn pick(&self, rows: &[u32]) -> Result<RecordBatch> {
        Ok(take_record_batch(&self.rows, &UInt32Array::from(rows.to_vec()))?)
    }
}

/// Of a key as alerts spell it.
pub(super) fn hash(key: Option<&str>) -> u64 {
    let row = RecordBatch::try_from_iter([("", Arc::new(StringArray::from(vec![key])) as ArrayRef)]);
    row.ok().and_then(|row| RowHasher::all(&row, [0]).ok()).map_or(0, |hashes| hashes[0])
}

/// Each row's key as text, its columns joined by commas.
fn names(rows: &RecordBatch, key: &[usize]) -> Result<ArrayRef> {
    let columns = key.iter().map(|&at| cast(rows.column(at), &DataType::Utf8)).collect::<Result<Vec<_>, _>>()?;
    let joined = |row| {
        Vec::from_iter(
            columns.iter().map(|column| if column.is_valid(row) { column.as_string::<i32>().value(row) } else { "" }),
        )
        .join(", ")
    };
    Ok(match &columns[..] {
        [] => Arc::new(StringArray::new_null(rows.num_rows())),
        [only] => only.clone(),
        _ => Arc::new(StringArray::from_iter_values((0..rows.num_rows()).map(joined))),
    })
}

/// With more than `most` keys, forgets the half that is oldest.
pub(super) fn drop_oldest<T>(keys: &mut HashMap<u64, T>, most: usize, time: impl Fn(&T) -> i64) {
    if keys.len() > most {
        let mut times: Vec<i64> = keys.values().map(&time).collect();
        let middle = *times.select_nth_unstable(keys.len() / 2).1;
        keys.retain(|_, key| time(key) > middle);
    }
}
