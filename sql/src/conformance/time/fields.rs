//! `extract`, `date_part` and `date_trunc`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Float64, Int32, Time64, Timestamp, Utf8};
use arrow::datatypes::{
    DurationMicrosecondType, Float64Type, IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use chrono::{Datelike, NaiveDate};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::Expr;
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};
use weir_store::time_type;

use super::arithmetic::create_converter;
use super::interval::Interval;
use super::unit::Unit;
use super::zone::{Zone, ZoneConverter};
use super::{DURATION, LOCAL_TIMESTAMP, convert_to_datetime, get_canonical_type, get_interval, is_instant};
use crate::conformance::casts::compute_days_preimage;
use crate::conformance::is_untyped;
use crate::udf::{Arguments, Function, ParseCache};

#[derive(Clone, Copy, Debug, PartialEq)]
enum TimeField {
    Unit(Unit),
    Epoch,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Offset,
    OffsetHour,
    OffsetMinute,
}

impl TimeField {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "epoch" => Self::Epoch,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "timezone" => Self::Offset,
            "timezone_hour" => Self::OffsetHour,
            "timezone_minute" => Self::OffsetMinute,
            unit => Self::Unit(Unit::parse(unit)?),
        })
    }
}

/// Returns the number of decimal places of the field `name`.
pub(crate) fn get_field_scale(name: &str) -> Result<u8> {
    Ok(match TimeField::parse(name)? {
        TimeField::Epoch | TimeField::Unit(Unit::Second) => 6,
        TimeField::Unit(Unit::Millisecond) => 3,
        _ => 0,
    })
}

pub(super) fn create_functions(zone: Zone) -> Vec<Function> {
    let get_source_type = |source: &DataType| get_canonical_type(source).or_else(|| is_untyped(source).then(time_type));
    // `extract` refuses the time fields of a date, and `date_part` gives those of midnight.
    let create_extract = |(name, date_type): (&str, DataType)| {
        let resolve = move |given: &[DataType]| match given {
            [_, Date32] => Some((vec![Utf8, date_type.clone()], Float64)),
            [_, source] => Some((vec![Utf8, get_source_type(source)?], Float64)),
            _ => None,
        };
        let function = Function::new(name, resolve, move |call| extract(call, zone));
        let function = function.with_preimage(move |arguments, literal, context| {
            compute_days_preimage(&arguments[1], find_days_of_year(&arguments[0], literal), context, zone)
        });
        function.with_literal_check(|_, literals| match literals[0] {
            Some(field) => Ok((get_field_scale(field)? == 0).then_some(Int32)),
            None => plan_err!("the field of date_part must be a string literal, such as 'hour'"),
        })
    };
    let create_truncate = |name| {
        let resolve = move |given: &[DataType]| {
            let source = match (given.len(), get_source_type(given.get(1)?)?) {
                (2 | 3, Date32) | (3, Timestamp(..)) => time_type(),
                (2, source) => source,
                _ => return None,
            };
            Some(([Utf8, source.clone(), Utf8][..given.len()].to_vec(), source))
        };
        Function::new(name, resolve, move |call| truncate(call, zone))
    };
    let extract_names = [("extract", Date32), ("date_part", LOCAL_TIMESTAMP), ("datepart", LOCAL_TIMESTAMP)];
    extract_names.map(create_extract).into_iter().chain(["date_trunc", "datetrunc"].map(create_truncate)).collect()
}

/// Returns the days since the epoch of the year `value`, if `field` is the year.
fn find_days_of_year(field: &Expr, value: &Expr) -> Option<Range<i32>> {
    let field = TimeField::parse(field.as_literal()?.try_as_str()??).ok()?;
    let (TimeField::Unit(Unit::Year), &ScalarValue::Int32(Some(year @ 1..=9999))) = (field, value.as_literal()?) else {
        return None;
    };
    Some(NaiveDate::from_yo_opt(year, 1)?.to_epoch_days()..NaiveDate::from_yo_opt(year + 1, 1)?.to_epoch_days())
}

