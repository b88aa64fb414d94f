//! Starts the speed layer from what is stored: whatever a view's durable progress does not cover
//! is marked for the batch layer, and the open intervals are folded again.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_store::time::{ALWAYS, DAY, day_of};
use weir_store::{RangeSet, Snapshot, Store, TableSpec, times};

use super::progress::Progress;
use super::{Arrival, Engine, Live, Running};
use crate::watermark::Watermark;
use crate::{Cursors, Error, Result, Speed, View};

impl Speed {
    /// `views` each come after the view that they read. Nothing may write to `store` meanwhile.
    pub fn open(store: Store, views: Vec<Arc<View>>) -> Result<Arc<Self>> {
        let (cursors, watermarks) = (Arc::new(Cursors::new(store.clone())), BTreeMap::new());
        let mut engine = Engine {
            store: store.clone(),
            cursors: cursors.clone(),
            lives: Vec::new(),
            watermarks,
            frontiers: BTreeMap::new(),
            imports: 0,
            suspended: Default::default(),
            failure: None,
        };
        let (_, snapshot) = store.changes();
        engine.add(&views, &snapshot, None)?;
        cursors.recover(&views, &snapshot)?;
        // Only a log that was cut by hand ends before the views. Its positions are about to be used again.
        let ahead = engine.lives.iter().any(|live| live.progress.position > snapshot.position);
        let speed = Arc::new(Self {
            store,
            views: Mutex::new(views.into()),
            engine: Mutex::new(engine),
            cursors,
            statuses: Mutex::default(),
        });
        if ahead {
            speed.commit()?;
        }
        Ok(speed)
    }

    /// Takes new definitions of the tables and views. Views that have changed are rebuilt, and their names are
    /// returned. No correction may run meanwhile, and see [`Store::define`].
    pub fn redefine(&self, tables: Vec<TableSpec>, views: &[Arc<View>]) -> Result<Vec<String>> {
        self.commit()?;
        let _alone = self.store.hold_rewrites();
        let (mut engine, _) = self.caught_up()?;
        self.store.define(tables)?;
        let mut replaced = BTreeMap::new();
        for mut live in std::mem::take(&mut engine.lives) {
            let is_same = |view: &&Arc<View>| {
                (&view.name, &view.definition) == (&live.view.name, &live.view.definition)
                    && view.inputs.iter().zip(&live.view.inputs).all(|(new, old)| new.columns == old.columns)
                    && view.input_names().iter().all(|input| view.descends_from(input) || engine.live(input).is_some())
            };
            match views.iter().find(is_same) {
                Some(view) => {
                    live.view = view.clone();
                    engine.lives.push(live);
                }
                None => drop(replaced.insert(live.view.name.clone(), live.progress)),
            }
        }
        engine.watermarks.retain(|stream, watermark| {
            lateness_of(stream, views).map(|lateness| watermark.lateness = lateness).is_some()
        });
        let is_fresh = |view: &&Arc<View>| engine.lives.iter().all(|live| live.view.name != view.name);
        let fresh: Vec<Arc<View>> = views.iter().filter(is_fresh).cloned().collect();
        let added = engine.step().and_then(|snapshot| engine.add(&fresh, &snapshot, Some(replaced)));
        added.inspect_err(|error| engine.failure = Some(error.clone()))?;
        *self.statuses.lock() = Default::default();
        *self.views.lock() = engine.lives.iter().map(|live| live.view.clone()).collect();
        Ok(fresh.iter().map(|view| view.name.clone()).collect())
    }

    /// Keeps a cursor of each of these names, on its table, and no other. A new one starts at the present.
    pub fn follow(&self, tables: &BTreeMap<String, String>) -> Result<()> {
        let (engine, _) = self.caught_up()?;
        self.cursors.define(tables, &engine.statuses());
        drop(engine);
        self.cursors.save()
    }
}

/// `None` if no view reads the stream.
fn lateness_of(stream: &str, views: &[Arc<View>]) -> Option<i64> {
    views.iter().flat_map(|view| &view.inputs).find(|input| input.table == stream).map(|input| input.lateness)
}

