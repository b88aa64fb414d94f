//! What follows from a vehicle's successive fixes: speed, heading, time spent, and being parked.
//!
//! An interval keeps all of its own fixes, and of the time before it, each vehicle's last fix in
//! each of a few slots. Neither depends on the order of arrival.

use hashbrown::HashMap;
use weir_geo::{bearing, is_position, metres};
use weir_store::time::SECOND;

use super::{Fix, Reason};

const SLOTS: i64 = 16;
/// A vehicle that stays within this many metres has not left. It is above the wander of a GPS receiver.
const STANDING: f64 = 25.0;
/// Nor does that wander make it report this many km/h.
const DRIVING: f64 = 10.0;
/// A heading is taken over at least this many metres.
const MOVED: f64 = 10.0;

pub(super) struct Tracking {
    /// Fixes that lie further apart say nothing of the time between them.
    pub max_gap: i64,
    pub parked: Option<i64>,
    pub derives: bool,
    pub by_time: bool,
}

#[derive(Default)]
pub(super) struct Tracks {
    own: Vec<(i64, Fix)>,
    /// By vehicle and slot.
    earlier: HashMap<(u64, i64), (i64, Fix)>,
}

impl Tracks {
    pub(super) fn len(&self) -> usize {
        self.own.len() + self.earlier.len()
    }
}

fn order((time, fix): &(i64, Fix)) -> impl Ord + use<> {
    (fix.vehicle, *time, [fix.point.0, fix.point.1, fix.speed, fix.heading].map(f64::to_bits), fix.left_out)
}

/// Receivers without a position often say 0, 0.
pub(super) fn is_placed(fix: &Fix) -> bool {
    is_position(fix.point) && fix.point != (0.0, 0.0)
}

pub(super) fn speed_between((then, from): &(i64, Fix), (now, to): &(i64, Fix)) -> f64 {
    3.6 * metres(from.point, to.point) * SECOND as f64 / (now - then) as f64
}

impl Tracking {
    pub(super) fn lookback(&self) -> i64 {
        // The oldest slot keeps only its last fix, so a stay is followed from one slot further back.
        self.parked.map_or(self.max_gap, |parked| {
            (parked.saturating_add(self.max_gap) / (SLOTS - 1) + 1).saturating_mul(SLOTS)
        })
    }

    /// Adds a fix to the interval at `start`, which it may precede.
    pub(super) fn add(&self, tracks: &mut Tracks, start: i64, new: (i64, Fix)) {
        if new.0 >= start {
            tracks.own.push(new);
        } else if is_placed(&new.1) {
            let slot = (start - new.0 - 1) / (self.lookback() / SLOTS + 1);
            let kept = tracks.earlier.entry((new.1.vehicle, slot)).or_insert(new);
            if order(&new) > order(kept) {
                *kept = new;
            }
        }
    }

    /// The own fixes of the interval at `start`, with all that their tracks tell.
    pub(super) fn follow(&self, tracks: &Tracks, start: i64) -> Vec<Fix> {
        let all = tracks.own.iter().chain(tracks.earlier.values()).copied();
        let (mut placed, lost): (Vec<_>, Vec<_>) = all.partition(|(_, fix)| is_placed(fix));
        placed.sort_unstable_by_key(order);
        let mut fixes: Vec<Fix> = lost.into_iter().map(|(_, fix)| fix).collect();
        for track in placed.chunk_by(|a, b| a.1.vehicle == b.1.vehicle) {
            // Where it has been since when, and where its heading was last taken.
            let (mut stay, mut mark, mut heading) = (track[0], track[0].1.point, f64::NAN);
            let (mut before, mut moments) = (None::<&(i64, Fix)>, track.chunk_by(|a, b| a.0 == b.0).peekable());
            while let Some(moment) = moments.next() {
                let (time, point) = (moment[0].0, moment[0].1.point);
                let previous = before.replace(&moment[0]).filter(|(then, _)| time - then <= self.max_gap);
                if metres(stay.1.point, point) > STANDING || moment[0].1.speed > DRIVING {
                    stay = moment[0];
                }
                if metres(mark, point) >= MOVED {
                    (heading, mark) = (previous.map_or(f64::NAN, |_| bearing(mark, point)), point);
                }
                let next = moments.peek().map(|next| next[0].0 - time).filter(|&gap| gap <= self.max_gap);
                let gap = previous.map(|(then, _)| time - then).or(next);
                for timed in moment.iter().filter(|_| time >= start) {
                    let mut fix = timed.1;
                    if self.derives && fix.speed.is_nan() {
                        fix.speed = previous.map_or(f64::NAN, |previous| speed_between(previous, timed));
                    }
                    if fix.heading.is_nan() {
                        fix.heading = heading;
                    }
                    if self.by_time {
                        fix.millis = gap.map_or(0, |gap| (gap as u64).div_ceil(1000));
                        fix.left_out = fix.left_out.or(gap.is_none().then_some(Reason::LoneFix));
                    }
                    if self.parked.is_some_and(|parked| time - stay.0 >= parked) {
                        fix.left_out = Some(Reason::Parked);
                    }
                    fixes.push(fix);
                }
            }
        }
        fixes
    }
}
