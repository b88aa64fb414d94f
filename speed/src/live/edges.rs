//! The speed layer's part between edges and their hub: how far each stream has come here, and there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_store::Position;
use weir_store::time::ALWAYS;

use crate::watermark::Watermark;
use crate::{Result, Speed};

/// How far a stream has come at an edge, in event time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[i64; 3]", into = "[i64; 3]")]
pub struct Reach {
    pub watermark: i64,
    /// The rows before this are all there.
    pub rows: i64,
    /// So are the partials before this, or the rows in their place.
    pub partials: i64,
}

impl From<[i64; 3]> for Reach {
    fn from([watermark, rows, partials]: [i64; 3]) -> Self {
        let time = |behind: i64| watermark.saturating_sub(behind).clamp(ALWAYS.start, ALWAYS.end);
        Self { watermark: time(0), rows: time(rows), partials: time(partials) }
    }
}

/// The three are mostly the same, and every byte counts on a thin link.
impl From<Reach> for [i64; 3] {
    fn from(Reach { watermark, rows, partials }: Reach) -> Self {
        [watermark, watermark - rows, watermark - partials]
    }
}

/// The least of a stream's reaches over a hub's edges.
#[derive(Clone, Copy, Debug)]
pub struct Frontier {
    /// Of those that the watermark waits for.
    pub watermark: Option<i64>,
    /// The furthest of those that are in touch. The watermark follows it while it waits for nobody, as in a replay.
    pub leader: Option<i64>,
    pub rows: i64,
    pub partials: i64,
}

impl Frontier {
    pub fn with(self, other: Self) -> Self {
        Self {
            watermark: self.watermark.into_iter().chain(other.watermark).min(),
            leader: self.leader.max(other.leader),
            rows: self.rows.min(other.rows),
            partials: self.partials.min(other.partials),
        }
    }
}

impl Speed {
    /// How far some streams have come with the commit that is returned. Each comes with its lateness.
    pub fn reaches(&self, streams: &BTreeMap<String, i64>) -> Result<(Position, BTreeMap<String, Reach>)> {
        let ((mut engine, snapshot), now) = (self.caught_up()?, self.store.clock().now());
        let engine = &mut *engine;
        let reach = |(stream, &lateness): (&String, &i64)| {
            let own = engine.watermarks.entry(stream.clone()).or_insert_with(|| Watermark::new(None, lateness, now));
            // As an idle source, an idle edge holds nothing back.
            let watermark = if own.is_active(now) { own.get().unwrap_or(ALWAYS.start) } else { now - lateness };
            let below = engine.frontiers.get(stream);
            let (rows, partials) =
                below.map_or((watermark, watermark), |it| (it.rows.min(watermark), it.partials.min(watermark)));
            (stream.clone(), Reach { watermark, rows, partials })
        };
        Ok((snapshot.position, streams.iter().map(reach).collect()))
    }

    /// Takes in how far the edges have come with what is committed by now. Intervals that closed without an edge are
    /// computed again once it has passed them.
    pub fn follow_edges(&self, frontiers: BTreeMap<String, Frontier>) -> Result<()> {
        let ((mut engine, _), now) = (self.caught_up()?, self.store.clock().now());
        for at in 0..engine.lives.len() {
            let view = engine.lives[at].view.clone();
            let merges = view.inputs.iter().any(|input| view.merges(&input.table));
            let inputs = view.inputs.iter().filter_map(|input| match engine.live(&input.table) {
                Some(above) => above.progress.complete_until.map(|time| above.view.interval.floor(time)),
                None => frontiers.get(&input.table).map(|it| if merges { it.partials } else { it.rows }),
            });
            let (complete_until, live) = (inputs.min(), &mut engine.lives[at]);
            let before = std::mem::replace(&mut live.progress.complete_until, complete_until);
            let [from, to] = [before, complete_until].map(|time| view.interval.floor(time.unwrap_or(ALWAYS.end)));
            if from < to.min(live.progress.closed_until) {
                live.mark(from..to.min(live.progress.closed_until));
            }
        }
        for (stream, watermark) in &mut engine.watermarks {
            watermark.follow_edges(frontiers.get(stream).map_or((None, None), |it| (it.watermark, it.leader)), now);
        }
        engine.frontiers = frontiers;
        Ok(())
    }
}
