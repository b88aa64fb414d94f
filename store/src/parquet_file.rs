//! Writes and reads the archive's Parquet files.

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, Schema, SchemaRef};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnPath;
use serde::{Deserialize, Serialize};

use crate::archive::Archive;
use crate::catalog::Role;
use crate::disk::NewFile;
use crate::error::{At, check_version};
use crate::finite::nullify_computed_rows;
use crate::snapshot::{size, time_range};
use crate::table::conform;
use crate::time::{self, ALWAYS};
use crate::{DataFile, Error, FORMAT_VERSION, Place, Position, RangeSet, Result, TableKind, TableSpec};

/// The rows in a row group of a compacted file: a slice of time, sorted by key.
pub(crate) const SORTED_GROUP_ROWS: usize = 1 << 19;
const REMOTE_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const LABEL_KEY: &str = "weir";

/// What a file says of itself in its footer: enough to rebuild the catalog.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Label {
    pub format: u32,
    #[serde(flatten)]
    pub role: Role,
    pub decoded: u64,
    pub times: Range<i64>,
    pub positions: RangeInclusive<Position>,
    pub sorted: bool,
    pub written: i64,
    /// Of a merged file's columns of doubles that have a value. These are the bits, which text might round.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sums: BTreeMap<String, u64>,
    /// Whether non-finite values were replaced with null before the file was written.
    #[serde(default)]
    pub finite: bool,
}

/// Returns the sum of `column`, if the footer has it and no non-finite value is part of it.
pub fn stored_sum(footer: &ParquetMetaData, column: &str) -> Option<f64> {
    let label: Label = serde_json::from_str(label_of(footer)?).ok()?;
    label.sums.get(column).copied().map(f64::from_bits).filter(|sum| sum.is_finite())
}

/// Whether the footer of the file with `file_schema` states that it has no NaN or infinity.
pub fn has_only_finite_values(file_schema: &Schema) -> bool {
    let label = file_schema.metadata().get(LABEL_KEY).and_then(|label| serde_json::from_str::<Label>(label).ok());
    label.is_some_and(|label| label.finite)
}

fn label_of(footer: &ParquetMetaData) -> Option<&String> {
    footer.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == LABEL_KEY)?.value.as_ref()
}

/// How a file comes to be written.
#[derive(Clone, Debug)]
pub(crate) struct Lineage {
    pub positions: RangeInclusive<Position>,
    pub sorted: bool,
    pub written: i64,
}

/// A complete file that is not yet in the archive. It is deleted if it never gets there.
pub(crate) struct Staged {
    pub file: DataFile,
    pub path: Unfinished,
}

