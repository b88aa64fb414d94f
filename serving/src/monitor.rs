//! Weir's own state: `/health`, `/metrics` and the system tables.

use std::fmt::Write;

use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use weir_ingest::access::Scope;
use weir_speed::Status;
use weir_store::time::{ALWAYS, SECOND};
use weir_store::{Snapshot, TableKind, schema, time_type, to_batch};

use crate::definitions::configuration;
use crate::error::{Error, Result};
use crate::{Caller, SYSTEM_PREFIX, Services, State, blocking, edges};

const OUTCOMES: [&str; 4] = ["stored", "repeats", "filtered", "rejected"];

type LazyRows<'a> = &'a dyn Fn() -> Vec<Value>;

/// Fails while writes are refused. It takes no lock that is held for long.
pub(crate) async fn health(app: State) -> Result<Json<Value>> {
    let healthy = app.speed.store().health().and_then(|()| app.speed.failure().map_or(Ok(()), Err));
    healthy.map_err(|error| Error(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    Ok(Json(json!({"status": "ok"})))
}

pub(crate) fn sources(services: &Services) -> Vec<Value> {
    let row = |inlet: std::sync::Arc<weir_ingest::Inlet>| {
        let mut row = json!(inlet.totals());
        (row["stream"], row["source"], row["problem"]) =
            (json!(*inlet.stream.name), json!(*inlet.source), json!(inlet.problem()));
        row["unmatched"] = json!(row["unmatched"][0].as_u64().unwrap_or(0));
        row
    };
    services.ingest.inlets().into_iter().map(row).collect()
}

fn views(services: &Services, statuses: &[Status]) -> Vec<Value> {
    let now = services.speed.store().clock().now();
    let (seconds, known) =
        (|micros: i64| micros as f64 / SECOND as f64, |time: i64| Some(time).filter(|&time| time > ALWAYS.start));
    let row = |status: &Status| {
        json!({
            "view": status.view.name,
            "kind": status.view.kind,
            "input": status.view.input_names().join(", "),
            "definition": status.view.definition,
            "watermark": status.watermark,
            "watermark_lag_seconds": status.watermark.map(|watermark| seconds(now - watermark)),
            "closed_until": known(status.closed_until),
            "frozen_before": known(status.frozen_before),
            "open_intervals": status.open_intervals,
            "late_rows": status.late_rows,
            "advice": status.advice,
            "frozen_rows": status.frozen_rows,
            "pending_seconds": seconds(status.pending.iter().map(|range| range.end - range.start).sum()),
        })
    };
    statuses.iter().map(row).collect()
}

/// Adds the system tables to a snapshot. Only those that are `wanted` get their rows.
pub(crate) fn add_system_tables(
    snapshot: &mut Snapshot,
    statuses: &[Status],
    services: &Services,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let pending = || {
        let ranges =
            statuses.iter().flat_map(|status| status.pending.iter().map(move |range| (&status.view.name, range)));
        ranges.map(|(view, range)| json!({"view": view, "start_time": range.start, "end_time": range.end})).collect()
    };
    let files = || {
        let row = |file: &std::sync::Arc<weir_store::DataFile>| {
            let times = Some(&file.times).filter(|times| **times != ALWAYS);
            let (first, last) = times.map(|times| (times.start, times.end - 1)).unzip();
            json!({"name": file.table, "location": snapshot.location(file), "rows": file.rows, "bytes": file.bytes, "first_time": first, "last_time": last})
        };
        snapshot.tables().flat_map(|table| table.files.iter()).map(row).collect()
    };
    let running = configuration(services).ok().filter(|_| wanted("weir_components"));
    let components =
        running.map(|running| crate::components::rows(services, &*running)).transpose()?.unwrap_or_default();
    let (text, count, time) = (|name| (name, Utf8), |name| (name, Int64), |name| (name, time_type()));
    let tables: [(&str, Vec<_>, LazyRows); 8] = [
        (
            "sources",
            [text("stream"), text("source")]
                .into_iter()
                .chain(OUTCOMES.map(count))
                .chain([text("problem"), count("unmatched")])
                .collect(),
            &|| sources(services),
        ),
        (
            "views",
            vec![
                text("view"),
                text("kind"),
                text("input"),
                text("definition"),
                time("watermark"),
                ("watermark_lag_seconds", Float64),
                time("closed_until"),
                time("frozen_before"),
                count("open_intervals"),
                count("late_rows"),
                count("frozen_rows"),
                ("pending_seconds", Float64),
                text("advice"),
            ],
            &|| views(services, statuses),
        ),
        ("rules", vec![text("name"), text("input"), text("severity"), count("active"), count("failed_rows")], &|| {
            services.alerts.rules()
        }),
        ("sinks", vec![text("name"), text("input"), count("sent"), time("unsent_from"), text("problem")], &|| {
            services.sinks.rows()
        }),
        (
            "shelves",
            vec![
                text("rule"),
                text("key"),
                text("group_name"),
                time("shelved_until"),
                text("note"),
                text("exceptions"),
            ],
            &|| services.alerts.shelves(),
        ),
        (
            "shelf_notes",
            vec![
                time("time"),
                text("action"),
                text("operator"),
                text("text"),
                text("rule"),
                text("key"),
                text("group_name"),
            ],
            &|| services.alerts.list_shelf_notes(),
        ),
        ("pending", vec![text("view"), time("start_time"), time("end_time")], &pending),
        (
            "files",
            vec![text("name"), text("location"), count("rows"), count("bytes"), time("first_time"), time("last_time")],
            &files,
        ),
    ];
    let tables = tables.map(|(name, fields, rows)| {
        let name = format!("{SYSTEM_PREFIX}{name}");
        (
            if wanted(&name) {
                to_batch(&schema(fields), &rows())
            } else {
                Ok(arrow::array::RecordBatch::new_empty(schema(fields)))
            },
            name,
        )
    });
    let own = [(crate::components_table(components), "components"), (edges::table(&edges::links(services)), "links")];
    for (rows, name) in tables.into_iter().chain(own.map(|(rows, name)| (rows, format!("{SYSTEM_PREFIX}{name}")))) {
        snapshot.overlay(&name, rows?);
    }
    Ok(())
}

pub(crate) async fn metrics(app: State, grant: Caller) -> Result<impl IntoResponse> {
    Error::require(grant.has(Scope::Read) && grant.has_all_tables(), "read all tables")?;
    let own = app.services.clone();
    let ((snapshot, statuses), rules) =
        blocking(move || own.speed.snapshot(|_| false).map(|it| (it, own.alerts.rules()))).await?;
    let (sources, views, mut text) = (sources(&app), views(&app, &statuses), String::new());
    // Labels are names from the configuration, which JSON quotes as Prometheus does.
    let mut family = |name: &str, help: &str, samples: Vec<(String, Value)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = write!(text, "# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}\n");
        for (labels, value) in samples.iter().filter(|(_, value)| !value.is_null()) {
            let _ = writeln!(text, "weir_{name}{{{labels}}} {value}");
        }
    };
    let source = |row: &Value| format!("stream={},source={}", row["stream"], row["source"]);
    let outcomes = sources
        .iter()
        .flat_map(|row| OUTCOMES.map(|it| (format!("{},outcome=\"{it}\"", source(row)), row[it].clone())));
    family("rows_total", "Records received, by outcome.", outcomes.collect());
    let up = sources.iter().map(|row| (source(row), json!(u8::from(row["problem"].is_null()))));
    family("source_up", "0 while a source is cut off or held up.", up.collect());
    for (name, column, help) in [
        ("watermark_lag_seconds", "watermark_lag_seconds", "How far the watermark is behind the clock."),
        ("late_rows_total", "late_rows", "Rows that came after their interval had closed."),
        ("open_intervals", "open_intervals", "Intervals being folded."),
        ("pending_correction_seconds", "pending_seconds", "Event time that awaits the batch layer."),
    ] {
        family(name, help, views.iter().map(|row| (format!("view={}", row["view"]), row[column].clone())).collect());
    }
    let named = |label: &str, rows: &[Value], of: fn(&Value) -> Value| {
        rows.iter().map(|row| (format!("{label}={}", row["name"]), of(row))).collect()
    };
    let sinks = app.sinks.rows();
    family("active_alerts", "Alerts that have not cleared.", named("rule", &rules, |row| row["active"].clone()));
    family("sink_rows_total", "Rows delivered.", named("sink", &sinks, |row| row["sent"].clone()));
    family(
        "sink_up",
        "0 while a sink cannot deliver.",
        named("sink", &sinks, |row| u8::from(row["problem"].is_null()).into()),
    );
    let links = Vec::from_iter(edges::links(&app).iter().map(|link| json!(link)));
    family(
        "link_up",
        "0 while an edge or the upstream is lost.",
        named("link", &links, |row| u8::from(row["state"] != "lost").into()),
    );
    family(
        "link_backlog_bytes",
        "Of an edge's log, what is unsent.",
        named("link", &links, |row| row["backlog_bytes"].clone()),
    );
    let per_table = |measure: fn(&weir_store::Table) -> u64| {
        snapshot.tables().map(|table| (format!("table={}", json!(table.spec.name)), json!(measure(table)))).collect()
    };
    family("table_rows", "Rows in memory and in the archive.", per_table(|table| table.rows()));
    family("files", "Parquet files in the archive.", per_table(|table| table.files.len() as u64));
    family(
        "archive_bytes",
        "The size of those files.",
        per_table(|table| table.files.iter().map(|file| file.bytes).sum()),
    );
    let memory = [("streams", TableKind::Stream), ("views", TableKind::View)]
        .map(|(of, kind)| (format!("of=\"{of}\""), json!(snapshot.memory(kind))));
    family("unflushed_bytes", "Rows that are not yet in Parquet.", memory.into());
    let runs = app
        .jobs
        .counts()
        .into_iter()
        .map(|((job, status), count)| (format!("job={},status={}", json!(job), json!(status)), json!(count)));
    family("job_runs_total", "Runs of each job, by status.", runs.collect());
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}
