//! Priority flood: water rises from the edges inwards, lowest cell first, and lifts each sink to its rim.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::Frame;

pub(super) fn fill_sinks(frame: &Frame, heights: &mut [f64]) {
    let mut reached: Vec<bool> = heights.iter().map(|height| height.is_nan()).collect();
    let mut shore = BinaryHeap::new();
    for (cell, reached) in reached.iter_mut().enumerate() {
        if !*reached && frame.is_edge(cell, heights) {
            *reached = true;
            shore.push(Reverse((rank(heights[cell]), cell)));
        }
    }
    let (mut flooded, mut slopes) = (Vec::new(), VecDeque::new());
    while let Some(Reverse((_, lowest))) = shore.pop() {
        let level = heights[lowest];
        flooded.push(lowest);
        while let Some(cell) = flooded.pop() {
            for next in frame.neighbours(cell) {
                if std::mem::replace(&mut reached[next], true) {
                    continue;
                }
                if heights[next] <= level {
                    heights[next] = level;
                    flooded.push(next);
                } else {
                    slopes.push_back(next);
                }
            }
        }
        // Ground that rises from a drained cell is drained too, so only cells above lower ground need the heap.
        while let Some(cell) = slopes.pop_front() {
            let mut is_rim = false;
            for next in frame.neighbours(cell) {
                if !reached[next] && heights[next] >= heights[cell] {
                    reached[next] = true;
                    slopes.push_back(next);
                }
                is_rim |= !reached[next];
            }
            if is_rim {
                shore.push(Reverse((rank(heights[cell]), cell)));
            }
        }
    }
}

/// An integer that sorts as the height does.
#[inline]
fn rank(height: f64) -> i64 {
    let bits = height.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
