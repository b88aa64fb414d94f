//! The way from a decoder into the store, shared by all transports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_store::{Bookmark, Origin, Store};

use crate::{Decoded, Error, REJECTS, Result, Stream, Supervisor, rejects};

/// A source waits while this many of its bytes are not yet stored. Rows that are held for a retry
/// have left the store's own queue, so its bound does not cover them.
const IN_FLIGHT_BYTES: usize = 40 << 20;
const RETRY: Duration = Duration::from_millis(250);
/// How many different causes of rejects one answer lists.
const MAX_CAUSES: usize = 10;

/// What became of some records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub stored: u64,
    pub repeats: u64,
    pub filtered: u64,
    pub rejected: u64,
    /// The first causes of rejects, each with its count and a full example.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    /// How many good rows the look-up table has nothing for, and an example.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub cause: String,
    pub count: u64,
    pub example: String,
}

impl Counts {
    /// The records that did not become rows.
    pub fn unstored(decoded: &Decoded) -> Self {
        let mut counts = Self {
            rejected: decoded.rejects.len() as u64,
            filtered: decoded.filtered,
            unmatched: decoded.unmatched.clone(),
            ..Self::default()
        };
        decoded.rejects.iter().for_each(|reject| counts.note(&reject.cause, 1, &reject.reason));
        counts
    }

    pub fn add(&mut self, other: Self) {
        self.stored += other.stored;
        self.repeats += other.repeats;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
        if let Some((count, example)) = other.unmatched {
            self.unmatched.get_or_insert((0, example)).0 += count;
        }
        other.reasons.into_iter().for_each(|reason| self.note(&reason.cause, reason.count, &reason.example));
    }

    fn note(&mut self, cause: &str, count: u64, example: &str) {
        if let Some(known) = self.reasons.iter_mut().find(|known| known.cause == cause) {
            known.count += count;
        } else if self.reasons.len() < MAX_CAUSES {
            self.reasons.push(Reason { cause: cause.into(), count, example: example.into() });
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { stored, repeats, filtered, rejected, .. } = self;
        write!(f, "stored={stored} repeats={repeats} filtered={filtered} rejected={rejected}")
    }
}

/// All streams and their inlets.
pub struct Ingest {
    pub(crate) store: Store,
    pub supervisor: Arc<Supervisor>,
    streams: Mutex<Vec<Arc<Stream>>>,
    /// By stream and source.
    inlets: Mutex<BTreeMap<[Arc<str>; 2], Arc<Inlet>>>,
    /// The names of the sources that are suspended.
    suspended: watch::Sender<BTreeSet<String>>,
    stop: CancellationToken,
}

/// The name that imports go by among the sources.
const IMPORT: &str = "import";

impl Ingest {
    pub fn new(store: Store, streams: Vec<Arc<Stream>>) -> Result<Self> {
        let ingest = Self {
            supervisor: Supervisor::new(store.clone()),
            store,
            streams: Mutex::default(),
            inlets: Mutex::default(),
            suspended: watch::Sender::default(),
            stop: CancellationToken::new(),
        };
        ingest.set_streams(streams).map(|()| ingest)
    }

    /// Says why [`Self::set_streams`] would refuse, if it would.
    pub fn check_streams(&self, streams: &[Arc<Stream>]) -> Result<()> {
        streams.iter().try_for_each(|stream| stream.check_pseudonym(&self.store).map(drop))
    }

    /// Inlets keep the stream that they were made for, until they are [closed](Self::close).
    pub fn set_streams(&self, streams: Vec<Arc<Stream>>) -> Result<()> {
        for stream in &streams {
            if let Some((note, mark)) = stream.check_pseudonym(&self.store)? {
                self.store.set_note(&note, &mark)?;
            }
        }
        *self.streams.lock() = streams;
        Ok(())
    }

    pub fn streams(&self) -> Vec<Arc<Stream>> {
        self.streams.lock().clone()
    }

    /// The inlet of one source into one stream, if there is such a stream.
    pub fn inlet(&self, stream: &str, origin: Origin) -> Option<Arc<Inlet>> {
        let stream = self.streams.lock().iter().find(|known| &*known.name == stream)?.clone();
        let source = match &origin {
            Origin::Source(name) => name.clone(),
            Origin::Import => IMPORT.into(),
        };
        let mut inlets = self.inlets.lock();
        let inlet = inlets.entry([stream.name.clone(), source.clone()]).or_insert_with(|| {
            let (store, stop, tasks) = (self.store.clone(), self.stop.child_token(), TaskTracker::new());
            let room = Arc::new(Semaphore::new(IN_FLIGHT_BYTES));
            Arc::new(Inlet {
                stream,
                source,
                origin,
                store,
                stop,
                tasks,
                room,
                suspended: self.suspended.subscribe(),
                totals: Mutex::default(),
                problem: Mutex::default(),
            })
        });
        Some(inlet.clone())
    }

