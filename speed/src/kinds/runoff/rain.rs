//! The rain of one interval at each place that a catchment needs, from gauges or from the cells of a grid.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use hashbrown::HashMap;
use weir_geo::{Lattice, Placed};
use weir_stats::gauge::{Reading, RunningTotal, UNITS_PER_MM, get_max_depth};
use weir_stats::runoff::rain_rate;
use weir_store::times;

use super::settings::Measure;

/// Above these, in mm/h and dBZ, a value is a logger's code and not rain.
const HIGHEST_RATE: f64 = 900.0;
const HIGHEST_ECHO: f64 = 100.0;
const HIGHEST_TOTAL: f64 = 1e6;
/// How far a point may lie from the centre of its cell, as a share of the cell.
const OFF_CENTRE: f64 = 0.05;
/// Radar never sees exactly nothing. Less than this many mm/h is dry weather.
const FAINT: f64 = 0.1;
/// The coverage of a running total with an unconfirmed reading. It gives the status `partial`.
const UNCONFIRMED_COVERAGE: f64 = 0.9;
const UNUSED: u32 = u32::MAX;

/// What reports rain. Each gauge, or cell that is used, is a station.
pub(super) enum Stations {
    /// By the input's key. Without one there is one gauge, which has no name.
    Gauges {
        places: HashMap<String, u32>,
        has_key: bool,
    },
    Cells {
        grid: Box<Placed>,
        places: Vec<u32>,
    },
}

/// Prepared input has the time, the value, and then the gauge or a cell's x and y.
pub(super) struct Rain {
    pub stations: Stations,
    pub count: usize,
    pub measure: Measure,
    pub z_r: [f64; 2],
    pub hours: f64,
    /// How many readings of a station an interval should have.
    pub expected: f64,
    /// Whether a station's depths of one instant add up. Otherwise one has been issued again, and the highest counts.
    pub adds_repeats: bool,
}

#[derive(Default)]
pub(super) struct Readings {
    /// The stations and values of each instant.
    scans: BTreeMap<i64, Vec<(u32, i64)>>,
    /// Each station's first running total after the interval.
    following: BTreeMap<u32, Reading>,
    has_following_rows: bool,
    pub weight: usize,
    pub skipped: BTreeMap<&'static str, u64>,
}

/// Millimetres, or NaN, and the share of the interval or the area that they are known for.
pub(super) type Depth = (f64, f64);

impl Readings {
    pub(super) fn has_only_following_rows(&self) -> bool {
        self.scans.is_empty() && self.has_following_rows
    }
}

impl Stations {
    pub(super) fn cells(grid: Placed) -> Self {
        Self::Cells { places: vec![UNUSED; grid.lattice.columns * grid.lattice.rows], grid: grid.into() }
    }
}

impl Rain {
    /// The station of a gauge, which is added if it is new.
    pub(super) fn gauge(&mut self, name: &str) -> u32 {
        let Stations::Gauges { places, .. } = &mut self.stations else { return 0 };
        let place = *places.entry_ref(name).or_insert(self.count as u32);
        self.count = places.len();
        place
    }

    /// As [`Self::gauge`], for a cell.
    pub(super) fn cell(&mut self, cell: usize) -> u32 {
        let Stations::Cells { places, .. } = &mut self.stations else { return 0 };
        if places[cell] == UNUSED {
            (places[cell], self.count) = (self.count as u32, self.count + 1);
        }
        places[cell]
    }

    /// The most that falls in a dry interval.
    pub(super) fn trace(&self) -> f64 {
        if self.measure == Measure::Reflectivity { FAINT * self.hours } else { 0.0 }
    }

    pub(super) fn fold(&self, readings: &mut Readings, input: &RecordBatch, rows: &[u32]) {
        match &self.stations {
            Stations::Gauges { has_key: false, .. } => self.add(readings, input, rows, |_| Ok(0)),
            Stations::Gauges { places, .. } => {
                let names = input.column(2).as_string::<i32>();
                self.add(readings, input, rows, |row| places.get(names.value(row)).copied().ok_or("unused_gauge"))
            }
            Stations::Cells { grid, places } => {
                let [x, y] = [2, 3].map(|column| input.column(column).as_primitive::<Float64Type>());
                let Lattice { west, north, width, height, columns, rows: lines, .. } = grid.lattice;
                let (across, down, has_nulls) = (1.0 / width, 1.0 / height, x.null_count() + y.null_count() > 0);
                // Only a cell's centre stands for it, or the cells of a finer grid would add up.
                let index = |place: f64, count: usize| {
                    Some(place as i32)
                        .filter(|&at| (at as usize) < count && (place - f64::from(at) - 0.5).abs() <= OFF_CENTRE)
                };
                self.add(readings, input, rows, |row| {
                    let cell =
                        index((north - y.value(row)) * down, lines).zip(index((x.value(row) - west) * across, columns));
                    let cell = cell.filter(|_| !has_nulls || x.is_valid(row) && y.is_valid(row));
                    cell.map(|(line, column)| places[line as usize * columns + column as usize]).ok_or("not_in_grid")
                })
            }
        }
    }

