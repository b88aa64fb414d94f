//! How far a stream's event time has come. It decides only which layer computes an interval, and
//! never what the result is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_store::REPLAY;
use weir_store::time::{ALWAYS, MINUTE, SECOND};

/// A source that has been silent this long no longer holds the watermark back.
const IDLE: i64 = 10 * SECOND;
/// A source whose rows were this recent when they came is live, and not replaying.
const LIVE: i64 = MINUTE;
/// After this much silence, a live source's time is taken to move with the clock.
const QUIET: i64 = SECOND;

#[derive(Default)]
struct Source {
    /// The latest event time that the clock has reached.
    latest: Option<i64>,
    /// The seconds, rounded up, of rows that are still ahead of the clock.
    ahead: BTreeSet<i64>,
    heard: i64,
}

pub(crate) struct Watermark {
    value: Option<i64>,
    pub lateness: i64,
    sources: BTreeMap<Arc<str>, Source>,
    /// The least of those of the edges that it waits for, and the furthest of all that are in touch.
    edges: (Option<i64>, Option<i64>),
    /// When a source was last heard, and the watermark then. Idle time counts from there.
    anchor: (i64, Option<i64>),
}

impl Watermark {
    pub(crate) fn new(value: Option<i64>, lateness: i64, now: i64) -> Self {
        Self { value, lateness, sources: BTreeMap::new(), edges: (None, None), anchor: (now, value) }
    }

    pub(crate) fn get(&self) -> Option<i64> {
        self.value
    }

    /// Whether a source is still sending.
    pub(crate) fn is_active(&self, now: i64) -> bool {
        self.edges != (None, None)
            || self.sources.values().any(|source| source.latest.is_some() && now - source.heard < IDLE)
    }

    /// Moves on to `time`, as far as the clock allows.
    pub(crate) fn raise(&mut self, time: i64, now: i64) {
        self.value = self.value.max(Some(time.min(now - self.lateness)));
        self.anchor = (now, self.value);
    }

    pub(crate) fn follow_edges(&mut self, edges: (Option<i64>, Option<i64>), now: i64) {
        self.edges = edges;
        if edges != (None, None) {
            self.advance(now, false);
            self.anchor = (now, self.value);
        }
    }

    pub(crate) fn observe(&mut self, source: &Arc<str>, times: &[i64], now: i64) {
        let source = self.sources.entry(source.clone()).or_default();
        let mut latest = times.iter().copied().max();
        if latest.is_some_and(|latest| latest > now) {
            latest = times.iter().copied().filter(|&time| time <= now).max();
            source.ahead.extend(times.iter().filter(|&&time| time > now).map(|time| time + (-time).rem_euclid(SECOND)));
        }
        (source.latest, source.heard) = (source.latest.max(latest), now);
        self.advance(now, false);
        self.anchor = (now, self.value);
    }

    /// Lets the wall clock act. Silence counts only if it is `real`, and not rows held up in a queue.
    pub(crate) fn advance(&mut self, now: i64, real: bool) {
        let mut reached = None;
        for source in self.sources.values_mut() {
            while let Some(time) = source.ahead.first().copied().filter(|&time| time <= now) {
                source.ahead.pop_first();
                source.latest = source.latest.max(Some(time));
                reached = reached.max(Some(time - self.lateness));
            }
        }
        let progress = |source: &Source| {
            let (latest, silence) = (source.latest?, now - source.heard);
            let moving = real && silence >= QUIET && source.heard - latest <= LIVE;
            (silence < IDLE).then(|| latest + if moving { silence } else { 0 } - self.lateness)
        };
        let idle =
            || self.anchor.1.filter(|_| real && now - self.anchor.0 >= IDLE).map(|then| then + (now - self.anchor.0));
        // A replay of history beside a live feed must not hold the present back.
        let feeds =
            self.sources.iter().filter(|(name, _)| &***name != REPLAY).filter_map(|(_, source)| progress(source));
        let least = feeds.chain(self.edges.0).min().or(self.edges.1).or_else(|| progress(self.sources.get(REPLAY)?));
        let candidate = least.or_else(|| {
            // With nobody left to wait for, every row that the clock has reached counts.
            let all =
                self.sources.values().filter_map(|source| Some(source.latest? - self.lateness + (now - source.heard)));
            idle().max(all.filter(|_| real).max()).max(reached)
        });
        self.value =
            self.value.max(candidate.filter(|&time| time > ALWAYS.start).map(|time| time.min(now - self.lateness)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_store::time::{DAY, HOUR};

    const NOW: i64 = 20_000 * DAY;

    fn after(rows: &[(&str, i64)]) -> Watermark {
        let mut watermark = Watermark::new(None, 2 * SECOND, NOW);
        rows.iter().for_each(|(source, time)| watermark.observe(&(*source).into(), &[*time], NOW));
        watermark
    }

    fn at(watermark: &mut Watermark, now: i64) -> i64 {
        watermark.advance(now, true);
        watermark.get().unwrap()
    }

    #[test]
    fn follows_the_slowest_active_source_and_never_retreats() {
        let mut watermark = after(&[("slow", DAY), ("fast", 2 * DAY), ("slow", 0), ("slow", DAY + MINUTE)]);
        assert_eq!(watermark.get(), Some(DAY + 58 * SECOND));
        watermark.observe(&"fast".into(), &[2 * DAY], NOW + IDLE);
        assert_eq!(watermark.get(), Some(2 * DAY - 2 * SECOND));
    }

    #[test]
    fn a_row_from_the_future_counts_once_the_clock_reaches_it() {
        let mut watermark = after(&[("a", DAY), ("a", NOW + HOUR)]);
        assert_eq!(watermark.get(), Some(DAY - 2 * SECOND));
        assert_eq!(at(&mut watermark, NOW + HOUR - 1), DAY - 2 * SECOND + HOUR - 1);
        assert_eq!(at(&mut watermark, NOW + HOUR), NOW + HOUR - 2 * SECOND);
    }

    #[test]
    fn a_quiet_live_feed_moves_with_the_clock() {
        assert_eq!(at(&mut after(&[("a", NOW)]), NOW + 3 * SECOND), NOW + SECOND);
    }

    #[test]
    fn a_replay_holds_through_a_pause_and_then_moves_by_the_time_that_passed() {
        let mut watermark = after(&[("a", DAY)]);
        assert_eq!(at(&mut watermark, NOW + 9 * SECOND), DAY - 2 * SECOND);
        watermark.advance(NOW + MINUTE, false);
        assert_eq!(watermark.get(), Some(DAY - 2 * SECOND));
        assert_eq!(at(&mut watermark, NOW + MINUTE), DAY + 58 * SECOND);
    }
}
