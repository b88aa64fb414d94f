//! The keys that a rule listens for, and when each was last heard.

use arrow::array::RecordBatch;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::Rule;
use super::batch::{MAX_KEYS, hash};
use crate::Result;
use crate::alerts::Book;

/// The fields that are not skipped are a stored format. Time while Weir was stopped is no silence.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Silence {
    keys: HashMap<u64, Heard>,
    /// No key's time is up before this.
    #[serde(skip)]
    next_due: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Heard {
    key: Option<String>,
    group: Option<String>,
    /// It is known only from the rule's `expect`.
    is_unheard: bool,
    #[serde(skip)]
    time: Option<i64>,
    #[serde(skip)]
    is_active: bool,
}

impl Heard {
    fn raise_by(&mut self, now: i64, rule: &Rule, after: i64, book: &mut Book) -> Option<i64> {
        let due = *self.time.get_or_insert(now) + after;
        if !self.is_active && due < now {
            book.raise(rule.build_alert(self.key.as_deref(), self.group.as_deref(), due));
            self.is_active = true;
        }
        (!self.is_active).then_some(due)
    }
}

impl Silence {
    fn listen_for(&mut self, key: Option<&str>, is_unheard: bool) -> &mut Heard {
        self.next_due = None;
        let new = || Heard { key: key.map(Into::into), group: None, is_unheard, time: None, is_active: false };
        self.keys.entry(hash(key)).or_insert_with(new)
    }

    /// Listens for these keys, and returns those that it no longer expects and has never heard.
    pub(super) fn expect(&mut self, keys: &[String]) -> Vec<Option<String>> {
        let expected = hashbrown::HashSet::<u64>::from_iter(keys.iter().map(|key| hash(Some(key))));
        let gone = self.keys.extract_if(|key, heard| heard.is_unheard && !expected.contains(key));
        let gone = gone.map(|(_, heard)| heard.key).collect();
        keys.iter().for_each(|key| _ = self.listen_for(Some(key), true));
        gone
    }

    /// These keys have an active alert. Until a row comes, the silence of the whole table stands for that of its keys.
    pub(super) fn set_active<'a>(&mut self, keys: impl Iterator<Item = Option<&'a str>>) {
        keys.for_each(|key| self.listen_for(key, false).is_active = true);
        if self.keys.is_empty() {
            self.listen_for(None, false);
        }
    }

    pub(super) fn forget(&mut self, key: Option<&str>) {
        self.keys.remove(&hash(key));
    }

    pub(super) fn hear_any(&mut self, rule: &Rule, now: i64, book: &mut Book) {
        if self.keys.remove(&hash(None)).is_some() {
            book.clear(&rule.name, None, now, None);
        }
    }

    /// `row` is needed only the first time.
    pub(super) fn hear(
        &mut self,
        rule: &Rule,
        (hash, key): (u64, Option<&str>),
        now: i64,
        row: impl FnOnce() -> RecordBatch,
        book: &mut Book,
    ) -> Result<()> {
        let has_room = self.keys.len() < MAX_KEYS;
        match self.keys.get_mut(&hash) {
            Some(heard) => {
                if std::mem::take(&mut heard.is_active) {
                    book.clear(&rule.name, key, now, None);
                }
                if std::mem::take(&mut heard.is_unheard) {
                    heard.group = rule.evaluate_group(&row())?;
                }
                heard.time = Some(now);
            }
            None if has_room => {
                let heard = Heard {
                    key: key.map(Into::into),
                    group: rule.evaluate_group(&row())?,
                    is_unheard: false,
                    time: Some(now),
                    is_active: false,
                };
                self.keys.insert(hash, heard);
            }
            None => {}
        }
        Ok(())
    }

    /// Raises the alerts of the keys whose time is up.
    pub(super) fn look(&mut self, rule: &Rule, after: i64, now: i64, book: &mut Book) {
        if self.next_due.is_none_or(|due| due < now) {
            let mut next = now + after;
            for heard in self.keys.values_mut() {
                next = heard.raise_by(now, rule, after, book).map_or(next, |due| due.min(next));
            }
            // With many keys, one is always about to be due. Each look reads them all.
            self.next_due = Some(next.max(now + (after / 100).min(100_000)));
        }
    }

    /// As [`Self::look`] for one key, just before it is heard.
    pub(super) fn look_at(&mut self, hash: u64, rule: &Rule, after: i64, now: i64, book: &mut Book) {
        if let Some(heard) = self.keys.get_mut(&hash) {
            heard.raise_by(now, rule, after, book);
        }
    }
}
