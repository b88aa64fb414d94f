//! Keeps an anomaly view's alerts in step with its incidents.

use std::sync::{Arc, Weak};

use arrow::compute::concat_batches;
use serde::Deserialize;
use weir_speed::{View, latest_of_each};
use weir_store::time::ALWAYS;
use weir_store::{Snapshot, Table};

use super::{Alert, Book};
use crate::Result;

#[derive(Deserialize)]
struct Incident {
    /// Of the last news of it.
    time: i64,
    incident: String,
    cause: Option<String>,
    start_time: i64,
    end_time: Option<i64>,
    node: String,
}

pub(super) struct Incidents {
    pub view: Arc<View>,
    /// The log as it was when last read.
    read: Weak<Table>,
}

impl Incidents {
    pub(super) fn of(view: &Arc<View>) -> Option<Self> {
        view.incident_log().map(|_| Self { view: view.clone(), read: Weak::new() })
    }

    /// Live intervals from `news` on have closed for the first time. An incident that lies within them is reported
    /// even if it is over.
    pub(super) fn follow(&mut self, snapshot: &Snapshot, news: i64, book: &mut Book) -> Result<()> {
        let (name, log) = (&self.view.name, snapshot.table(self.view.incident_log().unwrap_or_default())?);
        if std::mem::replace(&mut self.read, Arc::downgrade(log)).as_ptr() == Arc::as_ptr(log) {
            return Ok(());
        }
        let rows = latest_of_each(&concat_batches(&log.spec.schema, &snapshot.collect(log, &ALWAYS.into())?)?, &[1])?;
        let mut active: std::collections::BTreeSet<_> = book.active_of(name).map(|alert| alert.key.clone()).collect();
        for (incident, details) in
            crate::json::structs::<Incident>(&rows)?.into_iter().zip(crate::json::objects(&rows)?)
        {
            let Incident { time, incident: id, cause, start_time, end_time, node } = incident;
            let key = Some(id.as_str());
            let subject = (name.clone(), Some(id.clone()));
            let is_dismissed =
                if end_time.is_some() { book.dismissed.remove(&subject) } else { book.dismissed.contains(&subject) };
            if !active.remove(&subject.1) && !is_dismissed && (end_time.is_none() || start_time.min(time) >= news) {
                book.raise(Alert {
                    group_name: name.clone(),
                    severity: if cause.is_some() { "warning" } else { "critical" }.into(),
                    message: cause
                        .map_or_else(|| format!("anomaly at {node}"), |cause| format!("sensor {node} is {cause}")),
                    details: Some(String::from_utf8_lossy(&details).into()),
                    ..Alert::new(name, name, key, start_time)
                });
            }
            end_time.into_iter().for_each(|end| book.clear(name, key, end, None));
        }
        for key in active {
            book.clear(name, key.as_deref(), book.now, Some("a correction has withdrawn the incident"));
        }
        Ok(())
    }
}
