//! Values on a regular lattice, such as rain, heights or curve numbers, and where they lie on the Earth.

mod ascii;
mod cover;
mod geotiff;
mod placed;
mod samples;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use placed::Placed;

use crate::{Error, TextFile};

const MOST_CELLS: usize = 100_000_000;

/// Cells are numbered row by row from the north-west.
#[derive(Clone, Debug, PartialEq)]
pub struct Lattice {
    pub columns: usize,
    pub rows: usize,
    pub west: f64,
    pub north: f64,
    /// Of one cell, like `height`. Both are positive.
    pub width: f64,
    pub height: f64,
    pub crs: Option<String>,
}

impl Lattice {
    /// In the lattice's own coordinates.
    #[inline]
    pub fn centre(&self, cell: usize) -> (f64, f64) {
        self.point((cell % self.columns) as f64 + 0.5, (cell / self.columns) as f64 + 0.5)
    }

    /// A cell holds its western and northern edges.
    #[inline]
    pub(crate) fn cell_at(&self, x: f64, y: f64) -> Option<usize> {
        let (column, row) = self.steps(x, y);
        let inside = column >= 0.0 && row >= 0.0 && column < self.columns as f64 && row < self.rows as f64;
        inside.then(|| row as usize * self.columns + column as usize)
    }

    /// How many columns and rows a point lies from the north-west corner.
    #[inline]
    pub(crate) fn steps(&self, x: f64, y: f64) -> (f64, f64) {
        ((x - self.west) / self.width, (self.north - y) / self.height)
    }

    #[inline]
    pub(crate) fn point(&self, column: f64, row: f64) -> (f64, f64) {
        (self.west + column * self.width, self.north - row * self.height)
    }

    /// The number of cells, if the lattice can be used.
    pub(crate) fn check(&self) -> Result<usize, String> {
        let Self { columns, rows, width, height, .. } = *self;
        let (east, south) = self.point(columns as f64, rows as f64);
        match columns.saturating_mul(rows) {
            0 => Err("it has no cells".into()),
            cells if cells > MOST_CELLS => {
                Err(format!("it claims {columns} by {rows} cells, and the most is 100 million; crop it"))
            }
            _ if !(width > 0.0 && height > 0.0) => {
                Err(format!("its cells measure {width} by {height}, and both must be positive"))
            }
            _ if !(east.is_finite() && south.is_finite()) => Err("its corners are not finite numbers".into()),
            cells => Ok(cells),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Grid {
    pub lattice: Lattice,
    /// One for each cell: finite, or not a number where there is no data.
    pub values: Vec<f64>,
}

impl Grid {
    /// A GeoTIFF, known by its first bytes, or else an ESRI ASCII grid.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        match bytes {
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => geotiff::parse(bytes),
            _ => ascii::parse(bytes),
        }
    }

    /// The grid and the file's bytes. Unless the file names its coordinate system, a `.prj` beside it does.
    pub fn read(path: &Path) -> Result<(Self, Vec<u8>), Error> {
        let bytes = std::fs::read(path).map_err(|error| Error::new(path, error))?;
        let mut grid = Self::parse(&bytes).map_err(|reason| Error::new(path, reason))?;
        if grid.lattice.crs.is_none() {
            grid.lattice.crs =
                TextFile::beside(path, "prj")?.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        }
        Ok((grid, bytes))
    }
}

/// Writers round the largest `f32`, a common mark for no data, to different numbers of digits.
#[inline]
fn or_missing(value: f64, no_data: f64) -> f64 {
    if value != no_data && value.abs() < 3.4e38 { value } else { f64::NAN }
}
