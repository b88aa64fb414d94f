//! What the server and a worker say to each other. A frame is a length and that many bytes: a
//! message in JSON, or the Arrow IPC stream that the message before it announced.

use std::ops::Range;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Error, Result};

/// The exit code of a worker that passed its memory limit.
pub const OUT_OF_MEMORY: i32 = 42;

/// Followed by the row of parameters, and one schema per table.
#[derive(Serialize, Deserialize)]
pub(crate) struct Query {
    pub text: String,
    pub postgres: bool,
    /// Asks for no rows, and for two struct columns: the result's columns and the parameters.
    pub only_describe: bool,
    /// The configured zone.
    pub zone: chrono_tz::Tz,
    pub session_zone: crate::Zone,
    pub memory: u64,
    pub folder: PathBuf,
    pub remote: Option<url::Url>,
    /// Its scheduler, and the bytes above which a query goes there.
    pub cluster: Option<(String, u64)>,
    pub tables: Vec<About>,
    /// The neighbours of the views that it names for a spatial function.
    pub networks: Vec<(String, weir_geo::Portable)>,
    /// The definitions and areas of the views that it names for a look-up.
    pub areas: std::collections::BTreeMap<String, (String, weir_geo::Recipe)>,
    /// For each table that it names for `feed_quality`, the select list that gives the columns their standard names.
    pub gps_projections: crate::shipped::Projections,
}

/// What the planner is told of a table, beside its schema.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct About {
    pub name: String,
    pub time: Option<String>,
    /// The first column of its key, by which merged files are sorted.
    pub key: Option<String>,
    pub rows: u64,
    /// Of its files in the object store.
    pub shared_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// Answered by [`Found`].
    Scan { table: String, columns: Vec<usize>, times: Range<i64> },
    /// Followed by rows of the result. The first has none, and gives the schema.
    Rows,
    /// `spent` asks not to be used again, having grown large.
    Done { outcome: Result<()>, spent: bool },
}

/// Followed by the rows in memory, with the columns asked for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Found {
    pub files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct File {
    pub path: String,
    /// Its full path, unless it is remote.
    pub on_disk: Option<PathBuf>,
    pub bytes: u64,
    pub rows: u64,
    pub times: Range<i64>,
}

/// One end of the conversation.
pub(crate) struct Channel<S>(pub tokio::io::BufStream<S>);

impl<S: AsyncRead + AsyncWrite + Unpin> Channel<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self(tokio::io::BufStream::new(stream))
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.write(&serde_json::to_vec(message).map_err(std::io::Error::from)?).await
    }

    pub(crate) async fn send_rows(&mut self, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        self.write(&writer.into_inner()?).await
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        Ok(self.0.flush().await?)
    }

    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_slice(&self.read().await?).map_err(std::io::Error::from)?)
    }

    pub(crate) async fn receive_rows(&mut self) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let (mut bytes, mut decoder, mut batches) =
            (Buffer::from_vec(self.read().await?), StreamDecoder::new(), Vec::new());
        while !bytes.is_empty() {
            batches.extend(decoder.decode(&mut bytes)?);
        }
        Ok((decoder.schema().ok_or_else(|| Error::Internal("rows came without a schema".into()))?, batches))
    }

    async fn write(&mut self, frame: &[u8]) -> Result<()> {
        self.0.write_u64(frame.len() as u64).await?;
        Ok(self.0.write_all(frame).await?)
    }

    /// Whatever is unsent goes first, or both ends would wait.
    async fn read(&mut self) -> Result<Vec<u8>> {
        self.flush().await?;
        let mut frame = vec![0; self.0.read_u64().await? as usize];
        self.0.read_exact(&mut frame).await?;
        Ok(frame)
    }
}
