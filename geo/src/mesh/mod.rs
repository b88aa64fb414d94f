//! A mesh's nodes and links, from a NetJSON graph or a Freifunk map with `source_tq` and `target_tq`.
//!
//! Nodes and links are sorted by id, so the order of the file decides nothing.

mod metric;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

pub use metric::MeshMetric;
use serde_json::Value;
use weir_stats::placement::Link;

use crate::{Error, TextFile};

#[derive(Debug, PartialEq)]
pub struct MeshNode {
    pub id: String,
    /// Its label, host name and further addresses.
    pub names: Vec<String>,
    pub online: bool,
}

#[derive(Debug, PartialEq)]
pub struct Mesh {
    pub nodes: Vec<MeshNode>,
    /// The usable ones, at most one for a pair of nodes.
    pub links: Vec<Link>,
    pub metric: MeshMetric,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

impl Mesh {
    /// `metric` overrides the file's.
    pub fn parse(file: &TextFile, metric: Option<MeshMetric>) -> Result<Self, Error> {
        let json: Value = serde_json::from_str(&quote_infinities(&file.text))
            .map_err(|error| file.error(format!("not a NetJSON graph or mesh map, which are JSON: {error}")))?;
        graph(&json).and_then(|graph| Self::read(graph, metric)).map_err(|reason| file.error(reason))
    }

    /// The nodes that `name` may mean. An id goes before other names, and the exact spelling before another case.
    pub fn find(&self, name: &str) -> Vec<usize> {
        if let Ok(node) = self.nodes.binary_search_by_key(&rank(name), |node| rank(&node.id)) {
            return vec![node];
        }
        let all = |is: &dyn Fn(&String) -> bool| -> Vec<usize> {
            (0..self.nodes.len()).filter(|&at| is(&self.nodes[at].id) || self.nodes[at].names.iter().any(is)).collect()
        };
        let (exact, lower) = (all(&|own| own == name), name.to_lowercase());
        if exact.is_empty() { all(&|own| own.to_lowercase() == lower) } else { exact }
    }

