//! Answers what Postgres clients ask about the server and its catalog.
//!
//! The rewriting that this takes can change a query's meaning, as by dropping a subquery. So it is kept from
//! every query that names a stored table.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray, new_null_array};
use arrow::datatypes::DataType::{Int32, Utf8};
use datafusion::catalog::SchemaProvider;
use datafusion::common::exec_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, TableFactor, Value, VisitMut, VisitorMut, visit_relations};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use crate::catalog::Tables;
use crate::functions::{scalar, with_forms};
use crate::guard::parse_with;
use crate::{Error, Result, Zone};

/// The settings of a Postgres session that cannot be changed.
const FIXED_SETTINGS: [(&str, &str); 16] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "on"),
    ("in_hot_standby", "off"),
    ("integer_datetimes", "on"),
    ("IntervalStyle", "postgres"),
    ("is_superuser", "off"),
    ("max_identifier_length", "100"),
    ("search_path", "public"),
    ("server_encoding", "UTF8"),
    ("server_version", "16.0"),
    ("server_version_num", "160000"),
    ("standard_conforming_strings", "on"),
    ("transaction_isolation", "read committed"),
    ("transaction_read_only", "on"),
];

/// Returns the name and value of each setting of a session in `zone`.
pub fn list_settings(zone: Zone) -> impl Iterator<Item = (&'static str, String)> {
    FIXED_SETTINGS.into_iter().map(|(name, value)| (name, value.into())).chain([("TimeZone", zone.to_string())])
}

/// These give null: Weir has no comments and no sequences, and its sizes are in `weir_files`.
const UNKNOWN: [&str; 7] = [
    "col_description",
    "obj_description",
    "pg_database_size",
    "pg_get_serial_sequence",
    "pg_size_pretty",
    "pg_table_size",
    "shobj_description",
];

const SIGNS: [&str; 12] = [
    "pg_",
    "information_schema",
    "current_catalog",
    "current_database",
    "current_schema",
    "current_setting",
    "current_user",
    "session_user",
    "version",
    "::reg",
    "format_type",
    "show",
];

/// The statement as DataFusion can run it, if it is about the server or its catalog.
pub(crate) fn rewrite(text: &str, tables: &Tables) -> Result<Option<Statement>> {
    let lowercase = text.to_lowercase();
    if !SIGNS.iter().any(|sign| lowercase.contains(sign)) {
        return Ok(None);
    }
    let parsed = Parser::parse_sql(&PostgreSqlDialect {}, text).unwrap_or_default();
    let Ok([mut statement]) = <[_; 1]>::try_from(parsed) else { return Ok(None) };
    let is_stored = |name: &ast::ObjectName| {
        let parts: Vec<String> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())).collect();
        parts.iter().rev().nth(1).is_none_or(|schema| schema == "public")
            && parts.iter().any(|it| tables.table_exist(it))
    };
    if visit_relations(
        &statement,
        |name| if is_stored(name) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
    )
    .is_break()
    {
        return Ok(None);
    }
    let text = match &statement {
        ast::Statement::ShowVariable { variable } => {
            let words: Vec<String> = variable.iter().map(|word| word.value.to_lowercase()).collect();
            let name = words.join("_").replace("_level", "").replace("time_zone", "timezone").replace(['\'', '"'], "");
            format!("SELECT current_setting('{name}') AS \"{name}\"")
        }
        ast::Statement::Query(_) if lowercase.contains("search_path") => {
            statement.visit(&mut Adapter).break_value().map_or(Ok(()), Err)?;
            statement.to_string()
        }
        ast::Statement::Query(_) => text.into(),
        _ => return Ok(None),
    };
    let mut statements = PostgresCompatibilityParser::new().parse(&text).map_err(DataFusionError::from)?;
    statements.visit(&mut TypeNames).break_value().map_or(Ok(()), Err)?;
    Ok(statements.pop().map(|statement| Statement::Statement(statement.into())))
}

/// Answers `IN (the schemas of the search path)`, which Grafana spells with a subquery that DataFusion cannot run.
struct Adapter;

impl VisitorMut for Adapter {
    type Break = Error;

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        if let Expr::InSubquery { expr, subquery, negated } = expression
            && subquery.to_string().contains("current_setting('search_path')")
        {
            let list = vec![Expr::value(Value::SingleQuotedString("public".into()))];
            *expression = Expr::InList { expr: expr.clone(), list, negated: *negated };
        }
        ControlFlow::Continue(())
    }
}

struct TypeNames;

impl VisitorMut for TypeNames {
    type Break = Error;

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, alias, .. } = factor
            && name.to_string().eq_ignore_ascii_case("information_schema.columns")
        {
            let name = alias.as_ref().map_or("columns".into(), |alias| alias.name.to_string());
            match parse_with(&format!("({}) AS {name}", include_str!("columns.sql")), |it| it.parse_table_factor()) {
                Ok(renamed) => *factor = renamed,
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }
}

/// Gives a new session `pg_catalog` and its functions.
pub(crate) async fn furnish(session: &SessionContext, zone: Zone) -> Result<()> {
    datafusion_pg_catalog::setup_pg_catalog(session, "weir", EmptyContextProvider).map_err(|error| *error)?;
    let setting = move |name: Option<&str>| {
        let name = name.unwrap_or_default();
        let found = list_settings(zone).find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| Some(value)).ok_or_else(|| exec_datafusion_err!("there is no setting `{name}`"))
    };
    session.register_udf(scalar("current_setting", &[Utf8], 0, Utf8, move |arguments| {
        Ok(Arc::new(arguments[0].as_string::<i32>().iter().map(setting).collect::<Result<StringArray, _>>()?))
    }));
    let version = concat!("PostgreSQL 16.0 (Weir ", env!("CARGO_PKG_VERSION"), ")");
    session.register_udf(scalar("version", &[], 0, Utf8, move |_| Ok(Arc::new(StringArray::from(vec![version])))));
    // Drivers ask with this for the types of extensions, of which there are none.
    session.register_udf(scalar("to_regtype", &[Utf8], 0, Int32, |names| {
        Ok(Arc::new(Int32Array::new_null(names[0].len())))
    }));
    for name in UNKNOWN {
        let nothing = |arguments: &[ArrayRef]| Ok(new_null_array(&Utf8, arguments[0].len()));
        session.register_udf(with_forms(name, Utf8, nothing, |given| (!given.is_empty()).then(|| given.into())));
    }
    // Objects are numbered as they are first seen. A client takes those numbers from one query to the next.
    session.sql("SELECT oid FROM pg_catalog.pg_class").await?.collect().await?;
    Ok(())
}
