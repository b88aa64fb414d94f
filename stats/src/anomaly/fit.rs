//! Fits a model to training data that has gaps, stuck sensors, glitches and perhaps a leak.

use std::collections::HashMap;
use std::ops::Range;

use super::calibrate::{calibrate, robust_scale};
use super::{Habits, MAX_PEERS, Model, Moment, Profile, RARE_REPEATS, Regression, Sensor};
use crate::cholesky::dot;

/// A profile has at most this many bins a day.
const BINS: f64 = 48.0;
/// The share of a profile that stays in the data for the regression. So it learns how a stronger or weaker
/// daily cycle moves the sensors together, also where training had none.
const CYCLE_KEPT: f64 = 0.6;
const RIDGE: f64 = 1e-6;
/// A training value that is off by this many usual residuals is replaced by its prediction.
const OUTLIER: f64 = 6.0;
const ROUNDS: usize = 4;
const FOLDS: usize = 7;
/// A sensor with fewer readings than this, or in less than a quarter of the intervals, gets no model.
pub const MIN_READINGS: usize = 16;
/// Each peer needs this many intervals of training.
const ROWS_PER_PEER: usize = 20;

pub struct Training {
    pub moments: Vec<Moment>,
    /// For each sensor, a value per moment. One that is not a number is missing.
    pub series: Vec<Vec<f64>>,
    pub intervals_per_day: f64,
    /// After this many intervals, sameness or silence is a fault, whatever a sensor's habits.
    pub fault_after: Option<u32>,
    /// In place of the one that the training gives.
    pub threshold: Option<f64>,
}

#[derive(Clone, Default)]
pub struct Peers {
    /// The nearest first.
    pub sensors: Vec<u32>,
    /// Whether they measure the same thing, so that one event moves them the same way.
    pub alike: bool,
}

struct Fitting<'a> {
    training: &'a Training,
    /// `None` for a sensor without a model.
    peers: Vec<Option<Peers>>,
    /// The smallest step in each sensor's values.
    resolutions: Vec<f64>,
    /// The series, with predictions in place of what is missing or off.
    filled: Vec<Vec<f64>>,
}

impl Training {
    /// `choose` is told which sensors can serve, and gives each of those its peers among them.
    pub fn fit(mut self, choose: impl FnOnce(&[bool]) -> Vec<Peers>) -> Model {
        let habits: Vec<Habits> = self.series.iter_mut().map(|series| learn_habits(series, self.fault_after)).collect();
        let (rows, resolutions) =
            (self.moments.len(), self.series.iter().map(|series| resolution(series)).collect::<Vec<_>>());
        let is_usable = |(series, resolution): (&Vec<f64>, &f64)| {
            resolution.is_finite()
                && series.iter().filter(|value| !value.is_nan()).count() >= MIN_READINGS.max(rows / 4)
        };
        let usable: Vec<bool> = self.series.iter().zip(&resolutions).map(is_usable).collect();
        let mut peers: Vec<_> =
            choose(&usable).into_iter().zip(usable).map(|(peers, usable)| usable.then_some(peers)).collect();
        peers.iter_mut().flatten().for_each(|peers| peers.sensors.truncate(MAX_PEERS.min(rows / ROWS_PER_PEER)));

        let mut fitting = Fitting { training: &self, peers, resolutions, filled: self.series.clone() };
        let (mut sensors, mut trusted) = (fitting.sensors(0..0), self.series.clone());
        for _ in 0..ROUNDS {
            if !fitting.refill(&sensors, &mut trusted) {
                break;
            }
            sensors = fitting.sensors(0..0);
        }
        // Detection holds back the first value of a jump, so calibration must not see it either.
        for (trusted, series) in trusted.iter_mut().zip(&self.series) {
            for row in (1..rows).rev() {
                if trusted[row - 1].is_nan() && !series[row - 1].is_nan() {
                    trusted[row] = series[row];
                }
            }
        }
        // Each part of the training is judged by a model that has not seen it.
        let mut residuals: Vec<Vec<Vec<f32>>> = sensors
            .iter()
            .map(|it| vec![Vec::new(); it.as_ref().map_or(0, |it| it.regression.filters.len())])
            .collect();
        for fold in (0..FOLDS).map(|fold| fold * rows / FOLDS..(fold + 1) * rows / FOLDS) {
            let blind = fitting.sensors(fold.clone());
            let deviations = self.deviations(&blind, &trusted, fold);
            for ((at, sensor), residuals) in blind.iter().enumerate().zip(&mut residuals) {
                for (sensor, row) in
                    sensor.iter().flat_map(|sensor| (0..deviations[at].len()).map(move |row| (sensor, row)))
                {
                    let found = residuals.iter_mut().zip(sensor.regression.residuals(|member| deviations[member][row]));
                    found.for_each(|(all, (one, _))| {
                        all.push(if deviations[at][row].is_nan() { f32::NAN } else { one as f32 })
                    });
                }
            }
        }
        let grains: Vec<f64> =
            self.series.iter().zip(&fitting.resolutions).map(|(own, step)| step * sameness(own)).collect();
        let threshold = calibrate(&self, &mut sensors, residuals, &grains);
        Model { sensors, habits, threshold: self.threshold.unwrap_or(threshold) }
    }

