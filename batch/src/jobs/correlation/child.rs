//! A correlation job's own process: from two series of hourly means to the job's table.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{Read, Write};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use arrow::datatypes::{Float64Type, Int64Type};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use weir_sql::{Output, Renderer};
use weir_stats::benjamini_hochberg;
use weir_stats::correlation::{Pair, SLOTS, adjust, pearson, spearman};
use weir_store::time::{HOUR, LocalHour};
use weir_store::{envelope, on_all_cores, schema, to_batch};

use super::align::{Aligner, Reading};
use crate::{Error, Result};

/// A key, and its longitude and latitude.
pub(super) type Place = (String, (f64, f64));

/// It comes in an envelope with the two series.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub lags: Vec<i16>,
    pub fill_hours: i64,
    /// Those of `x` and of `y`. Without them, equal keys are paired.
    pub places: Option<[Vec<Place>; 2]>,
    pub max_distance: Option<f64>,
    pub zone: Tz,
    pub memory: u64,
}

#[derive(Default, Serialize)]
struct Row<'a> {
    key: &'a str,
    lag: i64,
    n: usize,
    r: Option<f64>,
    r_adjusted: Option<f64>,
    spearman: Option<f64>,
    n_effective: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    p: Option<f64>,
    q: Option<f64>,
    status: &'a str,
    station: Option<&'a str>,
    distance_metres: Option<f64>,
    filled: usize,
    x_excluded: i64,
    y_excluded: Option<i64>,
}

pub(super) struct Series<'a> {
    /// In order. The next two have an entry for each.
    keys: Vec<&'a str>,
    excluded: Vec<i64>,
    /// The places of its readings, in order of hour.
    rows: Vec<Vec<usize>>,
    /// In order of hour.
    pub readings: Vec<Reading>,
}

impl<'a> Series<'a> {
    pub(super) fn new(means: &'a RecordBatch) -> Self {
        let (texts, [hours, counts]) =
            (means["key"].as_string::<i32>(), ["hour", "excluded"].map(|name| means[name].as_primitive::<Int64Type>()));
        let keys =
            Vec::from_iter(BTreeSet::from_iter(texts.iter().flatten().collect::<std::collections::HashSet<_>>()));
        let numbers: HashMap<&str, u32> = keys.iter().copied().zip(0..).collect();
        let (mut excluded, mut rows, mut readings) = (vec![0; keys.len()], vec![Vec::new(); keys.len()], Vec::new());
        for (row, value) in means["value"].as_primitive::<Float64Type>().iter().enumerate() {
            let key = numbers[texts.value(row)];
            excluded[key as usize] += counts.value(row);
            readings.extend(value.filter(|value| value.is_finite()).map(|value| Reading {
                key,
                hour: hours.value(row),
                value,
            }));
        }
        readings.sort_unstable_by_key(|reading| reading.hour);
        readings.iter().enumerate().for_each(|(at, reading)| rows[reading.key as usize].push(at));
        Self { keys, excluded, rows, readings }
    }

    fn number(&self, key: &str) -> Option<usize> {
        self.keys.binary_search(&key).ok()
    }
}

/// Reads an order from standard input, and writes the table to standard output.
pub fn correlate() -> Result<()> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input)?;
    let (order, mut series) = envelope::read::<Order>(input)?;
    weir_sql::become_helper(order.memory);
    let (x, y) = (series.take()?, series.take()?);
    let table = table(&order, &Series::new(&x), &Series::new(&y))?;
    Ok(std::io::stdout().write_all(&Renderer::whole(Output::Arrow, &table)?)?)
}

/// The number of a key of `y`, and if that is a station, how far away it is.
type Partner = (usize, Option<f64>);

/// One for each key of `x`.
fn partners(order: &Order, x: &Series, y: &Series) -> Result<Vec<Option<Partner>>> {
    let Some([places, stations]) = &order.places else {
        return Ok(x.keys.iter().map(|key| Some((y.number(key)?, None))).collect());
    };
    let places: BTreeMap<&str, _> = places.iter().map(|(key, point)| (&**key, *point)).collect();
    // A station without a usable reading must not take the place of one further away.
    let stations =
        stations.iter().filter_map(|(key, point)| Some((y.number(key).filter(|&at| !y.rows[at].is_empty())?, *point)));
    let stations: Vec<_> = stations.collect();
    on_all_cores(&x.keys, |key| {
        let distances = places
            .get(key)
            .into_iter()
            .flat_map(|&from| stations.iter().map(move |&(at, to)| (at, weir_geo::great_circle(from, to))));
        let nearest = distances.min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(nearest
            .filter(|(_, metres)| order.max_distance.is_none_or(|most| *metres <= most))
            .map(|(at, metres)| (at, Some(metres))))
    })
}

