//! Areas, networks and grids: their files and their indexes.

mod areas;
mod cells;
mod corridors;
mod grid;
mod layer;
mod mesh;
mod network;
mod projection;
mod raster;
mod shapes;
mod sphere;
mod table;
mod terrain;
mod zones;

use weir_text::{Error, TextFile, has_extension};

pub use areas::{Area, Areas};
pub use cells::hexagon;
pub use grid::{Grid, Lattice, Placed};
pub use layer::{Feature, Layer};
pub use mesh::{Mesh, MeshMetric, MeshNode};
pub use network::{Contiguity, NeighboursConfig, Network, Portable, Sensed, Surroundings};
pub use raster::Raster;
pub use shapes::attributes;
pub use sphere::{Spots, bearing, great_circle, is_position, metres};
pub use table::{Row, TextTable, positions};
pub use terrain::{Basin, Outlet, Terrain};
pub use zones::{AreasConfig, Locator, Recipe, Zones};

/// Degrees to about a millimetre, so that a corner that was computed twice is one point.
fn rounded(degrees: f64) -> f64 {
    (degrees * 1e8).round() / 1e8
}

#[cfg(test)]
fn file(name: &str, text: &str) -> TextFile {
    TextFile { path: name.into(), text: text.into() }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
