//! The key columns of a join with `USING`. DataFusion takes a key from a side that an outer join may leave null.

use std::ops::ControlFlow;

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, OrderBy, Query, Select, SelectItem, TableFactor, TableWithJoins,
    VisitMut, VisitorMut,
};

use super::parse_template;
use crate::dialect::call;
use crate::term::name_of;

/// The name of a key, and its value.
type JoinKey = (Ident, Expr);

/// A join with `USING` or `NATURAL`.
struct KeyedJoin {
    /// `None` for `NATURAL`.
    keys: Option<Vec<Ident>>,
    keeps_unmatched_left: bool,
    keeps_unmatched_right: bool,
}

fn read_keyed_join(operator: &JoinOperator) -> Option<KeyedJoin> {
    let (constraint, keeps_unmatched_left, keeps_unmatched_right) = match operator {
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (constraint, false, false),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (constraint, true, false),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (constraint, false, true),
        JoinOperator::FullOuter(constraint) => (constraint, true, true),
        _ => return None,
    };
    let keys = match constraint {
        JoinConstraint::Using(names) => names.iter().map(|name| name.0.last()?.as_ident().cloned()).collect(),
        JoinConstraint::Natural => None,
        _ => return None,
    };
    Some(KeyedJoin { keys, keeps_unmatched_left, keeps_unmatched_right })
}

fn get_relation_name(relation: &TableFactor) -> Option<Ident> {
    match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(alias.name.clone())
        }
        TableFactor::Table { name, args: None, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// Returns each key with its value, and the names of the relations, if `from` only joins named relations by the same keys.
fn resolve_keys(from: &[TableWithJoins], joins: &[KeyedJoin]) -> Option<(Vec<JoinKey>, Vec<Ident>)> {
    let ([from], first) = (from, joins.first()?) else { return None };
    let relations = [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
    let relations: Vec<Ident> = relations.map(get_relation_name).collect::<Option<_>>()?;
    // DataFusion matches each later join with the first relation's key.
    let is_supported = |join: &KeyedJoin| join.keys == first.keys && (joins.len() == 1 || !join.keeps_unmatched_right);
    let resolve = |key: &Ident| {
        let [left, right] = [0, 1].map(|side| Expr::CompoundIdentifier(vec![relations[side].clone(), key.clone()]));
        (key.clone(), if first.keeps_unmatched_right { call("coalesce", [left, right]) } else { left })
    };
    let keys = first.keys.as_ref().filter(|_| joins.len() == from.joins.len() && joins.iter().all(is_supported))?;
    Some((keys.iter().map(resolve).collect(), relations))
}

/// Expands `*`, and gives each unqualified key the value of the side that has one.
pub(super) fn resolve_join_keys(select: &mut Select, order_by: Option<&mut OrderBy>) -> Result<()> {
    let operators = select.from.iter().flat_map(|from| &from.joins).map(|join| &join.join_operator);
    let joins: Vec<KeyedJoin> = operators.filter_map(read_keyed_join).collect();
    let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let may_take_wrong_side =
        |join: &KeyedJoin| join.keeps_unmatched_right || (join.keeps_unmatched_left && has_wildcard);
    let has_plain_wildcards =
        select.projection.iter().all(|it| !matches!(it, SelectItem::Wildcard(_)) || it.to_string() == "*");
    let Some((keys, relations)) = resolve_keys(&select.from, &joins).filter(|_| has_plain_wildcards) else {
        return match joins.iter().any(may_take_wrong_side) {
            true => {
                not_impl_err!("this outer join with USING or NATURAL is not supported; write its condition with ON")
            }
            false => Ok(()),
        };
    };
    let mut projection = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(_) => {
                let names = keys.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>().join(", ");
                let others: Vec<String> =
                    relations.iter().map(|relation| format!("{relation}.* EXCLUDE ({names})")).collect();
                let get_key = |(key, value): &JoinKey| {
                    if joins[0].keeps_unmatched_right { key.to_string() } else { value.to_string() }
                };
                let items: Vec<String> = keys.iter().map(get_key).chain(others).collect();
                let template = parse_template(&format!("SELECT {}", items.join(", ")))?;
                projection.extend(template.body.as_select().into_iter().flat_map(|it| it.projection.clone()));
            }
            other => projection.push(other),
        }
    }
    select.projection = projection;
    if !joins[0].keeps_unmatched_right {
        return Ok(());
    }

    let mut output_names = Vec::new();
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(Expr::Identifier(alias)) = item
            && keys.iter().any(|(key, _)| name_of(key) == name_of(alias))
        {
            *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(alias.clone()), alias: alias.clone() };
        }
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            output_names.push(name_of(alias));
        }
    }
    let mut replacer = KeyReplacer { keys, subquery_depth: 0 };
    let from = std::mem::take(&mut select.from);
    let _ = select.visit(&mut replacer);
    select.from = from;
    replacer.keys.retain(|(key, _)| !output_names.contains(&name_of(key)));
    let _ = order_by.map(|order_by| order_by.visit(&mut replacer));
    Ok(())
}

struct KeyReplacer {
    keys: Vec<JoinKey>,
    subquery_depth: usize,
}

impl VisitorMut for KeyReplacer {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subquery_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subquery_depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expression, self.subquery_depth)
            && let Some((_, value)) = self.keys.iter().find(|(key, _)| name_of(key) == name_of(name))
        {
            *expression = value.clone();
        }
        ControlFlow::Continue(())
    }
}
