//! Input with an end and someone to answer: an HTTP body or a file.

use std::io::Read;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::decode::RecordCounts;
use crate::delivery::{Delivery, Watcher};
use crate::inlet::Patience;
use crate::{Counts, Decoded, Decoder, Error, Framing, Inlet, MAX_MESSAGE, MAX_RECORD, Plan, Result};

/// How much input is decoded at a time. The longest record fits with room to spare.
fn chunk(decoder: &Decoder) -> usize {
    (4 * MAX_RECORD).max(2 * decoder.plan().longest_record())
}

/// Stores all records of `input`, and returns once they are durable. If its header lacks a
/// column, nothing is stored.
pub async fn load(
    inlet: Arc<Inlet>,
    decoder: Decoder,
    mut input: impl AsyncRead + Unpin,
    watcher: Option<Watcher>,
) -> Result<Counts> {
    let mut delivery = Delivery::new(inlet, decoder, Patience::Fail);
    delivery.watcher = watcher;
    let (mut buffer, mut first) = (Vec::new(), true);
    loop {
        let wanted = chunk(&delivery.decoder) - buffer.len();
        let last = (&mut input).take(wanted as u64).read_to_end(&mut buffer).await? < wanted;
        let mut used = 0;
        if std::mem::take(&mut first) {
            used = start(&mut delivery.decoder, &buffer, last, delivery.inlet.store.clock().now())?;
        }
        used += delivery.decode(&buffer[used..], last).await?;
        if last {
            return delivery.hand_over().await?.stored().await;
        }
        delivery.send().await?;
        buffer.drain(..used);
    }
}

/// Stores the records of one message, and returns once they are durable.
pub async fn deliver(inlet: Arc<Inlet>, decoder: Decoder, topic: &[u8], payload: &[u8]) -> Result<Counts> {
    let mut delivery = Delivery::new(inlet, decoder, Patience::Fail);
    delivery.message(topic, payload, payload.len()).await?;
    delivery.hand_over().await?.stored().await
}

/// Unpacks a message, up to one byte past the limit.
pub fn gunzip(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(packed).take(MAX_MESSAGE as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Fails as [`load`] would on a file that starts with `head`, so that an import of several files can stop
/// before it stores any.
pub fn check_header(plan: Arc<Plan>, head: &[u8]) -> Result<()> {
    if plan.reading.format == crate::Format::Grid && head.is_empty() {
        return Err(Error::Input("it is empty, and so no grid".into()));
    }
    start(&mut Decoder::new(plan, Framing::File), head, true, i64::MAX / 2).map(drop)
}

fn start(decoder: &mut Decoder, input: &[u8], last: bool, now: i64) -> Result<usize> {
    let used = decoder.feed(input, last, now);
    decoder.header_problem().map_or(Ok(used), |problem| Err(Error::Input(problem)))
}

/// The records of a file, decoded and not stored.
pub struct Document<R> {
    decoder: Decoder,
    input: R,
    buffer: Vec<u8>,
    now: i64,
    started: bool,
    ended: bool,
}

impl<R: Read> Document<R> {
    pub fn new(plan: Arc<Plan>, input: R, now: i64) -> Self {
        Self {
            decoder: Decoder::new(plan, Framing::File),
            input,
            buffer: Vec::new(),
            now,
            started: false,
            ended: false,
        }
    }

    /// For a live source's file, whose name is `topic`, and whose first `skipped` rows and rejects were stored before.
    pub(crate) fn resume_live_file(mut self, topic: &[u8], skipped: RecordCounts) -> Self {
        self.decoder.restart(topic);
        self.decoder.resume_live_file(skipped);
        self
    }

    /// Counts what has been read so far, including what was skipped.
    pub(crate) fn get_record_counts(&self) -> RecordCounts {
        self.decoder.get_record_counts()
    }

    fn has_input(&self) -> bool {
        !self.ended || !self.buffer.is_empty()
    }

    /// Goes on, whatever its first records lack.
    pub(crate) fn lenient(self) -> Self {
        Self { started: true, ..self }
    }

    fn read(&mut self) -> Result<Decoded> {
        let wanted = chunk(&self.decoder) - self.buffer.len();
        self.ended = self.ended || self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        let used = match std::mem::replace(&mut self.started, true) {
            true => self.decoder.feed(&self.buffer, self.ended, self.now),
            false => start(&mut self.decoder, &self.buffer, self.ended, self.now)?,
        };
        self.buffer.drain(..used);
        Ok(if self.has_input() { self.decoder.take_partial()? } else { self.decoder.take()? })
    }
}

impl<R: Read> Iterator for Document<R> {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Result<Decoded>> {
        (self.has_input() || self.decoder.has_pending_rows()).then(|| self.read())
    }
}
