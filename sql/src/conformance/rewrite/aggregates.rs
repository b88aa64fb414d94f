//! Resolves aggregate and window functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFunctionDefinition, cast, lit, when};

use super::expressions::{Scope, attach_children};
use super::typed::{Scale, TypeClass, Typed, unify_types};
use crate::conformance::Context;
use crate::conformance::number::decimal::{EXACT_SUM_TYPE, NUMERIC_TO_EXACT};
use crate::conformance::number::finishers::{DECODE_FLOAT_ORDER, ENCODE_FLOAT_ORDER, LIST_PERCENTILE};
use crate::conformance::number::sliding;
use crate::conformance::time::DURATION;

/// Computes the value of the aggregate that the query names from that of the one that replaces it.
pub(super) struct Finisher {
    /// A function that takes the aggregate and then the other arguments.
    call: Option<(&'static str, Vec<Expr>)>,
    /// The result is cast to each in turn.
    types: Vec<DataType>,
}

impl Finisher {
    pub(super) fn apply(self, context: Context, mut value: Expr) -> Result<Expr> {
        if let Some((name, arguments)) = self.call {
            value = context.call(name, [value].into_iter().chain(arguments).collect())?;
        }
        Ok(self.types.into_iter().fold(value, cast))
    }
}

impl Scope<'_> {
    /// `children` start with the arguments. The filter, partition keys and sort keys follow.
    pub(super) fn rewrite_aggregate(
        &self,
        mut template: Expr,
        mut children: Vec<Typed>,
    ) -> Result<(Typed, Option<Finisher>)> {
        let (name, argument_count, is_sliding) = match &template {
            Expr::AggregateFunction(call) => (call.func.name().to_owned(), call.params.args.len(), false),
            Expr::WindowFunction(call) => (
                call.fun.name().to_owned(),
                call.params.args.len(),
                !call.params.window_frame.start_bound.is_unbounded(),
            ),
            _ => return internal_err!("{template} is not an aggregate or window function"),
        };
        let keys: Vec<Typed> =
            children.split_off(argument_count).into_iter().map(|key| key.make_comparable().normalize_zero()).collect();
        if matches!(&template, Expr::AggregateFunction(call) if call.params.distinct) {
            let normalize =
                |value: Typed| if name == "count" { value.make_comparable() } else { value }.normalize_zero();
            children = children.into_iter().map(normalize).collect();
        }
        let filter =
            matches!(&template, Expr::AggregateFunction(call) if call.params.filter.is_some() && !call.params.distinct)
                .then(|| keys[0].expression.clone());
        if let ("lag" | "lead", [value, _, default]) = (name.as_str(), &mut children[..]) {
            // DataFusion needs the default as a literal, so only the value is cast.
            let common_type = unify_types(vec![value.clone(), default.clone()]).remove(0).data_type;
            *default = if common_type.is_temporal() { default.clone().cast_to(&common_type) } else { default.clone() };
            *value = Typed { class: value.class.unite(default.class), ..value.clone().cast_to(&common_type) };
        }
        let (mut class, mut finisher) = (if name == "ntile" { TypeClass::Integer } else { TypeClass::Other }, None);
        if let Some(value) = children.first_mut().filter(|_| name != "ntile") {
            (*value, class, finisher) = self.prepare_aggregate_input(&name, value.clone())?;
        }
        // DataFusion evaluates a grouped aggregate's arguments also for the rows that its filter excludes.
        if let Some(filter) = filter {
            for argument in children.iter_mut().filter(|argument| has_function_of_column(&argument.expression)) {
                argument.expression = when(filter.clone(), argument.expression.clone()).end()?;
            }
        }
        let has_float_input = children.first().is_some_and(|value| value.data_type.is_floating());
        let replacement = self.context.state.aggregate_functions().get(&sliding::get_function_name(&name));
        if let (Expr::WindowFunction(call), Some(replacement), true) =
            (&mut template, replacement, is_sliding && has_float_input)
        {
            if call.params.distinct {
                return plan_err!("DISTINCT is not supported in a sliding window frame");
            }
            call.fun = WindowFunctionDefinition::AggregateUDF(Arc::<AggregateUDF>::clone(replacement));
        }
        let extreme_interval = children
            .first()
            .filter(|value| matches!((name.as_str(), &value.data_type), ("min" | "max", DataType::Interval(_))));
        let length_order =
            extreme_interval.map(|value| Sort::new(value.clone().make_comparable().expression, name == "min", false));
        children.extend(keys);
        let mut expression = attach_children(template, children)?;
        match (&mut expression, length_order) {
            (Expr::AggregateFunction(call), Some(order)) => {
                (call.func, call.params.order_by) = (first_value_udaf(), vec![order])
            }
            (_, Some(_)) => {
                return plan_err!("{name} of an interval is not supported in a window; use extract(epoch FROM …)");
            }
            _ => {}
        }
        if let Expr::AggregateFunction(call) = &mut expression
            && name == "percentile_cont"
            && let [value, fraction] = &call.params.args[..]
        {
            // DataFusion's interpolation keeps only six digits.
            let is_descending = call.params.order_by.first().is_some_and(|Sort { asc, .. }| !asc);
            let fraction = if is_descending { lit(1.0) - fraction.clone() } else { fraction.clone() };
            (call.params.args, call.params.order_by) = (vec![cast(value.clone(), DataType::Float64)], Vec::new());
            (call.func, class) = (array_agg_udaf(), TypeClass::Float);
            finisher = Some(Finisher { call: Some((LIST_PERCENTILE, vec![fraction])), types: Vec::new() });
        }
        // The class is that of the finished value, which need not fit the type before the finisher.
        Ok((Typed { class, ..self.infer(expression, class)? }, finisher))
    }

