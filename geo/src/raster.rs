//! Finds the area of a point: one look-up in a grid, and an exact test only where a border runs.

use std::ops::Range;

use geo::kernels::RobustKernel;
use geo::{Area as _, BoundingRect, Coord, Kernel, Line, LinesIter, Orientation, Polygon, Rect};

use crate::Areas;

const NOWHERE: u32 = BORDER - 1;
/// Set in a cell that holds the start of a run of candidates, not an area.
const BORDER: u32 = 1 << 31;
/// Borders are widened by this share of a cell, far more than any rounding error.
const MARGIN: f64 = 1e-3;

/// An area that may hold a point of a cell, with its edges in that row of cells.
/// One without edges holds the whole cell, and ends the run.
#[derive(Clone, Debug)]
struct Candidate {
    area: u32,
    edges: Range<u32>,
}

/// An index of areas. A point on a border, or in an overlap, belongs to the smallest area.
#[derive(Debug)]
pub struct Raster {
    bounds: Rect,
    /// Cells per degree.
    scale: Coord,
    side: usize,
    cells: Vec<u32>,
    candidates: Vec<Candidate>,
    /// Each from its southern end.
    edges: Vec<Line>,
}

impl Raster {
    pub fn new(areas: &Areas) -> Self {
        let mut by_size: Vec<(f64, u32)> = (0u32..)
            .zip(areas.iter())
            .filter_map(|(at, area)| {
                let bounds = area.shape.bounding_rect()?;
                Some((area.shape.unsigned_area() * bounds.center().y.to_radians().cos(), at))
            })
            .collect();
        by_size.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [west, south, east, north] = areas.bounds().unwrap_or_default();
        let bounds = Rect::new((west, south), (east, north));
        let side = ((areas.len() as f64).sqrt() as usize * 32).clamp(256, 1536);
        let per_degree = |extent: f64| (side as f64 - 0.5) / extent.max(1e-5);
        let scale = Coord { x: per_degree(bounds.width()), y: per_degree(bounds.height()) };
        let mut raster =
            Self { bounds, scale, side, cells: vec![NOWHERE; side * side], candidates: Vec::new(), edges: Vec::new() };

        let mut borders = Vec::new();
        for &(_, area) in &by_size {
            for part in &areas[area as usize].shape {
                raster.paint(area, part, &mut borders);
            }
        }
        borders.sort_by_key(|(cell, _)| *cell);
        for run in borders.chunk_by(|a, b| a.0 == b.0) {
            let start = BORDER | raster.candidates.len() as u32;
            let behind = std::mem::replace(&mut raster.cells[run[0].0 as usize], start);
            raster.candidates.extend(run.iter().map(|(_, candidate)| candidate.clone()));
            raster.candidates.push(Candidate { area: behind, edges: 0..0 });
        }
        raster.candidates.shrink_to_fit();
        raster.edges.shrink_to_fit();
        raster
    }

    /// For each longitude and latitude, the position in [`Areas`] of the smallest area that holds it,
    /// border included.
    pub fn locate(&self, points: &[(f64, f64)]) -> impl Iterator<Item = Option<u32>> + use<> {
        // Each step is a short loop without branches, so that its cache misses overlap.
        let (min, max) = (self.bounds.min(), self.bounds.max());
        let cell = |&(x, y): &(f64, f64)| {
            let (inside, at) =
                ((x >= min.x) & (x <= max.x) & (y >= min.y) & (y <= max.y), self.to_grid(Coord { x, y }));
            let cell = if inside { at.y as u32 as usize * self.side + at.x as u32 as usize } else { usize::MAX };
            self.cells.get(cell).copied().unwrap_or(NOWHERE)
        };
        let mut areas: Vec<u32> = points.iter().map(cell).collect();
        let (mut open, mut count) = (vec![0; points.len()], 0);
        for (at, &area) in areas.iter().enumerate() {
            open[count] = at;
            count += usize::from(area & BORDER != 0);
        }
        open.truncate(count);
        // Each round tries every undecided point's next candidate.
        while !open.is_empty() {
            let tried: Vec<Candidate> =
                open.iter().map(|&at| self.candidates[(areas[at] & !BORDER) as usize].clone()).collect();
            let mut count = 0;
            for (place, candidate) in tried.iter().enumerate() {
                let at = open[place];
                let found = candidate.edges.is_empty() | self.holds(&candidate.edges, points[at].into());
                areas[at] = if found { candidate.area } else { areas[at] + 1 };
                open[count] = at;
                count += usize::from(!found);
            }
            open.truncate(count);
        }
        areas.into_iter().map(|area| (area != NOWHERE).then_some(area))
    }

    fn to_grid(&self, point: Coord) -> Coord {
        let offset = point - self.bounds.min();
        Coord { x: offset.x * self.scale.x, y: offset.y * self.scale.y }
    }

    /// The rows or columns between two grid coordinates.
    fn span(&self, a: f64, b: f64) -> Range<usize> {
        (a.min(b) - MARGIN) as usize..((a.max(b) + MARGIN) as usize + 1).min(self.side)
    }

