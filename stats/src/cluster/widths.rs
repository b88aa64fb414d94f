//! How wide a stream is, and how wide a cluster in it.

use super::points::{Points, square};

/// No cluster is narrower than this many standard deviations of the stream, though its members be equal.
pub(super) const NARROWEST: f64 = 0.01;
/// A learned radius lies this far beyond the usual member. About one normal point in 10,000 is further out.
const TAIL: f64 = 2.9;

/// For each feature, one over its standard deviation. A constant one gets a tiny unit, so any real move is far.
pub(super) fn scale_of(sample: &Points) -> Vec<f64> {
    let mean = sample.mean();
    let unit = |deviation: f64, mean: f64| if deviation > 0.0 { deviation } else { 1e-12 * (mean.abs() + 1e3) };
    sample.deviations(&mean).into_iter().zip(mean).map(|(deviation, mean)| 1.0 / unit(deviation, mean)).collect()
}

/// For each feature, one over the radius of a cluster of these members.
pub(super) fn learn_tightness(members: &Points, mean: &[f64], scale: &[f64]) -> Vec<f64> {
    let (count, deviations) = (members.len() as f64, members.deviations(mean));
    let own: Vec<f64> = deviations.iter().zip(scale).map(|(it, scale)| 1.0 / it.max(NARROWEST / scale)).collect();
    let varying = deviations.iter().filter(|&&it| it > 0.0).count().max(1) as f64;
    let scaled = members.scaled(mean, &own);
    let squared: Vec<f64> = scaled.rows().map(|row| row.iter().map(|&x| square(x)).sum()).collect();
    let usual = squared.iter().sum::<f64>() / count;
    // Features that move together, or have heavy tails, spread the distances more than independent normal ones.
    let excess = squared.iter().map(|it| square(it - usual)).sum::<f64>() / (2.0 * varying * count);
    // Few members give an unsure mean and width.
    let radius = (varying.sqrt() + TAIL * excess.clamp(1.0, varying.max(4.0)).sqrt()) * (1.0 + 4.0 / count);
    own.iter().map(|own| own / radius).collect()
}

/// Leaves out points far beyond the middle 99% of a feature: one glitch would flatten its standardised values.
pub(super) fn without_spikes(sample: &Points) -> Points {
    let mut rows: Vec<usize> = (0..sample.len()).collect();
    for feature in 0..sample.dimensions {
        let mut values: Vec<f64> = rows.iter().map(|&row| sample.row(row)[feature]).collect();
        let (edge, last) = (values.len().div_ceil(200).min(values.len() / 2), values.len() - 1);
        let [low, high] = [edge, last - edge].map(|at| *values.select_nth_unstable_by(at, f64::total_cmp).1);
        let slack = 3.0 * (high - low);
        if slack > 0.0 {
            rows.retain(|&row| (low - slack..=high + slack).contains(&sample.row(row)[feature]));
        }
    }
    sample.select(&rows)
}
