//! Runs the rules on live rows, and keeps their alerts.
//!
//! The log of alerts is the truth. The rules' timers are saved every few seconds, and only then are the rows behind
//! them confirmed. After a crash those rows come again, and the log says which of them have had their effect.

mod actions;
mod book;
mod incidents;
mod notes;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_speed::Speed;
use weir_store::time::ALWAYS;
use weir_store::{FORMAT_VERSION, Origin, TableSpec, Upkeep, to_batch};

use crate::rules::{Arrival, Watch, WatchState};
use crate::{Result, Rule};
pub use actions::{Action, Selection};
pub(crate) use book::Book;
use incidents::Incidents;
pub use table::{ALERT_LOG, ALERTS, alert_log_spec, summarise};
pub(crate) use table::{Alert, NOTES_COLUMN};

/// No view can have this name.
const STATE: &str = "weir_alerts";
const CURSORS: &str = "rules/";
const INCIDENTS: &str = "rules/incidents/";
const PIECE_ROWS: usize = 1 << 16;
const TICK: Duration = Duration::from_millis(50);
const SAVE_EVERY: Duration = Duration::from_secs(2);

pub struct Alerts {
    speed: Arc<Speed>,
    desk: Mutex<Desk>,
}

#[derive(Default)]
struct Desk {
    book: Book,
    /// These two are by the name of their cursor.
    watches: BTreeMap<String, Watch>,
    incidents: BTreeMap<String, Incidents>,
    /// The input of each rule, and of each view that has incidents.
    owners: BTreeMap<String, String>,
    changed: bool,
}

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Saved<B, W> {
    format: u32,
    book: B,
    watches: BTreeMap<String, W>,
}

impl Alerts {
    /// `rules` are in order of name.
    pub fn open(speed: Arc<Speed>, rules: &[Arc<Rule>]) -> Result<Arc<Self>> {
        let (store, snapshot) = (speed.store(), speed.store().snapshot());
        let saved = store.checkpoint(STATE, 1)?.map(|(_, state)| serde_json::from_slice(&state)).transpose()?;
        let Saved::<Book, WatchState> { format, mut book, watches } = saved.unwrap_or_default();
        if format > FORMAT_VERSION {
            return Err(
                weir_store::Error::Mismatch("the alerts were saved by a newer Weir; upgrade Weir".into()).into()
            );
        }
        let mut later: Vec<Alert> = Vec::new();
        for rows in snapshot.collect(snapshot.table(ALERT_LOG)?, &(book.written + 1..ALWAYS.end).into())? {
            later.extend(crate::json::structs(&rows)?);
        }
        later.sort_by_key(|row| row.time);
        later.iter().for_each(|row| book.apply(row));
        let alerts = Self { speed, desk: Mutex::new(Desk { book, ..Desk::default() }) };
        let mut desk = alerts.desk.lock();
        alerts.arrange(&mut desk, rules, watches)?;
        for row in later.iter().filter(|row| ["raised", "cleared"].contains(&row.event.as_str())) {
            desk.watches.get_mut(&format!("{CURSORS}{}", row.input)).into_iter().for_each(|watch| watch.recall(row));
        }
        let now = desk.book.now;
        desk.watches.values_mut().try_for_each(|watch| watch.resume_timers(&snapshot, now))?;
        desk.book.follow_shelves();
        drop(desk);
        Ok(Arc::new(alerts))
    }

    /// Puts other rules in place of the running ones. What has not changed goes on undisturbed.
    pub fn set_rules(&self, rules: &[Arc<Rule>]) -> Result<()> {
        let desk = &mut *self.desk.lock();
        let states = std::mem::take(&mut desk.watches).into_iter().map(|(name, watch)| (name, watch.state)).collect();
        desk.changed = true;
        self.arrange(desk, rules, states)
    }

    fn arrange(&self, desk: &mut Desk, rules: &[Arc<Rule>], mut states: BTreeMap<String, WatchState>) -> Result<()> {
        let (snapshot, views) = (self.speed.store().snapshot(), self.speed.views());
        let incidents = views.iter().filter_map(Incidents::of);
        desk.incidents = incidents.map(|it| (format!("{INCIDENTS}{}", it.view.name), it)).collect();
        let owners = rules.iter().map(|rule| (rule.name.clone(), rule.input.clone()));
        desk.owners =
            owners.chain(desk.incidents.values().map(|it| (it.view.name.clone(), it.view.name.clone()))).collect();
        desk.book.now = self.speed.store().clock().now();
        for alert in
            Vec::from_iter(desk.book.active().filter(|it| desk.owners.get(&it.rule) != Some(&it.input)).cloned())
        {
            desk.book.clear(&alert.rule, alert.key.as_deref(), desk.book.now, Some("its rule was removed"));
        }
        let mut by_input = BTreeMap::<&str, Vec<Arc<Rule>>>::new();
        rules.iter().for_each(|rule| by_input.entry(&rule.input).or_default().push(rule.clone()));
        for (input, rules) in by_input {
            let (name, table): (String, &TableSpec) = (format!("{CURSORS}{input}"), &snapshot.table(input)?.spec);
            let watch = Watch::new(table, rules, states.remove(&name).unwrap_or_default(), &mut desk.book);
            desk.watches.insert(name, watch);
        }
        Ok(())
    }

