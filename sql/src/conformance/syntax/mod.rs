//! Rewrites the syntax tree where DataFusion's planner would lose or misread PostgreSQL's meaning.

mod order_by;
mod using;

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::logical_expr::Expr as PlannedExpr;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, CharacterLength, ExactNumberInfo, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor, TimezoneInfo, UnaryOperator,
    Value, VisitMut, VisitorMut, WindowFrameBound, WindowSpec, WindowType,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::time::arithmetic::TIME_SERIES;
use super::time::interval::Interval;
use crate::dialect::call;
use crate::udf::Function;

/// Wraps a cast, and names its type. DataFusion identifies expressions by name, and leaves casts out of names.
pub(super) const EXPLICIT_CAST: &str = "explicit_cast";
/// Stands for a cast to `numeric` without a precision, which has no Arrow type.
pub(crate) const CAST_TO_NUMERIC: &str = "cast_to_numeric";
/// Wraps a decimal literal with trailing zeros, and gives its number of decimal places.
pub(super) const NUMERIC_LITERAL: &str = "numeric_literal";
/// Wraps a string literal, and hides its type, so that it takes that of the other arguments.
pub(super) const UNTYPED_LITERAL: &str = "untyped_literal";

/// The functions that carry those facts through the planner. `rewrite` removes their calls.
pub(super) fn create_markers() -> [Function; 4] {
    let resolve_identity = |given: &[DataType]| Some((given.to_vec(), given.first()?.clone()));
    let resolve_numeric = |given: &[DataType]| {
        let source = given.first()?;
        let target = if source.is_decimal() { source.clone() } else { DataType::Float64 };
        Some((vec![target.clone()], target))
    };
    let return_first = |call: &crate::udf::Arguments| Ok(call.arrays[0].clone());
    let format_cast = |_: &str, arguments: &[PlannedExpr]| {
        let type_name = arguments.get(1).and_then(|it| it.as_literal()?.try_as_str()?);
        format!("{}::{}", arguments[0].schema_name(), type_name.unwrap_or("numeric"))
    };
    let format_literal = |_: &str, arguments: &[PlannedExpr]| arguments[0].schema_name().to_string();
    let refuse = |_: &crate::udf::Arguments| not_impl_err!("this string literal needs a cast to its type");
    [
        Function::with_types(UNTYPED_LITERAL, (&[DataType::Utf8], 0), DataType::Null, refuse)
            .with_column_name(format_literal),
        Function::new(EXPLICIT_CAST, resolve_identity, return_first).with_column_name(format_cast),
        Function::new(CAST_TO_NUMERIC, resolve_numeric, return_first).with_column_name(format_cast),
        Function::new(NUMERIC_LITERAL, resolve_identity, return_first).with_column_name(format_literal),
    ]
}

/// What a name in an expression of `ORDER BY` refers to, if an output column has it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum SortScope {
    /// As in PostgreSQL.
    #[default]
    Input,
    /// As in DataFusion, for a query that has no such input column.
    Output,
}

/// Returns whether the result depends on `sort_scope`.
pub(crate) fn rewrite(syntax: &mut impl VisitMut, sort_scope: SortScope) -> Result<bool> {
    let mut rewriter = Rewriter { sort_scope, ..Rewriter::default() };
    syntax.visit(&mut rewriter).break_value().map_or(Ok(rewriter.has_moved_sort_keys), Err)
}

#[derive(Default)]
struct Rewriter {
    sort_scope: SortScope,
    has_moved_sort_keys: bool,
    /// DataFusion requires a plain literal as the offset of a window frame.
    frame_offsets: HashSet<Span>,
}

