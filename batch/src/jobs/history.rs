//! The table of runs.

use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use serde::{Deserialize, Serialize};
use weir_store::{TableKind, TableSpec, schema, time_type};

pub const JOB_RUNS: &str = "job_runs";

pub fn job_runs_spec() -> TableSpec {
    let fields = [
        ("time", time_type()),
        ("job", Utf8),
        ("trigger", Utf8),
        ("status", Utf8),
        ("seconds", Float64),
        ("rows", Int64),
        ("error", Utf8),
        ("attempt", Int64),
        ("period_start", time_type()),
        ("period_end", time_type()),
    ];
    TableSpec::new(JOB_RUNS, TableKind::Stream, schema(fields), Some(0))
}

/// A row of [`JOB_RUNS`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRun {
    pub time: String,
    pub job: String,
    /// `schedule`, `manual`, `backfill` or `after`.
    pub trigger: String,
    /// `ok` or `failed`.
    pub status: String,
    pub seconds: f64,
    pub rows: Option<u64>,
    pub error: Option<String>,
    /// From 1.
    pub attempt: Option<u16>,
    pub period_start: Option<String>,
    pub period_end: Option<String>,
}
