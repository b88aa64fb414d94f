//! Follows the rows of one table for all of its rules.
//!
//! A rule is evaluated only on the rows of keys that may breach it, or that are not at rest.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use serde::{Deserialize, Serialize};
use weir_speed::Undelivered;
use weir_store::{RangeSet, Snapshot, TableSpec};

use super::batch::{Arrival, Batch, Keys, hash};
use super::candidates::Candidates;
use super::levels::Levels;
use super::silence::Silence;
use super::timer::{Expiry, IDLE_TIMEOUT, InputClock};
use super::track::Reading;
use super::{Level, Logic, Rule, evaluate};
use crate::Result;
use crate::alerts::{Alert, Book};

/// The fields that are not skipped are a stored format, here and in [`RuleState`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WatchState {
    keys: Keys,
    rules: BTreeMap<String, RuleState>,
}

#[derive(Default, Serialize, Deserialize)]
struct RuleState {
    subject: String,
    conditions: String,
    levels: Levels,
    silence: Silence,
    #[serde(skip)]
    faults: u64,
}

pub(crate) struct Watch {
    table: TableSpec,
    /// In order of name.
    pub rules: Vec<Arc<Rule>>,
    pub state: WatchState,
}

impl Watch {
    /// It goes on from `state`, as far as that is of these rules, and from the alerts that are active in `book`.
    /// It clears those that no row could clear any more.
    pub(crate) fn new(table: &TableSpec, rules: Vec<Arc<Rule>>, mut state: WatchState, book: &mut Book) -> Self {
        let mut before = std::mem::take(&mut state.rules);
        for rule in &rules {
            let (mut own, mut gone) = (before.remove(&rule.name), Vec::new());
            if own.take_if(|own| own.subject != rule.subject).is_some() {
                gone.extend(book.active_of(&rule.name).map(|alert| alert.key.clone()));
            }
            let mut own = own.filter(|own| own.conditions == rule.conditions).unwrap_or_default();
            (own.subject, own.conditions) = (rule.subject.clone(), rule.conditions.clone());
            if let Logic::Silence { expected, .. } = &rule.logic {
                gone.extend(own.silence.expect(expected));
            }
            gone.iter().for_each(|key| book.clear(&rule.name, key.as_deref(), book.now, Some("its rule was changed")));
            let active = book.active_of(&rule.name).map(|alert| alert.key.as_deref());
            match &rule.logic {
                Logic::Level(_) => own.levels.set_active(active.map(hash).collect()),
                Logic::Silence { .. } => own.silence.set_active(active),
            }
            state.rules.insert(rule.name.clone(), own);
        }
        let durations = rules.iter().filter_map(|rule| Some(rule.get_level()?.duration));
        state.keys.min_gap = durations.filter(|&duration| duration > 0).min();
        Self { table: table.clone(), rules, state }
    }

    /// Prepares the stored timers after a start. Sources get [`IDLE_TIMEOUT`] to deliver the rows that they buffered.
    /// A timer that was stored with only its start time gets its row from `snapshot`.
    pub(crate) fn resume_timers(&mut self, snapshot: &Snapshot, now: i64) -> Result<()> {
        for (rule, own) in self.rules.iter().zip(self.state.rules.values_mut()) {
            let starts: RangeSet = own.levels.list_incomplete_timers().map(|start| start..start + 1).collect();
            if !starts.is_empty() {
                match snapshot.collect(snapshot.table(&self.table.name)?, &starts) {
                    Ok(rows) => {
                        let batch = Keys::default().batch(&self.table, &rows, Arrival::Stored, now)?;
                        own.levels.restore_timers(rule, &batch)?;
                    }
                    // An unreadable archive must not prevent the start.
                    Err(error) => tracing::warn!(
                        "rule `{}`: failed to read the start rows of its timers, which wait for their keys' next rows: {error}",
                        rule.name
                    ),
                }
            }
            own.levels.block_timers_until(now + IDLE_TIMEOUT);
        }
        Ok(())
    }

    /// Expires the timers whose deadline is before `time`, when the input is known to be complete up to `time`.
    pub(crate) fn expire_timers_before(&mut self, time: i64, book: &mut Book) {
        for (rule, own) in self.rules.iter().zip(self.state.rules.values_mut()) {
            if let Some(level) = rule.get_level() {
                own.levels.expire_timers_before((rule, level), time, book);
            }
        }
    }

    /// Expires the timers whose deadline the live input has passed, and returns whether any state changed.
    /// `get_undelivered` is called at most once, and only if a timer is due.
    pub(crate) fn expire_live_timers(
        &mut self,
        get_undelivered: impl FnOnce() -> Undelivered,
        book: &mut Book,
    ) -> bool {
        let undelivered = LazyCell::new(get_undelivered);
        let is_complete = |times, expiry| {
            !undelivered.times.overlaps(&times) && (expiry == Expiry::Rows || !undelivered.has_queued_rows)
        };
        let event_time = self.state.keys.get_event_time();
        let mut has_changed = false;
        for (rule, own) in self.rules.iter().zip(self.state.rules.values_mut()) {
            if let Some(level) = rule.get_level() {
                let clock = InputClock { event_time, lateness: rule.lateness, now: book.now };
                has_changed |= own.levels.expire_live_timers((rule, level), clock, &is_complete, book);
            }
        }
        has_changed
    }

