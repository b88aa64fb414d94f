//! Seeded generators. Each is a pure function of its seed and of time, so history and a live feed
//! join without a seam.

mod city;
mod noise;
mod rain;
mod shape;
mod signals;
mod water;

pub use city::{City, Fix};
pub use rain::Storms;
pub use shape::{Component, Shape, Wave};
pub use signals::{Arrivals, Change, Sample, Signal};
pub use water::{Event, Fault, Water, grid};
