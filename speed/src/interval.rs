//! Intervals: half-open, named by their start.

use std::ops::Range;

use chrono_tz::Tz;
use weir_store::time::{self, ALWAYS, DAY, LocalHour};

/// A division of time, aligned to the epoch. Whole days follow local midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// In microseconds.
    pub length: i64,
    pub zone: Tz,
}

impl Interval {
    /// Every microsecond is an interval of its own.
    pub(crate) const INSTANT: Self = Self { length: 1, zone: Tz::UTC };

    /// A local day may have 25 hours.
    pub(crate) fn longest(&self) -> i64 {
        self.length + if self.length % DAY == 0 { time::HOUR } else { 0 }
    }

    pub fn is_instant(&self) -> bool {
        self.length == 1
    }

    /// The interval that holds `time`.
    pub fn around(&self, time: i64) -> Range<i64> {
        let time = time.clamp(ALWAYS.start, ALWAYS.end);
        if self.length % DAY != 0 {
            let start = time - time.rem_euclid(self.length);
            return start..start + self.length;
        }
        let today = i64::from(LocalHour::of(time, self.zone).day) * DAY;
        let midnight = |day: i64| time::from_local(time::utc(day).naive_utc(), self.zone);
        let mut first = today - today.rem_euclid(self.length);
        // Where clocks go back across midnight, the old date is seen again within the new day.
        if time >= midnight(first + self.length) {
            first += self.length;
        }
        midnight(first)..midnight(first + self.length)
    }

    pub fn floor(&self, time: i64) -> i64 {
        self.around(time).start
    }

    /// The first start that is not before `time`.
    pub fn ceil(&self, time: i64) -> i64 {
        self.around(time.saturating_sub(1)).end
    }

    /// The whole intervals that `range` touches.
    pub fn cover(&self, range: &Range<i64>) -> Range<i64> {
        self.floor(range.start)..self.ceil(range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_store::time::{HOUR, MINUTE, iso};

    #[test]
    fn whole_days_follow_local_midnight() {
        let days = Interval { length: DAY, zone: chrono_tz::America::Chicago };
        let spring = days.around(1_489_320_000_000_000);
        assert_eq!((iso(spring.start).as_str(), spring.end - spring.start), ("2017-03-12T06:00:00Z", 23 * HOUR));
        assert_eq!((days.ceil(spring.start), days.ceil(spring.start + 1)), (spring.start, spring.end));
    }

    #[test]
    fn times_before_the_epoch_round_down() {
        assert_eq!(Interval { length: MINUTE, zone: chrono_tz::Asia::Kolkata }.around(-1), -MINUTE..0);
    }
}
