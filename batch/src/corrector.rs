//! Computes the intervals that are marked, and what follows from them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_ingest::Supervisor;
use weir_speed::{Closed, Correction, Speed, View, Work, by_table};
use weir_store::time::day_of;
use weir_store::{RangeSet, Result, TableKind, TableSpec, Upkeep};

use crate::Helpers;
use crate::programs::Programs;
use crate::recompute::Recompute;

/// The views are made durable as soon as they hold this much in memory.
const COMMIT_BYTES: usize = 64 << 20;
/// Rows in memory are not sorted by day, so a correction of more days than this reads them from Parquet.
const DAYS_FROM_MEMORY: i64 = 16;
const TICK: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_secs(3);

pub struct Corrector {
    pub(crate) speed: Arc<Speed>,
    pub(crate) supervisor: Arc<Supervisor>,
    pub helpers: OnceLock<Box<dyn Helpers>>,
    pub(crate) programs: Programs,
    /// Held while a view that runs no program is corrected.
    pub(crate) alone: Mutex<()>,
    /// Asks the correction in the background to make way.
    pub(crate) interrupted: AtomicBool,
}

impl Corrector {
    pub fn new(speed: Arc<Speed>, supervisor: Arc<Supervisor>) -> Arc<Self> {
        Arc::new(Self {
            speed,
            supervisor,
            helpers: OnceLock::new(),
            programs: Programs::default(),
            alone: Mutex::new(()),
            interrupted: false.into(),
        })
    }

    /// Computes everything that is marked now, and says whether it got through. Once `give_up`
    /// holds, it stops at the next window, and the rest stays marked.
    pub fn settle(&self, give_up: &dyn Fn() -> bool) -> Result<bool> {
        self.settle_where(|_| true, give_up)
    }

    /// As [`Self::settle`], but it runs no program.
    pub fn correct_all(&self, give_up: &dyn Fn() -> bool) -> Result<bool> {
        self.settle_where(|view| view.program().is_none(), give_up)
    }

