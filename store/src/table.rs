//! What a table is: its name, columns and role.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::finite::nullify_non_finite_columns;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TableKind {
    /// Appended to through the log.
    Stream,
    /// Computed from other tables, and replaced a time range at a time.
    View,
    /// A job's output, replaced whole or a period at a time.
    Result,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec {
    pub name: String,
    pub kind: TableKind,
    pub schema: SchemaRef,
    /// The columns that say whose row it is.
    pub key: Vec<usize>,
    /// The event time, which is never null. A job's output has the start of its period here, or none.
    pub time: Option<usize>,
    pub keep_repeats: bool,
    /// How long rows are kept, in microseconds.
    pub retention: Option<i64>,
}

/// The type of every time column.
pub fn time_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub fn time_array(times: impl Into<TimestampMicrosecondArray>) -> ArrayRef {
    Arc::new(times.into().with_data_type(time_type()))
}

/// A schema whose columns may all be null.
pub fn schema<'a>(columns: impl IntoIterator<Item = (&'a str, DataType)>) -> SchemaRef {
    Arc::new(Schema::new(columns.into_iter().map(|(name, kind)| Field::new(name, kind, true)).collect::<Vec<_>>()))
}

/// A few rows from structs or JSON objects, matched to the columns by name.
pub fn to_batch(schema: &SchemaRef, rows: &[impl Serialize]) -> Result<RecordBatch> {
    let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder()?;
    decoder.serialize(rows)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))
}

impl TableSpec {
    /// A table with no key, which keeps every row for good.
    pub fn new(name: &str, kind: TableKind, schema: SchemaRef, time: Option<usize>) -> Self {
        Self { name: name.into(), kind, schema, key: Vec::new(), time, keep_repeats: true, retention: None }
    }

    pub fn time_name(&self) -> Option<&str> {
        self.time.map(|column| self.schema.field(column).name().as_str())
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|&column| self.schema.field(column).name().as_str()).collect()
    }

    /// Whether rows on their way into the table need not mind a change to `other`.
    pub(crate) fn takes_rows_as(&self, other: &Self) -> bool {
        *self == Self { retention: self.retention, ..other.clone() }
    }

    /// Refuses a definition under which rows stored as `stored` would be misread.
    pub(crate) fn check_reads(&self, stored: &Self) -> Result<()> {
        let refuse = |change: String| {
            let name = &self.name;
            Err(Error::Mismatch(format!("`{name}` has stored rows, and {change}; undo that, or use a new table name")))
        };
        if self.kind != stored.kind {
            return refuse(format!("would change from a {:?} to a {:?}", stored.kind, self.kind).to_lowercase());
        }
        if self.time_name() != stored.time_name() {
            return refuse(format!("its time is no longer the column `{}`", stored.time_name().unwrap_or_default()));
        }
        for old in stored.schema.fields() {
            let (name, was) = (old.name(), old.data_type());
            match self.schema.field_with_name(name).map(|new| new.data_type()) {
                Err(_) => return refuse(format!("would lose the column `{name}`")),
                Ok(new) if new != was => {
                    return refuse(format!("its column `{name}` would change from {was} to {new}"));
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }
}

/// Projects `batch` onto `schema` by column name. A missing column is null, as is a non-finite value.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
        Some(column) => column.clone(),
        None => new_null_array(field.data_type(), batch.num_rows()),
    });
    Ok(nullify_non_finite_columns(RecordBatch::try_new(schema.clone(), columns.collect())?))
}
