//! Moran's I, Geary's C and Getis and Ord's G of a whole map, each with its exact mean and variance
//! over all arrangements of the values (Cliff and Ord's randomisation).

use crate::Weights;
use crate::deviations::Deviations;
use crate::lisa::{Unknown, linked};

pub const NAMES: [&str; 3] = ["g", "geary", "moran"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Global {
    pub value: f64,
    pub expected: f64,
    /// Not a number with fewer than four nodes, or if every arrangement gives the same value.
    pub z: f64,
}

impl Global {
    fn new(value: f64, expected: f64, second_moment: f64) -> Self {
        let variance =
            Some(second_moment - expected * expected).filter(|it| it.is_finite() && *it > 1e-13 * second_moment);
        Self { value, expected, z: variance.map_or(f64::NAN, |variance| (value - expected) / variance.sqrt()) }
    }

    /// By the normal approximation.
    pub fn p(&self, one_sided: bool) -> f64 {
        libm::erfc(self.z.abs() / std::f64::consts::SQRT_2) / if one_sided { 2.0 } else { 1.0 }
    }
}

/// Sums over the links between nodes that have a value.
#[derive(Default)]
struct Links {
    s0: f64,
    s1: f64,
    /// Each node's weights, out and in.
    degrees: Vec<f64>,
}

impl Links {
    fn add(&mut self, from: usize, to: usize, weight: f64, back: f64) {
        self.s0 += weight;
        self.s1 += weight * (weight + back);
        self.degrees[from] += weight;
        self.degrees[to] += weight;
    }

    fn sums(&self) -> (f64, f64, f64) {
        (self.s0 * self.s0, self.s1, self.degrees.iter().map(|degree| degree * degree).sum())
    }
}

/// The statistics in the order of [`NAMES`]. I and C take row-standardised weights, and G the weights as given.
pub fn global(values: &[f64], weights: &Weights) -> [Result<Global, Unknown>; 3] {
    let present: Vec<usize> = (0..values.len()).filter(|&node| values[node].is_finite()).collect();
    let Deviations { z, squares, is_constant, .. } = Deviations::of(values, &present);
    let row = |node: usize| linked(weights, &z, node);
    let (mut totals, largest) = (vec![0.0; values.len()], present.iter().map(|&node| values[node]).fold(0.0, f64::max));
    present.iter().for_each(|&node| totals[node] = row(node).map(|(_, weight)| weight).sum());
    let [mut shared, mut given] = [(); 2].map(|()| Links { degrees: vec![0.0; values.len()], ..Links::default() });
    let (mut products, mut differences, mut raw_products) = (0.0, 0.0, 0.0);
    for (from, (to, weight)) in present.iter().flat_map(|&from| row(from).map(move |link| (from, link))) {
        let (back, share) = (weights.weight(to, from), weight / totals[from]);
        shared.add(from, to, share, if back > 0.0 { back / totals[to] } else { 0.0 });
        given.add(from, to, weight, back);
        products += share * z[from] * z[to];
        differences += share * (z[from] - z[to]) * (z[from] - z[to]);
        raw_products += weight * (values[from] / largest) * (values[to] / largest);
    }
    match () {
        () if present.is_empty() => return [Err(Unknown::NoData); 3],
        () if shared.s0 == 0.0 => return [Err(Unknown::Isolated); 3],
        () if is_constant => return [Err(Unknown::Constant); 3],
        () => {}
    }
    let n = present.len() as f64;
    let kurtosis =
        n * present.iter().map(|&node| (z[node] * z[node]) * (z[node] * z[node])).sum::<f64>() / (squares * squares);
    let (nn, falling) = (n * n, (n - 1.0) * (n - 2.0) * (n - 3.0));

    let (s00, s1, s2) = shared.sums();
    let plain = n * ((nn - 3.0 * n + 3.0) * s1 - n * s2 + 3.0 * s00);
    let peaked = kurtosis * ((nn - n) * s1 - 2.0 * n * s2 + 6.0 * s00);
    let moran = Global::new(n / shared.s0 * products / squares, -1.0 / (n - 1.0), (plain - peaked) / (falling * s00));

    let variance = ((n - 1.0) * s1 * (nn - 3.0 * n + 3.0 - (n - 1.0) * kurtosis)
        - (n - 1.0) * s2 * (nn + 3.0 * n - 6.0 - (nn - n + 2.0) * kurtosis) / 4.0
        + s00 * (nn - 3.0 - (n - 1.0) * (n - 1.0) * kurtosis))
        / (n * (n - 2.0) * (n - 3.0) * s00);
    let geary = Global::new((n - 1.0) * differences / (2.0 * shared.s0 * squares), 1.0, variance + 1.0);

    let mut moments = [0.0; 4];
    for x in present.iter().map(|&node| values[node] / largest) {
        moments.iter_mut().zip([x, x * x, x * x * x, x * x * x * x]).for_each(|(sum, power)| *sum += power);
    }
    let ([m1, m2, m3, m4], (s00, s1, s2)) = (moments, given.sums());
    let second = ((nn - 3.0 * n + 3.0) * s1 - n * s2 + 3.0 * s00) * m2 * m2
        - ((nn - n) * s1 - 2.0 * n * s2 + 6.0 * s00) * m4
        - (2.0 * n * s1 - (n + 3.0) * s2 + 6.0 * s00) * m1 * m1 * m2
        + (4.0 * (n - 1.0) * s1 - 2.0 * (n + 1.0) * s2 + 8.0 * s00) * m1 * m3
        + (s1 - s2 + s00) * m1 * m1 * m1 * m1;
    let pairs = m1 * m1 - m2;
    let g = Global::new(raw_products / pairs, given.s0 / (nn - n), second / (pairs * pairs * n * falling));
    let is_defined = pairs > 0.0 && present.iter().all(|&node| values[node] >= 0.0);
    [is_defined.then_some(g).ok_or(Unknown::NotPositive), Ok(geary), Ok(moran)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrangements(values: &mut Vec<f64>, from: usize, all: &mut Vec<Vec<f64>>) {
        all.extend((from == values.len()).then(|| values.clone()));
        for at in from..values.len() {
            values.swap(from, at);
            arrangements(values, from + 1, all);
            values.swap(from, at);
        }
    }

    #[test]
    fn z_has_mean_0_and_variance_1_over_all_arrangements() {
        // Directed, unequal, and with an island.
        let weights =
            Weights::weighted(6, vec![(0, 1, 2.0), (1, 0, 1.0), (1, 2, 3.0), (2, 3, 1.0), (3, 0, 0.5), (4, 3, 1.0)]);
        let mut all = Vec::new();
        arrangements(&mut vec![1.0, 2.0, 2.0, 5.0, 0.0, 11.0], 0, &mut all);
        for (statistic, name) in NAMES.iter().enumerate() {
            let z: Vec<f64> = all.iter().map(|values| global(values, &weights)[statistic].unwrap().z).collect();
            let (mean, square) = (z.iter().sum::<f64>() / 720.0, z.iter().map(|z| z * z).sum::<f64>() / 720.0);
            assert!(mean.abs() < 1e-12 && (square - 1.0).abs() < 1e-12, "{name} {mean} {square}");
        }
    }

    #[test]
    fn what_cannot_be_computed_says_why() {
        let weights = Weights::new(3, vec![(0, 1), (1, 0), (1, 2), (2, 1)]);
        assert_eq!(global(&[0.6; 3], &weights)[2], Err(Unknown::Constant));
        assert_eq!(global(&[1.0, f64::NAN, 2.0], &weights)[2], Err(Unknown::Isolated));
        let [g, _, moran] = global(&[-1.0, 0.0, 1.0], &weights);
        assert!(g == Err(Unknown::NotPositive) && moran.unwrap().value == 0.0 && moran.unwrap().z.is_nan());
    }
}
