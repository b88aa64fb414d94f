//! `GET /v1/views/{view}/events`: each interval's rows as a server-sent event, once it has closed.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use weir_ingest::access::Scope;
use weir_sql::{Output, Renderer};
use weir_store::time::{ALWAYS, iso};
use weir_store::times;

use crate::error::{Error, Result};
use crate::views::{check_key, history, look};
use crate::{App, Caller, State, blocking};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// About how many rows a subscriber holds while it catches up.
const PIECE: usize = 20_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    from: Option<String>,
    #[serde(alias = "area", alias = "node")]
    key: Option<String>,
}

#[derive(Clone)]
struct Subscriber {
    app: Arc<App>,
    view: String,
    key: Option<String>,
    /// The intervals that start before this have been sent.
    cursor: i64,
}

pub(crate) async fn follow(
    app: State,
    grant: Caller,
    Path(view): Path<String>,
    Query(selection): Query<Selection>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    Error::require(grant.allows(Scope::Read, &view), "read this view")?;
    let seen = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    let from = app.time("Last-Event-ID", &seen)?.map(|time| time + 1).or(app.time("from", &selection.from)?);
    let (own, name) = (app.0.clone(), view.clone());
    let (snapshot, status) = blocking(move || look(&own, &name)).await?;
    check_key(&status.view, &selection.key)?;
    let latest = snapshot.table(&view)?.latest();
    let cursor = from.or(latest.map(|time| time + 1)).unwrap_or(ALWAYS.start);
    let subscriber = Subscriber { app: app.0.clone(), view, key: selection.key, cursor };
    let events = futures::stream::try_unfold(subscriber, async |subscriber| subscriber.next().await.map(Some));
    let events = events.map_ok(|events| futures::stream::iter(events).map(Ok::<_, Error>)).try_flatten();
    let opening = futures::stream::iter([Ok(Event::default().retry(Duration::from_secs(1)))]);
    Ok(Sse::new(opening.chain(events).take_until(app.stop.clone().cancelled_owned())).keep_alive(KeepAlive::default()))
}

impl Subscriber {
    async fn next(self) -> Result<(Vec<Event>, Self)> {
        loop {
            let latest = self.app.speed.store().snapshot().table(&self.view)?.latest();
            if latest.is_some_and(|latest| latest >= self.cursor) {
                let (own, _turn) = (self.clone(), self.app.scans.acquire().await?);
                let (events, cursor) = blocking(move || own.read()).await?;
                if cursor > self.cursor {
                    return Ok((events, Self { cursor, ..self.clone() }));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// It stops before an interval that the batch layer has yet to compute, so that none is skipped.
    fn read(&self) -> Result<(Vec<Event>, i64)> {
        let (snapshot, status) = look(&self.app, &self.view)?;
        let end = status.pending.first_from(self.cursor).unwrap_or(ALWAYS.end).min(status.closed_until);
        let (rows, cursor) =
            history(&snapshot, &status.view, self.cursor..end.max(self.cursor), self.key.as_deref(), PIECE)?;
        let (mut events, mut offset) = (Vec::new(), 0);
        for interval in times(&rows, 0).chunk_by(|a, b| a == b) {
            let json = Renderer::whole(Output::Json, &rows.slice(offset, interval.len()))?;
            events.push(Event::default().id(iso(interval[0])).data(String::from_utf8_lossy(&json)));
            offset += interval.len();
        }
        Ok((events, cursor))
    }
}
