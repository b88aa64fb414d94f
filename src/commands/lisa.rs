//! `weir lisa`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use weir_geo::Layer;
use weir_speed::kinds::list_ids;
use weir_sql::spatial::{GLOBAL_FIELDS, Map, Options, Scaling, local_fields};
use weir_stats::lisa::Statistic;

use super::network::Linking;
use crate::Result;
use crate::cli::{Format, word};
use crate::input::nodes::Table;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The neighbours: an .inp, .gal or .gwt file, an edge list, a matrix, or places in a Shapefile, GeoJSON or CSV
    #[arg(long, value_name = "FILE")]
    weights: PathBuf,
    /// One row per node: CSV with a header, or a .dbf, Shapefile or GeoJSON
    #[arg(long, value_name = "FILE")]
    values: PathBuf,
    /// The column of values; give it again for each further parameter
    #[arg(long, required = true)]
    column: Vec<String>,
    /// The column of node ids [default: rows are nodes 1…n]
    #[arg(long)]
    id: Option<String>,
    /// moran, geary, g, g_star or bivariate [default: moran, or with --against, bivariate]
    #[arg(long, value_parser = word::<Statistic>)]
    statistic: Option<Statistic>,
    /// For bivariate Moran's I, the column of the neighbours' values
    #[arg(long, value_name = "COLUMN")]
    against: Option<String>,
    /// Print Moran's I, Geary's C and G of the whole map, in place of a row per node
    #[arg(long, conflicts_with_all = ["statistic", "against", "permutations"])]
    global: bool,
    /// [default: 9999]
    #[arg(long)]
    permutations: Option<u32>,
    /// What the variance divides by: n, or n-1 as in PySAL and GeoDa
    #[arg(long, default_value = "n", value_parser = word::<Scaling>)]
    scaling: Scaling,
    /// Give the p of the rarer tail alone, as PySAL and GeoDa do
    #[arg(long)]
    one_sided: bool,
    /// Seeds the permutations
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The property or column that names the nodes in --weights or --nodes [default: as --id]
    #[arg(long, value_name = "NAME")]
    weights_id: Option<String>,
    #[command(flatten)]
    linking: Linking,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Say on standard error how many seconds each step took
    #[arg(long)]
    timing: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let Arguments { permutations, scaling, one_sided, seed, .. } = arguments;
    let statistic = Statistic::choose(arguments.statistic, arguments.against.is_some())?;
    let (method, began) = (Options { permutations, scaling, one_sided, seed }.method(statistic)?, Instant::now());
    let own_id = arguments.id.clone().filter(|_| Layer::is_named(&arguments.weights));
    let mut config = arguments.linking.config(&arguments.weights, arguments.weights_id.clone().or(own_id));
    config.likely_id = arguments.id.clone();
    // A matrix without labels follows the rows of the values, and so must wait for them.
    let (table, network) = std::thread::scope(|scope| {
        let network = (!config.may_be_matrix()).then(|| scope.spawn(|| super::network::build(&config, None)));
        (Table::read(&arguments.values, &[&arguments.column[0]]), network.map(|thread| thread.join()))
    });
    let (table, id) = (table?, arguments.id.as_deref());
    let numbers: Vec<String> =
        (1..=table.rows().len()).filter(|_| id.is_none()).map(|number| number.to_string()).collect();
    let ids: Vec<&str> = match id.map(|id| table.column(&[id])).transpose()? {
        Some(column) => table.rows().iter().map(|row| row.get(column)).collect(),
        None => numbers.iter().map(String::as_str).collect(),
    };
    let network = match network {
        Some(built) => built.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        None => super::network::build(&config, Some(&ids)),
    }?;
    if let (None, Some(name)) = (id, &network.id_column)
        && table
            .column(&[name])
            .is_ok_and(|column| table.rows().iter().zip(&ids).any(|(row, id)| row.get(column) != *id))
    {
        return Err(table
            .error(format!("the weights name its rows by {name}, which is not 1…n in order; add --id {name}"))
            .into());
    }
    let (map, nodes) = Map::of_readings(&network, &ids);
    let mut rows = map.rows();
    check_ids(&map, &nodes, &rows, id.is_some()).map_err(|reason| table.error(reason))?;
    let read = |name: &String| -> Result<Vec<f64>> {
        let mut values = map.no_values();
        nodes.iter().zip(table.numbers(name)?).for_each(|(&node, value)| values[node] = value);
        Ok(values)
    };
    let (values, against) = (
        arguments.column.iter().map(read).collect::<Result<Vec<_>>>()?,
        arguments.against.as_ref().map(read).transpose()?,
    );
    // Node 2 goes before node 10, if all ids are numbers.
    if let Ok(mut numbered) = rows
        .iter()
        .map(|&node| map.id(node).parse().map(|number: i64| (number, node)))
        .collect::<std::result::Result<Vec<_>, _>>()
    {
        numbered.sort_unstable();
        rows = numbered.into_iter().map(|(_, node)| node).collect();
    }
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|&node| map.id(node))));
    let reading = began.elapsed();

    let mut fields = if arguments.global {
        GLOBAL_FIELDS.into()
    } else {
        [vec![("node", DataType::Utf8)], local_fields(statistic)].concat()
    };
    fields.splice(1..1, (values.len() > 1).then_some(("parameter", DataType::Utf8)));
    let schema = weir_store::schema(fields);
    let compute = |(own, parameter): (&Vec<f64>, &String)| {
        let mut columns = match arguments.global {
            true => map.global(own, one_sided),
            false => [vec![names.clone()], map.local(own, against.as_ref().unwrap_or(own), &method, &rows)].concat(),
        };
        let count = columns[0].len();
        columns.splice(
            1..1,
            (values.len() > 1).then(|| Arc::new(StringArray::new_repeated(parameter, count)) as ArrayRef),
        );
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    };
    let results: Vec<Result<RecordBatch>> = values.iter().zip(&arguments.column).map(compute).collect();
    let computed = began.elapsed();
    super::print(arguments.format.into(), &schema, results.into_iter())?;
    if arguments.timing {
        let [read, statistic, write] =
            [reading, computed - reading, began.elapsed() - computed].map(|time| time.as_secs_f64());
        eprintln!("read={read:.6} statistic={statistic:.6} write={write:.6}");
    }
    // Freeing a million rows one by one would take a tenth of the whole time.
    std::mem::forget(table);
    Ok(())
}

