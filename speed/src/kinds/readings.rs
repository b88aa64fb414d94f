//! Each node's mean in an interval, so that sensors which report at different moments meet.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{Float64Type, Int64Type};
use hashbrown::HashMap;
use weir_geo::Network;
use weir_stats::Mean;

/// Of one column.
#[derive(Default)]
pub(super) struct Readings {
    pub known: HashMap<u32, Mean>,
    /// Nodes that the network does not have.
    pub unmatched: BTreeMap<String, Mean>,
    pub no_value: u64,
}

impl Readings {
    /// Adds the values in `column` of prepared input.
    pub(super) fn fold(&mut self, network: &Network, input: &RecordBatch, column: usize, rows: &[u32]) {
        let (values, nodes) = (input.column(column).as_primitive::<Float64Type>(), nodes(input));
        for row in rows.iter().map(|&row| row as usize) {
            match values.value(row) {
                value if values.is_null(row) || !value.is_finite() => self.no_value += 1,
                value => self.add(network, nodes.value(row), value),
            }
        }
    }

    fn add(&mut self, network: &Network, node: &str, value: f64) {
        match network.position(node) {
            Some(at) => self.known.entry(at).or_default().add(value),
            None => self.unmatched.entry(node.into()).or_default().add(value),
        }
    }

    /// From the `column` of those rows that `is_own` picks in a view's table.
    pub(super) fn recall(network: &Network, table: &RecordBatch, column: &str, is_own: impl Fn(usize) -> bool) -> Self {
        let (mut readings, nodes) = (Self::default(), table.column(1).as_string::<i32>());
        for (row, value) in
            table[column].as_primitive::<Float64Type>().iter().enumerate().filter(|(row, _)| is_own(*row))
        {
            value.into_iter().for_each(|value| readings.add(network, nodes.value(row), value));
        }
        readings
    }

    pub(super) fn recall_skipped(&mut self, skipped: &RecordBatch) {
        self.no_value = skipped["events"].as_primitive::<Int64Type>().values().iter().sum::<i64>() as u64;
    }

    pub(super) fn weight(&self) -> usize {
        8 * (self.known.len() + self.unmatched.len())
    }

    /// Each node's id and mean, in order of id.
    pub(super) fn by_id<'a>(&'a self, network: &'a Network) -> Vec<(&'a str, f64)> {
        let mut known: Vec<_> = self.known.iter().collect();
        known.sort_unstable_by_key(|(at, _)| **at);
        let known = known.into_iter().map(|(&at, mean)| (&network.ids[at as usize], mean));
        let mut all: Vec<_> =
            known.chain(&self.unmatched).filter_map(|(id, mean)| Some((id.as_str(), mean.get()?))).collect();
        all.sort_by_key(|(id, _)| *id);
        all
    }
}

/// The last column of prepared input.
fn nodes(input: &RecordBatch) -> &StringArray {
    input.column(input.num_columns() - 1).as_string()
}

/// Names the nodes in a sample of prepared input that the network lacks, and what follows for them.
pub(super) fn unmatched(network: &Network, sample: &[RecordBatch], consequence: &str) -> Vec<String> {
    let nodes = sample.iter().flat_map(|rows| nodes(rows).iter().flatten());
    let unmatched: BTreeSet<&str> = nodes.filter(|node| network.position(node).is_none()).collect();
    let Some(example) = network.ids.first().filter(|_| !unmatched.is_empty()) else { return Vec::new() };
    vec![format!(
        "the network, whose ids look like {example:?}, lacks {}, {consequence}",
        list_ids(unmatched.into_iter())
    )]
}

/// The shortest tenth of the times from one of a node's readings to its next are at most this long. A sample has
/// holes, which only make such times longer.
pub(super) fn usual_gap(sample: &[RecordBatch]) -> Option<i64> {
    let mut readings: Vec<_> =
        (sample.iter()).flat_map(|rows| nodes(rows).iter().zip(weir_store::times(rows, 0))).collect();
    readings.sort_unstable();
    let mut gaps: Vec<i64> = readings.array_windows().filter(|[a, b]| a.0 == b.0).map(|[a, b]| b.1 - a.1).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 10).copied().filter(|_| gaps.len() >= 100)
}

/// Ids for a message. A very long list is cut.
pub fn list_ids<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 100;
    let mut ids = ids.fuse();
    let shown: Vec<String> = ids.by_ref().take(MOST).map(|id| format!("{id:?}")).collect();
    shown.join(", ") + &Some(ids.count()).filter(|&more| more > 0).map_or_default(|more| format!(" and {more} more"))
}
