//! Time zones by PostgreSQL's names and rules.

use std::ops::Range;

use chrono::{Datelike, NaiveDate};
use chrono_tz::{TZ_VARIANTS, Tz};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use serde::{Deserialize, Serialize};
use weir_store::time::{self, DAY, HOUR, MINUTE, SECOND};

/// Each has a fixed offset in hours, also where a zone of that name has daylight saving time.
const ABBREVIATIONS: [(&str, i64); 21] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("wet", 0),
    ("bst", 1),
    ("cet", 1),
    ("met", 1),
    ("mez", 1),
    ("cest", 2),
    ("mesz", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("edt", -4),
    ("est", -5),
    ("cdt", -5),
    ("cst", -6),
    ("mdt", -6),
    ("mst", -7),
    ("pdt", -7),
    ("pst", -8),
];
/// The zone database lists transitions until this year.
const LAST_LISTED_YEAR: i32 = 2099;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Zone {
    Named(Tz),
    /// Microseconds east of UTC.
    Fixed(i64),
}

impl Zone {
    /// Parses the value of `SET TIME ZONE`, in which a plain number counts hours east of UTC.
    pub fn parse_setting(text: &str) -> crate::Result<Self> {
        match text.parse::<f64>() {
            Ok(hours) if hours.abs() < 24.0 => Ok(Self::Fixed((hours * 3600.0) as i64 * SECOND)),
            _ => Ok(Self::parse_name(text)?),
        }
    }

    /// Parses the zone of `AT TIME ZONE` or of a literal.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        match ABBREVIATIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            Some((_, hours)) => Ok(Self::Fixed(hours * HOUR)),
            None => Self::parse_name(text),
        }
    }

    /// Parses a name of the zone database, or a POSIX offset such as `UTC+2`, which counts west of UTC.
    fn parse_name(text: &str) -> Result<Self> {
        let named =
            text.parse().ok().or_else(|| TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(text)));
        let offset = match text.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
            Some((_, offset)) => offset,
            None => text.trim_start_matches(|character: char| character.is_ascii_alphabetic()),
        };
        // POSIX has no form without a colon, such as +0530.
        let has_short_hours = offset.trim_start_matches(['+', '-']).split(':').next().is_some_and(|it| it.len() <= 2);
        let posix = || parse_offset(offset).filter(|_| has_short_hours).map(|west| Self::Fixed(-west));
        let unknown = || exec_datafusion_err!("unknown time zone {text:?}; use a name such as 'Europe/Helsinki'");
        named.map(Self::Named).or_else(posix).ok_or_else(unknown)
    }

    /// Returns the offset from UTC at `instant`, in microseconds.
    fn get_offset(self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(Tz::UTC) => 0,
            Self::Named(zone) => time::offset(move_into_listed_years(instant), zone),
        }
    }

    /// Whether a calendar day may differ from 24 hours.
    pub(crate) fn has_transitions(self) -> bool {
        (30 * 365..70 * 365).step_by(91).any(|day| self.get_offset(day * DAY) != self.get_offset(30 * 365 * DAY))
    }

    pub(crate) fn is_utc(self) -> bool {
        self.get_offset(0) == 0 && !self.has_transitions()
    }

    pub(super) fn get_abbreviation(self, instant: i64) -> String {
        match self {
            Self::Named(zone) => {
                time::utc(move_into_listed_years(instant)).with_timezone(&zone).format("%Z").to_string()
            }
            Self::Fixed(offset) => format_offset(offset),
        }
    }
}

/// The value of `SHOW TIME ZONE`, which [`Zone::parse_setting`] reads back.
impl std::fmt::Display for Zone {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Named(zone) => formatter.write_str(zone.name()),
            Self::Fixed(offset) => write!(formatter, "<{}>{}", format_offset(offset), format_offset(-offset)),
        }
    }
}

