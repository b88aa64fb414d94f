//! What a signal's values are drawn from. Times are in seconds from the signal's origin.

use std::f64::consts::TAU;

use serde::Deserialize;

use crate::noise::Noise;

const MOST_DIMENSIONS: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Shape {
    Sine(Wave),
    Cosine(Wave),
    Normal { mean: f64, deviation: f64 },
    Uniform { low: f64, high: f64 },
    MultivariateNormal { mean: Vec<f64>, covariance: Vec<Vec<f64>> },
    Mixture { components: Vec<Component> },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wave {
    pub period: f64,
    pub amplitude: f64,
    pub offset: f64,
    /// The standard deviation of the noise, in the units of the values.
    pub noise: f64,
}

impl Default for Wave {
    fn default() -> Self {
        Self { period: 60.0, amplitude: 1.0, offset: 0.0, noise: 0.05 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    /// Relative to the others. Zero leaves it out of a regime, and keeps the others' numbers.
    #[serde(default = "one")]
    pub weight: f64,
    /// At the signal's origin, whenever its regime begins.
    pub mean: Vec<f64>,
    pub covariance: Vec<Vec<f64>>,
    /// How far the mean moves in a second. Empty if it stays.
    #[serde(default)]
    pub drift: Vec<f64>,
}

fn one() -> f64 {
    1.0
}

pub(crate) fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn finite<'a>(numbers: impl IntoIterator<Item = &'a f64>) -> Result<(), String> {
    require(numbers.into_iter().all(|number| number.abs() <= 1e100), "numbers must be from -1e100 to 1e100")
}

impl Shape {
    pub fn dimensions(&self) -> usize {
        match self {
            Self::MultivariateNormal { mean, .. } => mean.len(),
            Self::Mixture { components } => components.first().map_or(0, |first| first.mean.len()),
            _ => 1,
        }
    }

    pub fn check(&self) -> Result<(), String> {
        self.prepare().map(drop)
    }

    pub(crate) fn prepare(&self) -> Result<Source, String> {
        let single = |mean: Vec<f64>, covariance: Vec<Vec<f64>>| {
            mixture(&[Component { weight: 1.0, mean, covariance, drift: Vec::new() }])
        };
        match self {
            Self::Sine(wave) | Self::Cosine(wave) => {
                finite([&wave.period, &wave.amplitude, &wave.offset, &wave.noise])?;
                require(wave.period >= 1e-6, "`period` must be at least a microsecond")?;
                require(wave.noise >= 0.0, "`noise` must not be negative")?;
                Ok(Source::Wave { wave: wave.clone(), lead: if matches!(self, Self::Cosine(_)) { 0.25 } else { 0.0 } })
            }
            Self::Normal { mean, deviation } => {
                require(*deviation >= 0.0, "`deviation` must not be negative")?;
                single(vec![*mean], vec![vec![deviation * deviation]])
            }
            Self::Uniform { low, high } => {
                finite([low, high])?;
                require(low <= high, "`low` must not be above `high`")?;
                Ok(Source::Uniform { low: *low, high: *high })
            }
            Self::MultivariateNormal { mean, covariance } => single(mean.clone(), covariance.clone()),
            Self::Mixture { components } => mixture(components),
        }
    }
}

fn mixture(components: &[Component]) -> Result<Source, String> {
    let total: f64 = components.iter().map(|component| component.weight).sum();
    require(total > 0.0, "a mixture needs a component with a `weight` above zero")?;
    let (size, mut below) = (components[0].mean.len(), 0.0);
    require((1..=MOST_DIMENSIONS).contains(&size), &format!("`mean` needs 1 to {MOST_DIMENSIONS} numbers"))?;
    let prepare = |Component { weight, mean, covariance, drift }: &Component| {
        finite(mean.iter().chain(drift).chain(covariance.iter().flatten()).chain([weight]))?;
        require(*weight >= 0.0, "`weight` must not be negative")?;
        require(mean.len() == size, "every `mean` must have the same length")?;
        require(drift.is_empty() || drift.len() == size, "`drift` must be as long as `mean`")?;
        let is_square = covariance.len() == size && covariance.iter().all(|row| row.len() == size);
        require(is_square, "`covariance` needs a row and a column for each number of `mean`")?;
        let factor = factor(covariance).ok_or("`covariance` must be symmetric and positive semi-definite")?;
        below += weight;
        Ok(Gaussian { below: below / total, mean: mean.clone(), drift: drift.clone(), factor })
    };
    components.iter().map(prepare).collect::<Result<_, String>>().map(Source::Mixture)
}

/// The rows of Cholesky's lower triangle. A feature that follows from earlier ones gets no noise of its own.
fn factor(covariance: &[Vec<f64>]) -> Option<Vec<Vec<f64>>> {
    let mut lower: Vec<Vec<f64>> = Vec::new();
    for (at, entries) in covariance.iter().enumerate() {
        let mut row: Vec<f64> = Vec::new();
        for (column, earlier) in lower.iter().enumerate() {
            let rest = entries[column] - row.iter().zip(earlier).map(|(a, b)| a * b).sum::<f64>();
            let slack = 1e-9 * (entries[at] * covariance[column][column]).sqrt();
            let is_spent = earlier[column] == 0.0;
            if (entries[column] - covariance[column][at]).abs() > slack || (is_spent && rest.abs() > slack) {
                return None;
            }
            row.push(if is_spent { 0.0 } else { rest / earlier[column] });
        }
        let rest = entries[at] - row.iter().map(|a| a * a).sum::<f64>();
        if rest < -1e-9 * entries[at].abs() {
            return None;
        }
        row.push(rest.max(0.0).sqrt());
        lower.push(row);
    }
    Some(lower)
}

pub(crate) struct Gaussian {
    /// The share of this component and those before it.
    below: f64,
    mean: Vec<f64>,
    drift: Vec<f64>,
    factor: Vec<Vec<f64>>,
}

/// A checked shape.
pub(crate) enum Source {
    /// `lead` is in turns.
    Wave {
        wave: Wave,
        lead: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Mixture(Vec<Gaussian>),
}

impl Source {
    /// How far a wave gets in this time.
    pub(crate) fn turns(&self, seconds: f64) -> f64 {
        if let Self::Wave { wave, .. } = self { seconds / wave.period } else { 0.0 }
    }

    /// The values, and their component.
    pub(crate) fn draw(&self, noise: Noise, seconds: f64, turns: f64) -> (Vec<f64>, usize) {
        match self {
            Self::Wave { wave, lead } => {
                let phase = (turns + lead).rem_euclid(1.0);
                let value = wave.offset + wave.amplitude * libm::sin(TAU * phase) + wave.noise * noise.normal(0);
                (vec![value], (4.0 * phase) as usize % 4)
            }
            Self::Uniform { low, high } => (vec![low + (high - low) * noise.at(0)], 0),
            Self::Mixture(components) => {
                let pick = noise.at(-1);
                let component = components.partition_point(|component| component.below <= pick);
                let Gaussian { mean, drift, factor, .. } = &components[component];
                let normal: Vec<f64> = (0..mean.len() as i64).map(|at| noise.normal(at)).collect();
                let value = |at: usize| {
                    let centre = mean[at] + drift.get(at).map_or(0.0, |drift| drift * seconds);
                    centre + factor[at].iter().zip(&normal).map(|(a, b)| a * b).sum::<f64>()
                };
                ((0..mean.len()).map(value).collect(), component)
            }
        }
    }
}
