//! Makes a runoff view's catchments from its settings: their shapes, where their rain comes from, and how they drain.

use std::collections::BTreeMap;

use weir_geo::{Area, Areas, Outlet, Placed, Terrain, metres};
use weir_stats::runoff::{hydrograph_length, retention, unit_hydrograph};
use weir_store::time::{SECOND, Span};

use super::rain::{Rain, Stations};
use super::settings::{CatchmentConfig, CurveNumber, Gauges, Settings};
use crate::kinds::{ConfigError, Setup};

/// The most intervals that water may take to leave the last catchment.
pub(super) const MAX_STEPS: usize = 5000;
/// Gauges are interpolated at this many points a side over a catchment, each from its nearest few.
const SIDE: usize = 8;
const NEAREST: usize = 8;
const TINY_KM2: f64 = 0.5;
/// How many metres an outlet may move to reach the stream.
pub const USUAL_SNAP: f64 = 100.0;
/// The lag, as a share of the time from the furthest point to the outlet.
pub const LAG_SHARE: f64 = 0.6;

/// Ground that has the same rain and curve number.
pub(super) struct Patch {
    /// Of its catchment's area.
    pub share: f64,
    pub retention: f64,
    /// A station, or for gauges a place in the catchment's `blends`.
    pub source: u32,
}

pub(super) struct Catchment {
    pub id: String,
    pub patches: Vec<Patch>,
    /// Stations with their weights. With a grid there are none.
    pub blends: Vec<Vec<(u32, f64)>>,
    pub hydrograph: Vec<f64>,
    /// The catchment below it, and how many intervals its water takes to that one's outlet.
    pub drains_to: Option<(usize, f64)>,
    pub threshold: Option<f64>,
    /// For how many intervals its flow, with all that comes from above, can follow from one.
    pub reach: usize,
}

pub(super) struct Basins {
    /// In order of id.
    pub all: Vec<Catchment>,
    /// Each before the one that it drains to.
    pub downhill: Vec<usize>,
    /// If they all have a shape.
    pub areas: Option<Areas>,
    /// What seems wrong with those that were drawn from the terrain.
    pub advice: Vec<String>,
}

type Plans = BTreeMap<String, (CatchmentConfig, Option<Area>)>;

fn invalid<T>(reason: impl Into<String>) -> Result<T, ConfigError> {
    Err(ConfigError::Invalid(reason.into()))
}

/// Each catchment's settings, completed from the polygons and the terrain.
fn plans(setup: &mut Setup, settings: &Settings, advice: &mut Vec<String>) -> Result<Plans, ConfigError> {
    let mut plans = Plans::new();
    for config in &settings.catchments {
        if plans.insert(config.id.clone(), (config.clone(), None)).is_some() {
            return invalid(format!("two catchments have the `id` {:?}", config.id));
        }
    }
    if let Some(config) = &settings.areas {
        let zones = config.build(setup.base).map_err(ConfigError::Invalid)?;
        setup.fingerprint.update(&zones.contents);
        setup.files.extend(config.file().map(|file| setup.base.join(file)));
        for area in zones.areas.iter() {
            let unnamed = || (CatchmentConfig { id: area.id.clone(), ..CatchmentConfig::default() }, None);
            plans.entry(area.id.clone()).or_insert_with(unnamed).1 = Some(area.clone());
        }
    }
    let outlet = |config: &CatchmentConfig| {
        config.outlet.map(|at| Outlet {
            id: config.id.clone(),
            position: at.into(),
            snap: config.snap.unwrap_or(USUAL_SNAP),
        })
    };
    let outlets = Vec::from_iter(settings.catchments.iter().filter_map(outlet));
    let Some(file) = settings.terrain.as_ref().filter(|_| !outlets.is_empty()) else {
        return if outlets.is_empty() && settings.terrain.is_none() {
            Ok(plans)
        } else {
            invalid("`terrain` and a catchment's `outlet` go together")
        };
    };
    let basins = Terrain::new(setup.grid(&file.file, &file.crs)?, None).and_then(|terrain| terrain.basins(&outlets));
    let span = |seconds: f64| Span((seconds * SECOND as f64) as i64);
    for basin in basins.map_err(|reason| ConfigError::Invalid(format!("in `terrain`: {reason}")))? {
        let Some((config, shape)) = plans.get_mut(&basin.area.id) else { continue };
        let doubt = match basin.touches_edge {
            true => Some("reaches the edge of the terrain, and may be cut off"),
            false => {
                (basin.km2 < TINY_KM2).then_some("is tiny; its `outlet` may lie beside the stream, so raise `snap`")
            }
        };
        advice.extend(doubt.map(|doubt| format!("catchment {:?}, of {:.2} km², {doubt}", config.id, basin.km2)));
        config.area_km2.get_or_insert(basin.km2);
        config.lag.get_or_insert(span(LAG_SHARE * basin.longest_travel));
        if let Some((below, seconds)) = basin.drains_to.filter(|_| config.drains_to.is_none()) {
            (config.drains_to, config.travel) =
                (Some(outlets[below].id.clone()), config.travel.or(Some(span(seconds))));
        }
        *shape = Some(basin.area);
    }
    Ok(plans)
}

