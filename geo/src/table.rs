//! Small delimited tables that describe nodes or links.

use geojson::JsonObject;
use serde_json::Value;

use crate::{Error, TextFile};

/// The filled rows of a delimited file, less comments and the title lines above them.
#[derive(Debug)]
pub struct TextTable {
    pub delimiter: u8,
    pub rows: Vec<Row>,
}

/// One row, with padding removed from its fields.
#[derive(Debug)]
pub struct Row {
    /// Each field, and a line end after it.
    text: Box<str>,
    line: u64,
}

impl Row {
    fn new(fields: impl Iterator<Item = impl AsRef<str>>, line: u64, scratch: &mut String) -> Self {
        scratch.clear();
        fields.for_each(|field| scratch.extend([field.as_ref().trim(), "\n"]));
        Self { text: scratch.as_str().into(), line }
    }

    /// Empty past the last field.
    pub fn get(&self, column: usize) -> &str {
        self.fields().nth(column).unwrap_or("")
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.text.split_terminator(['\n'])
    }

    /// The number of fields that hold something.
    pub fn filled(&self) -> usize {
        self.fields().filter(|field| !field.is_empty()).count()
    }

    pub fn line(&self) -> u64 {
        self.line
    }
}

impl TextTable {
    /// The delimiter is that of tab, semicolon, bar and comma which the most early lines hold, the first if they tie.
    /// Unless that is over half of them, it is `otherwise`.
    pub fn parse(file: &TextFile, otherwise: u8) -> Result<Self, Error> {
        let sample: Vec<&str> = file.text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(50).collect();
        let lines = |mark: &u8| sample.iter().filter(|line| line.trim().as_bytes().contains(mark)).count();
        let delimiter = b",|;\t".iter().copied().max_by_key(lines).filter(|mark| 2 * lines(mark) > sample.len());
        let delimiter = delimiter.unwrap_or(otherwise);
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter);
        let (mut reader, mut record) = (reader.from_reader(file.text.as_bytes()), csv::StringRecord::new());
        let (mut rows, mut scratch) = (Vec::new(), String::new());
        while reader.read_record(&mut record).map_err(|error| file.error(error))? {
            let line = record.position().map_or(0, csv::Position::line);
            if record.as_slice().bytes().any(|byte| matches!(byte, b'\n' | b'\r')) {
                return Err(file.error(format!("a quote on line {line} is not closed on that line")));
            }
            if !record.as_slice().trim().is_empty() {
                rows.push(Row::new(
                    record.iter().filter(|field| delimiter != b' ' || !field.trim().is_empty()),
                    line,
                    &mut scratch,
                ));
            }
        }
        let width = rows.iter().rfind(|row| !row.text.starts_with('#')).map_or(0, |row| row.fields().count());
        rows.retain(|row| !(row.text.starts_with('#') && (delimiter == b' ' || row.fields().count() != width)));
        let titles = rows.iter().position(|row| row.filled() > 1).unwrap_or(0);
        rows.drain(..titles);
        Ok(Self { delimiter, rows })
    }

    /// A header, and a row per record.
    pub fn of_records(records: &[JsonObject]) -> Self {
        let names: std::collections::BTreeSet<&String> = records.iter().flat_map(JsonObject::keys).collect();
        let cell = |value: Option<&Value>| match value {
            None | Some(Value::Null) => String::new(),
            Some(value) => value.as_str().map_or_else(|| whole(value.to_string()), Into::into),
        };
        let row = |(record, number): (&JsonObject, u64)| {
            Row::new(names.iter().map(|name| cell(record.get(*name)).replace('\n', " ")), number, &mut String::new())
        };
        let header = Row::new(names.iter(), 0, &mut String::new());
        Self { delimiter: b',', rows: [header].into_iter().chain(records.iter().zip(1..).map(row)).collect() }
    }

    /// The first column whose heading ends with one of `names`, as a word.
    fn column(&self, names: &[&str]) -> Option<usize> {
        let is_named = |heading: &str| {
            heading.rsplit(['_', ' ']).next().is_some_and(|word| names.contains(&word.to_lowercase().as_str()))
        };
        self.rows.first()?.fields().position(is_named)
    }

    /// The columns of east and north, and whether those are longitude and latitude.
    pub(crate) fn coordinate_columns(&self) -> Option<((usize, usize), bool)> {
        let degrees = self.column(&["lon", "lng", "long", "longitude"]).zip(self.column(&["lat", "latitude"]));
        let planar = self.column(&["x", "xcoord", "easting"]).zip(self.column(&["y", "ycoord", "northing"]));
        degrees.map(|columns| (columns, true)).or(planar.map(|columns| (columns, false)))
    }

    /// What the rows below the header have in the configured column, or else in the first that is named as an id.
    pub(crate) fn ids(&self, file: &TextFile, config: &crate::NeighboursConfig) -> Result<Vec<String>, Error> {
        let (header, rows) = self.rows.split_first().ok_or_else(|| file.error("it is empty"))?;
        let named = |name: &String| header.fields().position(|heading| heading.eq_ignore_ascii_case(name));
        let usual = || self.column(&["id", "nodeid", "node", "sensor", "station", "name"]);
        let column = config.id.as_ref().map_or_else(|| config.likely_id.as_ref().and_then(named).or_else(usual), named);
        let known = || header.fields().collect::<Vec<_>>().join(", ");
        let column = column
            .ok_or_else(|| file.error(format!("name its column of ids with `id`; its header has: {}", known())))?;
        Ok(rows.iter().map(|row| row.get(column).into()).collect())
    }
}

/// An id of 7 that went through a column of decimals, as it was.
pub(crate) fn whole(mut id: String) -> String {
    id.truncate(id.strip_suffix(".0").filter(|digits| digits.parse::<i64>().is_ok()).map_or(id.len(), str::len));
    id
}

/// With a decimal point or comma.
pub(crate) fn number(text: &str) -> Option<f64> {
    weir_text::parse_number(text.as_bytes(), true).ok().filter(|number| number.is_finite())
}

pub(crate) fn point(file: &TextFile, row: &Row, (x, y): (usize, usize), in_degrees: bool) -> Result<(f64, f64), Error> {
    let point = number(row.get(x)).zip(number(row.get(y))).filter(|&point| !in_degrees || crate::is_position(point));
    point.ok_or_else(|| {
        file.error(format!("line {} has no position{}", row.line(), if in_degrees { " in degrees" } else { "" }))
    })
}

/// The longitude and latitude of each row that has them, in a table such as GTFS's `stops.txt`.
pub fn positions(file: &TextFile) -> Result<Vec<(f64, f64)>, Error> {
    let table = TextTable::parse(file, b',')?;
    let Some(((lon, lat), true)) = table.coordinate_columns() else {
        return Err(file.error("its header needs the columns `lat` and `lon`, or `stop_lat` and `stop_lon`"));
    };
    let placed = table.rows[1..].iter().filter(|row| !row.get(lon).is_empty() || !row.get(lat).is_empty());
    placed.map(|row| point(file, row, (lon, lat), true)).collect()
}
