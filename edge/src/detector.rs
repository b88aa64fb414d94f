//! Tells a slow link from a dead one, by the delays that it has shown.

use std::collections::VecDeque;

use weir_store::time::SECOND;

use crate::Link;

/// How many delays it remembers.
const MEMORY: usize = 256;
/// TCP doubles its pause with each loss in a row, so even a quick link has long stalls.
const LEAST_PATIENCE: i64 = 30 * SECOND;
const MOST_PATIENCE: i64 = 900 * SECOND;

#[derive(Clone)]
pub(crate) struct Detector {
    /// When the other side was last heard, or else when Weir started.
    heard: i64,
    /// The longest that it means to be silent.
    heartbeat: i64,
    delays: VecDeque<i64>,
    times_lost: u64,
}

impl Detector {
    pub(crate) fn new(now: i64) -> Self {
        Self { heard: now, heartbeat: 0, delays: VecDeque::new(), times_lost: 0 }
    }

    /// An exchange has taken `delay`. The silence before it may show a longer one.
    pub(crate) fn observe(&mut self, now: i64, heartbeat: i64, delay: i64) {
        // An outage counts too, so that a link which is slower than all before is learned. But it counts only so far.
        let overdue = self.overdue(now).min(self.patience() / 2);
        let delay = if self.delays.is_empty() { delay } else { delay.max(overdue) };
        self.hear(now);
        self.delays.push_front(delay.clamp(0, MOST_PATIENCE));
        self.delays.truncate(MEMORY);
        self.heartbeat = heartbeat.clamp(0, MOST_PATIENCE);
    }

    pub(crate) fn hear(&mut self, now: i64) {
        self.times_lost += u64::from(self.is_lost(now) && !self.delays.is_empty());
        self.heard = now;
    }

    /// The delay that this share of the others are within.
    fn quantile(&self, share: f64) -> Option<i64> {
        let mut delays = Vec::from(self.delays.clone());
        let at = (delays.len().checked_sub(1)? as f64 * share).ceil() as usize;
        Some(*delays.select_nth_unstable(at).1)
    }

    pub(crate) fn patience(&self) -> i64 {
        self.heartbeat + (4 * self.quantile(1.0).unwrap_or(0)).clamp(LEAST_PATIENCE, MOST_PATIENCE)
    }

    /// For how long it has been silent, beyond what it meant to be.
    pub(crate) fn overdue(&self, now: i64) -> i64 {
        now - self.heard - self.heartbeat
    }

    pub(crate) fn is_lost(&self, now: i64) -> bool {
        now - self.heard > self.patience()
    }

    pub(crate) fn link(&self, now: i64) -> Link {
        let (seconds, is_known) = (|micros: i64| micros as f64 / SECOND as f64, !self.delays.is_empty());
        let state = match self.quantile(0.9) {
            _ if self.is_lost(now) => "lost",
            None => "waiting",
            Some(usual) if self.overdue(now) > 2 * usual + SECOND => "slow",
            Some(_) => "up",
        };
        Link {
            state,
            last_heard: is_known.then_some(self.heard),
            delay_seconds: self.quantile(0.5).map(seconds),
            patience_seconds: seconds(self.patience()),
            times_lost: self.times_lost + u64::from(is_known && self.is_lost(now)),
            ..Link::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(delays: impl IntoIterator<Item = i64>) -> Detector {
        let mut detector = Detector::new(0);
        delays
            .into_iter()
            .for_each(|delay| detector.observe(detector.heard + (5 + delay) * SECOND, 5 * SECOND, delay * SECOND));
        detector
    }

    #[test]
    fn the_same_silence_is_death_on_a_quick_link_and_not_on_a_slow_one() {
        let states = |detector: Detector| [1, 20, 60, 600].map(|it| detector.link(detector.heard + it * SECOND).state);
        assert_eq!(states(after([0; 50])), ["up", "slow", "lost", "lost"]);
        assert_eq!(states(after([3, 20, 9, 14].repeat(9))), ["up", "up", "slow", "lost"]);
    }

    #[test]
    fn an_outage_is_counted_and_then_forgotten() {
        let mut detector = after([0]);
        detector.observe(9999 * SECOND, 5 * SECOND, 0);
        assert_eq!((detector.link(detector.heard).times_lost, detector.patience()), (1, 75 * SECOND));
        (0..MEMORY).for_each(|_| detector.observe(detector.heard + SECOND, 5 * SECOND, 0));
        assert_eq!(detector.patience(), 35 * SECOND);
    }
}
