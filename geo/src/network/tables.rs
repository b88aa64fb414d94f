//! Delimited tables of links: edge lists and adjacency matrices.

use hashbrown::HashSet;

use super::Network;
use super::builder::Builder;
use crate::{Error, Row, TextFile, TextTable, table};

/// Headings of an edge list's two ends, compared without case or punctuation.
const ENDS: [[&str; 2]; 16] = [
    ["from", "to"],
    ["source", "target"],
    ["node1", "node2"],
    ["src", "dst"],
    ["start", "end"],
    ["origin", "destination"],
    ["focal", "neighbor"],
    ["node", "neighbour"],
    ["node", "neighbor"],
    ["sensor", "neighbour"],
    ["sensor1", "sensor2"],
    ["id1", "id2"],
    ["nodea", "nodeb"],
    ["a", "b"],
    ["u", "v"],
    ["i", "j"],
];

/// `nodes` are a network's, whether linked or not. A matrix without labels has those in order, or else the
/// `names`, or else 1 to n.
pub(super) fn read(file: &TextFile, nodes: Option<&[&str]>, names: Option<&[&str]>) -> Result<Network, Error> {
    let table = TextTable::parse(file, b' ')?;
    matrix(file, &table, nodes.or(names)).unwrap_or_else(|| edge_list(file, &table, nodes.unwrap_or_default()))
}

pub(super) fn weight(text: &str, decimal_comma: bool) -> Result<f64, String> {
    match weir_text::parse_number(text.as_bytes(), decimal_comma) {
        Ok(weight) if (0.0..=1e100).contains(&weight) => Ok(weight),
        Err(reason) if table::number(text).is_some() => Err(format!("{text:?} {reason}")),
        _ => Err(format!("{text:?} is not a number of 0 or more")),
    }
}

/// `None` if the table is not square, with or without labels above it and beside it.
fn matrix(file: &TextFile, table: &TextTable, names: Option<&[&str]>) -> Option<Result<Network, Error>> {
    let (first, last, height) = (table.rows.first()?, table.rows.last()?, table.rows.len());
    let width = last.fields().count().min(1 + last.fields().enumerate().filter(|(_, it)| !it.is_empty()).last()?.0);
    let is_number = |text: &str| table::number(text).is_some();
    let (has_header, has_labels) = match height.checked_sub(width) {
        Some(0) if !is_number(first.get(0)) || first.filled() < width => (true, true),
        Some(0) => (false, false),
        Some(1) => (true, false),
        None if height + 1 == width => (false, true),
        _ => return None,
    };
    let (rows, skip) = (&table.rows[usize::from(has_header)..], usize::from(has_labels));
    // A short edge list has a matrix's shape too. A matrix is all numbers, with one value all along its diagonal.
    let diagonal: HashSet<_> =
        rows.iter().enumerate().map(|(at, row)| table::number(row.get(skip + at)).map(f64::to_bits)).collect();
    let is_small = rows.len() < 10;
    if rows.len() < 3
        || is_small && (diagonal.len() > 1 || end_columns(first).is_some_and(|[from, _]| first.get(from).len() > 1))
        || !last.fields().take(width).skip(skip).all(|it| is_number(it) || it.is_empty())
    {
        return None;
    }
    let numbered: Vec<String> = (1..=rows.len()).map(|number| number.to_string()).collect();
    let beside = || rows.iter().map(|row| row.get(0)).collect::<Vec<_>>();
    let above = || {
        first
            .fields()
            .filter(|label| !label.is_empty())
            .skip(first.filled().saturating_sub(rows.len()))
            .collect::<Vec<_>>()
    };
    let labels = match (has_header, has_labels) {
        (true, _) => above(),
        (false, true) => beside(),
        (false, false) => names.map_or_else(|| numbered.iter().map(String::as_str).collect(), Vec::from),
    };
    let build = || {
        let mut builder = Builder::default();
        labels.iter().for_each(|label| _ = builder.node(label));
        if builder.ids.len() != rows.len() || labels.len() != rows.len() {
            return Err(format!("the matrix has {} rows, for {} distinct nodes", rows.len(), builder.ids.len()));
        }
        let mut seen = HashSet::new();
        for (at, row) in (0..).zip(rows) {
            let from = if has_labels { builder.known(row.get(0)).filter(|&from| seen.insert(from)) } else { Some(at) };
            let from = from.ok_or_else(|| {
                format!("line {}: {:?} does not name one of the columns, or comes twice", row.line(), row.get(0))
            })?;
            if row.fields().count() < width || row.fields().skip(width).any(|extra| !extra.is_empty()) {
                return Err(format!(
                    "line {} has {} fields, and the last has {width}",
                    row.line(),
                    row.fields().count()
                ));
            }
            for (to, cell) in (0..).zip(row.fields().skip(skip)).filter(|(_, cell)| !cell.is_empty() && *cell != "0") {
                builder.weights.push(
                    weight(cell, table.delimiter == b';').map_err(|wrong| format!("line {}: {wrong}", row.line()))?,
                );
                builder.links.push((from, to));
            }
        }
        Ok(builder.finish())
    };
    Some(build().map_err(|reason| file.error(reason)))
}

