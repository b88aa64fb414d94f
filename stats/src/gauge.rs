//! Converts a rain gauge's running total into rain per interval, so that one corrupt reading is no rain.
//!
//! A rise counts as far as the next reading confirms it, and a fall is a reset only if the next reading is also low.
//! Until the reading after an interval is known, the interval includes its last rise only if that is plausible.

use serde::{Deserialize, Serialize};

/// Totals are integers of this many units per millimetre, so that sums are exact.
pub const UNITS_PER_MM: f64 = 1e9;
const MICROS_PER_HOUR: f64 = 3.6e9;
/// The resolution of the finest and the coarsest common tipping bucket: 0.1 mm and 0.01 inch.
const MIN_TIP: i64 = to_units(0.1);
const MAX_TIP: i64 = to_units(0.254);
/// The largest fall that can be noise of a weighing gauge.
const MAX_JITTER: i64 = to_units(1.0);
/// The rise within an hour that is plausible after dry weather. It scales with the square root of shorter times.
const PLAUSIBLE_RISE: i64 = to_units(15.0);
/// A rise is also plausible up to this multiple of an adjacent one.
const PLAUSIBLE_GROWTH: f64 = 1.5;
/// A return from 0 to an earlier total of at least this is the end of a dropout. For a smaller total, the return
/// must also be within jitter of it, and implausible as rain.
const MIN_DROPOUT_TOTAL: i64 = to_units(50.0);

const fn to_units(millimetres: f64) -> i64 {
    (millimetres * UNITS_PER_MM + 0.5) as i64
}

/// Returns a depth in millimetres that is slightly above the world record for `hours`.
pub fn get_max_depth(hours: f64) -> f64 {
    500.0 * hours.max(1.0).sqrt()
}

/// A total in units, at a time in microseconds. The fields are a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    pub time: i64,
    pub value: i64,
}

/// The rain of one interval.
#[derive(Debug, PartialEq)]
pub struct IntervalRain {
    pub millimetres: f64,
    /// False if a reading awaits confirmation, or the rain across a reset is unknown.
    pub is_complete: bool,
}

/// The state of one gauge. The fields that are not skipped are a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunningTotal {
    /// The total up to which rain has been added to `balance`.
    base: Reading,
    /// False while `base` is the gauge's first reading, which may itself be corrupt.
    is_base_confirmed: bool,
    /// The rate of the last confirmed rise, in units per hour.
    rate: f64,
    /// The newest reading that is not a fall from `base`.
    pending_rise: Option<Reading>,
    /// The newest reading, if it is a fall from `base`.
    pending_fall: Option<Reading>,
    /// The total before a reset, while all readings since are 0.
    total_before_reset: Option<i64>,
    /// Confirmed rain minus reported rain. It is negative while reported rain is unconfirmed.
    balance: i64,
    #[serde(skip)]
    interval: IntervalState,
}

#[derive(Clone, Default)]
struct IntervalState {
    reading_count: u32,
    has_unknown_rain: bool,
    has_impossible_rise: bool,
}

/// Returns whether the step from the total `from` to the total `to` is down by more than jitter.
fn is_fall(from: i64, to: i64) -> bool {
    let fall = from - to;
    let is_jitter = fall < MIN_TIP || (to > 0 && fall <= MAX_TIP) || (fall <= MAX_JITTER && fall < to);
    !is_jitter
}

fn is_impossible(rise: i64, hours: f64) -> bool {
    rise as f64 > get_max_depth(hours) * UNITS_PER_MM
}

fn get_hours_between(earlier: Reading, later: Reading) -> f64 {
    (later.time - earlier.time) as f64 / MICROS_PER_HOUR
}

impl RunningTotal {
    /// Starts at the gauge's first reading.
    pub fn new(first: Reading) -> Self {
        Self {
            base: first,
            is_base_confirmed: false,
            rate: 0.0,
            pending_rise: None,
            pending_fall: None,
            total_before_reset: None,
            balance: 0,
            interval: IntervalState::default(),
        }
    }

    /// Continues from a trusted total up to which all rain has been reported, and a later unconfirmed fall.
    pub fn resume(base: Reading, pending_fall: Option<Reading>) -> Self {
        Self { is_base_confirmed: true, pending_fall, ..Self::new(base) }
    }

    /// Returns the largest rise within `hours` that needs no confirmation.
    fn get_plausible_rise(&self, hours: f64) -> f64 {
        let hours = hours.min(1.0);
        PLAUSIBLE_RISE as f64 * hours.sqrt() + PLAUSIBLE_GROWTH * self.rate * hours
    }

