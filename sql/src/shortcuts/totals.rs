//! Answers a whole table's sums, and its first and last time, from what is known of each file.
//!
//! A file stands in the scan as two rows that have the same totals.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::logical_expr::{Aggregate, Expr};
use weir_store::time_array;

use crate::protocol::File;
use crate::provider::StoredTable;

pub(super) fn suffice(aggregate: &Aggregate, table: &StoredTable) -> bool {
    let is_total = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else { return false };
        let ([Expr::Column(column)], false, None) = (&call.params.args[..], call.params.distinct, &call.params.filter)
        else {
            return false;
        };
        match call.func.name() {
            "sum" => {
                table.schema.field_with_name(&column.name).is_ok_and(|field| *field.data_type() == DataType::Float64)
            }
            "min" | "max" => table.about.time.as_ref() == Some(&column.name),
            _ => false,
        }
    };
    aggregate.group_expr.is_empty() && aggregate.aggr_expr.iter().all(is_total)
}

/// `None` if the file must be read. `schema` has only doubles, and the time.
pub(crate) async fn stand_in(
    file: &File,
    readers: &dyn ParquetFileReaderFactory,
    schema: &SchemaRef,
) -> Result<Option<RecordBatch>> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for field in schema.fields() {
        if *field.data_type() != DataType::Float64 {
            columns.push(time_array(vec![file.times.start, file.times.end - 1]));
            continue;
        }
        let footer = readers.create_reader(0, file.into(), None, &Default::default())?.get_metadata(None).await?;
        let Some(sum) = weir_store::stored_sum(&footer, field.name()) else { return Ok(None) };
        columns.push(Arc::new(Float64Array::from(vec![sum, 0.0])));
    }
    Ok(RecordBatch::try_new(schema.clone(), columns).ok().filter(|_| file.rows > 0))
}
