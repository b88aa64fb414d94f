//! Arrow columns under construction. A record that fails halfway is taken back out.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use weir_store::time_array;
use weir_text::parse_number;

use super::number::{is_null, parse_boolean, parse_integer};
use super::time::{TimeError, Timestamp, describe_error, parse_line_timestamp, parse_timestamp};
use crate::disambiguate::{Assembled, InexactTime};
use crate::mapping::Rule;
use crate::records::Records;
use crate::rejects::{Problem, Reject};
use crate::{Plan, Precision, cast_finite};

/// Decoding pauses at any of these, since each may far outweigh its input.
pub(super) const MAX_ROWS: usize = 1 << 17;
const MAX_REJECTS: usize = 1 << 14;
const MAX_SUPPLIED_BYTES: usize = 16 << 20;

enum Values {
    Text { ends: Vec<i32>, bytes: Vec<u8> },
    Time(Vec<i64>),
    Double(Vec<f64>),
    Integer(Vec<i64>),
    Boolean(Vec<bool>),
}

struct Column {
    rule: Rule,
    /// Its value for this message, if that is not in the record.
    supplied: Vec<u8>,
    /// That value as a time, once it has been read as one.
    supplied_time: Option<i64>,
    values: Values,
    null_rows: Vec<usize>,
    /// Part of the key, or the event time.
    required: bool,
    /// The latest time that is accepted.
    until: i64,
}

/// One column per input of the plan.
pub(super) struct Rows {
    pub plan: Arc<Plan>,
    pub decimal_comma: bool,
    /// Records that the format itself leaves out.
    pub filtered: u64,
    pub now: i64,
    rejects: Vec<Reject>,
    /// The unit of line protocol's timestamps, if it is stated.
    pub line_precision: Option<Precision>,
    /// The rows' records, if they may yet be rejected: by the plan, or for a time that is not exact.
    records: Option<Records>,
    inexact_times: Vec<InexactTime>,
    columns: Vec<Column>,
    count: usize,
    supplied_bytes: usize,
    /// The size of the last batch, as a guess for the next.
    expected: usize,
}

impl Rows {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        let columns = plan.inputs.iter().map(|input| Column {
            values: match input.field.data_type() {
                DataType::Utf8 => Values::Text { ends: vec![0], bytes: Vec::new() },
                DataType::Float64 => Values::Double(Vec::new()),
                DataType::Int64 => Values::Integer(Vec::new()),
                DataType::Boolean => Values::Boolean(Vec::new()),
                _ => Values::Time(Vec::new()),
            },
            null_rows: Vec::new(),
            required: !plan.refines() && input.place.is_some_and(|place| plan.stream.requires(place)),
            until: i64::MAX,
            supplied: input.rule.value.clone().unwrap_or_default().into(),
            supplied_time: None,
            rule: input.rule.clone(),
        });
        Self {
            columns: columns.collect(),
            records: plan.refines().then(Records::default),
            inexact_times: Vec::new(),
            line_precision: plan.reading.precision,
            plan,
            decimal_comma: false,
            filtered: 0,
            rejects: Vec::new(),
            count: 0,
            supplied_bytes: 0,
            expected: 0,
            now: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0 && self.rejects.is_empty() && self.filtered == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.count >= MAX_ROWS || self.rejects.len() >= MAX_REJECTS || self.supplied_bytes >= MAX_SUPPLIED_BYTES
    }

    /// Prepares for input that arrived at `now`.
    pub(super) fn begin(&mut self, now: i64) {
        self.now = now;
        if let Some(time) = self.plan.time.filter(|_| !self.plan.refines()) {
            self.columns[time].until = self.plan.stream.latest_time(now);
        }
        let rows = std::mem::take(&mut self.expected);
        for column in self.columns.iter_mut().filter(|_| rows > 0) {
            match &mut column.values {
                Values::Text { ends, .. } => ends.reserve(rows),
                Values::Time(values) | Values::Integer(values) => values.reserve(rows),
                Values::Double(values) => values.reserve(rows),
                Values::Boolean(values) => values.reserve(rows),
            }
        }
    }

    pub(super) fn is_text(&self, column: usize) -> bool {
        matches!(self.columns[column].values, Values::Text { .. })
    }

