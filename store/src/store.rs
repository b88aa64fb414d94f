//! The store's shared state, and what readers and the views see of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use parking_lot::{Condvar, Mutex};

use crate::archive::Archive;
use crate::catalog::{Catalog, Edit};
use crate::error::At;
use crate::intake::Intake;
use crate::log::Log;
use crate::time::Clock;
use crate::{Bytes, DataFile, Error, Place, Result, Settings, Snapshot};

/// The source that replayed rows come from.
pub const REPLAY: &str = "replay";

/// The name of an edge, as a source, starts with this. It reports its own watermark.
pub const EDGE: &str = "edge:";

/// Where rows came from, which decides how they move the watermark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A live source, by name.
    Source(Arc<str>),
    Import,
}

/// Rows that were committed to a stream.
#[derive(Clone, Debug)]
pub struct Change {
    pub table: Arc<str>,
    pub origin: Origin,
    pub batch: RecordBatch,
}

/// A handle on an open data folder. The folder closes when the last handle goes.
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    pub(crate) intake: Arc<Intake>,
}

/// Locks are taken in the order of the fields.
pub(crate) struct Shared {
    /// Held while views' rows move between memory and files.
    pub rewriting: Mutex<()>,
    pub flushing: Mutex<()>,
    pub log: Mutex<Log>,
    pub catalog: Mutex<Catalog>,
    pub state: Mutex<State>,
    /// Signalled when rows are committed, and when room is made for more.
    pub changed: Condvar,
    pub failed_commits: std::sync::atomic::AtomicU64,
    /// The log is trimmed no further than this commit.
    pub released: std::sync::atomic::AtomicU64,
    pub archive: Arc<Archive>,
    pub folder: PathBuf,
    pub settings: Settings,
    pub clock: Clock,
    pub _lock: std::fs::File,
}

pub(crate) struct State {
    pub snapshot: Arc<Snapshot>,
    /// Commits that the views have not taken yet. `None` until they first ask.
    pub feed: Option<Vec<Change>>,
    pub feed_bytes: usize,
    /// Files of views that the catalog still lists, though their rows have moved to memory.
    pub thawed: Vec<Arc<DataFile>>,
    /// Views' checkpoints that the catalog does not have yet, by view and day.
    pub checkpoints: BTreeMap<(String, i64), Arc<[u8]>>,
    /// Files to delete, each once no snapshot holds it.
    pub garbage: Vec<(String, Place, std::sync::Weak<DataFile>)>,
    /// Set for good when the log can no longer be trusted.
    pub failure: Option<Error>,
    /// Why the last flush failed, until one succeeds.
    pub flush_error: Option<Error>,
    pub stopping: bool,
}

impl State {
    pub(crate) fn edit(&mut self) -> &mut Snapshot {
        Arc::make_mut(&mut self.snapshot)
    }
}

impl Shared {
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.state.lock().snapshot.clone()
    }

    /// Refuses when the disk is nearly full. The reserve is left to flushes and the catalog.
    pub(crate) fn check_space(&self) -> Result<()> {
        let (free, total) = self.archive.disk.space(&self.folder).at(&self.folder)?;
        let reserve = self.settings.min_free.unwrap_or(Bytes((total / 20).min(512 << 20)));
        if free < reserve.0 {
            let free = Bytes(free);
            return Err(Error::Unavailable(format!(
                "the disk is nearly full: {free} free, under `storage.min_free` of {reserve}"
            )));
        }
        Ok(())
    }
}

impl Store {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.shared.snapshot()
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    pub fn folder(&self) -> &Path {
        &self.shared.folder
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// The commits since the last call, and the snapshot that ends with them. From the first call
    /// on, writers wait for a caller that falls behind.
    pub fn changes(&self) -> (Vec<Change>, Arc<Snapshot>) {
        let mut state = self.shared.state.lock();
        let changes = state.feed.replace(Vec::new()).unwrap_or_default();
        if std::mem::take(&mut state.feed_bytes) > 0 {
            self.shared.changed.notify_all();
        }
        (changes, state.snapshot.clone())
    }

    /// Returns when [`Self::changes`] may have something, or after `timeout`.
    pub fn wait_for_changes(&self, timeout: Duration) {
        let mut state = self.shared.state.lock();
        if state.feed.as_ref().is_none_or(Vec::is_empty) {
            self.shared.changed.wait_for(&mut state, timeout);
        }
    }

    /// Why a write would be refused now, if it would.
    pub fn health(&self) -> Result<()> {
        let state = self.shared.state.lock();
        state.failure.clone().or_else(|| state.flush_error.clone()).map_or(Ok(()), Err)?;
        drop(state);
        self.shared.check_space()
    }

    /// The error after which nothing is acknowledged until the folder is opened again.
    pub fn failure(&self) -> Option<Error> {
        self.shared.state.lock().failure.clone()
    }

    /// A small text that another part of Weir keeps in the catalog.
    pub fn note(&self, name: &str) -> Result<Option<String>> {
        self.shared.catalog.lock().note(name)
    }

    pub fn set_note(&self, name: &str, value: &str) -> Result<()> {
        self.shared.catalog.lock().commit([Edit::Note(name, value)])
    }

    /// As [`Self::set_note`], for a state in bytes. [`Self::checkpoint`] reads it.
    pub fn set_state(&self, name: &str, state: &[u8]) -> Result<()> {
        self.shared.catalog.lock().commit([Edit::Checkpoint(name, 0, state)])
    }
}
