//! Evaluates a filter's fallible operands only for the rows that the other operands leave undecided.
//!
//! DataFusion evaluates both sides of AND and OR on whole batches, so `b <> 0 AND a / b > 1` would fail.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, case, lit};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

#[derive(Debug)]
pub(crate) struct ShortCircuitFilters;

impl PhysicalOptimizerRule for ShortCircuitFilters {
    fn name(&self) -> &str {
        "short_circuit_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewrite = |node: Arc<dyn ExecutionPlan>| {
            let Some(filter) = node.downcast_ref::<FilterExec>().filter(|filter| is_fallible(filter.predicate()))
            else {
                return Ok(Transformed::no(node));
            };
            let guarded = FilterExecBuilder::from(filter).with_predicate(short_circuit(filter.predicate())?).build()?;
            Ok(Transformed::yes(Arc::new(guarded) as _))
        };
        plan.transform_up(rewrite).data()
    }
}

fn is_fallible(expression: &Arc<dyn PhysicalExpr>) -> bool {
    let is_fallible_node = |node: &Arc<dyn PhysicalExpr>| {
        Ok(node.downcast_ref::<ScalarFunctionExpr>().is_some() || node.downcast_ref::<CastExpr>().is_some())
    };
    expression.exists(is_fallible_node).unwrap_or(true)
}

/// The result is true for the same rows as `predicate`. It may be false where `predicate` is null.
fn short_circuit(predicate: &Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    match predicate.downcast_ref::<BinaryExpr>() {
        Some(binary) if *binary.op() == Operator::Or && is_fallible(predicate) => {
            let (left, right) = (short_circuit(binary.left())?, short_circuit(binary.right())?);
            case(None, vec![(left, lit(true))], Some(right))
        }
        Some(binary) if *binary.op() == Operator::And => {
            // The optimizer merges the filters of subqueries, so a guard may follow the operand that it guards.
            let (fallible, infallible): (Vec<_>, Vec<_>) =
                split_conjunction(predicate).into_iter().partition(|it| is_fallible(it));
            let mut guard = (!infallible.is_empty()).then(|| conjunction(infallible.into_iter().cloned()));
            for operand in fallible {
                let operand = short_circuit(operand)?;
                guard = Some(match guard {
                    Some(guard) => case(None, vec![(guard, operand)], Some(lit(false)))?,
                    None => operand,
                });
            }
            Ok(guard.unwrap_or_else(|| predicate.clone()))
        }
        _ => Ok(predicate.clone()),
    }
}
