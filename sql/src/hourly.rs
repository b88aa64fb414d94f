//! `hourly_sums(key, time, value, low, high)`: the sums of a series per key and hour, as one list.
//!
//! It does what a `GROUP BY` would. But stored rows come in runs of one key, or of one hour, so it needs a
//! look-up only where the key changes, and none by hour. A key's hour may be listed more than once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StringArray, StructArray};
use arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use arrow::datatypes::{Fields, Float64Type, TimestampMicrosecondType};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use hashbrown::HashMap;
use weir_store::time::HOUR;
use weir_store::time_type;

/// `hour` counts from the epoch. Finite values outside the range are `excluded`, and others are passed over.
fn fields() -> Fields {
    let counts = [("key", Utf8), ("hour", Int64), ("count", Int64), ("excluded", Int64)];
    weir_store::schema(counts.into_iter().chain(["sum", "least", "most"].map(|name| (name, Float64)))).fields().clone()
}

pub(crate) fn function() -> AggregateUDF {
    let list = DataType::new_list(DataType::Struct(fields()), true);
    let (arguments, start) =
        (vec![DataType::Utf8View, time_type(), Float64, Float64, Float64], || Box::new(Hourly::default()) as _);
    create_udaf(
        "hourly_sums",
        arguments,
        list.clone().into(),
        Volatility::Immutable,
        Arc::new(move |_| Ok(start())),
        vec![list].into(),
    )
}

#[derive(Clone, Copy, Debug)]
struct Sums {
    key: u32,
    hour: i64,
    count: i64,
    excluded: i64,
    sum: f64,
    least: f64,
    most: f64,
}

#[derive(Debug, Default)]
struct Hourly {
    ids: HashMap<String, u32>,
    /// By id: its text, and the place of its latest sums.
    keys: Vec<(String, usize)>,
    places: HashMap<(u32, i64), usize>,
    sums: Vec<Sums>,
    merged: Vec<ArrayRef>,
}

impl Accumulator for Hourly {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (keys, times) = (columns[0].as_string_view(), columns[1].as_primitive::<TimestampMicrosecondType>());
        let [values, low, high] = [2, 3, 4].map(|at| columns[at].as_primitive::<Float64Type>().values());
        let nulls = columns.iter().fold(None, |all, it| arrow::buffer::NullBuffer::union(all.as_ref(), it.nulls()));
        let mut last: Option<(&str, u32)> = None;
        for row in
            (0..keys.len()).filter(|&row| nulls.as_ref().is_none_or(|it| it.is_valid(row)) && values[row].is_finite())
        {
            let (text, hour, value) = (keys.value(row), times.value(row).div_euclid(HOUR), values[row]);
            let key = last.filter(|(known, _)| *known == text).map_or_else(
                || {
                    *self.ids.entry_ref(text).or_insert_with(|| {
                        self.keys.push((text.into(), usize::MAX));
                        self.keys.len() as u32 - 1
                    })
                },
                |(_, key)| key,
            );
            last = Some((text, key));
            let place = &mut self.keys[key as usize].1;
            if self.sums.get(*place).is_none_or(|sums| sums.hour != hour) {
                *place = *self.places.entry((key, hour)).or_insert_with(|| {
                    self.sums.push(Sums {
                        key,
                        hour,
                        count: 0,
                        excluded: 0,
                        sum: 0.0,
                        least: f64::MAX,
                        most: f64::MIN,
                    });
                    self.sums.len() - 1
                });
            }
            let sums = &mut self.sums[*place];
            if (low[row]..=high[row]).contains(&value) {
                (sums.count, sums.sum) = (sums.count + 1, sums.sum + value);
                (sums.least, sums.most) = (sums.least.min(value), sums.most.max(value));
            } else {
                sums.excluded += 1;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.merged.extend(states[0].as_list::<i32>().iter().flatten());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let integers =
            |pick: fn(&Sums) -> i64| Arc::new(Int64Array::from_iter_values(self.sums.iter().map(pick))) as ArrayRef;
        let numbers =
            |pick: fn(&Sums) -> f64| Arc::new(Float64Array::from_iter_values(self.sums.iter().map(pick))) as ArrayRef;
        let columns = vec![
            Arc::new(StringArray::from_iter_values(self.sums.iter().map(|sums| &self.keys[sums.key as usize].0))),
            integers(|sums| sums.hour),
            integers(|sums| sums.count),
            integers(|sums| sums.excluded),
            numbers(|sums| sums.sum),
            numbers(|sums| sums.least),
            numbers(|sums| sums.most),
        ];
        let own = StructArray::try_new(fields(), columns, None)?;
        let parts: Vec<&dyn Array> = self.merged.iter().map(|part| &**part).chain([&own as _]).collect();
        Ok(SingleRowListArrayBuilder::new(arrow::compute::concat(&parts)?).build_list_scalar())
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<Sums>()
    }
}
