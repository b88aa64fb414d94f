//! Decides from the order of rows whether a repeated local time is in the first or the second pass of its hour.
//!
//! `shift` is the length of that hour in microseconds: the step by which the zone's clocks go back.

use hashbrown::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pass {
    First,
    Second,
}

/// One row's ambiguous time.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    /// Its instant in the first pass.
    pub earlier: i64,
    /// A hash of the whole row.
    pub fingerprint: u64,
    /// The index of its result.
    pub slot: usize,
}

impl Sample {
    pub(super) fn get_instant(&self, pass: Pass, shift: i64) -> i64 {
        if pass == Pass::First { self.earlier } else { self.earlier + shift }
    }
}

/// Consecutive rows with one known time.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub time: i64,
    /// The direction of the input, if `time` is a resolved one. Within the repeated hour, `time` does not show it.
    is_ascending: Option<bool>,
    row_count: usize,
    /// `row_count` without consecutive duplicates.
    distinct_count: usize,
    last_fingerprint: u64,
}

impl Anchor {
    fn new(time: i64, fingerprint: u64) -> Self {
        Self { time, is_ascending: None, row_count: 1, distinct_count: 1, last_fingerprint: fingerprint }
    }
}

/// Consecutive ambiguous times of a series, and the known times before and after them in the input. Never empty.
pub(super) struct Run {
    pub previous: Option<Anchor>,
    pub samples: Vec<Sample>,
    pub next: Option<i64>,
}

/// The rows around one transition, in input order: those of one key, or those of all keys.
#[derive(Default)]
pub(super) struct Series {
    pub last: Option<Anchor>,
    pub runs: Vec<Run>,
}

type Assignment = Vec<(usize, Pass)>;

impl Series {
    pub(super) fn push_known(&mut self, time: i64, fingerprint: u64) {
        if let Some(run) = self.runs.last_mut().filter(|run| run.next.is_none()) {
            run.next = Some(time);
            self.last = None;
        }
        match &mut self.last {
            Some(anchor) if anchor.time == time => {
                anchor.row_count += 1;
                anchor.distinct_count += usize::from(anchor.last_fingerprint != fingerprint);
                anchor.last_fingerprint = fingerprint;
            }
            last => *last = Some(Anchor::new(time, fingerprint)),
        }
    }

    pub(super) fn push_ambiguous(&mut self, sample: Sample) {
        match self.runs.last_mut().filter(|run| run.next.is_none()) {
            Some(run) => run.samples.push(sample),
            None => self.runs.push(Run { previous: self.last, samples: vec![sample], next: None }),
        }
    }

    /// Drops the runs, whose results are in `passes`. If the last is open, its last time becomes the anchor.
    pub(super) fn close_runs(&mut self, passes: &[Option<Pass>], shift: i64) {
        let Some(run) = std::mem::take(&mut self.runs).pop().filter(|run| run.next.is_none()) else { return };
        self.last = run.samples.last().and_then(|sample| {
            let anchor = Anchor::new(sample.get_instant(passes[sample.slot]?, shift), sample.fingerprint);
            Some(Anchor { is_ascending: run.is_ascending(shift), ..anchor })
        });
    }

    fn iter_samples(&self) -> impl Iterator<Item = &Sample> {
        self.runs.iter().flat_map(|run| &run.samples)
    }

    /// Applies `split` to each run that has all of the series' ambiguous rows. In shuffled input no run has, and in
    /// input that contains a block twice, both copies have.
    fn split_complete_runs(&self, split: impl Fn(&Run) -> Option<Vec<Pass>>) -> Assignment {
        let distinct_count = count_distinct(self.iter_samples().map(|sample| sample.fingerprint));
        let is_complete = |run: &&Run| count_distinct(run.samples.iter().map(|it| it.fingerprint)) == distinct_count;
        self.runs.iter().filter(is_complete).filter_map(|run| Some(run.assign(split(run)?))).flatten().collect()
    }

    /// Follows every run from its anchors. With `needs_all_anchors`, each anchor must lead to the same result.
    fn follow_runs(&self, shift: i64, needs_all_anchors: bool) -> Option<Assignment> {
        let mut assignment = Vec::new();
        for run in &self.runs {
            assignment.extend(run.assign(match run.follow_anchors(shift) {
                (Some(forward), Some(backward)) => (forward == backward).then_some(forward)?,
                (Some(passes), None) if !needs_all_anchors || run.next.is_none() => passes,
                (None, Some(passes)) if !needs_all_anchors || run.previous.is_none() => passes,
                _ => return None,
            }));
        }
        Some(assignment)
    }

