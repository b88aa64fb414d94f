//! Lets through only single statements that read.

use arrow::datatypes::Schema;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SQLOptions;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::conformance::syntax::SortScope;
use crate::grammar::Grammar;
use crate::{Error, Result, conformance, dialect, parameters, shipped};

/// Planning time grows with the square of a chain of operators. Values in a list do not count.
pub(crate) const MAX_TERMS: usize = 5_000;

pub(crate) fn check_length(text: &str, most: usize) -> Result<()> {
    // A text that cannot be split fails in the parser, with a better message.
    let tokens = Tokenizer::new(&Grammar, text).tokenize().unwrap_or_default();
    let is_value = |token: &&Token| {
        matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    if tokens.iter().filter(|token| !is_value(token)).count() > most {
        return Err(Error::Query(format!("the SQL has more than the limit of {most} operators, names and keywords")));
    }
    Ok(())
}

/// Reads a piece of SQL, such as an expression.
pub(crate) fn parse_with<T>(text: &str, read: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    let parsed = Parser::new(&Grammar).try_with_sql(text).and_then(|mut parser| read(&mut parser));
    Ok(parsed.map_err(DataFusionError::from)?)
}

pub(crate) fn parse_statement(text: &str) -> Result<Statement> {
    let statements = Vec::from(DFParser::parse_sql_with_dialect(text, &Grammar)?);
    let count = statements.len();
    let [statement] =
        <[_; 1]>::try_from(statements).map_err(|_| Error::Query(format!("expected one SQL statement, got {count}")))?;
    Ok(statement)
}

/// The plan still lacks the values of its parameters, whose types are `given`.
pub(crate) async fn plan(
    state: &SessionState,
    mut statement: Statement,
    given: &Schema,
    projections: &shipped::Projections,
) -> Result<LogicalPlan> {
    let read_only =
        || Error::Query("SQL is read-only: only SELECT, VALUES, EXPLAIN, SHOW and DESCRIBE are allowed".into());
    let reading = reading(&mut statement).ok_or_else(read_only)?;
    shipped::expand(reading, projections)?;
    parameters::declare(reading, given);
    dialect::adapt(reading);
    let mut plan = plan_in_scope(state, statement.clone(), SortScope::Input).await?;
    if let (Err(_), true) = plan {
        plan = plan_in_scope(state, statement, SortScope::Output).await?;
    }
    let plan = plan.0.map_err(|error| with_table_names(error.into(), state))?;
    let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    options.verify_plan(&plan).map_err(|_| read_only())?;
    Ok(plan)
}

/// Returns the planner's result, and whether that depends on `scope`.
async fn plan_in_scope(
    state: &SessionState,
    mut statement: Statement,
    scope: SortScope,
) -> Result<(Result<LogicalPlan, DataFusionError>, bool)> {
    let depends_on_scope =
        reading(&mut statement).map_or(Ok(false), |query| conformance::syntax::rewrite(query, scope))?;
    Ok((state.statement_to_plan(statement).await, depends_on_scope))
}

fn reading(statement: &mut Statement) -> Option<&mut ast::Statement> {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Explain(explain) => reading(&mut explain.statement),
        Statement::Statement(statement) => Some(&mut **statement).filter(|statement| {
            matches!(
                statement,
                Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
            )
        }),
        _ => None,
    }
}

fn with_table_names(error: Error, state: &SessionState) -> Error {
    let tables = state.catalog_list().catalog("weir").and_then(|catalog| catalog.schema("public"));
    match (error, tables) {
        (Error::Query(message), Some(tables)) if message.contains("table 'weir.public.") => {
            let names = tables.table_names().join(", ");
            Error::Query(format!("{}; the tables are {names}", message.replace("weir.public.", "")))
        }
        (error, _) => error,
    }
}

/// Says what is wrong with a query, as far as that shows without its tables.
pub fn check_syntax(text: &str) -> Result<()> {
    check_length(text, MAX_TERMS)?;
    let is_query = reading(&mut parse_statement(text)?).is_some();
    is_query.ok_or_else(|| Error::Query("it is not one statement that reads".into()))
}
