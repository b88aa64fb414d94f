//! `corr` and `regr_r2` from centred moments. DataFusion's `corr` sums raw squares when grouping, and so is wrong for
//! a constant series or for values far from zero. Its `regr_r2` is null where PostgreSQL's is 1.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use weir_stats::correlation::Moments;

type Statistic = fn(&Moments) -> Option<f64>;

pub(crate) fn create_functions() -> [AggregateUDF; 2] {
    let statistics: [(&str, Statistic); 2] = [("corr", Moments::r), ("regr_r2", compute_r_squared)];
    statistics.map(|(name, statistic)| {
        create_udaf(
            name,
            vec![DataType::Float64; 2],
            Arc::new(DataType::Float64),
            Volatility::Immutable,
            Arc::new(move |arguments| match arguments.is_distinct {
                true => datafusion::common::not_impl_err!("{name}(DISTINCT …)"),
                false => Ok(Box::new(Corr(Moments::default(), statistic))),
            }),
            Arc::new(vec![DataType::Float64; 6]),
        )
    })
}

/// The first series is the dependent one. If it is constant, a line fits it exactly.
fn compute_r_squared(moments: &Moments) -> Option<f64> {
    let [.., dependent_squares, independent_squares, _] = moments.to_array();
    if dependent_squares == 0.0 && independent_squares > 0.0 { Some(1.0) } else { moments.r().map(|r| r * r) }
}

#[derive(Debug)]
struct Corr(Moments, Statistic);

impl Accumulator for Corr {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let [x, y] = [0, 1].map(|side| values[side].as_primitive::<Float64Type>());
        x.iter().zip(y).filter_map(|(x, y)| x.zip(y)).for_each(|(x, y)| self.0.add(x, y));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for row in 0..states[0].len() {
            self.0.merge(Moments::from_array(std::array::from_fn(|at| {
                states[at].as_primitive::<Float64Type>().value(row)
            })));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.0.to_array().map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.1(&self.0).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
