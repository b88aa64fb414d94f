//! A local statistic of each node's mean value in an interval, and the global ones of the whole map.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use weir_geo::{NeighboursConfig, Network};
use weir_sql::spatial::{GLOBAL_FIELDS, Map, Options, Scaling, local_fields};
use weir_stats::lisa::{Method, Statistic};
use weir_store::time::{DAY, Span, day_of};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::readings::{Readings, unmatched};
use super::{ConfigError, Setup, Shape, Shared, checkpoint, skipped};
use crate::view::{Checkpoints, Upgrade};
use crate::{Kind, Result, View};

/// A sensor that has been silent for this long is taken to be gone, and its neighbours find another.
const FORGOTTEN: i64 = 14 * DAY;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// The input's numeric column, or a list of them. Required.
    value: Parameters,
    /// The column of the neighbours' values, for `"bivariate"`. Default: none.
    against: Option<String>,
    /// Or `"geary"`, `"g"` or `"g_star"`. Default: `"moran"`, or with `against`, `"bivariate"`.
    statistic: Option<Statistic>,
    /// Required over a stream. Over a view, a multiple of its interval. Default: that of an input view.
    interval: Option<Span>,
    /// A [network](networks.md), such as `{ file = "water.inp" }`. Required over a stream.
    /// Default: those of an input view.
    neighbours: Option<NeighboursConfig>,
    /// How many the test makes, from 1 to 999,999. Default: 9999.
    permutations: Option<u32>,
    /// Or `"n-1"`. See the [options](spatial.md#options). Default: `"n"`.
    #[serde(default)]
    scaling: Scaling,
    /// Gives the p of the rarer tail alone. Default: `false`.
    #[serde(default)]
    one_sided: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "a column, or a list of columns")]
enum Parameters {
    One(String),
    Several(BTreeSet<String>),
}

struct Lisa {
    name: String,
    network: Arc<Network>,
    method: Method,
    /// In order, if its tables have a column for them.
    parameters: Option<Vec<String>>,
    /// How many columns it reads: the parameters, and then what a bivariate statistic is against.
    columns: usize,
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let Settings { value, against, statistic, interval, neighbours, permutations, scaling, one_sided, .. } =
        setup.settings()?;
    let statistic =
        Statistic::choose(statistic, against.is_some()).map_err(|reason| ConfigError::Invalid(reason.into()))?;
    let method =
        Options { permutations, scaling, one_sided, seed: 0 }.method(statistic).map_err(ConfigError::Invalid)?;
    let (names, is_list) = match value {
        Parameters::One(name) => (vec![name], false),
        Parameters::Several(names) if names.is_empty() => {
            return Err(ConfigError::Invalid("its `value` names no column".into()));
        }
        Parameters::Several(names) => (names.into_iter().collect(), true),
    };
    let mut columns = 0;
    for (key, name) in names.iter().map(|name| ("value", name)).chain(against.iter().map(|name| ("against", name))) {
        columns = setup.read_number(key, name)?;
    }
    let (interval, network) = (setup.read_nodes(interval)?, setup.network(neighbours.as_ref())?);
    let with_parameter = |mut fields: Vec<_>| {
        fields.splice(1..1, is_list.then_some(("parameter", DataType::Utf8)));
        fields
    };
    let shape = Shape {
        areas: setup.above.and_then(|above| above.areas.clone()),
        network: Some(network.clone()),
        more_tables: vec![("global", with_parameter(GLOBAL_FIELDS.into()))],
        ..Shape::new(
            interval,
            with_parameter([vec![("node", DataType::Utf8)], local_fields(statistic)].concat()),
            network.ids.len() * names.len(),
        )
    };
    let lisa = Lisa { name: setup.name.into(), network, method, parameters: is_list.then_some(names), columns };
    // Rows whose statistics included unmatched ids have the same values, so the view can learn its sensors from them.
    let upgrade = Upgrade { previous_definition: setup.get_definition(), history_duration: FORGOTTEN + DAY };
    setup.fingerprint.update(b"unmatched_excluded");
    Ok(View { upgrade: Some(upgrade), ..setup.finish(lisa, shape) })
}

/// The nodes that have a sensor, each with the UTC day on which it last reported.
type Sensors = BTreeMap<u32, i64>;

