//! `/v1/alerts`: those that are active, and acknowledging, shelving and clearing them.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_ingest::access::Scope;
use weir_notify::{ALERTS, Action, Selection};
use weir_sql::{Output, Renderer};

use crate::error::{Error, Result};
use crate::{Caller, State, blocking};

/// The optional body of an action, for more ids than fit in a URL.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionBody {
    alerts: Option<BTreeSet<String>>,
}

pub(crate) async fn active(app: State, grant: Caller) -> Result<impl IntoResponse> {
    Error::require(grant.allows(Scope::Read, ALERTS), "read alerts")?;
    let rows = blocking(move || Ok::<_, Error>(Renderer::whole(Output::Json, &app.alerts.active()?)?));
    Ok(([(header::CONTENT_TYPE, Output::Json.media_type())], rows.await?))
}

pub(crate) async fn act(
    app: State,
    grant: Caller,
    Path(action): Path<Action>,
    Query(mut selection): Query<Selection>,
    body: Body,
) -> Result<Json<Value>> {
    Error::require(grant.allows(Scope::Operate, ALERTS), "operate on alerts")?;
    let text = app.bodies.messages.text(body).await?;
    if !text.trim().is_empty() {
        let body: ActionBody = serde_json::from_str(&text).map_err(|error| {
            Error::bad_request(format!(r#"the body must be empty or {{"alerts": [ID, …]}}: {error}"#))
        })?;
        selection.alerts = body.alerts;
    }
    let operator = Some(grant.name.clone()).filter(|name| !name.is_empty());
    let changed = blocking(move || app.alerts.act(action, &selection, operator)).await?;
    Ok(Json(
        json!({"changed": changed.ok_or_else(|| Error(StatusCode::NOT_FOUND, "there is no such alert or rule".into()))?}),
    ))
}
