//! Evaluates a column's `sql`, and converts the result to the column's type.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Float64Type};
use weir_store::{time_array, time_type};
use weir_text::is_non_finite;

use crate::decode::time::{TimeError, Timestamp, describe_error, parse_timestamp};
use crate::rejects::Problem;
use crate::{Formula, Plan, cast_finite};

pub(crate) struct Computed {
    pub values: ArrayRef,
    /// The times that are not exact, each with its row.
    pub inexact_rows: Vec<(usize, Timestamp)>,
}

/// A time without a zone, in whatever type, is parsed as the source's own times are.
pub(crate) fn compute_column(
    formula: &dyn Formula,
    rows: &RecordBatch,
    column: &Field,
    plan: &Plan,
    now: i64,
) -> Result<Computed, Problem> {
    let failed = |error: String| Problem::because(format!("the `sql` of `{}` fails", column.name()), error);
    let values = formula.evaluate(rows).map_err(failed)?;
    let cast = |to: &DataType| cast_finite(&values, to).map_err(|error| failed(error.to_string()));
    let is_fraction = |number: f64| number.fract() != 0.0;
    if column.data_type().is_integer()
        && !values.data_type().is_integer()
        && values.data_type().is_numeric()
        && cast(&DataType::Float64)?.as_primitive::<Float64Type>().iter().flatten().any(is_fraction)
    {
        return Err(format!("the `sql` of `{}` gives a fraction; round it", column.name()).into());
    }
    if *column.data_type() != time_type() || matches!(values.data_type(), DataType::Timestamp(_, Some(_))) {
        return Ok(Computed { values: cast(column.data_type())?, inexact_rows: Vec::new() });
    }
    let is_required = plan.stream.spec.schema.index_of(column.name()).is_ok_and(|index| plan.stream.requires(index));
    let (mut times, mut inexact_rows) = (Vec::with_capacity(rows.num_rows()), Vec::new());
    for (row, text) in cast(&DataType::Utf8)?.as_string::<i32>().iter().enumerate() {
        let text = text.map(|text| text.trim().as_bytes());
        match text.map(|text| (text, parse_timestamp(text, &plan.reading, now).and_then(Timestamp::require_existing))) {
            Some((_, Ok(timestamp))) => {
                times.push(Some(timestamp.micros));
                inexact_rows.extend((!timestamp.is_exact()).then_some((row, timestamp)));
            }
            Some((_, Err(TimeError::SkippedLocalTime))) if !is_required => times.push(None),
            Some((text, Err(error))) if !is_non_finite(text) => {
                return Err(Problem::value(
                    column.name(),
                    &describe_error(error, text, &plan.reading, true, now),
                    text,
                ));
            }
            _ => times.push(None),
        }
    }
    Ok(Computed { values: time_array(times), inexact_rows })
}
