//! Judges one interval's readings.

use serde::{Deserialize, Serialize};

use super::{Habits, Model, Moment, POOLS, RARE_REPEATS, SCALES, Sensor, smooth};

/// A residual that leaps past this may be a glitch, or a sensor sticking at a wrong value. It is held
/// back for one interval, which tells. Only far greater leaps are held back beside it.
const LEAPS: [f32; 3] = [5.0, 20.0, 20.0];
/// A leap starts from below this.
const CALM: f32 = 3.0;
/// A slow mean that exceeds the next faster one by this many of that one's spreads has outlived its event.
const OUTLIVED: f32 = 4.0;
/// What a peer accounts for is known only roughly, so a little more is taken off.
const ECHO: f64 = 1.25;
/// A sensor is erratic from this many of the greater leaps in 32 intervals, until 12 pass without one.
const WILD_LEAPS: u32 = 4;
const LARGEST: f64 = 1e6;

type Pools<T> = [T; POOLS.len()];

/// What is remembered of a sensor from one interval to the next. It is stored, so its fields are a format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Track {
    last: Option<f64>,
    repeats: u32,
    missed: u32,
    /// When its value last changed, and when it last fell silent.
    changed: i64,
    fell_silent: i64,
    was_off: bool,
    /// A bit for each recent interval in which it leapt far, the latest lowest.
    leapt: u32,
    erratic_since: Option<i64>,
    means: Pools<[f32; SCALES.len()]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    Ok,
    /// It has a reading, and no model.
    Untrained,
    NoData,
    Silent {
        since: i64,
    },
    Flat {
        since: i64,
    },
    /// It keeps leaping away and back.
    Erratic {
        since: i64,
    },
}

impl Health {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Untrained => "untrained",
            Self::NoData => "no_data",
            Self::Silent { .. } => "silent",
            Self::Flat { .. } => "flat",
            Self::Erratic { .. } => "erratic",
        }
    }
}

/// What is unknown is not a number.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub health: Health,
    pub expected: f64,
    /// Its own, in units of its usual size.
    pub residual: f64,
    pub score: f64,
}

impl Track {
    /// Forgets what it has smoothed.
    pub fn calm(&mut self) {
        self.means = Default::default();
    }

    /// Takes in a reading, or that there is none.
    fn note(&mut self, value: f64, start: i64, habits: &Habits) -> Health {
        if value.is_nan() {
            if self.missed == 0 {
                self.fell_silent = start;
            }
            self.missed = self.missed.saturating_add(1).min(habits.silent_after);
            return if self.missed >= habits.silent_after {
                Health::Silent { since: self.fell_silent }
            } else {
                Health::NoData
            };
        }
        (self.missed, self.repeats, self.changed) = match self.last.replace(value) {
            Some(last) if last == value => (0, self.repeats.saturating_add(1).min(habits.flat_after), self.changed),
            _ => (0, 0, start),
        };
        let is_erratic = if self.erratic_since.is_some() {
            self.leapt.trailing_zeros() < 12
        } else {
            self.leapt.count_ones() >= WILD_LEAPS && self.leapt & 1 == 1
        };
        (self.erratic_since, self.leapt) = (self.erratic_since.or(Some(start)).filter(|_| is_erratic), self.leapt << 1);
        match self.erratic_since {
            _ if self.repeats >= habits.flat_after => Health::Flat { since: self.changed },
            Some(since) => Health::Erratic { since },
            None => Health::Ok,
        }
    }

    /// Returns the scales at which its own residual has outlived an event.
    fn take_in(&mut self, sensor: &Sensor, residuals: &Pools<Residual>) -> [bool; SCALES.len()] {
        let mut outlived = [false; SCALES.len()];
        for (pool, ((means, gauge), &residual)) in self.means.iter_mut().zip(&sensor.gauges).zip(residuals).enumerate()
        {
            means
                .iter_mut()
                .zip(SCALES)
                .zip(gauge.spreads)
                .for_each(|((mean, scale), spread)| smooth(mean, scale, residual.for_mean(spread)));
            for slow in 1..SCALES.len() {
                let (excess, is_raised) = (
                    (means[slow] - means[slow - 1]) * means[slow].signum(),
                    means[slow].abs() > CALM * gauge.spreads[slow],
                );
                if is_raised && excess > OUTLIVED * gauge.spreads[slow - 1] && excess > means[slow].abs() / 2.0 {
                    means[slow] = 0.0;
                    outlived[slow] |= pool == 0;
                }
            }
        }
        outlived
    }
}

