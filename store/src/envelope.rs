//! Rows with a note about them, on their way to another process: a line of JSON, and an Arrow IPC stream for each batch.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use arrow::ipc::{Message, root_as_message};
use serde::Serialize;
use serde::de::DeserializeOwned;

type Result<T> = std::result::Result<T, ArrowError>;

/// The length of the mark that ends a stream.
const END: usize = 8;

pub fn write<'a>(note: &impl Serialize, batches: impl IntoIterator<Item = &'a RecordBatch>) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(note).map_err(|error| ArrowError::JsonError(error.to_string()))?;
    // Aligned, the rows are read in place.
    bytes.resize((bytes.len() + 1).next_multiple_of(64) - 1, b' ');
    bytes.push(b'\n');
    for rows in batches {
        let mut writer = StreamWriter::try_new(&mut bytes, rows.schema_ref())?;
        writer.write(rows).and_then(|()| writer.finish())?;
    }
    Ok(bytes)
}

/// The note, and what follows it.
pub fn read<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<(T, Contents)> {
    let length = memchr::memchr(b'\n', &bytes).map_or(0, |end| end + 1);
    let note = serde_json::from_slice(&bytes[..length]).map_err(|error| ArrowError::JsonError(error.to_string()))?;
    Ok((note, Contents(Buffer::from(bytes).slice(length))))
}

pub struct Contents(Buffer);

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next batch.
    pub fn take(&mut self) -> Result<RecordBatch> {
        if messages(&self.0).any(is_compressed) {
            return Err(ArrowError::IpcError("its rows are compressed".into()));
        }
        // Arrow panics at a buffer that lies outside its message.
        let decoded = catch_unwind(AssertUnwindSafe(|| StreamDecoder::new().decode(&mut self.0)));
        let rows = decoded.map_err(|_| ArrowError::IpcError("its rows are damaged".into()))??;
        let rows = rows.filter(|_| self.0.len() >= END);
        rows.inspect(|_| self.0.advance(END)).ok_or_else(|| ArrowError::IpcError("it is cut short".into()))
    }
}

/// Those of the first stream, as far as they can be read.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.trim_prefix(&[0xff; 4]).split_first_chunk()?;
        let (header, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let message = root_as_message(header).ok()?;
        bytes = rest.get(usize::try_from(message.bodyLength()).ok()?..)?;
        Some(message)
    })
}

/// Arrow would allocate whatever size such a message claims.
fn is_compressed(message: Message) -> bool {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    batch.is_some_and(|batch| batch.compression().is_some())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};
    use arrow::ipc::CompressionType;
    use arrow::ipc::writer::IpcWriteOptions;

    use super::*;

    #[test]
    fn all_comes_back_or_a_cut_is_noticed() {
        let rows =
            RecordBatch::try_from_iter([("a", Arc::new(StringArray::from(vec!["x", "y"])) as ArrayRef)]).unwrap();
        let batches = [rows.slice(1, 1), rows, RecordBatch::new_empty(crate::schema([("b", crate::time_type())]))];
        let bytes = write(&"two\nlines", &batches).unwrap();
        let open = |length: usize| {
            let (note, mut contents) = read::<String>(bytes[..length].to_vec())?;
            Result::Ok((note, [contents.take()?, contents.take()?, contents.take()?], contents.is_empty()))
        };
        assert_eq!(open(bytes.len()).unwrap(), ("two\nlines".into(), batches, true));
        assert!((0..bytes.len()).all(|length| open(length).is_err()));
    }

    #[test]
    fn a_buffer_outside_its_message_is_refused() {
        let rows = RecordBatch::try_from_iter([("a", crate::time_array(vec![1; 77]))]).unwrap();
        let mut bytes = write(&0, [&rows]).unwrap();
        let length = memchr::memmem::find(&bytes, &(77u64 * 8).to_le_bytes()).unwrap();
        bytes[length + 2] = 1;
        assert!(read::<u8>(bytes).unwrap().1.take().is_err());
    }

    #[test]
    fn compressed_rows_are_refused() {
        let rows = RecordBatch::try_from_iter([("a", crate::time_array(vec![1]))]).unwrap();
        let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME)).unwrap();
        let mut writer = StreamWriter::try_new_with_options(b"0\n".to_vec(), rows.schema_ref(), options).unwrap();
        writer.write(&rows).unwrap();
        let (_, mut contents) = read::<u8>(writer.into_inner().unwrap()).unwrap();
        assert!(contents.take().unwrap_err().to_string().contains("compressed"));
    }
}
