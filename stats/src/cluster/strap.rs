//! One stream's labels: when to train, rebuild and fit again.

use serde::{Deserialize, Serialize};

use super::Settings;
use super::change::PageHinkley;
use super::model::Model;
use super::points::Points;
use super::reservoir::Reservoir;

/// The points between two looks for faded and crowded clusters.
const TIDY: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    /// None while training and for an outlier.
    pub cluster: Option<u32>,
    /// To the nearest exemplar, in standard deviations. Not a number while training.
    pub distance: f64,
    pub outlier: bool,
    /// An outlier, or a member of a cluster that was not there after training.
    pub novel: bool,
    /// A change of regime was detected at this point. The next T points report no other.
    pub change: bool,
    pub training: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Phase {
    Training,
    Steady,
    /// Gathers a sample, because clusters were born or have met.
    Revising,
    /// Gathers a sample of a new regime. The change test has nothing to compare with until then.
    Settling,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Strap {
    dimensions: usize,
    /// Time is counted in points.
    now: u64,
    phase: Phase,
    /// The points for the next fit: fewer than T, and none while steady.
    sample: Vec<f64>,
    model: Model,
    reservoir: Reservoir,
    /// Test whether points lie further from their exemplars than they did, or closer.
    further: PageHinkley,
    closer: PageHinkley,
    /// Ids below this come from training.
    trained: u32,
}

impl Strap {
    /// It needs at least one dimension.
    pub fn new(dimensions: usize) -> Self {
        Self {
            dimensions,
            now: 0,
            phase: Phase::Training,
            sample: Vec::new(),
            model: Model::default(),
            reservoir: Reservoir::default(),
            further: PageHinkley::default(),
            closer: PageHinkley::default(),
            trained: 0,
        }
    }

    /// The point is finite and in its own units. The settings are checked, and the same at every call.
    pub fn observe(&mut self, settings: &Settings, point: &[f64]) -> Label {
        debug_assert_eq!(point.len(), self.dimensions);
        self.now += 1;
        let label = if self.phase == Phase::Training {
            Label { cluster: None, distance: f64::NAN, outlier: false, novel: false, change: false, training: true }
        } else {
            self.label(settings, point)
        };
        if self.phase != Phase::Steady {
            self.sample.extend(point);
            if self.sample.len() >= settings.training * self.dimensions {
                self.fit(settings);
            }
        }
        label
    }

    /// About how many numbers it holds.
    pub fn weight(&self) -> usize {
        16 + self.sample.len() + self.model.weight() + self.reservoir.weight()
    }

    fn label(&mut self, settings: &Settings, point: &[f64]) -> Label {
        let placed = self.model.place(point, self.now);
        let outlier = placed.cluster.is_none();
        let is_full = outlier && self.reservoir.add(settings, point, self.now);
        let change = self.phase != Phase::Settling
            && (self.further.rises(placed.surprise) || self.closer.rises(closeness(placed.surprise)));
        if change {
            self.phase = Phase::Settling;
            self.sample.clear();
            self.reservoir.end_pause();
        }
        let mut is_outdated = false;
        if change || is_full {
            let outliers = self.reservoir.take(settings, self.dimensions, self.now);
            is_outdated = self.model.rebuild(settings, &outliers, self.now);
        }
        if self.now.is_multiple_of(TIDY) {
            self.model.fade(settings, self.now);
            is_outdated |= self.phase == Phase::Steady && self.model.is_crowded();
        }
        if is_outdated && self.phase == Phase::Steady {
            self.phase = Phase::Revising;
        }
        let novel = placed.cluster.is_none_or(|id| id >= self.trained);
        Label { cluster: placed.cluster, distance: placed.distance, outlier, novel, change, training: false }
    }

    fn fit(&mut self, settings: &Settings) {
        let sample = Points::new(self.dimensions, &std::mem::take(&mut self.sample));
        self.model.fit(settings, &sample, self.now);
        // The replay shows the tests what is usual, and brings drifting exemplars up to the present.
        let usual: Vec<f64> = sample.rows().map(|point| self.model.place(point, self.now).surprise).collect();
        self.further = PageHinkley::after(&usual);
        self.closer = PageHinkley::after(&Vec::from_iter(usual.into_iter().map(closeness)));
        self.reservoir.take(settings, self.dimensions, self.now);
        if self.phase == Phase::Training {
            self.trained = self.model.next_id;
        }
        self.phase = Phase::Steady;
    }
}

/// Surprise is a square, and mostly small. Its root leaves room to fall.
fn closeness(surprise: f64) -> f64 {
    1.0 - surprise.sqrt()
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use proptest::prelude::*;

    use super::super::points::scatter;
    use super::*;

    /// Roughly standard normal.
    fn noise(key: u64) -> f64 {
        (0..12).map(|part| scatter(12 * key + part)).sum::<f64>() - 6.0
    }

    fn labels<const N: usize>(settings: &Settings, count: u64, point: impl Fn(u64) -> [f64; N]) -> Vec<Label> {
        let mut strap = Strap::new(N);
        (0..count).map(|at| strap.observe(settings, &point(at))).collect()
    }

    fn changes(labels: &[Label]) -> Vec<usize> {
        (0..labels.len()).filter(|&at| labels[at].change).collect()
    }

    #[test]
    fn a_feature_that_was_constant_is_heard_when_it_moves() {
        let labels = labels(&Settings::default(), 5000, |at| [noise(at), 1e9 + f64::from(at >= 2000)]);
        assert!(labels[999].training && labels[999].distance.is_nan() && !labels[1000].training);
        assert!(labels[2000].outlier && labels[2000].distance.is_finite());
        assert_matches!(changes(&labels)[..], [2000..2020]);
        assert_eq!((labels[1999].cluster, labels[1999].novel), (Some(0), false));
        assert_eq!((labels[2100].cluster, labels[4999].cluster, labels[4999].novel), (Some(1), Some(1), true));
    }

    #[test]
    fn a_regime_that_returns_has_its_old_id_unless_it_faded() {
        for (fade, id) in [(10_000, 0), (2000, 2)] {
            let point = |at| [noise(at) + if (2000..5000).contains(&at) { 20.0 } else { 0.0 }];
            let labels = labels(&Settings { fade, ..Settings::default() }, 8000, point);
            assert_matches!(changes(&labels)[..], [2000..2020, 5000..5020]);
            assert_eq!(labels[7999].cluster, Some(id));
        }
    }

    #[test]
    fn more_noise_and_less_noise_are_changes() {
        for factor in [0.3, 3.0] {
            let labels = labels(&Settings::default(), 6000, |at| [noise(at) * if at < 3000 { 1.0 } else { factor }]);
            assert_matches!(changes(&labels)[..], [3000..3200], "{factor}");
        }
    }

    #[test]
    fn a_rare_group_gets_one_cluster_and_is_no_change() {
        let point = |at| [noise(at) + if at > 2000 && at % 70 == 0 { 50.0 } else { 0.0 }];
        let labels = labels(&Settings::default(), 30_000, point);
        assert!(changes(&labels).is_empty());
        assert!(labels[7000..].iter().step_by(70).all(|label| label.outlier || label.cluster == Some(1)));
        assert!(labels[7000..].iter().filter(|label| label.outlier).count() < 10);
    }

    #[test]
    fn a_glitch_in_training_hides_no_clusters() {
        let labels =
            labels(&Settings::default(), 1002, |at| [if at == 7 { 1e12 } else { noise(at) + (at % 2 * 20) as f64 }]);
        assert!(labels[1000].cluster.zip(labels[1001].cluster).is_some_and(|(a, b)| a != b));
    }

    #[test]
    fn a_given_radius_decides_who_is_an_outlier() {
        for radius in [0.7, 2.5] {
            let settings = Settings { radius: Some(radius), ..Settings::default() };
            let labels = labels(&settings, 5000, |at| [noise(2 * at), 100.0 * noise(2 * at + 1)]);
            assert!(labels[1000..].iter().all(|label| label.outlier == (label.distance > radius)));
            assert!(labels.iter().filter(|label| label.outlier).count() < 1000);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn any_stream_stays_small_and_resumes_from_a_checkpoint(
            runs in prop::collection::vec((prop::num::f64::NORMAL | prop::num::f64::ZERO, 0..3u8, 1..60usize), 1..40),
        ) {
            let settings = Settings { training: 20, reservoir: 10, radius: None, fade: 100 };
            let (mut strap, mut resumed) = (Strap::new(2), Strap::new(2));
            let bytes = |strap: &Strap| postcard::to_vec(strap).unwrap();
            for (level, jitter, length) in runs {
                resumed = postcard::from_bytes(&bytes(&resumed)).unwrap();
                for _ in 0..length {
                    let point = [level, f64::from(jitter) * noise(strap.now)];
                    let label = strap.observe(&settings, &point);
                    resumed.observe(&settings, &point);
                    prop_assert!(label.training || label.distance.is_finite());
                }
                prop_assert_eq!(bytes(&strap), bytes(&resumed));
                prop_assert!(strap.weight() < 600 && bytes(&strap).len() <= 8 * strap.weight());
            }
        }
    }
}