    /// Takes a row of the log that is later than its saved state.
    pub(crate) fn recall(&mut self, alert: &Alert) {
        self.state.rules.get_mut(&alert.rule).into_iter().for_each(|own| own.levels.recall(alert));
    }

    /// Puts a key at rest, and no longer listens for it.
    pub(crate) fn forget(&mut self, rule: &str, key: Option<&str>, now: i64) {
        if let Some(own) = self.state.rules.get_mut(rule) {
            own.levels.forget(key, now);
            own.silence.forget(key);
        }
    }

    /// On how many rows a rule's SQL has failed.
    pub(crate) fn faults(&self, rule: &str) -> u64 {
        self.state.rules.get(rule).map_or(0, |own| own.faults)
    }

    pub(crate) fn look_for_silence(&mut self, now: i64, book: &mut Book) {
        for (rule, own) in self.rules.iter().zip(self.state.rules.values_mut()) {
            if let Logic::Silence { after, .. } = rule.logic {
                own.silence.look(rule, after, now, book);
            }
        }
    }

    pub(crate) fn take(&mut self, rows: &[RecordBatch], arrival: Arrival, now: i64, book: &mut Book) -> Result<()> {
        let batch = self.state.keys.batch(&self.table, rows, arrival, now)?;
        let guards = self.rules.iter().flat_map(|rule| rule.conditions()).flat_map(|it| it.guards.iter().flatten());
        let (index, mut found) = (Candidates::new(&batch.rows, guards)?, Vec::new());
        for (rule, own) in self.rules.iter().zip(self.state.rules.values_mut()) {
            found.clear();
            for condition in rule.conditions() {
                match &condition.guards {
                    Some(guards) => guards.iter().for_each(|guard| index.passing(guard, &mut found)),
                    None => found.extend(
                        evaluate(&condition.expression, &batch.rows, &mut own.faults)?.values().set_indices_u32(),
                    ),
                }
            }
            match &rule.logic {
                Logic::Silence { after, .. } => own.listen(rule, *after, &batch, &mut found, book)?,
                Logic::Level(level) => {
                    let keys = found.iter().map(|&row| batch.keys[row as usize]).chain(own.levels.engaged(&batch));
                    let places = self.state.keys.rows_of(&batch, keys);
                    if !places.is_empty() {
                        own.follow((rule, level), &batch, &places, book)?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl RuleState {
    /// The rule's `when`, on rows that were found. Its failures are counted here unless finding them did that.
    fn when(&mut self, rule: &Rule, rows: &RecordBatch) -> Result<BooleanArray> {
        let mut again = 0;
        evaluate(&rule.when.expression, rows, if rule.when.guards.is_some() { &mut self.faults } else { &mut again })
    }

    /// `places` has each key's rows together.
    fn follow(&mut self, (rule, level): (&Rule, &Level), batch: &Batch, places: &[u32], book: &mut Book) -> Result<()> {
        let rows = batch.pick(places)?;
        let (when, holds) = (self.when(rule, &rows)?, evaluate(&level.holds, &rows, &mut 0)?);
        let then = level.then.as_ref().map(|(then, _)| evaluate(&then.expression, &rows, &mut 0)).transpose()?;
        let value = |values: &BooleanArray, at| values.is_valid(at).then(|| values.value(at));
        let is_full = |at| level.full.is_none_or(|column| rows.column(column).as_boolean().value(at));
        let mut readings = places.iter().map(|&row| row as usize).enumerate().map(|(at, row)| {
            let (then, holds) = (then.as_ref().and_then(|then| value(then, at)), value(&holds, at));
            (
                row,
                Reading {
                    time: batch.times[row],
                    when: value(&when, at),
                    then,
                    holds: holds.filter(|&it| it || is_full(at)),
                },
            )
        });
        let mut trigger_rows = Vec::new();
        for own in places.chunk_by(|&a, &b| batch.keys[a as usize] == batch.keys[b as usize]) {
            let rows = (batch.keys[own[0] as usize], readings.by_ref().take(own.len()));
            trigger_rows.extend(self.levels.apply_rows((rule, level), batch, rows, book)?);
        }
        self.levels.load_triggers(rule, batch, &trigger_rows)
    }

    /// Notes who is heard, among the rows that were `found`.
    fn listen(&mut self, rule: &Rule, after: i64, batch: &Batch, found: &mut Vec<u32>, book: &mut Book) -> Result<()> {
        found.retain(|&row| batch.is_news(row as usize));
        if found.is_empty() {
            return Ok(());
        }
        found.sort_unstable();
        let counts = self.when(rule, &batch.pick(found)?)?;
        let heard = found.iter().zip(&counts).filter(|(_, counts)| *counts == Some(true)).map(|(&row, _)| row as usize);
        for (count, row) in heard.enumerate() {
            let (key, name) = (batch.keys[row], batch.name(row));
            let now = if batch.arrival == Arrival::Trial { batch.times[row] } else { batch.now };
            if batch.arrival == Arrival::Trial {
                self.silence.look_at(key, rule, after, now, book);
            }
            if count == 0 && name.is_some() {
                self.silence.hear_any(rule, now, book);
            }
            self.silence.hear(rule, (key, name), now, || batch.rows.slice(row, 1), book)?;
        }
        Ok(())
    }
}
