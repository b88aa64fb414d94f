//! A source's look-up table, such as stations with their coordinates.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use weir_store::time::Clock;

use crate::decode::csv::DELIMITERS;
use crate::mapping::Rule;
use crate::rejects::{Problem, Reject};
use crate::{Document, Error, Format, Plan, Reading, Result, Stream};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupConfig {
    /// CSV, or JSON if its extension has `json` in it. It is read at the start, and held in memory. Required.
    file: PathBuf,
    /// The source's field to match. Required.
    on: String,
    /// The table's column to match it with. Default: the same name as `on`.
    key: Option<String>,
    /// For JSON, the array that holds the rows, such as `"features"` in GeoJSON. Default: none.
    expand: Option<String>,
}

impl LookupConfig {
    pub(crate) fn within(&self, base: &Path) -> Self {
        Self { file: base.join(&self.file), ..self.clone() }
    }
}

pub(crate) struct Lookup {
    /// The input that is matched.
    on: usize,
    rows: HashMap<Box<str>, u32>,
    columns: Vec<ArrayRef>,
}

impl Lookup {
    /// Reads the columns of the table that the `wanted` fields name.
    pub(crate) fn read(config: &LookupConfig, plan: &Plan, wanted: Vec<(Field, Rule)>) -> Result<Self> {
        let refuse =
            |reason: &dyn std::fmt::Display| Error::Input(format!("`lookup` {}: {reason}", config.file.display()));
        let on = plan.inputs.iter().position(|input| *input.field.name() == config.on);
        let on = on.ok_or_else(|| refuse(&format!("`{}` is not a field that the source reads", config.on)))?;
        if wanted.is_empty() {
            return Err(refuse(&"no field uses it; add one such as lat = { lookup = \"latitude\" }"));
        }
        let key = (plan.inputs[on].field.clone(), Rule::default().read_from(config.key.as_ref().unwrap_or(&config.on)));
        let wanted =
            wanted.into_iter().map(|(field, rule)| (field, rule.read_from(rule.lookup.as_deref().unwrap_or(""))));
        let table = table(config, plan, [key].into_iter().chain(wanted).collect()).map_err(|error| refuse(&error))?;
        let columns = table.columns()[1..table.num_columns() - 1].to_vec();
        let (keys, mut rows) =
            (cast(table.column(0), &DataType::Utf8).map_err(|error| refuse(&error))?, HashMap::new());
        for (key, row) in keys.as_string::<i32>().iter().flatten().zip(0u32..) {
            let differs =
                |other: u32| columns.iter().any(|it| *it.slice(row as usize, 1) != *it.slice(other as usize, 1));
            if rows.insert(key.into(), row).is_some_and(differs) {
                return Err(refuse(&format!("it has {key:?} twice, with different values")));
            }
        }
        Ok(Self { on, rows, columns })
    }

    /// The table's row for each of the decoded `inputs`, or null.
    pub(crate) fn find(&self, inputs: &[ArrayRef]) -> weir_store::Result<UInt32Array> {
        let keys = cast(&inputs[self.on], &DataType::Utf8)?;
        Ok(keys.as_string::<i32>().iter().map(|key| self.rows.get(key?).copied()).collect())
    }

    pub(crate) fn columns(&self, rows: &UInt32Array) -> weir_store::Result<Vec<ArrayRef>> {
        Ok(self.columns.iter().map(|column| take(column, rows, None)).collect::<Result<_, _>>()?)
    }

    /// Says what a row's key is, which the table lacks, beside one that it has.
    pub(crate) fn miss(&self, plan: &Plan, inputs: &RecordBatch, row: usize) -> String {
        let (name, key) =
            (plan.inputs[self.on].field.name(), array_value_to_string(inputs.column(self.on), row).unwrap_or_default());
        let known = self.rows.iter().min_by_key(|(_, row)| **row).map_or_default(|(key, _)| &**key);
        let problem = Problem::because(
            format!("the look-up table lacks this `{name}`"),
            format!("found {key:.80?}; its first is {known:?}"),
        );
        Reject::new(&plan.stream, problem, &[]).reason
    }
}

/// The table's `fields`, and a last column that is of no use here.
fn table(config: &LookupConfig, plan: &Plan, fields: Vec<(Field, Rule)>) -> Result<RecordBatch> {
    let is_json = config.file.extension().is_some_and(|it| it.to_string_lossy().to_lowercase().contains("json"));
    let reading = Reading {
        fields: fields.iter().map(|(field, rule)| (field.name().clone(), rule.clone())).collect(),
        expand: config.expand.clone(),
        has_time_options: false,
        ..Reading::plain(if is_json { Format::Json } else { Format::Csv }, plan.reading.zone)
    };
    let stream = Arc::new(Stream::unstored(fields.into_iter().map(|(field, _)| field).collect(), true)?);
    let text = weir_text::decode_text(std::fs::File::open(&config.file)?);
    let mut batches = Vec::new();
    for decoded in Document::new(Plan::new(stream.clone(), reading, false, None)?, text, Clock::system().now()) {
        let decoded = decoded?;
        // A title above the header has at most one cell. Any other reject would be a row that is missed.
        let cells = |line: &[u8]| {
            line.split(|byte| DELIMITERS.contains(byte)).filter(|cell| !cell.trim_ascii().is_empty()).count()
        };
        if let Some(reject) = decoded.rejects.iter().find(|reject| is_json || cells(&reject.bytes) > 1) {
            let record = String::from_utf8_lossy(&reject.bytes[..reject.bytes.len().min(200)]);
            return Err(Error::Input(format!("{}, in {record:?}", reject.reason)));
        }
        batches.push(decoded.rows);
    }
    let table = concat_batches(&stream.spec.schema, &batches).map_err(weir_store::Error::from)?;
    if table.num_rows() == 0 { Err(Error::Input("it has no rows".into())) } else { Ok(table) }
}
