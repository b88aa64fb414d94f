//! PostgreSQL's `interval`: its input, output and arithmetic.

use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};

use super::create_range_error;
use super::literal::{format_time_of_day, parse_clock};
use super::unit::Unit;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Interval {
    pub months: i32,
    pub days: i32,
    pub microseconds: i64,
}

impl Interval {
    /// The difference of two timestamps, in which each 24 hours are a day.
    pub(crate) fn from_duration(microseconds: i64) -> Self {
        Self { months: 0, days: (microseconds / DAY) as i32, microseconds: microseconds % DAY }
    }

    /// Returns the length by which intervals are compared: a month has 30 days, and a day 24 hours.
    pub(crate) fn get_length(self) -> Result<i64> {
        let days = i64::from(self.months) * 30 + i64::from(self.days);
        days.checked_mul(DAY).and_then(|length| length.checked_add(self.microseconds)).ok_or_else(create_range_error)
    }

    pub(crate) fn convert_to_arrow(self) -> Result<IntervalMonthDayNano> {
        let nanoseconds = self.microseconds.checked_mul(1000).ok_or_else(create_range_error)?;
        Ok(IntervalMonthDayNano::new(self.months, self.days, nanoseconds))
    }

    pub(super) fn checked_add(self, other: Self) -> Result<Self> {
        let add = || {
            Some(Self {
                months: self.months.checked_add(other.months)?,
                days: self.days.checked_add(other.days)?,
                microseconds: self.microseconds.checked_add(other.microseconds)?,
            })
        };
        add().ok_or_else(create_range_error)
    }

    pub(super) fn negate(self) -> Self {
        let (months, days) = (self.months.saturating_neg(), self.days.saturating_neg());
        Self { months, days, microseconds: self.microseconds.saturating_neg() }
    }

    /// Applies `scale` to each field. Fractions of months become days, and fractions of days become time.
    pub(super) fn scale(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let round_to_millionths = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let month_remainder = round_to_millionths(months.fract() * 30.0);
        let seconds = round_to_millionths((days.fract() + month_remainder.fract()) * 86_400.0);
        let days = days.trunc() + month_remainder.trunc() + (seconds / 86_400.0).trunc();
        let microseconds = (scale(self.microseconds as f64) + seconds % 86_400.0 * 1e6).round_ties_even();
        if !(months.abs() < 2e9 && days.abs() < 2e9 && microseconds.abs() < 9e18) {
            return Err(create_range_error());
        }
        Ok(Self { months: months as i32, days: days as i32, microseconds: microseconds as i64 })
    }

