//! Spatial statistics as columns. Views, `weir lisa` and the SQL functions all come here.

mod functions;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::datatypes::DataType::{self, Boolean, Float64, Int64, Utf8};
use serde::{Deserialize, Serialize};
use weir_geo::{Network, Sensed};
use weir_stats::Weights;
use weir_stats::global::{Global, NAMES, global};
use weir_stats::lisa::{DEFAULT_PERMUTATIONS, Local, MAX_PERMUTATIONS, Method, Statistic, Unknown, local};

pub(crate) use functions::{Networks, constant, functions, may_be_called};

pub const GLOBAL_FIELDS: [(&str, DataType); 7] = [
    ("statistic", Utf8),
    ("nodes", Int64),
    ("value", Float64),
    ("expected", Float64),
    ("z", Float64),
    ("p", Float64),
    ("status", Utf8),
];

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub enum Scaling {
    #[default]
    #[serde(rename = "n")]
    Population,
    #[serde(rename = "n-1")]
    Sample,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub permutations: Option<u32>,
    pub scaling: Scaling,
    pub one_sided: bool,
    pub seed: u64,
}

impl Options {
    pub fn method(self, statistic: Statistic) -> Result<Method, String> {
        let (permutations, sample_variance) =
            (self.permutations.unwrap_or(DEFAULT_PERMUTATIONS), self.scaling == Scaling::Sample);
        if !(1..=MAX_PERMUTATIONS).contains(&permutations) {
            return Err(format!("`permutations` must be from 1 to {MAX_PERMUTATIONS}"));
        }
        Ok(Method { statistic, permutations, one_sided: self.one_sided, sample_variance, seed: self.seed })
    }
}

/// The columns that [`Map::local`] gives.
pub fn local_fields(statistic: Statistic) -> Vec<(&'static str, DataType)> {
    let own: &[&str] = match statistic {
        Statistic::Moran => &["value", "lag", "i"],
        Statistic::Bivariate => &["value", "against", "lag", "i"],
        Statistic::Geary => &["value", "lag", "c", "expected"],
        Statistic::G | Statistic::GStar => &["value", "lag", "g", "z"],
    };
    let numbers = own.iter().chain(&["p", "q"]).map(|&name| (name, Float64));
    numbers.chain([("quadrant", Utf8), ("significant", Boolean), ("status", Utf8)]).collect()
}

/// The nodes of one computation: a network's, and after them the unmatched ids, which are in no statistic.
/// Values come as one number per node, which is not a number without a reading.
pub struct Map<'a> {
    network: &'a Network,
    sensed: Option<Arc<Sensed>>,
    /// In order.
    unmatched_ids: Vec<&'a str>,
}

impl<'a> Map<'a> {
    /// `sensors` gives the network's nodes that have one, in order. It is called only if that matters.
    pub fn new(network: &'a Network, mut unmatched_ids: Vec<&'a str>, sensors: impl FnOnce() -> Vec<u32>) -> Self {
        unmatched_ids.sort_unstable();
        unmatched_ids.dedup();
        Self { sensed: network.depends_on_sensors().then(|| network.among(&sensors())), network, unmatched_ids }
    }

