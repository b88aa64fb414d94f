//! `POST /v1/edges`, where a hub takes its edges' messages, and the table of links.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use axum::body::Body;
use axum::http::StatusCode;
use tokio::io::AsyncReadExt;
use weir_edge::Link;
use weir_ingest::access::Scope;
use weir_store::{schema, time_type, to_batch};

use crate::error::{Error, Result};
use crate::{Caller, Services, State, blocking};

pub(crate) async fn receive(app: State, grant: Caller, body: Body) -> Result<(StatusCode, Vec<u8>)> {
    let hub = app.hub.clone().filter(|hub| hub.has_edge(&grant.name));
    let hub = hub.ok_or_else(|| {
        Error(StatusCode::FORBIDDEN, "this needs a token that `edges` of a [hub] section names".into())
    })?;
    let ((mut body, _room), mut message) = (app.bodies.edges.read(body).await?, Vec::new());
    while let bytes @ 1.. = body.read_buf(&mut message).await? {
        hub.hear(&grant.name, bytes);
    }
    let mut streams = app.ingest.streams();
    streams.retain(|stream| grant.allows(Scope::Write, &stream.name));
    let answer = blocking(move || hub.receive(&grant.name, &streams, &message)).await?;
    Ok((if answer.is_empty() { StatusCode::NO_CONTENT } else { StatusCode::OK }, answer))
}

pub(crate) fn links(services: &Services) -> Vec<Link> {
    let upstream = services.upstream.get().and_then(|upstream| upstream.link(services.speed.store().clock().now()));
    upstream.into_iter().chain(services.hub.iter().flat_map(|hub| hub.links())).collect()
}

pub(crate) fn table(links: &[Link]) -> weir_store::Result<RecordBatch> {
    let fields = [
        ("name", Utf8),
        ("kind", Utf8),
        ("state", Utf8),
        ("last_heard", time_type()),
        ("delay_seconds", Float64),
        ("patience_seconds", Float64),
        ("times_lost", Int64),
        ("backlog_bytes", Int64),
        ("rows_until", time_type()),
        ("partials_until", time_type()),
        ("bytes", Int64),
        ("problem", Utf8),
    ];
    to_batch(&schema(fields), links)
}