    /// Claims the free cells inside `part`, and lists the free ones that its border crosses.
    fn paint(&mut self, area: u32, part: &Polygon, borders: &mut Vec<(u32, Candidate)>) {
        let rows_of =
            |edge: Line| self.span(self.to_grid(edge.start).y, self.to_grid(edge.end).y).map(move |row| (row, edge));
        let mut by_row: Vec<(usize, Line)> = part.lines_iter().flat_map(rows_of).collect();
        by_row.sort_by_key(|(row, _)| *row);
        for band in by_row.chunk_by(|a, b| a.0 == b.0) {
            let row = band[0].0;
            let edges = self.edges.len() as u32..(self.edges.len() + band.len()) as u32;
            let northward = |&(_, edge): &(usize, Line)| {
                if edge.start.y < edge.end.y { edge } else { Line::new(edge.end, edge.start) }
            };
            self.edges.extend(band.iter().map(northward));
            let mut crossed: Vec<Range<usize>> = band.iter().map(|(_, edge)| self.columns(edge, row)).collect();
            crossed.sort_by_key(|columns| columns.start);
            let (first, mut done) = (row * self.side, crossed[0].start);
            for columns in crossed {
                // No border runs through the gap before these columns, so one point decides it.
                let probe = Coord { x: (done as f64 + 0.5) / self.scale.x, y: (row as f64 + 0.5) / self.scale.y };
                if done < columns.start && self.holds(&edges, self.bounds.min() + probe) {
                    let gap = &mut self.cells[first + done..first + columns.start];
                    gap.iter_mut().filter(|cell| **cell == NOWHERE).for_each(|cell| *cell = area);
                }
                let free =
                    (first + done.max(columns.start)..first + columns.end).filter(|&cell| self.cells[cell] == NOWHERE);
                borders.extend(free.map(|cell| (cell as u32, Candidate { area, edges: edges.clone() })));
                done = done.max(columns.end);
            }
        }
    }

    /// The columns in which an edge passes through a row.
    fn columns(&self, edge: &Line, row: usize) -> Range<usize> {
        let (a, b) = (self.to_grid(edge.start), self.to_grid(edge.end));
        if (b.y - a.y).abs() < MARGIN {
            return self.span(a.x, b.x);
        }
        let x_at = |y: f64| a.x + (b.x - a.x) * ((y - a.y) / (b.y - a.y)).clamp(0.0, 1.0);
        self.span(x_at(row as f64 - MARGIN), x_at(row as f64 + 1.0 + MARGIN))
    }

    /// The even-odd rule along a ray to the east. Rounding decides nothing: a point that is nearly
    /// on an edge gets exact arithmetic.
    #[inline]
    fn holds(&self, edges: &Range<u32>, point: Coord) -> bool {
        let mut inside = false;
        for &Line { start: low, end: high } in &self.edges[edges.start as usize..edges.end as usize] {
            let beside = (point.y >= low.y) & (point.y <= high.y);
            let (ahead, behind) = ((high.x - low.x) * (point.y - low.y), (high.y - low.y) * (point.x - low.x));
            let mut is_west = ahead > behind;
            if beside & ((ahead - behind).abs() <= 1e-14 * (ahead.abs() + behind.abs())) {
                let side = RobustKernel::orient2d(low, high, point);
                if side == Orientation::Collinear && point.x >= low.x.min(high.x) && point.x <= low.x.max(high.x) {
                    return true;
                }
                is_west = side == Orientation::CounterClockwise;
            }
            inside ^= beside & is_west & (point.y < high.y);
        }
        inside
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::areas::tests::{parse, square};
    use geo::Intersects;
    use proptest::prelude::*;

    #[test]
    fn the_smallest_area_wins_and_holes_are_outside() {
        let big = ("big", vec![square(0., 0., 4.), square(3., 3., 0.5)]);
        let raster = Raster::new(
            &parse(&[big, ("inner", vec![square(1., 1., 1.)]), ("next", vec![square(4., 0., 2.)])]).unwrap(),
        );
        let expected = [
            ((0.5, 0.5), Some(0)),
            ((0., 0.), Some(0)),
            ((1.5, 1.5), Some(1)),
            ((2., 2.), Some(1)),
            ((4., 1.), Some(2)),
            ((6., 2.), Some(2)),
            ((3.2, 3.2), None),
            ((5., 3.), None),
            ((f64::NAN, 1.), None),
        ];
        for ((lon, lat), area) in expected {
            assert_eq!(raster.locate(&[(lon, lat)]).next(), Some(area), "{lon} {lat}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn equals_testing_every_polygon(
            stars in prop::collection::vec((0.0..1.0, 0.0..1.0, prop::collection::vec(0.01..0.4, 4..30)), 1..8),
            points in prop::collection::vec((-0.4..1.4, -0.4..1.4), 500),
        ) {
            let ring = |(x, y, radii): &(f64, f64, Vec<f64>)| {
                let turn = std::f64::consts::TAU / radii.len() as f64;
                let vertex = |(at, r): (usize, &f64)| [x + r * (at as f64 * turn).cos(), y + r * (at as f64 * turn).sin()];
                vec![radii.iter().enumerate().map(vertex).collect()]
            };
            let shapes: Vec<_> = ["a", "b", "c", "d", "e", "f", "g"].into_iter().zip(stars.iter().map(ring)).collect();
            let areas = parse(&shapes).unwrap();
            let raster = Raster::new(&areas);
            let vertices = shapes.iter().flat_map(|shape| &shape.1[0]).map(|&[x, y]| (x, y));
            let points: Vec<(f64, f64)> = points.into_iter().chain(vertices).collect();
            for (&(x, y), found) in points.iter().zip(raster.locate(&points)) {
                let holding = (0..areas.len()).filter(|&at| areas[at].shape.intersects(&Coord { x, y }));
                let smallest = holding.min_by(|&a, &b| areas[a].shape.unsigned_area().total_cmp(&areas[b].shape.unsigned_area()));
                prop_assert_eq!(found, smallest.map(|at| at as u32));
            }
        }
    }
}
