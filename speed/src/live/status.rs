//! What each view has done, and has yet to do.

use std::sync::Arc;

use weir_store::RangeSet;

use super::Engine;
use crate::View;

/// A view's state, for people and monitors.
#[derive(Clone)]
pub struct Status {
    pub view: Arc<View>,
    /// The least of those of the streams that it descends from.
    pub watermark: Option<i64>,
    pub closed_until: i64,
    pub frozen_before: i64,
    pub open_intervals: usize,
    /// Changes whenever closed rows may have been replaced: at a correction, a rebuild or a start.
    pub revision: i64,
    /// Since Weir started.
    pub late_rows: u64,
    /// Rows since Weir started that fell in frozen time, and so are in no interval.
    pub frozen_rows: u64,
    /// The closed intervals that the batch layer has yet to compute.
    pub pending: RangeSet,
    /// Pending intervals before this may have no rows at all yet.
    pub(crate) gaps_until: i64,
    /// What seems wrong with its settings, going by its latest input.
    pub advice: Option<String>,
}

impl Engine {
    pub(crate) fn statuses(&self) -> Vec<Status> {
        let mut statuses: Vec<Status> = Vec::new();
        for live in &self.lives {
            let progress = &live.progress;
            let mut pending = progress.due(&live.marks());
            pending.extend(progress.stale_from.map(|from| from..progress.closed_until));
            let above = statuses.iter().filter(|status| live.view.reads(&status.view.name));
            pending.extend(above.clone().flat_map(|input| input.pending.iter()));
            statuses.push(Status {
                view: live.view.clone(),
                watermark: live.view.streams.iter().filter_map(|stream| self.watermarks.get(stream)?.get()).min(),
                closed_until: progress.closed_until,
                frozen_before: progress.frozen_before,
                open_intervals: live.running.open_count(),
                revision: live.revision,
                late_rows: live.late_rows,
                frozen_rows: live.frozen_rows,
                pending,
                gaps_until: above.map(|input| input.gaps_until).fold(live.gaps_until, i64::max),
                advice: live.advice.clone(),
            });
        }
        statuses
    }
}