    /// Parses `1 day 2.5 hours`, `-1 day +02:30`, `3 days ago`, `90` (seconds) or `P1DT2H`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_ascii_lowercase();
        let parsed = match lowercase.strip_prefix('p') {
            Some(designators) => Self::parse_iso(designators),
            None => Self::parse_units(lowercase.strip_prefix('@').unwrap_or(&lowercase)),
        };
        parsed.ok_or_else(|| {
            exec_datafusion_err!("invalid interval {text:?}; write one such as '1 day 2 hours' or '01:30'")
        })
    }

    fn parse_units(text: &str) -> Option<Self> {
        let (mut rest, is_negated) = text.strip_suffix(" ago").map_or((text.trim(), false), |rest| (rest.trim(), true));
        let (mut total, mut seen_units) = (None, Vec::new());
        while !rest.is_empty() {
            let (amount, tail) = split_amount(rest)?;
            let tail = tail.trim_start();
            let (name, tail) = tail.split_at(tail.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(tail.len()));
            rest = tail.trim_start_matches([' ', ',']);
            let (part, units) = if amount.contains(':') && name.is_empty() {
                let length = parse_clock(amount.strip_prefix(['+', '-']).unwrap_or(amount))?;
                let microseconds = if amount.starts_with('-') { -length } else { length };
                (
                    Self { microseconds, ..Self::default() },
                    vec![Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond],
                )
            } else {
                let unit = match name {
                    "" if rest.is_empty() => Unit::Second,
                    "" if split_amount(rest)?.0.contains(':') => Unit::Day,
                    _ => Unit::parse(name).ok().filter(|unit| *unit != Unit::Quarter)?,
                };
                let has_fraction = unit == Unit::Second && amount.parse::<f64>().ok()?.fract() != 0.0;
                let units = if has_fraction { vec![unit, Unit::Millisecond, Unit::Microsecond] } else { vec![unit] };
                (Self::from_amount(amount, unit)?, units)
            };
            if units.iter().any(|unit| seen_units.contains(unit)) {
                return None;
            }
            seen_units.extend(units);
            total = Some(part.checked_add(total.unwrap_or_default()).ok()?);
        }
        total.map(|total| if is_negated { total.negate() } else { total })
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let (date, time) = text.split_once('t').unwrap_or((text, ""));
        let mut total = None;
        for (mut rest, designators, m_unit) in [(date, "ymwd", Unit::Month), (time, "hms", Unit::Minute)] {
            while !rest.is_empty() {
                let (amount, tail) = split_amount(rest)?;
                let (name, tail) = tail.split_at_checked(1).filter(|(name, _)| designators.contains(name))?;
                let unit = if name == "m" { m_unit } else { Unit::parse(name).ok()? };
                (total, rest) =
                    (Some(Self::from_amount(amount, unit)?.checked_add(total.unwrap_or_default()).ok()?), tail);
            }
        }
        total
    }

    fn from_amount(amount: &str, unit: Unit) -> Option<Self> {
        let amount: f64 = amount.parse().ok()?;
        let (base, factor) = match (unit.get_microseconds(), unit.get_months()) {
            (Some(microseconds), _) => (Self { microseconds, ..Self::default() }, amount),
            // Fractions of a year are rounded to months.
            (_, Some(months @ 2..)) => {
                (Self { months: 1, ..Self::default() }, (amount * f64::from(months)).round_ties_even())
            }
            (_, Some(months)) => (Self { months, ..Self::default() }, amount),
            _ => (Self { days: if unit == Unit::Week { 7 } else { 1 }, ..Self::default() }, amount),
        };
        let whole = base.scale(|field| field * factor.trunc()).ok()?;
        let fraction_days = (f64::from(base.months) * 30.0 + f64::from(base.days)) * factor.fract();
        let microseconds = fraction_days.fract() * DAY as f64 + base.microseconds as f64 * factor.fract();
        let fraction =
            Self { months: 0, days: fraction_days as i32, microseconds: microseconds.round_ties_even() as i64 };
        whole.checked_add(fraction).ok()
    }

    /// Returns the hours, minutes and microseconds of the time field.
    pub(super) fn split_time(self) -> (i64, i64, i64) {
        (self.microseconds / HOUR, self.microseconds % HOUR / MINUTE, self.microseconds % MINUTE)
    }

    pub(super) fn truncate(self, unit: Unit) -> Result<Self> {
        Ok(match (unit.get_microseconds(), unit.get_months()) {
            (Some(length), _) => Self { microseconds: self.microseconds / length * length, ..self },
            (_, Some(length)) => Self { months: self.months / length * length, ..Self::default() },
            _ if unit == Unit::Day => Self { microseconds: 0, ..self },
            _ => return exec_err!("an interval cannot be truncated to weeks"),
        })
    }

    /// Returns seconds, with 365.25 days for each whole year and 30 for each other month.
    pub(super) fn get_epoch(self) -> f64 {
        let days = f64::from(self.months / 12) * 365.25 + f64::from(self.months % 12) * 30.0 + f64::from(self.days);
        (days * DAY as f64 + self.microseconds as f64) / SECOND as f64
    }
}

/// Splits off a leading number or clock time with its sign.
fn split_amount(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let tail = unsigned.trim_start_matches(|character: char| character.is_ascii_digit() || ".:".contains(character));
    // A sign directly after a number starts the year-month form, `1-2`, which is not supported.
    (tail.len() < unsigned.len() && !tail.starts_with(['+', '-'])).then(|| text.split_at(text.len() - tail.len()))
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { months: value.months, days: value.days, microseconds: value.nanoseconds / 1000 }
    }
}

/// PostgreSQL's default output style, such as `1 mon -2 days +03:00:00`.
impl std::fmt::Display for Interval {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (mut parts, mut plus_sign) = (Vec::new(), "");
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let (sign, plural) = (if count > 0 { plus_sign } else { "" }, if count == 1 { "" } else { "s" });
                parts.push(format!("{sign}{count} {unit}{plural}"));
                plus_sign = if count < 0 { "+" } else { "" };
            }
        }
        if self.microseconds != 0 || parts.is_empty() {
            let sign = if self.microseconds < 0 { "-" } else { plus_sign };
            parts.push(format!("{sign}{}", format_time_of_day(self.microseconds.saturating_abs())));
        }
        formatter.write_str(&parts.join(" "))
    }
}
