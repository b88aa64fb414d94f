//! The clusters: which one a point joins, and how they are born, keep their ids and go.
//!
//! Clusters are kept in the features' own units, so they outlast a change of the standardisation.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::partition::partition;
use super::points::{Points, groups, square};
use super::widths::{NARROWEST, learn_tightness, scale_of, without_spikes};
use super::{Affinity, Settings};

const MOST_CLUSTERS: usize = 64;
const MOST_DORMANT: usize = 24;
/// A whole cluster's exemplar is the mean of about this many of its latest members.
const FOLLOW: f64 = 64.0;
/// The outliers that make a cluster.
const FEWEST: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Role {
    /// Follows its members as they drift.
    Whole,
    /// A piece of a cycle stays put: following would carry it round.
    Piece,
    /// Made of a few outliers, until the next fit.
    Draft,
    /// Of an earlier regime. It takes only points that no other cluster wants, and they hint at a change.
    Dormant,
}

#[derive(Clone, Serialize, Deserialize)]
struct Cluster {
    id: u32,
    role: Role,
    exemplar: Vec<f64>,
    /// For each feature, one over the radius.
    tightness: Vec<f64>,
    /// The mean squared distance of its members, standardised.
    variance: f64,
    /// Members in the last fit.
    size: usize,
    last_member: u64,
}

impl Cluster {
    fn squared(&self, point: &[f64], scale: &[f64]) -> f64 {
        point.iter().zip(&self.exemplar).zip(scale).map(|((x, exemplar), scale)| square((x - exemplar) * scale)).sum()
    }

    /// At most 1 within ε.
    fn strain(&self, point: &[f64]) -> f64 {
        self.squared(point, &self.tightness)
    }
}

pub(super) struct Placed {
    pub cluster: Option<u32>,
    pub distance: f64,
    /// From 0 at an exemplar to 1 for a point that the present regime does not explain.
    pub surprise: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Model {
    /// For each feature, one over its standard deviation in the last fit.
    scale: Vec<f64>,
    clusters: Vec<Cluster>,
    /// Ids are never used twice.
    pub next_id: u32,
}

impl Model {
    pub(super) fn place(&mut self, point: &[f64], now: u64) -> Placed {
        let (found, squared) = self.find(point);
        let distance = squared.sqrt().min(f64::MAX);
        let Some((at, strain)) = found else { return Placed { cluster: None, distance, surprise: 1.0 } };
        let cluster = &mut self.clusters[at];
        cluster.last_member = now;
        if cluster.role == Role::Whole {
            cluster.exemplar.iter_mut().zip(point).for_each(|(exemplar, x)| *exemplar += (x - *exemplar) / FOLLOW);
        }
        Placed {
            cluster: Some(cluster.id),
            distance,
            surprise: if cluster.role == Role::Dormant { 1.0 } else { strain },
        }
    }

    /// The cluster that takes a point, with its strain, and the squared distance to the nearest exemplar.
    fn find(&self, point: &[f64]) -> (Option<(usize, f64)>, f64) {
        let (mut nearest, mut least) = (0, f64::INFINITY);
        for (at, cluster) in self.clusters.iter().enumerate() {
            let squared = cluster.squared(point, &self.scale);
            (nearest, least) = if squared < least { (at, squared) } else { (nearest, least) };
        }
        let takes = |at: usize| Some((at, self.clusters.get(at)?.strain(point))).filter(|found| found.1 <= 1.0);
        let is_dormant = |at: usize| self.clusters[at].role == Role::Dormant;
        let found = takes(nearest).filter(|_| !is_dormant(nearest)).or_else(|| {
            let willing = (0..self.clusters.len()).filter_map(takes);
            willing.min_by(|a, b| is_dormant(a.0).cmp(&is_dormant(b.0)).then(a.1.total_cmp(&b.1)))
        });
        (found, least)
    }

    /// Builds the clusters of a sample. Each inherits the id of the old cluster that it shares most points with.
    pub(super) fn fit(&mut self, settings: &Settings, sample: &Points, now: u64) {
        let sample = without_spikes(sample);
        let owners: Vec<Option<usize>> = sample.rows().map(|row| self.find(row).0.map(|found| found.0)).collect();
        self.scale = scale_of(&sample);
        let may_join =
            |points: &Points| settings.radius.is_none_or(|radius| 2.0 * self.variance(points) < square(radius));
        let mut parts = partition(&sample, may_join);
        parts.sort_by_key(|part| Reverse(part.rows.len()));
        parts.truncate(MOST_CLUSTERS);

        let mut claims = Vec::new();
        for (new, part) in parts.iter().enumerate() {
            let mut shared = vec![0; self.clusters.len()];
            part.rows.iter().filter_map(|&row| owners[row]).for_each(|old| shared[old] += 1);
            let strong = shared.into_iter().enumerate().filter(|(_, shared)| 4 * shared >= part.rows.len());
            // A draft's id yields to one that users have known for longer.
            claims.extend(
                strong.map(|(old, shared)| (self.clusters[old].role == Role::Draft, Reverse(shared), old, new)),
            );
        }
        claims.sort_unstable();
        let mut ids = vec![None; parts.len()];
        let mut unclaimed: Vec<Option<Cluster>> = self.clusters.drain(..).map(Some).collect();
        for (.., old, new) in claims {
            ids[new] = ids[new].or_else(|| unclaimed[old].take().map(|cluster| cluster.id));
        }
        for (part, id) in parts.iter().zip(ids) {
            let role = if part.is_whole { Role::Whole } else { Role::Piece };
            self.add(settings, &sample.select(&part.rows), id, role, now);
        }
        let earlier = unclaimed.into_iter().flatten().filter(|cluster| cluster.role != Role::Draft);
        self.clusters.extend(earlier.map(|cluster| Cluster { role: Role::Dormant, ..cluster }));
        self.trim();
    }

