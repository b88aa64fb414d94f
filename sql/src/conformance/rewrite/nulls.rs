//! Keeps the results of `IN`, `ANY` and `ALL` where DataFusion's optimizer would change them, as from null to false.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, Subquery, SubqueryAlias};

/// Whether `right` is an `IN` list of a value that also has one in `left`. DataFusion merges such lists, to a
/// constant if they are disjoint.
pub(super) fn has_mergeable_lists(left: &Expr, right: &Expr) -> Result<bool> {
    let Expr::InList(own) = right else { return Ok(false) };
    left.exists(|part| Ok(matches!(part, Expr::InList(other) if other.expr == own.expr)))
}

/// Rewrites each `IN (subquery)` of a filter's `predicate` whose null matters to `= ANY` or `<> ALL`. DataFusion
/// handles that null only in an uncorrelated `NOT IN` that is a conjunct.
pub(super) fn rewrite_in_subqueries(predicate: Expr, is_conjunct: bool) -> Result<Expr> {
    match &predicate {
        Expr::BinaryExpr(BinaryExpr { op: operator @ (Operator::And | Operator::Or), .. }) => {
            let has_conjuncts = is_conjunct && *operator == Operator::And;
            predicate.map_children(|operand| rewrite_in_subqueries(operand, has_conjuncts).map(Transformed::yes)).data()
        }
        Expr::InSubquery(test) if !test.negated || (is_conjunct && test.subquery.outer_ref_columns.is_empty()) => {
            Ok(predicate)
        }
        _ => predicate.transform_up(convert_to_set_comparison).data(),
    }
}

fn convert_to_set_comparison(expression: Expr) -> Result<Transformed<Expr>> {
    let Expr::InSubquery(InSubquery { expr, subquery, negated }) = expression else {
        return Ok(Transformed::no(expression));
    };
    let (op, quantifier) =
        if negated { (Operator::NotEq, SetQuantifier::All) } else { (Operator::Eq, SetQuantifier::Any) };
    Ok(Transformed::yes(Expr::SetComparison(SetComparison {
        expr,
        subquery: rename_columns(subquery)?,
        op,
        quantifier,
    })))
}

/// Gives the subquery of `ANY` or `ALL` a qualifier of its own. DataFusion takes a column of the outer query for
/// the subquery's if both have the same qualified name.
pub(super) fn rename_columns(subquery: Subquery) -> Result<Subquery> {
    // An alias would keep a correlated subquery from becoming a join.
    if !subquery.outer_ref_columns.is_empty() {
        return Ok(subquery);
    }
    let aliased = SubqueryAlias::try_new(subquery.subquery.clone(), "__compared_rows")?;
    Ok(subquery.with_plan(LogicalPlan::SubqueryAlias(aliased).into()))
}
