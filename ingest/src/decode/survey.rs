//! Finds the fields of a sample whose columns nobody has declared yet, and reads them as text.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field};
use jiter::{Jiter, JsonValue};
use weir_text::{is_non_finite, parse_number};

use super::csv::{DELIMITERS, is_blank};
use super::fields::Fields;
use super::time::parse_time;
use super::{GTFS_FIELDS, split_recorded};
use crate::mapping::Rule;
use crate::non_finite::{quote_line_protocol_tokens, quote_token, replace_json_tokens};
use crate::{Document, Error, Format, Plan, Reading, Result, Stream};

/// Names are taken from this many records.
const RECORDS: usize = 500;
const MAX_FIELDS: usize = 1000;

pub struct Survey {
    /// The array whose elements seem to be the records.
    pub expand: Option<String>,
    pub has_header: bool,
    pub fields: Vec<(Origin, StringArray)>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Field(String),
    Topic(usize),
}

impl Survey {
    /// `sample` is the start of a file.
    pub fn of(mut sample: &[u8], reading: &Reading) -> Result<Self> {
        let lines = sample.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !is_blank(line)).take(RECORDS);
        let split = |line| if reading.recorded { split_recorded(line, reading) } else { Some((&[][..], line)) };
        let (topics, lines): (Vec<&[u8]>, Vec<&[u8]>) = lines.filter_map(split).unzip();
        let (mut names, mut expand, mut has_header) = (Vec::new(), None, true);
        match reading.format {
            Format::Csv => {
                let first;
                (first, names, has_header) = headings(&lines, reading);
                // Where every column is text, a title would pass for a row.
                sample = &sample[lines.get(first).and_then(|line| memchr::memmem::find(sample, line)).unwrap_or(0)..];
            }
            Format::Json if reading.recorded => expand = json_paths(&lines.join(&b'\n'), &mut names)?,
            Format::Json => expand = json_paths(sample, &mut names)?,
            Format::Grid => {
                return Err(crate::Error::Input(
                    "a grid's stream has the columns time, x, y and value; write it by hand".into(),
                ));
            }
            Format::Form => names
                .extend(lines.iter().flat_map(|line| url::form_urlencoded::parse(line)).map(|(name, _)| name.into())),
            Format::Influx => {
                let lines = lines.iter().map(|line| quote_line_protocol_tokens(line).unwrap_or_else(|| line.to_vec()));
                let text = String::from_utf8_lossy_owned(lines.collect::<Vec<_>>().join(&b'\n'));
                names.extend(["measurement", "time"].map(String::from));
                for point in influxdb_line_protocol::parse_lines(&text).flatten() {
                    let tags = point.series.tag_set.iter().flatten().map(|(name, _)| name);
                    names.extend(
                        tags.chain(point.field_set.iter().map(|(name, _)| name)).map(|name| name.as_str().into()),
                    );
                }
            }
            // With the feed's own time, every poll would repeat its fixes as new rows.
            Format::GtfsRealtime => names.extend(
                GTFS_FIELDS.into_iter().filter(|name| !["entity", "feed_time"].contains(name)).map(String::from),
            ),
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| !name.is_empty() && seen.insert(name.to_lowercase()));
        if names.is_empty() || names.len() > MAX_FIELDS {
            return Err(Error::Input(format!(
                "it has {} fields, and a stream can have 1 to {MAX_FIELDS}",
                names.len()
            )));
        }
        // A member that is null in one record may be an object in another.
        let paths = names.clone();
        names.retain(|name| {
            reading.format != Format::Json || !paths.iter().any(|path| path.starts_with(&format!("{name}.")))
        });
        let levels = topics
            .iter()
            .filter(|topic| !topic.is_empty())
            .map(|topic| topic.split(|&byte| byte == b'/').count())
            .min();
        let origins: Vec<Origin> =
            names.into_iter().map(Origin::Field).chain((0..levels.unwrap_or(0)).map(Origin::Topic)).collect();
        let values = read(sample, &origins, Reading { expand: expand.clone(), ..reading.clone() })?;
        Ok(Self { expand, has_header, fields: origins.into_iter().zip(values).collect() })
    }
}

fn read(sample: &[u8], origins: &[Origin], mut reading: Reading) -> Result<Vec<StringArray>> {
    let rule = |origin: &Origin| match origin {
        Origin::Field(name) => Rule::default().read_from(name),
        Origin::Topic(level) => Rule::level(*level),
    };
    reading.fields = origins.iter().enumerate().map(|(at, origin)| (at.to_string(), rule(origin))).collect();
    let fields = (0..origins.len()).map(|at| Field::new(at.to_string(), DataType::Utf8, true));
    let stream = Arc::new(Stream::unstored(fields.collect(), false)?);
    let document = Document::new(Plan::new(stream.clone(), reading, false, None)?, sample, 0).lenient();
    let batches = document.map(|decoded| Ok(decoded?.rows)).collect::<Result<Vec<_>>>()?;
    let rows = concat_batches(&stream.spec.schema, &batches).map_err(weir_store::Error::from)?;
    let is_filled = |row| Some(rows.columns()[..origins.len()].iter().any(|column| column.is_valid(row)));
    let rows =
        filter_record_batch(&rows, &(0..rows.num_rows()).map(is_filled).collect()).map_err(weir_store::Error::from)?;
    Ok(rows.columns()[..origins.len()].iter().map(|column| column.as_string().clone()).collect())
}