fn extract(call: &Arguments, zone: Zone) -> Result<ArrayRef> {
    let Some(name) = call.arrays[0].as_string::<i32>().iter().next().flatten() else {
        return Ok(new_null_array(&call.return_type, call.row_count));
    };
    let (field, source) = (TimeField::parse(name)?, call.broadcast(1)?);
    let source_type = source.data_type();
    let require =
        |value: Option<f64>| value.map_or_else(|| exec_err!("the type {source_type} has no field {name:?}"), Ok);
    let values: ArrayRef = match source_type {
        Date32 if matches!(field, TimeField::Unit(unit) if unit < Unit::Day) => {
            return require(None).map(|_| source.clone());
        }
        Date32 | Timestamp(..) => {
            let timestamps = if *source_type == Date32 { cast(&source, &LOCAL_TIMESTAMP)? } else { source.clone() };
            let (mut converter, has_zone) = (create_converter(source_type, zone), is_instant(source_type));
            Arc::new(timestamps.as_primitive::<TimestampMicrosecondType>().try_unary::<_, Float64Type, _>({
                let converter = std::cell::RefCell::new(&mut converter);
                move |timestamp| {
                    let offset = converter.borrow_mut().get_offset(timestamp);
                    require(extract_from_timestamp(field, timestamp, has_zone.then_some(offset))?)
                }
            })?)
        }
        _ => Arc::new(arrow::array::Float64Array::from(call.map_rows(|row| {
            require(match source_type {
                Time64(_) if matches!(field, TimeField::Unit(unit) if unit >= Unit::Day) => None,
                Time64(_) => extract_from_interval(field, Interval::from_duration(row.get::<Time64MicrosecondType>(1))),
                _ => extract_from_interval(field, get_interval(row, 1)),
            })
        })?)),
    };
    Ok(cast(&values, &call.return_type)?)
}

fn extract_from_timestamp(field: TimeField, timestamp: i64, offset: Option<i64>) -> Result<Option<f64>> {
    let local = timestamp.saturating_add(offset.unwrap_or(0));
    let get_date = || convert_to_datetime(local).map(|datetime| datetime.date());
    Ok(Some(match field {
        TimeField::Epoch => timestamp as f64 / SECOND as f64,
        TimeField::Offset => return Ok(offset.map(|offset| (offset / SECOND) as f64)),
        TimeField::OffsetHour => return Ok(offset.map(|offset| (offset / HOUR) as f64)),
        TimeField::OffsetMinute => return Ok(offset.map(|offset| (offset % HOUR / MINUTE) as f64)),
        TimeField::DayOfWeek => (local.div_euclid(DAY) + 4).rem_euclid(7) as f64,
        TimeField::IsoDayOfWeek => ((local.div_euclid(DAY) + 3).rem_euclid(7) + 1) as f64,
        TimeField::DayOfYear => get_date()?.ordinal().into(),
        TimeField::IsoYear => get_date()?.iso_week().year().into(),
        TimeField::Unit(Unit::Day) => get_date()?.day().into(),
        TimeField::Unit(Unit::Week) => get_date()?.iso_week().week().into(),
        TimeField::Unit(Unit::Month) => get_date()?.month().into(),
        TimeField::Unit(Unit::Quarter) => get_date()?.quarter().into(),
        TimeField::Unit(Unit::Year) => get_date()?.year().into(),
        TimeField::Unit(Unit::Decade) => (get_date()?.year() / 10).into(),
        TimeField::Unit(Unit::Century) => ((get_date()?.year() + 99) / 100).into(),
        TimeField::Unit(Unit::Millennium) => ((get_date()?.year() + 999) / 1000).into(),
        TimeField::Unit(_) => return Ok(extract_from_interval(field, Interval::from_duration(local.rem_euclid(DAY)))),
    }))
}

