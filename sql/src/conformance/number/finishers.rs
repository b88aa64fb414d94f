//! Scalar functions that prepare the input of an aggregate, or compute its final value.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{self, Float64, Int64};
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::exec_err;

use super::arithmetic::normalize_nan;
use crate::udf::Function;

/// Maps a float to an integer of the same order, with NaN above every number.
pub(crate) const ENCODE_FLOAT_ORDER: &str = "encode_float_order";
pub(crate) const DECODE_FLOAT_ORDER: &str = "decode_float_order";
/// Takes a list of floats, and the fraction of `percentile_cont`.
pub(crate) const LIST_PERCENTILE: &str = "list_percentile";

/// Negative floats are ordered in reverse by their bits. The function is its own inverse.
fn reverse_negative_order(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

pub(super) fn create_functions() -> [Function; 3] {
    [
        Function::with_types(ENCODE_FLOAT_ORDER, (&[Float64], 0), Int64, |call| {
            let encode = |value: f64| reverse_negative_order(normalize_nan(value).to_bits().cast_signed());
            Ok(std::sync::Arc::new(call.arrays[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(encode)))
        }),
        Function::with_types(DECODE_FLOAT_ORDER, (&[Int64], 0), Float64, |call| {
            call.map_to_primitive::<Float64Type>(|row| {
                Ok(f64::from_bits(reverse_negative_order(row.get::<Int64Type>(0)).cast_unsigned()))
            })
        }),
        Function::with_types(LIST_PERCENTILE, (&[DataType::new_list(Float64, true), Float64], 0), Float64, |call| {
            let (lists, fractions) = (call.broadcast(0)?, call.broadcast(1)?);
            let compute = |(list, fraction): (Option<arrow::array::ArrayRef>, Option<f64>)| match (list, fraction) {
                (_, Some(fraction)) if !(0.0..=1.0).contains(&fraction) => {
                    exec_err!("percentile value {fraction} is not between 0 and 1")
                }
                (Some(list), Some(fraction)) if list.null_count() < list.len() => Ok(Some(compute_percentile(
                    list.as_primitive::<Float64Type>().iter().flatten().collect(),
                    fraction,
                ))),
                _ => Ok(None),
            };
            let percentiles = lists.as_list::<i32>().iter().zip(fractions.as_primitive::<Float64Type>()).map(compute);
            Ok(std::sync::Arc::new(percentiles.collect::<Result<arrow::array::Float64Array, _>>()?))
        }),
    ]
}

/// `values` is not empty.
fn compute_percentile(mut values: Vec<f64>, fraction: f64) -> f64 {
    let position = fraction * (values.len() - 1) as f64;
    let (_, &mut lower, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    match above.iter().copied().min_by(f64::total_cmp) {
        Some(upper) if position.fract() > 0.0 => normalize_nan(lower + position.fract() * (upper - lower)),
        _ => lower,
    }
}