    /// Returns the first argument for the function `name`, the class of its result, and its finisher.
    fn prepare_aggregate_input(&self, name: &str, value: Typed) -> Result<(Typed, TypeClass, Option<Finisher>)> {
        let create_finisher = |call, types: &[DataType]| Some(Finisher { call, types: types.into() });
        let (class, data_type) = (value.class, value.data_type.clone());
        let inexact_class = if class.is_float() { TypeClass::Float } else { TypeClass::Numeric(Scale::Unknown) };
        Ok(match (name, class) {
            // DataFusion's grouped result depends on the order of rows if one is NaN, and is wrong for infinity.
            ("min" | "max", _) if data_type.is_floating() && class != TypeClass::FiniteFloat => {
                let encoded = self.call(ENCODE_FLOAT_ORDER, [value.expression], TypeClass::Other)?;
                (encoded, class, create_finisher(Some((DECODE_FLOAT_ORDER, Vec::new())), &[data_type]))
            }
            ("min" | "max" | "first_value" | "last_value" | "nth_value" | "lag" | "lead" | "any_value", _) => {
                (value, class, None)
            }
            ("sum", TypeClass::Integer) => (value, TypeClass::Bigint, None),
            // A sum of 64-bit integers would wrap around. The cast back fails instead.
            ("sum", _) if data_type == DataType::Int64 => {
                let sum_class = if class.is_float() { TypeClass::Float } else { TypeClass::Numeric(Scale::Fixed(0)) };
                (value.cast_to(&DataType::Decimal128(38, 0)), sum_class, create_finisher(None, &[DataType::Int64]))
            }
            ("sum", TypeClass::Bigint) => (value, TypeClass::Numeric(Scale::Fixed(0)), None),
            // The cast through text gives the float that is nearest to the exact result.
            ("sum" | "avg", TypeClass::Numeric(scale))
                if data_type.is_floating() || (name == "avg" && data_type.is_decimal()) =>
            {
                let scale = if scale == Scale::Shortest || name == "avg" { Scale::Unknown } else { scale };
                let exact = match data_type.is_floating() {
                    true => self.call(NUMERIC_TO_EXACT, [value.expression], class)?,
                    false => value.cast_to(&EXACT_SUM_TYPE),
                };
                (exact, TypeClass::Numeric(scale), create_finisher(None, &[DataType::Utf8, DataType::Float64]))
            }
            ("sum", _) if matches!(data_type, DataType::Duration(_)) => (value, TypeClass::ComputedDuration, None),
            ("sum", _) => (value, if class.is_float() { TypeClass::Float } else { class }, None),
            // DataFusion's mean of durations is truncated.
            ("avg", _) if matches!(data_type, DataType::Duration(_)) => {
                let microseconds = value.cast_to(&DURATION).cast_to(&DataType::Int64).cast_to(&DataType::Float64);
                (microseconds, TypeClass::ComputedDuration, create_finisher(None, &[DataType::Int64, DURATION]))
            }
            ("avg" | "var" | "var_pop" | "stddev" | "stddev_pop", _) if data_type.is_numeric() => {
                (value.cast_to(&DataType::Float64), inexact_class, None)
            }
            _ => (value, TypeClass::Other, None),
        })
    }
}

fn has_function_of_column(expression: &Expr) -> bool {
    let is_call = |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Cast(_)));
    expression.any_column_refs() && expression.exists(is_call).unwrap_or(true)
}
