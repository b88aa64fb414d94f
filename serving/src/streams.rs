//! `/v1/streams/{stream}`.

use axum::Json;
use axum::extract::{Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use chrono_tz::Tz;
use serde::Deserialize;
use weir_ingest::access::Scope;
use weir_ingest::{Counts, Decoder, Format, Framing, Plan, Precision, Reading};
use weir_store::Origin;

use crate::error::{Error, Result};
use crate::{Caller, State, devices};

pub(crate) const TYPES: &str = "set Content-Type to text/csv, application/json or application/x-ndjson";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelling {
    timezone: Option<Tz>,
    time_format: Option<String>,
    precision: Option<Precision>,
    /// Taken by the gate.
    #[serde(rename = "token")]
    _token: Option<String>,
}

pub(crate) async fn write(
    app: State,
    grant: Caller,
    Path(stream): Path<String>,
    request: Request,
) -> Result<Json<Counts>> {
    Error::require(grant.allows(Scope::Write, &stream), "write to this stream")?;
    let inlet =
        app.ingest.inlet(&stream, Origin::Source("http".into())).ok_or_else(|| Error::not_found("stream", &stream))?;
    let (head, body) = request.into_parts();
    let format = format(&head)?;
    let Spelling { timezone, time_format, precision, .. } =
        if format == Format::Form { Spelling::default() } else { Query::try_from_uri(&head.uri)?.0 };
    let reading = Reading {
        time_format,
        precision,
        has_time_options: format != Format::Form,
        ..Reading::plain(format, timezone.unwrap_or(app.zone))
    };
    let plan = Plan::new(inlet.stream.clone(), reading, false, None)?;
    if format == Format::Form {
        return Ok(Json(devices::message(&app, inlet, plan, None, &head, body).await?));
    }
    let (body, _room) = app.bodies.records.read(body).await?;
    Ok(Json(weir_ingest::load(inlet, Decoder::new(plan, Framing::Message), body, None).await?))
}

fn format(head: &Parts) -> Result<Format> {
    let unsupported = |message: &str| Err(Error(StatusCode::UNSUPPORTED_MEDIA_TYPE, message.into()));
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return unsupported("send the body without a Content-Encoding");
    }
    let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    match media_type.unwrap_or_default().trim().to_lowercase().as_str() {
        _ if head.method == Method::HEAD => {
            Err(Error(StatusCode::METHOD_NOT_ALLOWED, "send records with POST or GET".into()))
        }
        _ if head.method == Method::GET && head.uri.query().is_none() && media_type.is_none() => {
            Err(Error::bad_request(
                "GET stores the record in its query, as in ?name=value&…; to read a stream, send SQL to POST /v1/sql",
            ))
        }
        _ if head.method == Method::GET => Ok(Format::Form),
        "text/csv" => Ok(Format::Csv),
        "application/json" | "application/x-ndjson" => Ok(Format::Json),
        "application/x-www-form-urlencoded" | "" => Ok(Format::Form),
        _ => unsupported(TYPES),
    }
}
