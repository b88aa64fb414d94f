//! Decides from the time of arrival whether a live row's repeated local time is in the first or the second pass.

use parking_lot::Mutex;

use super::order::{Pass, Run, Sample};
use super::recent::RecentRows;

/// The pass of a stream's recent ambiguous rows, and when each last arrived. All of its sources share it.
#[derive(Debug, Default)]
pub(crate) struct PassIndex(Mutex<RecentRows<(Pass, i64)>>);

/// How far a sender's clock may be ahead of the server's.
pub(super) fn get_max_skew(shift: i64) -> i64 {
    shift / 4
}

/// `First` if the second pass is yet to come at `now`, and `Second` if that was at most half a `shift` ago.
fn find_pass(sample: &Sample, shift: i64, now: i64) -> Option<Pass> {
    let latest = now + get_max_skew(shift);
    match sample.get_instant(Pass::Second, shift) {
        later if later > latest => (sample.earlier <= latest).then_some(Pass::First),
        later => (later >= now - shift / 2).then_some(Pass::Second),
    }
}

/// Returns the pass of each of `samples` by the clock. Neighbours that are close in local time share a pass.
fn find_passes(samples: &[Sample], shift: i64, now: i64) -> Vec<Option<Pass>> {
    let are_close =
        |a: &Sample, b: &Sample| b.earlier != a.earlier && (-shift / 4..shift / 2).contains(&(b.earlier - a.earlier));
    let resolve_segment = |segment: &[Sample]| {
        // `First` is certain, since its alternative is in the future.
        let pass = segment.iter().filter_map(|sample| find_pass(sample, shift, now)).min();
        std::iter::repeat_n(pass, segment.len())
    };
    samples.chunk_by(are_close).flat_map(resolve_segment).collect()
}

/// Combines the clock with the `passes` that the order of rows has given to `run`.
pub(super) fn resolve_by_clock(run: &Run, shift: i64, now: i64, index: &PassIndex, passes: &mut [Option<Pass>]) {
    // Rows that arrive together with rows from before the transition are a backlog. Their delay is unknown.
    let anchors = [(run.previous.map(|anchor| anchor.time), run.samples.first()), (run.next, run.samples.last())];
    let is_backlog = anchors
        .into_iter()
        .any(|(anchor, sample)| anchor.zip(sample).is_some_and(|(time, it)| time <= it.earlier + get_max_skew(shift)));
    let is_current = run.samples.iter().all(|sample| find_pass(sample, shift, now) == Some(Pass::Second));
    let mut recent = index.0.lock();
    for (sample, by_clock) in run.samples.iter().zip(find_passes(&run.samples, shift, now)) {
        let by_order = passes[sample.slot];
        // A poll shows a row again and again. An equal reading of the second pass comes a whole `shift` after the first.
        let is_repeat =
            |&(_, arrival): &(Pass, i64)| run.samples.len() == 1 && now - arrival < shift - get_max_skew(shift);
        let pass = match (recent.get(sample.fingerprint).filter(is_repeat), find_pass(sample, shift, now)) {
            (Some((pass, _)), _) => Some(pass),
            (_, Some(Pass::First)) => Some(Pass::First),
            _ if is_backlog => by_order,
            _ if is_current => by_clock,
            _ => by_order.or(by_clock),
        };
        passes[sample.slot] = pass;
        if let Some(pass) = pass.filter(|_| by_clock.is_some() || recent.get(sample.fingerprint).is_some()) {
            recent.insert(sample.fingerprint, (pass, now));
        }
    }
}
