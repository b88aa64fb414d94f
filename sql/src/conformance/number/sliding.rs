//! Sums, means and variances of floats over a sliding window frame, without subtraction.
//!
//! DataFusion subtracts each value that leaves the frame, so one huge value or NaN corrupts every later row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

use super::arithmetic::normalize_nan;

type Statistic = fn(Summary) -> Option<f64>;

/// By the name of DataFusion's aggregate.
const STATISTICS: [(&str, Statistic); 6] = [
    ("sum", |summary| (summary.count > 0.0).then_some(summary.sum)),
    ("avg", |summary| (summary.count > 0.0).then(|| summary.sum / summary.count)),
    ("var", |summary| summary.get_variance(1.0)),
    ("var_pop", |summary| summary.get_variance(0.0)),
    ("stddev", |summary| summary.get_variance(1.0).map(f64::sqrt)),
    ("stddev_pop", |summary| summary.get_variance(0.0).map(f64::sqrt)),
];

/// Returns the name of the function that replaces the aggregate `name` in a sliding frame. It may not exist.
pub(crate) fn get_function_name(name: &str) -> String {
    format!("sliding_{name}")
}

pub(crate) fn create_aggregates() -> [AggregateUDF; 6] {
    STATISTICS.map(|(name, statistic)| {
        create_udaf(
            &get_function_name(name),
            vec![DataType::Float64],
            Arc::new(DataType::Float64),
            Volatility::Immutable,
            Arc::new(move |_| {
                Ok(Box::new(SlidingQueue {
                    statistic,
                    front: Vec::new(),
                    back: Vec::new(),
                    back_summary: Summary::default(),
                }))
            }),
            Arc::default(),
        )
    })
}

#[derive(Clone, Copy, Debug, Default)]
struct Summary {
    count: f64,
    sum: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Summary {
    fn from_value(value: f64) -> Self {
        Self { count: 1.0, sum: value, mean: value, squared_deviations: if value.is_finite() { 0.0 } else { f64::NAN } }
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, difference) = (self.count + other.count, other.mean - self.mean);
        let between = difference * difference * self.count * other.count / count;
        Self {
            count,
            sum: self.sum + other.sum,
            mean: self.mean + difference * other.count / count,
            squared_deviations: self.squared_deviations + other.squared_deviations + between,
        }
    }

    fn get_variance(self, degrees_of_freedom_lost: f64) -> Option<f64> {
        (self.count > degrees_of_freedom_lost).then(|| self.squared_deviations / (self.count - degrees_of_freedom_lost))
    }
}

/// A queue of two stacks, so that each value is summarised twice.
#[derive(Debug)]
struct SlidingQueue {
    statistic: Statistic,
    /// The older values, newest first. Each entry summarises itself and the entries before it.
    front: Vec<Summary>,
    back: Vec<f64>,
    back_summary: Summary,
}

impl Accumulator for SlidingQueue {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.back.push(value);
            self.back_summary = self.back_summary.merge(Summary::from_value(value));
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].as_primitive::<Float64Type>().iter().flatten() {
            if self.front.is_empty() {
                for value in self.back.drain(..).rev() {
                    self.front.push(Summary::from_value(value).merge(self.front.last().copied().unwrap_or_default()));
                }
                self.back_summary = Summary::default();
            }
            self.front.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let summary = self.front.last().copied().unwrap_or_default().merge(self.back_summary);
        Ok((self.statistic)(summary).map(normalize_nan).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_impl_err!("a sliding aggregate needs an OVER clause")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.front.capacity() * size_of::<Summary>() + self.back.capacity() * size_of::<f64>()
    }
}
