//! Cheapest paths, connected parts and betweenness, in memory that grows with the links.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Costs are whole multiples of this, so that sums are exact and equal routes tie in any order of addition.
const STEP: f64 = 1.0 / (1 << 20) as f64;
/// Betweenness is exact while nodes times links stay below this, and is then estimated from fewer origins.
const VISITS: usize = 4_000_000;
const LEAST_ORIGINS: usize = 32;

/// Carries both ways, as acknowledgements must return. Costs are finite, and list `ends[0]` to `ends[1]` first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub ends: [usize; 2],
    pub costs: [f64; 2],
}

#[derive(Clone, Debug)]
struct Neighbour {
    node: usize,
    outward: f64,
    inward: f64,
}

#[derive(Debug)]
pub struct Graph(Vec<Vec<Neighbour>>);

/// The cheapest paths between one node and all that it reaches.
pub(super) struct Tree {
    /// Nearest first, starting with the root.
    pub(super) order: Vec<usize>,
    pub(super) costs: Vec<f64>,
    /// Each node's next one towards the root, and the cost of that link.
    pub(super) steps: Vec<Option<(usize, f64)>>,
}

impl Tree {
    pub(super) fn path(&self, node: usize) -> Vec<usize> {
        std::iter::successors(Some(node), |&at| self.steps[at].map(|(next, _)| next)).collect()
    }
}

impl Graph {
    /// A pair of nodes has at most one link.
    pub fn new(nodes: usize, links: &[Link]) -> Self {
        let mut neighbours = vec![Vec::new(); nodes];
        for &Link { ends: [a, b], costs } in links {
            let [forth, back] = costs.map(|cost| (cost / STEP).round().max(1.0) * STEP);
            neighbours[a].push(Neighbour { node: b, outward: forth, inward: back });
            neighbours[b].push(Neighbour { node: a, outward: back, inward: forth });
        }
        Self(neighbours)
    }

    pub fn degree(&self, node: usize) -> usize {
        self.0[node].len()
    }

    /// The connected parts, largest first, each in ascending order.
    pub(super) fn parts(&self) -> Vec<Vec<usize>> {
        let (mut seen, mut parts) = (vec![false; self.0.len()], Vec::new());
        for first in 0..self.0.len() {
            let (mut part, mut pending) = (Vec::new(), vec![first]);
            while let Some(node) = pending.pop() {
                if !std::mem::replace(&mut seen[node], true) {
                    part.push(node);
                    pending.extend(self.0[node].iter().map(|next| next.node));
                }
            }
            part.sort_unstable();
            parts.extend((!part.is_empty()).then_some(part));
        }
        parts.sort_by_key(|part| Reverse(part.len()));
        parts
    }

    pub(super) fn paths_from(&self, root: usize) -> Tree {
        self.tree(root, |link| link.outward)
    }

    pub(super) fn paths_to(&self, root: usize) -> Tree {
        self.tree(root, |link| link.inward)
    }

    /// Dijkstra's algorithm. The bits of floats that are not negative sort as the floats do.
    fn tree(&self, root: usize, cost: impl Fn(&Neighbour) -> f64) -> Tree {
        let nodes = self.0.len();
        let mut tree = Tree { order: Vec::new(), costs: vec![f64::INFINITY; nodes], steps: vec![None; nodes] };
        tree.costs[root] = 0.0;
        let mut pending = BinaryHeap::from([Reverse((0, root))]);
        while let Some(Reverse((bits, node))) = pending.pop() {
            if bits != tree.costs[node].to_bits() {
                continue;
            }
            tree.order.push(node);
            for link in &self.0[node] {
                let total = tree.costs[node] + cost(link);
                if total < tree.costs[link.node] {
                    (tree.costs[link.node], tree.steps[link.node]) = (total, Some((node, cost(link))));
                    pending.push(Reverse((total.to_bits(), link.node)));
                }
            }
        }
        tree
    }

    /// By node, the share of the cheapest paths between others in `part` that cross it, after Brandes.
    pub(super) fn betweenness(&self, part: &[usize]) -> Vec<f64> {
        let links = part.iter().map(|&node| self.degree(node)).sum::<usize>() / 2;
        let origins = (VISITS / links.max(1)).max(LEAST_ORIGINS).min(part.len());
        let mut sums = vec![0.0; self.0.len()];
        for origin in (0..origins).map(|at| part[at * part.len() / origins]) {
            let Tree { order, costs, .. } = &self.paths_from(origin);
            let onward = |node: usize| {
                let cheapest = self.0[node].iter().filter(move |link| costs[node] + link.outward == costs[link.node]);
                cheapest.map(|link| link.node).filter(move |&next| costs[next] > costs[node])
            };
            // Counts are logarithms, as a chain of equal alternatives doubles them at every link.
            let (mut paths, mut shares) = (vec![f64::NEG_INFINITY; sums.len()], vec![0.0; sums.len()]);
            for &node in order {
                // The origin starts with one path, and no node has fewer.
                paths[node] = paths[node].max(0.0);
                for next in onward(node) {
                    let (high, low) = (paths[next].max(paths[node]), paths[next].min(paths[node]));
                    paths[next] = high + libm::log1p(libm::exp(low - high));
                }
            }
            for &node in order[1..].iter().rev() {
                shares[node] =
                    onward(node).map(|next| libm::exp(paths[node] - paths[next]) * (1.0 + shares[next])).sum();
                sums[node] += shares[node];
            }
        }
        let others = part.len() as f64 - 1.0;
        let pairs = (others * (others - 1.0)).max(1.0) * origins as f64 / part.len() as f64;
        // Rounded, so that nodes in like positions tie.
        sums.iter().map(|sum| ((sum / pairs).min(1.0) * 1e9).round() / 1e9).collect()
    }
}