impl Sensor {
    fn usual_size(&self, pool: usize, moment: &Moment) -> f64 {
        let scales = &self.gauges[pool].scales;
        scales[moment.bin(scales.len())].into()
    }

    fn residuals(&self, deviations: &[f64], moment: &Moment) -> Pools<Residual> {
        let mut residuals = [Residual::UNKNOWN; POOLS.len()];
        if !deviations[self.regression.members[0] as usize].is_nan() {
            for (pool, (residual, variance)) in self.regression.residuals(|member| deviations[member]).enumerate() {
                let usual = self.usual_size(pool, moment);
                let shrunk = (usual.min(1.0) / variance.sqrt()).max(1.0);
                residuals[pool] = Residual {
                    size: (shrunk * residual / usual).clamp(-LARGEST, LARGEST) as f32,
                    shrunk: shrunk as f32,
                };
            }
        }
        residuals
    }
}

#[derive(Clone, Copy)]
struct Residual {
    /// In units of its usual size. Not a number if the sensor has no usable reading.
    size: f32,
    /// How many times smaller it would seem for the lack of peers.
    shrunk: f32,
}

impl Residual {
    const UNKNOWN: Self = Self { size: f32::NAN, shrunk: 1.0 };

    /// What a mean with this `spread` takes in. The error that missing peers add may last, so smoothing gains nothing on it.
    fn for_mean(self, spread: f32) -> f32 {
        self.size * spread.min(1.0).max(self.shrunk.recip())
    }
}

impl Model {
    pub fn sensors(&self) -> usize {
        self.sensors.len()
    }

    /// The best place that either sensor has among the other's peers, from 1 for the nearest.
    pub fn nearness(&self, a: u32, b: u32) -> Option<usize> {
        let place = |peer, sensor: u32| {
            self.sensors[sensor as usize].as_ref()?.regression.members.iter().position(|&it| it == peer)
        };
        place(a, b).into_iter().chain(place(b, a)).min()
    }

    /// `values` and `tracks` have an entry per sensor. A value that is not a number is missing.
    pub fn judge(&self, values: &[f64], tracks: &mut [Track], start: i64, moment: &Moment) -> Vec<Verdict> {
        let (mut verdicts, mut deviations) = (Vec::new(), Vec::new());
        for (((&value, track), habits), sensor) in values.iter().zip(&mut *tracks).zip(&self.habits).zip(&self.sensors)
        {
            let health = match track.note(value, start, habits) {
                Health::Ok if sensor.is_none() => Health::Untrained,
                health => health,
            };
            let usual = sensor.as_ref().map_or(f64::NAN, |sensor| sensor.profile.at(moment));
            let doubted_after =
                if track.was_off && habits.doubted_after <= RARE_REPEATS { 1 } else { habits.doubted_after };
            deviations.push(if track.repeats < doubted_after {
                (value - usual).clamp(-1e100, 1e100)
            } else {
                f64::NAN
            });
            verdicts.push(Verdict { health, expected: usual, residual: f64::NAN, score: f64::NAN });
        }
        let residuals = self.hold_back_leaps(&mut deviations, tracks, moment);
        let mut outlived = vec![[false; SCALES.len()]; tracks.len()];
        for (at, sensor) in self.modelled() {
            let (verdict, track) = (&mut verdicts[at], &mut tracks[at]);
            verdict.expected += sensor.regression.predict(|member| deviations[member]);
            verdict.residual = residuals[at][0].size.into();
            match verdict.health {
                Health::Silent { .. } | Health::Flat { .. } | Health::Erratic { .. } => track.calm(),
                // An interval without a usable reading is no evidence either way.
                _ if verdict.residual.is_nan() => track.means.iter_mut().for_each(|means| means[0] = 0.0),
                _ => outlived[at] = track.take_in(sensor, &residuals[at]),
            }
            verdict.score = if verdict.health == Health::Ok { 0.0 } else { f64::NAN };
        }
        // What an event left in a peer's means goes with it.
        for (scale, (at, sensor)) in (0..SCALES.len())
            .filter(|&scale| outlived.iter().any(|it| it[scale]))
            .flat_map(|scale| self.modelled().map(move |it| (scale, it)))
        {
            if sensor.regression.members.iter().any(|&member| outlived[member as usize][scale]) {
                tracks[at].means.iter_mut().for_each(|means| means[scale] = 0.0);
            }
        }
        self.score(tracks, moment, &mut verdicts);
        verdicts
    }

