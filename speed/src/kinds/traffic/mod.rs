//! The traffic view: an area's mean speed in an interval, and its ratios to the reference and free-flow speeds.

mod advice;
mod baseline;
mod free_flow;
mod history;
mod reference;
mod settings;
mod tracks;

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use chrono_tz::Tz;
use hashbrown::{HashMap, HashTable};
use weir_geo::{Areas, Locator, Spots};
use weir_store::{RowHasher, times};

use super::skipped;
use crate::view::Checkpoints;
use crate::{Kind, Result, Summand};
pub use advice::likely_units;
use baseline::{Baseline, Baselines};
use history::History;
use reference::Sum;
pub use settings::Unit;
pub(super) use settings::build;
use tracks::{Tracking, Tracks};

const MAX_SPEED: f64 = 250.0;
/// In km/h. A slower vehicle at a stop is dwelling, and a lower learned free-flow speed is discarded.
const WALKING: f64 = 5.0;
/// Speeds are summed as whole billionths of a km/h, so that a sum ignores the order of its terms.
const SCALE: f64 = 1e9;
const SUM_TYPE: DataType = DataType::Decimal128(38, 9);
/// Fixes are folded this many at a time, step by step, which keeps each step's data in the cache.
const BLOCK: usize = 2048;

/// Why a fix is left out, in the order of [`REASONS`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Dwelling,
    ImplausibleSpeed,
    LoneFix,
    NoHeading,
    NoPosition,
    NoSpeed,
    OtherDirection,
    OutsideAreas,
    Parked,
}

const REASONS: [&str; 9] = [
    "dwelling",
    "implausible_speed",
    "lone_fix",
    "no_heading",
    "no_position",
    "no_speed",
    "other_direction",
    "outside_areas",
    "parked",
];

/// Where prepared input has what. The key runs to its end.
struct Columns {
    lat: usize,
    lon: usize,
    speed: Option<usize>,
    heading: Option<usize>,
    /// What tells whether the vehicle is dwelling.
    flag: Option<usize>,
    key: usize,
}

/// What is unknown is not a number.
#[derive(Clone, Copy)]
struct Fix {
    vehicle: u64,
    point: (f64, f64),
    speed: f64,
    heading: f64,
    /// The time that it stands for, where fixes are weighted by that. Otherwise 0.
    millis: u64,
    left_out: Option<Reason>,
}

impl Columns {
    /// Gives the fix in a row, with its speed times `factor`.
    #[inline]
    fn reader<'a>(
        &self,
        input: &'a RecordBatch,
        factor: f64,
        dwelling: &'a [String],
    ) -> Result<impl Fn(usize) -> Fix + use<'a>> {
        let doubles = |column: usize| input.column(column).as_primitive::<Float64Type>();
        let (lats, lons, speeds, headings) =
            (doubles(self.lat), doubles(self.lon), self.speed.map(doubles), self.heading.map(doubles));
        let (flags, vehicles) = (
            self.flag.map(|column| input.column(column).as_string::<i32>()),
            RowHasher::new(input, self.key..input.num_columns())?,
        );
        Ok(
            #[inline(always)]
            move |row: usize| {
                let get = |column: &Float64Array| if column.is_null(row) { f64::NAN } else { column.values()[row] };
                let dwells =
                    flags.is_some_and(|flags| flags.is_valid(row) && dwelling.iter().any(|it| it == flags.value(row)));
                Fix {
                    vehicle: vehicles.hash(row, 0),
                    point: (get(lons), get(lats)),
                    speed: speeds.map_or(f64::NAN, get) * factor,
                    heading: headings.map_or(f64::NAN, get),
                    millis: 0,
                    left_out: dwells.then_some(Reason::Dwelling),
                }
            },
        )
    }
}

struct Traffic {
    areas: Arc<Areas>,
    locator: Locator,
    columns: Columns,
    unit: Unit,
    /// The values of the flag that mean dwelling.
    dwelling: Vec<String>,
    stops: Option<Spots>,
    /// `None` if each fix stands for itself.
    tracking: Option<Tracking>,
    baselines: Baselines,
    min_vehicles: u32,
    zone: Tz,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    /// Of each speed, times its seconds if fixes are weighted.
    speed: i128,
    /// For a moment below zero, if partials are taken back before others have come.
    events: i64,
    millis: u64,
    vehicles: u32,
}

