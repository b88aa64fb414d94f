//! Computes every view again from its input, and compares with what is stored.

use serde::{Deserialize, Serialize};
use weir_speed::{Speed, Status};
use weir_store::time::{ALWAYS, iso};
use weir_store::{Result, Snapshot, times};

use crate::rerun::Rerun;

/// One view's closed intervals, counted by how they compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub view: String,
    pub equal: u64,
    /// Different, and already marked for correction.
    pub pending: u64,
    /// Skipped, because retention has removed their input.
    pub frozen: u64,
    pub different: u64,
    pub first_difference: Option<String>,
}

/// Fails with [`weir_store::Error::Stopped`] once `give_up` holds.
pub fn verify(speed: &Speed, give_up: &dyn Fn() -> bool) -> Result<Vec<Verdict>> {
    let (snapshot, statuses) = speed.snapshot(|_| false)?;
    statuses.iter().map(|status| verify_view(speed, &snapshot, status, give_up)).collect()
}

fn verify_view(speed: &Speed, snapshot: &Snapshot, status: &Status, give_up: &dyn Fn() -> bool) -> Result<Verdict> {
    let view = &status.view;
    let mut verdict =
        Verdict { view: view.name.clone(), frozen: count_frozen(snapshot, status)?, ..Verdict::default() };
    let Status { frozen_before, closed_until, pending, .. } = status;
    // What a view learns from a pending interval reaches every later one.
    let unsettled_from = pending.span().filter(|_| view.learns).map_or(i64::MAX, |span| span.start);
    let mut count = |start: i64, agrees: bool| {
        if agrees {
            verdict.equal += 1;
        } else if start >= unsettled_from || pending.overlaps(&view.interval.around(start)) {
            verdict.pending += 1;
        } else {
            verdict.different += 1;
            verdict.first_difference.get_or_insert_with(|| iso(start));
        }
    };
    let rerun = Rerun { view, snapshot, checkpoints: Some(speed.store()), give_up };
    rerun.run(*frozen_before..*closed_until, &mut |piece| {
        piece.instants.into_iter().for_each(|(start, agrees)| count(start, agrees));
        Ok(())
    })?;
    Ok(verdict)
}

fn count_frozen(snapshot: &Snapshot, status: &Status) -> Result<u64> {
    let (frozen, mut starts) = ((ALWAYS.start..status.frozen_before).into(), std::collections::BTreeSet::new());
    for spec in &status.view.tables {
        let table = snapshot.table(&spec.name)?;
        for part in table.parts() {
            snapshot.read(table, part, &[0], &frozen, |rows| {
                starts.extend(times(&rows, 0).chunk_by(|a, b| a == b).map(|run| run[0]));
                Ok(())
            })?;
        }
    }
    Ok(starts.len() as u64)
}