    /// How many parts of a day can be told apart.
    pub(super) fn bins(&self, days_needed: f64) -> usize {
        if self.moments.len() as f64 >= days_needed * self.intervals_per_day {
            self.intervals_per_day.clamp(1.0, BINS) as usize
        } else {
            1
        }
    }

    /// For each sensor with a model, some rows of `series` less its profile.
    fn deviations(&self, sensors: &[Option<Sensor>], series: &[Vec<f64>], rows: Range<usize>) -> Vec<Vec<f64>> {
        let of = |sensor: &Sensor, series: &[f64]| {
            rows.clone().map(|row| series[row] - sensor.profile.at(&self.moments[row])).collect()
        };
        sensors
            .iter()
            .zip(series)
            .map(|(sensor, series)| sensor.as_ref().map_or(Vec::new(), |sensor| of(sensor, series)))
            .collect()
    }
}

impl Fitting<'_> {
    /// Profiles and regressions from all rows but `left_out`. They have no gauges yet.
    fn sensors(&self, left_out: Range<usize>) -> Vec<Option<Sensor>> {
        let readings = |sensor: usize| {
            let all = self.training.moments.iter().zip(self.filled[sensor].iter().copied());
            all.clone().take(left_out.start).chain(all.skip(left_out.end))
        };
        let prepare = |(at, peers): (usize, &Option<Peers>)| {
            // With little training, peers tell the daily cycle better than a profile would.
            let bins = self.training.bins(if peers.as_ref()?.sensors.is_empty() { 1.0 } else { 3.0 });
            let profile = Profile::fit(readings(at).filter(|(_, value)| !value.is_nan()), bins);
            let kept = if peers.as_ref()?.sensors.is_empty() { 0.0 } else { CYCLE_KEPT };
            let centred = |(moment, value): (&Moment, f64)| {
                let usual = profile.at(moment);
                kept * (usual - profile.mean) + if value.is_nan() { 0.0 } else { value - usual }
            };
            let centred: Vec<f64> = readings(at).map(centred).collect();
            Some((profile, centred))
        };
        let prepared: Vec<Option<(Profile, Vec<f64>)>> = self.peers.iter().enumerate().map(prepare).collect();
        // Nearby sensors share most of their pairs.
        let known = std::cell::RefCell::new(HashMap::new());
        let covariance = |a: u32, b: u32| {
            *known.borrow_mut().entry((a.min(b), a.max(b))).or_insert_with(|| {
                let [first, second] =
                    [a, b].map(|sensor| prepared[sensor as usize].as_ref().map_or(&[][..], |it| &it.1));
                let (covariance, step) = (dot(first, second) / first.len() as f64, self.resolutions[a as usize]);
                if a == b { covariance * (1.0 + RIDGE) + step * step / 12.0 } else { covariance }
            })
        };
        let sensor = |(at, (peers, prepared)): (usize, (&Option<Peers>, &Option<(Profile, _)>))| {
            let (peers, (profile, _)) = peers.as_ref().zip(prepared.as_ref())?;
            let members = [at as u32].into_iter().chain(peers.sensors.iter().copied()).collect();
            Some(Sensor {
                profile: profile.clone(),
                regression: Regression::fit(members, peers.alike, covariance),
                gauges: Vec::new(),
            })
        };
        self.peers.iter().zip(&prepared).enumerate().map(sensor).collect()
    }

    /// Takes outliers out of `trusted`, predicts all that it lacks, and says whether there was any.
    fn refill(&mut self, sensors: &[Option<Sensor>], trusted: &mut [Vec<f64>]) -> bool {
        let (training, rows) = (self.training, self.training.moments.len());
        let modelled = || sensors.iter().enumerate().filter_map(|(at, sensor)| Some((at, sensor.as_ref()?)));
        let (deviations, mut sizes) =
            (training.deviations(sensors, &self.filled, 0..rows), vec![Vec::new(); sensors.len()]);
        for (at, sensor) in modelled() {
            let own = |row: usize| {
                sensor
                    .regression
                    .residuals(|member| deviations[member][row])
                    .next()
                    .filter(|_| !trusted[at][row].is_nan())
            };
            sizes[at] = (0..rows).map(|row| own(row).map_or(f32::NAN, |(residual, _)| residual.abs() as f32)).collect();
        }
        for (at, sensor) in modelled() {
            // A wrong value gives its peers large residuals too, but none as large as its own.
            let is_worst =
                |row: usize| !sensor.regression.members.iter().any(|&peer| sizes[peer as usize][row] > sizes[at][row]);
            let step = (1.5 * self.resolutions[at] * sensor.regression.filters[0][0]) as f32;
            let limit = step.max(OUTLIER as f32 * robust_scale(sizes[at].iter().copied()));
            (0..rows)
                .filter(|&row| sizes[at][row] > limit && is_worst(row))
                .for_each(|row| trusted[at][row] = f64::NAN);
        }
        let (deviations, mut any) = (training.deviations(sensors, trusted, 0..rows), false);
        for (at, sensor) in modelled() {
            for row in (0..rows).filter(|&row| trusted[at][row].is_nan()) {
                let deviation = sensor.regression.predict(|member| deviations[member][row]);
                (self.filled[at][row], any) = (sensor.profile.at(&training.moments[row]) + deviation, true);
            }
        }
        any
    }
}

