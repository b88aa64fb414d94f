//! Rows in an order that does not depend on how they arrived.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{LexicographicalComparator, SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use arrow::datatypes::SchemaRef;
use weir_store::{RowHasher, times};

use crate::{Result, failed};

/// By time, then by a hash of the key, then by their values. NaN and infinity are null.
#[derive(Clone)]
pub struct Ordered {
    pub rows: RecordBatch,
    /// The hash of each row's key, which stands for that key.
    pub keys: Vec<u64>,
}

impl Ordered {
    pub fn new(schema: &SchemaRef, batches: &[RecordBatch], time: usize, key: &[usize]) -> Result<Self> {
        let rows = concat_batches(schema, batches)?;
        let columns = rows.columns().iter().map(|column| match column.data_type().is_floating() {
            true => weir_sql::plain(column).map_err(failed),
            false => Ok(column.clone()),
        });
        let rows = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
        let (times, keys) = (times(&rows, time), RowHasher::all(&rows, key.iter().copied())?);
        let mut order: Vec<(u64, u32)> = keys.into_iter().zip(0..).collect();
        if !times.is_sorted() {
            let mut by_time: Vec<(i64, u32)> = times.iter().copied().zip(0..).collect();
            by_time.sort_unstable_by_key(|(time, _)| *time);
            order = by_time.into_iter().map(|(_, row)| order[row as usize]).collect();
        }
        let values = rows.columns().iter().map(|column| SortColumn { values: column.clone(), options: None });
        let values = LexicographicalComparator::try_new(&values.collect::<Vec<_>>())?;
        for instant in order.chunk_by_mut(|a, b| times[a.1 as usize] == times[b.1 as usize]) {
            instant.sort_unstable_by_key(|(key, _)| *key);
            for peers in instant.chunk_by_mut(|a, b| a.0 == b.0).filter(|peers| peers.len() > 1) {
                peers.sort_unstable_by(|a, b| values.compare(a.1 as usize, b.1 as usize));
            }
        }
        let (keys, order): (Vec<u64>, Vec<u32>) = order.into_iter().unzip();
        let rows = if order.is_sorted() { rows.clone() } else { take_record_batch(&rows, &UInt32Array::from(order))? };
        Ok(Self { rows, keys })
    }

    /// Some of the rows, by their places in rising order.
    pub fn pick(&self, rows: Vec<u32>) -> Result<Self> {
        let keys = rows.iter().map(|&row| self.keys[row as usize]).collect();
        Ok(Self { rows: take_record_batch(&self.rows, &UInt32Array::from(rows))?, keys })
    }
}

/// Rows of a view's table by time, then by key, and then by their values.
pub fn in_order(rows: &RecordBatch) -> Result<RecordBatch> {
    let order: Vec<_> =
        rows.columns().iter().map(|column| SortColumn { values: column.clone(), options: None }).collect();
    Ok(take_record_batch(rows, &lexsort_to_indices(&order, None)?)?)
}

/// The latest row of each `key`, in order of the rows. The time is their first column.
pub fn latest_of_each(rows: &RecordBatch, key: &[usize]) -> Result<RecordBatch> {
    let mut last = hashbrown::HashMap::new();
    for ((key, &time), row) in RowHasher::all(rows, key.iter().copied())?.into_iter().zip(times(rows, 0)).zip(0u32..) {
        last.entry(key).and_modify(|known| *known = (time, row).max(*known)).or_insert((time, row));
    }
    let mut kept: Vec<u32> = last.into_values().map(|(_, row)| row).collect();
    kept.sort_unstable();
    Ok(take_record_batch(rows, &UInt32Array::from(kept))?)
}
