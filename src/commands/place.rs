//! `weir place`: where the hub and the relays should stand in a mesh.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use weir_geo::{Mesh, MeshMetric};
use weir_stats::placement::{Graph, Placement};
use weir_text::TextFile;

use crate::Result;
use crate::cli::word;
use crate::nearest::nearest;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A NetJSON NetworkGraph, or a Freifunk map with source_tq and target_tq
    #[arg(long, value_name = "FILE")]
    network: PathBuf,
    /// The nodes that send, by id, label or host name
    #[arg(long, required = true, value_delimiter = ',', value_name = "A,B,…")]
    sources: Vec<String>,
    /// Recommend at most this many relays
    #[arg(long, default_value_t = 3, value_name = "N")]
    relays: usize,
    /// What the links' costs are: etx, tq, tq100, tq255, inverse-tq, throughput or cost [default: as the file says]
    #[arg(long, value_parser = word::<MeshMetric>)]
    metric: Option<MeshMetric>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Serialize)]
struct Report<'a> {
    hub: &'a str,
    relays: Vec<&'a str>,
    sites: Vec<Site<'a>>,
    routes: Vec<Route<'a>>,
    metric: MeshMetric,
    predicted_traffic: f64,
    random_traffic: f64,
    saving: f64,
    without_retries: Option<WithoutRetries>,
    unreachable: Vec<&'a str>,
    disconnected: Vec<Vec<&'a str>>,
    offline: Vec<&'a str>,
    notes: &'a [String],
}

/// The hub or a relay.
#[derive(Serialize)]
struct Site<'a> {
    id: &'a str,
    name: Option<&'a str>,
    upstream: Option<&'a str>,
    sources: usize,
    links: usize,
    betweenness: f64,
}

#[derive(Serialize)]
struct Route<'a> {
    source: &'a str,
    upstream: Option<&'a str>,
    path: Vec<&'a str>,
    traffic: f64,
}

#[derive(Serialize)]
struct WithoutRetries {
    direct: f64,
    relayed: f64,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let file = TextFile::read(&arguments.network)?;
    let mesh = Mesh::parse(&file, arguments.metric)?;
    let mut sources = Vec::new();
    for name in arguments.sources.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        let node = find(&mesh, name).map_err(|reason| file.error(reason))?;
        sources.extend((!sources.contains(&node)).then_some(node));
    }
    let online: Vec<_> = sources.iter().copied().filter(|&node| mesh.nodes[node].online).collect();
    let graph = Graph::new(mesh.nodes.len(), &mesh.links);
    let placement = Placement::new(&graph, &online, if mesh.metric.measures_loss() { arguments.relays } else { 0 })
        .ok_or("--sources names no node that is online")?;

    let (report, mut out) = (Report::new(&mesh, &graph, &sources, &placement), std::io::stdout().lock());
    match arguments.format {
        Format::Table => report.write(&mut out)?,
        Format::Json => writeln!(out, "{}", serde_json::to_string(&report)?)?,
    }
    Ok(())
}

fn find(mesh: &Mesh, name: &str) -> std::result::Result<usize, String> {
    match &mesh.find(name)[..] {
        &[node] => Ok(node),
        [] => {
            let names =
                mesh.nodes.iter().flat_map(|it| it.names.iter().chain([&it.id]).map(|own| (own.as_str(), &it.id)));
            // The id helps where two spellings look alike, as with accents that are stored apart from their letter.
            let hint = match nearest(name, names) {
                Some((own, id)) if own != id => format!("; did you mean `{own}`, with the id `{id}`?"),
                Some((id, _)) => format!("; did you mean `{id}`?"),
                None => String::new(),
            };
            Err(format!("no node is called `{name}`{hint}"))
        }
        several => {
            let ids: Vec<_> = several.iter().map(|&node| mesh.nodes[node].id.as_str()).collect();
            Err(format!("{} nodes are called `{name}`; give one's id: {}", ids.len(), some(&ids)))
        }
    }
}

