//! Labels each row with the state that its features are in, by streaming affinity propagation.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{Boolean, Float64, Int64, Utf8};
use arrow::datatypes::Float64Type;
use serde::{Deserialize, Serialize};
use weir_sql::spatial::numbers;
use weir_stats::cluster::{self, Label, Strap};
use weir_store::time::{ALWAYS, DAY, HOUR};
use weir_store::times;

use super::{ConfigError, RowShape, Setup, Shared, checkpoint, fields_of};
use crate::{Operator, Ordered, Result, Skipped, View};

const MAX_FEATURES: usize = 64;
const MAX_MODELS: usize = 10_000;
/// The most values that all models together may keep to train on.
const MAX_VALUES: usize = 100_000_000;
/// With larger models than this, a view shows no open rows.
const MAX_FORKED: usize = 4 << 20;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// A list of 1 to 64 columns. Default: all numeric columns but the key.
    features: Option<Vec<String>>,
    /// One model for all keys. Default: `false`.
    #[serde(default)]
    shared: bool,
    /// The points that build the model, from 20 to 10,000. Default: 1000.
    training: Option<usize>,
    /// The outliers that are gathered for a rebuild, from 10 to 500. Default: 50.
    reservoir: Option<usize>,
    /// How far from its exemplar a member may be, from 0.001 to 1,000 standard deviations. Default: learned.
    radius: Option<f64>,
    /// The points without a member after which a cluster goes. At least `training`. Default: 10000.
    fade: Option<u64>,
}

/// Prepared input has the time, the key, the features, and `full` if the input says that.
#[derive(Clone)]
struct Cluster {
    settings: cluster::Settings,
    features: std::ops::Range<usize>,
    shared: bool,
    /// Each with the time of its last row. This and `swept` are a stored format.
    models: BTreeMap<u64, (i64, Strap)>,
    /// When room was last looked for.
    swept: i64,
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let (own, invalid, usual): (Settings, _, _) =
        (setup.settings()?, ConfigError::Invalid, cluster::Settings::default());
    let training = own.training.unwrap_or(usual.training);
    let settings = cluster::Settings {
        training,
        reservoir: own.reservoir.unwrap_or(usual.reservoir),
        radius: own.radius,
        fade: own.fade.unwrap_or(usual.fade.max(training as u64)),
    };
    settings.check().map_err(invalid)?;
    let (upstream, schema) = (setup.inputs[0], &setup.input.schema);
    let numeric = Vec::from_iter(upstream.values().filter(|&at| schema.field(at).data_type().is_numeric()));
    let place = |name: &String| {
        numeric.iter().copied().find(|&at| schema.field(at).name() == name).ok_or_else(|| {
            let known = Vec::from_iter(numeric.iter().map(|&at| schema.field(at).name().as_str())).join(", ");
            invalid(format!("`{}` has no numeric column `{name}`; choose `features` from: {known}", setup.input.name))
        })
    };
    let features = own.features.map_or(Ok(numeric.clone()), |names| names.iter().map(place).collect())?;
    if !(1..=MAX_FEATURES).contains(&features.len()) {
        return Err(invalid(format!("it takes 1 to {MAX_FEATURES} numeric `features`")));
    }
    let full = schema.index_of("full").ok().filter(|_| setup.above.is_some_and(View::is_sequence));
    let input = upstream.read_rows(&setup.input.key, features.iter().copied().chain(full));
    let features = 1 + input.keys..1 + input.keys + features.len();
    let labels = [
        ("cluster_id", Int64),
        ("distance", Float64),
        ("outlier", Boolean),
        ("novel", Boolean),
        ("changed", Boolean),
        ("status", Utf8),
    ];
    let mut fields = fields_of(&input.schema, 1..features.end);
    fields.extend(labels.map(|(name, kind)| (name.into(), kind)));
    let shape = RowShape { keys: input.keys, inputs: vec![input], interval: None, fields, lookback: 0 };
    let cluster = Cluster { settings, features, shared: own.shared, models: BTreeMap::new(), swept: ALWAYS.start };
    setup.finish_rows(shape, move || cluster.clone())
}

impl Operator for Cluster {
    fn push(&mut self, inputs: &[Ordered], _: i64, skipped: &mut Skipped) -> Result<Vec<ArrayRef>> {
        let Ordered { rows, keys } = &inputs[0];
        let features = rows.columns()[self.features.clone()].iter().map(|column| cast(column, &Float64));
        let features = features.collect::<Result<Vec<_>, _>>()?;
        let features = Vec::from_iter(features.iter().map(|column| column.as_primitive::<Float64Type>()));
        let full = rows.columns().get(self.features.end).map(|column| column.as_boolean());
        let most = MAX_MODELS.min(MAX_VALUES / (self.settings.training * features.len()));
        let (mut kept, mut labels, mut point) = (Vec::new(), Vec::<Label>::new(), Vec::new());
        for (row, &time) in times(rows, 0).iter().enumerate() {
            let key = if self.shared { 0 } else { keys[row] };
            if self.models.len() >= most && time - self.swept >= HOUR {
                self.models.retain(|_, (last, _)| time - *last <= DAY);
                self.swept = time;
            }
            let reason = match () {
                () if full.is_some_and(|full| !full.value(row)) => "not_full",
                () if features.iter().any(|column| column.is_null(row)) => "no_value",
                () if self.models.len() >= most && !self.models.contains_key(&key) => "too_many_keys",
                () => {
                    point.clear();
                    point.extend(features.iter().map(|column| column.value(row)));
                    let (last, model) = self.models.entry(key).or_insert_with(|| (time, Strap::new(point.len())));
                    *last = time;
                    labels.push(model.observe(&self.settings, &point));
                    kept.push(row as u32);
                    continue;
                }
            };
            *skipped.entry((time, reason)).or_default() += 1;
        }
        let rows = if kept.len() < keys.len() { inputs[0].pick(kept)?.rows } else { rows.clone() };
        let flags = |of: fn(&Label) -> bool| {
            Arc::new(labels.iter().map(|label| (!label.training).then(|| of(label))).collect::<BooleanArray>())
        };
        let statuses = labels.iter().map(|label| if label.training { "training" } else { "ok" });
        let own: [ArrayRef; 6] = [
            Arc::new(labels.iter().map(|label| label.cluster.map(i64::from)).collect::<Int64Array>()),
            numbers(labels.iter().map(|label| label.distance)),
            flags(|label| label.outlier),
            flags(|label| label.novel),
            flags(|label| label.change),
            Arc::new(StringArray::from_iter_values(statuses)),
        ];
        Ok([&rows.columns()[..self.features.end], &own].concat())
    }

    fn save(&self, _: i64) -> Result<Vec<u8>> {
        checkpoint::write(&(&self.models, self.swept))
    }

    fn restore(&mut self, checkpoint: &[u8]) -> Result<()> {
        checkpoint::read(checkpoint).map(|saved| (self.models, self.swept) = saved)
    }

    fn saved_weight(&self) -> usize {
        self.models.values().map(|(_, model)| model.weight()).sum()
    }

    fn fork(&self) -> Option<Box<dyn Operator>> {
        (self.saved_weight() <= MAX_FORKED).then(|| Box::new(self.clone()) as _)
    }
}
