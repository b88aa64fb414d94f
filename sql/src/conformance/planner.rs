//! Extensions of DataFusion's SQL planner, for the types that it would resolve differently from PostgreSQL.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};
use datafusion_pg_catalog::pg_catalog::oid_type_planner::PgOidTypePlanner;

use super::time::arithmetic::get_function_name;
use super::time::{INTERVAL, LOCAL_TIMESTAMP, TIME_OF_DAY, is_time_of_day};

#[derive(Debug)]
pub(super) struct Types {
    /// Whether the session has `pg_catalog`, and so types such as `regclass`.
    pub has_catalog: bool,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match sql_type {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => weir_store::time_type(),
            ast::DataType::Timestamp(None, _) => LOCAL_TIMESTAMP,
            ast::DataType::Time(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME_OF_DAY,
            ast::DataType::Time(Some(0), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time32(TimeUnit::Second)
            }
            ast::DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => DataType::Float64,
            ast::DataType::CharacterVarying(None) => DataType::Utf8,
            _ if self.has_catalog => return PgOidTypePlanner.plan_type_field(sql_type),
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

/// Plans arithmetic on times and intervals as function calls, since DataFusion has no type for some of its results.
#[derive(Debug)]
pub(super) struct TimeOperators(Vec<Arc<ScalarUDF>>);

impl TimeOperators {
    pub(super) fn new(time_functions: &[Arc<ScalarUDF>]) -> Self {
        Self(time_functions.to_vec())
    }
}

impl ExprPlanner for TimeOperators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            // DataFusion has no type for the comparison of a duration with a string literal.
            _ if raw.right.as_literal().is_some_and(|literal| literal.data_type().is_string())
                && matches!(raw.left.get_type(schema), Ok(DataType::Duration(_)))
                && raw.op != BinaryOperator::StringConcat =>
            {
                return Ok(PlannerResult::Original(RawBinaryExpr { right: cast(raw.right, INTERVAL), ..raw }));
            }
            // Nor for that of times of day with different units.
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq
                if [&raw.right, &raw.left]
                    .iter()
                    .all(|operand| operand.get_type(schema).is_ok_and(|it| is_time_of_day(&it))) =>
            {
                let [left, right] = [raw.left, raw.right].map(|operand| cast(operand, TIME_OF_DAY));
                return Ok(PlannerResult::Original(RawBinaryExpr { left, right, ..raw }));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let find_function = || {
            // The left operand may be a long sum, whose type takes linear time to infer.
            let is_long_sum =
                |right: &DataType| right.is_numeric() && matches!(operator, Operator::Plus | Operator::Minus);
            let right = raw.right.get_type(schema).ok().filter(|right| !is_long_sum(right))?;
            let left = raw.left.get_type(schema).ok()?;
            // A parameter has no type yet. DataFusion infers it from the other operand of a binary expression.
            let has_parameter = [&raw.left, &raw.right].iter().any(|operand| matches!(operand, Expr::Placeholder(_)));
            let name = get_function_name(&left, operator, &right).filter(|_| !has_parameter)?;
            self.0.iter().find(|function| function.name() == name)
        };
        Ok(match find_function() {
            Some(function) => PlannerResult::Planned(function.call(vec![raw.left, raw.right])),
            None => PlannerResult::Original(raw),
        })
    }
}
