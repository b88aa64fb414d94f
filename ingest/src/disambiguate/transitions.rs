//! Finds the instants at which a zone's clocks go back.

use std::ops::Range;

use chrono_tz::Tz;
use weir_store::time::{HOUR, SECOND, day_of, offset};

/// Rows up to this far outside a repeated hour show the order of the input.
const CONTEXT: i64 = 2 * HOUR;
/// Covers `CONTEXT` and the largest shift in use.
const SEARCH_MARGIN: i64 = 6 * HOUR;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Transition {
    time: i64,
    /// How far the clocks go back, in microseconds.
    pub shift: i64,
}

/// Caches the result for one day, since consecutive rows are mostly close in time.
pub(super) struct TransitionFinder {
    zone: Tz,
    day: Range<i64>,
    transition: Option<Transition>,
}

impl TransitionFinder {
    pub(super) fn new(zone: Tz) -> Self {
        Self { zone, day: 0..0, transition: None }
    }

    /// The transition whose repeated hour contains `time`, or is within `CONTEXT` of it.
    #[inline]
    pub(super) fn find_near(&mut self, time: i64) -> Option<Transition> {
        if !self.day.contains(&time) {
            self.day = day_of(time.clamp(i64::MIN / 2, i64::MAX / 2));
            self.transition = self.search(self.day.start - SEARCH_MARGIN, self.day.end + SEARCH_MARGIN);
        }
        self.transition.filter(|transition| (time - transition.time).abs() <= transition.shift + CONTEXT)
    }

    #[cold]
    fn search(&self, mut start: i64, mut end: i64) -> Option<Transition> {
        let initial_offset = offset(start, self.zone);
        let shift = Some(initial_offset - offset(end, self.zone)).filter(|&shift| shift > 0)?;
        while end - start > SECOND {
            let middle = (start / SECOND).midpoint(end / SECOND) * SECOND;
            *(if offset(middle, self.zone) == initial_offset { &mut start } else { &mut end }) = middle;
        }
        Some(Transition { time: end, shift })
    }
}
