//! The bytes that each row of a batch was read from, kept in case the row is rejected after decoding.

#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Records {
    /// Starts with `count` empty records, for rows whose bytes were not kept.
    pub(crate) fn with_empty_records(count: usize) -> Self {
        Self { bytes: Vec::new(), ends: vec![0; count] }
    }

    pub(crate) fn push(&mut self, record: &[u8]) {
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len());
    }

    pub(crate) fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub(crate) fn count_bytes(&self) -> usize {
        self.bytes.capacity() + size_of_val(&self.ends[..])
    }
}
