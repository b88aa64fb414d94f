//! Reading from and answering the connections of a source, within bounded memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{BufMut, BytesMut};
use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::delivery::Delivery;
use crate::inlet::Patience;
use crate::{Decoder, Framing, Inlet, Plan};

/// What an idle connection keeps ready, and the most that one takes from its socket at a time.
const SIP: usize = 2048;
const GULP: usize = 1 << 20;
/// A connection may keep this much of an unfinished record. More counts against the source's budget.
const FREE_BYTES: usize = 16 << 10;
const BUDGET_BYTES: usize = 128 << 20;
/// How long a connection may be silent while it uses the budget, or leave an answer unread.
const STALL: Duration = Duration::from_secs(30);
/// How long a stopping server goes on reading what its senders have already sent.
const DRAIN: Duration = Duration::from_secs(1);
const DRAIN_PAUSE: Duration = Duration::from_millis(20);

/// What the connections of one source share.
pub(crate) struct Context {
    pub inlet: Arc<Inlet>,
    pub plan: Arc<Plan>,
    /// Which of the source's addresses this is for. Its fallbacks count from 1.
    pub place: usize,
    /// Signalled whenever a source that connects has done its work.
    pub working: Notify,
    /// Few connections hold a large buffer at once, however many are sending.
    turns: Semaphore,
    budget: Semaphore,
}

impl Context {
    pub(crate) fn new(inlet: Arc<Inlet>, plan: Arc<Plan>) -> Self {
        Self {
            inlet,
            plan,
            place: 0,
            working: Notify::new(),
            turns: Semaphore::new(4),
            budget: Semaphore::new(BUDGET_BYTES),
        }
    }

    pub(crate) fn at(self, place: usize) -> Self {
        Self { place, ..self }
    }

    pub(crate) fn works(&self) {
        self.inlet.report(None);
        self.working.notify_one();
    }

    /// Waits, and says whether the source is to go on.
    pub(crate) async fn rest(&self, pause: Duration) -> bool {
        self.inlet.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some()
    }

    /// Under this name the source keeps how far it has read.
    pub(crate) fn note_name(&self, kind: &str) -> String {
        format!("{kind}/{}/{}", self.inlet.stream.name, self.inlet.source)
    }

    pub(crate) fn delivery(&self, framing: Framing) -> Delivery {
        let decoder = Decoder::new(self.plan.clone(), framing);
        Delivery::new(self.inlet.clone(), decoder, Patience::Wait)
    }

    /// Writes an answer, and says whether the peer still takes them.
    pub(crate) async fn answer(&self, output: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> bool {
        let write = async { output.write_all(bytes).await.and(output.flush().await) };
        tokio::select! {
            biased;
            written = tokio::time::timeout(STALL, write) => matches!(written, Ok(Ok(()))),
            () = self.inlet.stop.cancelled() => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Open,
    /// The sender closed its half.
    Finished,
    /// The connection failed, or Weir is stopping.
    Cut,
}

/// Reads a connection in pieces as large as have arrived.
pub(crate) struct Reader<'a, R> {
    pub input: R,
    pub buffer: BytesMut,
    context: &'a Context,
    /// The buffer's share of the budget.
    held: Option<SemaphorePermit<'a>>,
    stopped_at: Option<Instant>,
}

impl<'a, R: AsyncRead + Unpin> Reader<'a, R> {
    pub(crate) fn new(input: R, context: &'a Context) -> Self {
        Self { input, buffer: BytesMut::new(), context, held: None, stopped_at: None }
    }

    /// Waits up to `patience` for more bytes. They are to be decoded and sent while the returned
    /// turn is held. The unfinished record in the buffer takes at most `record` bytes when whole.
    pub(crate) async fn fill(&mut self, mut patience: Duration, record: usize) -> (Flow, Option<SemaphorePermit<'a>>) {
        let is_large = self.buffer.len() > FREE_BYTES;
        if !is_large || self.held.as_ref().is_none_or(|held| held.num_permits() < record) {
            let mut snug = BytesMut::with_capacity(self.buffer.len() + SIP);
            snug.extend_from_slice(&self.buffer);
            // A record's share is taken whole, with none held meanwhile, so that its holder can always finish.
            (self.buffer, self.held) = (snug, None);
        }
        if is_large {
            patience = patience.min(STALL);
            if self.held.is_none() {
                let share = self.context.budget.acquire_many(record as u32);
                self.held = self.context.inlet.stop.run_until_cancelled(share).await.and_then(Result::ok);
            }
        }
        let first =
            match self.context.inlet.stop.run_until_cancelled(tokio::time::timeout(patience, self.read(SIP))).await {
                Some(read) => read.unwrap_or(Err(Flow::Cut)),
                None if self.stopped_at.get_or_insert_with(Instant::now).elapsed() > DRAIN => Err(Flow::Cut),
                None => tokio::time::timeout(DRAIN_PAUSE, self.read(SIP)).await.unwrap_or(Err(Flow::Cut)),
            };
        let turn = self.context.turns.acquire().await.ok();
        // While the budget is used up, nobody reads far into a further record.
        let room = if self.context.budget.available_permits() >= GULP {
            GULP
        } else {
            self.held.as_ref().map_or(0, |_| record.saturating_sub(self.buffer.len()))
        };
        let (mut last, mut left) = (first, room.min(GULP));
        if first == Ok(SIP) {
            self.buffer.reserve(left);
            while let Some(read) = (last.is_ok() && left > 0).then(|| self.read(left).now_or_never()).flatten() {
                left -= read.unwrap_or(0);
                last = read;
            }
        }
        (last.err().unwrap_or(Flow::Open), turn)
    }

    async fn read(&mut self, most: usize) -> Result<usize, Flow> {
        self.buffer.reserve(most);
        match self.input.read_buf(&mut (&mut self.buffer).limit(most)).await {
            Ok(0) => Err(Flow::Finished),
            Ok(read) => Ok(read),
            Err(_) => Err(Flow::Cut),
        }
    }
}
