//! Hashes of a row's key, or of the whole row.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::{Error, Result};

enum Values<'a> {
    Text(&'a StringArray),
    Integer(&'a [i64]),
    Double(&'a [f64]),
    Decimal(&'a [i128]),
    Boolean(&'a BooleanArray),
}

/// Hashes some columns of a table's rows. Null equals null, and zero equals minus zero.
pub struct RowHasher<'a>(Vec<(Values<'a>, Option<&'a NullBuffer>)>);

impl<'a> RowHasher<'a> {
    pub fn new(batch: &'a RecordBatch, columns: impl IntoIterator<Item = usize>) -> Result<Self> {
        let typed = columns.into_iter().map(|column| {
            let array = batch.column(column);
            let values = match array.data_type() {
                DataType::Utf8 => Values::Text(array.as_string()),
                DataType::Int64 => Values::Integer(array.as_primitive::<Int64Type>().values()),
                DataType::Timestamp(..) => Values::Integer(array.as_primitive::<TimestampMicrosecondType>().values()),
                DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values()),
                DataType::Decimal128(..) => Values::Decimal(array.as_primitive::<Decimal128Type>().values()),
                DataType::Boolean => Values::Boolean(array.as_boolean()),
                other => return Err(Error::Failed(format!("rows with a {other} column cannot be compared"))),
            };
            Ok((values, array.nulls()))
        });
        Ok(Self(typed.collect::<Result<_>>()?))
    }

    /// The same on every machine and in every run.
    #[inline(always)]
    pub fn hash(&self, row: usize, mut seed: u64) -> u64 {
        for (values, nulls) in &self.0 {
            seed = match values {
                _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => seed.wrapping_add(1),
                Values::Text(texts) => xxh3_64_with_seed(texts.value(row).as_bytes(), seed),
                number => xxh3_64_with_seed(&number.word(row), seed),
            };
        }
        seed
    }

    /// Of every row.
    pub fn all(batch: &'a RecordBatch, columns: impl IntoIterator<Item = usize>) -> Result<Vec<u64>> {
        let hasher = Self::new(batch, columns)?;
        Ok((0..batch.num_rows()).map(|row| hasher.hash(row, 0)).collect())
    }

    /// For each of `rows`, a hash wide enough to stand for it: among 10¹² rows, two share one with
    /// a chance of 10⁻¹⁵.
    pub(crate) fn fingerprints(&self, rows: &[u32], seed: u64) -> Vec<u128> {
        // Rows are laid out column by column first: a word per value, two for a text's hash, and
        // one bit per null.
        let words = |values: &Values| if matches!(values, Values::Text(_)) { 2 } else { 1 };
        let flags = self.0.len().div_ceil(64);
        let width = flags + self.0.iter().map(|(values, _)| words(values)).sum::<usize>();
        let (mut table, mut offset) = (vec![[0u8; 8]; width * rows.len()], flags);
        for (column, (values, nulls)) in self.0.iter().enumerate() {
            for (laid, row) in table.chunks_exact_mut(width).zip(rows.iter().map(|&row| row as usize)) {
                match values {
                    _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => {
                        laid[column / 64][column / 8 % 8] |= 1 << (column % 8)
                    }
                    Values::Text(texts) => {
                        let hash = xxh3_128_with_seed(texts.value(row).as_bytes(), seed);
                        [laid[offset], laid[offset + 1]] = [hash as u64, (hash >> 64) as u64].map(u64::to_le_bytes);
                    }
                    number => laid[offset] = number.word(row),
                }
            }
            offset += words(values);
        }
        table.chunks_exact(width).map(|laid| xxh3_128_with_seed(laid.as_flattened(), seed)).collect()
    }
}

impl Values<'_> {
    /// The bytes of a value that is not text.
    #[inline(always)]
    fn word(&self, row: usize) -> [u8; 8] {
        match self {
            Self::Integer(values) => values[row].to_le_bytes(),
            Self::Double(values) => (values[row] + 0.0).to_le_bytes(),
            Self::Decimal(values) => xxh3_64_with_seed(&values[row].to_le_bytes(), 0).to_le_bytes(),
            Self::Boolean(values) => u64::from(values.value(row)).to_le_bytes(),
            Self::Text(_) => [0; 8],
        }
    }
}
