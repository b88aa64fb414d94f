//! Makes an expression give PostgreSQL's value or an error, where DataFusion would give another value.
//!
//! ```text
//! text ─► grammar ─► syntax ─► DataFusion's planner ─► rewrite ─► type coercion ─► casts ─► optimizer ─► guards
//! ```
//! Every instant keeps the Arrow type of stored times, whose zone is UTC. The session's zone is held by the functions.
//! PostgreSQL's `numeric` is a `Float64` whose shortest decimal representation is the value. `rewrite` infers which
//! expressions are `numeric`, and gives those decimal arithmetic and rounding.

mod casts;
pub(crate) mod guards;
pub(crate) mod limits;
mod number;
mod planner;
mod rewrite;
pub(crate) mod syntax;
mod text;
mod time;

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result, internal_datafusion_err};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use crate::udf::Function;
pub(crate) use casts::cast_array;
pub use casts::format_as_text;
pub(crate) use time::literal::TimestampLiteral;
pub use time::zone::Zone;
pub(crate) use time::zone::ZoneConverter;

/// Increase it when the value of an expression changes, so that the views that store such values are rebuilt.
pub(crate) const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Query,
    /// An expression of the configuration, evaluated on each record. A floating-point result that is not finite is
    /// null, integer literals are 64 bits wide, and a local time in a repeated hour is an error.
    Record,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Semantics {
    pub zone: Zone,
    pub mode: Mode,
}

impl Semantics {
    /// Returns `state` with the functions and planners that the other methods require. It replaces those of another zone.
    pub(crate) fn install(self, state: SessionState) -> Result<SessionState> {
        let types = planner::Types { has_catalog: state.schema_for_ref("pg_catalog.pg_class").is_ok() };
        let mut state = SessionStateBuilder::new_from_existing(state).with_type_planner(Arc::new(types));
        let time_functions = time::create_functions(self).into_iter().map(Into::into).collect::<Vec<_>>();
        let planners = state.expr_planners().get_or_insert_default();
        planners.insert(0, Arc::new(planner::TimeOperators::new(&time_functions)));
        let mut state = state.build();
        let others = [number::create_functions(self.mode), text::create_functions(), casts::create_functions(self)];
        for function in others.into_iter().flatten().map(Into::into).chain(time_functions) {
            state.register_udf(function)?;
        }
        for function in number::sliding::create_aggregates() {
            state.register_udaf(function.into())?;
        }
        Ok(state)
    }

    /// Rewrites a plan from DataFusion's SQL planner. Its result has the final column types.
    pub(crate) fn conform_plan(self, state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
        let context = Context { state, semantics: self };
        let plan = TypeCoercion::new().analyze(rewrite::rewrite_plan(context, plan)?, state.config_options())?;
        rewrite::replace_casts_in_plan(context, plan)
    }

    /// Rewrites and simplifies a scalar expression over `schema`. Also returns whether its values may change with [`VERSION`].
    pub(crate) fn conform_expression(
        self,
        state: &SessionState,
        expression: Expr,
        schema: &DFSchema,
    ) -> Result<(Expr, bool)> {
        let context = Context { state, semantics: self };
        let options = SimplifyContext::builder().with_schema(Arc::new(schema.clone()));
        let simplifier = ExprSimplifier::new(options.with_config_options(state.config_options().clone()).build());
        let coerced = simplifier.coerce(rewrite::rewrite_expression(context, expression, schema)?, schema)?;
        let conformed = rewrite::replace_casts(context, coerced, schema).data()?;
        let is_versioned = depends_on_version(&conformed)?;
        Ok((simplifier.simplify(conformed)?, is_versioned))
    }
}

/// Whether `expression` calls one of Weir's functions. Plain arithmetic at its root has the values of DataFusion's.
fn depends_on_version(expression: &Expr) -> Result<bool> {
    match expression {
        Expr::ScalarFunction(call) if call.name() == number::arithmetic::ARITHMETIC => {
            call.args.iter().try_fold(false, |found, operand| Ok(found || depends_on_version(operand)?))
        }
        _ => expression.exists(|part| {
            Ok(matches!(part, Expr::ScalarFunction(call) if (call.func.inner().as_ref() as &dyn Any).is::<Function>()))
        }),
    }
}

/// What a rewrite needs of the session.
#[derive(Clone, Copy)]
struct Context<'a> {
    state: &'a SessionState,
    semantics: Semantics,
}

impl Context<'_> {
    fn call(self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let function = self.state.scalar_functions().get(name);
        let function = function.ok_or_else(|| internal_datafusion_err!("the function {name} is not registered"))?;
        Ok(Expr::ScalarFunction(ScalarFunction::new_udf(function.clone(), arguments)))
    }
}

/// Whether a literal of `data_type` can stand for a value of any type, as an untyped string or NULL does.
fn is_untyped(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_null()
}

/// Returns the length of the interval `text`, in microseconds.
pub(crate) fn parse_interval_length(text: &str) -> Result<i64> {
    time::interval::Interval::parse(text)?.get_length()
}
