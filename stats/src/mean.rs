//! A mean whose bits do not depend on the order of its terms.

/// The mean of finite numbers, from their exact sum.
#[derive(Clone, Debug, Default)]
pub struct Mean {
    /// Non-overlapping parts of the sum, smallest first (Shewchuk's expansion).
    parts: Vec<f64>,
    count: u64,
    min: f64,
    max: f64,
}

/// Terms are scaled by this power of two, so that no sum of finite terms overflows.
const HEADROOM: f64 = (1u64 << 62) as f64;

impl Mean {
    pub fn add(&mut self, value: f64) {
        (self.min, self.max) = match self.count {
            0 => (value, value),
            _ => (self.min.min(value), self.max.max(value)),
        };
        self.count += 1;
        let mut carry = value / HEADROOM;
        self.parts.retain_mut(|part| {
            (carry, *part) = two_sum(carry, *part);
            *part != 0.0
        });
        self.parts.push(carry);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether all terms are equal.
    pub fn is_constant(&self) -> bool {
        self.min == self.max
    }

    /// `None` without terms. The mean of equal terms is exactly that term.
    pub fn get(&self) -> Option<f64> {
        let mean = self.rounded_sum() / self.count as f64 * HEADROOM;
        (self.count > 0).then(|| mean.clamp(self.min, self.max) + 0.0)
    }

    fn rounded_sum(&self) -> f64 {
        let mut parts = self.parts.iter().rev().copied();
        let mut sum = parts.next().unwrap_or(0.0);
        while let Some(part) = parts.next() {
            let error;
            (sum, error) = two_sum(sum, part);
            if error == 0.0 {
                continue;
            }
            // An error of exactly half a unit is a tie, which the next part breaks.
            let away = sum + 2.0 * error;
            let same_side = parts.next().is_some_and(|next| (next < 0.0) == (error < 0.0));
            return if same_side && away - sum == 2.0 * error { away } else { sum };
        }
        sum
    }
}

impl FromIterator<f64> for Mean {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut mean = Self::default();
        values.into_iter().for_each(|value| mean.add(value));
        mean
    }
}

/// The rounded sum and what the rounding lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_kept = sum - a;
    (sum, (a - (sum - b_kept)) + (b - b_kept))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn mean(values: &[f64]) -> Option<f64> {
        values.iter().copied().collect::<Mean>().get()
    }

    #[test]
    fn survives_cancellation_and_overflow() {
        assert_eq!(mean(&[1e100, 3.0, -1e100]), Some(1.0));
        assert_eq!(mean(&[f64::MAX, f64::MAX]), Some(f64::MAX));
        assert_eq!(mean(&[0.1; 3]), Some(0.1));
        assert_eq!(mean(&[]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn ignores_order(terms in prop::collection::vec((-9i32..9, -60i32..60), 1..40)) {
            let mut values: Vec<f64> = terms.iter().map(|&(m, e)| f64::from(m) * 2f64.powi(e)).collect();
            let before = mean(&values);
            values.sort_by(f64::total_cmp);
            prop_assert_eq!(before.map(f64::to_bits), mean(&values).map(f64::to_bits));
        }
    }
}
