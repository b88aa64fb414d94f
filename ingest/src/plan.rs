//! How a source spells its records, and that spelling fitted to a stream.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use weir_store::time_array;

use crate::decode::GTFS_FIELDS;
use crate::decode::grid::GRID_FIELDS;
use crate::decode::{time, wide};
use crate::disambiguate::{Assembled, InexactTime};
use crate::lookup::LookupConfig;
use crate::mapping::Rule;
use crate::records::Records;
use crate::refine::{Refine, Refined};
use crate::{Decoded, Error, MAX_MESSAGE, MAX_RECORD, Mapping, Precision, Result, Sql, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Csv,
    /// Objects: one, one per line, or in an array.
    #[serde(alias = "ndjson", alias = "jsonl")]
    Json,
    /// `name=value&…`, as in a URL's query.
    Form,
    /// InfluxDB line protocol.
    Influx,
    #[serde(alias = "gtfs-rt")]
    GtfsRealtime,
    /// ESRI ASCII or GeoTIFF.
    Grid,
}

impl Format {
    /// Whether it is lines of text. Otherwise it is read a whole message or file at a time.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::GtfsRealtime | Self::Grid)
    }
}

/// How a source or a file spells its records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub format: Format,
    /// The zone of times that name none.
    pub zone: Tz,
    /// A strftime pattern, for times that are not ISO 8601 or epochs.
    pub time_format: Option<String>,
    /// The unit of epochs. In line protocol, it is that of the line's timestamp.
    pub precision: Option<Precision>,
    /// Whether the user can set `time_format` and `precision` for this input, so that a message may suggest them.
    pub has_time_options: bool,
    pub fields: Mapping,
    /// The path of a JSON array whose elements are the records.
    pub expand: Option<String>,
    /// A SQL condition that a record must meet.
    pub filter: Option<String>,
    pub lookup: Option<LookupConfig>,
    /// One line per time, and one column per key.
    pub wide: bool,
    /// For a wide table without a time column: the time of its first line, and the step to each next.
    pub steps: Option<(i64, i64)>,
    /// One line per message: its topic, and then its payload.
    pub recorded: bool,
}

impl Reading {
    /// Every column from the field of its own name.
    pub fn plain(format: Format, zone: Tz) -> Self {
        Self {
            format,
            zone,
            time_format: None,
            precision: None,
            has_time_options: true,
            fields: Mapping::default(),
            expand: None,
            filter: None,
            lookup: None,
            wide: false,
            steps: None,
            recorded: false,
        }
    }

    /// Whether it says no more than a file's own format and the configured zone would.
    pub fn is_plain(&self, zone: Tz) -> bool {
        let Self { format, time_format, precision, fields, expand, filter, .. } = self;
        let is_guessed = matches!(format, Format::Csv | Format::Json);
        is_guessed
            && self.zone == zone
            && precision.is_none()
            && fields.is_empty()
            && [time_format, expand, filter].iter().all(|it| it.is_none())
    }

    /// The unit of the epochs in a record's fields, if one is stated.
    pub(crate) fn get_column_precision(&self) -> Option<Precision> {
        self.precision.filter(|&precision| precision != Precision::Auto && self.format != Format::Influx)
    }
}

/// A field that the decoder fills.
pub(crate) struct Input {
    pub field: Field,
    pub rule: Rule,
    /// The stream's column of that name.
    pub place: Option<usize>,
}

/// A checked way from a source's records to a stream's rows.
pub struct Plan {
    pub stream: Arc<Stream>,
    pub reading: Reading,
    /// Those that the record itself holds come first.
    pub(crate) inputs: Vec<Input>,
    /// What the record calls those.
    pub(crate) names: Vec<String>,
    /// The input that is named as the event time.
    pub(crate) time: Option<usize>,
    refine: Option<Refine>,
}

impl Plan {
    /// Refuses what cannot work for this stream, and a transport with or without topics. Without
    /// `sql`, the reading can have no filter and no computed column.
    pub fn new(stream: Arc<Stream>, reading: Reading, has_topic: bool, sql: Option<&dyn Sql>) -> Result<Arc<Self>> {
        let pattern = reading.time_format.as_deref().map_or(Ok(()), time::check_format);
        pattern.map_err(|what| Error::Input(format!("time_format {what}")))?;
        let fields = reading.fields.resolve(&stream, has_topic || reading.recorded, reading.lookup.is_some())?;
        let inputs =
            fields.iter().enumerate().filter(|(_, (_, rule))| !rule.is_only_computed() && rule.lookup.is_none());
        let input = |(at, (field, rule)): (usize, &(Field, Rule))| Input {
            field: field.clone(),
            rule: rule.clone(),
            place: Some(at).filter(|&at| at < stream.declared),
        };
        let mut inputs: Vec<Input> = inputs.map(input).collect();
        inputs.sort_by_key(|input| !input.rule.reads_record());
        let in_record = inputs.iter().filter(|input| input.rule.reads_record());
        let names = in_record.map(|input| input.rule.from.clone().unwrap_or(input.field.name().clone())).collect();
        let time = inputs.iter().position(|input| input.place == stream.spec.time);
        let mut plan = Self { stream, reading, inputs, names, time, refine: None };
        plan.check().map_err(Error::Input)?;
        plan.refine = Refine::new(&plan, &fields, sql)?;
        Ok(Arc::new(plan))
    }