impl Cell {
    fn seconds(&self) -> f64 {
        self.millis as f64 / 1000.0
    }

    fn sum(&self) -> Sum {
        Sum {
            speed: self.speed as f64 / SCALE,
            weight: if self.millis > 0 { self.seconds() } else { self.events as f64 },
            interval_count: 1,
        }
    }
}

#[derive(Default)]
struct Totals {
    cells: HashMap<u32, Cell>,
    /// A hash of each pair of area and vehicle.
    visits: HashTable<u64>,
    skipped: [i64; REASONS.len()],
}

impl Totals {
    #[inline(always)]
    fn visit(&mut self, area: u32, vehicle: u64) {
        let visit = vehicle ^ u64::from(area).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if self.visits.find(visit, |&known| known == visit).is_none() {
            self.visits.insert_unique(visit, visit, |&known| known);
            self.cells.entry(area).or_default().vehicles += 1;
        }
    }

    fn by_area(&self) -> Vec<(u32, Cell)> {
        let mut cells: Vec<_> =
            self.cells.iter().filter(|(_, cell)| cell.events > 0).map(|(area, cell)| (*area, *cell)).collect();
        cells.sort_unstable_by_key(|(area, _)| *area);
        cells
    }
}

#[derive(Default)]
struct Partial {
    tracks: Tracks,
    /// Kept up while folding, or with tracking, made from the tracks when needed.
    totals: OnceLock<Totals>,
}

impl Traffic {
    /// Passes on each fix of a block, with its area and its speed as a whole number, or why it does not count.
    #[inline(always)]
    fn judge(&self, fixes: &[Fix], mut each: impl FnMut(&Fix, Result<(u32, i64), Reason>)) {
        let points = fixes.iter().map(|fix| fix.point).collect::<Vec<_>>();
        for (fix, area) in fixes.iter().zip(self.locator.locate(&points, |at| fixes[at].heading)) {
            let at_stop = || fix.speed < WALKING && self.stops.as_ref().is_some_and(|stops| stops.holds(fix.point));
            let counts =
                area.filter(|_| (0.0..=MAX_SPEED).contains(&fix.speed) && fix.left_out.is_none() && !at_stop());
            each(
                fix,
                counts
                    .map(|area| (area, (fix.speed * SCALE + 0.5) as i64))
                    .ok_or_else(|| self.reason(fix, area.is_some())),
            );
        }
    }

    /// Adds a block of fixes.
    fn count(&self, totals: &mut Totals, fixes: &[Fix]) {
        let mut visits = Vec::with_capacity(fixes.len());
        self.judge(
            fixes,
            #[inline(always)]
            |fix, verdict| match verdict {
                Ok((area, speed)) => {
                    let (cell, speed) = (totals.cells.entry(area).or_default(), i128::from(speed));
                    cell.speed += if fix.millis > 0 { speed * i128::from(fix.millis) / 1000 } else { speed };
                    cell.events += 1;
                    cell.millis += fix.millis;
                    visits.push((area, fix.vehicle));
                }
                Err(reason) => totals.skipped[reason as usize] += 1,
            },
        );
        // In a file grouped by vehicle, most visits repeat the one before.
        visits.dedup();
        visits.into_iter().for_each(|(area, vehicle)| totals.visit(area, vehicle));
    }

    /// What each of some rows would add to a partial.
    fn split(&self, input: &RecordBatch, rows: &[u32], each: &mut dyn FnMut(Summand)) -> Result<()> {
        let fix = self.columns.reader(input, self.unit.in_kmh(), &self.dwelling)?;
        for block in rows.chunks(BLOCK) {
            self.judge(&Vec::from_iter(block.iter().map(|&row| fix(row as usize))), |fix, verdict| {
                let (cell, member, total) = match verdict {
                    Ok((area, speed)) => (self.areas[area as usize].id.as_str(), Some(fix.vehicle as i64), speed),
                    Err(reason) => (REASONS[reason as usize], None, 0),
                };
                each(Summand { cell, member, events: 1, total });
            });
        }
        Ok(())
    }

