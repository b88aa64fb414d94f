//! Local indicators of spatial association, with row-standardised weights and conditional permutations.

use serde::{Deserialize, Serialize};

use crate::deviations::Deviations;
use crate::permutation::{self, Tails};
use crate::weighted::{self, term};
use crate::{Weights, benjamini_hochberg};

pub const DEFAULT_PERMUTATIONS: u32 = 9_999;
pub const MAX_PERMUTATIONS: u32 = 999_999;
/// The false discovery rate at which a node counts as significant.
const LEVEL: f64 = 0.05;
/// Deviations are permuted as integers up to this size, which leaves room for 2²² neighbours.
const RESOLUTION: f64 = (1u64 << 40) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    Moran,
    Geary,
    /// Getis and Ord's Gi.
    G,
    /// Their Gi*, in which a node counts as its own neighbour, as strongly as its strongest.
    GStar,
    /// Moran's I of a node's value and its neighbours' other values.
    Bivariate,
}

impl Statistic {
    /// The one that was asked for, or the usual one, given whether there is a second variable.
    pub fn choose(asked: Option<Self>, has_second: bool) -> Result<Self, &'static str> {
        match (asked, has_second) {
            (None | Some(Self::Moran | Self::Bivariate), true) => Ok(Self::Bivariate),
            (Some(Self::Bivariate), false) => {
                Err("a bivariate statistic needs `against`, the column of the neighbours' values")
            }
            (Some(_), true) => Err("`against` applies only to Moran's I"),
            (asked, false) => Ok(asked.unwrap_or(Self::Moran)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub statistic: Statistic,
    pub permutations: u32,
    /// Whether p is that of the rarer tail alone.
    pub one_sided: bool,
    /// Whether the variance divides by n − 1, and not by n.
    pub sample_variance: bool,
    pub seed: u64,
}

/// A node's statistic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Local {
    /// The neighbours' mean deviation from the mean of all nodes.
    pub lag: f64,
    /// Not finite for G if the values that it is a share of sum to 0.
    pub statistic: f64,
    /// What to read it by: Geary's expected value, or G as a z-score.
    pub gauge: f64,
    pub p: f64,
    pub q: f64,
    /// Whether the node, then its neighbourhood, is above the mean: `HH`, `LH`, `LL` or `HL`.
    pub quadrant: &'static str,
}

impl Local {
    pub fn significant(&self) -> bool {
        self.q <= LEVEL
    }
}

/// Why a node has no statistic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    NoData,
    Isolated,
    /// The node's id is not in the weights.
    Unmatched,
    Constant,
    /// G needs values that are not negative.
    NotPositive,
}

impl Unknown {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoData => "no_data",
            Self::Isolated => "isolated",
            Self::Unmatched => "unmatched",
            Self::Constant => "constant",
            Self::NotPositive => "not_positive",
        }
    }
}

/// A node's neighbours that have a value, with weights as given.
#[derive(Clone, Copy, Default)]
struct Around {
    degree: u32,
    total: f64,
    squared_weights: f64,
    largest: f64,
    /// The weighted sum of their deviations.
    sum: f64,
}

/// The statistic of every node. `against` is what neighbours are read from: `values` again, unless
/// it is bivariate. A value that is not finite means that the node has no reading.
pub fn local(values: &[f64], against: &[f64], weights: &Weights, method: &Method) -> Vec<Result<Local, Unknown>> {
    let present: Vec<usize> =
        (0..values.len()).filter(|&node| values[node].is_finite() && against[node].is_finite()).collect();
    let x = Deviations::of(values, &present);
    let other = (method.statistic == Statistic::Bivariate).then(|| Deviations::of(against, &present));
    let y = other.as_ref().unwrap_or(&x);
    let around = |&node: &usize| {
        linked(weights, &y.z, node).fold(Around::default(), |so_far, (to, weight)| Around {
            degree: so_far.degree + 1,
            total: so_far.total + weight,
            squared_weights: so_far.squared_weights + weight * weight,
            largest: so_far.largest.max(weight),
            sum: so_far.sum + weight * y.z[to],
        })
    };
    let arounds: Vec<Around> = present.iter().map(around).collect();
    let mut results = vec![Err(Unknown::NoData); values.len()];
    for (&node, around) in present.iter().zip(&arounds) {
        results[node] = Err(if around.degree == 0 { Unknown::Isolated } else { Unknown::Constant });
    }
    if x.is_constant || y.is_constant {
        return results;
    }

    let (n, draws) = (present.len() as f64, f64::from(method.permutations + 1));
    let (tails, observed) = match method.statistic {
        Statistic::Geary => weighted_tails::<true>(&y.z, &present, &arounds, weights, method),
        _ if weights.are_equal() => (shared_tails(&y.z, &present, weights, method), Vec::new()),
        _ => weighted_tails::<false>(&y.z, &present, &arounds, weights, method),
    };
    let p = |((tails, around), &node): ((&Tails, &Around), &usize)| {
        // At the mean, I is zero under every permutation: all of them tie.
        let all_tie = matches!(method.statistic, Statistic::Moran | Statistic::Bivariate) && fixed(x.z[node]) == 0;
        let rarer = if all_tie { method.permutations } else { tails.above.min(tails.below) as u32 };
        (around.degree > 0).then(|| (if method.one_sided { 1.0 } else { 2.0 } * f64::from(rarer + 1) / draws).min(1.0))
    };
    let p: Vec<Option<f64>> = tails.iter().zip(&arounds).zip(&present).map(p).collect();
    let squares = if other.is_some() { (x.squares * y.squares).sqrt() } else { x.squares };
    let variance = squares / if method.sample_variance { n - 1.0 } else { n };
    for (at, (p, q)) in p.iter().zip(benjamini_hochberg(&p)).enumerate() {
        let (Some(p), Some(q), node, around) = (*p, q, present[at], arounds[at]) else { continue };
        let (z, lag) = (x.z[node], around.sum / around.total);
        let (statistic, gauge) = match method.statistic {
            Statistic::Moran | Statistic::Bivariate => (z / variance * lag + 0.0, f64::NAN),
            Statistic::Geary => (observed[at] / variance, (n * z * z + x.squares) / (n - 1.0) / variance),
            Statistic::G | Statistic::GStar => getis_ord(&x, z, n, around, method.statistic == Statistic::GStar),
        };
        let quadrant = [["LL", "LH"], ["HL", "HH"]][usize::from(z > 0.0)][usize::from(lag > 0.0)];
        results[node] = Ok(Local { lag: lag * y.unit, statistic, gauge, p, q, quadrant });
    }
    results
}