fn into_control_flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl VisitorMut for Rewriter {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        into_control_flow(check_set_operations(&query.body))?;
        if let SetExpr::Select(select) = &mut *query.body {
            into_control_flow(using::resolve_join_keys(select, query.order_by.as_mut()))?;
        }
        let resolved = order_by::resolve_sort_keys(query, self.sort_scope);
        into_control_flow(resolved.map(|has_moved_keys| self.has_moved_sort_keys |= has_moved_keys))
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<DataFusionError> {
        for window in &select.named_window {
            if let ast::NamedWindowExpr::WindowSpec(window) = &window.1 {
                self.record_frame_offsets(window);
            }
        }
        into_control_flow(using::resolve_join_keys(select, None))?;
        order_by::name_cast_columns(select);
        // In the select list, `generate_series` gives rows. DataFusion's gives a list.
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                && matches!(expr, Expr::Function(function) if has_name(&function.name, "generate_series"))
            {
                *expr = call("unnest", [expr.clone()]);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<DataFusionError> {
        into_control_flow(match factor {
            // DataFusion ignores both clauses.
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                not_impl_err!("TABLESAMPLE is not supported; filter by random()")
            }
            TableFactor::Table { with_ordinality: true, .. } => {
                not_impl_err!("WITH ORDINALITY is not supported; use row_number()")
            }
            _ => expand_time_series(factor),
        })
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<DataFusionError> {
        if let Expr::Function(ast::Function { over: Some(WindowType::WindowSpec(window)), .. }) = expression {
            self.record_frame_offsets(window);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<DataFusionError> {
        let original = std::mem::replace(expression, Expr::value(Value::Null));
        into_control_flow(self.rewrite_expression(original).map(|rewritten| *expression = rewritten))
    }
}

impl Rewriter {
    fn record_frame_offsets(&mut self, window: &WindowSpec) {
        for bound in
            window.window_frame.iter().flat_map(|frame| [&frame.start_bound].into_iter().chain(&frame.end_bound))
        {
            if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) = bound
                && let Expr::Value(value) = &**offset
            {
                self.frame_offsets.insert(value.span);
            }
        }
    }

    fn rewrite_expression(&self, expression: Expr) -> Result<Expr> {
        Ok(match expression {
            Expr::Extract { field, expr, .. } => {
                call("extract", [create_string(field.to_string().replace('\'', "").to_lowercase()), *expr])
            }
            Expr::AtTimeZone { timestamp, time_zone } => call("timezone", [*time_zone, *timestamp]),
            Expr::TypedString(typed) => rewrite_cast(CastKind::Cast, Expr::Value(typed.value), typed.data_type)?,
            Expr::Cast { kind, expr, data_type, format: None, array: false } => rewrite_cast(kind, *expr, data_type)?,
            Expr::Interval(interval) => Expr::Interval(normalize_interval(interval)?),
            // DataFusion would negate only the first field.
            Expr::UnaryOp { op: op @ UnaryOperator::Minus, expr } if matches!(*expr, Expr::Interval(_)) => {
                Expr::UnaryOp { op, expr: Expr::Nested(expr).into() }
            }
            Expr::Value(ref literal) if !self.frame_offsets.contains(&literal.span) => match &literal.value {
                Value::Number(digits, _)
                    if digits.ends_with('0') && !digits.contains(['e', 'E']) && digits.contains('.') =>
                {
                    let scale = digits.rsplit('.').next().map_or(0, str::len);
                    call(NUMERIC_LITERAL, [expression, Expr::value(Value::Number(scale.to_string(), false))])
                }
                _ => expression,
            },
            Expr::Function(function) => rewrite_function(function)?,
            other => other,
        })
    }
}

fn create_string(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}

fn has_name(name: &ast::ObjectName, expected: &str) -> bool {
    matches!(&name.0[..], [part] if part.as_ident().is_some_and(|ident| ident.value.eq_ignore_ascii_case(expected)))
}

fn get_plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<Expr>> {
    let get_expression = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(expression.clone()),
        _ => None,
    };
    arguments.iter().map(get_expression).collect()
}

fn rewrite_cast(kind: CastKind, operand: Expr, data_type: ast::DataType) -> Result<Expr> {
    use ast::DataType::{Char, Character, CharacterVarying, Decimal, Numeric, Text, Varchar};
    let is_strict = matches!(kind, CastKind::Cast | CastKind::DoubleColon);
    Ok(match data_type {
        Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) if is_strict => {
            call(CAST_TO_NUMERIC, [operand])
        }
        Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | CharacterVarying(Some(CharacterLength::IntegerLength { length, .. })) => {
            call("left", [rewrite_cast(kind, operand, Text)?, Expr::value(Value::Number(length.to_string(), false))])
        }
        Char(_) | Character(_) => return not_impl_err!("the blank-padded type {data_type} is not supported; use text"),
        // The planner infers the type of a parameter from a cast that directly contains it.
        _ => {
            let type_name = create_string(data_type.to_string().to_lowercase());
            call(
                EXPLICIT_CAST,
                [Expr::Cast { kind, expr: operand.into(), data_type, format: None, array: false }, type_name],
            )
        }
    })
}

fn rewrite_function(mut function: ast::Function) -> Result<Expr> {
    let name = function.name.to_string().to_lowercase();
    let get_arguments = || match &function.args {
        FunctionArguments::List(list) => get_plain_arguments(&list.args).unwrap_or_default(),
        _ => Vec::new(),
    };
    let cast_now = |data_type| rewrite_cast(CastKind::Cast, call("now", []), data_type);
    let synonym = match name.as_str() {
        "localtimestamp" => return cast_now(ast::DataType::Timestamp(None, TimezoneInfo::None)),
        "localtime" => return cast_now(ast::DataType::Time(None, TimezoneInfo::None)),
        "date" if let [operand] = &get_arguments()[..] => {
            return rewrite_cast(CastKind::Cast, operand.clone(), ast::DataType::Date);
        }
        "mod" if let [left, right] = &get_arguments()[..] => {
            return Ok(Expr::BinaryOp {
                left: left.clone().into(),
                op: BinaryOperator::Modulo,
                right: right.clone().into(),
            });
        }
        "generate_series" if is_time_series(&get_arguments()) => TIME_SERIES,
        "coalesce" | "greatest" | "least" | "nullif" => {
            let is_string = |argument: &Expr| matches!(argument, Expr::Value(it) if matches!(it.value, Value::SingleQuotedString(_)));
            let arguments = get_arguments();
            if arguments.iter().all(|argument| matches!(argument, Expr::Value(_))) || !arguments.iter().any(is_string) {
                return Ok(Expr::Function(function));
            }
            return Ok(call(
                &name,
                arguments.into_iter().map(|it| if is_string(&it) { call(UNTYPED_LITERAL, [it]) } else { it }),
            ));
        }
        "ceiling" => "ceil",
        "every" => "bool_and",
        "variance" => "var_samp",
        _ => return Ok(Expr::Function(function)),
    };
    function.name = ast::Ident::new(synonym).into();
    Ok(Expr::Function(function))
}

/// Replaces the text with one that Arrow's parser reads to the same value.
fn normalize_interval(mut interval: ast::Interval) -> Result<ast::Interval> {
    let Expr::Value(literal) = &mut *interval.value else { return Ok(interval) };
    let (Value::SingleQuotedString(text), None) = (&mut literal.value, &interval.last_field) else {
        return Ok(interval);
    };
    let Interval { months, days, microseconds } = match interval.leading_field.take() {
        None => Interval::parse(text)?,
        Some(field) if text.trim().parse::<i64>().is_ok() => Interval::parse(&format!("{text} {field}"))?,
        Some(field) => {
            return not_impl_err!("INTERVAL '{text}' {field} needs a whole number; put the unit inside the quotes");
        }
    };
    *text = format!("{months} months {days} days {microseconds} microseconds");
    Ok(interval)
}

/// Whether the arguments of `generate_series` have an interval as their step.
fn is_time_series(arguments: &[Expr]) -> bool {
    let [_, _, step] = arguments else { return false };
    let is_interval = |part: &Expr| match part {
        Expr::Interval(_) | Expr::Cast { data_type: ast::DataType::Interval { .. }, .. } => ControlFlow::Break(()),
        Expr::Value(literal) if matches!(&literal.value, Value::SingleQuotedString(text) if text.parse::<i64>().is_err()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    ast::visit_expressions(step, is_interval).is_break()
}

/// DataFusion evaluates the arguments of a table function while planning, with its own casts and in UTC.
fn expand_time_series(factor: &mut TableFactor) -> Result<()> {
    let TableFactor::Table { name, alias, args: Some(arguments), .. } = factor else { return Ok(()) };
    let arguments = get_plain_arguments(&arguments.args).unwrap_or_default();
    if !is_time_series(&arguments) {
        return Ok(());
    }
    if has_name(name, "range") {
        return not_impl_err!("range() of timestamps is not supported; use generate_series()");
    }
    if has_name(name, "generate_series") {
        let mut subquery = parse_template("SELECT 0 AS value")?;
        if let SetExpr::Select(select) = &mut *subquery.body {
            let expr = call("unnest", [call(TIME_SERIES, arguments)]);
            select.projection = vec![SelectItem::ExprWithAlias { expr, alias: "value".into() }];
        }
        *factor = TableFactor::Derived { lateral: false, subquery, alias: alias.take(), sample: None };
    }
    Ok(())
}

fn parse_template(text: &str) -> Result<Box<ast::Query>> {
    crate::guard::parse_with(text, |parser| parser.parse_query())
        .map_err(|error| DataFusionError::External(error.into()))
}

/// DataFusion plans these as semi-joins and anti-joins, which do not count duplicates.
fn check_set_operations(body: &SetExpr) -> Result<()> {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else { return Ok(()) };
    if *op != SetOperator::Union && *set_quantifier == SetQuantifier::All {
        return not_impl_err!("{op} ALL is not supported; use {op}");
    }
    check_set_operations(left).and_then(|()| check_set_operations(right))
}
