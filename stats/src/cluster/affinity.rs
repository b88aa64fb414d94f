//! Affinity propagation (Frey and Dueck), with weights. Time and memory grow with the square of the points.

use super::points::{groups, scatter, squared_distance};

/// The defaults are scikit-learn's.
#[derive(Clone, Debug)]
pub struct Affinity {
    /// A point's similarity to itself: the lower, the fewer clusters. Without it, the median similarity.
    pub preference: Option<f64>,
    pub damping: f64,
    pub iterations: usize,
    /// It has converged when the exemplars were the same for this many iterations.
    pub steady: usize,
}

impl Default for Affinity {
    fn default() -> Self {
        Self { preference: None, damping: 0.5, iterations: 200, steady: 15 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exemplars {
    /// In order. There is at least one if there are points.
    pub rows: Vec<usize>,
    /// For each point, an index into `rows`.
    pub labels: Vec<usize>,
    pub converged: bool,
}

impl Affinity {
    /// Similarity is the negative squared distance. A point of weight n counts as n points in one place.
    pub fn run(&self, points: &[f64], dimensions: usize, weights: Option<&[f64]>) -> Exemplars {
        let points: Vec<&[f64]> = points.chunks_exact(dimensions).collect();
        let count = points.len();
        if points.iter().all(|point| *point == points[0]) {
            return Exemplars { rows: (0..count.min(1)).collect(), labels: vec![0; count], converged: true };
        }
        let similarity = self.similarities(&points, weights);
        let (mut rows, converged) = self.exchange(&similarity, count);
        if rows.is_empty() {
            rows.push(0);
        }
        let assign = |rows: &[usize]| -> Vec<usize> {
            let nearest = |point: usize| first_largest(rows.iter().map(|row| similarity[point * count + row]));
            (0..count).map(|point| rows.binary_search(&point).unwrap_or_else(|_| nearest(point))).collect()
        };
        // The messages settle which points belong together; another member may stand for them better.
        let central = |members: &Vec<usize>| {
            let total = |to: &usize| members.iter().map(|from| similarity[from * count + to]).sum();
            members[first_largest(members.iter().map(total))]
        };
        rows = groups(assign(&rows), rows.len()).iter().map(central).collect();
        rows.sort_unstable();
        Exemplars { labels: assign(&rows), rows, converged }
    }

    fn similarities(&self, points: &[&[f64]], weights: Option<&[f64]>) -> Vec<f64> {
        let mut similarity = Vec::with_capacity(points.len() * points.len());
        for (at, from) in points.iter().enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[at]);
            similarity.extend(points.iter().map(|to| -weight * squared_distance(from, to)));
        }
        let preference = self.preference.unwrap_or_else(|| median(similarity.clone()));
        similarity.iter_mut().step_by(points.len() + 1).for_each(|own| *own = preference);
        // Exact ties make the messages swing for ever.
        similarity.iter_mut().zip(0..).for_each(|(value, at)| *value *= 1.0 + 1e-14 * scatter(at));
        similarity
    }

    /// The exemplars, and whether they settled.
    fn exchange(&self, similarity: &[f64], count: usize) -> (Vec<usize>, bool) {
        let damp = |old: f64, new: f64| self.damping * old + (1.0 - self.damping) * new;
        let (mut responsibility, mut availability) = (vec![0.0; count * count], vec![0.0; count * count]);
        let (mut exemplars, mut steady) = (Vec::new(), 0);
        for iteration in 0..self.iterations {
            // For each candidate, its own responsibility and the positive ones that others send it.
            let mut support = vec![0.0; count];
            for (point, sent) in responsibility.chunks_exact_mut(count).enumerate() {
                let (similar, available) = (&similarity[point * count..][..count], &availability[point * count..]);
                let (favourite, best, second) = best_two(similar.iter().zip(available).map(|(s, a)| s + a));
                let to_favourite = damp(sent[favourite], similar[favourite] - second);
                sent.iter_mut().zip(similar).for_each(|(sent, similar)| *sent = damp(*sent, similar - best));
                sent[favourite] = to_favourite;
                support.iter_mut().zip(&*sent).for_each(|(support, &sent)| *support += positive(sent));
                support[point] -= positive(-sent[point]);
            }
            let mut chosen = Vec::new();
            for (point, available) in availability.chunks_exact_mut(count).enumerate() {
                let sent = &responsibility[point * count..][..count];
                let own = damp(available[point], support[point] - sent[point]);
                for ((available, &sent), support) in available.iter_mut().zip(sent).zip(&support) {
                    *available = damp(*available, -positive(positive(sent) - support));
                }
                available[point] = own;
                chosen.extend((own + sent[point] > 0.0).then_some(point));
            }
            steady = if chosen == exemplars { steady + 1 } else { 1 };
            exemplars = chosen;
            if iteration >= self.steady && steady >= self.steady && !exemplars.is_empty() {
                return (exemplars, true);
            }
        }
        (exemplars, false)
    }
}

/// One instruction, where `f64::max` also has to look for a NaN.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { 0.0 }
}

/// The place of the largest, the largest, and the next.
fn best_two(values: impl Iterator<Item = f64>) -> (usize, f64, f64) {
    let (mut place, mut best, mut second) = (0, f64::NEG_INFINITY, f64::NEG_INFINITY);
    for (at, value) in values.enumerate() {
        if value > second {
            (place, best, second) = if value > best { (at, value, best) } else { (place, best, value) };
        }
    }
    (place, best, second)
}

fn first_largest(values: impl Iterator<Item = f64>) -> usize {
    best_two(values).0
}

fn median(mut values: Vec<f64>) -> f64 {
    let (low, high) = ((values.len() - 1) / 2, values.len() / 2);
    let low = *values.select_nth_unstable_by(low, f64::total_cmp).1;
    (low + *values.select_nth_unstable_by(high, f64::total_cmp).1) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_exemplars_of_scikit_learn() {
        let point = |i: u32| [(i * i * 7 + i * 3) % 101 + i % 3 * 120, (i * i * i + 5 * i) % 103 + i % 2 * 90];
        let points: Vec<f64> = (0..90).flat_map(point).map(|tenths| f64::from(tenths) / 10.0).collect();
        let found = Affinity::default().run(&points, 2, None);
        // From `AffinityPropagation().fit(points).cluster_centers_indices_` in version 1.9.1.
        assert_eq!(found.rows, [42, 47, 61, 63, 81, 86, 88]);
        assert!(found.converged);
    }

    #[test]
    fn a_heavy_point_is_its_clusters_exemplar() {
        let (affinity, points) =
            (Affinity { preference: Some(-30.0), ..Affinity::default() }, [0., 1., 2., 20., 21., 22.]);
        assert_eq!(affinity.run(&points, 1, None).rows, [1, 4]);
        assert_eq!(affinity.run(&points, 1, Some(&[9., 1., 1., 1., 1., 9.])).rows, [0, 5]);
    }
}
