//! Reads a program's output as a table.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono_tz::Tz;
use serde::Deserialize;
use weir_ingest::{Reading, cast_finite, parse_time, replace_json_tokens};
use weir_store::time::from_local;
use weir_store::time_array;
use weir_text::is_non_finite;

type Result<T> = std::result::Result<T, ArrowError>;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    /// With a header.
    #[default]
    Csv,
    /// An object a line.
    Json,
    /// An IPC stream.
    Arrow,
}

/// A time without a zone is in `zone`.
pub(crate) fn read(bytes: &[u8], format: Format, zone: Tz, stay_text: &[String]) -> Result<RecordBatch> {
    let mut text = Vec::new();
    if !matches!(format, Format::Arrow) {
        weir_text::decode_text(bytes).read_to_end(&mut text)?;
    }
    let table = match format {
        Format::Arrow => return whole(arrow::ipc::reader::StreamReader::try_new(bytes, None)?),
        _ if text.trim_ascii().is_empty() => return Ok(RecordBatch::new_empty(Schema::empty().into())),
        Format::Csv if text.trim_ascii_start().starts_with(b"{") || text.starts_with(b"[{") => {
            return Err(ArrowError::ParseError(
                "it looks like JSON; set output = \"json\", and print an object a line".into(),
            ));
        }
        Format::Csv => {
            let (header, _) =
                arrow::csv::reader::Format::default().with_header(true).infer_schema(&text[..], Some(0))?;
            let is_odd = |name: &str| {
                name.is_empty() || name != name.trim() || name.contains([';', '\t']) || name.contains("  ")
            };
            if let Some(odd) = header.fields().iter().find(|field| is_odd(field.name())) {
                let remedy =
                    "print a name for each column, with bare commas between them, as pandas' to_csv(index=False) does";
                return Err(ArrowError::ParseError(format!("{:?} is no column's name; {remedy}", odd.name())));
            }
            let texts = weir_store::schema(header.fields().iter().map(|field| (&**field.name(), DataType::Utf8)));
            whole(arrow::csv::ReaderBuilder::new(texts).with_header(true).build(&text[..])?)?
        }
        Format::Json => {
            let text = nullify_json_tokens(text);
            let (schema, _) = arrow::json::reader::infer_json_schema(&text[..], None)?;
            whole(arrow::json::ReaderBuilder::new(schema.into()).with_coerce_primitive(true).build(&text[..])?)?
        }
    };
    let column = |(field, column): (&Arc<Field>, &ArrayRef)| match stay_text.contains(field.name()) {
        true => column.clone(),
        false => typed(column, matches!(format, Format::Csv), zone),
    };
    let columns: Vec<ArrayRef> = table.schema_ref().fields().iter().zip(table.columns()).map(column).collect();
    let field = |(field, column): (&Arc<Field>, &ArrayRef)| Field::new(field.name(), column.data_type().clone(), true);
    let fields: Vec<Field> = table.schema_ref().fields().iter().zip(&columns).map(field).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}

/// Replaces each bare NaN or infinity in `json` with `null`.
pub(crate) fn nullify_json_tokens(json: Vec<u8>) -> Vec<u8> {
    replace_json_tokens(&json, |_, output| output.extend_from_slice(b"null")).unwrap_or(json)
}

pub(crate) fn whole(reader: impl arrow::array::RecordBatchReader) -> Result<RecordBatch> {
    concat_batches(&reader.schema(), &reader.collect::<Result<Vec<_>>>()?)
}

/// Times as instants, where those without a zone are in `zone`. Any other column stays as it is.
pub(crate) fn in_zone(column: &ArrayRef, zone: Tz) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Timestamp(_, None) => {
            let local = cast(column, &DataType::Timestamp(TimeUnit::Microsecond, None))?;
            let instant = |time: i64| from_local(weir_store::time::utc(time).naive_utc(), zone);
            time_array(Vec::from_iter(
                local.as_primitive::<TimestampMicrosecondType>().iter().map(|it| it.map(instant)),
            ))
        }
        kind if kind.is_string() => typed(&cast(column, &DataType::Utf8)?, false, zone),
        _ => column.clone(),
    })
}

/// A column of text as the type that all of its values have. A code such as 007, +358 or 12E3 stays text.
fn typed(column: &ArrayRef, may_be_numbers: bool, zone: Tz) -> ArrayRef {
    let Some(texts) = column.as_string_opt::<i32>() else { return column.clone() };
    // R writes NA for a missing number.
    let known = || texts.iter().flatten().filter(|&text| text != "NA");
    let all = |holds: fn(&str) -> bool| known().next().is_some() && known().all(holds);
    let is_number = |text: &str| {
        let digits = text.trim_prefix('-');
        let whole = digits.split('.').next().unwrap_or_default();
        let is_code = text.starts_with('+')
            || whole.len() > 1 && whole.starts_with('0')
            || digits.len() > 18 && digits.bytes().all(|byte| byte.is_ascii_digit())
            || whole.contains('E') && !digits.contains(['+', '-']);
        let is_hexadecimal = text.bytes().all(|byte| byte.is_ascii_hexdigit());
        !is_hexadecimal && is_non_finite(text.as_bytes()) || !is_code && text.parse::<f64>().is_ok()
    };
    let kind = match () {
        () if texts.null_count() == texts.len() => return new_null_array(&DataType::Null, texts.len()),
        () if may_be_numbers && all(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)) => {
            DataType::Int64
        }
        () if may_be_numbers && all(is_number) => DataType::Float64,
        () if may_be_numbers && all(|text| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")) => {
            DataType::Boolean
        }
        () if all(|text| text.len() == 10 && text.parse::<chrono::NaiveDate>().is_ok()) => DataType::Date32,
        () if all(|text| text.len() >= 16) => {
            let reading = Reading::plain(weir_ingest::Format::Csv, zone);
            // Digits alone would be read as an epoch, and the end of 08:00-09:00 as an offset.
            let is_plain = |text: &str| text.get(13..14) == Some(":") && matches!(text.get(16..17), None | Some(":"));
            let instant = |text: &str| parse_time(text.as_bytes(), &reading).ok().filter(|_| is_plain(text));
            let times: Option<Vec<Option<i64>>> =
                texts.iter().map(|text| text.map_or(Some(None), |text| instant(text).map(Some))).collect();
            return times.map_or_else(|| column.clone(), time_array);
        }
        () => return column.clone(),
    };
    // This cast gives null for `NA`, and for the spellings of NaN and infinity that Arrow does not know.
    cast(column, &kind).and_then(|values| cast_finite(&values, &kind)).unwrap_or_else(|_| column.clone())
}
