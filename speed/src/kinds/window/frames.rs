//! Which rows each key's window holds. This looks only at times and keys, and tells the lanes what to do.
//!
//! A window's pivot follows from the rows within it, and not from how it came to hold them. So its sums are added
//! in the same order, and come to the same bits, wherever the computation began.

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use weir_store::time::{ALWAYS, DAY, HOUR, MINUTE};

use crate::Interval;

pub(super) const MAX_KEYS: usize = 1_000_000;
/// The most rows, of all keys together, that one length of a window may have.
pub(super) const MAX_ROWS: usize = 50_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Frame {
    Sliding(i64),
    Rows(usize),
    Tumbling(Interval),
}

/// What happens to one key's window, in this order.
pub(super) struct Step {
    slot: u32,
    /// How many of the oldest rows leave.
    pub evict: u32,
    pub rows: Range<u32>,
    /// If the pivot moves, how many rows then lie before it.
    pub pivot: Option<u32>,
    /// How many rows of the view its summary is for.
    pub gives: u32,
    pub status: Status,
    /// Whether these are the first rows of the view for this key.
    pub is_first: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    Ok,
    Filling,
    Error,
    Overflow,
}

impl Step {
    pub(super) const ALL: u32 = u32::MAX;
    const NO_SLOT: u32 = u32::MAX;

    fn of(slot: u32) -> Self {
        Self { slot, evict: 0, rows: 0..0, pivot: None, gives: 0, status: Status::Ok, is_first: false }
    }

    /// `None` for a key past the limit.
    pub(super) fn slot(&self) -> Option<usize> {
        (self.slot != Self::NO_SLOT).then_some(self.slot as usize)
    }
}

