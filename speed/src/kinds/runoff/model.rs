//! The water that is on its way through the catchments, and what one interval of rain does to it.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_stats::runoff::{DRY_SPELL, Storm, add_delayed};
use weir_store::on_all_cores;

use super::catchments::Catchment;
use super::rain::Depth;

/// Rain that is known for less of a catchment than this may be far too little, and is never a dry spell.
const ENOUGH: f64 = 0.8;
/// A core takes catchments with about this many patches at a time.
const SHARE_PATCHES: usize = 1 << 16;

/// Of one catchment. The fields are a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Water {
    /// One for each patch.
    storms: Vec<Storm>,
    /// At its outlet, from the next interval on, of the rain so far.
    pub flows: Vec<f64>,
    /// How many of the next intervals' flows may lack rain that was not measured.
    pub doubted: usize,
    /// While its storm lacks such rain: for how many seconds it has been dry.
    gap: Option<f64>,
}

/// What a catchment had in one interval. The depths are NaN if none of its rain is known.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub rain: f64,
    pub runoff: f64,
    pub flow: f64,
    /// The share of its area whose rain is known. The rest is taken to have had the mean of that.
    pub coverage: f64,
    pub is_doubted: bool,
}

impl Outcome {
    /// Without an interval's rain, its flow is not known either.
    pub(super) fn known_flow(&self) -> f64 {
        if self.rain.is_nan() { f64::NAN } else { self.flow }
    }
}

pub(super) struct Model {
    pub catchments: Vec<Catchment>,
    pub downhill: Vec<usize>,
    /// An interval's length.
    pub seconds: f64,
    /// The most rain that is dry weather.
    pub trace: f64,
}

impl Model {
    /// Moves on by intervals of which nothing is known.
    pub(super) fn skip(&self, waters: &mut [Water], count: usize) {
        for (water, catchment) in waters.iter_mut().zip(&self.catchments) {
            water.flows.drain(..count.min(water.flows.len()));
            water.storms.iter_mut().for_each(Storm::miss);
            (water.gap, water.doubted) = (Some(0.0), catchment.reach - 1);
        }
    }

    /// Moves on by one interval. `depth` gives each station's rain.
    pub(super) fn step(&self, waters: &mut [Water], depth: impl Fn(u32) -> Depth + Sync) -> Vec<Outcome> {
        let fall = |(catchment, water): (&Catchment, &mut Water)| {
            let blend =
                |stations: &Vec<(u32, f64)>| weighted_mean(stations.iter().map(|&(at, weight)| (depth(at), weight)));
            let blends = Vec::from_iter(catchment.blends.iter().map(blend));
            match blends.is_empty() {
                true => self.fall(catchment, water, &depth),
                false => self.fall(catchment, water, |source| blends[source as usize]),
            }
        };
        let patches: usize = self.catchments.iter().map(|catchment| catchment.patches.len()).sum();
        let size = waters.len().div_ceil(1 + patches / SHARE_PATCHES).max(1);
        let shares = Vec::from_iter(self.catchments.chunks(size).zip(waters.chunks_mut(size).map(Mutex::new)));
        let Ok(outcomes) = on_all_cores(&shares, |(catchments, waters)| {
            Ok::<_, !>(Vec::from_iter(catchments.iter().zip(waters.lock().iter_mut()).map(fall)))
        });
        let mut outcomes = outcomes.concat();
        // What this interval adds at each outlet, and for how long that is in doubt.
        let mut fresh = vec![(Vec::new(), 0); waters.len()];
        for &at in &self.downhill {
            let (catchment, (mut flows, mut doubted)) = (&self.catchments[at], std::mem::take(&mut fresh[at]));
            let (water, outcome) = (&mut waters[at], &mut outcomes[at]);
            if outcome.runoff > 0.0 {
                add_delayed(
                    &mut flows,
                    &Vec::from_iter(catchment.hydrograph.iter().map(|unit| unit * outcome.runoff)),
                    0.0,
                );
            }
            doubted = doubted.max(if outcome.is_doubted { catchment.hydrograph.len() } else { 0 });
            if let Some((below, delay)) = catchment.drains_to {
                let (total, until) = &mut fresh[below];
                *until = if doubted > 0 { (*until).max(doubted + delay.ceil() as usize) } else { *until };
                if !flows.is_empty() {
                    add_delayed(total, &flows, delay);
                }
            }
            add_delayed(&mut water.flows, &flows, 0.0);
            outcome.flow = if water.flows.is_empty() { 0.0 } else { water.flows.remove(0) };
            doubted = doubted.max(water.doubted);
            (outcome.is_doubted, water.doubted) = (doubted > 0, doubted.saturating_sub(1));
        }
        outcomes
    }

    /// The outcome has no flow yet, and is doubted if its runoff is.
    fn fall(&self, catchment: &Catchment, water: &mut Water, depth: impl Fn(u32) -> Depth) -> Outcome {
        let (rain, coverage) = weighted_mean(catchment.patches.iter().map(|patch| (depth(patch.source), patch.share)));
        water.storms.resize(catchment.patches.len(), Storm::default());
        if rain.is_nan() {
            water.storms.iter_mut().for_each(Storm::miss);
            water.gap = Some(0.0);
            return Outcome { rain, runoff: rain, flow: 0.0, coverage, is_doubted: true };
        }
        let (mut runoff, trace) = (0.0, if coverage < ENOUGH { -1.0 } else { self.trace });
        for (patch, storm) in catchment.patches.iter().zip(&mut water.storms) {
            let (own, _) = depth(patch.source);
            runoff +=
                patch.share * storm.step(if own.is_nan() { rain } else { own }, patch.retention, self.seconds, trace);
        }
        let is_wet = rain > trace;
        water.gap = water.gap.or((coverage < ENOUGH).then_some(0.0));
        water.gap = water.gap.map(|dry| if is_wet { 0.0 } else { dry + self.seconds }).filter(|&dry| dry < DRY_SPELL);
        Outcome { rain, runoff, flow: 0.0, coverage, is_doubted: is_wet && water.gap.is_some() }
    }
}

/// Of the depths that are not NaN. Equal ones have exactly that mean.
fn weighted_mean(depths: impl Iterator<Item = (Depth, f64)>) -> Depth {
    let (mut first, mut sum, mut counted, mut known, mut all) = (f64::NAN, 0.0, 0.0, 0.0, 0.0);
    for ((value, share), weight) in depths {
        all += weight;
        if !value.is_nan() {
            first = if first.is_nan() { value } else { first };
            (sum, counted, known) = (sum + weight * (value - first), counted + weight, known + weight * share);
        }
    }
    ((first + sum / counted).abs(), known / all)
}
