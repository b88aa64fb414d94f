//! What an operator can do to alerts.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter_record_batch;
use serde::{Deserialize, Serialize};
use weir_store::time::{ALWAYS, DAY, Span};

use super::book::{Choice, Shelf};
use super::notes::Note;
use super::{Alert, Alerts, Desk, table};
use crate::{Error, Result};

const LONGEST_SHELF: i64 = 366 * DAY;
const LONGEST_NOTE: usize = 2000;
/// An alert whose `notes` are longer takes no further note from an operator. Each of its events repeats them.
const MAX_NOTES_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Acknowledge,
    Shelve,
    Unshelve,
    Clear,
}

/// The alerts that have all that is given.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    alert: Option<String>,
    rule: Option<String>,
    key: Option<String>,
    group: Option<String>,
    r#for: Option<Span>,
    note: Option<String>,
    /// The ids that are listed in addition to `alert`. An empty list matches no alert.
    #[serde(skip)]
    pub alerts: Option<BTreeSet<String>>,
}

impl Selection {
    fn has_ids(&self) -> bool {
        self.alert.is_some() || self.alerts.is_some()
    }

    fn iter_ids(&self) -> impl Iterator<Item = &String> {
        self.alert.iter().chain(self.alerts.iter().flatten())
    }

    fn matches_id(&self, id: &str) -> bool {
        !self.has_ids() || self.alert.as_deref() == Some(id) || self.alerts.as_ref().is_some_and(|ids| ids.contains(id))
    }

    fn check(&self, action: Action) -> Result<()> {
        Err(Error::Invalid(match self.r#for {
            _ if !self.has_ids() && [&self.rule, &self.key, &self.group].iter().all(|it| it.is_none()) => {
                "name an `alert`, or a `rule`, `key` or `group`".into()
            }
            _ if self.note.as_ref().is_some_and(|note| note.len() > LONGEST_NOTE) => {
                format!("a `note` has at most {LONGEST_NOTE} bytes")
            }
            Some(Span(1..=LONGEST_SHELF)) if action == Action::Shelve => return Ok(()),
            None if action != Action::Shelve => return Ok(()),
            _ => "shelving, and nothing else, takes `for`: a length of time such as 2h, up to a year".into(),
        }))
    }

    fn choice(&self) -> Choice {
        Choice { rule: self.rule.clone(), key: self.key.clone(), group_name: self.group.clone() }
    }
}

impl Alerts {
    /// The latest row of each alert that has an event at or after `since`, and an id that `selection` matches.
    fn load_alerts(&self, selection: &Selection, since: i64) -> Result<Vec<Alert>> {
        let rows = table::latest(&self.speed.store().snapshot(), since)?;
        let mask = BooleanArray::from_unary(rows["alert"].as_string::<i32>(), |id| selection.matches_id(id));
        crate::json::structs(&filter_record_batch(&rows, &mask)?)
    }

    /// Applies `action` on behalf of the token named `operator`. Returns how many alerts changed their state, once
    /// that is durable, or `None` if there is no such alert or rule. This blocks.
    pub fn act(&self, action: Action, selection: &Selection, operator: Option<String>) -> Result<Option<usize>> {
        selection.check(action)?;
        let choice = selection.choice();
        let (history_start, scanned_until) = {
            let book = &mut self.desk.lock().book;
            self.write_news(book)?;
            let active_count = book.active().filter(|alert| selection.matches_id(&alert.alert)).count();
            let history_start = if selection.has_ids() {
                (active_count < selection.iter_ids().count()).then_some(ALWAYS.start)
            } else {
                (action == Action::Acknowledge).then_some(book.now - DAY)
            };
            (history_start, book.written)
        };
        // The long scan runs without the lock. The events written meanwhile are read under it, so none is overwritten.
        let mut rows = history_start.map_or(Ok(Vec::new()), |since| self.load_alerts(selection, since))?;
        let desk = &mut *self.desk.lock();
        self.write_news(&mut desk.book)?;
        if selection.has_ids() || history_start.is_some() {
            rows.extend(self.load_alerts(selection, scanned_until + 1)?);
        }
        let is_selected = |alert: &Alert| choice.covers(alert.names()) && selection.matches_id(&alert.alert);
        rows.retain(|alert| alert.end_time.is_some() && is_selected(alert));
        rows.extend(desk.book.active().filter(|alert| is_selected(alert)).cloned());
        let by_id = BTreeMap::from_iter(rows.into_iter().map(|alert| (alert.alert.clone(), alert)));
        let mut alerts = Vec::from_iter(by_id.into_values());

        let is_rule =
            |name: &String| desk.owners.contains_key(name) || desk.book.shelves.iter().any(|it| it.choice == choice);
        if alerts.is_empty() && (selection.has_ids() || !selection.rule.iter().all(is_rule)) {
            return Ok(None);
        }
        if !selection.has_ids() {
            alerts.retain(|alert| match action {
                Action::Acknowledge => alert.end_time.is_none() || alert.acknowledged_time.is_none(),
                Action::Unshelve => alert.shelved_until.is_some(),
                Action::Shelve | Action::Clear => true,
            });
        }
        let changed_count = desk.apply_action(action, selection, alerts, operator)?;
        desk.changed = true;
        self.save_desk(desk).map(|()| Some(changed_count))
    }

