//! Folds and closes the views of intervals.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use weir_store::times;

use super::{Arrival, Engine, MAX_MEMORY, MAX_WEIGHT, Running};
use crate::{Closed, Layer, Result, View};

/// Past either of these caps, a view leaves further intervals to the batch layer, to compute once they close.
const MAX_OPEN: usize = 4096;
const MAX_OPEN_ROWS: usize = 1 << 19;
/// Within one batch of rows, intervals that are due are closed once they would give this many rows.
const CLOSE_ROWS: usize = 1 << 16;

impl Engine {
    /// Folds prepared input into the intervals that start at or after `from`.
    pub(super) fn fold(&mut self, from: i64, at: usize, input: &RecordBatch, arrival: Arrival) -> Result<()> {
        let view = self.lives[at].view.clone();
        let most_open =
            (MAX_OPEN_ROWS / view.breadth).clamp(4, MAX_OPEN) + (view.lookback / view.interval.length) as usize;
        for (interval, rows) in view.group(input).into_iter().filter(|(interval, _)| interval.start >= from) {
            let open = self.lives[at].running.open_count();
            if let Arrival::Live { watermark } = arrival
                && (open * view.breadth >= CLOSE_ROWS || open >= MAX_OPEN / 4)
            {
                self.close(at, watermark.min(interval.start))?;
            }
            let live = &mut self.lives[at];
            let late = interval.start < live.progress.closed_until;
            let history = interval.end <= arrival.history_until(&view);
            let own = || rows.iter().filter(|&&row| interval.contains(&times(input, 0)[row as usize])).count() as u64;
            live.late_rows += if late && !history { own() } else { 0 };
            live.frozen_rows += if interval.start < live.progress.frozen_before { own() } else { 0 };
            // Sparse input can give far more than it takes, and nothing is committed within a step.
            if late || history || live.given > MAX_MEMORY || live.progress.dirty.contains(interval.start) {
                live.mark(interval);
            } else if let Running::Intervals(run) = &mut live.running {
                run.fold(interval.start, input, &rows)?;
                if run.open_count() > most_open || run.weight() > MAX_WEIGHT {
                    // The interval furthest ahead goes, so that stray times cannot crowd out the present.
                    let last = run.open().pop().unwrap_or(interval.start);
                    live.mark(view.interval.around(last));
                }
            }
        }
        match arrival {
            Arrival::Live { watermark } => self.close(at, watermark),
            Arrival::Import { .. } => Ok(()),
        }
    }

    /// The rows of the intervals that start before `until`, if there are any.
    pub(super) fn close_intervals(&mut self, at: usize, until: i64) -> Result<Option<Vec<RecordBatch>>> {
        let live = &mut self.lives[at];
        let Running::Intervals(run) = &mut live.running else { return Ok(None) };
        let closed = run.close(until, Layer::Speed, Some(&self.store))?;
        let Some(last) = closed.last() else { return Ok(None) };
        live.last_closed = Some(last.start);
        by_table(&live.view, &closed).map(Some)
    }
}

/// The rows of several intervals, as one batch per table of the view.
pub fn by_table<'a>(view: &View, closed: impl IntoIterator<Item = &'a Closed> + Clone) -> Result<Vec<RecordBatch>> {
    let table = |(at, spec): (usize, &weir_store::TableSpec)| {
        concat_batches(&spec.schema, closed.clone().into_iter().map(|it| &it.tables[at]))
    };
    Ok(view.tables.iter().enumerate().map(table).collect::<Result<_, _>>()?)
}
