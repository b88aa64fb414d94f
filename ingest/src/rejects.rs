//! The table of records that could not become rows.

use std::sync::{Arc, LazyLock};

use arrow::array::{BinaryArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_store::{Origin, Store, TableKind, TableSpec, time_array, time_type};

use crate::{MAX_RECORD, Stream};

pub const REJECTS: &str = "rejects";

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let texts = ["stream", "source", "reason", "payload"].map(|name| (name, DataType::Utf8));
    weir_store::schema([("time", time_type())].into_iter().chain(texts).chain([("bytes", DataType::Binary)]))
});

pub fn rejects_spec() -> TableSpec {
    TableSpec::new(REJECTS, TableKind::Stream, SCHEMA.clone(), Some(0))
}

/// Why a record is refused.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub what: String,
    /// Whatever may quote the record, kept apart because a stream with pseudonyms must not repeat it.
    pub detail: Option<String>,
}

impl Problem {
    pub(crate) fn found(what: String, text: &[u8]) -> Self {
        Self { what, detail: Some(format!("found {:?}", String::from_utf8_lossy(text))) }
    }

    /// A value of a column is `what`.
    pub(crate) fn value(column: &str, what: &str, text: &[u8]) -> Self {
        Self::found(format!("`{column}` {what}"), &text[..text.len().min(80)])
    }

    pub(crate) fn missing(column: &str) -> Self {
        format!("`{column}` is missing").into()
    }

    /// With a library's own words, which are cut if they are long.
    pub(crate) fn because(what: impl Into<String>, error: impl ToString) -> Self {
        Self { what: what.into(), detail: Some(error.to_string().chars().take(300).collect()) }
    }
}

impl<T: Into<String>> From<T> for Problem {
    fn from(what: T) -> Self {
        Self { what: what.into(), detail: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reject {
    /// Without the offending value, so that rejects of one cause can be counted together.
    pub(crate) cause: String,
    pub reason: String,
    pub bytes: Vec<u8>,
}

impl Reject {
    pub(crate) fn new(stream: &Stream, problem: Problem, record: &[u8]) -> Self {
        let mut bytes = record[..record.len().min(MAX_RECORD)].to_vec();
        let mut reason = problem.what.clone();
        if stream.pseudonym.is_some() {
            // The key may be anywhere in a broken record, so only its shape is kept.
            for byte in bytes.iter_mut().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()) {
                *byte = b'x';
            }
        } else if let Some(detail) = problem.detail {
            reason += &format!(" ({detail})");
        }
        Self { cause: problem.what, reason, bytes }
    }
}

/// Keeps the rows of `table` that a sink has skipped.
pub async fn reject_unsent(store: &Store, table: &str, sink: &str, reason: &str, rows: &[Bytes]) -> crate::Result<()> {
    let reject = |row: &Bytes| Reject { cause: reason.into(), reason: reason.into(), bytes: row.to_vec() };
    let rows = to_batch(&Vec::from_iter(rows.iter().map(reject)), table, sink, store.clock().now())?;
    Ok(store.submit(&Origin::Source(sink.into()), (&REJECTS.into(), &rows)).await?.await.map(drop)?)
}

/// `payload` is the record as text. Where that loses something, `bytes` has the original.
pub(crate) fn to_batch(rejects: &[Reject], stream: &str, source: &str, now: i64) -> weir_store::Result<RecordBatch> {
    let same = |text: &str| Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, rejects.len())));
    let binary = rejects.iter().map(|reject| std::str::from_utf8(&reject.bytes).is_err().then_some(&reject.bytes));
    Ok(RecordBatch::try_new(
        SCHEMA.clone(),
        vec![
            time_array(vec![now; rejects.len()]),
            same(stream),
            same(source),
            Arc::new(StringArray::from_iter_values(rejects.iter().map(|reject| &reject.reason))),
            Arc::new(StringArray::from_iter_values(
                rejects.iter().map(|reject| String::from_utf8_lossy(&reject.bytes)),
            )),
            Arc::new(binary.collect::<BinaryArray>()),
        ],
    )?)
}
