//! What follows decoding, a batch at a time: the look-up, the filter, and the computed columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array, new_empty_array};
use arrow::compute::{can_cast_types, concat, filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimestampMicrosecondType};
use weir_store::time::SECOND;
use weir_store::{time_array, time_type};

use crate::compute::{Computed, compute_column};
use crate::decode::time::{TimeError, Timestamp, YEARS_1_TO_9999};
use crate::disambiguate::InexactTime;
use crate::lookup::Lookup;
use crate::mapping::Rule;
use crate::records::Records;
use crate::rejects::{Problem, Reject};
use crate::{Error, Plan, Result};

/// A compiled expression. It gives one value per row, or fails for the whole batch.
pub trait Formula: Send + Sync {
    fn data_type(&self) -> &DataType;
    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef, String>;
}

/// Compiles expressions whose value depends on one row alone.
pub trait Sql {
    /// `zone` is that of local times in `text` and in its values.
    fn compile(&self, text: &str, input: &SchemaRef, zone: chrono_tz::Tz) -> Result<Box<dyn Formula>, String>;
}

pub(crate) struct Refine {
    /// The plan's inputs, and then the fields that are looked up.
    schema: SchemaRef,
    lookup: Option<Lookup>,
    filter: Option<Box<dyn Formula>>,
    /// One per column of the stream.
    outputs: Vec<Output>,
}

enum Output {
    Field(usize),
    Computed(Box<dyn Formula>),
}

#[derive(Default)]
pub(crate) struct Refined {
    pub columns: Vec<ArrayRef>,
    pub rejects: Vec<Reject>,
    pub filtered: u64,
    pub unmatched: Option<(u64, String)>,
    pub inexact_times: Vec<InexactTime>,
    /// For each row of `columns`, the index of its input row.
    pub input_rows: Vec<usize>,
}

/// The result for a range of input rows.
struct Piece {
    columns: Vec<ArrayRef>,
    /// The filter's value for each input row.
    kept: Option<BooleanArray>,
    inexact_times: Vec<InexactTime>,
}

impl Refine {
    /// `None` if decoded values are the stream's as they are. `fields` start with the stream's columns.
    pub(crate) fn new(plan: &Plan, fields: &[(Field, Rule)], sql: Option<&dyn Sql>) -> Result<Option<Self>> {
        let (reading, declared) = (&plan.reading, plan.stream.fields());
        let computes = fields.iter().any(|(_, rule)| rule.sql.is_some());
        if !computes && reading.filter.is_none() && reading.lookup.is_none() {
            let unused = |(helper, _): &(Field, Rule)| {
                let name = helper.name();
                Error::Input(format!(
                    "in `fields`, `{name}` is not a column of the stream, and no `sql`, `filter` or `lookup` uses it"
                ))
            };
            return fields.get(declared.len()).map(unused).map_or(Ok(None), Err);
        }
        let looked_up: Vec<_> = fields.iter().filter(|(_, rule)| rule.lookup.is_some()).cloned().collect();
        let known = plan.inputs.iter().map(|input| &input.field).chain(looked_up.iter().map(|(field, _)| field));
        let schema = Arc::new(Schema::new(known.cloned().collect::<Vec<_>>()));
        let compile = |role: &str, text: &str, fits: &dyn Fn(&DataType) -> bool| {
            let refuse = |reason: String| Error::Input(format!("{role}: {reason}"));
            let sql = sql.ok_or_else(|| refuse("SQL is not available here".into()))?;
            let formula = sql.compile(text, &schema, reading.zone).map_err(|reason| {
                refuse(reason.replace("Valid fields are", "Only fields that are read or looked up can be used:"))
            })?;
            let kind = formula.data_type();
            if fits(kind) { Ok(formula) } else { Err(refuse(format!("its result, of type {kind}, does not fit"))) }
        };
        let output = |(column, (_, rule)): (&Arc<Field>, &(Field, Rule))| match &rule.sql {
            Some(text) => {
                let fits = |kind: &DataType| can_cast_types(kind, column.data_type()) && !kind.is_nested();
                compile(&format!("the `sql` of `{}`", column.name()), text, &fits).map(Output::Computed)
            }
            None => Ok(Output::Field(schema.index_of(column.name()).map_err(weir_store::Error::from)?)),
        };
        let filter = reading.filter.as_ref().map(|text| compile("`filter`", text, &|kind| *kind == DataType::Boolean));
        Ok(Some(Self {
            lookup: reading.lookup.as_ref().map(|config| Lookup::read(config, plan, looked_up)).transpose()?,
            filter: filter.transpose()?,
            outputs: declared.iter().zip(fields).map(output).collect::<Result<_>>()?,
            schema,
        }))
    }

