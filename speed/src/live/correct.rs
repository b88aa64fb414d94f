//! The speed layer's side of a correction: it hands out marks, and takes results back, each
//! under its lock for only a moment.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use weir_store::{RangeSet, Snapshot};

use super::Running;
use crate::{Result, Run, Sequence, Speed};

/// The longest that a view waits for a correction to catch up with it.
const HOLD: i64 = 2 * weir_store::time::SECOND;

/// What a view needs computed.
pub struct Work {
    /// It holds every row that caused the marks.
    pub snapshot: Arc<Snapshot>,
    /// The intervals to fold again from their input.
    pub dirty: RangeSet,
    /// From here on, stored rows must be closed again with the corrected state.
    pub stale_from: Option<i64>,
    /// The closed intervals that are not frozen.
    pub scope: Range<i64>,
}

/// What a correction has computed of a view, since its last one.
pub struct Correction {
    /// The marks that were taken on are cleared before this.
    pub done: i64,
    /// These intervals are replaced by `rows`, one batch per table, and marked in the views below.
    pub changed: RangeSet,
    pub rows: Vec<RecordBatch>,
    pub stale_from: Option<i64>,
    /// A sequence's, at `done`.
    pub checkpoint: Option<Vec<u8>>,
}

/// An import under way. When it ends, the views close through its last past interval.
pub struct Importing {
    speed: Arc<Speed>,
    stream: String,
}

impl Drop for Importing {
    fn drop(&mut self) {
        self.speed.engine.lock().imports -= 1;
        let Ok((mut engine, snapshot)) = self.speed.caught_up() else { return };
        engine.failure = engine.pass_history(&self.stream, &snapshot).err();
    }
}

/// Views are named by their place in [`Speed::views`].
impl Speed {
    pub fn import(self: &Arc<Self>, stream: &str) -> Importing {
        self.engine.lock().imports += 1;
        self.cursors.expect_history();
        Importing { speed: self.clone(), stream: stream.into() }
    }

    pub fn is_importing(&self) -> bool {
        self.engine.lock().imports > 0
    }

    /// Why the views have stopped, if they have.
    pub fn failure(&self) -> Option<crate::Error> {
        self.engine.try_lock()?.failure.clone()
    }

    /// Takes on a view's marks, along with any that an earlier correction left unfinished.
    pub fn take_work(&self, view: usize) -> Result<Option<Work>> {
        let (mut engine, snapshot) = self.caught_up()?;
        if engine.suspended.contains(&engine.lives[view].view.name) {
            return Ok(None);
        }
        let live = &mut engine.lives[view];
        let scope = live.progress.frozen_before..live.progress.closed_until;
        live.working = live.progress.due(&live.marks());
        live.progress.dirty.remove(&scope);
        if live.working.is_empty() && live.progress.stale_from.is_none() {
            return Ok(None);
        }
        live.save(&self.store)?;
        Ok(Some(Work { snapshot, dirty: live.working.clone(), stale_from: live.progress.stale_from, scope }))
    }

    pub fn commit_correction(&self, view: usize, correction: Correction) -> Result<()> {
        let Correction { done, changed, rows, stale_from, checkpoint } = correction;
        let definition = &self.views()[view];
        let labelled_by = self.engine.lock().lives[view].progress.complete_until;
        let rows = definition.label(rows, labelled_by)?;
        let rows = definition.tables.iter().map(|table| table.name.as_str()).zip(rows).collect();
        let stored = definition.is_deferred.then(|| definition.stored_coverage(&self.store.snapshot())).transpose()?;
        let is_first = stored.is_some_and(|stored| !changed.iter().any(|range| stored.overlaps(&range)));
        self.store.replace(&changed, rows, |replace| {
            let mut engine = self.engine.lock();
            replace()?;
            for reader in engine.readers(&definition.name) {
                changed.iter().for_each(|range| engine.lives[reader].mark(range));
            }
            checkpoint.into_iter().for_each(|state| self.store.put_checkpoint(&definition.name, done, state));
            self.cursors.revise(definition, &changed, is_first);
            let live = &mut engine.lives[view];
            live.working.remove(&(i64::MIN..done));
            live.revision += i64::from(!changed.is_empty());
            (live.progress.stale_from, live.changed) = (stale_from, true);
            Ok(())
        })
    }

    /// Ends a correction that reached `until`. If it changed the state, `run` has the new one.
    ///
    /// Should the speed layer have closed further intervals with the old state meanwhile, the run
    /// comes back with the work of closing those again.
    pub fn finish_correction(
        &self,
        view: usize,
        until: i64,
        run: Option<Box<dyn Run>>,
    ) -> Result<Option<(Work, Box<dyn Run>)>> {
        self.finish(
            view,
            until,
            run,
            |_| {},
            |running, run| {
                if let Running::Intervals(own) = running {
                    own.adopt(run);
                }
            },
        )
    }

    /// Ends the correction of a view that has no state.
    pub fn finish_stateless(&self, view: usize) -> Result<()> {
        self.finish(view, 0, None::<()>, |_| {}, |_, ()| {}).map(drop)
    }

    /// As [`Self::finish_correction`]. A busy view would always be a little ahead, so if more work comes back,
    /// `hold` has it wait for that.
    pub fn finish_sequence(
        &self,
        view: usize,
        until: i64,
        sequence: Option<Sequence>,
        hold: bool,
    ) -> Result<Option<(Work, Sequence)>> {
        let wait = |running: &mut Running| match running {
            Running::Rows(own) if hold => own.held_until = self.store.clock().now() + HOLD,
            _ => {}
        };
        self.finish(view, until, sequence, wait, |running, sequence| {
            if let Running::Rows(own) = running {
                (own.sequence, own.held_until) = (Some(sequence), 0);
            }
        })
    }

    fn finish<T>(
        &self,
        view: usize,
        until: i64,
        state: Option<T>,
        if_behind: impl FnOnce(&mut Running),
        adopt: impl FnOnce(&mut Running, T),
    ) -> Result<Option<(Work, T)>> {
        let (mut engine, snapshot) = self.caught_up()?;
        let live = &mut engine.lives[view];
        (live.working, live.changed) = (RangeSet::default(), true);
        match state {
            Some(state) if live.last_closed.is_some_and(|last| last >= until) => {
                live.save(&self.store)?;
                if_behind(&mut live.running);
                let scope = until..live.progress.closed_until;
                return Ok(Some((
                    Work { snapshot, dirty: RangeSet::default(), stale_from: Some(until), scope },
                    state,
                )));
            }
            Some(state) => adopt(&mut live.running, state),
            None => {}
        }
        (live.progress.stale_from, live.preview) = (None, None);
        Ok(None)
    }
}
