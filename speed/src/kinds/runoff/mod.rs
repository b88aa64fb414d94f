//! The flow that rain gives at each catchment's outlet, now and in the intervals to come.

mod catchments;
mod model;
mod rain;
mod settings;
mod state;

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::DataType::{Boolean, Float64, Utf8};
use weir_geo::Placed;
use weir_sql::spatial::numbers;
use weir_store::time::{HOUR, SECOND};
use weir_store::{time_array, time_type};

use super::{ConfigError, Setup, Shape, skipped};
use crate::view::Checkpoints;
use crate::{Interval, Kind, Result, View};
use catchments::{Basins, MAX_STEPS};
pub use catchments::{LAG_SHARE, USUAL_SNAP};
use model::{Model, Outcome};
use rain::{Rain, Readings, Stations};
use settings::{Measure, Settings};
use state::State;

/// For convective rain.
const USUAL_Z_R: [f64; 2] = [300.0, 1.4];
const MAX_ROWS: usize = 250_000;

struct Runoff {
    rain: Rain,
    model: Model,
    interval: Interval,
    further_rain: Vec<f64>,
    /// The most intervals after the present one that have rows.
    horizon: usize,
    advice: Vec<String>,
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let (settings, invalid): (Settings, _) = (setup.settings()?, ConfigError::Invalid);
    let (interval, z_r) = (setup.interval(settings.interval)?, settings.z_r.unwrap_or(USUAL_Z_R));
    let wrong = match () {
        () if interval.length < SECOND => "its `interval` must be at least 1s",
        () if settings.z_r.is_some() && settings.measure != Measure::Reflectivity => {
            "`z_r` needs measure = \"reflectivity\""
        }
        () if !(1.0..=1e4).contains(&z_r[0]) || !(1.0..=3.0).contains(&z_r[1]) => {
            "`z_r` is [a, b] of Z = a·R^b, such as [200, 1.6]"
        }
        () if settings.further_rain.len() > MAX_STEPS
            || !settings.further_rain.iter().all(|mm| (0.0..=1e4).contains(mm)) =>
        {
            "`further_rain` lists the millimetres of each interval to come"
        }
        () if !settings.gauges.values().all(|&at| weir_geo::is_position(at.into())) => {
            "in `gauges`, each is [longitude, latitude]"
        }
        () if settings.grid.is_some() && !settings.gauges.is_empty() => "it takes `grid` or `gauges`, and not both",
        () if settings.grid.is_none() && setup.input.key.len() > 1 => {
            "its input must have a key of one column, which names the gauge"
        }
        () => "",
    };
    wrong.is_empty().ok_or_else(|| invalid(wrong.into()))?;
    setup.read_number("value", &settings.value)?;
    let stations = match &settings.grid {
        Some(file) => {
            ["x", "y"].into_iter().try_for_each(|name| {
                let missing = |_| invalid(format!("with a `grid`, its input needs the numeric column `{name}`"));
                setup.read_number(name, name).map(drop).map_err(missing)
            })?;
            let grid = Placed::new(setup.grid(&file.file, &file.crs)?.lattice, None);
            Stations::cells(grid.map_err(|reason| invalid(format!("in `grid`: {reason}")))?)
        }
        None => Stations::Gauges { places: Default::default(), has_key: setup.read_key("gauge").is_ok() },
    };
    let mut rain = Rain {
        adds_repeats: settings.measure == Measure::Depth
            && setup.above.is_none()
            && setup.input.keep_repeats
            && settings.grid.is_none(),
        stations,
        count: 0,
        measure: settings.measure,
        z_r,
        hours: interval.length as f64 / HOUR as f64,
        expected: settings.every.map_or(1, |every| (interval.length / every.0.max(1)).max(1)) as f64,
    };
    let Basins { all, downhill, areas, advice } = catchments::build(&mut setup, &settings, &mut rain)?;
    let model = Model { catchments: all, downhill, seconds: rain.hours * 3600.0, trace: rain.trace() };
    let horizon = settings.horizon.map_or(usize::MAX, |span| (span.0 / interval.length) as usize);
    let runoff = Runoff { rain, model, interval, further_rain: settings.further_rain, horizon, advice };
    let breadth =
        Some((0..runoff.model.catchments.len()).map(|at| runoff.shown(at)).sum()).filter(|&rows| rows <= MAX_ROWS);
    let breadth =
        breadth.ok_or_else(|| invalid(format!("an interval would have more than {MAX_ROWS} rows; set a `horizon`")))?;
    let (number, ends) = (|name| (name, Float64), [("coverage", Float64), ("status", Utf8)]);
    let fields = [("catchment", Utf8), ("valid_at", time_type()), number("rain"), number("runoff"), number("flow")];
    let outlook = vec![
        ("catchment", Utf8),
        number("flow"),
        number("peak_flow"),
        ("peak_time", time_type()),
        number("threshold"),
        ("exceeds", Boolean),
        number("hours_to_threshold"),
        ("status", Utf8),
    ];
    let shape = Shape {
        areas: areas.map(Arc::new),
        more_tables: vec![("outlook", outlook)],
        ..Shape::new(interval, fields.into_iter().chain(ends).collect(), breadth)
    };
    // The reading after an interval confirms or refutes the last running total in it.
    let (algorithm_version, lookahead) = if settings.measure == Measure::Total { (1, interval.length) } else { (0, 0) };
    Ok(View { algorithm_version, lookahead, ..setup.finish(runoff, shape) })
}

