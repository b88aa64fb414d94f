//! Sorts the rows around each transition into series, and resolves their ambiguous times.

use arrow::array::{Array, RecordBatch};
use chrono_tz::Tz;
use hashbrown::HashMap;
use weir_store::{RowHasher, times};

use super::clock::{PassIndex, get_max_skew, resolve_by_clock};
use super::order::{Pass, Sample, Series, resolve_by_order};
use super::transitions::{Transition, TransitionFinder};

/// The approximate memory of a key's series, and of an ambiguous time.
const SERIES_BYTES: usize = 96;
const SAMPLE_BYTES: usize = 128;

#[derive(Default)]
struct Group {
    all_keys: Series,
    /// By the hash of the key. Each has the time at which its last row arrived.
    keys: HashMap<u64, (Series, i64)>,
    /// The keys that have unresolved samples.
    pending_keys: Vec<u64>,
}

/// Tracks one timestamp column.
pub(super) struct ColumnTracker {
    pub column: usize,
    finder: TransitionFinder,
    groups: HashMap<Transition, Group>,
    /// The last row's time, and the transition that it is near.
    last_time: Option<i64>,
    last_transition: Option<Transition>,
    sample_count: usize,
}

impl ColumnTracker {
    pub(super) fn new(column: usize, zone: Tz) -> Self {
        let finder = TransitionFinder::new(zone);
        Self { column, finder, groups: HashMap::new(), last_time: None, last_transition: None, sample_count: 0 }
    }

    pub(super) fn estimate_bytes(&self) -> usize {
        self.groups.values().map(|group| group.keys.len() * SERIES_BYTES).sum::<usize>()
            + self.sample_count * SAMPLE_BYTES
    }

    /// Adds `rows`, which arrived at `now`. `ambiguous_rows` has the shift of each row whose time is ambiguous.
    /// Returns the slot of each of those in the result of the next [`Self::resolve`], by row.
    pub(super) fn observe(
        &mut self,
        rows: &RecordBatch,
        key_columns: &[usize],
        ambiguous_rows: &HashMap<usize, i64>,
        now: i64,
    ) -> weir_store::Result<HashMap<usize, usize>> {
        let key_hasher = RowHasher::new(rows, key_columns.iter().copied())?;
        let row_hasher = RowHasher::new(rows, 0..rows.num_columns())?;
        let nulls = rows.column(self.column).nulls();
        let mut slots = HashMap::new();
        for (row, &time) in times(rows, self.column).iter().enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let transition = self.finder.find_near(time);
            if transition != self.last_transition {
                self.switch_group(transition, time);
            }
            self.last_time = Some(time);
            let Some(transition) = transition else { continue };
            let group = self.groups.entry(transition).or_default();
            let (key, fingerprint) = (key_hasher.hash(row, 0), row_hasher.hash(row, 0));
            let (series, arrival) = group.keys.entry(key).or_default();
            // An anchor from long ago says nothing about the delay of this row.
            if now - std::mem::replace(arrival, now) > get_max_skew(transition.shift) && series.runs.is_empty() {
                series.last = None;
            }
            match ambiguous_rows.get(&row) {
                None => [series, &mut group.all_keys].into_iter().for_each(|it| it.push_known(time, fingerprint)),
                Some(&shift) if shift == transition.shift => {
                    let sample = Sample { earlier: time, fingerprint, slot: self.sample_count };
                    slots.insert(row, sample.slot);
                    self.sample_count += 1;
                    group.pending_keys.extend(series.runs.is_empty().then_some(key));
                    [series, &mut group.all_keys].into_iter().for_each(|it| it.push_ambiguous(sample));
                }
                Some(_) => {}
            }
        }
        Ok(slots)
    }

    /// Records, in the series of all keys, that the input jumps from `last_time` to `time`.
    #[cold]
    fn switch_group(&mut self, transition: Option<Transition>, time: i64) {
        let previous_transition = std::mem::replace(&mut self.last_transition, transition);
        for (transition, time) in
            [previous_transition.zip(Some(time)), transition.zip(self.last_time)].into_iter().flatten()
        {
            self.groups.entry(transition).or_default().all_keys.push_known(time, 0);
        }
    }

    /// The pass of each slot since the last call. `now` is given for a live source. The last resolved time of each
    /// series becomes the anchor for its next rows.
    pub(super) fn resolve(&mut self, now: Option<i64>, index: &PassIndex) -> Vec<Option<Pass>> {
        let mut passes = vec![None; std::mem::take(&mut self.sample_count)];
        for (&Transition { shift, .. }, group) in self.groups.iter_mut().filter(|(_, it)| !it.pending_keys.is_empty()) {
            let keys: Vec<&Series> = group.pending_keys.iter().map(|key| &group.keys[key].0).collect();
            resolve_by_order(&group.all_keys, &keys, shift, &mut passes);
            if let Some(now) = now {
                keys.iter()
                    .flat_map(|series| &series.runs)
                    .for_each(|run| resolve_by_clock(run, shift, now, index, &mut passes));
            }
            group.all_keys.close_runs(&passes, shift);
            for key in group.pending_keys.drain(..) {
                group.keys.entry(key).and_modify(|(series, _)| series.close_runs(&passes, shift));
            }
        }
        passes
    }

    /// Drops the anchors of all series if they take more than `max_bytes`, or if the input has left their transition.
    /// Must follow [`Self::resolve`].
    pub(super) fn drop_stale_anchors(&mut self, max_bytes: usize) {
        if self.last_transition.is_none() || self.estimate_bytes() > max_bytes {
            self.groups.clear();
        }
    }
}
