//! The routes behind `weir import` and `weir replay`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use weir_ingest::{Counts, Decoded, Decoder, Framing, Plan, Reading};
use weir_speed::{Sample, View};
use weir_store::{Origin, REPLAY, RangeSet, Snapshot, times};

use crate::error::{Error, Result};
use crate::{Formulas, State, blocking};

/// What came of one file.
#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub counts: Counts,
    /// The event times of its rows.
    pub times: Option<Range<i64>>,
    pub advice: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Import {
    /// A [`Reading`], as JSON.
    reading: String,
}

/// Stores a file of history of any size. Its intervals are left to the batch layer.
pub(crate) async fn import(
    app: State,
    Path(name): Path<String>,
    import: Query<Import>,
    body: Body,
) -> Result<Json<Imported>> {
    let inlet = app.ingest.inlet(&name, Origin::Import).ok_or_else(|| Error::not_found("stream", &name))?;
    let (reading, stream, speed) =
        (serde_json::from_str::<Reading>(&import.reading)?, inlet.stream.clone(), app.speed.clone());
    let time = stream.spec.time.unwrap_or_default();
    let plan = blocking(move || Plan::new(stream, reading, false, Some(&Formulas))).await?;
    let (body, _room) = app.bodies.files.read(body).await?;
    let stream = name.clone();
    let importing = blocking(move || Ok::<_, Error>(speed.import(&stream))).await?;
    let seen = Arc::new(Mutex::new((Sample::default(), i64::MAX, i64::MIN)));
    let shared = seen.clone();
    let watcher = move |rows: &RecordBatch| {
        let (sample, first, last) = &mut *shared.lock();
        sample.offer(rows);
        (*first, *last) =
            times(rows, time).iter().fold((*first, *last), |(first, last), &time| (first.min(time), last.max(time)));
    };
    let counts = weir_ingest::load(inlet, Decoder::new(plan, Framing::File), body, Some(Box::new(watcher))).await;
    let speed = app.speed.clone();
    blocking(move || {
        drop(importing);
        let (sample, first, last) = &*seen.lock();
        let times = (first <= last).then(|| *first..last + 1);
        Ok::<_, Error>(Json(Imported { counts: counts?, times, advice: sample.advice(&name, &speed.views())? }))
    })
    .await
}

/// Stores records that the command has decoded, as a live source's.
pub(crate) async fn replay(app: State, Path(stream): Path<String>, body: Body) -> Result<Json<Counts>> {
    let inlet =
        app.ingest.inlet(&stream, Origin::Source(REPLAY.into())).ok_or_else(|| Error::not_found("stream", &stream))?;
    let ((mut body, _room), mut bytes) = (app.bodies.files.read(body).await?, Vec::new());
    body.read_to_end(&mut bytes).await?;
    let decoded = Decoded::from_bytes(bytes)?;
    if decoded.rows.schema().fields() != inlet.stream.spec.schema.fields() {
        return Err(Error::bad_request(format!("the running server has other columns for `{stream}`; restart it")));
    }
    Ok(Json(inlet.put(decoded).await?))
}

/// Ends a replay as an import ends: the views close through its last past interval.
pub(crate) async fn replayed(app: State, Path(stream): Path<String>) -> Result<Json<()>> {
    Ok(Json(tokio::task::spawn_blocking(move || drop(app.speed.import(&stream))).await?))
}

/// What the views of a stream leave out within some times, and which of them have no result there.
pub(crate) async fn review(
    app: State,
    Path(stream): Path<String>,
    Json(times): Json<Range<i64>>,
) -> Result<Json<Vec<String>>> {
    blocking(move || {
        let (snapshot, mut notes) = (app.speed.store().snapshot(), Vec::new());
        for view in app.speed.views().iter().filter(|view| view.reads(&stream)) {
            let (name, times) = (&view.name, view.interval.cover(&times).into());
            let skipped = skipped(&snapshot, view, &times)?;
            notes.extend(listed(skipped).map(|counts| format!("in this period, `{name}` leaves out {counts}")));
            let statuses = statuses_unless_ok(&snapshot, view, &times)?;
            notes
                .extend(listed(statuses).map(|counts| format!("in this period, no row of `{name}` is `ok`: {counts}")));
        }
        Ok::<_, Error>(Json(notes))
    })
    .await
}

type Tally = BTreeMap<String, i64>;

fn listed(tally: Tally) -> Option<String> {
    (!tally.is_empty()).then(|| Vec::from_iter(tally.iter().map(|(name, count)| format!("{name}={count}"))).join(" "))
}

fn skipped(snapshot: &Snapshot, view: &View, times: &RangeSet) -> weir_store::Result<Tally> {
    let mut tally = Tally::new();
    snapshot.scan(snapshot.table(&view.tables[1].name)?, times, |rows| {
        let (reasons, events) = (rows["reason"].as_string::<i32>(), rows["events"].as_primitive::<Int64Type>());
        for (reason, events) in reasons.iter().flatten().zip(events.values()) {
            *tally.entry(reason.into()).or_default() += events;
        }
        Ok(())
    })?;
    Ok(tally)
}

/// Empty if any row is `ok`, which is where it stops reading.
fn statuses_unless_ok(snapshot: &Snapshot, view: &View, times: &RangeSet) -> weir_store::Result<Tally> {
    let (table, mut tally) = (snapshot.table(&view.name)?, Tally::new());
    // A program's columns are its own.
    let status = table.spec.schema.index_of("status").ok().filter(|_| view.program().is_none());
    let Some(status) = status else { return Ok(tally) };
    for part in table.parts() {
        snapshot.read(table, part, &[0, status], times, |rows| {
            let statuses = Vec::from_iter(rows.column(1).as_string_opt::<i32>().into_iter().flatten().flatten());
            for run in statuses.chunk_by(|a, b| a == b) {
                *tally.entry(run[0].into()).or_default() += run.len() as i64;
            }
            Ok(())
        })?;
        if tally.contains_key("ok") {
            return Ok(Tally::new());
        }
    }
    Ok(tally)
}
