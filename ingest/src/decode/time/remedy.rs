//! Finds the options that would parse a rejected time. Each is tried on the value before it is suggested.

use chrono_tz::Tz;

use super::cursor::Cursor;
use super::epoch::{FORECAST_HORIZON, infer_precision, parse_epoch};
use super::iso::parse_iso;
use super::pattern::{find_compact_formats, parse_formatted};
use super::{Precision, TimeError, check_range};
use crate::Reading;

/// The message for `error`, followed by the remedies that work on `text`. `may_set_format` is false for a value to
/// which `time_format` does not apply.
#[cold]
pub(crate) fn describe_error(
    error: TimeError,
    text: &[u8],
    reading: &Reading,
    may_set_format: bool,
    now: i64,
) -> String {
    use TimeError::*;
    let mut message = error.to_string();
    if matches!(error, OutOfRange | Ahead | SkippedLocalTime | RepeatedLocalTime) {
        return message;
    }
    if reading.time_format.is_none() && has_unescaped_plus(text) {
        return "has a space before its offset; in a URL or a form, write + as %2B".into();
    }
    if error == SpreadsheetSerial {
        message += "; save the column as dates";
    }
    if !reading.has_time_options {
        return message;
    }
    // A `precision` takes precedence over `time_format` for a number.
    let precision = infer_precision(text);
    let may_set_format = may_set_format && (precision.is_none() || reading.get_column_precision().is_none());
    let text_formats = std::str::from_utf8(text).ok().filter(|_| may_set_format);
    let formats = text_formats.map_or_default(|text| list_formats(text, reading.time_format.as_deref()));
    if !formats.is_empty() {
        let quoted: Vec<String> = formats.iter().map(|format| format!("{format:?}")).collect();
        message += &format!("; set time_format (--time-format) to {}", quoted.join(" or "));
    }
    let is_plausible = |precision: &Precision| matches!(parse_epoch(text, *precision, now), Some(Ok(timestamp)) if timestamp.micros < now + FORECAST_HORIZON);
    // For line protocol, `precision` applies only to the line's timestamp.
    let may_set_precision = !may_set_format || reading.format != crate::Format::Influx;
    match precision.filter(is_plausible) {
        Some(Precision::Seconds) if may_set_format => {
            message += "; if it counts seconds since 1970, set time_format (--time-format) to \"%s\"";
        }
        Some(precision) if may_set_precision => {
            message += &format!("; if it is an epoch, set precision (--precision) to {}", serde_json::json!(precision));
        }
        _ => {}
    }
    message
}

/// Whether `text` is an ISO 8601 time whose `+` has been decoded to a space.
fn has_unescaped_plus(text: &[u8]) -> bool {
    let [time @ .., b' ', _, _, b':', _, _] = text else { return false };
    parse_iso(&[time, b"+", &text[time.len() + 1..]].concat(), Tz::UTC).is_some()
}

/// Prefers `configured_format` with a two-digit year, which keeps the order of day and month that the user stated.
fn list_formats(text: &str, configured_format: Option<&str>) -> Vec<String> {
    let corrected =
        configured_format.map(|format| format.replace("%F", "%Y-%m-%d").replace("%Y", "%y").replace("%G", "%g"));
    corrected
        .filter(|format| matches_format(text, format))
        .map_or_else(|| suggest_time_formats(text), |format| vec![format])
}

fn matches_format(text: &str, format: &str) -> bool {
    parse_formatted(text.as_bytes(), format, Tz::UTC).and_then(check_range).is_ok()
}

/// The strftime patterns that parse `text` as a date, with or without a time of day.
pub fn suggest_time_formats(text: &str) -> Vec<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut formats: Vec<String> =
        if [whole, fraction].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit())) {
            let suffix = if fraction.is_empty() { "" } else { "%.f" };
            let formats = find_compact_formats(whole).filter(|format| fraction.is_empty() || format.ends_with("%S"));
            formats.map(|format| format!("{format}{suffix}")).collect()
        } else {
            derive_formats(text.as_bytes()).unwrap_or_default()
        };
    formats.retain(|format| matches_format(text, format));
    formats
}

/// One pattern for each possible order of the three fields of a date with separators.
fn derive_formats(text: &[u8]) -> Option<Vec<String>> {
    let mut rest = Cursor(text);
    let first = take_field(&mut rest)?;
    let first_separator = take_separator(&mut rest)?;
    let second = take_field(&mut rest)?;
    let second_separator = take_separator(&mut rest)?;
    let third = take_field(&mut rest)?;
    let clock = derive_clock_format(rest)?;
    let spell_year = |field: &[u8]| if field.len() == 2 { "%y" } else { "%Y" };
    let spell_month = |field: &[u8]| match field {
        [b'0'..=b'9', ..] => "%m",
        [_, _, _] => "%b",
        _ => "%B",
    };
    let orders = [
        ["%d", spell_month(second), spell_year(third)],
        [spell_month(first), "%d", spell_year(third)],
        [spell_year(first), spell_month(second), "%d"],
    ];
    Some(orders.map(|[a, b, c]| format!("{a}{first_separator}{b}{second_separator}{c}{clock}")).into())
}

/// Takes digits, or the name of a month.
fn take_field<'a>(rest: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let digits = rest.run();
    let field = if digits.is_empty() { rest.take_while(u8::is_ascii_alphabetic) } else { digits };
    (!field.is_empty()).then_some(field)
}

fn take_separator<'a>(rest: &mut Cursor<'a>) -> Option<&'a str> {
    let separator = rest.take_while(|byte| b"/.-, _:T".contains(byte));
    std::str::from_utf8(separator).ok().filter(|separator| (1..=3).contains(&separator.len()))
}

/// The pattern of what follows a date.
fn derive_clock_format(mut rest: Cursor) -> Option<String> {
    let mut format = String::new();
    if rest.0.is_empty() {
        return Some(format);
    }
    format += take_separator(&mut rest)?;
    format += match rest.run().len() {
        4 => "%H%M",
        6 => "%H%M%S",
        _ => "%H",
    };
    for field in ["%M", "%S%.f"] {
        if let [separator @ (b':' | b'.'), b'0'..=b'9', ..] = rest.0 {
            format += &format!("{}{field}", char::from(*separator));
            rest.0 = &rest.0[1..];
            rest.run();
        }
    }
    if rest.skip(b".") {
        rest.run();
    }
    let space = if rest.skip(b" ") { " " } else { "" };
    match rest.0 {
        [] => Some(format),
        [b'A' | b'a' | b'P' | b'p', b'M' | b'm'] => Some(format!("{}{space}%p", format.replace("%H", "%I"))),
        [b'+' | b'-', ..] => Some(format!("{format}{space}%z")),
        _ => None,
    }
}
