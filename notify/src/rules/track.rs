//! The state machine of one rule for one key. A condition keeps its value until a row gives it another.

use serde::{Deserialize, Serialize};
use weir_store::time::MINUTE;

use super::Level;

/// The default is the idle state, which is not stored. The fields are a stored format.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Track {
    pub is_active: bool,
    /// The start of the running timer: that of `for` while inactive, and that of `clear_after` while active.
    pub since: Option<i64>,
    /// In "A then B", when each was last true.
    first: Option<i64>,
    second: Option<i64>,
}

/// The values of a rule's conditions for one row.
pub(super) struct Reading {
    pub time: i64,
    pub when: Option<bool>,
    pub then: Option<bool>,
    pub holds: Option<bool>,
}

impl Track {
    pub(super) fn stop_timers(&mut self) {
        *self = Self { is_active: self.is_active, ..Self::default() };
    }

    /// Returns how long the timer of the current state runs.
    pub(super) fn get_delay(&self, level: &Level) -> i64 {
        if self.is_active { level.clear_after } else { level.duration }
    }

    /// Returns the event time at which the running timer expires.
    pub(super) fn get_deadline(&self, level: &Level) -> Option<i64> {
        Some(self.since?.saturating_add(self.get_delay(level)))
    }

    /// Toggles `is_active` and returns the deadline if `time` is after it. A row at the deadline can still cancel.
    pub(super) fn expire_timer(&mut self, level: &Level, time: i64) -> Option<i64> {
        let deadline = self.get_deadline(level).filter(|&deadline| deadline < time)?;
        (self.is_active, self.since) = (!self.is_active, None);
        Some(deadline)
    }

    /// Returns whether `row` starts or confirms the timer (true), cancels it (false), or has no effect (`None`).
    pub(super) fn get_timer_input(&self, level: &Level, row: &Reading) -> Option<bool> {
        let breach = match level.then {
            Some((_, within)) => Some(
                row.then == Some(true) && self.first.is_some_and(|first| (1..=within).contains(&(row.time - first))),
            ),
            None => row.when,
        };
        if self.is_active { row.holds.map(|holds| !holds && breach != Some(true)) } else { breach }
    }

    /// Applies a row in time order. If it toggles `is_active`, returns the event time of that transition.
    pub(super) fn apply_row(&mut self, level: &Level, row: &Reading) -> Option<i64> {
        let (time, input) = (row.time, self.get_timer_input(level, row));
        if let Some((_, within)) = level.then {
            let (when, then) = (row.when == Some(true), row.then == Some(true));
            let is_pending = |first: &i64| time - first <= within && !(then && time > *first);
            self.first = when.then_some(time).or(self.first.filter(is_pending));
            self.second = then.then_some(time).or(self.second.filter(|second| time - second <= within + MINUTE));
        }
        self.since = input?.then(|| self.since.unwrap_or(time).min(time));
        self.expire_timer(level, time + 1)
    }

    /// Applies a late row to "A then B". If it completes the sequence, returns the time of B.
    pub(super) fn match_late_sequence(&mut self, level: &Level, row: &Reading) -> Option<i64> {
        let (when, then, within) = (row.when == Some(true), row.then == Some(true), level.then.as_ref()?.1);
        let follows = |first: i64, second: i64| (1..=within).contains(&(second - first)).then_some(second);
        let as_first = self.second.filter(|_| when).and_then(|second| follows(row.time, second));
        let as_second = self.first.filter(|_| then).and_then(|first| follows(first, row.time));
        self.first = self.first.max(when.then_some(row.time).filter(|_| as_first.is_none()));
        as_first.or(as_second)
    }
}
