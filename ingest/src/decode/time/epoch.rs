//! Numbers that count time since 1970.

use serde::{Deserialize, Serialize};
use weir_store::time::{DAY, SECOND};

use super::cursor::{Cursor, scale_fraction};
use super::pattern::find_compact_formats;
use super::{TimeError, Timestamp, check_range};
use crate::decode::number::digits;

const YEAR_1990: i64 = 631_152_000 * SECOND;
/// From September 2001 on, an epoch has 10, 13, 16 or 19 digits.
const FIRST_RECENT_EPOCH: i64 = 1_000_000_000 * SECOND;
/// An epoch up to this far ahead of the clock is never taken for a compact date.
pub(super) const FORECAST_HORIZON: i64 = 366 * DAY;

/// The unit of an epoch. The aliases are those of InfluxDB's write APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    #[serde(rename = "ns", alias = "n", alias = "nanosecond")]
    Nanoseconds,
    #[serde(rename = "us", alias = "u", alias = "µ", alias = "µs", alias = "microsecond")]
    Microseconds,
    #[serde(rename = "ms", alias = "millisecond")]
    Milliseconds,
    #[serde(rename = "s", alias = "second")]
    Seconds,
    #[serde(rename = "m")]
    Minutes,
    #[serde(rename = "h")]
    Hours,
    /// Inferred from each number's magnitude.
    #[serde(rename = "auto")]
    Auto,
}

impl std::str::FromStr for Precision {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl Precision {
    /// Seconds up to the year 5138, then ms, µs and ns.
    #[inline]
    fn infer(magnitude: i64) -> Self {
        match magnitude {
            ..100_000_000_000 => Self::Seconds,
            100_000_000_000..100_000_000_000_000 => Self::Milliseconds,
            100_000_000_000_000..100_000_000_000_000_000 => Self::Microseconds,
            _ => Self::Nanoseconds,
        }
    }

    /// The length of the unit, where `magnitude` decides for `Auto`.
    fn get_nanos(self, magnitude: i64) -> i128 {
        match self {
            Self::Nanoseconds => 1,
            Self::Microseconds => 1_000,
            Self::Milliseconds => 1_000_000,
            Self::Seconds => 1_000_000_000,
            Self::Minutes => 60_000_000_000,
            Self::Hours => 3_600_000_000_000,
            Self::Auto => Self::infer(magnitude).get_nanos(magnitude),
        }
    }
}

/// A decimal number without an exponent.
struct Decimal {
    is_negative: bool,
    whole: i64,
    billionths: i64,
    /// The digits of `whole`, with any leading zeros.
    digit_count: usize,
}

impl Decimal {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut rest = Cursor(text);
        let is_negative = rest.skip(b"-");
        let whole = rest.run();
        let fraction = if rest.skip(b".,") { rest.run() } else { &[] };
        if rest.0.is_empty() {
            let billionths = scale_fraction(fraction, 9);
            return Some(Self { is_negative, whole: digits(whole)?, billionths, digit_count: whole.len() });
        }
        // With an exponent and fewer digits, a spreadsheet has rounded the time.
        let value = fast_float2::parse::<f64, _>(text).ok().filter(|_| fraction.len() >= 6)?;
        Self::parse(value.to_string().as_bytes())
    }

    fn to_timestamp(&self, precision: Precision) -> Result<Timestamp, TimeError> {
        let unit = precision.get_nanos(self.whole);
        let magnitude = i128::from(self.whole) * unit + i128::from(self.billionths) * unit / 1_000_000_000;
        let total_nanos = if self.is_negative { -magnitude } else { magnitude };
        let micros = i64::try_from(total_nanos.div_euclid(1000)).map_err(|_| TimeError::OutOfRange)?;
        let nanos = Some(total_nanos.rem_euclid(1000) as u16).filter(|&nanos| nanos > 0 || unit == 1);
        check_range(Timestamp { nanos, ..Timestamp::from_micros(micros) })
    }

    /// Whether a spreadsheet stores a time from 2000 to 2050 as this number.
    fn is_spreadsheet_serial(&self) -> bool {
        !self.is_negative && (36_526..54_789).contains(&self.whole)
    }
}

#[inline]
fn is_recent(micros: i64, now: i64) -> bool {
    (FIRST_RECENT_EPOCH..now + FORECAST_HORIZON).contains(&micros)
}

/// The fast path of [`parse_epoch`] for `Precision::Auto`: an integer that gives a time from 2001 to the near future.
#[inline]
pub(super) fn parse_recent_epoch(text: &[u8], now: i64) -> Option<Timestamp> {
    let number = digits(text).filter(|_| text[0] != b'0')?;
    let timestamp = match Precision::infer(number) {
        Precision::Seconds => Timestamp::from_micros(number * SECOND),
        Precision::Milliseconds => Timestamp::from_micros(number * 1000),
        Precision::Microseconds => Timestamp::from_micros(number),
        _ => Timestamp { nanos: Some((number % 1000) as u16), ..Timestamp::from_micros(number / 1000) },
    };
    is_recent(timestamp.micros, now).then_some(timestamp)
}

/// `None` if `text` is not a number. With `Precision::Auto`, it must give 1990 or later and not be a compact date.
pub(super) fn parse_epoch(text: &[u8], precision: Precision, now: i64) -> Option<Result<Timestamp, TimeError>> {
    let number = Decimal::parse(text)?;
    let result = number.to_timestamp(precision);
    let is_compact_date = || {
        let whole = format!("{:01$}", number.whole, number.digit_count);
        !number.is_negative && find_compact_formats(&whole).next().is_some()
    };
    Some(match result {
        _ if precision != Precision::Auto => result,
        Ok(timestamp) if is_recent(timestamp.micros, now) && text[0] != b'0' => result,
        _ if is_compact_date() => Err(TimeError::CompactDate),
        _ if number.is_spreadsheet_serial() => Err(TimeError::SpreadsheetSerial),
        Ok(timestamp) if timestamp.micros < YEAR_1990 => Err(TimeError::EarlyEpoch),
        _ => result,
    })
}

/// The unit that the magnitude of `text` implies, if it is a number.
pub(super) fn infer_precision(text: &[u8]) -> Option<Precision> {
    Decimal::parse(text).map(|number| Precision::infer(number.whole))
}

/// Parses the timestamp of a line of line protocol, which is always a number.
pub(crate) fn parse_line_timestamp(text: &[u8], precision: Precision, now: i64) -> Result<Timestamp, TimeError> {
    parse_epoch(text, precision, now).ok_or(TimeError::OutOfRange)?
}