impl Live {
    fn new(view: Arc<View>, progress: Progress, store: &Store) -> Result<Self> {
        let running = match view.run() {
            Some(mut run) if view.learns => run.restore(store, ALWAYS.end).map(|()| Running::Intervals(run))?,
            Some(run) => Running::Intervals(run),
            None => Running::Rows(Box::default()),
        };
        Ok(Self {
            view,
            running,
            progress,
            working: RangeSet::default(),
            gaps_until: ALWAYS.start,
            last_closed: None,
            given: 0,
            revision: store.clock().now(),
            late_rows: 0,
            frozen_rows: 0,
            changed: false,
            preview: None,
            advice: None,
        })
    }
}

/// If `view` is an upgrade of the `old` definition, returns the time from which it learns from its frozen rows.
fn get_relearning_start(view: &View, old: &Progress, frozen_before: i64) -> Option<i64> {
    let upgrade = view.upgrade.as_ref().filter(|upgrade| upgrade.previous_definition == old.definition)?;
    // A correction learns whole UTC days, and rows before `defined_from` may have other settings.
    let first_day = day_of(old.defined_from + DAY - 1).start;
    let start = first_day.max(frozen_before.saturating_sub(upgrade.history_duration));
    (view.learns && start < frozen_before).then_some(start)
}

/// Discards what a view computed under another definition, except where its input is gone.
fn reset(engine: &Engine, view: &View, old: Option<Progress>) -> Result<Progress> {
    let snapshot = engine.store.snapshot();
    let frozen_before =
        engine.boundary(view, &snapshot)?.max(old.as_ref().map_or(ALWAYS.start, |old| old.frozen_before));
    let stale_from = old.as_ref().and_then(|old| get_relearning_start(view, old, frozen_before));
    let (watermark, complete_until) = old.map_or_default(|old| (old.watermark, old.complete_until));
    let progress = Progress {
        frozen_before,
        defined_from: frozen_before,
        stale_from,
        watermark,
        complete_until,
        ..Progress::new(&view.definition)
    };
    let (note, text) = progress.note(&view.name)?;
    let tables: Vec<&str> = view.tables.iter().map(|table| table.name.as_str()).collect();
    engine.store.reset_view(&view.name, &tables, frozen_before, (&note, &text))?;
    Ok(progress)
}

impl Engine {
    /// Starts views from a `snapshot` that ends where the feed goes on. At a start they resume if they can. Later
    /// they are rebuilt, and `replaced` has the progress of those that ran until now.
    fn add(
        &mut self,
        views: &[Arc<View>],
        snapshot: &Snapshot,
        replaced: Option<BTreeMap<String, Progress>>,
    ) -> Result<()> {
        let (first, mut rebuilt) = (self.lives.len(), Vec::new());
        for view in views {
            let running = replaced.as_ref().and_then(|replaced| replaced.get(&view.name).cloned());
            let progress = match running.or(Progress::load(&self.store, &view.name)?) {
                Some(progress) if replaced.is_none() && progress.definition == view.definition => progress,
                old => {
                    rebuilt.push(self.lives.len());
                    reset(self, view, old)?
                }
            };
            self.lives.push(Live::new(view.clone(), progress, &self.store)?);
        }
        let (snapshot, followed) =
            (&snapshot.with_views_of(&self.store.snapshot()), Vec::from_iter(self.watermarks.keys().cloned()));
        self.freeze(snapshot)?;
        for (stream, lateness) in
            views.iter().flat_map(|view| view.roots()).filter_map(|it| Some((it, lateness_of(it, views)?)))
        {
            self.recover_watermark(stream, lateness, snapshot)?;
        }
        for stream in
            rebuilt.iter().flat_map(|at| &views[at - first].streams).filter(|stream| !followed.contains(stream))
        {
            self.pass_history(stream, snapshot)?;
        }
        (first..self.lives.len()).try_for_each(|at| self.catch_up(at, snapshot, rebuilt.contains(&at)))
    }