/// What the catchments share.
struct Builder<'a> {
    settings: &'a Settings,
    rain: &'a mut Rain,
    /// Curve numbers by cell.
    soil: Option<(Placed, Vec<f64>)>,
}

impl Builder<'_> {
    fn curve_number(&self, config: &CatchmentConfig, shape: Option<&Area>) -> Result<f64, String> {
        let property = |name: &String| shape?.properties.get(name)?.as_f64();
        match (config.curve_number, &self.settings.curve_number) {
            (Some(number), _) | (None, &Some(CurveNumber::Same(number))) => Ok(number),
            (None, Some(CurveNumber::Property(name))) => {
                property(name).ok_or_else(|| format!("it has no number in the property `{name}`"))
            }
            _ => Err("it needs a `curve_number`".into()),
        }
    }

    fn blend(&mut self, gauges: &Gauges) -> Result<Vec<(u32, f64)>, String> {
        match gauges {
            Gauges::One(name) => Ok(vec![(self.rain.gauge(name), 1.0)]),
            Gauges::Weighted(weights)
                if weights.is_empty() || !weights.values().all(|it| (1e-9..=1e9).contains(it)) =>
            {
                Err("its gauges need weights above 0".into())
            }
            Gauges::Weighted(weights) => {
                Ok(weights.iter().map(|(name, weight)| (self.rain.gauge(name), *weight)).collect())
            }
        }
    }

    /// By the inverse square of their distance.
    fn blend_at(&mut self, point: (f64, f64)) -> Vec<(u32, f64)> {
        let mut gauges =
            Vec::from_iter(self.settings.gauges.iter().map(|(name, &at)| (name, metres(point, at.into()).max(1.0))));
        gauges.sort_by(|a, b| a.1.total_cmp(&b.1));
        gauges
            .into_iter()
            .take(NEAREST)
            .map(|(name, distance)| (self.rain.gauge(name), 1.0 / (distance * distance)))
            .collect()
    }

    /// The share of a shape that has each cell of `rain`, if there are cells, and each curve number, as its bits.
    fn shares(
        &self,
        config: &CatchmentConfig,
        shape: Option<&Area>,
        rain: Option<&Placed>,
    ) -> Result<BTreeMap<(usize, u64), f64>, String> {
        let within = |what: &str, (cells, outside): (Vec<(usize, f64)>, f64)| match outside {
            0.01.. => Err(format!("{:.0}% of it lies outside the grid of {what}; check each `crs`", 100.0 * outside)),
            _ => Ok(cells),
        };
        let Some(((soil, numbers), shape)) = self.soil.as_ref().zip(shape).filter(|_| config.curve_number.is_none())
        else {
            let number = self.curve_number(config, shape)?.to_bits();
            let cells =
                rain.zip(shape).map_or(Ok(vec![(0, 1.0)]), |(rain, shape)| within("rain", rain.cover(shape)))?;
            return Ok(cells.into_iter().map(|(cell, share)| ((cell, number), share)).collect());
        };
        let mut shares = BTreeMap::new();
        for (cell, share) in
            within("curve numbers", soil.cover(shape))?.into_iter().filter(|it| !numbers[it.0].is_nan())
        {
            let (lon, lat) = soil.degrees(cell);
            if let Some(under) = rain.map_or(Some(0), |rain| rain.cell_of(lon, lat)) {
                *shares.entry((under, numbers[cell].to_bits())).or_default() += share;
            }
        }
        if shares.values().sum::<f64>() < 0.5 {
            Err("most of it has no curve number, or no rain".into())
        } else {
            Ok(shares)
        }
    }

    fn catchment(&mut self, config: &CatchmentConfig, shape: Option<&Area>) -> Result<Catchment, String> {
        let (mut blends, mut points) = (Vec::new(), None);
        match (&self.rain.stations, &config.gauge, shape) {
            (Stations::Cells { .. }, None, Some(_)) => {}
            (Stations::Cells { .. }, ..) => {
                return Err("with a `grid`, it needs a shape from `areas` or an `outlet`, and no `gauge`".into());
            }
            (Stations::Gauges { has_key: false, .. }, None | Some(Gauges::One(_)), _) => {
                blends.push(vec![(self.rain.gauge(""), 1.0)])
            }
            (Stations::Gauges { has_key: false, .. }, ..) => {
                return Err("the input needs a `key` that names the gauge".into());
            }
            (_, Some(gauges), _) => blends.push(self.blend(gauges)?),
            (_, None, Some(shape)) if !self.settings.gauges.is_empty() => points = Some(Placed::around(shape, SIDE)),
            _ => return Err("it needs a `gauge`, or else a shape, and the view the places of its `gauges`".into()),
        }
        let grid = if let Stations::Cells { grid, .. } = &self.rain.stations { Some(&**grid) } else { points.as_ref() };
        let shares = self.shares(config, shape, grid)?;
        if let Some(points) = &points {
            blends = (0..SIDE * SIDE).map(|cell| self.blend_at(points.degrees(cell))).collect();
        }
        let whole: f64 = shares.values().sum();
        let patch = |((cell, number), share): ((usize, u64), f64)| match f64::from_bits(number) {
            number if !(1.0..=100.0).contains(&number) => {
                Err(format!("a curve number is from 1 to 100, and not {number}"))
            }
            number => {
                let source = if blends.is_empty() { self.rain.cell(cell) } else { cell as u32 };
                Ok(Patch { share: share / whole, retention: retention(number), source })
            }
        };
        let patches = shares.into_iter().map(patch).collect::<Result<_, _>>()?;
        let km2 = config.area_km2.or(shape.map(Area::km2)).filter(|km2| (1e-6..=1e8).contains(km2));
        let km2 = km2.ok_or("it needs an `area_km2` above 0, or a shape")?;
        let lag = config.lag.or(self.settings.lag).ok_or("it needs a `lag`, such as \"2h\"")?;
        let (lag, step) = (lag.0 as f64 / SECOND as f64, self.rain.hours * 3600.0);
        let reach = Some(hydrograph_length(lag, step)).filter(|&steps| steps <= MAX_STEPS);
        let reach = reach
            .ok_or_else(|| format!("its hydrograph has more than {MAX_STEPS} intervals; make `interval` longer"))?;
        let threshold = config.threshold.or(self.settings.threshold);
        if threshold.is_some_and(|flow| !(f64::MIN_POSITIVE..=f64::MAX).contains(&flow)) {
            return Err("its `threshold` is a flow above 0, in m³/s".into());
        }
        let hydrograph = unit_hydrograph(km2, lag, step);
        Ok(Catchment { id: config.id.clone(), patches, blends, hydrograph, drains_to: None, threshold, reach })
    }
}

