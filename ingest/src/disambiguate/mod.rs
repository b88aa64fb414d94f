//! The last step of decoding, for times whose text alone does not identify a stored instant.
//!
//! A row with a repeated local time is held back until the end of its input, when the [`order`] of rows or the
//! [`clock`] decides its instant. A row that differs from an earlier one only in [`nanoseconds`] is
//! rejected. All other rows pass through unchanged.

mod clock;
mod nanoseconds;
mod order;
mod recent;
#[cfg(test)]
mod tests;
mod tracker;
mod transitions;

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use arrow::util::display::array_value_to_string;
use hashbrown::HashMap;
use weir_store::time::iso;
use weir_store::{time_array, time_type};

use crate::decode::time::{TimeError, Timestamp};
use crate::records::Records;
use crate::rejects::{Problem, Reject};
use crate::{Decoded, Plan, Stream};
pub(crate) use clock::PassIndex;
pub(crate) use nanoseconds::NanosecondIndex;
use order::Pass;
use tracker::ColumnTracker;

/// Above this, held rows are resolved without waiting for the end of the input.
const MAX_HELD_BYTES: usize = 256 << 20;

/// A value of a timestamp column for which [`Timestamp::is_exact`] is false.
#[derive(Clone, Copy)]
pub(crate) struct InexactTime {
    pub row: usize,
    pub column: usize,
    pub timestamp: Timestamp,
}

/// A batch in the stream's schema, with the earlier instant for each repeated local time.
pub(crate) struct Assembled {
    pub decoded: Decoded,
    pub inexact_times: Vec<InexactTime>,
    /// The index of each row's record, where that is not the row's own index.
    pub record_indices: Option<Vec<usize>>,
}

struct HeldBatch {
    rows: RecordBatch,
    records: Records,
    /// The ambiguous times, each with its slot in its column's tracker.
    times: Vec<(InexactTime, Option<usize>)>,
}

pub(crate) struct Disambiguator {
    stream: Arc<Stream>,
    /// Whether rows arrive as they happen, so that the clock applies.
    pub is_live: bool,
    /// One for each timestamp column. Empty in UTC.
    trackers: Vec<ColumnTracker>,
    held: Vec<HeldBatch>,
    held_bytes: usize,
}

impl Disambiguator {
    pub(crate) fn new(plan: &Plan, is_live: bool) -> Self {
        let (stream, zone) = (plan.stream.clone(), plan.reading.zone);
        let is_tracked =
            |&column: &usize| zone != chrono_tz::UTC && *stream.fields()[column].data_type() == time_type();
        let trackers = (0..stream.declared).filter(is_tracked).map(|column| ColumnTracker::new(column, zone)).collect();
        Self { stream, is_live, trackers, held: Vec::new(), held_bytes: 0 }
    }

    pub(crate) fn is_holding_rows(&self) -> bool {
        !self.held.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.held_bytes + self.trackers.iter().map(ColumnTracker::estimate_bytes).sum::<usize>() > MAX_HELD_BYTES
    }

    /// Returns the rows of `assembled` that are final, and holds the others. The first `skipped_rows` were stored
    /// before, and only show the order.
    pub(crate) fn push(
        &mut self,
        assembled: Assembled,
        records: &Records,
        skipped_rows: usize,
        now: i64,
    ) -> weir_store::Result<Decoded> {
        let Assembled { mut decoded, inexact_times, record_indices } = assembled;
        let rows = decoded.rows.clone();
        let mut ambiguous: Vec<_> =
            inexact_times.iter().filter(|it| it.timestamp.shift_seconds != 0).copied().collect();
        let mut slots = HashMap::new();
        // The result of an import does not depend on how fast it is read.
        let arrival = if self.is_live { now } else { 0 };
        for tracker in &mut self.trackers {
            let in_column = ambiguous.iter().filter(|it| it.column == tracker.column);
            let shifts = in_column.map(|it| (it.row, it.timestamp.get_later_micros() - it.timestamp.micros)).collect();
            slots.insert(tracker.column, tracker.observe(&rows, &self.stream.spec.key, &shifts, arrival)?);
        }
        if inexact_times.is_empty() && skipped_rows == 0 {
            return Ok(decoded);
        }
        let get_record = |row: usize| records.get(record_indices.as_ref().map_or(row, |indices| indices[row]));
        let mut is_final: Vec<bool> = (0..rows.num_rows()).map(|row| row >= skipped_rows).collect();
        for row in self.find_collisions(&rows, &inexact_times)?.into_iter().filter(|&row| row >= skipped_rows) {
            is_final[row] = false;
            decoded.rejects.push(self.reject_collision(&rows, row, get_record(row)));
        }
        ambiguous.retain(|time| is_final[time.row]);
        ambiguous.sort_by_key(|time| time.row);
        let (mut is_held, mut held_records, mut times) = (vec![false; rows.num_rows()], Records::default(), Vec::new());
        for (held_row, row_times) in ambiguous.chunk_by(|a, b| a.row == b.row).enumerate() {
            let row = row_times[0].row;
            is_final[row] = false;
            is_held[row] = true;
            held_records.push(get_record(row));
            let get_slot = |time: &InexactTime| slots.get(&time.column)?.get(&row).copied();
            times.extend(row_times.iter().map(|time| (InexactTime { row: held_row, ..*time }, get_slot(time))));
        }
        if !times.is_empty() {
            let held_rows = filter_record_batch(&rows, &is_held.into())?;
            self.held_bytes += held_rows.get_array_memory_size() + held_records.count_bytes();
            self.held.push(HeldBatch { rows: held_rows, records: held_records, times });
        }
        decoded.rows = filter_record_batch(&rows, &is_final.into())?;
        Ok(decoded)
    }

