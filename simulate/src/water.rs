//! Pressure sensors in a pipe network, with bursts and sensor faults.
//!
//! Head is lost in proportion to flow and length, which is how a real network behaves close to its
//! working point. So each zone of demand, and each burst, has one fixed pattern of pressure drops.

use std::fmt::Write;
use std::ops::Range;

use weir_geo::Network;

use crate::noise::Noise;

const HOUR: i64 = 3600;
const ZONES: usize = 24;
/// Metres of head that the demand costs at its peak, on average.
const PEAK_LOSS: f64 = 5.0;
const SENSOR_NOISE: f64 = 0.02;
/// The metres that a burst takes from the sensor that feels it most.
const DROPS: Range<f64> = 0.2..0.8;
/// Pumps and valves resist as this many metres of pipe do.
const SHORTEST: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Burst,
    /// A sensor repeats its last value.
    Flat,
    Silent,
}

pub struct Event {
    pub fault: Fault,
    pub node: u32,
    /// In seconds since the epoch.
    pub times: Range<i64>,
    /// For a burst, at each sensor.
    drops: Vec<f64>,
}

pub struct Water<'a> {
    network: &'a Network,
    noise: Noise,
    /// Nodes, in order.
    pub sensors: Vec<u32>,
    /// Where water is drawn, and where a burst can be.
    sites: Vec<u32>,
    /// Whether each node keeps its head: a tank or a reservoir, and one node of each part that has none.
    held: Vec<bool>,
    /// For each zone, the drop at each sensor at peak demand.
    zones: Vec<Vec<f64>>,
    pub events: Vec<Event>,
}

impl<'a> Water<'a> {
    /// Sensors are spread as far apart as they can be. It needs a network with a node.
    pub fn new(network: &'a Network, sensors: usize, seed: u64) -> Self {
        let (count, noise) = (network.ids.len(), Noise(seed));
        let sites: Vec<u32> =
            if network.sites.is_empty() { (0..count as u32).collect() } else { network.sites.clone() };
        let (mut held, mut seen) = (vec![true; count], vec![false; count]);
        sites.iter().for_each(|&site| held[site as usize] = false);
        while let Some(first) = seen.iter().position(|seen| !seen) {
            let part: Vec<usize> = network.outward(first as u32).map(|(node, _)| node as usize).collect();
            held[first] |= !part.iter().any(|&node| held[node]);
            part.into_iter().for_each(|node| seen[node] = true);
        }
        let (mut sensors, _) = spread(network, &sites, sensors, noise.of(0));
        sensors.sort_unstable();
        let mut water = Self { network, noise, sensors, sites, held, zones: Vec::new(), events: Vec::new() };
        let (centres, zone_of) = spread(network, &water.sites, ZONES, noise.of(1));
        water.zones = (0..centres.len())
            .map(|zone| water.drops(water.sites.iter().copied().filter(|&site| zone_of[site as usize] == zone)))
            .collect();
        let mean = water.zones.iter().flatten().sum::<f64>() / water.sensors.len() as f64;
        water.zones.iter_mut().flatten().for_each(|drop| *drop *= PEAK_LOSS / mean.max(f64::MIN_POSITIVE));
        water
    }

    /// Adds a fault at a random place.
    pub fn inject(&mut self, fault: Fault, times: Range<i64>) -> &Event {
        let noise = self.noise.of(2).of(self.events.len() as u64);
        let places = if fault == Fault::Burst { &self.sites } else { &self.sensors };
        let is_free = |node: &u32| {
            !self
                .events
                .iter()
                .any(|other| other.node == *node && other.times.start < times.end && times.start < other.times.end)
        };
        let picks = (0..100).map(|turn| places[(noise.at(turn) * places.len() as f64) as usize]);
        let node = picks.into_iter().find(|node| is_free(node) && !self.held[*node as usize]).unwrap_or(places[0]);
        let mut drops = if fault == Fault::Burst { self.drops([node].into_iter()) } else { Vec::new() };
        let scale = (DROPS.start + noise.at(-1) * (DROPS.end - DROPS.start))
            / drops.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        drops.iter_mut().for_each(|drop| *drop *= scale);
        self.events.push_mut(Event { fault, node, times, drops })
    }

    /// Each sensor's metres of head at a time in seconds, to the centimetre. `None` for one that is silent.
    pub fn pressures(&self, time: i64) -> Vec<Option<f64>> {
        let mut pressures: Vec<Option<f64>> = self.undisturbed(time).map(Some).collect();
        for event in self.events.iter().filter(|event| event.times.contains(&time)) {
            if let (Fault::Flat | Fault::Silent, Ok(at)) = (event.fault, self.sensors.binary_search(&event.node)) {
                pressures[at] = self.undisturbed(event.times.start).nth(at).filter(|_| event.fault == Fault::Flat);
            }
        }
        pressures
    }

