//! `GET /v1/views/{view}` and `GET /v1/traffic/{view}`: closed intervals, straight from the store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::{concat_batches, filter_record_batch};
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_ingest::access::Scope;
use weir_speed::{Status, View, in_order, latest_of_each};
use weir_sql::{Output, Renderer};
use weir_store::time::{ALWAYS, HOUR, MINUTE, SECOND, iso};
use weir_store::{Snapshot, Table, times};

use crate::error::{Error, Result};
use crate::{App, Caller, State, blocking};

const MAX_ROWS: usize = 250_000;

/// By view.
pub(crate) type Cache = Mutex<HashMap<String, Latest>>;

/// A view's latest interval, for as long as its table stays the same.
pub(crate) struct Latest {
    table: Weak<Table>,
    time: Option<i64>,
    rows: RecordBatch,
    /// The JSON of each key's rows, once it has been asked for.
    of_keys: HashMap<String, Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    from: Option<String>,
    to: Option<String>,
    #[serde(alias = "area", alias = "node")]
    key: Option<String>,
    #[serde(default)]
    format: Shape,
    limit: Option<usize>,
    /// The `next` of the page before: an interval, and how many of its rows have been given.
    cursor: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Shape {
    #[default]
    Json,
    Geojson,
}

/// What an answer says beside its rows.
#[derive(Serialize)]
struct About<'a> {
    view: &'a str,
    /// The start of the latest closed interval, and how long ago that interval ended.
    time: Option<String>,
    age_seconds: Option<f64>,
    stale: bool,
    /// Whether a correction of these rows is outstanding.
    pending: bool,
    /// The cursor of the next page, if there is one.
    next: Option<String>,
}

pub(crate) async fn any(
    app: State,
    grant: Caller,
    Path(name): Path<String>,
    Query(selection): Query<Selection>,
) -> Result<Response> {
    Error::require(grant.allows(Scope::Read, &name), "read this view")?;
    let is_scan = selection.from.is_some() || selection.to.is_some() || selection.cursor.is_some();
    if let Some(response) = (!is_scan).then(|| from_cache(&app, &name, &selection)).flatten() {
        return response;
    }
    let _turn = if is_scan { Some(app.scans.acquire().await?) } else { None };
    let app = app.0.clone();
    blocking(move || {
        let (snapshot, status) = look(&app, &name)?;
        answer(&app, &snapshot, &status, &selection)
    })
    .await
}

pub(crate) async fn traffic(
    app: State,
    grant: Caller,
    name: Path<String>,
    selection: Query<Selection>,
) -> Result<Response> {
    if grant.allows(Scope::Read, &name)
        && !app.speed.views().iter().any(|view| view.name == *name && view.kind == "traffic")
    {
        return Err(Error::not_found("traffic view", &name));
    }
    any(app, grant, name, selection).await
}

/// Dashboards ask for one key's latest row far more often than it changes. This never blocks.
fn from_cache(app: &App, view: &str, selection: &Selection) -> Option<Result<Response>> {
    let key = selection.key.as_ref().filter(|_| selection.format == Shape::Json && selection.limit.is_none())?;
    let ((snapshot, statuses), cache) = (app.speed.at_rest()?, app.latest.try_lock_for(Duration::from_micros(50))?);
    let (status, table) = (statuses.iter().find(|it| it.view.name == view)?, snapshot.table(view).ok()?);
    let Latest { time, of_keys, .. } = cache.get(view).filter(|latest| latest.table.as_ptr() == Arc::as_ptr(table))?;
    let (time, rows) = (*time, of_keys.get(key)?.clone());
    drop(cache);
    Some(respond(About::new(app, status, time, &(time.unwrap_or(ALWAYS.start)..ALWAYS.end), None), Output::Json, &rows))
}

/// The closed rows, and a view's status at that same moment. This blocks.
pub(crate) fn look(app: &App, view: &str) -> Result<(Snapshot, Status)> {
    let (snapshot, statuses) = app.speed.snapshot(|_| false)?;
    Ok((snapshot, statuses.into_iter().find(|it| it.view.name == view).ok_or_else(|| Error::not_found("view", view))?))
}

/// With a running feed, the interval after the `latest` closes within its length and the lateness.
pub(crate) fn is_stale(view: &View, latest: Option<i64>, now: i64) -> bool {
    let length = if view.interval.is_instant() { view.lookback.max(MINUTE) } else { view.interval.length };
    let due = length + view.lateness + (length / 2).max(2 * SECOND);
    latest.is_none_or(|latest| now - view.interval.around(latest).end > due)
}

