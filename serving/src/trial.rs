//! `POST /v1/rules/{rule}/try` and `POST /v1/views/{view}/try`: what a definition gives over stored rows.

use axum::body::Body;
use axum::extract::{Path, Query, Request};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use weir_ingest::access::Scope;
use weir_notify::Draft;
use weir_sql::Renderer;
use weir_store::time::DAY;

use crate::error::{Error, Result};
use crate::{Caller, State, while_wanted};

const USUAL_ROWS: usize = 1000;
const MAX_ROWS: usize = 250_000;

/// Given a group, a name and maybe its settings, reads the configuration file as it now is. This blocks.
pub type Drafts = Box<dyn Fn(&str, &str, Option<&str>) -> Result<Draft, String> + Send + Sync>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    from: Option<String>,
    to: Option<String>,
    limit: Option<usize>,
}

pub(crate) async fn run(
    app: State,
    grant: Caller,
    Path(name): Path<String>,
    Query(selection): Query<Selection>,
    request: Request<Body>,
) -> Result<impl IntoResponse> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    let (group, output) = (crate::definitions::group(&request), crate::query::output(request.headers()));
    let to = app.time("to", &selection.to)?.unwrap_or_else(|| app.speed.store().clock().now());
    let from = app.time("from", &selection.from)?.unwrap_or(to - 7 * DAY);
    let limit = Some(selection.limit.unwrap_or(USUAL_ROWS)).filter(|limit| (1..=MAX_ROWS).contains(limit) && from < to);
    let limit = limit
        .ok_or_else(|| Error::bad_request(format!("`from` is before `to`, and `limit` is from 1 to {MAX_ROWS}")))?;
    let settings = app.bodies.queries.text(request.into_body()).await?;
    let (_turn, own) = (app.scans.acquire().await?, app.0.clone());
    let rows = while_wanted(move |gone| {
        let draft = (own.drafts)(&group, &name, Some(settings.trim()).filter(|text| !text.is_empty()));
        let draft = draft.map_err(|why| Error(StatusCode::UNPROCESSABLE_ENTITY, why))?;
        Ok::<_, Error>(Renderer::whole(output, &draft.run(&own.speed, from..to, limit, gone)?)?)
    });
    Ok(([(header::CONTENT_TYPE, output.media_type())], rows.await?))
}
