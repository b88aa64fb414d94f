//! Follows the store's feed: takes rows that are on time, marks the late ones, and closes intervals.

mod correct;
mod edges;
mod intervals;
mod progress;
mod recover;
mod rows;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use parking_lot::{Mutex, MutexGuard};
use weir_store::time::ALWAYS;
use weir_store::{Change, EDGE, Origin, Position, RangeSet, Snapshot, Store, TableKind, Upkeep, size, times};

use crate::watermark::Watermark;
use crate::{Cursors, Error, Result, Run, Undelivered, View};
pub use correct::{Correction, Importing, Work};
pub use edges::{Frontier, Reach};
pub use intervals::by_table;
use progress::Progress;
pub use status::Status;

/// With more open entries than this, a view leaves further rows to the batch layer, to compute once they close.
const MAX_WEIGHT: usize = 8 << 20;
/// A backlog is closed this many rows at a time, so that what is computed from them stays in the processor's cache.
const STEP_ROWS: usize = 1 << 14;
/// While the views hold this much in memory, they are committed before they take more, and so senders wait.
const MAX_MEMORY: usize = 128 << 20;

pub struct Speed {
    pub(crate) store: Store,
    /// Replaced only while the engine is locked.
    pub(crate) views: Mutex<Arc<[Arc<View>]>>,
    pub(crate) engine: Mutex<Engine>,
    pub cursors: Arc<Cursors>,
    /// After the last step, with the commit that it ended at.
    statuses: Mutex<(Position, Arc<[Status]>)>,
}

pub(crate) struct Engine {
    pub store: Store,
    cursors: Arc<Cursors>,
    /// Each after the views that it reads.
    pub lives: Vec<Live>,
    pub watermarks: BTreeMap<String, Watermark>,
    /// At a hub, by stream.
    frontiers: BTreeMap<String, Frontier>,
    /// The imports under way. Corrections wait for them.
    pub imports: usize,
    /// The views that close and correct nothing for now. They go on taking rows, or marking them.
    suspended: BTreeSet<String>,
    /// Set for good when a step fails halfway, since the views may then have missed rows.
    pub failure: Option<Error>,
}

/// One view in the speed layer.
pub(crate) struct Live {
    pub view: Arc<View>,
    running: Running,
    progress: Progress,
    /// The marks that a correction has taken on. Rows that come later mark `progress.dirty` anew.
    pub working: RangeSet,
    /// The start of the last interval that was closed here.
    pub last_closed: Option<i64>,
    /// Marked intervals before this may never have been closed here.
    gaps_until: i64,
    /// The bytes of the rows that it has given in this step.
    given: usize,
    /// See [`Status::revision`].
    revision: i64,
    pub late_rows: u64,
    pub frozen_rows: u64,
    /// Whether rows or marks have changed since they were last made durable.
    pub changed: bool,
    pub preview: Option<Vec<RecordBatch>>,
    pub advice: Option<String>,
}

enum Running {
    Intervals(Box<dyn Run>),
    Rows(Box<rows::Rows>),
}

impl Running {
    /// For a sequence, all rows that wait count as one.
    fn open_count(&self) -> usize {
        match self {
            Self::Intervals(run) => run.open_count(),
            Self::Rows(rows) => rows.is_waiting().into(),
        }
    }
}

impl Speed {
    /// Each after the view that it reads.
    pub fn views(&self) -> Arc<[Arc<View>]> {
        self.views.lock().clone()
    }

