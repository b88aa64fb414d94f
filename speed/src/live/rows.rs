//! Keeps the rows of a [`Sequence`] until the watermark has passed them, and then hands them over in order.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::{sort_to_indices, take_record_batch};
use weir_store::time::ALWAYS;
use weir_store::{RangeSet, Snapshot, Store, rows_within, times};

use super::{Arrival, Live, MAX_WEIGHT, Running};
use crate::{Error, Layer, Result, Sequence};

/// A batch takes as much memory as this many rows, however few it has.
const BATCH_WEIGHT: usize = 32;

#[derive(Default)]
pub(crate) struct Rows {
    /// It is resumed only once it is needed, since that reads input.
    pub sequence: Option<Sequence>,
    /// Nothing closes before this time on the clock, so that a correction can catch up.
    pub held_until: i64,
    /// Batches in time order, each with its input's place, by their first time.
    waiting: BTreeMap<(i64, u64), (usize, RecordBatch)>,
    added: u64,
    weight: usize,
}

impl Rows {
    fn add(&mut self, input: usize, rows: RecordBatch) {
        if let Some(&first) = times(&rows, 0).first() {
            (self.added, self.weight) = (self.added + 1, self.weight + rows.num_rows() + BATCH_WEIGHT);
            self.waiting.insert((first, self.added), (input, rows));
        }
    }

    /// Takes out the rows within `range`.
    pub(super) fn take(&mut self, range: Range<i64>) -> Vec<(usize, RecordBatch)> {
        let reaches = |_: &_, (_, rows): &mut (usize, RecordBatch)| times(rows, 0).last() >= Some(&range.start);
        let hit: Vec<_> = self.waiting.extract_if(..(range.end, 0), reaches).collect();
        let split = |(_, (input, rows)): (_, (usize, RecordBatch))| {
            let [start, end] =
                [range.start, range.end].map(|edge| times(&rows, 0).partition_point(|&time| time < edge));
            self.weight -= rows.num_rows() + BATCH_WEIGHT;
            self.add(input, rows.slice(0, start));
            self.add(input, rows.slice(end, rows.num_rows() - end));
            (input, rows.slice(start, end - start))
        };
        hit.into_iter().map(split).collect()
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.weight > 0
    }
}

impl Live {
    /// Keeps the prepared rows of one of its inputs that are on time, and marks the others.
    pub(super) fn hold(&mut self, input: usize, mut rows: RecordBatch, arrival: Arrival) -> Result<()> {
        if !times(&rows, 0).is_sorted() {
            rows = take_record_batch(&rows, &sort_to_indices(rows.column(0), None, None)?)?;
        }
        let before = |edge: i64| times(&rows, 0).partition_point(|&time| time < edge);
        let history = before(self.view.interval.floor(arrival.history_until(&self.view)));
        let past = history.max(before(self.progress.closed_until));
        self.late_rows += (past - history) as u64;
        self.frozen_rows += before(self.progress.frozen_before) as u64;
        let is_full = matches!(&self.running, Running::Rows(own) if own.weight > MAX_WEIGHT);
        let left = if is_full || self.view.program().is_some() { rows.num_rows() } else { past };
        self.mark_rows(times(&rows, 0)[..left].iter().copied());
        let (mut rows, marked) = (
            rows.slice(left, rows.num_rows() - left),
            self.progress.dirty.within(&(self.progress.closed_until..ALWAYS.end)),
        );
        if !marked.is_empty() {
            rows = rows_within(&rows, 0, &marked, false)?;
        }
        if let Running::Rows(own) = &mut self.running {
            own.add(input, rows);
        }
        Ok(())
    }

    fn mark_rows(&mut self, times: impl Iterator<Item = i64>) {
        RangeSet::around(times).iter().for_each(|range| self.mark(range));
    }

    /// Its sequence, unless that would have to be resumed over rows which the batch layer is about to read anyway.
    fn sequence(&mut self, store: &Store, snapshot: &Snapshot) -> Result<Option<&mut Sequence>> {
        let is_settled = self.progress.stale_from.is_none() && self.progress.due(&self.marks()).is_empty();
        let Running::Rows(own) = &mut self.running else { return Ok(None) };
        if own.sequence.is_none() && is_settled {
            let (origin, time) = (self.progress.frozen_before, self.progress.closed_until);
            own.sequence = match Sequence::resume(&self.view, store, snapshot, origin, time) {
                Err(Error::Unavailable(_)) => None,
                resumed => Some(resumed?),
            };
        }
        Ok(own.sequence.as_mut())
    }

    fn by_input(&self, rows: impl IntoIterator<Item = (usize, RecordBatch)>) -> Vec<Vec<RecordBatch>> {
        let mut inputs = vec![Vec::new(); self.view.inputs.len()];
        rows.into_iter().for_each(|(input, rows)| inputs[input].push(rows));
        inputs
    }

    /// What the rows before `until` give, if there are any.
    pub(super) fn close_rows(&mut self, until: i64, store: &Store) -> Result<Option<Vec<RecordBatch>>> {
        let Running::Rows(own) = &mut self.running else { return Ok(None) };
        let due = own.take(i64::MIN..until);
        if due.is_empty() {
            return Ok(None);
        }
        let (due, snapshot, name) = (self.by_input(due), store.snapshot(), self.view.name.clone());
        self.last_closed = Some(until - 1);
        let Some(sequence) = self.sequence(store, &snapshot)? else {
            self.mark_rows(due.iter().flatten().flat_map(|rows| times(rows, 0)).copied());
            return Ok(None);
        };
        let tables = sequence.push(&due, until, Layer::Speed)?;
        if sequence.wants_checkpoint() {
            store.put_checkpoint(&name, until, sequence.save()?);
        }
        Ok(Some(tables))
    }

    /// What the rows that are waiting would give now.
    pub(super) fn preview_rows(&mut self, store: &Store) -> Result<Vec<RecordBatch>> {
        let open = match &self.running {
            Running::Rows(own) if own.is_waiting() => self.by_input(own.waiting.values().cloned()),
            _ => return Ok(Vec::new()),
        };
        self.sequence(store, &store.snapshot())?.map_or(Ok(Vec::new()), |sequence| sequence.preview(&open))
    }
}
