//! Gives sources their SQL.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use chrono_tz::Tz;
use weir_ingest::Formula;
use weir_sql::Expression;

pub struct Formulas;

struct Compiled(Expression);

impl weir_ingest::Sql for Formulas {
    fn compile(&self, text: &str, input: &SchemaRef, zone: Tz) -> Result<Box<dyn Formula>, String> {
        Ok(Box::new(Compiled(Expression::compile(text, input, zone).map_err(|error| error.to_string())?)))
    }
}

impl Formula for Compiled {
    fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef, String> {
        self.0.evaluate(rows).map_err(|error| error.to_string())
    }
}
