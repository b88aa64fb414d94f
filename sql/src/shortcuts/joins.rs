//! Sums a large table per key before it is joined on that key, when only totals of the join are asked for.
//!
//! The join then has a row for each key, in place of one for each reading.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, Result};
use datafusion::functions_aggregate::expr_fn::{count, max, min, sum};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, cast, lit, when,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::provider::StoredTable;

/// The table must have this many times the rows of the other side's tables.
const LARGER: u64 = 8;

#[derive(Debug)]
pub(super) struct Rule;

impl OptimizerRule for Rule {
    fn name(&self) -> &str {
        "total_before_join"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let mut input = &*aggregate.input;
        while let LogicalPlan::Projection(only_columns) = input
            && only_columns.expr.iter().all(|expr| matches!(expr, Expr::Column(_)))
        {
            input = &only_columns.input;
        }
        let LogicalPlan::Join(join) = input else { return Ok(Transformed::no(plan)) };
        let rewritten =
            [true, false].into_iter().find_map(|is_left| Some((is_left, key_of(aggregate, join, is_left)?)));
        Ok(match rewritten.map(|(is_left, key)| totalled(aggregate, join, is_left, key)).transpose()?.flatten() {
            Some(faster) => Transformed::yes(faster),
            None => Transformed::no(plan),
        })
    }
}

/// The table whose own columns these rows have.
fn table_below(plan: &LogicalPlan) -> Option<StoredTable> {
    match plan {
        LogicalPlan::TableScan(scan) => super::stored(scan),
        LogicalPlan::Projection(it) if it.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            table_below(&it.input)
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => table_below(plan.inputs()[0]),
        _ => None,
    }
}

fn rows_below(plan: &LogicalPlan) -> u64 {
    match plan {
        LogicalPlan::TableScan(scan) => super::stored(scan).map_or(0, |table| table.about.rows),
        _ => plan.inputs().into_iter().map(rows_below).sum(),
    }
}

/// The key of one side, if the join is on that alone, and the query groups by nothing else of that side.
fn key_of<'a>(aggregate: &Aggregate, join: &'a Join, is_left: bool) -> Option<&'a Column> {
    let ([(left, right)], JoinType::Inner, None) = (&join.on[..], join.join_type, &join.filter) else { return None };
    let (Expr::Column(key), own, other) =
        (if is_left { (left, &join.left, &join.right) } else { (right, &join.right, &join.left) })
    else {
        return None;
    };
    let table = table_below(own).filter(|table| table.about.key.as_ref() == Some(&key.name))?;
    let is_kept = |expr: &Expr| {
        let has_columns_left =
            expr.column_refs().into_iter().all(|column| column == key || other.schema().has_column(column));
        has_columns_left && !matches!(expr, Expr::GroupingSet(_)) && !expr.is_volatile()
    };
    (table.about.rows > LARGER * rows_below(other) && aggregate.group_expr.iter().all(is_kept)).then_some(key)
}

/// `None` unless every aggregate is of a bare column of that side, and can be put together from parts. An expression
/// might fail on rows that the join drops.
fn totalled(aggregate: &Aggregate, join: &Join, is_left: bool, key: &Column) -> Result<Option<LogicalPlan>> {
    let (own, groups) = (if is_left { &join.left } else { &join.right }, aggregate.group_expr.len());
    let (mut parts, mut totals) = (Vec::new(), Vec::new());
    let mut add = |part: Expr, total: fn(Expr) -> Expr| {
        let [name, total_name] = ["part", "total"].map(|role| format!("__{role}_{}", parts.len()));
        parts.push(part.alias(&name));
        totals.push(total(Expr::Column(Column::from_name(name))).alias(&total_name));
        Expr::Column(Column::from_name(total_name))
    };
    let mut results: Vec<Expr> = aggregate.schema.columns().into_iter().take(groups).map(Expr::Column).collect();
    for (expr, (table, field)) in aggregate.aggr_expr.iter().zip(aggregate.schema.iter().skip(groups)) {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else { return Ok(None) };
        let ([value], false, None) = (&call.params.args[..], call.params.distinct, &call.params.filter) else {
            return Ok(None);
        };
        // A sum of integers is computed as a decimal, and a mean as a float. Neither cast can fail.
        let operand = match value {
            Expr::Cast(cast)
                if cast.expr.get_type(aggregate.input.schema())?.is_integer()
                    && matches!(cast.field.data_type(), DataType::Decimal128(38, 0) | DataType::Float64) =>
            {
                &cast.expr
            }
            other => other,
        };
        if !matches!(operand, Expr::Column(_) | Expr::Literal(..))
            || !value.column_refs().iter().all(|it| own.schema().has_column(it))
        {
            return Ok(None);
        }
        let (value, kind) = (value.clone(), value.get_type(own.schema())?);
        let result = match (call.func.name(), kind) {
            ("count", _) => {
                let total = add(count(value), sum);
                when(total.clone().is_null(), lit(0i64)).otherwise(total)?
            }
            ("sum", DataType::Int64 | DataType::Float64 | DataType::Decimal128(38, 0)) => add(sum(value), sum),
            ("avg", DataType::Float64) => {
                add(sum(value.clone()), sum) / cast(add(count(value), sum), DataType::Float64)
            }
            ("min", _) => add(min(value), min),
            ("max", _) => add(max(value), max),
            _ => return Ok(None),
        };
        results.push(result.alias_qualified(table.cloned(), field.name()));
    }
    let own =
        Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(own.clone(), vec![Expr::Column(key.clone())], parts)?));
    let (left, right) = if is_left { (own, join.right.clone()) } else { (join.left.clone(), own) };
    let join = Join::try_new(
        left,
        right,
        join.on.clone(),
        None,
        JoinType::Inner,
        join.join_constraint,
        join.null_equality,
        false,
    )?;
    let totals = Aggregate::try_new(Arc::new(LogicalPlan::Join(join)), aggregate.group_expr.clone(), totals)?;
    Ok(Some(LogicalPlanBuilder::from(LogicalPlan::Aggregate(totals)).project(results)?.build()?))
}
