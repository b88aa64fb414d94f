//! Small symmetric, positive definite systems of equations.

pub(crate) struct Cholesky {
    size: usize,
    /// The lower triangle, by rows.
    lower: Vec<f64>,
}

impl Cholesky {
    /// A pivot that rounding has eaten is kept just above zero.
    pub(crate) fn of(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut lower = vec![0.0; size * size];
        for (row, column) in (0..size).flat_map(|row| (0..=row).map(move |column| (row, column))) {
            let rest = entry(row, column) - dot(&lower[row * size..][..column], &lower[column * size..][..column]);
            lower[row * size + column] = if row == column {
                rest.max(1e-12 * entry(row, row)).sqrt()
            } else {
                rest / lower[column * size + column]
            };
        }
        Self { size, lower }
    }

    /// Turns a right-hand side into its solution.
    pub(crate) fn solve(&self, x: &mut [f64]) {
        let size = self.size;
        for row in 0..size {
            x[row] = (x[row] - dot(&self.lower[row * size..][..row], x)) / self.lower[row * size + row];
        }
        for row in (0..size).rev() {
            x[row] /= self.lower[row * size + row];
            let solved = x[row];
            x.iter_mut().zip(&self.lower[row * size..][..row]).for_each(|(x, entry)| *x -= entry * solved);
        }
    }

    pub(crate) fn inverse(&self) -> Vec<f64> {
        let mut inverse = vec![0.0; self.size * self.size];
        for (at, row) in inverse.chunks_mut(self.size).enumerate() {
            row[at] = 1.0;
            self.solve(row);
        }
        inverse
    }
}

/// Over the shorter of the two. Eight running sums, added in a fixed order, let it use vectors and keep its bits.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest), mut sums) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_inverse_undoes_the_matrix() {
        let entry = |row: usize, column: usize| 1.0 / (1 + row.abs_diff(column)) as f64;
        let inverse = super::Cholesky::of(11, entry).inverse();
        for (row, column) in (0..121).map(|at| (at / 11, at % 11)) {
            let product: f64 = (0..11).map(|at| entry(row, at) * inverse[at * 11 + column]).sum();
            assert!((product - f64::from(row == column)).abs() < 1e-12);
        }
    }
}
