//! Groups alarms into one incident per event.

use serde::{Deserialize, Serialize};

/// An incident is over after this many intervals without an alarm.
const QUIET: i64 = 12;
/// Until it has not grown for this many intervals, it spreads to any peer. Then only to its strongest sensor's nearest, so that a
/// lasting one does not swallow later events.
const SPREADS: i64 = 2 * super::LEAD;
const NEAREST: usize = 3;

/// It is stored, so its fields are a format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub start: i64,
    /// Where its last alarm's interval ends.
    pub end: i64,
    pub is_over: bool,
    /// The sensors that have raised an alarm, in the order in which they did.
    pub sensors: Vec<u32>,
    /// When the last of them did.
    grown: i64,
    pub strongest: u32,
    pub peak: f64,
}

/// Those that are not over.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Incidents(Vec<Incident>);

impl Incidents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in an interval's alarms, as sensor and score, and returns the incidents of which there is news.
    pub fn step(
        &mut self,
        interval: std::ops::Range<i64>,
        mut alarms: Vec<(u32, f64)>,
        nearness: impl Fn(u32, u32) -> Option<usize>,
    ) -> Vec<Incident> {
        let mut news =
            self.end_those(|incident| interval.start - incident.end >= QUIET * (interval.end - interval.start));
        let before: Vec<_> = self.0.iter().map(|incident| (incident.sensors.len(), incident.peak)).collect();
        alarms.sort_by(|a, b| b.1.total_cmp(&a.1));
        while !alarms.is_empty() {
            // An alarm may be linked to an incident only through a weaker one, so new incidents come last.
            let waiting = alarms.len();
            alarms.retain(|&(sensor, score)| {
                let own = self.0.iter().position(|incident| incident.sensors.contains(&sensor));
                let reaches = |incident: &Incident| match interval.start - incident.grown
                    < SPREADS * (interval.end - interval.start)
                {
                    true => incident.sensors.iter().any(|&member| nearness(member, sensor).is_some()),
                    false => nearness(incident.strongest, sensor).is_some_and(|place| place <= NEAREST),
                };
                let near = || self.0.iter().position(reaches);
                own.or_else(near).map(|at| self.0[at].add(sensor, score, interval.end)).is_none()
            });
            if alarms.len() == waiting {
                let (strongest, peak) = alarms.remove(0);
                self.0.push(Incident {
                    start: interval.start,
                    end: interval.end,
                    is_over: false,
                    sensors: vec![strongest],
                    grown: interval.end,
                    strongest,
                    peak,
                });
            }
        }
        let has_news =
            |(at, incident): &(usize, &Incident)| before.get(*at) != Some(&(incident.sensors.len(), incident.peak));
        news.extend(self.0.iter().enumerate().filter(has_news).map(|(_, incident)| incident.clone()));
        news
    }

    pub fn end_those(&mut self, is_over: impl Fn(&Incident) -> bool) -> Vec<Incident> {
        self.0
            .extract_if(.., |incident| is_over(incident))
            .map(|incident| Incident { is_over: true, ..incident })
            .collect()
    }
}

impl Incident {
    fn add(&mut self, sensor: u32, score: f64, end: i64) {
        self.end = end;
        if !self.sensors.contains(&sensor) {
            self.sensors.push(sensor);
            self.grown = end;
        }
        if score > self.peak {
            (self.strongest, self.peak) = (sensor, score);
        }
    }
}
