//! Binds `$1`, `$name` and `?`. Values go into the plan, and never into the text.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr as Planned, LogicalPlan};
use datafusion::sql::sqlparser::ast::ValueWithSpan;
use datafusion::sql::sqlparser::ast::{self, Expr, Value, visit_expressions, visit_expressions_mut};

use crate::conformance::syntax::CAST_TO_NUMERIC;
use crate::conformance::{Semantics, cast_array};
use crate::dialect::{TEXT_LIST, call};
use crate::{Error, Result};

/// Text takes the type that its place in the query calls for.
fn is_open(kind: &DataType) -> bool {
    kind.is_string() || kind.is_null()
}

/// Numbers each `?`, and tells the planner the types that are `given`.
pub(crate) fn declare(statement: &mut ast::Statement, given: &Schema) {
    let mut marks = Vec::new();
    let _ = visit_expressions(&*statement, |expression| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), span }) = expression {
            marks.extend((name == "?").then_some(*span));
        }
        ControlFlow::<()>::Continue(())
    });
    marks.sort();
    let types: HashMap<&str, &DataType> = given.fields().iter().map(|it| (&**it.name(), it.data_type())).collect();
    let _ = visit_expressions_mut(statement, |expression| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), span }) = expression {
            if name == "?" {
                *name = format!("${}", marks.partition_point(|mark| mark < span) + 1);
            }
            if let Some(kind) = name.get(1..).and_then(|name| types.get(name)).filter(|kind| !is_open(kind)) {
                *expression =
                    call("arrow_cast", [expression.clone(), Expr::value(Value::SingleQuotedString(kind.to_string()))]);
            }
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The plan's parameters in order, each with the type that is given, or else called for, or else text.
fn wanted(plan: &LogicalPlan, given: &Schema) -> Result<Fields> {
    // One parameter may stand in places that call for different types.
    let mut inferred = plan.get_parameter_types().unwrap_or_default();
    let mut fields = BTreeMap::new();
    for id in plan.get_parameter_names()? {
        let name = id.get(1..).unwrap_or_default();
        let declared = given.field_with_name(name).ok().map(|field| field.data_type().clone());
        let called_for = inferred.remove(&id).flatten();
        let kind = declared.into_iter().chain(called_for).find(|kind| !is_open(kind)).unwrap_or(DataType::Utf8);
        fields.insert((name.len(), name.to_owned()), Field::new(name, kind, true));
    }
    Ok(fields.into_values().collect())
}

/// As [`wanted`], for a client that sends values in the types that it is told. So where text would do, this names
/// the type that the text would become.
pub(crate) fn described(plan: &LogicalPlan, given: &Schema) -> Result<Fields> {
    fn id(expr: &Planned) -> Option<&str> {
        match expr {
            Planned::Placeholder(it) => it.id.get(1..),
            Planned::ScalarFunction(it) if it.name() == TEXT_LIST => id(it.args.first()?),
            _ => None,
        }
    }
    let mut hints = HashMap::new();
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                let hint = match (part, node) {
                    (Planned::Cast(cast), _) => id(&cast.expr).zip(Some(cast.field.data_type().clone())),
                    (Planned::ScalarFunction(call), _) if call.name() == CAST_TO_NUMERIC => {
                        call.args.first().and_then(id).zip(Some(DataType::Decimal128(38, 10)))
                    }
                    (Planned::ScalarFunction(_), _) => id(part).zip(Some(DataType::new_list(DataType::Utf8, true))),
                    (_, LogicalPlan::Limit(_)) => id(part).zip(Some(DataType::Int64)),
                    _ => None,
                };
                hint.map(|(name, kind)| hints.entry(name.to_owned()).or_insert(kind));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let refined = |field: &Field| match hints.remove(field.name()).filter(|_| is_open(field.data_type())) {
        Some(kind) => field.clone().with_data_type(kind),
        None => field.clone(),
    };
    Ok(wanted(plan, given)?.iter().map(|field| &**field).map(refined).collect())
}

/// `values` has one row, and a column for each parameter.
pub(crate) fn bind(plan: LogicalPlan, values: &RecordBatch, semantics: Semantics) -> Result<LogicalPlan> {
    let value = |field: &arrow::datatypes::FieldRef| {
        let (name, kind) = (field.name(), field.data_type());
        let column = values.column_by_name(name);
        let column = column.ok_or_else(|| Error::Query(format!("the parameter ${name} has no value")))?;
        let value = cast_array(column, kind, semantics).and_then(|values| ScalarValue::try_from_array(&values, 0));
        Ok((
            name.clone(),
            value.map_err(|error| Error::Query(format!("the parameter ${name}: {}", error.strip_backtrace())))?,
        ))
    };
    let values: HashMap<_, _> = wanted(&plan, values.schema_ref())?.iter().map(value).collect::<Result<_>>()?;
    Ok(if values.is_empty() { plan } else { plan.with_param_values(values)? })
}
