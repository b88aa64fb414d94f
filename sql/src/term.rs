//! An expression as it is written, so that windows and rules can take it apart.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::BinaryOperator::{self, And, Eq, Gt, GtEq, Lt, LtEq, Minus, Or, Plus};
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, UnaryOperator, Value, visit_expressions,
    visit_expressions_mut,
};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Term(pub(crate) Expr);

pub enum Part<'a> {
    Column(&'a str),
    /// The name is in lower case. It has no arguments here if it is more than a plain call, as with `DISTINCT`.
    Call(&'a str, Option<Vec<Term>>),
}

/// What must hold of one column for a condition to be true.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Text(String),
    AtLeast(f64),
    AtMost(f64),
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Term {
    pub fn column(name: &str) -> Self {
        Self(Expr::Identifier(Ident::with_quote('"', name)))
    }

    /// True where it is false.
    pub fn negated(self) -> Self {
        Self(Expr::UnaryOp { op: UnaryOperator::Not, expr: Expr::Nested(self.0.into()).into() })
    }

    pub fn as_column(&self) -> Option<&str> {
        column(&self.0)
    }

    pub fn as_number(&self) -> Option<f64> {
        number(&self.0)
    }

    pub fn columns(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let _ = visit_expressions(&self.0, |part| {
            names.extend(column(part).map(String::from));
            ControlFlow::<()>::Continue(())
        });
        names
    }

    /// Offers each column and call to `with`, the inner ones first, and puts what it returns in their place.
    pub fn replace(&mut self, mut with: impl FnMut(Part) -> Result<Option<Self>>) -> Result<()> {
        let outcome = visit_expressions_mut(&mut self.0, |part| {
            let other = match &*part {
                Expr::Identifier(name) => with(Part::Column(&name.value)),
                Expr::Function(call) => with(Part::Call(&call.name.to_string().to_lowercase(), arguments(call))),
                _ => Ok(None),
            };
            match other {
                Ok(None) => {}
                Ok(Some(Self(other @ Expr::Identifier(_)))) => *part = other,
                Ok(Some(Self(other))) => *part = Expr::Nested(other.into()),
                Err(error) => return ControlFlow::Break(error),
            }
            ControlFlow::Continue(())
        });
        outcome.break_value().map_or(Ok(()), Err)
    }

    /// The ways in which a condition can be true, each as the bounds that are plain to see, with their columns.
    pub fn bounds(&self) -> Vec<Vec<(&str, Bound)>> {
        bounds(&self.0)
    }

    /// The condition with each of its limits moved by `band`, so that it is true for longer.
    pub fn widened(&self, band: f64) -> Result<Self> {
        let (mut wider, mut measured) = (self.0.clone(), BTreeSet::new());
        widen(&mut wider, band, &mut measured);
        match measured.len() {
            1 => Ok(Self(wider)),
            _ => {
                Err(Error::Query("it needs one quantity that is compared by <, > or BETWEEN; or write `clear`".into()))
            }
        }
    }
}

fn bounds<'a>(condition: &'a Expr) -> Vec<Vec<(&'a str, Bound)>> {
    const MOST: usize = 32;
    let one = |name: &'a Expr, bound: Option<Bound>| Vec::from_iter(column(name).zip(bound));
    let text = |value: &Expr| match bare(value) {
        Expr::Value(value) if matches!(value.value, Value::SingleQuotedString(_)) => value.value.clone().into_string(),
        _ => None,
    };
    let ways = match bare(condition) {
        Expr::BinaryOp { left, op: Or, right } => [bounds(left), bounds(right)].concat(),
        Expr::BinaryOp { left, op: And, right } => {
            let others = bounds(right);
            bounds(left).iter().flat_map(|own| others.iter().map(move |other| [&own[..], other].concat())).collect()
        }
        Expr::BinaryOp { left, op: Eq, right } => {
            vec![[one(left, text(right).map(Bound::Text)), one(right, text(left).map(Bound::Text))].concat()]
        }
        Expr::BinaryOp { left: high, op: Gt | GtEq, right: low }
        | Expr::BinaryOp { left: low, op: Lt | LtEq, right: high } => {
            vec![[one(high, number(low).map(Bound::AtLeast)), one(low, number(high).map(Bound::AtMost))].concat()]
        }
        Expr::Between { expr, negated: true, low, high } => {
            vec![one(expr, number(low).map(Bound::AtMost)), one(expr, number(high).map(Bound::AtLeast))]
        }
        Expr::InList { expr, list, negated: false } => {
            list.iter().map(|it| one(expr, text(it).map(Bound::Text))).collect()
        }
        _ => Vec::new(),
    };
    if (1..=MOST).contains(&ways.len()) { ways } else { vec![Vec::new()] }
}

/// `measured` gains the side of each comparison that is not the limit.
fn widen(condition: &mut Expr, band: f64, measured: &mut BTreeSet<String>) {
    let shift = |limit: &mut Box<Expr>, op: BinaryOperator| {
        let right = Expr::Nested(Expr::value(Value::Number(format!("{band:?}"), false)).into()).into();
        **limit = Expr::Nested(Expr::BinaryOp { left: Expr::Nested(limit.clone()).into(), op, right }.into());
    };
    match condition {
        Expr::Nested(inner) => widen(inner, band, measured),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => widen(expr, -band, measured),
        Expr::BinaryOp { left, op: And | Or, right } => {
            [left, right].into_iter().for_each(|side| widen(side, band, measured))
        }
        Expr::BinaryOp { left, op: op @ (Gt | GtEq | Lt | LtEq), right } => {
            measured.insert(bare(if number(left).is_some() { right } else { left }).to_string());
            shift(right, if matches!(op, Gt | GtEq) { Minus } else { Plus });
        }
        Expr::Between { expr, negated, low, high } => {
            measured.insert(bare(expr).to_string());
            shift(low, if *negated { Plus } else { Minus });
            shift(high, if *negated { Minus } else { Plus });
        }
        _ => {}
    }
}

fn bare(expression: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expression { bare(inner) } else { expression }
}

fn column(expression: &Expr) -> Option<&str> {
    if let Expr::Identifier(name) = bare(expression) { Some(&name.value) } else { None }
}

fn number(expression: &Expr) -> Option<f64> {
    match bare(expression) {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => number(expr).map(|number| -number),
        Expr::Value(value) if matches!(value.value, Value::Number(..)) => value.to_string().parse().ok(),
        _ => None,
    }
}

/// `*` counts as a value that is never null.
fn arguments(call: &Function) -> Option<Vec<Term>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let texts: Vec<String> = list.args.iter().map(ToString::to_string).collect();
    let term = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expression)) => Some(Term(expression.clone())),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Some(Term(Expr::value(Value::Number("1".into(), false)))),
        _ => None,
    };
    let is_plain = call.to_string() == format!("{}({})", call.name, texts.join(", "));
    list.args.iter().map(term).collect::<Option<_>>().filter(|_| is_plain)
}

/// As SQL reads it: in lower case, unless it is quoted.
pub(crate) fn name_of(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}
