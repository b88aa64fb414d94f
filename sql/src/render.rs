//! Rows as bytes for people and programs, a batch at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::{JsonArray, JsonFormat, LineDelimited};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;

use crate::Result;
use crate::features::Place;

/// More rows than this are written as text by several threads.
const SHARE: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// An array of objects.
    Json,
    Csv,
    /// An Arrow IPC stream.
    Arrow,
    Parquet,
    /// A FeatureCollection.
    GeoJson,
    /// Aligned text. Each batch is a table of its own.
    Table,
}

impl Output {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Parquet => "application/vnd.apache.parquet",
            Self::GeoJson => "application/geo+json",
            Self::Table => "text/plain; charset=utf-8",
        }
    }
}

pub struct Renderer {
    schema: SchemaRef,
    writer: Writer,
    started: bool,
    has_rows: bool,
}

enum Writer {
    Json,
    Csv,
    Arrow(Box<StreamWriter<Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    GeoJson(Place),
    Table,
}

impl Renderer {
    pub fn new(output: Output, schema: &Schema) -> Result<Self> {
        Self::with_areas(output, schema, None)
    }

    /// In GeoJSON, a column of ids stands for the shapes of `areas`.
    pub fn with_areas(output: Output, schema: &Schema, areas: Option<Arc<weir_geo::Areas>>) -> Result<Self> {
        // A join may give two columns one name, and a JSON object would lose one of them.
        let mut fields: Vec<Field> = Vec::new();
        for field in schema.fields() {
            let mut name = field.name().clone();
            while fields.iter().any(|earlier| *earlier.name() == name) {
                name.push_str("_2");
            }
            fields.push(Field::new(name, field.data_type().clone(), true));
        }
        let schema = Arc::new(Schema::new(fields));
        let writer = match output {
            Output::Json => Writer::Json,
            Output::Csv => Writer::Csv,
            Output::Arrow => Writer::Arrow(Box::new(StreamWriter::try_new(Vec::new(), &schema)?)),
            Output::Parquet => {
                let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
                let properties =
                    properties.set_max_row_group_row_count(Some(1 << 18)).set_max_row_group_bytes(Some(32 << 20));
                Writer::Parquet(Box::new(ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?))
            }
            Output::GeoJson => Writer::GeoJson(Place::find(&schema, areas)?),
            Output::Table => Writer::Table,
        };
        Ok(Self { schema, writer, started: false, has_rows: false })
    }

    /// All of one batch.
    pub fn whole(output: Output, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut renderer = Self::new(output, batch.schema_ref())?;
        Ok([renderer.push(batch)?, renderer.finish()?].concat())
    }

    /// The bytes that follow from these rows.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), batch.columns().into(), &rows)?;
        let first = !std::mem::replace(&mut self.started, true);
        let opens = batch.num_rows() > 0 && !std::mem::replace(&mut self.has_rows, true);
        // Each item comes with a comma before it.
        let as_list = |head: &str, items: Vec<u8>| {
            [if first { head.as_bytes() } else { b"" }, &items[usize::from(opens)..]].concat()
        };
        Ok(match &mut self.writer {
            Writer::Json => as_list("[", in_shares(&batch, |_, rows| objects(rows))?),
            Writer::Arrow(writer) => writer.write(&batch).map(|()| std::mem::take(writer.get_mut()))?,
            Writer::Parquet(writer) => writer.write(&batch).map(|()| std::mem::take(writer.inner_mut()))?,
            Writer::GeoJson(place) => {
                as_list(r#"{"type":"FeatureCollection","features":["#, in_shares(&batch, |_, rows| place.write(rows))?)
            }
            Writer::Csv => in_shares(&batch, |start, rows| {
                let mut writer = arrow::csv::WriterBuilder::new().with_header(first && start == 0).build(Vec::new());
                writer.write(&for_spreadsheets(rows)?)?;
                Ok(writer.into_inner())
            })?,
            Writer::Table => {
                let table = arrow::util::pretty::pretty_format_batches(&[batch])?;
                // Stored text must not send commands to the reader's terminal.
                format!("{table}\n").replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}").into()
            }
        })
    }

    /// The closing bytes.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        let mut bytes =
            if self.started { Vec::new() } else { self.push(&RecordBatch::new_empty(self.schema.clone()))? };
        match self.writer {
            Writer::Json => bytes.push(b']'),
            Writer::Arrow(writer) => bytes.extend(writer.into_inner()?),
            Writer::Parquet(writer) => bytes.extend(writer.into_inner()?),
            Writer::GeoJson(_) => bytes.extend(b"]}"),
            Writer::Csv | Writer::Table => {}
        }
        Ok(bytes)
    }
}

/// `write` is given the first row's place, and the rows.
fn in_shares(batch: &RecordBatch, write: impl Fn(usize, &RecordBatch) -> Result<Vec<u8>> + Sync) -> Result<Vec<u8>> {
    let starts: Vec<usize> = (0..batch.num_rows().max(1)).step_by(SHARE).collect();
    Ok(weir_store::on_all_cores(&starts, |&start| {
        write(start, &batch.slice(start, SHARE.min(batch.num_rows() - start)))
    })?
    .concat())
}

fn json<F: JsonFormat>(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).build::<_, F>(Vec::new());
    writer.write(rows)?;
    Ok(writer.into_inner())
}

/// A JSON object a line.
pub fn json_lines(rows: &RecordBatch) -> Result<Vec<u8>> {
    json::<LineDelimited>(rows)
}

/// An object for each row, each with a comma before it.
fn objects(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut text = json::<JsonArray>(rows)?;
    text.first_mut().into_iter().for_each(|bracket| *bracket = b',');
    Ok(text)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula, and writes lists
/// and structs as text.
fn for_spreadsheets(batch: &RecordBatch) -> Result<RecordBatch> {
    let runs = |text: &str| text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    let inert = |text: &str| if runs(text) { format!("'{text}") } else { text.into() };
    let column = |column: &ArrayRef| -> Result<ArrayRef> {
        Ok(match column.data_type() {
            DataType::Utf8 if !column.as_string::<i32>().iter().flatten().any(runs) => column.clone(),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Dictionary(..) => {
                let texts = arrow::compute::cast(column, &DataType::Utf8)?;
                Arc::new(texts.as_string::<i32>().iter().map(|text| text.map(inert)).collect::<StringArray>())
            }
            nested if nested.is_nested() => {
                let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
                Arc::new(StringArray::from_iter_values((0..column.len()).map(|row| formatter.value(row).to_string())))
            }
            _ => column.clone(),
        })
    };
    let named = batch
        .schema_ref()
        .fields()
        .iter()
        .zip(batch.columns())
        .map(|(field, array)| Ok((inert(field.name()), column(array)?)));
    Ok(RecordBatch::try_from_iter(named.collect::<Result<Vec<_>>>()?)?)
}
