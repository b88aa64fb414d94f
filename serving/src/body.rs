//! Reads request bodies within limits of size, time and memory.

use std::io::Error as IoError;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use weir_ingest::MAX_MESSAGE;
use weir_store::Bytes;

use crate::error::{Error, Result};

/// The memory for bodies of one kind. Each is read a few MiB at a time.
const MEMORY: usize = 128 << 20;
const SHARE: u64 = 4 << 20;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);
const STALL: Duration = Duration::from_secs(30);

/// Each kind has its own memory, so that slow uploads hold up no query.
pub(crate) struct Bodies {
    pub records: Limits,
    /// These are held whole.
    pub messages: Limits,
    /// So are those of edges, which may be far slower.
    pub edges: Limits,
    pub files: Limits,
    pub queries: Limits,
}

pub(crate) struct Limits {
    what: &'static str,
    size: u64,
    /// The most memory that one body takes.
    share: u64,
    stall: Duration,
    memory: Semaphore,
}

impl Default for Bodies {
    fn default() -> Self {
        let limits = |what, size, stall| Limits { what, size, share: SHARE, stall, memory: Semaphore::new(MEMORY) };
        Self {
            records: limits("body", 256 << 20, STALL),
            messages: Limits { share: MAX_MESSAGE as u64, ..limits("body", MAX_MESSAGE as u64, STALL) },
            edges: Limits { share: MEMORY as u64 / 2, ..limits("message", MEMORY as u64 / 2, 4 * STALL) },
            files: limits("file", u64::MAX, Duration::MAX),
            queries: limits("query", weir_sql::MAX_QUERY as u64, STALL),
        }
    }
}

impl Limits {
    pub(crate) async fn text(&self, body: Body) -> Result<String> {
        let ((mut body, _room), mut bytes) = (self.read(body).await?, Vec::new());
        body.read_to_end(&mut bytes).await?;
        Ok(std::io::read_to_string(weir_text::decode_text(&bytes[..]))?)
    }

    /// A body that fails once it passes a limit, and the memory to read it in.
    pub(crate) async fn read(&self, body: Body) -> Result<(impl AsyncRead + Unpin + use<>, SemaphorePermit<'_>)> {
        let Self { what, size, stall, .. } = *self;
        let too_large = move || {
            Error(StatusCode::PAYLOAD_TOO_LARGE, format!("the {what} is larger than the limit of {}", Bytes(size)))
        };
        let stalled =
            move |_| Error(StatusCode::REQUEST_TIMEOUT, format!("the {what} stalled for {} seconds", stall.as_secs()));
        let crowded = |_| {
            Error(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("other requests' bodies fill the limit of {}", Bytes(MEMORY as u64)),
            )
        };
        let announced = body.size_hint();
        if announced.lower() > size {
            return Err(too_large());
        }
        let share = announced.upper().unwrap_or(size).min(self.share) as u32;
        let room = timeout(WAIT_FOR_MEMORY, self.memory.acquire_many(share)).await.map_err(crowded)??;
        let pieces = futures::stream::try_unfold((body.into_data_stream(), 0), move |(mut pieces, read)| async move {
            let piece = timeout(stall, pieces.next()).await.map_err(stalled).map_err(IoError::other)?;
            let Some(piece) = piece.transpose().map_err(IoError::other)? else { return Ok(None) };
            let read = read + piece.len() as u64;
            if read > size { Err(IoError::other(too_large())) } else { Ok(Some((piece, (pieces, read)))) }
        });
        Ok((tokio_util::io::StreamReader::new(Box::pin(pieces)), room))
    }
}
