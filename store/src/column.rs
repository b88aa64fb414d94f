//! A column as the configuration declares it.

use arrow::datatypes::{DataType, Field};
use serde::de::value::StringDeserializer;
use serde::{Deserialize, Serialize};

use crate::time_type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ColumnType {
    #[serde(alias = "string", alias = "varchar")]
    Text,
    #[serde(alias = "timestamptz")]
    Timestamp,
    #[serde(alias = "float", alias = "real")]
    Double,
    #[serde(alias = "integer", alias = "int")]
    Bigint,
    #[serde(alias = "bool")]
    Boolean,
}

impl From<ColumnType> for DataType {
    fn from(kind: ColumnType) -> Self {
        match kind {
            ColumnType::Text => Self::Utf8,
            ColumnType::Timestamp => time_type(),
            ColumnType::Double => Self::Float64,
            ColumnType::Bigint => Self::Int64,
            ColumnType::Boolean => Self::Boolean,
        }
    }
}

/// A name and a type, such as `"speed double"`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Column(pub Field);

impl TryFrom<String> for Column {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, kind) = text.trim().rsplit_once(char::is_whitespace).unwrap_or((&text, ""));
        let kind = ColumnType::deserialize(StringDeserializer::<serde::de::value::Error>::new(kind.to_lowercase()))
            .map_err(|_| format!("{text:?} should be a name and then text, timestamp, double, bigint or boolean"))?;
        Ok(Self(Field::new(name.trim().trim_matches('"'), kind.into(), true)))
    }
}

/// A column's or table's name as SQL takes it, whatever characters it has.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
