//! NaN and infinity are missing values. The store replaces them with null on every write and read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::{TableKind, TableSpec};

/// Returns `column` with null for each non-finite value. A column that is not floating-point is unchanged.
pub fn nullify_non_finite(column: &ArrayRef) -> ArrayRef {
    let masked = match column.data_type() {
        DataType::Float64 => mask_values(column.as_primitive::<Float64Type>(), f64::is_finite),
        DataType::Float32 => mask_values(column.as_primitive::<Float32Type>(), f32::is_finite),
        _ => None,
    };
    masked.unwrap_or_else(|| column.clone())
}

/// Applies [`nullify_non_finite`] to each column of `batch` whose field is nullable.
pub(crate) fn nullify_non_finite_columns(batch: RecordBatch) -> RecordBatch {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    let columns =
        columns.map(|(column, field)| if field.is_nullable() { nullify_non_finite(column) } else { column.clone() });
    // `try_new` fails only for a batch without columns.
    RecordBatch::try_new(batch.schema(), columns.collect()).unwrap_or(batch)
}

/// As [`nullify_non_finite_columns`], for rows on their way into memory or a file. A stream's rows are skipped: they
/// come from `Store::submit` or `conform`, and another scan would slow ingest.
pub(crate) fn nullify_computed_rows(spec: &TableSpec, batch: RecordBatch) -> RecordBatch {
    if spec.kind == TableKind::Stream { batch } else { nullify_non_finite_columns(batch) }
}

/// Returns `None` if `is_valid` holds for every value.
fn mask_values<T: ArrowPrimitiveType>(
    column: &PrimitiveArray<T>,
    is_valid: impl Fn(T::Native) -> bool,
) -> Option<ArrayRef> {
    let values = column.values();
    // `fold` has no early exit, so it is vectorised.
    if values.iter().fold(true, |all_valid, &value| all_valid & is_valid(value)) {
        return None;
    }
    let validity = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |index| is_valid(values[index])));
    let values = values.iter().map(|&value| if is_valid(value) { value } else { T::Native::default() }).collect();
    Some(Arc::new(PrimitiveArray::<T>::new(values, NullBuffer::union(column.nulls(), Some(&validity)))))
}
