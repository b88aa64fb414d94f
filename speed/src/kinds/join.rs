//! The latest values of several tables side by side, whenever one of them has a row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::compute::{concat_batches, interleave, interleave_record_batch};
use arrow::datatypes::DataType::{Boolean, Utf8};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use weir_store::time::Span;
use weir_store::{time_array, times};

use super::{ConfigError, Names, RowShape, Setup, Shared, checkpoint, fields_of};
use crate::{Interval, Operator, Ordered, Result, Skipped, View, ViewInput};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    /// A list of two or more different streams or views. Required.
    input: Names,
    #[serde(default)]
    retention: Shared,
    /// How long a row stands as its input's latest. Required.
    max_age: Span,
}

/// A batch, and a row in it.
type Place = (usize, usize);
/// The first batch of each side is one row of nulls.
const NOWHERE: Place = (0, 0);

#[derive(Clone)]
struct Side {
    keys: usize,
    /// If its rows stand for longer intervals than another side's, they count only from their end. Those are these,
    /// and the rows whose end has not come.
    delay: Option<(Interval, Ordered)>,
    /// Whether each of its rows makes one of the view. Otherwise it only lends its values.
    leads: bool,
    batches: Vec<RecordBatch>,
    /// The time and place of each key's latest row.
    latest: HashMap<u64, (i64, Place)>,
}

#[derive(Clone)]
struct Join {
    sides: Vec<Side>,
    keys: usize,
    max_age: i64,
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let (Settings { max_age, input: names, .. }, invalid) = (setup.settings()?, ConfigError::Invalid);
    let names = names.list();
    if names.len() < 2 || (1..names.len()).any(|at| names[..at].contains(&names[at])) {
        return Err(invalid("its `input` lists two or more different tables".into()));
    }
    let inputs: Vec<ViewInput> = setup.inputs.iter().map(|it| it.read_rows(&it.spec.key, it.values())).collect();
    let key_of = |input: &ViewInput| fields_of(&input.schema, 1..=input.keys);
    let mut fields = inputs.iter().map(key_of).find(|key| !key.is_empty()).unwrap_or_default();
    let (keys, types) = (fields.len(), Vec::from_iter(fields.iter().map(|(_, kind)| kind.clone())));
    for input in &inputs {
        if input.keys > 0 && !key_of(input).iter().map(|(_, kind)| kind).eq(&types) {
            return Err(invalid(format!("`{}` must have a key of the same types as the others, or none", input.table)));
        }
        let values = fields_of(&input.schema, 1 + input.keys..input.columns.len());
        fields.extend(values.into_iter().map(|(name, kind)| (format!("{}_{name}", input.table), kind)));
    }
    fields.extend([("full".into(), Boolean), ("status".into(), Utf8)]);
    let intervals =
        Vec::from_iter(setup.inputs.iter().map(|it| it.view.map_or(Interval::INSTANT, |view| view.interval)));
    let keyed = intervals.iter().zip(&inputs).filter(|(_, input)| input.keys == keys).map(|(interval, _)| *interval);
    let finest = keyed.min_by_key(|interval| interval.length).unwrap_or(Interval::INSTANT);
    let side = |(input, &interval): (&ViewInput, &Interval)| {
        let nulls = input.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let nulls = RecordBatch::try_new(input.schema.clone(), nulls).map_err(|error| invalid(error.to_string()))?;
        let delay = (interval.length > finest.length)
            .then(|| (interval, Ordered { rows: nulls.slice(0, 0), keys: Vec::new() }));
        let leads = delay.is_none() && input.keys == keys;
        Ok(Side { keys: input.keys, delay, leads, batches: vec![nulls], latest: HashMap::new() })
    };
    let sides: Vec<Side> = inputs.iter().zip(&intervals).map(side).collect::<Result<_, ConfigError>>()?;
    let longest = sides.iter().filter_map(|side| Some(side.delay.as_ref()?.0.longest())).max().unwrap_or(0);
    let (join, lookback) = (Join { sides, keys, max_age: max_age.0 }, max_age.0 + longest);
    setup.finish_rows(RowShape { inputs, interval: Some(finest), fields, keys, lookback }, move || join.clone())
}

