//! Folds stored input on all cores. Threads take turns at the files, and share the intervals.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use weir_speed::{Run, View};
use weir_store::{DataFile, Part, Place, RangeSet, Result, Snapshot, TableSpec, on_all_cores};

/// Past this many entries, the later intervals are left for the next window.
const MAX_WEIGHT: usize = 8 << 20;
/// Neighbouring intervals lie in different shards, so threads seldom wait for each other.
const SHARDS: usize = 61;

/// Other machines, that can turn files of the shared archive into partials.
pub trait Helpers: Send + Sync {
    /// Files that are larger than this in all are worth their while.
    fn above(&self) -> u64;

    /// Passes on the partials of a view's stream within `times`, in any order. This blocks.
    fn partials(
        &self,
        view: &Arc<View>,
        table: &TableSpec,
        files: &[&DataFile],
        times: Range<i64>,
        each: &dyn Fn(RecordBatch) -> Result<()>,
    ) -> Result<()>;
}

struct Folding<'a> {
    view: &'a View,
    intervals: &'a RangeSet,
    shards: Vec<Mutex<Box<dyn Run>>>,
    weight: AtomicUsize,
    /// Intervals from here on are given up. It changes only while all shards are locked.
    end: AtomicI64,
}

/// Opens `intervals` in `run` from their input, and returns how far memory let it go.
pub(crate) fn fold(
    view: &Arc<View>,
    snapshot: &Snapshot,
    intervals: &RangeSet,
    run: &mut dyn Run,
    helpers: Option<&dyn Helpers>,
) -> Result<i64> {
    let shards = (0..SHARDS).filter_map(|_| view.run()).map(Mutex::new).collect();
    let folding = Folding { view, intervals, shards, weight: 0.into(), end: i64::MAX.into() };
    let needed = view.needs(intervals);
    for own in &view.inputs {
        let input = snapshot.table(&own.table)?;
        let mut parts: Vec<_> = input.parts().filter(|part| needed.overlaps(part.times())).collect();
        let shared = Vec::from_iter(parts.iter().filter_map(shared_file));
        let is_worth = |helpers: &&dyn Helpers| shared.iter().map(|file| file.bytes).sum::<u64>() > helpers.above();
        let helpers = helpers.filter(|_| view.partials.is_some() && !view.merges(&own.table)).filter(is_worth);
        if let Some((helpers, times)) = helpers.zip(needed.span()) {
            if let Err(error) = helpers.partials(view, &input.spec, &shared, times, &|partials| folding.add(&partials))
            {
                tracing::warn!("view {}: {error}; correcting it here", view.name);
                return fold(view, snapshot, intervals, run, None);
            }
            parts.retain(|part| shared_file(part).is_none());
        }
        on_all_cores(&parts, |&part| {
            let wanted = view.needs(&intervals.within(&(i64::MIN..folding.end.load(Relaxed))));
            snapshot.read(input, part, &own.columns, &wanted, |rows| folding.add(&own.prepare(&rows)?))
        })?;
    }
    folding.shards.into_iter().for_each(|shard| run.absorb(shard.into_inner()));
    Ok(folding.end.into_inner())
}

fn shared_file<'a>(part: &Part<'a>) -> Option<&'a DataFile> {
    match part {
        Part::File(file) if file.place == Place::Remote => Some(file),
        _ => None,
    }
}

impl Folding<'_> {
    fn add(&self, input: &RecordBatch) -> Result<()> {
        for (interval, rows) in self.view.group(input).into_iter().filter(|(it, _)| self.intervals.contains(it.start)) {
            let mut shard =
                self.shards[(interval.start / self.view.interval.length).rem_euclid(SHARDS as i64) as usize].lock();
            if interval.start < self.end.load(Relaxed) {
                let before = shard.weight();
                shard.fold(interval.start, input, &rows)?;
                self.weight.fetch_add(shard.weight().wrapping_sub(before), Relaxed);
            }
        }
        if self.weight.load(Relaxed) > MAX_WEIGHT {
            self.shrink();
        }
        Ok(())
    }

    fn shrink(&self) {
        let mut shards: Vec<_> = self.shards.iter().map(Mutex::lock).collect();
        let mut open: Vec<i64> = shards.iter().flat_map(|shard| shard.open()).collect();
        open.sort_unstable();
        while self.weight.load(Relaxed) > MAX_WEIGHT && open.len() > 1 {
            let end = open.split_off(open.len() * 3 / 4)[0];
            shards.iter_mut().for_each(|shard| shard.forget(end..i64::MAX));
            self.end.store(end, Relaxed);
            self.weight.store(shards.iter().map(|shard| shard.weight()).sum(), Relaxed);
        }
    }
}
