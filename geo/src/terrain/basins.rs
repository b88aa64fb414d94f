//! The land that drains to each outlet.

use geo::{MapCoords, Orient};

use super::{Terrain, outline};
use crate::{Area, Lattice};

#[derive(Clone, Debug)]
pub struct Outlet {
    pub id: String,
    /// Longitude and latitude.
    pub position: (f64, f64),
    /// Within this many metres of its cell's centre, it moves to the cell that drains the most. 0 for no move.
    pub snap: f64,
}

#[derive(Debug)]
pub struct Basin {
    /// The outline of its cells, with the outlet's id.
    pub area: Area,
    pub km2: f64,
    /// The centre of the outlet's cell, after snapping.
    pub outlet: (f64, f64),
    /// Seconds from its furthest cell.
    pub longest_travel: f64,
    /// The next outlet downstream, and the seconds to it.
    pub drains_to: Option<(usize, f64)>,
    /// It reaches the model's edge or a cell without data, so the true basin may be larger.
    pub touches_edge: bool,
}

const NOBODY: u32 = u32::MAX;

impl Terrain {
    /// In the outlets' order. Each cell belongs to the first outlet downstream of it.
    pub fn basins(&self, outlets: &[Outlet]) -> Result<Vec<Basin>, String> {
        let mouths = outlets.iter().map(|outlet| self.mouth(outlet)).collect::<Result<Vec<_>, _>>()?;
        let mut owners = vec![NOBODY; self.heights.len()];
        for (index, &mouth) in mouths.iter().enumerate() {
            let earlier = std::mem::replace(&mut owners[self.frame.framed(mouth)], index as u32);
            if let Some(Outlet { id: other, .. }) = outlets.get(earlier as usize) {
                let id = &outlets[index].id;
                return Err(format!(
                    "the outlets {other:?} and {id:?} are on the same cell; move one, or lower `snap`"
                ));
            }
        }
        let mut travel = vec![0.0; owners.len()];
        let mut members = vec![Vec::new(); outlets.len()];
        for cell in self.order.iter().rev().map(|&cell| cell as usize) {
            if let Some(below) = self.below(cell).filter(|&below| owners[cell] == NOBODY && owners[below] != NOBODY) {
                owners[cell] = owners[below];
                travel[cell] = travel[below] + self.seconds(cell, below);
            }
            if let Some(members) = members.get_mut(owners[cell] as usize) {
                members.push(cell);
            }
        }
        let mut tracer = outline::Tracer::new(&self.frame, &owners);
        let basin = |((outlet, mouth), mut cells): ((&Outlet, usize), Vec<usize>)| {
            cells.sort_unstable();
            let shape = tracer.outline(&cells, self.placed.is_planar());
            let shape = shape.map_coords(|it| self.placed.to_degrees(self.placed.lattice.point(it.x, it.y).into()));
            let area = Area::plain(outlet.id.clone(), shape.orient(geo::orient::Direction::Default));
            let last = self.frame.framed(mouth);
            let next = self.below(last).filter(|&next| owners[next] != NOBODY);
            Basin {
                km2: area.km2(),
                area,
                outlet: self.placed.degrees(mouth),
                longest_travel: cells.iter().map(|&cell| travel[cell]).fold(0.0, f64::max),
                drains_to: next.map(|next| (owners[next] as usize, self.seconds(last, next) + travel[next])),
                touches_edge: cells.iter().any(|&cell| self.frame.is_edge(cell, &self.heights)),
            }
        };
        Ok(outlets.iter().zip(mouths).zip(members).map(basin).collect())
    }

    /// The lattice's cell for an outlet. Of cells that drain as much, the nearest wins.
    fn mouth(&self, Outlet { id, position: (lon, lat), snap }: &Outlet) -> Result<usize, String> {
        let Lattice { columns, rows, .. } = self.placed.lattice;
        let Some(start) = self.placed.cell_of(*lon, *lat) else {
            return Err(format!("the outlet {id:?} at longitude {lon}, latitude {lat} is off the terrain model"));
        };
        let &[down, across, ..] = self.frame.lengths(self.frame.framed(start));
        let reach = |middle: usize, length: f64, count: usize| {
            let steps = ((snap / length) as usize).min(count);
            let all = middle.saturating_sub(steps)..(middle + steps + 1).min(count);
            all.map(move |index| (index, index.abs_diff(middle) as f64 * length))
        };
        let mut best = (self.accumulation[self.frame.framed(start)], 0.0, start);
        for (row, south) in reach(start / columns, down, rows) {
            for (column, east) in reach(start % columns, across, columns) {
                let (cell, distance) = (row * columns + column, libm::hypot(east, south));
                let drained = self.accumulation[self.frame.framed(cell)];
                if distance <= *snap && (drained, -distance) > (best.0, -best.1) {
                    best = (drained, distance, cell);
                }
            }
        }
        match best {
            (0, ..) => Err(format!("the outlet {id:?} is on a cell where the terrain model has no data")),
            (.., cell) => Ok(cell),
        }
    }
}
