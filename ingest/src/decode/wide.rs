//! Wide CSV: one line per time, and one column per key. Each filled cell becomes a row.

use weir_store::time::iso;
use weir_text::parse_number;

use super::csv::{DELIMITERS, is_blank};
use super::fields::Fields;
use super::rows::Rows;
use super::time::parse_time;
use crate::Stream;
use crate::rejects::Problem;

/// The stream's columns that a cell fills.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    key: usize,
    time: usize,
    value: usize,
}

impl Cell {
    pub(crate) fn of(stream: &Stream) -> Result<Self, String> {
        match (&stream.spec.key[..], stream.spec.time, stream.declared) {
            (&[key], Some(time @ ..3), 3) if key != time => Ok(Self { key, time, value: 3 - key - time }),
            _ => Err(format!(
                "a wide table needs a stream of three columns, key, time and value, and `{}` is not one",
                stream.name
            )),
        }
    }
}

pub(super) struct Wide {
    cell: Cell,
    fields: Fields,
    delimiter: u8,
    /// The header's fields. The time's is empty, and so is any without a name.
    keys: Vec<Vec<u8>>,
    time: usize,
    /// The next line's time and the step, if there is no time column.
    steps: Option<(i64, i64)>,
    pub bad_header: Option<Problem>,
}

impl Wide {
    pub(super) fn new(cell: Cell, steps: Option<(i64, i64)>) -> Self {
        Self { cell, fields: Fields::default(), delimiter: b',', keys: Vec::new(), time: 0, steps, bad_header: None }
    }

    pub(super) fn record(&mut self, line: &[u8], rows: &mut Rows) {
        let outcome = match &self.bad_header {
            // Where lines are counted, one with only delimiters is a time without readings.
            _ if is_blank(line) && (self.steps.is_none() || self.keys.is_empty() || line.trim_ascii().is_empty()) => {
                Ok(())
            }
            Some(problem) => Err(problem.clone()),
            None if self.keys.is_empty() => self.header(line, rows),
            None => self.cells(line, rows),
        };
        outcome.unwrap_or_else(|problem| rows.reject(problem, line));
    }

    fn header(&mut self, line: &[u8], rows: &mut Rows) -> Result<(), Problem> {
        let mut filled = |delimiter| {
            self.fields
                .split(line, delimiter, false)
                .map(|_| self.fields.iter(line).filter(|it| !it.is_empty()).count())
        };
        let (count, delimiter) = DELIMITERS
            .into_iter()
            .rev()
            .map(|delimiter| (filled(delimiter), delimiter))
            .max_by_key(|it| it.0)
            .unwrap_or_default();
        if count < Some(2) {
            return Err("the line stands above the header".into());
        }
        self.fields.split(line, delimiter, false);
        let name = rows.plan.stream.fields()[self.cell.time].name().as_bytes();
        self.keys = self.fields.iter(line).map(Into::into).collect();
        self.time = self.keys.iter().position(|key| key.eq_ignore_ascii_case(name)).unwrap_or(0);
        (self.delimiter, rows.decimal_comma) = (delimiter, delimiter == b';');
        let heading = if self.steps.is_some() { Vec::new() } else { std::mem::take(&mut self.keys[self.time]) };
        let mut sorted: Vec<_> = self.keys.iter().filter(|key| !key.is_empty()).collect();
        sorted.sort();
        if parse_time(&heading, &rows.plan.reading).is_ok() || parse_number(&heading, true).is_ok_and(f64::is_finite) {
            self.bad_header = Some(
                "a wide table needs a header, whose first column, or the one named as in the stream, is the time; without one, give --start and --step"
                    .into(),
            );
        } else if sorted.windows(2).any(|pair| pair[0] == pair[1]) {
            self.bad_header = Some("the header has a key more than once".into());
        }
        self.bad_header.clone().map_or(Ok(()), Err)
    }

    fn cells(&mut self, line: &[u8], rows: &mut Rows) -> Result<(), Problem> {
        let counted = self.steps.as_mut().map(|(next, step)| iso(std::mem::replace(next, next.saturating_add(*step))));
        self.fields.split(line, self.delimiter, false).ok_or("a quoted field is not closed")?;
        let (found, expected) = (self.fields.len(), self.keys.len());
        if found < expected || self.fields.iter(line).skip(expected).any(|extra| !extra.is_empty()) {
            return Err(format!("the record has {found} fields, and the header has {expected}").into());
        }
        let cells =
            || self.keys.iter().zip(self.fields.iter(line)).filter(|(key, value)| !key.is_empty() && !value.is_empty());
        let is_word = |field: &[u8]| field.first().is_some_and(u8::is_ascii_alphabetic);
        if counted.is_none()
            && cells().next().is_some()
            && self.fields.iter(line).filter(|field| !field.is_empty()).all(is_word)
        {
            // The same header again is harmless. After another one, the keys are in doubt.
            if cells().any(|(key, heading)| key != heading) {
                self.bad_header = Some("a wide table has one header row, and this one has a second".into());
            }
            return self.bad_header.clone().map_or(Ok(()), Err);
        }
        let time = counted.as_ref().map_or_else(|| self.fields.get(line, self.time), String::as_bytes);
        for (key, value) in cells() {
            // A bad time spoils the whole line, and shows at its first cell.
            rows.set(self.cell.time, time).map_err(|problem| *problem)?;
            let record = || [key, time, value].join(&self.delimiter);
            match rows.set(self.cell.key, key).and_then(|()| rows.set(self.cell.value, value)) {
                Ok(()) if rows.keeps_records() => rows.commit(&record()),
                Ok(()) => rows.commit(&[]),
                Err(problem) => rows.reject(*problem, &record()),
            }
        }
        Ok(())
    }
}