    fn catch_up(&mut self, at: usize, snapshot: &Snapshot, rebuilt: bool) -> Result<()> {
        let (view, saved) = (self.lives[at].view.clone(), self.lives[at].progress.clone());
        let reached = self.reached(&view, self.store.clock().now()).unwrap_or(ALWAYS.start);
        let (until, mut unseen) = (saved.closed_until.max(view.interval.floor(reached)), RangeSet::default());
        let inputs = view.inputs.iter().map(|input| snapshot.table(&input.table)).collect::<Result<Vec<_>>>()?;
        // A sequence's correction finds out for itself how far a row reaches.
        let reach = |range: std::ops::Range<i64>| if view.is_sequence() { range } else { view.reach(range) };
        for input in &inputs {
            match self.live(&input.spec.name) {
                Some(Live { progress, .. }) if progress.generation == saved.generation && !rebuilt => {}
                None if saved.position <= snapshot.position => {
                    let parts = input.parts().filter(|part| part.position() > saved.position);
                    unseen.extend(parts.map(|part| reach(part.times().clone())));
                }
                _ => unseen.extend(view.coverage(snapshot)?.iter()),
            }
            unseen.extend(input.coverage().within(&(saved.closed_until..until)).iter());
        }
        if saved.algorithm_version != view.algorithm_version {
            unseen.extend(view.coverage(snapshot)?.iter());
        }
        let live = &mut self.lives[at];
        live.progress.algorithm_version = view.algorithm_version;
        (live.progress.closed_until, live.gaps_until) = (until, until);
        unseen.within(&(saved.frozen_before..until)).iter().for_each(|range| live.mark(range));
        let (mut changed, open) = (live.changed, RangeSet::from(until..ALWAYS.end));
        let open = if view.is_sequence() { open } else { view.needs(&open) };
        for input in inputs {
            let feed = |rows| self.feed_from(until, at, &input.spec.name, &rows, Arrival::Live { watermark: until });
            match snapshot.scan(input, &open, feed) {
                // An outage of the archive must not keep Weir from starting.
                Err(Error::Unavailable(_)) => {
                    let unread: RangeSet = input.coverage().iter().map(reach).collect();
                    unread.within(&(until..ALWAYS.end)).iter().for_each(|range| self.lives[at].mark(range));
                    changed = true;
                }
                scanned => scanned?,
            }
        }
        self.lives[at].changed = changed;
        Ok(())
    }

    /// The saved watermark, moved on by the rows that came after it was saved.
    fn recover_watermark(&mut self, stream: &str, lateness: i64, snapshot: &Snapshot) -> Result<()> {
        if self.watermarks.contains_key(stream) {
            return Ok(());
        }
        let (input, now) = (snapshot.table(stream)?, self.store.clock().now());
        let saved = self.lives.iter().filter(|live| live.view.reads(stream)).map(|live| &live.progress);
        let (position, saved) = saved.map(|progress| (progress.position, progress.watermark)).max().unwrap_or_default();
        let mut latest = None;
        let mut ahead = Vec::new();
        for part in input.parts() {
            let unseen = part.position() > position;
            if part.times().end <= now {
                latest = latest.max(unseen.then(|| part.times().end - 1));
                continue;
            }
            let read = snapshot.read(input, part, input.spec.time.as_slice(), &ALWAYS.into(), |rows| {
                latest = latest.max(times(&rows, 0).iter().copied().filter(|&time| unseen && time <= now).max());
                ahead.extend(times(&rows, 0).iter().filter(|&&time| time > now));
                Ok(())
            });
            match read {
                Err(Error::Unavailable(_)) => ahead.push(part.times().end - 1),
                read => read?,
            }
        }
        let mut watermark = Watermark::new(saved.max(latest.map(|latest| latest - lateness)), lateness, now);
        watermark.observe(&"".into(), &ahead, now);
        self.watermarks.insert(stream.into(), watermark);
        Ok(())
    }
}
