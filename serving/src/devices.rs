//! Requests as devices send them: a source's own HTTP listener, and records in a query or a form.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use weir_ingest::access::Scope;
use weir_ingest::{Counts, Decoder, Format, Framing, Inlet, MAX_MESSAGE, Plan, Precision};

use crate::error::{Error, Result};
use crate::gate::is_token;
use crate::{App, Caller, State};

/// The parameters of InfluxDB's write APIs that affect the rows.
#[derive(Deserialize)]
struct WriteParameters {
    precision: Option<String>,
}

/// Takes any path, whose levels serve as the topic.
pub(crate) async fn receive(
    source: (Arc<Inlet>, Arc<Plan>),
    app: State,
    grant: Caller,
    request: Request,
) -> Result<Response> {
    let ((inlet, plan), (head, body)) = (source, request.into_parts());
    Error::require(grant.allows(Scope::Write, &plan.stream.name), "write to this stream")?;
    let format = plan.reading.format;
    if format == Format::Influx && head.uri.path() == "/ping" {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    if ![Method::POST, Method::PUT].contains(&head.method) && (head.method != Method::GET || format != Format::Form) {
        return Err(Error(
            StatusCode::METHOD_NOT_ALLOWED,
            "send records with POST or PUT; a source of forms also takes GET".into(),
        ));
    }
    if format != Format::Influx {
        return Ok(Json(message(&app, inlet, plan, None, &head, body).await?).into_response());
    }
    let WriteParameters { precision } = Query::try_from_uri(&head.uri)?.0;
    let precision = precision.filter(|text| !text.is_empty()).map(|text| text.parse::<Precision>()).transpose();
    let precision = precision.map_err(|error| Error::bad_request(format!("`precision`: {error}")))?;
    // InfluxDB's clients know no other success, and do not send again what got a 400.
    match message(&app, inlet, plan, precision, &head, body).await?.reasons.first() {
        Some(reason) => {
            Err(Error::bad_request(format!("partial write: {}; the other lines are stored", reason.example)))
        }
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Stores a request as one message. A form is its query and its body together. `line_precision` overrides the
/// plan's unit for the timestamps of line protocol.
pub(crate) async fn message(
    app: &App,
    inlet: Arc<Inlet>,
    plan: Arc<Plan>,
    line_precision: Option<Precision>,
    head: &Parts,
    body: Body,
) -> Result<Counts> {
    refuse_pages(head)?;
    let ((mut body, _room), mut payload) = (app.bodies.messages.read(body).await?, Vec::new());
    body.read_to_end(&mut payload).await?;
    match head.headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
        None | Some(b"identity") => {}
        Some(b"gzip") => payload = weir_ingest::gunzip(&payload)?,
        Some(_) => {
            return Err(Error(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body plain, or with Content-Encoding gzip".into(),
            ));
        }
    }
    if payload.len() > MAX_MESSAGE {
        return Err(Error(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the unpacked body is larger than the limit of 16 MiB".into(),
        ));
    }
    if plan.reading.format == Format::Form {
        let query = head.uri.query().unwrap_or_default().as_bytes();
        let pairs = [query, payload.trim_ascii()].into_iter().flat_map(|form| form.split(|&byte| byte == b'&'));
        let is_pair = |pair: &&[u8]| pair.iter().find(|byte| b"={,\n".contains(byte)).is_none_or(|&byte| byte == b'=');
        // The token must not reach `rejects`.
        let pairs: Vec<&[u8]> = pairs.filter(|pair| !pair.is_empty() && !is_token(pair)).collect();
        if pairs.first().is_none_or(|pair| !pair.contains(&b'=')) || !pairs.iter().all(is_pair) {
            return Err(Error(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("this is no form of name=value pairs; {}", crate::streams::TYPES),
            ));
        }
        payload = pairs.join(&b'&');
    }
    let topic: Vec<u8> = percent_encoding::percent_decode_str(head.uri.path().trim_start_matches('/')).collect();
    let decoder = Decoder::new(plan, Framing::Message).with_line_precision(line_precision);
    Ok(weir_ingest::deliver(inlet, decoder, &topic, &payload).await?)
}

/// A page can make a browser fetch any URL without an `Origin`, as an image, say. Only a token in
/// that URL, or the browser's word that its user typed it, shows that no page is behind it.
fn refuse_pages(head: &Parts) -> Result<()> {
    let text = |name: &str| head.headers.get(name).map(|value| value.as_bytes());
    let may_be_page = match text("sec-fetch-site") {
        Some(site) => site != b"none",
        None => text("referer").is_some() || text("user-agent").is_some_and(|agent| agent.starts_with(b"Mozilla/")),
    };
    let is_vouched_for = head.extensions.get::<crate::gate::Authenticated>().is_some() || text("origin").is_some();
    if head.method == Method::GET && may_be_page && !is_vouched_for {
        return Err(Error(StatusCode::FORBIDDEN, "a browser may send records with GET only if it has a token".into()));
    }
    Ok(())
}
