//! A `[rules.NAME]` section, and what follows the rows of one table for its rules.

mod batch;
mod candidates;
mod gaps;
mod key_state;
mod levels;
mod silence;
mod spans;
#[cfg(test)]
mod tests;
mod timer;
mod track;
mod trigger;
mod watch;

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use weir_ingest::Stream;
use weir_sql::{Expression, Language, Term};
use weir_store::time::Span;
use weir_store::{TableKind, TableSpec};

use crate::alerts::Alert;
use crate::{Error, Result};
pub(crate) use batch::Arrival;
use candidates::Guard;
pub(crate) use watch::{Watch, WatchState};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RuleConfig {
    /// The table that it watches. Required.
    input: String,
    /// The condition that [raises an alert](rules.md#raising-and-clearing). Default: none.
    when: Option<String>,
    /// How long `when` must be true before it raises an alert. Default: at once.
    r#for: Option<Span>,
    /// By how much a limit must be missed for the alert to clear. Not with `clear`. Default: none.
    deadband: Option<f64>,
    /// The condition that clears the alert. Default: none.
    clear: Option<String>,
    /// How long it must be false before the alert clears. Default: at once.
    clear_after: Option<Span>,
    /// A condition that must [follow](rules.md#one-thing-then-another) `when`. Default: none.
    then: Option<String>,
    /// How soon `then` must follow. Default: none.
    within: Option<Span>,
    /// How long a key may [send nothing](rules.md#silence). At least `"100ms"`. Not with `for`, `deadband`, `clear`,
    /// `clear_after`, `then` or `within`.
    /// Default: none.
    silent: Option<Span>,
    /// With `silent`, a list of keys to listen for from the start. Default: none.
    expect: Option<Vec<String>>,
    /// Or `"info"` or `"critical"`. Default: `"warning"`.
    #[serde(default)]
    severity: Severity,
    /// A plain text. Default: the condition, or the length of silence.
    message: Option<String>,
    /// An expression that names an alert's group. Default: the rule's name.
    group: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

/// A checked rule.
pub struct Rule {
    pub name: String,
    pub input: String,
    pub severity: &'static str,
    /// The `lateness` of its input if that is a stream, and otherwise 0.
    lateness: i64,
    /// Its alerts can go on while this stays the same, and its timers while `conditions` does too.
    subject: String,
    conditions: String,
    message: String,
    group: Option<Expression>,
    when: Condition,
    logic: Logic,
}

struct Condition {
    expression: Expression,
    /// A row for which it is true passes one of these. `None` if there is no telling.
    guards: Option<Vec<Guard>>,
}

enum Logic {
    Level(Level),
    /// `when` says which rows count.
    Silence {
        after: i64,
        expected: Vec<String>,
    },
}

struct Level {
    duration: i64,
    /// What must follow `when`, and within how long.
    then: Option<(Condition, i64)>,
    /// An alert lasts while this is not false.
    holds: Expression,
    /// The place of the column `full`, if the condition names it. A row that is not full is then missing data.
    full: Option<usize>,
    clear_after: i64,
}

impl Rule {
    /// `tables` are the tables that it may read, and `streams` has the `lateness` of each stream among them.
    pub fn new(
        name: &str,
        config: &RuleConfig,
        tables: &[TableSpec],
        streams: &[Arc<Stream>],
        language: &Language,
    ) -> Result<Self> {
        let table = crate::input(&config.input, tables);
        let lateness = streams.iter().find(|stream| stream.spec.name == config.input).map_or(0, |it| it.lateness);
        let rule =
            table.and_then(|table| config.check().and_then(|()| config.compile(name, table, lateness, language)));
        rule.map_err(|reason| Error::Invalid(format!("rule `{name}`: {reason}")))
    }

    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let then = self.get_level().and_then(|level| level.then.as_ref());
        [&self.when].into_iter().chain(then.map(|(then, _)| then))
    }

    fn get_level(&self) -> Option<&Level> {
        if let Logic::Level(level) = &self.logic { Some(level) } else { None }
    }

    /// Builds an alert without `details`. `group` defaults to the rule's name.
    fn build_alert(&self, key: Option<&str>, group: Option<&str>, start: i64) -> Alert {
        Alert {
            group_name: group.unwrap_or(&self.name).into(),
            severity: self.severity.into(),
            message: self.message.clone(),
            ..Alert::new(&self.name, &self.input, key, start)
        }
    }

    /// Returns the value of `group` for each of `rows`.
    fn evaluate_groups(&self, rows: &RecordBatch) -> Result<Vec<Option<String>>> {
        let Some(group) = &self.group else { return Ok(vec![None; rows.num_rows()]) };
        let names = arrow::compute::cast(&group.evaluate_each(rows, &mut Vec::new())?, &DataType::Utf8)?;
        Ok(names.as_string::<i32>().iter().map(|name| name.map(Into::into)).collect())
    }

    fn evaluate_group(&self, row: &RecordBatch) -> Result<Option<String>> {
        Ok(self.evaluate_groups(row)?.pop().flatten())
    }
}