fn status(outcome: &Outcome) -> &'static str {
    match outcome {
        _ if outcome.rain.is_nan() => "no_data",
        Outcome { is_doubted: true, .. } => "incomplete",
        Outcome { coverage: ..1.0, .. } => "partial",
        _ => "ok",
    }
}

impl Runoff {
    /// How many rows a catchment has in each interval.
    fn shown(&self, at: usize) -> usize {
        (self.model.catchments[at].reach + self.further_rain.len()).min(self.horizon.saturating_add(1))
    }

    /// Each catchment's present, and then its future until all that water has left.
    fn forecast(&self, present: Vec<Outcome>, state: &State) -> Vec<Vec<Outcome>> {
        let (mut series, mut waters) =
            (Vec::from_iter(present.into_iter().map(|it| vec![it])), std::borrow::Cow::from(&state.waters));
        for &rain in &self.further_rain {
            series
                .iter_mut()
                .zip(self.model.step(waters.to_mut(), |_| (rain, 1.0)))
                .for_each(|(own, next)| own.push(next));
        }
        for ((own, water), catchment) in series.iter_mut().zip(&*waters).zip(&self.model.catchments) {
            let flow = |at: usize| water.flows.get(at).copied().unwrap_or(0.0);
            let dry =
                |at| Outcome { rain: 0.0, runoff: 0.0, flow: flow(at), coverage: 1.0, is_doubted: at < water.doubted };
            own.extend((0..catchment.reach - 1).map(dry));
        }
        series
    }

