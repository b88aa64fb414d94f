//! What each sink, and the rules on each table, have yet to be given.
//!
//! A cursor is a set of event times that are owed. Live rows add to it, and so do corrections of what was live.
//! Imports and replays mute their times instead. So a reader may fall behind by any amount, and holds nothing up.
//! After a crash it is given again whatever it had not confirmed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use weir_store::time::{ALWAYS, MINUTE, SECOND};
use weir_store::{Change, Origin, Part, Position, REPLAY, RangeSet, Snapshot, Store, Upkeep, size, times};

use crate::{Result, Status, View};

const NOTE: &str = "cursors";
const MAX_RANGES: usize = 4096;
/// A stream's reader gets its rows as they came, until it is this far behind. Then it reads them from the store.
const FRESH_BYTES: usize = 32 << 20;
/// An import or replay is taken to go on for this long after its last rows.
const HISTORY_PAUSE: i64 = 10 * SECOND;
const SAVE_EVERY: Duration = Duration::from_millis(500);

pub struct Cursors {
    store: Store,
    state: Mutex<State>,
    news: Condvar,
}

/// The fields that are not skipped are a stored format.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The cursors reflect every commit up to this one.
    position: Position,
    /// When an import or replay was last seen. After a crash, the log cannot tell its rows from live ones.
    history_at: Option<i64>,
    cursors: BTreeMap<String, Cursor>,
    #[serde(skip)]
    changed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    table: String,
    /// That of the table's view, if it has one.
    definition: Option<String>,
    owed: RangeSet,
    /// Corrections here are nobody's business.
    muted: RangeSet,
    /// Of what is owed or taken, what a correction has changed.
    revised: RangeSet,
    /// Handed out, and not yet confirmed.
    taken: RangeSet,
    /// The times of `fresh`, or of the rows being read.
    in_hand: RangeSet,
    #[serde(skip)]
    view: Option<Arc<View>>,
    /// A view's rows before this are there to be read.
    #[serde(skip)]
    ready_until: Option<i64>,
    #[serde(skip)]
    fresh: Vec<RecordBatch>,
    #[serde(skip)]
    fresh_bytes: usize,
}

/// Rows for a reader, in no particular order.
pub struct Due {
    pub rows: Vec<RecordBatch>,
    /// If they come from the store, they are all rows of these times, and some may have been given before.
    pub times: Option<Range<i64>>,
    /// Whether a correction has changed those times.
    pub is_revision: bool,
}

/// The input that a consumer has not received yet.
#[derive(Default)]
pub struct Undelivered {
    /// The event times of rows that are unread, in an open interval, or awaiting a correction.
    pub times: RangeSet,
    /// Whether there are rows whose times are unknown, because they are in a write queue or an unprocessed commit.
    pub has_queued_rows: bool,
}

impl Cursor {
    fn hears(&self, stream: &str) -> bool {
        self.view.as_ref().map_or(self.table == stream, |view| view.descends_from(stream))
    }

    fn owe(&mut self, times: impl Iterator<Item = Range<i64>>) {
        self.owed.extend(times);
        self.owed.coarsen(MAX_RANGES);
    }

    /// Live rows have come at `times`. A view has closed until `closed`, and corrects what is earlier. Unless history
    /// is `mingled` with them, all of its open time before them is live too, so that a feed leaves no muted slivers.
    fn hear(&mut self, times: &RangeSet, closed: i64, mingled: bool) {
        let Some(view) = self.view.clone() else { return self.owe(times.iter()) };
        for range in times.iter().map(|range| range.start - view.grain..view.interval.ceil(range.end)) {
            let open = range.start.max(closed)..range.end;
            let is_seamless = !mingled && !open.is_empty() && closed > ALWAYS.start;
            self.muted.remove(&(if is_seamless { range.start.min(closed) } else { range.start }..range.end));
            self.owe(std::iter::once(open));
        }
    }

    fn give_up_fresh(&mut self) {
        (self.fresh, self.fresh_bytes) = (Vec::new(), 0);
        let times = std::mem::take(&mut self.in_hand);
        self.owe(times.iter());
    }

    fn next(&self) -> Option<Range<i64>> {
        let until = if self.view.is_some() { self.ready_until? } else { ALWAYS.end };
        self.owed.iter().next().map(|range| range.start..range.end.min(until)).filter(|range| !range.is_empty())
    }
}

