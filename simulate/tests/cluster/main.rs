//! Live labels, with the default settings, against the generators' truth.

mod streams;

use std::collections::BTreeSet;

use streams::{SECOND, draw, drifting_mixture, label, sine};
use weir_simulate::{Arrivals, Component, Sample, Shape, Wave};
use weir_stats::cluster::{Label, adjusted_rand, purity};

/// The live labels, where outliers have one of their own, and the true ones.
fn columns(labelled: &[(Sample, Label)]) -> (Vec<Option<u32>>, Vec<usize>) {
    labelled.iter().map(|(sample, label)| (label.cluster, sample.component)).unzip()
}

#[test]
fn a_drifting_mixture_keeps_its_clusters_and_their_ids() {
    for (seed, (dimensions, count)) in (0..).zip([(1, 3), (2, 2), (2, 5), (2, 9), (3, 4), (5, 7), (8, 3), (8, 12)]) {
        // One index over the whole stream falls if an id changes.
        let (live, truth) = columns(&label(drifting_mixture(dimensions, count, 6.0, 15.0, seed)));
        let index = adjusted_rand(&live, &truth).unwrap();
        assert!(index >= 0.9, "{dimensions} dimensions, {count} components: {index}");
    }
}

#[test]
fn a_feature_of_pure_noise_hides_no_clusters() {
    let covariance = vec![vec![1.0, 0.0], vec![0.0, 1.0]];
    let at = |x| Component { weight: 1.0, mean: vec![x, 0.0], covariance: covariance.clone(), drift: Vec::new() };
    let row = Shape::Mixture { components: [0.0, 8.0, 16.0].map(at).into() };
    for seed in 0..10 {
        let (live, truth) = columns(&label(draw(&row, &[], Arrivals::Regular(10.0), 300, seed)));
        assert!(adjusted_rand(&live, &truth) >= Some(0.9), "seed {seed}");
    }
}

#[test]
fn a_sine_has_its_states_apart_and_its_changes_flagged() {
    let changes = [(30.0, 1.0), (120.0, 1.0), (60.0, 0.5), (60.0, 2.0)];
    let cases = [1, 3, 10].into_iter().flat_map(|rate| changes.map(|change| (rate, change)));
    for (seed, case @ (rate, (period, amplitude))) in (0..).zip(cases) {
        let at = 10_000 / rate as i64 + seed;
        let labelled = label(sine(rate, at as f64, Wave { period, amplitude, ..Wave::default() }, seed as u64));
        let (live, truth) = columns(&labelled[..labelled.partition_point(|(sample, _)| sample.regime == 0)]);
        assert!(purity(&live, &truth) > Some(0.83), "{case:?}: {:?}", purity(&live, &truth));
        assert!(BTreeSet::from_iter(live.iter().flatten()).len() <= 16, "{case:?}");
        let seen: BTreeSet<(u32, usize)> =
            live.iter().zip(truth).filter_map(|(id, state)| Some(((*id)?, state))).collect();
        assert!(seen.iter().all(|&(id, state)| !seen.contains(&(id, state + 2))), "{case:?} mixes opposite states");
        let first = labelled.iter().find(|(_, label)| label.change).map(|(sample, _)| sample.time / SECOND - at);
        std::assert_matches!(first, Some(0..120), "{case:?}");
    }
}

#[test]
fn steady_noise_has_no_changes_and_few_outliers() {
    let covariance = vec![vec![1.0, 0.95], vec![0.95, 1.0]];
    for shape in [
        Shape::Normal { mean: 3.0, deviation: 1e-3 },
        Shape::Uniform { low: -1e6, high: 1e6 },
        Shape::MultivariateNormal { mean: vec![0.0, 0.0], covariance },
    ] {
        let labelled = label(draw(&shape, &[], Arrivals::Poisson(10.0), 5000, 1));
        assert!(!labelled.iter().any(|(_, label)| label.change), "{shape:?}");
        assert!(labelled.iter().filter(|(_, label)| label.outlier).count() < 50, "{shape:?}");
    }
}
