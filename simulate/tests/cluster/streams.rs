//! Streams whose true labels are known, and their live labels under the default settings.

use weir_simulate::{Arrivals, Change, Component, Sample, Shape, Signal, Wave};
use weir_stats::cluster::{Label, Settings, Strap};

pub(crate) const SECOND: i64 = 1_000_000;

/// The samples after training, each with its label.
pub(crate) fn label(samples: Vec<Sample>) -> Vec<(Sample, Label)> {
    let (settings, mut strap) = (Settings::default(), Strap::new(samples[0].values.len()));
    let labels: Vec<Label> = samples.iter().map(|sample| strap.observe(&settings, &sample.values)).collect();
    samples.into_iter().zip(labels).filter(|(_, label)| !label.training).collect()
}

pub(crate) fn draw(shape: &Shape, changes: &[Change], arrivals: Arrivals, seconds: i64, seed: u64) -> Vec<Sample> {
    Signal::new(shape, changes, arrivals, 0, seed).unwrap().samples(0..seconds * SECOND).collect()
}

/// 30,000 points or so. The last component appears after a third, and the first disappears after two thirds.
/// Each drifts `travel` deviations its own way, and no two centres come within `gap`. Features differ in scale.
pub(crate) fn drifting_mixture(dimensions: usize, count: usize, gap: f64, travel: f64, seed: u64) -> Vec<Sample> {
    let uniform = Signal::new(&Shape::Uniform { low: -1.0, high: 1.0 }, &[], Arrivals::Regular(1.0), 0, !seed).unwrap();
    let mut numbers = uniform.samples(0..i64::MAX).map(|sample| sample.values[0]);
    let mut vector = |size: f64| -> Vec<f64> { numbers.by_ref().take(dimensions).map(|x| x * size).collect() };
    let length = |vector: &[f64]| vector.iter().map(|x| x * x).sum::<f64>().sqrt();
    let (mut paths, mut room): (Vec<(Vec<f64>, Vec<f64>)>, _) = (Vec::new(), gap / 2.0);
    while paths.len() < count {
        let (start, way) = (vector(room), vector(1.0));
        let way: Vec<f64> = way.iter().map(|x| x * travel / length(&way)).collect();
        let is_clear = |(other, its_way): &(Vec<f64>, Vec<f64>)| {
            let apart = |part: f64, at: usize| start[at] - other[at] + part * (way[at] - its_way[at]);
            (0..=30).all(|step| length(&Vec::from_iter((0..dimensions).map(|at| apart(step as f64 / 30.0, at)))) >= gap)
        };
        if paths.iter().all(is_clear) {
            paths.push((start, way));
        }
        room *= 1.02;
    }
    let units: Vec<f64> = vector(3.0).iter().map(|power| 10f64.powi(power.round() as i32)).collect();
    let scaled = |vector: &[f64], by: f64| vector.iter().zip(&units).map(|(x, unit)| x * unit * by).collect::<Vec<_>>();
    let component = |(start, way): &(Vec<f64>, Vec<f64>)| {
        let (widths, correlation) = (vector(0.25), 0.3 + vector(0.3)[0]);
        let widths = scaled(&Vec::from_iter(widths.iter().map(|width| 0.85 + width)), 1.0);
        let entry = |a: usize, b: usize| widths[a] * widths[b] * correlation.powi(a.abs_diff(b) as i32);
        Component {
            weight: 1.0 + vector(0.5)[0],
            mean: scaled(start, 1.0).iter().map(|x| x + 1e9).collect(),
            covariance: (0..dimensions).map(|a| (0..dimensions).map(|b| entry(a, b)).collect()).collect(),
            drift: scaled(way, 1.0 / 3000.0),
        }
    };
    let all: Vec<Component> = paths.iter().map(component).collect();
    let without = |absent: usize| {
        let mut components = all.clone();
        components.iter_mut().skip(absent).take(1).for_each(|component| component.weight = 0.0);
        Shape::Mixture { components }
    };
    let changes = [Change { at: 1000.0, shape: without(count) }, Change { at: 2000.0, shape: without(0) }];
    draw(&without(count - 1), &changes, Arrivals::Poisson(10.0), 3000, seed)
}

/// A sine of period 60 s and 5% noise that becomes `next` at `at`, and runs 600 s more. Its features are the mean
/// and the slope of the last five seconds, and its component is that of the window's middle.
pub(crate) fn sine(rate: usize, at: f64, next: Wave, seed: u64) -> Vec<Sample> {
    let changes = [Change { at, shape: Shape::Sine(next) }];
    let raw = draw(&Shape::Sine(Wave::default()), &changes, Arrivals::Regular(rate as f64), at as i64 + 600, seed);
    let features = |window: &[Sample]| {
        let (middle, values) = (window.len() / 2, window.iter().map(|sample| sample.values[0]));
        let slope = values.clone().zip(0..).map(|(value, at)| value * (at as f64 - (window.len() - 1) as f64 / 2.0));
        let values = vec![values.sum::<f64>() / window.len() as f64, slope.sum()];
        Sample { values, component: window[middle].component, ..window[window.len() - 1].clone() }
    };
    raw.windows(5 * rate).map(features).collect()
}
