//! Times that follow a strftime pattern.

use chrono::format::{Fixed, Item, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDateTime, NaiveTime};
use chrono_tz::Tz;
use weir_store::time::SECOND;

use super::{TimeError, Timestamp};

/// The years that a date without separators is expected to have.
const COMPACT_YEARS: std::ops::Range<i32> = 1900..2100;
/// Patterns of dates without separators, each with its number of digits.
const COMPACT_FORMATS: [(usize, &str); 14] = [
    (6, "%y%m%d"),
    (7, "%Y%j"),
    (8, "%Y%m%d"),
    (8, "%y%m%d%H"),
    (10, "%Y%m%d%H"),
    (10, "%y%m%d%H%M"),
    (11, "%Y%j%H%M"),
    (12, "%Y%m%d%H%M"),
    (12, "%y%m%d%H%M%S"),
    (13, "%Y%j%H%M%S"),
    (14, "%Y%m%d%H%M%S"),
    (15, "%y%m%d%H%M%S%3f"),
    (17, "%Y%m%d%H%M%S%3f"),
    (20, "%Y%m%d%H%M%S%6f"),
];

pub(crate) fn check_format(format: &str) -> Result<(), &'static str> {
    StrftimeItems::new(format).try_for_each(|item| match item {
        Item::Error => Err("is not a strftime pattern"),
        Item::Fixed(Fixed::TimezoneName) => {
            Err("cannot use %Z, as names such as CST are ambiguous; use %z, or set the timezone")
        }
        _ => Ok(()),
    })
}

/// The patterns by which `digits` is a date from 1900 to 2099 without separators.
pub(super) fn find_compact_formats(digits: &str) -> impl Iterator<Item = &'static str> {
    let has_compact_year =
        |timestamp: Timestamp| COMPACT_YEARS.contains(&weir_store::time::utc(timestamp.micros).year());
    COMPACT_FORMATS
        .into_iter()
        .filter(|(digit_count, _)| *digit_count == digits.len())
        .map(|(_, format)| format)
        .filter(move |format| parse_formatted(digits.as_bytes(), format, Tz::UTC).is_ok_and(has_compact_year))
}

pub(super) fn parse_formatted(text: &[u8], format: &str, zone: Tz) -> Result<Timestamp, TimeError> {
    let mut parsed = Parsed::new();
    let text = std::str::from_utf8(text).map_err(|_| TimeError::FormatMismatch)?;
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(format)).map_err(|_| TimeError::FormatMismatch)?;
    if parsed.year().or(parsed.isoyear()).is_some_and(|year| year < 100) {
        return Err(TimeError::ShortYear);
    }
    let local = to_date_time(&mut parsed).ok_or(TimeError::FormatMismatch)?;
    // chrono accepts fields of one digit, so `%Y%m%d` would read 140511 as 1405-1-1.
    let is_compact = parsed.timestamp().is_none() && text.bytes().all(|byte| byte.is_ascii_digit());
    if is_compact && !COMPACT_YEARS.contains(&local.year()) && local.and_utc().format(format).to_string() != text {
        return Err(TimeError::FormatMismatch);
    }
    let wall_clock = local.and_utc().timestamp_micros();
    let timestamp = match parsed.offset() {
        _ if parsed.timestamp().is_some() => Timestamp::from_micros(wall_clock),
        Some(offset) => Timestamp::from_micros(wall_clock - i64::from(offset) * SECOND),
        None if parsed.hour_mod_12().is_none() => Timestamp::from_date(local.date(), zone),
        None => Timestamp::from_wall_clock(wall_clock, zone),
    };
    let nanos = parsed.nanosecond().map(|nanos| (nanos % 1000) as u16).filter(|&nanos| nanos > 0);
    Ok(Timestamp { nanos, ..timestamp })
}

/// A missing minute or time of day is zero.
fn to_date_time(parsed: &mut Parsed) -> Option<NaiveDateTime> {
    if parsed.timestamp().is_some() {
        return parsed.to_naive_datetime_with_offset(0).ok();
    }
    if parsed.minute().is_none() {
        parsed.set_minute(0).ok()?;
    }
    let clock = if parsed.hour_mod_12().is_some() { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
    Some(parsed.to_naive_date().ok()?.and_time(clock))
}
