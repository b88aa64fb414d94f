//! Parquet files and workbooks, written out as CSV, so that their values meet the same rules as any others.

use std::collections::HashSet;
use std::io::{BufWriter, PipeReader, PipeWriter, Read};
use std::path::Path;
use std::thread::JoinHandle;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use indicatif::ProgressBar;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::Bytes;
use super::int96::Int96Columns;
use crate::{Result, progress};

pub(crate) type Wanted<'a> = &'a dyn Fn(&str) -> bool;

pub(super) const BATCH_ROWS: usize = 8192;
/// A sheet may claim any width, and is believed up to this.
const CLAIMED_COLUMNS: u32 = 1024;

/// What a thread writes. It ends with that thread's error, if there was one.
struct Written {
    pipe: PipeReader,
    writer: Option<JoinHandle<Result<()>>>,
}

impl Read for Written {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let read = self.pipe.read(buffer)?;
        if let Some(writer) = self.writer.take_if(|_| read == 0 && !buffer.is_empty()) {
            writer.join().unwrap_or_else(|_| Err("the file is damaged".into())).map_err(std::io::Error::other)?;
        }
        Ok(read)
    }
}

fn written(write: impl FnOnce(&mut BufWriter<PipeWriter>) -> Result<()> + Send + 'static) -> Result<Bytes> {
    let (pipe, output) = std::io::pipe()?;
    let writer = std::thread::spawn(move || {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        write(&mut output).and_then(|()| Ok(std::io::Write::flush(&mut output)?))
    });
    Ok(Box::new(Written { pipe, writer: Some(writer) }))
}

/// The members of a struct become columns, named by their path.
pub(super) fn parquet(path: &Path, wanted: Wanted, bar: ProgressBar) -> Result<Bytes> {
    let file = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path)?)?;
    let schema = file.parquet_schema();
    let scalars = (0..schema.num_columns()).filter(|&at| schema.column(at).max_rep_level() == 0);
    let mut leaves: Vec<usize> = scalars.clone().filter(|&at| wanted(&schema.column(at).path().string())).collect();
    // With too few of the stream's names, the whole header makes the better message.
    if leaves.len() < 2 {
        leaves = scalars.collect();
    }
    let mut int96_columns = Int96Columns::open(path, &file, &leaves)?;
    let mask = ProjectionMask::leaves(schema, leaves);
    progress::set_length(&bar, file.metadata().file_metadata().num_rows() as u64);
    let batches = file.with_projection(mask).with_batch_size(BATCH_ROWS).build()?;
    written(move |output| {
        let mut csv = arrow::csv::Writer::new(output);
        for batch in batches {
            let batch = batch?;
            let mut columns = flatten_batch(&batch)?;
            int96_columns.iter_mut().try_for_each(|reader| reader.replace_next(&mut columns))?;
            csv.write(&RecordBatch::try_from_iter(columns)?)?;
            bar.inc(batch.num_rows() as u64);
        }
        Ok(())
    })
}

/// The scalar columns of `batch`, each named by its path.
pub(super) fn flatten_batch(batch: &RecordBatch) -> Result<Vec<(String, ArrayRef)>> {
    let mut columns = Vec::new();
    for (field, values) in batch.schema().fields().iter().zip(batch.columns()) {
        flatten(field.name().clone(), values, &mut columns)?;
    }
    Ok(columns)
}

fn flatten(name: String, values: &ArrayRef, columns: &mut Vec<(String, ArrayRef)>) -> Result<()> {
    match values.data_type() {
        DataType::Struct(_) => {
            let (fields, members) = values.as_struct().flatten();
            return fields
                .iter()
                .zip(&members)
                .try_for_each(|(field, member)| flatten(format!("{name}.{}", field.name()), member, columns));
        }
        // Old writers store text as bytes. Other bytes come out in hexadecimal.
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let text =
                cast_with_options(values, &DataType::Utf8, &CastOptions { safe: false, ..CastOptions::default() });
            columns.push((name, text.unwrap_or_else(|_| values.clone())));
        }
        _ => columns.push((name, values.clone())),
    }
    Ok(())
}

pub(super) fn workbook(path: &Path, sheet: Option<&str>, bar: ProgressBar) -> Result<Bytes> {
    let mut book: Xlsx<_> =
        calamine::open_workbook(path).map_err(|error| format!("this is not an xlsx workbook: {error}"))?;
    let is_shown = |it: &&calamine::Sheet| {
        it.typ == SheetType::WorkSheet && (it.visible == SheetVisible::Visible || sheet.is_some())
    };
    let mut names: Vec<String> = book.sheets_metadata().iter().filter(is_shown).map(|it| it.name.clone()).collect();
    names.retain(|name| {
        book.worksheet_cells_reader(name)
            .and_then(|mut cells| cells.next_cell().map(|cell| cell.is_some()))
            .unwrap_or(true)
    });
    let name = match (sheet, &names[..]) {
        (Some(sheet), _) if names.iter().any(|name| name == sheet) => sheet.to_owned(),
        (None, [only]) => only.clone(),
        (_, []) => return Err("the workbook is empty".into()),
        _ => return Err(format!("choose one of its sheets with --sheet: {}", names.join(", ")).into()),
    };
    written(move |output| {
        let mut cells = book.worksheet_cells_reader(&name)?;
        let (last_row, last_column) = cells.dimensions().end;
        progress::set_length(&bar, last_row.into());
        let (mut csv, mut number) = (csv::WriterBuilder::new().flexible(true).from_writer(output), None);
        let mut row = vec![String::new(); last_column.min(CLAIMED_COLUMNS) as usize + 1];
        let mut columns_with_clock = HashSet::new();
        while let Some(cell) = cells.next_cell()? {
            let (at, column) = cell.get_position();
            // Empty rows are written too, since they may stand for a time.
            for _ in number.replace(at).unwrap_or(at)..at.min(1 << 20) {
                csv.write_record(row.iter_mut().map(std::mem::take))?;
                bar.set_position(at.into());
            }
            let column = column.min(1 << 14) as usize;
            row.resize(row.len().max(column + 1), String::new());
            if matches!(cell.get_value(), DataRef::DateTime(time) if time.as_f64().fract() != 0.0) {
                columns_with_clock.insert(column);
            }
            row[column] = format_cell(cell.get_value(), columns_with_clock.contains(&column));
        }
        Ok(csv.write_record(&row).and_then(|()| Ok(csv.flush()?))?)
    })
}

/// Midnight is written as a date, unless `has_clock` says that the column holds times of day.
fn format_cell(cell: &DataRef, has_clock: bool) -> String {
    match cell {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
        DataRef::DateTime(time) if !time.as_f64().is_finite() => time.as_f64().to_string(),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let (date, clock) =
                (format!("{year:04}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"));
            match time.as_f64() {
                0.0..1.0 => clock,
                days if days.fract() == 0.0 && !has_clock => date,
                _ => format!("{date}T{clock}"),
            }
        }
    }
}
