//! A period's rows are still on their way for a while after it has ended. A run waits for them.

use std::ops::Range;
use std::time::Duration;

use tokio::task::spawn_blocking;
use weir_store::time::{MINUTE, SECOND, iso};

use super::{Job, Jobs};
use crate::{Error, Result};

/// A run that someone has asked for waits at most this long for the lateness to pass.
pub(super) const BRIEF: i64 = MINUTE;
/// How long, past the lateness, a period's last intervals are given to close.
const PATIENCE: i64 = 15 * SECOND;
const TICK: Duration = Duration::from_millis(100);

impl Jobs {
    /// The longest of the streams' that it reads, or that its views descend from.
    fn lateness(&self, job: &Job) -> i64 {
        let (views, streams) = (self.corrector.speed.views(), self.lateness.lock());
        let all = views.iter().map(|view| (&view.name, &view.lateness)).chain(&*streams);
        all.filter(|(table, _)| job.may_read(table)).map(|(_, lateness)| *lateness).max().unwrap_or(0)
    }

    /// The periods that end by this time are complete, or will be shortly.
    pub(super) fn complete_by(&self, job: &Job) -> i64 {
        self.store().clock().now() - (self.lateness(job) - BRIEF).max(0)
    }

    /// Returns once the rows that are on time have come, and their intervals have closed.
    pub(super) async fn wait_for_rows(&self, job: &Job, period: &Range<i64>) -> Result<()> {
        let (on_time, now) = (period.end + self.lateness(job), || self.store().clock().now());
        let give_up = on_time.max(now()) + PATIENCE;
        loop {
            let speed = self.corrector.speed.clone();
            let (snapshot, statuses) = spawn_blocking(move || speed.snapshot(|_| false)).await??;
            let is_open = |status: &&weir_speed::Status| {
                let unclosed = status.closed_until.max(period.start)..status.view.interval.floor(period.end);
                job.may_read(&status.view.name)
                    && !unclosed.is_empty()
                    && (status.view.streams.iter())
                        .any(|it| snapshot.table(it).is_ok_and(|it| it.coverage().overlaps(&unclosed)))
            };
            let open = statuses.iter().find(is_open).map(|status| status.view.name.clone());
            // Holding the snapshot would keep old files from deletion.
            drop(snapshot);
            match open {
                None if now() >= on_time => return Ok(()),
                Some(view) if now() >= give_up => {
                    return Err(Error::Job(format!("`{view}` still has open intervals before {}", iso(period.end))));
                }
                _ => {
                    let pause = TICK.max(Duration::from_micros((on_time - now()).max(0) as u64));
                    self.stop.run_until_cancelled(tokio::time::sleep(pause)).await.ok_or(weir_store::Error::Stopped)?
                }
            }
        }
    }
}
