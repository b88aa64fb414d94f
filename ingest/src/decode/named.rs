//! A record whose fields come as pairs of name and value, in any order.

use super::rows::Rows;
use crate::rejects::Problem;

pub(super) struct Named {
    names: Vec<String>,
    /// The columns that the current record has not set.
    absent: Vec<usize>,
    problem: Option<Box<Problem>>,
}

impl Named {
    pub(super) fn new(names: &[String]) -> Self {
        Self { names: names.into(), absent: (0..names.len()).collect(), problem: None }
    }

    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|known| known.eq_ignore_ascii_case(name))
    }

    /// Gives the current row a value, if `name` is one of its columns.
    pub(super) fn put(&mut self, name: &str, text: &str, rows: &mut Rows) {
        if let Some(column) = self.column(name) {
            self.set(column, text, rows);
        }
    }

    pub(super) fn set(&mut self, column: usize, text: &str, rows: &mut Rows) {
        let text = if rows.is_text(column) { text } else { text.trim() };
        self.set_with(column, rows, |rows| rows.set(column, text.as_bytes()));
    }

    /// Calls `set` to give `column` its value, unless the record has set it already.
    pub(super) fn set_with(
        &mut self,
        column: usize,
        rows: &mut Rows,
        set: impl FnOnce(&mut Rows) -> Result<(), Box<Problem>>,
    ) {
        let outcome = match self.absent.iter().position(|&absent| absent == column) {
            Some(index) => {
                self.absent.remove(index);
                set(rows)
            }
            None => Err(Box::new(rows.twice(column))),
        };
        self.problem = self.problem.take().or(outcome.err());
    }

    /// Keeps or rejects the current row, and starts the next.
    pub(super) fn end(&mut self, record: &[u8], rows: &mut Rows) {
        match self.problem.take().or_else(|| rows.complete(&self.absent).err()) {
            Some(problem) => rows.reject(*problem, record),
            None => rows.commit(record),
        }
        self.absent.splice(.., 0..self.names.len());
    }
}
