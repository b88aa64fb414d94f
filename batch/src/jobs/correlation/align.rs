//! Gives each hour of one series the other's value as of that hour, with Polars.

use polars::prelude::{AnyValue, AsofJoinBy, AsofStrategy, Column, DataFrame, Float64Chunked, Int64Chunked};

use crate::Result;

/// An hourly mean. Hours count from the epoch.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// The number of its key.
    pub key: u32,
    pub hour: i64,
    pub value: f64,
}

pub(super) struct Aligner {
    x: DataFrame,
    y: DataFrame,
    fill_hours: i64,
}

impl Aligner {
    /// Both series are in order of hour. `partners` has for each key of `x` that of `y`. A value of `y` also
    /// stands for up to `fill_hours` after it that have none.
    pub(super) fn new(x: &[Reading], y: &[Reading], partners: &[Option<u32>], fill_hours: i64) -> Result<Self> {
        let hours =
            |name: &str, series: &[Reading]| Column::new(name.into(), Vec::from_iter(series.iter().map(|it| it.hour)));
        let keys = |keys: Vec<u32>| Column::new("partner".into(), keys);
        let partners = keys(x.iter().map(|it| partners[it.key as usize].unwrap_or(u32::MAX)).collect());
        let values = Column::new("value".into(), Vec::from_iter(y.iter().map(|it| it.value)));
        Ok(Self {
            x: DataFrame::new(x.len(), vec![partners, hours("hour", x)])?,
            y: DataFrame::new(
                y.len(),
                vec![keys(y.iter().map(|it| it.key).collect()), hours("hour", y), hours("measured", y), values],
            )?,
            fill_hours,
        })
    }

    /// For each reading of `x`, the value of `y` as of `lag` hours before, and the hour in which that was measured.
    pub(super) fn at(&self, lag: i64) -> Result<(Float64Chunked, Int64Chunked)> {
        let mut shifted = self.x.clone();
        shifted.with_column(self.x.column("hour")? - lag)?;
        let (by, tolerance) = (["partner"], Some(AnyValue::Int64(self.fill_hours)));
        let joined =
            shifted.join_asof_by(&self.y, "hour", "hour", by, by, AsofStrategy::Backward, tolerance, true, false)?;
        Ok((
            joined.column("value")?.f64()?.rechunk().into_owned(),
            joined.column("measured")?.i64()?.rechunk().into_owned(),
        ))
    }
}
