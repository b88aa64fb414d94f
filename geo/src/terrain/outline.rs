//! From a basin's cells to valid polygons.
//!
//! Cells that share a side make one polygon. Where a polygon meets itself at a corner, its ring keeps to the
//! same gap, so a ring never touches itself: the other gap gets a ring of its own.

use geo::{Coord, LineString, MultiPolygon, Polygon};

use super::Frame;

const NORTH: usize = 0;
/// Where each side of a cell ends, going clockwise from the northern one.
const ENDS: [(usize, usize); 4] = [(1, 0), (1, 1), (0, 1), (0, 0)];

pub(super) struct Tracer<'a> {
    frame: &'a Frame,
    owners: &'a [u32],
    /// Each cell's polygon, named by its first cell; 0 before it is found.
    parts: Vec<u32>,
    /// Whether a cell's northern side is in a ring yet. Every ring has such a side.
    traced: Vec<bool>,
}

impl<'a> Tracer<'a> {
    pub(super) fn new(frame: &'a Frame, owners: &'a [u32]) -> Self {
        Self { frame, owners, parts: vec![0; owners.len()], traced: vec![false; owners.len()] }
    }

    /// In the lattice's columns and rows. `cells` are all those of one owner, in ascending order.
    /// `dense` keeps the points along straight runs, which a projection will bend.
    pub(super) fn outline(&mut self, cells: &[usize], dense: bool) -> MultiPolygon {
        let mut polygons = std::collections::BTreeMap::<u32, Polygon>::new();
        for &cell in cells {
            if self.parts[cell] == 0 {
                self.find_part(cell);
            }
            let part = self.parts[cell];
            if !self.traced[cell] && self.parts[self.frame.neighbour(cell, NORTH)] != part {
                let ring = self.ring(cell, dense);
                // Nothing of a polygon lies north of its first cell, so its first ring is the outer one.
                match polygons.get_mut(&part) {
                    Some(polygon) => polygon.interiors_push(ring),
                    None => _ = polygons.insert(part, Polygon::new(ring, Vec::new())),
                }
            }
        }
        polygons.into_values().collect()
    }

    fn find_part(&mut self, first: usize) {
        self.parts[first] = first as u32;
        let mut open = vec![first];
        while let Some(cell) = open.pop() {
            for &next in &self.frame.neighbours(cell)[..4] {
                if self.parts[next] == 0 && self.owners[next] == self.owners[first] {
                    self.parts[next] = first as u32;
                    open.push(next);
                }
            }
        }
    }

    fn ring(&mut self, start: usize, dense: bool) -> LineString {
        let (mut points, mut cell, mut side) = (Vec::new(), start, NORTH);
        loop {
            self.traced[cell] |= side == NORTH;
            let heading = (side + 1) % 4;
            let ahead = self.frame.neighbour(cell, heading);
            let diagonal = self.frame.neighbour(ahead, side);
            let next = match [diagonal, ahead].map(|other| self.parts[other] == self.parts[start]) {
                [true, _] => (diagonal, (side + 3) % 4),
                [_, true] => (ahead, side),
                _ => (cell, heading),
            };
            if dense || next.1 != side {
                let (column, row) = (cell % self.frame.columns - 1, cell / self.frame.columns - 1);
                points.push(Coord { x: (column + ENDS[side].0) as f64, y: (row + ENDS[side].1) as f64 });
            }
            (cell, side) = next;
            if next == (start, NORTH) {
                return points.into();
            }
        }
    }
}
