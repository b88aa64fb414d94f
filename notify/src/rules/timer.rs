//! Decides when event time has passed the deadline of `for` or `clear_after` for a key that sends no further row.
//!
//! Event time advances with the live rows of the table's other keys, and with the wall clock since the key's last
//! row. Neither counts while more rows of the key are likely to be in transit, so that the batch boundaries of a
//! backlog do not change the alerts.

use serde::{Deserialize, Serialize};
use weir_store::time::{MINUTE, SECOND};

use super::batch::Batch;
use super::trigger::Trigger;

/// The time without rows after which a key's backlog counts as complete, and the time that sources get to reconnect.
pub(super) const IDLE_TIMEOUT: i64 = 10 * SECOND;
/// The longest time after a key's row during which newer rows of other keys do not expire its timer.
const BATCH_TIMEOUT: i64 = 2 * SECOND;
/// A row that is older than this on arrival is part of a backlog.
const MAX_LIVE_AGE: i64 = MINUTE;
/// `Timer::confirmations` has about this many entries at most.
const MAX_CONFIRMATIONS: i64 = 64;

/// The data of a running timer other than its start, which is `Track::since`. The fields are a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Timer {
    /// The row that started it.
    pub trigger: Trigger,
    /// The time of the key's last row before the start.
    previous_time: i64,
    /// The ascending times of the rows that started or confirmed it. Dense rows are sampled, and the last is kept.
    confirmations: Vec<i64>,
    /// The time of the key's newest row, and the wall-clock time of its arrival.
    last_time: i64,
    arrived_at: i64,
    /// The wall-clock time before which only the key's own rows expire it.
    blocked_until: i64,
    /// Whether the row that started it was too far ahead of the wall clock.
    pub is_ahead: bool,
}

/// The progress of a rule's input.
#[derive(Clone, Copy)]
pub(super) struct InputClock {
    /// The newest event time of its live rows.
    pub event_time: i64,
    pub lateness: i64,
    pub now: i64,
}

/// Why a timer can expire.
#[derive(PartialEq)]
pub(super) enum Expiry {
    /// Rows after the deadline have arrived.
    Rows,
    /// The wall clock has passed the deadline. This is valid only if no rows are queued.
    WallClock,
}

impl Timer {
    pub(super) fn new(batch: &Batch, row: usize, start: i64) -> Self {
        Self {
            trigger: Trigger::from_row(row),
            previous_time: batch.get_previous_time(row),
            confirmations: vec![start],
            last_time: start,
            arrived_at: batch.now,
            blocked_until: batch.now,
            is_ahead: batch.is_ahead(row),
        }
    }

    /// Records a row in time order that has not cancelled the timer, which runs for `delay`.
    pub(super) fn record_row(&mut self, time: i64, is_confirmation: bool, delay: i64) {
        self.last_time = self.last_time.max(time);
        if is_confirmation && self.confirmations.last() < Some(&time) {
            if let [.., sampled, last] = self.confirmations[..]
                && last - sampled < delay / MAX_CONFIRMATIONS
            {
                self.confirmations.pop();
            }
            self.confirmations.push(time);
        }
    }

    /// Records the arrival of the key's newest row. `is_behind`: the table already had rows newer by more than
    /// `lateness`. The key then has a slow clock or a delay, and the times of other keys do not apply to it.
    pub(super) fn record_arrival(&mut self, now: i64, deadline: i64, is_behind: bool) {
        let timeout = if is_behind { deadline - self.last_time } else { (now - self.last_time).min(BATCH_TIMEOUT) };
        self.arrived_at = now;
        self.blocked_until = now.saturating_add(timeout);
    }

    pub(super) fn block_until(&mut self, wall_time: i64) {
        self.blocked_until = self.blocked_until.max(wall_time);
    }

    /// Applies a late row that confirms or cancels the timer, and returns the new start.
    /// A row more than `delay` before `start` is left to the track of late rows.
    pub(super) fn apply_late_row(&mut self, start: i64, time: i64, is_confirmation: bool, delay: i64) -> Option<i64> {
        let index = self.confirmations.partition_point(|&known| known <= time);
        if !is_confirmation {
            self.previous_time = self.previous_time.max(time);
            self.confirmations.drain(..index);
            return if time < start { Some(start) } else { self.confirmations.first().copied() };
        }
        let is_adjacent = time > self.previous_time && start - time <= delay;
        if is_adjacent && self.confirmations.len() < 2 * MAX_CONFIRMATIONS as usize {
            self.confirmations.insert(index, time);
        }
        Some(if is_adjacent { start.min(time) } else { start })
    }

    /// Returns why the timer can expire at `deadline`, or `None` if event time has not passed it.
    pub(super) fn get_expiry(&self, deadline: i64, clock: InputClock) -> Option<Expiry> {
        if clock.now < self.blocked_until {
            return None;
        }
        if self.last_time.max(clock.event_time - clock.lateness) > deadline {
            return Some(Expiry::Rows);
        }
        let elapsed = clock.now - self.arrived_at;
        let is_advancing = self.arrived_at - self.last_time <= MAX_LIVE_AGE || elapsed >= IDLE_TIMEOUT;
        (is_advancing && self.last_time + elapsed - clock.lateness > deadline).then_some(Expiry::WallClock)
    }
}
