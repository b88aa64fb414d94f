//! The arithmetic operators on timestamps, dates, times of day and intervals, and the functions built on them.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, TimestampMicrosecondBuilder};
use arrow::datatypes::DataType::{self, Date32, Duration, Float64, Int64, Time64, Timestamp};
use arrow::datatypes::{
    Date32Type, DurationMicrosecondType, Float64Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use chrono::{Datelike, Months};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{Expr, Operator};
use weir_store::time::DAY;

use super::interval::Interval;
use super::zone::{Zone, ZoneConverter};
use super::{
    DURATION, INTERVAL, LOCAL_TIMESTAMP, TIME_OF_DAY, convert_to_datetime, create_range_error, get_canonical_type,
    get_common_timestamp_type, get_interval, is_instant, is_interval,
};
use crate::conformance::is_untyped;
use crate::udf::{Arguments, Function, Overload, Row};

const OPERATORS: [(Operator, &str); 4] = [
    (Operator::Plus, "time_add"),
    (Operator::Minus, "time_subtract"),
    (Operator::Multiply, "time_multiply"),
    (Operator::Divide, "time_divide"),
];
pub(crate) const TIME_SERIES: &str = "time_series";
/// Fails for a duration of a day or more.
pub(crate) const REQUIRE_UNDER_ONE_DAY: &str = "require_under_one_day";
const MAX_SERIES_LENGTH: usize = 10_000_000;

/// Returns the function that implements `operator`, if an operand is temporal.
pub(crate) fn get_function_name(left: &DataType, operator: Operator, right: &DataType) -> Option<&'static str> {
    let (_, name) = OPERATORS.into_iter().find(|(own, _)| *own == operator)?;
    resolve_operator(operator, left, right).map(|_| name)
}

pub(crate) fn is_operator_function(name: &str) -> bool {
    OPERATORS.iter().any(|(_, own)| *own == name)
}

pub(super) fn create_functions(zone: Zone) -> Vec<Function> {
    let create_operator = |(operator, name)| {
        let resolve = move |given: &[DataType]| match given {
            [left, right] => resolve_operator(operator, left, right),
            _ => None,
        };
        Function::new(name, resolve, move |call| apply_operator(operator, call, zone))
            .with_column_name(format_operation)
    };
    let resolve_age = |given: &[DataType]| (given.len() == 2).then(|| (vec![promote_timestamps(given); 2], INTERVAL));
    let resolve_series = |given: &[DataType]| {
        let bound = promote_timestamps(given.get(..2).filter(|_| given.len() == 3)?);
        Some((vec![bound.clone(), bound.clone(), INTERVAL], DataType::new_list(bound, true)))
    };
    let mut functions = Vec::from(OPERATORS.map(create_operator));
    functions.extend([
        Function::new("age", resolve_age, move |call| {
            let mut converter = ZoneConverter::new(zone);
            call.map_to_primitive::<IntervalMonthDayNanoType>(|row| {
                let [later, earlier] = [0, 1].map(|argument| match row.get::<TimestampMicrosecondType>(argument) {
                    instant if is_instant(row.get_type(argument)) => converter.convert_to_local(instant),
                    local => local,
                });
                let is_reversed = row.get::<TimestampMicrosecondType>(0) < row.get::<TimestampMicrosecondType>(1);
                if is_reversed { compute_age(earlier, later)?.negate() } else { compute_age(later, earlier)? }.convert_to_arrow()
            })
        }),
        Function::new(TIME_SERIES, resolve_series, move |call| generate_series(call, zone)),
        Function::with_types(REQUIRE_UNDER_ONE_DAY, (&[DURATION], 0), DURATION, |call| {
            call.map_to_primitive::<DurationMicrosecondType>(|row| match row.get::<DurationMicrosecondType>(0) {
                length if length.unsigned_abs() < DAY as u64 => Ok(length),
                _ => exec_err!("a computed interval of 24 hours or more has no split into days and hours; use extract(epoch FROM …)"),
            })
        }),
    ]);
    functions
}

fn format_operation(name: &str, operands: &[Expr]) -> String {
    let operator =
        OPERATORS.iter().find(|(_, own)| *own == name).map_or_default(|(operator, _)| format!(" {operator} "));
    operands.iter().map(|operand| operand.schema_name().to_string()).collect::<Vec<_>>().join(&operator)
}

