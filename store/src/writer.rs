//! The one thread that writes the log. Whatever queued up during one sync shares the next.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;

use arrow::compute::concat_batches;

use crate::intake::Request;
use crate::snapshot::Chunk;
use crate::store::Shared;
use crate::{Change, Error, Result, TableKind, bookmarks};

/// The writer waits while the views are this far behind.
const FEED_BYTES: usize = 32 << 20;
/// The writer waits while streams hold this much that is not in Parquet.
const MEMORY_BYTES: usize = 128 << 20;
/// Batches under this size are merged before they are logged.
const SMALL_ROWS: usize = 1024;

pub(crate) fn run(shared: &Shared, requests: &Receiver<Request>) {
    while let Ok(first) = requests.recv() {
        let room = wait_for_room(shared);
        let failures = shared.failed_commits.load(SeqCst);
        let waiting = std::iter::once(first).chain(requests.try_iter());
        let (group, outdated): (Vec<Request>, Vec<Request>) =
            waiting.partition(|it| it.checked_at.is_none_or(|at| at == failures));
        let outcome = room.clone().and_then(|()| commit(shared, &group));
        if let Err(error) = &outcome {
            shared.failed_commits.fetch_add(1, SeqCst);
            if !matches!(error, Error::Unavailable(_)) {
                shared.state.lock().failure = Some(error.clone());
            }
        }
        group.into_iter().for_each(|request| request.answer(outcome.clone()));
        let again = room.and(Err(Error::Unavailable("a write just before this one failed".into())));
        outdated.into_iter().for_each(|request| request.answer(again.clone()));
    }
}

fn wait_for_room(shared: &Shared) -> Result<()> {
    let mut state = shared.state.lock();
    loop {
        state.failure.clone().map_or(Ok(()), Err)?;
        let unflushed = state.snapshot.memory(TableKind::Stream) > MEMORY_BYTES;
        if let Some(error) = state.flush_error.as_ref().filter(|_| unflushed) {
            return Err(Error::Unavailable(format!("rows cannot be written to the archive: {error}")));
        }
        if state.stopping || !(unflushed || state.feed_bytes > FEED_BYTES) {
            drop(state);
            return shared.check_space();
        }
        shared.changed.wait(&mut state);
    }
}

fn commit(shared: &Shared, group: &[Request]) -> Result<()> {
    let changes = group.iter().flat_map(|request| &request.changes);
    let mut changes: Vec<&Change> = changes.filter(|change| change.batch.num_rows() > 0).collect();
    let marks: Vec<_> = group.iter().filter_map(|request| request.bookmark.as_ref()).collect();
    if changes.is_empty() && marks.is_empty() {
        return Ok(());
    }
    changes.sort_by_key(|change| &change.table);
    let small = |change: &Change| change.batch.num_rows() < SMALL_ROWS;
    let runs = changes.chunk_by(|a, b| a.table == b.table && a.origin == b.origin && small(a) && small(b));
    let merged = runs.map(|run| {
        let batch = concat_batches(run[0].batch.schema_ref(), run.iter().map(|change| &change.batch))?;
        Ok(Change { batch, ..run[0].clone() })
    });
    let changes = merged.collect::<Result<Vec<_>>>()?;

    let mut log = shared.log.lock();
    let batches = changes.iter().map(|change| (&*change.table, &change.batch));
    let position = log.commit(batches.chain(marks.iter().map(|&mark| (bookmarks::TABLE, mark))))?;
    let snapshot = shared.snapshot();
    let chunk = |change: &Change| Ok(Chunk::new(&snapshot.table(&change.table)?.spec, change.batch.clone(), position));
    let chunks = changes.iter().map(chunk).collect::<Result<Vec<_>>>()?;
    drop(snapshot);
    let state = &mut *shared.state.lock();
    state.edit().position = position;
    marks.into_iter().for_each(|mark| state.edit().set_bookmark(mark));
    for (change, chunk) in changes.into_iter().zip(chunks) {
        let bytes = chunk.bytes;
        state.edit().table_mut(&change.table)?.push(chunk);
        if let Some(feed) = &mut state.feed {
            state.feed_bytes += bytes;
            feed.push(change);
        }
    }
    shared.changed.notify_all();
    // A flush that waits for the log must get its turn.
    parking_lot::MutexGuard::unlock_fair(log);
    Ok(())
}
