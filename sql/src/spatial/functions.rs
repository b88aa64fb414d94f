//! The statistics as window functions. Each partition is one map:
//!
//! ```sql
//! local_moran(area, indicator, 'hotspots', 'permutations=999') OVER (PARTITION BY time)
//! ```
//! The neighbours are those of the view that is named, or each row's own list of ids.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl};
use parking_lot::RwLock;
use weir_geo::Network;
use weir_stats::Mean;
use weir_stats::global::NAMES;
use weir_stats::lisa::Statistic;

use super::{GLOBAL_FIELDS, Map, Options, local_fields};

/// By view, those that the current query names.
pub(crate) type Networks = Arc<RwLock<BTreeMap<String, Network>>>;

const LOCAL: [(&str, Statistic); 5] = [
    ("local_moran", Statistic::Moran),
    ("local_geary", Statistic::Geary),
    ("local_g", Statistic::G),
    ("local_g_star", Statistic::GStar),
    ("local_moran_bivariate", Statistic::Bivariate),
];

#[derive(Clone, Copy, Debug)]
enum Scope {
    Local(Statistic),
    /// Its place among the [`NAMES`].
    Global(usize),
}

#[derive(Clone, Debug)]
struct Spatial {
    name: String,
    scope: Scope,
    signature: Signature,
    networks: Networks,
}

pub(crate) fn functions(networks: &Networks) -> impl Iterator<Item = WindowUDF> {
    let locals = LOCAL.into_iter().map(|(name, statistic)| (name.into(), Scope::Local(statistic)));
    let globals = NAMES.into_iter().enumerate().map(|(at, name)| (format!("global_{name}"), Scope::Global(at)));
    let signature = Signature::user_defined(Volatility::Immutable);
    locals.chain(globals).map(move |(name, scope)| {
        Spatial { name, scope, signature: signature.clone(), networks: networks.clone() }.into()
    })
}

/// Whether a query may call one of them.
pub(crate) fn may_be_called(query: &str) -> bool {
    let query = query.to_lowercase();
    LOCAL.iter().any(|(name, _)| query.contains(name)) || query.contains("global_")
}

same_if_named_alike!(Spatial);

impl Spatial {
    /// How many columns of values it takes.
    fn width(&self) -> usize {
        1 + usize::from(matches!(self.scope, Scope::Local(Statistic::Bivariate)))
    }

    fn fields(&self) -> Fields {
        let fields = match self.scope {
            Scope::Local(statistic) => local_fields(statistic),
            Scope::Global(_) => GLOBAL_FIELDS[1..].into(),
        };
        weir_store::schema(fields).fields().clone()
    }
}

impl WindowUDFImpl for Spatial {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let Some(neighbours) = given.get(1 + self.width()).filter(|_| given.len() <= 3 + self.width()) else {
            let values = ["value", "value, against"][self.width() - 1];
            return plan_err!(
                "{} takes (node, {values}, a view's name or a list of neighbours [, options])",
                self.name
            );
        };
        let neighbours = if neighbours.is_nested() { DataType::new_list(DataType::Utf8, true) } else { DataType::Utf8 };
        let types = [DataType::Utf8]
            .into_iter()
            .chain(vec![DataType::Float64; self.width()])
            .chain([neighbours, DataType::Utf8]);
        Ok(types.take(given.len()).collect())
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(arguments.name(), DataType::Struct(self.fields()), true).into())
    }
}

impl PartitionEvaluator for Spatial {
    /// As in a view, a node with several rows has their mean.
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let ids: Option<Vec<&str>> = arguments[0].as_string::<i32>().iter().collect();
        let ids = ids.ok_or_else(|| exec_datafusion_err!("in {}, a node is null", self.name))?;
        let options =
            arguments.get(2 + self.width()).map(constant).transpose()?.map(options).transpose()?.unwrap_or_default();
        let (neighbours, networks) = (&arguments[1 + self.width()], self.networks.read());
        let network = match neighbours.as_list_opt::<i32>() {
            Some(lists) => {
                let names = lists.values().as_string::<i32>();
                let of = |row: usize| {
                    (lists.value_offsets()[row]..lists.value_offsets()[row + 1])
                        .map(|at| at as usize)
                        .filter(move |&at| lists.is_valid(row) && names.is_valid(at))
                };
                &Network::from_lists(ids.iter().enumerate().map(|(row, id)| (*id, of(row).map(|at| names.value(at)))))
            }
            None => {
                let name = constant(neighbours)?;
                networks.get(name).ok_or_else(|| {
                    exec_datafusion_err!(
                        "there is no view '{name}' with neighbours; spell its name out, in single quotes"
                    )
                })?
            }
        };
        let (map, nodes) = Map::of_readings(network, &ids);
        let means = |column: &ArrayRef| {
            let mut means = vec![Mean::default(); map.no_values().len()];
            for (&node, value) in nodes.iter().zip(column.as_primitive::<Float64Type>()) {
                value.into_iter().filter(|value| value.is_finite()).for_each(|value| means[node].add(value));
            }
            means.iter().map(|mean| mean.get().unwrap_or(f64::NAN)).collect()
        };
        let values: Vec<Vec<f64>> = arguments[1..=self.width()].iter().map(means).collect();
        let columns = match self.scope {
            Scope::Local(statistic) => map.local(
                &values[0],
                &values[self.width() - 1],
                &options.method(statistic).map_err(DataFusionError::Execution)?,
                &nodes,
            ),
            Scope::Global(at) => {
                let each_row = UInt32Array::from(vec![at as u32; rows]);
                map.global(&values[0], options.one_sided)[1..]
                    .iter()
                    .map(|column| take(column, &each_row, None))
                    .collect::<Result<_, _>>()?
            }
        };
        Ok(Arc::new(StructArray::try_new(self.fields(), columns, None)?))
    }
}

pub(crate) fn constant(texts: &ArrayRef) -> Result<&str> {
    let mut texts = texts.as_string::<i32>().iter();
    match texts.next().flatten() {
        Some(first) if texts.all(|text| text == Some(first)) => Ok(first),
        _ => exec_err!("a view's name and the options must be the same text in every row"),
    }
}

/// Reads `permutations=999, scaling=n-1, one_sided=true, seed=7`.
fn options(text: &str) -> Result<Options> {
    let entry = |entry: &str| {
        let (name, value) = entry.split_once('=').unwrap_or((entry, "true"));
        (name.trim().to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.trim().into()))
    };
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty()).map(entry).collect();
    serde_json::from_value(serde_json::Value::Object(entries))
        .map_err(|error| exec_datafusion_err!("in the options, {error}"))
}
