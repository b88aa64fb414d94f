//! Drops rows that a stream already holds.
//!
//! A row later than its key's latest cannot be a repeat, which settles an orderly feed with one
//! look-up per row. The others are checked against the fingerprints of all rows in their bucket
//! of time, which are loaded from memory and the archive on first need and then kept current.

use std::time::{Duration, Instant};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use hashbrown::{HashMap, HashSet};

use crate::{Error, RangeSet, Result, RowHasher, Snapshot, Table, rows_within, times};

/// A bucket is 2²³ µs, about 8 seconds.
const BUCKET_BITS: u32 = 23;
/// Past this many keys, their latest times are forgotten. That costs time, not correctness.
const MAX_KEYS: usize = 1 << 21;
/// Past this many separate ranges of time with rows, they are taken for one.
const MAX_RANGES: usize = 1 << 21;
/// Past this many fingerprints, the buckets that were needed longest ago are dropped.
const MAX_FINGERPRINTS: usize = 4 << 20;
/// What a bucket costs when empty, in fingerprints.
const BUCKET_COST: usize = 8;
/// A bucket that this many rows of the stream have not needed is dropped.
const IDLE_ROWS: u64 = 16 << 20;
/// How long the archive is left alone after it failed to answer.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Bucket {
    fingerprints: HashSet<u128>,
    /// The count of rows seen when it was last needed.
    needed: u64,
}

pub(crate) struct Repeats {
    /// By key hash. Keys that collide share their latest time, which errs on the safe side.
    latest: HashMap<u64, i64>,
    /// No row of a key that is missing from `latest` is later than this.
    floor: i64,
    buckets: HashMap<i64, Bucket>,
    /// No row lies outside these times.
    occupied: RangeSet,
    /// Whether the last batch needed stored rows.
    pub had_to_read: bool,
    /// When and why stored rows last could not be read.
    failure: Option<(Instant, Error)>,
    rows_seen: u64,
    capacity: usize,
    /// Secret, so that no sender can craft rows with equal fingerprints.
    seed: u64,
}

impl Repeats {
    pub(crate) fn new(table: &Table) -> Self {
        let floor = table.latest().unwrap_or(i64::MIN);
        Self {
            latest: HashMap::new(),
            floor,
            buckets: HashMap::new(),
            occupied: table.coverage(),
            had_to_read: false,
            failure: None,
            rows_seen: 0,
            capacity: MAX_FINGERPRINTS,
            seed: rand::random(),
        }
    }

