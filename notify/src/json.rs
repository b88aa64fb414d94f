//! Rows as JSON objects, and from there as structs.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef};
use bytes::Bytes;
use weir_sql::json_lines;

use crate::Result;

/// Each row as a JSON object.
pub(crate) fn objects(rows: &RecordBatch) -> Result<Vec<Bytes>> {
    let text = Bytes::from(json_lines(rows)?);
    Ok(text.split(|&byte| byte == b'\n').take(rows.num_rows()).map(|line| text.slice_ref(line)).collect())
}

/// Rows as structs, matched by name. Times are microseconds.
pub(crate) fn structs<T: serde::de::DeserializeOwned>(rows: &RecordBatch) -> Result<Vec<T>> {
    let column = |(field, column): (&FieldRef, &ArrayRef)| {
        let kind = if field.data_type().is_temporal() { &DataType::Int64 } else { field.data_type() };
        Ok((field.name().clone(), arrow::compute::cast(column, kind)?))
    };
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(column).collect::<Result<Vec<_>>>()?;
    objects(&RecordBatch::try_from_iter(columns)?)?.iter().map(|row| Ok(serde_json::from_slice(row)?)).collect()
}
