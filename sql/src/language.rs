//! The SQL of windows, rules and sinks: scalar expressions, with the functions that the configuration defines.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use arrow::datatypes::{DataType, SchemaRef};
use chrono_tz::Tz;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::SelectItem;
use datafusion::sql::sqlparser::tokenizer::Token;
use serde::Deserialize;

use crate::expression::{MAX_TERMS, create_state};
use crate::term::name_of;
use crate::{Error, Expression, Part, Result, Term, guard, plain_type};

/// A `[functions.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FunctionConfig {
    /// Their names. Default: `[]`.
    #[serde(default)]
    arguments: Vec<String>,
    /// An [expression of them](windows.md#your-own-functions). Required.
    sql: String,
}

pub struct Language {
    /// Each one's parameters, and its body with all calls of the others written out.
    functions: BTreeMap<String, (Vec<String>, Term)>,
    zone: Tz,
    /// Making it takes time, and many configurations need none.
    state: OnceLock<SessionState>,
}

impl Language {
    pub fn new(configs: &BTreeMap<String, FunctionConfig>, zone: Tz) -> Result<Self> {
        let mut language = Self { functions: BTreeMap::new(), zone, state: OnceLock::new() };
        configs.keys().try_for_each(|name| language.define(name, configs, &[]))?;
        Ok(language)
    }

    /// Defines the functions that it calls first.
    fn define(&mut self, name: &str, configs: &BTreeMap<String, FunctionConfig>, callers: &[&str]) -> Result<()> {
        let Some(config) = configs.get(name).filter(|_| !self.functions.contains_key(name)) else { return Ok(()) };
        let refuse = |reason: &dyn std::fmt::Display| Error::Query(format!("function `{name}`: {reason}"));
        let state = self.get_state()?;
        if state.scalar_functions().contains_key(name)
            || state.aggregate_functions().contains_key(name)
            || ["lag", "first", "last", "slope"].contains(&name)
        {
            return Err(refuse(&"SQL has a function of that name"));
        }
        if callers.contains(&name) || callers.len() > 32 {
            return Err(refuse(&"it calls itself, or is called through more than 32 others"));
        }
        let parameters: Vec<String> = config.arguments.iter().map(|name| name.to_lowercase()).collect();
        if (1..parameters.len()).any(|at| parameters[..at].contains(&parameters[at])) {
            return Err(refuse(&"two of its `arguments` have one name"));
        }
        let mut body = read(&config.sql).and_then(unnamed).map_err(|error| refuse(&error))?;
        body.replace(|part| match part {
            Part::Call(called, _) => self.define(called, configs, &[callers, &[name]].concat()).map(|()| None),
            Part::Column(column) if parameters.contains(&column.to_lowercase()) => Ok(None),
            Part::Column(column) => Err(refuse(&format!("`{column}` is not one of its `arguments`"))),
        })?;
        self.expand(&mut body).map_err(|error| refuse(&error))?;
        self.functions.insert(name.into(), (parameters, body));
        Ok(())
    }

    fn get_state(&self) -> Result<&SessionState> {
        match self.state.get() {
            Some(state) => Ok(state),
            None => create_state(self.zone).map(|state| self.state.get_or_init(|| state)),
        }
    }

    fn expand(&self, term: &mut Term) -> Result<()> {
        term.replace(|part| {
            let Part::Call(name, arguments) = part else { return Ok(None) };
            let Some((parameters, body)) = self.functions.get(name) else { return Ok(None) };
            let arguments = arguments.filter(|given| given.len() == parameters.len());
            let arguments =
                arguments.ok_or_else(|| Error::Query(format!("write {name}({})", parameters.join(", "))))?;
            let mut body = body.clone();
            body.replace(|part| match part {
                Part::Column(name) => {
                    Ok(parameters.iter().position(|it| *it == name.to_lowercase()).map(|at| arguments[at].clone()))
                }
                Part::Call(..) => Ok(None),
            })?;
            guard::check_length(&body.to_string(), MAX_TERMS).map(|()| Some(body))
        })
    }

    /// An expression over the columns of `input`, and the name that follows its `AS`, if one does.
    pub fn parse_named(&self, text: &str, input: &SchemaRef) -> Result<(Term, Option<String>)> {
        let (mut term, name) = read(text)?;
        self.expand(&mut term)?;
        term.replace(|part| {
            let Part::Column(name) = part else { return Ok(None) };
            let names = || input.fields().iter().map(|field| field.name().as_str());
            let found = names().find(|own| *own == name).or_else(|| names().find(|own| own.eq_ignore_ascii_case(name)));
            let unknown =
                || format!("there is no column `{name}`; the columns are {}", Vec::from_iter(names()).join(", "));
            found.map(|name| Some(Term::column(name))).ok_or_else(|| Error::Query(unknown()))
        })?;
        Ok((term, name))
    }

    pub fn parse(&self, text: &str, input: &SchemaRef) -> Result<Term> {
        self.parse_named(text, input).and_then(unnamed)
    }

    /// Also returns the type that [`Expression::evaluate_each`] gives.
    pub fn compile(&self, term: &Term, input: &SchemaRef) -> Result<(Expression, DataType)> {
        let expression = Expression::compile_in(self.get_state()?, self.zone, &term.to_string(), input)?;
        let kind = &expression.data_type;
        let odd = || Error::Query(format!("it gives {kind}, and not a number, text, time or boolean"));
        let kind = plain_type(kind).ok_or_else(odd)?;
        Ok((expression, kind))
    }

    pub fn compile_condition(&self, term: &Term, input: &SchemaRef) -> Result<Expression> {
        match self.compile(term, input)? {
            (condition, DataType::Boolean) => Ok(condition),
            _ => Err(Error::Query("it must be true or false, as in value > 80".into())),
        }
    }
}

fn read(text: &str) -> Result<(Term, Option<String>)> {
    guard::check_length(text, MAX_TERMS)?;
    let item = guard::parse_with(text, |parser| {
        parser.parse_select_item().and_then(|item| parser.expect_token(&Token::EOF).map(|_| item))
    })?;
    match item {
        SelectItem::UnnamedExpr(expression) => Ok((Term(expression), None)),
        SelectItem::ExprWithAlias { expr, alias } => Ok((Term(expr), Some(name_of(&alias)))),
        _ => Err(Error::Query("name each column; * stands for none here".into())),
    }
}

fn unnamed((term, name): (Term, Option<String>)) -> Result<Term> {
    name.map_or(Ok(term), |name| Err(Error::Query(format!("`{name}` stands after the end of the expression"))))
}