    /// Says of each row of `batch` whether it is new: neither in `table`, nor in `admitted` on its
    /// way there, nor earlier in the batch. If the new ones are then not stored, this value must be
    /// discarded.
    pub(crate) fn admit<'a>(
        &mut self,
        batch: &RecordBatch,
        snapshot: &Snapshot,
        table: &Table,
        admitted: impl Iterator<Item = &'a RecordBatch>,
    ) -> Result<BooleanArray> {
        let time = table.spec.time.unwrap_or_default();
        self.rows_seen += batch.num_rows() as u64;
        let suspect = self.suspect_buckets(batch, table, time)?;
        let mut touched: Vec<i64> = times(batch, time)
            .chunk_by(|a, b| a >> BUCKET_BITS == b >> BUCKET_BITS)
            .map(|run| run[0] >> BUCKET_BITS)
            .collect();
        touched.sort_unstable();
        touched.dedup();

        // While a feed is out of order, an empty bucket is kept from its first row on, and never loaded.
        let (disorderly, mut missing) = (!suspect.is_empty(), Vec::new());
        for &bucket in &touched {
            let (empty, needed) = (!self.occupied.overlaps(&span(bucket)), self.rows_seen);
            match self.buckets.get_mut(&bucket) {
                Some(loaded) if disorderly => loaded.needed = needed,
                None if disorderly && empty => {
                    drop(self.buckets.insert(bucket, Bucket { needed, ..Bucket::default() }))
                }
                None if suspect.contains(&bucket) => missing.push(bucket),
                _ => {}
            }
        }
        self.occupied.extend(touched.into_iter().map(span));
        if let Some(all) = self.occupied.span().filter(|_| self.occupied.len() > MAX_RANGES) {
            self.occupied = all.into();
        }
        // After a failure, requests are taken singly, so that those which need no read get through.
        self.had_to_read = false;
        if let Some((_, error)) =
            self.failure.as_ref().filter(|(since, _)| !missing.is_empty() && since.elapsed() < PAUSE)
        {
            return Err(error.clone());
        }
        if !missing.is_empty() || self.rows_seen % (1 << 18) < batch.num_rows() as u64 {
            self.evict();
        }
        let complete = missing.is_empty()
            || self
                .load(&missing, batch, snapshot, table, admitted)
                .inspect_err(|error| self.failure = Some((Instant::now(), error.clone())))?;
        self.had_to_read = !missing.is_empty();
        if self.buckets.is_empty() {
            return Ok(BooleanBuffer::new_set(batch.num_rows()).into());
        }
        let fresh = record(&mut self.buckets, batch, time, self.seed)?;
        missing.iter().filter(|_| !complete).for_each(|bucket| drop(self.buckets.remove(bucket)));
        Ok(fresh.into())
    }

    /// Fills buckets with the stored rows, and says whether it took all. Past the cap, it takes only
    /// rows with the key and time of one in `batch`, and the buckets then serve that batch alone.
    fn load<'a>(
        &mut self,
        buckets: &[i64],
        batch: &RecordBatch,
        snapshot: &Snapshot,
        table: &Table,
        mut admitted: impl Iterator<Item = &'a RecordBatch>,
    ) -> Result<bool> {
        let (time, ranges) = (table.spec.time.unwrap_or_default(), buckets.iter().copied().map(span).collect());
        let mut loaded =
            buckets.iter().map(|&bucket| (bucket, Bucket { needed: self.rows_seen, ..Bucket::default() })).collect();
        let held: usize = self.buckets.values().map(|bucket| bucket.fingerprints.len()).sum();
        let (mut room, mut only) = (self.capacity.saturating_sub(held / 2), None::<HashSet<u64>>);
        let mut take = |mut stored: RecordBatch| {
            room = room.saturating_sub(stored.num_rows());
            if room == 0 && only.is_none() {
                only = Some(identities(batch, table, time)?.collect());
            }
            if let Some(only) = &only {
                let keep: Vec<bool> = identities(&stored, table, time)?.map(|row| only.contains(&row)).collect();
                stored = filter_record_batch(&stored, &keep.into())?;
            }
            record(&mut loaded, &stored, time, self.seed).map(drop)
        };
        snapshot.scan(table, &ranges, &mut take)?;
        admitted.try_for_each(|batch| take(rows_within(batch, time, &ranges, true)?))?;
        self.buckets.extend(loaded);
        Ok(only.is_none())
    }

    /// The buckets of the rows that are not later than their key's latest.
    fn suspect_buckets(&mut self, batch: &RecordBatch, table: &Table, time: usize) -> Result<HashSet<i64>> {
        if self.latest.len() > MAX_KEYS {
            self.floor = self.latest.drain().map(|(_, latest)| latest).fold(self.floor, i64::max);
        }
        let keys = RowHasher::new(batch, table.spec.key.iter().copied())?;
        let mut buckets = HashSet::new();
        for (row, &time) in times(batch, time).iter().enumerate() {
            let latest = self.latest.entry(keys.hash(row, 0)).or_insert(self.floor);
            if time > *latest {
                *latest = time;
            } else {
                buckets.insert(time >> BUCKET_BITS);
            }
        }
        Ok(buckets)
    }

    fn evict(&mut self) {
        let mut ages: Vec<_> =
            self.buckets.values().map(|it| (it.needed, it.fingerprints.len() + BUCKET_COST)).collect();
        ages.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        let overflow = ages.into_iter().find_map(|(needed, size)| {
            total += size;
            (total > self.capacity).then_some(needed + 1)
        });
        let keep_from = overflow.unwrap_or(0).max(self.rows_seen.saturating_sub(IDLE_ROWS)).min(self.rows_seen);
        self.buckets.retain(|_, bucket| bucket.needed >= keep_from);
    }
}

