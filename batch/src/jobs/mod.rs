//! Jobs: each computes one table from the closed rows of the others. They run one at a time.

mod attempt;
mod clusters;
mod command;
mod completeness;
mod config;
mod correlation;
mod history;
mod scenario;
mod schedule;
mod scheduler;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use weir_sql::Sql;
use weir_store::time::iso;
use weir_store::{Origin, Replacing, Store, to_batch};

use crate::{Corrector, Error, Result};
use attempt::Context;
pub use command::OpenApi;
pub use config::{Job, JobConfig, build_jobs};
pub use correlation::{HourlyPair, Pairing, correlate};
pub use history::{JOB_RUNS, JobRun, job_runs_spec};
pub use scenario::Variant;

/// The most periods that one backfill covers.
const MAX_PERIODS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    Schedule,
    Manual,
    Backfill,
}

pub struct Jobs {
    jobs: Mutex<Vec<Arc<Job>>>,
    /// By stream.
    lateness: Mutex<BTreeMap<String, i64>>,
    corrector: Arc<Corrector>,
    sql: Arc<Sql>,
    /// The program and argument that call [`correlate`].
    correlator: (PathBuf, &'static str),
    pub open_api: OnceLock<OpenApi>,
    turn: tokio::sync::Mutex<()>,
    /// How many runs each job has had since Weir started, by status.
    counts: Mutex<BTreeMap<(String, String), u64>>,
    stop: CancellationToken,
}

impl Jobs {
    /// Once `stop` is cancelled, a run that is under way fails, and leaves its table as it was.
    pub fn new(
        corrector: Arc<Corrector>,
        sql: Arc<Sql>,
        correlator: (PathBuf, &'static str),
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (jobs, lateness, open_api, turn, counts) = Default::default();
        Arc::new(Self { jobs, lateness, corrector, sql, correlator, open_api, turn, counts, stop })
    }

    /// A run that is under way ends as it was defined. `lateness` is by stream.
    pub fn set_jobs(&self, jobs: Vec<Arc<Job>>, lateness: BTreeMap<String, i64>) {
        *self.jobs.lock() = jobs;
        *self.lateness.lock() = lateness;
    }

    pub fn jobs(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().clone()
    }

    pub fn counts(&self) -> BTreeMap<(String, String), u64> {
        self.counts.lock().clone()
    }

    fn store(&self) -> &Store {
        self.corrector.speed.store()
    }

    /// Runs a job and those that follow it, for the periods that overlap `from` to `to`, or else for the last that is
    /// complete. It stops at a run that fails, which is part of the record. `reset` drops all other periods.
    pub async fn run(&self, job: &Job, from: Option<i64>, to: Option<i64>, reset: bool) -> Result<Vec<JobRun>> {
        let last = job
            .periods
            .as_ref()
            .and_then(|periods| periods.before(self.complete_by(job)))
            .map_or(i64::MAX, |last| last.end);
        let range = from.map(|from| from..to.unwrap_or(last));
        let refusal = match (&range, &job.periods) {
            (None, _) if to.is_some() => "`to` needs a `from`".into(),
            (None, Some(_)) if reset => "`reset` needs a `from`".into(),
            (Some(_), None) => "it has no period, and so cannot be backfilled".into(),
            (Some(range), _) if range.end > last || range.start >= last => {
                format!("its periods are complete only until {}", iso(last))
            }
            (Some(range), _) if range.is_empty() => "`from` must be before `to`".into(),
            (Some(range), Some(periods)) if periods.within(range.clone()).nth(MAX_PERIODS).is_some() => {
                format!("that is more than the limit of {MAX_PERIODS} periods")
            }
            _ => {
                return self
                    .run_with_followers(
                        job,
                        if range.is_some() { Trigger::Backfill } else { Trigger::Manual },
                        range,
                        reset,
                    )
                    .await;
            }
        };
        Err(Error::Job(format!("job `{}`: {refusal}", job.name)))
    }

    async fn run_with_followers(
        &self,
        first: &Job,
        trigger: Trigger,
        range: Option<Range<i64>>,
        mut reset: bool,
    ) -> Result<Vec<JobRun>> {
        let (jobs, mut runs) = (self.jobs(), Vec::new());
        let mut name = ["schedule", "manual", "backfill"][trigger as usize];
        let mut due = VecDeque::from([(first, range.map(weir_store::RangeSet::from))]);
        while let Some((job, times)) = due.pop_front() {
            let (mut done, mut any) = (weir_store::RangeSet::default(), false);
            for period in self.periods(job, times)? {
                let run = self.run_once(job, name, Replacing { period: period.clone(), reset }).await?;
                let has_failed = runs.push_mut(run).error.is_some();
                if self.stop.is_cancelled() || has_failed && trigger != Trigger::Schedule {
                    return Ok(runs);
                }
                done.extend(period.filter(|_| !has_failed));
                (any, reset) = (any || !has_failed, false);
            }
            let followers = jobs.iter().filter(|other| any && other.after.as_ref() == Some(&job.name));
            due.extend(followers.map(|follower| (&**follower, job.periods.is_some().then(|| done.clone()))));
            name = "after";
        }
        Ok(runs)
    }

    /// The job's periods that overlap `times`, in order. A job without periods has one run.
    fn periods(&self, job: &Job, times: Option<weir_store::RangeSet>) -> Result<Vec<Option<Range<i64>>>> {
        let Some(periods) = &job.periods else { return Ok(vec![None]) };
        let mut found: Vec<_> = match times {
            Some(times) => times.iter().rev().flat_map(|range| periods.within(range)).map(Some).collect(),
            None => periods.before(self.complete_by(job)).into_iter().map(Some).collect(),
        };
        found.dedup();
        found.reverse();
        Some(found)
            .filter(|found| !found.is_empty())
            .ok_or_else(|| Error::Job(format!("job `{}` has no period then", job.name)))
    }

    /// Tries as often as it may, each time after any other run, and records every try. Returns the last.
    async fn run_once(&self, job: &Job, trigger: &str, replacing: Replacing) -> Result<JobRun> {
        let (mut attempt, mut pause) = (1, job.retry_after.duration());
        loop {
            // A follower may have a longer period than its leader. It then gives the period so far, each time anew.
            let complete = if let Some(period) =
                replacing.period.as_ref().filter(|period| period.end <= self.store().clock().now())
            {
                self.wait_for_rows(job, period).await
            } else {
                Ok(())
            };
            let turn = self.turn.lock().await;
            let (time, began) = (iso(self.store().clock().now()), Instant::now());
            let outcome = async { complete.map(|()| self.attempt(job, replacing.clone()))?.await }.await;
            let run = JobRun {
                time,
                job: job.name.clone(),
                trigger: trigger.into(),
                status: if outcome.is_ok() { "ok" } else { "failed" }.into(),
                seconds: began.elapsed().as_secs_f64(),
                rows: outcome.as_ref().ok().copied(),
                error: outcome.err().map(|error| error.to_string()),
                attempt: Some(attempt),
                period_start: replacing.period.as_ref().map(|period| iso(period.start)),
                period_end: replacing.period.as_ref().map(|period| iso(period.end)),
            };
            *self.counts.lock().entry((run.job.clone(), run.status.clone())).or_default() += 1;
            let row = to_batch(&job_runs_spec().schema, std::slice::from_ref(&run))?;
            self.store().submit(&Origin::Source(JOB_RUNS.into()), (&JOB_RUNS.into(), &row)).await?.await?;
            drop(turn);
            let is_last = run.error.is_none() || attempt > job.retries.into();
            if is_last || self.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return Ok(run);
            }
            (attempt, pause) = (attempt + 1, pause.saturating_mul(2));
        }
    }
}
