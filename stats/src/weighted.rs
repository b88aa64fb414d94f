//! Conditional permutations where a sum of the neighbours will not do: under unequal weights, and
//! for Geary's squared differences.
//!
//! The draws are those of [`crate::permutation`]. A block of them is laid out by position, so that
//! a node's sums for many draws advance together. Nothing is fused or reordered, which makes the
//! counts the same with any vector width and any number of threads.

use multiversion::multiversion;

use crate::permutation::{Draws, Tails};

/// Draws whose sums are kept in registers together.
const LANES: usize = 32;
/// A block of draws takes about this many values, so that it stays in the nearest cache.
const BLOCK_VALUES: usize = 2048;
/// Sums this close are a tie. Values lie within ±1, and a node's weights add up to 1.
const TIE: f64 = 1e-13;
/// Below this many terms, another thread costs more than it saves.
const THREAD_WORK: usize = 1 << 22;

/// A node's value, its neighbours' weights, and their weighted sum of terms.
pub(crate) struct Node<'a> {
    pub value: f64,
    pub weights: &'a [f64],
    pub observed: f64,
}

/// What a neighbour with `value` adds to the sum of a node with `own`.
#[inline(always)]
pub(crate) fn term<const SQUARED: bool>(own: f64, value: f64) -> f64 {
    if SQUARED { (own - value) * (own - value) } else { value }
}

impl Node<'_> {
    fn judge<const SQUARED: bool>(&self, values: impl Iterator<Item = f64>) -> Tails {
        let sum = self
            .weights
            .iter()
            .zip(values)
            .fold(0.0, |sum, (weight, value)| sum + weight * term::<SQUARED>(self.value, value));
        Tails { above: i32::from(sum >= self.observed - TIE), below: i32::from(sum <= self.observed + TIE) }
    }
}

/// Counts each node's tails over `permutations` draws. Nodes without neighbours get zeros.
pub(crate) fn count_tails<const SQUARED: bool>(nodes: &[Node], permutations: u32, seed: u64) -> Vec<Tails> {
    let work = nodes.iter().map(|node| node.weights.len()).sum::<usize>() * permutations as usize;
    // Asking for the cores reads files, which a small map should not pay for in every interval.
    let threads = match work / THREAD_WORK {
        0 | 1 => 1,
        wanted => wanted.min(std::thread::available_parallelism().map_or(1, usize::from)),
    };
    let (mut tails, share) = (vec![Tails::default(); nodes.len()], nodes.len().div_ceil(threads).max(1));
    std::thread::scope(|scope| {
        let mut shares = tails.chunks_mut(share).enumerate();
        let own = shares.next();
        for (at, tails) in shares {
            scope.spawn(move || count_share::<SQUARED>(nodes, at * share, tails, permutations, seed));
        }
        own.into_iter().for_each(|(_, tails)| count_share::<SQUARED>(nodes, 0, tails, permutations, seed));
    });
    tails
}

/// Counts for the nodes from `first` on.
fn count_share<const SQUARED: bool>(nodes: &[Node], first: usize, tails: &mut [Tails], permutations: u32, seed: u64) {
    let width = nodes.iter().map(|node| node.weights.len()).max().unwrap_or(0) + 1;
    let (mut draws, mut left) = (Draws::new(nodes.len(), seed), permutations as usize);
    let (mut block, mut values) = (Vec::new(), Vec::new());
    while left > 0 {
        let count = left.min(LANES * (BLOCK_VALUES / LANES / width).max(1));
        // Lanes past the last draw are not a number, and so in neither tail.
        block.clear();
        block.resize(count.div_ceil(LANES) * width, [f64::NAN; LANES]);
        for draw in 0..count {
            let row = draws.row(width);
            values.splice(.., row.iter().map(|&drawn| nodes[drawn as usize].value));
            values.iter().enumerate().for_each(|(at, &value)| block[draw / LANES * width + at][draw % LANES] = value);
            for (at, &drawn) in row.iter().enumerate() {
                let node = &nodes[drawn as usize];
                let Some(tails) =
                    tails.get_mut((drawn as usize).wrapping_sub(first)).filter(|_| at < node.weights.len())
                else {
                    continue;
                };
                // It drew itself, so the next entry stands in.
                let others = (0..width).map(|place| values[if place == at { node.weights.len() } else { place }]);
                let (counted, due) = (node.judge::<SQUARED>(values.iter().copied()), node.judge::<SQUARED>(others));
                tails.above += due.above - counted.above;
                tails.below += due.below - counted.below;
            }
        }
        count_block::<SQUARED>(&nodes[first..], &block, width, tails);
        left -= count;
    }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+avx512bw", "x86_64+avx2"))]
fn count_block<const SQUARED: bool>(nodes: &[Node], block: &[[f64; LANES]], width: usize, tails: &mut [Tails]) {
    for (node, tails) in nodes.iter().zip(tails).filter(|(node, _)| !node.weights.is_empty()) {
        let (low, high) = (node.observed - TIE, node.observed + TIE);
        let (mut above, mut below) = ([0i64; 8], [0i64; 8]);
        for draws in block.chunks_exact(width) {
            let mut sums = [0.0; LANES];
            for (&weight, values) in node.weights.iter().zip(draws) {
                for lane in 0..LANES {
                    sums[lane] += weight * term::<SQUARED>(node.value, values[lane]);
                }
            }
            for sums in sums.as_chunks::<8>().0 {
                for lane in 0..8 {
                    above[lane] += i64::from(sums[lane] >= low);
                    below[lane] += i64::from(sums[lane] <= high);
                }
            }
        }
        tails.above += above.iter().sum::<i64>() as i32;
        tails.below += below.iter().sum::<i64>() as i32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn brute_force<const SQUARED: bool>(nodes: &[Node], permutations: u32, seed: u64) -> Vec<Tails> {
        let (mut tails, mut draws) = (vec![Tails::default(); nodes.len()], Draws::new(nodes.len(), seed));
        let width = nodes.iter().map(|node| node.weights.len()).max().unwrap() + 1;
        for _ in 0..permutations {
            let row = draws.row(width);
            for (at, node) in nodes.iter().enumerate().filter(|(_, node)| !node.weights.is_empty()) {
                let other = |&drawn: &u32| {
                    nodes[if drawn as usize == at { row[node.weights.len()] } else { drawn } as usize].value
                };
                let found = node.judge::<SQUARED>(row.iter().map(other));
                tails[at].above += found.above;
                tails[at].below += found.below;
            }
        }
        tails
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn blocked_counts_equal_brute_force(
            raw in prop::collection::vec((-4..4, prop::collection::vec(prop::sample::select(vec![0.125, 0.25, 0.3]), 0..9), -4..8), 2..40),
            permutations in prop::sample::select(vec![1, 33, 999, 60_000]),
            seed: u64,
        ) {
            let nodes: Vec<Node> = raw
                .iter()
                .map(|(value, weights, sum)| Node { value: f64::from(*value) / 4.0, weights: &weights[..weights.len().min(raw.len() - 1)], observed: f64::from(*sum) / 8.0 })
                .collect();
            prop_assert_eq!(count_tails::<false>(&nodes, permutations, seed), brute_force::<false>(&nodes, permutations, seed));
            prop_assert_eq!(count_tails::<true>(&nodes, permutations, seed), brute_force::<true>(&nodes, permutations, seed));
        }
    }
}
