//! Mathematical functions that fail outside their domain and range, where DataFusion's give NaN or infinity.

use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::datatypes::DataType::{self, Float64};
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, exec_err};

use super::arithmetic::normalize_nan;
use crate::conformance::{Mode, is_untyped};
use crate::udf::Function;

/// Rounds a float by its binary value, half to even, to the decimal places in its optional second argument.
pub(crate) const ROUND_FLOAT: &str = "round_float";

/// The second argument is `None` in a call with one.
type Implementation = fn(f64, Option<f64>) -> f64;

/// Each function's name, its least and greatest argument count, and its implementation.
const FUNCTIONS: [(&str, usize, usize, Implementation); 18] = [
    ("acos", 1, 1, |x, _| x.acos()),
    ("acosh", 1, 1, |x, _| x.acosh()),
    ("asin", 1, 1, |x, _| x.asin()),
    ("atanh", 1, 1, |x, _| x.atanh()),
    ("cos", 1, 1, |x, _| x.cos()),
    ("degrees", 1, 1, |x, _| x / 1f64.to_radians()),
    ("exp", 1, 1, |x, _| x.exp()),
    ("ln", 1, 1, |x, _| x.ln()),
    ("log", 1, 2, |first, x| x.map_or(first.log10(), |x| if first > 0.0 { x.log(first) } else { f64::NAN })),
    ("log10", 1, 1, |x, _| x.log10()),
    ("log2", 1, 1, |x, _| x.log2()),
    ("pow", 2, 2, raise_to_power),
    ("power", 2, 2, raise_to_power),
    (ROUND_FLOAT, 1, 2, round_float),
    ("sign", 1, 1, |x, _| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))),
    ("sin", 1, 1, |x, _| x.sin()),
    ("sqrt", 1, 1, |x, _| x.sqrt()),
    ("tan", 1, 1, |x, _| x.tan()),
];

fn round_float(value: f64, places: Option<f64>) -> f64 {
    places.map_or(value.round_ties_even(), |places| {
        format!("{value:.*}", (places as usize).min(400)).parse().unwrap_or(value)
    })
}

fn raise_to_power(base: f64, exponent: Option<f64>) -> f64 {
    exponent.map_or(base, |exponent| if exponent == 2.0 { base * base } else { base.powf(exponent) })
}

pub(super) fn create_functions(mode: Mode) -> Vec<Function> {
    let create = |(name, least_count, greatest_count, compute): (&'static str, usize, usize, Implementation)| {
        let resolve = move |given: &[DataType]| {
            let has_numbers = given.iter().all(|data_type| data_type.is_numeric() || is_untyped(data_type));
            (has_numbers && (least_count..=greatest_count).contains(&given.len()))
                .then(|| (vec![Float64; given.len()], Float64))
        };
        Function::new(name, resolve, move |call| {
            let results = call.map_rows(|row| {
                let (first, second) =
                    (row.get::<Float64Type>(0), row.has_argument(1).then(|| row.get::<Float64Type>(1)));
                match compute(first, second) {
                    result if result.is_normal() => Ok(Some(result)),
                    result if mode == Mode::Record => Ok(result.is_finite().then_some(result)),
                    result => check_result(name, first, second, result).map(Some),
                }
            })?;
            Ok(Arc::new(results.into_iter().map(Option::flatten).collect::<Float64Array>()))
        })
    };
    FUNCTIONS.map(create).into()
}

fn check_result(name: &str, first: f64, second: Option<f64>, result: f64) -> Result<f64> {
    let mut arguments = std::iter::once(first).chain(second);
    let has_finite_arguments = arguments.clone().all(f64::is_finite);
    let is_underflow = result == 0.0 && (name == "exp" || (name.starts_with("pow") && first != 0.0));
    if (result.is_nan() && !arguments.any(f64::is_nan))
        || (has_finite_arguments && (is_underflow || (result.is_infinite() && name != "atanh")))
    {
        let second = second.map_or_default(|second| format!(", {second}"));
        return exec_err!("{name}({first}{second}) is undefined or out of range");
    }
    Ok(normalize_nan(result))
}