/// A list that fits a line.
fn some(items: &[&str]) -> String {
    const SHOWN: usize = 8;
    match items.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

impl<'a> Report<'a> {
    fn new(mesh: &'a Mesh, graph: &Graph, sources: &[usize], placement: &Placement) -> Self {
        let Placement { hub, relays, routes, traffic, random_traffic, without_retries: stages, .. } = placement;
        let id = |node: &usize| mesh.nodes[*node].id.as_str();
        let ids = |nodes: &[usize]| nodes.iter().map(id).collect::<Vec<_>>();
        let upstream = |path: &[usize]| path[1..].iter().find(|&node| node == hub || relays.contains(node)).map(id);
        let site = |node: &usize| {
            let onward = || routes.iter().filter_map(|it| Some(&it.path[it.path.iter().position(|at| at == node)?..]));
            Site {
                id: id(node),
                name: mesh.nodes[*node].names.first().map(String::as_str),
                upstream: onward().next().and_then(upstream),
                sources: onward().count(),
                links: graph.degree(*node),
                betweenness: placement.betweenness[*node],
            }
        };
        let route = |path: &[usize], traffic| Route {
            source: id(&path[0]),
            upstream: upstream(path),
            path: ids(path),
            traffic,
        };
        let retries = stages.first().zip(stages.last()).filter(|_| mesh.metric.measures_loss());
        Self {
            hub: id(hub),
            relays: ids(relays),
            sites: std::iter::once(hub).chain(relays).map(site).collect(),
            routes: routes.iter().map(|it| route(&it.path, it.traffic)).collect(),
            metric: mesh.metric,
            predicted_traffic: *traffic,
            random_traffic: *random_traffic,
            saving: if *random_traffic > 0.0 { 1.0 - traffic / random_traffic } else { 0.0 },
            without_retries: retries.map(|(&direct, &relayed)| WithoutRetries { direct, relayed }),
            unreachable: sources.iter().filter(|&&node| routes.iter().all(|it| it.path[0] != node)).map(id).collect(),
            disconnected: placement
                .disconnected
                .iter()
                .filter(|part| mesh.nodes[part[0]].online)
                .map(|it| ids(it))
                .collect(),
            offline: mesh.nodes.iter().filter(|node| !node.online).map(|node| node.id.as_str()).collect(),
            notes: &mesh.notes,
        }
    }

    fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let mut line = |heading: &str, text: String| writeln!(out, "{heading:<13}{text}");
        let to = |upstream: Option<&str>| upstream.map_or_default(|id| format!(", sends to {id}"));
        for &Site { id, name, upstream, sources, links, betweenness } in &self.sites {
            let name = name.filter(|&name| name != id).map_or_default(|name| format!(" ({name})"));
            let facts = format!("sources {sources}, links {links}, betweenness {betweenness:.2}");
            line(if id == self.hub { "hub" } else { "relay" }, format!("{id}{name}: {facts}{}", to(upstream)))?;
        }
        for Route { upstream, path, traffic, .. } in &self.routes {
            line("route", format!("{}: traffic {traffic:.2}{}", path.join(" > "), to(*upstream)))?;
        }
        let Self { predicted_traffic: own, random_traffic: random, saving, .. } = self;
        let unit = if self.metric.measures_loss() { "transmissions" } else { "in link costs" };
        let against = format!("{:.0}% less than {random:.2} with a random hub", saving * 100.0);
        line("traffic", format!("{own:.2} {unit} for a packet from each source, {against}"))?;
        match self.without_retries {
            Some(WithoutRetries { direct, relayed }) if !self.relays.is_empty() => {
                line(
                    "no retries",
                    format!("{relayed:.2} with the relays and {direct:.2} without, if links never retry"),
                )?;
            }
            _ => line("relays", "none".into())?,
        }
        for id in &self.unreachable {
            let reason = if self.offline.contains(id) { "is offline" } else { "has no route to the hub" };
            line("unreachable", format!("{id} {reason}, and is not counted"))?;
        }
        let (alone, parts): (Vec<_>, Vec<_>) = self.disconnected.iter().cloned().partition(|part| part.len() == 1);
        parts.iter().try_for_each(|part| line("disconnected", some(part)))?;
        for (heading, ids) in [("isolated", &alone.concat()), ("offline", &self.offline)] {
            if !ids.is_empty() {
                line(heading, some(ids))?;
            }
        }
        self.notes.iter().try_for_each(|note| line("note", note.clone()))
    }
}
