//! `to_char` of timestamps and intervals.

use arrow::datatypes::DataType::{self, Date32, Float64, Time64, Timestamp, Utf8};
use arrow::datatypes::{Float64Type, Time64MicrosecondType, TimestampMicrosecondType};
use chrono::{Datelike, FixedOffset, NaiveDate};
use datafusion::common::{Result, exec_err};
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};
use weir_store::time_type;

use super::arithmetic::create_converter;
use super::interval::Interval;
use super::pattern::{DAY_NAMES, LetterCase, MONTH_NAMES, PatternField, Token, parse_pattern};
use super::zone::{Zone, format_offset};
use super::{convert_to_datetime, create_range_error, get_canonical_type, get_interval, is_instant};
use crate::conformance::number::format::NumberPattern;
use crate::udf::{Function, ParseCache};

/// The Julian day number of 1970-01-01.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;

/// A timestamp or an interval, split into the fields that a pattern prints.
struct TimeFields {
    /// `None` for an interval.
    date: Option<NaiveDate>,
    /// For a timestamp, only its time of day.
    interval: Interval,
    /// The zone and value of an instant, and its offset.
    instant: Option<(Zone, i64, i64)>,
}

pub(super) fn create_to_char(zone: Zone) -> Function {
    let resolve = |given: &[DataType]| {
        let [source, _] = given else { return None };
        let source = match get_canonical_type(source) {
            Some(Date32) => time_type(),
            Some(temporal) => temporal,
            None if source.is_numeric() => Float64,
            None => source.is_null().then(time_type)?,
        };
        Some((vec![source, Utf8], Utf8))
    };
    let function = Function::new("to_char", resolve, move |call| {
        let source_type = call.arrays[0].data_type();
        if *source_type == Float64 {
            let mut patterns = ParseCache::new();
            return call.map_to_text(|row| {
                patterns.get(row.get_text(1), NumberPattern::parse)?.format(row.get::<Float64Type>(0))
            });
        }
        let (mut converter, mut patterns) = (create_converter(source_type, zone), ParseCache::new());
        call.map_to_text(|row| {
            let fields = match source_type {
                Timestamp(..) => {
                    let timestamp = row.get::<TimestampMicrosecondType>(0);
                    let local = converter.convert_to_local(timestamp);
                    TimeFields {
                        date: Some(convert_to_datetime(local)?.date()),
                        interval: Interval::from_duration(local.rem_euclid(DAY)),
                        instant: is_instant(source_type).then_some((zone, timestamp, local - timestamp)),
                    }
                }
                Time64(_) => TimeFields::from(Interval::from_duration(row.get::<Time64MicrosecondType>(0))),
                _ => TimeFields::from(get_interval(row, 0)),
            };
            let mut text = String::new();
            for token in patterns.get(row.get_text(1), parse_nonempty_pattern)? {
                match *token {
                    Token::Field(field) => text += &fields.format(field)?,
                    Token::Character(character) | Token::Quoted(character) => text.push(character),
                }
            }
            Ok(text)
        })
    });
    function.with_literal_check(|types, literals| match literals[1] {
        Some(pattern) if types[0] != Float64 => parse_nonempty_pattern(pattern).map(|_| None),
        _ => Ok(None),
    })
}

/// The same with a strftime pattern, which PostgreSQL does not have.
pub(super) fn create_date_format(zone: Zone) -> Function {
    Function::with_types("date_format", (&[time_type(), Utf8], 0), Utf8, move |call| {
        let mut converter = create_converter(&time_type(), zone);
        call.map_to_text(|row| {
            let (instant, pattern, mut text) = (row.get::<TimestampMicrosecondType>(0), row.get_text(1), String::new());
            let offset = FixedOffset::east_opt((converter.get_offset(instant) / SECOND) as i32)
                .ok_or_else(create_range_error)?;
            match convert_to_datetime(instant)?.and_utc().with_timezone(&offset).format(pattern).write_to(&mut text) {
                Ok(()) => Ok(text),
                Err(_) => exec_err!("invalid strftime pattern {pattern:?}"),
            }
        })
    })
}

fn parse_nonempty_pattern(pattern: &str) -> Result<Vec<Token>> {
    if pattern.is_empty() { exec_err!("the pattern of to_char is empty") } else { parse_pattern(pattern) }
}

impl From<Interval> for TimeFields {
    fn from(interval: Interval) -> Self {
        Self { date: None, interval, instant: None }
    }
}

