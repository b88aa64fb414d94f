//! The write-ahead log.
//!
//! A commit is one frame, and a frame is written only after the one before it was synced. So
//! only the very last frame can be torn, and a bad frame with a good one after it is damage.
//!
//! ```text
//! segment  <position of its first frame, 20 digits>.log: frames
//! frame    "WEIR" | version u32 | position u64 | body length u64 | CRC of body u32 | CRC of these u32 | body
//! body     per batch: name length u32 | table name | Arrow IPC stream
//! ```
//! Numbers are little-endian.

use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bytes::Buf;

use crate::disk::{self, Disk, NewFile};
use crate::error::{At, check_version};
use crate::{Error, FORMAT_VERSION, Position, Result};

const MAGIC: &[u8; 4] = b"WEIR";
pub(crate) const HEADER: usize = 32;

pub(crate) struct Log {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    /// Each segment's path and last position, oldest first.
    segments: Vec<(PathBuf, Position)>,
    /// The segment being written, and its synced length.
    current: Option<(NewFile, u64)>,
    last: Position,
    frame: Vec<u8>,
}

impl Log {
    /// Passes every commit after `flushed` to `replay`, and cuts off a torn tail.
    pub(crate) fn open(
        disk: Arc<dyn Disk>,
        folder: PathBuf,
        flushed: Position,
        mut replay: impl FnMut(Position, &str, RecordBatch) -> Result<()>,
    ) -> Result<Self> {
        let paths = segments(&folder)?;
        let mut log = Self { disk, folder, segments: Vec::new(), current: None, last: flushed, frame: Vec::new() };
        for (at, (path, _)) in paths.iter().enumerate() {
            let next = paths.get(at + 1).map(|(_, first)| *first);
            if next.is_none_or(|next| next > flushed + 1) {
                log.replay(path, next.is_none(), &mut replay)?;
            }
            log.segments.push((path.clone(), next.map_or(log.last, |next| next - 1)));
        }
        Ok(log)
    }

    fn replay(
        &mut self,
        path: &Path,
        is_last: bool,
        replay: &mut impl FnMut(Position, &str, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let bytes = std::fs::read(path).at(path)?;
        let mut offset = 0;
        while let Some((version, position, body)) = frame(&bytes[offset..]) {
            check_version(path.display(), version)?;
            if position > self.last + 1 {
                let (from, to, path) = (self.last + 1, position - 1, path.display());
                return Err(Error::Damaged(format!(
                    "the log is damaged: commits {from} to {to}, before {path}, are missing"
                )));
            }
            if position > self.last {
                decode(body, |table, batch| replay(position, table, batch))?;
                self.last = position;
            }
            offset += HEADER + body.len();
        }
        if offset < bytes.len() {
            let rest = &bytes[offset + 1..];
            if !is_last || memchr::memmem::find_iter(rest, MAGIC).any(|at| frame(&rest[at..]).is_some()) {
                return Err(Error::Damaged(format!(
                    "the log is damaged at byte {offset} of {}, and acknowledged rows follow; restore a backup, or \
                     give up the rows from there on by cutting the file to that length and removing later segments",
                    path.display()
                )));
            }
            tracing::warn!("cut {} bytes of an unfinished write from {}", bytes.len() - offset, path.display());
            self.disk.truncate(path, offset as u64)?;
        }
        // A killed process may have written these frames without syncing them. From now on they
        // count as stored, and a repeat of them is acknowledged.
        self.disk.sync(path)?;
        self.disk.sync(&self.folder)
    }

    pub(crate) fn last(&self) -> Position {
        self.last
    }

    /// Writes and syncs one commit. After [`Error::Unavailable`] the log is as it was; after
    /// any other error its state is unknown, and it must not be used again.
    pub(crate) fn commit<'a>(&mut self, batches: impl Iterator<Item = (&'a str, &'a RecordBatch)>) -> Result<Position> {
        let position = self.last + 1;
        encode(&mut self.frame, position, batches)?;
        let (file, length) = match &mut self.current {
            Some(current) => current,
            current => {
                let path = self.folder.join(format!("{position:020}.log"));
                let file = NewFile::create(&self.disk, path.clone())?;
                self.segments.retain(|(other, _)| *other != path);
                self.segments.push((path, self.last));
                self.disk.sync(&self.folder)?;
                current.insert((file, 0))
            }
        };
        let fatal = |error: &dyn std::fmt::Display| Error::Failed(format!("cannot sync the log: {error}"));
        if let Err(error) = file.write_all(&self.frame).at(&file.path) {
            self.disk.truncate(&file.path, *length).map_err(|error| fatal(&error))?;
            file.sync().map_err(|error| fatal(&error))?;
            return Err(error);
        }
        file.sync().map_err(|error| fatal(&error))?;
        *length += self.frame.len() as u64;
        self.last = position;
        if let Some((_, last)) = self.segments.last_mut() {
            *last = position;
        }
        Ok(position)
    }