fn edge_list(file: &TextFile, table: &TextTable, nodes: &[&str]) -> Result<Network, Error> {
    let Some(first) = table.rows.first() else { return Err(file.error("holds no edges")) };
    // `node1,node2` may just as well be an edge, and then those nodes occur again.
    let recurs = |at: usize, ends: [usize; 2]| {
        let others = table.rows.iter().enumerate().filter(|(other, _)| *other != at);
        others
            .flat_map(|(_, row)| ends.map(|end| row.get(end)))
            .any(|id| ends.iter().any(|&end| table.rows[at].get(end) == id))
    };
    let header = table
        .rows
        .iter()
        .take(10)
        .enumerate()
        .find_map(|(at, row)| Some((at, end_columns(row).filter(|&ends| !recurs(at, ends))?)));
    let numbered = |row: &Row| row.fields().any(|field| field.contains(|letter: char| letter.is_ascii_digit()));
    let ([from, to], rows) = match header {
        Some((at, ends)) => (ends, &table.rows[at + 1..]),
        None if first.filled() != 2 => {
            return Err(file.error(format!(
                "its {} rows of {} columns are no edge list (two columns, or a header with `from` and `to`), no square \
                matrix, and no places (a header with `lon` and `lat`, or `x` and `y`, and `nearest` or `within`)",
                table.rows.len(),
                first.fields().count()
            )));
        }
        // Two words above ids that all have digits are a header, whatever they say.
        None if !numbered(first)
            && table.rows.len() > 1
            && table.rows[1..].iter().all(numbered)
            && !recurs(0, [0, 1]) =>
        {
            ([0, 1], &table.rows[1..])
        }
        None => ([0, 1], &table.rows[..]),
    };
    let column = |names: &[&str]| {
        let is_named = |heading: &str| {
            heading.split(|letter: char| !letter.is_alphabetic()).any(|word| names.contains(&&*word.to_lowercase()))
        };
        header.and_then(|(at, _)| table.rows[at].fields().position(is_named))
    };
    let (weights, lengths, status) = (column(&["weight"]), column(&["length", "distance"]), column(&["status"]));
    let mut builder = Builder::default();
    nodes.iter().for_each(|node| _ = builder.node(node));
    for row in rows {
        if row.get(from).is_empty() || row.get(to).is_empty() {
            return Err(file.error(format!("line {} does not name two nodes", row.line())));
        }
        let link = (builder.node(row.get(from)), builder.node(row.get(to)));
        if status.is_some_and(|status| row.get(status).eq_ignore_ascii_case("closed")) {
            continue;
        }
        let number = |column| {
            weight(row.get(column), table.delimiter == b';')
                .map_err(|wrong| file.error(format!("line {}: {wrong}", row.line())))
        };
        builder.links.push(link);
        builder.weights.extend(weights.map(number).transpose()?);
        // A pump or a valve has no length.
        builder.lengths.extend(
            lengths
                .map(|column| if ["", "-", "NA"].contains(&row.get(column)) { Ok(0.0) } else { number(column) })
                .transpose()?,
        );
    }
    // An edge goes both ways, unless the way back has a weight of its own.
    let given: HashSet<(u32, u32)> = builder.links.iter().copied().filter(|_| weights.is_some()).collect();
    for at in 0..builder.links.len() {
        let back = (builder.links[at].1, builder.links[at].0);
        if !given.contains(&back) {
            builder.links.push(back);
            builder.weights.extend(builder.weights.get(at).copied());
            builder.lengths.extend(builder.lengths.get(at).copied());
        }
    }
    // With lengths it is a network of pipes or roads, where only some nodes may have sensors.
    let network = builder.finish();
    Ok(Network { sites: (0..network.ids.len() as u32).filter(|_| lengths.is_some()).collect(), ..network })
}

fn end_columns(row: &Row) -> Option<[usize; 2]> {
    let plain = |field: &str| field.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let headings: Vec<String> = row.fields().map(plain).collect();
    let column = |end: &str| {
        let is_end = |heading: &String| {
            heading.strip_prefix(end).is_some_and(|rest| ["", "id", "node", "nodeid"].contains(&rest))
        };
        headings.iter().position(is_end)
    };
    ENDS.iter().find_map(|[from, to]| Some([column(from)?, column(to)?]))
}