/// `rain` gains the stations that they need.
pub(super) fn build(setup: &mut Setup, settings: &Settings, rain: &mut Rain) -> Result<Basins, ConfigError> {
    let mut advice = Vec::new();
    let (plans, mut builder) = (plans(setup, settings, &mut advice)?, Builder { settings, rain, soil: None });
    if let Some(CurveNumber::Grid(file)) = &settings.curve_number {
        let grid = setup.grid(&file.file, &file.crs)?;
        let placed =
            Placed::new(grid.lattice, None).or_else(|reason| invalid(format!("in `curve_number`: {reason}")))?;
        builder.soil = Some((placed, grid.values));
    }
    let ids = Vec::from_iter(plans.keys());
    let catchment = |(config, shape): &(CatchmentConfig, Option<Area>)| {
        let delay = config.travel.map_or(0.0, |travel| travel.0 as f64 / settings.interval.0 as f64);
        let below =
            |id: &String| ids.binary_search(&id).map_err(|_| format!("it drains to {id:?}, which is no catchment"));
        let drains_to = config.drains_to.as_ref().map(below).transpose();
        let made = drains_to.and_then(|below| match below {
            None if config.travel.is_some() => Err("its `travel` needs `drains_to`".into()),
            _ => Ok(Catchment {
                drains_to: below.map(|below| (below, delay)),
                ..builder.catchment(config, shape.as_ref())?
            }),
        });
        made.or_else(|reason| invalid(format!("catchment {:?}: {reason}", config.id)))
    };
    let mut all = plans.values().map(catchment).collect::<Result<Vec<_>, _>>()?;
    let downhill = downhill(&mut all)?;
    let shapes = plans.into_values().map(|(_, shape)| shape).collect::<Option<Vec<_>>>();
    Ok(Basins { all, downhill, advice, areas: shapes.and_then(|shapes| Areas::new(shapes).ok()) })
}

/// Also extends each one's reach by that of those above it.
fn downhill(all: &mut [Catchment]) -> Result<Vec<usize>, ConfigError> {
    let mut above = vec![0; all.len()];
    all.iter().filter_map(|it| it.drains_to).for_each(|(below, _)| above[below] += 1);
    let (mut order, mut done) = (Vec::from_iter((0..all.len()).filter(|&at| above[at] == 0)), 0);
    while let Some(&at) = order.get(done) {
        if let Some((below, delay)) = all[at].drains_to {
            all[below].reach = all[below].reach.max(all[at].reach.saturating_add(delay.ceil() as usize));
            above[below] -= 1;
            order.extend((above[below] == 0).then_some(below));
        }
        done += 1;
    }
    match above.iter().position(|&left| left > 0) {
        _ if all.is_empty() => invalid("it needs `catchments`, or `areas`"),
        Some(at) => invalid(format!("catchment {:?} drains in a circle", all[at].id)),
        None if all.iter().any(|it| it.reach > MAX_STEPS) => {
            invalid(format!("water takes more than {MAX_STEPS} intervals to leave; make `interval` longer"))
        }
        None => Ok(order),
    }
}
