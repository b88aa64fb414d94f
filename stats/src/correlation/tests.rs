use rand::{RngExt, SeedableRng};

use super::*;

const WEEK: i64 = 7 * 24;
const SEED_COUNT: u64 = 300;

#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Autocorrelated noise on a daily cycle.
    Continuous,
    /// 0 in about nine hours of ten, and skewed in the others, as rain is.
    ZeroInflated,
}
use Shape::{Continuous, ZeroInflated};

const SHAPES: [[Shape; 2]; 4] =
    [[Continuous; 2], [Continuous, ZeroInflated], [ZeroInflated, Continuous], [ZeroInflated; 2]];

/// Two independent series, with `effect` times the second one's random part added to the first.
fn generate_pairs(seed: u64, hour_count: i64, shapes: [Shape; 2], effect: f64) -> Vec<Pair> {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut noise = [0.0; 2];
    let generate_pair = |hour: i64| {
        noise = noise.map(|last: f64| 0.8 * last + random.random::<f64>() - 0.5);
        let cycle = 3.0 * (hour as f64 / 24.0 * std::f64::consts::TAU).sin();
        let [x, y] = [0, 1].map(|side| match shapes[side] {
            Continuous => (cycle, noise[side]),
            ZeroInflated => (0.0, 10.0 * (noise[side] - 0.6).max(0.0).powi(2)),
        });
        let slot = (hour % 24) as u8 + if hour / 24 % 7 > 4 { 24 } else { 0 };
        Pair { hour, y_hour: hour, slots: [slot; 2], values: [x.0 + x.1 + effect * y.1, y.0 + y.1] }
    };
    (0..hour_count).map(generate_pair).collect()
}

/// Sets `value` on each of `sides`, in one hour that depends on `seed`.
fn insert_outlier(mut pairs: Vec<Pair>, seed: u64, sides: &[usize], value: f64) -> Vec<Pair> {
    let index = seed as usize * 37 % pairs.len();
    sides.iter().for_each(|&side| pairs[index].values[side] = value);
    pairs
}

/// The share of seeds whose pairs give `p` < 0.05.
fn measure_rejection_rate(generate: impl Fn(u64) -> Vec<Pair>) -> f64 {
    let rejections = (0..SEED_COUNT).filter(|&seed| adjust(&generate(seed)).p.is_some_and(|p| p < 0.05));
    rejections.count() as f64 / SEED_COUNT as f64
}

#[test]
fn a_shared_daily_cycle_is_not_a_link() {
    let rate = measure_rejection_rate(|seed| generate_pairs(seed, 4 * WEEK, [Continuous; 2], 0.0));
    assert!((0.02..=0.08).contains(&rate), "{rate}");
}

#[test]
fn a_planted_link_is_found() {
    let found = adjust(&generate_pairs(1, 4 * WEEK, [Continuous; 2], 1.0));
    assert!(found.p.unwrap() < 1e-6);
    assert!(found.low.unwrap() < 0.5f64.sqrt() && 0.5f64.sqrt() < found.high.unwrap(), "{found:?}");
}

#[test]
fn one_outlier_creates_no_link() {
    // 3 is a plausible value of either shape.
    let outliers: [(&[usize], f64); 5] =
        [(&[], 0.0), (&[0], 9831.0), (&[1], 9831.0), (&[0, 1], 9831.0), (&[0, 1], 3.0)];
    for shapes in SHAPES {
        for (sides, value) in outliers {
            let generate = |seed| insert_outlier(generate_pairs(seed, 2 * WEEK, shapes, 0.0), seed, sides, value);
            let rate = measure_rejection_rate(generate);
            assert!(rate <= 0.09, "{shapes:?} with {value} on sides {sides:?}: {rate}");
        }
    }
}

#[test]
fn one_outlier_hides_no_link_and_equals_a_missing_hour() {
    for (seed, shapes) in (0..40).zip(SHAPES.into_iter().cycle()) {
        let pairs = generate_pairs(seed, 8 * WEEK, shapes, -1.0);
        for (sides, value) in [(&[0][..], 9831.0), (&[1], 9831.0), (&[0, 1], 9831.0), (&[0], -f64::MAX), (&[1], 1e200)]
        {
            let mut pairs = insert_outlier(pairs.clone(), seed, sides, value);
            let actual = adjust(&pairs);
            pairs.retain(|pair| !pair.values.contains(&value));
            assert_eq!(actual, adjust(&pairs), "seed {seed}, {value} on sides {sides:?}");
            assert!(actual.r.unwrap() < 0.0 && actual.p.unwrap() < 1e-4, "seed {seed}: {actual:?}");
        }
    }
}

#[test]
fn an_outlier_does_not_shift_a_slot_of_two_values() {
    let pairs = generate_pairs(1, 48, [Continuous; 2], 3.0);
    for value in [-9831.0, 9831.0] {
        let residuals = outliers::compute_bounded_residuals(&insert_outlier(pairs.clone(), 0, &[0], value));
        assert_eq!(Vec::from_iter(residuals.iter().map(|pair| pair.hour)), Vec::from_iter(1..48));
        assert!(residuals[23].values[0].abs() < 1.0, "{:?}", residuals[23]);
        assert!(adjust(&residuals).r.unwrap() > 0.8);
    }
}

#[test]
fn an_outlier_that_fills_many_hours_counts_as_one_reading() {
    let mut pairs = generate_pairs(1, 4 * WEEK, [Continuous, ZeroInflated], -1.0);
    let expected = adjust(&pairs).r.unwrap();
    for pair in &mut pairs[100..112] {
        pair.y_hour = 100;
        pair.values[1] = 9831.0;
    }
    let actual = adjust(&pairs).r.unwrap();
    assert!(expected < -0.4 && (actual - expected).abs() < 0.05, "expected {expected}, got {actual}");
}

#[test]
fn series_that_vary_in_one_hour_have_no_adjusted_correlation() {
    let mut pairs = generate_pairs(1, WEEK, [Continuous; 2], 0.0);
    pairs.iter_mut().for_each(|pair| pair.values = [0.0; 2]);
    for value in [1.0, 1e200] {
        let pairs = insert_outlier(pairs.clone(), 1, &[0, 1], value);
        assert!((pearson(&pairs).unwrap() - 1.0).abs() < 1e-12);
        assert_eq!(adjust(&pairs), Adjusted::default());
    }
}

#[test]
fn r_is_stable_far_from_zero_and_unknown_for_a_stuck_sensor() {
    let far: Moments = [(1.0, 2.0), (2.0, 1.0), (3.0, 3.0)].into_iter().map(|(x, y)| (x + 1e9, y + 1e9)).collect();
    assert!((far.r().unwrap() - 0.5).abs() < 1e-9);
    assert_eq!((0..100).map(|y| (0.1, f64::from(y))).collect::<Moments>().r(), None);
}