    /// The names of some of the record's columns, for a message.
    pub(super) fn spell(&self, columns: impl Iterator<Item = usize>) -> String {
        columns.map(|column| format!("`{}`", self.plan.names[column])).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn read_topic(&mut self, topic: &[u8]) {
        for column in &mut self.columns[self.plan.names.len()..] {
            if let Some(level) = column.rule.topic {
                topic.split(|&byte| byte == b'/').nth(level).unwrap_or_default().clone_into(&mut column.supplied);
                column.supplied_time = None;
            }
        }
    }

    /// Sets a value that the following rows share.
    pub(super) fn share(&mut self, at: usize, text: &[u8]) {
        text.clone_into(&mut self.columns[at].supplied);
        self.columns[at].supplied_time = None;
    }

    /// Gives the current row the values that are not in its record.
    #[inline]
    pub(super) fn supply(&mut self) -> Result<(), Box<Problem>> {
        (self.plan.names.len()..self.columns.len()).try_for_each(|at| {
            if let Column { values: Values::Time(values), supplied_time: Some(time), .. } = &mut self.columns[at] {
                values.push(*time);
                return Ok(());
            }
            let text = std::mem::take(&mut self.columns[at].supplied);
            let outcome = self.set(at, &text);
            self.supplied_bytes += text.len();
            let is_exact = self.inexact_times.last().is_none_or(|time| (time.row, time.column) != (self.count, at));
            let column = &mut self.columns[at];
            column.supplied = text;
            if let (Values::Time(values), Ok(()), true) =
                (&column.values, &outcome, is_exact && column.null_rows.last() != Some(&self.count))
            {
                column.supplied_time = values.last().copied();
            }
            outcome
        })
    }

    /// As [`Self::supply`], for a record of named fields that lacks the `absent` ones.
    #[inline]
    pub(super) fn complete(&mut self, absent: &[usize]) -> Result<(), Box<Problem>> {
        absent.iter().try_for_each(|&column| self.set(column, b""))?;
        self.supply()?;
        // Where the plan refines, its filter may be meant for such a record, and else its time is missed.
        if absent.len() == self.plan.names.len() && !(self.plan.refines() && self.plan.time.is_some()) {
            return Err(Box::new("the record has none of the stream's columns".into()));
        }
        Ok(())
    }

    pub(super) fn twice(&self, column: usize) -> Problem {
        format!("the record has `{}` twice", self.plan.names[column]).into()
    }

    /// Gives the current row's column a value. Empty text is null.
    #[inline(always)]
    pub(super) fn set(&mut self, at: usize, text: &[u8]) -> Result<(), Box<Problem>> {
        let column = &mut self.columns[at];
        if !column.rule.null.is_empty()
            && column.rule.is_null(text, matches!(column.values, Values::Double(_)), self.decimal_comma)
        {
            return self.null_or_refuse(at, b"", "");
        }
        let outcome = match &mut column.values {
            _ if text.is_empty() => Err(""),
            Values::Text { ends, bytes } if text.is_ascii() || std::str::from_utf8(text).is_ok() => {
                bytes.extend_from_slice(text);
                ends.push(bytes.len() as i32);
                Ok(())
            }
            Values::Text { .. } => Err("is not UTF-8 text; save the input as UTF-8"),
            Values::Time(values) => match parse_timestamp(text, &self.plan.reading, self.now) {
                Ok(time) if time.is_exact() && time.micros <= column.until => {
                    values.push(time.micros);
                    Ok(())
                }
                parsed => return self.set_parsed_time(at, text, parsed, true),
            },
            Values::Double(values) => match parse_number(text, self.decimal_comma) {
                Ok(value) if !value.is_finite() => return self.null_or_refuse(at, b"", ""),
                parsed => parsed.map(|value| values.push(value)),
            },
            Values::Integer(values) => parse_integer(text, self.decimal_comma).map(|value| values.push(value)),
            Values::Boolean(values) => parse_boolean(text).map(|value| values.push(value)),
        };
        outcome.or_else(|what| self.null_or_refuse(at, text, what))
    }

    /// Gives `column` the timestamp of a line of line protocol, or the time of arrival if the line has none.
    pub(super) fn set_line_timestamp(&mut self, column: usize, timestamp: Option<i64>) -> Result<(), Box<Problem>> {
        let text = timestamp.unwrap_or(self.now).to_string().into_bytes();
        let parsed = match (&self.columns[column], timestamp) {
            (Column { values: Values::Time(_), rule, .. }, Some(_)) if !rule.is_null(&text, false, false) => {
                parse_line_timestamp(&text, self.line_precision.unwrap_or(Precision::Auto), self.now)
            }
            (Column { values: Values::Time(_), .. }, None) => Ok(Timestamp::from_micros(self.now)),
            _ => return self.set(column, &text),
        };
        self.set_parsed_time(column, &text, parsed, false)
    }

    /// The general case of setting a timestamp column. `may_set_format` is as for [`describe_error`].
    #[inline(never)]
    fn set_parsed_time(
        &mut self,
        column: usize,
        text: &[u8],
        parsed: Result<Timestamp, TimeError>,
        may_set_format: bool,
    ) -> Result<(), Box<Problem>> {
        let timestamp = match parsed.and_then(Timestamp::require_existing) {
            Ok(timestamp) if timestamp.micros <= self.columns[column].until => timestamp,
            Err(TimeError::SkippedLocalTime) if !self.columns[column].required => {
                return self.null_or_refuse(column, b"", "");
            }
            _ if is_null(text) => return self.null_or_refuse(column, b"", ""),
            result => {
                let error = result.err().unwrap_or(TimeError::Ahead);
                let message = describe_error(error, text, &self.plan.reading, may_set_format, self.now);
                return self.null_or_refuse(column, text, &message);
            }
        };
        if let Values::Time(values) = &mut self.columns[column].values {
            values.push(timestamp.micros);
        }
        if !timestamp.is_exact() {
            self.inexact_times.push(InexactTime { row: self.count, column, timestamp });
        }
        // Without these, the row's values are all that a reject needs to show.
        if timestamp.shift_seconds != 0 || timestamp.nanos > Some(0) {
            self.records.get_or_insert_with(|| Records::with_empty_records(self.count));
        }
        Ok(())
    }

    /// Whether [`Self::commit`] uses its `record`.
    pub(super) fn keeps_records(&self) -> bool {
        self.records.is_some()
    }

    #[inline(never)]
    fn null_or_refuse(&mut self, at: usize, text: &[u8], what: &str) -> Result<(), Box<Problem>> {
        let column = &mut self.columns[at];
        let name = self.plan.inputs[at].field.name();
        if !is_null(text) {
            return Err(Box::new(Problem::value(name, what, text)));
        }
        if column.required {
            return Err(Box::new(Problem::missing(name)));
        }
        column.null_rows.push(self.count);
        column.values.resize(self.count + 1);
        Ok(())
    }

    /// Keeps the current row, whose columns have each been set once.
    #[inline]
    pub(super) fn commit(&mut self, record: &[u8]) {
        self.count += 1;
        if let Some(records) = &mut self.records {
            records.push(record);
        }
    }

    /// Forgets the current row.
    pub(super) fn roll_back(&mut self) {
        for column in &mut self.columns {
            column.values.resize(self.count);
            column.null_rows.pop_if(|row| *row == self.count);
        }
        while self.inexact_times.pop_if(|time| time.row == self.count).is_some() {}
    }

    pub(super) fn reject(&mut self, problem: impl Into<Problem>, record: &[u8]) {
        self.roll_back();
        self.rejects.push(Reject::new(&self.plan.stream, problem.into(), record));
    }

    pub(super) fn take(&mut self) -> weir_store::Result<(Assembled, Records)> {
        let rows = std::mem::take(&mut self.count);
        (self.expected, self.supplied_bytes) = (rows + rows / 16, 0);
        let inputs = self.columns.iter_mut().map(|column| column.take(rows)).collect::<weir_store::Result<_>>()?;
        let records =
            std::mem::replace(&mut self.records, self.plan.refines().then(Records::default)).unwrap_or_default();
        let mut assembled = self.plan.assemble(inputs, std::mem::take(&mut self.inexact_times), &records, self.now)?;
        assembled.decoded.rejects.splice(..0, self.rejects.drain(..));
        assembled.decoded.filtered += std::mem::take(&mut self.filtered);
        Ok((assembled, records))
    }
}

impl Values {
    fn resize(&mut self, rows: usize) {
        match self {
            Self::Text { ends, bytes } => {
                ends.resize(rows + 1, bytes.len() as i32);
                bytes.truncate(ends[rows] as usize);
            }
            Self::Time(values) | Self::Integer(values) => values.resize(rows, 0),
            Self::Double(values) => values.resize(rows, 0.0),
            Self::Boolean(values) => values.resize(rows, false),
        }
    }
}

impl Column {
    fn take(&mut self, rows: usize) -> weir_store::Result<ArrayRef> {
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = vec![true; rows];
            self.null_rows.drain(..).for_each(|row| valid[row] = false);
            NullBuffer::from(valid)
        });
        Ok(match &mut self.values {
            Values::Text { ends, bytes } => {
                let offsets = OffsetBuffer::new(snug(ends).into());
                ends.push(0);
                Arc::new(StringArray::try_new(offsets, snug(bytes).into(), nulls)?)
            }
            Values::Time(values) => time_array(TimestampMicrosecondArray::new(snug(values).into(), nulls)),
            Values::Double(values) => {
                if let Some(scale) = self.rule.scale {
                    values.iter_mut().for_each(|value| *value *= scale);
                }
                let array: ArrayRef = Arc::new(Float64Array::new(snug(values).into(), nulls));
                // The product with `scale` may overflow.
                if self.rule.scale.is_some() { cast_finite(&array, &DataType::Float64)? } else { array }
            }
            Values::Integer(values) => Arc::new(Int64Array::new(snug(values).into(), nulls)),
            Values::Boolean(values) => Arc::new(BooleanArray::new(snug(values).into(), nulls)),
        })
    }
}

/// Takes the values, without much spare capacity: the store counts only what they use.
fn snug<T>(values: &mut Vec<T>) -> Vec<T> {
    if values.capacity() > values.len() + values.len() / 2 {
        values.shrink_to_fit();
    }
    std::mem::take(values)
}
