use proptest::prelude::*;
use serde_json::json;

use super::*;

fn parse(json: impl ToString) -> Result<Mesh, String> {
    Mesh::parse(&crate::file("mesh.json", &json.to_string()), None).map_err(|error| error.to_string())
}

/// Links are written as `ab 1.5`.
fn netjson(metric: &str, links: &[&str]) -> Result<Mesh, String> {
    let link = |it: &&str| format!(r#"{{"source": "{}", "target": "{}", "cost": {}}}"#, &it[..1], &it[1..2], &it[3..]);
    parse(format!(r#"{{"metric": "{metric}", "links": [{}]}}"#, Vec::from_iter(links.iter().map(link)).join(",")))
}

fn links(mesh: Result<Mesh, String>) -> Vec<String> {
    let Mesh { nodes, links, .. } = mesh.unwrap();
    let show = |Link { ends: [a, b], costs: [forth, back] }| format!("{}{} {forth} {back}", nodes[a].id, nodes[b].id);
    links.into_iter().map(show).collect()
}

#[test]
fn each_direction_takes_its_best_entry_or_else_the_other_direction() {
    let mesh = netjson("ETX", &["ab 3", "ab 2", "ab 4096", "ba 5", "cb \"1.5\"", "cc 1", "cd 0.1"]);
    assert_eq!(links(mesh), ["ab 2 5", "bc 1.5 1.5", "cd 1 1"]);
}

#[test]
fn a_link_that_is_dead_in_one_direction_is_left_out() {
    for dead in ["0", "4096", "null", "Infinity", "NaN", "\"INFINITE\"", "1, \"properties\": {\"status\": \"down\"}"] {
        let mesh = netjson("etx_ff", &["ab 1", &format!("ba {dead}"), "bc 1"]);
        assert_eq!(mesh.as_ref().unwrap().notes[0], "dead links, left out: 1");
        assert_eq!(links(mesh), ["bc 1 1"], "{dead}");
    }
}

#[test]
fn costs_follow_the_metric() {
    for [full, half] in [["1", "0.5"], ["254", "127"], ["1.0", "2.0"]] {
        let mesh = netjson("TQ", &[&format!("ab {full}"), &format!("ba {half}"), &format!("bc {half}"), "cd 0"]);
        assert_eq!(Vec::from_iter(mesh.unwrap().links.iter().map(|link| link.costs[0].round())), [2.0, 4.0]);
    }
    assert_eq!(links(netjson("throughput", &["ab 100", "bc 25"])), ["ab 1 1", "bc 4 4"]);
    assert_eq!(links(netjson("ff_dat_metric", &["ab 9000", "bc 0"])), ["ab 9000 9000", "bc 0 0"]);
    assert!(netjson("TQ", &["ab 90", "bc 100"]).unwrap_err().contains("from 90 to 100; add --metric"));
    assert!(netjson("ETX", &["ab -1"]).unwrap_err().contains("link 1 from a to b: -1 is off"));
    assert!(netjson("ETX", &["ab \"1,5\""]).unwrap_err().contains("link 1: `cost` is \"1,5\""));
}

#[test]
fn a_freifunk_map_has_loose_ids_tunnels_parallel_links_and_offline_nodes() {
    let mesh = parse(json!({
        "nodes": [{"id": 1}, {"node_id": "2"}, {"id": 3, "is_online": false}, {"id": 4}, {"id": 4}],
        "links": [
            {"source": 1.0, "target": 2, "source_tq": 1, "target_tq": 0.25},
            {"source": 2, "target": "1", "source_tq": 0.5, "target_tq": 0.25},
            {"source": 2, "target": 3, "source_tq": 1, "target_tq": 1},
            {"source": 2, "target": 4, "source_tq": 1, "target_tq": 0},
            {"source": "x", "target": "4", "type": "vpn"},
        ],
    }));
    assert!(mesh.as_ref().unwrap().notes.iter().map(|note| note.ends_with(": 1")).eq([true; 4]));
    assert_eq!(links(mesh), ["12 4 4", "4x 1 1"]);
}

#[test]
fn ids_go_before_labels_and_links_may_end_at_other_addresses() {
    let graph = json!({
        "nodes": [
            {"id": "a", "label": "b", "properties": {"hostname": "\"NaN\\"}},
            {"id": "b", "label": "Roof", "local_addresses": ["10.0.0.2"]},
            {"id": "c", "label": "roof"},
        ],
        "links": [{"source": "a", "target": "10.0.0.2"}],
    });
    let mesh = parse(json!({"collection": [graph]})).unwrap();
    assert_eq!(["b", "\"NaN\\", "roof", "ROOF", "d"].map(|name| mesh.find(name)), [&[1][..], &[0], &[2], &[1, 2], &[]]);
    assert_eq!(links(Ok(mesh)), ["ab 1 1"]);
    assert!(parse(json!({"collection": [graph, graph]})).unwrap_err().contains("has 2 graphs"));
    assert!(parse("{}").unwrap_err().contains("no list of `links`"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_order_of_links_decides_nothing(
        (entries, shuffled) in prop::collection::vec("[a-d]{2} [0-3]", 1..12)
            .prop_flat_map(|entries| (Just(entries.clone()), Just(entries).prop_shuffle())),
    ) {
        let read = |entries: &[String]| netjson("ETX", &Vec::from_iter(entries.iter().map(String::as_str))).unwrap();
        prop_assert_eq!(read(&entries), read(&shuffled));
    }
}
