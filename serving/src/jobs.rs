//! `/v1/jobs`: the list, running one, and the pairs behind a correlation.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_batch::jobs::{HourlyPair, JOB_RUNS, Job, JobRun, Pairing};
use weir_ingest::access::Scope;
use weir_sql::{Output, Renderer};
use weir_store::time::iso;

use crate::access::Reader;
use crate::definitions::with_settings;
use crate::error::{Error, Result};
use crate::{Caller, State};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Periods {
    from: Option<String>,
    to: Option<String>,
    #[serde(default)]
    reset: bool,
}

/// The run that failed, or else the job's own last, and then all, those of its followers included.
#[derive(Serialize, Deserialize)]
pub struct Ran {
    #[serde(flatten)]
    pub last: JobRun,
    pub runs: Vec<JobRun>,
}

pub(crate) async fn list(app: State, grant: Caller) -> Result<Json<Vec<Value>>> {
    Error::require(grant.allows(Scope::Read, JOB_RUNS), "read job_runs")?;
    let reader = Reader::new(&app.services, Some(grant.0.clone()))?;
    let recent = reader.query(&include_str!("recent_runs.sql").into()).await?.collect().await?;
    let mut runs = BTreeMap::<String, Vec<JobRun>>::new();
    for run in serde_json::from_slice::<Vec<JobRun>>(&Renderer::whole(Output::Json, &recent)?)? {
        runs.entry(run.job.clone()).or_default().push(run);
    }
    let now = app.speed.store().clock().now();
    let all = app.jobs.jobs();
    let mut tables = Vec::from_iter(app.ingest.streams().iter().map(|stream| stream.spec.name.clone()));
    tables.extend(app.speed.views().iter().map(|view| view.name.clone()).chain(all.iter().map(|job| job.name.clone())));
    let jobs = all.iter().map(|job| {
        let is_input = |table: &&String| **table != job.name && job.may_read(table) && grant.allows(Scope::Read, table);
        json!({
            "name": job.name,
            "kind": job.kind(),
            "inputs": Vec::from_iter(tables.iter().filter(is_input)),
            "schedule": job.schedule,
            "after": job.after,
            "next_run": job.next_run(now).map(iso),
            "runs": runs.remove(&job.name).unwrap_or_default(),
        })
    });
    Ok(with_settings(&app, &grant, "jobs", jobs))
}

/// Answers when the runs have ended. They go on if the caller leaves.
pub(crate) async fn run(
    app: State,
    grant: Caller,
    Path(name): Path<String>,
    Query(asked): Query<Periods>,
) -> Result<(StatusCode, Json<Ran>)> {
    Error::require(grant.has(Scope::Admin), "administer")?;
    let job = find(&app, &name)?;
    let (from, to) = (app.time("from", &asked.from)?, app.time("to", &asked.to)?);
    let jobs = app.jobs.clone();
    let runs = tokio::spawn(async move { jobs.run(&job, from, to, asked.reset).await }).await??;
    let mut last =
        runs.iter().rfind(|run| run.error.is_some() || run.job == name).ok_or(weir_store::Error::Stopped)?.clone();
    let period = last.period_start.as_ref().map_or_default(|start| format!(" for the period from {start}"));
    last.error = last.error.map(|error| format!("job `{}` failed{period}: {error}", last.job));
    Ok((if last.error.is_some() { StatusCode::UNPROCESSABLE_ENTITY } else { StatusCode::OK }, Json(Ran { last, runs })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Row {
    key: String,
    station: Option<String>,
    #[serde(default)]
    lag: i16,
    from: Option<String>,
    to: Option<String>,
}

pub(crate) async fn pairs(
    app: State,
    grant: Caller,
    Path(name): Path<String>,
    Query(row): Query<Row>,
) -> Result<Json<Vec<HourlyPair>>> {
    Error::require(grant.allows(Scope::Read, &name), "read this job's table")?;
    let (job, period) = (find(&app, &name)?, app.time("from", &row.from)?.zip(app.time("to", &row.to)?));
    let pairing =
        Pairing { key: row.key, station: row.station, lag: row.lag, period: period.map(|(from, to)| from..to) };
    Ok(Json(app.jobs.pairs(&job, pairing, |table| grant.allows(Scope::Read, table)).await?))
}

fn find(app: &crate::App, name: &str) -> Result<std::sync::Arc<Job>> {
    app.jobs.jobs().into_iter().find(|job| job.name == name).ok_or_else(|| Error::not_found("job", name))
}
