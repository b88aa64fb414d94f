//! The way to the log. Each stream that drops repeats has a thread of its own for that, so that
//! one which must read the archive holds up no other.

use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak, mpsc};
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, filter_record_batch};
use hashbrown::HashMap;
use parking_lot::RwLock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::finite::nullify_non_finite_columns;
use crate::repeats::Repeats;
use crate::snapshot::size;
use crate::store::Shared;
use crate::upkeep::spawn;
use crate::{Bookmark, Change, Error, Origin, Result, Store, TableKind, TableSpec, writer};

/// Senders wait while this many bytes of a stream are on their way to the log.
const QUEUE_BYTES: usize = 48 << 20;

/// What became of one batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub rows: u64,
    pub repeats: u64,
}

/// Resolves once the rows are durable and visible.
pub struct Receipt(oneshot::Receiver<Result<Stored>>);

impl Future for Receipt {
    type Output = Result<Stored>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or(Err(Error::Stopped)))
    }
}

pub(crate) struct Request {
    /// The stream's rows come first.
    pub changes: Vec<Change>,
    pub bookmark: Option<RecordBatch>,
    repeats: u64,
    /// How many commits had failed when its repeats were dropped. After another one, the rows
    /// that they repeat may never have been stored.
    pub checked_at: Option<u64>,
    answer: oneshot::Sender<Result<Stored>>,
    /// Its share of the stream's queue, until it is answered.
    room: Arc<OwnedSemaphorePermit>,
}

impl Request {
    pub(crate) fn answer(self, outcome: Result<()>) {
        let stored = Stored { rows: self.changes[0].batch.num_rows() as u64, repeats: self.repeats };
        drop(self.room);
        // A sender that has left needs no answer.
        let _ = self.answer.send(outcome.map(|()| stored));
    }
}

pub(crate) struct Intake {
    shared: Arc<Shared>,
    ways: RwLock<Ways>,
}

#[derive(Default)]
struct Ways {
    to_log: Option<mpsc::Sender<Request>>,
    streams: HashMap<String, Entrance>,
    threads: Vec<JoinHandle<()>>,
}

struct Entrance {
    /// The definition that it was made for.
    spec: Arc<TableSpec>,
    queue: Arc<Semaphore>,
    sender: mpsc::Sender<Request>,
}

impl Intake {
    pub(crate) fn start(shared: Arc<Shared>) -> Result<Self> {
        let ((to_log, requests), for_log) = (mpsc::channel(), shared.clone());
        let threads = vec![spawn("log", move || writer::run(&for_log, &requests))?];
        let intake =
            Self { shared, ways: RwLock::new(Ways { to_log: Some(to_log), streams: HashMap::new(), threads }) };
        intake.follow_definitions().map(|()| intake)
    }

    /// Gives each stream that is new or has changed an entrance.
    pub(crate) fn follow_definitions(&self) -> Result<()> {
        let snapshot = self.shared.snapshot();
        let Ways { to_log, streams, threads } = &mut *self.ways.write();
        threads.retain(|thread| !thread.is_finished());
        for spec in snapshot.tables().map(|table| &table.spec).filter(|spec| spec.kind == TableKind::Stream) {
            let old = streams.get(&spec.name);
            if old.is_some_and(|old| old.spec.takes_rows_as(spec)) {
                continue;
            }
            let queue = old.map_or_else(|| Arc::new(Semaphore::new(QUEUE_BYTES)), |old| old.queue.clone());
            let mut sender = to_log.clone().ok_or(Error::Stopped)?;
            if !spec.keep_repeats {
                let (to_sieve, requests) = mpsc::channel();
                let mut sieve = Sieve { shared: self.shared.clone(), known: None, in_flight: VecDeque::new() };
                let to_log = std::mem::replace(&mut sender, to_sieve);
                threads.push(spawn("repeats", move || sieve.run(&requests, &to_log))?);
            }
            streams.insert(spec.name.clone(), Entrance { spec: spec.clone(), queue, sender });
        }
        Ok(())
    }

