//! The learned free-flow speed: the 85th percentile of an area's interval speeds in a sliding window of UTC days.
//!
//! The histograms hold integer counts, so subtracting an expired day is exact.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const PERCENTILE: u64 = 85;
const BINS_PER_KMH: f64 = 2.0;

/// The interval count of each non-empty speed bin, sorted by bin.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Histogram(Vec<(u16, u32)>);

impl Histogram {
    fn add_count(&mut self, bin: u16, count: u32) {
        match self.0.binary_search_by_key(&bin, |(bin, _)| *bin) {
            Ok(index) => self.0[index].1 += count,
            Err(index) => self.0.insert(index, (bin, count)),
        }
    }

    /// `part` must have been added to `self`.
    fn subtract(&mut self, part: &Self) {
        self.0.retain_mut(|(bin, count)| {
            *count -= part.0.binary_search_by_key(bin, |(bin, _)| *bin).map_or(0, |index| part.0[index].1);
            *count > 0
        });
    }

    /// The rank is rounded down, so that of two or more intervals the fastest is never the result.
    fn get_percentile(&self, min_intervals: u32) -> Option<f64> {
        let interval_count: u64 = self.0.iter().map(|(_, count)| u64::from(*count)).sum();
        if interval_count < min_intervals.into() {
            return None;
        }
        let rank = interval_count.checked_sub(1)? * PERCENTILE / 100;
        let mut slower_count = interval_count;
        let (bin, _) = self.0.iter().rfind(|(_, count)| {
            slower_count -= u64::from(*count);
            slower_count <= rank
        })?;
        Some(f64::from(*bin) / BINS_PER_KMH)
    }
}

/// Keyed by area index.
pub(super) type AreaHistograms = BTreeMap<u32, Histogram>;

#[derive(Default)]
pub(super) struct SpeedHistograms {
    /// Keyed by the start of the UTC day.
    days: BTreeMap<i64, AreaHistograms>,
    /// The sum of `days`.
    total: AreaHistograms,
}

impl SpeedHistograms {
    /// Counts one interval's mean speed, in km/h, for each area in `speeds`.
    pub(super) fn add_interval(&mut self, day: i64, speeds: impl Iterator<Item = (u32, f64)>) {
        let daily = self.days.entry(day).or_default();
        for (area, speed) in speeds {
            let bin = (speed * BINS_PER_KMH).round() as u16;
            daily.entry(area).or_default().add_count(bin, 1);
            self.total.entry(area).or_default().add_count(bin, 1);
        }
    }

    pub(super) fn remove_days_before(&mut self, first_day: i64) {
        for (area, expired) in self.days.extract_if(..first_day, |_, _| true).flat_map(|(_, daily)| daily) {
            self.total.entry(area).or_default().subtract(&expired);
        }
    }

    /// Returns `None` if `area` has fewer than `min_intervals` intervals.
    pub(super) fn get_free_flow(&self, area: u32, min_intervals: u32) -> Option<f64> {
        self.total.get(&area)?.get_percentile(min_intervals)
    }

    pub(super) fn export_day(&self, day: i64) -> AreaHistograms {
        self.days.get(&day).cloned().unwrap_or_default()
    }

    pub(super) fn import_day(&mut self, day: i64, daily: AreaHistograms) {
        for (area, histogram) in &daily {
            let total = self.total.entry(*area).or_default();
            histogram.0.iter().for_each(|&(bin, count)| total.add_count(bin, count));
        }
        self.days.insert(day, daily);
    }
}
