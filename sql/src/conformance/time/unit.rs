//! The units of intervals, `extract` and `date_trunc`.

use datafusion::common::{Result, exec_err};
use weir_store::time::{HOUR, MINUTE, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
}

impl Unit {
    pub(super) fn parse(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().as_str() {
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Self::Microsecond,
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Self::Millisecond,
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Second,
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Minute,
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Hour,
            "d" | "day" | "days" => Self::Day,
            "w" | "week" | "weeks" => Self::Week,
            "mon" | "mons" | "month" | "months" => Self::Month,
            "qtr" | "quarter" => Self::Quarter,
            "y" | "yr" | "yrs" | "year" | "years" => Self::Year,
            "decade" | "decades" => Self::Decade,
            "century" | "centuries" => Self::Century,
            "millennium" | "millennia" => Self::Millennium,
            _ => return exec_err!("unknown time unit {text:?}; use one such as 'minute', 'hour', 'day' or 'month'"),
        })
    }

    /// Returns the length of a unit that is shorter than a day.
    pub(super) fn get_microseconds(self) -> Option<i64> {
        [1, 1000, SECOND, MINUTE, HOUR].get(self as usize).copied()
    }

    /// Returns the length of a month or a longer unit.
    pub(super) fn get_months(self) -> Option<i32> {
        [1, 3, 12, 120, 1200, 12_000].get((self as usize).checked_sub(Self::Month as usize)?).copied()
    }
}