fn extract_from_interval(field: TimeField, interval: Interval) -> Option<f64> {
    let (hours, minutes, microseconds) = interval.split_time();
    Some(match field {
        TimeField::Epoch => interval.get_epoch(),
        TimeField::Unit(Unit::Hour) => hours as f64,
        TimeField::Unit(Unit::Minute) => minutes as f64,
        TimeField::Unit(Unit::Day) => interval.days.into(),
        TimeField::Unit(Unit::Month) => (interval.months % 12).into(),
        TimeField::Unit(Unit::Quarter) if interval.months >= 0 => (interval.months % 12 / 3 + 1).into(),
        TimeField::Unit(unit) if unit >= Unit::Year => (interval.months / unit.get_months()?).into(),
        TimeField::Unit(unit) => microseconds as f64 / unit.get_microseconds()? as f64,
        _ => return None,
    })
}

fn truncate(call: &Arguments, zone: Zone) -> Result<ArrayRef> {
    let (mut units, mut zones) = (ParseCache::new(), ParseCache::new());
    match call.return_type {
        Timestamp(..) if call.arrays.len() == 2 && call.arrays[0].len() == 1 && call.arrays[0].is_valid(0) => {
            let unit = Unit::parse(call.arrays[0].as_string::<i32>().value(0))?;
            let converter = std::cell::RefCell::new(create_converter(&call.return_type, zone));
            let timestamps = call.arrays[1].as_primitive::<TimestampMicrosecondType>();
            let truncated = timestamps.try_unary::<_, TimestampMicrosecondType, _>(|timestamp| {
                truncate_timestamp(timestamp, unit, &mut converter.borrow_mut())
            })?;
            Ok(Arc::new(truncated.with_data_type(call.return_type.clone())))
        }
        Timestamp(..) => {
            let mut session_converter = create_converter(&call.return_type, zone);
            call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                let converter = match row.has_argument(2) {
                    true => zones.get(row.get_text(2), |name| Zone::parse(name).map(ZoneConverter::new))?,
                    false => &mut session_converter,
                };
                truncate_timestamp(
                    row.get::<TimestampMicrosecondType>(1),
                    *units.get(row.get_text(0), Unit::parse)?,
                    converter,
                )
            })
        }
        Time64(_) => call.map_to_primitive::<Time64MicrosecondType>(|row| {
            let time_of_day = Interval::from_duration(row.get::<Time64MicrosecondType>(1));
            Ok(time_of_day.truncate(*units.get(row.get_text(0), Unit::parse)?)?.microseconds)
        }),
        DURATION => call.map_to_primitive::<DurationMicrosecondType>(|row| {
            get_interval(row, 1).truncate(*units.get(row.get_text(0), Unit::parse)?)?.get_length()
        }),
        _ => call.map_to_primitive::<IntervalMonthDayNanoType>(|row| {
            get_interval(row, 1).truncate(*units.get(row.get_text(0), Unit::parse)?)?.convert_to_arrow()
        }),
    }
}

/// A unit shorter than a day keeps the offset of `timestamp`, so each pass of a repeated hour stays apart.
fn truncate_timestamp(timestamp: i64, unit: Unit, converter: &mut ZoneConverter) -> Result<i64> {
    let local = converter.convert_to_local(timestamp);
    // The constant divisors make the two common units several times faster.
    let day = match (unit, unit.get_microseconds(), unit.get_months()) {
        (Unit::Minute, ..) => return Ok(timestamp.saturating_sub(local.rem_euclid(MINUTE))),
        (Unit::Hour, ..) => return Ok(timestamp.saturating_sub(local.rem_euclid(HOUR))),
        (_, Some(length), _) => return Ok(timestamp.saturating_sub(local.rem_euclid(length))),
        (_, _, Some(length)) => {
            // Centuries and millennia start in the year 1.
            let (date, origin) = (convert_to_datetime(local)?, if unit >= Unit::Century { 12 } else { 0 });
            let month = (date.year() * 12 + date.month0() as i32 - origin) / length * length + origin;
            NaiveDate::from_ymd_opt(month / 12, (month % 12) as u32 + 1, 1).unwrap_or_default().to_epoch_days().into()
        }
        (Unit::Week, ..) => local.div_euclid(DAY) - (local.div_euclid(DAY) + 3).rem_euclid(7),
        _ => local.div_euclid(DAY),
    };
    Ok(converter.convert_to_instant(day.saturating_mul(DAY)))
}