    fn queue(&self, stream: &str) -> Option<Arc<Semaphore>> {
        self.ways.read().streams.get(stream).map(|entrance| entrance.queue.clone())
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.shared.state.lock().stopping = true;
        self.shared.changed.notify_all();
        let Ways { to_log, streams, threads } = std::mem::take(self.ways.get_mut());
        drop((to_log, streams));
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Store {
    /// Queues rows of a stream. Waits while the store is overloaded.
    pub async fn submit(&self, origin: &Origin, rows: (&Arc<str>, &RecordBatch)) -> Result<Receipt> {
        self.submit_with(origin, rows, &[], None).await
    }

    /// As [`Self::submit`], with `extra` rows for tables that keep repeats, and a bookmark. All are stored, or none.
    pub async fn submit_with(
        &self,
        origin: &Origin,
        rows: (&Arc<str>, &RecordBatch),
        extra: &[(Arc<str>, RecordBatch)],
        bookmark: Option<&Bookmark>,
    ) -> Result<Receipt> {
        let change = |(table, batch): (&Arc<str>, &RecordBatch)| Change {
            table: table.clone(),
            origin: origin.clone(),
            batch: nullify_non_finite_columns(batch.clone()),
        };
        let extra = extra.iter().map(|(table, batch)| (table, batch));
        let changes: Vec<Change> = [rows].into_iter().chain(extra).map(change).collect();
        let bookmark = bookmark.map(Bookmark::to_batch).transpose()?;
        let misfit = || Error::Unavailable(format!("these rows do not fit the stream `{}` as it now is", rows.0));
        let bytes = changes.iter().map(|change| size(&change.batch)).sum::<usize>() + 1024;
        let room =
            self.intake.queue(rows.0).ok_or_else(misfit)?.acquire_many_owned(bytes.min(QUEUE_BYTES) as u32).await;
        // While it has room in the queue, the stream cannot change.
        let (room, snapshot) = (Arc::new(room.map_err(|_| Error::Stopped)?), self.snapshot());
        for change in &changes {
            (snapshot.table(&change.table)?.spec.schema == change.batch.schema()).ok_or_else(misfit)?;
        }
        let ((answer, receipt), ways) = (oneshot::channel(), self.intake.ways.read());
        let sender = &ways.streams.get(&**rows.0).ok_or_else(misfit)?.sender;
        sender
            .send(Request { changes, bookmark, repeats: 0, checked_at: None, answer, room })
            .map_err(|_| Error::Stopped)?;
        Ok(Receipt(receipt))
    }

    /// Waits until no rows are queued for the streams that `specs` would change, and lets none in while its result is held.
    pub async fn pause(&self, specs: &[TableSpec]) -> impl Sized + use<> {
        let (snapshot, mut held) = (self.snapshot(), Vec::new());
        let changed =
            specs.iter().filter(|spec| snapshot.table(&spec.name).is_ok_and(|old| !old.spec.takes_rows_as(spec)));
        for queue in changed.filter_map(|spec| self.intake.queue(&spec.name)) {
            held.push(queue.acquire_many_owned(QUEUE_BYTES as u32).await);
        }
        held
    }

    /// Whether rows of a stream are on their way to the log.
    pub fn is_queued(&self, stream: &str) -> bool {
        self.intake.queue(stream).is_some_and(|queue| queue.available_permits() < QUEUE_BYTES)
    }

    /// Whether any rows are on their way to the log.
    pub fn is_busy(&self) -> bool {
        self.intake.ways.read().streams.values().any(|entrance| entrance.queue.available_permits() < QUEUE_BYTES)
    }
}

/// Takes the repeats out of one stream's requests.
struct Sieve {
    shared: Arc<Shared>,
    /// What is known of the stream, and how many commits had failed when that began.
    known: Option<(Repeats, u64)>,
    /// Rows that were passed on, and may not be in a snapshot until their request is answered.
    in_flight: VecDeque<(RecordBatch, Weak<OwnedSemaphorePermit>)>,
}

impl Sieve {
    fn run(&mut self, requests: &mpsc::Receiver<Request>, to_log: &mpsc::Sender<Request>) {
        for first in requests {
            // Reading stored rows costs the same for many requests as for one.
            let is_slow = self.known.as_ref().is_some_and(|(repeats, _)| repeats.had_to_read);
            let mut group: Vec<Request> =
                std::iter::once(first).chain(is_slow.then(|| requests.try_iter()).into_iter().flatten()).collect();
            // Even one that is all repeats goes to the log, whose answer follows that of the originals.
            match self.sift(&mut group) {
                Ok(()) => group.into_iter().for_each(|request| drop(to_log.send(request))),
                Err(error) => group.into_iter().for_each(|request| request.answer(Err(error.clone()))),
            }
        }
    }

    fn sift(&mut self, group: &mut [Request]) -> Result<()> {
        let failures = self.shared.failed_commits.load(SeqCst);
        if self.known.take_if(|(_, since)| *since != failures).is_some() {
            self.in_flight.clear();
        }
        self.in_flight.retain(|(_, request)| request.strong_count() > 0);
        let snapshot = self.shared.snapshot();
        let table = snapshot.table(&group[0].changes[0].table)?;
        let all = concat_batches(&table.spec.schema, group.iter().map(|request| &request.changes[0].batch))?;
        let (repeats, _) = self.known.get_or_insert_with(|| (Repeats::new(table), failures));
        let mut fresh = repeats.admit(&all, &snapshot, table, self.in_flight.iter().map(|(batch, _)| batch))?;

        for request in group {
            let (count, rows) = (request.changes[0].batch.num_rows(), &mut request.changes[0].batch);
            let own = fresh.slice(0, count);
            if own.false_count() > 0 {
                *rows = filter_record_batch(rows, &own)?;
            }
            self.in_flight.push_back((rows.clone(), Arc::downgrade(&request.room)));
            (request.repeats, request.checked_at) = (own.false_count() as u64, Some(failures));
            fresh = fresh.slice(count, fresh.len() - count);
        }
        Ok(())
    }
}
