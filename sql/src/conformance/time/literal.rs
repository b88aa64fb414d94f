//! The text forms of dates, times of day and timestamps. Input is year first, since any other order is ambiguous.

use chrono::NaiveDate;
use datafusion::common::{Result, exec_datafusion_err};
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};

use super::convert_to_datetime;
use super::zone::{Zone, format_offset, parse_offset};

#[derive(Debug, PartialEq)]
pub(crate) struct TimestampLiteral {
    /// Days since the epoch.
    pub day: i32,
    /// Microseconds since midnight, up to 24:00.
    pub time_of_day: i64,
    pub zone: Option<Zone>,
}

impl TimestampLiteral {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim();
        if trimmed.eq_ignore_ascii_case("epoch") {
            return Ok(Self { day: 0, time_of_day: 0, zone: Some(Zone::Fixed(0)) });
        }
        let (date, time) = trimmed.split_once([' ', 'T', 't']).unwrap_or((trimmed, "00:00"));
        let parsed = parse_date(date).zip(parse_time_and_zone(time.trim_start()));
        parsed.map(|(day, (time_of_day, zone))| Self { day, time_of_day, zone }).ok_or_else(|| {
            exec_datafusion_err!(
                "invalid timestamp {text:?}; write one such as '2026-05-04 08:00' or '2026-05-04T08:00:00Z'"
            )
        })
    }

    pub(crate) fn get_local_time(&self) -> i64 {
        i64::from(self.day) * DAY + self.time_of_day
    }
}

fn parse_digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    text.parse().ok().filter(|_| lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Parses `2026-05-04`, `2026/5/4` or `20260504` to days since the epoch.
fn parse_date(text: &str) -> Option<i32> {
    let separator = if text.contains('/') { '/' } else { '-' };
    let [year, month, day] = match text.split(separator).collect::<Vec<_>>()[..] {
        [year, month, day] => [year, month, day],
        [compact] if compact.len() == 8 => [compact.get(..4)?, compact.get(4..6)?, compact.get(6..)?],
        _ => return None,
    };
    let (year, month, day) = (parse_digits(year, 4..=4)?, parse_digits(month, 1..=2)?, parse_digits(day, 1..=2)?);
    NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32).filter(|_| year > 0).map(|date| date.to_epoch_days())
}

/// Parses `H:M` or `H:M:S.F`, with any number of hours, to microseconds.
pub(super) fn parse_clock(text: &str) -> Option<i64> {
    let (hours, minutes, seconds) = match text.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes] => (hours, minutes, "0"),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let fraction = parse_digits(fraction, 1..=18)? as f64 / 10f64.powi(fraction.len() as i32);
    let [minutes, seconds] = [minutes, seconds].map(|part| parse_digits(part, 1..=2).filter(|value| *value < 60));
    Some(
        parse_digits(hours, 1..=9)? * HOUR
            + minutes? * MINUTE
            + seconds? * SECOND
            + (fraction * 1e6).round_ties_even() as i64,
    )
}

fn parse_time_and_zone(text: &str) -> Option<(i64, Option<Zone>)> {
    let suffix = text.trim_start_matches(|character: char| character.is_ascii_digit() || ".:".contains(character));
    let (mut time_of_day, mut suffix) = (parse_clock(&text[..text.len() - suffix.len()])?, suffix.trim_start());
    let (word, rest) = suffix.split_once(' ').unwrap_or((suffix, ""));
    if let Some(half) = ["am", "pm"].iter().position(|name| name.eq_ignore_ascii_case(word)) {
        time_of_day = (time_of_day < 13 * HOUR).then_some(time_of_day % (12 * HOUR) + half as i64 * 12 * HOUR)?;
        suffix = rest.trim_start();
    }
    let zone = match suffix.chars().next() {
        None => None,
        Some('+' | '-') => Some(Zone::Fixed(parse_offset(suffix)?)),
        Some(first) => Some(Zone::parse(suffix).ok().filter(|_| first.is_ascii_alphabetic())?),
    };
    (time_of_day <= DAY).then_some((time_of_day, zone))
}

/// Returns microseconds since midnight. A date or zone in `text` is ignored.
pub(crate) fn parse_time_of_day(text: &str) -> Result<i64> {
    let with_date = || TimestampLiteral::parse(text).ok().filter(|_| text.contains(':')).map(|it| it.time_of_day);
    let parsed = parse_time_and_zone(text.trim()).map(|(time_of_day, _)| time_of_day).or_else(with_date);
    parsed.filter(|time_of_day| *time_of_day < DAY).ok_or_else(|| {
        exec_datafusion_err!("invalid time of day {text:?}; write one from '00:00' to '23:59:59.999999'")
    })
}

/// `microseconds` is not negative, and may exceed a day.
pub(crate) fn format_time_of_day(microseconds: i64) -> String {
    let (seconds, fraction) = (microseconds / SECOND, microseconds % SECOND);
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 { clock } else { format!("{clock}.{fraction:06}").trim_end_matches('0').into() }
}

/// Formats a local time, with the `offset` of its zone if it has one.
pub(crate) fn format_timestamp(local: i64, offset: Option<i64>) -> Result<String> {
    let date = convert_to_datetime(local)?.date().to_string();
    let (date, time) = (date.trim_start_matches('+'), format_time_of_day(local.rem_euclid(DAY)));
    Ok(format!("{date} {time}{}", offset.map_or_default(format_offset)))
}
