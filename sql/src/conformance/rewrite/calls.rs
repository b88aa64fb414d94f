//! Resolves calls of scalar functions whose result depends on the class of an argument, or on the session's zone.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, ScalarUDF, case, cast, lit, when};
use weir_store::time_type;

use super::expressions::Scope;
use super::typed::{Scale, TypeClass, Typed, unify_types, unite_classes};
use crate::conformance::number::arithmetic::REQUIRE_NON_NEGATIVE_INDEX;
use crate::conformance::number::decimal::{NUMERIC_ROUND, NUMERIC_TRUNCATE, ROUND_SIGNIFICANT, SIGNIFICANT_DIGITS};
use crate::conformance::number::format::NumberPattern;
use crate::conformance::number::math::ROUND_FLOAT;
use crate::conformance::syntax::{CAST_TO_NUMERIC, EXPLICIT_CAST, NUMERIC_LITERAL, UNTYPED_LITERAL};
use crate::conformance::text::{REGEX_EXTRACTING_PATTERN, REGEX_PATTERN, REGEX_REPLACEMENT};
use crate::conformance::time::arithmetic::is_operator_function;
use crate::conformance::time::fields::get_field_scale;
use crate::conformance::time::{DURATION, LOCAL_TIMESTAMP, TIME_OF_DAY, get_common_timestamp_type, is_instant};

fn get_expressions(arguments: Vec<Typed>) -> Vec<Expr> {
    arguments.into_iter().map(|argument| argument.expression).collect()
}

fn get_scale_literal(argument: &Typed) -> Scale {
    match argument.expression.as_literal() {
        Some(ScalarValue::Int64(Some(places))) => u8::try_from(*places.max(&0)).map_or(Scale::Unknown, Scale::Fixed),
        _ => Scale::Unknown,
    }
}