impl Cursors {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, state: Mutex::default(), news: Condvar::new() }
    }

    /// Loads the cursors, and brings them up to the `snapshot` at which the feed goes on.
    pub(crate) fn recover(&self, views: &[Arc<View>], snapshot: &Snapshot) -> Result<()> {
        let mut state: State =
            self.store.note(NOTE)?.map(|note| serde_json::from_str(&note)).transpose()?.unwrap_or_default();
        let live = state.history_at.take().map_or(ALWAYS.start, |time| time - MINUTE)..ALWAYS.end;
        for cursor in state.cursors.values_mut() {
            cursor.view = views.iter().find(|view| view.tables.iter().any(|table| table.name == cursor.table)).cloned();
            let taken = std::mem::take(&mut cursor.taken);
            cursor.owe(taken.iter());
            cursor.give_up_fresh();
            for table in Vec::from_iter(snapshot.tables().filter(|table| cursor.hears(&table.spec.name))) {
                for part in table.parts().filter(|part| part.position() > state.position) {
                    let times = match (part, table.spec.time) {
                        (Part::Memory(chunk), Some(time)) => {
                            RangeSet::around(times(chunk.batch(), time).iter().copied())
                        }
                        _ => part.times().clone().into(),
                    };
                    cursor.hear(&times.within(&live), ALWAYS.start, true);
                    state.changed = true;
                }
            }
        }
        state.position = snapshot.position;
        *self.state.lock() = state;
        Ok(())
    }

    /// `tables` has each cursor's, by name.
    pub(crate) fn define(&self, tables: &BTreeMap<String, String>, views: &[Status]) {
        let (state, now) = (&mut *self.state.lock(), self.store.clock().now());
        state.changed |=
            state.cursors.extract_if(.., |name, cursor| tables.get(name) != Some(&cursor.table)).count() > 0;
        for (name, table) in tables {
            let view = views.iter().map(|it| &it.view).find(|view| view.tables.iter().any(|own| own.name == *table));
            let definition = view.map(|view| view.definition.clone());
            state.changed |= state.cursors.get(name).is_none_or(|cursor| cursor.definition != definition);
            let cursor = state.cursors.entry(name.clone()).or_default();
            // A rebuild is no news.
            if cursor.definition != definition {
                (cursor.muted, cursor.ready_until) = ((ALWAYS.start..now).into(), None);
            }
            (cursor.table, cursor.definition, cursor.view) = (table.clone(), definition, view.cloned());
        }
    }

    /// Takes in commits, before the views do. `closed_until` says how far a view has come.
    pub(crate) fn arrive(
        &self,
        changes: &[Change],
        snapshot: &Snapshot,
        closed_until: impl Fn(&str) -> Option<i64>,
    ) -> Result<()> {
        let (state, now) = (&mut *self.state.lock(), self.store.clock().now());
        // A file is named by the last commit of any table, and must not seem unseen after a restart.
        state.changed |=
            std::mem::replace(&mut state.position, snapshot.position) != snapshot.position && !state.cursors.is_empty();
        state.changed |= state.history_at.take_if(|time| now - *time > HISTORY_PAUSE).is_some();
        for Change { table, origin, batch } in changes {
            let (mut heard, time) = (None, snapshot.table(table)?.spec.time.unwrap_or_default());
            for cursor in state.cursors.values_mut().filter(|cursor| cursor.hears(table)) {
                let times = &*heard.get_or_insert_with(|| RangeSet::around(times(batch, time).iter().copied()));
                match cursor.view.clone() {
                    view if !matches!(origin, Origin::Source(name) if &**name != REPLAY) => {
                        state.history_at = Some(now);
                        let reach = |view: Arc<View>| {
                            times.iter().map(move |it| it.start - view.grain - view.lookahead..it.end + view.lookback)
                        };
                        cursor.muted.extend(view.into_iter().flat_map(reach));
                        cursor.muted.coarsen(MAX_RANGES);
                    }
                    Some(view) => {
                        cursor.hear(times, closed_until(&view.name).unwrap_or(ALWAYS.start), state.history_at.is_some())
                    }
                    None if !cursor.owed.is_empty() || cursor.fresh.is_empty() && !cursor.in_hand.is_empty() => {
                        cursor.owe(times.iter())
                    }
                    None => {
                        cursor.fresh_bytes += size(cursor.fresh.push_mut(batch.clone())) + 1024;
                        cursor.in_hand.extend(times.iter());
                        if cursor.fresh_bytes > FRESH_BYTES {
                            cursor.give_up_fresh();
                        }
                    }
                }
            }
            if heard.is_some() {
                self.news.notify_all();
            }
        }
        Ok(())
    }

    /// Lets the readers of views have what has closed. They wait for intervals that have no rows at all yet.
    pub(crate) fn release(&self, statuses: impl FnOnce() -> Vec<Status>) {
        let state = &mut *self.state.lock();
        let mut waiting = state.cursors.values_mut().filter(|it| it.view.is_some() && !it.owed.is_empty()).peekable();
        let statuses = if waiting.peek().is_some() { statuses() } else { return };
        for cursor in waiting {
            let own = |status: &&Status| {
                cursor.view.as_ref().is_some_and(|view| view.name == status.view.name)
                    && cursor.definition.as_ref() == Some(&status.view.definition)
            };
            cursor.ready_until = statuses.iter().find(own).map(|status| {
                let gap = cursor.owed.span().and_then(|owed| status.pending.first_from(owed.start));
                gap.filter(|&gap| gap < status.gaps_until).unwrap_or(ALWAYS.end).min(status.closed_until)
            });
            if cursor.next().is_some() {
                self.news.notify_all();
            }
        }
    }

    /// A correction has replaced a view's rows at `changed`, or is the first to give them.
    pub(crate) fn revise(&self, view: &View, changed: &RangeSet, is_first: bool) {
        let state = &mut *self.state.lock();
        let is_own = |cursor: &&mut Cursor| {
            cursor.definition.as_ref() == Some(&view.definition) && view.tables.iter().any(|it| it.name == cursor.table)
        };
        for cursor in state.cursors.values_mut().filter(is_own) {
            let news = changed.clone().without(&cursor.muted);
            cursor.owe(news.iter());
            cursor.revised.extend(news.iter().filter(|_| !is_first));
            cursor.revised.coarsen(MAX_RANGES);
            state.changed = true;
        }
    }

    /// Notes durably that an import is about to begin.
    pub(crate) fn expect_history(&self) {
        let mut state = self.state.lock();
        (state.history_at, state.changed) = (Some(self.store.clock().now()), !state.cursors.is_empty());
        drop(state);
        if let Err(error) = self.save() {
            tracing::warn!("the sinks' cursors cannot be saved: {error}");
        }
    }

    /// The name and text under which the catalog keeps them.
    pub(crate) fn note(&self) -> Result<Option<(String, String)>> {
        let state = self.state.lock();
        Ok(if state.cursors.is_empty() { None } else { Some((NOTE.into(), serde_json::to_string(&*state)?)) })
    }

    /// Makes them durable, if they have changed.
    pub fn save(&self) -> Result<()> {
        if !self.state.lock().changed {
            return Ok(());
        }
        // A commit of the views saves them too, and must not be overwritten by an older picture.
        let _alone = self.store.hold_rewrites();
        let mut state = self.state.lock();
        state.changed = false;
        let text = serde_json::to_string(&*state)?;
        drop(state);
        self.store.set_note(NOTE, &text).inspect_err(|_| self.state.lock().changed = true)
    }

    pub fn keep_saved(self: &Arc<Self>, upkeep: &mut Upkeep) -> Result<()> {
        let cursors = self.clone();
        upkeep.repeat("cursors", move |_| cursors.save().map(|()| SAVE_EVERY))
    }

    /// Returns true once a cursor that `is_mine` has something to give, or false after about `timeout`.
    pub fn wait(&self, is_mine: impl Fn(&str) -> bool, timeout: Duration) -> bool {
        let is_idle = |state: &mut State| {
            state.cursors.iter().all(|(name, it)| !is_mine(name) || it.fresh.is_empty() && it.next().is_none())
        };
        let mut state = self.state.lock();
        self.news.wait_while_for(&mut state, is_idle, timeout);
        !is_idle(&mut state)
    }

    /// The next rows that are owed, from the store about `enough` at a time. This blocks.
    pub fn take(&self, name: &str, enough: usize) -> Result<Option<Due>> {
        let mut state = self.state.lock();
        let Some(cursor) = state.cursors.get_mut(name) else { return Ok(None) };
        if !cursor.fresh.is_empty() {
            cursor.taken.extend(std::mem::take(&mut cursor.in_hand).iter());
            cursor.taken.coarsen(MAX_RANGES);
            cursor.fresh_bytes = 0;
            return Ok(Some(Due { rows: std::mem::take(&mut cursor.fresh), times: None, is_revision: false }));
        }
        let (Some(range), table) = (cursor.next(), cursor.table.clone()) else { return Ok(None) };
        cursor.owed.remove(&range);
        cursor.in_hand = range.clone().into();
        let revised = cursor.revised.within(&range);
        drop(state);
        let snapshot = self.store.snapshot();
        let read = snapshot.table(&table).and_then(|table| {
            snapshot.earliest(table, &Vec::from_iter(0..table.spec.schema.fields().len()), range.clone(), enough)
        });
        let end = read.as_ref().map_or(range.start, |(_, end)| *end);
        self.edit(name, |cursor| {
            cursor.in_hand = RangeSet::default();
            cursor.owed.insert(end..range.end);
            cursor.taken.insert(range.start..end);
        });
        Ok(Some(Due {
            rows: read?.0,
            times: Some(range.start..end),
            is_revision: revised.overlaps(&(range.start..end)),
        }))
    }

    /// What has been taken is dealt with.
    pub fn confirm(&self, name: &str) {
        self.edit(name, |cursor| {
            let settled = std::mem::take(&mut cursor.taken).without(&cursor.owed);
            cursor.revised = std::mem::take(&mut cursor.revised).without(&settled);
        });
    }

    /// What has been taken is to be given again.
    pub fn put_back(&self, name: &str) {
        self.edit(name, |cursor| {
            let taken = std::mem::take(&mut cursor.taken);
            if !taken.is_empty() {
                cursor.owe(taken.iter());
                cursor.give_up_fresh();
            }
        });
    }

    /// Whether a reader has rows to catch up on from the store.
    pub fn is_behind(&self, name: &str) -> bool {
        self.state.lock().cursors.get(name).is_some_and(|cursor| cursor.view.is_none() && cursor.next().is_some())
    }

    /// Returns the input that the consumer `name` has not received. `statuses` must be read before this call.
    pub(crate) fn get_undelivered(&self, name: &str, statuses: &[Status]) -> Undelivered {
        let get_streams = |cursor: &Cursor| {
            cursor.view.as_ref().map_or_else(|| vec![cursor.table.clone()], |view| view.streams.clone())
        };
        let streams = self.state.lock().cursors.get(name).map(get_streams).unwrap_or_default();
        // Checked in the order in which rows move, so that none is missed between two stages.
        let is_queued = streams.iter().any(|stream| self.store.is_queued(stream));
        let snapshot = self.store.snapshot();
        let parts = streams.iter().filter_map(|stream| snapshot.table(stream).ok()).flat_map(|table| table.parts());
        let last_position = parts.map(|part| part.position()).max();
        let state = self.state.lock();
        let Some(cursor) = state.cursors.get(name) else { return Undelivered::default() };
        let status = statuses.iter().filter(|it| cursor.view.as_ref().is_some_and(|view| view.name == it.view.name));
        let pending = status.flat_map(|status| status.pending.iter());
        Undelivered {
            times: cursor.owed.iter().chain(cursor.in_hand.iter()).chain(pending).collect(),
            has_queued_rows: is_queued || last_position > Some(state.position),
        }
    }

    /// The earliest event time that a reader could have had by now, and has not dealt with.
    pub fn oldest(&self, name: &str) -> Option<i64> {
        let state = self.state.lock();
        let cursor = state.cursors.get(name)?;
        [cursor.next(), cursor.taken.span(), cursor.in_hand.span()].into_iter().flatten().map(|it| it.start).min()
    }

    /// The earliest event time of a table that any of its readers has yet to deal with.
    pub fn needed_from(&self, table: &str) -> Option<i64> {
        let state = self.state.lock();
        let own = state.cursors.values().filter(|cursor| cursor.table == table);
        own.flat_map(|cursor| [&cursor.owed, &cursor.taken, &cursor.in_hand])
            .filter_map(|it| Some(it.span()?.start))
            .min()
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Cursor)) {
        let state = &mut *self.state.lock();
        state.changed |= state.cursors.get_mut(name).map(change).is_some();
    }
}
