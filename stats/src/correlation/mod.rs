//! Pearson's r, and what is left of it once daily cycles, outliers and autocorrelation are allowed for.

mod outliers;
#[cfg(test)]
mod tests;

use crate::Mean;

/// Running centred moments of pairs: stable for large offsets, and mergeable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    pub fn add(&mut self, x: f64, y: f64) {
        self.merge(Self { n: 1.0, x, y, ..Self::default() });
    }

    pub fn merge(&mut self, other: Self) {
        if other.n == 0.0 {
            return;
        }
        let share = other.n / (self.n + other.n);
        let (dx, dy, weight) = (other.x - self.x, other.y - self.y, self.n * share);
        self.n += other.n;
        self.x += dx * share;
        self.y += dy * share;
        self.xx += other.xx + weight * dx * dx;
        self.yy += other.yy + weight * dy * dy;
        self.xy += other.xy + weight * dx * dy;
    }

    /// `None` when either side does not vary.
    pub fn r(&self) -> Option<f64> {
        let r = self.xy / (self.xx.sqrt() * self.yy.sqrt());
        r.is_finite().then(|| r.clamp(-1.0, 1.0))
    }

    pub fn to_array(self) -> [f64; 6] {
        [self.n, self.x, self.y, self.xx, self.yy, self.xy]
    }

    pub fn from_array([n, x, y, xx, yy, xy]: [f64; 6]) -> Self {
        Self { n, x, y, xx, yy, xy }
    }
}

impl FromIterator<(f64, f64)> for Moments {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(pairs: I) -> Self {
        let mut moments = Self::default();
        pairs.into_iter().for_each(|(x, y)| moments.add(x, y));
        moments
    }
}

/// One hour of two aligned series.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    /// Hours since the epoch.
    pub hour: i64,
    /// The hour in which `values[1]` was measured. Pairs that are filled from one reading share it.
    pub y_hour: i64,
    /// The day type and local hour of each side, as a number below [`SLOTS`].
    pub slots: [u8; 2],
    pub values: [f64; 2],
}

/// Two day types of 24 hours.
pub const SLOTS: usize = 48;

/// The correlation of two series without their daily profiles. No single reading decides it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Adjusted {
    pub r: Option<f64>,
    pub n_effective: Option<f64>,
    /// The 95% interval and two-sided p, by Fisher's z. `None` when `n_effective` is 3 or less.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub p: Option<f64>,
}

/// `pairs` are finite and in ascending order of hour.
pub fn adjust(pairs: &[Pair]) -> Adjusted {
    let mut pairs = outliers::compute_bounded_residuals(pairs);
    // One hour can be within the bounds of both sides and still dominate the covariance, if most residuals are near 0.
    let products = subtract_slot_means(&pairs).0.into_iter().map(|[x, y]| (x * y).abs());
    if let Some((index, _)) = products.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)) {
        pairs.remove(index);
    }
    let (residuals, mean_count) = subtract_slot_means(&pairs);
    let Some(r) = residuals.iter().map(|&[x, y]| (x, y)).collect::<Moments>().r() else {
        return Adjusted::default();
    };
    let compute_autocorrelation = |side: usize| {
        let consecutive = (1..pairs.len()).filter(|&index| pairs[index].hour == pairs[index - 1].hour + 1);
        let lagged = consecutive.map(|index| (residuals[index - 1][side], residuals[index][side]));
        lagged.collect::<Moments>().r().unwrap_or(0.0)
    };
    let shared = (compute_autocorrelation(0) * compute_autocorrelation(1)).max(0.0);
    let n_effective = (pairs.len() - mean_count) as f64 * (1.0 - shared) / (1.0 + shared);
    let mut adjusted = Adjusted { r: Some(r), n_effective: Some(n_effective), ..Adjusted::default() };
    if n_effective > 3.0 {
        const Z_95: f64 = 1.959_963_984_540_054;
        let (z, error) = (r.atanh(), (n_effective - 3.0).sqrt().recip());
        adjusted.low = Some((z - Z_95 * error).tanh());
        adjusted.high = Some((z + Z_95 * error).tanh());
        adjusted.p = Some(libm::erfc(z.abs() / error / std::f64::consts::SQRT_2));
    }
    adjusted
}

/// Pearson's r of the ranks. Equal values share the mean of theirs.
pub fn spearman(pairs: &[Pair]) -> Option<f64> {
    let [x, y] = [0, 1].map(|side| {
        let mut order: Vec<(f64, usize)> = pairs.iter().map(|pair| pair.values[side]).zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut ranks, mut below) = (vec![0.0; pairs.len()], 0);
        for tied in order.chunk_by(|a, b| a.0 == b.0) {
            tied.iter().for_each(|&(_, at)| ranks[at] = below as f64 + tied.len() as f64 / 2.0);
            below += tied.len();
        }
        ranks
    });
    x.into_iter().zip(y).collect::<Moments>().r()
}

/// Pearson's r of the values. Each side is scaled by a power of two, so that no square overflows.
pub fn pearson(pairs: &[Pair]) -> Option<f64> {
    let exponents = [0, 1].map(|side| {
        let largest = pairs.iter().map(|pair| pair.values[side].abs()).fold(0.0, f64::max);
        libm::frexp(largest).1
    });
    let scale_values = |pair: &Pair| [0, 1].map(|side| libm::scalbn(pair.values[side], -exponents[side])).into();
    pairs.iter().map(scale_values).collect::<Moments>().r()
}

/// Subtracts from each value the mean of its slot. Also returns the greater of the two sides' numbers of means.
fn subtract_slot_means(pairs: &[Pair]) -> (Vec<[f64; 2]>, usize) {
    let means = [0, 1].map(|side| {
        let mut slots = vec![Mean::default(); SLOTS];
        pairs.iter().for_each(|pair| slots[usize::from(pair.slots[side])].add(pair.values[side]));
        Vec::from_iter(slots.iter().map(Mean::get))
    });
    let subtract_means =
        |pair: &Pair| [0, 1].map(|side| pair.values[side] - means[side][usize::from(pair.slots[side])].unwrap_or(0.0));
    let [x_count, y_count] = means.each_ref().map(|means| means.iter().flatten().count());
    (pairs.iter().map(subtract_means).collect(), x_count.max(y_count))
}