/// Returns the same date and time in a listed year with the same calendar.
fn move_into_listed_years(instant: i64) -> i64 {
    if instant < 128 * 365 * DAY {
        return instant;
    }
    let get_first_day = |year| NaiveDate::from_yo_opt(year, 1).unwrap_or_default();
    let actual = get_first_day(time::utc(instant).year());
    let has_same_calendar =
        |day: &NaiveDate| day.weekday() == actual.weekday() && day.leap_year() == actual.leap_year();
    let listed =
        (LAST_LISTED_YEAR - 28..=LAST_LISTED_YEAR).map(get_first_day).find(has_same_calendar).unwrap_or(actual);
    instant - (actual - listed).num_days() * DAY
}

/// Parses `+2`, `-05:30`, `+0530` or `+00:53:28` to microseconds.
pub(super) fn parse_offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let parts: Vec<&str> = match digits.len() {
        3 | 4 if !digits.contains(':') => <[_; 2]>::from(digits.split_at(digits.len() - 2)).into(),
        _ => digits.split(':').collect(),
    };
    let limits = [(16, HOUR), (60, MINUTE), (60, SECOND)];
    let scaled = parts
        .iter()
        .zip(limits)
        .map(|(part, (limit, unit))| Some(part.parse::<i64>().ok().filter(|it| *it < limit)? * unit));
    let offset = scaled.sum::<Option<i64>>().filter(|_| parts.len() <= limits.len())?;
    Some(if text.starts_with('-') { -offset } else { offset })
}

/// Formats microseconds as `+02`, `+05:30` or `+00:53:28`.
pub(super) fn format_offset(offset: i64) -> String {
    let (sign, seconds) = (if offset < 0 { '-' } else { '+' }, offset.abs() / SECOND);
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (hours, 0, 0) => format!("{sign}{hours:02}"),
        (hours, minutes, 0) => format!("{sign}{hours:02}:{minutes:02}"),
        (hours, minutes, seconds) => format!("{sign}{hours:02}:{minutes:02}:{seconds:02}"),
    }
}

/// Converts between instants and local times, both in microseconds. It caches the offset of the days around the last one.
pub(crate) struct ZoneConverter {
    pub zone: Zone,
    cached_range: Range<i64>,
    cached_offset: i64,
}

impl ZoneConverter {
    pub(crate) fn new(zone: Zone) -> Self {
        Self { zone, cached_range: 0..0, cached_offset: 0 }
    }

    pub(crate) fn get_offset(&mut self, instant: i64) -> i64 {
        if self.cached_range.contains(&instant) {
            return self.cached_offset;
        }
        // No zone returns to an offset within four days of leaving it.
        let (offset, range) =
            (self.zone.get_offset(instant), instant.saturating_sub(2 * DAY)..instant.saturating_add(2 * DAY));
        if [range.start, range.end].iter().all(|&end| self.zone.get_offset(end) == offset) {
            (self.cached_range, self.cached_offset) = (range, offset);
        }
        offset
    }

    pub(crate) fn convert_to_local(&mut self, instant: i64) -> i64 {
        instant.saturating_add(self.get_offset(instant))
    }

    /// A repeated local time has the offset from after the transition, and a skipped one that from before it.
    pub(crate) fn convert_to_instant(&mut self, local: i64) -> i64 {
        let offset_after = self.get_offset(local.saturating_add(DAY));
        let instant = local.saturating_sub(offset_after);
        match self.get_offset(instant) == offset_after {
            true => instant,
            false => local.saturating_sub(self.get_offset(local.saturating_sub(DAY))),
        }
    }

    /// As [`Self::convert_to_instant`], but a repeated local time is an error.
    pub(crate) fn convert_to_unique_instant(&mut self, local: i64) -> Result<i64> {
        let (instant, earlier) =
            (self.convert_to_instant(local), local.saturating_sub(self.get_offset(local.saturating_sub(DAY))));
        if earlier != instant && self.convert_to_local(earlier) == local {
            let (text, zone) = (time::utc(local).naive_utc(), self.zone);
            return exec_err!(
                "the local time {text} is in the repeated hour of {zone}, and has no offset to resolve it"
            );
        }
        Ok(instant)
    }
}
