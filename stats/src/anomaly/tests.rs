use rand::{RngExt, SeedableRng};

use super::*;

const DAY: usize = 288;
const TRAINING: usize = 14 * DAY;

fn moment(row: usize) -> Moment {
    Moment {
        day: (row / DAY) as i32,
        weekend: row / DAY % 7 >= 5,
        share_of_day: ((row % DAY) as f64 + 0.5) / DAY as f64,
    }
}

/// Twenty days of sensors in a line, which share a daily cycle and a wandering demand. Their own noise is 0.02.
fn readings(sensors: usize, seed: u64) -> Vec<Vec<f64>> {
    let (mut random, mut demand) = (rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed), 0.0);
    let mut noise = move || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
    let mut series = vec![Vec::new(); sensors];
    for row in 0..20 * DAY {
        demand = 0.9 * demand + 0.1 * noise();
        let shared = (moment(row).share_of_day * std::f64::consts::TAU).sin() + demand;
        series.iter_mut().zip(0..).for_each(|(own, at)| {
            own.push(40.0 + f64::from(at) + (1.0 + 0.02 * f64::from(at)) * shared + 0.02 * noise())
        });
    }
    series
}

/// The verdicts after training, by row, and the incidents as they last stood.
fn run(series: &[Vec<f64>]) -> (Vec<Vec<Verdict>>, Vec<Incident>) {
    let moments = (0..TRAINING).map(moment).collect();
    let seen = series.iter().map(|own| own[..TRAINING].to_vec()).collect();
    let model = Training { moments, series: seen, intervals_per_day: DAY as f64, fault_after: None, threshold: None }
        .fit(|usable| {
            let peers = |at: usize| {
                let mut sensors: Vec<u32> =
                    (0..usable.len()).filter(|&other| other != at && usable[other]).map(|it| it as u32).collect();
                sensors.sort_by_key(|&other| at.abs_diff(other as usize));
                Peers { sensors, alike: true }
            };
            (0..usable.len()).map(peers).collect()
        });
    let (mut tracks, mut open, mut incidents) =
        (vec![Track::default(); series.len()], Incidents::default(), Vec::<Incident>::new());
    let judge = |row: usize| {
        let (values, start) = (series.iter().map(|own| own[row]).collect::<Vec<_>>(), (row - TRAINING) as i64);
        let verdicts = model.judge(&values, &mut tracks, start, &moment(row));
        let alarms =
            (0..).zip(verdicts.iter().map(|it| it.score)).filter(|(_, score)| *score > model.threshold).collect();
        for news in open.step(start..start + 1, alarms, |a, b| model.nearness(a, b)) {
            incidents.retain(|old| (old.start, old.sensors[0]) != (news.start, news.sensors[0]));
            incidents.push(news);
        }
        verdicts
    };
    ((TRAINING..series[0].len()).map(judge).collect(), incidents)
}

fn change(series: &mut [f64], rows: std::ops::Range<usize>, change: impl Fn(f64) -> f64) {
    series[TRAINING..][rows].iter_mut().for_each(|value| *value = change(*value));
}

#[track_caller]
fn assert_found(incidents: &[Incident], sensor: u32, start: i64, end: i64) {
    let is_it = |it: &Incident| {
        it.strongest == sensor
            && (0..=6).contains(&(it.start - start))
            && (0..=18).contains(&(it.end - end))
            && it.is_over
    };
    assert!(incidents.len() == 1 && is_it(&incidents[0]), "{incidents:?}");
}

#[test]
fn small_and_huge_drops_each_give_one_incident_at_their_sensor_that_ends_with_them() {
    for (seed, drop) in [(1, 0.1), (2, 0.5), (3, 30.0)] {
        let mut series = readings(14, seed);
        change(&mut series[5], 500..572, |value| value - drop);
        let (verdicts, incidents) = run(&series);
        assert_found(&incidents, 5, 500, 572);
        assert!(incidents[0].sensors.len() <= 3 || drop > 1.0, "{incidents:?}");
        assert!((series[5][TRAINING + 540] + drop - verdicts[540][5].expected).abs() < 0.08);
    }
}

#[test]
fn a_drop_too_small_for_any_one_sensor_is_found_by_pooling() {
    let mut series = readings(30, 4);
    (10..17).for_each(|sensor| change(&mut series[sensor], 500..644, |value| value - 0.017));
    let (_, incidents) = run(&series);
    assert!(!incidents.is_empty() && incidents.iter().all(|it| (500..644).contains(&it.start)), "{incidents:?}");
}

