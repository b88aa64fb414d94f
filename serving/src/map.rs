//! `GET /v1/views/{view}/map`: where a view's keys are, and which are neighbours.

use std::collections::HashSet;

use arrow::array::AsArray;
use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;
use serde::Serialize;
use serde_json::{Value, json};
use weir_geo::Network;
use weir_ingest::access::Scope;
use weir_speed::View;
use weir_sql::Output;
use weir_sql::spatial::Map;

use crate::error::{Error, Result};
use crate::{Caller, State, blocking, views};

#[derive(Serialize)]
#[serde(tag = "type")]
struct Feature<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    geometry: Option<geojson::Geometry>,
    properties: Value,
}

#[derive(Serialize)]
#[serde(tag = "type")]
struct FeatureCollection<'a> {
    geographic: bool,
    features: Vec<Feature<'a>>,
}

/// What a view's keys can be drawn as.
pub(crate) fn kind(view: &View) -> Option<&'static str> {
    let is_placed = |network: &&std::sync::Arc<Network>| network.coordinates.iter().any(Option::is_some);
    view.areas.as_ref().map(|_| "areas").or(view.network.as_ref().filter(is_placed).map(|_| "network"))
}

pub(crate) async fn get(app: State, grant: Caller, Path(name): Path<String>) -> Result<impl IntoResponse> {
    Error::require(grant.allows(Scope::Read, &name), "read this view")?;
    let text = blocking(move || {
        let (snapshot, status) = views::look(&app, &name)?;
        kind(&status.view).ok_or_else(|| Error::not_found("map of the view", &name))?;
        let (_, latest) = views::latest(&app.latest, &snapshot, &status.view)?;
        let keys: Vec<&str> = latest.column(1).as_string::<i32>().iter().flatten().collect();
        // A traffic view has no neighbours of its own, so it shows those of a view below it.
        let all = app.speed.views();
        let below = all.iter().filter(|view| view.reads(&name) && grant.allows(Scope::Read, &view.name));
        let network = [&status.view].into_iter().chain(below).find_map(|view| view.network.as_deref());
        Ok::<_, Error>(serde_json::to_vec(&draw(&status.view, network, &keys))?)
    });
    Ok(([(header::CONTENT_TYPE, Output::GeoJson.media_type())], text.await?))
}

/// `keys` are those of the latest interval. Among sparse sensors, they decide who neighbours whom.
fn draw<'a>(view: &'a View, network: Option<&'a Network>, keys: &[&'a str]) -> FeatureCollection<'a> {
    let (map, sensors) = (network.map(|network| Map::of_readings(network, keys).0), HashSet::<_>::from_iter(keys));
    let feature = |id: &'a str, geometry, details: Value| {
        let around = map.as_ref().zip(network.and_then(|network| network.position(id)));
        let neighbours: Vec<&str> = around.into_iter().flat_map(|(map, node)| map.neighbours(node)).collect();
        Feature {
            id: Some(id),
            geometry,
            properties: json!({"neighbours": neighbours, "sensor": sensors.contains(&id), "details": details}),
        }
    };
    let (None, Some(network)) = (&view.areas, network) else {
        let areas = view.areas.iter().flat_map(|areas| areas.iter());
        let features = areas.map(|area| feature(&area.id, Some(area.geometry()), json!(area.properties))).collect();
        return FeatureCollection { geographic: true, features };
    };
    let place = |node: u32| network.coordinates[node as usize];
    let lines = network.weights.pairs().filter_map(|(from, to)| Some(vec![place(from)?, place(to)?]));
    let pipes = geo::MultiLineString::from_iter(lines);
    let nodes = network
        .ids
        .iter()
        .zip(0..)
        .map(|(id, node)| feature(id, place(node).map(|at| (&geo::Point::from(at)).into()), json!({})));
    let pipes = Feature { id: None, geometry: Some((&pipes).into()), properties: json!({}) };
    FeatureCollection { geographic: network.in_degrees, features: nodes.chain([pipes]).collect() }
}