    fn read(graph: &Value, metric: Option<MeshMetric>) -> Result<Self, String> {
        let links = graph["links"].as_array().or(graph["edges"].as_array());
        let links =
            links.ok_or("no list of `links`; give a NetJSON NetworkGraph, or a map with `nodes` and `links`")?;
        let entries = each(links, "link", Entry::read)?;
        let listed = each(graph["nodes"].as_array().map_or(&[], Vec::as_slice), "node", node)?;
        let (nodes, unlisted) = complete(listed, &entries);
        if nodes.is_empty() {
            return Err("the graph has no nodes".into());
        }
        let index = index(&nodes);

        let (name, costs) = (text(&graph["metric"]), Vec::from_iter(entries.iter().filter_map(|entry| entry.cost)));
        let stated = metric.is_some();
        let metric = match metric {
            Some(metric) => metric,
            None if entries.iter().any(|entry| entry.qualities.is_some()) => {
                let qualities = Vec::from_iter(entries.iter().filter_map(|entry| entry.qualities).flatten());
                // These fields are never inverse, so anything above 1 is on another scale.
                MeshMetric::of("TQ", &qualities)
                    .map(|it| if it == MeshMetric::InverseTq { MeshMetric::Tq } else { it })?
            }
            None => MeshMetric::of(name.as_deref().unwrap_or_default(), &costs)?,
        };
        let fastest = costs.iter().copied().filter(|cost| cost.is_finite()).fold(0.0, f64::max);

        // For each pair, the best cost in each direction, and the best of the entries that measure both.
        let mut pairs: BTreeMap<[usize; 2], [Option<f64>; 3]> = BTreeMap::new();
        let mut unmeasured = 0;
        for (at, entry) in entries.iter().enumerate() {
            let one_way = |value: f64| {
                let [source, target] = &entry.ends;
                metric.one_way(value, fastest).ok_or_else(|| {
                    format!(
                        "link {} from {source} to {target}: {value} is off the metric's scale; see --metric",
                        at + 1
                    )
                })
            };
            let [a, b] = entry.ends.each_ref().map(|end| index[end.as_str()]);
            let direction = usize::from(a > b);
            let (slot, cost) = match (entry.qualities, entry.cost) {
                _ if !entry.up => (direction, f64::INFINITY),
                (Some([forth, back]), _) => {
                    (2, metric.both_ways([one_way(forth)?, one_way(back)?]).map_or(f64::INFINITY, |[a, b]| a.max(b)))
                }
                (None, Some(cost)) => (direction, one_way(cost)?),
                // JavaScript writes infinity as null.
                (None, None) if entry.null_cost && !costs.is_empty() => (direction, f64::INFINITY),
                (None, None) => {
                    unmeasured += 1;
                    (direction, 1.0)
                }
            };
            if a != b && nodes[a].online && nodes[b].online {
                let best = &mut pairs.entry([a.min(b), a.max(b)]).or_default()[slot];
                *best = Some(best.map_or(cost, |best| best.min(cost)));
            }
        }
        let usable = pairs.iter().filter_map(|(&ends, &[forth, back, both])| {
            let directed = forth.or(back).and_then(|one| metric.both_ways([one, back.unwrap_or(one)]));
            let both = both.filter(|cost| cost.is_finite());
            let costs = directed.map(|costs| costs.map(|cost| both.map_or(cost, |both| both.min(cost))));
            Some(Link { ends, costs: costs.or(both.map(|cost| [cost; 2]))? })
        });
        let links: Vec<_> = usable.collect();

        let counts = [
            ("dead links, left out", pairs.len() - links.len()),
            ("offline nodes, left out", nodes.iter().filter(|node| !node.online).count()),
            ("links without a measurement, counted as 1", unmeasured),
            ("nodes that only links name", unlisted),
        ];
        let mut notes: Vec<_> = counts.iter().filter(|it| it.1 > 0).map(|(what, n)| format!("{what}: {n}")).collect();
        if metric == MeshMetric::Cost && !stated && !costs.is_empty() {
            let name = name.map_or("no metric is named".into(), |name| format!("the metric is {name}"));
            notes.push(format!("{name}, so lower costs are taken as better and loss as unknown; see --metric"));
        }
        Ok(Self { nodes, links, metric, notes })
    }
}

/// A link as the file has it.
struct Entry {
    ends: [String; 2],
    cost: Option<f64>,
    null_cost: bool,
    qualities: Option<[f64; 2]>,
    up: bool,
}

impl Entry {
    fn read(link: &Value) -> Result<Self, String> {
        let end = |key: &str| text(&link[key]).ok_or_else(|| format!("`{key}` must be a node's id"));
        let (forth, back) = (number(link, "source_tq")?, number(link, "target_tq")?);
        Ok(Self {
            ends: [end("source")?, end("target")?],
            cost: number(link, if link.get("cost").is_some() { "cost" } else { "weight" })?,
            null_cost: link.get("cost").is_some_and(Value::is_null),
            qualities: forth.or(back).map(|one| [one, back.unwrap_or(one)]),
            up: is_up(link),
        })
    }
}

/// The graph itself, or the only one in a NetworkCollection.
fn graph(json: &Value) -> Result<&Value, String> {
    let Some(members) = json["collection"].as_array().or(json.as_array()) else { return Ok(json) };
    match members.iter().filter(|member| member["links"].is_array()).collect::<Vec<_>>()[..] {
        [graph] => Ok(graph),
        ref graphs => Err(format!("the collection has {} graphs; give a file with one", graphs.len())),
    }
}

fn each<T>(items: &[Value], what: &str, read: fn(&Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    items.iter().zip(1..).map(|(item, at)| read(item).map_err(|reason| format!("{what} {at}: {reason}"))).collect()
}

fn node(node: &Value) -> Result<MeshNode, String> {
    let id = text(&node["id"]).or_else(|| text(&node["node_id"])).ok_or("it has no `id`")?;
    let labels = ["label", "name", "hostname"].into_iter().flat_map(|key| [&node[key], &node["properties"][key]]);
    let addresses = node["local_addresses"].as_array().into_iter().flatten();
    Ok(MeshNode { id, names: labels.chain(addresses).filter_map(text).collect(), online: is_up(node) })
}

/// Merges nodes that are listed twice, and adds and counts those that only links name.
fn complete(mut nodes: Vec<MeshNode>, entries: &[Entry]) -> (Vec<MeshNode>, usize) {
    let sort = |nodes: &mut Vec<MeshNode>| {
        nodes.sort_by(|a, b| (rank(&a.id), &a.names).cmp(&(rank(&b.id), &b.names)));
        nodes.dedup_by(|later, first| {
            if later.id == first.id {
                first.names.append(&mut later.names);
                first.online |= later.online;
            }
            later.id == first.id
        });
    };
    sort(&mut nodes);
    let (known, listed) = (index(&nodes), nodes.len());
    let unknown = entries.iter().flat_map(|entry| &entry.ends).filter(|end| !known.contains_key(end.as_str()));
    let more: Vec<_> = unknown.map(|id| MeshNode { id: id.clone(), names: Vec::new(), online: true }).collect();
    nodes.extend(more);
    sort(&mut nodes);
    let unlisted = nodes.len() - listed;
    (nodes, unlisted)
}

/// Nodes by id, and by every other name that only one has, as links may end at a node's second address.
fn index(nodes: &[MeshNode]) -> HashMap<&str, usize> {
    let mut names = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        for name in &node.names {
            names
                .entry(name.as_str())
                .and_modify(|own: &mut Option<_>| *own = own.filter(|&own| own == at))
                .or_insert(Some(at));
        }
    }
    let ids = nodes.iter().enumerate().map(|(at, node)| (node.id.as_str(), at));
    names.into_iter().filter_map(|(name, node)| Some((name, node?))).chain(ids).collect()
}

/// Sorts 9 before 10.
fn rank(id: &str) -> (usize, &str) {
    (id.len(), id)
}

/// One id may be written 77, 77.0 and "77" in the same file.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) if number.is_f64() => number.as_f64().map(|number| number.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn number(link: &Value, key: &str) -> Result<Option<f64>, String> {
    let value = if link[key].is_null() { &link["properties"][key] } else { &link[key] };
    let number = match value.as_str().map(str::trim) {
        None if value.is_null() => return Ok(None),
        None => value.as_f64(),
        Some("") => return Ok(None),
        Some(word) if word.eq_ignore_ascii_case("infinite") => Some(f64::INFINITY),
        Some(digits) => digits.parse().ok(),
    };
    number.map(Some).ok_or_else(|| format!("`{key}` is {value}, not a number such as 1.5"))
}

fn is_up(item: &Value) -> bool {
    let is_any = |value: &Value, words: &[&str]| {
        text(value).is_some_and(|text| words.iter().any(|word| word.eq_ignore_ascii_case(&text)))
    };
    let is_false = |value: &Value| *value == false || is_any(value, &["false", "no", "0"]);
    ![item, &item["properties"], &item["flags"]]
        .iter()
        .any(|it| is_false(&it["online"]) || is_false(&it["is_online"]) || is_any(&it["status"], &["down", "offline"]))
}

/// Python writes `Infinity` and `NaN` bare, which JSON forbids.
fn quote_infinities(json: &str) -> String {
    let (mut quoted, mut in_string) = (String::with_capacity(json.len()), false);
    for piece in json.split_inclusive('"') {
        if !in_string && piece.contains(['I', 'N']) {
            quoted += &piece.replace("Infinity", "\"inf\"").replace("NaN", "\"NaN\"");
        } else {
            quoted += piece;
        }
        in_string ^= piece.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count() % 2 == 0;
    }
    quoted
}
