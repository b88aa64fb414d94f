//! Correction for many tests at once.

/// Benjamini–Hochberg q-values. A missing p is no test, and gets no q.
pub fn benjamini_hochberg(p: &[Option<f64>]) -> Vec<Option<f64>> {
    let mut tests: Vec<(f64, usize)> = p.iter().zip(0..).filter_map(|(p, at)| Some(((*p)?, at))).collect();
    tests.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut q = vec![None; p.len()];
    let mut least = 1f64;
    for (rank, &(p, at)) in tests.iter().enumerate().rev() {
        least = least.min(p * tests.len() as f64 / (rank + 1) as f64);
        q[at] = Some(least);
    }
    q
}

#[cfg(test)]
mod tests {
    #[test]
    fn steps_down_and_skips_missing_tests() {
        let q = super::benjamini_hochberg(&[Some(0.5), None, Some(0.125), Some(0.1875), Some(1.0)]);
        assert_eq!(q, [Some(2.0 / 3.0), None, Some(0.375), Some(0.375), Some(1.0)]);
    }
}
