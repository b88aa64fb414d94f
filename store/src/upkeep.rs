//! The store's background work: flushing, compacting, offloading, expiring and deleting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::At;
use crate::{DataFile, Place, Result, Store, TableKind};

/// Streams are flushed as soon as they hold this much in memory.
const FLUSH_BYTES: usize = 32 << 20;
const TICK: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// How often compaction looks for work.
const LOOK: Duration = Duration::from_secs(2);

/// Starts a thread that Weir cannot do without. If it panics the process ends, and the next start
/// recovers from the log.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let guarded =
        || std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
    std::thread::Builder::new().name(name.into()).spawn(guarded).at(name.as_ref())
}

/// Threads that stop, and are waited for, when this is dropped.
#[derive(Default)]
pub struct Upkeep {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Upkeep {
    /// Calls `step` over and over on a thread, each time after the pause that it last returned.
    /// An error is logged once, however often it repeats, and the step is tried again.
    pub fn repeat<E: std::fmt::Display>(
        &mut self,
        name: &'static str,
        mut step: impl FnMut(&AtomicBool) -> Result<Duration, E> + Send + 'static,
    ) -> Result<()> {
        let (stop, mut logged) = (self.stop.clone(), String::new());
        let thread = spawn(name, move || {
            while !stop.load(Ordering::Relaxed) {
                let outcome = step(&stop);
                let problem = outcome.as_ref().err().map_or_default(E::to_string);
                if problem != logged && !problem.is_empty() {
                    tracing::warn!("{name}: {problem}; trying again");
                }
                logged = problem;
                std::thread::park_timeout(outcome.unwrap_or(RETRY));
            }
        });
        self.threads.push(thread?);
        Ok(())
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Store {
    /// Flushes when enough rows, or old enough ones, are in memory.
    pub fn keep_flushing(&self, upkeep: &mut Upkeep) -> Result<()> {
        let (store, mut empty_at) = (self.clone(), Instant::now());
        upkeep.repeat("flush", move |_| {
            let mut state = store.shared.state.lock();
            let bytes = state.snapshot.memory(TableKind::Stream);
            let overdue = empty_at.elapsed() >= store.settings().flush_every.duration() || state.flush_error.is_some();
            if bytes == 0 && state.flush_error.is_none() {
                empty_at = Instant::now();
            } else if bytes >= FLUSH_BYTES || overdue {
                drop(state);
                empty_at = Instant::now();
                return store.flush().map(|()| Duration::ZERO);
            }
            store.shared.changed.wait_for(&mut state, Duration::from_millis(20));
            Ok(Duration::ZERO)
        })
    }

    /// Compacts, offloads and deletes files.
    pub fn keep_tidy(&self, upkeep: &mut Upkeep) -> Result<()> {
        let store = self.clone();
        upkeep.repeat("compaction", move |_| {
            let began = Instant::now();
            let merged = store.compact(None)?;
            // Under load, compaction takes at most a quarter of one core.
            let rest = if store.is_busy() { 3 * began.elapsed() } else { Duration::ZERO };
            Ok::<_, crate::Error>(if merged { rest } else { LOOK })
        })?;
        let store = self.clone();
        upkeep.repeat("archive", move |_| {
            let swept = store.sweep();
            swept.and(store.offload()).map(|moved| if moved { Duration::ZERO } else { TICK })
        })
    }

    /// Moves one file to the object store, if there is one, and says whether it did.
    pub fn offload(&self) -> Result<bool> {
        let (archive, snapshot) = (&self.shared.archive, self.snapshot());
        let mut files = snapshot.tables().filter(|_| archive.has_remote()).flat_map(|table| table.files.iter());
        let Some(local) = files.find(|file| file.place == Place::Local) else { return Ok(false) };
        // Each try has its own name, so that deleting a failed one cannot hit a later one.
        let stem = local.path.rsplit_once('-').map_or("", |(stem, _)| stem);
        let path = format!("{stem}-{:016x}.parquet", rand::random::<u64>());
        let remote = self.shared.announce(vec![DataFile { path, place: Place::Remote, ..DataFile::clone(local) }])?;
        archive.upload(local, &remote[0].path)?;
        self.exchange(std::slice::from_ref(local), &remote)?;
        Ok(true)
    }
}
