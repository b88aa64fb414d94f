//! The casts whose result in Arrow differs from PostgreSQL's.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::DataType::{self, Date32, Float32, Float64, Int64, List, Time32, Time64, Timestamp, Utf8};
use arrow::datatypes::{
    Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int64Type, IntervalMonthDayNanoType,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::interval_arithmetic::Interval as ValueRange;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use weir_store::time::{DAY, SECOND};
use weir_store::time_type;

use super::number::arithmetic::normalize_nan;
use super::number::format::{format_float, format_shortest};
use super::time::interval::Interval;
use super::time::literal::{TimestampLiteral, format_time_of_day, format_timestamp, parse_time_of_day};
use super::time::zone::{Zone, ZoneConverter};
use super::time::{
    DURATION, INTERVAL, LOCAL_TIMESTAMP, TIME_OF_DAY, get_canonical_type, is_instant, resolve_local_time,
};
use super::{Mode, Semantics};
use crate::udf::{Arguments, Function};

/// Casts its first argument to the type of its second.
pub(super) const CAST: &str = "cast_as";
/// The same, with null for a value that cannot be cast.
pub(super) const TRY_CAST: &str = "try_cast_as";

pub(super) fn create_functions(semantics: Semantics) -> Vec<Function> {
    let resolve = |given: &[DataType]| Some((given.to_vec(), given.get(1)?.clone()));
    let cast = Function::new(CAST, resolve, move |call| cast_array(&call.arrays[0], &call.return_type, semantics));
    let try_cast = Function::new(TRY_CAST, resolve, move |call| {
        let convert = |values: &ArrayRef| cast_array(values, &call.return_type, semantics);
        convert(&call.arrays[0]).or_else(|_| {
            let convert_row = |index| {
                convert(&call.arrays[0].slice(index, 1)).unwrap_or_else(|_| new_null_array(&call.return_type, 1))
            };
            let rows: Vec<ArrayRef> = (0..call.arrays[0].len()).map(convert_row).collect();
            Ok(concat(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        })
    });
    let preimage = move |arguments: &[Expr], literal: &Expr, context: &SimplifyContext| {
        let days = match literal.as_literal() {
            Some(ScalarValue::Date32(Some(day))) => Some(*day..day.saturating_add(1)),
            _ => None,
        };
        compute_days_preimage(&arguments[0], days, context, semantics.zone)
    };
    [cast.with_preimage(preimage), try_cast].into_iter().chain(super::syntax::create_markers()).collect()
}

/// Returns the instants of `source` within the local `days`, which count from the epoch.
pub(super) fn compute_days_preimage(
    source: &Expr,
    days: Option<Range<i32>>,
    context: &SimplifyContext,
    zone: Zone,
) -> Result<PreimageResult> {
    let Some(days) = days else { return Ok(PreimageResult::None) };
    let mut converter = ZoneConverter::new(zone);
    let midnights = [days.start, days.end].map(|day| i64::from(day).saturating_mul(DAY));
    // Where the clock changes at midnight, the day is not one range.
    let is_plain = |midnight: i64| {
        converter
            .convert_to_unique_instant(midnight)
            .ok()
            .filter(|it| converter.convert_to_local(it.saturating_sub(1)) < midnight)
    };
    let ([Some(start), Some(end)], true) = (midnights.map(is_plain), context.get_data_type(source)? == time_type())
    else {
        return Ok(PreimageResult::None);
    };
    let [start, end] = [start, end].map(|instant| ScalarValue::TimestampMicrosecond(Some(instant), Some("UTC".into())));
    Ok(PreimageResult::Range { expr: source.clone(), interval: Box::new(ValueRange::try_new(start, end)?) })
}

/// Whether Arrow's cast from `source` to `target` may give another value than PostgreSQL's.
pub(super) fn differs_from_arrow(source: &DataType, target: &DataType) -> bool {
    let is_coarse =
        |data_type: &DataType| matches!(data_type, Timestamp(TimeUnit::Second | TimeUnit::Millisecond, _) | Time32(_));
    match (source, target) {
        _ if source == target => false,
        (List(source), List(target)) => differs_from_arrow(source.data_type(), target.data_type()),
        _ if target.is_string() => {
            source.is_floating() || source.is_nested() || (source.is_temporal() && *source != Date32)
        }
        _ if source.is_string() => target.is_temporal() || target.is_floating(),
        (Float64, Float32) => true,
        _ if target.is_integer() => source.is_floating() || source.is_decimal(),
        (_, Timestamp(..)) if source.is_numeric() => true,
        (Timestamp(..) | Date32 | Time64(_), _) if target.is_temporal() => {
            is_instant(source) != is_instant(target) || (is_coarse(target) && !is_coarse(source))
        }
        (DataType::Duration(_), DataType::Interval(_)) | (DataType::Interval(_), DataType::Duration(_)) => true,
        _ => false,
    }
}

fn cast_with_arrow(values: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, target, &CastOptions { safe: false, ..CastOptions::default() })?)
}

fn wrap_argument(values: ArrayRef, return_type: DataType) -> Arguments {
    Arguments { row_count: values.len(), arrays: vec![values], return_type }
}

pub(crate) fn cast_array(values: &ArrayRef, target: &DataType, semantics: Semantics) -> Result<ArrayRef> {
    let source = values.data_type();
    let converted = match (source, target) {
        _ if !differs_from_arrow(source, target) => values.clone(),
        (List(_), List(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                cast_array(&items, item.data_type(), semantics)?,
                nulls,
            )?)
        }
        _ if target.is_string() => format_as_text(values, semantics.zone)?,
        _ if target.is_floating() => narrow_floats(&parse_floats(values)?, target)?,
        _ if source.is_decimal() && target.is_integer() => cast_with_arrow(values, &DataType::Decimal128(38, 0))?,
        _ if target.is_integer() => Arc::new(
            cast_with_arrow(values, &Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(f64::round_ties_even),
        ),
        _ => round_to_precision(
            convert_temporal(values, get_canonical_type(target).unwrap_or(INTERVAL), semantics)?,
            target,
        )?,
    };
    cast_with_arrow(&converted, target)
}

/// `values` are text or `Float64`.
fn parse_floats(values: &ArrayRef) -> Result<ArrayRef> {
    if !values.data_type().is_string() {
        return Ok(values.clone());
    }
    wrap_argument(cast_with_arrow(values, &Utf8)?, Float64).map_to_primitive::<Float64Type>(|row| {
        let text = row.get_text(0).trim();
        let has_nonzero_digit =
            || text.split(['e', 'E']).next().is_some_and(|it| it.contains(|digit| ('1'..='9').contains(&digit)));
        match text.parse::<f64>() {
            Ok(value) if (value.is_infinite() || value == 0.0) && has_nonzero_digit() => {
                exec_err!("{text:?} is out of range for a float")
            }
            Ok(value) => Ok(normalize_nan(value)),
            Err(_) => exec_err!("invalid number {text:?}"),
        }
    })
}

/// Casts `Float64` values to the floating-point type `target`, and fails for one that overflows or underflows it.
pub(super) fn narrow_floats(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let is_out_of_range = |&value: &f64| value.is_normal() && (value as f32 == 0.0 || (value as f32).is_infinite());
    match values.as_primitive::<Float64Type>().iter().flatten().find(is_out_of_range).filter(|_| *target != Float64) {
        Some(value) => exec_err!("{value:e} is out of range for the type real"),
        None => cast_with_arrow(values, target),
    }
}

/// `target` is a canonical temporal type.
fn convert_temporal(values: &ArrayRef, target: DataType, Semantics { zone, mode }: Semantics) -> Result<ArrayRef> {
    let source = match values.data_type() {
        numeric if numeric.is_numeric() => Float64,
        Date32 => LOCAL_TIMESTAMP,
        other => get_canonical_type(other).unwrap_or(Utf8),
    };
    let (call, mut converter) =
        (wrap_argument(cast_with_arrow(values, &source)?, target.clone()), ZoneConverter::new(zone));
    let get_timestamp = |row: crate::udf::Row| row.get::<TimestampMicrosecondType>(0);
    match (&source, &target) {
        _ if source == target => Ok(call.arrays[0].clone()),
        (Utf8, Timestamp(..)) => call.map_to_primitive::<TimestampMicrosecondType>(|row| {
            let literal = TimestampLiteral::parse(row.get_text(0))?;
            match literal.zone {
                _ if !is_instant(&target) => Ok(literal.get_local_time()),
                Some(own_zone) => resolve_local_time(&mut ZoneConverter::new(own_zone), literal.get_local_time(), mode),
                None => resolve_local_time(&mut converter, literal.get_local_time(), mode),
            }
        }),
        (Utf8, Date32) => call.map_to_primitive::<Date32Type>(|row| Ok(TimestampLiteral::parse(row.get_text(0))?.day)),
        (Utf8, Time64(_)) => call.map_to_primitive::<Time64MicrosecondType>(|row| parse_time_of_day(row.get_text(0))),
        (Utf8, &DURATION) => {
            call.map_to_primitive::<DurationMicrosecondType>(|row| Interval::parse(row.get_text(0))?.get_length())
        }
        (Utf8, _) => call
            .map_to_primitive::<IntervalMonthDayNanoType>(|row| Interval::parse(row.get_text(0))?.convert_to_arrow()),
        // PostgreSQL has no such cast. The number counts seconds, as in `to_timestamp`.
        (Float64, _) => {
            let microseconds =
                call.arrays[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(|it| (it * 1e6).round());
            let instants = cast_with_arrow(&cast_with_arrow(&microseconds, &Int64)?, &time_type())?;
            convert_temporal(&instants, target, Semantics { zone, mode })
        }
        (&DURATION, _) => call.map_to_primitive::<IntervalMonthDayNanoType>(|row| {
            Interval::from_duration(row.get::<DurationMicrosecondType>(0)).convert_to_arrow()
        }),
        (&INTERVAL, _) => call.map_to_primitive::<DurationMicrosecondType>(|row| {
            Interval::from(row.get::<IntervalMonthDayNanoType>(0)).get_length()
        }),
        (&LOCAL_TIMESTAMP, Timestamp(..)) => {
            let mode = if *values.data_type() == Date32 { Mode::Query } else { mode };
            call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                resolve_local_time(&mut converter, get_timestamp(row), mode)
            })
        }
        (Timestamp(_, Some(_)), _) => {
            let instants = call.arrays[0].as_primitive::<TimestampMicrosecondType>();
            let local_times = instants.values().iter().map(|&instant| converter.convert_to_local(instant));
            let nulls = instants.nulls().cloned();
            Ok(match target {
                Date32 => Arc::new(arrow::array::Date32Array::new(
                    local_times.map(|it| it.div_euclid(DAY) as i32).collect(),
                    nulls,
                )),
                Time64(_) => Arc::new(arrow::array::Time64MicrosecondArray::new(
                    local_times.map(|it| it.rem_euclid(DAY)).collect(),
                    nulls,
                )),
                _ => Arc::new(arrow::array::TimestampMicrosecondArray::new(local_times.collect(), nulls)),
            })
        }
        _ => cast_with_arrow(&call.arrays[0], &target),
    }
}

