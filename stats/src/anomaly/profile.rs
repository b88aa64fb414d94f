//! A sensor's usual value by time of day, on weekdays and at weekends.

use serde::{Deserialize, Serialize};

/// When the middle of an interval is, in local time.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub day: i32,
    pub weekend: bool,
    /// From 0 at midnight to 1.
    pub share_of_day: f64,
}

impl Moment {
    pub(super) fn bin(&self, bins: usize) -> usize {
        ((self.share_of_day * bins as f64) as usize).min(bins - 1)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Profile {
    pub mean: f64,
    /// For a weekday, and a weekend.
    bins: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Bin {
    sum: f64,
    count: f64,
    days: u32,
    last_day: Option<i32>,
}

impl Profile {
    /// From finite readings. With one bin, it is just their mean.
    pub(super) fn fit<'a>(readings: impl Iterator<Item = (&'a Moment, f64)>, bins: usize) -> Self {
        let mut sums = vec![[Bin::default(); 2]; bins];
        for (moment, value) in readings {
            let bin = &mut sums[moment.bin(bins)][usize::from(moment.weekend && bins > 1)];
            (bin.sum, bin.count) = (bin.sum + value, bin.count + 1.0);
            bin.days += u32::from(bin.last_day.replace(moment.day) != Some(moment.day));
        }
        let mean_of = |bins: &[Bin]| {
            let (sum, count) = bins.iter().fold((0.0, 0.0), |(sum, count), bin| (sum + bin.sum, count + bin.count));
            (count > 0.0).then(|| sum / count)
        };
        let mean = mean_of(sums.as_flattened()).unwrap_or(0.0);
        // A single day is too little to tell weekends from weekdays. An empty bin takes the one before it.
        let usual = |at: usize, kind: usize| {
            let own = mean_of(&sums[at][kind..=kind]).filter(|_| sums[at][kind].days >= 2);
            own.or_else(|| (0..bins.min(3)).find_map(|back| mean_of(&sums[(at + bins - back) % bins]))).unwrap_or(mean)
        };
        Self { mean, bins: (0..bins).map(|at| [usual(at, 0), usual(at, 1)]).collect() }
    }

    /// It runs straight from the middle of one bin to that of the next.
    pub(super) fn at(&self, moment: &Moment) -> f64 {
        let place = moment.share_of_day * self.bins.len() as f64 + self.bins.len() as f64 - 0.5;
        let [before, after] =
            [0, 1].map(|step| self.bins[(place as usize + step) % self.bins.len()][usize::from(moment.weekend)]);
        before + (after - before) * (place - (place as usize) as f64)
    }
}
