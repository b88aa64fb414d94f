//! The state that a traffic view learns from closed intervals, and its daily checkpoint.

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use weir_store::time::{DAY, day_of};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::free_flow::{AreaHistograms, SpeedHistograms};
use super::reference::{AreaSums, DailySums, ReferenceSums, Sum};
use crate::Result;
use crate::kinds::checkpoint;
use crate::view::Checkpoints;

/// The number of earlier days that the learned speeds cover.
pub(super) const WINDOW_DAYS: i32 = 56;
/// The window plus a margin for the offset between local days and UTC days, in microseconds.
pub(super) const HISTORY_DURATION: i64 = (WINDOW_DAYS as i64 + 2) * DAY;

#[derive(Default)]
pub(super) struct History {
    pub sums: ReferenceSums,
    pub histograms: SpeedHistograms,
    /// A chained hash of all samples. A checkpoint has only one day's sums and histograms, and the
    /// hash makes it differ when those of an earlier day change.
    sample_hash: u64,
}

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    sample_hash: u64,
    overall: AreaSums,
    hours: DailySums,
    histograms: AreaHistograms,
}

impl History {
    /// Moves the free-flow window to the interval at `start`.
    pub(super) fn advance_window(&mut self, start: i64) {
        self.histograms.remove_days_before(day_of(start).start - i64::from(WINDOW_DAYS) * DAY);
    }

    /// `samples` has the areas with at least `min_vehicles` in the interval at `start`, sorted by area index.
    pub(super) fn add_interval(&mut self, start: i64, zone: Tz, samples: &[(u32, Sum)]) {
        if samples.is_empty() {
            return;
        }
        self.sums.add_interval(start, zone, samples);
        self.histograms.add_interval(day_of(start).start, samples.iter().map(|(area, sum)| (*area, sum.get_mean())));
        for (area, sum) in samples {
            let words = [start as u64, u64::from(*area), sum.speed.to_bits(), sum.weight.to_bits()];
            self.sample_hash = xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), self.sample_hash);
        }
    }

    pub(super) fn save_day(&self, day: i64) -> Result<Vec<u8>> {
        checkpoint::write(&Checkpoint {
            sample_hash: self.sample_hash,
            overall: self.sums.overall.clone(),
            hours: self.sums.export_day(day),
            histograms: self.histograms.export_day(day),
        })
    }

    pub(super) fn restore_from(checkpoints: Checkpoints) -> Result<Self> {
        let mut history = Self::default();
        let mut newest_day = None;
        for entry in checkpoints {
            let (day, bytes) = entry?;
            let newest_day = *newest_day.get_or_insert(day);
            if newest_day - day > HISTORY_DURATION {
                break;
            }
            let Checkpoint { sample_hash, overall, hours, histograms } = checkpoint::read(&bytes)?;
            if day == newest_day {
                history.sample_hash = sample_hash;
                history.sums.overall = overall;
            }
            history.sums.import_day(day, hours);
            history.histograms.import_day(day, histograms);
        }
        if let Some(day) = newest_day {
            history.advance_window(day);
        }
        Ok(history)
    }
}