/// Rounds microseconds to the unit of `target`, where Arrow's cast would truncate them.
fn round_to_precision(values: ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let unit = match target {
        Timestamp(TimeUnit::Second, _) | Time32(TimeUnit::Second) => SECOND,
        Timestamp(TimeUnit::Millisecond, _) | Time32(_) => 1000,
        _ => return Ok(values),
    };
    let microseconds = cast_with_arrow(&values, &Int64)?;
    let round = |value: i64| value.saturating_add(unit / 2).div_euclid(unit) * unit;
    cast_with_arrow(&microseconds.as_primitive::<Int64Type>().unary::<_, Int64Type>(round), values.data_type())
}

/// Returns PostgreSQL's text output of `values`, with instants in `zone`.
pub fn format_as_text(values: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let source = get_canonical_type(values.data_type()).unwrap_or_else(|| values.data_type().clone());
    let (call, mut converter) = (wrap_argument(cast_with_arrow(values, &source)?, Utf8), ZoneConverter::new(zone));
    match source {
        Float64 => call.map_to_text(|row| Ok(format_float(row.get::<Float64Type>(0)))),
        Float32 => call.map_to_text(|row| Ok(format_shortest(row.get::<Float32Type>(0), 6))),
        Timestamp(..) => call.map_to_text(|row| {
            let timestamp = row.get::<TimestampMicrosecondType>(0);
            let offset = is_instant(&source).then(|| converter.get_offset(timestamp));
            format_timestamp(timestamp.saturating_add(offset.unwrap_or(0)), offset)
        }),
        TIME_OF_DAY => call.map_to_text(|row| Ok(format_time_of_day(row.get::<Time64MicrosecondType>(0)))),
        DURATION => {
            call.map_to_text(|row| Ok(Interval::from_duration(row.get::<DurationMicrosecondType>(0)).to_string()))
        }
        INTERVAL => call.map_to_text(|row| Ok(Interval::from(row.get::<IntervalMonthDayNanoType>(0)).to_string())),
        nested if nested.is_nested() => {
            exec_err!("a list or struct cannot be cast to text; use array_to_string for a list")
        }
        _ => cast_with_arrow(values, &Utf8),
    }
}
