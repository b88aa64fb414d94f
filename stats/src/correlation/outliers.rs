//! Residuals from a daily profile, bounded so that a few extreme readings cannot dominate their variance.
//!
//! The bound is an order statistic of the nonzero residuals. A bound from the median absolute deviation would be 0 for a
//! series that is mostly 0, such as rain, and ranks would make its drizzle count almost as much as its storms.

use super::{Pair, SLOTS};

/// At least this many readings may exceed the bound.
const MIN_OUTLIER_COUNT: usize = 2;
/// One more may exceed it for each this many nonzero residuals.
const READINGS_PER_OUTLIER: usize = 400;
/// A residual of more than this many times the bound is a measurement error.
const ERROR_RATIO: f64 = 4.0;

/// Replaces each value of `pairs` by its residual from its slot's median, in units of the bound and clamped to ±1.
/// Pairs with a residual beyond [`ERROR_RATIO`] are removed, and affect neither the medians nor the bounds.
pub(super) fn compute_bounded_residuals(pairs: &[Pair]) -> Vec<Pair> {
    let is_plausible = |residual: &Pair| residual.values.iter().all(|ratio| ratio.abs() <= ERROR_RATIO);
    let mut pairs = pairs.to_vec();
    loop {
        let residuals = compute_scaled_residuals(&pairs);
        if residuals.iter().all(is_plausible) {
            let clamp_values = |pair: Pair| Pair { values: pair.values.map(|ratio| ratio.clamp(-1.0, 1.0)), ..pair };
            return residuals.into_iter().map(clamp_values).collect();
        }
        pairs = pairs
            .iter()
            .zip(&residuals)
            .filter(|(_, residual)| is_plausible(residual))
            .map(|(&pair, _)| pair)
            .collect();
    }
}

/// The residuals in units of their side's bound, or zeros for a side that has none.
fn compute_scaled_residuals(pairs: &[Pair]) -> Vec<Pair> {
    let mut residuals = pairs.to_vec();
    for side in [0, 1] {
        let medians = compute_slot_medians(pairs, side);
        for pair in &mut residuals {
            // Halved, so that the difference of two finite values is finite.
            pair.values[side] = pair.values[side] / 2.0 - medians[usize::from(pair.slots[side])] / 2.0;
        }
        let bound = find_bound(&residuals, side);
        for pair in &mut residuals {
            pair.values[side] = bound.map_or(0.0, |bound| pair.values[side] / bound);
        }
    }
    residuals
}

/// The median of `side` in each slot. Of an even count it is the point between the two middle values that is nearest to
/// the median of all slots, so that an outlier does not shift a slot of two values.
fn compute_slot_medians(pairs: &[Pair], side: usize) -> Vec<f64> {
    let mut slots = vec![Vec::new(); SLOTS];
    pairs.iter().for_each(|pair| slots[usize::from(pair.slots[side])].push(pair.values[side]));
    let overall_median = select_middle_values(&mut slots.concat()).0;
    let middle_values = slots.iter_mut().map(|values| select_middle_values(values));
    middle_values.map(|(lower, upper)| overall_median.clamp(lower, upper)).collect()
}

/// The lower and the upper median, or zeros if `values` is empty.
fn select_middle_values(values: &mut [f64]) -> (f64, f64) {
    let Some(last_index) = values.len().checked_sub(1) else { return (0.0, 0.0) };
    let mut select_value = |index: usize| *values.select_nth_unstable_by(index, f64::total_cmp).1;
    (select_value(last_index / 2), select_value(last_index.div_ceil(2)))
}

/// The largest absolute residual of `side` after those that may be outliers, or `None` if no other is nonzero.
/// A reading that fills several hours counts once.
fn find_bound(residuals: &[Pair], side: usize) -> Option<f64> {
    let readings = residuals.chunk_by(|a, b| side == 1 && a.y_hour == b.y_hour);
    let magnitudes = readings.map(|pairs| pairs.iter().map(|pair| pair.values[side].abs()).fold(0.0, f64::max));
    let mut magnitudes: Vec<f64> = magnitudes.filter(|&magnitude| magnitude > 0.0).collect();
    let outlier_count = MIN_OUTLIER_COUNT + magnitudes.len() / READINGS_PER_OUTLIER;
    let index = magnitudes.len().checked_sub(outlier_count + 1)?;
    Some(*magnitudes.select_nth_unstable_by(index, f64::total_cmp).1)
}
