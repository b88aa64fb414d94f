//! How large residuals usually are, and how large a score must be for an alarm.

use super::{Gauge, SCALES, Sensor, Training, smooth};

/// The threshold is this much above the typical peak of a fourteenth of the training.
const MARGIN: f64 = 1.35;
const STRETCHES: usize = 14;
/// And it is at least what normal noise would reach about once in this many days.
const QUIET_DAYS: f64 = 100.0;
/// Residuals are never taken to be smaller than this share of what their regression expects.
const LEAST_SCALE: f32 = 0.25;
/// Nor than this share of a coarse sensor's step. Its rounding error lasts, so smoothing does not shrink it.
const ROUNDING: f64 = 0.3;

/// The standard deviation that normal noise with the same 90th percentile has. Up to a tenth of the values may be wild.
pub(super) fn robust_scale(values: impl Iterator<Item = f32>) -> f32 {
    let mut sizes: Vec<f32> = values.filter(|value| !value.is_nan()).map(f32::abs).collect();
    let rank = sizes.len() * 9 / 10;
    if sizes.is_empty() { 1.0 } else { sizes.select_nth_unstable_by(rank, f32::total_cmp).1.to_owned() / 1.645 }
}

/// Gives the sensors their gauges, from each one's residuals per filter, and returns the threshold. A sensor's
/// grain is the step of its values, times how often it stays on one.
pub(super) fn calibrate(
    training: &Training,
    sensors: &mut [Option<Sensor>],
    residuals: Vec<Vec<Vec<f32>>>,
    grains: &[f64],
) -> f64 {
    let (mut peaks, mut tests) = ([0f32; STRETCHES], 0.0);
    for (sensor, residuals) in
        sensors.iter_mut().zip(residuals).filter_map(|(sensor, own)| Some((sensor.as_mut()?, own)))
    {
        for (mut series, filter) in residuals.into_iter().zip(&sensor.regression.filters) {
            let steps =
                filter.iter().zip(&sensor.regression.members).map(|(weight, &at)| weight.abs() * grains[at as usize]);
            let rounding = (ROUNDING * steps.fold(0.0, f64::max)) as f32;
            let mut gauge = Gauge { scales: scales_by_time(training, &series), ..Gauge::default() };
            gauge.scales.iter_mut().for_each(|scale| *scale = scale.max(rounding));
            let rounding = rounding / gauge.scales.iter().copied().fold(f32::MAX, f32::min);
            series
                .iter_mut()
                .zip(&training.moments)
                .for_each(|(value, moment)| *value /= gauge.scales[moment.bin(gauge.scales.len())]);
            for (spread, scale) in gauge.spreads.iter_mut().zip(SCALES) {
                let mut mean = 0.0;
                let step = |&value: &f32| {
                    if !value.is_nan() {
                        smooth(&mut mean, scale, value);
                    }
                    mean
                };
                let smoothed: Vec<f32> = series.iter().map(step).collect();
                // Independent noise would give this. Residuals that wander give more.
                *spread = robust_scale(smoothed.iter().copied()).max(scale.recip().sqrt()).max(rounding);
                for (row, mean) in smoothed.iter().enumerate() {
                    let peak = &mut peaks[row * STRETCHES / smoothed.len()];
                    *peak = peak.max(mean.abs() / *spread);
                }
                tests += training.intervals_per_day * QUIET_DAYS;
            }
            sensor.gauges.push(gauge);
        }
    }
    let typical = f64::from(*peaks.select_nth_unstable_by(STRETCHES / 2, f32::total_cmp).1);
    (MARGIN * typical).max((2.0 * libm::log(tests.max(1e4))).sqrt())
}

/// Demand is noisier by day than by night, and residuals with it.
fn scales_by_time(training: &Training, residuals: &[f32]) -> Vec<f32> {
    /// The whole day's scale counts as this many readings in each part of it.
    const PRIOR: f32 = 30.0;
    let (overall, bins) = (robust_scale(residuals.iter().copied()).max(LEAST_SCALE), training.bins(3.0));
    let mut sums = vec![(0.0, 0.0); bins];
    for (value, moment) in residuals.iter().zip(&training.moments).filter(|(value, _)| !value.is_nan()) {
        let (squares, count) = &mut sums[moment.bin(bins)];
        (*squares, *count) = (*squares + ((value / overall) * (value / overall)).min(16.0), *count + 1.0);
    }
    let around = |bin: usize| {
        let near = [1.0, 2.0, 3.0, 2.0, 1.0]
            .into_iter()
            .enumerate()
            .map(|(step, weight)| (weight, sums[(bin + 2 * bins + step - 2) % bins]));
        let (squares, count) =
            near.fold((PRIOR, PRIOR), |all, (weight, one)| (all.0 + weight * one.0, all.1 + weight * one.1));
        LEAST_SCALE.max(overall * (squares / count).sqrt())
    };
    (0..bins).map(around).collect()
}
