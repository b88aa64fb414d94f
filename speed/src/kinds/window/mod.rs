//! Features of each key's recent rows, as SQL expressions.
//!
//! ```text
//! rows ─► where ─► frames ─► lanes (aggregates) ─► lags ─► select
//! ```

mod frames;
mod lanes;
mod operator;
mod plan;
mod summaries;
mod time_weighted;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType::{Boolean, Utf8};
use serde::{Deserialize, Serialize};
use weir_sql::Term;
use weir_store::time::Span;

use super::{ConfigError, Names, RowShape, Setup, Shared, fields_of};
use crate::View;
use frames::Frame;
use operator::Window;
use plan::{MAX_COUNT, Plan};

const MAX_SELECT: usize = 200;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// `{ sliding = "60s" }`, `{ rows = 100 }` or `{ tumbling = "1m" }`, which is at least `"100ms"`. Required.
    window: Extent,
    /// A list of 1 to 200 [expressions](windows.md#expressions), such as `"avg(value) AS mean"`. Required.
    select: Vec<String>,
    /// A condition that a row must meet. Default: none.
    #[serde(rename = "where")]
    filter: Option<String>,
    /// A column, or a list of them, which may be empty. Default: that of the input.
    key: Option<Names>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Extent {
    Sliding(Span),
    Tumbling(Span),
    Rows(usize),
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let settings: Settings = setup.settings()?;
    let (schema, language, invalid) = (&setup.input.schema, setup.language, ConfigError::Invalid);
    let frame = match settings.window {
        Extent::Sliding(Span(0)) => return Err(invalid("a sliding `window` must have a length".into())),
        Extent::Sliding(length) => Frame::Sliding(length.0),
        Extent::Tumbling(length) => Frame::Tumbling(setup.interval(length)?),
        Extent::Rows(count @ 1..=MAX_COUNT) => Frame::Rows(count),
        Extent::Rows(_) => return Err(invalid(format!("its `window` has 1 to {MAX_COUNT} rows"))),
    };
    if !(1..=MAX_SELECT).contains(&settings.select.len()) {
        return Err(invalid(format!(
            "its `select` lists 1 to {MAX_SELECT} expressions, such as \"avg(value) AS mean\""
        )));
    }
    let place = |name: &String| schema.index_of(name).map_err(|_| invalid(format!("its `key` `{name}` is no column")));
    let key = settings.key.map_or(Ok(setup.input.key.clone()), |names| names.list().iter().map(place).collect())?;
    let filter = settings.filter.map(|text| language.parse(&text, schema)).transpose();
    let filter = filter.map_err(|error| invalid(format!("in `where`: {error}")))?;
    let mut items: Vec<(&str, Term, String)> = Vec::new();
    for text in &settings.select {
        let (term, name) =
            language.parse_named(text, schema).map_err(|error| invalid(format!("in {text:?}: {error}")))?;
        let own = term.as_column().filter(|&column| name.as_ref().is_none_or(|name| name == column));
        let is_key = |column| key.iter().any(|&at| schema.field(at).name() == column);
        // Those are there anyway.
        if !own.is_some_and(|column| is_key(column) || column == "time" && setup.input.time_name() == own) {
            let name = name.unwrap_or_else(|| own.unwrap_or(text.trim()).into());
            items.push((text, term, name));
        }
    }
    let terms = items.iter().map(|(_, term, _)| term).chain(&filter);
    // With the user's functions written out.
    terms.clone().for_each(|term| setup.fingerprint.update(term.to_string().as_bytes()));
    let used: BTreeSet<usize> = terms.flat_map(Term::columns).filter_map(|name| schema.index_of(&name).ok()).collect();
    let input = setup.inputs[0].read_rows(&key, used);

    let mut plan =
        Plan::new(frame, &input, filter, language).map_err(|error| invalid(format!("in `where`: {error}")))?;
    let mut fields = fields_of(&input.schema, 1..=key.len());
    for (text, term, _) in &mut items {
        plan.lift_aggregates(term, language).map_err(|error| invalid(format!("in {text:?}: {error}")))?;
    }
    for (text, term, name) in items {
        fields.push((name, plan.select(term, language).map_err(|error| invalid(format!("in {text:?}: {error}")))?));
    }
    if let Some(version) = plan.get_semantics_version() {
        setup.fingerprint.update(&version.to_le_bytes());
    }
    fields.extend([("full".into(), Boolean), ("status".into(), Utf8)]);
    let shape = RowShape {
        inputs: vec![input],
        interval: if let Frame::Tumbling(interval) = frame { Some(interval) } else { None },
        fields,
        keys: key.len(),
        lookback: if let Frame::Sliding(length) = frame { length } else { 0 },
    };
    let plan = Arc::new(plan);
    setup.finish_rows(shape, move || Window::new(plan.clone()))
}
