//! The event-time ranges of each key's recent alerts, which keep late rows from raising an alert twice.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::batch::drop_oldest;

const MAX_SPANS_PER_KEY: usize = 8;
const MAX_KEYS: usize = 100_000;
/// The end of an active alert.
const OPEN_END: i64 = i64::MAX;

/// The start and end of each span by key hash, in ascending order. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Spans(HashMap<u64, Vec<(i64, i64)>>);

impl Spans {
    /// Adds a span, or replaces the one with the same `start`.
    pub(super) fn insert(&mut self, key: u64, start: i64, end: Option<i64>) {
        let spans = self.0.entry(key).or_default();
        spans.retain(|known| known.0 != start);
        spans.push((start, end.unwrap_or(OPEN_END)));
        spans.sort_unstable();
        spans.drain(..spans.len().saturating_sub(MAX_SPANS_PER_KEY));
        drop_oldest(&mut self.0, MAX_KEYS, |spans| spans.last().map_or(0, |span| span.0));
    }

    pub(super) fn close_open_span(&mut self, key: u64, end: i64) {
        let open = self.0.get_mut(&key).into_iter().flatten().filter(|span| span.1 == OPEN_END);
        open.for_each(|span| span.1 = end.max(span.0));
    }

    /// Returns whether a span intersects `start..=end`.
    pub(super) fn overlaps(&self, key: u64, start: i64, end: i64) -> bool {
        self.0.get(&key).into_iter().flatten().any(|known| known.0 <= end && start <= known.1)
    }

    /// Returns whether a span at `time` may have been evicted.
    pub(super) fn is_evicted(&self, key: u64, time: i64) -> bool {
        self.0.get(&key).is_some_and(|spans| spans.len() == MAX_SPANS_PER_KEY && time < spans[0].0)
    }
}
