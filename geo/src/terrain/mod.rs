//! Where water runs on a terrain model, and which land drains to an outlet.
//!
//! Every cell with a height passes its water to one of its eight neighbours, or out of the model at an edge
//! or beside a cell without data. No path runs uphill on the filled heights, and none runs in a circle.

mod basins;
mod directions;
mod fill;
mod frame;
mod outline;
#[cfg(test)]
mod tests;

pub use basins::{Basin, Outlet};

use crate::{Grid, Placed};
use directions::OUT;
use frame::Frame;

/// TR-55's shallow concentrated flow on unpaved ground, in m/s for a slope of 1.
const UNPAVED: f64 = 4.918;
/// Where TR-55's chart ends. Filled sinks and heights in whole metres have no slope at all.
const LEAST_SLOPE: f64 = 0.005;
/// Water from this many square metres runs in a channel, which is deep enough to be quick on level ground.
const CHANNEL_AREA: f64 = 1e6;
/// In m/s, like `GREATEST_SPEED`.
const LEAST_CHANNEL_SPEED: f64 = 1.0;
const GREATEST_SPEED: f64 = 3.0;

/// The lists are by the frame's cells.
pub struct Terrain {
    placed: Placed,
    frame: Frame,
    /// In metres, with sinks filled.
    heights: Vec<f64>,
    directions: Vec<u8>,
    /// How many cells drain through each, itself included.
    accumulation: Vec<u32>,
    /// The cells that have a height, each before the one that it drains to.
    order: Vec<u32>,
}

impl Terrain {
    /// `grid` holds heights in metres. `crs` overrides its own.
    pub fn new(grid: Grid, crs: Option<&str>) -> Result<Self, String> {
        let Grid { lattice, values } = grid;
        let placed = Placed::new(lattice, crs)?;
        if values.len() != placed.lattice.columns * placed.lattice.rows {
            return Err("the terrain model does not have one height for each cell".into());
        }
        if !values.iter().any(|height| height.is_finite()) {
            return Err("the terrain model has no heights: every cell is marked as no data".into());
        }
        let frame = Frame::new(&placed)?;
        let mut heights = frame.surround(values);
        fill::fill_sinks(&frame, &mut heights);
        let directions = directions::of(&frame, &heights);
        let mut terrain = Self { placed, frame, heights, directions, accumulation: Vec::new(), order: Vec::new() };
        terrain.accumulate();
        Ok(terrain)
    }

    #[inline]
    fn below(&self, cell: usize) -> Option<usize> {
        let direction = self.directions[cell];
        (direction != OUT).then(|| self.frame.neighbour(cell, direction.into()))
    }

    fn accumulate(&mut self) {
        const DONE: u8 = u8::MAX;
        let cells = self.heights.len();
        let mut waiting = vec![0u8; cells];
        (0..cells).filter_map(|cell| self.below(cell)).for_each(|below| waiting[below] += 1);
        self.accumulation = self.heights.iter().map(|height| u32::from(!height.is_nan())).collect();
        self.order.reserve_exact(cells);
        for mut cell in 0..cells {
            while waiting[cell] == 0 && self.accumulation[cell] > 0 {
                waiting[cell] = DONE;
                self.order.push(cell as u32);
                let Some(below) = self.below(cell) else { break };
                self.accumulation[below] += self.accumulation[cell];
                waiting[below] -= 1;
                cell = below;
            }
        }
    }

    /// How long water takes from a cell to the one that it drains to.
    fn seconds(&self, cell: usize, below: usize) -> f64 {
        let lengths = self.frame.lengths(cell);
        let length = lengths[usize::from(self.directions[cell])];
        let slope = (self.heights[cell] - self.heights[below]) / length;
        let in_channel = f64::from(self.accumulation[cell]) * lengths[0] * lengths[1] >= CHANNEL_AREA;
        let least = if in_channel { LEAST_CHANNEL_SPEED } else { 0.0 };
        length / (UNPAVED * slope.max(LEAST_SLOPE).sqrt()).clamp(least, GREATEST_SPEED)
    }
}
