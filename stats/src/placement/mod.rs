//! Where a hub and its relays should stand in a mesh.
//!
//! Traffic is the sum of the link costs on every source's cheapest route, and the hub minimises it exactly.
//! A relay forwards every row on the same route, so it leaves that sum as it is. What it saves is sending
//! again from the source after a loss that the link did not repair, so it is judged on links that never retry.

mod graph;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

use graph::Tree;
pub use graph::{Graph, Link};

/// A relay is one more machine to keep, so it must save this share of the traffic without retries.
const WORTHWHILE: f64 = 0.05;
/// Traffic without retries grows exponentially along a route. This keeps it, and products of it, finite.
const HOPELESS: f64 = 1e100;

#[derive(Debug, PartialEq)]
pub struct Route {
    /// From the source to the hub, with both.
    pub path: Vec<usize>,
    pub traffic: f64,
}

#[derive(Debug, PartialEq)]
pub struct Placement {
    pub hub: usize,
    /// In the order chosen.
    pub relays: Vec<usize>,
    /// Of the sources that reach the hub, in their order.
    pub routes: Vec<Route>,
    pub traffic: f64,
    /// The mean over every node of the hub's part as the hub.
    pub random_traffic: f64,
    /// If no link repeated a lost packet: with no relay, with the first, with the first two, and so on.
    pub without_retries: Vec<f64>,
    /// By node, and zero outside the hub's part.
    pub betweenness: Vec<f64>,
    /// The parts without the hub, largest first.
    pub disconnected: Vec<Vec<usize>>,
}

impl Placement {
    /// Serves the part with the most `sources`, which are distinct. `None` if there are none.
    /// Relays take the costs for expected transmissions.
    pub fn new(graph: &Graph, sources: &[usize], most_relays: usize) -> Option<Self> {
        let mut disconnected = graph.parts();
        let within = |part: &[usize]| -> Vec<usize> {
            sources.iter().copied().filter(|source| part.binary_search(source).is_ok()).collect()
        };
        // The last of equals wins, so the largest part goes last.
        let served = (0..disconnected.len()).rev().max_by_key(|&at| within(&disconnected[at]).len())?;
        let part = disconnected.remove(served);
        let sources = Some(within(&part)).filter(|sources| !sources.is_empty())?;

        let betweenness = graph.betweenness(&part);
        let central_first = |a: usize, b: usize| {
            betweenness[b].total_cmp(&betweenness[a]).then(graph.degree(b).cmp(&graph.degree(a))).then(a.cmp(&b))
        };
        let mut totals = vec![0.0; betweenness.len()];
        for &source in &sources {
            totals.iter_mut().zip(graph.paths_from(source).costs).for_each(|(total, cost)| *total += cost);
        }
        let hub = *part.iter().min_by(|&&a, &&b| totals[a].total_cmp(&totals[b]).then(central_first(a, b)))?;

        let tree = graph.paths_to(hub);
        let (relays, without_retries) = relays(&tree, &sources, most_relays, central_first);
        Some(Self {
            hub,
            relays,
            routes: sources.iter().map(|&node| Route { path: tree.path(node), traffic: tree.costs[node] }).collect(),
            traffic: totals[hub],
            random_traffic: part.iter().map(|&node| totals[node]).sum::<f64>() / part.len() as f64,
            without_retries,
            betweenness,
            disconnected,
        })
    }
}

/// Adds the relay that saves most, one at a time. Also gives the traffic without retries at each stage.
fn relays(
    tree: &Tree,
    sources: &[usize],
    most: usize,
    central_first: impl Fn(usize, usize) -> Ordering,
) -> (Vec<usize>, Vec<f64>) {
    let nodes = tree.steps.len();
    let links = || tree.order.iter().filter_map(|&node| tree.steps[node].map(|(next, cost)| (node, next, cost)));
    let mut carried = vec![0.0; nodes];
    sources.iter().for_each(|&source| carried[source] = 1.0);
    links().rev().for_each(|(node, next, _)| carried[next] += carried[node]);

    let mut stores: Vec<bool> = tree.steps.iter().map(Option::is_none).collect();
    let (mut relays, mut stages) = (Vec::new(), Vec::new());
    loop {
        // What it takes to bring packets to a node from where they were last stored, and how often that is repeated.
        let (mut spent, mut repeats) = (vec![0.0; nodes], vec![1.0; nodes]);
        for (node, next, cost) in links().rev() {
            let at_risk = if stores[node] { 0.0 } else { spent[node] };
            spent[next] = HOPELESS.min(spent[next] + (at_risk + carried[node]) * cost);
        }
        for (node, next, cost) in links().filter(|&(node, ..)| !stores[node]) {
            repeats[node] = HOPELESS.min(cost * repeats[next]);
        }
        let total: f64 = (0..nodes).filter(|&node| stores[node]).map(|node| spent[node]).sum();
        stages.push(total);
        let saving = |node: usize| spent[node] * (repeats[node] - 1.0);
        let worthwhile = tree.order.iter().copied().filter(|&node| saving(node) > WORTHWHILE * total);
        match worthwhile.min_by(|&a, &b| saving(b).total_cmp(&saving(a)).then(central_first(a, b))) {
            Some(relay) if relays.len() < most => {
                stores[relay] = true;
                relays.push(relay);
            }
            _ => return (relays, stages),
        }
    }
}