    pub(crate) fn settle_where(&self, is_wanted: impl Fn(&View) -> bool, give_up: &dyn Fn() -> bool) -> Result<bool> {
        for (at, view) in self.speed.views().iter().enumerate().filter(|(_, view)| is_wanted(view)) {
            if !if view.program().is_some() {
                self.run_program(&view.name, give_up)?
            } else {
                self.correct(at, give_up)?
            } {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Puts changed definitions in place of the running ones. See [`Speed::redefine`].
    pub fn redefine(&self, tables: Vec<TableSpec>, views: &[Arc<View>]) -> Result<Vec<String>> {
        self.interrupted.store(true, Ordering::Relaxed);
        let _alone = (self.programs.running.write(), self.alone.lock());
        self.interrupted.store(false, Ordering::Relaxed);
        self.speed.redefine(tables, views)
    }

    /// Corrects, commits the views and applies retention, on threads of their own.
    pub fn keep_correcting(self: &Arc<Self>, upkeep: &mut Upkeep) -> Result<()> {
        let (corrector, mut ended) = (self.clone(), Instant::now());
        upkeep.repeat("corrections", move |stop| {
            // While senders wait, more late rows of the same intervals are likely to be among theirs.
            if corrector.speed.store().is_busy() && ended.elapsed() < LONGEST_REST {
                return Ok(TICK / 4);
            }
            let began = Instant::now();
            let give_up = || {
                [stop, &corrector.interrupted].iter().any(|flag| flag.load(Ordering::Relaxed))
                    || corrector.speed.is_importing()
            };
            // Resting lets a steady trickle of late rows share one correction.
            let outcome = corrector.correct_all(&give_up);
            ended = Instant::now();
            outcome.map(|_| (2 * began.elapsed()).clamp(TICK, LONGEST_REST))
        })?;
        let corrector = self.clone();
        upkeep.repeat("programs", move |stop| {
            corrector.tend_programs(stop);
            Result::<_>::Ok(Duration::ZERO)
        })?;
        let (corrector, mut committed) = (self.clone(), Instant::now());
        upkeep.repeat("checkpoints", move |_| {
            if corrector.is_heavy() || committed.elapsed() >= corrector.speed.store().settings().flush_every.duration()
            {
                corrector.speed.commit()?;
                committed = Instant::now();
            }
            corrector.apply_retention().map(|()| TICK)
        })
    }

    fn is_heavy(&self) -> bool {
        self.speed.store().snapshot().memory(TableKind::View) > COMMIT_BYTES
    }

    pub(crate) fn commit(&self, at: usize, correction: Correction) -> Result<()> {
        self.speed.commit_correction(at, correction)?;
        if self.is_heavy() { self.speed.commit() } else { Ok(()) }
    }

    fn correct(&self, at: usize, give_up: &dyn Fn() -> bool) -> Result<bool> {
        if give_up() {
            return Ok(false);
        }
        let (_alone, views, store) = (self.alone.lock(), self.speed.views(), self.speed.store());
        // A reload may have come between.
        let Some(view) = views.get(at).filter(|view| view.program().is_none()) else { return Ok(true) };
        let Some(mut work) = self.speed.take_work(at)? else { return Ok(true) };
        let days = work.dirty.span().map_or(0, |span| (span.end - span.start) / weir_store::time::DAY);
        // If the flush fails, memory serves as well, only slower.
        if days > DAYS_FROM_MEMORY && work.snapshot.memory(TableKind::Stream) > 1 << 20 && store.flush().is_ok() {
            work = self.speed.take_work(at)?.unwrap_or(work);
        }
        let Some(mut run) = view.run() else { return self.correct_sequence(at, work, give_up) };
        let mut pass = Pass { corrector: self, at, give_up, state_at: None };
        loop {
            let mut recompute =
                Recompute { view, snapshot: &work.snapshot, run, helpers: self.helpers.get().map(Box::as_ref) };
            let Some(state_changed) = pass.run(&mut recompute, &work)? else { return Ok(false) };
            match self.speed.finish_correction(at, work.scope.end, state_changed.then_some(recompute.run))? {
                Some(more) => (work, run) = more,
                None => return Ok(true),
            }
        }
    }
}

struct Pass<'a> {
    corrector: &'a Corrector,
    at: usize,
    give_up: &'a dyn Fn() -> bool,
    /// The run has learned from exactly the intervals before this.
    state_at: Option<i64>,
}

impl Pass<'_> {
    /// Works through the marks in time order, and says whether the state at the end has changed.
    /// `None` if it gave up.
    fn run(&mut self, recompute: &mut Recompute, work: &Work) -> Result<Option<bool>> {
        let (view, speed) = (recompute.view, &self.corrector.speed);
        let (stored, coverage) = (view.stored_coverage(&work.snapshot)?, view.coverage(&work.snapshot)?);
        let dirty: RangeSet =
            work.dirty.iter().flat_map(|range| coverage.within(&range).iter().collect::<Vec<_>>()).collect();
        // While the state differs from the one that later rows were closed with, those are due too.
        let mut stale_from = work.stale_from;
        // After an upgrade, the state is learned from frozen rows too.
        let mut cursor = stale_from.filter(|_| view.recalls).unwrap_or(i64::MAX).min(work.scope.start);
        loop {
            let stale = stale_from.and_then(|from| stored.first_from(from.max(cursor)));
            let next = dirty.first_from(cursor).into_iter().chain(stale).min().map(|next| view.interval.ceil(next));
            let Some(next) = next.filter(|&next| next < work.scope.end) else { break };
            let day = day_of(next);
            let end = view.interval.ceil(day.end).min(work.scope.end);
            let mut from = if view.learns { self.bring_state_to(day.start, recompute, &stored)? } else { next };
            while let Some(start) =
                if view.learns { Some(from) } else { dirty.first_from(from) }.filter(|&start| start < end)
            {
                if (self.give_up)() {
                    return Ok(None);
                }
                from =
                    self.window(recompute, start..end, &dirty, work.scope.start, view.learns.then_some(day.start))?;
            }
            (cursor, self.state_at) = (end, Some(end));
            if let Some((day, checkpoint)) = recompute.run.save()? {
                let unchanged = speed
                    .store()
                    .checkpoint(&view.name, day + 1)?
                    .is_some_and(|old| old.0 == day && *old.1 == *checkpoint);
                speed.store().put_checkpoint(&view.name, day, checkpoint);
                // An equal checkpoint proves nothing if an interrupted correction wrote it, or in
                // the last day, where the speed layer may have gone on.
                let settled = unchanged && work.stale_from.is_none() && end < work.scope.end;
                stale_from = (!settled).then_some(end);
            }
        }
        if stale_from.is_some() && self.state_at.is_none() {
            recompute.run.restore(speed.store(), work.scope.end)?;
        }
        Ok(Some(stale_from.is_some()))
    }

    /// Gives the run its state for a day, and returns the first interval that it has yet to learn.
    fn bring_state_to(&self, day: i64, recompute: &mut Recompute, stored: &RangeSet) -> Result<i64> {
        let first = recompute.view.interval.ceil(day);
        match self.state_at {
            Some(known) if known >= first || !stored.overlaps(&(known..first)) => Ok(known.max(first)),
            _ => recompute.run.restore(self.corrector.speed.store(), day).map(|()| first),
        }
    }

    /// Computes one window, stores the changed intervals from `frozen_before` on, and returns the window's end.
    fn window(
        &self,
        recompute: &mut Recompute,
        range: std::ops::Range<i64>,
        dirty: &RangeSet,
        frozen_before: i64,
        stale_from: Option<i64>,
    ) -> Result<i64> {
        let view = recompute.view;
        let (end, mut outcomes) = recompute.window(range, dirty)?;
        outcomes.retain(|&start, _| start >= frozen_before);
        let is_incomplete = |stored: &Closed| View::incomplete(&stored.tables).next().is_some();
        outcomes.retain(|_, outcome| !outcome.agrees() || outcome.stored.as_ref().is_some_and(is_incomplete));
        let changed: RangeSet = outcomes.keys().map(|&start| view.interval.around(start)).collect();
        let rows = by_table(view, outcomes.values().filter_map(|outcome| outcome.computed.as_ref()))?;
        self.corrector.commit(self.at, Correction { done: end, changed, rows, stale_from, checkpoint: None })?;
        Ok(end)
    }
}
