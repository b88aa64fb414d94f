//! The process that runs queries, one after another, until the server hangs up.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use crate::protocol::{Channel, OUT_OF_MEMORY, Query, Report};
use crate::provider::{Server, StoredTable};
use crate::session::Session;
use crate::shortcuts::Need;
use crate::{Connect, Error, Result, texts};

/// Planning recurses once per operator.
const STACK: usize = 256 << 20;
/// A worker that holds more than this after a query is replaced.
const SPENT: u64 = 256 << 20;
/// Results travel in pieces of about this size, so that the server never holds much of one.
const PIECE: usize = 4 << 20;
const MAX_ROW: usize = 64 << 20;

static MEMORY_LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);

/// Makes this process yield to the server, and end with it or past `memory` bytes.
pub fn become_helper(memory: u64) {
    // Under pressure, ingest gets the processor first, and the system ends a query before the server.
    let _ = rustix::process::nice(5);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    MEMORY_LIMIT.store(memory, Ordering::Relaxed);
    let server = std::os::unix::process::parent_id();
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == server && resident() <= MEMORY_LIMIT.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::process::exit(OUT_OF_MEMORY)
    });
}

/// Serves queries on the socket that is this process's standard input.
pub fn run_worker(connect: Option<Connect>) -> Result<()> {
    become_helper(u64::MAX);
    let socket = std::os::unix::net::UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK).enable_all().build()?;
    let served = runtime.block_on(runtime.spawn(async move { serve(UnixStream::from_std(socket)?, connect).await }));
    served.map_err(|panic| Error::Internal(panic.to_string()))?
}

fn resident() -> u64 {
    memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64)
}

async fn serve(socket: UnixStream, connect: Option<Connect>) -> Result<()> {
    let server: Server = Arc::new(Mutex::new(Channel::new(socket)));
    let mut session = None;
    loop {
        let mut channel = server.lock().await;
        let Ok(mut query) = channel.receive::<Query>().await else { return Ok(()) };
        MEMORY_LIMIT.store(query.memory, Ordering::Relaxed);
        let session = match &session {
            Some(session) => Arc::clone(session),
            None => session.insert(Arc::new(Session::open(&query, connect)?)).clone(),
        };
        let (schema, mut values) = channel.receive_rows().await?;
        let (values, mut tables) = (values.pop().unwrap_or_else(|| RecordBatch::new_empty(schema)), Vec::new());
        for about in query.tables.drain(..) {
            let (schema, _) = channel.receive_rows().await?;
            tables.push(StoredTable {
                about,
                schema: texts::as_views(&schema),
                server: server.clone(),
                need: Need::AllRows,
            });
        }
        drop(channel);
        let own_server = server.clone();
        let outcome =
            tokio::spawn(async move { send(session.run(query, tables, values).await?, &own_server).await }).await;
        let spent = outcome.is_err() || resident() > SPENT;
        let outcome = outcome.unwrap_or_else(|panic| Err(Error::Query(format!("the query failed: {panic}"))));
        server.lock().await.send(&Report::Done { outcome, spent }).await?;
    }
}

async fn send(mut batches: SendableRecordBatchStream, server: &Server) -> Result<()> {
    let (schema, mut server) = (texts::as_plain(&batches.schema()), server.lock().await);
    // A query that fails at once then fails before any result is announced.
    let mut next = batches.try_next().await?;
    server.send(&Report::Rows).await?;
    server.send_rows(&schema, &[]).await?;
    while let Some(batch) = next {
        for piece in pieces(&texts::convert(&batch, &schema)?)? {
            server.send(&Report::Rows).await?;
            server.send_rows(&schema, &[piece]).await?;
        }
        server.flush().await?;
        next = batches.try_next().await?;
    }
    Ok(())
}

fn pieces(batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
    let (bytes, rows) = (weir_store::size(batch), batch.num_rows());
    if bytes <= PIECE || (rows == 1 && bytes <= MAX_ROW) {
        return Ok(vec![batch.clone()]);
    }
    if rows <= 1 {
        return Err(Error::Query("a row of the result is larger than the limit of 64 MiB".into()));
    }
    // Copied and not sliced, since a slice of a list is as large as the whole.
    let part = |rows: std::ops::Range<usize>| {
        pieces(&arrow::compute::take_record_batch(
            batch,
            &arrow::array::UInt64Array::from_iter_values(rows.map(|row| row as u64)),
        )?)
    };
    Ok([part(0..rows / 2)?, part(rows / 2..rows)?].concat())
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::ObjectStore(_) | DataFusionError::ParquetError(_) | DataFusionError::IoError(_) => {
                Self::Unavailable(format!("cannot read the archive: {error}"))
            }
            DataFusionError::SQL(parser, _) if parser.to_string().contains("recursion limit") => {
                Self::Query("the query is nested deeper than the limit of 50 levels".into())
            }
            _ => Self::Query(error.strip_backtrace()),
        }
    }
}
