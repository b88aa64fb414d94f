//! `numeric` values, each held as the `f64` that is nearest to it.

use arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use arrow::datatypes::{Decimal256Type, Float64Type, Int64Type, i256};
use datafusion::common::{Result, exec_err};

use crate::udf::Function;

/// Rounds a float to the number of significant digits in its second argument.
pub(crate) const ROUND_SIGNIFICANT: &str = "round_significant";
/// Rounds to the decimal places in its second argument, half away from zero.
pub(crate) const NUMERIC_ROUND: &str = "numeric_round";
pub(crate) const NUMERIC_TRUNCATE: &str = "numeric_truncate";
/// Formats with the decimal places in its second argument, or with as few as the value needs.
pub(crate) const NUMERIC_TEXT: &str = "numeric_text";
/// Converts to [`EXACT_SUM_TYPE`].
pub(crate) const NUMERIC_TO_EXACT: &str = "numeric_to_exact";
/// The type in which `numeric` values are summed and averaged.
pub(crate) const EXACT_SUM_TYPE: DataType = DataType::Decimal256(62, EXACT_SUM_SCALE);
const EXACT_SUM_SCALE: i8 = 36;
/// The significant digits that an `f64` preserves for every decimal.
pub(crate) const SIGNIFICANT_DIGITS: i64 = 15;

const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
/// Below this, different mantissas of one scale have different nearest floats.
const MAX_MANTISSA: f64 = (1u64 << 52) as f64;

pub(super) fn create_functions() -> [Function; 5] {
    let create_rounding = |name, round: fn(f64, i64) -> f64| {
        Function::with_types(name, (&[Float64, Int64], 0), Float64, move |call| {
            call.map_to_primitive::<Float64Type>(|row| Ok(round(row.get::<Float64Type>(0), row.get::<Int64Type>(1))))
        })
    };
    [
        Function::with_types(NUMERIC_TO_EXACT, (&[Float64], 0), EXACT_SUM_TYPE, |call| {
            call.map_to_primitive::<Decimal256Type>(|row| convert_to_exact(row.get::<Float64Type>(0)))
        }),
        create_rounding(ROUND_SIGNIFICANT, round_significant),
        create_rounding(NUMERIC_ROUND, |value, places| round_places(value, places, true)),
        create_rounding(NUMERIC_TRUNCATE, |value, places| round_places(value, places, false)),
        Function::with_types(NUMERIC_TEXT, (&[Float64, Int64], 1), Utf8, |call| {
            call.map_to_text(|row| {
                format_numeric(row.get::<Float64Type>(0), row.has_argument(1).then(|| row.get::<Int64Type>(1)))
            })
        }),
    ]
}

/// `mantissa / 10^scale`.
#[derive(Clone, Copy)]
struct Decimal {
    mantissa: i128,
    scale: u32,
}

impl Decimal {
    /// Returns the decimal with the fewest places whose nearest float is `value`, if it is short enough to be unique.
    fn from_float(value: f64) -> Option<Self> {
        (0..).zip(POWERS_OF_TEN).take_while(|(_, power)| value.abs() * power < MAX_MANTISSA).find_map(
            |(scale, power)| {
                let mantissa = (value * power + 0.5f64.copysign(value)) as i64;
                (mantissa as f64 / power == value).then_some(Self { mantissa: mantissa.into(), scale })
            },
        )
    }

    fn convert_to_float(self) -> f64 {
        match (i64::try_from(self.mantissa), POWERS_OF_TEN.get(self.scale as usize)) {
            (Ok(mantissa), Some(power)) if mantissa.unsigned_abs() < 1 << 53 => mantissa as f64 / power,
            _ => format!("{}e-{}", self.mantissa, self.scale).parse().unwrap_or(f64::NAN),
        }
    }

    fn get_mantissa_at(self, scale: u32) -> i128 {
        self.mantissa * 10i128.pow(scale - self.scale)
    }
}