/// A node's neighbours that have a value, each with its weight.
pub(crate) fn linked<'a>(weights: &'a Weights, z: &'a [f64], node: usize) -> impl Iterator<Item = (usize, f64)> + 'a {
    weights.row(node).filter(|&(to, _)| !z[to].is_nan())
}

fn fixed(z: f64) -> i64 {
    (z * RESOLUTION + 0.5f64.copysign(z)) as i64
}

fn shared_tails(z: &[f64], present: &[usize], weights: &Weights, method: &Method) -> Vec<Tails> {
    let node = |&at: &usize| {
        let (degree, observed) =
            linked(weights, z, at).fold((0, 0), |(degree, sum), (to, _)| (degree + 1, sum + fixed(z[to])));
        permutation::Node { value: fixed(z[at]), degree, observed }
    };
    permutation::count_tails(&present.iter().map(node).collect::<Vec<_>>(), method.permutations, method.seed)
}

/// Also returns each node's observed sum.
fn weighted_tails<const SQUARED: bool>(
    z: &[f64],
    present: &[usize],
    arounds: &[Around],
    weights: &Weights,
    method: &Method,
) -> (Vec<Tails>, Vec<f64>) {
    let row = |(&at, around): (&usize, &Around)| {
        let total = around.total;
        linked(weights, z, at).map(move |(_, weight)| weight / total)
    };
    let shares: Vec<f64> = present.iter().zip(arounds).flat_map(row).collect();
    let mut rest = &shares[..];
    let node = |(&at, around): (&usize, &Around)| {
        let own = rest.split_off(..around.degree as usize).unwrap_or_default();
        let observed =
            linked(weights, z, at).zip(own).map(|((to, _), share)| share * term::<SQUARED>(z[at], z[to])).sum();
        weighted::Node { value: z[at], weights: own, observed }
    };
    let nodes: Vec<_> = present.iter().zip(arounds).map(node).collect();
    (
        weighted::count_tails::<SQUARED>(&nodes, method.permutations, method.seed),
        nodes.iter().map(|node| node.observed).collect(),
    )
}

