//! The `[hub]` section: hears from edges, and tells the speed layer how far they have come.

mod intake;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use weir_ingest::Stream;
use weir_speed::{Frontier, Reach, Speed};
use weir_store::Upkeep;
use weir_store::time::{ALWAYS, MINUTE, SECOND, Span};

use crate::detector::Detector;
use crate::message::{Header, decode};
use crate::{Link, Result};
use intake::Intake;

const NOTE: &str = "edges";
const TICK: Duration = Duration::from_millis(250);
const SAVE_EVERY: i64 = 10 * SECOND;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HubConfig {
    /// The names of its [edges' tokens](access.md#edges). Required.
    pub edges: Vec<String>,
    /// How far an edge may fall behind the clock, and still [hold the watermark back](edges.md#late-and-lost-edges).
    /// Default: `"1m"`.
    wait: Option<Span>,
    /// Of the edges whose tokens are limited to some.
    #[serde(skip)]
    pub tables: BTreeMap<String, Vec<String>>,
}

pub struct Hub {
    speed: Arc<Speed>,
    wait: i64,
    opened_at: i64,
    edges: BTreeMap<String, Edge>,
    /// Held while the frontiers are worked out and passed on, so that none overtakes a later one.
    following: Mutex<()>,
}

struct Edge {
    /// One of its messages is stored at a time.
    turn: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    /// By stream. This is a stored format.
    reach: BTreeMap<String, Reach>,
    detector: Detector,
    /// How far behind the clock its watermarks are when all is well.
    lag: i64,
    backlog: Option<u64>,
    bytes: u64,
    problem: Option<String>,
}

impl Hub {
    /// An edge that is new is expected from now on, for all `streams` that it may write.
    pub fn open(config: &HubConfig, speed: Arc<Speed>, streams: &[Arc<Stream>]) -> Result<Arc<Self>> {
        let (note, now) = (speed.store().note(NOTE)?, speed.store().clock().now());
        let mut saved: BTreeMap<String, _> =
            note.map(|note| serde_json::from_str(&note)).transpose()?.unwrap_or_default();
        let unheard = Reach { watermark: ALWAYS.start, rows: now, partials: now };
        let edge = |name: &String| {
            let own = streams.iter().filter(|it| config.tables.get(name).is_none_or(|own| own.contains(&it.spec.name)));
            let reach = saved.remove(name).unwrap_or_else(|| own.map(|it| (it.spec.name.clone(), unheard)).collect());
            let state = State { reach, detector: Detector::new(now), lag: 0, backlog: None, bytes: 0, problem: None };
            (name.clone(), Edge { turn: Mutex::default(), state: state.into() })
        };
        let (edges, wait) = (config.edges.iter().map(edge).collect(), config.wait.map_or(MINUTE, |span| span.0));
        let hub = Arc::new(Self { speed, wait, opened_at: now, edges, following: Mutex::default() });
        hub.follow().map(|()| hub)
    }

    pub fn has_edge(&self, name: &str) -> bool {
        self.edges.contains_key(name)
    }

    /// Some bytes of a message have come. On a thin link, the whole may take long.
    pub fn hear(&self, name: &str, bytes: usize) {
        let Some(mut state) = self.edges.get(name).map(|edge| edge.state.lock()) else { return };
        state.bytes += bytes as u64;
        state.detector.hear(self.speed.store().clock().now());
    }

    /// Stores a message, for those of the `streams` that the edge may write, and gives the answer. This blocks.
    pub fn receive(&self, name: &str, streams: &[Arc<Stream>], message: &[u8]) -> Result<Vec<u8>> {
        let Some(edge) = self.edges.get(name) else { return Ok(Vec::new()) };
        let _turn = edge.turn.lock();
        let stored = decode(message).and_then(|(header, parts)| {
            let intake = Intake::new(&self.speed, name, &header.id, streams)?;
            Ok((intake.store(header.based_on, parts)?, header))
        });
        let (mut state, now) = (edge.state.lock(), self.speed.store().clock().now());
        let (cursors, header) = stored.inspect_err(|error| state.problem = Some(error.to_string()))?;
        let Header { reach, backlog, timing, problem, .. } = header;
        let [heartbeat, delay, lag] = timing.map(|milliseconds| 1000 * i64::from(milliseconds));
        state.detector.observe(now, heartbeat, delay);
        if let Some(cursors) = cursors {
            return Ok(serde_json::to_vec(&cursors)?);
        }
        let further = |(stream, new): (String, Reach)| {
            let old = state.reach.get(&stream).copied().unwrap_or(new);
            // An edge whose clock is ahead cannot vouch for what is yet to come.
            let [watermark, rows, partials] =
                [(new.watermark, old.watermark), (new.rows, old.rows), (new.partials, old.partials)]
                    .map(|(new, old)| new.max(old).min(now));
            (stream, Reach { watermark, rows, partials })
        };
        state.reach =
            reach.into_iter().filter(|(name, _)| streams.iter().any(|it| it.spec.name == *name)).map(further).collect();
        (state.backlog, state.problem, state.lag) = (Some(backlog), problem, heartbeat + lag);
        drop(state);
        self.follow().map(|()| Vec::new())
    }

    fn follow(&self) -> Result<()> {
        let (_alone, now) = (self.following.lock(), self.speed.store().clock().now());
        let mut frontiers = BTreeMap::new();
        for edge in self.edges.values() {
            let state = edge.state.lock();
            for (stream, &Reach { watermark, rows, partials }) in &state.reach {
                let is_awaited = now - (watermark + state.lag).max(self.opened_at) <= self.wait;
                let leader =
                    (state.detector.overdue(now) <= self.wait && watermark > ALWAYS.start).then_some(watermark);
                let own = Frontier { watermark: is_awaited.then_some(watermark), leader, rows, partials };
                frontiers.entry(stream.clone()).and_modify(|all: &mut Frontier| *all = all.with(own)).or_insert(own);
            }
        }
        Ok(self.speed.follow_edges(frontiers)?)
    }

    /// Makes durable how far the edges have come.
    pub fn save(&self) -> Result<()> {
        let all = BTreeMap::from_iter(self.edges.iter().map(|(name, edge)| (name, edge.state.lock().reach.clone())));
        Ok(self.speed.store().set_note(NOTE, &serde_json::to_string(&all)?)?)
    }

    /// Gives up on edges that fall behind, on a thread of its own.
    pub fn keep_following(self: &Arc<Self>, upkeep: &mut Upkeep) -> weir_store::Result<()> {
        let (hub, mut saved_at) = (self.clone(), 0);
        upkeep.repeat("edges", move |_| {
            let now = hub.speed.store().clock().now();
            if now - saved_at >= SAVE_EVERY {
                hub.save().map(|()| saved_at = now)?;
            }
            hub.follow().map(|()| TICK)
        })
    }

    pub fn links(&self) -> impl Iterator<Item = Link> {
        self.edges.iter().map(|(name, edge)| {
            let state = edge.state.lock();
            Link {
                name: name.clone(),
                kind: "edge",
                backlog_bytes: state.backlog,
                bytes: state.bytes,
                problem: state.problem.clone(),
                ..state.detector.link(self.speed.store().clock().now()).reaching(&state.reach)
            }
        })
    }
}
