//! Collects an anomaly view's training data, and fits it when that is due.

use weir_stats::anomaly::{LEAD, MAX_PEERS, Peers, Training};
use weir_store::time::DAY;

use super::Anomaly;
use super::state::{Row, State};

/// The most values that training holds. Sensors that come after it is full get no model.
const MAX_VALUES: usize = 1 << 26;

impl Anomaly {
    pub(super) fn train(&self, state: &mut State, start: i64, readings: &[(&str, f64)]) {
        if state.model.is_some() && self.refit.is_none() || readings.is_empty() {
            return;
        }
        let mut values = vec![f32::NAN; state.running.names.len()];
        for &(id, value) in readings {
            match state.sensor(id) {
                Some(sensor) => {
                    values[sensor] = Some((value - state.running.origins[sensor]) as f32)
                        .filter(|it| it.abs() < 1e30)
                        .unwrap_or(f32::NAN)
                }
                None if (values.len() + 1) * self.training <= MAX_VALUES => {
                    state.add_sensor(id, value);
                    values.push(0.0);
                }
                None => {}
            }
        }
        state.rows.push_back(Row::new(start, values));
        state.rows.drain(..state.rows.len().saturating_sub(self.training));

        let (running, oldest) = (&mut state.running, state.rows[0].start);
        running.troubled.retain(|times| times.end > oldest);
        if !running.incidents.is_empty() {
            let from = start - LEAD * self.interval.length;
            let from = running.troubled.pop_if(|times| times.end >= from).map_or(from, |times| times.start);
            running.troubled.push(from..start + 1);
            return;
        }
        let is_due = running.fitted.zip(self.refit).is_none_or(|((fitted, _), every)| start - fitted >= every);
        let is_clean = |row: &&Row| !running.troubled.iter().any(|times| times.contains(&row.start));
        if state.rows.len() < self.training || !is_due || 2 * state.rows.iter().filter(is_clean).count() < self.training
        {
            return;
        }
        let rows: Vec<&Row> = state.rows.iter().filter(is_clean).collect();
        let series = |(sensor, origin): (usize, &f64)| {
            rows.iter().map(|row| row.values.get(sensor).map_or(f64::NAN, |&value| origin + f64::from(value))).collect()
        };
        let training = Training {
            moments: rows.iter().map(|row| self.moment(row.start)).collect(),
            series: running.origins.iter().enumerate().map(series).collect(),
            intervals_per_day: DAY as f64 / self.interval.length as f64,
            fault_after: self.fault_after,
            threshold: self.threshold,
        };
        let model = training.fit(|usable| self.peers(state, usable));
        state.adopt(model, start);
        if self.refit.is_none() {
            state.rows = Default::default();
        }
    }

    /// In the network, a sensor's peers are the nearest along its links. Outside it, they are the nearest in order of id.
    fn peers(&self, state: &State, usable: &[bool]) -> Vec<Peers> {
        let (mut peers, mut at_node, mut outside) =
            (vec![Peers::default(); usable.len()], vec![None; self.network.ids.len()], Vec::new());
        for (id, sensor) in state.in_order().filter(|(_, sensor)| usable[*sensor]) {
            match self.network.position(id) {
                Some(node) => at_node[node as usize] = Some(sensor as u32),
                None => outside.push(sensor as u32),
            }
        }
        let most = MAX_PEERS.min(at_node.iter().flatten().count().saturating_sub(1));
        for (node, sensor) in (0..).zip(&at_node).filter_map(|(node, sensor)| Some((node, (*sensor)?))) {
            let nearest = self.network.outward(node).skip(1).filter_map(|(other, _)| at_node[other as usize]);
            peers[sensor as usize] = Peers { sensors: nearest.take(most).collect(), alike: true };
        }
        for (at, &sensor) in outside.iter().enumerate() {
            let places = (1..=MAX_PEERS).flat_map(|step| [at.wrapping_sub(step), at + step]);
            peers[sensor as usize].sensors = places.filter_map(|place| outside.get(place).copied()).collect();
        }
        peers
    }
}
