//! The learned reference speed: an area's mean for a day type and local hour over the eight weeks
//! before the day, or while that sample is too small, its mean over all earlier intervals.
//!
//! Sums are added in time order, so a restored state is bit-identical to one that was never saved.

use std::collections::BTreeMap;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use weir_store::time::{LocalHour, day_of};

use super::history::WINDOW_DAYS;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    pub speed: f64,
    /// The fix count, or with `weight = "time"`, the seconds.
    pub weight: f64,
    pub interval_count: u32,
}

impl Sum {
    pub(super) fn get_mean(&self) -> f64 {
        self.speed / self.weight
    }

    fn add(&mut self, other: Self) {
        self.speed += other.speed;
        self.weight += other.weight;
        self.interval_count = self.interval_count.saturating_add(other.interval_count);
    }
}

/// Sorted by area index.
pub(super) type AreaSums = Vec<(u32, Sum)>;

/// The sums of one UTC day, each with its local day and [`LocalHour::slot`].
pub(super) type DailySums = Vec<(i32, u8, AreaSums)>;

#[derive(Default)]
pub(super) struct ReferenceSums {
    pub overall: AreaSums,
    /// Keyed by local hour, and by the UTC day whose checkpoint contains the sums.
    hours: BTreeMap<(LocalHour, i64), AreaSums>,
}

impl ReferenceSums {
    pub(super) fn add_interval(&mut self, start: i64, zone: Tz, sums: &[(u32, Sum)]) {
        let hour = LocalHour::of(start, zone);
        let key = (hour, day_of(start).start);
        if !self.hours.contains_key(&key) {
            self.hours.retain(|(old, _), _| old.day >= hour.day - WINDOW_DAYS - 1);
        }
        for known in [self.hours.entry(key).or_default(), &mut self.overall] {
            known.extend_from_slice(sums);
            known.sort_by_key(|(area, _)| *area);
            known.dedup_by(|(area, new), (kept, sum)| (area == kept).then(|| sum.add(*new)).is_some());
        }
    }

    /// Returns each area's sum over the earlier days' hours that match the interval at `start`.
    pub(super) fn sum_matching_hours(&self, start: i64, zone: Tz, area_count: usize) -> Vec<Sum> {
        let hour = LocalHour::of(start, zone);
        let first_hour = LocalHour { day: hour.day - WINDOW_DAYS, ..hour };
        let mut profile = vec![Sum::default(); area_count];
        for (area, sum) in self.hours.range((first_hour, i64::MIN)..(hour, i64::MIN)).flat_map(|(_, sums)| sums) {
            profile[*area as usize].add(*sum);
        }
        profile
    }

    pub(super) fn get_overall(&self, area: u32) -> Sum {
        self.overall.binary_search_by_key(&area, |(area, _)| *area).map_or_default(|index| self.overall[index].1)
    }

    pub(super) fn export_day(&self, day: i64) -> DailySums {
        let hours = self.hours.iter().filter(|((_, utc_day), _)| *utc_day == day);
        hours.map(|((hour, _), sums)| (hour.day, hour.slot, sums.clone())).collect()
    }

    pub(super) fn import_day(&mut self, utc_day: i64, hours: DailySums) {
        self.hours.extend(hours.into_iter().map(|(day, slot, sums)| ((LocalHour { slot, day }, utc_day), sums)));
    }
}
