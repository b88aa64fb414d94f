//! Replaces the operators, casts and calls of a logical plan that would differ from PostgreSQL's.
//!
//! The first pass runs before DataFusion's type coercion, while a cast that the query states can still be told from
//! one that coercion adds. The second pass runs after it, and replaces casts of either kind.

mod aggregates;
mod calls;
mod expressions;
mod nulls;
mod operators;
mod plans;
mod typed;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast, WindowFrameBound, lit};

use super::Context;
use super::casts::{CAST, TRY_CAST, differs_from_arrow};
use super::time::is_instant;
use expressions::Scope;

pub(super) fn rewrite_plan(context: Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(plans::rewrite_node(context, plan, None)?.0)
}

pub(super) fn rewrite_expression(context: Context, expression: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(Scope::new(context, schema.clone(), None).rewrite(expression)?.expression)
}

pub(super) fn replace_casts_in_plan(context: Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| {
        let schema = merge_schema(&node.inputs());
        map_named_expressions(node, |expression| replace_casts(context, expression, &schema))?
            .map_data(LogicalPlan::recompute_schema)
    };
    plan.transform_up_with_subqueries(rewrite).data()
}

/// Applies `rewrite` to each expression of `node`, and keeps the names of its columns.
fn map_named_expressions(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let has_named_columns = !matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Values(_));
    let mut rewrite_named = |expression: Expr| {
        let name = has_named_columns.then(|| names.save(&expression));
        Ok(rewrite(expression)?.update_data(|rewritten| match name {
            Some(name) => name.restore(rewritten),
            None => rewritten,
        }))
    };
    node.map_expressions(|expression| match expression {
        Expr::GroupingSet(_) => expression.map_children(&mut rewrite_named),
        _ => rewrite_named(expression),
    })
}

pub(super) fn replace_casts(context: Context, expression: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expression.transform_up(|node| {
        let (name, source, target) = match &node {
            Expr::Cast(Cast { expr, field }) => (CAST, expr, field.data_type()),
            Expr::TryCast(TryCast { expr, field }) => (TRY_CAST, expr, field.data_type()),
            Expr::WindowFunction(_) => {
                return check_window_frame(context, &node, schema).map(|()| Transformed::no(node));
            }
            _ => return Ok(Transformed::no(node)),
        };
        if !differs_from_arrow(&source.get_type(schema)?, target) {
            return Ok(Transformed::no(node));
        }
        context.call(name, vec![Expr::clone(source), create_null(target)?]).map(Transformed::yes)
    })
}

fn create_null(data_type: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_from(data_type)?))
}

/// DataFusion moves a frame's bound by days and months of UTC, and PostgreSQL by those of the session's zone.
fn check_window_frame(context: Context, window: &Expr, schema: &DFSchema) -> Result<()> {
    let (Expr::WindowFunction(window), zone) = (window, context.semantics.zone) else { return Ok(()) };
    let (frame, sort_key) = (&window.params.window_frame, window.params.order_by.first());
    let depends_on_zone = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(ScalarValue::IntervalMonthDayNano(Some(offset)))
        | WindowFrameBound::Following(ScalarValue::IntervalMonthDayNano(Some(offset))) => {
            (offset.days != 0 && zone.has_transitions()) || (offset.months != 0 && !zone.is_utc())
        }
        _ => false,
    };
    if let Some(sort_key) = sort_key
        && is_instant(&sort_key.expr.get_type(schema)?)
        && (depends_on_zone(&frame.start_bound) || depends_on_zone(&frame.end_bound))
    {
        return plan_err!(
            "a RANGE frame of days or months is not supported in the zone {zone}; write hours, as in INTERVAL '24 hours', or order by local_time(…)"
        );
    }
    Ok(())
}
