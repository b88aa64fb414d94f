//! How far a view has come. It is kept in the catalog, in the same transaction as the view's rows.

use serde::{Deserialize, Serialize};
use weir_store::time::ALWAYS;
use weir_store::{FORMAT_VERSION, Position, RangeSet, Store};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub format: u32,
    pub definition: String,
    /// The [`crate::View::algorithm_version`] of the intervals that are neither frozen nor dirty.
    #[serde(default)]
    pub algorithm_version: u32,
    /// Counts the commits of all views, and so tells whether this one missed some of its input's.
    pub generation: u64,
    /// Each row up to this commit is in the view's rows, in an open interval, or in a dirty one.
    pub position: Position,
    pub watermark: Option<i64>,
    /// The intervals that start before this are closed.
    pub closed_until: i64,
    /// The intervals that start before this are never computed again.
    pub frozen_before: i64,
    /// Its rows before this may be of an earlier definition, so no view is computed from them.
    pub defined_from: i64,
    /// The intervals whose rows must be computed from the archive.
    pub dirty: RangeSet,
    /// From here on, rows were closed with a state that has since changed. Frozen rows are only learned from.
    pub stale_from: Option<i64>,
    /// At a hub, every edge has sent what the view needs before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub complete_until: Option<i64>,
}

impl Progress {
    pub(crate) fn new(definition: &str) -> Self {
        Self {
            format: FORMAT_VERSION,
            definition: definition.into(),
            algorithm_version: 0,
            generation: 0,
            position: 0,
            watermark: None,
            closed_until: ALWAYS.start,
            frozen_before: ALWAYS.start,
            defined_from: ALWAYS.start,
            dirty: RangeSet::default(),
            stale_from: None,
            complete_until: None,
        }
    }

    pub(crate) fn load(store: &Store, view: &str) -> Result<Option<Self>> {
        let progress: Option<Self> =
            store.note(&note_name(view))?.map(|note| serde_json::from_str(&note)).transpose()?;
        if progress.as_ref().is_some_and(|progress| progress.format > FORMAT_VERSION) {
            return Err(Error::Mismatch(format!("view `{view}` was computed by a newer Weir; upgrade Weir")));
        }
        Ok(progress)
    }

    /// The name and text under which the catalog keeps it.
    pub(crate) fn note(&self, view: &str) -> Result<(String, String)> {
        Ok((note_name(view), serde_json::to_string(self)?))
    }

    /// The closed intervals that await computing.
    pub(crate) fn due(&self, marks: &RangeSet) -> RangeSet {
        marks.within(&(self.frozen_before..self.closed_until))
    }
}

fn note_name(view: &str) -> String {
    format!("view/{view}")
}