    fn is_plausible(&self, reading: Reading) -> bool {
        (reading.value - self.base.value) as f64 <= self.get_plausible_rise(get_hours_between(self.base, reading))
    }

    /// Returns whether `rise` is rain, when the total that it starts from is uncertain.
    fn is_plausible_start(&self, rise: i64, hours: f64, next_rise: i64) -> bool {
        rise as f64 <= 2.0 * self.get_plausible_rise(hours) + PLAUSIBLE_GROWTH * next_rise as f64
    }

    /// Adds a reading that is later than all others.
    pub fn add_reading(&mut self, reading: Reading) {
        self.interval.reading_count += 1;
        if let Some(total) = self.total_before_reset.take_if(|_| reading.value > 0)
            && !is_fall(total, reading.value)
            && (reading.value - total) as f64 <= self.get_plausible_rise(get_hours_between(self.base, reading))
            && (total >= MIN_DROPOUT_TOTAL || (reading.value - total <= MAX_JITTER && !self.is_plausible(reading)))
        {
            (self.base.value, self.pending_rise) = (total, None);
        }
        let is_low = self.base.value - reading.value > MAX_JITTER.min(self.base.value / 10);
        // A reset of a small total can be within jitter of `base`, which is one reading behind.
        let is_fall_from_rise =
            self.pending_rise.is_some_and(|rise| is_fall(rise.value, reading.value) && self.is_plausible(rise));
        match self.pending_fall.take() {
            Some(fall) if is_low && !is_fall(fall.value, reading.value) => self.apply_reset(fall, reading),
            _ if is_fall(self.base.value, reading.value) || (is_low && is_fall_from_rise) => {
                self.pending_fall = Some(reading)
            }
            _ => {
                if let Some(rise) = self.pending_rise.replace(reading) {
                    let confirmed = if rise.value <= reading.value { rise } else { reading };
                    self.advance_base(confirmed, reading.value - confirmed.value);
                }
            }
        }
    }

    /// Moves `base` to `confirmed`, after which the total has risen by `next_rise`.
    fn advance_base(&mut self, confirmed: Reading, next_rise: i64) {
        let rise = (confirmed.value - self.base.value).max(0);
        let hours = get_hours_between(self.base, confirmed);
        if !self.is_base_confirmed && !self.is_plausible_start(rise, hours, next_rise) {
            self.interval.has_unknown_rain = true;
        } else if is_impossible(rise, hours) {
            self.interval.has_impossible_rise = true;
        } else if hours > 0.0 {
            self.balance += rise;
            self.rate = rise as f64 / hours;
        }
        self.base = Reading { time: confirmed.time, value: self.base.value + rise };
        self.is_base_confirmed = true;
    }

    /// Applies the reset at `fall`, which `next` has confirmed.
    fn apply_reset(&mut self, fall: Reading, next: Reading) {
        // No reading can confirm the last rise before a reset. It counts, since a corrupt reading would be a second fault.
        if let Some(rise) = self.pending_rise.replace(next) {
            self.interval.has_unknown_rain |= !self.is_plausible(rise);
            if !is_impossible(rise.value - self.base.value, get_hours_between(self.base, rise)) {
                self.advance_base(rise, 0);
            }
        }
        let value = fall.value.min(next.value);
        let hours = get_hours_between(self.base, fall);
        let is_first_corrupt =
            !self.is_base_confirmed && (self.base.value - value) as f64 > self.get_plausible_rise(hours);
        if !is_first_corrupt && self.is_plausible_start(value, hours, next.value - value) {
            self.balance += value;
        } else {
            self.interval.has_unknown_rain |= value > 0;
        }
        self.total_before_reset = (next.value == 0).then_some(self.base.value);
        self.base = Reading { time: fall.time, value };
        self.is_base_confirmed = true;
    }