    /// The areas of the views that a query names, if they all have the same.
    pub fn areas_named_in(&self, query: &str, may_read: impl Fn(&str) -> bool) -> Option<Arc<weir_geo::Areas>> {
        let (views, words) = (self.views(), weir_sql::script::statements(query).pop()?.words);
        let mut named = views
            .iter()
            .filter(|view| words.contains(&view.name) && may_read(&view.name))
            .filter_map(|view| view.areas.clone());
        named.next().filter(|first| named.all(|other| Arc::ptr_eq(first, &other)))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// These views, and no others, give no further rows until they are left out here.
    pub fn suspend(&self, views: BTreeSet<String>) {
        self.engine.lock().suspended = views;
    }

    pub fn is_suspended(&self, view: &str) -> bool {
        self.engine.lock().suspended.contains(view)
    }

    /// Takes in everything committed so far, and what the clock implies.
    pub fn step(&self) -> Result<()> {
        self.caught_up().map(drop)
    }

    /// The engine once it has seen every commit, and a snapshot that ends with the last of them.
    pub(crate) fn caught_up(&self) -> Result<(MutexGuard<'_, Engine>, Arc<Snapshot>)> {
        let mut engine = self.engine.lock();
        engine.failure.clone().map_or(Ok(()), Err)?;
        let snapshot = engine.step().inspect_err(|error| engine.failure = Some(error.clone()))?;
        Ok((engine, snapshot))
    }

    /// Steps on a thread of its own whenever there is something to do.
    pub fn keep_up(self: &Arc<Self>, upkeep: &mut Upkeep) -> Result<()> {
        let speed = self.clone();
        upkeep.repeat("views", move |_| {
            speed.store.wait_for_changes(Duration::from_millis(25));
            let (engine, snapshot) = speed.caught_up()?;
            *speed.statuses.lock() = (snapshot.position, engine.statuses().into());
            drop((engine, snapshot));
            if speed.store.snapshot().memory(TableKind::View) > MAX_MEMORY {
                speed.commit()?;
            }
            Ok::<_, Error>(Duration::ZERO)
        })
    }

    /// As [`Self::snapshot`] with no open intervals, if nothing has been committed since the last step. This never blocks.
    pub fn at_rest(&self) -> Option<(Arc<Snapshot>, Arc<[Status]>)> {
        let ((position, statuses), snapshot) = (self.statuses.lock().clone(), self.store.snapshot());
        (snapshot.position == position).then_some((snapshot, statuses))
    }

    /// The [`Status::revision`] of `view` after the last step, or `None` before its first step. This never blocks.
    pub fn get_revision(&self, view: &str) -> Option<i64> {
        self.statuses.lock().1.iter().find(|status| status.view.name == view).map(|status| status.revision)
    }

    /// Returns the input that the consumer of `cursor` has not received. This does not wait for the engine.
    pub fn get_undelivered(&self, cursor: &str) -> Undelivered {
        let statuses = self.statuses.lock().1.clone();
        self.cursors.get_undelivered(cursor, &statuses)
    }

    /// Everything acknowledged so far, with the open intervals of the tables that `wanted` picks,
    /// and each view's status at that same moment.
    pub fn snapshot(&self, wanted: impl Fn(&str) -> bool) -> Result<(Snapshot, Vec<Status>)> {
        let (mut engine, snapshot) = self.caught_up()?;
        let mut snapshot = Snapshot::clone(&snapshot);
        for live in engine.lives.iter_mut().filter(|live| live.view.tables.iter().any(|table| wanted(&table.name))) {
            let preview = match (live.preview.take(), &live.running) {
                (Some(preview), _) => preview,
                (None, Running::Intervals(run)) => by_table(&live.view, &run.preview()?)?,
                (None, Running::Rows(_)) => live.preview_rows(&self.store)?,
            };
            let preview = live.preview.insert(preview);
            for (table, rows) in live.view.tables.iter().zip(preview).filter(|(_, rows)| rows.num_rows() > 0) {
                snapshot.overlay(&table.name, rows.clone());
            }
        }
        Ok((snapshot, engine.statuses()))
    }

    /// Makes the views' rows, states and progress durable, if they have changed.
    pub fn commit(&self) -> Result<()> {
        let committed = self.store.commit_views(|seal| {
            let (mut engine, _) = self.caught_up()?;
            if !engine.lives.iter().any(|live| live.changed) && !self.store.has_new_checkpoints() {
                return Ok(None);
            }
            let generation = engine.lives.iter().map(|live| live.progress.generation + 1).max().unwrap_or_default();
            let mut notes = Vec::from_iter(self.cursors.note()?);
            for live in &mut engine.lives {
                live.save(&self.store)?;
                (live.changed, live.progress.generation) = (false, generation);
                notes.push(Progress { dirty: live.marks(), ..live.progress.clone() }.note(&live.view.name)?);
            }
            Ok(Some(seal(notes)))
        });
        committed.inspect_err(|_| self.engine.lock().lives.iter_mut().for_each(|live| live.changed = true))
    }
}

impl Engine {
    pub(crate) fn step(&mut self) -> Result<Arc<Snapshot>> {
        // Asked before the feed is taken, so that rows cannot slip between the two.
        let silent: Vec<bool> = self.watermarks.keys().map(|stream| !self.store.is_queued(stream)).collect();
        let (changes, snapshot) = self.store.changes();
        let now = self.store.clock().now();
        self.cursors.arrive(&changes, &snapshot, |view| self.live(view).map(|live| live.progress.closed_until))?;
        let mut unclosed = 0;
        self.lives.iter_mut().for_each(|live| live.given = 0);
        for change in changes {
            self.receive(&change, &snapshot, now)?;
            unclosed += change.batch.num_rows();
            if unclosed >= STEP_ROWS {
                self.close_all(now)?;
                unclosed = 0;
            }
        }
        self.watermarks.values_mut().zip(silent).for_each(|(watermark, silent)| watermark.advance(now, silent));
        self.close_all(now)?;
        self.lives.iter_mut().for_each(|live| live.progress.position = snapshot.position);
        self.freeze(&snapshot)?;
        self.cursors.release(|| self.statuses());
        Ok(Arc::new(snapshot.with_views_of(&self.store.snapshot())))
    }

