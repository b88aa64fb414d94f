//! Parquet's INT96 timestamps, which Spark, Hive and Impala write. They are UTC, although the file names no zone.
//!
//! Arrow's nanoseconds wrap around outside the years 1677 to 2262, so each value is read in seconds as well.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit, TimestampNanosecondType, TimestampSecondType};
use chrono::{DateTime, SecondsFormat};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::tables::{BATCH_ROWS, flatten_batch};
use crate::Result;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

pub(super) struct Int96Columns {
    seconds: ParquetRecordBatchReader,
    nanos: ParquetRecordBatchReader,
}

impl Int96Columns {
    /// Opens the INT96 columns among the `leaves` of `file`, which is at `path`. `None` if there are none.
    pub(super) fn open(
        path: &Path,
        file: &ParquetRecordBatchReaderBuilder<File>,
        leaves: &[usize],
    ) -> Result<Option<Self>> {
        let schema = file.parquet_schema();
        let leaves: Vec<usize> =
            leaves.iter().copied().filter(|&leaf| schema.column(leaf).physical_type() == Type::INT96).collect();
        if leaves.is_empty() {
            return Ok(None);
        }
        let names: Vec<String> = leaves.iter().map(|&leaf| schema.column(leaf).path().string()).collect();
        let open_reader = |unit: TimeUnit| -> Result<ParquetRecordBatchReader> {
            let fields = set_unit(file.schema().fields(), "", &names, unit);
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)?;
            Ok(builder
                .with_projection(ProjectionMask::leaves(schema, leaves.clone()))
                .with_batch_size(BATCH_ROWS)
                .build()?)
        };
        Ok(Some(Self { seconds: open_reader(TimeUnit::Second)?, nanos: open_reader(TimeUnit::Nanosecond)? }))
    }

    /// Replaces the INT96 columns of the file's next batch with ISO 8601 text.
    pub(super) fn replace_next(&mut self, columns: &mut [(String, ArrayRef)]) -> Result<()> {
        let (seconds, nanos) = self.seconds.next().zip(self.nanos.next()).ok_or("an INT96 column has too few rows")?;
        for ((name, seconds), (_, nanos)) in flatten_batch(&seconds?)?.into_iter().zip(flatten_batch(&nanos?)?) {
            let seconds = seconds.as_primitive::<TimestampSecondType>();
            let pairs = seconds.iter().zip(nanos.as_primitive::<TimestampNanosecondType>().values());
            let texts: StringArray = pairs.map(|(seconds, &nanos)| Some(format_instant(seconds?, nanos))).collect();
            if let Some((_, column)) = columns.iter_mut().find(|(other, _)| *other == name) {
                *column = Arc::new(texts);
            }
        }
        Ok(())
    }
}

/// `wrapped_nanos` is the whole instant, modulo 2⁶⁴.
fn format_instant(seconds: i64, wrapped_nanos: i64) -> String {
    let fraction = wrapped_nanos.wrapping_sub(seconds.wrapping_mul(NANOS_PER_SECOND));
    let instant = DateTime::from_timestamp(
        seconds + fraction.div_euclid(NANOS_PER_SECOND),
        fraction.rem_euclid(NANOS_PER_SECOND) as u32,
    );
    instant.unwrap_or(DateTime::<chrono::Utc>::MAX_UTC).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// Gives `unit` to the fields whose paths are in `names`. The paths of `fields` start with `prefix`.
fn set_unit(fields: &Fields, prefix: &str, names: &[String], unit: TimeUnit) -> Fields {
    let convert = |field: &Arc<Field>| {
        let path = format!("{prefix}{}", field.name());
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Struct(members) => DataType::Struct(set_unit(members, &format!("{path}."), names, unit)),
            _ if names.contains(&path) => DataType::Timestamp(unit, None),
            other => other.clone(),
        })
    };
    fields.iter().map(convert).collect()
}
