//! Whole numbers and truth values as people write them.

use weir_text::{is_non_finite, parse_number};

/// Plain digits, up to 19 of them.
#[inline]
pub(super) fn digits(text: &[u8]) -> Option<i64> {
    let (value, used) = <u64 as atoi::FromRadix10>::from_radix_10(text.get(..text.len().min(19))?);
    (used == text.len() && used > 0).then_some(value)?.try_into().ok()
}

pub(super) fn parse_integer(text: &[u8], decimal_comma: bool) -> Result<i64, &'static str> {
    if let Some(value) = digits(text).or_else(|| std::str::from_utf8(text).ok()?.parse().ok()) {
        return Ok(value);
    }
    // `3.0` is how a spreadsheet or pandas writes a whole number.
    let value = parse_number(text, decimal_comma)?;
    (value.fract() == 0.0 && value.abs() < 9e15).then_some(value as i64).ok_or("is not a whole number within 64 bits")
}

pub(super) fn parse_boolean(text: &[u8]) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_slice() {
        b"true" | b"t" | b"yes" | b"1" | b"1.0" => Ok(true),
        b"false" | b"f" | b"no" | b"0" | b"0.0" => Ok(false),
        _ => Err("is not true or false"),
    }
}

/// Whether this stands for a missing number, time or truth value. NaN and infinity do.
pub fn is_null(text: &[u8]) -> bool {
    const MARKERS: [&str; 7] = ["", "null", "na", "n/a", "#n/a", "none", "\\n"];
    MARKERS.iter().any(|marker| text.eq_ignore_ascii_case(marker.as_bytes())) || is_non_finite(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_exact_or_refused() {
        assert_eq!(parse_integer(b"-9223372036854775808", false), Ok(i64::MIN));
        assert_eq!(parse_integer(b"3.0", false), Ok(3));
        assert!(parse_integer(b"3.5", false).is_err());
        assert!(parse_integer(b"9223372036854775808", false).is_err());
    }
}
