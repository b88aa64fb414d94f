//! Rows by key, which is how they compress best.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices, take, take_record_batch};
use hashbrown::HashMap;

use crate::{Result, RowHasher, times};

/// By the columns of `key`, then by `time`, and otherwise as they came. Only the distinct keys are compared.
pub fn by_key(rows: &RecordBatch, key: &[usize], time: Option<usize>) -> Result<RecordBatch> {
    let (mut known, mut firsts, mut counts) = (HashMap::new(), Vec::new(), Vec::new());
    let number = |(hash, row): (u64, u32)| {
        let group: u32 = *known.entry(hash).or_insert_with(|| {
            firsts.push(row);
            counts.push(0);
            counts.len() as u32 - 1
        });
        counts[group as usize] += 1;
        group
    };
    let groups = Vec::from_iter(RowHasher::all(rows, key.iter().copied())?.into_iter().zip(0..).map(number));
    let (firsts, mut starts) = (UInt32Array::from(firsts), vec![0; counts.len()]);
    if counts.len() > 1 {
        let column = |&at: &usize| Ok(SortColumn { values: take(rows.column(at), &firsts, None)?, options: None });
        let (columns, mut start) = (key.iter().map(column).collect::<Result<Vec<_>>>()?, 0);
        for &group in lexsort_to_indices(&columns, None)?.values() {
            (starts[group as usize], start) = (start, start + counts[group as usize]);
        }
    }
    let (mut order, mut ends) = (vec![0; groups.len()], starts.clone());
    for (group, row) in groups.into_iter().zip(0u32..) {
        order[ends[group as usize]] = row;
        ends[group as usize] += 1;
    }
    if let Some(times) = time.map(|time| times(rows, time)).filter(|times| !times.is_sorted()) {
        starts.into_iter().zip(ends).for_each(|(start, end)| order[start..end].sort_by_key(|&row| times[row as usize]));
    }
    Ok(take_record_batch(rows, &UInt32Array::from(order))?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
    use arrow::datatypes::Int64Type;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn equals_a_stable_sort(rows in prop::collection::vec((prop::option::of("[ab]{0,2}"), -2..2i64, 0..5i64), 0..80), keys in 0..3usize) {
            let columns: [(&str, ArrayRef); 4] = [
                ("name", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.0.clone())))),
                ("number", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.1)))),
                ("time", crate::time_array(Vec::from_iter(rows.iter().map(|row| row.2)))),
                ("place", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64))),
            ];
            let sorted = by_key(&RecordBatch::try_from_iter(columns).unwrap(), &[0, 1][..keys], Some(2)).unwrap();
            let mut expected = Vec::from_iter(0..rows.len() as i64);
            expected.sort_by_key(|&at| {
                let (name, number, time) = &rows[at as usize];
                ((keys > 0).then_some(name), (keys > 1).then_some(number), time)
            });
            prop_assert_eq!(sorted["place"].as_primitive::<Int64Type>().values().to_vec(), expected);
        }
    }
}