/// The fields that are not skipped are a stored format, here and in [`Tally`].
#[derive(Clone, Serialize, Deserialize)]
struct Key {
    hash: u64,
    /// It has had no gap longer than the window from `since` to `last`.
    since: i64,
    last: i64,
    /// Of the rows in its window. In a window of rows they are spread, so that no two are equal.
    times: VecDeque<i64>,
    #[serde(skip)]
    pivot: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally {
    /// When silent keys are next looked for.
    sweep_at: i64,
    /// The end of the current length of a sliding window, counted from the epoch, and its rows so far.
    block: (i64, usize),
    /// Windows that end before this lack rows, because there were too many.
    blind_until: i64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Saved(Tally, Vec<Key>);

/// What some rows come to.
#[derive(Default)]
pub(super) struct Framed {
    pub steps: Vec<Step>,
    /// Of tumbling windows: the start of each that has ended, the rows that began one, and those past the limit.
    pub ended: Vec<i64>,
    pub began: Vec<u32>,
    pub refused: Vec<u32>,
}

#[derive(Clone)]
pub(super) struct Frames {
    frame: Frame,
    /// Whether a key's rows matter however old they are.
    remembers: bool,
    most_keys: usize,
    slots: HashMap<u64, u32>,
    keys: Vec<Key>,
    free: Vec<u32>,
    tally: Tally,
    /// The current tumbling window, and the slots that have rows in it, each with whether its key is new.
    open: (Range<i64>, Vec<(u32, bool)>),
}

impl Frames {
    /// Each key also keeps `retained_count` values outside its window.
    pub(super) fn new(frame: Frame, retained_count: usize) -> Self {
        let kept = retained_count + if let Frame::Rows(count) = frame { count } else { 0 };
        Self {
            frame,
            remembers: kept > 0,
            most_keys: MAX_KEYS.min(MAX_ROWS / kept.max(1)),
            slots: HashMap::new(),
            keys: Vec::new(),
            free: Vec::new(),
            tally: Tally { sweep_at: ALWAYS.start, block: (ALWAYS.start, 0), blind_until: ALWAYS.start },
            open: (ALWAYS.start..ALWAYS.start, Vec::new()),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many rows the windows hold.
    pub(super) fn held(&self) -> usize {
        self.keys.iter().map(|key| key.times.len()).sum()
    }

    /// Takes all rows before `until`.
    pub(super) fn push(&mut self, times: &[i64], keys: &[u64], until: i64) -> Framed {
        let mut framed = Framed { steps: Vec::with_capacity(times.len()), ..Framed::default() };
        for rows in self.peers(times, keys) {
            let (time, hash) = (times[rows.start as usize], keys[rows.start as usize]);
            self.pass(time, rows.len(), &mut framed);
            let Some((slot, is_first)) = self.slots.get(&hash).map(|&slot| (slot, false)).or_else(|| self.admit(hash))
            else {
                match self.frame {
                    Frame::Tumbling(_) => framed.refused.extend(rows),
                    _ => framed.steps.push(Step {
                        gives: rows.len() as u32,
                        status: Status::Overflow,
                        ..Step::of(Step::NO_SLOT)
                    }),
                }
                continue;
            };
            let key = &mut self.keys[slot as usize];
            let mut step = Step { gives: rows.len() as u32, rows, is_first, ..Step::of(slot) };
            match self.frame {
                Frame::Sliding(length) => {
                    key.since = if time - key.last > length { time } else { key.since };
                    key.slide(time, length, &mut step);
                    step.status = match () {
                        () if time < self.tally.blind_until => Status::Overflow,
                        () if key.since > time - length => Status::Filling,
                        () => Status::Ok,
                    };
                }
                Frame::Rows(count) => key.count_on(time, count, &mut step),
                Frame::Tumbling(_) => {
                    if key.last < self.open.0.start {
                        self.open.1.push((slot, is_first));
                        framed.began.push(step.rows.start);
                        step.evict = Step::ALL;
                    }
                    step.gives = 0;
                }
            }
            key.last = time;
            framed.steps.push(step);
        }
        self.end_window(until, &mut framed);
        framed
    }

    /// Puts the rows before a checkpoint back into the sliding windows that held them.
    pub(super) fn refill(&mut self, times: &[i64], keys: &[u64]) -> Vec<Step> {
        let Frame::Sliding(length) = self.frame else { return Vec::new() };
        let peers = self.peers(times, keys);
        let step = |rows: Range<u32>| {
            let (time, slot) = (times[rows.start as usize], *self.slots.get(&keys[rows.start as usize])?);
            let (key, mut step) = (&mut self.keys[slot as usize], Step { rows, ..Step::of(slot) });
            let is_held = (key.since..=key.last).contains(&time);
            is_held.then(|| key.slide(time, length, &mut step)).map(|()| step)
        };
        peers.filter_map(step).collect()
    }

    /// A key's rows of one instant enter a window of time together.
    fn peers<'a>(&self, times: &'a [i64], keys: &'a [u64]) -> impl Iterator<Item = Range<u32>> + use<'a> {
        let (alone, mut end) = (matches!(self.frame, Frame::Rows(_)), 0);
        std::iter::from_fn(move || {
            let (start, own) = (end, (times.get(end)?, keys[end]));
            end += 1;
            while !alone && end < times.len() && (&times[end], keys[end]) == own {
                end += 1;
            }
            Some(start as u32..end as u32)
        })
    }

    /// Moves on to `count` rows at `time`.
    fn pass(&mut self, time: i64, count: usize, framed: &mut Framed) {
        let horizon = match self.frame {
            Frame::Sliding(length) => {
                let Tally { block, blind_until, .. } = &mut self.tally;
                *block = if time < block.0 { (block.0, block.1 + count) } else { (next(time, length), count) };
                if block.1 > MAX_ROWS {
                    (block.1, *blind_until) = (count, time + length);
                    for &slot in self.slots.values() {
                        self.keys[slot as usize].last = ALWAYS.start - length - 1;
                        framed.steps.push(self.keys[slot as usize].empty(slot));
                    }
                }
                time - length
            }
            Frame::Rows(_) => time,
            Frame::Tumbling(interval) => {
                if time >= self.open.0.end {
                    self.end_window(time, framed);
                    self.open.0 = interval.around(time);
                }
                self.open.0.start
            }
        };
        if time >= self.tally.sweep_at {
            self.sweep(time, horizon, &mut framed.steps);
        }
    }

    fn end_window(&mut self, time: i64, framed: &mut Framed) {
        if time >= self.open.0.end {
            for (slot, is_first) in self.open.1.drain(..) {
                framed.steps.push(Step { gives: 1, is_first, ..Step::of(slot) });
                framed.ended.push(self.open.0.start);
            }
        }
    }

    /// Frees the windows that have had no row since `horizon`. Rows that are counted stay until room is short.
    fn sweep(&mut self, time: i64, horizon: i64, steps: &mut Vec<Step>) {
        let length = match self.frame {
            Frame::Sliding(length) | Frame::Tumbling(Interval { length, .. }) => length,
            Frame::Rows(_) => 0,
        };
        self.tally.sweep_at = next(time, length.max(if self.remembers { HOUR } else { MINUTE }));
        let is_crowded = self.slots.len() > self.most_keys / 4 * 3;
        self.slots.retain(|_, &mut slot| {
            let key = &mut self.keys[slot as usize];
            let goes = key.last < horizon && (!self.remembers || is_crowded && key.last < time - DAY);
            if goes || key.last < horizon && length > 0 && !key.times.is_empty() {
                steps.push(key.empty(slot));
            }
            self.free.extend(goes.then_some(slot));
            !goes
        });
    }

    fn admit(&mut self, hash: u64) -> Option<(u32, bool)> {
        (self.slots.len() < self.most_keys).then_some(())?;
        let key = Key { hash, since: 0, last: i64::MIN / 2, times: VecDeque::new(), pivot: None };
        let slot = self.free.pop().unwrap_or(self.keys.len() as u32);
        match self.keys.get_mut(slot as usize) {
            Some(former) => *former = key,
            None => self.keys.push(key),
        }
        self.slots.insert(hash, slot);
        Some((slot, true))
    }

    /// Its state at `time`, and the slots in the order that they have there.
    pub(super) fn save(&self, time: i64) -> (Saved, Vec<u32>) {
        let mut slots: Vec<u32> = self.slots.values().copied().collect();
        slots.sort_unstable_by_key(|&slot| self.keys[slot as usize].hash);
        let saved = |key: &Key| match self.frame {
            Frame::Sliding(length) => Key { since: key.since.max(time - length), times: VecDeque::new(), ..*key },
            _ => key.clone(),
        };
        (Saved(self.tally.clone(), slots.iter().map(|&slot| saved(&self.keys[slot as usize])).collect()), slots)
    }

    pub(super) fn restore(&mut self, Saved(tally, keys): Saved) {
        self.slots = keys.iter().map(|key| key.hash).zip(0..).collect();
        (self.tally, self.keys) = (tally, keys);
    }
}

impl Key {
    /// The pivots are a length apart, at a phase that follows from the key, so that not all keys move theirs at once.
    fn slide(&mut self, time: i64, length: i64, step: &mut Step) {
        let pivot = self.pivot.filter(|pivot| time - pivot < length);
        let pivot = pivot.unwrap_or_else(|| time - (time - (self.hash % length as u64) as i64).rem_euclid(length));
        while self.times.pop_front_if(|oldest| *oldest <= time - length).is_some() {
            step.evict += 1;
        }
        step.rows.clone().for_each(|_| self.times.push_back(time));
        self.turn(pivot, step);
    }

    /// The pivot is the roundest time, in binary, between the oldest row and the newest.
    fn count_on(&mut self, time: i64, count: usize, step: &mut Step) {
        let time = self.times.back().map_or(time, |last| time.max(last + 1));
        step.evict = u32::from(self.times.len() == count && self.times.pop_front().is_some());
        self.times.push_back(time);
        let digits = (self.times[0] ^ time).checked_ilog2().unwrap_or(0);
        self.turn(time >> digits << digits, step);
        step.status = if self.times.len() < count { Status::Filling } else { Status::Ok };
    }

    fn turn(&mut self, pivot: i64, step: &mut Step) {
        if self.pivot.replace(pivot) != Some(pivot) {
            step.pivot = Some(self.times.partition_point(|&time| time < pivot) as u32);
        }
    }

    fn empty(&mut self, slot: u32) -> Step {
        (self.times, self.pivot) = (VecDeque::new(), None);
        Step { evict: Step::ALL, ..Step::of(slot) }
    }
}

/// The first multiple of `length` after `time`.
fn next(time: i64, length: i64) -> i64 {
    time - time.rem_euclid(length) + length
}