pub(crate) fn check_key(view: &View, key: &Option<String>) -> Result<()> {
    match (&view.areas, key) {
        (Some(areas), Some(key)) if areas.position(key).is_none() => Err(Error::not_found("area", key)),
        (_, Some(_)) if view.tables[0].key.is_empty() => Err(Error::bad_request(format!("`{}` has no key", view.name))),
        _ => Ok(()),
    }
}

fn answer(app: &App, snapshot: &Snapshot, status: &Status, selection: &Selection) -> Result<Response> {
    let view = &status.view;
    check_key(view, &selection.key)?;
    let (latest, latest_rows) = latest(&app.latest, snapshot, view)?;
    let limit = Some(selection.limit.unwrap_or(MAX_ROWS)).filter(|limit| (1..=MAX_ROWS).contains(limit));
    let limit = limit.ok_or_else(|| Error::bad_request(format!("`limit` is from 1 to {MAX_ROWS}")))?;
    let place = |cursor: &str| {
        let place = cursor.split_once('_').and_then(|(time, given)| time.parse().ok().zip(given.parse::<u32>().ok()));
        place
            .filter(|(time, _)| ALWAYS.contains(time))
            .ok_or_else(|| Error::bad_request("`cursor` is not the `next` of an answer"))
    };
    let (resumed, given) = selection.cursor.as_deref().map(place).transpose()?.unzip();
    let (key, given) = (selection.key.as_deref(), given.unwrap_or(0) as usize);
    let (range, rows) = match (app.time("from", &selection.from)?, app.time("to", &selection.to)?, resumed) {
        (None, None, None) => (latest.unwrap_or(ALWAYS.start)..ALWAYS.end, of_key(&latest_rows, key)?),
        (from, to, _) => {
            let only_one = resumed.filter(|_| from.or(to).is_none()).map(|time| time + 1);
            let range = resumed.max(from).unwrap_or(ALWAYS.start)..to.or(only_one).unwrap_or(ALWAYS.end);
            (range.clone(), history(snapshot, view, range, key, given + limit + 1)?.0)
        }
    };
    let starts = times(&rows, 0);
    let given = given.min(starts.partition_point(|&start| Some(start) <= resumed));
    let next = starts
        .get(given + limit)
        .map(|&time| format!("{time}_{}", given + limit - starts.partition_point(|&start| start < time)));
    if next.is_some() && selection.limit.is_none() {
        let remedy = "narrow it, page through it with `limit`, or use /v1/sql";
        return Err(Error::bad_request(format!("the answer has more than the limit of {MAX_ROWS} rows; {remedy}")));
    }
    let rows = rows.slice(given, limit.min(rows.num_rows() - given));
    let about = About::new(app, status, latest, &range, next);
    if selection.format == Shape::Geojson {
        return respond(about, Output::GeoJson, &geojson(view, &rows)?);
    }
    let text = Renderer::whole(Output::Json, &rows)?;
    let is_latest =
        selection.from.is_none() && selection.to.is_none() && resumed.is_none() && selection.limit.is_none();
    if let Some(key) = key.filter(|_| is_latest && rows.num_rows() > 0) {
        let (mut cache, table) = (app.latest.lock(), Arc::as_ptr(snapshot.table(&view.name)?));
        let same = cache.get_mut(&view.name).filter(|latest| latest.table.as_ptr() == table);
        same.into_iter().for_each(|latest| drop(latest.of_keys.insert(key.into(), text.clone())));
    }
    respond(about, Output::Json, &text)
}

impl<'a> About<'a> {
    fn new(app: &App, status: &'a Status, latest: Option<i64>, range: &Range<i64>, next: Option<String>) -> Self {
        let (view, now) = (&status.view, app.speed.store().clock().now());
        let age = latest.map(|latest| now - view.interval.around(latest).end);
        Self {
            view: &view.name,
            time: latest.map(iso),
            age_seconds: age.map(|age| (age / 1000) as f64 / 1000.0),
            stale: is_stale(view, latest, now),
            pending: status.pending.overlaps(range),
            next,
        }
    }
}