    /// Counts the runs that go through the hour once, but join the times both before and after it. Both passes are then
    /// merged, as in input that is sorted by local time, or one is missing.
    fn count_merged_runs(&self, shift: i64) -> usize {
        let is_merged = |run: &&Run| matches!(run.follow_anchors(shift), (Some(one), Some(other)) if one != other);
        self.runs.iter().filter(is_merged).count()
    }

    fn has_equal_times(&self) -> bool {
        count_distinct(self.iter_samples().map(|sample| sample.earlier)) < self.iter_samples().count()
    }
}

impl Run {
    fn assign(&self, passes: Vec<Pass>) -> Assignment {
        self.samples.iter().map(|sample| sample.slot).zip(passes).collect()
    }

    fn iter_steps(&self) -> impl Iterator<Item = i64> {
        self.samples.windows(2).map(|pair| pair[1].earlier - pair[0].earlier)
    }

    /// The passes by [`follow_anchor`], forward from `previous` and backward from `next`.
    fn follow_anchors(&self, shift: i64) -> (Option<Vec<Pass>>, Option<Vec<Pass>>) {
        let forward = self
            .previous
            .and_then(|anchor| follow_anchor(anchor.time, anchor.is_ascending, self.samples.iter(), shift));
        let mut backward = self.next.and_then(|time| follow_anchor(time, None, self.samples.iter().rev(), shift));
        backward.iter_mut().for_each(|passes| passes.reverse());
        (forward, backward)
    }

    /// Whether the input is oldest first, if the anchors agree on that.
    fn is_ascending(&self, shift: i64) -> Option<bool> {
        let is_before = |time: i64, sample: &Sample| match time - sample.earlier {
            ..=0 => Some(true),
            lead => (lead >= shift).then_some(false),
        };
        let by_previous =
            self.previous.and_then(|anchor| anchor.is_ascending.or(is_before(anchor.time, self.samples.first()?)));
        let by_next = self.next.and_then(|time| is_before(time, self.samples.last()?)).map(|is_before| !is_before);
        by_previous.or(by_next).filter(|is_ascending| by_next.is_none_or(|other| other == *is_ascending))
    }

    fn split_at(&self, index: usize, is_ascending: bool) -> Vec<Pass> {
        let get_pass = |row: usize| if (row < index) == is_ascending { Pass::First } else { Pass::Second };
        (0..self.samples.len()).map(get_pass).collect()
    }

    /// Splits where the time steps against the direction of the input, if it does so exactly once. A step of less
    /// than a minute in an hour is jitter.
    fn split_at_reversal(&self, shift: i64) -> Option<Vec<Pass>> {
        let find_reversals = |sign: i64| -> Vec<usize> {
            self.iter_steps().zip(1..).filter(|(step, _)| sign * step <= -shift / 60).map(|(_, index)| index).collect()
        };
        let (index, sign) = match (self.is_ascending(shift), &find_reversals(1)[..], &find_reversals(-1)[..]) {
            (Some(true), &[index], _) | (None, &[index], [_, _, ..]) => (index, 1),
            (Some(false), _, &[index]) | (None, [_, _, ..], &[index]) => (index, -1),
            _ => return None,
        };
        // A short step back in dense rows is disorder. As the transition, it would be a gap far longer than any other.
        // Two readings at one local time show both passes in any case.
        let gap = shift + sign * (self.samples[index].earlier - self.samples[index - 1].earlier);
        let longest_step = self.iter_steps().map(|step| sign * step).max().filter(|step| *step > 0);
        let is_other_reading = |it: &Sample| {
            it.earlier == self.samples[index].earlier && it.fingerprint != self.samples[index].fingerprint
        };
        (gap <= shift / 2
            || self.samples[..index].iter().any(is_other_reading)
            || longest_step.is_none_or(|step| gap <= 3 * step))
        .then(|| self.split_at(index, sign > 0))
    }

    /// Splits the rows of a key that reports once per `shift`, and so has the same local time in both passes. They must
    /// be twice as many as the rows at the previous time.
    fn split_hourly(&self, shift: i64) -> Option<Vec<Pass>> {
        let (time, tolerance) = (self.samples.first()?.earlier, shift / 12);
        let get_distance = |anchor: i64| (time - anchor).max(anchor - time - shift);
        let anchors = self.previous.map(|anchor| anchor.time).into_iter().chain(self.next);
        let is_hourly = (anchors.map(get_distance).min()? - shift).abs() <= tolerance;
        if !is_hourly || self.samples.iter().any(|sample| (sample.earlier - time).abs() > tolerance) {
            return None;
        }
        let (row_count, distinct_count) = self.previous.map_or((1, 1), |it| (it.row_count, it.distinct_count));
        let groups = self.samples.chunk_by(|a, b| a.fingerprint == b.fingerprint);
        let group_sizes: Vec<usize> = groups.map(<[Sample]>::len).collect();
        let index = match group_sizes[..] {
            [size] if size >= 2 * row_count => size / 2,
            _ if group_sizes.len() == 2 * distinct_count => group_sizes[..distinct_count].iter().sum(),
            _ => return None,
        };
        Some(self.split_at(index, self.is_ascending(shift)?))
    }