/// Dates and untyped literals are promoted to instants, unless a local timestamp is among `types`.
fn promote_timestamps(types: &[DataType]) -> DataType {
    get_common_timestamp_type(types).filter(|common| *common != Date32).unwrap_or_else(weir_store::time_type)
}

fn resolve_operator(operator: Operator, left: &DataType, right: &DataType) -> Option<Overload> {
    let (left_time, right_time) = (get_canonical_type(left), get_canonical_type(right));
    let is_commutative = matches!(operator, Operator::Plus | Operator::Multiply);
    if is_commutative && get_rank(right_time.as_ref()) > get_rank(left_time.as_ref()) {
        let (mut types, return_type) = resolve_operator(operator, right, left)?;
        types.reverse();
        return Some((types, return_type));
    }
    if matches!(operator, Operator::Multiply | Operator::Divide) {
        let left = left_time.filter(|left| is_interval(left) && (right.is_numeric() || right.is_null()))?;
        return Some((vec![left.clone(), Float64], left));
    }
    // An untyped operand has the type of the other one in a difference, and is an interval in a sum.
    let left = left_time.or_else(|| right_time.clone().filter(|_| is_untyped(left)))?;
    let right = match right_time {
        Some(right) => right,
        None if right.is_integer() => Int64,
        None if is_untyped(right) && operator == Operator::Minus && !is_interval(&left) => left.clone(),
        None => is_untyped(right).then_some(INTERVAL)?,
    };
    Some(match (&left, &right, operator) {
        (Date32, Int64, _) => (vec![Date32, Int64], Date32),
        (Date32, Date32, Operator::Minus) => (vec![Date32, Date32], Int64),
        (Date32 | Timestamp(..), Date32 | Timestamp(..), Operator::Minus) => {
            (vec![get_common_timestamp_type([&left, &right])?; 2], DURATION)
        }
        (Date32, Time64(_), _) => (vec![LOCAL_TIMESTAMP, right], LOCAL_TIMESTAMP),
        (Date32, ..) if is_interval(&right) => (vec![LOCAL_TIMESTAMP, right], LOCAL_TIMESTAMP),
        (Timestamp(..), Time64(_), _) => (vec![left.clone(), right], left),
        (Time64(_), Time64(_), Operator::Minus) => (vec![TIME_OF_DAY; 2], DURATION),
        (Duration(_), Duration(_), _) => (vec![DURATION; 2], DURATION),
        (Duration(_), DataType::Interval(_), _) => (vec![left, right], INTERVAL),
        _ if is_interval(&right) => (vec![left.clone(), right], left),
        _ => return None,
    })
}

/// In a commutative operation, the operand of the higher rank decides the result's type.
fn get_rank(canonical_type: Option<&DataType>) -> u8 {
    match canonical_type {
        None => 0,
        Some(Duration(_) | DataType::Interval(_)) => 1,
        Some(Time64(_)) => 2,
        Some(_) => 3,
    }
}

fn apply_operator(operator: Operator, call: &Arguments, zone: Zone) -> Result<ArrayRef> {
    let ranks = [0, 1].map(|argument| get_rank(get_canonical_type(call.arrays[argument].data_type()).as_ref()));
    let (left, right) = if ranks[1] > ranks[0] { (1, 0) } else { (0, 1) };
    let (left_type, right_type) = (call.arrays[left].data_type(), call.arrays[right].data_type());
    let get_addend = |row: Row| {
        let interval = match right_type {
            Time64(_) => Interval { microseconds: row.get::<Time64MicrosecondType>(right), ..Interval::default() },
            _ => get_interval(row, right),
        };
        if operator == Operator::Minus { interval.negate() } else { interval }
    };
    let compute_interval = |row: Row| match (operator, get_interval(row, left)) {
        (Operator::Multiply, interval) => interval.scale(|field| field * row.get::<Float64Type>(right)),
        (Operator::Divide, _) if row.get::<Float64Type>(right) == 0.0 => exec_err!("division by zero"),
        (Operator::Divide, interval) => interval.scale(|field| field / row.get::<Float64Type>(right)),
        (_, interval) => interval.checked_add(get_addend(row)),
    };
    match (left_type, right_type) {
        (Date32, Date32) => call.map_to_primitive::<Int64Type>(|row| {
            Ok(i64::from(row.get::<Date32Type>(0)) - i64::from(row.get::<Date32Type>(1)))
        }),
        (Date32, _) => call.map_to_primitive::<Date32Type>(|row| {
            let days = row.get::<Int64Type>(right).saturating_mul(if operator == Operator::Minus { -1 } else { 1 });
            let day = days.saturating_add(row.get::<Date32Type>(left).into());
            Ok(convert_to_datetime(day.saturating_mul(DAY))?.date().to_epoch_days())
        }),
        (Timestamp(..), Timestamp(..)) => call.map_to_primitive::<DurationMicrosecondType>(|row| {
            let [later, earlier] = [0, 1].map(|argument| row.get::<TimestampMicrosecondType>(argument));
            later.checked_sub(earlier).ok_or_else(create_range_error)
        }),
        (Timestamp(..), _) => {
            let mut converter = create_converter(left_type, zone);
            call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                add_interval(row.get::<TimestampMicrosecondType>(left), get_addend(row), &mut converter)
            })
        }
        (Time64(_), Time64(_)) => call.map_to_primitive::<DurationMicrosecondType>(|row| {
            Ok(row.get::<Time64MicrosecondType>(0) - row.get::<Time64MicrosecondType>(1))
        }),
        (Time64(_), _) => call.map_to_primitive::<Time64MicrosecondType>(|row| {
            Ok((row.get::<Time64MicrosecondType>(left) + get_addend(row).microseconds % DAY).rem_euclid(DAY))
        }),
        _ if call.return_type == DURATION => {
            call.map_to_primitive::<DurationMicrosecondType>(|row| compute_interval(row)?.get_length())
        }
        _ => call.map_to_primitive::<IntervalMonthDayNanoType>(|row| compute_interval(row)?.convert_to_arrow()),
    }
}