    /// Makes the next commit start a new segment.
    pub(crate) fn roll(&mut self) {
        self.current = None;
    }

    /// Forgets the finished segments that end by `flushed`, and returns them for deletion.
    pub(crate) fn trim(&mut self, flushed: Position) -> Vec<PathBuf> {
        let finished = self.segments.len() - usize::from(self.current.is_some());
        let spent = self.segments[..finished].iter().take_while(|(_, last)| *last <= flushed).count();
        self.segments.drain(..spent).map(|(path, _)| path).collect()
    }
}

/// The segments of a log, each with its first position.
pub(crate) fn segments(folder: &Path) -> Result<Vec<(PathBuf, Position)>> {
    let first = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok();
    Ok(disk::list(folder)?.into_iter().filter_map(|path| first(&path).map(|first| (path, first))).collect())
}

fn encode<'a>(
    frame: &mut Vec<u8>,
    position: Position,
    batches: impl Iterator<Item = (&'a str, &'a RecordBatch)>,
) -> Result<()> {
    frame.clear();
    frame.resize(HEADER, 0);
    for (table, batch) in batches {
        frame.extend_from_slice(&(table.len() as u32).to_le_bytes());
        frame.extend_from_slice(table.as_bytes());
        let mut writer = StreamWriter::try_new(&mut *frame, batch.schema_ref())?;
        writer.write(batch)?;
        writer.finish()?;
    }
    let (header, body) = frame.split_at_mut(HEADER);
    header[..4].copy_from_slice(MAGIC);
    header[4..8].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    header[8..16].copy_from_slice(&position.to_le_bytes());
    header[16..24].copy_from_slice(&(body.len() as u64).to_le_bytes());
    header[24..28].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    let checksum = crc32fast::hash(&header[..28]);
    header[28..].copy_from_slice(&checksum.to_le_bytes());
    Ok(())
}

/// The position and the whole length of a frame, going by its header alone.
pub(crate) fn extent(header: &[u8; HEADER]) -> (Position, u64) {
    let mut fields = &header[8..];
    (fields.get_u64_le(), fields.get_u64_le().saturating_add(HEADER as u64))
}

/// The version, position and body of the intact frame at the start of `bytes`.
pub(crate) fn frame(bytes: &[u8]) -> Option<(u32, Position, &[u8])> {
    let (header, rest) = bytes.split_at_checked(HEADER)?;
    let mut fields = header.strip_prefix(MAGIC)?;
    let (version, position, length) = (fields.get_u32_le(), fields.get_u64_le(), fields.get_u64_le());
    let (body_checksum, checksum) = (fields.get_u32_le(), fields.get_u32_le());
    let body = rest.get(..usize::try_from(length).ok()?)?;
    (checksum == crc32fast::hash(&header[..28]) && body_checksum == crc32fast::hash(body))
        .then_some((version, position, body))
}

pub(crate) fn decode(body: &[u8], mut each: impl FnMut(&str, RecordBatch) -> Result<()>) -> Result<()> {
    let mut body = Cursor::new(body);
    while let Ok(length) = body.try_get_u32_le() {
        let mut table = String::new();
        let named = Read::take(&mut body, length.into()).read_to_string(&mut table);
        named.map_err(|error| Error::Damaged(format!("the log holds a bad table name: {error}")))?;
        for batch in StreamReader::try_new(&mut body, None)? {
            each(&table, batch?)?;
        }
    }
    Ok(())
}