    /// Adds `rows` that are after the interval of `readings`.
    pub(super) fn fold_following(&self, readings: &mut Readings, input: &RecordBatch, rows: &[u32]) {
        let mut later = Readings::default();
        self.fold(&mut later, input, rows);
        readings.has_following_rows = true;
        for (time, scan) in later.scans {
            for (station, value) in scan {
                let first = readings.following.entry(station).or_insert(Reading { time, value });
                // Of the readings of one instant, the highest counts.
                if (time, -value) < (first.time, -first.value) {
                    *first = Reading { time, value };
                }
            }
        }
    }

    fn add(
        &self,
        readings: &mut Readings,
        input: &RecordBatch,
        rows: &[u32],
        station: impl Fn(usize) -> Result<u32, &'static str>,
    ) {
        let (values, times) = (input.column(1).as_primitive::<Float64Type>(), times(input, 0));
        let possible = match self.measure {
            Measure::Depth => 0.0..=get_max_depth(self.hours),
            Measure::Rate => 0.0..=HIGHEST_RATE,
            Measure::Total => 0.0..=HIGHEST_TOTAL,
            Measure::Reflectivity => -HIGHEST_ECHO..=HIGHEST_ECHO,
        };
        // Echoes come in a few hundred steps, and converting one takes longer than all else that is done with it.
        let mut rates =
            vec![(f64::NAN, 0.0); if self.measure == Measure::Reflectivity { rows.len().min(2048) } else { 0 }];
        let mut rate = |dbz: f64| {
            let place = (((dbz + HIGHEST_ECHO) * 10.0 + 0.5) as usize).min(rates.len() - 1);
            if rates[place].0 != dbz {
                rates[place] = (dbz, rain_rate(dbz, self.z_r));
            }
            rates[place].1
        };
        for rows in rows.chunk_by(|&a, &b| times[a as usize] == times[b as usize]) {
            let scan = readings.scans.entry(times[rows[0] as usize]).or_default();
            scan.reserve(rows.len().min(self.count));
            for row in rows.iter().map(|&row| row as usize) {
                let value = values.value(row);
                let reason = match station(row) {
                    Ok(UNUSED) => continue,
                    Err(reason) => reason,
                    Ok(_) if values.is_null(row) || value.is_nan() => "no_value",
                    Ok(_) if !possible.contains(&value) => "out_of_range",
                    Ok(station) => {
                        let value = if self.measure == Measure::Reflectivity { rate(value) } else { value };
                        scan.push((station, (value * UNITS_PER_MM + 0.5) as i64));
                        readings.weight += 1;
                        continue;
                    }
                };
                *readings.skipped.entry(reason).or_default() += 1;
            }
        }
    }

    /// Of each station.
    pub(super) fn depths(&self, readings: &Readings, totals: &mut BTreeMap<u32, RunningTotal>) -> Vec<Depth> {
        const NONE: i64 = -1;
        let (mut sums, mut instant) = (vec![(0.0, 0.0); self.count], vec![NONE; self.count]);
        for (&time, scan) in &readings.scans {
            for &(station, value) in scan {
                let known = &mut instant[station as usize];
                *known = if self.adds_repeats { (*known).max(0).saturating_add(value) } else { value.max(*known) };
            }
            for &(station, _) in scan {
                let (sum, count) = &mut sums[station as usize];
                match (std::mem::replace(&mut instant[station as usize], NONE), self.measure) {
                    (NONE, _) => {}
                    (value, Measure::Total) => match totals.entry(station) {
                        Entry::Occupied(mut total) => total.get_mut().add_reading(Reading { time, value }),
                        Entry::Vacant(entry) => _ = entry.insert(RunningTotal::new(Reading { time, value })),
                    },
                    (value, _) => (*sum, *count) = (*sum + value as f64, *count + 1.0),
                }
            }
        }
        let depth = |(sum, count): (f64, f64)| match self.measure {
            _ if count == 0.0 => (f64::NAN, 0.0),
            Measure::Depth | Measure::Total => (sum / UNITS_PER_MM, (count / self.expected).min(1.0)),
            Measure::Rate | Measure::Reflectivity => {
                (sum / UNITS_PER_MM / count * self.hours, (count / self.expected).min(1.0))
            }
        };
        let mut depths: Vec<Depth> = sums.into_iter().map(depth).collect();
        for (&station, total) in totals {
            if let Some(rain) = total.close_interval(readings.following.get(&station).copied()) {
                // Deferred rain counts in a later interval, so this one is `partial` and no gap in the storm.
                depths[station as usize] =
                    (rain.millimetres, if rain.is_complete { 1.0 } else { UNCONFIRMED_COVERAGE });
            }
        }
        depths
    }
}
