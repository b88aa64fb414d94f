//! The queries of `sql/queries` as table functions: `SELECT * FROM worst_areas('traffic', start, end)`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem, TableAlias, TableFactor, VisitMut, VisitorMut};

use crate::guard::parse_with;
use crate::{Error, Result};

macro_rules! queries {
    ($($name:literal of $table:literal),*) => {
        [$(($name, $table, include_str!(concat!("../queries/", $name, ".sql")))),*]
    };
}

/// Each one's name, the table that its text reads, and the text.
const QUERIES: [(&str, &str, &str); 9] = queries![
    "congested_hours" of "traffic",
    "daily_profile" of "traffic",
    "feed_quality" of "gps",
    "free_flow_speed" of "traffic",
    "hourly_profile" of "traffic",
    "planning_time_index" of "traffic",
    "recurring_hot_spots" of "hotspots",
    "travel_time_index" of "traffic",
    "worst_areas" of "traffic"
];

const GPS_QUERY: &str = "feed_quality";

/// By table name, a select list that gives the table the columns that the text of `feed_quality` reads.
pub(crate) type Projections = BTreeMap<String, String>;

/// Whether the statement `text` may need [`Projections`].
pub(crate) fn may_read_gps(text: &str) -> bool {
    text.to_lowercase().contains(GPS_QUERY)
}

/// Replaces each call with the query's text.
pub(crate) fn expand(statement: &mut ast::Statement, projections: &Projections) -> Result<()> {
    statement.visit(&mut Expander(projections)).break_value().map_or(Ok(()), Err)
}

struct Expander<'a>(&'a Projections);

impl VisitorMut for Expander<'_> {
    type Break = Error;

    /// A subquery's order is not kept. So a query that only picks columns and rows of a call takes over its order.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Error> {
        if let (None, ast::SetExpr::Select(select)) = (&query.order_by, &mut *query.body)
            && select
                .projection
                .iter()
                .all(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::UnnamedExpr(ast::Expr::Identifier(_))))
            && select.distinct.is_none()
            && matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
            && let [ast::TableWithJoins { relation: call @ TableFactor::Table { .. }, joins }] = &mut select.from[..]
            && joins.is_empty()
            && expand_call(call, self.0).is_ok()
            && let TableFactor::Derived { subquery, .. } = call
        {
            query.order_by = subquery.order_by.take();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        expand_call(factor, self.0).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

fn expand_call(factor: &mut TableFactor, projections: &Projections) -> Result<()> {
    let TableFactor::Table { name, alias, args: Some(call), .. } = factor else { return Ok(()) };
    let called = name.to_string().to_lowercase();
    let Some((name, usual, text)) = QUERIES.into_iter().find(|(name, ..)| *name == called) else { return Ok(()) };
    let arguments: Vec<String> = call.args.iter().map(ToString::to_string).collect();
    let is_name = |table: &&str| table.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let table = arguments.first().and_then(|it| it.strip_circumfix('\'', '\'')).filter(is_name);
    let (table, condition) = match (table, &arguments[..]) {
        (Some(table), [_]) => (table, String::new()),
        (Some(table), [_, start, end]) => (table, format!("WHERE time >= instant({start}) AND time < instant({end})")),
        _ => {
            return Err(Error::Query(format!(
                "{name} takes a table's name such as '{usual}', and perhaps a start and an end"
            )));
        }
    };
    let source = match projections.get(table).filter(|_| name == GPS_QUERY) {
        Some(columns) => format!("(SELECT {columns} FROM \"{table}\") AS fixes"),
        None => format!("\"{table}\""),
    };
    let text = text
        .replace(&format!("= '{usual}'"), &format!("= '{table}' {}", condition.replacen("WHERE", "AND", 1)))
        .replace(&format!("FROM {usual}\n"), &format!("FROM (SELECT * FROM {source} {condition}) AS input\n"))
        .replace(&format!("('{usual}')"), &format!("({})", arguments.join(", ")));
    let named = TableAlias { explicit: true, name: Ident::new(name), columns: Vec::new(), at: None };
    let (subquery, alias) = (parse_with(&text, |parser| parser.parse_query())?, alias.take().or(Some(named)));
    *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
    Ok(())
}
