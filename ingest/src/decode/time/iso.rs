//! Times that start with a four-digit year.

use chrono::NaiveDate;
use chrono_tz::Tz;
use weir_store::time::{DAY, HOUR, MINUTE, SECOND};

use super::Timestamp;
use super::cursor::{Cursor, scale_fraction};

/// ISO 8601 and its loose relatives: `/` or `.` in the date, no padding, no seconds, no time.
pub(super) fn parse_iso(text: &[u8], zone: Tz) -> Option<Timestamp> {
    let mut rest = Cursor(text);
    let year = rest.number(4).filter(|_| text.len() - rest.0.len() == 4)?;
    let compact = text.get(8) == Some(&b'T') && rest.0.first()?.is_ascii_digit();
    let next = |rest: &mut Cursor, marks: &[u8]| (compact || rest.skip(marks)).then(|| rest.number(2))?;
    let date = NaiveDate::from_ymd_opt(year as i32, next(&mut rest, b"-/.")? as u32, next(&mut rest, b"-/.")? as u32)?;
    let (mut clock, mut nanos) = (0, None);
    let has_clock = rest.skip(b"Tt ");
    if has_clock {
        let mut hour = rest.number(2).filter(|hour| *hour <= 24)?;
        let minute = next(&mut rest, b":").filter(|minute| *minute < 60)?;
        let second = next(&mut rest, b":").unwrap_or(0);
        let fraction = if rest.skip(b".,") { rest.run() } else { &[] };
        nanos = (fraction.len() > 6).then(|| scale_fraction(&fraction[6..], 3) as u16);
        rest.skip(b" ");
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', after @ ..] = rest.0 {
            hour =
                (1..=12).contains(&hour).then_some(hour % 12)? + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            rest.0 = after.trim_ascii_start();
        }
        clock = hour * HOUR + minute * MINUTE + second * SECOND + scale_fraction(fraction, 6);
        (second <= 60 && (hour < 24 || clock == DAY)).then_some(())?;
    }
    let wall = i64::from(date.to_epoch_days()) * DAY + clock;
    let timestamp = match rest.0 {
        [] if !has_clock => Timestamp::from_date(date, zone),
        [] => Timestamp::from_wall_clock(wall, zone),
        b"Z" | b"z" | b"UTC" | b"GMT" => Timestamp::from_micros(wall),
        [sign @ (b'+' | b'-'), offset @ ..] => {
            let mut rest = Cursor(offset);
            let hours = rest.number(2).filter(|hours| *hours < 24)?;
            rest.skip(b":");
            let offset = hours * HOUR + rest.number(2).unwrap_or(0) * MINUTE;
            Timestamp::from_micros(rest.0.is_empty().then_some(if *sign == b'+' {
                wall - offset
            } else {
                wall + offset
            })?)
        }
        _ => return None,
    };
    Some(Timestamp { nanos, ..timestamp })
}
