//! The pairs behind one row of a correlation job's table, from the rows as they are now.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use tokio::task::spawn_blocking;
use weir_store::time::{HOUR, iso};

use super::align::Aligner;
use super::child::Series;
use super::hourly;
use crate::jobs::attempt::{Context, closed_rows};
use crate::jobs::config::Task;
use crate::jobs::{Job, Jobs};
use crate::{Error, Result};

/// Which row.
pub struct Pairing {
    pub key: String,
    pub station: Option<String>,
    pub lag: i16,
    pub period: Option<Range<i64>>,
}

#[derive(Serialize)]
pub struct HourlyPair {
    time: String,
    x: f64,
    y: f64,
}

impl Jobs {
    /// The job's queries see only the tables that the caller `may_read`.
    pub async fn pairs(&self, job: &Job, pairing: Pairing, may_read: impl Fn(&str) -> bool) -> Result<Vec<HourlyPair>> {
        let Task::Correlation(settings) = &job.task else {
            return Err(Error::Job(format!("`{}` is not a correlation job", job.name)));
        };
        let (Pairing { key, station, lag, period }, speed) = (pairing, self.corrector.speed.clone());
        let with_alerts = job.may_read(weir_notify::ALERTS);
        let mut snapshot = spawn_blocking(move || closed_rows(&speed, with_alerts)).await??;
        snapshot.retain(may_read);
        let context = Context { jobs: self, job, period, snapshot: Arc::new(snapshot), is_run: false };
        let x = hourly(&context, &settings.x, Some(&key)).await?;
        let (y, fill_hours) =
            (hourly(&context, &settings.y, station.as_deref().or(Some(&key))).await?, settings.fill_hours);
        spawn_blocking(move || {
            let [x, y] = [&x, &y].map(|means| Series::new(means).readings);
            let (values, _) = Aligner::new(&x, &y, &[Some(0)], fill_hours)?.at(lag.into())?;
            Ok(x.iter()
                .zip(values.iter())
                .filter_map(|(x, y)| Some(HourlyPair { time: iso(x.hour * HOUR), x: x.value, y: y? }))
                .collect())
        })
        .await?
    }
}
