//! Spellings of NaN and infinity.

/// The value of `text` if it names NaN or an infinity, in any letter case. A spreadsheet's error value is NaN.
pub(crate) fn parse_non_finite(text: &str) -> Option<f64> {
    // Every number with a decimal comma comes here, and returns without an allocation.
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic()) {
        return None;
    }
    let magnitude = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    // Microsoft's C runtime pads to the requested precision, as in `1.#INF00` and `-1.#IND00e+000`.
    let microsoft_name = magnitude.strip_prefix("1.#").or_else(|| magnitude.strip_prefix("1,#"));
    let name = match microsoft_name {
        Some(name) => name.trim_suffix("e+000").trim_end_matches('0'),
        // C99 allows a payload, as in `nan(ind)`, and YAML has a leading dot.
        None => magnitude.strip_suffix(')').and_then(|call| call.split('(').next()).unwrap_or(&magnitude),
    };
    match name.trim_prefix('.') {
        "inf" | "infinity" | "\u{221e}" => Some(sign * f64::INFINITY),
        "nan" | "qnan" | "snan" | "nanq" | "nans" => Some(f64::NAN),
        // At a low precision, that runtime rounds the letters as if they were digits.
        "ind" | "io" | "j" | "qo" | "r" if microsoft_name.is_some() => Some(f64::NAN),
        _ => is_spreadsheet_error(text).then_some(f64::NAN),
    }
}

/// Matches `#DIV/0!`, `#NUM!`, `#NAME?` and their translations, such as `#ZAHL!`.
fn is_spreadsheet_error(text: &str) -> bool {
    let name = text.strip_prefix('#').and_then(|name| name.strip_suffix(['!', '?']));
    name.is_some_and(|name| !name.is_empty() && name.chars().all(|it| it.is_uppercase() || "/0¡¿".contains(it)))
}

#[cfg(test)]
mod tests {
    use crate::{is_non_finite, parse_number};

    #[test]
    fn spellings_of_nan_and_infinity_are_non_finite() {
        let spellings = "nan NaN NAN -nan +NaN nan(ind) -nan(0x8000) NaNQ sNaN .nan inf -Inf +INF Infinity -infinity \
            .inf 1e999 -1E+999 1,5e999 1.#INF -1.#INF00 1,#INF 1.#QNAN 1.#QNAN0 -1.#IND 1.#IND00e+000 1.#J ∞ -∞ −∞ \
            #DIV/0! #NUM! #NAME? #ZAHL! #¡DIV/0!";
        for text in spellings.split(' ') {
            assert!(is_non_finite(text.as_bytes()), "{text}");
        }
        assert_eq!(parse_number("−∞".as_bytes(), false), Ok(f64::NEG_INFINITY));
        for text in ["", "1", "1e308", "nano", "info", "ind", "1.#", "#1", "#!", "#hello!", "in f", "--inf"] {
            assert!(!is_non_finite(text.as_bytes()), "{text}");
        }
    }
}