    fn rows(&self, series: &[Vec<Outcome>], starts: &[i64]) -> Vec<ArrayRef> {
        let rows = series
            .iter()
            .enumerate()
            .flat_map(|(at, own)| own.iter().take(self.shown(at)).enumerate().map(move |(step, it)| (at, step, it)));
        let (rows, catchments) = (Vec::from_iter(rows), &self.model.catchments);
        vec![
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &catchments[row.0].id))),
            time_array(Vec::from_iter(rows.iter().map(|row| starts[row.1]))),
            numbers(rows.iter().map(|row| row.2.rain)),
            numbers(rows.iter().map(|row| row.2.runoff)),
            numbers(rows.iter().map(|row| row.2.known_flow())),
            numbers(rows.iter().map(|row| if row.1 == 0 { row.2.coverage } else { f64::NAN })),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| status(row.2)))),
        ]
    }

    fn outlook(&self, series: &[Vec<Outcome>], starts: &[i64]) -> Vec<ArrayRef> {
        let catchments = &self.model.catchments;
        let peak = |own: &Vec<Outcome>| {
            let highest =
                own.iter().map(|it| it.flow).enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
            highest.unwrap_or((0, f64::NAN))
        };
        // Without the present rain, a peak is only the least that it can be, and none at all says nothing.
        let peaks = series.iter().map(|own| Some(peak(own)).filter(|peak| peak.1 > 0.0 || !own[0].rain.is_nan()));
        let peaks = Vec::from_iter(peaks.map(|peak| peak.unwrap_or((0, f64::NAN))));
        // `None` if it is not known whether there is a crossing.
        let crossings = series.iter().zip(catchments).map(|(own, catchment)| {
            let threshold = catchment.threshold?;
            let first = own.iter().position(|it| it.flow >= threshold);
            (first.is_some() || !own.iter().any(|it| it.is_doubted)).then_some(first)
        });
        let crossings = Vec::from_iter(crossings);
        let hours = |step: usize| (starts[step] - starts[0]) as f64 / HOUR as f64;
        vec![
            Arc::new(StringArray::from_iter_values(catchments.iter().map(|it| &it.id))),
            numbers(series.iter().map(|own| own[0].known_flow())),
            numbers(peaks.iter().map(|peak| peak.1)),
            time_array(Vec::from_iter(peaks.iter().map(|&(step, flow)| (flow > 0.0).then(|| starts[step])))),
            numbers(catchments.iter().map(|it| it.threshold.unwrap_or(f64::NAN))),
            Arc::new(crossings.iter().map(|it| it.map(|first| first.is_some())).collect::<BooleanArray>()),
            numbers(crossings.iter().map(|it| it.flatten().map_or(f64::NAN, hours))),
            Arc::new(StringArray::from_iter_values(series.iter().map(|own| status(&own[0])))),
        ]
    }
}

impl Kind for Runoff {
    type Partial = Readings;
    type State = State;

    fn fold(&self, partial: &mut Readings, start: i64, input: &RecordBatch, rows: &[u32]) -> Result<()> {
        let (end, times) = (self.interval.around(start).end, weir_store::times(input, 0));
        if self.rain.measure != Measure::Total {
            self.rain.fold(partial, input, rows);
            return Ok(());
        }
        let (own, following): (Vec<u32>, Vec<u32>) = rows.iter().partition(|&&row| times[row as usize] < end);
        self.rain.fold(partial, input, &own);
        self.rain.fold_following(partial, input, &following);
        Ok(())
    }

    fn weight(&self, partial: &Readings) -> usize {
        partial.weight
    }

    fn close(&self, start: i64, partial: &Readings, state: &State) -> Result<Vec<Vec<ArrayRef>>> {
        self.learn(start, partial, &mut state.clone())
    }

    fn advise(&self, _: &[RecordBatch]) -> Result<Vec<String>> {
        Ok(self.advice.clone())
    }

    fn learns(&self) -> bool {
        true
    }

    fn recalls(&self) -> bool {
        false
    }

    fn learn(&self, start: i64, partial: &Readings, state: &mut State) -> Result<Vec<Vec<ArrayRef>>> {
        if partial.has_only_following_rows() {
            let tables = self.close(start, &Readings::default(), state)?;
            return Ok(tables
                .iter()
                .map(|columns| columns.iter().map(|column| column.slice(0, 0)).collect())
                .collect());
        }
        let (length, next) = (self.interval.length, |start: &i64| Some(self.interval.around(*start).end));
        state.waters.resize(self.model.catchments.len(), Default::default());
        let missed =
            std::mem::replace(&mut state.until, next(&start)).map_or(0, |until| (start - until + length / 2) / length);
        if missed > 0 {
            self.model.skip(&mut state.waters, missed as usize);
        }
        let depths = self.rain.depths(partial, &mut state.totals);
        let series = self.forecast(self.model.step(&mut state.waters, |station| depths[station as usize]), state);
        let starts = Vec::from_iter(
            std::iter::successors(Some(start), next).take(series.iter().map(Vec::len).max().unwrap_or(1)),
        );
        let left_out = skipped(partial.skipped.iter().map(|(reason, count)| (*reason, *count)));
        Ok(vec![self.rows(&series, &starts), left_out, self.outlook(&series, &starts)])
    }

    fn save(&self, state: &State, _: i64) -> Result<Vec<u8>> {
        state.encode()
    }

    fn restore(&self, checkpoints: Checkpoints) -> Result<State> {
        checkpoints.next().map_or(Ok(State::default()), |checkpoint| State::decode(&checkpoint?.1))
    }
}
