//! Computes any view over a range of time from a snapshot, and stores nothing. `verify` and scenarios run on this.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use weir_ingest::Failure;
use weir_speed::kinds::exec::Program;
use weir_speed::{Sequence, View, by_table};
use weir_store::time::day_of;
use weir_store::{Error, RangeSet, Result, Snapshot, Store, rows_within};

use crate::programs::{Runs, attend};
use crate::recompute::Recompute;

/// Each range that is replaced is marked in the views below, and read again by sinks.
const MAX_CHANGES: usize = 64;

/// What a piece of input gives.
pub(crate) struct Piece {
    /// For each of the view's tables.
    pub rows: Vec<RecordBatch>,
    /// The instants that have rows, or should have, each with whether the stored ones are right.
    pub instants: Vec<(i64, bool)>,
    /// Those whose stored rows were computed without an edge.
    incomplete: BTreeSet<i64>,
}

impl Piece {
    /// `rows` are all that there should be in `range`.
    pub(crate) fn new(view: &View, snapshot: &Snapshot, range: Range<i64>, rows: Vec<RecordBatch>) -> Result<Self> {
        let (range, mut stored) = (range.into(), Vec::new());
        for table in &view.tables {
            stored.extend(snapshot.collect(snapshot.table(&table.name)?, &range)?);
        }
        let mut both = [View::digest(&stored)?, View::digest(&rows)?].concat();
        both.sort_by_key(|(time, _)| *time);
        let instants = both.chunk_by(|a, b| a.0 == b.0).map(|it| (it[0].0, it.len() == 2 && it[0] == it[1])).collect();
        Ok(Self { rows, instants, incomplete: View::incomplete(&stored).collect() })
    }

    pub(crate) fn next(view: &View, sequence: &mut Sequence, snapshot: &Snapshot, end: i64) -> Result<Self> {
        let (start, rows) = (sequence.closed_until(), sequence.go_on(snapshot, end)?);
        Self::new(view, snapshot, start..sequence.closed_until(), rows)
    }

    /// The times whose stored rows are wrong, and the right ones.
    pub(crate) fn changes(&self) -> Result<(RangeSet, Vec<RecordBatch>)> {
        let stays = |(time, agrees): &(i64, bool)| *agrees && !self.incomplete.contains(time);
        let runs = self.instants.chunk_by(|a, b| stays(a) == stays(b)).filter(|run| !stays(&run[0]));
        let mut changed: RangeSet = runs.map(|run| run[0].0..run[run.len() - 1].0 + 1).collect();
        changed.coarsen(MAX_CHANGES);
        let rows = self.rows.iter().map(|rows| rows_within(rows, 0, &changed, true)).collect::<Result<_>>()?;
        Ok((changed, rows))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rerun<'a> {
    pub view: &'a Arc<View>,
    pub snapshot: &'a Snapshot,
    /// It has the view's state at the start. Without it, the view starts from nothing.
    pub checkpoints: Option<&'a Store>,
    /// Once this holds, it fails with [`Error::Stopped`].
    pub give_up: &'a dyn Fn() -> bool,
}

impl Rerun<'_> {
    /// Passes on what the whole intervals of `range` give, in time order.
    pub(crate) fn run(&self, range: Range<i64>, each: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
        let Self { view, snapshot, checkpoints, give_up } = *self;
        let mut each = |piece| if give_up() { Err(Error::Stopped) } else { each(piece) };
        if let Some(program) = view.program() {
            return attend(give_up, self.run_program(program, range, &mut each))?.ok_or(Error::Stopped)?;
        }
        let Some(run) = view.run() else {
            let mut sequence = match checkpoints {
                Some(store) => Sequence::resume(view, store, snapshot, range.start, range.start)?,
                None => Sequence::new(view, range.start)?,
            };
            while sequence.at() < range.end {
                each(Piece::next(view, &mut sequence, snapshot, range.end)?)?;
            }
            return Ok(());
        };
        let mut recompute = Recompute { view, snapshot, run, helpers: None };
        if let Some(store) = checkpoints.filter(|_| view.learns) {
            let day = day_of(range.start).start;
            recompute.run.restore(store, day)?;
            // With a lookback, the frozen boundary is within a day, whose earlier intervals are in no earlier checkpoint.
            let mut start = view.interval.ceil(day);
            while view.recalls && start < range.start && view.stored_coverage(snapshot)?.overlaps(&(start..range.start))
            {
                (start, _) = recompute.window(start..range.start, &RangeSet::default())?;
            }
        }
        let (all, mut cursor) = (view.coverage(snapshot)?.within(&range), i64::MIN);
        while let Some(start) = all.first_from(cursor) {
            let outcomes;
            (cursor, outcomes) = recompute.window(start..range.end, &all)?;
            let rows = by_table(view, outcomes.values().filter_map(|outcome| outcome.computed.as_ref()))?;
            let instants = outcomes.iter().map(|(&start, outcome)| (start, outcome.agrees())).collect();
            each(Piece { rows, instants, incomplete: BTreeSet::new() })?;
        }
        Ok(())
    }

    async fn run_program(
        &self,
        program: &Program,
        range: Range<i64>,
        each: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let mut runs = Runs::new(self.view, program, self.snapshot, range);
        while runs.any_left()? {
            // An interval is computed as it was before.
            let place = runs.stored_place()?;
            if place != Some(0) && runs.split() {
                continue;
            }
            let failed = |failure: Failure| Error::Failed(format!("view `{}`: {}", self.view.name, failure.reason));
            let tables = match place {
                Some(place) => runs.compute(place).await.map_err(failed)?,
                None => runs.skip()?,
            };
            each(runs.finish(tables)?)?;
        }
        Ok(())
    }
}
