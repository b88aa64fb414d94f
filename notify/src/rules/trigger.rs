//! The fields that an alert takes from a row, kept while a timer runs.

use serde::{Deserialize, Serialize};

use super::Rule;
use super::batch::Batch;
use crate::Result;
use crate::alerts::Alert;

/// Most timers are cancelled within their batch, so a trigger holds only a row index until the batch ends.
/// The fields that are not skipped are a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trigger {
    /// The index in the current batch, until [`Self::load_rows`] has set the other fields.
    #[serde(skip)]
    row: Option<u32>,
    pub key: Option<String>,
    group: Option<String>,
    details: Option<String>,
}

impl Trigger {
    pub(super) fn from_row(row: usize) -> Self {
        Self { row: Some(row as u32), ..Self::default() }
    }

    /// Returns the index of its row if that is yet to be loaded.
    pub(super) fn get_row(&self) -> Option<u32> {
        self.row
    }

    /// Returns the loaded trigger of each of `rows`.
    pub(super) fn load_rows(rule: &Rule, batch: &Batch, rows: &[u32]) -> Result<Vec<Self>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let selected = batch.pick(rows)?;
        let fields = rows.iter().zip(rule.evaluate_groups(&selected)?).zip(crate::json::objects(&selected)?);
        let triggers = fields.map(|((&row, group), details)| Self {
            row: None,
            key: batch.name(row as usize).map(Into::into),
            group,
            details: Some(String::from_utf8_lossy(&details).into()),
        });
        Ok(triggers.collect())
    }

    /// Loads its row from `batch`, unless that has been done.
    pub(super) fn load(&mut self, rule: &Rule, batch: &Batch) -> Result<&Self> {
        if let Some(loaded) = Self::load_rows(rule, batch, self.row.as_slice())?.pop() {
            *self = loaded;
        }
        Ok(self)
    }

    /// Builds the alert of a loaded trigger.
    pub(super) fn build_alert(&self, rule: &Rule, start: i64) -> Alert {
        Alert { details: self.details.clone(), ..rule.build_alert(self.key.as_deref(), self.group.as_deref(), start) }
    }
}