    /// Why a fix does not count.
    fn reason(&self, fix: &Fix, has_area: bool) -> Reason {
        match fix.left_out {
            _ if fix.point.0.is_nan() || fix.point.1.is_nan() => Reason::NoPosition,
            _ if !has_area && !self.locator.misses_by_heading(fix.point) => Reason::OutsideAreas,
            Some(reason) => reason,
            None if !has_area && fix.heading.is_nan() => Reason::NoHeading,
            None if !has_area => Reason::OtherDirection,
            None if fix.speed.is_nan() => Reason::NoSpeed,
            None if (0.0..=MAX_SPEED).contains(&fix.speed) => Reason::Dwelling,
            None => Reason::ImplausibleSpeed,
        }
    }

    fn is_sparse(&self, cell: &Cell) -> bool {
        cell.vehicles < self.min_vehicles
    }

    /// Returns the columns of each cell's mean speed divided by its baseline speed, and of that ratio's status.
    /// `missing_status` is the status for a baseline that is null or zero.
    fn divide_speeds(&self, cells: &[(u32, Cell)], baselines: &Float64Array, missing_status: &str) -> [ArrayRef; 2] {
        let divide = |((_, cell), baseline): (&(u32, Cell), Option<f64>)| match baseline {
            _ if self.is_sparse(cell) => (None, "sparse"),
            Some(speed) if speed > 0.0 => (Some(cell.sum().get_mean() / speed), "ok"),
            _ => (None, missing_status),
        };
        let (ratios, statuses): (Vec<Option<f64>>, Vec<&str>) = cells.iter().zip(baselines).map(divide).unzip();
        [Arc::new(Float64Array::from(ratios)), Arc::new(StringArray::from(statuses))]
    }

    fn totals<'a>(&self, partial: &'a Partial, start: i64) -> &'a Totals {
        partial.totals.get_or_init(|| {
            let mut totals = Totals::default();
            let fixes = self.tracking.as_ref().map(|tracking| tracking.follow(&partial.tracks, start));
            fixes.unwrap_or_default().chunks(BLOCK).for_each(|block| self.count(&mut totals, block));
            totals
        })
    }
}

impl Kind for Traffic {
    type Partial = Partial;
    type State = History;

    fn fold(&self, partial: &mut Partial, start: i64, input: &RecordBatch, rows: &[u32]) -> Result<()> {
        let fix = self.columns.reader(input, self.unit.in_kmh(), &self.dwelling)?;
        let (mut totals, times) = (partial.totals.take().unwrap_or_default(), times(input, 0));
        if let Some(tracking) = &self.tracking {
            rows.iter()
                .for_each(|&row| tracking.add(&mut partial.tracks, start, (times[row as usize], fix(row as usize))));
            return Ok(());
        }
        let mut fixes = Vec::new();
        for block in rows.chunks(BLOCK) {
            fixes.clear();
            fixes.extend(block.iter().map(|&row| fix(row as usize)));
            self.count(&mut totals, &fixes);
        }
        partial.totals = totals.into();
        Ok(())
    }

    fn merge(&self, partial: &mut Partial, Summand { cell, member, events, total }: Summand) {
        let mut totals = partial.totals.take().unwrap_or_default();
        match (member.zip(self.areas.position(cell)), REASONS.binary_search(&cell)) {
            (Some((vehicle, area)), _) => {
                totals.visit(area as u32, vehicle as u64);
                let cell = totals.cells.entry(area as u32).or_default();
                (cell.events, cell.speed) = (cell.events.wrapping_add(events), cell.speed + i128::from(total));
            }
            (None, Ok(reason)) => totals.skipped[reason] = totals.skipped[reason].wrapping_add(events),
            (None, Err(_)) => {}
        }
        partial.totals = totals.into();
    }

    fn weight(&self, partial: &Partial) -> usize {
        let totals = partial.totals.get().filter(|_| self.tracking.is_none());
        2 * partial.tracks.len() + totals.map_or(0, |totals| totals.visits.len() + 4 * totals.cells.len())
    }

    fn advise(&self, sample: &[RecordBatch]) -> Result<Vec<String>> {
        self.diagnose(sample)
    }