/// A local timestamp has no zone, so its converter is the identity.
pub(super) fn create_converter(timestamp_type: &DataType, zone: Zone) -> ZoneConverter {
    ZoneConverter::new(if is_instant(timestamp_type) { zone } else { Zone::Fixed(0) })
}

/// Adds months and then days to the local calendar, and then elapsed time.
fn add_interval(mut timestamp: i64, interval: Interval, converter: &mut ZoneConverter) -> Result<i64> {
    if interval.months != 0 {
        let (local, months) =
            (convert_to_datetime(converter.convert_to_local(timestamp))?, Months::new(interval.months.unsigned_abs()));
        let moved =
            if interval.months < 0 { local.checked_sub_months(months) } else { local.checked_add_months(months) };
        timestamp = converter.convert_to_instant(moved.ok_or_else(create_range_error)?.and_utc().timestamp_micros());
    }
    if interval.days != 0 {
        let moved = i64::from(interval.days)
            .checked_mul(DAY)
            .and_then(|it| it.checked_add(converter.convert_to_local(timestamp)));
        timestamp = converter.convert_to_instant(moved.ok_or_else(create_range_error)?);
    }
    timestamp.checked_add(interval.microseconds).ok_or_else(create_range_error)
}

/// Subtracts local times field by field. A borrowed month has the length of the month of `earlier`.
fn compute_age(later: i64, earlier: i64) -> Result<Interval> {
    let (end, start) = (convert_to_datetime(later)?, convert_to_datetime(earlier)?);
    let time = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    let days = end.day() as i32 - start.day() as i32 - i32::from(time < 0);
    let months = (end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32 - i32::from(days < 0);
    let days = if days < 0 { days + i32::from(start.num_days_in_month()) } else { days };
    Ok(Interval { months, days, microseconds: time.rem_euclid(DAY) })
}

fn generate_series(call: &Arguments, zone: Zone) -> Result<ArrayRef> {
    let timestamp_type = call.arrays[0].data_type();
    let (mut converter, mut total_length) = (create_converter(timestamp_type, zone), 0);
    let series = call.map_rows(|row| {
        let ([mut value, end], step) = ([0, 1].map(|it| row.get::<TimestampMicrosecondType>(it)), get_interval(row, 2));
        let (direction, mut values) = (step.get_length()?.cmp(&0), Vec::new());
        if direction.is_eq() {
            return exec_err!("the step of generate_series cannot be zero");
        }
        while value.cmp(&end) != direction {
            total_length += 1;
            if total_length > MAX_SERIES_LENGTH {
                return exec_err!("generate_series exceeds the limit of {MAX_SERIES_LENGTH} timestamps");
            }
            values.push(Some(value));
            value = add_interval(value, step, &mut converter)?;
        }
        Ok(values)
    })?;
    let mut lists = ListBuilder::new(TimestampMicrosecondBuilder::new().with_data_type(timestamp_type.clone()));
    lists.extend(series);
    Ok(Arc::new(lists.finish()))
}
