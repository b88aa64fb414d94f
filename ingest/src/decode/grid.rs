//! An ESRI ASCII grid or a GeoTIFF, as a record for each cell that has a value.

use std::io::Write;

use weir_geo::Grid;

use super::rows::Rows;
use crate::MAX_MESSAGE;
use crate::rejects::Problem;

pub(crate) const GRID_FIELDS: [&str; 3] = ["x", "y", "value"];

pub(super) struct Cells {
    /// For each column that is read, its place among [`GRID_FIELDS`].
    fields: Vec<usize>,
    /// A grid has more cells than one batch has rows. This is the one under way, and its next cell.
    current: Option<(Grid, usize)>,
}

impl Cells {
    pub(super) fn new(names: &[String]) -> Self {
        let place = |name: &String| GRID_FIELDS.iter().position(|field| name.eq_ignore_ascii_case(field));
        Self { fields: names.iter().filter_map(place).collect(), current: None }
    }

    /// Reads cells of the grid that is all of `input`. It takes that only with the last, and none that is too long.
    pub(super) fn record(&mut self, input: &[u8], rows: &mut Rows) -> Option<usize> {
        (input.len() <= MAX_MESSAGE).then_some(())?;
        let (grid, first) = match self.current.take().map_or_else(|| Grid::parse(input).map(|grid| (grid, 0)), Ok) {
            Ok(current) => current,
            Err(reason) => {
                rows.reject(Problem::because("it cannot be read as a grid", reason), input);
                return Some(input.len());
            }
        };
        // Neighbours share their y, and often their value.
        let mut texts = [(); 3].map(|()| (f64::NAN, Vec::new()));
        for cell in first..grid.values.len() {
            let ((x, y), value) = (grid.lattice.centre(cell), grid.values[cell]);
            if rows.is_full() {
                self.current = Some((grid, cell));
                return Some(0);
            }
            if value.is_nan() {
                rows.filtered += 1;
                continue;
            }
            for ((known, text), number) in
                texts.iter_mut().zip([x, y, value]).filter(|((known, _), number)| known != number)
            {
                *known = number;
                text.clear();
                write!(text, "{number}").ok()?;
            }
            let mut fields = self.fields.iter().enumerate();
            // What is wrong with one cell, such as its time, is wrong with all.
            if let Err(problem) =
                fields.try_for_each(|(column, &at)| rows.set(column, &texts[at].1)).and_then(|()| rows.supply())
            {
                rows.reject(*problem, input);
                break;
            }
            rows.commit(&texts[2].1);
        }
        Some(input.len())
    }
}