    pub(crate) fn apply(
        &self,
        plan: &Plan,
        mut fields: Vec<ArrayRef>,
        inexact_inputs: &[InexactTime],
        records: &Records,
        now: i64,
    ) -> weir_store::Result<Refined> {
        let mut places = None;
        if let Some(lookup) = &self.lookup {
            fields.extend(lookup.columns(places.insert(lookup.find(&fields)?))?);
        }
        let (rows, mut refined) = (RecordBatch::try_new(self.schema.clone(), fields)?, Refined::default());
        let mut pieces: Vec<Vec<ArrayRef>> = Vec::new();
        // A batch that fails is halved until the rows at fault stand alone.
        let mut open = Vec::from_iter(Some(0..rows.num_rows()).filter(|all| !all.is_empty()));
        while let Some(range) = open.pop() {
            match self.columns(plan, rows.slice(range.start, range.len()), now) {
                Ok(Piece { columns, kept, inexact_times }) => {
                    let is_kept = |row: &usize| {
                        kept.as_ref()
                            .is_none_or(|kept| kept.is_valid(row - range.start) && kept.value(row - range.start))
                    };
                    for row in range
                        .clone()
                        .filter(|&row| places.as_ref().is_some_and(|places| places.is_null(row)))
                        .filter(is_kept)
                    {
                        let example = || self.lookup.as_ref().map_or_default(|lookup| lookup.miss(plan, &rows, row));
                        refined.unmatched.get_or_insert_with(|| (0, example())).0 += 1;
                    }
                    refined.filtered += (range.len() - columns[0].len()) as u64;
                    let first_row = refined.input_rows.len();
                    refined
                        .inexact_times
                        .extend(inexact_times.iter().map(|it| InexactTime { row: first_row + it.row, ..*it }));
                    refined.input_rows.extend(range.clone().filter(is_kept));
                    pieces.push(columns);
                }
                Err(problem) if range.len() == 1 => {
                    refined.rejects.push(Reject::new(&plan.stream, problem, records.get(range.start)));
                }
                Err(_) => {
                    let middle = range.start.midpoint(range.end);
                    open.extend([middle..range.end, range.start..middle]);
                }
            }
        }
        for (at, column) in plan.stream.fields().iter().enumerate() {
            let parts: Vec<&dyn Array> = pieces.iter().map(|piece| piece[at].as_ref()).collect();
            refined.columns.push(if parts.is_empty() { new_empty_array(column.data_type()) } else { concat(&parts)? });
        }
        self.propagate_inexact_inputs(plan, &rows, inexact_inputs, &mut refined, now)?;
        Ok(refined)
    }

    /// Marks the output times that depend on `inexact_inputs`, which are sorted by row.
    fn propagate_inexact_inputs(
        &self,
        plan: &Plan,
        rows: &RecordBatch,
        inexact_inputs: &[InexactTime],
        refined: &mut Refined,
        now: i64,
    ) -> weir_store::Result<()> {
        let to_output =
            |time: &InexactTime| Some(InexactTime { row: refined.input_rows.binary_search(&time.row).ok()?, ..*time });
        let inputs: Vec<InexactTime> = inexact_inputs.iter().filter_map(to_output).collect();
        for (column, (output, field)) in self.outputs.iter().zip(plan.stream.fields()).enumerate() {
            match output {
                _ if inputs.is_empty() || *field.data_type() != time_type() => {}
                Output::Field(index) => {
                    let copied = inputs.iter().filter(|time| time.column == *index);
                    refined.inexact_times.extend(copied.map(|time| InexactTime { column, ..*time }));
                }
                // The formula is evaluated again with the later instants. Its result is ambiguous where it differs.
                Output::Computed(formula) => {
                    let later_rows = build_later_rows(rows, &inputs, &refined.input_rows)?;
                    let later = compute_column(&**formula, &later_rows, field, plan, now).ok().map(|it| it.values);
                    let earlier = refined.columns[column].as_primitive::<TimestampMicrosecondType>();
                    for (index, row_inputs) in group_by_row(&inputs).iter().enumerate() {
                        let InexactTime { row, timestamp: input, .. } = row_inputs[0];
                        let micros = earlier.value(row);
                        let later = later.as_ref().map(|it| it.as_primitive::<TimestampMicrosecondType>().value(index));
                        let shift_seconds =
                            later.map_or(input.shift_seconds, |later| ((later - micros) / SECOND) as i32);
                        let timestamp = Timestamp { micros, shift_seconds, nanos: input.nanos };
                        let is_inexact = earlier.is_valid(row) && !timestamp.is_exact();
                        refined.inexact_times.extend(is_inexact.then_some(InexactTime { row, column, timestamp }));
                    }
                }
            }
        }
        Ok(())
    }

