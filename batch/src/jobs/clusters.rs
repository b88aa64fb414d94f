//! Clusters the stored points of a cluster view by three batch methods, and says how well each agrees with the
//! live labels.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use arrow::datatypes::{Float64Type, Int64Type};
use futures::TryStreamExt;
use serde_json::json;
use weir_speed::{View, in_order};
use weir_stats::cluster::compare;
use weir_store::time::iso;
use weir_store::{RowHasher, quoted, schema, times, to_batch};

use super::Context;
use crate::{Error, Result};

/// Of more points than this, a sample is taken, by a hash of their rows.
const MAX_POINTS: usize = 200_000;
/// The columns of the query before the features.
const LEADING: usize = 3;

pub(super) struct Settings {
    pub view: String,
    pub filter: Option<String>,
    pub clusters: Option<usize>,
    /// All keys' points are clustered together.
    pub shared: bool,
}

impl Settings {
    pub(super) fn check(&self, views: &[std::sync::Arc<View>]) -> Result<()> {
        compare(&[], 1, &[], self.clusters).map_err(Error::Job)?;
        Ok(weir_sql::check_syntax(&self.query(self.view(views)?, false))?)
    }

    fn view<'a>(&self, views: &'a [std::sync::Arc<View>]) -> Result<&'a View> {
        let view = views.iter().find(|view| view.name == self.view && view.kind == "cluster");
        Ok(view.ok_or_else(|| Error::Job(format!("its `view` `{}` is not a view of kind \"cluster\"", self.view)))?)
    }

    fn query(&self, view: &View, has_period: bool) -> String {
        let table = &view.tables[0];
        let key = Vec::from_iter(table.key_names().into_iter().filter(|_| !self.shared).map(quoted));
        let key =
            if key.is_empty() { "CAST(NULL AS TEXT)".into() } else { format!("concat_ws(', ', {})", key.join(", ")) };
        let features =
            table.schema.fields()[1 + table.key.len()..].iter().take_while(|field| field.name() != "cluster_id");
        let features: String = features.map(|field| format!(", CAST({} AS DOUBLE)", quoted(field.name()))).collect();
        let period = if has_period { " AND time >= $start AND time < $end" } else { "" };
        let filter = self.filter.as_deref().unwrap_or("true");
        format!(
            "SELECT time, arrow_cast({key}, 'Utf8'), cluster_id{features} FROM {} WHERE status <> 'training'{period} AND (\n{filter}\n)",
            quoted(&view.name)
        )
    }
}

pub(super) async fn run(context: &Context<'_>, settings: &Settings) -> Result<RecordBatch> {
    let query = settings.query(settings.view(&context.jobs.corrector.speed.views())?, context.period.is_some());
    let rows = in_order(&sample(context.query(&query, &[]).await?).await?)?;
    let mut keys = BTreeMap::<_, Vec<usize>>::new();
    rows.column(1).as_string::<i32>().iter().enumerate().for_each(|(row, key)| keys.entry(key).or_default().push(row));
    let (features, mut report) = (&rows.columns()[LEADING..], Vec::new());
    for (key, own) in keys {
        let point = |&row: &usize| features.iter().map(move |column| column.as_primitive::<Float64Type>().value(row));
        let (points, labels) = (Vec::from_iter(own.iter().flat_map(point)), rows.column(2).as_primitive::<Int64Type>());
        let live = Vec::from_iter(own.iter().flat_map(|&row| labels.slice(row, 1).iter().next()));
        let (known, dimensions, clusters) =
            (BTreeSet::from_iter(live.iter().flatten()).len(), features.len(), settings.clusters);
        let outcomes = tokio::task::spawn_blocking(move || compare(&points, dimensions, &live, clusters)).await?;
        for outcome in outcomes.map_err(Error::Job)? {
            let exemplars = Vec::from_iter(outcome.exemplars.iter().map(|&at| iso(times(&rows, 0)[own[at]])));
            report.push(json!({
                "key": key,
                "method": outcome.method,
                "points": own.len(),
                "clusters": outcome.clusters,
                "live_clusters": known,
                "adjusted_rand": outcome.adjusted_rand,
                "purity": outcome.purity,
                "exemplars": (!exemplars.is_empty()).then(|| exemplars.join(", ")),
                "problem": outcome.problem,
            }));
        }
    }
    let counts = ["points", "clusters", "live_clusters"].map(|name| (name, Int64));
    let rest = [("adjusted_rand", Float64), ("purity", Float64), ("exemplars", Utf8), ("problem", Utf8)];
    Ok(to_batch(&schema([("key", Utf8), ("method", Utf8)].into_iter().chain(counts).chain(rest)), &report)?)
}

/// The same whatever order the rows come in.
async fn sample(rows: weir_sql::Rows) -> Result<RecordBatch> {
    let thin = |rows: &RecordBatch, most: u64| {
        let hashes = RowHasher::all(rows, 0..rows.num_columns())?;
        Ok::<_, Error>(filter_record_batch(
            rows,
            &BooleanArray::from_iter(hashes.into_iter().map(|hash| hash <= most)),
        )?)
    };
    let (schema, mut kept, mut most) = (rows.schema.clone(), Vec::new(), u64::MAX);
    let mut rows = std::pin::pin!(rows.into_stream());
    while let Some(batch) = rows.try_next().await? {
        kept.push(thin(&batch, most)?);
        while kept.iter().map(RecordBatch::num_rows).sum::<usize>() > MAX_POINTS {
            most /= 2;
            kept = vec![thin(&concat_batches(&schema, &kept)?, most)?];
        }
    }
    Ok(concat_batches(&schema, &kept)?)
}
