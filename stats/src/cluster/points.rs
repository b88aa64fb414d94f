//! Points in a flat slice, and their moments.

/// Sums of squares of such values stay finite.
const LARGEST: f64 = 1e100;

#[derive(Clone)]
pub(super) struct Points {
    pub dimensions: usize,
    pub values: Vec<f64>,
}

impl Points {
    pub(super) fn new(dimensions: usize, values: &[f64]) -> Self {
        Self { dimensions, values: values.iter().map(|value| value.clamp(-LARGEST, LARGEST)).collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.values.len() / self.dimensions
    }

    pub(super) fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.dimensions..][..self.dimensions]
    }

    pub(super) fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.dimensions)
    }

    pub(super) fn select(&self, rows: &[usize]) -> Self {
        Self { dimensions: self.dimensions, values: rows.iter().flat_map(|&row| self.row(row)).copied().collect() }
    }

    /// Summed from the first point, so that a large offset costs no digits.
    pub(super) fn mean(&self) -> Vec<f64> {
        let mean = |(feature, first): (usize, &f64)| {
            first + self.rows().map(|row| row[feature] - first).sum::<f64>() / self.len() as f64
        };
        self.row(0).iter().enumerate().map(mean).collect()
    }

    /// The standard deviation of each feature: zero if it varies by no more than rounding does.
    pub(super) fn deviations(&self, mean: &[f64]) -> Vec<f64> {
        let deviation = |(feature, mean): (usize, &f64)| {
            let squares: f64 = self.rows().map(|row| square(row[feature] - mean)).sum();
            let deviation = (squares / self.len() as f64).sqrt();
            if deviation > (1e-14 * mean.abs()).max(1e-40) { deviation } else { 0.0 }
        };
        mean.iter().enumerate().map(deviation).collect()
    }

    /// A constant feature becomes zero.
    pub(super) fn standardised(&self) -> Self {
        let mean = self.mean();
        let scale: Vec<f64> = self.deviations(&mean).iter().map(|&it| if it > 0.0 { 1.0 / it } else { 0.0 }).collect();
        self.scaled(&mean, &scale)
    }

    pub(super) fn scaled(&self, origin: &[f64], scale: &[f64]) -> Self {
        let mut scaled = self.clone();
        for row in scaled.values.chunks_exact_mut(self.dimensions) {
            row.iter_mut().zip(origin).zip(scale).for_each(|((x, origin), scale)| *x = (*x - origin) * scale);
        }
        scaled
    }

    /// The first of the nearest rows.
    pub(super) fn nearest(&self, point: &[f64]) -> usize {
        let mut best = (0, f64::INFINITY);
        for (at, row) in self.rows().enumerate() {
            let distance = squared_distance(row, point);
            if distance < best.1 {
                best = (at, distance);
            }
        }
        best.0
    }

    /// One row for each different point, in order, and how often that point occurs.
    pub(super) fn distinct(&self, mut rows: Vec<usize>) -> (Vec<usize>, Vec<f64>) {
        rows.sort_by(|&a, &b| self.row(a).partial_cmp(self.row(b)).unwrap_or(std::cmp::Ordering::Equal));
        let runs = rows.chunk_by(|&a, &b| self.row(a) == self.row(b));
        let mut runs: Vec<(usize, f64)> = runs.map(|run| (run[0], run.len() as f64)).collect();
        runs.sort_by_key(|run| run.0);
        runs.into_iter().unzip()
    }
}

/// One row from each of at most `most` equal stretches. Its place in the stretch varies, or a cycle could hide.
pub(super) fn spread(rows: usize, most: usize) -> Vec<usize> {
    let count = rows.min(most);
    let pick = |at: usize| {
        let (start, end) = (at * rows / count, (at + 1) * rows / count);
        start + (scatter(at as u64) * (end - start) as f64) as usize
    };
    (0..count).map(pick).collect()
}

/// A fixed number in [0, 1) that looks unrelated to those of other keys.
pub(super) fn scatter(key: u64) -> f64 {
    use rand::{RngExt, SeedableRng};
    rand_xoshiro::SplitMix64::seed_from_u64(key).random()
}

/// The rows of each of `count` labels.
pub(super) fn groups(labels: impl IntoIterator<Item = usize>, count: usize) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); count];
    labels.into_iter().enumerate().for_each(|(row, label)| groups[label].push(row));
    groups
}

pub(super) fn square(x: f64) -> f64 {
    x * x
}

pub(super) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| square(a - b)).sum()
}
