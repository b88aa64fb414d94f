//! Computes a view's intervals from a snapshot, a bounded window at a time, beside the rows that
//! are stored for them. Corrections and `verify` both run on this.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use weir_speed::{Closed, Layer, Run, View, in_order};
use weir_store::time::day_of;
use weir_store::{RangeSet, Result, Snapshot, times};

use crate::fold::{Helpers, fold};

/// A window ends early rather than give more rows than this.
const WINDOW_ROWS: usize = 1 << 19;

pub(crate) struct Recompute<'a> {
    pub view: &'a Arc<View>,
    pub snapshot: &'a Snapshot,
    pub run: Box<dyn Run>,
    pub helpers: Option<&'a dyn Helpers>,
}

/// An interval that has rows in the store, or should have.
#[derive(Default)]
pub(crate) struct Outcome {
    pub stored: Option<Closed>,
    pub computed: Option<Closed>,
}

impl Outcome {
    pub(crate) fn agrees(&self) -> bool {
        self.stored.as_ref().zip(self.computed.as_ref()).is_some_and(|(a, b)| View::same_rows(&a.tables, &b.tables))
    }
}

impl Recompute<'_> {
    /// Computes the first intervals of `range`, all within one UTC day, and returns where it stopped.
    ///
    /// Those in `refold` are folded from their input. A view that learns closes the others again
    /// from their stored rows, if it can; one that does not leaves them out.
    pub(crate) fn window(&mut self, range: Range<i64>, refold: &RangeSet) -> Result<(i64, BTreeMap<i64, Outcome>)> {
        let interval = self.view.interval;
        let most = interval.length.saturating_mul((WINDOW_ROWS / self.view.breadth).max(1) as i64);
        let end = interval.ceil(range.end.min(day_of(range.start).end).min(range.start.saturating_add(most)));
        let all = RangeSet::from(range.start..end);
        let refold = if self.view.recalls { refold } else { &all };
        let window = range.start
            ..fold(self.view, self.snapshot, &refold.within(&(range.start..end)), &mut *self.run, self.helpers)?
                .min(end);
        let wanted = if self.view.learns { window.clone().into() } else { refold.within(&window) };
        let mut outcomes = BTreeMap::<i64, Outcome>::new();
        for stored in self.stored(&wanted)? {
            if !refold.contains(stored.start) {
                self.run.recall(&stored);
            }
            outcomes.insert(stored.start, Outcome { stored: Some(stored), computed: None });
        }
        for computed in self.run.close(window.end, Layer::Batch, None)? {
            let outcome = outcomes.entry(computed.start).or_default();
            outcome.computed = Some(computed);
        }
        Ok((window.end, outcomes))
    }

    /// The stored rows by interval, each table's in order of key.
    fn stored(&self, ranges: &RangeSet) -> Result<Vec<Closed>> {
        let empty: Vec<_> = self.view.tables.iter().map(|table| RecordBatch::new_empty(table.schema.clone())).collect();
        let mut intervals = BTreeMap::new();
        for (at, spec) in self.view.tables.iter().enumerate() {
            let rows = concat_batches(&spec.schema, &self.snapshot.collect(self.snapshot.table(&spec.name)?, ranges)?)?;
            let rows = in_order(&rows)?;
            let mut offset = 0;
            for run in times(&rows, 0).chunk_by(|a, b| a == b) {
                intervals.entry(run[0]).or_insert_with(|| empty.clone())[at] = rows.slice(offset, run.len());
                offset += run.len();
            }
        }
        Ok(intervals.into_iter().map(|(start, tables)| Closed { start, tables }).collect())
    }
}