    /// A row for each retained note of a shelf, oldest first. This blocks.
    pub fn list_shelf_notes(&self) -> Vec<serde_json::Value> {
        self.desk.lock().book.shelf_notes.iter().map(|note| serde_json::json!(note)).collect()
    }

    /// A row for each shelf. This blocks.
    pub fn shelves(&self) -> Vec<serde_json::Value> {
        let row = |shelf: &Shelf| {
            let mut row = serde_json::json!(shelf);
            row["exceptions"] = (!shelf.except.is_empty()).then(|| row["except"].to_string()).into();
            row
        };
        self.desk.lock().book.shelves.iter().map(row).collect()
    }
}

impl Desk {
    /// Applies `action` to `alerts`, and returns how many alerts changed their state. An error changes nothing.
    fn apply_action(
        &mut self,
        action: Action,
        selection: &Selection,
        alerts: Vec<Alert>,
        operator: Option<String>,
    ) -> Result<usize> {
        let book = &mut self.book;
        let text = selection.note.clone().filter(|text| !text.is_empty());
        let note =
            text.map(|text| Note { time: book.now, action, operator: operator.clone(), text, is_generated: false });
        let is_full = |alert: &&Alert| alert.notes.as_ref().is_some_and(|notes| notes.len() > MAX_NOTES_BYTES);
        if let Some(Alert { alert: id, .. }) = alerts.iter().find(is_full).filter(|_| note.is_some()) {
            return Err(Error::Invalid(format!(
                "the notes of alert {id} exceed the limit of {MAX_NOTES_BYTES} bytes; repeat the action without `note`"
            )));
        }
        // An id stands for its rule and key, because a chattering rule raises alerts with new ids.
        let to_choice =
            |alert: &Alert| Choice { rule: Some(alert.rule.clone()), key: alert.key.clone(), group_name: None };
        let choices: BTreeSet<Choice> =
            if selection.has_ids() { alerts.iter().map(to_choice).collect() } else { [selection.choice()].into() };
        match action {
            Action::Acknowledge => {
                for alert in alerts.iter().filter(|alert| alert.acknowledged_time.is_none()) {
                    book.record("acknowledged", Alert { acknowledged_time: Some(book.now), ..alert.clone() });
                }
            }
            Action::Shelve => {
                let shelved_until = book.now + selection.r#for.map_or(0, |span| span.0);
                book.set_shelves(choices, shelved_until, note.as_ref().map(|note| note.text.as_str()))?;
            }
            // Naming a shelf exactly ends that one alone.
            Action::Unshelve if !selection.has_ids() && book.shelves.iter().any(|it| choices.contains(&it.choice)) => {
                book.shelves.retain(|shelf| !choices.contains(&shelf.choice))
            }
            Action::Unshelve => choices.iter().for_each(|choice| book.exclude_from_shelves(choice)),
            Action::Clear => {
                for Alert { rule, key, .. } in alerts.iter().filter(|alert| alert.end_time.is_none()).cloned() {
                    book.clear(&rule, key.as_deref(), book.now, None);
                    self.watches.values_mut().for_each(|watch| watch.forget(&rule, key.as_deref(), book.now));
                    book.dismissed
                        .extend(self.incidents.values().any(|it| it.view.name == rule).then_some((rule, key)));
                }
            }
        }
        if matches!(action, Action::Shelve | Action::Unshelve) {
            book.follow_shelves();
            // The alerts that ids name get the note themselves. Any other shelf may cover no alert.
            if let Some(note) = note.clone().filter(|_| !selection.has_ids()) {
                book.append_shelf_note(selection.choice(), note);
            }
        }
        let changed_count = book.news.len();
        match note {
            Some(note) => book.annotate_alerts(alerts, &note),
            None if action == Action::Clear => {
                book.annotate_alerts(Vec::new(), &Note::from_clear_reason(book.now, operator, "cleared by hand"))
            }
            None => {}
        }
        Ok(changed_count)
    }
}
