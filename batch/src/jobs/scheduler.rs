//! Runs each job when it is due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::spawn_blocking;
use weir_store::time::iso;

use super::{Job, Jobs, Trigger};
use crate::Result;

const TICK: Duration = Duration::from_millis(250);
/// Of more missed periods than this, only the latest are made up.
const MAX_MISSED: usize = 1000;

impl Jobs {
    /// Goes on until the stop. What was missed while Weir was down is made up once.
    pub async fn follow_schedules(self: Arc<Self>) {
        // By job, the time up to which its schedule has been followed. `None` while it runs.
        let (mut followed, mut running) = (HashMap::<String, Option<i64>>::new(), FuturesUnordered::new());
        while !self.stop.is_cancelled() {
            let now = self.store().clock().now();
            for job in self.jobs().into_iter().filter(|job| job.times.is_some()) {
                if !followed.contains_key(&job.name) {
                    followed.insert(job.name.clone(), Some(self.recall(&job, now).await));
                }
                let is_due = |since: &mut i64| job.next_run(*since).is_some_and(|due| due <= now);
                if let Some(since) = followed.get_mut(&job.name).and_then(|since| since.take_if(is_due)) {
                    running.push(tokio::spawn(self.clone().catch_up(job, since, now)));
                }
            }
            tokio::select! {
                Some(Ok((name, until))) = running.next() => drop(followed.insert(name, Some(until))),
                _ = self.stop.run_until_cancelled(tokio::time::sleep(TICK)) => {}
            }
        }
        running.count().await;
    }

    async fn recall(&self, job: &Job, now: i64) -> i64 {
        let stored = self.store().note(&format!("job/{}", job.name)).ok().flatten().and_then(|text| text.parse().ok());
        if stored.is_none() {
            self.remember(job, now).await;
        }
        stored.unwrap_or(now)
    }

    async fn remember(&self, job: &Job, time: i64) {
        let (store, note) = (self.store().clone(), format!("job/{}", job.name));
        if let Ok(Err(error)) = spawn_blocking(move || store.set_note(&note, &time.to_string())).await {
            tracing::warn!("job {}: a restart may repeat its run: {error}", job.name);
        }
    }

    /// Returns the job's name and `now`.
    async fn catch_up(self: Arc<Self>, job: Arc<Job>, since: i64, now: i64) -> (String, i64) {
        match self.run_since(&job, since, now).await {
            Ok(runs) => runs
                .iter()
                .filter_map(|run| Some((&run.job, run.error.as_ref()?)))
                .for_each(|(job, error)| tracing::warn!("job {job}: {error}")),
            Err(error) => tracing::warn!("job {}: {error}", job.name),
        }
        if !self.stop.is_cancelled() {
            self.remember(&job, now).await;
        }
        (job.name.clone(), now)
    }

    /// Runs it for each period that has ended between two times, or else for the last that has.
    async fn run_since(&self, job: &Job, since: i64, now: i64) -> Result<Vec<super::JobRun>> {
        let Some((periods, last)) = job.periods.as_ref().and_then(|periods| Some((periods, periods.before(now)?)))
        else {
            return self.run_with_followers(job, Trigger::Schedule, None, false).await;
        };
        let missed: Vec<_> = periods.within(since.min(last.start)..last.end).take(MAX_MISSED).collect();
        let start = missed.last().unwrap_or(&last).start;
        if start > since {
            tracing::warn!(
                "job {}: over {MAX_MISSED} periods were missed; backfill those from {} to {}",
                job.name,
                iso(since),
                iso(start)
            );
        }
        self.run_with_followers(job, Trigger::Schedule, Some(start..last.end), false).await
    }
}
