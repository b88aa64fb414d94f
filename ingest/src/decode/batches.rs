//! Turns decoded rows into the batches that a decoder returns.

use std::collections::VecDeque;

use arrow::compute::concat_batches;

use super::rows::{MAX_ROWS, Rows};
use crate::disambiguate::Disambiguator;
use crate::{Decoded, Plan};

/// Counts of rows and rejects. They are taken before disambiguation, and so follow the order of the input.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordCounts {
    pub rows: usize,
    pub rejects: usize,
}

pub(super) struct Batches {
    pub disambiguator: Disambiguator,
    /// The leading rows and rejects that are not returned, because they were stored before.
    pub skipped: RecordCounts,
    pub total: RecordCounts,
    /// Rows that the disambiguator has released, and that did not fit the last batch.
    released: VecDeque<Decoded>,
}

impl Batches {
    pub(super) fn new(plan: &Plan, is_live: bool) -> Self {
        Self {
            disambiguator: Disambiguator::new(plan, is_live),
            skipped: RecordCounts::default(),
            total: RecordCounts::default(),
            released: VecDeque::new(),
        }
    }

    pub(super) fn has_pending_rows(&self) -> bool {
        self.disambiguator.is_holding_rows() || !self.released.is_empty()
    }

    pub(super) fn take(&mut self, rows: &mut Rows, is_end: bool) -> weir_store::Result<Decoded> {
        let (mut assembled, records) = rows.take()?;
        let (row_count, reject_count) = (assembled.decoded.rows.num_rows(), assembled.decoded.rejects.len());
        let skipped_rows = self.skipped.rows.saturating_sub(self.total.rows).min(row_count);
        assembled.decoded.rejects.drain(..self.skipped.rejects.saturating_sub(self.total.rejects).min(reject_count));
        self.total = RecordCounts { rows: self.total.rows + row_count, rejects: self.total.rejects + reject_count };
        let mut decoded = self.disambiguator.push(assembled, &records, skipped_rows, rows.now)?;
        if is_end || self.disambiguator.is_full() {
            self.released.extend(self.disambiguator.flush(rows.now)?);
        }
        while decoded.rows.num_rows() + decoded.rejects.len() < MAX_ROWS
            && let Some(released) = self.released.pop_front()
        {
            decoded.rows = concat_batches(decoded.rows.schema_ref(), [&decoded.rows, &released.rows])?;
            decoded.rejects.extend(released.rejects);
        }
        Ok(decoded)
    }
}
