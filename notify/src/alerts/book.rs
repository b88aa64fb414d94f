//! The alerts that are active, the shelves, and the news that the log does not have yet.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::Alert;
use super::notes::{Note, ShelfNote};
use crate::{Error, Result};

const MAX_ACTIVE: usize = 200_000;
const MAX_SHELVES: usize = 1000;
const MAX_SHELF_NOTES: usize = 1000;
/// The key of the alert that stands for those of a rule that are past the limit.
const OTHERS: &str = "(too many alerts)";

/// A rule and a key.
type Subject = (String, Option<String>);

/// It is saved only while it has no news. The fields that are not skipped are a stored format.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Book {
    #[serde(with = "as_list")]
    active: BTreeMap<Subject, Alert>,
    pub shelves: Vec<Shelf>,
    /// The latest [`MAX_SHELF_NOTES`], oldest first. They outlive their shelves.
    #[serde(default)]
    pub shelf_notes: VecDeque<ShelfNote>,
    /// The rules and keys of incidents that were cleared by hand while they went on.
    pub dismissed: BTreeSet<Subject>,
    /// The time of its last event.
    pub written: i64,
    #[serde(skip)]
    pub news: Vec<Alert>,
    #[serde(skip)]
    pub now: i64,
}

/// The alerts that have all that it names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub rule: Option<String>,
    pub key: Option<String>,
    pub group_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Shelf {
    #[serde(flatten)]
    pub choice: Choice,
    /// What has been unshelved of it.
    pub except: Vec<Choice>,
    pub shelved_until: i64,
    pub note: Option<String>,
}

impl Choice {
    pub(crate) fn names(&self) -> [Option<&String>; 3] {
        [self.rule.as_ref(), self.key.as_ref(), self.group_name.as_ref()]
    }

    /// Whether a rule, key and group have all that it names.
    pub(crate) fn covers(&self, names: [Option<&String>; 3]) -> bool {
        self.names().into_iter().zip(names).all(|(own, other)| own.is_none() || own == other)
    }

    /// Whether an alert could be among both.
    pub(crate) fn meets(&self, other: &Self) -> bool {
        self.names().into_iter().zip(other.names()).all(|(own, other)| own.is_none() || other.is_none() || own == other)
    }
}

/// JSON has only text for keys.
mod as_list {
    use super::*;

    pub(super) fn serialize<S: serde::Serializer>(all: &BTreeMap<Subject, Alert>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all.values())
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<BTreeMap<Subject, Alert>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|alert| (subject(&alert), alert)).collect())
    }
}

fn subject(alert: &Alert) -> Subject {
    (alert.rule.clone(), alert.key.clone())
}

impl Book {
    pub(crate) fn active(&self) -> impl Iterator<Item = &Alert> {
        self.active.values()
    }

    pub(crate) fn active_of<'a>(&'a self, rule: &'a str) -> impl Iterator<Item = &'a Alert> {
        self.active.range((rule.into(), None)..).map(|(_, alert)| alert).take_while(move |alert| alert.rule == rule)
    }

    /// Takes in a row of the log. Every change goes through here, so reading the log again gives the same alerts.
    pub(crate) fn apply(&mut self, row: &Alert) {
        let own = subject(row);
        if row.end_time.is_none() {
            self.active.insert(own, row.clone());
        } else if self.active.get(&own).is_some_and(|known| known.alert == row.alert) {
            self.active.remove(&own);
        }
        self.written = self.written.max(row.time);
    }

    pub(crate) fn record(&mut self, event: &str, alert: Alert) {
        let state = if alert.end_time.is_some() { "cleared" } else { "active" }.into();
        let row = Alert { time: self.now.max(self.written + 1), event: event.into(), state, ..alert };
        self.apply(&row);
        self.news.push(row);
    }

    fn shelf_of(&self, alert: &Alert) -> Option<&Shelf> {
        let has = |choice: &Choice| choice.covers(alert.names());
        self.shelves
            .iter()
            .filter(|shelf| has(&shelf.choice) && !shelf.except.iter().any(has))
            .max_by_key(|shelf| shelf.shelved_until)
    }

    fn under_shelves(&self, alert: Alert) -> Alert {
        let shelved_until = self.shelf_of(&alert).map(|shelf| shelf.shelved_until);
        Alert { shelved_until, muted: shelved_until.is_some(), ..alert }
    }

