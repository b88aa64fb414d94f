//! One sensor's regression on its peers.

use serde::{Deserialize, Serialize};

use super::{MAX_PEERS, POOLS};
use crate::cholesky::{Cholesky, dot};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Regression {
    /// The sensor itself, and then its peers, the nearest first.
    pub members: Vec<u32>,
    /// Their inverse covariance.
    precision: Vec<f64>,
    /// For each pool, the weights that best tell a shift of the pool's sensors from noise. The first
    /// gives the sensor's own residual. Each result has variance 1 on the training data.
    pub filters: Vec<Vec<f64>>,
}

/// The members' deviations from their profiles.
pub(super) type Local = [f64; MAX_PEERS + 1];

impl Regression {
    /// `covariance` takes two sensors. Only sensors that measure the same thing can be `pooled`.
    pub(super) fn fit(members: Vec<u32>, pooled: bool, covariance: impl Fn(u32, u32) -> f64) -> Self {
        let size = members.len();
        let precision = Cholesky::of(size, |row, column| covariance(members[row], members[column])).inverse();
        let filter = |pool: usize| {
            let shape: Vec<f64> = (0..pool).map(|rank| 1.0 - rank as f64 / pool as f64).collect();
            let weights: Vec<f64> = precision.chunks(size).map(|row| dot(row, &shape)).collect();
            let norm = dot(&weights, &shape).sqrt();
            weights.into_iter().map(|weight| weight / norm).collect()
        };
        let filters = POOLS.into_iter().filter(|&pool| pool == 1 || pooled && pool <= size).map(filter).collect();
        Self { members, precision, filters }
    }

    /// What the other members lead one to expect of the sensor's deviation. One that is not a number is missing.
    pub(super) fn predict(&self, deviation: impl Fn(usize) -> f64) -> f64 {
        self.complete(|sensor| if sensor == self.members[0] as usize { f64::NAN } else { deviation(sensor) }).0[0]
    }

    /// The result of each filter, and its variance. A missing peer counts with the value that the others
    /// predict, which makes that less than 1.
    pub(super) fn residuals(&self, deviation: impl Fn(usize) -> f64) -> impl Iterator<Item = (f64, f64)> {
        let (local, gaps) = self.complete(deviation);
        self.filters.iter().map(move |filter| {
            let lost = gaps.as_ref().map_or(0.0, |(missing, precision)| {
                let (mut weights, mut solved): (Local, Local) = ([0.0; MAX_PEERS + 1], [0.0; MAX_PEERS + 1]);
                missing.iter().enumerate().for_each(|(at, &member)| [weights[at], solved[at]] = [filter[member]; 2]);
                precision.solve(&mut solved[..missing.len()]);
                dot(&weights[..missing.len()], &solved)
            });
            (dot(filter, &local), (1.0 - lost).max(1e-12))
        })
    }

    /// Also gives the places of the missing members, and their part of the inverse covariance.
    fn complete(&self, deviation: impl Fn(usize) -> f64) -> (Local, Option<(Vec<usize>, Cholesky)>) {
        let (size, mut local, mut missing) = (self.members.len(), [0.0; MAX_PEERS + 1], Vec::new());
        for (at, &member) in self.members.iter().enumerate() {
            match deviation(member as usize) {
                value if value.is_finite() => local[at] = value,
                _ => missing.push(at),
            }
        }
        if missing.is_empty() {
            return (local, None);
        }
        let mut filled: Local = [0.0; MAX_PEERS + 1];
        missing
            .iter()
            .zip(&mut filled)
            .for_each(|(&at, sum)| *sum = -dot(&self.precision[at * size..][..size], &local));
        let precision =
            Cholesky::of(missing.len(), |row, column| self.precision[missing[row] * size + missing[column]]);
        precision.solve(&mut filled[..missing.len()]);
        missing.iter().zip(filled).for_each(|(&at, value)| local[at] = value);
        (local, Some((missing, precision)))
    }
}
