//! The latest outliers, and when they are worth a rebuild.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Settings;
use super::points::Points;

/// Heavy tails fill the reservoir for ever. Each time it fills at once, the pause before the next rebuild doubles,
/// up to this many times T.
const LONGEST_PAUSE: u64 = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Reservoir {
    values: VecDeque<f64>,
    times: VecDeque<u64>,
    emptied: u64,
    pause: u64,
}

impl Reservoir {
    /// Whether a rebuild is due. Until then the oldest outlier makes room.
    pub(super) fn add(&mut self, settings: &Settings, point: &[f64], now: u64) -> bool {
        let was_full = self.times.len() >= settings.reservoir;
        if was_full {
            self.times.pop_front();
            self.values.drain(..point.len());
        }
        self.times.push_back(now);
        self.values.extend(point);
        let (waited, training) = (now - self.emptied, settings.training as u64);
        let is_due = self.times.len() >= settings.reservoir && waited >= self.pause;
        if is_due {
            let is_busy = was_full || waited < training;
            self.pause = if is_busy { (2 * self.pause).clamp(training / 8, LONGEST_PAUSE * training) } else { 0 };
        }
        is_due
    }

    pub(super) fn end_pause(&mut self) {
        self.pause = 0;
    }

    /// Empties it. Only outliers of the last T points are returned: what gathers more slowly is noise.
    pub(super) fn take(&mut self, settings: &Settings, dimensions: usize, now: u64) -> Points {
        let stale = self.times.partition_point(|time| now - time >= settings.training as u64);
        let recent = Points::new(dimensions, &self.values.make_contiguous()[stale * dimensions..]);
        self.values.clear();
        self.times.clear();
        self.emptied = now;
        recent
    }

    pub(super) fn weight(&self) -> usize {
        self.values.len() + self.times.len()
    }
}
