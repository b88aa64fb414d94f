//! The recent long gaps between each key's rows. They tell for how long the condition of a late row held.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::batch::drop_oldest;

const MAX_GAPS_PER_KEY: usize = 16;
const MAX_KEYS: usize = 100_000;

/// By key hash, the times of the rows before and after each gap, in ascending order. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Gaps(HashMap<u64, Vec<(i64, i64)>>);

impl Gaps {
    /// Adds a gap that is later than the key's others.
    pub(super) fn push(&mut self, key: u64, start: i64, end: i64) {
        let gaps = self.0.entry(key).or_default();
        gaps.push((start, end));
        gaps.drain(..gaps.len().saturating_sub(MAX_GAPS_PER_KEY));
    }

    /// Splits the gap that contains `time` and returns its end. Parts not longer than `min_length` are dropped.
    pub(super) fn split(&mut self, key: u64, time: i64, min_length: i64) -> Option<i64> {
        let gaps = self.0.get_mut(&key)?;
        let index = gaps.iter().position(|&(start, end)| (start..end).contains(&time))?;
        let (start, end) = gaps[index];
        gaps.splice(index..=index, [(start, time), (time, end)].into_iter().filter(|gap| gap.1 - gap.0 > min_length));
        gaps.drain(..gaps.len().saturating_sub(MAX_GAPS_PER_KEY));
        Some(end)
    }

    pub(super) fn evict_old_keys(&mut self) {
        drop_oldest(&mut self.0, MAX_KEYS, |gaps| gaps.last().map_or(i64::MIN, |gap| gap.1));
    }
}
