//! EPANET's `.inp`: junctions, tanks and reservoirs, joined by pipes, pumps and valves.

use std::collections::BTreeMap;

use hashbrown::HashSet;

use super::Network;
use super::builder::Builder;
use crate::{Error, TextFile, table};

const NODES: [&str; 3] = ["junctions", "reservoirs", "tanks"];
const LINKS: [&str; 3] = ["pipes", "pumps", "valves"];
/// With these units of flow, the first of which is the default, lengths are in feet.
const AMERICAN: [&str; 5] = ["GPM", "CFS", "MGD", "IMGD", "AFD"];
const FOOT: f64 = 0.3048;

/// A line's number and words.
type Line<'a> = (usize, Vec<&'a str>);

pub(super) fn read(file: &TextFile) -> Result<Network, Error> {
    let sections = sections(&file.text);
    let lines = |name: &str| sections.get(name).into_iter().flatten();
    let is = |word: Option<&&str>, expected: &str| word.is_some_and(|word| word.eq_ignore_ascii_case(expected));
    let mut builder = Builder::default();
    for (number, words) in NODES.into_iter().flat_map(lines) {
        if builder.ids.len() != builder.node(words[0]) as usize {
            return Err(file.error(format!("line {number}: there is already a node {}", words[0])));
        }
    }
    if builder.ids.is_empty() {
        return Err(file.error("it has no [JUNCTIONS], and so is no EPANET network"));
    }
    let units = lines("options").find(|(_, words)| is(words.first(), "units")).and_then(|(_, words)| words.get(1));
    let metres = if units.is_none() || AMERICAN.iter().any(|unit| is(units, unit)) { FOOT } else { 1.0 };
    if LINKS.into_iter().flat_map(lines).next().is_none() {
        return Err(file.error("it has no [PIPES], and so is no EPANET network"));
    }
    let is_pump = |id: &str| lines("pumps").any(|(_, words)| words[0] == id);
    let statuses: BTreeMap<&str, bool> = lines("status")
        .map(|(_, words)| (words[0], is(words.get(1), "closed") || is(words.get(1), "0") && is_pump(words[0])))
        .collect();
    // A link that starts closed, and that a control or a rule sets to anything else, carries water.
    let actions = lines("controls").map(|(_, words)| &words[..]).chain(rule_actions(lines("rules")));
    let opened: HashSet<&str> = actions
        .filter(|words| words.len() > 2 && !words.iter().take(5).any(|word| is(Some(word), "closed")))
        .map(|words| words[1])
        .collect();
    let mut closed = 0;
    for (kind, (number, words)) in LINKS.into_iter().flat_map(|kind| lines(kind).map(move |line| (kind, line))) {
        let wrong = |what: String| file.error(format!("line {number}: link {} {what}", words[0]));
        let end = |at: usize| {
            let id = words.get(at).ok_or_else(|| wrong("does not name two nodes".into()))?;
            builder.known(id).ok_or_else(|| wrong(format!("ends at {id}, which is not a node")))
        };
        let (from, to) = (end(1)?, end(2)?);
        let length = if kind == "pipes" { words.get(3).and_then(|length| table::number(length)) } else { Some(0.0) };
        let length = metres
            * length.filter(|length| (0.0..=f64::MAX).contains(length)).ok_or_else(|| wrong("has no length".into()))?;
        if statuses.get(words[0]).copied().unwrap_or(is(words.last(), "closed")) && !opened.contains(words[0]) {
            closed += 1;
            continue;
        }
        builder.links.extend([(from, to), (to, from)]);
        builder.lengths.extend([length; 2]);
    }
    let mut network = builder.finish();
    network.parts =
        NODES.into_iter().chain(LINKS).map(|kind| (kind, lines(kind).count())).chain([("closed", closed)]).collect();
    network.sites = lines("junctions").filter_map(|(_, words)| network.position(words[0])).collect();
    network.sites.sort_unstable();
    network.coordinates = vec![None; network.ids.len()];
    for (_, words) in lines("coordinates") {
        if let (Some(at), [_, x, y, ..]) = (network.position(words[0]), &words[..]) {
            network.coordinates[at as usize] = table::number(x).zip(table::number(y));
        }
    }
    Ok(network)
}

/// The filled lines of each section, without comments.
fn sections(text: &str) -> BTreeMap<String, Vec<Line<'_>>> {
    let (mut sections, mut name) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for (line, number) in text.split_inclusive('\n').flat_map(|line| line.trim_end().split('\r')).zip(1..) {
        let line = line.split(';').next().unwrap_or_default().trim();
        // An id in quotes may have spaces.
        let words = line
            .split('"')
            .enumerate()
            .flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        match (line.strip_prefix('['), words.collect::<Vec<_>>()) {
            (Some(heading), _) => name = heading.split(']').next().unwrap_or_default().trim().to_lowercase(),
            (None, words) if !words.is_empty() => sections.entry(name.clone()).or_default().push((number, words)),
            _ => {}
        }
    }
    sections
}

/// What rules do, each as a control would spell it: the kind of link, its id, and the rest.
fn rule_actions<'a>(lines: impl Iterator<Item = &'a Line<'a>>) -> impl Iterator<Item = &'a [&'a str]> {
    let mut acting = false;
    lines.filter_map(move |(_, words)| {
        let word = words[0].to_lowercase();
        acting = ["then", "else"].contains(&&*word) || acting && word == "and";
        acting.then(|| &words[1..])
    })
}