/// Returns `None` for a division by zero, and for an operand with too many digits.
pub(super) fn apply_operator(operator: u8, left: f64, right: f64) -> Option<f64> {
    let (left, right) = (Decimal::from_float(left)?, Decimal::from_float(right)?);
    let scale = left.scale.max(right.scale);
    let (a, b) = (left.get_mantissa_at(scale), right.get_mantissa_at(scale));
    let exact = match operator {
        b'+' => Decimal { mantissa: a + b, scale },
        b'-' => Decimal { mantissa: a - b, scale },
        b'*' => Decimal { mantissa: left.mantissa * right.mantissa, scale: left.scale + right.scale },
        // Adding zero turns -0 into 0.
        b'/' => return (b != 0).then(|| a as f64 / b as f64 + 0.0),
        _ => Decimal { mantissa: a.checked_rem(b)?, scale },
    };
    Some(exact.convert_to_float())
}

pub(super) fn round_significant(value: f64, digit_count: i64) -> f64 {
    let is_short = |decimal: Decimal| decimal.mantissa.unsigned_abs() < 10u128.pow(digit_count.clamp(1, 17) as u32);
    if !value.is_finite() || Decimal::from_float(value).is_some_and(is_short) {
        return value + 0.0;
    }
    format!("{value:.*e}", digit_count.clamp(1, 17) as usize - 1).parse().unwrap_or(value)
}

/// Returns the mantissa and scale of the shortest decimal representation of `value`, if that is finite.
fn split_digits(value: f64) -> Option<(i128, i64)> {
    if let Some(decimal) = Decimal::from_float(value) {
        return Some((decimal.mantissa, decimal.scale.into()));
    }
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e')?;
    let fraction_length = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);
    Some((digits.replace('.', "").parse().ok()?, fraction_length - exponent.parse::<i64>().ok()?))
}

/// Returns the mantissa of `value` in [`EXACT_SUM_TYPE`].
fn convert_to_exact(value: f64) -> Result<i256> {
    let convert = || {
        let (mantissa, scale) = split_digits(value).filter(|_| value.abs() < 1e26)?;
        match u32::try_from(i64::from(EXACT_SUM_SCALE) - scale) {
            Ok(shift @ ..=38) => i256::from_i128(mantissa).checked_mul(i256::from_i128(10i128.pow(shift))),
            Ok(shift) => i256::from_i128(mantissa).checked_mul(i256::from_i128(10).checked_pow(shift)?),
            Err(_) => Some(i256::from_i128(mantissa / 10i128.pow((scale - i64::from(EXACT_SUM_SCALE)).min(38) as u32))),
        }
    };
    convert()
        .map_or_else(|| exec_err!("the numeric {value} is out of range for a sum; cast it to double precision"), Ok)
}

/// Rounds the shortest decimal representation of `value` half away from zero, or else truncates it.
pub(super) fn round_places(value: f64, places: i64, rounds_half_away: bool) -> f64 {
    let round = || {
        let (mantissa, scale) = split_digits(value)?;
        let divisor = 10i128.pow(Some(scale.saturating_sub(places)).filter(|excess| *excess > 0)?.min(30) as u32);
        let mantissa = (mantissa + if rounds_half_away { mantissa.signum() * divisor / 2 } else { 0 }) / divisor;
        match u32::try_from(places) {
            Ok(scale) => Some(Decimal { mantissa, scale }.convert_to_float()),
            Err(_) => format!("{mantissa}e{}", places.unsigned_abs().min(400)).parse().ok(),
        }
    };
    round().unwrap_or(value) + 0.0
}

/// Pads the shortest representation of `value` with zeros to `scale` decimal places.
pub(super) fn format_numeric(value: f64, scale: Option<i64>) -> Result<String> {
    if !value.is_finite() {
        return Ok(super::format::format_float(value));
    }
    let text = (value + 0.0).to_string();
    if text.replace(['-', '.'], "").trim_matches('0').len() > SIGNIFICANT_DIGITS as usize
        && Decimal::from_float(value).is_none()
    {
        return exec_err!(
            "the numeric {text} has more than {SIGNIFICANT_DIGITS} significant digits; round it before the cast to text"
        );
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    Ok(match scale {
        Some(scale @ 1..=1000) => format!("{whole}.{fraction:0<width$}", width = scale as usize),
        _ => text,
    })
}
