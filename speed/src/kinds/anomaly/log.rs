//! The incident log, which has a row whenever there is news of an incident, and the incidents as they stand.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType::{self, Float64, Utf8};
use weir_sql::spatial::numbers;
use weir_stats::anomaly::{Health, Incident};
use weir_store::time::iso;
use weir_store::{time_array, time_type};

use crate::Result;

pub(super) fn fields() -> Vec<(&'static str, DataType)> {
    let times = [("start_time", time_type()), ("end_time", time_type())];
    [("incident", Utf8), ("kind", Utf8), ("cause", Utf8)]
        .into_iter()
        .chain(times)
        .chain([("node", Utf8), ("score", Float64), ("affected", Utf8)])
        .collect()
}

pub(super) struct Entry {
    id: String,
    /// Of a sensor fault.
    cause: Option<&'static str>,
    start: i64,
    end: Option<i64>,
    node: String,
    score: f64,
    affected: Option<String>,
}

impl Entry {
    pub(super) fn event(incident: &Incident, names: &[String]) -> Self {
        let name = |sensor: &u32| names[*sensor as usize].as_str();
        let others: Vec<&str> =
            incident.sensors.iter().filter(|&&sensor| sensor != incident.strongest).map(name).collect();
        Self {
            id: format!("{} {}", iso(incident.start), name(&incident.sensors[0])),
            cause: None,
            start: incident.start,
            end: incident.is_over.then_some(incident.end),
            node: name(&incident.strongest).into(),
            score: incident.peak,
            affected: (!others.is_empty()).then(|| others.join(", ")),
        }
    }

    /// `None` if that health is no fault.
    pub(super) fn fault(health: Health, node: &str, end: Option<i64>) -> Option<Self> {
        let (Health::Flat { since: start } | Health::Silent { since: start } | Health::Erratic { since: start }) =
            health
        else {
            return None;
        };
        let id = format!("{} {node} {}", iso(start), health.name());
        Some(Self { id, cause: Some(health.name()), start, end, node: node.into(), score: f64::NAN, affected: None })
    }
}

pub(super) fn columns(mut entries: Vec<Entry>) -> Vec<ArrayRef> {
    entries.sort_by(|a, b| a.id.cmp(&b.id));
    let texts = |pick: fn(&Entry) -> Option<&str>| Arc::new(entries.iter().map(pick).collect::<StringArray>());
    vec![
        texts(|entry| Some(&entry.id)),
        texts(|entry| Some(entry.cause.map_or("anomaly", |_| "sensor_fault"))),
        texts(|entry| entry.cause),
        time_array(entries.iter().map(|entry| entry.start).collect::<Vec<_>>()),
        time_array(entries.iter().map(|entry| entry.end).collect::<TimestampMicrosecondArray>()),
        texts(|entry| Some(&entry.node)),
        numbers(entries.iter().map(|entry| entry.score)),
        texts(|entry| entry.affected.as_deref()),
    ]
}

/// Each incident's last row in the log.
pub(super) fn latest(log: &RecordBatch) -> Result<RecordBatch> {
    crate::latest_of_each(log, &[1])
}