impl TimeFields {
    fn format(&self, field: PatternField) -> Result<String> {
        let Some((number, width)) = self.get_number(field.keyword) else {
            let source = if self.date.is_some() { "a timestamp" } else { "an interval" };
            return self
                .get_text(field)
                .map_or_else(|| exec_err!("to_char does not support {} for {source}", field.keyword), Ok);
        };
        if number < 0 {
            return exec_err!("to_char does not support negative intervals");
        }
        let is_fraction = ["MS", "US"].contains(&field.keyword) || field.keyword.starts_with("FF");
        let width = if field.suppresses_padding && !is_fraction { 0 } else { width };
        let suffix = match (number % 100, number % 10) {
            (11..=13, _) => "th",
            (_, 1) => "st",
            (_, 2) => "nd",
            (_, 3) => "rd",
            _ => "th",
        };
        Ok(format!("{number:0width$}{}", field.ordinal_suffix.map_or_default(|case| case.apply(suffix))))
    }

    /// Returns the value of a numeric `keyword`, and the width to which it is padded with zeros.
    fn get_number(&self, keyword: &str) -> Option<(i64, usize)> {
        let (hours, minutes, microseconds) = self.interval.split_time();
        let (year, month, day) = match self.date {
            Some(date) => (date.year(), date.month() as i32, date.day() as i32),
            None => (self.interval.months / 12, self.interval.months % 12, self.interval.days),
        };
        let get_last_digits = |year: i32| match keyword.len() {
            4 => (year.into(), 4),
            width => (i64::from(year) % 10i64.pow(width as u32), width),
        };
        let get_fraction = |digits: u32| (microseconds % SECOND / 10i64.pow(6 - digits), digits as usize);
        Some(match keyword {
            "HH24" => (hours, 2),
            "HH12" | "HH" => (if hours % 12 == 0 { 12 } else { hours % 12 }, 2),
            "MI" => (minutes, 2),
            "SS" => (microseconds / SECOND, 2),
            "SSSS" | "SSSSS" => (self.interval.microseconds / SECOND, 0),
            "MS" => get_fraction(3),
            "US" => get_fraction(6),
            "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => get_fraction(keyword[2..].parse().ok()?),
            "YYYY" | "YYY" | "YY" | "Y" => get_last_digits(year),
            "MM" => (month.into(), 2),
            "DD" => (day.into(), 2),
            "IYYY" | "IYY" | "IY" | "I" => get_last_digits(self.date?.iso_week().year()),
            "DDD" => (self.date?.ordinal().into(), 3),
            "IDDD" => ((self.date?.iso_week().week0() * 7 + self.date?.weekday().number_from_monday()).into(), 3),
            "D" => (self.date?.weekday().number_from_sunday().into(), 1),
            "ID" => (self.date?.weekday().number_from_monday().into(), 1),
            "W" => ((self.date?.day0() / 7 + 1).into(), 1),
            "WW" => ((self.date?.ordinal0() / 7 + 1).into(), 2),
            "IW" => (self.date?.iso_week().week().into(), 2),
            "Q" => (self.date?.quarter().into(), 1),
            "CC" => (((self.date?.year() + 99) / 100).into(), 2),
            "J" => (i64::from(self.date?.to_epoch_days()) + EPOCH_JULIAN_DAY, 0),
            _ => return None,
        })
    }

    fn get_text(&self, field: PatternField) -> Option<String> {
        let is_afternoon = self.interval.microseconds % DAY >= 12 * HOUR;
        let get_offset = || self.date.map(|_| self.instant.map_or(0, |(.., offset)| offset));
        let get_month = || self.date.map(|date| MONTH_NAMES[date.month0() as usize]);
        let get_day = || self.date.map(|date| DAY_NAMES[date.weekday().num_days_from_sunday() as usize]);
        let pad = |name: &str| if field.suppresses_padding { name.into() } else { format!("{name:9}") };
        let text = match field.keyword {
            "AM" | "PM" => if is_afternoon { "PM" } else { "AM" }.into(),
            "A.M." | "P.M." => if is_afternoon { "P.M." } else { "A.M." }.into(),
            "MONTH" => pad(get_month()?),
            "MON" => get_month()?[..3].into(),
            "DAY" => pad(get_day()?),
            "DY" => get_day()?[..3].into(),
            "TZ" => {
                self.date.map(|_| self.instant.map_or_default(|(zone, instant, _)| zone.get_abbreviation(instant)))?
            }
            "OF" if !field.suppresses_padding => format_offset(get_offset()? / MINUTE * MINUTE),
            "TZH" => format_offset(get_offset()?)[..3].into(),
            "TZM" => format!("{:02}", get_offset()?.abs() % HOUR / MINUTE),
            _ => return None,
        };
        Some(if field.keyword == "TZ" && field.letter_case == LetterCase::Upper {
            text
        } else {
            field.letter_case.apply(&text)
        })
    }
}
