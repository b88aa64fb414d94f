//! Values as their distance from the mean.

use crate::Mean;

pub(crate) struct Deviations {
    /// In units of the largest, so that no square overflows or vanishes. Not a number for an absent node.
    pub z: Vec<f64>,
    pub mean: f64,
    pub unit: f64,
    /// The sum of the squares of `z`.
    pub squares: f64,
    pub is_constant: bool,
}

impl Deviations {
    /// Of the `present` nodes, whose values are finite.
    pub(crate) fn of(values: &[f64], present: &[usize]) -> Self {
        let all: Mean = present.iter().map(|&node| values[node]).collect();
        let mean = all.get().unwrap_or(0.0);
        let unit = present.iter().map(|&node| (values[node] - mean).abs()).fold(f64::MIN_POSITIVE, f64::max);
        let mut z = vec![f64::NAN; values.len()];
        present.iter().for_each(|&node| z[node] = (values[node] - mean) / unit);
        let squares = present.iter().map(|&node| z[node] * z[node]).sum();
        Self { z, mean, unit, squares, is_constant: all.is_constant() }
    }
}
