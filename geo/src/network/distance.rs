//! Distances along a network's links, and the neighbours of sensors that stand at only some of its nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use hashbrown::HashSet;
use weir_stats::Weights;

use super::{Network, Reach};

/// With sensors at this many tenths of its sites, a network counts as measured throughout.
const DENSE_TENTHS: usize = 9;

/// A network as a set of sensors sees it. Nodes keep their numbers.
#[derive(Debug)]
pub struct Sensed {
    sensors: Vec<u32>,
    /// The nodes that should have a reading, in order.
    pub nodes: Vec<u32>,
    /// `None` if the network's own links serve.
    pub weights: Option<Weights>,
}

impl Network {
    /// The nodes that can be reached, each with its distance, the nearest first and `from` before all.
    /// Without lengths, each link counts 1.
    pub fn outward(&self, from: u32) -> impl Iterator<Item = (u32, f64)> {
        let links = self.lengths.as_ref().unwrap_or(&self.weights);
        // The bits of numbers that are not negative sort as the numbers do.
        let (mut frontier, mut settled) = (BinaryHeap::from([Reverse((0, from))]), HashSet::new());
        std::iter::from_fn(move || {
            let (bits, node) =
                std::iter::from_fn(|| frontier.pop()).map(|next| next.0).find(|(_, node)| settled.insert(*node))?;
            let distance = f64::from_bits(bits);
            let step = |(to, length): (usize, f64)| {
                Reverse(((distance + self.lengths.as_ref().map_or(1.0, |_| length)).to_bits(), to as u32))
            };
            frontier.extend(links.row(node as usize).filter(|(to, _)| !settled.contains(&(*to as u32))).map(step));
            Some((node, distance))
        })
    }

    /// Whether neighbours depend on which nodes have sensors.
    pub fn depends_on_sensors(&self) -> bool {
        self.sparse != Some(false)
    }

    /// `sensors` are in ascending order.
    pub fn among(&self, sensors: &[u32]) -> Arc<Sensed> {
        let mut last = self.last_sensed.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        last.take_if(|last| last.sensors != sensors);
        last.get_or_insert_with(|| Arc::new(self.sense(sensors))).clone()
    }

    fn sense(&self, sensors: &[u32]) -> Sensed {
        let is_sensor = |node: &u32| sensors.binary_search(node).is_ok();
        if self.sparse.is_none()
            && 10 * self.sites.iter().filter(|site| is_sensor(site)).count() >= DENSE_TENTHS * self.sites.len()
        {
            let nodes = std::collections::BTreeSet::from_iter(sensors.iter().chain(&self.sites).copied());
            return Sensed { sensors: sensors.into(), nodes: nodes.into_iter().collect(), weights: None };
        }
        let (count, limit) = match self.reach {
            Reach::Nearest(count) => (count, f64::INFINITY),
            Reach::Within(distance) => (usize::MAX, distance),
        };
        let links = sensors.iter().flat_map(|&from| {
            let reached =
                self.outward(from).skip(1).take_while(move |(_, distance)| *distance <= limit).map(|(to, _)| to);
            reached.filter(is_sensor).take(count.min(sensors.len() - 1)).map(move |to| (from, to))
        });
        Sensed {
            sensors: sensors.into(),
            nodes: sensors.into(),
            weights: Some(Weights::new(self.ids.len(), links.collect())),
        }
    }
}
