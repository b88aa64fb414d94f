//! GeoDa's two formats: GAL lists each node's neighbours, and GWT has one weighted link a line.

use super::Network;
use super::builder::Builder;
use super::tables::weight;
use crate::{Error, TextFile};

/// The number of nodes, the column of ids, and what follows the header, which is `count` or `0 count layer id`.
fn split_header(file: &TextFile) -> Result<(usize, Option<String>, &str), Error> {
    let (header, body) = file.text.trim_start().split_once(['\n', '\r']).unwrap_or_default();
    let words: Vec<&str> = header.split_whitespace().collect();
    let count = words.get(usize::from(words.len() > 1)).filter(|_| words.len() != 3 || words[0] == "0");
    let count = count
        .and_then(|count| count.parse().ok())
        .ok_or_else(|| file.error("its first line must give its number of nodes"))?;
    Ok((count, words.last().filter(|_| words.len() > 3).map(|&id| id.into()), body))
}

pub(super) fn gal(file: &TextFile) -> Result<Network, Error> {
    let (count, id_column, body) = split_header(file)?;
    let (mut builder, mut listed) = (Builder::with_capacity(count.min(body.len() / 4)), Vec::new());
    let mut words = body.split_ascii_whitespace();
    while let Some(id) = words.next() {
        let degree = words.next().and_then(|word| word.parse::<usize>().ok());
        let degree =
            degree.ok_or_else(|| file.error(format!("node {id} is not followed by its number of neighbours")))?;
        let from = builder.node(id);
        listed.resize(builder.ids.len(), false);
        if std::mem::replace(&mut listed[from as usize], true) {
            return Err(file.error(format!("node {id} is listed twice, or a count before it is wrong")));
        }
        for _ in 0..degree {
            let to = words.next().ok_or_else(|| file.error(format!("the file ends within the neighbours of {id}")))?;
            let to = builder.node(to);
            builder.links.push((from, to));
        }
    }
    let found = listed.iter().filter(|&&listed| listed).count();
    if found != count {
        return Err(file.error(format!("the header promises {count} nodes, but {found} are listed")));
    }
    if let Some((_, id)) = builder.ids.iter().enumerate().find(|(at, _)| listed.get(*at) != Some(&true)) {
        return Err(file.error(format!("{id} is named as a neighbour, but is not listed as a node")));
    }
    Ok(Network { id_column, ..builder.finish() })
}

/// If it is `binary`, a line with a 0 is a link too.
pub(super) fn gwt(file: &TextFile, binary: bool) -> Result<Network, Error> {
    let (count, id_column, body) = split_header(file)?;
    let mut builder = Builder::with_capacity(count.min(body.len() / 4));
    for line in body.split(['\n', '\r']).filter(|line| !line.trim().is_empty()) {
        let mut words = line.split_ascii_whitespace();
        let [Some(from), Some(to), Some(given), None] = [(); 4].map(|()| words.next()) else {
            return Err(file.error(format!("{line:?} is not two nodes and a weight")));
        };
        let link = (builder.node(from), builder.node(to));
        builder.links.push(link);
        let given = weight(given, true).map_err(|wrong| file.error(format!("in {line:?}, {wrong}")))?;
        builder.weights.extend((!binary).then_some(given));
    }
    if builder.ids.len() > count {
        return Err(file.error(format!("the header promises {count} nodes, but {} are linked", builder.ids.len())));
    }
    Ok(Network { id_column, ..builder.finish() })
}

/// Whether they differ widely, and yet are the same both ways and never longer than a detour. Weights that
/// fall with distance, or that sum to 1, are not.
pub(super) fn are_distances(weights: &weir_stats::Weights) -> bool {
    const LOOKED_AT: usize = 20_000;
    let links: hashbrown::HashMap<(u32, u32), f64> =
        weights.iter().map(|(from, to, weight)| ((from, to), weight)).take(1 << 20).collect();
    let (least, most) = links.values().fold((f64::MAX, 0f64), |(least, most), &it| (least.min(it), most.max(it)));
    let mut triangles = 0;
    for (from, to, direct) in weights.iter().take(LOOKED_AT) {
        let detours = weights
            .neighbours(from as usize)
            .iter()
            .take(16)
            .filter_map(|&via| Some(links.get(&(from, via))? + links.get(&(via, to))?));
        let is_mutual = links.get(&(to, from)).is_none_or(|back| (back - direct).abs() <= 1e-4 * direct);
        if !is_mutual || detours.inspect(|_| triangles += 1).any(|detour| direct > 1.0001 * detour) {
            return false;
        }
    }
    triangles >= 20 && most > 2.0 * least
}
