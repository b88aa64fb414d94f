//! D8: each cell drains to the neighbour with the steepest fall.
//!
//! On a flat, water moves towards the way out and away from higher ground, as in Barnes, Lehman and Mulla
//! (2014). The first counts double, so every cell has a neighbour that is strictly better.

use super::Frame;

/// In place of a direction: the water leaves the model, or the cell has no height.
pub(super) const OUT: u8 = 8;
const FLAT: u8 = 9;

/// `heights` has no sinks.
pub(super) fn of(frame: &Frame, heights: &[f64]) -> Vec<u8> {
    let direction = |(cell, &height): (usize, &f64)| {
        if height.is_nan() {
            return OUT;
        }
        let level = || if frame.is_edge(cell, heights) { OUT } else { FLAT };
        steepest(frame, cell, |next| height - heights[next]).unwrap_or_else(level)
    };
    let mut directions: Vec<u8> = heights.iter().enumerate().map(direction).collect();
    drain_flats(frame, heights, &mut directions);
    directions
}

#[inline]
fn steepest(frame: &Frame, cell: usize, fall: impl Fn(usize) -> f64) -> Option<u8> {
    let mut best = (0.0, None);
    for (direction, (next, length)) in (0..).zip(frame.neighbours(cell).into_iter().zip(frame.lengths(cell))) {
        let slope = fall(next) / length;
        if slope > best.0 {
            best = (slope, Some(direction));
        }
    }
    best.1
}

fn drain_flats(frame: &Frame, heights: &[f64], directions: &mut [u8]) {
    let flats: Vec<usize> = (0..heights.len()).filter(|&cell| directions[cell] == FLAT).collect();
    let steps_from = |is_source: &dyn Fn(usize, usize) -> bool| {
        let beside = |&cell: &usize| frame.neighbours(cell).into_iter().any(|next| is_source(cell, next));
        steps(frame, directions, flats.iter().copied().filter(beside).collect())
    };
    let to_exit = steps_from(&|cell, next| directions[next] != FLAT && heights[next] == heights[cell]);
    let to_bank = steps_from(&|cell, next| heights[next] > heights[cell]);
    let potential = |cell: usize| f64::from(2 * to_exit[cell] - to_bank[cell]);
    for cell in flats {
        let fall = |next: usize| match to_exit[cell] {
            _ if heights[next] != heights[cell] => 0.0,
            1 => f64::from(to_exit[next] == 0),
            _ => potential(cell) - potential(next),
        };
        directions[cell] = steepest(frame, cell, fall).unwrap_or(OUT);
    }
}

/// For each flat cell, 1 more than its steps from the nearest in `queue`; 0 for those that are not reached.
fn steps(frame: &Frame, directions: &[u8], mut queue: Vec<usize>) -> Vec<i32> {
    let mut steps = vec![0; directions.len()];
    queue.iter().for_each(|&cell| steps[cell] = 1);
    let mut done = 0;
    while let Some(&cell) = queue.get(done) {
        done += 1;
        for next in frame.neighbours(cell) {
            if directions[next] == FLAT && steps[next] == 0 {
                steps[next] = steps[cell] + 1;
                queue.push(next);
            }
        }
    }
    steps
}
