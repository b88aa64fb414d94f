//! A lattice inside a border of cells without data, so that each of its own cells has eight neighbours.

use crate::{Lattice, Placed, great_circle};

pub(super) struct Frame {
    /// The border included.
    pub(super) columns: usize,
    /// To the north, east, south and west, then to the corners.
    offsets: [isize; 8],
    /// In metres, for each of the lattice's rows and each direction.
    lengths: Vec<[f64; 8]>,
}

impl Frame {
    pub(super) fn new(placed: &Placed) -> Result<Self, String> {
        let Lattice { columns, rows, width, .. } = placed.lattice;
        // Projected positions are rounded to a millimetre, so small cells are measured many at a time.
        let span = if placed.is_planar() { (100.0 / width).max(1.0) } else { 1.0 };
        let of_row = |row: usize| {
            let at = |east: f64, south: f64| {
                let (column, row) = (columns as f64 / 2.0 + east * span, row as f64 + 0.5 + south * span);
                placed.to_degrees(placed.lattice.point(column, row).into()).x_y()
            };
            let across = great_circle(at(-0.5, 0.0), at(0.5, 0.0)) / span;
            let down = great_circle(at(0.0, -0.5), at(0.0, 0.5)) / span;
            let corner = libm::hypot(across, down);
            (across > 0.0 && down > 0.0).then_some([down, across, down, across, corner, corner, corner, corner])
        };
        let lengths = (0..rows).map(of_row).collect::<Option<_>>();
        let lengths = lengths.ok_or("part of the terrain model is not on the Earth; check `crs`")?;
        let row = columns as isize + 2;
        Ok(Self { columns: columns + 2, offsets: [-row, 1, row, -1, 1 - row, row + 1, row - 1, -row - 1], lengths })
    }

    pub(super) fn surround(&self, values: Vec<f64>) -> Vec<f64> {
        let mut framed = vec![f64::NAN; self.columns * (self.lengths.len() + 2)];
        for (row, values) in framed.chunks_mut(self.columns).skip(1).zip(values.chunks(self.columns - 2)) {
            row[1..].iter_mut().zip(values).filter(|(_, value)| value.is_finite()).for_each(|(to, from)| *to = *from);
        }
        framed
    }

    /// The frame's number for a cell of the lattice.
    pub(super) fn framed(&self, cell: usize) -> usize {
        cell + 2 * (cell / (self.columns - 2)) + self.columns + 1
    }

    #[inline]
    pub(super) fn neighbour(&self, cell: usize, direction: usize) -> usize {
        cell.wrapping_add_signed(self.offsets[direction])
    }

    #[inline]
    pub(super) fn neighbours(&self, cell: usize) -> [usize; 8] {
        self.offsets.map(|offset| cell.wrapping_add_signed(offset))
    }

    #[inline]
    pub(super) fn lengths(&self, cell: usize) -> &[f64; 8] {
        &self.lengths[cell / self.columns - 1]
    }

    /// Whether water can leave the model from this cell.
    #[inline]
    pub(super) fn is_edge(&self, cell: usize, heights: &[f64]) -> bool {
        self.neighbours(cell).iter().any(|&next| heights[next].is_nan())
    }
}
