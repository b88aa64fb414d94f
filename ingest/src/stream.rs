//! A `[streams.NAME]` section.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use ring::hmac;
use serde::Deserialize;
use weir_store::time::{DAY, SECOND, Span};
use weir_store::{Column, Store, TableKind, TableSpec, time_type};

use crate::access::Secret;
use crate::disambiguate::{NanosecondIndex, PassIndex};
use crate::{Error, Names, Result};

/// The column that a stream without an event time gains.
const ARRIVAL: &str = "time";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamConfig {
    /// A list of `"name type"`. The types are `text`, `timestamp`, `double`, `bigint` and `boolean`. Required.
    columns: Vec<Column>,
    /// The column, or list of columns, that names the vehicle or sensor. Traffic, LISA and anomaly views need one.
    /// Default: none.
    key: Option<Names>,
    /// The event time. Without it, Weir adds the column `time`, stamps rows on arrival and keeps repeats.
    /// Default: none.
    time: Option<String>,
    /// How far rows may be out of order before they are [late](views.md#the-watermark). Default: `"2s"`.
    lateness: Option<Span>,
    /// `"keep"` stores equal rows again. Default: `"drop"`.
    #[serde(default)]
    repeats: Repeats,
    /// Accepts rows that are more than a day ahead. Default: `false`.
    #[serde(default)]
    forecast: bool,
    /// See [retention](operations.md#retention). Default: none.
    retention: Option<Span>,
    /// A secret. See [pseudonyms](access.md#pseudonyms). Default: none.
    pseudonym: Option<Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Repeats {
    #[default]
    Drop,
    Keep,
}

/// A checked stream definition.
#[derive(Debug)]
pub struct Stream {
    pub name: Arc<str>,
    pub spec: TableSpec,
    /// How long after an interval's end its rows may still arrive on time, in microseconds.
    pub lateness: i64,
    /// How many columns the input has. An arrival time, if any, comes after them.
    pub(crate) declared: usize,
    pub(crate) forecast: bool,
    pub(crate) pseudonym: Option<hmac::Key>,
    pub(crate) nanosecond_index: NanosecondIndex,
    pub(crate) pass_index: PassIndex,
}

impl Stream {
    pub fn new(name: &str, config: StreamConfig) -> Result<Self> {
        let refuse = |reason: String| Error::Config(format!("stream `{name}`: {reason}"));
        let mut fields: Vec<Field> = config.columns.into_iter().map(|column| column.0).collect();
        let declared = fields.len();
        if config.time.is_none() {
            if let Some(field) = fields.iter().find(|field| field.name().eq_ignore_ascii_case(ARRIVAL)) {
                let column = field.name();
                return Err(refuse(format!("add time = \"{column}\", or rename that column to stamp rows on arrival")));
            }
            fields.push(Field::new(ARRIVAL, time_type(), true));
        }
        let repeated =
            |(at, field): &(usize, &Field)| fields[..*at].iter().any(|it| it.name().eq_ignore_ascii_case(field.name()));
        if let Some((_, field)) = fields.iter().enumerate().find(repeated) {
            return Err(refuse(format!("the column `{}` is declared twice", field.name())));
        }
        let find = |role: &str, column: &str| {
            let found = fields.iter().position(|field| field.name() == column);
            found.ok_or_else(|| refuse(format!("its {role} `{column}` is not one of its columns")))
        };
        let time = find("time", config.time.as_deref().unwrap_or(ARRIVAL))?;
        let key =
            config.key.iter().flat_map(Names::list).map(|column| find("key", column)).collect::<Result<Vec<_>>>()?;
        if declared == 0 {
            return Err(refuse("it has no columns".into()));
        }
        if *fields[time].data_type() != time_type() {
            return Err(refuse(format!("its time `{}` must be declared as timestamp", fields[time].name())));
        }
        if config.pseudonym.is_some()
            && (key.is_empty() || key.iter().any(|&at| *fields[at].data_type() != DataType::Utf8))
        {
            return Err(refuse("a pseudonym needs a key of text columns".into()));
        }
        let secret = config
            .pseudonym
            .map(|secret| secret.read_strong())
            .transpose()
            .map_err(|error| refuse(error.to_string()))?;
        let spec = TableSpec {
            key,
            keep_repeats: config.repeats == Repeats::Keep || config.time.is_none(),
            retention: config.retention.map(|span| span.0),
            ..TableSpec::new(name, TableKind::Stream, Arc::new(Schema::new(fields)), Some(time))
        };
        Ok(Self {
            name: name.into(),
            spec,
            lateness: config.lateness.map_or(2 * SECOND, |span| span.0),
            declared,
            forecast: config.forecast,
            pseudonym: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
            nanosecond_index: NanosecondIndex::default(),
            pass_index: PassIndex::default(),
        })
    }

    /// A stream that is never stored, so that a table or a sample is read as any input is. A key comes first.
    pub(crate) fn unstored(fields: Vec<Field>, keyed: bool) -> Result<Self> {
        let key = fields.first().filter(|_| keyed).map(|field| Names::One(field.name().clone()));
        let columns = fields.into_iter().map(Column).collect();
        Self::new("lookup", StreamConfig { columns, key, ..StreamConfig::default() })
    }

    /// Whether a row must have a value in this column.
    pub(crate) fn requires(&self, column: usize) -> bool {
        self.spec.key.contains(&column) || self.spec.time == Some(column)
    }

    /// The latest event time that it takes at `now`.
    pub(crate) fn latest_time(&self, now: i64) -> i64 {
        if self.forecast { i64::MAX } else { now + DAY }
    }

    /// Stored rows of `origin`, with this stream's columns in order, as rows of this stream.
    pub fn adopt(&self, origin: &Self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        let needs_value = |at: &usize| self.requires(*at) && columns[*at].null_count() > 0;
        if let Some(at) = (0..columns.len()).find(needs_value) {
            return Err(Error::Input(format!(
                "`{}` needs `{}`, which some rows lack",
                self.name,
                self.spec.schema.field(at).name()
            )));
        }
        let unfit = |error| Error::Input(format!("the rows of `{}` do not fit `{}`: {error}", origin.name, self.name));
        RecordBatch::try_new(self.spec.schema.clone(), columns.clone()).map_err(unfit)?;
        let disguised = |at: &usize| origin.spec.key_names().contains(&self.spec.schema.field(*at).name().as_str());
        if origin.pseudonym.is_none() || !self.spec.key.iter().all(disguised) {
            self.disguise(&mut columns);
        }
        RecordBatch::try_new(self.spec.schema.clone(), columns).map_err(unfit)
    }

    /// The columns that the input gives.
    pub(crate) fn fields(&self) -> &[Arc<Field>] {
        &self.spec.schema.fields()[..self.declared]
    }

    /// Replaces the key columns by their pseudonyms, if the stream has them.
    pub(crate) fn disguise(&self, columns: &mut [ArrayRef]) {
        let Some(secret) = &self.pseudonym else { return };
        for &at in &self.spec.key {
            let keys = columns[at].as_string::<i32>().iter();
            columns[at] = Arc::new(keys.map(|key| key.map(|key| pseudonym(secret, key))).collect::<StringArray>());
        }
    }

    /// Equal for streams whose pseudonyms are, and empty without any.
    pub fn pseudonym_mark(&self) -> String {
        let mark = self.pseudonym.as_ref().map(|secret| pseudonym(secret, &format!("\0{:?}", self.spec.key_names())));
        mark.unwrap_or_default()
    }

    /// Refuses a change of pseudonyms, under which one vehicle would become two.
    /// Returns the note that records the setting, if that is yet to be stored.
    pub(crate) fn check_pseudonym(&self, store: &Store) -> Result<Option<(String, String)>> {
        let note = format!("pseudonym/{}", self.name);
        let (mark, stored) = (self.pseudonym_mark(), store.note(&note)?);
        if stored.as_ref().is_some_and(|stored| *stored != mark)
            && store.snapshot().table(&self.name).is_ok_and(|table| table.rows() > 0)
        {
            return Err(Error::Config(format!(
                "stream `{}` has rows that were stored under another `pseudonym` setting, secret or key; restore that, or use a new stream name",
                self.name
            )));
        }
        Ok((stored.as_ref() != Some(&mark)).then_some((note, mark)))
    }
}

/// The first 128 bits of HMAC-SHA-256, in hexadecimal.
fn pseudonym(secret: &hmac::Key, key: &str) -> String {
    let tag = hmac::sign(secret, key.as_bytes());
    format!("{:032x}", tag.as_ref().first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes)))
}