    /// The map of readings with these `ids`, and each one's node.
    pub fn of_readings(network: &'a Network, ids: &[&'a str]) -> (Self, Vec<usize>) {
        let known: Vec<Option<u32>> = ids.iter().map(|id| network.position(id)).collect();
        let unmatched_ids = ids.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(id, _)| *id).collect();
        let map = Self::new(network, unmatched_ids, || {
            std::collections::BTreeSet::from_iter(known.iter().flatten().copied()).into_iter().collect()
        });
        let nodes = ids
            .iter()
            .zip(&known)
            .map(|(id, known)| known.map_or_else(|| map.get_unmatched_node(id), |at| at as usize))
            .collect();
        (map, nodes)
    }

    pub fn no_values(&self) -> Vec<f64> {
        vec![f64::NAN; self.network.ids.len() + self.unmatched_ids.len()]
    }

    /// Returns the node index of `id`, which is one of the unmatched ids.
    pub fn get_unmatched_node(&self, id: &str) -> usize {
        self.network.ids.len() + self.unmatched_ids.partition_point(|known| *known < id)
    }

    pub fn get_unmatched_ids(&self) -> &[&'a str] {
        &self.unmatched_ids
    }

    pub fn id(&self, node: usize) -> &'a str {
        self.network.ids.get(node).map_or_else(|| self.unmatched_ids[node - self.network.ids.len()], String::as_str)
    }

    /// The nodes that should have a reading, in order of id.
    pub fn rows(&self) -> Vec<usize> {
        let count = self.network.ids.len();
        let mut rows: Vec<usize> = self
            .sensed
            .as_ref()
            .map_or_else(|| (0..count).collect(), |it| it.nodes.iter().map(|&node| node as usize).collect());
        if !self.unmatched_ids.is_empty() {
            rows.extend(count..count + self.unmatched_ids.len());
            rows.sort_by_key(|&node| self.id(node));
        }
        rows
    }

    /// Those of a node of the network.
    pub fn neighbours(&self, node: u32) -> impl Iterator<Item = &'a str> {
        self.weights().neighbours(node as usize).iter().map(|&other| self.id(other as usize))
    }

    fn weights(&self) -> &Weights {
        self.sensed.as_ref().and_then(|sensed| sensed.weights.as_ref()).unwrap_or(&self.network.weights)
    }

    /// Returns the `values` of the network's nodes, without those of the unmatched ids.
    fn select_matched<'v>(&self, values: &'v [f64]) -> &'v [f64] {
        &values[..self.network.ids.len()]
    }

    /// The [`local_fields`] for the nodes in `rows`. `against` is `values` again, unless the statistic is bivariate.
    pub fn local(&self, values: &[f64], against: &[f64], method: &Method, rows: &[usize]) -> Vec<ArrayRef> {
        let mut results = local(self.select_matched(values), self.select_matched(against), self.weights(), method);
        results.resize(values.len(), Err(Unknown::Unmatched));
        let results = || rows.iter().map(|&node| &results[node]);
        let locals = || results().map(|result| result.as_ref().ok());
        let number = |pick: fn(&Local) -> f64| numbers(locals().map(|local| local.map_or(f64::NAN, pick)));
        let column = |(name, _): (&str, _)| match name {
            "value" => numbers(rows.iter().map(|&node| values[node])),
            "against" => numbers(rows.iter().map(|&node| against[node])),
            "lag" => number(|local| local.lag),
            "i" | "c" | "g" => number(|local| local.statistic),
            "expected" | "z" => number(|local| local.gauge),
            "p" => number(|local| local.p),
            "q" => number(|local| local.q),
            "quadrant" => Arc::new(locals().map(|local| local.map(|local| local.quadrant)).collect::<StringArray>()),
            "significant" => Arc::new(locals().map(|local| local.map(Local::significant)).collect::<BooleanArray>()),
            _ => statuses(results()),
        };
        local_fields(method.statistic).into_iter().map(column).collect()
    }

    /// The [`GLOBAL_FIELDS`], with a row per statistic in order of name.
    pub fn global(&self, values: &[f64], one_sided: bool) -> Vec<ArrayRef> {
        let values = self.select_matched(values);
        let results = global(values, self.weights());
        let node_count = values.iter().filter(|value| value.is_finite()).count();
        let number = |pick: &dyn Fn(&Global) -> f64| {
            numbers(results.iter().map(|result| result.as_ref().map_or(f64::NAN, pick)))
        };
        vec![
            Arc::new(StringArray::from_iter_values(NAMES)),
            Arc::new(Int64Array::from(vec![node_count as i64; NAMES.len()])),
            number(&|global| global.value),
            number(&|global| global.expected),
            number(&|global| global.z),
            number(&|global| global.p(one_sided)),
            statuses(results.iter()),
        ]
    }
}

/// What is not finite is null.
pub fn numbers(values: impl Iterator<Item = f64>) -> ArrayRef {
    let values: Vec<f64> = values.collect();
    let valid = arrow::buffer::BooleanBuffer::collect_bool(values.len(), |at| values[at].is_finite());
    Arc::new(Float64Array::new(values.into(), Some(valid.into())))
}

fn statuses<'a, T: 'a>(results: impl Iterator<Item = &'a Result<T, Unknown>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(
        results.map(|result| result.as_ref().map_or_else(|why| why.name(), |_| "ok")),
    ))
}
