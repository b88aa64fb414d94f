//! What a window's aggregates know of a run of rows. Two runs combine, and nothing is ever subtracted, so a value
//! that has left a window leaves no rounding behind.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Float64Type};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_sql::spatial::numbers;
use weir_store::time::SECOND;

use crate::kinds::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Mean,
    Deviation,
    Variance,
    Min,
    Max,
    First,
    Last,
    Slope,
    TimeWeightedMean,
}

impl Function {
    pub(super) const NAMES: &str =
        "count, sum, avg, time_weighted_avg, stddev, var, min, max, first, last, slope and lag";

    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "avg" | "mean" => Self::Mean,
            "stddev" | "stddev_samp" => Self::Deviation,
            "var" | "var_samp" | "variance" => Self::Variance,
            "min" => Self::Min,
            "max" => Self::Max,
            "first" | "first_value" => Self::First,
            "last" | "last_value" => Self::Last,
            "slope" => Self::Slope,
            "time_weighted_avg" => Self::TimeWeightedMean,
            _ => return None,
        })
    }

    /// What it gives of values of `kind`, if it takes those.
    pub(super) fn gives(self, kind: &DataType) -> Option<DataType> {
        match self {
            Self::Count => Some(DataType::Int64),
            Self::Min | Self::Max | Self::First | Self::Last => Some(kind.clone()),
            _ => (kind.is_numeric() || *kind == DataType::Boolean).then_some(DataType::Float64),
        }
    }
}

pub(super) trait Summary: Clone + Default + Send + Sync + 'static {
    /// A row, as a window keeps it. This is a stored format.
    type Value: Clone + Send + Sync + Serialize + DeserializeOwned;

    fn values(column: &ArrayRef, times: &[i64]) -> Vec<Self::Value>;

    fn of(value: &Self::Value) -> Self;

    fn then(&self, later: &Self) -> Self;

    /// `kind` is that of the values.
    fn answers(all: &[Self], function: Function, kind: &DataType) -> ArrayRef;
}

/// NaN where there is no value. What is no number still counts.
fn doubles(column: &ArrayRef) -> Vec<f64> {
    let is_number = Function::Sum.gives(column.data_type()).is_some();
    match is_number.then(|| arrow::compute::cast(column, &DataType::Float64).ok()).flatten() {
        Some(all) if all.null_count() == 0 => all.as_primitive::<Float64Type>().values().to_vec(),
        Some(some) => some.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect(),
        None => (0..column.len()).map(|row| if column.is_null(row) { f64::NAN } else { 0.0 }).collect(),
    }
}

/// Sums of the distances from one of the values, which keep their digits however large the values are.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    anchor: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    /// Returns the summary of `value` counted `weight` times, which is empty if `value` is NaN.
    pub(super) fn with_weight(value: f64, weight: f64) -> Self {
        if value.is_nan() { Self::default() } else { Self { count: weight, anchor: value, ..Self::default() } }
    }

    pub(super) fn get_mean(&self) -> Option<f64> {
        (self.count > 0.0).then(|| self.anchor + self.sum / self.count)
    }
}

impl Summary for Moments {
    type Value = f64;

    fn values(column: &ArrayRef, _: &[i64]) -> Vec<f64> {
        doubles(column)
    }

    fn of(value: &f64) -> Self {
        Self::with_weight(*value, 1.0)
    }

    fn then(&self, later: &Self) -> Self {
        let (most, rest) = if later.count > self.count { (later, self) } else { (self, later) };
        let shift = if rest.count > 0.0 { rest.anchor - most.anchor } else { 0.0 };
        Self {
            count: most.count + rest.count,
            anchor: most.anchor,
            sum: most.sum + (rest.sum + rest.count * shift),
            squares: most.squares + (rest.squares + shift * (2.0 * rest.sum + rest.count * shift)),
        }
    }

    fn answers(all: &[Self], function: Function, _: &DataType) -> ArrayRef {
        let variance = |it: &Self| ((it.squares - it.sum * it.sum / it.count) / (it.count - 1.0)).abs();
        match function {
            Function::Count => Arc::new(Int64Array::from_iter_values(all.iter().map(|it| it.count as i64))),
            Function::Sum => {
                numbers(all.iter().map(|it| if it.count > 0.0 { it.count * it.anchor + it.sum } else { f64::NAN }))
            }
            Function::Deviation => numbers(all.iter().map(|it| variance(it).sqrt())),
            Function::Variance => numbers(all.iter().map(variance)),
            _ => numbers(all.iter().map(|it| it.get_mean().unwrap_or(f64::NAN))),
        }
    }
}

/// The least-squares line of the values over seconds, anchored as [`Moments`] are.
#[derive(Clone, Copy, Default)]
pub(super) struct Line {
    count: f64,
    anchor: (i64, f64),
    times: f64,
    values: f64,
    squared_times: f64,
    products: f64,
}

impl Summary for Line {
    type Value = (i64, f64);

    fn values(column: &ArrayRef, times: &[i64]) -> Vec<(i64, f64)> {
        times.iter().copied().zip(doubles(column)).collect()
    }

    fn of(point: &(i64, f64)) -> Self {
        if point.1.is_nan() { Self::default() } else { Self { count: 1.0, anchor: *point, ..Self::default() } }
    }

    fn then(&self, later: &Self) -> Self {
        let (most, rest) = if later.count > self.count { (later, self) } else { (self, later) };
        if rest.count == 0.0 {
            return *most;
        }
        let (time, value) = ((rest.anchor.0 - most.anchor.0) as f64 / SECOND as f64, rest.anchor.1 - most.anchor.1);
        let (times, values) = (rest.times + rest.count * time, rest.values + rest.count * value);
        Self {
            count: most.count + rest.count,
            anchor: most.anchor,
            times: most.times + times,
            values: most.values + values,
            squared_times: most.squared_times + (rest.squared_times + time * (rest.times + times)),
            products: most.products + (rest.products + value * rest.times + time * values),
        }
    }

    fn answers(all: &[Self], _: Function, _: &DataType) -> ArrayRef {
        let slope = |it: &Self| {
            (it.products - it.times * it.values / it.count) / (it.squared_times - it.times * it.times / it.count)
        };
        numbers(all.iter().map(slope))
    }
}

/// One of the values. `None` without rows.
#[derive(Clone, Default)]
pub(super) struct Pick<const RULE: u8>(Option<Cell>);

pub(super) const LEAST: u8 = 0;
pub(super) const GREATEST: u8 = 1;
pub(super) const EARLIEST: u8 = 2;
pub(super) const LATEST: u8 = 3;

impl<const RULE: u8> Summary for Pick<RULE> {
    type Value = Cell;

    fn values(column: &ArrayRef, _: &[i64]) -> Vec<Cell> {
        (0..column.len()).map(Cell::reader(column)).collect()
    }

    /// As in SQL, the first and last value may be null, and the least and greatest ignore nulls.
    fn of(value: &Cell) -> Self {
        Self(Some(value).filter(|&value| matches!(RULE, EARLIEST | LATEST) || *value != Cell::Null).cloned())
    }

    fn then(&self, later: &Self) -> Self {
        let is_better = match (&self.0, &later.0) {
            (Some(own), Some(other)) => {
                RULE == LATEST || RULE == LEAST && other < own || RULE == GREATEST && other > own
            }
            (own, _) => own.is_none(),
        };
        if is_better { later.clone() } else { self.clone() }
    }

    fn answers(all: &[Self], _: Function, kind: &DataType) -> ArrayRef {
        Cell::column(all.iter().map(|it| it.0.as_ref().unwrap_or(&Cell::Null)), kind)
    }
}
