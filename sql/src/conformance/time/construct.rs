//! `AT TIME ZONE`, and the functions that build a timestamp from its fields.

use arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use arrow::datatypes::{Float64Type, Int64Type, TimestampMicrosecondType};
use chrono::NaiveDate;
use datafusion::common::{Result, exec_err};
use weir_store::time::{DAY, HOUR, MINUTE};
use weir_store::time_type;

use super::zone::{Zone, ZoneConverter};
use super::{INTERVAL, LOCAL_TIMESTAMP, get_canonical_type, get_interval, is_interval, resolve_local_time};
use crate::conformance::{Semantics, is_untyped};
use crate::udf::{Function, ParseCache, Row};

pub(super) fn create_functions(Semantics { zone, mode }: Semantics) -> [Function; 3] {
    let resolve_timezone = |given: &[DataType]| {
        let [zone, timestamp] = given else { return None };
        let zone = if is_interval(zone) { INTERVAL } else { is_untyped(zone).then_some(Utf8)? };
        match get_canonical_type(timestamp).or_else(|| is_untyped(timestamp).then(time_type))? {
            LOCAL_TIMESTAMP => Some((vec![zone, LOCAL_TIMESTAMP], time_type())),
            DataType::Timestamp(..) | DataType::Date32 => Some((vec![zone, time_type()], LOCAL_TIMESTAMP)),
            _ => None,
        }
    };
    let field_types = [Int64, Int64, Int64, Int64, Int64, Float64, Utf8];
    [
        Function::new("timezone", resolve_timezone, move |call| {
            let (mut named, mut fixed) = (ParseCache::new(), None);
            call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                let converter = match row.get_type(0) {
                    Utf8 => named.get(row.get_text(0), |name| Zone::parse(name).map(ZoneConverter::new))?,
                    _ => fixed.insert(ZoneConverter::new(Zone::Fixed(get_interval(row, 0).get_length()?))),
                };
                match row.get::<TimestampMicrosecondType>(1) {
                    instant if call.return_type == LOCAL_TIMESTAMP => Ok(converter.convert_to_local(instant)),
                    local => resolve_local_time(converter, local, mode),
                }
            })
        }),
        Function::with_types("make_timestamp", (&field_types[..6], 0), LOCAL_TIMESTAMP, |call| {
            call.map_to_primitive::<TimestampMicrosecondType>(make_local_time)
        }),
        Function::with_types("make_timestamptz", (&field_types, 1), time_type(), move |call| {
            call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                let zone = match row.has_argument(6).then(|| row.get_text(6)) {
                    Some(offset) if offset.starts_with(['+', '-']) => super::zone::parse_offset(offset)
                        .map_or_else(|| Zone::parse(offset), |it| Ok(Zone::Fixed(it)))?,
                    Some(name) => Zone::parse(name)?,
                    None => zone,
                };
                resolve_local_time(&mut ZoneConverter::new(zone), make_local_time(row)?, mode)
            })
        }),
    ]
}

fn make_local_time(row: Row) -> Result<i64> {
    let ([year, month, day, hour, minute], second) =
        ([0, 1, 2, 3, 4].map(|argument| row.get::<Int64Type>(argument)), row.get::<Float64Type>(5));
    let date = || NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    match date() {
        Some(date)
            if year > 0 && (0..24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second) =>
        {
            Ok(i64::from(date.to_epoch_days()) * DAY
                + hour * HOUR
                + minute * MINUTE
                + (second * 1e6).round_ties_even() as i64)
        }
        _ => exec_err!("date/time field value out of range: {year}-{month}-{day} {hour}:{minute}:{second}"),
    }
}
