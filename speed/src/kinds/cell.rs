//! One value of any plain type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimestampMicrosecondType};
use serde::{Deserialize, Serialize};
use weir_store::time_array;

/// Cells of one column compare as its values do. The variants are a stored format.
#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) enum Cell {
    #[default]
    Null,
    /// Also a time or a boolean.
    Integer(i64),
    Double(f64),
    Text(Box<str>),
}

impl Cell {
    pub(super) fn reader(column: &ArrayRef) -> impl Fn(usize) -> Self {
        let integers = column.as_primitive_opt::<Int64Type>().map(|it| it.values());
        let integers = integers.or(column.as_primitive_opt::<TimestampMicrosecondType>().map(|it| it.values()));
        let (doubles, texts, flags) =
            (column.as_primitive_opt::<Float64Type>(), column.as_string_opt::<i32>(), column.as_boolean_opt());
        let nulls = column.nulls();
        move |row| match (doubles, integers, texts, flags) {
            _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => Self::Null,
            (Some(doubles), ..) => Self::Double(doubles.value(row)),
            (_, Some(integers), ..) => Self::Integer(integers[row]),
            (_, _, Some(texts), _) => Self::Text(texts.value(row).into()),
            (.., flags) => flags.map_or(Self::Null, |flags| Self::Integer(flags.value(row).into())),
        }
    }

    pub(super) fn column<'a>(cells: impl Iterator<Item = &'a Self>, kind: &DataType) -> ArrayRef {
        let integer = |cell: &Self| if let Self::Integer(value) = cell { Some(*value) } else { None };
        let double = |cell: &Self| if let Self::Double(value) = cell { Some(*value) } else { None };
        let text = |cell: &'a Self| if let Self::Text(text) = cell { Some(&**text) } else { None };
        match kind {
            DataType::Float64 => Arc::new(cells.map(double).collect::<Float64Array>()),
            DataType::Utf8 => Arc::new(cells.map(text).collect::<StringArray>()),
            DataType::Int64 => Arc::new(cells.map(integer).collect::<Int64Array>()),
            DataType::Boolean => Arc::new(cells.map(|cell| Some(integer(cell)? != 0)).collect::<BooleanArray>()),
            _ => time_array(cells.map(integer).collect::<Vec<_>>()),
        }
    }
}
