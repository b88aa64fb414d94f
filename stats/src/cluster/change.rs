//! The Page-Hinkley test, with a threshold that learns how far a steady stream strays.

use serde::{Deserialize, Serialize};

use super::points::square;

/// A rise of the mean by less than this is no change. Values span at most 1.
const TOLERANCE: f64 = 0.06;
const LEAST_THRESHOLD: f64 = 6.0;
const MOST_THRESHOLD: f64 = 400.0;
/// Features over sliding windows stray for many points in a row, so no fixed threshold suits them all.
/// It stays this many times above the highest excursion that came to nothing.
const MARGIN: f64 = 4.0;
/// The points over which such an excursion is forgotten.
const MEMORY: f64 = 100_000.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct PageHinkley {
    mean: f64,
    /// The cumulative deviation, above its lowest value.
    excess: f64,
    /// The highest `excess` since it was last zero.
    peak: f64,
    record: f64,
    /// The threshold's floor.
    least: f64,
}

impl PageHinkley {
    /// A test for which these values are usual.
    pub(super) fn after(usual: &[f64]) -> Self {
        let mean = usual.iter().sum::<f64>() / usual.len() as f64;
        let squares: f64 = usual.iter().map(|value| square(value - mean)).sum();
        let steps: f64 = usual.windows(2).map(|pair| square(pair[1] - pair[0])).sum();
        // About how many values in a row are alike: 1 if they are independent.
        let run = 2.0 * squares / steps.max(1e-9);
        let least = (LEAST_THRESHOLD + 2.0 * run).min(MOST_THRESHOLD);
        let mut test = Self { mean, least, ..Self::default() };
        usual.iter().for_each(|&value| _ = test.rises(value));
        Self { mean, least, record: test.record.max(test.peak), ..Self::default() }
    }

    pub(super) fn rises(&mut self, value: f64) -> bool {
        self.mean += (value - self.mean) * (10.0 / MEMORY);
        self.excess = (self.excess + value - self.mean - TOLERANCE).max(0.0);
        self.peak = self.peak.max(self.excess);
        if self.excess == 0.0 {
            self.record = (self.record * (1.0 - 1.0 / MEMORY)).max(self.peak).max(self.least / MARGIN);
            self.peak = 0.0;
        }
        self.excess > (MARGIN * self.record).clamp(self.least, MOST_THRESHOLD)
    }
}
