//! Collects nodes and links as a file names them.

use hashbrown::HashMap;
use weir_stats::Weights;

use super::Network;

/// Pumps and valves have no length, and a link of none would be no link.
const SHORTEST: f64 = 1e-3;

/// Numbers nodes as they are met, and puts them in order at the end.
#[derive(Default)]
pub(super) struct Builder<'a> {
    numbers: HashMap<&'a str, u32>,
    pub ids: Vec<&'a str>,
    pub links: Vec<(u32, u32)>,
    /// Each of these has one entry per link, or none.
    pub weights: Vec<f64>,
    pub lengths: Vec<f64>,
}

impl<'a> Builder<'a> {
    pub(super) fn with_capacity(nodes: usize) -> Self {
        Self { numbers: HashMap::with_capacity(nodes), ..Self::default() }
    }

    #[inline]
    pub(super) fn node(&mut self, id: &'a str) -> u32 {
        *self.numbers.entry(id).or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        })
    }

    pub(super) fn known(&self, id: &str) -> Option<u32> {
        self.numbers.get(id).copied()
    }

    pub(super) fn finish(mut self) -> Network {
        // Most ids differ within their first bytes, which compare as one number.
        let start = |id: &str| id.bytes().chain([0; 8]).take(8).fold(0u64, |start, byte| start << 8 | u64::from(byte));
        let mut order: Vec<(u64, u32)> = self.ids.iter().map(|id| start(id)).zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.ids[a.1 as usize].cmp(self.ids[b.1 as usize])));
        let mut sorted = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&(_, number), at)| sorted[number as usize] = at);
        self.links.iter_mut().for_each(|(from, to)| (*from, *to) = (sorted[*from as usize], sorted[*to as usize]));
        let with = |numbers: &[f64], least: f64| {
            let links = self.links.iter().zip(numbers).map(|(&(from, to), number)| (from, to, number.max(least)));
            (!numbers.is_empty()).then(|| Weights::weighted(order.len(), links.filter(|link| link.2 > 0.0).collect()))
        };
        let (lengths, weights) = (with(&self.lengths, SHORTEST), with(&self.weights, 0.0));
        let ids = order.iter().map(|&(_, number)| self.ids[number as usize].into()).collect();
        Network { lengths, ..Network::new(ids, weights.unwrap_or_else(|| Weights::new(order.len(), self.links))) }
    }
}