    fn modelled(&self) -> impl Iterator<Item = (usize, &Sensor)> {
        self.sensors.iter().enumerate().filter_map(|(at, sensor)| Some((at, sensor.as_ref()?)))
    }

    /// Blanks the deviations that leap, and returns the residuals without them.
    fn hold_back_leaps(&self, deviations: &mut [f64], tracks: &mut [Track], moment: &Moment) -> Vec<Pools<Residual>> {
        let all = |deviations: &[f64]| -> Vec<Pools<Residual>> {
            self.sensors
                .iter()
                .map(|it| it.as_ref().map_or([Residual::UNKNOWN; POOLS.len()], |it| it.residuals(deviations, moment)))
                .collect()
        };
        let (mut residuals, mut held) = (all(deviations), Vec::new());
        for leap in LEAPS {
            let size = |sensor: usize| residuals[sensor][0].size.abs();
            let leaps = |&(at, sensor): &(usize, &Sensor)| {
                size(at) > leap
                    && !tracks[at].was_off
                    && !sensor.regression.members.iter().any(|&peer| 0.7 * size(peer as usize) > size(at))
            };
            let before = held.len();
            held.extend(self.modelled().filter(leaps).map(|(at, _)| at));
            if held.len() == before {
                break;
            }
            for &at in &held[before..] {
                deviations[at] = f64::NAN;
                tracks[at].leapt |= u32::from(size(at) > LEAPS[1]);
            }
            residuals = all(deviations);
        }
        for (track, residuals) in tracks.iter_mut().zip(&residuals).filter(|(_, residuals)| !residuals[0].size.is_nan())
        {
            track.was_off = residuals[0].size.abs() > CALM;
        }
        held.into_iter().for_each(|at| tracks[at].was_off = true);
        residuals
    }

    /// Gives each sensor the strongest of its smoothed residuals. A pool's goes to the member that is
    /// furthest off by itself, and none counts what a peer that is further off accounts for.
    fn score(&self, tracks: &[Track], moment: &Moment, verdicts: &mut [Verdict]) {
        let strength = |sensor: &Sensor, at: usize, pool: usize, scale: usize| {
            f64::from(tracks[at].means[pool][scale] / sensor.gauges[pool].spreads[scale])
        };
        let mut own = vec![[0.0; SCALES.len()]; verdicts.len()];
        for (at, sensor) in self.modelled().filter(|(at, _)| verdicts[*at].health == Health::Ok) {
            own[at] = std::array::from_fn(|scale| strength(sensor, at, 0, scale));
        }
        let any_alarm = own.as_flattened().iter().any(|strength: &f64| strength.abs() > self.threshold);
        for (at, sensor) in self.modelled() {
            let members = &sensor.regression.members;
            for (pool, scale) in
                (0..sensor.gauges.len()).flat_map(|pool| (0..SCALES.len()).map(move |scale| (pool, scale)))
            {
                let found = strength(sensor, at, pool, scale);
                let (sign, mut leader) = (found.signum(), at);
                for member in members[1..POOLS[pool]].iter().map(|&member| member as usize) {
                    leader = if own[member][scale] * sign > own[leader][scale] * sign { member } else { leader };
                }
                let echo = |(&peer, weight): (&u32, &f64)| {
                    let size = own[peer as usize][scale].abs();
                    let cause = self.sensors[peer as usize]
                        .as_ref()
                        .filter(|_| size > self.threshold && size > own[leader][scale].abs())?;
                    let shift = f64::from(tracks[peer as usize].means[0][scale]) * cause.usual_size(0, moment)
                        / cause.regression.filters[0][0];
                    let share = weight * shift
                        / sensor.usual_size(pool, moment)
                        / f64::from(sensor.gauges[pool].spreads[scale]);
                    Some((share * found.signum()).max(0.0))
                };
                if found.abs() > verdicts[leader].score {
                    let peers = members.iter().zip(&sensor.regression.filters[pool]).take_while(|_| any_alarm);
                    let echoes: f64 = peers.filter_map(echo).sum();
                    verdicts[leader].score = verdicts[leader].score.max(found.abs() - ECHO * echoes);
                }
            }
        }
    }
}
