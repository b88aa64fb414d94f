//! Decimal points, decimal commas and thousands marks.

use crate::non_finite::parse_non_finite;

const NOT_A_NUMBER: &str = "is not a number";

/// Reads a number with a decimal point or, where that cannot be a thousands mark, a decimal
/// comma. `decimal_comma` says that the file's commas are known to be decimal. The result may be NaN or infinite.
#[inline]
pub fn parse_number(text: &[u8], decimal_comma: bool) -> Result<f64, &'static str> {
    match fast_float2::parse::<f64, _>(text) {
        Ok(value) if value.is_nan() => Ok(f64::NAN),
        Ok(value) => Ok(value),
        Err(_) => with_marks(text, decimal_comma),
    }
}

/// Whether `text` spells NaN, an infinity, or a number beyond the range of `f64`.
pub fn is_non_finite(text: &[u8]) -> bool {
    parse_number(text, true).is_ok_and(|value| !value.is_finite())
}

#[cold]
fn with_marks(text: &[u8], decimal_comma: bool) -> Result<f64, &'static str> {
    let text = std::str::from_utf8(text).map_err(|_| NOT_A_NUMBER)?.replace('\u{2212}', "-");
    if let Some(value) = parse_non_finite(&text) {
        return Ok(value);
    }
    let last_mark = text.rfind(['.', ',']).map(|at| (&text[..at], &text[at..=at], &text[at + 1..]));
    let (whole, fraction) = match last_mark {
        Some((whole, mark, fraction)) if !whole.contains(mark) => {
            if mark == "," && !decimal_comma && !whole.contains('.') && ungrouped(&text).is_some() {
                return Err("has a comma that may mark decimals or thousands; write it with a decimal point");
            }
            (whole, fraction)
        }
        _ => (text.as_str(), ""),
    };
    let plain = format!("{}.{fraction}", ungrouped(whole).unwrap_or_else(|| whole.into()));
    fast_float2::parse(plain).map_err(|_| NOT_A_NUMBER)
}

/// The digits of `1,234,567` or the like, if they are grouped in threes.
fn ungrouped(text: &str) -> Option<String> {
    let mut groups = text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']);
    let first = groups.next()?;
    let leading = first.trim_start_matches(['-', '+']);
    let rest: Vec<&str> = groups.collect();
    let in_threes = rest.iter().all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    (in_threes && (1..=3).contains(&leading.len()) && !leading.starts_with('0'))
        .then(|| first.to_string() + &rest.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks() {
        for (text, value) in [
            ("1,5", 1.5),
            ("0,123", 0.123),
            ("-97,77679", -97.77679),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("1,234,567", 1234567.0),
            ("1 234", 1234.0),
            ("1,5e3", 1500.0),
        ] {
            assert_eq!(parse_number(text.as_bytes(), false), Ok(value), "{text}");
        }
        assert!(parse_number(b"30,198", false).unwrap_err().contains("decimals or thousands"));
        assert_eq!(parse_number(b"30,198", true), Ok(30.198));
        for text in ["", "1,2,3", "1.2.3", "12 km", ",", "1 2"] {
            assert_eq!(parse_number(text.as_bytes(), true), Err(NOT_A_NUMBER), "{text}");
        }
    }
}
