//! The console's files, which `console/` builds, and what it needs to know of the server.

use axum::Json;
use axum::extract::Path;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_ingest::access::Scope;

use crate::error::{Error, Result};
use crate::{Caller, State};

macro_rules! files {
    ($($name:literal as $kind:literal),*) => {
        [$(($name, concat!($kind, "; charset=utf-8"), include_str!(concat!("../../console/dist/", $name)))),*]
    };
}

const FILES: [(&str, &str, &str); 5] = files![
    "index.html" as "text/html",
    "app.js" as "text/javascript",
    "editor.js" as "text/javascript",
    "app.css" as "text/css",
    "licences.txt" as "text/plain"
];

/// Tiles to draw the areas over.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Basemap {
    /// Such as `"https://tiles.example.org/{z}/{x}/{y}.png"`. Required.
    url: String,
    /// The credit that the map shows. Required.
    attribution: String,
}

impl Basemap {
    /// Where the tiles come from, as a security policy names it.
    pub(crate) fn origin(&self) -> Option<String> {
        let url = url::Url::parse(&self.url)
            .ok()
            .filter(|_| ["{z}", "{x}", "{y}"].iter().all(|part| self.url.contains(part)))?;
        let origin = ["http", "https"].contains(&url.scheme()).then(|| url.origin().ascii_serialization())?;
        origin.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":/.-".contains(&byte)).then_some(origin)
    }
}

pub(crate) async fn file(app: State, name: Option<Path<String>>) -> Result<impl IntoResponse> {
    let name = name.map_or("index.html".into(), |name| name.0);
    let (_, kind, text) =
        FILES.into_iter().find(|(own, ..)| *own == name).ok_or_else(|| Error::not_found("file", &name))?;
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: {}; \
        connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        app.basemap.as_ref().and_then(Basemap::origin).unwrap_or_default()
    );
    Ok((
        [(CONTENT_TYPE, kind.into()), (CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "strict-origin".into())],
        text,
    ))
}

pub(crate) async fn about(app: State, grant: Caller) -> Result<Json<Value>> {
    Error::require(grant.has(Scope::Read), "read")?;
    let version = env!("CARGO_PKG_VERSION");
    Ok(Json(
        json!({"version": version, "timezone": app.zone.name(), "basemap": app.basemap, "admin": grant.has(Scope::Admin), "operator": grant.allows(Scope::Operate, weir_notify::ALERTS)}),
    ))
}
