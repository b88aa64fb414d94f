//! What a link's `cost` means.

/// OLSR's cost for a broken link. No link that needs as many transmissions is of use.
const BROKEN: f64 = 4096.0;
/// Far above any protocol's scale, so a stand-in for infinity.
const ENDLESS: f64 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MeshMetric {
    /// Expected transmissions, from 1 up.
    Etx,
    /// The share of packets that arrive in one direction: up to 1, 100 or 255, or as its inverse.
    Tq,
    Tq100,
    Tq255,
    InverseTq,
    /// A rate in any unit.
    Throughput,
    /// Anything that adds up along a route, where lower is better.
    Cost,
}

impl MeshMetric {
    /// By the graph's `metric`. Tools write TQ on several scales under one name, so there the values decide.
    pub(super) fn of(name: &str, costs: &[f64]) -> Result<Self, String> {
        let lower = name.to_lowercase();
        let has = |words: &[&str]| lower.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
        if has(&["etx"]) {
            return Ok(Self::Etx);
        } else if has(&["throughput", "bandwidth", "rate", "rxrate", "txrate"]) {
            return Ok(Self::Throughput);
        } else if !has(&["tq", "lq", "quality"]) {
            return Ok(Self::Cost);
        }
        let live = || costs.iter().copied().filter(|&cost| cost > 0.0 && cost.is_finite());
        let (low, high) = (live().fold(f64::INFINITY, f64::min), live().fold(0.0, f64::max));
        let whole = live().all(|cost| cost.fract() == 0.0);
        let mostly = |is: fn(f64) -> bool| 2 * live().filter(|&cost| is(cost)).count() > live().count();
        match high {
            ..=1.0 => Ok(Self::Tq),
            _ if low >= 1.0 && mostly(|cost| cost < 4.0) => Ok(Self::InverseTq),
            ..=255.0 if whole && mostly(|cost| cost > 100.0) => Ok(Self::Tq255),
            _ => Err(format!(
                "the scale of the metric {name} is unclear, with costs from {low} to {high}; \
                 add --metric tq100, tq255, inverse-tq or etx"
            )),
        }
    }

    /// Whether the resulting costs are expected transmissions, and so tell of loss.
    pub fn measures_loss(self) -> bool {
        !matches!(self, Self::Throughput | Self::Cost)
    }

    /// The cost of one direction: infinite if it is dead, and `None` if `value` is off the scale.
    pub(super) fn one_way(self, value: f64, fastest: f64) -> Option<f64> {
        let out_of = |full: f64| (value <= full).then(|| full / value);
        match self {
            _ if value < 0.0 => None,
            _ if value.is_nan() || value >= ENDLESS => Some(f64::INFINITY),
            Self::Cost => Some(value),
            _ if value == 0.0 => Some(f64::INFINITY),
            // OLSR favours cables with a cost of 0.1, but they too carry a packet once.
            Self::Etx => Some(value.max(1.0)),
            Self::InverseTq => (value >= 1.0).then_some(value),
            Self::Tq => out_of(1.0),
            Self::Tq100 => out_of(100.0),
            Self::Tq255 => out_of(255.0),
            Self::Throughput => Some(fastest / value),
        }
    }

    /// A link's costs from those of its directions, unless it is dead.
    pub(super) fn both_ways(self, [forth, back]: [f64; 2]) -> Option<[f64; 2]> {
        let (costs, limit) = match self {
            Self::Throughput | Self::Cost => ([forth, back], ENDLESS),
            Self::Etx => ([forth, back], BROKEN),
            // A transmission counts once the packet and its acknowledgement have both arrived.
            Self::Tq | Self::Tq100 | Self::Tq255 | Self::InverseTq => ([forth * back; 2], BROKEN),
        };
        costs.iter().all(|&cost| cost < limit).then_some(costs)
    }
}
