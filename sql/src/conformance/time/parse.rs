//! `to_timestamp` and `to_date`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Date32, Float64, Utf8};
use arrow::datatypes::{Date32Type, Float64Type, TimestampMicrosecondType};
use chrono::NaiveDate;
use datafusion::common::{Result, exec_datafusion_err};
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};
use weir_store::time_type;

use super::literal::TimestampLiteral;
use super::pattern::{DAY_NAMES, MONTH_NAMES, PatternField, Token, parse_pattern};
use super::zone::{Zone, ZoneConverter};
use super::{create_range_error, get_common_timestamp_type, resolve_local_time};
use crate::conformance::{Semantics, is_untyped};
use crate::udf::{Function, ParseCache};

/// With one argument that is not a number, each function is a cast to its return type.
pub(super) fn create_functions(Semantics { zone, mode }: Semantics) -> [Function; 2] {
    let create_resolver = |return_type: DataType| {
        move |given: &[DataType]| match given {
            [text, _] if is_untyped(text) => Some((vec![Utf8, Utf8], return_type.clone())),
            [seconds] if seconds.is_numeric() && return_type != Date32 => Some((vec![Float64], return_type.clone())),
            [value] if is_untyped(value) || value.is_integer() || get_common_timestamp_type(given).is_some() => {
                Some((vec![return_type.clone()], return_type.clone()))
            }
            _ => None,
        }
    };
    let to_timestamp = Function::new("to_timestamp", create_resolver(time_type()), move |call| {
        let (mut converter, mut patterns) = (ZoneConverter::new(zone), ParseCache::new());
        match call.arrays[0].data_type() {
            Float64 => convert_epoch_seconds(&call.arrays[0]),
            Utf8 => call.map_to_primitive::<TimestampMicrosecondType>(|row| {
                let parsed = parse_timestamp(row.get_text(0), patterns.get(row.get_text(1), parse_pattern)?)?;
                match parsed.zone {
                    Some(zone) => Ok(ZoneConverter::new(zone).convert_to_instant(parsed.get_local_time())),
                    None => resolve_local_time(&mut converter, parsed.get_local_time(), mode),
                }
            }),
            _ => Ok(call.arrays[0].clone()),
        }
    });
    let to_date = Function::new("to_date", create_resolver(Date32), |call| {
        let mut patterns = ParseCache::new();
        match call.arrays[0].data_type() {
            Utf8 => call.map_to_primitive::<Date32Type>(|row| {
                Ok(parse_timestamp(row.get_text(0), patterns.get(row.get_text(1), parse_pattern)?)?.day)
            }),
            _ => Ok(call.arrays[0].clone()),
        }
    });
    [to_timestamp, to_date].map(|function| {
        function.with_literal_check(|_, literals| {
            literals.get(1).copied().flatten().map_or(Ok(None), |it| parse_pattern(it).map(|_| None))
        })
    })
}

fn convert_epoch_seconds(seconds: &ArrayRef) -> Result<ArrayRef> {
    // PostgreSQL rounds to microseconds relative to its own epoch, 2000-01-01.
    const OWN_EPOCH: i64 = 946_684_800;
    let instants = seconds.as_primitive::<Float64Type>().try_unary::<_, TimestampMicrosecondType, _>(|seconds| {
        let microseconds = ((seconds - OWN_EPOCH as f64) * 1e6).round_ties_even();
        (-6.2e10..8e12)
            .contains(&seconds)
            .then(|| microseconds as i64 + OWN_EPOCH * SECOND)
            .ok_or_else(create_range_error)
    })?;
    Ok(Arc::new(instants.with_data_type(time_type())))
}

/// The fields that the input has set. Each may be set once.
#[derive(Default)]
struct ParsedFields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    microsecond: Option<i64>,
    /// 0 for AM, and 1 for PM.
    half_day: Option<i64>,
    has_twelve_hour_clock: bool,
    weekday: Option<i64>,
    offset_hours: Option<i64>,
    offset_minutes: Option<i64>,
    has_negative_offset: bool,
}

/// Input after the end of `pattern` is ignored, and fields after the end of `text` have their lowest value.
pub(super) fn parse_timestamp(text: &str, pattern: &[Token]) -> Result<TimestampLiteral> {
    let parse = || {
        let (mut fields, mut rest) = (ParsedFields::default(), text.trim_start());
        for (index, token) in pattern.iter().enumerate() {
            let Some(next) = rest.chars().next() else { break };
            let is_separator = |character: char| character.is_ascii() && !character.is_ascii_alphanumeric();
            match *token {
                Token::Field(field) => {
                    let is_fixed_width = match pattern.get(index + 1) {
                        Some(Token::Field(following)) => get_width(following.keyword).is_some(),
                        Some(Token::Character(character) | Token::Quoted(character)) => character.is_ascii_digit(),
                        None => false,
                    };
                    rest = fields.read_field(field, rest.trim_start(), is_fixed_width && !field.suppresses_padding)?;
                }
                // A separator matches any one separator or none, but not the sign of an offset.
                Token::Character(character) if is_separator(character) => {
                    let precedes_offset =
                        matches!(pattern.get(index + 1), Some(Token::Field(it)) if it.keyword == "TZH");
                    if !(precedes_offset && matches!(next, '+' | '-')) {
                        rest = rest.trim_start();
                        rest = rest.strip_prefix(|it: char| is_separator(it) && character != ' ').unwrap_or(rest);
                    }
                }
                Token::Character(character) | Token::Quoted(character) => rest = rest.strip_prefix(character)?,
            }
        }
        fields.build_timestamp()
    };
    parse().ok_or_else(|| {
        exec_datafusion_err!("{text:?} does not match the pattern, or a field is out of range or not supported")
    })
}

