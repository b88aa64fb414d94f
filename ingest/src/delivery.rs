//! One connection's or file's records on their way in: decoded, sent in order, and counted.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::task::JoinHandle;
use weir_store::Bookmark;

use crate::inlet::Patience;
use crate::{Counts, Decoded, Decoder, Error, Inlet, MAX_MESSAGE, Result};

pub(crate) const TOO_LARGE: &str = "the message is larger than the limit of 16 MiB; its start is kept";

/// Is shown each batch of rows before it is stored.
pub type Watcher = Box<dyn FnMut(&RecordBatch) + Send>;

pub(crate) struct Delivery {
    pub inlet: Arc<Inlet>,
    pub decoder: Decoder,
    pub watcher: Option<Watcher>,
    patience: Patience,
    sent: Sent,
}

/// Batches that were sent, in order.
#[derive(Default)]
pub(crate) struct Sent {
    in_flight: VecDeque<JoinHandle<Result<Counts>>>,
    counts: Counts,
}

impl Sent {
    /// Waits until all of them are durable.
    pub(crate) async fn stored(mut self) -> Result<Counts> {
        self.collect(|_| true).await?;
        Ok(self.counts)
    }

    async fn collect(&mut self, ready: impl Fn(&JoinHandle<Result<Counts>>) -> bool) -> Result<()> {
        while let Some(task) = self.in_flight.pop_front_if(|task| ready(task)) {
            self.counts.add(task.await.map_err(|_| Error::Store(weir_store::Error::Stopped))??);
        }
        Ok(())
    }
}

impl Delivery {
    pub(crate) fn new(inlet: Arc<Inlet>, decoder: Decoder, patience: Patience) -> Self {
        Self { inlet, decoder, watcher: None, patience, sent: Sent::default() }
    }

    /// Decodes as much of `input` as is complete, and returns how much that was.
    pub(crate) async fn decode(&mut self, input: &[u8], last: bool) -> Result<usize> {
        let mut used = 0;
        loop {
            used += self.decoder.feed(&input[used..], last, self.inlet.store.clock().now());
            if !self.decoder.is_full() {
                return Ok(used);
            }
            self.send().await?;
        }
    }

    /// Decodes one whole message of `length` bytes. Of one that is too large, `payload` is the start.
    pub(crate) async fn message(&mut self, topic: &[u8], payload: &[u8], length: usize) -> Result<()> {
        if length > MAX_MESSAGE {
            self.decoder.reject(TOO_LARGE, payload);
            return Ok(());
        }
        self.decoder.restart(topic);
        self.decode(payload, true).await.map(drop)
    }

    /// Sends what has been decoded, without waiting for the disk. Rows that depend on the rest of the input are held back.
    pub(crate) async fn send(&mut self) -> Result<()> {
        if !self.decoder.is_empty() {
            let decoded = self.decoder.take_partial()?;
            self.send_batch(decoded, None).await?;
        }
        Ok(())
    }

    async fn send_batch(&mut self, decoded: Decoded, bookmark: Option<Bookmark>) -> Result<()> {
        self.watcher.iter_mut().for_each(|watcher| watcher(&decoded.rows));
        self.sent.in_flight.push_back(self.inlet.send(decoded, bookmark, self.patience).await?);
        self.sent.collect(JoinHandle::is_finished).await
    }

    /// Stores what has been decoded in one commit with `bookmark`, after all that was sent before.
    pub(crate) async fn commit(&mut self, bookmark: Bookmark) -> Result<()> {
        let mut decoded = self.decoder.take()?;
        while self.decoder.has_pending_rows() {
            let next = self.decoder.take()?;
            self.send_batch(std::mem::replace(&mut decoded, next), None).await?;
        }
        std::mem::take(&mut self.sent).stored().await?;
        self.send_batch(decoded, Some(bookmark)).await?;
        std::mem::take(&mut self.sent).stored().await.map(drop)
    }

    /// Sends what has been decoded, and hands over everything sent since the last call.
    pub(crate) async fn hand_over(&mut self) -> Result<Sent> {
        while !self.decoder.is_empty() {
            let decoded = self.decoder.take()?;
            self.send_batch(decoded, None).await?;
        }
        Ok(std::mem::take(&mut self.sent))
    }
}
