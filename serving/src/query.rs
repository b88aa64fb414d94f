//! `POST /v1/sql`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Map, Value};
use weir_sql::{Output, Renderer, Request, Rows};

use crate::access::Reader;
use crate::error::{Error, Result};
use crate::{Caller, State, blocking};

/// A result up to this size is complete before the status is sent. A larger one streams, and an
/// error then shows as a response that breaks off.
const BUFFERED: usize = 4 << 20;
const OUTPUTS: [Output; 5] = [Output::Json, Output::Csv, Output::Arrow, Output::Parquet, Output::GeoJson];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WithParameters {
    query: String,
    #[serde(default)]
    parameters: Value,
}

pub(crate) async fn post(app: State, grant: Caller, headers: HeaderMap, body: Body) -> Result<Response> {
    let reader = Reader::new(&app.services, Some(grant.0))?;
    let text = app.bodies.queries.text(body).await?;
    // No SQL starts as a JSON object does.
    let request = if text.trim_start().starts_with('{') { with_parameters(&text)? } else { text.as_str().into() };
    let output = output(&headers);

    let rows = reader.query(&request).await?;
    let areas = (output == Output::GeoJson).then(|| reader.areas(&request.text)).flatten();
    let renderer = Renderer::with_areas(output, &rows.schema, areas)?;
    let (mut pieces, mut head) = (Box::pin(render(rows, renderer).fuse()), Vec::new());
    let content_type = [(header::CONTENT_TYPE, output.media_type())];
    while head.len() < BUFFERED {
        let Some(piece) = pieces.try_next().await? else { return Ok((content_type, head).into_response()) };
        head.extend(piece);
    }
    Ok((content_type, Body::from_stream(futures::stream::iter([Ok(head)]).chain(pieces))).into_response())
}

/// The form that a request accepts.
pub(crate) fn output(headers: &HeaderMap) -> Output {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let place =
        |output: &Output| accept.find(output.media_type().split(';').next().unwrap_or_default()).unwrap_or(usize::MAX);
    OUTPUTS.into_iter().min_by_key(place).unwrap_or(Output::Json)
}

fn with_parameters(text: &str) -> Result<Request> {
    let wrong = |reason: &dyn std::fmt::Display| {
        Error::bad_request(format!("the body is not SQL, nor {{\"query\", \"parameters\"}}: {reason}"))
    };
    let WithParameters { query, parameters } = serde_json::from_str(text).map_err(|error| wrong(&error))?;
    let named: Map<String, Value> = match parameters {
        Value::Null => Map::new(),
        Value::Object(named) => named,
        Value::Array(list) => (1..).map(|number: usize| number.to_string()).zip(list).collect(),
        _ => return Err(wrong(&"`parameters` is a list or an object")),
    };
    if named.is_empty() {
        return Ok(query.as_str().into());
    }
    let row = [Value::Object(named)];
    let read = || -> Result<RecordBatch> {
        let schema = arrow::json::reader::infer_json_schema_from_iterator(row.iter().map(Ok))?;
        Ok(weir_store::to_batch(&Arc::new(schema), &row)?)
    };
    Ok(Request { parameters: read().map_err(|error| wrong(&error))?, ..query.as_str().into() })
}

fn render(rows: Rows, renderer: Renderer) -> impl futures::Stream<Item = Result<Vec<u8>>> {
    /// Rendering so few values takes less time than handing them to another thread.
    const FEW: usize = 2000;
    futures::stream::try_unfold(Some((rows, renderer)), |state| async move {
        let Some((mut rows, mut renderer)) = state else { return Ok(None) };
        let Some(batch) = rows.next().await? else { return Ok(Some((renderer.finish()?, None))) };
        let is_small = batch.num_rows() * batch.num_columns() < FEW;
        let push = move || renderer.push(&batch).map(|bytes| (bytes, renderer));
        let (bytes, renderer) = if is_small { push()? } else { blocking(push).await? };
        Ok(Some((bytes, Some((rows, renderer)))))
    })
}