impl Scope<'_> {
    pub(super) fn rewrite_call(&self, function: Arc<ScalarUDF>, mut arguments: Vec<Typed>) -> Result<Typed> {
        let (name, argument_count) = (function.name(), arguments.len());
        let first_class = arguments.first().map_or(TypeClass::Other, |argument| argument.class);
        let class = match (name, argument_count) {
            (EXPLICIT_CAST, 2) | (UNTYPED_LITERAL, 1) => return Ok(arguments.remove(0)),
            (CAST_TO_NUMERIC, 1) => return self.convert_to_numeric(arguments.remove(0)),
            (NUMERIC_LITERAL, 2) => {
                return Ok(Typed {
                    class: TypeClass::Numeric(get_scale_literal(&arguments[1])),
                    ..arguments.remove(0)
                });
            }
            (name, 2) if is_operator_function(name) => return self.rewrite_time_operation(name, arguments),
            ("round" | "trunc", 1 | 2) => return self.rewrite_rounding(function, arguments),
            ("abs", 1) => first_class,
            ("floor" | "ceil" | "sign", 1) if first_class.is_numeric() => TypeClass::Numeric(Scale::Fixed(0)),
            ("floor" | "ceil", 1) => TypeClass::Float,
            ("sqrt" | "exp" | "ln" | "log" | "log10" | "power" | "pow", 1 | 2) => {
                if !unite_classes(&arguments).is_numeric() && (name, argument_count) != ("log", 2) {
                    TypeClass::Float
                } else {
                    // This makes a result exact that has few digits, such as that of `log(10, 1000)`.
                    let rounded = [function.call(get_expressions(arguments)), lit(SIGNIFICANT_DIGITS)];
                    return self.call(ROUND_SIGNIFICANT, rounded, TypeClass::Numeric(Scale::Unknown));
                }
            }
            ("coalesce" | "nvl" | "make_array", _) => {
                arguments = unify_types(arguments);
                unite_classes(&arguments)
            }
            ("greatest" | "least" | "nullif", _) => {
                arguments = unify_types(arguments);
                if arguments.iter().all(|argument| matches!(argument.data_type, DataType::Interval(_))) {
                    return self.select_interval(name, arguments);
                }
                arguments = arguments.into_iter().map(|argument| argument.make_comparable().normalize_zero()).collect();
                unite_classes(&arguments)
            }
            ("factorial", 1) => TypeClass::Numeric(Scale::Fixed(0)),
            ("array_length", _) => {
                let length = self.infer(function.call(get_expressions(arguments)), TypeClass::Integer)?;
                return self.call("nullif", [length.expression, lit(0u64)], TypeClass::Integer);
            }
            ("array_to_string", 2 | 3) if matches!(&arguments[0].data_type, DataType::List(item) if !item.data_type().is_nested()) =>
            {
                arguments[0] = arguments[0].clone().cast_to(&DataType::new_list(DataType::Utf8, true));
                TypeClass::Other
            }
            ("array_element", 2) | ("array_slice", 3 | 4) => {
                for index in arguments.iter_mut().skip(1).take(2) {
                    *index = self.call(REQUIRE_NON_NEGATIVE_INDEX, [index.expression.clone()], TypeClass::Other)?;
                }
                first_class
            }
            ("to_hex", 1) if self.is_32_bits_wide(first_class) => {
                arguments[0].expression =
                    Expr::clone(&arguments[0].clone().cast_to(&DataType::Int64).expression) & lit(i64::from(u32::MAX));
                TypeClass::Other
            }
            ("concat" | "concat_ws", _) if !arguments.iter().any(|argument| argument.data_type.is_nested()) => {
                arguments =
                    arguments.into_iter().map(|argument| self.convert_for_concat(argument)).collect::<Result<_>>()?;
                TypeClass::Other
            }
            ("regexp_like" | "regexp_match" | "regexp_replace" | "regexp_count" | "regexp_instr", 2..) => {
                self.translate_regex_arguments(name, &mut arguments)?;
                TypeClass::Other
            }
            _ => return self.rewrite_time_call(function, arguments),
        };
        self.infer(function.call(get_expressions(arguments)), class)
    }

    /// `greatest`, `least` or `nullif` of intervals, which compares their lengths and keeps their fields.
    fn select_interval(&self, name: &str, intervals: Vec<Typed>) -> Result<Typed> {
        let mut intervals = intervals.into_iter().map(|interval| interval.expression);
        let first = intervals.next().unwrap_or_default();
        let select = |kept: Expr, other: Expr| {
            let [kept_length, other_length] = [&kept, &other].map(|interval| cast(interval.clone(), DURATION));
            match name {
                "nullif" => when(kept_length.eq(other_length).is_not_true(), kept).end(),
                "least" => when(other_length.lt(kept_length).or(kept.clone().is_null()), other).otherwise(kept),
                _ => when(other_length.gt(kept_length).or(kept.clone().is_null()), other).otherwise(kept),
            }
        };
        self.infer(intervals.try_fold(first, select)?, TypeClass::Other)
    }

    /// A `numeric` rounds half away from zero, and a float to even. PostgreSQL cannot round a float to decimal places.
    fn rewrite_rounding(&self, function: Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
        let (value, has_places, is_round) = (&arguments[0], arguments.len() == 2, function.name() == "round");
        let scale = arguments.get(1).map_or(Scale::Fixed(0), get_scale_literal);
        let is_numeric = value.class.is_numeric() || (has_places && !value.class.is_float());
        let class = if is_numeric { TypeClass::Numeric(scale) } else { TypeClass::Float };
        match (value.data_type.is_floating(), is_numeric) {
            (true, true) => {
                let arguments = get_expressions(arguments).into_iter().chain([lit(0i64)]).take(2);
                self.call(if is_round { NUMERIC_ROUND } else { NUMERIC_TRUNCATE }, arguments, class)
            }
            (true, false) if is_round && !has_places => self.call(ROUND_FLOAT, get_expressions(arguments), class),
            _ => self.infer(function.call(get_expressions(arguments)), class),
        }
    }

    /// `concat` prints a boolean as `t` or `f`.
    fn convert_for_concat(&self, argument: Typed) -> Result<Typed> {
        match argument.data_type {
            DataType::Boolean => {
                let text = case(argument.expression).when(lit(true), lit("t")).when(lit(false), lit("f")).end()?;
                self.infer(text, TypeClass::Other)
            }
            ref data_type if data_type.is_string() || data_type.is_binary() => Ok(argument),
            _ => self.rewrite_cast(argument, &DataType::Utf8),
        }
    }

    fn translate_regex_arguments(&self, name: &str, arguments: &mut [Typed]) -> Result<()> {
        let mut translations = vec![if name == "regexp_like" { REGEX_PATTERN } else { REGEX_EXTRACTING_PATTERN }];
        translations.extend((name == "regexp_replace").then_some(REGEX_REPLACEMENT));
        let options = arguments
            .iter()
            .skip(1 + translations.len())
            .filter(|argument| argument.data_type.is_string() || name == "regexp_replace");
        if !options
            .into_iter()
            .all(|flags| flags.get_string_literal().is_some_and(|it| it.chars().all(|flag| "gi".contains(flag))))
        {
            return plan_err!("{name} supports only the literal flags 'g' and 'i'");
        }
        for (argument, translation) in arguments.iter_mut().skip(1).zip(translations) {
            *argument = self.call(translation, [argument.expression.clone()], TypeClass::Other)?;
        }
        Ok(())
    }

    fn rewrite_time_call(&self, function: Arc<ScalarUDF>, mut arguments: Vec<Typed>) -> Result<Typed> {
        let (name, zone) = (function.name(), self.context.semantics.zone);
        let cast_argument = |arguments: &mut Vec<Typed>, index: usize, target: &DataType| {
            arguments[index] = arguments[index].clone().cast_to(target);
        };
        let is_first = |arguments: &[Typed], test: fn(&DataType) -> bool| test(&arguments[0].data_type);
        let mut class = TypeClass::Other;
        match (name, arguments.len()) {
            ("now", 0) => return Ok(self.infer(function.call(Vec::new()), class)?.cast_to(&time_type())),
            ("current_date", 0) => return Ok(self.call("now", [], class)?.cast_to(&DataType::Date32)),
            ("current_time", 0) => return Ok(self.call("now", [], class)?.cast_to(&TIME_OF_DAY)),
            ("extract" | "date_part" | "datepart", 2) => {
                let field = arguments[0].get_string_literal().unwrap_or_default().to_lowercase();
                class = if name == "extract" {
                    TypeClass::Numeric(Scale::Fixed(if arguments[1].data_type == DataType::Date32 {
                        0
                    } else {
                        get_field_scale(&field)?
                    }))
                } else {
                    TypeClass::Float
                };
                if field != "epoch" {
                    arguments[1] = self.require_day_split(arguments[1].clone())?;
                }
            }
            ("date_trunc" | "datetrunc", 2) => arguments[1] = self.require_day_split(arguments[1].clone())?,
            ("to_char", 2) if arguments[0].class.is_float() => {
                // PostgreSQL rounds a float by its binary value, and the function takes its argument for a `numeric`.
                let Some(pattern) = arguments[1].get_string_literal() else {
                    return plan_err!("the pattern of to_char for a float must be a string literal");
                };
                let places = lit(NumberPattern::parse(pattern)?.get_scale());
                arguments[0] = self.call(ROUND_FLOAT, [arguments[0].expression.clone(), places], class)?;
            }
            ("to_char", 2) => arguments[0] = self.require_day_split(arguments[0].clone())?,
            ("date_bin", 2 | 3) => {
                let common_type = get_common_timestamp_type(arguments[1..].iter().map(|argument| &argument.data_type));
                let common_type = common_type.filter(|it| *it != DataType::Date32).unwrap_or_else(time_type);
                if !matches!(arguments[1].data_type, DataType::Time32(_) | DataType::Time64(_)) {
                    (1..arguments.len()).for_each(|index| cast_argument(&mut arguments, index, &common_type));
                }
            }
            // DataFusion's own functions follow. They would take a local time for UTC.
            ("from_unixtime", 1) => return self.call("to_timestamp", get_expressions(arguments), class),
            ("to_time", 1) if is_first(&arguments, is_instant) => return Ok(arguments.remove(0).cast_to(&TIME_OF_DAY)),
            ("to_local_time", 1) if arguments[0].data_type == time_type() => {
                return Ok(arguments.remove(0).cast_to(&LOCAL_TIMESTAMP));
            }
            (
                "to_unixtime"
                | "to_timestamp_seconds"
                | "to_timestamp_millis"
                | "to_timestamp_micros"
                | "to_timestamp_nanos",
                count @ 1..,
            ) => {
                let has_offset = |format: &Typed| {
                    format
                        .get_string_literal()
                        .is_some_and(|it| ["%z", "%:z", "%#z", "%+", "%s"].iter().any(|field| it.contains(field)))
                };
                if count > 1 && !zone.is_utc() && !arguments[1..].iter().all(has_offset) {
                    return plan_err!(
                        "{name} reads a time without an offset as UTC, and the zone is {zone}; use to_timestamp(text, 'YYYY-MM-DD HH24:MI:SS')"
                    );
                }
                if count == 1 && is_first(&arguments, |it| !it.is_numeric() && !is_instant(it)) {
                    cast_argument(&mut arguments, 0, &time_type());
                }
            }
            _ => {}
        }
        self.infer(function.call(get_expressions(arguments)), class)
    }
}
