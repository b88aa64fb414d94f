//! Detects rows that differ only below the microsecond, which the store would count as repeats.

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use weir_store::RowHasher;

use super::recent::RecentRows;

/// The nanoseconds of a stream's recent rows, by a hash of the row as it is stored. All of its sources share it.
#[derive(Debug, Default)]
pub(crate) struct NanosecondIndex(Mutex<RecentRows<u16>>);

impl NanosecondIndex {
    /// Returns the rows that equal an earlier one except for `nanos`, which has a value for each row.
    pub(super) fn find_collisions(&self, rows: &RecordBatch, nanos: &[u16]) -> weir_store::Result<Vec<usize>> {
        let hashes = RowHasher::all(rows, 0..rows.num_columns())?;
        let mut recent = self.0.lock();
        let mut collisions = Vec::new();
        for (row, (hash, &nanos)) in hashes.into_iter().zip(nanos).enumerate() {
            let first_nanos = recent.get(hash).unwrap_or(nanos);
            recent.insert(hash, first_nanos);
            collisions.extend((first_nanos != nanos).then_some(row));
        }
        Ok(collisions)
    }
}
