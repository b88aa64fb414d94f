//! Resolves the binary operators and negation.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::expressions::Scope;
use super::nulls::has_mergeable_lists;
use super::typed::{Scale, TypeClass, Typed, unify_for_comparison, unify_types};
use crate::conformance::Mode;
use crate::conformance::number::arithmetic::{ARITHMETIC, NUMERIC_ARITHMETIC};
use crate::conformance::syntax::EXPLICIT_CAST;
use crate::conformance::text::REGEX_PATTERN;
use crate::conformance::time::arithmetic::get_function_name;

impl Scope<'_> {
    pub(super) fn rewrite_binary(&self, operator: Operator, operands: Vec<Typed>) -> Result<Typed> {
        use Operator::*;
        let operands = match operator {
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                if operands
                    .iter()
                    .all(|operand| matches!(&operand.expression, Expr::ScalarFunction(call) if call.name() == "struct"))
                    && !matches!(operator, IsDistinctFrom | IsNotDistinctFrom)
                {
                    return self.compare_rows(operator, operands);
                }
                unify_for_comparison(operands)
            }
            StringConcat => operands.into_iter().map(|operand| self.convert_to_text(operand)).collect::<Result<_>>()?,
            Plus | Minus | Multiply | Divide | Modulo
                if operands.iter().any(|it| it.get_string_literal().is_some())
                    && !operands.iter().any(|it| it.data_type.is_temporal()) =>
            {
                unify_types(operands)
            }
            _ => operands,
        };
        let Ok([left, mut right]) = <[Typed; 2]>::try_from(operands) else {
            return internal_err!("{operator} takes two operands");
        };
        if let Some(name) = get_function_name(&left.data_type, operator, &right.data_type) {
            return self.rewrite_time_operation(name, vec![left, right]);
        }
        match operator {
            Plus | Minus | Multiply | Divide | Modulo
                if left.data_type.is_numeric() && right.data_type.is_numeric() =>
            {
                return self.rewrite_arithmetic(left, operator, right);
            }
            // The call is an identity that the optimizer cannot see through.
            And | Or if has_mergeable_lists(&left.expression, &right.expression)? => {
                right = self.call(EXPLICIT_CAST, [right.expression], TypeClass::Other)?;
            }
            RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch => {
                right = self.call(REGEX_PATTERN, [right.expression], TypeClass::Other)?;
            }
            BitwiseShiftLeft | BitwiseShiftRight if self.is_32_bits_wide(left.class) => {
                return build_binary(left.cast_to(&DataType::Int32), operator, right.cast_to(&DataType::Int32));
            }
            _ => {}
        }
        build_binary(left, operator, right)
    }

    /// Compares `(a, b)` with `(c, d)` field by field, so that a null field makes the result unknown.
    fn compare_rows(&self, operator: Operator, rows: Vec<Typed>) -> Result<Typed> {
        let get_fields = |row: Typed| match row.expression {
            Expr::ScalarFunction(call) if call.name() == "struct" => Some(call.args),
            _ => None,
        };
        let fields = rows.into_iter().map(get_fields).collect::<Option<Vec<_>>>().unwrap_or_default();
        let Some([left, right]) =
            <[Vec<Expr>; 2]>::try_from(fields).ok().filter(|[left, right]| left.len() == right.len())
        else {
            return plan_err!("only rows of equal length can be compared");
        };
        let mut result: Option<Expr> = None;
        for (left, right) in left.into_iter().zip(right).rev() {
            let pair = vec![self.infer(left, TypeClass::Other)?, self.infer(right, TypeClass::Other)?];
            let compare = |operator| self.rewrite_binary(operator, pair.clone()).map(|typed| typed.expression);
            result = Some(match (result, operator) {
                (None, _) => compare(operator)?,
                (Some(rest), Operator::Eq) => compare(operator)?.and(rest),
                (Some(rest), Operator::NotEq) => compare(operator)?.or(rest),
                (Some(rest), _) => {
                    datafusion::logical_expr::when(compare(Operator::Eq)?, rest).otherwise(compare(operator)?)?
                }
            });
        }
        self.infer(result.unwrap_or_else(|| lit(true)), TypeClass::Other)
    }

    /// `name` is the function of an arithmetic operator with a temporal operand.
    pub(super) fn rewrite_time_operation(&self, name: &str, mut operands: Vec<Typed>) -> Result<Typed> {
        let is_duration = |operand: &Typed| matches!(operand.data_type, DataType::Duration(_));
        let class = match () {
            () if operands.iter().any(is_duration) => TypeClass::ComputedDuration,
            () if operands.iter().all(|operand| operand.data_type == DataType::Date32) => TypeClass::Integer,
            () => TypeClass::Other,
        };
        // Days and hours are added to an instant alike, unless the zone has transitions.
        if operands.iter().any(|operand| crate::conformance::time::is_instant(&operand.data_type))
            && self.context.semantics.zone.has_transitions()
        {
            operands = operands.into_iter().map(|operand| self.require_day_split(operand)).collect::<Result<_>>()?;
        }
        self.call(name, operands.into_iter().map(|operand| operand.expression), class)
    }

    pub(super) fn is_32_bits_wide(&self, class: TypeClass) -> bool {
        class == TypeClass::Integer && self.context.semantics.mode == Mode::Query
    }

    /// A product with -1 detects the overflow of an integer, and keeps the sign bit of NaN clear.
    pub(super) fn rewrite_negation(&self, operand: Typed) -> Result<Typed> {
        if !operand.data_type.is_signed_integer() && !operand.data_type.is_floating() {
            return self.infer(Expr::Negative(operand.expression.into()), operand.class);
        }
        let minus_one = lit(ScalarValue::new_negative_one(&operand.data_type)?);
        let factor = Typed { expression: minus_one, data_type: operand.data_type.clone(), class: TypeClass::Integer };
        self.rewrite_arithmetic(operand, Operator::Multiply, factor)
    }

    fn rewrite_arithmetic(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        let class = match left.class.unite(right.class) {
            TypeClass::Numeric(_) => {
                TypeClass::Numeric(match (left.class.get_scale(), operator, right.class.get_scale()) {
                    (_, Operator::Divide, _) => Scale::Unknown,
                    (Scale::Fixed(a), Operator::Multiply, Scale::Fixed(b)) => Scale::Fixed(a.saturating_add(b)),
                    (Scale::Fixed(a), _, Scale::Fixed(b)) => Scale::Fixed(a.max(b)),
                    _ => Scale::Unknown,
                })
            }
            TypeClass::FiniteFloat => TypeClass::Float,
            class => class,
        };
        let both = |test: fn(&DataType) -> bool| test(&left.data_type) && test(&right.data_type);
        let is_exact = operator != Operator::Divide || matches!(class, TypeClass::Integer | TypeClass::Bigint);
        let result_type = match (&left.data_type, &right.data_type) {
            (DataType::Int16, DataType::Int16) if is_exact => DataType::Int16,
            (DataType::Int16 | DataType::Int32, DataType::Int16 | DataType::Int32)
                if is_exact && class == TypeClass::Integer =>
            {
                DataType::Int32
            }
            _ if both(DataType::is_integer) && is_exact => DataType::Int64,
            _ if both(|it| !it.is_floating()) && is_exact && class.is_numeric() => {
                return Ok(Typed { class, ..build_binary(left, operator, right)? });
            }
            (DataType::Float32, DataType::Float32) => DataType::Float32,
            _ => DataType::Float64,
        };
        let name = if class.is_numeric() && result_type == DataType::Float64 { NUMERIC_ARITHMETIC } else { ARITHMETIC };
        let operand_type = if self.is_32_bits_wide(class) && result_type == DataType::Int64 {
            DataType::Int32
        } else {
            result_type.clone()
        };
        let (left, right) = (narrow_operand(left, &operand_type), narrow_operand(right, &operand_type));
        let expression = match left {
            Expr::ScalarFunction(ScalarFunction { func, mut args }) if func.name() == name => {
                let operators = args[0].as_literal().and_then(|it| it.try_as_str()?).unwrap_or_default();
                args[0] = lit(format!("{operators}{operator}"));
                args.push(right);
                Expr::ScalarFunction(ScalarFunction { func, args })
            }
            left => self.context.call(name, vec![lit(operator.to_string()), left, right])?,
        };
        Ok(Typed { expression, data_type: operand_type, class }.cast_to(&result_type))
    }
}

/// Casts `operand` to `target`. It undoes the widening of a 32-bit result, so that a chain stays one call.
fn narrow_operand(operand: Typed, target: &DataType) -> Expr {
    match operand.expression {
        Expr::Cast(cast)
            if *target == DataType::Int32
                && operand.class == TypeClass::Integer
                && operand.data_type == DataType::Int64
                && matches!(&*cast.expr, Expr::ScalarFunction(call) if call.name() == ARITHMETIC) =>
        {
            *cast.expr
        }
        _ => operand.cast_to(target).expression,
    }
}

/// Takes the result's type from those of the operands, since inferring it anew is quadratic in the length of a chain.
fn build_binary(left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
    let data_type = BinaryTypeCoercer::new(&left.data_type, &operator, &right.data_type).get_result_type()?;
    let class = left.class.unite(right.class).restrict_to(&data_type);
    Ok(Typed { expression: binary_expr(left.expression, operator, right.expression), data_type, class })
}