#[test]
fn faults_and_glitches_neither_set_off_nor_blind_the_peers() {
    let mut series = readings(8, 5);
    let frozen = series[1][TRAINING + 99];
    change(&mut series[1], 100..900, |_| frozen);
    change(&mut series[2], 200..900, |_| f64::NAN);
    change(&mut series[3], 300..900, |_| 0.0);
    change(&mut series[7], 400..401, |_| 1e300);
    change(&mut series[4], 500..572, |value| value - 0.15);
    let (verdicts, incidents) = run(&series);
    assert_found(&incidents, 4, 500, 572);
    let healths = |row: usize| [1, 2, 3].map(|sensor| verdicts[row][sensor].health);
    assert_eq!(healths(450), [Health::Flat { since: 99 }, Health::Silent { since: 200 }, Health::Flat { since: 300 }]);
    assert!(healths(900) == [Health::Ok; 3] && verdicts[450][2].score.is_nan());
}

#[test]
fn training_survives_gaps_glitches_a_stuck_sensor_and_a_leak() {
    let (mut series, mut random) = (readings(8, 6), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(6));
    series.iter_mut().flatten().filter(|_| random.random_bool(0.1)).for_each(|value| *value = f64::NAN);
    series[0][100..1300].fill(f64::NAN);
    series[1][2000..2600].fill(41.5);
    (0..TRAINING).step_by(200).for_each(|row| series[2][row] = 0.0);
    series[4][3000..3072].iter_mut().for_each(|value| *value -= 1.0);
    series[7][..TRAINING].fill(f64::NAN);
    change(&mut series[4], 500..572, |value| value - 0.15);
    let (verdicts, incidents) = run(&series);
    assert_found(&incidents, 4, 500, 572);
    assert!(verdicts.iter().all(|row| [Health::Untrained, Health::NoData].contains(&row[7].health)));
}

#[test]
fn a_shift_of_all_sensors_along_their_cycle_is_no_event_and_a_lone_sensor_goes_by_its_profile() {
    let mut series = readings(6, 7);
    series.iter_mut().zip(0..).for_each(|(own, at)| change(own, 500..700, |value| value - 1.0 - 0.02 * f64::from(at)));
    assert_eq!(run(&series).1, []);
    change(&mut series[0], 500..700, |value| value - 1.5);
    assert_found(&run(&series[..1]).1, 0, 500, 700);
}

#[test]
fn events_far_apart_are_two_incidents() {
    let mut series = readings(90, 8);
    [3, 85].into_iter().for_each(|sensor| change(&mut series[sensor], 500..572, |value| value - 0.3));
    let mut strongest: Vec<u32> = run(&series).1.iter().map(|incident| incident.strongest).collect();
    strongest.sort_unstable();
    assert_eq!(strongest, [3, 85]);
}

#[test]
fn a_sensor_whose_twins_are_silent_is_still_judged_by_the_rest() {
    let mut series = readings(8, 9);
    for twin in [1, 2] {
        series[twin] =
            series[0].iter().zip(&readings(1, twin as u64)[0]).map(|(own, other)| own + 1e-4 * other).collect();
        change(&mut series[twin], 300..900, |_| f64::NAN);
    }
    change(&mut series[0], 500..572, |value| value - 0.3);
    let (verdicts, incidents) = run(&series);
    assert!(incidents.len() == 1 && (incidents[0].start, incidents[0].sensors[0]) == (501, 0), "{incidents:?}");
    assert!(verdicts[540][0].residual < -8.0);
}

#[test]
fn a_coarse_sensor_may_move_by_a_step() {
    let mut series = readings(8, 12);
    series[3].iter_mut().enumerate().for_each(|(row, value)| *value = if row % 500 < 8 { 39.2 } else { 39.1 });
    change(&mut series[3], 500..600, |_| 39.2);
    assert_eq!(run(&series).1, []);
}

#[test]
fn a_sensor_that_keeps_dropping_out_is_a_fault() {
    let mut series = readings(8, 13);
    (500..572).step_by(2).for_each(|row| series[3][TRAINING + row] = 0.0);
    let (verdicts, incidents) = run(&series);
    assert!(incidents.is_empty() && verdicts[540][3].health == Health::Erratic { since: 507 }, "{:?}", verdicts[540]);
    assert_eq!(verdicts[590][3].health, Health::Ok);
}

#[test]
fn a_lasting_offset_does_not_swallow_a_later_event() {
    let mut series = readings(14, 14);
    change(&mut series[1], 100..6 * DAY, |value| value + 0.3);
    change(&mut series[10], 500..572, |value| value - 0.3);
    let (_, mut incidents) = run(&series);
    incidents.retain(|incident| incident.strongest != 1);
    assert_found(&incidents, 10, 500, 572);
}
