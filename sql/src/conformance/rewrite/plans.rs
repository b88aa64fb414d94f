//! Walks a logical plan from its leaves, and tracks the type class of each column.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Projection, Union, Values};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::aggregates::Finisher;
use super::expressions::Scope;
use super::map_named_expressions;
use super::nulls::rewrite_in_subqueries;
use super::typed::{TypeClass, Typed, unify_types, unite_classes};
use crate::conformance::Context;

/// Returns the rewritten plan, and the class of each of its columns. `outer` is the scope around a subquery.
pub(super) fn rewrite_node(
    context: Context,
    plan: LogicalPlan,
    outer: Option<&Scope>,
) -> Result<(LogicalPlan, Vec<TypeClass>)> {
    let mut input_classes = Vec::new();
    let rewrite_input = |input| {
        let (input, classes) = rewrite_node(context, input, outer)?;
        input_classes.push(classes);
        Ok(Transformed::yes(input))
    };
    let plan = plan.map_children(rewrite_input)?.data;
    let mut scope = Scope::new(context, merge_schema(&plan.inputs()), outer);
    for (input, classes) in plan.inputs().into_iter().zip(&input_classes) {
        scope.classes.extend(input.schema().columns().into_iter().zip(classes.iter().copied()));
    }
    let (plan, classes) = match plan {
        LogicalPlan::Values(values) => rewrite_values(&scope, values)?,
        LogicalPlan::TableScan(ref scan) => {
            let is_stored = crate::shortcuts::stored(scan).is_some();
            let get_class =
                |is_float: bool| if is_stored && is_float { TypeClass::FiniteFloat } else { TypeClass::Other };
            let classes =
                plan.schema().fields().iter().map(|field| get_class(field.data_type().is_floating())).collect();
            (plan, classes)
        }
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::RecursiveQuery(_) => {
            let unite = |a: Vec<TypeClass>, b: Vec<TypeClass>| a.into_iter().zip(b).map(|(a, b)| a.unite(b)).collect();
            let plan = match plan {
                LogicalPlan::Union(union) => unify_union(union)?,
                other => other.recompute_schema()?,
            };
            (plan, input_classes.into_iter().reduce(unite).unwrap_or_default())
        }
        LogicalPlan::Unnest(ref unnest) => {
            let classes = unnest.dependency_indices.iter().map(|&index| input_classes[0][index]).collect();
            (plan.recompute_schema()?, classes)
        }
        other => rewrite_node_expressions(scope, other)?,
    };
    let fields = plan.schema().fields().iter();
    let classes = fields.zip(classes.into_iter().chain(std::iter::repeat(TypeClass::Other)));
    let classes = classes.map(|(field, class)| class.restrict_to(field.data_type())).collect();
    Ok((plan, classes))
}

fn rewrite_node_expressions(scope: Scope, plan: LogicalPlan) -> Result<(LogicalPlan, Vec<TypeClass>)> {
    let (is_sort, is_filter) = (matches!(plan, LogicalPlan::Sort(_)), matches!(plan, LogicalPlan::Filter(_)));
    let (mut defined, mut finishers) = (HashMap::new(), HashMap::new());
    let defines_columns = matches!(
        plan,
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(_)
    );
    let rewrite = |expression: Expr| {
        let column =
            defines_columns.then(|| expression.qualified_name()).map(|(relation, name)| Column::new(relation, name));
        let (typed, finisher) = scope.rewrite_output(expression)?;
        if let Some(column) = column {
            finishers.extend(finisher.map(|finisher| (column.clone(), finisher)));
            defined.insert(column, typed.class);
        }
        let expression = match is_sort {
            // A stored column stays bare, so that a limit can prune files by it.
            true if typed.class == TypeClass::FiniteFloat => typed.expression,
            true => typed.make_comparable().normalize_zero().expression,
            false => typed.expression,
        };
        Ok(Transformed::yes(if is_filter { rewrite_in_subqueries(expression, true)? } else { expression }))
    };
    let plan = map_named_expressions(plan, rewrite)?.data.recompute_schema()?;
    let plan = if finishers.is_empty() { plan } else { apply_finishers(scope.context, plan, finishers)? };
    let get_class =
        |column: Column| defined.get(&column).or(scope.classes.get(&column)).copied().unwrap_or(TypeClass::Other);
    let classes = plan.schema().columns().into_iter().map(get_class).collect();
    Ok((plan, classes))
}

fn apply_finishers(
    context: Context,
    plan: LogicalPlan,
    mut finishers: HashMap<Column, Finisher>,
) -> Result<LogicalPlan> {
    let finish = |column: Column| match finishers.remove(&column) {
        Some(finisher) => {
            Ok(finisher.apply(context, column.clone().into())?.alias_qualified(column.relation, column.name))
        }
        None => Ok(Expr::Column(column)),
    };
    // The analyzer removes the grouping id.
    let columns = plan.schema().columns().into_iter().filter(|column| column.name != Aggregate::INTERNAL_GROUPING_ID);
    let columns = columns.map(finish).collect::<Result<_>>()?;
    Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?))
}

/// Casts each column of the inputs to the type that PostgreSQL gives it.
fn unify_union(mut union: Union) -> Result<LogicalPlan> {
    let unify_column = |index: usize| {
        let get_column = |input: &Arc<LogicalPlan>| {
            let (relation, field) = input.schema().qualified_field(index);
            Typed {
                expression: Expr::from((relation, field)),
                data_type: field.data_type().clone(),
                class: TypeClass::Other,
            }
        };
        unify_types(union.inputs.iter().map(get_column).collect())
    };
    let columns: Vec<Vec<Typed>> = (0..union.schema.fields().len()).map(unify_column).collect();
    for (index, input) in union.inputs.iter_mut().enumerate() {
        if columns.iter().any(|column| matches!(column[index].expression, Expr::Cast(_))) {
            let name = |(column, name): (&Vec<Typed>, Column)| {
                column[index].expression.clone().alias_qualified(name.relation, name.name)
            };
            let expressions = columns.iter().zip(input.schema().columns()).map(name).collect();
            *input = Arc::new(LogicalPlan::Projection(Projection::try_new(expressions, input.clone())?));
        }
    }
    TypeCoercionRewriter::coerce_union(union)
}

fn rewrite_values(scope: &Scope, Values { schema, values: rows }: Values) -> Result<(LogicalPlan, Vec<TypeClass>)> {
    let (row_count, mut columns) = (rows.len(), vec![Vec::new(); schema.fields().len()]);
    for row in rows {
        for (column, value) in columns.iter_mut().zip(row) {
            // A cast that the query states is inside a call of `EXPLICIT_CAST`, so this one is the planner's.
            let value = if let Expr::Cast(cast) = value { *cast.expr } else { value };
            let value = match value {
                Expr::Literal(null, _) if null.is_null() => Expr::Literal(datafusion::common::ScalarValue::Null, None),
                other => other,
            };
            column.push(scope.rewrite(value)?);
        }
    }
    let columns: Vec<Vec<Typed>> = columns.into_iter().map(unify_types).collect();
    let rows = (0..row_count).map(|row| columns.iter().map(|column| column[row].expression.clone()).collect());
    Ok((LogicalPlanBuilder::values(rows.collect())?.build()?, columns.iter().map(unite_classes).collect()))
}
