//! Spellings that other databases take, and that DataFusion would refuse or misread.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SelectItem, Value, VisitMut, VisitorMut};

use crate::functions::scalar;

/// The function that reads `'{a,b}'` as a list.
pub(crate) const TEXT_LIST: &str = "parse_list";

/// Parameters that have a type must be declared before.
pub(crate) fn adapt(statement: &mut ast::Statement) {
    let _ = statement.visit(&mut Adapter);
}

pub(crate) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| ast::FunctionArg::Unnamed(it.into())).collect();
    Expr::Function(ast::Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

struct Adapter;

impl VisitorMut for Adapter {
    type Break = ();

    /// `FROM t` alone would give rows without columns, and two columns of one name an error.
    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        let mut names = HashSet::new();
        for (place, item) in (1..).zip(&mut select.projection) {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let mut bare = &*expr;
            while let Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::AtTimeZone { timestamp: expr, .. } = bare {
                bare = expr;
            }
            if !names.insert(bare.to_string()) {
                *item = SelectItem::ExprWithAlias {
                    alias: Ident::with_quote('"', format!("{bare}_{place}")),
                    expr: expr.clone(),
                };
            }
        }
        ControlFlow::Continue(())
    }

    /// Text in the place of a list would become a list of that one text.
    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<()> {
        if let Expr::AnyOp { right: list, .. }
        | Expr::AllOp { right: list, .. }
        | Expr::Cast { expr: list, data_type: ast::DataType::Array(_), .. } = expression
            && matches!(&**list, Expr::Value(it) if matches!(it.value, Value::SingleQuotedString(_) | Value::Placeholder(_)))
        {
            **list = call(TEXT_LIST, [Expr::clone(list)]);
        }
        ControlFlow::Continue(())
    }
}

pub(crate) fn text_list() -> ScalarUDF {
    scalar(TEXT_LIST, &[DataType::Utf8], 0, DataType::new_list(DataType::Utf8, true), |arguments| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in arguments[0].as_string::<i32>() {
            let wrong = |text| exec_datafusion_err!("{text:?} is not a list such as '{{a,b}}'");
            lists.append_option(text.map(|text| items(text).ok_or_else(|| wrong(text))).transpose()?);
        }
        Ok(Arc::new(lists.finish()))
    })
}

fn items(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.trim().strip_circumfix('{', '}')?.trim();
    let (mut letters, mut items) = (inner.chars().chain((!inner.is_empty()).then_some(',')), Vec::new());
    let (mut item, mut is_open, mut was_quoted) = (String::new(), false, false);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => item.push(letters.next()?),
            '"' => (is_open, was_quoted) = (!is_open, true),
            _ if is_open => item.push(letter),
            '{' | '}' => return None,
            ',' => {
                let own = if was_quoted { &item } else { item.trim_end() };
                items.push((was_quoted || !own.eq_ignore_ascii_case("null")).then(|| own.into()));
                (item, was_quoted) = (String::new(), false);
            }
            _ if letter.is_whitespace() && (item.is_empty() || was_quoted) => {}
            _ => item.push(letter),
        }
    }
    (!is_open).then_some(items)
}
