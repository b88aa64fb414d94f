//! Three batch methods on stored points, each scored against the live labels.
//!
//! linfa is seeded, but picks its matrix kernels by processor: its last bits may differ between machines.

use linfa::DatasetBase;
use linfa::traits::{Fit, Predict};
use linfa_clustering::{GaussianMixtureModel, KMeans};
use ndarray::{Array1, Array2};

use super::agreement::noticeable;
use super::points::{Points, spread};
use super::{Affinity, adjusted_rand, purity};

const MOST_CLUSTERS: usize = 64;
/// The share of the labelled points from which a live cluster counts towards k.
const NOTICEABLE: f64 = 0.01;
/// The most points that a model is fitted to. It then labels all of them.
const LINFA_SAMPLE: usize = 10_000;
const AFFINITY_SAMPLE: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub method: &'static str,
    pub clusters: usize,
    /// One for each point, or none if the method failed.
    pub labels: Vec<u32>,
    /// Row numbers, by label. Only affinity propagation has them.
    pub exemplars: Vec<usize>,
    /// Over the points that have a live label.
    pub adjusted_rand: Option<f64>,
    /// The share of those points that have the commonest live label of their batch cluster.
    pub purity: Option<f64>,
    pub problem: Option<String>,
}

/// `clusters` is k for k-means and the mixture. It is lowered to the number of different points.
pub fn compare(
    points: &[f64],
    dimensions: usize,
    live: &[Option<i64>],
    clusters: Option<usize>,
) -> Result<Vec<Outcome>, String> {
    if dimensions == 0 || points.len() != live.len() * dimensions {
        return Err("every point needs the same features, and at least one".into());
    }
    if !points.iter().all(|value| value.is_finite()) {
        return Err("features must be finite numbers".into());
    }
    if clusters.is_some_and(|clusters| !(1..=MOST_CLUSTERS).contains(&clusters)) {
        return Err(format!("`clusters` must be from 1 to {MOST_CLUSTERS}"));
    }
    let known: Vec<i64> = live.iter().flatten().copied().collect();
    let outcomes = if live.is_empty() {
        std::array::from_fn(|_| failed("there are no points".into()))
    } else {
        let points = Points::new(dimensions, points).standardised();
        let rows = spread(points.len(), LINFA_SAMPLE);
        let sample = DatasetBase::from(matrix(&points.select(&rows)));
        let k = clusters.unwrap_or_else(|| noticeable(&known, NOTICEABLE).clamp(1, MOST_CLUSTERS));
        let (k, all) = (k.min(points.distinct(rows).0.len()), matrix(&points));
        let mixture = GaussianMixtureModel::params(k).max_n_iterations(200);
        [
            labelled(KMeans::params(k).fit(&sample).map(|model| model.predict(&all))),
            labelled(mixture.fit(&sample).map(|model| model.predict(&all))),
            affinity(&points),
        ]
    };
    let score = |(outcome, method): (Outcome, &'static str)| {
        let own: Vec<u32> = outcome.labels.iter().zip(live).filter_map(|(&own, live)| live.and(Some(own))).collect();
        let known = &known[..own.len()];
        let clusters = noticeable(&outcome.labels, 0.0);
        Outcome { method, clusters, adjusted_rand: adjusted_rand(&own, known), purity: purity(&own, known), ..outcome }
    };
    Ok(outcomes.into_iter().zip(["k_means", "gaussian_mixture", "affinity_propagation"]).map(score).collect())
}

fn matrix(points: &Points) -> Array2<f64> {
    Array2::from_shape_fn((points.len(), points.dimensions), |(row, feature)| points.row(row)[feature])
}

fn failed(problem: String) -> Outcome {
    Outcome { problem: Some(problem), ..Outcome::default() }
}

fn labelled(labels: Result<Array1<usize>, impl ToString>) -> Outcome {
    match labels {
        Ok(labels) => Outcome { labels: labels.iter().map(|&label| label as u32).collect(), ..Outcome::default() },
        Err(error) => failed(error.to_string()),
    }
}

fn affinity(points: &Points) -> Outcome {
    let rows = spread(points.len(), AFFINITY_SAMPLE);
    // Copies of a point compete to be its exemplar and never settle, so they run as one heavier point.
    let (rows, weights) = points.distinct(rows);
    let run = |affinity: Affinity| affinity.run(&points.select(&rows).values, points.dimensions, Some(&weights));
    let mut found = run(Affinity::default());
    if !found.converged {
        found = run(Affinity { damping: 0.9, iterations: 400, ..Affinity::default() });
    }
    if !found.converged {
        return failed("affinity propagation did not converge".into());
    }
    let exemplars: Vec<usize> = found.rows.iter().map(|&at| rows[at]).collect();
    let centres = points.select(&exemplars);
    Outcome { labels: points.rows().map(|row| centres.nearest(row) as u32).collect(), exemplars, ..Outcome::default() }
}

#[cfg(test)]
mod tests {
    use super::super::points::scatter;
    use super::*;

    #[test]
    fn every_method_keeps_distant_groups_apart() {
        let value = |at: u64| 1e9 + ((at / 2 % 3) as f64 * 10.0 + scatter(at)) * [1e-3, 1e3][at as usize % 2];
        let points: Vec<f64> = (0..600).map(value).collect();
        // A live cluster of one point does not raise k.
        let live: Vec<_> = (0..300).map(|row| (row >= 30).then_some(if row == 99 { 7 } else { row % 3 })).collect();
        for outcome in compare(&points, 2, &live, None).unwrap() {
            assert_eq!((outcome.clusters, outcome.labels.len(), &outcome.problem), (3, 300, &None));
            assert!(outcome.adjusted_rand > Some(0.99) && outcome.purity > Some(0.99), "{outcome:?}");
            assert!(outcome.exemplars.iter().zip(0..).all(|(&row, label)| outcome.labels[row] == label));
        }
    }

    #[test]
    fn few_or_equal_points_have_an_answer() {
        let two_values: Vec<f64> = (0..3000).map(|at| f64::from(at % 2)).collect();
        for points in [&[][..], &[4.0], &[4.0, 5.0], &[4.0; 50], &[f64::MAX, f64::MIN, 0.0], &two_values] {
            for outcome in compare(points, 1, &vec![None; points.len()], Some(5)).unwrap() {
                assert_eq!((outcome.labels.len(), outcome.problem.is_some()), (points.len(), points.is_empty()));
                assert_eq!(outcome.adjusted_rand, None);
            }
        }
        assert!(compare(&[f64::NAN], 1, &[None], None).is_err());
        assert!(compare(&[1.0], 1, &[None], Some(0)).is_err());
        assert!(compare(&[1.0], 2, &[None], None).is_err());
    }
}
