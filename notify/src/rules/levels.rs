//! The state of all keys of a rule that has a condition.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::batch::{Arrival, Batch, MAX_KEYS, hash};
use super::key_state::{AlertWriter, KeyState};
use super::spans::Spans;
use super::timer::{Expiry, InputClock, Timer};
use super::track::Reading;
use super::trigger::Trigger;
use super::{Level, Rule};
use crate::Result;
use crate::alerts::{Alert, Book};

/// The least wall-clock time between two scans for expired timers, in microseconds. Each key adds one.
const SCAN_INTERVAL: i64 = 20_000;

/// The fields that are not skipped are a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Levels {
    /// Of the keys that are not idle.
    tracks: HashMap<u64, KeyState>,
    spans: Spans,
    /// After a crash: each key's stored rows up to this time have had their effect.
    #[serde(skip)]
    recalled: HashMap<u64, i64>,
    /// The wall-clock time of the last scan for expired timers.
    #[serde(skip)]
    scanned_at: i64,
}

impl Levels {
    /// Makes these keys the ones with an active alert.
    pub(super) fn set_active(&mut self, active: HashSet<u64>) {
        self.tracks.retain(|key, state| state.present.is_active == active.contains(key));
        active.into_iter().for_each(|key| self.tracks.entry(key).or_default().present.is_active = true);
    }

    /// The log has news of an alert that is later than the saved timers, which are therefore void.
    pub(super) fn recall(&mut self, alert: &Alert) {
        let (key, time) = (hash(alert.key.as_deref()), alert.end_time.unwrap_or(alert.start_time));
        self.recalled.entry(key).and_modify(|known| *known = time.max(*known)).or_insert(time);
        self.spans.insert(key, alert.start_time, alert.end_time);
        self.tracks.get_mut(&key).into_iter().for_each(KeyState::stop_timers);
    }

    pub(super) fn forget(&mut self, key: Option<&str>, now: i64) {
        self.tracks.remove(&hash(key));
        self.spans.close_open_span(hash(key), now);
    }

    /// The keys that are not at rest, or at least those among them that `batch` has.
    pub(super) fn engaged<'a>(&'a self, batch: &'a Batch) -> Box<dyn Iterator<Item = u64> + 'a> {
        match self.tracks.len() <= batch.keys.len() {
            true => Box::new(self.tracks.keys().copied()),
            false => Box::new(batch.keys.iter().copied().filter(|key| self.tracks.contains_key(key))),
        }
    }

    /// Applies all `rows` of one key, each with its index in `batch`. If they leave a new timer running, returns the
    /// index of the row that started it, which the caller must pass to [`Self::load_triggers`].
    pub(super) fn apply_rows(
        &mut self,
        (rule, level): (&Rule, &Level),
        batch: &Batch,
        (key, rows): (u64, impl Iterator<Item = (usize, Reading)>),
        book: &mut Book,
    ) -> Result<Option<u32>> {
        let mut state = self.tracks.remove(&key).unwrap_or_default();
        let recalled = self.recalled.get(&key).copied().filter(|_| batch.arrival != Arrival::Fresh);
        let writer = &mut AlertWriter { rule, level, key, spans: &mut self.spans, book };
        let mut newest_time = None;
        for (row, reading) in rows.filter(|(_, reading)| Some(reading.time) > recalled) {
            if batch.is_late(row) {
                state.apply_late_row(batch, row, reading, writer)?;
            } else {
                newest_time = if state.is_time_outlier(batch, row) { newest_time } else { Some(reading.time) };
                state.apply_row(batch, row, reading, writer)?;
            }
        }
        state.finish_late_rows(batch, writer)?;
        if let (Some(timer), Some(time)) = (&mut state.timer, newest_time)
            && let Some(deadline) = state.present.get_deadline(level)
        {
            let is_behind = time < batch.previous_event_time - rule.lateness;
            timer.record_arrival(batch.now, deadline, is_behind);
        }
        let trigger_row = state.timer.as_ref().and_then(|timer| timer.trigger.get_row());
        if !state.is_idle() && (state.present.is_active || self.tracks.len() < MAX_KEYS) {
            self.tracks.insert(key, state);
        }
        Ok(trigger_row)
    }

    /// Copies the `rows` of `batch` into the timers that they started.
    pub(super) fn load_triggers(&mut self, rule: &Rule, batch: &Batch, rows: &[u32]) -> Result<()> {
        for (&row, trigger) in rows.iter().zip(Trigger::load_rows(rule, batch, rows)?) {
            let timer = self.tracks.get_mut(&batch.keys[row as usize]).and_then(|state| state.timer.as_mut());
            if let Some(timer) = timer {
                timer.trigger = trigger;
            }
        }
        Ok(())
    }

    /// Returns the start of each running timer whose stored state has no [`Timer`].
    pub(super) fn list_incomplete_timers(&self) -> impl Iterator<Item = i64> {
        self.tracks.values().filter(|state| state.timer.is_none()).filter_map(|state| state.present.since)
    }

    /// Creates the missing [`Timer`] of each key whose start row is in `batch`.
    pub(super) fn restore_timers(&mut self, rule: &Rule, batch: &Batch) -> Result<()> {
        let mut rows = Vec::new();
        for (row, (key, &time)) in batch.keys.iter().zip(&batch.times).enumerate() {
            let state = self.tracks.get_mut(key).filter(|it| it.timer.is_none() && it.present.since == Some(time));
            if let Some(state) = state {
                state.timer = Some(Box::new(Timer::new(batch, row, time)));
                rows.push(row as u32);
            }
        }
        self.load_triggers(rule, batch, &rows)
    }

    pub(super) fn block_timers_until(&mut self, wall_time: i64) {
        self.tracks.values_mut().for_each(|state| state.block_timers_until(wall_time));
    }

    /// Expires the timers whose deadline is before `time`, when the input is known to be complete up to `time`.
    pub(super) fn expire_timers_before(&mut self, (rule, level): (&Rule, &Level), time: i64, book: &mut Book) {
        self.tracks.retain(|&key, state| {
            state.expire_timer(time, &mut AlertWriter { rule, level, key, spans: &mut self.spans, book });
            !state.is_idle()
        });
    }

    /// Expires the timers whose deadline `clock` has passed, and returns whether any state changed.
    /// `is_complete` tells whether the rule has had all rows of an event-time range.
    pub(super) fn expire_live_timers(
        &mut self,
        (rule, level): (&Rule, &Level),
        clock: InputClock,
        is_complete: &dyn Fn(Range<i64>, Expiry) -> bool,
        book: &mut Book,
    ) -> bool {
        if (0..SCAN_INTERVAL + self.tracks.len() as i64).contains(&(clock.now - self.scanned_at)) {
            return false;
        }
        self.scanned_at = clock.now;
        let mut has_changed = false;
        self.tracks.retain(|&key, state| {
            let writer = &mut AlertWriter { rule, level, key, spans: &mut self.spans, book };
            has_changed |= state.time_out_late_run(clock.now, writer);
            if let (Some(timer), Some(start)) = (&state.timer, state.present.since)
                && let Some(deadline) = state.present.get_deadline(level)
                && let Some(expiry) = timer.get_expiry(deadline, clock)
                && is_complete(start..deadline + 1, expiry)
            {
                state.expire_timer(deadline + 1, writer);
                has_changed = true;
            }
            !state.is_idle()
        });
        has_changed
    }
}