/// The neighbourhood's share of all values, and its z-score (Ord and Getis, 1995), for a node with deviation `z`.
fn getis_ord(all: &Deviations, z: f64, n: f64, around: Around, star: bool) -> (f64, f64) {
    let own = if star { around.largest } else { 0.0 };
    let (total, squared_weights, sum) = (around.total + own, around.squared_weights + own * own, around.sum + own * z);
    // Without the star, the node is no part of the map that it is compared with.
    let (n, mean, squares) = if star { (n, 0.0, all.squares) } else { (n - 1.0, -z / (n - 1.0), all.squares - z * z) };
    let variance = (squares / n - mean * mean) * (n * squared_weights - total * total) / (n - 1.0);
    let score = if variance > 1e-14 * all.squares / n * squared_weights {
        (sum - total * mean) / variance.sqrt()
    } else {
        f64::NAN
    };
    let level = |deviation: f64| all.mean + all.unit * deviation;
    (level(sum / total) / level(mean) / n, score)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    fn method(statistic: Statistic, permutations: u32, seed: u64) -> Method {
        Method { statistic, permutations, one_sided: false, sample_variance: false, seed }
    }

    fn local_moran(values: &[f64], weights: &Weights, permutations: u32, seed: u64) -> Vec<Result<Local, Unknown>> {
        local(values, values, weights, &method(Statistic::Moran, permutations, seed))
    }

    fn grid(side: u32) -> Weights {
        let across = (0..side * side).filter(|node| node % side > 0).map(|node| (node, node - 1));
        let down = (side..side * side).map(|node| (node, node - side));
        Weights::new((side * side) as usize, across.chain(down).flat_map(|(a, b)| [(a, b), (b, a)]).collect())
    }

    #[test]
    fn equals_the_worked_example() {
        let (mean, m2) = (-0.014266266590053426, 1.005881796332947);
        let mut values = vec![
            -0.5373494464575331,
            1.143572306582178,
            -0.7293499055446114,
            -0.055567582400571164,
            0.27619204641674594,
        ];
        // Two more nodes bring the seven to the example's mean and variance.
        let centre = -values.iter().map(|v| v - mean).sum::<f64>() / 2.0;
        let squares = 7.0 * m2 - values.iter().map(|v: &f64| (v - mean).powi(2)).sum::<f64>();
        let spread = (squares / 2.0 - centre * centre).sqrt();
        values.extend([mean + centre + spread, mean + centre - spread]);
        let weights = Weights::new(7, (1..5).map(|to| (0, to)).collect());
        let local = local_moran(&values, &weights, 99, 0)[0].unwrap();
        assert!((local.statistic - -0.0899527893316361).abs() < 1e-14, "{local:?}");
        assert_eq!(local.quadrant, "LH");
    }

    #[test]
    fn equal_values_are_constant() {
        assert_eq!(local_moran(&[0.6; 16], &grid(4), 99, 0), [Err(Unknown::Constant); 16]);
    }

    #[test]
    fn one_spike() {
        let mut values = [0.6; 16];
        values[1] = 3.6;
        let results = local_moran(&values, &grid(4), 9_999, 0);
        for (node, i) in [(1, -1.0), (0, -7.0 / 15.0), (15, 1.0 / 15.0), (10, 1.0 / 15.0)] {
            assert!((results[node].unwrap().statistic - i).abs() < 1e-14, "{node}");
        }
        // The spike sees the same neighbours under every permutation; a corner draws it 2 times in 15.
        assert_eq!(results[1].unwrap().p, 1.0);
        assert!((results[0].unwrap().p - 4.0 / 15.0).abs() < 0.03);
    }

    #[test]
    fn missing_nodes_are_left_out_of_mean_and_lag() {
        let weights = Weights::new(5, vec![(0, 1), (0, 2), (3, 1)]);
        let results = local_moran(&[1.0, f64::NAN, 3.0, 8.0, 4.0], &weights, 99, 0);
        assert!((results[0].unwrap().lag - -1.0).abs() < 1e-15);
        assert!((results[0].unwrap().statistic - 3.0 / 6.5).abs() < 1e-15);
        assert_eq!([results[1], results[3]], [Err(Unknown::NoData), Err(Unknown::Isolated)]);
    }

    #[test]
    fn on_noise_a_twentieth_of_each_statistics_p_values_are_below_a_twentieth() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(5);
        let [values, other] = [(); 2].map(|()| (0..10_000).map(|_| random.random()).collect::<Vec<f64>>());
        let unequal =
            Weights::weighted(10_000, grid(100).iter().map(|(from, to, _)| (from, to, random.random())).collect());
        for statistic in [Statistic::Moran, Statistic::Geary, Statistic::G, Statistic::GStar, Statistic::Bivariate] {
            for weights in [&grid(100), &unequal] {
                let against = if statistic == Statistic::Bivariate { &other } else { &values };
                let results = local(&values, against, weights, &method(statistic, 9_999, 1));
                let low = results.iter().flatten().filter(|local| local.p < 0.05).count();
                assert!((400..600).contains(&low), "{statistic:?} {low}");
                assert!(!results.iter().flatten().any(Local::significant));
            }
        }
    }

    #[test]
    fn each_statistic_by_hand() {
        let (values, other) = ([1.0, 2.0, 3.0, 6.0], [0.0, 4.0, 0.0, 0.0]);
        let weights = Weights::weighted(4, vec![(0, 1, 3.0), (0, 3, 1.0)]);
        for (statistic, expected) in [
            (Statistic::Moran, 0.0),
            (Statistic::Geary, (0.75 * 1.0 + 0.25 * 25.0) / 3.5),
            (Statistic::G, 3.0 / 11.0),
            (Statistic::GStar, 15.0 / 7.0 / 12.0),
            (Statistic::Bivariate, -2.0 * 2.0 / (3.5f64 * 3.0).sqrt()),
        ] {
            let against = if statistic == Statistic::Bivariate { &other } else { &values };
            let found = local(&values, against, &weights, &method(statistic, 99, 0))[0].unwrap().statistic;
            assert!((found - expected).abs() < 1e-14, "{statistic:?} {found}");
        }
    }
}