    /// A sequence closes only here, once it has had all that its inputs give.
    fn close_all(&mut self, now: i64) -> Result<()> {
        for at in 0..self.lives.len() {
            let Live { view, progress, .. } = &mut self.lives[at];
            let watermark = view.roots().filter_map(|stream| self.watermarks.get(stream)?.get()).min();
            progress.watermark = watermark.or(progress.watermark);
            self.reached(&self.lives[at].view, now).map_or(Ok(()), |time| self.close(at, time))?;
        }
        Ok(())
    }

    fn receive(&mut self, change: &Change, snapshot: &Snapshot, now: i64) -> Result<()> {
        let readers = self.readers(&change.table);
        let Some(watermark) = self.watermarks.get_mut(&*change.table) else {
            // Partials move no watermark.
            let arrival = Arrival::Live { watermark: ALWAYS.start };
            return readers.into_iter().try_for_each(|at| self.feed(at, &change.table, &change.batch, arrival));
        };
        let times = times(&change.batch, snapshot.table(&change.table)?.spec.time.unwrap_or_default());
        let arrival = match &change.origin {
            Origin::Import => {
                // Rows in intervals that are not over yet count as a source's, so that those close in time.
                let views = readers.iter().map(|&at| &self.lives[at].view);
                let present = views.map(|view| view.interval.floor(now - view.lateness)).min().unwrap_or(now);
                let recent: Vec<i64> = times.iter().copied().filter(|&time| time >= present).collect();
                if !recent.is_empty() {
                    watermark.observe(&"".into(), &recent, now);
                }
                Arrival::Import { now }
            }
            Origin::Source(source) => {
                if !source.starts_with(EDGE) {
                    watermark.observe(source, times, now);
                }
                Arrival::Live { watermark: watermark.get().unwrap_or(ALWAYS.start) }
            }
        };
        readers.into_iter().try_for_each(|at| self.feed(at, &change.table, &change.batch, arrival))
    }

    /// Moves a stream's watermark past every interval that has rows and is over.
    pub(crate) fn pass_history(&mut self, stream: &str, snapshot: &Snapshot) -> Result<()> {
        let Some((watermark, latest)) = self.watermarks.get_mut(stream).zip(snapshot.table(stream)?.latest()) else {
            return Ok(());
        };
        let views = self.lives.iter().map(|live| &live.view).filter(|view| view.descends_from(stream));
        let end = views.fold(latest + 1, |end, view| end.max(view.interval.around(latest).end));
        // A local day may end within an interval of the view above it, which must close first.
        let roots = self.lives.iter().map(|live| &live.view).filter(|view| view.reads(stream));
        watermark.raise(roots.map(|view| view.interval.ceil(end)).max().unwrap_or(end), self.store.clock().now());
        Ok(())
    }

    /// The views that read a table.
    pub(crate) fn readers(&self, table: &str) -> Vec<usize> {
        (0..self.lives.len()).filter(|&at| self.lives[at].view.reads(table)).collect()
    }

    /// Gives a view rows of `table`.
    fn feed(&mut self, at: usize, table: &str, rows: &RecordBatch, arrival: Arrival) -> Result<()> {
        self.feed_from(i64::MIN, at, table, rows, arrival)
    }

    /// As [`Self::feed`], for the intervals that start at or after `from`.
    fn feed_from(&mut self, from: i64, at: usize, table: &str, rows: &RecordBatch, arrival: Arrival) -> Result<()> {
        let live = &mut self.lives[at];
        let Some((place, input)) = live.view.inputs.iter().enumerate().find(|(_, input)| input.table == table) else {
            return Ok(());
        };
        let rows = input.prepare(&rows.project(&input.columns)?)?;
        (live.changed, live.preview) = (true, None);
        if live.view.is_sequence() { live.hold(place, rows, arrival) } else { self.fold(from, at, &rows, arrival) }
    }

    /// The time before which a view has had its input. An input whose sources are idle holds no other back.
    fn reached(&self, view: &View, now: i64) -> Option<i64> {
        let is_active = |stream: &String| self.watermarks.get(stream).is_some_and(|it| it.is_active(now));
        let inputs = view.inputs.iter().filter_map(|input| match self.live(&input.table) {
            Some(above) => Some((above.given_until(), above.view.streams.iter().any(is_active))),
            None => Some((self.watermarks.get(&input.table)?.get()?, is_active(&input.table))),
        });
        let slowest = inputs.clone().filter_map(|(time, is_active)| is_active.then_some(time)).min();
        slowest.or_else(|| inputs.map(|(time, _)| time).max())
    }