impl Lisa {
    /// One table from one per parameter, which all have the same keys.
    fn join(&self, tables: Vec<Vec<ArrayRef>>) -> Result<Vec<ArrayRef>> {
        let Some(parameters) = &self.parameters else { return Ok(tables.concat()) };
        let places: Vec<_> =
            (0..tables[0][0].len()).flat_map(|row| (0..tables.len()).map(move |table| (table, row))).collect();
        let column = |at: usize| {
            arrow::compute::interleave(&tables.iter().map(|table| &*table[at]).collect::<Vec<_>>(), &places)
        };
        let mut columns = (0..tables[0].len()).map(column).collect::<Result<Vec<_>, _>>()?;
        columns.insert(1, Arc::new(StringArray::from_iter_values(places.iter().map(|(table, _)| &parameters[*table]))));
        Ok(columns)
    }

    fn parameter_count(&self) -> usize {
        self.parameters.as_ref().map_or(1, Vec::len)
    }
}

impl Kind for Lisa {
    /// One per column.
    type Partial = Vec<Readings>;
    type State = Sensors;

    fn fold(&self, partial: &mut Vec<Readings>, _: i64, input: &RecordBatch, rows: &[u32]) -> Result<()> {
        partial.resize_with(self.columns, Readings::default);
        partial.iter_mut().zip(1..).for_each(|(readings, column)| readings.fold(&self.network, input, column, rows));
        Ok(())
    }

    fn weight(&self, partial: &Vec<Readings>) -> usize {
        partial.iter().map(Readings::weight).sum()
    }

    fn close(&self, start: i64, partial: &Vec<Readings>, sensors: &Sensors) -> Result<Vec<Vec<ArrayRef>>> {
        let unmatched_ids = partial.iter().flat_map(|readings| readings.unmatched.keys().map(String::as_str)).collect();
        let map = Map::new(&self.network, unmatched_ids, || {
            let mut sensors = sensors.clone();
            note(&mut sensors, start, partial);
            sensors.into_keys().collect()
        });
        let values = |readings: &Readings| {
            let (mut values, known) = (map.no_values(), readings.known.iter().map(|(&at, mean)| (at as usize, mean)));
            for (node, mean) in
                known.chain(readings.unmatched.iter().map(|(id, mean)| (map.get_unmatched_node(id), mean)))
            {
                values[node] = mean.get().unwrap_or(f64::NAN);
            }
            values
        };
        let (values, rows): (Vec<Vec<f64>>, _) = (partial.iter().map(values).collect(), map.rows());
        let (values, against) = values.split_at(self.parameter_count());
        let method = Method { seed: xxh3_64_with_seed(self.name.as_bytes(), start as u64), ..self.method };
        let ids: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|&node| map.id(node))));
        let local = |values: &Vec<f64>| {
            [vec![ids.clone()], map.local(values, against.first().unwrap_or(values), &method, &rows)].concat()
        };
        Ok(vec![
            self.join(values.iter().map(local).collect())?,
            skipped([("no_value", partial.iter().map(|readings| readings.no_value).sum())].into_iter()),
            self.join(values.iter().map(|values| map.global(values, method.one_sided)).collect())?,
        ])
    }

    fn advise(&self, sample: &[RecordBatch]) -> Result<Vec<String>> {
        Ok(unmatched(&self.network, sample, "which are therefore excluded from the statistics"))
    }

    fn learns(&self) -> bool {
        self.network.depends_on_sensors()
    }

    fn learn(&self, start: i64, partial: &Vec<Readings>, sensors: &mut Sensors) -> Result<Vec<Vec<ArrayRef>>> {
        note(sensors, start, partial);
        self.close(start, partial, sensors)
    }

    fn recall(&self, tables: &[RecordBatch]) -> Vec<Readings> {
        let column = |at: usize| {
            let parameter = self.parameters.as_ref().and_then(|parameters| parameters.get(at));
            let is_own = |row| parameter.is_none_or(|own| tables[0].column(2).as_string::<i32>().value(row) == own);
            Readings::recall(
                &self.network,
                &tables[0],
                if at < self.parameter_count() { "value" } else { "against" },
                is_own,
            )
        };
        let mut partial: Vec<Readings> = (0..self.columns).map(column).collect();
        partial[0].recall_skipped(&tables[1]);
        partial
    }

    fn save(&self, sensors: &Sensors, _: i64) -> Result<Vec<u8>> {
        checkpoint::write(sensors)
    }

    fn restore(&self, checkpoints: Checkpoints) -> Result<Sensors> {
        checkpoints.next().map_or(Ok(Sensors::new()), |newest| checkpoint::read(&newest?.1))
    }
}

fn note(sensors: &mut Sensors, start: i64, partial: &[Readings]) {
    let day = day_of(start).start;
    sensors.extend(partial.iter().flat_map(|readings| readings.known.keys()).map(|&node| (node, day)));
    sensors.retain(|_, seen| day - *seen <= FORGOTTEN);
}
