use proptest::prelude::*;

use super::*;

fn chain(costs: &[f64]) -> Graph {
    let links = costs.iter().enumerate().map(|(at, &cost)| Link { ends: [at, at + 1], costs: [cost; 2] });
    Graph::new(costs.len() + 1, &links.collect::<Vec<_>>())
}

#[test]
fn of_equal_hubs_the_most_central_wins_and_clean_links_need_no_relay() {
    let placement = Placement::new(&chain(&[1.0; 4]), &[0, 4], 3).unwrap();
    assert_eq!((placement.hub, placement.traffic, placement.relays), (2, 4.0, vec![]));
    assert_eq!(placement.betweenness, [0.0, 0.5, 0.666666667, 0.5, 0.0]);
    assert_eq!(Placement::new(&chain(&[1.0]), &[], 3), None);
}

#[test]
fn a_relay_stands_before_the_lossy_link_and_leaves_the_traffic_as_it_is() {
    let place = |most| Placement::new(&chain(&[1.0, 1.0, 4.0, 1.0]), &[0, 3, 4], most).unwrap();
    assert_eq!((place(3).hub, place(3).relays, place(3).without_retries), (3, vec![2], vec![13.0, 7.0]));
    assert_eq!((place(0).traffic, place(3).traffic), (7.0, 7.0));
}

#[test]
fn a_long_lossy_chain_stays_finite() {
    let placement = Placement::new(&chain(&[3.0; 9_999]), &[0, 9_998, 9_999], 3).unwrap();
    assert_eq!((placement.hub, placement.traffic), (9_998, 29_997.0));
    assert!(placement.without_retries.iter().chain(&placement.betweenness).all(|value| value.is_finite()));
}

const NODES: usize = 8;
type Costs = [[f64; NODES]; NODES];

fn cost(costs: &Costs, path: &[usize]) -> f64 {
    path.windows(2).map(|pair| costs[pair[0]][pair[1]]).sum()
}

/// Every cheapest path that continues `path` to `to`, by trying all.
fn cheapest(costs: &Costs, path: Vec<usize>, to: usize) -> Vec<Vec<usize>> {
    let at = path[path.len() - 1];
    if at == to {
        return vec![path];
    }
    let onward = (0..NODES).filter(|&next| costs[at][next].is_finite() && !path.contains(&next));
    let all: Vec<_> = onward.flat_map(|next| cheapest(costs, [&path[..], &[next]].concat(), to)).collect();
    let least = all.iter().map(|path| cost(costs, path)).fold(f64::INFINITY, f64::min);
    all.into_iter().filter(|path| cost(costs, path) == least).collect()
}

/// A link is crossed as often as all links from it to the next store need together.
fn without_retries(costs: &Costs, routes: &[Route], relays: &[usize]) -> f64 {
    let mut total = 0.0;
    for route in routes {
        let mut crossings = 1.0;
        for pair in route.path.windows(2).rev() {
            crossings = costs[pair[0]][pair[1]] * if relays.contains(&pair[1]) { 1.0 } else { crossings };
            total += crossings;
        }
    }
    total
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn agrees_with_brute_force(
        pairs in prop::collection::btree_map((0..NODES, 0..NODES), [2..6u8, 2..6u8], 0..30),
        sources in prop::collection::btree_set(0..NODES, 1..6),
    ) {
        let (mut costs, mut links) = ([[f64::INFINITY; NODES]; NODES], Vec::new());
        for ((a, b), halves) in pairs.into_iter().filter(|((a, b), _)| a < b) {
            let both = halves.map(|halves| f64::from(halves) / 2.0);
            [costs[a][b], costs[b][a]] = both;
            links.push(Link { ends: [a, b], costs: both });
        }
        let sources = Vec::from_iter(sources);
        let placement = Placement::new(&Graph::new(NODES, &links), &sources, 3).unwrap();
        let paths = |from, to| cheapest(&costs, vec![from], to);
        let reaching = |hub| sources.iter().filter_map(|&source| paths(source, hub).pop()).collect::<Vec<_>>();
        let traffic = |hub| reaching(hub).iter().map(|path| cost(&costs, path)).sum::<f64>();
        let (part, mut rest): (Vec<_>, Vec<_>) = (0..NODES).partition(|&node| !paths(node, placement.hub).is_empty());

        rest.retain(|node| !placement.disconnected.concat().contains(node));
        prop_assert!(rest.is_empty() && placement.disconnected.concat().len() + part.len() == NODES);
        prop_assert_eq!(Some(placement.routes.len()), (0..NODES).map(|hub| reaching(hub).len()).max());
        prop_assert_eq!(placement.traffic, traffic(placement.hub));
        prop_assert!(part.iter().all(|&hub| traffic(hub) >= placement.traffic));
        let mean = part.iter().map(|&hub| traffic(hub)).sum::<f64>() / part.len() as f64;
        prop_assert_eq!(placement.random_traffic, mean);
        for Route { path, traffic } in &placement.routes {
            prop_assert!(paths(path[0], placement.hub).contains(path) && cost(&costs, path) == *traffic);
        }

        for &node in &part {
            let others = || part.iter().copied().filter(|&other| other != node);
            let all = others().flat_map(|a| others().filter(move |&b| a != b).map(move |b| paths(a, b)));
            let crossing = |all: &[Vec<usize>]| all.iter().filter(|path| path.contains(&node)).count() as f64;
            let shares: Vec<_> = all.map(|all| crossing(&all) / all.len() as f64).collect();
            let expected = shares.iter().sum::<f64>() / shares.len().max(1) as f64;
            prop_assert!((placement.betweenness[node] - expected).abs() < 1e-8);
        }

        for (count, &stage) in placement.without_retries.iter().enumerate() {
            let chosen = &placement.relays[..count];
            let with = |more: &[usize]| without_retries(&costs, &placement.routes, &[chosen, more].concat());
            let best = part.iter().map(|&node| with(&[node])).fold(f64::INFINITY, f64::min);
            prop_assert_eq!(stage, with(&[]));
            match placement.without_retries.get(count + 1) {
                Some(&next) => prop_assert_eq!(next, best),
                None => prop_assert!(count == 3 || stage - best <= WORTHWHILE * stage),
            }
        }
    }
}