    fn close(&self, start: i64, partial: &Partial, history: &History) -> Result<Vec<Vec<ArrayRef>>> {
        let totals = self.totals(partial, start);
        let cells = totals.by_area();
        let profile = if self.learns() {
            history.sums.sum_matching_hours(start, self.zone, self.areas.len())
        } else {
            Vec::new()
        };
        let references =
            Vec::from_iter(cells.iter().map(|(area, _)| self.baselines.get_reference(*area, &profile, history)));
        let reference_speeds = references.iter().map(|reference| reference.map(|(speed, _)| speed)).collect();
        let free_flow_speeds = cells.iter().map(|(area, _)| self.baselines.get_free_flow(*area, history)).collect();
        let [indicators, statuses] = self.divide_speeds(&cells, &reference_speeds, "no_reference");
        let [speed_ratios, ratio_statuses] = self.divide_speeds(&cells, &free_flow_speeds, "no_free_flow");
        let mut own: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(cells.iter().map(|(area, _)| &self.areas[*area as usize].id))),
            Arc::new(Int64Array::from_iter_values(cells.iter().map(|(_, cell)| cell.events))),
            Arc::new(Int64Array::from_iter_values(cells.iter().map(|(_, cell)| cell.vehicles.into()))),
            Arc::new(Float64Array::from_iter_values(cells.iter().map(|(_, cell)| cell.sum().get_mean()))),
            Arc::new(reference_speeds),
            indicators,
            statuses,
            Arc::new(references.iter().map(|reference| reference.map(|(_, basis)| basis)).collect::<StringArray>()),
            Arc::new(
                Decimal128Array::from_iter_values(cells.iter().map(|(_, cell)| cell.speed)).with_data_type(SUM_TYPE),
            ),
        ];
        if self.tracking.as_ref().is_some_and(|tracking| tracking.by_time) {
            own.push(Arc::new(Float64Array::from_iter_values(cells.iter().map(|(_, cell)| cell.seconds()))));
        }
        own.extend([Arc::new(free_flow_speeds) as ArrayRef, speed_ratios, ratio_statuses]);
        Ok(vec![own, skipped(REASONS.into_iter().zip(totals.skipped.map(|count| count.max(0) as u64)))])
    }

    fn learns(&self) -> bool {
        matches!(self.baselines.reference, Baseline::Learned)
    }

    fn learn(&self, start: i64, partial: &Partial, history: &mut History) -> Result<Vec<Vec<ArrayRef>>> {
        history.advance_window(start);
        let rows = self.close(start, partial, history);
        let cells = self.totals(partial, start).by_area().into_iter().filter(|(_, cell)| !self.is_sparse(cell));
        history.add_interval(start, self.zone, &Vec::from_iter(cells.map(|(area, cell)| (area, cell.sum()))));
        rows
    }

    fn recall(&self, tables: &[RecordBatch]) -> Partial {
        let mut totals = Totals::default();
        let keys = |table: usize| tables[table].column(1).as_string::<i32>().iter().flatten().enumerate();
        let count = |table: usize, column: &str, row| tables[table][column].as_primitive::<Int64Type>().value(row);
        let sums = tables[0]["speed_sum"].as_primitive::<Decimal128Type>();
        let seconds = tables[0].column_by_name("seconds").map(|column| column.as_primitive::<Float64Type>());
        for (row, area) in keys(0).filter_map(|(row, id)| Some((row, self.areas.position(id)?))) {
            let cell = Cell {
                speed: sums.value(row),
                events: count(0, "events", row),
                millis: seconds.map_or(0, |seconds| (1000.0 * seconds.value(row)).round() as u64),
                vehicles: count(0, "vehicles", row) as u32,
            };
            totals.cells.insert(area as u32, cell);
        }
        for (row, reason) in keys(1).filter_map(|(row, reason)| Some((row, REASONS.binary_search(&reason).ok()?))) {
            totals.skipped[reason] = count(1, "events", row);
        }
        Partial { totals: totals.into(), ..Partial::default() }
    }

    fn save(&self, history: &History, day: i64) -> Result<Vec<u8>> {
        history.save_day(day)
    }

    fn restore(&self, checkpoints: Checkpoints) -> Result<History> {
        History::restore_from(checkpoints)
    }
}