/// One row per key of `x` and lag.
fn table(order: &Order, x: &Series, y: &Series) -> Result<RecordBatch> {
    let partners = partners(order, x, y)?;
    let numbers: Vec<_> = partners.iter().map(|partner| partner.map(|(at, _)| at as u32)).collect();
    let (aligner, mut rows) = (Aligner::new(&x.readings, &y.readings, &numbers, order.fill_hours)?, Vec::new());
    let slots = |lag: i64| -> Vec<u8> {
        let hours = x.readings.chunk_by(|a, b| a.hour == b.hour);
        hours
            .flat_map(|run| std::iter::repeat_n(LocalHour::of((run[0].hour - lag) * HOUR, order.zone).slot, run.len()))
            .collect()
    };
    let own_slots = slots(0);
    for lag in order.lags.iter().map(|&lag| i64::from(lag)) {
        let ((values, measured), lagged_slots) = (aligner.at(lag)?, slots(lag));
        rows.extend(on_all_cores(&Vec::from_iter(0..x.keys.len()), |&key| {
            let pair = |&at: &usize| {
                let Reading { hour, value, .. } = x.readings[at];
                let slots = [own_slots[at], lagged_slots[at]];
                Some(Pair { hour, y_hour: measured.get(at)?, slots, values: [value, values.get(at)?] })
            };
            let is_filled = |&&at: &&usize| measured.get(at).is_some_and(|hour| hour != x.readings[at].hour - lag);
            let (row, partner) = (judge(&x.rows[key].iter().filter_map(pair).collect::<Vec<_>>()), partners[key]);
            Ok::<_, Error>(Row {
                key: x.keys[key],
                lag,
                status: if partner.is_none() && order.places.is_some() { "no_station" } else { row.status },
                station: partner.and_then(|(at, metres)| metres.and(Some(y.keys[at]))),
                distance_metres: partner.and_then(|(_, metres)| metres),
                filled: x.rows[key].iter().filter(is_filled).count(),
                x_excluded: x.excluded[key],
                y_excluded: partner.map(|(at, _)| y.excluded[at]),
                ..row
            })
        })?);
    }
    rows.sort_by_key(|row| (row.key, row.lag));
    let q = benjamini_hochberg(&rows.iter().map(|row| row.p).collect::<Vec<_>>());
    rows.iter_mut().zip(q).for_each(|(row, q)| row.q = q);

    let fields = [("key", Utf8), ("lag", Int64), ("n", Int64)]
        .into_iter()
        .chain(["r", "r_adjusted", "spearman", "n_effective", "low", "high", "p", "q"].map(|name| (name, Float64)))
        .chain([("status", Utf8), ("station", Utf8), ("distance_metres", Float64)])
        .chain(["filled", "x_excluded", "y_excluded"].map(|name| (name, Int64)));
    Ok(to_batch(&schema(fields), &rows)?)
}

fn judge(pairs: &[Pair]) -> Row<'static> {
    let (r, adjusted) = (pearson(pairs), adjust(pairs));
    let status = match (pairs.len(), r, adjusted.p) {
        (0, ..) => "no_pairs",
        (2.., None, _) => "constant",
        // One side only repeats its daily profile, apart from outliers.
        (count, ..) if count > 2 * SLOTS && adjusted.r.is_none() => "constant",
        (.., None) => "too_few",
        _ => "ok",
    };
    let (r_adjusted, n_effective, low, high, p) =
        (adjusted.r, adjusted.n_effective, adjusted.low, adjusted.high, adjusted.p);
    Row {
        n: pairs.len(),
        r,
        r_adjusted,
        spearman: spearman(pairs),
        n_effective,
        low,
        high,
        p,
        status,
        ..Row::default()
    }
}
