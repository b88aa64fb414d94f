//! Arithmetic that fails on overflow and on division by zero, where DataFusion's wraps around or gives infinity.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Float64Array, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::error::ArrowError;
use datafusion::common::{Result, exec_err};
use weir_store::nullify_non_finite;

use super::decimal;
use crate::conformance::Mode;
use crate::udf::{Arguments, Function};

/// `arithmetic('+*', a, b, c)` is `(a + b) * c`. One call holds a whole chain, since the time to plan nested calls
/// grows with the cube of their depth. The operands have one type.
pub(crate) const ARITHMETIC: &str = "arithmetic";
/// The same for `numeric` operands.
pub(crate) const NUMERIC_ARITHMETIC: &str = "numeric_arithmetic";
/// DataFusion counts a negative subscript from the end of the list, and PostgreSQL gives null.
pub(crate) const REQUIRE_NON_NEGATIVE_INDEX: &str = "require_non_negative_index";

pub(super) fn create_functions(mode: Mode) -> [Function; 3] {
    let resolve = |given: &[DataType]| Some((given.to_vec(), given.get(1)?.clone()));
    [
        Function::with_types(REQUIRE_NON_NEGATIVE_INDEX, (&[DataType::Int64], 0), DataType::Int64, |call| {
            call.map_to_primitive::<Int64Type>(|row| match row.get::<Int64Type>(0) {
                index @ 0.. => Ok(index),
                index => exec_err!("the array subscript {index} is negative; count from cardinality(list) instead"),
            })
        }),
        Function::new(ARITHMETIC, resolve, move |call| {
            fold_operands(call, |operator, left, right| apply_checked(operator, left, right, mode))
        }),
        Function::new(NUMERIC_ARITHMETIC, resolve, move |call| {
            fold_operands(call, |operator, left, right| {
                map_floats(left, right, |left, right| match decimal::apply_operator(operator, left, right) {
                    Some(exact) => Ok(Some(exact)),
                    None => apply_to_floats(operator, left, right, mode),
                })
            })
        }),
    ]
}

fn fold_operands(call: &Arguments, apply: impl Fn(u8, &ArrayRef, &ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    if call.row_count == 0 {
        return Ok(arrow::array::new_empty_array(&call.return_type));
    }
    let operators = call.arrays[0].as_string::<i32>().value(0).bytes();
    operators
        .zip(&call.arrays[2..])
        .try_fold(call.arrays[1].clone(), |left, (operator, right)| apply(operator, &left, right))
}

fn apply_checked(operator: u8, left: &ArrayRef, right: &ArrayRef, mode: Mode) -> Result<ArrayRef> {
    let kernel = match operator {
        b'+' => numeric::add,
        b'-' => numeric::sub,
        b'*' => numeric::mul,
        b'/' => numeric::div,
        _ => numeric::rem,
    };
    let to_datum = |own: &ArrayRef, other: &ArrayRef| -> Box<dyn Datum> {
        if own.len() < other.len() { Box::new(Scalar::new(own.clone())) } else { Box::new(own.clone()) }
    };
    let result = match kernel(&*to_datum(left, right), &*to_datum(right, left)) {
        Err(ArrowError::DivideByZero) => return exec_err!("division by zero"),
        Err(ArrowError::ArithmeticOverflow(_)) => {
            let wider_type = if *left.data_type() == DataType::Int64 { "double precision" } else { "bigint" };
            return exec_err!("integer out of range in `{}`; cast an operand to {wider_type}", char::from(operator));
        }
        result => result?,
    };
    match (result.data_type(), mode) {
        (data_type, _) if !data_type.is_floating() => Ok(result),
        (_, Mode::Record) => Ok(nullify_non_finite(&result)),
        (DataType::Float64, _) => {
            // A zero may be an underflow only in a product or a quotient.
            let smallest = if matches!(operator, b'*' | b'/') { f64::MIN_POSITIVE } else { 0.0 };
            let values = result.as_primitive::<Float64Type>().values();
            match values.iter().fold(true, |all, value| all & (value.abs() >= smallest) & value.is_finite()) {
                true => Ok(result),
                false => map_floats(left, right, |left, right| apply_to_floats(operator, left, right, mode)),
            }
        }
        // The rounding of a double-precision result to single precision is exact for these operators.
        (data_type, _) => {
            let [left, right] = [left, right].map(|operand| cast(operand, &DataType::Float64));
            crate::conformance::casts::narrow_floats(&apply_checked(operator, &left?, &right?, mode)?, data_type)
        }
    }
}

fn map_floats(left: &ArrayRef, right: &ArrayRef, apply: impl Fn(f64, f64) -> Result<Option<f64>>) -> Result<ArrayRef> {
    let [left, right] = [left, right].map(|operand| operand.as_primitive::<Float64Type>());
    let get = |operand: &Float64Array, index: usize| {
        let index = index.min(operand.len() - 1);
        operand.is_valid(index).then(|| operand.value(index))
    };
    let mut results = arrow::array::Float64Builder::with_capacity(left.len().max(right.len()));
    for index in 0..left.len().max(right.len()) {
        results.append_option(get(left, index).zip(get(right, index)).map_or(Ok(None), |(a, b)| apply(a, b))?);
    }
    Ok(Arc::new(results.finish()))
}

fn apply_to_floats(operator: u8, left: f64, right: f64, mode: Mode) -> Result<Option<f64>> {
    let result = match operator {
        b'+' => left + right,
        b'-' => left - right,
        b'*' => left * right,
        b'/' => left / right,
        _ => left % right,
    };
    let has_finite_operands = left.is_finite() && right.is_finite();
    match operator {
        _ if mode == Mode::Record => Ok(result.is_finite().then_some(result)),
        b'/' | b'%' if right == 0.0 && !left.is_nan() => {
            exec_err!("division by zero; write nullif(divisor, 0) to get null")
        }
        _ if result.is_infinite() && has_finite_operands => exec_err!("value out of range: overflow"),
        b'*' | b'/' if result == 0.0 && has_finite_operands && left != 0.0 && right != 0.0 => {
            exec_err!("value out of range: underflow")
        }
        _ => Ok(Some(normalize_nan(result))),
    }
}

/// Arrow orders floats by their bits. Only a NaN with a clear sign bit is above every number, as in PostgreSQL.
pub(crate) fn normalize_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}
