//! Divides a sample into clusters without being told how many, or how wide.
//!
//! No one preference suits both a mixture, whose components must stay whole, and a cycle, which must be cut into
//! states. So affinity propagation cuts finely, and pieces with no gap between them are joined again. Each joined
//! part is then looked at on its own scale. One without gaps is a cluster if it is densest in the middle, and
//! stays in pieces if it is flat or hollow.

use std::cmp::Reverse;

use super::Affinity;
use super::points::{Points, groups, spread, square, squared_distance};

/// The most points that exchange messages.
const SAMPLE: usize = 128;
/// Fewer points than this show neither gaps nor a shape.
const FEWEST_TO_DIVIDE: usize = 40;
const DEEPEST: usize = 8;
/// There is a gap between two pieces if the density halfway is below this share of theirs.
const GAP: f64 = 0.4;
/// The same along one feature. It is stricter, because a sine is already thin in the middle of its range.
const GAP_ALONG: f64 = 0.3;
/// See [`peakedness`].
const FLAT: f64 = 0.55;

pub(super) struct Part {
    pub rows: Vec<usize>,
    /// False for a piece of something flat or hollow.
    pub is_whole: bool,
}

/// Stray points are in no part. `may_join` can refuse to make one cluster of some points.
pub(super) fn partition(points: &Points, may_join: impl Fn(&Points) -> bool) -> Vec<Part> {
    let fewest = (points.len() / 200).max(3);
    let (mut parts, mut open) = (Vec::new(), vec![((0..points.len()).collect::<Vec<_>>(), 0)]);
    while let Some((rows, depth)) = open.pop() {
        if depth > 0 && rows.len() < FEWEST_TO_DIVIDE {
            parts.push(Part { rows, is_whole: true });
            continue;
        }
        let raw = points.select(&rows);
        let own = raw.standardised();
        let pieces = cut(&own, if depth == 0 { SAMPLE } else { (rows.len() / 4).clamp(16, SAMPLE / 2) }, fewest);
        let mut joined = join(&own, &pieces);
        if joined.len() == 1 {
            joined = (0..own.dimensions).find_map(|feature| divide_along(&own, feature)).unwrap_or(joined);
        }
        let outer = |inner: &Vec<usize>| inner.iter().map(|&at| rows[at]).collect::<Vec<_>>();
        if joined.len() > 1 && depth < DEEPEST {
            open.extend(joined.iter().map(|inner| (outer(inner), depth + 1)));
        } else if pieces.len() == 1 || (!is_flat(&own) && may_join(&raw)) {
            parts.push(Part { rows, is_whole: true });
        } else {
            parts.extend(pieces.iter().map(|inner| Part { rows: outer(inner), is_whole: false }));
        }
    }
    reunite(&points.standardised(), parts)
}

/// A division may cut a splinter off a cluster. Each goes back to one larger cluster, so none can bridge two.
fn reunite(points: &Points, mut parts: Vec<Part>) -> Vec<Part> {
    parts.sort_by_key(|part| Reverse(part.rows.len()));
    let mut kept: Vec<(Part, Piece)> = Vec::new();
    for part in parts {
        let piece = Piece::of(points.select(&part.rows));
        let hosts = kept.iter_mut().filter(|(host, its)| host.is_whole && its.touches(&piece));
        let distance = |other: &Piece| squared_distance(&other.mean, &piece.mean);
        match hosts.min_by(|a, b| distance(&a.1).total_cmp(&distance(&b.1))) {
            Some((host, _)) if part.is_whole => host.rows.extend(part.rows),
            _ => kept.push((part, piece)),
        }
    }
    kept.into_iter().map(|(part, _)| part).collect()
}

/// Standardising squeezes a feature that has gaps, until one piece can bridge them. Alone, it still shows them.
fn divide_along(points: &Points, feature: usize) -> Option<Vec<Vec<usize>>> {
    let mut sorted: Vec<f64> = points.rows().map(|row| row[feature]).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    // The steps of a quantised feature are no gaps.
    if 4 * sorted.chunk_by(|a, b| a == b).count() < sorted.len() {
        return None;
    }
    let (mut lowest, mut valley) = (GAP_ALONG, None);
    for width in [1.0, 0.7, 0.5, 0.35, 0.25, 0.18] {
        for middle in (-40..=40).map(|step| f64::from(step) * width / 4.0) {
            let edges = [-1.5, -0.5, 0.5, 1.5].map(|edge| sorted.partition_point(|&x| x < middle + edge * width));
            let [left, between, right] = [0, 1, 2].map(|at| (edges[at + 1] - edges[at]) as f64);
            let density = between / (left * right).sqrt();
            // Many places are tried, so it must be far beyond chance. The root of a count varies by about a half.
            if density < lowest && left.min(right).sqrt() - between.sqrt() > 3.0 {
                (lowest, valley) = (density, Some(middle));
            }
        }
    }
    valley.map(|valley| groups(points.rows().map(|row| usize::from(row[feature] >= valley)), 2))
}