pub(crate) struct Unfinished(pub PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        // Usually it has been moved. What cannot be removed now goes at the next start.
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Archive {
    /// Writes rows of one day to a staging file, which is not yet synced.
    pub(crate) fn stage(
        &self,
        spec: &TableSpec,
        lineage: Lineage,
        batches: impl IntoIterator<Item = Result<RecordBatch>>,
    ) -> Result<Staged> {
        let Lineage { positions, sorted, written } = lineage;
        let name = format!("{:012}-{:016x}.parquet", positions.end(), rand::random::<u64>());
        let path = Unfinished(self.staging.join(&name));
        let output = BufWriter::with_capacity(1 << 20, NewFile::create(&self.disk, path.0.clone())?);
        let mut writer = ArrowWriter::try_new(output, spec.schema.clone(), Some(properties(spec, sorted)))?;
        let (mut rows, mut decoded, mut span) = (0, 0, None::<Range<i64>>);
        let mut sums = BTreeMap::<String, f64>::new();
        for batch in batches {
            let batch = nullify_computed_rows(spec, batch?);
            for (field, column) in spec.schema.fields().iter().zip(batch.columns()).filter(|_| sorted) {
                if let Some(sum) = column.as_primitive_opt::<Float64Type>().and_then(arrow::compute::sum) {
                    *sums.entry(field.name().clone()).or_default() += sum;
                }
            }
            rows += batch.num_rows() as u64;
            decoded += size(&batch) as u64;
            let own = time_range(spec, &batch);
            span = Some(span.map_or(own.clone(), |span| span.start.min(own.start)..span.end.max(own.end)));
            writer.write(&batch)?;
        }
        let times = span.unwrap_or(ALWAYS);
        let sums = sums.into_iter().map(|(column, sum)| (column, sum.to_bits())).collect();
        let label = Label {
            format: FORMAT_VERSION,
            role: Role::of(spec),
            decoded,
            times,
            positions,
            sorted,
            written,
            sums,
            finite: true,
        };
        writer.append_key_value_metadata(KeyValue::new(LABEL_KEY.into(), serde_json::to_string(&label)?));
        writer.into_inner()?.into_inner().map_err(|error| error.into_error()).at(&path.0)?;
        let date = time::utc(if spec.time.is_some() { label.times.start } else { written }).date_naive();
        let bytes = path.0.metadata().at(&path.0)?.len();
        Ok(Staged { file: label.file(format!("{}/date={date}/{name}", spec.name), Place::Local, rows, bytes), path })
    }

    fn reader(&self, path: &str, place: Place, bytes: u64) -> Result<ParquetRecordBatchStreamBuilder<Reader>> {
        let reader = Reader { store: self.store(place)?.clone(), path: path.into(), bytes, place };
        self.wait(ParquetRecordBatchStreamBuilder::new(reader)).map_err(unreadable(path, place))
    }

    /// Reads the columns of `schema` from the row groups that may hold rows within `ranges`.
    pub(crate) fn read(
        &self,
        file: &DataFile,
        spec: &TableSpec,
        schema: &SchemaRef,
        ranges: &RangeSet,
        each: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let builder = self.reader(&file.path, file.place, file.bytes)?;
        let stored = builder.schema().clone();
        let time = spec.time_name().and_then(|name| stored.index_of(name).ok());
        let wanted = |group: &RowGroupMetaData| match time.and_then(|time| group.column(time).statistics()) {
            Some(Statistics::Int64(range)) => {
                range.min_opt().zip(range.max_opt()).is_none_or(|(&min, &max)| ranges.overlaps(&(min..max + 1)))
            }
            _ => true,
        };
        let groups = builder.metadata().row_groups().iter().enumerate().filter(|(_, group)| wanted(group));
        let groups = groups.map(|(at, _)| at).collect();
        let columns = schema.fields().iter().filter_map(|field| stored.index_of(field.name()).ok());
        let mask = ProjectionMask::roots(builder.parquet_schema(), columns);
        let mut batches = builder.with_row_groups(groups).with_projection(mask).with_batch_size(1 << 15).build()?;
        while let Some(batch) = self.wait(batches.try_next()).map_err(unreadable(&file.path, file.place))? {
            each(conform(&batch, schema)?)?;
        }
        Ok(())
    }

    /// A file and its table, as the file's own footer describes them.
    pub(crate) fn describe(&self, path: &str, place: Place, bytes: u64) -> Result<(DataFile, TableSpec)> {
        let builder = self.reader(path, place, bytes)?;
        let footer = builder.metadata().file_metadata();
        let label = label_of(builder.metadata());
        let label = label.ok_or_else(|| Error::Damaged(format!("{path} in the archive was not written by Weir")))?;
        let label: Label = serde_json::from_str(label)?;
        check_version(path, label.format)?;
        let (role, schema) = (label.role.clone(), Schema::new(builder.schema().fields().clone()));
        let file = label.file(path.into(), place, footer.num_rows() as u64, bytes);
        let spec = role.spec(&file.table, schema.into());
        Ok((file, spec))
    }
}

struct Reader {
    store: Arc<dyn ObjectStore>,
    path: object_store::path::Path,
    bytes: u64,
    place: Place,
}

type Fetch<'a, T> = BoxFuture<'a, Result<T, ParquetError>>;

impl Reader {
    /// Ingest and corrections wait for these reads, so a store that hangs counts as one that fails.
    fn fetch<'a, T>(&self, read: impl Future<Output = object_store::Result<T>> + Send + 'a) -> Fetch<'a, T> {
        if self.place == Place::Local {
            return read.err_into().boxed();
        }
        let silent = |_| ParquetError::General(format!("no answer within {REMOTE_PATIENCE:?}"));
        async move { Ok(tokio::time::timeout(REMOTE_PATIENCE, read).await.map_err(silent)??) }.boxed()
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> Fetch<'_, Bytes> {
        self.fetch(self.store.get_range(&self.path, range))
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> Fetch<'_, Vec<Bytes>> {
        let reader = &*self;
        reader.fetch(async move { reader.store.get_ranges(&reader.path, &ranges).await })
    }

    fn get_metadata<'a>(&'a mut self, _: Option<&'a ArrowReaderOptions>) -> Fetch<'a, Arc<ParquetMetaData>> {
        let (footer, bytes) = (ParquetMetaDataReader::new().with_prefetch_hint(Some(16 << 10)), self.bytes);
        footer.load_and_finish(self, bytes).map_ok(Arc::new).boxed()
    }
}

impl Label {
    fn file(self, path: String, place: Place, rows: u64, bytes: u64) -> DataFile {
        let table = path.split('/').next().unwrap_or_default().into();
        let Self { decoded, times, positions, sorted, written, .. } = self;
        DataFile { path, place, table, rows, bytes, decoded, times, positions, sorted, written }
    }
}

fn unreadable(path: &str, place: Place) -> impl Fn(ParquetError) -> Error {
    move |error| {
        let message = format!("cannot read {path} in the archive: {error}");
        if place == Place::Remote { Error::Unavailable(message) } else { Error::Damaged(message) }
    }
}

/// A flush must keep up with ingest, so it is cheap. Compaction spends time to save space.
fn properties(spec: &TableSpec, sorted: bool) -> WriterProperties {
    let mut properties = if sorted {
        WriterProperties::builder()
            // Byte stream split would be smaller still, but Spark does not read it.
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(5).unwrap_or_default()))
            .set_max_row_group_row_count(Some(SORTED_GROUP_ROWS))
            .set_data_page_row_count_limit(8192)
    } else {
        WriterProperties::builder()
            .set_compression(Compression::UNCOMPRESSED)
            .set_max_row_group_row_count(Some(1 << 18))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_write_batch_size(8192)
    };
    for (at, field) in spec.schema.fields().iter().enumerate().filter(|_| spec.kind != TableKind::Result) {
        let column = ColumnPath::new(vec![field.name().clone()]);
        properties = match field.data_type() {
            DataType::Timestamp(..) | DataType::Int64 => properties
                .set_column_dictionary_enabled(column.clone(), false)
                .set_column_encoding(column, Encoding::DELTA_BINARY_PACKED),
            DataType::Float64 | DataType::Decimal128(..) if !sorted => {
                properties.set_column_dictionary_enabled(column, false)
            }
            // In rows that are not sorted, the least and greatest text rule nothing out. A key's count of nulls is needed.
            DataType::Utf8 if !sorted && !spec.key.contains(&at) => {
                properties.set_column_statistics_enabled(column, EnabledStatistics::None)
            }
            // Reading any page means reading the dictionary, so one that does not stay small is given up early.
            DataType::Float64 => properties.set_column_dictionary_page_size_limit(column, 32 << 10),
            _ => properties,
        };
    }
    properties.build()
}