    fn find_collisions(&self, rows: &RecordBatch, times: &[InexactTime]) -> weir_store::Result<Vec<usize>> {
        let event_times = times.iter().filter(|time| Some(time.column) == self.stream.spec.time);
        let mut precise_times = event_times.filter_map(|time| Some((time.row, time.timestamp.nanos?))).peekable();
        if self.stream.spec.keep_repeats || precise_times.peek().is_none() {
            return Ok(Vec::new());
        }
        let mut nanos = vec![0; rows.num_rows()];
        precise_times.for_each(|(row, value)| nanos[row] = value);
        self.stream.nanosecond_index.find_collisions(rows, &nanos)
    }

    /// `record` is empty if the decoder had no reason to keep it. The row's values then take its place.
    fn reject_collision(&self, rows: &RecordBatch, row: usize, record: &[u8]) -> Reject {
        let name = self.stream.spec.schema.field(self.stream.spec.time.unwrap_or_default()).name();
        let problem = format!(
            "`{name}` is stored with microsecond precision, and the row differs from an earlier one only in its \
             nanoseconds; to store both, set repeats = \"keep\""
        );
        let values: Vec<_> =
            rows.columns().iter().map(|it| array_value_to_string(it, row).unwrap_or_default()).collect();
        let values = values.join(",");
        Reject::new(&self.stream, problem.into(), if record.is_empty() { values.as_bytes() } else { record })
    }

    /// Resolves or rejects all held rows.
    pub(crate) fn flush(&mut self, now: i64) -> weir_store::Result<Vec<Decoded>> {
        // A forecast's times are unrelated to its arrival.
        let now = (self.is_live && !self.stream.forecast).then_some(now);
        let mut passes = HashMap::new();
        for tracker in &mut self.trackers {
            passes.insert(tracker.column, tracker.resolve(now, &self.stream.pass_index));
            tracker.drop_stale_anchors(MAX_HELD_BYTES / 4);
        }
        self.held_bytes = 0;
        std::mem::take(&mut self.held).into_iter().map(|batch| self.release(batch, &passes)).collect()
    }

    /// `passes` has the results of each column's tracker.
    fn release(&self, batch: HeldBatch, passes: &HashMap<usize, Vec<Option<Pass>>>) -> weir_store::Result<Decoded> {
        let (schema, mut columns, row_count) = batch.rows.into_parts();
        let (mut is_resolved, mut rejects) = (vec![true; row_count], Vec::new());
        for (column, array) in columns.iter_mut().enumerate() {
            let Some(times) = array.as_primitive_opt::<TimestampMicrosecondType>() else { continue };
            let mut values: Vec<Option<i64>> = times.iter().collect();
            for &(InexactTime { row, timestamp, .. }, slot) in batch.times.iter().filter(|it| it.0.column == column) {
                match slot.and_then(|slot| passes.get(&column)?[slot]) {
                    Some(Pass::First) => {}
                    Some(Pass::Second) => values[row] = Some(timestamp.get_later_micros()),
                    // A constant time, such as that of the last boot, would otherwise reject all of a key's readings.
                    None if !self.stream.requires(column) => values[row] = None,
                    None if std::mem::replace(&mut is_resolved[row], false) => {
                        let problem = self.describe_unresolved(schema.field(column).name(), timestamp);
                        rejects.push(Reject::new(&self.stream, problem, batch.records.get(row)));
                    }
                    None => {}
                }
            }
            *array = time_array(values);
        }
        let rows = filter_record_batch(&RecordBatch::try_new(schema, columns)?, &BooleanArray::from(is_resolved))?;
        Ok(Decoded { rejects, ..rows.into() })
    }

    fn describe_unresolved(&self, column: &str, timestamp: Timestamp) -> Problem {
        let evidence = if self.is_live { "neither the clock nor the order of rows" } else { "the order of rows" };
        let verb = if self.is_live { "determines" } else { "does not determine" };
        Problem::because(
            format!("`{column}` {}, and {evidence} {verb} its instant", TimeError::RepeatedLocalTime),
            format!("it is {} or {}", iso(timestamp.micros), iso(timestamp.get_later_micros())),
        )
    }
}