    /// The stream's columns for the rows that pass the filter, if all of those are good, and which rows those are.
    fn columns(&self, plan: &Plan, mut rows: RecordBatch, now: i64) -> Result<Piece, Problem> {
        let mut kept = None;
        let mut inexact_times = Vec::new();
        if let Some(filter) = &self.filter {
            let keep = |wanted: ArrayRef| {
                filter_record_batch(&rows, kept.insert(wanted.as_boolean().clone())).map_err(|error| error.to_string())
            };
            rows =
                filter.evaluate(&rows).and_then(keep).map_err(|error| Problem::because("the `filter` fails", error))?;
        }
        let column = |(at, (output, field)): (usize, (&Output, &Arc<Field>))| {
            let (name, stream) = (field.name(), &plan.stream);
            let values = match output {
                _ if rows.num_rows() == 0 => new_empty_array(field.data_type()),
                Output::Field(known) => rows.column(*known).clone(),
                Output::Computed(formula) => {
                    let Computed { values, inexact_rows } = compute_column(&**formula, &rows, field, plan, now)?;
                    let to_time = |(row, timestamp)| InexactTime { row, column: at, timestamp };
                    inexact_times.extend(inexact_rows.into_iter().map(to_time));
                    values
                }
            };
            if stream.requires(at) && values.null_count() > 0 {
                return Err(Problem::missing(name));
            }
            let times = values.as_primitive_opt::<TimestampMicrosecondType>().filter(|_| stream.spec.time == Some(at));
            let wrong = times.iter().flat_map(|times| times.values()).find_map(|time| match time {
                _ if !YEARS_1_TO_9999.contains(time) => Some(TimeError::OutOfRange),
                _ => (*time > stream.latest_time(now)).then_some(TimeError::Ahead),
            });
            wrong.map_or(Ok(values), |what| Err(format!("`{name}` {what}").into()))
        };
        let columns =
            self.outputs.iter().zip(plan.stream.fields()).enumerate().map(column).collect::<Result<_, _>>()?;
        Ok(Piece { columns, kept, inexact_times })
    }
}

fn group_by_row(times: &[InexactTime]) -> Vec<&[InexactTime]> {
    times.chunk_by(|a, b| a.row == b.row).collect()
}

/// The rows that have `times`, with the later instant of each. `input_rows` maps the rows of `times` to those of `rows`.
fn build_later_rows(
    rows: &RecordBatch,
    times: &[InexactTime],
    input_rows: &[usize],
) -> weir_store::Result<RecordBatch> {
    let groups = group_by_row(times);
    let indices: UInt64Array = groups.iter().map(|group| input_rows[group[0].row] as u64).collect();
    let (schema, mut columns, _) = take_record_batch(rows, &indices)?.into_parts();
    for (column, array) in columns.iter_mut().enumerate() {
        let Some(earlier) = array.as_primitive_opt::<TimestampMicrosecondType>() else { continue };
        let find_later = |(earlier, group): (Option<i64>, &&[InexactTime])| {
            group.iter().find(|time| time.column == column).map(|time| time.timestamp.get_later_micros()).or(earlier)
        };
        *array = time_array(earlier.iter().zip(&groups).map(find_later).collect::<Vec<_>>());
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