/// Pieces of at least `fewest` points, around the exemplars of a sample.
fn cut(points: &Points, sample: usize, fewest: usize) -> Vec<Vec<usize>> {
    let (rows, weights) = points.distinct(spread(points.len(), sample));
    let varying = points.values.iter().map(|&x| square(x)).sum::<f64>() / points.len() as f64;
    // Finer than the median similarity, and the same for every sample. It cuts a ring in a dozen.
    let preference = Some(-(2.0 * varying - 3.0).max(0.5));
    let affinity = Affinity { preference, damping: 0.7, iterations: 60, steady: 8 };
    let sample = points.select(&rows);
    let mut centres = sample.select(&affinity.run(&sample.values, points.dimensions, Some(&weights)).rows);
    // Exemplars of a sample lie off centre, which would look like gaps.
    for round in 0.. {
        let mut pieces = groups(points.rows().map(|row| centres.nearest(row)), centres.len());
        pieces.retain(|piece| piece.len() >= fewest);
        if pieces.is_empty() {
            break;
        } else if round >= 2 && pieces.len() == centres.len() {
            return pieces;
        }
        centres.values = pieces.iter().flat_map(|piece| points.select(piece).mean()).collect();
    }
    vec![(0..points.len()).collect()]
}

/// The rows of each set of pieces that can reach each other without crossing a gap.
fn join(points: &Points, pieces: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let pieces_of: Vec<Piece> = pieces.iter().map(|rows| Piece::of(points.select(rows))).collect();
    let (mut left, mut joined): (Vec<usize>, _) = ((0..pieces.len()).collect(), Vec::new());
    while let Some(first) = left.pop() {
        let (mut open, mut rows) = (vec![first], Vec::new());
        while let Some(piece) = open.pop() {
            rows.extend(&pieces[piece]);
            open.extend(left.extract_if(.., |other| pieces_of[piece].touches(&pieces_of[*other])));
        }
        rows.sort_unstable();
        joined.push(rows);
    }
    joined
}

struct Piece {
    points: Points,
    mean: Vec<f64>,
    deviations: Vec<f64>,
}

impl Piece {
    fn of(points: Points) -> Self {
        let mean = points.mean();
        Self { deviations: points.deviations(&mean), mean, points }
    }

    /// Counts the points around each mean and halfway between, along the direction that tells the two apart.
    fn touches(&self, other: &Self) -> bool {
        let towards = |at: usize| {
            (other.mean[at] - self.mean[at]) / (square(self.deviations[at]) + square(other.deviations[at]) + 1e-6)
        };
        let direction: Vec<f64> = (0..self.mean.len()).map(towards).collect();
        let along = |point: &[f64]| -> f64 {
            point.iter().zip(&self.mean).zip(&direction).map(|((x, mean), direction)| (x - mean) * direction).sum()
        };
        let (length, mut counts) = (along(&other.mean), [0.0; 3]);
        for point in self.points.rows().chain(other.points.rows()) {
            let place = 2.0 * along(point) / length + 0.5;
            if (0.0..3.0).contains(&place) {
                counts[place as usize] += 1.0;
            }
        }
        counts[1] >= GAP * f64::sqrt(counts[0] * counts[2])
    }
}

/// A small sample must be flatter, since its shape is less sure.
fn is_flat(centred: &Points) -> bool {
    peakedness(centred) < FLAT.min(1.0 - 6.0 / (centred.len() as f64).sqrt())
}

/// The variance of the squared distance from the middle, over what normal data of this covariance would have:
/// 1 for those, 0.4 for uniform data and 0 for a ring.
fn peakedness(centred: &Points) -> f64 {
    let count = centred.len() as f64;
    let (mut covariance, mut sum, mut squares) = (vec![0.0; centred.dimensions * centred.dimensions], 0.0, 0.0);
    for point in centred.rows() {
        for (entries, a) in covariance.chunks_exact_mut(centred.dimensions).zip(point) {
            entries.iter_mut().zip(point).for_each(|(entry, b)| *entry += a * b);
        }
        let distance: f64 = point.iter().map(|&x| square(x)).sum();
        (sum, squares) = (sum + distance, squares + square(distance));
    }
    (squares / count - square(sum / count)) / (2.0 * covariance.iter().map(|entry| square(entry / count)).sum::<f64>())
}
