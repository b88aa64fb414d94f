//! Finds the rows for which a condition may be true without evaluating it, so that a thousand thresholds cost
//! little more than one.

use arrow::array::{Array, AsArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use hashbrown::HashMap;
use weir_sql::{Bound, Term};

use crate::Result;

/// What a row must have, in one way that a condition can be true. It has at least one of the two.
pub(super) struct Guard {
    text: Option<(usize, String)>,
    limit: Option<(Side, f64)>,
}

/// A column, and whether its values count negated. Either way, they must reach the limit.
type Side = (usize, bool);

impl Guard {
    pub(super) fn of(condition: &Term, schema: &SchemaRef) -> Option<Vec<Self>> {
        let guard = |bounds: Vec<(&str, Bound)>| {
            let (mut text, mut limit) = (None, None);
            for (column, bound) in bounds {
                let (at, field) = schema.column_with_name(column)?;
                match (bound, field.data_type()) {
                    (Bound::Text(value), DataType::Utf8) => text = text.or(Some((at, value))),
                    (Bound::AtLeast(low), DataType::Float64 | DataType::Int64) => {
                        limit = limit.or(Some(((at, false), low)))
                    }
                    (Bound::AtMost(high), DataType::Float64 | DataType::Int64) => {
                        limit = limit.or(Some(((at, true), -high)))
                    }
                    _ => {}
                }
            }
            (text.is_some() || limit.is_some()).then_some(Self { text, limit })
        };
        condition.bounds().into_iter().map(guard).collect()
    }
}

/// One batch of rows, indexed for all guards on its table.
#[derive(Default)]
pub(super) struct Candidates<'a> {
    /// The rows of each text that a guard names, by column.
    texts: HashMap<usize, HashMap<&'a str, Vec<u32>>>,
    numbers: HashMap<usize, Float64Array>,
    /// The lowest limit of the guards without a text, and the rows that reach it, the highest first.
    ranked: HashMap<Side, (f64, Vec<(f64, u32)>)>,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(rows: &RecordBatch, guards: impl Iterator<Item = &'a Guard>) -> Result<Self> {
        let mut index = Self::default();
        for Guard { text, limit } in guards {
            if let Some((column, text)) = text {
                index.texts.entry(*column).or_default().entry(text).or_default();
            }
            let Some((side, limit)) = *limit else { continue };
            if !index.numbers.contains_key(&side.0) {
                let values = arrow::compute::cast(rows.column(side.0), &DataType::Float64)?;
                index.numbers.insert(side.0, values.as_primitive::<Float64Type>().clone());
            }
            if text.is_none() {
                let (lowest, _) = index.ranked.entry(side).or_insert((limit, Vec::new()));
                *lowest = lowest.min(limit);
            }
        }
        for (&column, wanted) in &mut index.texts {
            for (row, text) in (0..).zip(rows.column(column).as_string::<i32>()) {
                text.and_then(|text| wanted.get_mut(text)).into_iter().for_each(|rows| rows.push(row));
            }
        }
        for (&side, (lowest, ranked)) in &mut index.ranked {
            let numbers = &index.numbers[&side.0];
            ranked.extend(
                (0..rows.num_rows() as u32).map(|row| (value(numbers, side, row), row)).filter(|it| it.0 >= *lowest),
            );
            ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        }
        Ok(index)
    }

    /// Adds the rows that pass one of the guards that it was made for.
    pub(super) fn passing(&self, guard: &Guard, found: &mut Vec<u32>) {
        match (&guard.text, guard.limit) {
            (Some((column, text)), limit) => {
                let limit = limit.map(|(side, limit)| (&self.numbers[&side.0], side, limit));
                let reaches =
                    |row: &&u32| limit.is_none_or(|(numbers, side, limit)| value(numbers, side, **row) >= limit);
                found.extend(self.texts[column][text.as_str()].iter().filter(reaches));
            }
            (None, Some((side, limit))) => {
                found.extend(self.ranked[&side].1.iter().take_while(|it| it.0 >= limit).map(|it| it.1))
            }
            (None, None) => {}
        }
    }
}

fn value(numbers: &Float64Array, (_, negated): Side, row: u32) -> f64 {
    match numbers.value(row as usize) {
        _ if numbers.is_null(row as usize) => f64::NAN,
        value if negated => -value,
        value => value,
    }
}
