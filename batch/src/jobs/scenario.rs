//! Runs views over stored rows with other settings, into the job's table. The running views are not touched.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use weir_speed::{Speed, View, in_order};
use weir_store::{Bytes, Error, Result, Snapshot, size};

use super::Context;
use crate::rerun::Rerun;

/// For the rows of all views that it computes.
const MAX_BYTES: usize = 512 << 20;

/// Builds all views, with some of their settings changed.
pub type Variant<'a> = &'a dyn Fn(&Map<String, Value>) -> Result<Vec<Arc<View>>, String>;

#[derive(Clone)]
pub(super) struct Settings {
    /// Each after those that it reads, and last the one whose rows are kept.
    chain: Vec<Arc<View>>,
    /// The one of its tables that is.
    table: String,
    parameters: String,
    times: Range<i64>,
}

impl Settings {
    pub(super) fn new(
        view: &str,
        set: &Map<String, Value>,
        times: Range<i64>,
        variant: Variant,
    ) -> Result<Self, String> {
        let mut chain: Vec<Arc<View>> = Vec::new();
        for other in variant(set)?.into_iter().rev() {
            if other.tables.iter().any(|table| table.name == view) || chain.iter().any(|below| below.reads(&other.name))
            {
                chain.insert(0, other);
            }
        }
        match set.keys().find(|&name| chain.iter().all(|view| view.name != *name)) {
            _ if chain.is_empty() => Err(format!("its `view` `{view}` is not a view")),
            Some(name) => Err(format!("`set` changes `{name}`, which `{view}` does not descend from")),
            None if times.is_empty() => Err("`from` must be before `to`".into()),
            None => Ok(Self { chain, table: view.into(), parameters: Value::Object(set.clone()).to_string(), times }),
        }
    }

    /// The streams, and the views whose stored rows it may use.
    pub(super) fn reads(&self) -> Vec<String> {
        self.chain.iter().flat_map(|view| view.streams.iter().chain([&view.name])).cloned().collect()
    }

    fn compute(&self, speed: &Speed, mut snapshot: Snapshot, give_up: &dyn Fn() -> bool) -> Result<RecordBatch> {
        let (statuses, mut bytes, last) = (speed.snapshot(|_| false)?.1, 0, &self.chain[self.chain.len() - 1]);
        for view in &self.chain {
            let running = statuses.iter().find(|status| status.view.name == view.name);
            let running = running.ok_or_else(|| Error::Failed(format!("the view `{}` is not running", view.name)))?;
            if running.view.definition == view.definition {
                continue;
            }
            // What it learns, it learns from the start, as the running view did.
            let start = if view.learns || view.name != last.name {
                running.frozen_before
            } else {
                self.times.start.max(running.frozen_before)
            };
            let end = view.interval.floor(running.closed_until).min(last.interval.ceil(self.times.end));
            view.tables.iter().for_each(|table| snapshot.redefine(table));
            let (mut batches, at) = (Vec::new(), view.tables.iter().position(|it| it.name == self.table).unwrap_or(0));
            Rerun { view, snapshot: &snapshot, checkpoints: None, give_up }.run(
                view.interval.ceil(start)..end,
                &mut |piece| {
                    let mut rows = piece.rows[at].clone();
                    if view.name == last.name {
                        rows = weir_store::rows_within(&rows, 0, &self.times.clone().into(), true)?;
                    }
                    bytes += size(batches.push_mut(rows));
                    let limit = || {
                        format!(
                            "its rows take more than the limit of {}; narrow `from` and `to`",
                            Bytes(MAX_BYTES as u64)
                        )
                    };
                    (bytes <= MAX_BYTES).ok_or_else(|| Error::Failed(limit()))
                },
            )?;
            batches
                .into_iter()
                .filter(|rows| rows.num_rows() > 0)
                .for_each(|rows| snapshot.overlay(&view.tables[at].name, rows));
        }
        let table = snapshot.table(&self.table)?;
        let rows = snapshot.collect(table, &self.times.clone().into())?;
        let rows = in_order(&arrow::compute::concat_batches(&table.spec.schema, &rows)?)?;
        let own =
            rows.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(rows.columns().iter().cloned());
        let parameters: ArrayRef = Arc::new(StringArray::new_repeated(&self.parameters, rows.num_rows()));
        let columns = own.filter(|(name, _)| *name != "layer").chain([("parameters", parameters)]);
        Ok(RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?)
    }
}

pub(super) async fn run(context: &Context<'_>, settings: &Settings) -> crate::Result<RecordBatch> {
    let (settings, speed, ended) = (settings.clone(), context.jobs.corrector.speed.clone(), CancellationToken::new());
    let (snapshot, _while_wanted) = (Snapshot::clone(&context.snapshot), ended.clone().drop_guard());
    Ok(tokio::task::spawn_blocking(move || settings.compute(&speed, snapshot, &|| ended.is_cancelled())).await??)
}
