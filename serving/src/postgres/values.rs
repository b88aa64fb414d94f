//! Parameters and rows, between Arrow and Postgres's types.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_pg::datatypes::{arrow_schema_to_pg_fields, df, encode_recordbatch, field_into_pg_type};
use datafusion::common::ScalarValue;
use pgwire::api::Type;
use pgwire::api::portal::{Format, Portal};
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::api::stmt::StoredStatement;
use pgwire::messages::data::{DataRow, RowDescription};
use pgwire::messages::extendedquery::Bind;
use weir_sql::{Zone, format_as_text};

use crate::error::{Error, Result};

/// The values, and the formats that the result is asked in. A value that is sent as text, without a type that the
/// client has `declared`, stays text until the query calls for a type. A binary one has the type that was `described`.
pub(super) fn parameters(bind: &Bind, declared: &[Option<Type>], described: &[Type]) -> Result<(RecordBatch, Format)> {
    let (count, codes) = (bind.parameters.len(), &bind.parameter_format_codes);
    if codes.len() > 1 && codes.len() != count {
        return Err(Error::bad_request(format!("there are {} formats for {count} parameters", codes.len())));
    }
    let kind = |at: usize| {
        let is_binary = codes.get(at).or(codes.first()) == Some(&1);
        let known = declared.get(at).cloned().flatten().or_else(|| described.get(at).filter(|_| is_binary).cloned());
        let has_letter = || bind.parameters[at].iter().flatten().any(u8::is_ascii_alphabetic);
        // Such as 1E+3 and NaN, which no decimal type reads.
        Some(if known == Some(Type::NUMERIC) && !is_binary && has_letter() {
            Type::FLOAT8
        } else {
            known.unwrap_or(Type::TEXT)
        })
    };
    let portal =
        Portal::try_new(bind, Arc::new(StoredStatement::new(String::new(), (), (0..count).map(kind).collect())))?;
    let values = df::deserialize_parameters(&portal, &[])?;
    let column = |number: usize| {
        let array = values.get_placeholders_with_values(&format!("${number}")).and_then(|it| match it.value {
            ScalarValue::Decimal128(digits, _, scale) => ScalarValue::Decimal128(digits, 38, scale).to_array(),
            time @ ScalarValue::TimestampMicrosecond(..) if kind(number - 1) == Some(Type::TIMESTAMPTZ) => {
                time.cast_to(&weir_store::time_type())?.to_array()
            }
            other => other.to_array(),
        });
        array.map(|array| (number.to_string(), array)).map_err(|error| Error::bad_request(error.to_string()))
    };
    let columns = (1..=count).map(column).collect::<Result<Vec<_>>>()?;
    let batch =
        if count == 0 { RecordBatch::new_empty(Schema::empty().into()) } else { RecordBatch::try_from_iter(columns)? };
    Ok((batch, portal.result_column_format))
}

/// No rows, and a column for each parameter whose declared type can decide that of a result.
pub(super) fn declared_types(declared: &[Option<Type>]) -> RecordBatch {
    let kinds =
        [DataType::Boolean, DataType::Int16, DataType::Int32, DataType::Int64, DataType::Float32, DataType::Float64];
    let kinds = [&kinds[..], &[DataType::Date32, weir_store::time_type()]].concat();
    let field = |(number, declared): (usize, &Option<Type>)| {
        let kind = kinds.iter().find(|kind| arrow_pg::datatypes::into_pg_type(kind).ok() == *declared)?;
        Some(Field::new(number.to_string(), kind.clone(), true))
    };
    RecordBatch::new_empty(Schema::new((1..).zip(declared).filter_map(field).collect::<Vec<_>>()).into())
}

/// The type of each of `$1` to the last that is declared or `wanted`.
pub(super) fn parameter_types(declared: &[Option<Type>], wanted: &Schema) -> Vec<Type> {
    let numbers = wanted.fields().iter().filter_map(|field| field.name().parse::<u16>().ok());
    let inferred = |number: usize| field_into_pg_type(wanted.fields().find(&number.to_string())?.1).ok();
    let kind =
        |number: usize| declared.get(number - 1).cloned().flatten().or_else(|| inferred(number)).unwrap_or(Type::TEXT);
    (1..=declared.len().max(numbers.max().unwrap_or(0).into())).map(kind).collect()
}

/// How a result's columns are sent.
pub(super) struct Layout {
    schema: SchemaRef,
    fields: Arc<Vec<FieldInfo>>,
    zone: Zone,
}

impl Layout {
    /// A column whose type Postgres lacks, such as a struct, is sent as text.
    pub(super) fn new(schema: &Schema, format: &Format, zone: Zone) -> Result<Self> {
        if matches!(format, Format::Individual(codes) if codes.len() != schema.fields().len()) {
            return Err(Error::bad_request("there is not one result format for each column"));
        }
        let sendable = |field: &Arc<Field>| {
            let (own, inner) = (field.as_ref().clone().with_nullable(true), field.data_type());
            let inner = if let DataType::List(item) = inner { item.data_type() } else { inner };
            let is_plain = !inner.is_nested() && !inner.is_null() && field_into_pg_type(field).is_ok();
            match own.data_type() {
                DataType::UInt64 => own.with_data_type(DataType::Int64),
                _ if is_plain => own,
                _ => own.with_data_type(DataType::Utf8),
            }
        };
        let schema = Arc::new(Schema::new(schema.fields().iter().map(sendable).collect::<Vec<_>>()));
        Ok(Self { fields: arrow_schema_to_pg_fields(&schema, format, None)?.into(), schema, zone })
    }

    pub(super) fn description(&self) -> RowDescription {
        RowDescription::new(self.fields.iter().map(Into::into).collect())
    }

    pub(super) fn encode(&self, batch: &RecordBatch) -> Result<Vec<DataRow>> {
        let column = |(column, field): (&ArrayRef, &Arc<Field>)| -> Result<ArrayRef, arrow::error::ArrowError> {
            if !(column.data_type().is_nested() && field.data_type().is_string()) {
                let exactly = arrow::compute::CastOptions { safe: false, ..Default::default() };
                return arrow::compute::cast_with_options(column, field.data_type(), &exactly);
            }
            let text = ArrayFormatter::try_new(column, &FormatOptions::new())?;
            Ok(Arc::new(
                (0..column.len())
                    .map(|row| column.is_valid(row).then(|| text.value(row).to_string()))
                    .collect::<StringArray>(),
            ))
        };
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        for (pair, info) in batch.columns().iter().zip(self.schema.fields()).zip(self.fields.iter()) {
            let mut values = column(pair).map_err(|error| Error::bad_request(error.to_string()))?;
            // The encoder's own text has no session zone, and differs from PostgreSQL's for floats and intervals.
            if info.format() == FieldFormat::Text
                && (values.data_type().is_temporal() || values.data_type().is_floating())
            {
                values = format_as_text(&values, self.zone).map_err(weir_sql::Error::from)?;
            }
            fields.push(Field::new(pair.1.name(), values.data_type().clone(), true));
            columns.push(values);
        }
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &rows);
        let batch = batch.map_err(|error| Error::bad_request(error.to_string()))?;
        Ok(encode_recordbatch(self.fields.clone(), batch).collect::<Result<_, _>>()?)
    }
}
