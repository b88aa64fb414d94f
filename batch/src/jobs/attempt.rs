//! One try at one run: from a settled snapshot to the job's table.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;
use weir_speed::{Status, View};
use weir_sql::{Request, Rows};
use weir_store::{Replacing, Snapshot, time_array};

use super::config::Task;
use super::{Job, Jobs, clusters, command, correlation, scenario};
use crate::{Error, Result};

const TIMEOUT: &str = "the job's `timeout`";

/// What one run's queries share.
pub(super) struct Context<'a> {
    pub jobs: &'a Jobs,
    pub job: &'a Job,
    pub period: Option<Range<i64>>,
    pub snapshot: Arc<Snapshot>,
    /// Otherwise it serves a request, and has the time limit of one.
    pub is_run: bool,
}

impl Context<'_> {
    /// Its parameters are the period and `values`.
    pub(super) async fn query(&self, text: &str, values: &[(&str, ArrayRef)]) -> Result<Rows> {
        let bounds = self.period.iter().flat_map(|period| [("start", period.start), ("end", period.end)]);
        let values = bounds.map(|(name, time)| (name, time_array(vec![time]))).chain(values.iter().cloned());
        let (fields, columns): (Vec<_>, _) =
            values.map(|(name, column)| ((name, column.data_type().clone()), column)).unzip();
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let parameters = RecordBatch::try_new_with_options(weir_store::schema(fields), columns, &one_row)?;
        let request =
            Request { parameters, timeout: self.is_run.then_some((self.job.timeout, TIMEOUT)), ..text.into() };
        Ok(self.jobs.sql.query(&request, self.snapshot.clone()).await?)
    }

    async fn rows(&self) -> Result<(SchemaRef, BoxStream<'static, weir_sql::Result<RecordBatch>>)> {
        let table = match &self.job.task {
            Task::Sql(query) => {
                return self.query(query, &[]).await.map(|rows| (rows.schema.clone(), rows.into_stream().boxed()));
            }
            Task::Correlation(settings) => correlation::run(self, settings).await?,
            Task::Cluster(settings) => clusters::run(self, settings).await?,
            Task::Scenario(settings) => scenario::run(self, settings).await?,
            Task::Command(settings) => command::run(self, settings).await?,
        };
        Ok((table.schema(), futures::stream::iter([Ok(table)]).boxed()))
    }
}

impl Jobs {
    /// Returns how many rows it wrote.
    pub(super) async fn attempt(&self, job: &Job, replacing: Replacing) -> Result<u64> {
        let (corrector, stop, with_alerts) =
            (self.corrector.clone(), self.stop.clone(), job.may_read(weir_notify::ALERTS));
        // It waits for no program that it does not need.
        let mut needed = Vec::<Arc<View>>::new();
        for view in corrector.speed.views().iter().rev() {
            if job.may_read(&view.name) || needed.iter().any(|it| it.reads(&view.name)) {
                needed.push(view.clone());
            }
        }
        let settled = spawn_blocking(move || {
            let is_needed = |view: &View| needed.iter().any(|it| it.name == view.name);
            corrector.settle_where(|view| view.program().is_none() || is_needed(view), &|| stop.is_cancelled())?;
            let problem = |view: &Arc<View>| corrector.supervisor.problem(&format!("views.{}", view.name));
            let is_stuck = |it: &Status| it.view.program().is_some() && is_needed(&it.view) && !it.pending.is_empty();
            let statuses = corrector.speed.snapshot(|_| false)?.1;
            if let Some((view, why)) =
                statuses.iter().filter(|it| is_stuck(it)).find_map(|it| Some((&it.view, problem(&it.view)?)))
            {
                return Err(Error::Job(format!("the view `{}` lacks intervals: {why}", view.name)));
            }
            closed_rows(&corrector.speed, with_alerts)
        });
        let context = Context {
            jobs: self,
            job,
            period: replacing.period.clone(),
            snapshot: Arc::new(settled.await??),
            is_run: true,
        };
        let rows = self.stop.run_until_cancelled(tokio::time::timeout(job.timeout.duration(), context.rows())).await;
        let late = |_| Error::Job(format!("it ran longer than its time limit of {} ({TIMEOUT})", job.timeout));
        let (schema, mut rows) = rows.ok_or(weir_store::Error::Stopped)?.map_err(late)??;
        let (store, name, stop, runtime) =
            (self.store().clone(), job.name.clone(), self.stop.clone(), tokio::runtime::Handle::current());
        let next = move || match runtime.block_on(stop.run_until_cancelled(rows.try_next())) {
            Some(batch) => batch.map_err(|error| weir_store::Error::Failed(error.to_string())).transpose(),
            None => Some(Err(weir_store::Error::Stopped)),
        };
        Ok(spawn_blocking(move || store.write_result(&name, replacing, &schema, std::iter::from_fn(next))).await??)
    }
}

/// What a job's SQL sees. This blocks.
pub(super) fn closed_rows(speed: &weir_speed::Speed, with_alerts: bool) -> Result<Snapshot> {
    let (mut snapshot, statuses) = speed.snapshot(|_| false)?;
    statuses.iter().try_for_each(|status| status.view.summarise(&mut snapshot, |_| true))?;
    weir_notify::summarise(&mut snapshot, |_| with_alerts)?;
    Ok(snapshot)
}
