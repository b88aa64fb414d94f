//! The API's description, and the page that shows it.

use std::sync::{Arc, LazyLock};

use axum::extract::Path;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde_json::Value;

use crate::error::{Error, Result};

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json")).unwrap_or_default();
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    document
});

/// Such as `GET /health`.
pub(crate) fn routes() -> Vec<String> {
    let entries = |object: &'static Value| object.as_object().into_iter().flatten();
    let of_path =
        |(path, methods)| entries(methods).map(move |(method, _)| format!("{} {path}", method.to_uppercase()));
    entries(&DOCUMENT["paths"]).flat_map(of_path).collect()
}

pub(crate) async fn document() -> impl IntoResponse {
    axum::Json(&*DOCUMENT)
}

pub(crate) async fn page(file: Option<Path<String>>) -> Result<impl IntoResponse> {
    const POLICY: &str =
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";
    let name = file.map_or_default(|name| name.0);
    let config = utoipa_swagger_ui::Config::from("../openapi.json").validator_url("none").use_base_layout();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    let file = is_plain.then(|| utoipa_swagger_ui::serve(&name, Arc::new(config)).ok()?).flatten();
    let file = file.ok_or_else(|| Error::not_found("file", &name))?;
    Ok(([(CONTENT_TYPE, file.content_type), (CONTENT_SECURITY_POLICY, POLICY.into())], file.bytes.to_vec()))
}
