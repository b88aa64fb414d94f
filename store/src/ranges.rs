//! Sets of time ranges.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::time::MINUTE;

/// Half-open ranges, merged where they touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeSet(BTreeMap<i64, i64>);

impl RangeSet {
    /// A few ranges that hold all of `times`. Times in neighbouring minutes share one.
    pub fn around(times: impl IntoIterator<Item = i64>) -> Self {
        let (mut minutes, mut run) = (BTreeMap::<i64, Range<i64>>::new(), None::<(i64, Range<i64>)>);
        let mut keep = |(minute, run): (i64, Range<i64>)| {
            let known = minutes.entry(minute).or_insert(run.clone());
            *known = known.start.min(run.start)..known.end.max(run.end);
        };
        for time in times {
            match &mut run {
                Some((minute, run)) if (*minute..*minute + MINUTE).contains(&time) => {
                    *run = run.start.min(time)..run.end.max(time + 1)
                }
                _ => run.replace((time - time.rem_euclid(MINUTE), time..time + 1)).into_iter().for_each(&mut keep),
            }
        }
        run.into_iter().for_each(keep);
        let minutes: Vec<_> = minutes.into_iter().collect();
        minutes.chunk_by(|a, b| a.0 + MINUTE == b.0).map(|run| run[0].1.start..run[run.len() - 1].1.end).collect()
    }

    /// If it has more than `most` ranges, fills the narrowest gaps until half as many are left.
    pub fn coarsen(&mut self, most: usize) {
        if self.len() > most {
            let mut gaps: Vec<_> = self.iter().zip(self.iter().skip(1)).map(|(a, b)| a.end..b.start).collect();
            gaps.sort_by_key(|gap| gap.end - gap.start);
            self.extend(gaps.into_iter().take(self.len() - most / 2));
        }
    }

    pub fn without(mut self, other: &Self) -> Self {
        let common = self.span().map_or_default(|span| other.within(&span));
        common.iter().for_each(|range| self.remove(&range));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of separate ranges.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<i64>> + '_ {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// From the first instant to the end of the last range.
    pub fn span(&self) -> Option<Range<i64>> {
        Some(self.iter().next()?.start..self.iter().next_back()?.end)
    }

    pub fn insert(&mut self, mut range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.0.remove(&start);
            range = start.min(range.start)..end.max(range.end);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn remove(&mut self, range: &Range<i64>) {
        while let Some(hit) = self.last_overlap(range) {
            self.0.remove(&hit.start);
            let rest = [hit.start..range.start, range.end..hit.end];
            self.0.extend(rest.into_iter().filter(|rest| !rest.is_empty()).map(|rest| (rest.start, rest.end)));
        }
    }

    pub fn contains(&self, time: i64) -> bool {
        self.overlaps(&(time..time + 1))
    }

    pub fn overlaps(&self, range: &Range<i64>) -> bool {
        self.last_overlap(range).is_some()
    }

    pub fn covers(&self, range: &Range<i64>) -> bool {
        self.last_overlap(range).is_some_and(|hit| hit.start <= range.start && range.end <= hit.end)
    }

    /// The first instant of the set that is not before `time`.
    pub fn first_from(&self, time: i64) -> Option<i64> {
        if self.contains(time) { Some(time) } else { self.0.range(time..).next().map(|(&start, _)| start) }
    }

    /// The part of the set inside `window`.
    pub fn within(&self, window: &Range<i64>) -> Self {
        let hits = self.0.range(..window.end).rev().take_while(|(_, end)| **end > window.start);
        hits.map(|(&start, &end)| start.max(window.start)..end.min(window.end)).collect()
    }

    fn last_overlap(&self, range: &Range<i64>) -> Option<Range<i64>> {
        let (&start, &end) = self.0.range(..range.end).next_back()?;
        (end > range.start && !range.is_empty()).then_some(start..end)
    }
}

impl Extend<Range<i64>> for RangeSet {
    fn extend<I: IntoIterator<Item = Range<i64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<i64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<i64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

impl From<Range<i64>> for RangeSet {
    fn from(range: Range<i64>) -> Self {
        std::iter::once(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn covers_times_with_few_ranges(times in prop::collection::vec(-900 * MINUTE..900 * MINUTE, 1..200)) {
            let mut set = RangeSet::around(times.iter().copied());
            prop_assert!(set.iter().all(|range| times.contains(&range.start) && times.contains(&(range.end - 1))));
            set.coarsen(8);
            prop_assert!(set.len() <= 8 && times.iter().all(|&time| set.contains(time)));
        }

        #[test]
        fn behaves_as_a_set_of_instants(steps in prop::collection::vec((any::<bool>(), 0i64..40, 0i64..9), 0..20)) {
            let (mut set, mut model) = (RangeSet::default(), BTreeSet::new());
            for (insert, start, length) in steps {
                let range = start..start + length;
                let inside: Vec<i64> = model.range(range.clone()).copied().collect();
                prop_assert_eq!(set.overlaps(&range), !inside.is_empty());
                prop_assert_eq!(set.covers(&range), length > 0 && inside.len() == length as usize);
                prop_assert_eq!(set.first_from(start), model.range(start..).next().copied());
                prop_assert_eq!(set.within(&range).iter().flatten().collect::<Vec<_>>(), inside);
                if insert {
                    set.insert(range.clone());
                    model.extend(range);
                } else {
                    set.remove(&range);
                    model.retain(|time| !range.contains(time));
                }
                prop_assert!(set.iter().flatten().eq(model.iter().copied()));
            }
        }
    }
}