    /// The pass of a run with a constant step, if that step joins it to an anchor in exactly one pass.
    fn extend_constant_step(&self, shift: i64) -> Option<Vec<Pass>> {
        let step = self.iter_steps().next().filter(|step| self.iter_steps().all(|other| other == *step))?;
        let (first, last) = self.samples.first().zip(self.samples.last())?;
        let is_joined = |pass: &Pass| {
            self.previous.is_some_and(|anchor| anchor.time + step == first.get_instant(*pass, shift))
                || self.next == Some(last.get_instant(*pass, shift) + step)
        };
        match [Pass::First, Pass::Second].into_iter().filter(is_joined).collect::<Vec<_>>()[..] {
            [pass] => Some(vec![pass; self.samples.len()]),
            _ => None,
        }
    }
}

/// Gives each sample the pass in which it is close to the one before it, starting from the instant `anchor`. In an
/// hour, close is up to 15 minutes in the direction of the samples, or 5 minutes against it. Unless `is_ascending` gives
/// that direction, it is towards the other pass.
fn follow_anchor<'a>(
    anchor: i64,
    is_ascending: Option<bool>,
    samples: impl Iterator<Item = &'a Sample>,
    shift: i64,
) -> Option<Vec<Pass>> {
    let mut samples = samples.peekable();
    let sign = if is_ascending.unwrap_or(anchor < samples.peek()?.earlier + shift / 2) { 1 } else { -1 };
    let mut current = anchor;
    let find_pass = |sample: &Sample| {
        let is_close =
            |pass: &Pass| (-shift / 12..=shift / 4).contains(&(sign * (sample.get_instant(*pass, shift) - current)));
        let pass = [Pass::First, Pass::Second].into_iter().find(is_close)?;
        current = sample.get_instant(pass, shift);
        Some(pass)
    };
    samples.map(find_pass).collect()
}

fn count_distinct<T: Eq + std::hash::Hash>(values: impl Iterator<Item = T>) -> usize {
    values.collect::<HashSet<_>>().len()
}

fn has_both_passes(assignment: &Assignment) -> bool {
    assignment.windows(2).any(|pair| pair[0].1 != pair[1].1)
}

/// Sets the slot of `passes` for each sample whose pass follows from the order. `all_keys` has the samples of all `keys`.
pub(super) fn resolve_by_order(all_keys: &Series, keys: &[&Series], shift: i64, passes: &mut [Option<Pass>]) {
    let mut apply = |assignment: &Assignment| assignment.iter().for_each(|&(slot, pass)| passes[slot] = Some(pass));
    // Dense input that is sorted by time also decides for the keys that have only one pass.
    let by_all_keys = all_keys.follow_runs(shift, true).unwrap_or_default();
    if has_both_passes(&by_all_keys) {
        return apply(&by_all_keys);
    }
    let mut undecided = Vec::new();
    for series in keys {
        let by_anchors = series.follow_runs(shift, false).unwrap_or_default();
        if has_both_passes(&by_anchors) {
            apply(&by_anchors);
            continue;
        }
        let by_reversal = series.split_complete_runs(|run| run.split_at_reversal(shift));
        apply(&by_reversal);
        undecided.extend(by_reversal.is_empty().then_some((series, by_anchors)));
    }
    // The remaining rules see no step back, and so would give wrong results for input that is sorted by local time.
    let merged_count: usize = undecided.iter().map(|(series, _)| series.count_merged_runs(shift)).sum();
    if merged_count + all_keys.count_merged_runs(shift) > keys.len() - undecided.len() {
        return;
    }
    for (series, by_anchors) in undecided {
        let hourly = series.split_complete_runs(|run| run.split_hourly(shift));
        if !hourly.is_empty() || series.has_equal_times() {
            apply(&hourly);
        } else if let Some(&(_, pass)) = by_all_keys.first().or(by_anchors.first()) {
            apply(&series.iter_samples().map(|sample| (sample.slot, pass)).collect());
        } else {
            apply(&series.split_complete_runs(|run| run.extend_constant_step(shift)));
        }
    }
}