impl Side {
    /// Takes its new rows, and returns those that count from before `until`, each with that time and its key.
    fn take(&mut self, input: &Ordered, until: i64) -> Result<Vec<(i64, u64, Place)>> {
        let (mut all, mut counts_from) = (input.clone(), times(&input.rows, 0).to_vec());
        if let Some((interval, waiting)) = &mut self.delay {
            all.rows = concat_batches(input.rows.schema_ref(), [&waiting.rows, &input.rows])?;
            all.keys = [&waiting.keys[..], &input.keys].concat();
            counts_from = times(&all.rows, 0)
                .iter()
                .map(|&start| interval.around(start).end)
                .filter(|&end| end < until)
                .collect();
            *waiting = all.pick((counts_from.len() as u32..all.keys.len() as u32).collect())?;
        }
        self.batches.push(all.rows);
        let rows = counts_from.into_iter().zip(all.keys).enumerate();
        Ok(rows.map(|(row, (time, key))| (time, key, (self.batches.len() - 1, row))).collect())
    }

    fn column(&self, column: usize, places: &[Place]) -> Result<ArrayRef> {
        Ok(interleave(&Vec::from_iter(self.batches.iter().map(|rows| rows.column(column) as &dyn Array)), places)?)
    }

    /// Keeps only the latest rows that are not before `oldest`, once that is worth copying them.
    fn tidy(&mut self, oldest: i64) -> Result<()> {
        let held: usize = self.batches.iter().map(|rows| rows.num_rows() + 256).sum();
        if held > 2 * self.batches.get(1).map_or(0, RecordBatch::num_rows) + 4096 {
            self.latest.retain(|_, (time, _)| *time >= oldest);
            let moved = self.latest.values_mut().zip(0..).map(|((_, place), row)| std::mem::replace(place, (1, row)));
            let rows = interleave_record_batch(&Vec::from_iter(&self.batches), &Vec::from_iter(moved))?;
            self.batches.splice(1.., [rows]);
        }
        Ok(())
    }
}

impl Operator for Join {
    fn push(&mut self, inputs: &[Ordered], until: i64, _: &mut Skipped) -> Result<Vec<ArrayRef>> {
        let mut arrivals: Vec<(i64, u64, usize, Place)> = Vec::new();
        for (at, (side, input)) in self.sides.iter_mut().zip(inputs).enumerate() {
            arrivals.extend(side.take(input, until)?.into_iter().map(|(time, key, place)| (time, key, at, place)));
        }
        arrivals.sort();
        let (mut causes, mut places) = (Vec::new(), vec![Vec::new(); self.sides.len()]);
        for instant in arrivals.chunk_by(|a, b| a.0 == b.0) {
            for &(time, key, side, place) in instant {
                self.sides[side].latest.insert(key, (time, place));
            }
            let keyed =
                instant.chunk_by(|a, b| a.1 == b.1).filter_map(|it| it.iter().find(|it| self.sides[it.2].leads));
            for &(time, key, side, (_, row)) in keyed {
                causes.push((time, (side, row)));
                for (side, places) in self.sides.iter().zip(&mut places) {
                    let latest = if side.keys == 0 { side.latest.values().next() } else { side.latest.get(&key) };
                    places.push(latest.filter(|(then, _)| time - then <= self.max_age).map_or(NOWHERE, |it| it.1));
                }
            }
        }
        let (times, causes): (Vec<i64>, Vec<Place>) = causes.into_iter().unzip();
        let mut columns = vec![time_array(times)];
        let keyed = self.sides.iter().position(|side| side.leads).unwrap_or_default();
        for column in 1..=self.keys {
            let of =
                |at: usize| inputs[if self.sides[at].leads { at } else { keyed }].rows.column(column) as &dyn Array;
            columns.push(interleave(&Vec::from_iter((0..inputs.len()).map(of)), &causes)?);
        }
        for (side, places) in self.sides.iter_mut().zip(&places) {
            for column in 1 + side.keys..side.batches[0].num_columns() {
                columns.push(side.column(column, places)?);
            }
            side.tidy(until - self.max_age)?;
        }
        let full = Vec::from_iter((0..causes.len()).map(|row| places.iter().all(|side| side[row] != NOWHERE)));
        let status = StringArray::from_iter_values(full.iter().map(|&full| if full { "ok" } else { "stale" }));
        Ok([columns, vec![Arc::new(BooleanArray::from(full)), Arc::new(status)]].concat())
    }

    /// All of its state is within the lookback.
    fn save(&self, _: i64) -> Result<Vec<u8>> {
        Ok(checkpoint::start())
    }

    fn restore(&mut self, checkpoint: &[u8]) -> Result<()> {
        checkpoint::body(checkpoint).map(drop)
    }

    fn saved_weight(&self) -> usize {
        0
    }

    fn fork(&self) -> Option<Box<dyn Operator>> {
        Some(Box::new(self.clone()))
    }
}
