//! `weir place`, on a made-up mesh and on those of Leipzig and Rome.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::harness::*;

/// A lossy link joins a, b and c to d and its leaves. The link to x and y is broken, and z is offline.
fn town() -> Weir {
    let links = [("ab", 1), ("bc", 1), ("cd", 4), ("de", 1), ("df", 1), ("dx", 4096), ("xy", 1), ("az", 1), ("zd", 1)];
    let links = links.map(|(ends, cost)| json!({"source": ends[..1], "target": ends[1..], "cost": cost}));
    let labels = [
        ("a", "Harbour"),
        ("b", "mast"),
        ("c", "mast"),
        ("d", "Town hall"),
        ("e", ""),
        ("f", ""),
        ("x", ""),
        ("y", ""),
    ];
    let mut nodes = labels.map(|(id, label)| json!({"id": id, "label": label})).to_vec();
    nodes.push(json!({"id": "z", "properties": {"is_online": false}}));
    let weir = Weir::new("");
    let graph = json!({"type": "NetworkGraph", "metric": "ETX", "nodes": nodes, "links": links});
    weir.write("town.json", format!("\u{feff}{graph:#}").replace('\n', "\r\n"));
    weir
}

fn place(weir: &Weir, network: &str, sources: &str, more: &[&str]) -> Value {
    let arguments = [&["place", "--network", network, "--sources", sources, "--format", "json"], more].concat();
    serde_json::from_str(&weir.ok(&arguments)).unwrap()
}

#[test]
fn recommends_a_hub_and_a_relay_and_names_what_is_cut_off() {
    let weir = town();
    let report = place(&weir, "town.json", "harbour, e,f,x,z,a,", &[]);
    let expected = json!({
        "hub": "d",
        "relays": ["c"],
        "routes": [
            {"source": "a", "upstream": "c", "path": ["a", "b", "c", "d"], "traffic": 6.0},
            {"source": "e", "upstream": "d", "path": ["e", "d"], "traffic": 1.0},
            {"source": "f", "upstream": "d", "path": ["f", "d"], "traffic": 1.0},
        ],
        "predicted_traffic": 8.0,
        "random_traffic": 65.0 / 6.0,
        "without_retries": {"direct": 14.0, "relayed": 8.0},
        "unreachable": ["x", "z"],
        "disconnected": [["x", "y"]],
        "offline": ["z"],
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&report[key], value, "{key}"));
    assert_eq!(place(&weir, "town.json", "a,e,f", &["--relays", "0"])["routes"][0]["upstream"], "d");
    let plain = place(&weir, "town.json", "a,e,f", &["--metric", "cost"]);
    assert_eq!([&plain["relays"], &plain["disconnected"]], [&json!([]); 2]);

    let text = weir.ok(&["place", "--network", "town.json", "--sources", "a,e,f,x"]);
    for part in ["hub          d (Town hall)", "a > b > c > d", "26% less", "x has no route", "disconnected x, y"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn says_what_is_wrong_with_a_source_or_a_file() {
    let weir = town();
    let fails = |network, sources, cause| weir.fails(&["place", "--network", network, "--sources", sources], cause);
    fails("town.json", "a,harbor", "no node is called `harbor`; did you mean `Harbour`, with the id `a`?");
    fails("town.json", "mast", "2 nodes are called `mast`; give one's id: b, c");
    fails("town.json", "z", "no node that is online");
    fails("weir.toml", "a", "weir.toml: not a NetJSON graph");
}

/// Checks seeded sets of sources against Floyd and Warshall's distances between all nodes.
fn beats_random_and_meets_the_optimum(name: &str) {
    let path = format!("{}/mesh/{name}", std::env::var("WEIR_TEST_DATA").expect("WEIR_TEST_DATA names the data sets"));
    let graph: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let id = |value: &Value| value.to_string().replace('"', "");
    let ids: Vec<_> = graph["nodes"].as_array().unwrap().iter().map(|node| id(&node["id"])).collect();
    let (at, n) = (|value: &Value| ids.iter().position(|own| *own == id(value)).unwrap(), ids.len());
    let mut far = vec![vec![f64::INFINITY; n]; n];
    (0..n).for_each(|node| far[node][node] = 0.0);
    for link in graph["links"].as_array().unwrap() {
        let quality = |key: &str| link[key].as_f64().unwrap_or(1.0);
        let cost = link["cost"].as_f64().unwrap_or(1.0 / quality("source_tq") / quality("target_tq"));
        let (a, b) = (at(&link["source"]), at(&link["target"]));
        if cost < 4096.0 {
            (far[a][b], far[b][a]) = (cost, cost);
        }
    }
    for (via, a, b) in (0..n * n * n).map(|step| (step / n / n, step / n % n, step % n)) {
        far[a][b] = far[a][b].min(far[a][via] + far[via][b]);
    }
    let reached = |from: usize| (0..n).filter(|&to| far[from][to].is_finite()).collect::<Vec<_>>();
    let part = (0..n).map(reached).max_by_key(Vec::len).unwrap();

    let weir = Weir::new("");
    for count in [3, 5, 10, 20, 50] {
        let (mut savings, mut relayed) = (Vec::new(), 0.0);
        for seed in 0..20 {
            let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
            let sources: Vec<_> = part.sample(&mut random, count).copied().collect();
            let report =
                place(&weir, &path, &Vec::from_iter(sources.iter().map(|&it| ids[it].as_str())).join(","), &[]);
            let traffic = |hub: usize| sources.iter().map(|&source| far[source][hub]).sum::<f64>();
            let (own, all) = (traffic(at(&report["hub"])), Vec::from_iter(part.iter().map(|&hub| traffic(hub))));
            let (best, mean) = (all.iter().copied().fold(own, f64::min), all.iter().sum::<f64>() / all.len() as f64);
            let number = |pointer: &str| report.pointer(pointer).unwrap().as_f64().unwrap();
            for (found, expected) in
                [(own, best), (number("/predicted_traffic"), own), (number("/random_traffic"), mean)]
            {
                assert!((found / expected - 1.0).abs() < 1e-5, "{count} sources, seed {seed}: {found} for {expected}");
            }
            savings.push(1.0 - own / mean);
            relayed += (1.0 - number("/without_retries/relayed") / number("/without_retries/direct")) / 20.0;
        }
        savings.sort_by(f64::total_cmp);
        let (mean, enough) = (savings.iter().sum::<f64>() / 20.0, savings.iter().filter(|&&it| it >= 0.3).count());
        let [least, most] = [savings[0], savings[19]];
        println!(
            "{name}, {count} sources: saves {mean:.4} ({least:.4}–{most:.4}), {enough} save 30%, relays {relayed:.4}"
        );
        assert!(mean >= 0.3);
    }
}

#[test]
#[ignore = "needs the data sets"]
fn leipzig() {
    beats_random_and_meets_the_optimum("freifunk-leipzig.json");
}

#[test]
#[ignore = "needs the data sets"]
fn ninux() {
    beats_random_and_meets_the_optimum("ninux-roma-netjson.json");
}
