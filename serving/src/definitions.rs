//! Listing, adding, changing and removing what the configuration defines.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use serde_json::{Value, json};
use weir_ingest::access::{Grant, Scope};
use weir_store::time::{SECOND, iso};

use crate::error::{Error, Result};
use crate::{App, Caller, ComponentState, Services, State, blocking, map, monitor};

/// The configuration of a running server.
pub trait Configuration: Send + Sync {
    /// A section such as `[views.traffic]`, as it is in force.
    fn section(&self, group: &str, name: &str) -> Option<Value>;

    /// The names in a group such as `views`.
    fn names(&self, group: &str) -> Vec<String>;

    /// Makes the change or none of it, and says what has changed. This blocks.
    fn apply(&self, change: Change) -> Result<Vec<String>, String>;

    /// Puts components, named as `sources.fleet`, in a state. This blocks.
    fn steer(&self, ids: &[String], state: ComponentState) -> Result<(), String>;
}

pub enum Change {
    Reload,
    /// `settings` is a JSON object or TOML. Without it, the section is removed.
    Section {
        group: String,
        name: String,
        settings: Option<String>,
    },
}

pub(crate) fn configuration(app: &Services) -> Result<Arc<dyn Configuration>> {
    let running = app.configuration.get().and_then(std::sync::Weak::upgrade);
    running.ok_or_else(|| Error(StatusCode::CONFLICT, "no server is running".into()))
}

/// Settings can name addresses and files, so only an admin sees them.
pub(crate) fn with_settings(
    app: &App,
    grant: &Grant,
    group: &str,
    items: impl Iterator<Item = Value>,
) -> Json<Vec<Value>> {
    let configuration = configuration(app).ok().filter(|_| grant.has(Scope::Admin));
    let complete = |mut item: Value| {
        if let Some(settings) = configuration.as_ref().and_then(|all| all.section(group, item["name"].as_str()?)) {
            item["settings"] = settings;
        }
        item
    };
    Json(items.map(complete).collect())
}

fn columns(spec: &weir_store::TableSpec) -> Vec<Value> {
    let column =
        |field: &arrow::datatypes::FieldRef| json!({"name": field.name(), "type": field.data_type().to_string()});
    spec.schema.fields().iter().map(column).collect()
}

pub(crate) async fn streams(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.has(Scope::Read), "read")?;
    let snapshot = app.speed.store().snapshot();
    let streams = app.ingest.streams().into_iter().filter(|stream| grant.allows(Scope::Read, &stream.name)).map(|stream| {
        let (spec, rows) = (&stream.spec, snapshot.table(&stream.name).map_or(0, |table| table.rows()));
        json!({"name": spec.name, "columns": columns(spec), "key": spec.key_names(), "time": spec.time_name(), "rows": rows})
    });
    Ok(with_settings(&app, &grant, "streams", streams))
}

pub(crate) async fn sources(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.allows(Scope::Read, "weir_sources"), "read weir_sources")?;
    let (configuration, counted) = (configuration(&app)?, monitor::sources(&app));
    let sources = configuration.names("sources").into_iter().map(|name| {
        let stream = configuration.section("sources", &name).map(|mut section| section["stream"].take());
        json!({"stream": stream, "status": counted.iter().find(|row| row["source"] == name), "name": name})
    });
    Ok(with_settings(&app, &grant, "sources", sources))
}

pub(crate) async fn views(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.has(Scope::Read), "read")?;
    let (all, snapshot) = (app.speed.views(), app.speed.store().snapshot());
    let views = all.iter().filter(|view| grant.allows(Scope::Read, &view.name)).map(|view| {
        let span = snapshot.table(&view.name).ok().and_then(|table| table.coverage().span());
        let latest = span.as_ref().map(|span| span.end - 1);
        json!({
            "name": view.name,
            "kind": view.kind,
            "input": view.input_names().join(", "),
            "key": view.tables[0].key_names(),
            "interval_seconds": (!view.interval.is_instant()).then(|| view.interval.length as f64 / SECOND as f64),
            "columns": columns(&view.tables[0]),
            "map": map::kind(view),
            "first_time": span.as_ref().map(|span| iso(span.start)),
            "last_time": latest.map(iso),
            "revision": app.speed.get_revision(&view.name),
            "stale": crate::views::is_stale(view, latest, app.speed.store().clock().now()),
        })
    });
    Ok(with_settings(&app, &grant, "views", views))
}

pub(crate) async fn rules(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.allows(Scope::Read, "weir_rules"), "read weir_rules")?;
    let alerts = app.alerts.clone();
    Ok(with_settings(&app, &grant, "rules", tokio::task::spawn_blocking(move || alerts.rules()).await?.into_iter()))
}

pub(crate) async fn sinks(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.allows(Scope::Read, "weir_sinks"), "read weir_sinks")?;
    Ok(with_settings(&app, &grant, "sinks", app.sinks.rows().into_iter()))
}

pub(crate) async fn functions(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    let names = configuration(&app)?.names("functions").into_iter().map(|name| json!({ "name": name }));
    Ok(with_settings(&app, &grant, "functions", names))
}

/// Of a request for `/v1/{group}/…`.
pub(crate) fn group(request: &Request<Body>) -> String {
    request.uri().path().split('/').nth(2).unwrap_or_default().into()
}

/// `PUT` or `DELETE /v1/{group}/{name}`.
pub(crate) async fn change(
    app: State,
    grant: Caller,
    axum::extract::Path(name): axum::extract::Path<String>,
    request: Request<Body>,
) -> Result<Json<Value>> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    let group = group(&request);
    let settings = match *request.method() {
        Method::PUT => Some(app.bodies.queries.text(request.into_body()).await?),
        _ if configuration(&app)?.section(&group, &name).is_none() => {
            return Err(Error::not_found(group.trim_end_matches('s'), &name));
        }
        _ => None,
    };
    apply(&app, Change::Section { group, name, settings }).await
}

pub(crate) async fn reload(app: State, grant: Caller) -> Result<Json<Value>> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    apply(&app, Change::Reload).await
}

async fn apply(app: &App, change: Change) -> Result<Json<Value>> {
    let configuration = configuration(app)?;
    let changed =
        blocking(move || configuration.apply(change).map_err(|why| Error(StatusCode::UNPROCESSABLE_ENTITY, why)))
            .await?;
    Ok(Json(json!({ "changed": changed })))
}
