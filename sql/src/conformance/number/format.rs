//! Numbers as text: PostgreSQL's output of floats, and the number patterns of `to_char`.

use std::fmt::{Display, LowerExp};

use datafusion::common::{Result, exec_err};

use super::decimal::{SIGNIFICANT_DIGITS, format_numeric, round_places};

pub(crate) fn format_float(value: f64) -> String {
    format_shortest(value, 15)
}

/// Uses an exponent if that is below -4, or at least `exponent_limit`.
pub(crate) fn format_shortest(value: impl Display + LowerExp, exponent_limit: i32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if (-4..exponent_limit).contains(&exponent) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
    }
}

/// An optional `FM`, digits `9` and `0` with group separators and a decimal point, and an optional `%`.
pub(crate) struct NumberPattern {
    suppresses_padding: bool,
    whole: String,
    /// `None` without a decimal point.
    fraction: Option<String>,
    suffix: &'static str,
}

impl NumberPattern {
    pub(crate) fn parse(pattern: &str) -> Result<Self> {
        let body = pattern.strip_prefix("FM").or_else(|| pattern.strip_prefix("fm"));
        let (suppresses_padding, body) = (body.is_some(), body.unwrap_or(pattern));
        let (body, suffix) = body.strip_suffix('%').map_or((body, ""), |body| (body, "%"));
        let body = body.replace('D', ".").replace('G', ",");
        let (whole, fraction) =
            body.split_once('.').map_or((&*body, None), |(whole, fraction)| (whole, Some(fraction)));
        let is_valid_fraction = |digits: &str| !digits.is_empty() && digits.chars().all(|it| "09".contains(it));
        if !whole.starts_with(['0', '9'])
            || !whole.chars().all(|it| "09,".contains(it))
            || !fraction.is_none_or(is_valid_fraction)
        {
            return exec_err!("the number pattern {pattern:?} is not supported; write one such as 'FM9,990.00'");
        }
        Ok(Self { suppresses_padding, whole: whole.into(), fraction: fraction.map(Into::into), suffix })
    }

    pub(crate) fn get_scale(&self) -> i64 {
        self.fraction.as_ref().map_or(0, |digits| digits.len() as i64)
    }

    /// Rounds `value` as a `numeric`. It fails where PostgreSQL prints `#` for a value that does not fit.
    pub(crate) fn format(&self, value: f64) -> Result<String> {
        let rounded = round_places(value, self.get_scale(), true);
        let text = format_numeric(rounded.abs(), Some(self.get_scale()))?;
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let whole = if whole == "0" && self.fraction.is_some() { "" } else { whole };
        let position_count = self.whole.chars().filter(|it| *it != ',').count();
        if !value.is_finite()
            || whole.len() > position_count
            || whole.len() + fraction.len() > SIGNIFICANT_DIGITS as usize
        {
            return exec_err!("the value {value} does not fit the number pattern");
        }
        // Each position from the first `0` of the pattern is printed.
        let padded_count = self.whole.trim_start_matches(['9', ',']).chars().filter(|it| *it != ',').count();
        let (mut digits, mut reversed) = (format!("{whole:0>padded_count$}"), String::new());
        for position in self.whole.chars().rev() {
            reversed.extend(if position == ',' { (!digits.is_empty()).then_some(',') } else { digits.pop() });
        }
        let whole: String = reversed
            .chars()
            .chain((rounded < 0.0 || (value == 0.0 && value.is_sign_negative())).then_some('-'))
            .rev()
            .collect();
        let fraction = match &self.fraction {
            Some(pattern) if self.suppresses_padding => {
                let required_length = pattern.trim_end_matches('9').len();
                format!(".{:0<required_length$}", fraction.trim_end_matches('0'))
            }
            Some(_) => format!(".{fraction}"),
            None => String::new(),
        };
        Ok(match (self.suppresses_padding, whole.as_str(), fraction.as_str()) {
            (true, "", ".") => format!("0.{}", self.suffix),
            (true, ..) => format!("{whole}{fraction}{}", self.suffix),
            (false, ..) => format!("{whole:>width$}{fraction}{}", self.suffix, width = self.whole.len() + 1),
        })
    }
}