/// Null for a row on which it fails. Those are counted in `faults`.
fn evaluate(condition: &Expression, rows: &RecordBatch, faults: &mut u64) -> Result<BooleanArray> {
    let mut failed = Vec::new();
    let values = condition.evaluate_each(rows, &mut failed)?;
    *faults += failed.len() as u64;
    Ok(values.as_boolean().clone())
}

impl RuleConfig {
    fn check(&self) -> Result<(), String> {
        let is_level = self.r#for.or(self.clear_after).or(self.within).is_some()
            || self.deadband.is_some()
            || self.clear.as_ref().or(self.then.as_ref()).is_some();
        Err(match self.silent {
            Some(Span(..100_000)) => "`silent` must be at least 100ms",
            Some(_) if is_level => "with `silent`, it takes no `for`, `deadband`, `clear`, `clear_after` or `then`",
            None if self.when.is_none() => "it needs `when`, a condition such as \"value > 80\", or `silent`",
            None if self.expect.is_some() => "`expect` applies only to a rule with `silent`",
            _ if self.then.is_some() != self.within.is_some() => "`then` and `within` go together",
            _ if self.then.is_some() && self.r#for.is_some() => "it takes `for` or `then`, and not both",
            _ if self.deadband.is_some() && self.clear.is_some() => "it takes `deadband` or `clear`, and not both",
            _ if self.deadband.is_some_and(|band| !(0.0..=f64::MAX).contains(&band)) => {
                "`deadband` must not be negative"
            }
            _ => return Ok(()),
        }
        .into())
    }

    fn compile(&self, name: &str, table: &TableSpec, lateness: i64, language: &Language) -> Result<Rule, String> {
        let (schema, within) = (&table.schema, |key: &'static str| move |error| format!("in `{key}`: {error}"));
        let parse = |key, text: &Option<String>| {
            text.as_ref().map(|text| language.parse(text, schema)).transpose().map_err(within(key))
        };
        let condition = |key, term: &Term| {
            let expression = language.compile_condition(term, schema).map_err(within(key))?;
            Ok::<_, String>(Condition { expression, guards: Guard::of(term, schema) })
        };
        let when = language.parse(self.when.as_deref().unwrap_or("true"), schema).map_err(within("when"))?;
        let (then, clear, group) =
            (parse("then", &self.then)?, parse("clear", &self.clear)?, parse("group", &self.group)?);
        let (first, length) = (condition("when", &when)?, |span: Option<Span>| span.map_or(0, |span| span.0));
        let (logic, message) = match self.silent {
            Some(after) => {
                let expected = self.expect.clone().unwrap_or_default();
                (Logic::Silence { after: after.0, expected }, format!("silent for {after}"))
            }
            None => {
                let second = then.as_ref().map(|then| condition("then", then)).transpose()?;
                let last = then.as_ref().unwrap_or(&when);
                let holds = match (&clear, self.deadband) {
                    (Some(clear), _) => {
                        condition("clear", clear).and_then(|_| condition("clear", &clear.clone().negated()))?.expression
                    }
                    (_, Some(band)) => {
                        condition("deadband", &last.widened(band).map_err(within("deadband"))?)?.expression
                    }
                    _ => second.as_ref().unwrap_or(&first).expression.clone(),
                };
                let (duration, clear_after) = (length(self.r#for), length(self.clear_after));
                let full = schema.index_of("full").ok().filter(|&at| {
                    *schema.field(at).data_type() == DataType::Boolean
                        && table.kind == TableKind::View
                        && last.columns().contains("full")
                });
                let level =
                    Level { duration, then: second.map(|it| (it, length(self.within))), holds, full, clear_after };
                (Logic::Level(level), Vec::from_iter(self.when.iter().chain(&self.then).cloned()).join(", then "))
            }
        };
        Ok(Rule {
            name: name.into(),
            input: table.name.clone(),
            severity: ["info", "warning", "critical"][self.severity as usize],
            lateness,
            subject: format!("{:?}", (table.key_names(), self.silent.map(|_| when.to_string()))),
            conditions: format!("{:?}", (when.to_string(), then.map(|it| it.to_string()))),
            message: self.message.clone().unwrap_or(message),
            group: group
                .map(|term| language.compile(&term, schema))
                .transpose()
                .map_err(within("group"))?
                .map(|it| it.0),
            when: first,
            logic,
        })
    }
}
