use geo::{Contains, Validation};
use proptest::prelude::*;

use super::*;
use crate::{Lattice, seeded};

/// Cells of 100 m.
fn terrain(columns: usize, values: Vec<f64>) -> Terrain {
    let (rows, side) = (values.len() / columns, 100.0 / crate::sphere::METRES_PER_DEGREE);
    let lattice = Lattice { columns, rows, west: 0.0, north: 0.0, width: side, height: side, crs: None };
    Terrain::new(Grid { lattice, values }, Some("EPSG:4326")).unwrap()
}

fn outlet(terrain: &Terrain, cell: usize, snap: f64) -> Outlet {
    Outlet { id: cell.to_string(), position: terrain.placed.degrees(cell), snap }
}

/// Three rows of ten, whose middle one falls by 1% to the east. The north-west corner has no data.
fn valley() -> Terrain {
    let height = |cell: u32| f64::from(10 - cell % 10 + if cell / 10 == 1 { 0 } else { 50 });
    terrain(10, (0..30).map(|cell| if cell == 0 { f64::NAN } else { height(cell) }).collect())
}

#[test]
fn basins_drain_into_one_another() {
    let valley = valley();
    let basins = valley.basins(&[outlet(&valley, 19, 0.0), outlet(&valley, 3, 150.0)]).unwrap();
    let [lower, upper] = &basins[..] else { panic!() };
    assert_eq!((upper.outlet, lower.drains_to), (valley.placed.degrees(14), None));
    assert!((upper.km2 - 0.14).abs() < 1e-3 && (lower.km2 - 0.15).abs() < 1e-3);
    let (step, (next, seconds)) = (100.0 / 0.4918, upper.drains_to.unwrap());
    assert!(next == 0 && (seconds - 5.0 * step).abs() < 0.1);
    assert!((upper.longest_travel - 4.0 * step - 100.0 / GREATEST_SPEED).abs() < 0.1);
    assert!(upper.touches_edge);
}

#[test]
fn unusable_outlets_are_named() {
    let valley = valley();
    let error = |outlets: &[Outlet]| valley.basins(outlets).unwrap_err();
    assert!(error(&[outlet(&valley, 35, 0.0)]).contains("\"35\" at longitude"));
    assert!(error(&[outlet(&valley, 0, 0.0)]).contains("\"0\" is on a cell where"));
    assert!(error(&[outlet(&valley, 19, 0.0), outlet(&valley, 9, 110.0)]).contains("\"19\" and \"9\""));
}

/// Few different heights, for many flats and sinks.
fn rough() -> impl Strategy<Value = Vec<f64>> {
    let height = prop_oneof![40 => (-2..3).prop_map(f64::from), 1 => Just(f64::NAN)];
    prop::collection::vec(height, 12 * 11)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn sinks_fill_to_their_rims_and_all_water_leaves(values in rough()) {
        let terrain = terrain(12, values.clone());
        let (frame, ground) = (&terrain.frame, terrain.frame.surround(values));
        let cells: Vec<usize> = (0..ground.len()).filter(|&cell| !ground[cell].is_nan()).collect();
        let mut water = vec![f64::INFINITY; ground.len()];
        for &cell in cells.iter().cycle().take(cells.len() * 60) {
            let lowest = frame.neighbours(cell).into_iter().map(|next| water[next]).fold(f64::INFINITY, f64::min);
            water[cell] = if frame.is_edge(cell, &ground) { ground[cell] } else { ground[cell].max(lowest) };
        }
        let mut left = 0;
        for &cell in &cells {
            prop_assert_eq!(terrain.heights[cell], water[cell]);
            match terrain.below(cell) {
                Some(below) => prop_assert!(water[below] <= water[cell]),
                None => {
                    prop_assert!(frame.is_edge(cell, &ground));
                    left += terrain.accumulation[cell] as usize;
                }
            }
        }
        prop_assert_eq!((left, terrain.order.len()), (cells.len(), cells.len()));
    }

    #[test]
    fn a_cell_lies_in_the_basin_of_its_first_outlet(values in rough(), mouths in prop::collection::btree_set(0..132usize, 1..9)) {
        let mouths: Vec<usize> = mouths.into_iter().filter(|&cell| !values[cell].is_nan()).collect();
        let terrain = terrain(12, values);
        let basins = terrain.basins(&mouths.iter().map(|&cell| outlet(&terrain, cell, 0.0)).collect::<Vec<_>>()).unwrap();
        for cell in 0..132 {
            let mut path = std::iter::successors(Some(terrain.frame.framed(cell)), |&cell| terrain.below(cell));
            let first = path.find_map(|cell| mouths.iter().position(|&mouth| terrain.frame.framed(mouth) == cell));
            for (index, basin) in basins.iter().enumerate() {
                prop_assert_eq!(basin.area.shape.contains(&geo::Point::from(terrain.placed.degrees(cell))), first == Some(index));
            }
        }
    }

    #[test]
    fn any_cells_have_a_valid_outline(chosen in prop::collection::vec(prop::bool::weighted(0.65), 64)) {
        let Terrain { frame, heights, .. } = terrain(8, vec![0.0; 64]);
        let cells: Vec<usize> = (0..64).filter(|&cell| chosen[cell]).map(|cell| frame.framed(cell)).collect();
        let owners: Vec<u32> = (0..heights.len()).map(|cell| cells.contains(&cell).into()).collect();
        let shape = outline::Tracer::new(&frame, &owners).outline(&cells, false);
        prop_assert_eq!(shape.check_validation(), Ok(()));
        prop_assert_eq!(geo::Area::unsigned_area(&shape), cells.len() as f64);
    }
}
