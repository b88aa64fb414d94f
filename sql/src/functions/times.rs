//! Local time, in the configured zone or in one that is named.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType::{self, Boolean, Interval, Timestamp, Utf8};
use arrow::datatypes::{IntervalMonthDayNanoType, IntervalUnit, TimeUnit, TimestampMicrosecondType};
use chrono_tz::Tz;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::ScalarUDF;
use weir_store::time::{ALWAYS, DAY, LocalHour, Step, from_local, offset, utc};
use weir_store::{time_array, time_type};

use super::with_forms;
use crate::conformance::{TimestampLiteral, ZoneConverter};

/// On weekdays.
const PEAK_HOURS: [u8; 6] = [6, 7, 8, 16, 17, 18];

pub(crate) fn functions(zone: Tz) -> [ScalarUDF; 5] {
    [
        // `instant(time)`: The moment itself, as in `WHERE time >= instant('2026-05-04')` for local midnight.
        of_time("instant", None, time_type(), move |arguments| Ok(time_array(each(arguments, zone, |time, _| time)?))),
        // `local_time(time)`: The local clock's reading, without a zone, for `date_part` or a cast to `DATE`.
        of_time("local_time", None, Timestamp(TimeUnit::Microsecond, None), move |arguments| {
            Ok(Arc::new(TimestampMicrosecondArray::from(each(arguments, zone, |time, zone| {
                time + offset(time, zone)
            })?)))
        }),
        // `day_type(time)`: `weekday`, or `weekend` on Saturday and Sunday.
        of_time("day_type", None, Utf8, move |arguments| {
            let name = |time, zone| if LocalHour::of(time, zone).slot < 24 { "weekday" } else { "weekend" };
            Ok(Arc::new(StringArray::from(each(arguments, zone, name)?)))
        }),
        // `is_peak(time)`: Whether it is a weekday from 06:00 to 09:00, or from 16:00 to 19:00.
        of_time("is_peak", None, Boolean, move |arguments| {
            let is_peak = |time, zone| PEAK_HOURS.contains(&LocalHour::of(time, zone).slot);
            Ok(Arc::new(BooleanArray::from(each(arguments, zone, is_peak)?)))
        }),
        // `time_bucket(width, time)`: The instant at which the bucket starts, by the local clock. A day may have 23 or
        // 25 hours, and weeks start on Monday. `width` is whole months or a length, such as `'15 minutes'`.
        of_time("time_bucket", Some(Interval(IntervalUnit::MonthDayNano)), time_type(), move |arguments| {
            let Some(step) = step(&arguments[0])? else { return Ok(time_array(Vec::<i64>::new())) };
            Ok(time_array(each(&arguments[1..], zone, |time, zone| step.floor(time, zone))?))
        }),
    ]
}

/// A function of perhaps a `first` argument, a time, and perhaps a zone. The time may be text, a date, or lack a zone.
fn of_time(
    name: &str,
    first: Option<DataType>,
    returns: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    with_forms(name, returns, body, move |given| {
        let (before, time) = (usize::from(first.is_some()), given.get(usize::from(first.is_some()))?);
        let time = match time {
            Timestamp(_, Some(_)) | DataType::Null => time_type(),
            Timestamp(_, None) | DataType::Date32 | DataType::Date64 => Timestamp(TimeUnit::Microsecond, None),
            _ if time.is_string() => Utf8,
            _ => return None,
        };
        (given.len() <= before + 2).then(|| first.iter().cloned().chain([time, Utf8]).take(given.len()).collect())
    })
}

/// `None` if there are no rows.
fn step(widths: &ArrayRef) -> Result<Option<Step>> {
    let mut widths = widths.as_primitive::<IntervalMonthDayNanoType>().iter();
    let Some(first) = widths.next() else { return Ok(None) };
    let width = first.filter(|_| widths.all(|width| width == first));
    match width.map(|it| (it.months, i64::from(it.days).saturating_mul(DAY).saturating_add(it.nanoseconds / 1000))) {
        Some((months @ 1..=1200, 0)) => Ok(Some(Step::Months(months))),
        Some((0, length)) if (1..=36_600 * DAY).contains(&length) => Ok(Some(Step::Length(length))),
        _ => exec_err!(
            "time_bucket takes one width for all rows: either whole months, or from 1 microsecond to 100 years"
        ),
    }
}

/// `arguments` are times, and perhaps zones. A time without a zone is a reading of that zone's clock.
fn each<T: Copy>(arguments: &[ArrayRef], default: Tz, convert: impl Fn(i64, Tz) -> T) -> Result<Vec<Option<T>>> {
    let times = read_times(&arguments[0])?;
    let zones = arguments.get(1).map(|zones| zones.as_string::<i32>());
    let (mut zone, mut last, mut found) = (default, None, Vec::with_capacity(times.len()));
    for (row, time) in times.into_iter().enumerate() {
        let Some((time, is_local)) =
            time.filter(|(time, _)| ALWAYS.contains(time) && zones.is_none_or(|zones| zones.is_valid(row)))
        else {
            found.push(None);
            continue;
        };
        if let Some(name) = zones.map(|zones| zones.value(row)).filter(|&name| name != zone.name()) {
            let unknown = |_| exec_datafusion_err!("{name:?} is not a time zone such as 'Europe/Helsinki'");
            (zone, last) = (name.parse().map_err(unknown)?, None);
        }
        let time = if is_local { from_local(utc(time).naive_utc(), zone) } else { time };
        last = last.filter(|(known, _)| *known == time).or_else(|| Some((time, convert(time, zone))));
        found.push(last.map(|(_, value)| value));
    }
    Ok(found)
}

/// Returns the microseconds of each text or timestamp in `values`, and whether they count local time.
fn read_times(values: &ArrayRef) -> Result<Vec<Option<(i64, bool)>>> {
    let Some(texts) = values.as_string_opt::<i32>() else {
        let is_local = matches!(values.data_type(), Timestamp(_, None));
        return Ok(values
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .map(|time| Some((time?, is_local)))
            .collect());
    };
    let parse = |text: &str| {
        let literal = TimestampLiteral::parse(text)?;
        let local = literal.get_local_time();
        Ok(literal.zone.map_or((local, true), |zone| (ZoneConverter::new(zone).convert_to_instant(local), false)))
    };
    texts.iter().map(|text| text.map(parse).transpose()).collect()
}