    /// These sources, and no others, keep their connections but take nothing from them.
    pub fn suspend(&self, sources: BTreeSet<String>) {
        self.suspended.send_replace(sources);
    }

    pub fn inlets(&self) -> Vec<Arc<Inlet>> {
        self.inlets.lock().values().cloned().collect()
    }

    /// Stops all sources, and waits until what they have received is stored.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.close(|_| true).await;
    }

    /// As [`Self::stop`], for some inlets.
    pub async fn close(&self, is_meant: impl Fn(&Inlet) -> bool) {
        let closing: Vec<_> = self.inlets.lock().extract_if(.., |_, inlet| is_meant(inlet)).collect();
        closing.iter().for_each(|(_, inlet)| inlet.stop.cancel());
        for (_, inlet) in closing {
            inlet.tasks.close();
            inlet.tasks.wait().await;
        }
    }
}

pub struct Inlet {
    pub stream: Arc<Stream>,
    pub source: Arc<str>,
    origin: Origin,
    pub(crate) store: Store,
    /// Its source runs in these tasks, until this is cancelled.
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    room: Arc<Semaphore>,
    suspended: watch::Receiver<BTreeSet<String>>,
    totals: Mutex<Counts>,
    problem: Mutex<Option<String>>,
}

/// What to do while the store cannot take rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// The sender cannot be told, so hold the rows, and the sender with them.
    Wait,
    Fail,
}

impl Inlet {
    /// Since Weir started.
    pub fn totals(&self) -> Counts {
        self.totals.lock().clone()
    }

    /// Why the source is not receiving, if it knows.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// Whether any of its rows are on their way to the log.
    pub(crate) fn is_storing(&self) -> bool {
        self.room.available_permits() < IN_FLIGHT_BYTES
    }

    pub(crate) fn report(&self, problem: Option<String>) {
        if std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem {
            match problem {
                Some(problem) => tracing::warn!("source {}: {problem}", self.source),
                None => tracing::info!("source {}: receiving again", self.source),
            }
        }
    }

    /// Stores what was decoded elsewhere, and returns once it is durable.
    pub async fn put(self: &Arc<Self>, decoded: Decoded) -> Result<Counts> {
        self.store_all(decoded, Patience::Fail).await
    }

    pub(crate) async fn store_all(self: &Arc<Self>, decoded: Decoded, patience: Patience) -> Result<Counts> {
        self.send(decoded, None, patience).await?.await.map_err(|_| Error::Store(weir_store::Error::Stopped))?
    }

    /// Queues records for the log. The task ends once they are stored.
    pub(crate) async fn send(
        self: &Arc<Self>,
        decoded: Decoded,
        bookmark: Option<Bookmark>,
        patience: Patience,
    ) -> Result<JoinHandle<Result<Counts>>> {
        let (mut suspended, is_free) =
            (self.suspended.clone(), |names: &BTreeSet<String>| !names.contains(&*self.source));
        if !is_free(&suspended.borrow()) && self.origin != Origin::Import {
            if patience == Patience::Fail {
                return Err(weir_store::Error::Unavailable(format!("the source `{}` is suspended", self.source)).into());
            }
            // A stop stores what has been received.
            self.stop.run_until_cancelled(suspended.wait_for(is_free)).await;
        }
        let (mut counts, Decoded { rows, rejects, .. }) = (Counts::unstored(&decoded), decoded);
        let now = self.store.clock().now();
        let rejects = (!rejects.is_empty())
            .then(|| rejects::to_batch(&rejects, &self.stream.name, &self.source, now))
            .transpose()?;
        let bytes: usize = rejects.iter().chain([&rows]).map(RecordBatch::get_array_memory_size).sum();
        let room = self.room.clone().acquire_many_owned(bytes.clamp(1, IN_FLIGHT_BYTES) as u32).await;
        let (extra, inlet) = (Vec::from_iter(rejects.map(|rows| (REJECTS.into(), rows))), self.clone());
        let submit = async move |inlet: &Self| {
            inlet.store.submit_with(&inlet.origin, (&inlet.stream.name, &rows), &extra, bookmark.as_ref()).await
        };
        let mut receipt = submit(self).await?;
        Ok(self.tasks.spawn(async move {
            let stored = loop {
                match receipt.await {
                    Err(weir_store::Error::Unavailable(why))
                        if patience == Patience::Wait && !inlet.stop.is_cancelled() =>
                    {
                        inlet.report(Some(format!("held up: {why}")));
                        tokio::time::sleep(RETRY).await;
                        receipt = submit(&inlet).await?;
                    }
                    outcome => break outcome?,
                }
            };
            drop(room);
            inlet.report(None);
            (counts.stored, counts.repeats) = (stored.rows, stored.repeats);
            inlet.totals.lock().add(counts.clone());
            Ok(counts)
        }))
    }
}
