//! Conditional permutations, shared between all nodes.
//!
//! With equal weights, a node's null distribution depends only on its number of neighbours `k`
//! and on leaving the node itself out. So one row of distinct random nodes serves everyone: the
//! sum of its first `k` is a draw for every node with `k` neighbours, and where those hold the
//! node itself, entry `k + 1` stands in for it. Nodes are sorted by their observed sum, so that a
//! row is placed among them by one binary search per distinct `k`.

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// A node's value, and its neighbours' count and sum. Integers make sums independent of order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub value: i64,
    pub degree: u32,
    pub observed: i64,
}

/// How many permuted sums were at least, and at most, the observed one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tails {
    pub above: i32,
    pub below: i32,
}

impl Node {
    /// Each of the `degree` values was rounded by up to half a unit, on both sides of the
    /// comparison, so sums within `degree` units are a tie.
    fn judge(&self, sum: i64) -> Tails {
        let slack = i64::from(self.degree);
        Tails { above: i32::from(sum + slack >= self.observed), below: i32::from(sum - slack <= self.observed) }
    }
}

/// Rows of distinct nodes, from a generator that is part of Weir's results and must not change.
pub(crate) struct Draws {
    random: Xoshiro256PlusPlus,
    deck: Vec<u32>,
}

impl Draws {
    pub(crate) fn new(nodes: usize, seed: u64) -> Self {
        Self { random: Xoshiro256PlusPlus::seed_from_u64(seed), deck: (0..nodes as u32).collect() }
    }

    pub(crate) fn row(&mut self, width: usize) -> &[u32] {
        for at in 0..width {
            let left = (self.deck.len() - at) as u128;
            let pick = (u128::from(self.random.next_u64()) * left) >> 64;
            self.deck.swap(at, at + pick as usize);
        }
        &self.deck[..width]
    }
}

/// The nodes with one number of neighbours, by ascending observed sum.
struct Class<'a> {
    degree: usize,
    members: &'a [(u32, i64, u32)],
    observed: Vec<i64>,
    /// At `i`: how many draws reached just the first `i` members, and how many exceeded them.
    ranks: Vec<Tails>,
}

impl Class<'_> {
    fn place(&mut self, sum: i64) {
        let slack = self.degree as i64;
        let reached = self.observed.partition_point(|&observed| observed <= sum + slack);
        let tied = self.observed.get(reached.wrapping_sub(1)).is_some_and(|&observed| observed >= sum - slack);
        let exceeded = if tied { self.observed.partition_point(|&observed| observed < sum - slack) } else { reached };
        self.ranks[reached].above += 1;
        self.ranks[exceeded].below += 1;
    }
}

/// Counts each node's tails over `permutations` draws. Nodes without neighbours get zeros.
pub(crate) fn count_tails(nodes: &[Node], permutations: u32, seed: u64) -> Vec<Tails> {
    let mut tails = vec![Tails::default(); nodes.len()];
    let linked = nodes.iter().zip(0u32..).filter(|(node, _)| node.degree > 0);
    let mut order: Vec<_> = linked.map(|(node, at)| (node.degree, node.observed, at)).collect();
    order.sort_unstable_by_key(|&(degree, observed, _)| {
        i128::from(degree) << 64 | i128::from(observed as u64 ^ 1 << 63)
    });
    let mut classes: Vec<Class> = order
        .chunk_by(|a, b| a.0 == b.0)
        .map(|members| Class {
            degree: members[0].0 as usize,
            members,
            observed: members.iter().map(|member| member.1).collect(),
            ranks: vec![Tails::default(); members.len() + 1],
        })
        .collect();
    let Some(widest) = classes.last().map(|class| class.degree) else { return tails };

    let mut draws = Draws::new(nodes.len(), seed);
    let mut sums = vec![0; widest + 2];
    for _ in 0..permutations {
        let row = draws.row(widest + 1);
        for (at, &drawn) in row.iter().enumerate() {
            sums[at + 1] = sums[at] + nodes[drawn as usize].value;
        }
        for class in &mut classes {
            class.place(sums[class.degree]);
        }
        for (at, &drawn) in row[..widest].iter().enumerate() {
            let node = &nodes[drawn as usize];
            let degree = node.degree as usize;
            let drew_itself = i32::from(at < degree);
            let (counted, due) = (node.judge(sums[degree]), node.judge(sums[degree + 1] - node.value));
            let tails = &mut tails[drawn as usize];
            tails.above += drew_itself * (due.above - counted.above);
            tails.below += drew_itself * (due.below - counted.below);
        }
    }
    for class in &classes {
        let mut running = Tails { above: permutations as i32, below: 0 };
        for (member, rank) in class.members.iter().zip(&class.ranks) {
            running.above -= rank.above;
            running.below += rank.below;
            tails[member.2 as usize].above += running.above;
            tails[member.2 as usize].below += running.below;
        }
    }
    tails
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn brute_force(nodes: &[Node], permutations: u32, seed: u64) -> Vec<Tails> {
        let mut tails = vec![Tails::default(); nodes.len()];
        let widest = nodes.iter().map(|node| node.degree as usize).max().unwrap();
        let mut draws = Draws::new(nodes.len(), seed);
        for _ in 0..permutations {
            let row = draws.row(widest + 1);
            for (at, node) in nodes.iter().enumerate().filter(|(_, node)| node.degree > 0) {
                let others = row.iter().filter(|&&drawn| drawn as usize != at).take(node.degree as usize);
                let sum: i64 = others.map(|&drawn| nodes[drawn as usize].value).sum();
                let tie = (sum - node.observed).abs() <= i64::from(node.degree);
                tails[at].above += i32::from(tie || sum > node.observed);
                tails[at].below += i32::from(tie || sum < node.observed);
            }
        }
        tails
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn shared_counts_equal_brute_force(
            raw in prop::collection::vec((-5i64..5, 0u32..12, -15i64..15), 2..60),
            scale in prop::sample::select(vec![1, 7, 1 << 30]),
            seed: u64,
        ) {
            let most = raw.len() as u32 - 1;
            let nodes: Vec<Node> = raw
                .iter()
                .map(|&(value, degree, sum)| Node { value: value * scale, degree: degree.min(most), observed: sum * scale })
                .collect();
            prop_assert_eq!(count_tails(&nodes, 199, seed), brute_force(&nodes, 199, seed));
        }
    }

    #[test]
    fn draws_are_distinct_and_even() {
        let mut draws = Draws::new(10, 3);
        let mut last = [0; 10];
        for _ in 0..20_000 {
            let row = draws.row(3);
            assert!(row[0] != row[1] && row[1] != row[2] && row[0] != row[2]);
            last[row[2] as usize] += 1;
        }
        assert!(last.iter().all(|count| (1800..2200).contains(count)), "{last:?}");
    }
}
