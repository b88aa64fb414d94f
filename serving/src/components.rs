//! `/v1/components`: finding sources, views and sinks by their attributes, and steering them.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Utf8;
use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_ingest::access::Scope;
use weir_store::{Store, schema, to_batch};

use crate::definitions::configuration;
use crate::error::{Error, Result};
use crate::{Caller, Configuration, Services, State, blocking};

const GROUPS: [&str; 3] = ["sources", "views", "sinks"];
const NOTE: &str = "states";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ComponentState {
    #[default]
    Running,
    Suspended,
    Stopped,
}

/// The components that are not running, by ids such as `sources.fleet`. This is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct States(pub BTreeMap<String, ComponentState>);

impl States {
    pub fn load(store: &Store) -> weir_store::Result<Self> {
        Ok(store.note(NOTE)?.map(|note| serde_json::from_str(&note)).transpose()?.unwrap_or_default())
    }

    pub fn save(&self, store: &Store) -> weir_store::Result<()> {
        store.set_note(NOTE, &serde_json::to_string(self)?)
    }

    pub fn of(&self, group: &str, name: &str) -> ComponentState {
        self.0.get(&format!("{group}.{name}")).copied().unwrap_or_default()
    }

    pub fn is_stopped(&self, source: &str) -> bool {
        self.of("sources", source) == ComponentState::Stopped
    }

    /// The names in a group.
    pub fn halted(&self, group: &str) -> BTreeSet<String> {
        self.0.keys().filter_map(|id| Some(id.strip_prefix(group)?.strip_prefix('.')?.into())).collect()
    }

    /// Holds up what is not running, and lets the rest go on. Closing a stopped source is left to the caller.
    pub fn apply(&self, services: &Services) {
        services.ingest.suspend(self.halted("sources"));
        services.speed.suspend(self.halted("views"));
        services.sinks.suspend(self.halted("sinks"));
    }
}

/// A row for each. This blocks.
pub(crate) fn rows(services: &Services, configuration: &dyn Configuration) -> Result<Vec<Value>> {
    let (states, mut rows) = (States::load(services.speed.store())?, Vec::new());
    for group in GROUPS {
        for name in configuration.names(group) {
            let attributes =
                configuration.section(group, &name).and_then(|mut it| it.get_mut("attributes").map(Value::take));
            let (id, state, kind) = (format!("{group}.{name}"), states.of(group, &name), group.trim_end_matches('s'));
            let (problem, attributes) = (services.ingest.supervisor.problem(&id), attributes.unwrap_or(json!({})));
            rows.push(json!({"id": id, "kind": kind, "name": name, "state": state, "attributes": attributes, "problem": problem}));
        }
    }
    Ok(rows)
}

/// Such rows as a table.
pub fn components_table(mut rows: Vec<Value>) -> weir_store::Result<RecordBatch> {
    rows.iter_mut().for_each(|row| row["attributes"] = row["attributes"].to_string().into());
    to_batch(&schema(["id", "kind", "name", "state", "attributes", "problem"].map(|name| (name, Utf8))), &rows)
}

/// Those that have all of `wanted`, as one of their own fields or as an attribute.
fn find(services: &Services, wanted: &[(String, String)]) -> Result<Vec<Value>> {
    let mut rows = rows(services, &*configuration(services)?)?;
    rows.retain(|row| wanted.iter().all(|(name, value)| row[name] == *value || row["attributes"][name] == *value));
    Ok(rows)
}

pub(crate) async fn list(
    app: State,
    grant: Caller,
    Query(wanted): Query<Vec<(String, String)>>,
) -> Result<Json<Vec<Value>>> {
    Error::require(grant.allows(Scope::Read, "weir_components"), "read weir_components")?;
    blocking(move || find(&app, &wanted).map(Json)).await
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Start,
    Suspend,
    Resume,
    Stop,
}

pub(crate) async fn steer(
    app: State,
    grant: Caller,
    Path(action): Path<Action>,
    Query(wanted): Query<Vec<(String, String)>>,
) -> Result<Json<Vec<Value>>> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    if wanted.is_empty() {
        return Err(Error::bad_request("say which, by `id`, `name`, `kind`, `state` or an attribute"));
    }
    let state = match action {
        Action::Start | Action::Resume => ComponentState::Running,
        Action::Suspend => ComponentState::Suspended,
        Action::Stop => ComponentState::Stopped,
    };
    blocking(move || {
        let mut rows = Some(find(&app, &wanted)?)
            .filter(|rows| !rows.is_empty())
            .ok_or_else(|| Error(StatusCode::NOT_FOUND, "there is no such component".into()))?;
        let ids = Vec::from_iter(rows.iter().filter_map(|row| row["id"].as_str().map(String::from)));
        configuration(&app)?.steer(&ids, state).map_err(|why| Error(StatusCode::UNPROCESSABLE_ENTITY, why))?;
        rows.iter_mut().for_each(|row| row["state"] = json!(state));
        Ok::<_, Error>(Json(rows))
    })
    .await
}
