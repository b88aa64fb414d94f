//! How far a source has read, committed with the rows that it has read.
//!
//! In the log, a bookmark is a row of a table that no stream can be named as. A flush moves all of them into the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};

use crate::catalog::Catalog;
use crate::{Result, Snapshot};

pub(crate) const TABLE: &str = "#bookmarks";
pub(crate) const NOTE: &str = "bookmarks";

pub(crate) type Bookmarks = Arc<BTreeMap<String, String>>;

#[derive(Clone, Debug)]
pub struct Bookmark {
    pub name: String,
    pub value: String,
}

impl Bookmark {
    pub(crate) fn to_batch(&self) -> Result<RecordBatch> {
        let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        Ok(RecordBatch::try_from_iter([("name", text(&self.name)), ("value", text(&self.value))])?)
    }
}

pub(crate) fn load(catalog: &Catalog) -> Result<Bookmarks> {
    Ok(Arc::new(catalog.note(NOTE)?.map(|note| serde_json::from_str(&note)).transpose()?.unwrap_or_default()))
}

impl Snapshot {
    /// The value that was last committed under this name.
    pub fn bookmark(&self, name: &str) -> Option<&str> {
        self.bookmarks.get(name).map(String::as_str)
    }

    pub(crate) fn set_bookmark(&mut self, row: &RecordBatch) {
        let [name, value] = [0, 1].map(|column| row.column(column).as_string::<i32>().value(0).to_owned());
        Arc::make_mut(&mut self.bookmarks).insert(name, value);
    }
}
