//! Rules, alerts and sinks: whatever acts on live rows.
//!
//! ```text
//! streams and views ─► cursors ─┬─► rules, incidents ─► book ─► alert_log, a stream
//!                               └─► sinks ◄── cursors ◄───────────┘
//! ```
//! A view can be computed again, but an alert is something that happened. So alerts go through the log, and a
//! sink hears of one only once it is durable.

mod alerts;
mod json;
mod rules;
mod sinks;
mod trial;

pub use alerts::{ALERT_LOG, ALERTS, Action, Alerts, Selection, alert_log_spec, summarise};
pub use rules::{Rule, RuleConfig};
pub use sinks::{Sink, SinkConfig, Sinks};
pub use trial::{Draft, Subject};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration or the request is at fault.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Sql(#[from] weir_sql::Error),
    #[error(transparent)]
    Store(#[from] weir_store::Error),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// The table of that name, if it is among the streams and views.
fn input<'a>(name: &str, tables: &'a [weir_store::TableSpec]) -> Result<&'a weir_store::TableSpec, String> {
    tables
        .iter()
        .find(|table| table.name == name)
        .ok_or_else(|| format!("its input `{name}` is not a stream or a view"))
}