/// `rows` are a JSON array, or a feature collection.
fn respond(about: About, output: Output, rows: &[u8]) -> Result<Response> {
    let mut text = serde_json::to_vec(&about)?;
    text.pop();
    let rest: [&[u8]; 3] =
        if output == Output::GeoJson { [b",", &rows[1..], b""] } else { [br#","rows":"#, rows, b"}"] };
    rest.iter().for_each(|piece| text.extend_from_slice(piece));
    Ok(([(header::CONTENT_TYPE, output.media_type())], text).into_response())
}

/// Of a view that gives a row per row, each key's latest among the recent ones.
pub(crate) fn latest(cache: &Cache, snapshot: &Snapshot, view: &View) -> Result<(Option<i64>, RecordBatch)> {
    const RECENT_ROWS: usize = 100_000;
    let (table, mut cache) = (snapshot.table(&view.name)?, cache.lock());
    if let Some(latest) = cache.get(&table.spec.name).filter(|latest| latest.table.as_ptr() == Arc::as_ptr(table)) {
        return Ok((latest.time, latest.rows.clone()));
    }
    let time = table.latest();
    let (mut rows, mut read, mut reach) = (Vec::new(), 0, 1);
    while let Some(end) = time.map(|time| time + 1).filter(|_| read < reach) {
        rows.extend(snapshot.collect(table, &(end - reach..end - read).into())?);
        let goes_on = view.interval.is_instant() && rows.iter().map(RecordBatch::num_rows).sum::<usize>() < RECENT_ROWS;
        (read, reach) = (reach, if goes_on { (4 * reach).clamp(SECOND, HOUR) } else { reach });
    }
    let rows = concat_batches(&table.spec.schema, &rows)?;
    let rows = in_order(&if view.interval.is_instant() { latest_of_each(&rows, &table.spec.key)? } else { rows })?;
    cache.insert(
        table.spec.name.clone(),
        Latest { table: Arc::downgrade(table), time, rows: rows.clone(), of_keys: HashMap::new() },
    );
    Ok((time, rows))
}

/// The first intervals in `range`, whole, until they have `enough` rows. Also says how far it has read.
pub(crate) fn history(
    snapshot: &Snapshot,
    view: &View,
    range: Range<i64>,
    key: Option<&str>,
    enough: usize,
) -> Result<(RecordBatch, i64)> {
    let table = snapshot.table(&view.name)?;
    let columns = Vec::from_iter(0..table.spec.schema.fields().len());
    let (mut batches, mut count, mut cursor) = (Vec::new(), 0, range.start);
    while cursor < range.end && count < enough {
        let wanted = if key.is_some() { MAX_ROWS } else { (enough - count).min(MAX_ROWS) };
        let read;
        (read, cursor) = snapshot.earliest(table, &columns, cursor..range.end, wanted)?;
        for rows in read {
            count += batches.push_mut(of_key(&rows, key)?).num_rows();
        }
    }
    Ok((in_order(&concat_batches(&table.spec.schema, &batches)?)?, cursor))
}

fn of_key(rows: &RecordBatch, key: Option<&str>) -> Result<RecordBatch, arrow::error::ArrowError> {
    let Some(key) = key else { return Ok(rows.clone()) };
    let keys = arrow::compute::cast(rows.column(1), &arrow::datatypes::DataType::Utf8)?;
    filter_record_batch(rows, &arrow::compute::kernels::cmp::eq(&keys, &StringArray::new_scalar(key))?)
}

fn geojson(view: &View, rows: &RecordBatch) -> Result<Vec<u8>> {
    /// Each feature repeats its area's shape.
    const MAX_FEATURES: usize = 100_000;
    const PIECE: usize = 256;
    let areas =
        view.areas.clone().ok_or_else(|| Error::bad_request(format!("`{}` has no areas to draw", view.name)))?;
    let (mut renderer, mut text) = (Renderer::with_areas(Output::GeoJson, rows.schema_ref(), Some(areas))?, Vec::new());
    for start in (0..rows.num_rows()).step_by(PIECE) {
        if rows.num_rows() > MAX_FEATURES || text.len() > 256 << 20 {
            return Err(Error::bad_request("the GeoJSON passes the limit of 100000 features or 256 MiB; narrow it"));
        }
        text.extend(renderer.push(&rows.slice(start, PIECE.min(rows.num_rows() - start)))?);
    }
    Ok([text, renderer.finish()?].concat())
}
