//! What some records came to, and its form between a command and its server.

use arrow::array::RecordBatch;
use weir_store::envelope;

use crate::rejects::Reject;
use crate::{Error, Result};

pub struct Decoded {
    pub rows: RecordBatch,
    pub rejects: Vec<Reject>,
    pub filtered: u64,
    /// How many rows the look-up table has nothing for, and an example.
    pub unmatched: Option<(u64, String)>,
}

impl From<RecordBatch> for Decoded {
    fn from(rows: RecordBatch) -> Self {
        Self { rows, rejects: Vec::new(), filtered: 0, unmatched: None }
    }
}

impl Decoded {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        envelope::write(&(&self.rejects, self.filtered, &self.unmatched), [&self.rows]).map_err(garbled)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let ((rejects, filtered, unmatched), mut contents) = envelope::read(bytes).map_err(garbled)?;
        Ok(Self { rows: contents.take().map_err(garbled)?, rejects, filtered, unmatched })
    }
}

fn garbled(error: impl std::fmt::Display) -> Error {
    Error::Input(format!("the rows cannot be passed on: {error}"))
}
