//! Instants and lengths of time, both in microseconds.

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Datelike, NaiveDateTime, Offset, SecondsFormat, TimeDelta, TimeZone, Timelike, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Deserializer, Serialize, de};

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Every instant that Weir stores, with room to round: the years 0 to 10000.
pub const ALWAYS: Range<i64> = -719_528 * DAY..2_933_263 * DAY;

/// The wall clock, passed in so that a test can set it.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> i64 + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn system() -> Self {
        Self::new(|| Utc::now().timestamp_micros())
    }

    pub fn now(&self) -> i64 {
        self.0()
    }
}

/// A length of time in the configuration, such as `"90s"` or `"14d"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Span(pub i64);

impl Span {
    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0 as u64)
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        humantime::format_duration(self.duration()).fmt(f)
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let micros = humantime::parse_duration(text).ok().and_then(|length| i64::try_from(length.as_micros()).ok());
        let span = micros.filter(|&micros| micros <= 36_600 * DAY).map(Self);
        span.ok_or_else(|| format!("{text:?} is not a length of time such as \"30s\", \"5m\" or \"14d\""))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The UTC day that holds an instant.
pub fn day_of(time: i64) -> Range<i64> {
    let start = time - time.rem_euclid(DAY);
    start..start + DAY
}

pub fn utc(time: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(time.clamp(ALWAYS.start, ALWAYS.end)).unwrap_or_default()
}

pub fn iso(time: i64) -> String {
    utc(time).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// The instant of a clock reading: the earlier one in the repeated hour of autumn, and by the
/// offset from before the change in the skipped hour of spring.
pub fn from_local(local: NaiveDateTime, zone: Tz) -> i64 {
    let offset = zone.offset_from_local_datetime(&local).earliest();
    let offset = offset.unwrap_or_else(|| zone.offset_from_utc_datetime(&(local - TimeDelta::days(1))));
    local.and_utc().timestamp_micros() - i64::from(offset.fix().local_minus_utc()) * SECOND
}

/// How far the local clock is ahead of UTC at an instant.
pub fn offset(time: i64, zone: Tz) -> i64 {
    i64::from(zone.offset_from_utc_datetime(&utc(time).naive_utc()).fix().local_minus_utc()) * SECOND
}

/// The width of buckets of local time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// On the local clock, so a day may last 23 or 25 hours. Whole weeks start on Monday.
    Length(i64),
    Months(i32),
}

impl Step {
    /// The start of the bucket that holds `time`. The repeated hour of autumn has buckets of its own.
    pub fn floor(self, time: i64, zone: Tz) -> i64 {
        let ahead = offset(time, zone);
        let local = time + ahead;
        let start = match self {
            Self::Length(length) => {
                local - (local + if length % (7 * DAY) == 0 { 3 * DAY } else { 0 }).rem_euclid(length)
            }
            Self::Months(count) => {
                let month = utc(local).year() * 12 + utc(local).month0() as i32;
                let first = month - month.rem_euclid(count);
                let date = chrono::NaiveDate::from_ymd_opt(first.div_euclid(12), first.rem_euclid(12) as u32 + 1, 1);
                i64::from(date.unwrap_or_default().to_epoch_days()) * DAY
            }
        };
        let is_short = matches!(self, Self::Length(length) if length <= HOUR);
        if is_short && offset(start - ahead, zone) == ahead {
            start - ahead
        } else {
            from_local(utc(start).naive_utc(), zone)
        }
    }
}

/// Where an instant falls in the local week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalHour {
    /// The day type and hour: 0 to 23 on weekdays, 24 to 47 at weekends.
    pub slot: u8,
    /// Local days since the epoch.
    pub day: i32,
}

impl LocalHour {
    pub fn of(time: i64, zone: Tz) -> Self {
        let local = utc(time).with_timezone(&zone).naive_local();
        let weekend = local.weekday().num_days_from_monday() >= 5;
        Self { slot: local.hour() as u8 + 24 * u8::from(weekend), day: local.date().to_epoch_days() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn daylight_saving_nights() {
        let chicago = |text: &str| iso(from_local(text.parse().unwrap(), chrono_tz::America::Chicago));
        assert_eq!(chicago("2017-11-05T01:30:00"), "2017-11-05T06:30:00Z");
        assert_eq!(chicago("2017-03-12T02:30:00"), "2017-03-12T08:30:00Z");
        assert_eq!(chicago("2017-03-12T03:30:00"), "2017-03-12T08:30:00Z");
    }
}
