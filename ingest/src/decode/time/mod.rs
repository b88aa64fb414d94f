//! Parses times. The order of day and month, the century and the meaning of an implausible number are never guessed.

mod cursor;
mod epoch;
mod iso;
mod pattern;
mod remedy;
#[cfg(test)]
mod tests;

use chrono::{LocalResult, NaiveDate, NaiveTime};
use chrono::{Offset, TimeZone};
use chrono_tz::Tz;
use weir_store::time::{Clock, DAY, SECOND, from_local, utc};

use crate::Reading;
pub use epoch::Precision;
pub(crate) use epoch::parse_line_timestamp;
pub(crate) use pattern::check_format;
pub(crate) use remedy::describe_error;
pub use remedy::suggest_time_formats;

pub(crate) const YEARS_1_TO_9999: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;

/// Why a value is not a time. Each message follows the name of a column or parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("is not an ISO 8601 time or an epoch")]
    Unrecognized,
    #[error("does not match time_format")]
    FormatMismatch,
    #[error("has a year under 100, which %Y does not accept")]
    ShortYear,
    #[error("is a number that may be a date without separators")]
    CompactDate,
    #[error("is a number that gives a time before 1990")]
    EarlyEpoch,
    #[error("looks like a spreadsheet's day number")]
    SpreadsheetSerial,
    #[error("is outside the years 1 to 9999")]
    OutOfRange,
    #[error("is more than a day ahead of the clock")]
    Ahead,
    #[error("is a local time that does not exist, because the zone's clocks skip it when they go forward")]
    SkippedLocalTime,
    #[error("is an ambiguous local time, in the hour that is repeated when the zone's clocks go back")]
    RepeatedLocalTime,
}

/// A parsed time, with what microseconds since the epoch cannot express.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timestamp {
    /// For a repeated local time, the earlier instant. For a skipped one, by the offset before the transition.
    pub micros: i64,
    /// For a repeated local time, the seconds from the earlier to the later instant. Negative for a skipped local
    /// time, and otherwise 0.
    pub shift_seconds: i32,
    /// The nanoseconds after `micros`, if the input is finer than a microsecond.
    pub nanos: Option<u16>,
}

impl Timestamp {
    #[inline]
    pub(crate) fn from_micros(micros: i64) -> Self {
        Self { micros, shift_seconds: 0, nanos: None }
    }

    /// `wall_clock` is the local time, in microseconds since 1970-01-01 00:00.
    #[inline]
    fn from_wall_clock(wall_clock: i64, zone: Tz) -> Self {
        if zone == chrono_tz::UTC {
            return Self::from_micros(wall_clock);
        }
        let local = utc(wall_clock).naive_utc();
        let (offset, shift_seconds) = match zone.offset_from_local_datetime(&local).map(|it| it.fix().local_minus_utc())
        {
            LocalResult::Single(offset) => (offset, 0),
            LocalResult::Ambiguous(earlier, later) => (earlier, earlier - later),
            LocalResult::None => return Self { shift_seconds: -1, ..Self::from_micros(from_local(local, zone)) },
        };
        Self { shift_seconds, ..Self::from_micros(wall_clock - i64::from(offset) * SECOND) }
    }

    /// The first instant of `date`, which exists and is unique even if the clocks change at midnight.
    fn from_date(date: NaiveDate, zone: Tz) -> Self {
        Self::from_micros(from_local(date.and_time(NaiveTime::MIN), zone))
    }

    /// Whether `micros` alone identifies the instant.
    #[inline]
    pub(crate) fn is_exact(self) -> bool {
        self.shift_seconds == 0 && self.nanos.is_none()
    }

    pub(crate) fn require_existing(self) -> Result<Self, TimeError> {
        if self.shift_seconds < 0 { Err(TimeError::SkippedLocalTime) } else { Ok(self) }
    }

    /// The later instant of a repeated local time, and otherwise `micros`.
    pub(crate) fn get_later_micros(self) -> i64 {
        self.micros + i64::from(self.shift_seconds) * SECOND
    }
}

/// Parses a time that is not stored, such as the bound of a range, to microseconds since the epoch. A repeated local
/// time is its earlier instant, and a skipped one has the offset from before the transition.
pub fn parse_time(text: &[u8], reading: &Reading) -> Result<i64, TimeError> {
    parse_timestamp(text, reading, Clock::system().now()).map(|timestamp| timestamp.micros)
}

/// As [`parse_time`], but a repeated or skipped local time is an error.
pub fn parse_unambiguous_time(text: &[u8], reading: &Reading) -> Result<i64, TimeError> {
    let timestamp = parse_timestamp(text, reading, Clock::system().now())?.require_existing()?;
    if timestamp.shift_seconds == 0 { Ok(timestamp.micros) } else { Err(TimeError::RepeatedLocalTime) }
}

/// `now` separates the epochs of the present from compact dates with the same number of digits.
#[inline]
pub(crate) fn parse_timestamp(text: &[u8], reading: &Reading, now: i64) -> Result<Timestamp, TimeError> {
    if reading.time_format.is_some() || reading.precision.is_some() {
        return parse_with_options(
            text,
            reading.time_format.as_deref(),
            reading.get_column_precision(),
            reading.zone,
            now,
        );
    }
    parse_without_options(text, reading.zone, now)
}

#[inline]
fn parse_without_options(text: &[u8], zone: Tz, now: i64) -> Result<Timestamp, TimeError> {
    match epoch::parse_recent_epoch(text, now) {
        Some(timestamp) => Ok(timestamp),
        None => match iso::parse_iso(text, zone) {
            Some(timestamp) => check_range(timestamp),
            None => epoch::parse_epoch(text, Precision::Auto, now).unwrap_or(Err(TimeError::Unrecognized)),
        },
    }
}

/// A number is an epoch if `precision` is given. Any other `text` must match `time_format`, if that is given.
fn parse_with_options(
    text: &[u8],
    time_format: Option<&str>,
    precision: Option<Precision>,
    zone: Tz,
    now: i64,
) -> Result<Timestamp, TimeError> {
    let precision = if time_format == Some("%s") { Some(Precision::Seconds) } else { precision };
    if let Some(result) = precision.and_then(|precision| epoch::parse_epoch(text, precision, now)) {
        return result;
    }
    let Some(time_format) = time_format else { return parse_without_options(text, zone, now) };
    // A workbook's date cells come as strict ISO 8601, whatever its text cells look like.
    let is_strict_iso = text.get(4) == Some(&b'-') && matches!(text.get(9..), Some([_] | [_, b'T', ..]));
    let timestamp = match pattern::parse_formatted(text, time_format, zone) {
        Err(TimeError::FormatMismatch) if is_strict_iso => iso::parse_iso(text, zone).ok_or(TimeError::FormatMismatch),
        result => result,
    };
    check_range(timestamp?)
}

#[inline]
fn check_range(timestamp: Timestamp) -> Result<Timestamp, TimeError> {
    YEARS_1_TO_9999.contains(&timestamp.micros).then_some(timestamp).ok_or(TimeError::OutOfRange)
}