    fn live(&self, view: &str) -> Option<&Live> {
        self.lives.iter().find(|live| live.view.name == view)
    }

    /// Closes a view's intervals that end by `time`, and passes their rows on.
    fn close(&mut self, at: usize, time: i64) -> Result<()> {
        let live = &mut self.lives[at];
        let (view, until) = (live.view.clone(), live.view.interval.floor(time));
        let is_held = matches!(&live.running, Running::Rows(own) if own.held_until > self.store.clock().now());
        if until <= live.progress.closed_until || is_held || self.suspended.contains(&view.name) {
            return Ok(());
        }
        let tables =
            if view.is_sequence() { live.close_rows(until, &self.store) } else { self.close_intervals(at, until) };
        let live = &mut self.lives[at];
        live.progress.closed_until = until;
        let Some(tables) = tables? else { return Ok(()) };
        let tables = view.label(tables, live.progress.complete_until)?;
        (live.changed, live.preview) = (true, None);
        live.given += tables.iter().map(size).sum::<usize>();
        view.tables.iter().zip(&tables).try_for_each(|(table, rows)| self.store.publish(&table.name, rows.clone()))?;
        let arrival = Arrival::Live { watermark: until };
        self.readers(&view.name).into_iter().try_for_each(|reader| self.feed(reader, &view.name, &tables[0], arrival))
    }

    /// The time before which retention has removed a view's input or its own rows, or its input is
    /// of an earlier definition.
    fn boundary(&self, view: &View, snapshot: &Snapshot) -> Result<i64> {
        let mut limit = snapshot.table(&view.name)?.horizon;
        for input in view.input_names() {
            let defined_from = self.live(input).map(|above| above.progress.defined_from);
            limit = limit.max(snapshot.table(input)?.horizon).max(defined_from);
        }
        let limit = limit.filter(|&time| time > ALWAYS.start);
        Ok(limit.map_or(ALWAYS.start, |time| view.first_without(time)))
    }

    /// Moves each view's frozen boundary up to what retention has removed.
    fn freeze(&mut self, snapshot: &Snapshot) -> Result<()> {
        for at in 0..self.lives.len() {
            let boundary = self.boundary(&self.lives[at].view, snapshot)?;
            let Live { view, progress, .. } = &mut self.lives[at];
            let frozen_before = progress.frozen_before.max(boundary);
            if view.is_sequence() && progress.dirty.overlaps(&(frozen_before - view.lookback..frozen_before)) {
                progress.dirty.insert(view.interval.around(frozen_before));
            }
            progress.frozen_before = frozen_before;
            progress.dirty.remove(&(i64::MIN..frozen_before));
        }
        Ok(())
    }
}

/// How rows reach a view.
#[derive(Clone, Copy)]
pub(crate) enum Arrival {
    /// The watermark is the one that follows from these rows.
    Live { watermark: i64 },
    /// Past intervals are left to the batch layer, which computes them once, in time order.
    Import { now: i64 },
}

impl Arrival {
    /// The intervals that end by this are history.
    fn history_until(self, view: &View) -> i64 {
        match self {
            Self::Live { .. } => ALWAYS.start,
            Self::Import { now } => now - view.lateness,
        }
    }
}

impl Live {
    /// Leaves intervals to the batch layer.
    pub(crate) fn mark(&mut self, range: Range<i64>) {
        let intervals = self.view.interval.cover(&if self.view.program().is_some() {
            self.view.reach(range)
        } else {
            range.start - self.view.lookahead..range.end
        });
        if intervals.end > self.progress.closed_until {
            self.gaps_until = self.gaps_until.max(intervals.end);
            match &mut self.running {
                Running::Intervals(run) => run.forget(intervals.clone()),
                Running::Rows(rows) => drop(rows.take(intervals.clone())),
            }
        }
        self.progress.dirty.insert(intervals);
        (self.changed, self.preview) = (true, None);
    }

    /// The views below wait for a program, and not for any other correction.
    fn given_until(&self) -> i64 {
        let due = self.view.program().and_then(|_| self.marks().span());
        due.map_or(ALWAYS.end, |due| due.start).min(self.progress.closed_until)
    }

    pub(crate) fn marks(&self) -> RangeSet {
        self.progress.dirty.iter().chain(self.working.iter()).collect()
    }

    /// Brings the current day's checkpoint up to date.
    pub(crate) fn save(&mut self, store: &Store) -> Result<()> {
        if let Running::Intervals(run) = &mut self.running
            && let Some((day, checkpoint)) = run.save()?
        {
            store.put_checkpoint(&self.view.name, day, checkpoint);
        }
        Ok(())
    }
}