/// The smallest step from one value to the next. Infinite if they never change.
fn resolution(series: &[f64]) -> f64 {
    let values: Vec<f64> = series.iter().copied().filter(|value| !value.is_nan()).collect();
    values.array_windows().map(|[a, b]| (a - b).abs()).filter(|&step| step > 0.0).fold(f64::INFINITY, f64::min)
}

/// The share of its values that repeat the one before.
fn sameness(series: &[f64]) -> f64 {
    let values: Vec<f64> = series.iter().copied().filter(|value| !value.is_nan()).collect();
    values.array_windows().filter(|[a, b]| a == b).count() as f64 / values.len().max(1) as f64
}

/// Also blanks the stretches in which the sensor was stuck. What it has done three times is a habit.
fn learn_habits(series: &mut [f64], fault_after: Option<u32>) -> Habits {
    let third_longest = |mut runs: Vec<usize>| {
        runs.sort_unstable_by(|a, b| b.cmp(a));
        runs.get(2).map_or(0, |&run| run as u32)
    };
    let gaps = series.chunk_by(|a, b| a.is_nan() == b.is_nan()).filter(|run| run[0].is_nan()).map(<[f64]>::len);
    let silent_after = fault_after.unwrap_or(6.max(2 * third_longest(gaps.collect())));
    let mut readings: Vec<&mut f64> = series.iter_mut().filter(|value| !value.is_nan()).collect();
    let repeats: Vec<usize> = readings.chunk_by(|a, b| a == b).map(|run| run.len() - 1).collect();
    let usual = third_longest(repeats.clone());
    let flat_after = fault_after.unwrap_or(12.max(2 * usual));
    let innocent: usize = repeats.iter().filter(|&&run| run < flat_after as usize).sum();
    let doubted_after = if 4 * innocent < readings.len() { RARE_REPEATS } else { flat_after.min(usual + 1) };
    for stuck in readings.chunk_by_mut(|a, b| a == b).filter(|run| run.len() > flat_after as usize) {
        stuck.iter_mut().for_each(|value| **value = f64::NAN);
    }
    Habits { doubted_after, flat_after, silent_after }
}