    /// The cursors that it reads, each with its table.
    pub fn cursors(&self) -> Vec<(String, String)> {
        let desk = self.desk.lock();
        let watches = desk.watches.iter().map(|(name, watch)| (name.clone(), watch.rules[0].input.clone()));
        watches.chain(desk.incidents.iter().map(|(name, it)| (name.clone(), it.view.name.clone()))).collect()
    }

    /// Follows the rows and the clock, on a thread of its own.
    pub fn keep_watching(self: &Arc<Self>, upkeep: &mut Upkeep) -> Result<()> {
        let (alerts, mut save_at) = (self.clone(), Instant::now() + SAVE_EVERY);
        Ok(upkeep.repeat("rules", move |_| {
            alerts.speed.cursors.wait(|name| name.starts_with(CURSORS), TICK);
            alerts.step()?;
            let began = Instant::now();
            if began >= save_at {
                alerts.save()?;
                save_at = began + SAVE_EVERY.max(20 * began.elapsed());
            }
            Ok::<_, crate::Error>(Duration::ZERO)
        })?)
    }

    /// Takes the last rows before a stop. What is left is taken after the next start.
    pub fn finish(&self) -> Result<()> {
        let began = Instant::now();
        self.speed.step()?;
        while began.elapsed() < SAVE_EVERY && self.speed.cursors.wait(|name| name.starts_with(CURSORS), Duration::ZERO)
        {
            self.step()?;
        }
        self.save()
    }

    fn step(&self) -> Result<()> {
        let mut guard = self.desk.lock();
        let (Desk { book, watches, incidents, changed, .. }, cursors) = (&mut *guard, &self.speed.cursors);
        // While the log takes nothing, no further rows are looked at.
        self.write_news(book)?;
        for (name, watch) in watches {
            if let Some(due) = cursors.take(name, PIECE_ROWS)? {
                let stored = if due.is_revision { Arrival::Revised } else { Arrival::Stored };
                let arrival = if due.times.is_some() { stored } else { Arrival::Fresh };
                *changed = true;
                watch.take(&due.rows, arrival, book.now, book).inspect_err(|_| cursors.put_back(name))?;
            }
            // Rows that are waiting to be read are no silence.
            if !self.speed.cursors.is_behind(name) {
                watch.look_for_silence(book.now, book);
            }
            *changed |= watch.expire_live_timers(|| self.speed.get_undelivered(name), book);
        }
        for (name, own) in incidents {
            if let Some(due) = cursors.take(name, PIECE_ROWS)? {
                let news = due.times.filter(|_| !due.is_revision).map_or(ALWAYS.end, |times| times.start);
                *changed = true;
                own.follow(&self.speed.store().snapshot(), news, book).inspect_err(|_| cursors.put_back(name))?;
            }
        }
        *changed |= book.end_shelves() || !book.news.is_empty();
        self.write_news(book)?;
        // An operator must get a turn however busy the rules are.
        MutexGuard::unlock_fair(guard);
        Ok(())
    }

    /// Returns once the book's news is durable, and sets its clock.
    fn write_news(&self, book: &mut Book) -> Result<()> {
        let (store, name) = (self.speed.store(), ALERT_LOG.into());
        if !book.news.is_empty() {
            let rows = to_batch(&alert_log_spec().schema, &book.news)?;
            let written = async { store.submit(&Origin::Source(ALERT_LOG.into()), (&name, &rows)).await?.await };
            futures::executor::block_on(written)?;
            book.news = Vec::new();
        }
        book.now = store.clock().now();
        Ok(())
    }

    /// Makes the rules' timers durable, if they have changed, and confirms the rows behind them.
    pub fn save(&self) -> Result<()> {
        self.save_desk(&mut self.desk.lock())
    }

    fn save_desk(&self, desk: &mut Desk) -> Result<()> {
        if desk.changed {
            self.write_news(&mut desk.book)?;
            let watches = desk.watches.iter().map(|(name, watch)| (name.clone(), &watch.state)).collect();
            let state = serde_json::to_vec(&Saved { format: FORMAT_VERSION, book: &desk.book, watches })?;
            self.speed.store().set_state(STATE, &state)?;
            desk.watches.keys().chain(desk.incidents.keys()).for_each(|name| self.speed.cursors.confirm(name));
            desk.changed = false;
        }
        Ok(())
    }

    /// The alerts that are active, as rows of their table. This blocks.
    pub fn active(&self) -> Result<RecordBatch> {
        Ok(to_batch(&alert_log_spec().schema, &Vec::from_iter(self.desk.lock().book.active()))?)
    }

    /// A row for each rule. This blocks.
    pub fn rules(&self) -> Vec<Value> {
        let desk = self.desk.lock();
        let rules = desk.watches.values().flat_map(|watch| watch.rules.iter().map(move |rule| (watch, rule)));
        let row = |(watch, rule): (&Watch, &Arc<Rule>)| {
            let (active, failed) = (desk.book.active_of(&rule.name).count(), watch.faults(&rule.name));
            json!({"name": rule.name, "input": rule.input, "severity": rule.severity, "active": active, "failed_rows": failed})
        };
        rules.map(row).collect()
    }
}
