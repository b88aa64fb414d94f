//! Rewrites rows, without loss, so that their bytes compress well.
//!
//! Sensors report decimals, whose doubles look like noise. A column of them travels as whole numbers. Those and times
//! travel as the differences from the row before, which are small once rows are sorted by key. Round
//! numbers, such as the sums of partials, travel without the zeros that they all end in.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, TimestampMicrosecondType};
use weir_store::time_type;

use crate::{Error, Result};

/// A field's metadata has under this name `time`, its number of decimals, or `x` and a factor.
const PACKED: &str = "packed";
const MAX_DECIMALS: u32 = 9;

/// The values of the result hold the lowest byte of every difference, then the next byte of each, and so on.
fn differences(values: impl Iterator<Item = i64>, column: &ArrayRef) -> ArrayRef {
    let (mut planes, mut last) = (vec![0; 8 * column.len()], 0);
    let nulls = column.nulls();
    for (row, value) in values.enumerate().filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row))) {
        let step = value.wrapping_sub(std::mem::replace(&mut last, value));
        // The sign goes into the lowest bit, so that the upper bytes of a small difference are zero.
        let bytes = ((step << 1) ^ (step >> 63)).to_le_bytes();
        planes[row..].iter_mut().step_by(column.len()).zip(bytes).for_each(|(place, byte)| *place = byte);
    }
    let words = planes.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word));
    Arc::new(Int64Array::new(words.collect(), nulls.cloned()))
}

fn sums(differences: &Int64Array) -> Int64Array {
    let (planes, rows, mut last) = (differences.values().inner().as_slice(), differences.len(), 0i64);
    let sums = (0..rows).map(|row| {
        let step = i64::from_le_bytes(std::array::from_fn(|plane| planes[plane * rows + row]));
        last = last.wrapping_add((step as u64 >> 1) as i64 ^ -(step & 1));
        last
    });
    Int64Array::new(sums.collect(), differences.nulls().cloned())
}

fn scale(decimals: u32) -> f64 {
    10u64.pow(decimals) as f64
}

fn whole(value: f64, scale: f64) -> i64 {
    (value * scale + 0.5f64.copysign(value)) as i64
}

/// The fewest decimals that give each value back bit for bit.
fn decimals(values: &Float64Array) -> Option<u32> {
    let survives = |value: f64, scale: f64| (whole(value, scale) as f64 / scale).to_bits() == value.to_bits();
    (0..=MAX_DECIMALS).find(|&decimals| values.iter().flatten().all(|value| survives(value, scale(decimals))))
}

/// The largest power of ten above 1 that divides each value.
fn factor(values: &Int64Array) -> Option<i64> {
    let mut powers = (1..=MAX_DECIMALS).rev().map(|zeros| 10i64.pow(zeros));
    powers.find(|power| values.iter().flatten().all(|value| value % power == 0))
}

pub(crate) fn pack(rows: &RecordBatch) -> Result<RecordBatch> {
    let pack = |(field, column): (&Arc<Field>, &ArrayRef)| {
        let doubles = column.as_primitive_opt::<Float64Type>().and_then(|values| Some((values, decimals(values)?)));
        let (how, packed) = match doubles {
            Some((values, decimals)) => {
                let whole = values.values().iter().map(|&value| whole(value, scale(decimals)));
                (decimals.to_string(), differences(whole, column))
            }
            None if *field.data_type() == time_type() => (
                "time".into(),
                differences(column.as_primitive::<TimestampMicrosecondType>().values().iter().copied(), column),
            ),
            None => match column.as_primitive_opt::<Int64Type>().and_then(|values| Some((values, factor(values)?))) {
                Some((values, factor)) => {
                    (format!("x{factor}"), Arc::new(values.unary::<_, Int64Type>(|value| value / factor)) as ArrayRef)
                }
                None => return Ok((Field::clone(field), column.clone())),
            },
        };
        Ok((
            Field::new(field.name(), DataType::Int64, true).with_metadata(HashMap::from([(PACKED.into(), how)])),
            packed,
        ))
    };
    assemble(rows.schema_ref().fields().iter().zip(rows.columns()).map(pack))
}

pub(crate) fn unpack(rows: &RecordBatch) -> Result<RecordBatch> {
    let unpack = |(field, column): (&Arc<Field>, &ArrayRef)| {
        let column: ArrayRef = match field.metadata().get(PACKED).zip(column.as_primitive_opt::<Int64Type>()) {
            None => column.clone(),
            Some((how, steps)) if how == "time" => cast(&sums(steps), &time_type())?,
            Some((how, values)) if let Some(Ok(factor)) = how.strip_prefix('x').map(str::parse::<i64>) => {
                Arc::new(values.unary::<_, Int64Type>(|value| value.wrapping_mul(factor)))
            }
            Some((how, steps)) => {
                let decimals = how.parse().ok().filter(|&decimals| decimals <= MAX_DECIMALS);
                let scale = scale(
                    decimals
                        .ok_or_else(|| Error::Invalid(format!("`{}` is packed in an unknown way", field.name())))?,
                );
                Arc::new(sums(steps).unary::<_, Float64Type>(|whole| whole as f64 / scale))
            }
        };
        Ok((Field::new(field.name(), column.data_type().clone(), true), column))
    };
    assemble(rows.schema_ref().fields().iter().zip(rows.columns()).map(unpack))
}

fn assemble(columns: impl Iterator<Item = Result<(Field, ArrayRef)>>) -> Result<RecordBatch> {
    let (fields, columns): (Vec<_>, _) = columns.collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_bit_comes_back(rows in prop::collection::vec((any::<Option<i64>>(), any::<Option<i32>>(), prop::num::f64::ANY), 0..6), decimals in 0..12u32) {
            let columns: [(&str, ArrayRef, bool); 5] = [
                ("order", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64)), true),
                ("time", weir_store::time_array(Vec::from_iter(rows.iter().map(|row| row.0))), true),
                ("decimal", Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.1.map(|it| f64::from(it) / scale(decimals))))), true),
                ("round", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.1.map(|it| i64::from(it) * 10i64.pow(decimals.min(9)))))), true),
                ("any", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2))), true),
            ];
            let rows = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
            let packed = pack(&rows).unwrap();
            prop_assert!(decimals > MAX_DECIMALS || *packed["decimal"].data_type() == DataType::Int64);
            prop_assert!(packed["round"].as_primitive::<Int64Type>().iter().flatten().all(|it| i32::try_from(it).is_ok()));
            prop_assert_eq!(unpack(&packed).unwrap(), rows);
        }
    }
}