    fn check(&self) -> Result<(), String> {
        let Reading { format, expand, wide, fields, .. } = &self.reading;
        if *wide {
            wide::Cell::of(&self.stream)?;
            if *format != Format::Csv || !fields.is_empty() {
                return Err("a wide table must be CSV, and takes no `fields`".into());
            }
        }
        if expand.as_ref().is_some_and(|path| *format != Format::Json || path.split('.').any(str::is_empty)) {
            return Err("`expand` takes the path of an array in JSON, such as \"data\"".into());
        }
        if expand.is_none() && self.inputs.iter().any(|input| input.rule.outer_path().is_some()) {
            return Err("in `fields`, a path that starts with `$.` applies only with `expand`".into());
        }
        let names: Vec<String> = self.names.iter().map(|name| name.to_lowercase()).collect();
        if let Some(name) =
            names.iter().find(|name| *format == Format::GtfsRealtime && !GTFS_FIELDS.contains(&name.as_str()))
        {
            return Err(format!("GTFS-Realtime has no field `{name}`; its fields are {}", GTFS_FIELDS.join(", ")));
        }
        if let Some(name) = names.iter().find(|name| *format == Format::Grid && !GRID_FIELDS.contains(&name.as_str())) {
            let advice = "in a source's `fields`, read a column from one of those, or the time from the file's name: time = { file = true }";
            return Err(format!("a grid has no `{name}`, only x, y and value; {advice}"));
        }
        let holds = |outer: &String, inner: &String| {
            let rest = inner.strip_prefix(outer.as_str());
            rest.is_some_and(|rest| rest.is_empty() || *format == Format::Json && rest.starts_with('.'))
        };
        match names.iter().find(|outer| names.iter().filter(|inner| holds(outer, inner)).count() > 1) {
            Some(name) => {
                Err(format!("in `fields`, two columns are read from `{name}`; compute one from the other with `sql`"))
            }
            None if names.is_empty() => Err("in `fields`, no column is read from the record".into()),
            None => Ok(()),
        }
    }

    pub(crate) fn longest_record(&self) -> usize {
        if self.reading.expand.is_some() || self.reading.format == Format::Grid { MAX_MESSAGE } else { MAX_RECORD }
    }

    /// Whether decoded values pass a look-up, a filter or SQL. A row's key and time are checked after those.
    pub(crate) fn refines(&self) -> bool {
        self.refine.is_some()
    }

    /// Makes the stream's rows from an array per input. The columns of `inexact_times` are indices of inputs.
    pub(crate) fn assemble(
        &self,
        inputs: Vec<ArrayRef>,
        inexact_times: Vec<InexactTime>,
        records: &Records,
        now: i64,
    ) -> weir_store::Result<Assembled> {
        let Refined { mut columns, rejects, filtered, unmatched, inexact_times, input_rows } = match &self.refine {
            Some(refine) => refine.apply(self, inputs, &inexact_times, records, now)?,
            None => {
                let mut placed: Vec<_> = self.inputs.iter().filter_map(|input| input.place).zip(inputs).collect();
                placed.sort_by_key(|(place, _)| *place);
                let to_output =
                    |time: InexactTime| Some(InexactTime { column: self.inputs[time.column].place?, ..time });
                Refined {
                    columns: placed.into_iter().map(|(_, values)| values).collect(),
                    inexact_times: inexact_times.into_iter().filter_map(to_output).collect(),
                    ..Refined::default()
                }
            }
        };
        if columns.len() < self.stream.spec.schema.fields().len() {
            columns.push(time_array(vec![now; columns[0].len()]));
        }
        self.stream.disguise(&mut columns);
        let rows = RecordBatch::try_new(self.stream.spec.schema.clone(), columns)?;
        Ok(Assembled {
            decoded: Decoded { rows, rejects, filtered, unmatched },
            inexact_times,
            record_indices: self.refines().then_some(input_rows),
        })
    }
}
