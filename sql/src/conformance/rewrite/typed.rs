//! An expression with its Arrow type, and the part of its PostgreSQL type that the Arrow type does not show.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr, lit};

use crate::conformance::time::{
    DURATION, INTERVAL, TIME_OF_DAY, get_common_timestamp_type, is_interval, is_time_of_day,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TypeClass {
    /// `integer` or `smallint`. DataFusion makes integer literals 64 bits wide.
    Integer,
    Bigint,
    /// Its Arrow type may be an integer, a decimal or `Float64`.
    Numeric(Scale),
    /// Its Arrow type may also be an integer, as that of `date_part('hour', …)` is.
    Float,
    /// A stored column, which has no NaN or infinity.
    FiniteFloat,
    /// A duration that is not a plain difference of timestamps. PostgreSQL may split it into days and hours differently.
    ComputedDuration,
    Other,
}

/// The decimal places with which PostgreSQL prints a `numeric`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scale {
    Fixed(u8),
    Shortest,
    Unknown,
}

impl TypeClass {
    pub(super) fn from_arrow(data_type: &DataType) -> Self {
        match data_type {
            DataType::Int64 | DataType::UInt64 => Self::Bigint,
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
                Self::Numeric(Scale::Fixed((*scale).max(0) as u8))
            }
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_floating() => Self::Float,
            _ => Self::Other,
        }
    }

    pub(super) fn from_literal(value: &ScalarValue) -> Self {
        match value {
            ScalarValue::Int64(Some(value)) if i32::try_from(*value).is_ok() => Self::Integer,
            ScalarValue::Float64(Some(value)) => Self::Numeric(count_decimal_places(&value.to_string())),
            _ => Self::from_arrow(&value.data_type()),
        }
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::FiniteFloat)
    }

    pub(super) fn is_numeric(self) -> bool {
        matches!(self, Self::Numeric(_))
    }

    /// Returns the scale of an integer or a `numeric`.
    pub(super) fn get_scale(self) -> Scale {
        if let Self::Numeric(scale) = self { scale } else { Scale::Fixed(0) }
    }

    /// Returns the class of a value that is one of `self` and `other`, as the result of `CASE` or `UNION` is.
    pub(super) fn unite(self, other: Self) -> Self {
        match (self, other) {
            (Self::Other, class) | (class, Self::Other) => {
                if class.is_float() {
                    Self::Float
                } else {
                    class
                }
            }
            _ if self == other => self,
            _ if self.is_float() || other.is_float() => Self::Float,
            _ if self.is_numeric() || other.is_numeric() => {
                Self::Numeric(if self.get_scale() == other.get_scale() { self.get_scale() } else { Scale::Unknown })
            }
            _ => Self::Bigint,
        }
    }

    /// Returns `self`, unless no value of `data_type` has this class. A list has the class of its items.
    pub(super) fn restrict_to(self, data_type: &DataType) -> Self {
        if let DataType::List(item) = data_type {
            return self.restrict_to(item.data_type());
        }
        let is_possible = match self {
            Self::Integer | Self::Bigint => data_type.is_integer(),
            Self::ComputedDuration => matches!(data_type, DataType::Duration(_)),
            Self::Other => false,
            _ => data_type.is_numeric(),
        };
        if is_possible { self } else { Self::from_arrow(data_type) }
    }
}

pub(super) fn count_decimal_places(number: &str) -> Scale {
    let fraction = number.trim().split_once('.').map_or("", |(_, fraction)| fraction);
    u8::try_from(fraction.len()).ok().filter(|_| !number.contains(['e', 'E'])).map_or(Scale::Unknown, Scale::Fixed)
}

#[derive(Clone)]
pub(super) struct Typed {
    pub expression: Expr,
    pub data_type: DataType,
    pub class: TypeClass,
}

impl Typed {
    /// Keeps the class. `replace_casts` later gives the cast PostgreSQL's behaviour.
    pub(super) fn cast_to(self, target: &DataType) -> Self {
        if self.data_type == *target {
            return self;
        }
        let class = if *target == DURATION { TypeClass::ComputedDuration } else { self.class };
        Self {
            expression: Expr::Cast(Cast::new(self.expression.into(), target.clone())),
            data_type: target.clone(),
            class,
        }
    }

    pub(super) fn get_string_literal(&self) -> Option<&str> {
        self.expression.as_literal()?.try_as_str()?
    }

    /// Makes -0 equal to 0 in a hash or a sort key, both of which Arrow computes from the bits.
    pub(super) fn normalize_zero(self) -> Self {
        match ScalarValue::new_zero(&self.data_type) {
            Ok(zero) if self.data_type.is_floating() && self.class.is_float() => {
                Self { expression: self.expression + lit(zero), ..self }
            }
            _ => self,
        }
    }

    /// Makes an interval sort and compare by its length. Arrow compares months, days and time in turn.
    pub(super) fn make_comparable(self) -> Self {
        if matches!(self.data_type, DataType::Interval(_)) { self.cast_to(&DURATION) } else { self }
    }
}

/// Casts `operands` to their common type, where DataFusion would choose another than PostgreSQL.
pub(super) fn unify_types(operands: Vec<Typed>) -> Vec<Typed> {
    let types = || operands.iter().map(|operand| &operand.data_type).filter(|data_type| !data_type.is_null());
    let is_number = |operand: &Typed| {
        operand.data_type.is_numeric()
            || operand.data_type.is_null()
            || operand.get_string_literal().is_some_and(|it| it.parse::<f64>().is_ok())
    };
    let common_type = if types().all(|it| it.is_string() || get_common_timestamp_type([it]).is_some()) {
        get_common_timestamp_type(types())
    } else if types().all(|it| it.is_string() || is_interval(it)) {
        (types().any(DataType::is_string) && types().any(is_interval)).then_some(INTERVAL)
    } else if types().all(|it| it.is_string() || is_time_of_day(it)) {
        Some(TIME_OF_DAY)
    } else if !operands.iter().all(is_number) {
        None
    } else if types().any(DataType::is_floating) {
        Some(if types().all(|it| *it == DataType::Float32 || it.is_string()) {
            DataType::Float32
        } else {
            DataType::Float64
        })
    } else {
        let has_integer_texts =
            operands.iter().filter_map(Typed::get_string_literal).all(|it| it.parse::<i64>().is_ok());
        (types().any(DataType::is_string) && has_integer_texts && !types().any(DataType::is_decimal))
            .then_some(DataType::Int64)
    };
    match common_type {
        Some(common_type) => operands.into_iter().map(|operand| operand.cast_to(&common_type)).collect(),
        None => operands,
    }
}

/// As [`unify_types`], for operands that are compared with each other.
pub(super) fn unify_for_comparison(operands: Vec<Typed>) -> Vec<Typed> {
    unify_types(operands).into_iter().map(Typed::make_comparable).collect()
}

pub(super) fn unite_classes<'a>(operands: impl IntoIterator<Item = &'a Typed>) -> TypeClass {
    operands.into_iter().map(|operand| operand.class).reduce(TypeClass::unite).unwrap_or(TypeClass::Other)
}
