//! Corrects a view that takes its rows one after another, a bounded piece at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_speed::{Correction, Sequence, View, Work};
use weir_store::Result;

use crate::Corrector;
use crate::rerun::Piece;

/// Once a round of catching up is this short, or this many have passed, the live view waits for the next.
const SHORT_ROUND: Duration = Duration::from_millis(200);
const MAX_ROUNDS: usize = 4;

impl Corrector {
    /// Says whether it got through.
    pub(crate) fn correct_sequence(&self, at: usize, mut work: Work, give_up: &dyn Fn() -> bool) -> Result<bool> {
        let (view, mut sequence) = (&self.speed.views()[at].clone(), None);
        for round in 1.. {
            let began = Instant::now();
            if !self.resequence(at, view, &work, &mut sequence, give_up)? {
                return Ok(false);
            }
            let hold = round >= MAX_ROUNDS || began.elapsed() < SHORT_ROUND;
            match self.speed.finish_sequence(at, work.scope.end, sequence, hold)? {
                Some((more, own)) => (work, sequence) = (more, Some(own)),
                None => break,
            }
        }
        Ok(true)
    }

    /// Goes on from each mark until a checkpoint comes out unchanged. It leaves a `sequence` if none did.
    fn resequence(
        &self,
        at: usize,
        view: &Arc<View>,
        Work { snapshot, dirty, stale_from, scope }: &Work,
        sequence: &mut Option<Sequence>,
        give_up: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let (store, mut done) = (self.speed.store(), scope.start);
        let first_due = |from: i64| dirty.first_from(from).into_iter().chain(stale_from.map(|it| it.max(from))).min();
        loop {
            let own = match (&mut *sequence, first_due(done)) {
                (Some(own), _) => own,
                (None, None) => return Ok(true),
                (None, Some(start)) => {
                    sequence.insert(Sequence::resume(view, store, snapshot, scope.start, start.min(scope.end))?)
                }
            };
            if own.at() >= scope.end || give_up() {
                return Ok(own.at() >= scope.end);
            }
            let known = store.next_checkpoint(&view.name, own.at() + 1)?;
            let piece = Piece::next(view, own, snapshot, known.map_or(scope.end, |time| time.min(scope.end)))?;
            done = own.closed_until();
            let is_known = known == Some(own.at());
            let checkpoint = (is_known || own.wants_checkpoint()).then(|| own.save()).transpose()?;
            // After an interrupted correction, an equal checkpoint may be one that it wrote.
            let is_settled = is_known
                && stale_from.is_none()
                && !dirty.overlaps(&(done - view.lookback..done + 1))
                && store.checkpoint(&view.name, done + 1)?.map(|(_, old)| old).as_deref() == checkpoint.as_deref();
            let (changed, rows) = piece.changes()?;
            let stale_from = (!is_settled).then_some(done);
            self.commit(at, Correction { done, changed, rows, stale_from, checkpoint })?;
            if is_settled {
                *sequence = None;
            }
        }
    }
}
