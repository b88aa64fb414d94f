//! PostgreSQL's date and time functions. Timestamps, durations and times of day count microseconds.

pub(super) mod arithmetic;
mod construct;
pub(super) mod fields;
mod format;
pub(super) mod interval;
pub(super) mod literal;
mod parse;
mod pattern;
#[cfg(test)]
mod tests;
mod unit;
pub(super) mod zone;

use arrow::datatypes::{DataType, DurationMicrosecondType, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDateTime};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

use super::{Mode, Semantics};
use crate::udf::{Function, Row};
use interval::Interval;
use zone::ZoneConverter;

pub(super) const LOCAL_TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(super) const TIME_OF_DAY: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type of a difference of timestamps. Unlike [`INTERVAL`], it sorts by length and Parquet can store it.
pub(super) const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

pub(super) fn create_functions(semantics: Semantics) -> Vec<Function> {
    let mut functions = vec![format::create_to_char(semantics.zone), format::create_date_format(semantics.zone)];
    functions.extend(arithmetic::create_functions(semantics.zone));
    functions.extend(construct::create_functions(semantics));
    functions.extend(fields::create_functions(semantics.zone));
    functions.extend(parse::create_functions(semantics));
    functions
}

/// Returns the type in which the functions receive a value of the temporal `data_type`.
pub(super) fn get_canonical_type(data_type: &DataType) -> Option<DataType> {
    Some(match data_type {
        DataType::Timestamp(_, Some(_)) => weir_store::time_type(),
        DataType::Timestamp(_, None) => LOCAL_TIMESTAMP,
        DataType::Date32 | DataType::Date64 => DataType::Date32,
        DataType::Time32(_) | DataType::Time64(_) => TIME_OF_DAY,
        DataType::Interval(_) => INTERVAL,
        DataType::Duration(_) => DURATION,
        _ => return None,
    })
}

pub(super) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

pub(super) fn is_time_of_day(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

pub(super) fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

/// Returns the type to which dates and timestamps are promoted together, if `types` has one.
pub(super) fn get_common_timestamp_type<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Option<DataType> {
    let promotions = [DataType::Date32, LOCAL_TIMESTAMP, weir_store::time_type()];
    let canonical_types = types.into_iter().filter_map(get_canonical_type);
    let highest = canonical_types.filter_map(|own| promotions.iter().position(|it| *it == own)).max()?;
    promotions.into_iter().nth(highest)
}

fn create_range_error() -> DataFusionError {
    exec_datafusion_err!("timestamp or interval out of range")
}

/// Fails before the year 1.
fn convert_to_datetime(local: i64) -> Result<NaiveDateTime> {
    let datetime = DateTime::from_timestamp_micros(local).map(|datetime| datetime.naive_utc());
    datetime.filter(|datetime| datetime.year() >= 1).ok_or_else(create_range_error)
}

fn get_interval(row: Row, argument: usize) -> Interval {
    match row.get_type(argument) {
        DataType::Duration(_) => Interval::from_duration(row.get::<DurationMicrosecondType>(argument)),
        _ => row.get::<IntervalMonthDayNanoType>(argument).into(),
    }
}

/// Converts a `local` time that the data or the query states.
pub(super) fn resolve_local_time(converter: &mut ZoneConverter, local: i64, mode: Mode) -> Result<i64> {
    match mode {
        Mode::Query => Ok(converter.convert_to_instant(local)),
        Mode::Record => converter.convert_to_unique_instant(local),
    }
}