/// Names the ids that only one of the two files has, and fails where the files cannot be meant for each other.
fn check_ids(map: &Map, nodes: &[usize], rows: &[usize], has_ids: bool) -> std::result::Result<(), String> {
    let mut has_row = vec![false; map.no_values().len()];
    if let Some(&twice) = nodes.iter().find(|&&node| std::mem::replace(&mut has_row[node], true)) {
        return Err(format!("node {} has two rows", map.id(twice)));
    }
    let (unread, unmatched): (Vec<&str>, _) =
        (rows.iter().filter(|&&node| !has_row[node]).map(|&node| map.id(node)).collect(), map.get_unmatched_ids());
    let [unread_ids, unmatched_ids] = [&unread[..], unmatched].map(|ids| list_ids(ids.iter().copied()));
    match (unread.len(), unmatched.len()) {
        _ if nodes.is_empty() => Err("it has a header and no rows".into()),
        (1.., 0) if !has_ids => Err(format!(
            "it has {} rows for {} nodes; write NA for a missing value, or use --id",
            nodes.len(),
            rows.len()
        )),
        (1.., _) if !has_ids => Err(format!(
            "it has no row for nodes {unread_ids} of the weights: its rows count as 1…n; name the column of ids with --id"
        )),
        (_, count) if count == nodes.len() => {
            Err(format!("the weights have none of its nodes, {unmatched_ids}: check --id"))
        }
        (unread, unmatched_count) => {
            if unread > 0 {
                eprintln!("{unread} nodes of the weights have no row: {unread_ids}");
            }
            if unmatched_count > 0 {
                eprintln!(
                    "{unmatched_count} ids are not in the weights, so they are unmatched and excluded from the statistics: {unmatched_ids}"
                );
            }
            Ok(())
        }
    }
}
