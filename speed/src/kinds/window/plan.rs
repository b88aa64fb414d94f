//! Takes a window's expressions apart. Each aggregate and each lag becomes a column, and what is left is scalar SQL.

use arrow::datatypes::{DataType, SchemaRef};
use weir_sql::{Error, Expression, Language, Part, Result, Term};

use super::frames::Frame;
use super::lanes::{family, has_carried_value};
use super::summaries::Function;
use crate::ViewInput;
use crate::kinds::fields_of;

/// The most rows in a window of rows, and the longest lag.
pub(super) const MAX_COUNT: usize = 1_000_000;

/// Functions that share a lane.
pub(super) struct Aggregates {
    term: Term,
    pub argument: Expression,
    pub functions: Vec<Function>,
    /// The place of each one's column.
    pub columns: Vec<usize>,
}

pub(super) struct Lag {
    pub argument: Expression,
    pub rows: usize,
}

pub(super) struct Plan {
    pub frame: Frame,
    pub keys: usize,
    input: SchemaRef,
    pub filter: Option<Expression>,
    pub aggregates: Vec<Aggregates>,
    pub lags: Vec<Lag>,
    pub select: Vec<Expression>,
    /// What `lags` and `select` read: the input, or for tumbling windows its time and key, then the aggregates,
    /// then the lags.
    fields: Vec<(String, DataType)>,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Query(reason.into()))
}

impl Plan {
    pub(super) fn new(frame: Frame, input: &ViewInput, filter: Option<Term>, language: &Language) -> Result<Self> {
        let kept = if matches!(frame, Frame::Tumbling(_)) { 1 + input.keys } else { input.columns.len() };
        Ok(Self {
            frame,
            keys: input.keys,
            input: input.schema.clone(),
            filter: filter.map(|term| language.compile_condition(&term, &input.schema)).transpose()?,
            aggregates: Vec::new(),
            lags: Vec::new(),
            select: Vec::new(),
            fields: fields_of(&input.schema, 0..kept),
        })
    }

    /// Returns how many values of each key its lags and aggregates keep outside the window.
    pub(super) fn count_retained_values(&self) -> usize {
        let carried = self.aggregates.iter().filter(|it| has_carried_value(it.functions[0], self.frame));
        carried.count() + self.lags.iter().map(|lag| lag.rows).sum::<usize>()
    }

    /// Returns the indices of the lanes that a checkpoint holds.
    pub(super) fn list_saved_lanes(&self) -> impl Iterator<Item = usize> {
        (0..self.aggregates.len()).filter(|&index| {
            matches!(self.frame, Frame::Rows(_)) || has_carried_value(self.aggregates[index].functions[0], self.frame)
        })
    }

    /// Returns the version of the SQL semantics, if the value of an expression depends on it.
    pub(super) fn get_semantics_version(&self) -> Option<u32> {
        let arguments = self.aggregates.iter().map(|it| &it.argument).chain(self.lags.iter().map(|lag| &lag.argument));
        arguments.chain(&self.filter).chain(&self.select).find_map(|expression| expression.semantics_version)
    }

    fn add(&mut self, kind: DataType) -> Term {
        Term::column(&self.fields.push_mut((format!("\u{1}{}", self.fields.len()), kind)).0)
    }

    fn compile(&self, term: &Term, language: &Language) -> Result<(Expression, DataType)> {
        let schema = weir_store::schema(self.fields.iter().map(|(name, kind)| (name.as_str(), kind.clone())));
        language.compile(term, &schema).map_err(|error| match error.to_string() {
            cause if cause.contains("no aggregate") => Error::Query(format!(
                "a window has {}, and no other aggregate, OVER, clock or random number",
                Function::NAMES
            )),
            _ => error,
        })
    }

    /// Call this for every expression before [`Self::select`] for any.
    pub(super) fn lift_aggregates(&mut self, term: &mut Term, language: &Language) -> Result<()> {
        term.replace(|part| {
            let Part::Call(name, arguments) = part else { return Ok(None) };
            let Some(function) = Function::named(name) else { return Ok(None) };
            match arguments.as_deref() {
                Some([argument]) => self.aggregate(function, argument, language).map(Some),
                _ => refuse(format!("write {name}(value), with one argument, and no DISTINCT, FILTER or OVER")),
            }
        })?;
        // In a tumbling window, a column stands for its last value.
        term.replace(|part| match part {
            Part::Column(name) if self.fields.iter().all(|(own, _)| own != name) => {
                self.aggregate(Function::Last, &Term::column(name), language).map(Some)
            }
            _ => Ok(None),
        })
    }

    fn aggregate(&mut self, function: Function, term: &Term, language: &Language) -> Result<Term> {
        term.clone().replace(|part| match part {
            Part::Call("lag", _) => refuse("an aggregate cannot hold a lag; read that from another window view"),
            Part::Column(name) if self.input.index_of(name).is_err() => {
                refuse("an aggregate cannot hold another; read that from another window view")
            }
            _ => Ok(None),
        })?;
        let (argument, kind) = language.compile(term, &self.input)?;
        let Some(kind) = function.gives(&kind) else { return refuse(format!("{term} is not a number")) };
        let shared =
            self.aggregates.iter().position(|it| it.term == *term && family(it.functions[0]) == family(function));
        let own = match shared {
            Some(at) => &mut self.aggregates[at],
            None => self.aggregates.push_mut(Aggregates {
                term: term.clone(),
                argument,
                functions: vec![],
                columns: vec![],
            }),
        };
        if let Some(at) = own.functions.iter().position(|&known| known == function) {
            return Ok(Term::column(&self.fields[own.columns[at]].0));
        }
        own.functions.push(function);
        own.columns.push(self.fields.len());
        Ok(self.add(kind))
    }

    /// Adds a column to the view, and returns its type.
    pub(super) fn select(&mut self, mut term: Term, language: &Language) -> Result<DataType> {
        term.replace(|part| {
            let Part::Call("lag", arguments) = part else { return Ok(None) };
            let (lagged, rows) = match arguments.as_deref() {
                Some([lagged]) => (lagged, 1.0),
                Some([lagged, rows]) => (lagged, rows.as_number().unwrap_or(0.0)),
                _ => return refuse("write lag(value) or lag(value, 5), without OVER"),
            };
            if rows.fract() != 0.0 || !(1..=MAX_COUNT).contains(&(rows as usize)) {
                return refuse(format!("a lag is a whole number of rows, from 1 to {MAX_COUNT}"));
            }
            let (argument, kind) = self.compile(lagged, language)?;
            self.lags.push(Lag { argument, rows: rows as usize });
            Ok(Some(self.add(kind)))
        })?;
        let (expression, kind) = self.compile(&term, language)?;
        self.select.push(expression);
        Ok(kind)
    }
}
