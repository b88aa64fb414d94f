//! A small table with one row per node or event: CSV with a header, or the attributes of a layer.

use std::path::{Path, PathBuf};

use weir_geo::{Layer, TextTable, attributes};
use weir_ingest::is_null;
use weir_text::{Error, TextFile, has_extension, parse_number};

pub(crate) struct Table {
    path: PathBuf,
    text: TextTable,
    /// The header's place among the rows.
    header: usize,
}

impl Table {
    /// Its header is the first early row that has the column `known`.
    pub(crate) fn read(path: &Path, known: &[&str]) -> Result<Self, Error> {
        let records = match path {
            _ if has_extension(path, "dbf") => Some(attributes(path)?),
            _ if Layer::is_named(path) => {
                Some(Layer::read(path)?.features.into_iter().map(|feature| feature.properties).collect())
            }
            _ => None,
        };
        let text = records.map_or_else(
            || TextTable::parse(&TextFile::read(path)?, b','),
            |records| Ok(TextTable::of_records(&records)),
        )?;
        let has_known =
            |row: &weir_geo::Row| row.fields().any(|field| known.iter().any(|name| field.eq_ignore_ascii_case(name)));
        let table =
            Self { path: path.into(), header: text.rows.iter().take(20).position(has_known).unwrap_or(0), text };
        let width = table.text.rows.get(table.header).ok_or_else(|| table.error("it is empty"))?.fields().count();
        match table.rows().iter().find(|row| row.fields().skip(width).any(|extra| !extra.is_empty())) {
            Some(row) => Err(table.error(format!("line {} has more fields than the header", row.line()))),
            None => Ok(table),
        }
    }

    pub(crate) fn error(&self, reason: impl ToString) -> Error {
        Error::new(&self.path, reason)
    }

    pub(crate) fn rows(&self) -> &[weir_geo::Row] {
        &self.text.rows[self.header + 1..]
    }

    /// The first of `names` that it has.
    pub(crate) fn column(&self, names: &[&str]) -> Result<usize, Error> {
        let headings = || self.text.rows[self.header].fields();
        let find = |name: &&str| {
            headings().position(|it| it == *name).or_else(|| headings().position(|it| it.eq_ignore_ascii_case(name)))
        };
        let known = || headings().collect::<Vec<_>>().join(", ");
        names
            .iter()
            .find_map(find)
            .ok_or_else(|| self.error(format!("it has no column `{}`; its columns are: {}", names[0], known())))
    }

    /// Reads each row's cell in a column.
    pub(crate) fn parse<T, E: std::fmt::Display>(
        &self,
        column: usize,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Result<Vec<T>, Error> {
        let cell = |row: &weir_geo::Row| {
            parse(row.get(column).as_bytes())
                .map_err(|what| self.error(format!("line {}: {:?} {what}", row.line(), row.get(column))))
        };
        self.rows().iter().map(cell).collect()
    }

    /// A missing one is not a number.
    pub(crate) fn numbers(&self, name: &str) -> Result<Vec<f64>, Error> {
        let number = |text: &[u8]| {
            if is_null(text) { Ok(f64::NAN) } else { parse_number(text, self.text.delimiter == b';') }
        };
        self.parse(self.column(&[name])?, number)
    }
}