    /// What sound sensors would read.
    fn undisturbed(&self, time: i64) -> impl Iterator<Item = f64> {
        let (hour, is_weekend) =
            (time.rem_euclid(24 * HOUR) as f64 / HOUR as f64, (time.div_euclid(24 * HOUR) + 3).rem_euclid(7) >= 5);
        let peak = |at: f64, width: f64| (-((hour - at) / width).powi(2)).exp();
        let usual =
            0.3 + 0.7 * peak(if is_weekend { 9.5 } else { 7.5 }, 2.0) + 0.3 * peak(13.0, 3.5) + 0.55 * peak(19.0, 2.3);
        let demand = |zone: usize| {
            let own = self.noise.of(3).of(zone as u64);
            usual
                * (0.8
                    + 0.2 * self.noise.of(4).wave(time, 30 * HOUR)
                    + 0.06 * own.wave(time, 2 * HOUR)
                    + 0.12 * own.of(0).wave(time, 300))
        };
        let demands: Vec<f64> = (0..self.zones.len()).map(demand).collect();
        let bursts: Vec<&Event> =
            self.events.iter().filter(|event| event.fault == Fault::Burst && event.times.contains(&time)).collect();
        self.sensors.iter().enumerate().map(move |(at, &node)| {
            let (own, lost) = (
                self.noise.of(5).of(node.into()),
                self.zones.iter().zip(&demands).map(|(drops, demand)| drops[at] * demand),
            );
            let error = SENSOR_NOISE * 2.0 * ((0..3).map(|part| own.of(part).at(time)).sum::<f64>() - 1.5);
            let head =
                40.0 + 20.0 * own.at(0) - lost.sum::<f64>() - bursts.iter().map(|burst| burst.drops[at]).sum::<f64>();
            (100.0 * (head + error)).round() / 100.0
        })
    }

    /// The drop at each sensor when a unit of flow is drawn at each of `nodes`, by conjugate gradients.
    fn drops(&self, nodes: impl Iterator<Item = u32>) -> Vec<f64> {
        let (count, pipes) = (self.held.len(), self.network.lengths.as_ref().unwrap_or(&self.network.weights));
        let flow = |heads: &[f64], node: usize| {
            pipes.row(node).map(|(other, length)| (heads[node] - heads[other]) / length.max(SHORTEST)).sum::<f64>()
        };
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let (mut drops, mut unmet) = (vec![0.0; count], vec![0.0; count]);
        nodes.filter(|&node| !self.held[node as usize]).for_each(|node| unmet[node as usize] = 1.0);
        let (mut direction, mut error) = (unmet.clone(), dot(&unmet, &unmet));
        for _ in 0..4 * count {
            let flows: Vec<f64> =
                (0..count).map(|node| if self.held[node] { 0.0 } else { flow(&direction, node) }).collect();
            let step = error / dot(&direction, &flows);
            if error < 1e-10 || !step.is_finite() {
                break;
            }
            (0..count).for_each(|node| {
                (drops[node], unmet[node]) = (drops[node] + step * direction[node], unmet[node] - step * flows[node])
            });
            let before = std::mem::replace(&mut error, dot(&unmet, &unmet));
            direction
                .iter_mut()
                .zip(&unmet)
                .for_each(|(direction, unmet)| *direction = unmet + error / before * *direction);
        }
        self.sensors.iter().map(|&node| drops[node as usize]).collect()
    }
}

/// Picks up to `count` sites, each the furthest from those before it. Also gives each node's nearest pick.
fn spread(network: &Network, sites: &[u32], count: usize, noise: Noise) -> (Vec<u32>, Vec<usize>) {
    if count >= sites.len() {
        let mut own = vec![0; network.ids.len()];
        sites.iter().enumerate().for_each(|(at, &site)| own[site as usize] = at);
        return (sites.into(), own);
    }
    let (mut picks, mut nearest) = (Vec::new(), vec![(f64::INFINITY, 0); network.ids.len()]);
    let mut next = sites[(noise.at(0) * sites.len() as f64) as usize];
    while picks.len() < count {
        let furthest = nearest[next as usize].0;
        for (node, distance) in network.outward(next).take_while(|(_, distance)| *distance <= furthest) {
            if distance < nearest[node as usize].0 {
                nearest[node as usize] = (distance, picks.len());
            }
        }
        picks.push(next);
        next = sites
            .iter()
            .copied()
            .max_by(|&a, &b| nearest[a as usize].0.total_cmp(&nearest[b as usize].0))
            .unwrap_or(next);
    }
    (picks, nearest.into_iter().map(|(_, pick)| pick).collect())
}

/// An EPANET network of junctions in rows and columns, 200 m apart, fed from two opposite corners.
pub fn grid(rows: u32, columns: u32) -> String {
    let (mut junctions, mut pipes, mut places) = (String::new(), String::new(), String::new());
    for (row, column) in (1..=rows).flat_map(|row| (1..=columns).map(move |column| (row, column))) {
        let _ = writeln!(junctions, "J{row}-{column} 0 1");
        let _ = writeln!(places, "J{row}-{column} {} {}", 200 * column, 200 * row);
        for (name, to_row, to_column) in
            [("E", row, column + 1), ("N", row + 1, column)].into_iter().filter(|it| it.1 <= rows && it.2 <= columns)
        {
            let _ = writeln!(pipes, "{name}{row}-{column} J{row}-{column} J{to_row}-{to_column} 200 150 120");
        }
    }
    let (east, north) = (200 * (columns + 1), 200 * rows);
    format!(
        "[TITLE]\nA grid of {rows} by {columns} junctions\n\n[JUNCTIONS]\n{junctions}\n[RESERVOIRS]\nWest 60\nEast 60\n\n\
         [PIPES]\n{pipes}MW West J1-1 200 400 120\nME East J{rows}-{columns} 200 400 120\n\n\
         [OPTIONS]\nUnits CMH\n\n[COORDINATES]\n{places}West 0 200\nEast {east} {north}\n\n[END]\n"
    )
}
