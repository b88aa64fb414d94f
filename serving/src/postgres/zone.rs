//! The time zone of a session, through `SET`, `SET LOCAL` and transactions.

use std::collections::{BTreeMap, VecDeque};

use weir_sql::{Zone, ZoneChange};

use crate::error::Result;

const MAX_SAVEPOINTS: usize = 256;

pub(super) struct SessionZone {
    /// From the startup message, or else the configured zone.
    initial: Zone,
    session: Zone,
    /// From `SET LOCAL`.
    local: Option<Zone>,
    /// The value that a rollback restores.
    committed: Zone,
    /// The name, `session` and `local` of the latest savepoints, oldest first.
    savepoints: VecDeque<(String, Zone, Option<Zone>)>,
}

impl SessionZone {
    /// `parameters` are those of the startup message. A client sets `TimeZone`, or `-c timezone=…` in `options`.
    pub(super) fn new(configured: Zone, parameters: &BTreeMap<String, String>) -> Result<Self> {
        let options = parameters.get("options").into_iter().flat_map(|options| options.split_whitespace());
        let options =
            options.filter_map(|option| option.trim_start_matches("-c").trim_start_matches("--").split_once('='));
        let mut settings = options.chain(parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let requested = settings.rfind(|(name, _)| name.eq_ignore_ascii_case("timezone"));
        let initial = requested.map_or(Ok(configured), |(_, value)| Zone::parse_setting(value))?;
        Ok(Self { initial, session: initial, local: None, committed: initial, savepoints: VecDeque::new() })
    }

    pub(super) fn get_current(&self) -> Zone {
        self.local.unwrap_or(self.session)
    }

    pub(super) fn apply(&mut self, ZoneChange { zone, is_local }: ZoneChange) {
        let zone = zone.unwrap_or(self.initial);
        (self.session, self.local) = if is_local { (self.session, Some(zone)) } else { (zone, None) };
    }

    pub(super) fn add_savepoint(&mut self, name: String) {
        if self.savepoints.len() == MAX_SAVEPOINTS {
            self.savepoints.pop_front();
        }
        self.savepoints.push_back((name, self.session, self.local));
    }

    pub(super) fn roll_back_to(&mut self, name: &str) {
        if let Some((_, session, local)) = self.savepoints.iter().rfind(|(own_name, ..)| own_name == name) {
            (self.session, self.local) = (*session, *local);
        }
    }

    /// Ends an explicit transaction, or the implicit one of the statements since the last `ReadyForQuery`.
    pub(super) fn end_transaction(&mut self, is_committed: bool) {
        let zone = if is_committed { self.session } else { self.committed };
        (self.session, self.committed, self.local) = (zone, zone, None);
        self.savepoints.clear();
    }
}