/// Returns the number of digits of a numeric `keyword`.
fn get_width(keyword: &str) -> Option<usize> {
    match keyword {
        "US" => Some(6),
        "YYYY" => Some(4),
        "MS" | "DDD" => Some(3),
        "YY" | "MM" | "DD" | "HH24" | "HH12" | "HH" | "MI" | "SS" | "TZM" => Some(2),
        _ => keyword.strip_prefix("FF")?.parse().ok(),
    }
}

/// Returns the index of the name that `text` starts with, and the rest. `length` abbreviates the names.
fn split_name<'a>(text: &'a str, names: &[&str], length: Option<usize>) -> Option<(i64, &'a str)> {
    (0..).zip(names).find_map(|(index, name)| {
        let name = &name[..length.unwrap_or(name.len())];
        text.split_at_checked(name.len())
            .filter(|(head, _)| head.eq_ignore_ascii_case(name))
            .map(|(_, rest)| (index, rest))
    })
}

impl ParsedFields {
    /// Returns the text after the field.
    fn read_field<'a>(&mut self, field: PatternField, mut text: &'a str, is_fixed_width: bool) -> Option<&'a str> {
        let keyword = field.keyword;
        let (target, (value, rest)) = match keyword {
            "MONTH" | "MON" => {
                let (index, rest) = split_name(text, &MONTH_NAMES, (keyword == "MON").then_some(3))?;
                (&mut self.month, (index + 1, rest))
            }
            "DAY" | "DY" => (&mut self.weekday, split_name(text, &DAY_NAMES, (keyword == "DY").then_some(3))?),
            "AM" | "PM" => (&mut self.half_day, split_name(text, &["am", "pm"], None)?),
            "A.M." | "P.M." => (&mut self.half_day, split_name(text, &["a.m.", "p.m."], None)?),
            _ => {
                let width = if keyword == "TZH" { 2 } else { get_width(keyword)? };
                if keyword == "TZH" {
                    self.has_negative_offset = text.starts_with('-');
                    text = text.strip_prefix(['+', '-'])?;
                }
                let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
                let length = if is_fixed_width { (digit_count >= width).then_some(width)? } else { digit_count };
                let value: i64 = text[..length].parse().ok().filter(|_| length <= 6)?;
                self.has_twelve_hour_clock |= matches!(keyword, "HH" | "HH12");
                let (target, value) = match keyword {
                    "YYYY" => (&mut self.year, value),
                    "YY" if length == 4 => (&mut self.year, value),
                    "YY" => (&mut self.year, (length <= 2).then_some(value + if value < 70 { 2000 } else { 1900 })?),
                    "MM" => (&mut self.month, value),
                    "DD" => (&mut self.day, value),
                    "DDD" => (&mut self.day_of_year, value),
                    "HH24" | "HH12" | "HH" => (&mut self.hour, value),
                    "MI" => (&mut self.minute, value),
                    "SS" => (&mut self.second, value),
                    "TZH" => (&mut self.offset_hours, value),
                    "TZM" => (&mut self.offset_minutes, value),
                    _ => (&mut self.microsecond, (length <= width).then(|| value * 10i64.pow(6 - length as u32))?),
                };
                let suffix_length = if field.ordinal_suffix.is_some() { 2 } else { 0 };
                (target, (value, text.get(length + suffix_length..)?))
            }
        };
        target.replace(value).is_none().then_some(rest)
    }

    fn build_timestamp(self) -> Option<TimestampLiteral> {
        let year = self.year.filter(|year| *year > 0)? as i32;
        let date = match (self.day_of_year, self.month, self.day) {
            (Some(day_of_year), None, None) => NaiveDate::from_yo_opt(year, day_of_year as u32)?,
            (None, month, day) => NaiveDate::from_ymd_opt(year, month.unwrap_or(1) as u32, day.unwrap_or(1) as u32)?,
            _ => return None,
        };
        let hour = match self.has_twelve_hour_clock || self.half_day.is_some() {
            true => self.hour.filter(|hour| (1..=12).contains(hour))? % 12 + 12 * self.half_day.unwrap_or(0),
            false => self.hour.unwrap_or(0),
        };
        let [minute, second, offset_minutes] =
            [self.minute, self.second, self.offset_minutes].map(|value| Some(value.unwrap_or(0)).filter(|it| *it < 60));
        let time_of_day = hour * HOUR + minute? * MINUTE + second? * SECOND + self.microsecond.unwrap_or(0);
        let offset = match self.offset_hours {
            Some(hours @ ..16) => Some(hours * HOUR + offset_minutes? * MINUTE),
            None if self.offset_minutes.is_none() => None,
            _ => return None,
        };
        let zone = offset.map(|offset| Zone::Fixed(if self.has_negative_offset { -offset } else { offset }));
        (time_of_day < DAY).then_some(TimestampLiteral { day: date.to_epoch_days(), time_of_day, zone })
    }
}
