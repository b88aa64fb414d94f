//! The log of alerts, which has a row whenever there is news of one, and the alerts as they stand.

use arrow::compute::concat_batches;
use arrow::datatypes::DataType::{Boolean, Utf8};
use serde::{Deserialize, Serialize};
use weir_store::time::ALWAYS;
use weir_store::{Snapshot, TableKind, TableSpec, schema, time_type};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;

pub const ALERT_LOG: &str = "alert_log";
pub const ALERTS: &str = "alerts";
pub(crate) const NOTES_COLUMN: &str = "notes";

/// A row of [`ALERT_LOG`]: an event, and its alert as that left it. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Alert {
    /// By the clock. No two rows share one.
    pub time: i64,
    pub alert: String,
    pub event: String,
    pub state: String,
    pub rule: String,
    pub input: String,
    pub key: Option<String>,
    pub group_name: String,
    pub severity: String,
    pub message: String,
    pub start_time: i64,
    pub end_time: Option<i64>,
    pub acknowledged_time: Option<i64>,
    pub shelved_until: Option<i64>,
    /// It was raised while shelved, so sinks pass it over.
    pub muted: bool,
    /// The text of the latest note by an operator, or else Weir's reason for the clear.
    pub note: Option<String>,
    pub details: Option<String>,
    /// A JSON array of all notes, oldest first.
    pub notes: Option<String>,
}

impl Alert {
    pub(crate) fn new(rule: &str, input: &str, key: Option<&str>, start_time: i64) -> Self {
        let id = xxh3_64(serde_json::json!([rule, key, start_time]).to_string().as_bytes());
        let (rule, input, key) = (rule.into(), input.into(), key.map(Into::into));
        Self { alert: format!("{id:016x}"), rule, input, key, start_time, ..Self::default() }
    }

    /// What it can be chosen by: its rule, key and group.
    pub(crate) fn names(&self) -> [Option<&String>; 3] {
        [Some(&self.rule), self.key.as_ref(), Some(&self.group_name)]
    }
}

pub fn alert_log_spec() -> TableSpec {
    let texts = ["alert", "event", "state", "rule", "input", "key", "group_name", "severity", "message"];
    let times = ["start_time", "end_time", "acknowledged_time", "shelved_until"];
    let fields = [("time", time_type())]
        .into_iter()
        .chain(texts.map(|name| (name, Utf8)))
        .chain(times.map(|name| (name, time_type())))
        .chain([("muted", Boolean), ("note", Utf8), ("details", Utf8), (NOTES_COLUMN, Utf8)]);
    TableSpec::new(ALERT_LOG, TableKind::Stream, schema(fields), Some(0))
}

/// The last row of each alert that has had news since a time.
pub(crate) fn latest(snapshot: &Snapshot, since: i64) -> Result<arrow::array::RecordBatch> {
    let log = snapshot.table(ALERT_LOG)?;
    Ok(weir_speed::latest_of_each(
        &concat_batches(&log.spec.schema, &snapshot.collect(log, &(since..ALWAYS.end).into())?)?,
        &[1],
    )?)
}

/// Adds the table of alerts to a snapshot. It has rows only if it is `wanted`. This blocks.
pub fn summarise(snapshot: &mut Snapshot, wanted: impl Fn(&str) -> bool) -> Result<()> {
    let rows = if wanted(ALERTS) {
        latest(snapshot, ALWAYS.start)?
    } else {
        arrow::array::RecordBatch::new_empty(alert_log_spec().schema)
    };
    snapshot.overlay(ALERTS, rows);
    Ok(())
}