    /// Returns the rain of the readings since the last call, or `None` if it is unknown. `following` is the next
    /// reading, which is not added.
    pub fn close_interval(&mut self, following: Option<Reading>) -> Option<IntervalRain> {
        let IntervalState { reading_count, mut has_unknown_rain, has_impossible_rise } =
            std::mem::take(&mut self.interval);
        let preview = following.map(|reading| {
            let mut preview = self.clone();
            preview.add_reading(reading);
            preview
        });
        let (unconfirmed, is_rise_deferred) = match preview {
            Some(preview) if preview.pending_fall.is_none() && !preview.interval.has_impossible_rise => {
                has_unknown_rain |= preview.interval.has_unknown_rain;
                // If the next reading confirms most of the rise and the rest is jitter, the higher total counts.
                let (confirmed, base) = (preview.balance - self.balance, preview.base.value);
                let excess = self
                    .pending_rise
                    .filter(|rise| !is_fall(rise.value, base))
                    .map_or(0, |rise| (rise.value - base).max(0));
                (confirmed + if excess < confirmed { excess } else { 0 }, false)
            }
            _ => {
                let plausible_rise = self.pending_rise.filter(|&rise| self.is_plausible(rise));
                has_unknown_rain |= self.pending_fall.is_some();
                (
                    plausible_rise.map_or(0, |rise| (rise.value - self.base.value).max(0)),
                    self.pending_rise.is_some() && plausible_rise.is_none(),
                )
            }
        };
        let rain = (self.balance + unconfirmed).max(0);
        if reading_count == 0 || has_impossible_rise || (reading_count == 1 && is_rise_deferred && rain == 0) {
            return None;
        }
        self.balance -= rain;
        // Rain that a later reading has refuted is deducted only until the storm ends, so that it hides no other storm.
        if self.rate == 0.0 {
            self.balance = self.balance.max(-unconfirmed - MAX_JITTER);
        }
        let is_complete = !has_unknown_rain && !is_rise_deferred;
        Some(IntervalRain { millimetres: rain as f64 / UNITS_PER_MM, is_complete })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    const FIVE_MINUTES: i64 = 300_000_000;

    /// Returns the rain of each interval of `interval_length` readings, which are five minutes apart. `reads_ahead`
    /// gives the corrected values, and otherwise they are those at the close of each interval.
    fn compute_rain(totals: &[f64], interval_length: usize, reads_ahead: bool) -> Vec<Option<f64>> {
        let to_reading = |(index, &total)| Reading { time: index * FIVE_MINUTES, value: to_units(total) };
        let readings = Vec::from_iter((0..).zip(totals).map(to_reading));
        let mut gauge = RunningTotal::new(readings[0]);
        let close_interval = |(number, interval): (usize, &[Reading])| {
            interval.iter().filter(|reading| reading.time > 0).for_each(|&reading| gauge.add_reading(reading));
            let following = readings.get(number * interval_length).copied().filter(|_| reads_ahead);
            gauge.close_interval(following).map(|rain| rain.millimetres)
        };
        (1..).zip(readings.chunks(interval_length)).map(close_interval).collect()
    }

    #[track_caller]
    fn assert_total_rain(totals: &[f64], expected: f64) {
        for (interval_length, reads_ahead) in (1..=totals.len()).flat_map(|length| [(length, false), (length, true)]) {
            let actual: f64 = compute_rain(totals, interval_length, reads_ahead).into_iter().flatten().sum();
            assert!((actual - expected).abs() < 1e-6, "{totals:?} by {interval_length}: {actual}, not {expected}");
        }
    }

    #[test]
    fn one_corrupt_reading_in_dry_weather_is_no_rain() {
        for (total, corrupt) in [(120.4, 0.0), (120.4, 51.2), (120.4, 189.6), (120.4, 9999.0), (3.0, 70.0), (0.0, 9.0)]
        {
            for index in 0..6 {
                let mut totals = [total; 6];
                totals[index] = corrupt;
                assert_total_rain(&totals, 0.0);
            }
        }
    }

    #[test]
    fn resets_keep_the_rain_before_during_and_after_them() {
        assert_total_rain(&[0.8, 0.8, 0.0, 0.2, 0.4], 0.4);
        assert_total_rain(&[0.8, 0.0, 0.6, 1.0], 1.0);
        assert_total_rain(&[0.2, 0.2, 0.0, 0.0, 0.2], 0.2);
        assert_total_rain(&[0.6, 0.8, 0.4, 0.4, 0.6], 0.8);
        assert_total_rain(&[100.0, 103.0, 2.0, 5.0], 8.0);
        assert_total_rain(&[100.0, 110.0, 120.0, 10.0, 20.0, 20.0], 40.0);
    }

    #[test]
    fn a_cloudburst_just_before_a_reset_is_rain() {
        assert_total_rain(&[2.0, 2.0, 2.0, 42.0, 0.0, 0.0, 0.0], 40.0);
        assert_total_rain(&[2.0, 2.0, 2.0, 9999.0, 0.0, 0.0, 0.0], 0.0);
    }

    #[test]
    fn a_refuted_rise_is_not_deducted_from_a_later_storm() {
        let rain = compute_rain(&[120.0, 120.0, 124.0, 120.0, 120.0, 122.0, 124.0, 124.0], 1, false);
        assert_eq!(rain[5..], [Some(1.0), Some(2.0), Some(0.0)]);
    }

    #[test]
    fn the_following_reading_refutes_a_plausible_spike_and_confirms_a_cloudburst() {
        let rain = compute_rain(&[120.0, 120.0, 124.0, 120.0, 122.0, 152.0, 152.0, 3.0, 3.0], 1, true);
        assert_eq!(rain[1..], [0.0, 0.0, 0.0, 2.0, 30.0, 0.0, 3.0, 0.0].map(Some));
    }

    #[test]
    fn jitter_dropouts_and_a_replaced_counter_are_no_rain() {
        assert_total_rain(&[0.4, 0.2, 0.2, 0.4, 0.2, 0.4], 0.0);
        assert_total_rain(&[120.4, 119.6, 119.6, 120.4, 0.0, 120.2, 120.4], 0.0);
        assert_total_rain(&[120.4, 120.4, 0.0, 0.0, 0.0, 120.6, 120.6], 0.2);
        assert_total_rain(&[40.0, 40.0, 0.0, 0.0, 40.0, 40.0], 0.0);
        assert_total_rain(&[120.4, 120.4, 51.2, 51.2, 51.4], 0.2);
        assert_eq!(compute_rain(&[10.0, 10.0, 5000.0, 5000.0, 5000.2], 2, false), [Some(0.0), None, Some(0.2)]);
        assert_eq!(compute_rain(&[5.0, 5.2, 5.0, 5.2, 5.0], 5, false), [Some(0.0)]);
    }

    #[test]
    fn only_the_first_reading_of_a_cloudburst_is_deferred() {
        let rain = compute_rain(&[7.0, 7.0, 9.0, 29.0, 54.0, 84.0, 84.0], 1, false);
        assert_eq!(rain, [None, Some(0.0), Some(2.0), None, Some(45.0), Some(30.0), Some(0.0)]);
    }

    #[test]
    fn random_storms_with_a_reset_and_a_corrupt_reading_keep_their_rain() {
        const READING_COUNT: usize = 40;
        for seed in 0..3000 {
            let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let reset_index = random.random_range(5..2 * READING_COUNT).min(READING_COUNT + 5);
            let corrupt_index = random.random_range(0..READING_COUNT - 3);
            let mut totals = vec![random.random_range(30.0..500.0f64).round()];
            let mut cumulative_rain = vec![0.0];
            for index in 1..READING_COUNT {
                // A first reading and a reset are confirmed only in moderate rain.
                let max_tips = match index {
                    _ if index >= READING_COUNT - 3 => 0,
                    _ if index < 4 || index.abs_diff(reset_index) < 3 => 10,
                    _ => [0, 10, 150][random.random_range(0..3)],
                };
                let rain = 0.2 * f64::from(random.random_range(0..=max_tips));
                totals.push(rain + if index == reset_index { 0.0 } else { totals[index - 1] });
                cumulative_rain.push(rain + cumulative_rain[index - 1]);
            }
            if corrupt_index.abs_diff(reset_index) > 2 {
                let spike = totals[corrupt_index] + random.random_range(80.0..2000.0);
                let dip = (totals[corrupt_index] - random.random_range(25.0..500.0)).max(0.0);
                totals[corrupt_index] = if random.random() { spike } else { dip };
            }
            let interval_length = random.random_range(1..=12);
            // Rain before the first correct reading is not measured.
            let unmeasured = if corrupt_index == 0 { cumulative_rain[1] } else { 0.0 };
            let mut reported = 0.0;
            for (index, rain) in compute_rain(&totals, interval_length, false).into_iter().enumerate() {
                reported += rain.unwrap_or(0.0);
                let last = ((index + 1) * interval_length).min(READING_COUNT) - 1;
                // A correct reading is confirmed by the next correct one.
                let confirmed = cumulative_rain[last.saturating_sub(3)] - unmeasured;
                let bounds = confirmed - 1e-6..cumulative_rain[last] + 1e-6;
                assert!(bounds.contains(&reported), "seed {seed}, reading {last}: {reported} mm of {totals:?}");
            }
        }
    }
}
