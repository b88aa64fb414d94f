//! The kinds of view, and building views from their `[views.NAME]` sections.

mod anomaly;
mod cell;
mod checkpoint;
mod cluster;
pub mod exec;
mod join;
mod lisa;
mod readings;
pub mod runoff;
mod setup;
pub mod traffic;
mod window;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use chrono_tz::Tz;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};
use weir_sql::Language;
use weir_store::time::Span;
use weir_store::{Names, TableSpec};
use xxhash_rust::xxh3::Xxh3;

use crate::View;
pub use readings::list_ids;
use setup::{RowShape, Setup, Shape, Shared, Upstream, fields_of};

type Build = fn(Setup) -> Result<View, ConfigError>;

/// Each kind's name, version and builder. A new version rebuilds the kind's views.
const KINDS: [(&str, u32, Build); 8] = [
    ("traffic", 1, traffic::build),
    ("lisa", 2, lisa::build),
    ("anomaly", 1, anomaly::build),
    ("runoff", 1, runoff::build),
    ("window", 2, window::build),
    ("join", 1, join::build),
    ("cluster", 1, cluster::build),
    ("exec", 1, exec::build),
];

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("{0}")]
    Invalid(String),
}

impl From<weir_text::Error> for ConfigError {
    fn from(error: weir_text::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// A stream that views may read.
pub struct Input {
    pub spec: TableSpec,
    pub lateness: i64,
}

/// The keys that every kind has.
#[derive(Deserialize)]
struct Common {
    /// `"traffic"`, `"lisa"`, `"anomaly"`, `"runoff"`, `"window"`, `"join"`, `"cluster"` or `"exec"`. Required.
    kind: String,
    /// The stream or view that it reads. Required.
    input: Names,
    /// See [retention](operations.md#retention). Default: none.
    retention: Option<Span>,
    /// A table of texts [to find and steer it by](flows.md#components). Default: none.
    #[serde(default, rename = "attributes")]
    _attributes: BTreeMap<String, String>,
}

/// Builds the views, each after those that it reads. Their files are relative to `base`.
pub fn build_views(
    mut sections: BTreeMap<String, Spanned<DeValue>>,
    streams: &[Input],
    language: &Language,
    base: &Path,
    zone: Tz,
    is_hub: bool,
) -> Result<Vec<Arc<View>>, ConfigError> {
    let mut views: Vec<Arc<View>> = Vec::new();
    while !sections.is_empty() {
        let (built, mut stuck) = (views.len(), None);
        for (name, mut section) in std::mem::take(&mut sections) {
            let common = Common::deserialize(ValueDeserializer::from(section.clone()))?;
            let refuse = |reason: String| ConfigError::Invalid(format!("view `{name}`: {reason}"));
            let Some(&(kind, version, build)) = KINDS.iter().find(|(kind, ..)| *kind == common.kind) else {
                let kinds = KINDS.map(|kind| kind.0).join(", ");
                return Err(refuse(format!("there is no kind {:?}; the kinds are {kinds}", common.kind)));
            };
            let find = |input: &String| {
                let stream = streams.iter().find(|stream| stream.spec.name == *input);
                let view = views.iter().find(|view| view.name == *input);
                (stream.map(|it| Upstream { spec: &it.spec, view: None, lateness: it.lateness }))
                    .or(view.map(|it| Upstream { spec: &it.tables[0], view: Some(it), lateness: it.lateness }))
                    .ok_or_else(|| format!("its input `{input}` is not a stream, or a view that descends from one"))
            };
            let inputs = match common.input.list().iter().map(find).collect::<Result<Vec<_>, _>>() {
                Ok(inputs) if inputs.len() == 1 || inputs.len() > 1 && kind == "join" => inputs,
                Ok(_) => {
                    return Err(refuse("it takes one `input`; a view of kind \"join\" puts several together".into()));
                }
                Err(missing) => {
                    stuck.get_or_insert(refuse(missing));
                    sections.insert(name, section);
                    continue;
                }
            };
            if let DeValue::Table(keys) = section.get_mut() {
                keys.remove("attributes");
                if keys.remove("on_error").is_some() && kind != "exec" {
                    return Err(refuse(format!(
                        "`on_error` applies only to the kind \"exec\"; others go on, and count what they leave out in `{name}_skipped`"
                    )));
                }
            }
            let mut fingerprint = Xxh3::new();
            for Upstream { spec, view, .. } in &inputs {
                let lineage =
                    serde_json::json!([kind, version, zone.name(), spec.key_names(), view.map(|it| &it.definition)]);
                fingerprint.update(lineage.to_string().as_bytes());
            }
            let setup = Setup {
                name: &name,
                kind,
                section,
                input: inputs[0].spec,
                above: inputs[0].view,
                inputs,
                language,
                retention: common.retention.map(|span| span.0),
                base,
                zone,
                fingerprint,
                files: Vec::new(),
                columns: Vec::new(),
            };
            let view = build(setup).map_err(|error| match error {
                ConfigError::Invalid(reason) => refuse(reason),
                syntax => syntax,
            });
            views.push(Arc::new(if is_hub { view?.at_hub() } else { view? }));
        }
        if let Some(error) = stuck.filter(|_| views.len() == built) {
            return Err(error);
        }
    }
    Ok(views)
}

/// The columns of a `_skipped` table, from counts in order of reason.
fn skipped<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> Vec<ArrayRef> {
    let (reasons, events): (Vec<&str>, Vec<i64>) =
        counts.filter(|(_, count)| *count > 0).map(|(reason, count)| (reason, count as i64)).unzip();
    vec![Arc::new(StringArray::from(reasons)), Arc::new(Int64Array::from(events))]
}
