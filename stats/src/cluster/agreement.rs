//! How far two labellings of the same points agree.

use std::collections::BTreeMap;

fn counts<T: Ord>(labels: impl IntoIterator<Item = T>) -> BTreeMap<T, u64> {
    let mut counts = BTreeMap::new();
    labels.into_iter().for_each(|label| *counts.entry(label).or_default() += 1);
    counts
}

fn pairs_alike<T: Ord>(labels: impl IntoIterator<Item = T>) -> f64 {
    counts(labels).values().map(|count| count * (count - 1) / 2).sum::<u64>() as f64
}

/// Hubert and Arabie's index: 1 for the same partition, about 0 for chance. None without points.
pub fn adjusted_rand<A: Ord, B: Ord>(a: &[A], b: &[B]) -> Option<f64> {
    let (both, in_a, in_b) = (pairs_alike(a.iter().zip(b)), pairs_alike(a), pairs_alike(b));
    if both == in_a && both == in_b {
        return (!a.is_empty()).then_some(1.0);
    }
    let chance = in_a * in_b / (a.len() as f64 * (a.len() as f64 - 1.0) / 2.0);
    Some((both - chance) / ((in_a + in_b) / 2.0 - chance))
}

/// The share of points that are of the commonest class in their cluster. None without points.
pub fn purity<A: Ord, B: Ord>(clusters: &[A], classes: &[B]) -> Option<f64> {
    let mut commonest = BTreeMap::new();
    for ((cluster, _), count) in counts(clusters.iter().zip(classes)) {
        let most = commonest.entry(cluster).or_default();
        *most = count.max(*most);
    }
    (!clusters.is_empty()).then(|| commonest.values().sum::<u64>() as f64 / clusters.len() as f64)
}

/// How many labels are each held by at least `share` of the points.
pub(super) fn noticeable<T: Ord>(labels: &[T], share: f64) -> usize {
    counts(labels).values().filter(|&&count| count as f64 >= share * labels.len() as f64).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agreement_of_small_labellings() {
        assert_eq!(adjusted_rand(&[0, 0, 1, 1], &['b', 'b', 'a', 'a']), Some(1.0));
        assert!((adjusted_rand(&[0, 0, 1, 2], &[0, 0, 1, 1]).unwrap() - 4.0 / 7.0).abs() < 1e-12);
        assert!((adjusted_rand(&[0, 0, 1, 1], &[0, 1, 0, 1]).unwrap() + 0.5).abs() < 1e-12);
        assert_eq!(adjusted_rand(&[0, 0, 0], &[0, 1, 2]), Some(0.0));
        assert_eq!(adjusted_rand(&[7], &[3]), Some(1.0));
        assert_eq!(adjusted_rand::<u8, u8>(&[], &[]), None);
        assert_eq!(purity(&[0, 0, 0, 1], &[5, 5, 6, 6]), Some(0.75));
    }
}
