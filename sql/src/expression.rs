//! A scalar SQL expression from the configuration, evaluated in this process on rows at hand.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, DurationMicrosecondType, Float64Type, SchemaRef, TimeUnit};
use chrono_tz::Tz;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::DFParser;

use crate::conformance::{self, Mode, Semantics, Zone};
use crate::functions::times;
use crate::grammar::Grammar;
use crate::{Error, Result, guard, session};

/// Evaluation recurses once per operator, on threads with ordinary stacks.
pub(crate) const MAX_TERMS: usize = 500;

#[derive(Clone)]
pub struct Expression {
    physical: Arc<dyn PhysicalExpr>,
    pub data_type: DataType,
    /// The version of the SQL semantics, if the values depend on it.
    pub semantics_version: Option<u32>,
}

/// Returns a session for scalar expressions in `zone`.
pub(crate) fn create_state(zone: Tz) -> Result<SessionState> {
    let mut state = get_semantics(zone).install(SessionContext::new_with_config(session::settings()).state())?;
    times::functions(zone).into_iter().try_for_each(|function| state.register_udf(function.into()).map(drop))?;
    Ok(state)
}

fn get_semantics(zone: Tz) -> Semantics {
    Semantics { zone: Zone::Named(zone), mode: Mode::Record }
}

impl Expression {
    /// `zone` is that of local times in `text` and in its values.
    pub fn compile(text: &str, input: &SchemaRef, zone: Tz) -> Result<Self> {
        Self::compile_in(&create_state(zone)?, zone, text, input)
    }

    /// `state` is from [`create_state`], with the same `zone`.
    pub(crate) fn compile_in(state: &SessionState, zone: Tz, text: &str, input: &SchemaRef) -> Result<Self> {
        guard::check_length(text, MAX_TERMS)?;
        let schema = DFSchema::try_from(input.clone())?;
        let mut syntax = DFParser::parse_sql_into_expr_with_dialect(text, &Grammar)?;
        conformance::syntax::rewrite(&mut syntax.expr, Default::default())?;
        let expression = state.create_logical_expr_from_sql_expr(syntax, &schema)?;
        let needs_more = |part: &Expr| match part {
            Expr::ScalarFunction(call) => {
                call.func.signature().volatility == Volatility::Volatile || is_clock(call.name())
            }
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_) | Expr::Placeholder(_) => true,
            _ => false,
        };
        if expression.exists(|part| Ok(needs_more(part)))? {
            return Err(Error::Query(
                "its value must follow from one record: no aggregate, window, clock or random number".into(),
            ));
        }
        if let Expr::Alias(alias) = &expression {
            return Err(Error::Query(format!("`{}` stands after the end of the expression", alias.name)));
        }
        let (expression, is_versioned) = get_semantics(zone).conform_expression(state, expression, &schema)?;
        let physical = state.create_physical_expr(expression, &schema)?;
        Ok(Self {
            data_type: physical.data_type(input)?,
            physical,
            semantics_version: is_versioned.then_some(conformance::VERSION),
        })
    }

    pub fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.physical.evaluate(rows)?.into_array(rows.num_rows())?)
    }

    /// The values, made [`plain`]. A row for which it fails, as by a division by zero, gives null and is put in `failed`.
    pub fn evaluate_each(&self, rows: &RecordBatch, failed: &mut Vec<usize>) -> Result<ArrayRef> {
        let (mut left, mut done) = (vec![(0, rows.num_rows())], Vec::new());
        while let Some((start, count)) = left.pop() {
            match self.evaluate(&rows.slice(start, count)) {
                Ok(values) => done.push(values),
                Err(_) if count > 1 => left.extend([(start + count / 2, count - count / 2), (start, count / 2)]),
                Err(_) => {
                    done.push(new_null_array(&self.data_type, count));
                    failed.extend(start..start + count);
                }
            }
        }
        match &done[..] {
            [whole] => plain(whole),
            pieces => plain(&concat(&pieces.iter().map(|piece| piece as &dyn Array).collect::<Vec<_>>())?),
        }
    }
}

/// Which of the five types of a stream's columns stands for `kind`, if one does. A duration is in seconds.
pub fn plain_type(kind: &DataType) -> Option<DataType> {
    Some(match kind {
        _ if kind.is_integer() => DataType::Int64,
        _ if kind.is_numeric() => DataType::Float64,
        DataType::Duration(_) | DataType::Null => DataType::Float64,
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::Timestamp(..) | DataType::Date32 => weir_store::time_type(),
        DataType::Boolean => DataType::Boolean,
        _ => return None,
    })
}

/// Values as their [`plain_type`]. NaN and infinity are missing values, and become null.
pub fn plain(values: &ArrayRef) -> Result<ArrayRef> {
    let values = match (values.data_type(), plain_type(values.data_type())) {
        (DataType::Duration(_), _) => {
            let micros = cast(values, &DataType::Duration(TimeUnit::Microsecond))?;
            Arc::new(micros.as_primitive::<DurationMicrosecondType>().unary::<_, Float64Type>(|it| it as f64 / 1e6))
        }
        (kind, Some(plain)) if *kind != plain => cast(values, &plain)?,
        _ => values.clone(),
    };
    Ok(weir_store::nullify_non_finite(&values))
}

fn is_clock(function: &str) -> bool {
    ["now", "current_date", "current_time"].contains(&function)
}
