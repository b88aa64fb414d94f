//! Edges and their hub. An edge is a Weir with an upstream, and a relay is one that is also a hub.
//!
//! ```text
//! edge's log ─► channels ─► one message at a time, by HTTPS ─► hub's log, with the channels' cursors
//! ```
//! A channel is a stream's rows, or a view's partials of them. Invariants:
//! - The hub's cursors are the truth. Each moves in the commit that stores the rows before it, and a message counts only
//!   if it is based on the cursors as they are. So a row is stored once, however often it is sent.
//! - An edge keeps its log until the hub's cursors have passed it.
//! - The hub has partials for exactly the rows between a stream's cursor and that of its view. When those rows follow,
//!   the same commit takes their partials back.

mod detector;
mod hub;
mod message;
mod pack;
mod upstream;

use std::collections::BTreeMap;

use serde::Serialize;
use weir_speed::Reach;
use weir_store::time::ALWAYS;

pub use hub::{Hub, HubConfig};
pub use upstream::{Upstream, UpstreamConfig};

/// Where a hub's API takes messages.
pub const ROUTE: &str = "/v1/edges";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A configuration or a message is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] weir_store::Error),
    #[error("the message is garbled: {0}")]
    Arrow(#[from] arrow::error::ArrowError),
    #[error("the message is garbled: {0}")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// A link to an edge or to the upstream, for people and monitors.
#[derive(Clone, Default, Serialize)]
pub struct Link {
    pub name: String,
    /// `edge` or `upstream`.
    pub kind: &'static str,
    /// `waiting`, `up`, `slow` or `lost`.
    pub state: &'static str,
    pub last_heard: Option<i64>,
    /// How long an exchange usually takes.
    pub delay_seconds: Option<f64>,
    /// After this much silence it counts as lost.
    pub patience_seconds: f64,
    pub times_lost: u64,
    /// Of the edge's log, what the hub has yet to get.
    pub backlog_bytes: Option<u64>,
    /// The event time before which the hub has all rows, and all partials or rows.
    pub rows_until: Option<i64>,
    pub partials_until: Option<i64>,
    /// In messages, since Weir started.
    pub bytes: u64,
    pub problem: Option<String>,
}

impl Link {
    fn reaching(self, reach: &BTreeMap<String, Reach>) -> Self {
        let is_heard = reach.values().all(|it| it.watermark > ALWAYS.start);
        let least =
            |of: fn(&Reach) -> i64| reach.values().map(of).min().filter(|&time| is_heard && time > ALWAYS.start);
        Self { rows_until: least(|it| it.rows), partials_until: least(|it| it.partials), ..self }
    }
}