    /// A rule and key have one active alert at a time.
    pub(crate) fn raise(&mut self, mut alert: Alert) {
        if self.active.len() >= MAX_ACTIVE {
            let message = format!("more than {MAX_ACTIVE} alerts are active, so further ones are not raised");
            alert = Alert { key: Some(OTHERS.into()), message, ..alert };
        }
        if !self.active.contains_key(&subject(&alert)) {
            self.record("raised", self.under_shelves(alert));
        }
    }

    /// Raises and clears one that has an end.
    pub(crate) fn pass(&mut self, alert: Alert) {
        ["raised", "cleared"].into_iter().for_each(|event| self.record(event, self.under_shelves(alert.clone())));
    }

    /// Ends the active alert of `rule` and `key`, if there is one. `reason` is appended to its notes.
    pub(crate) fn clear(&mut self, rule: &str, key: Option<&str>, end: i64, reason: Option<&str>) {
        if let Some(mut alert) = self.active.get(&(rule.into(), key.map(Into::into))).cloned() {
            if let Some(reason) = reason {
                alert.append_note(&Note::from_clear_reason(self.now, None, reason));
            }
            self.record("cleared", Alert { end_time: Some(end.max(alert.start_time)), ..alert });
        }
    }

    /// Appends `note` to each event in `self.news`, which must all come from the note's action. Each of `alerts`
    /// that has no such event gets the note in a `noted` event.
    pub(crate) fn annotate_alerts(&mut self, mut alerts: Vec<Alert>, note: &Note) {
        let mut events = std::mem::take(&mut self.news);
        for event in &mut events {
            event.append_note(note);
            self.apply(event);
        }
        let changed_ids = BTreeSet::from_iter(events.iter().map(|event| &event.alert));
        alerts.retain(|alert| !changed_ids.contains(&alert.alert));
        self.news = events;
        for mut alert in alerts {
            alert.append_note(note);
            self.record("noted", alert);
        }
    }

    pub(crate) fn append_shelf_note(&mut self, choice: Choice, note: Note) {
        if self.shelf_notes.len() >= MAX_SHELF_NOTES {
            self.shelf_notes.pop_front();
        }
        self.shelf_notes.push_back(ShelfNote { choice, note });
    }

    /// Sets or replaces the shelf of each of `choices`. Without `note`, a replaced shelf keeps its note.
    pub(crate) fn set_shelves(
        &mut self,
        choices: BTreeSet<Choice>,
        shelved_until: i64,
        note: Option<&str>,
    ) -> Result<()> {
        let shelf_count = choices.len() + self.shelves.iter().filter(|shelf| !choices.contains(&shelf.choice)).count();
        if shelf_count > MAX_SHELVES {
            return Err(Error::Invalid(format!(
                "{shelf_count} shelves would exceed the limit of {MAX_SHELVES}; shelve a whole rule or group instead"
            )));
        }
        for choice in choices {
            let replaced = self.shelves.extract_if(.., |shelf| shelf.choice == choice).next();
            let note = note.map(Into::into).or(replaced.and_then(|shelf| shelf.note));
            self.shelves.push(Shelf { choice, except: Vec::new(), shelved_until, note });
        }
        Ok(())
    }

    /// Ends the shelves within `choice`, and adds it as an exception to the others that overlap it.
    pub(crate) fn exclude_from_shelves(&mut self, choice: &Choice) {
        self.shelves.retain(|shelf| !choice.covers(shelf.choice.names()));
        for shelf in &mut self.shelves {
            if shelf.choice.meets(choice) && !shelf.except.contains(choice) {
                shelf.except.push(choice.clone());
            }
        }
    }

    /// Brings the active alerts in line with the shelves. One that is no longer shelved is heard of again.
    pub(crate) fn follow_shelves(&mut self) {
        let changed = self.active.values().filter_map(|alert| {
            let shelf = self.shelf_of(alert);
            let shelved_until = Some(shelf.map(|shelf| shelf.shelved_until)).filter(|&it| it != alert.shelved_until)?;
            Some(Alert { shelved_until, muted: alert.muted && shelf.is_some(), ..alert.clone() })
        });
        for alert in Vec::from_iter(changed) {
            self.record(if alert.shelved_until.is_some() { "shelved" } else { "unshelved" }, alert);
        }
    }

    /// Ends the shelves whose time is up, and says whether there were any.
    pub(crate) fn end_shelves(&mut self) -> bool {
        let has_ended = self.shelves.extract_if(.., |shelf| shelf.shelved_until <= self.now).count() > 0;
        if has_ended {
            self.follow_shelves();
        }
        has_ended
    }
}