fn span(bucket: i64) -> std::ops::Range<i64> {
    bucket << BUCKET_BITS..(bucket + 1) << BUCKET_BITS
}

/// A hash of each row's key and time.
fn identities<'a>(batch: &'a RecordBatch, table: &Table, time: usize) -> Result<impl Iterator<Item = u64> + use<'a>> {
    let hasher = RowHasher::new(batch, table.spec.key.iter().copied().chain([time]))?;
    Ok((0..batch.num_rows()).map(move |row| hasher.hash(row, 0)))
}

/// Adds the rows that fall in `buckets` to them, and says of each row whether it was new.
fn record(buckets: &mut HashMap<i64, Bucket>, batch: &RecordBatch, time: usize, seed: u64) -> Result<Vec<bool>> {
    let (hasher, mut fresh) = (RowHasher::new(batch, 0..batch.num_columns())?, vec![true; batch.num_rows()]);
    let mut places: Vec<(i64, u32)> = times(batch, time).iter().map(|time| time >> BUCKET_BITS).zip(0..).collect();
    // One bucket at a time stays in the cache. Equal rows keep their order, so the first is the new one.
    places.sort_by_key(|(bucket, _)| *bucket);
    for run in places.chunk_by(|a, b| a.0 == b.0) {
        let Some(bucket) = buckets.get_mut(&run[0].0) else { continue };
        let rows: Vec<u32> = run.iter().map(|(_, row)| *row).collect();
        bucket.fingerprints.reserve(rows.len());
        for block in rows.chunks(1024) {
            for (&row, fingerprint) in block.iter().zip(hasher.fingerprints(block, seed)) {
                fresh[row as usize] = bucket.fingerprints.insert(fingerprint);
            }
        }
    }
    Ok(fresh)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use arrow::array::Int64Array;
    use arrow::datatypes::DataType;
    use proptest::prelude::*;

    use super::*;
    use crate::snapshot::Chunk;
    use crate::time::SECOND;
    use crate::{Options, Store, TableKind, TableSpec, schema, time_array, time_type};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn every_row_is_admitted_once_however_little_is_remembered(
            batches in prop::collection::vec(prop::collection::vec((0i64..3, 0i64..8, prop::option::of(0i64..2)), 1..12), 1..20),
            capacity in prop::sample::select(vec![0, 10, 40, MAX_FINGERPRINTS]),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let snapshot = Store::open(Options::new(folder.path(), Vec::new())).unwrap().snapshot();
            let columns = schema([("key", DataType::Int64), ("time", time_type()), ("value", DataType::Int64)]);
            let mut table = Table::new(TableSpec { key: vec![0], ..TableSpec::new("t", TableKind::Stream, columns.clone(), Some(1)) });
            let (mut repeats, mut seen) = (Repeats { capacity, ..Repeats::new(&table) }, BTreeSet::new());
            for rows in batches {
                let keys = Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)));
                let times = time_array(rows.iter().map(|row| row.1 * 5 * SECOND).collect::<Vec<_>>());
                let values = Arc::new(rows.iter().map(|row| row.2).collect::<Int64Array>());
                let batch = RecordBatch::try_new(columns.clone(), vec![keys, times, values]).unwrap();
                let new: Vec<bool> = rows.into_iter().map(|row| seen.insert(row)).collect();
                let fresh = repeats.admit(&batch, &snapshot, &table, std::iter::empty()).unwrap();
                prop_assert_eq!(&fresh, &BooleanArray::from(new));
                table.chunks.push(Chunk::new(&table.spec, filter_record_batch(&batch, &fresh).unwrap(), 0));
            }
        }
    }
}