/// A table's first line, the names of its columns, and whether it states them. Titles above it have one cell.
fn headings(lines: &[&[u8]], reading: &Reading) -> (usize, Vec<String>, bool) {
    let mut fields = Fields::default();
    let mut cells = |line: &[u8], delimiter| -> Vec<String> {
        let text = |cell| String::from_utf8_lossy(cell).into_owned();
        fields.split(line, delimiter, false).map_or_default(|_| fields.iter(line).map(text).collect())
    };
    let filled = |cells: &Vec<String>| cells.iter().filter(|cell| !cell.is_empty()).count();
    let first_row = |delimiter| {
        let rows: Vec<Vec<String>> = lines.iter().take(20).map(|line| cells(line, delimiter)).collect();
        let first = rows.iter().position(|row| filled(row) > 1).unwrap_or(0);
        let row = rows.get(first).cloned().unwrap_or_default();
        (row.len() > 1, rows.iter().filter(|other| other.len() == row.len()).count(), delimiter == b';', row, first)
    };
    let (.., row, first) =
        DELIMITERS.into_iter().map(first_row).max_by_key(|it| (it.0, it.1, it.2, it.3.len())).unwrap_or_default();
    let is_value =
        |cell: &&String| parse_number(cell.as_bytes(), true).is_ok() || parse_time(cell.as_bytes(), reading).is_ok();
    // A cell such as `inf` or `NaN` may be a name or a value.
    let cells = row.iter().filter(|cell| !is_non_finite(cell.as_bytes()));
    if 3 * cells.clone().filter(is_value).count() < cells.count() {
        (first, row, true)
    } else {
        (first, (1..=row.len()).map(|at| format!("column{at}")).collect(), false)
    }
}

/// Adds the paths of the first records, and returns the array to expand, if they are in one.
fn json_paths(text: &[u8], names: &mut Vec<String>) -> Result<Option<String>> {
    let quoted = replace_json_tokens(text, quote_token);
    let mut text = quoted.as_deref().unwrap_or(text);
    let mut records = Vec::new();
    while let Some(start) = memchr::memchr(b'{', text).filter(|_| records.len() < RECORDS) {
        let mut parser = Jiter::new(&text[start..]).with_allow_inf_nan();
        let record = match parser.next_value() {
            Ok(record) => record,
            Err(_) if !records.is_empty() => break,
            Err(error) => {
                let advice =
                    "one object may have at most 16 MiB, so save a longer list as an array, or one object per line";
                return Err(Error::Input(format!("it is not valid JSON ({}); {advice}", error.error_type)));
            }
        };
        text = &text[start + parser.current_index()..];
        records.push(record);
    }
    let mut paths = Paths::default();
    records.iter().for_each(|record| paths.walk(record, ""));
    // A list is the point of its record if it has more to say than the rest.
    let within = |array: &str| paths.leaves.iter().filter(|(_, holder)| holder == array).count();
    let arrays: std::collections::BTreeSet<&str> = paths.leaves.iter().map(|(_, holder)| holder.as_str()).collect();
    let expand = arrays.into_iter().max_by_key(|array| (within(array), !array.is_empty())).unwrap_or_default();
    let name = |(path, holder): &(String, String)| match holder.as_str() {
        holder if holder == expand => Some(path[holder.len()..].to_owned()),
        holder => expand.starts_with(holder).then(|| format!("$.{path}")),
    };
    names.extend(paths.leaves.iter().filter_map(name));
    Ok(expand.strip_suffix('.').map(String::from))
}

#[derive(Default)]
struct Paths {
    /// Each scalar's path, and the path, with its dot, of the nearest array of objects around it.
    leaves: Vec<(String, String)>,
    holder: String,
}

impl Paths {
    fn walk(&mut self, value: &JsonValue, prefix: &str) {
        match value {
            JsonValue::Object(members) => {
                members.iter().for_each(|(name, member)| self.walk(member, &format!("{prefix}{name}.")))
            }
            JsonValue::Array(elements) if matches!(elements.first(), Some(JsonValue::Object(_))) => {
                let outer = std::mem::replace(&mut self.holder, prefix.into());
                elements.iter().take(RECORDS).for_each(|element| self.walk(element, prefix));
                self.holder = outer;
            }
            // A short one is a position, or the like.
            JsonValue::Array(elements) if elements.len() <= 3 => {
                elements.iter().enumerate().for_each(|(at, element)| self.walk(element, &format!("{prefix}{at}.")));
            }
            JsonValue::Array(_) => {}
            _ => self.leaves.push((prefix.trim_suffix('.').into(), self.holder.clone())),
        }
    }
}
