//! Reads what a program has printed as the columns that its view declares.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use chrono_tz::Tz;
use weir_ingest::{Failure, cast_finite};
use weir_speed::View;
use weir_speed::kinds::exec::{Exchange, Program};
use weir_store::{time_array, time_type};

use crate::child::output::{self, Format};

/// The time first, which is `start` unless the program gives one. `None` if it has printed no row.
pub(super) fn columns(
    printed: &[u8],
    view: &View,
    program: &Program,
    start: i64,
) -> Result<Option<Vec<ArrayRef>>, Failure> {
    let (fields, zone) = (view.own_fields(), view.interval.zone);
    let text = Vec::from_iter(fields.iter().filter(|it| it.data_type().is_string()).map(|it| it.name().clone()));
    let table = match program.format {
        Exchange::Arrow if !printed.is_empty() => output::read(printed, Format::Arrow, zone, &text)?,
        _ => {
            output::read(printed, Format::Json, zone, &text).map_err(|error| blame(printed).unwrap_or(error.into()))?
        }
    };
    if table.num_rows() == 0 {
        return Ok(None);
    }
    let time = match table.column_by_name("time") {
        None if !program.together => Ok(time_array(vec![start; table.num_rows()])),
        _ => column(&table, &Field::new("time", time_type(), false), zone),
    };
    [time].into_iter().chain(fields.iter().map(|field| column(&table, field, zone))).collect::<Result<_, _>>().map(Some)
}

/// Names the first line that is not a JSON object.
fn blame(printed: &[u8]) -> Option<Failure> {
    let finite = output::nullify_json_tokens(printed.to_vec());
    let text = String::from_utf8_lossy(&finite);
    let is_object = |line: &str| serde_json::from_str::<serde_json::Map<_, _>>(line).is_ok();
    let line = text.lines().find(|line| !line.trim().is_empty() && !is_object(line))?;
    Some(Failure::new(format!("a line is not a JSON object; print other text to standard error: {line:.200}")))
}

/// As the type that the view declares, if no value changes by that. NaN and infinity are null.
fn column(table: &RecordBatch, field: &Field, zone: Tz) -> Result<ArrayRef, Failure> {
    let name = field.name();
    let wrong = |what: &dyn std::fmt::Display| Failure::new(format!("`{name}` {what}"));
    let given = table.column_by_name(name).ok_or_else(|| wrong(&"is missing"))?;
    let given = &if field.data_type().is_temporal() { output::in_zone(given, zone)? } else { given.clone() };
    if given.data_type().is_numeric() && field.data_type().is_temporal() {
        return Err(wrong(&"is a number; print times in ISO 8601"));
    }
    let values =
        cast_finite(given, field.data_type()).map_err(|error| wrong(&format!("does not fit its type: {error}")))?;
    if given.data_type().is_floating()
        && field.data_type().is_integer()
        && *cast(&values, &DataType::Float64)? != *cast_finite(given, &DataType::Float64)?
    {
        return Err(wrong(&"is not a whole number"));
    }
    if values.null_count() > 0 && !field.is_nullable() { Err(wrong(&"is null")) } else { Ok(values) }
}
