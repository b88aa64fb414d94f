//! What an edge and its hub say to each other.
//!
//! A message is one zstd frame: an envelope with a header and the packed rows of each part. The answer is
//! empty, or has the hub's cursors as JSON if the message was not based on them.

use std::collections::BTreeMap;
use std::io::Read;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use weir_speed::{Reach, View};
use weir_store::{Position, envelope};

use crate::pack::unpack;
use crate::{Error, Result};

const VERSION: u32 = 2;
/// Unpacked.
const MAX_BYTES: u64 = 256 << 20;
/// Bytes on the link cost more than time, but a backlog on a good link must not wait for the processor.
const LEVELS: [(usize, i32); 2] = [(256 << 10, 12), (usize::MAX, 3)];

/// A place in an edge's log: past all earlier commits than this one, and this many of a table's rows in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cursor(pub Position, pub usize);

impl Cursor {
    pub(crate) fn after(commit: Position) -> Self {
        Self(commit + 1, 0)
    }
}

/// By channel: a table's name, or what [`channel`] gives. This is a stored format.
pub(crate) type Cursors = BTreeMap<String, Cursor>;

pub(crate) fn digest(cursors: &Cursors) -> Result<u32> {
    Ok(xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(cursors)?) as u32)
}

/// That of a view's partials, if it has any.
pub(crate) fn channel(view: &View) -> Option<String> {
    view.partials
        .as_ref()
        .map(|partials| format!("{}/{}/{}", view.inputs[0].table, partials.table.name, partials.definition))
}

/// The stream, table and definition of a channel of partials.
pub(crate) fn parse_channel(channel: &str) -> Option<[&str; 3]> {
    Vec::from_iter(channel.split('/')).try_into().ok()
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Header {
    #[serde(rename = "v")]
    version: u32,
    /// Of the edge's log. A new log has new cursors.
    pub id: String,
    /// The digest of the cursors that the parts start at.
    pub based_on: Option<u32>,
    /// By stream, once the parts are stored.
    pub reach: BTreeMap<String, Reach>,
    pub backlog: u64,
    /// In milliseconds: the longest that it means to be silent, what the last exchange took, and how far behind the
    /// clock its watermarks may be, besides.
    pub timing: [u32; 3],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<(String, Cursor, String)>,
}

/// A channel's rows up to a cursor.
pub(crate) struct Part {
    pub channel: String,
    pub to: Cursor,
    /// Tells under which pseudonyms, if any.
    pub pseudonym: String,
    pub rows: RecordBatch,
}

/// The parts have been packed.
pub(crate) fn encode(mut header: Header, parts: &[Part]) -> Result<Vec<u8>> {
    header.parts = parts.iter().map(|part| (part.channel.clone(), part.to, part.pseudonym.clone())).collect();
    let plain = envelope::write(&Header { version: VERSION, ..header }, parts.iter().map(|part| &part.rows))?;
    let level = LEVELS.iter().find(|(most, _)| plain.len() <= *most).map_or(0, |(_, level)| *level);
    Ok(zstd::bulk::compress(&plain, level)?)
}

pub(crate) fn decode(message: &[u8]) -> Result<(Header, Vec<Part>)> {
    let (mut plain, garbled) =
        (Vec::new(), |what: &dyn std::fmt::Display| Error::Invalid(format!("the message is garbled: {what}")));
    zstd::Decoder::new(message)?.take(MAX_BYTES).read_to_end(&mut plain).map_err(|error| garbled(&error))?;
    if plain.len() as u64 == MAX_BYTES {
        return Err(Error::Invalid("the unpacked message passes the limit of 256 MiB".into()));
    }
    let (header, mut contents) = envelope::read::<serde_json::Value>(plain)?;
    if header["v"] != VERSION {
        return Err(Error::Invalid(format!(
            "this hub reads messages of version {VERSION}; give it and its edges the same Weir"
        )));
    }
    let (mut header, mut parts) = (serde_json::from_value::<Header>(header)?, Vec::new());
    for (channel, to, pseudonym) in std::mem::take(&mut header.parts) {
        parts.push(Part { channel, to, pseudonym, rows: unpack(&contents.take()?)? });
    }
    Ok((header, parts))
}