    /// Weighted affinity propagation over exemplars and outliers. Outliers that gather round an exemplar of their
    /// own become a cluster; it returns whether any did.
    pub(super) fn rebuild(&mut self, settings: &Settings, outliers: &Points, now: u64) -> bool {
        if outliers.len() < FEWEST {
            return false;
        }
        let present = || self.clusters.iter().filter(|cluster| cluster.role != Role::Dormant);
        let members = present().map(|cluster| cluster.size as f64).sum::<f64>().max(1.0);
        let usual = present().map(|cluster| cluster.size as f64 * cluster.variance).sum::<f64>() / members;
        let usual = usual.max(square(NARROWEST));
        let (mut all, mut weights) = (outliers.clone(), vec![1.0; outliers.len()]);
        // An exemplar that is no outlier's nearest would win none of them.
        let exemplars = Points::new(all.dimensions, &Vec::from_iter(present().flat_map(|it| it.exemplar.clone())));
        let standardise = |points: &Points| points.scaled(outliers.row(0), &self.scale);
        let rivals = standardise(&exemplars);
        let nearest: Vec<usize> = standardise(outliers).rows().map(|row| rivals.nearest(row)).collect();
        for (_, cluster) in present().enumerate().filter(|(at, _)| nearest.contains(at)) {
            all.values.extend(&cluster.exemplar);
            weights.push(cluster.size as f64);
        }
        // At this price, halving a cluster of the usual width does not pay.
        let preference = Some(-usual * outliers.len() as f64);
        // Old exemplars stand out at once and new ones late, so it must not stop early.
        let affinity = Affinity { preference, damping: 0.7, iterations: 60, steady: 20 };
        let found = affinity.run(&standardise(&all).values, all.dimensions, Some(&weights));
        let before = self.next_id;
        for rows in groups(found.labels, found.rows.len()) {
            if rows.len() >= FEWEST && rows.iter().all(|&row| row < outliers.len()) {
                let members = outliers.select(&rows);
                if self.variance(&members) <= 4.0 * usual {
                    self.add(settings, &members, None, Role::Draft, now);
                }
            }
        }
        self.trim();
        self.next_id != before
    }

    /// Lets unused clusters fade. The last one stays, so that there is always a distance.
    pub(super) fn fade(&mut self, settings: &Settings, now: u64) {
        let latest = self.clusters.iter().map(|cluster| cluster.last_member).max();
        self.clusters
            .retain(|cluster| now - cluster.last_member < settings.fade || Some(cluster.last_member) == latest);
        for cluster in &mut self.clusters {
            if cluster.role == Role::Whole && now - cluster.last_member > settings.training as u64 {
                cluster.role = Role::Dormant;
            }
        }
    }

    /// Whether two clusters have drifted into each other.
    pub(super) fn is_crowded(&self) -> bool {
        let whole = || self.clusters.iter().filter(|cluster| cluster.role == Role::Whole);
        let covers = |a: &Cluster, b: &Cluster| a.strain(&b.exemplar) < 0.25;
        whole().enumerate().any(|(at, a)| whole().take(at).any(|b| covers(a, b) && covers(b, a)))
    }

    pub(super) fn weight(&self) -> usize {
        self.scale.len() + self.clusters.len() * (2 * self.scale.len() + 4)
    }

    fn variance(&self, members: &Points) -> f64 {
        members.deviations(&members.mean()).iter().zip(&self.scale).map(|(it, scale)| square(it * scale)).sum()
    }

    fn add(&mut self, settings: &Settings, members: &Points, id: Option<u32>, role: Role, now: u64) {
        let id = id.unwrap_or_else(|| {
            self.next_id = self.next_id.wrapping_add(1);
            self.next_id.wrapping_sub(1)
        });
        let exemplar = members.mean();
        let tightness = match settings.radius {
            Some(radius) => self.scale.iter().map(|scale| scale / radius).collect(),
            None => learn_tightness(members, &exemplar, &self.scale),
        };
        let (variance, size) = (self.variance(members), members.len());
        self.clusters.push(Cluster { id, role, exemplar, tightness, variance, size, last_member: now });
    }

    fn trim(&mut self) {
        self.clusters.sort_by_key(|cluster| (cluster.role == Role::Dormant, Reverse(cluster.last_member)));
        let present = self.clusters.partition_point(|cluster| cluster.role != Role::Dormant);
        self.clusters.truncate(MOST_CLUSTERS.min(present + MOST_DORMANT));
    }
}
