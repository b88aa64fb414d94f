//! PostgreSQL's scope of names in `ORDER BY`: a bare name is an output column first, and any other key is an
//! expression over the input columns. DataFusion prefers the output columns in both.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, TableFactor, Value, Visit,
    visit_expressions,
};

use super::{SortScope, parse_template};
use crate::term::name_of;

fn get_column(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Identifier(column) => Some(column),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

fn get_cast_column(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => get_cast_column(expr),
        other => get_column(other),
    }
}

fn get_output_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(name_of(alias)),
        SelectItem::UnnamedExpr(expression) => get_cast_column(expression).map(name_of),
        _ => None,
    }
}

fn collect_column_names(syntax: &impl Visit) -> HashSet<String> {
    let mut names = HashSet::new();
    let _ = visit_expressions(syntax, |part| {
        names.extend(get_column(part).map(name_of));
        ControlFlow::<()>::Continue(())
    });
    names
}

/// Gives a cast of a column the column's name, unless another output column may have that name.
pub(super) fn name_cast_columns(select: &mut Select) {
    if select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
    {
        return;
    }
    let names: Vec<String> = select.projection.iter().filter_map(get_output_name).collect();
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr @ Expr::Cast { .. }) = item
            && let Some(alias) = get_cast_column(expr).cloned()
            && names.iter().filter(|name| **name == name_of(&alias)).count() == 1
        {
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

/// Gives an unnamed cast of a column a name of its own, if only other expressions among `keys` use that column.
fn rename_sorted_casts(select: &mut Select, keys: &[OrderByExpr]) {
    for item in &mut select.projection {
        let SelectItem::UnnamedExpr(expr @ Expr::Cast { .. }) = item else { continue };
        let Some(name) = get_cast_column(expr).map(name_of) else { continue };
        let uses: Vec<&Expr> =
            keys.iter().map(|key| &key.expr).filter(|key| collect_column_names(*key).contains(&name)).collect();
        if !uses.is_empty() && uses.iter().all(|key| !matches!(key, Expr::Identifier(_)) && *key != &*expr) {
            *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
        }
    }
}

/// If a sort key uses an input column that an output column hides, computes the keys in a subquery and returns true.
pub(super) fn resolve_sort_keys(query: &mut Query, scope: SortScope) -> Result<bool> {
    let (SetExpr::Select(select), Some(order_by)) = (&mut *query.body, &mut query.order_by) else { return Ok(false) };
    let OrderByKind::Expressions(keys) = &mut order_by.kind else { return Ok(false) };
    if select.distinct.is_some() {
        rename_sorted_casts(select, keys);
    }
    name_cast_columns(select);
    let input_names = collect_column_names(&select.projection);
    let get_hidden_name = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { expr, alias } if get_column(expr).map(name_of) != Some(name_of(alias)) => {
            // With DISTINCT there is no subquery to try, so the name must be known as an input.
            Some(name_of(alias)).filter(|name| select.distinct.is_none() || input_names.contains(name))
        }
        _ => None,
    };
    let hidden_names: HashSet<String> = select.projection.iter().filter_map(get_hidden_name).collect();
    let uses_hidden_column =
        |key: &Expr| !matches!(key, Expr::Identifier(_)) && !collect_column_names(key).is_disjoint(&hidden_names);

    // A key that repeats an output expression becomes that column's name.
    for key in keys.iter_mut().filter(|key| uses_hidden_column(&key.expr)) {
        let get_alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } if *expr == key.expr => Some(alias.clone()),
            _ => None,
        };
        if let Some(alias) = select.projection.iter().find_map(get_alias) {
            key.expr = Expr::Identifier(alias);
        }
    }
    if scope == SortScope::Output || !keys.iter().any(|key| uses_hidden_column(&key.expr)) {
        return Ok(false);
    }
    if select.distinct.is_some() {
        return datafusion::common::not_impl_err!(
            "with DISTINCT, ORDER BY cannot use an input column that has the name of an output column; rename the output column"
        );
    }

    let output_names: HashSet<String> = select.projection.iter().filter_map(get_output_name).collect();
    let mut key_names = Vec::new();
    for key in keys {
        match &key.expr {
            Expr::Identifier(name) if output_names.contains(&name_of(name)) => {}
            Expr::Value(position) if matches!(position.value, Value::Number(..)) => {}
            _ => {
                let alias = Ident::new(key_names.push_mut(format!("__sort_key_{}", key_names.len())).as_str());
                let expr = std::mem::replace(&mut key.expr, Expr::Identifier(alias.clone()));
                select.projection.push(SelectItem::ExprWithAlias { expr, alias });
            }
        }
    }
    let mut outer =
        parse_template(&format!("SELECT * EXCLUDE ({}) FROM (SELECT 0) AS unsorted", key_names.join(", ")))?;
    if let SetExpr::Select(outer_select) = &mut *outer.body
        && let TableFactor::Derived { subquery, .. } = &mut outer_select.from[0].relation
    {
        std::mem::swap(&mut subquery.body, &mut query.body);
    }
    query.body = outer.body;
    Ok(true)
}
