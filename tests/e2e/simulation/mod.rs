//! A seeded simulation. The same fixes arrive in any order, batching and repetition, while the
//! clock jumps and the process dies or loses power in the middle of appends, flushes, compactions
//! and corrections. No acknowledged row may be lost or doubled, and the views must end up with the
//! rows that one orderly import gives. So must whoever follows them by a cursor.
//!
//! `WEIR_SEEDS=5..6` replays one seed, and `WEIR_SEEDS=0..10000` runs many.

mod copies;
mod disk;
mod node;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use rand::{RngExt, SeedableRng};
use weir::config::ConfigFile;
use weir_speed::View;
use weir_store::time::{Clock, SECOND};
use weir_store::{Error, Origin, Result};

use crate::harness::{DAY, GPS, T0, areas};
use copies::Copies;
use disk::FlakyDisk;
use node::{Fix, Node};

type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// A view that learns, one below it, one below it whose days are not those of the archive, and one
/// that learns but cannot recall.
const VIEWS: &str = r#"
[views.traffic]
kind = "traffic"
input = "gps"
interval = "3h"
areas = { file = "areas.geojson", id = "name" }
speed_unit = "mph"
min_vehicles = 1
min_intervals = 2

[views.hotspots]
kind = "lisa"
input = "traffic"
value = "indicator"
permutations = 9

[views.daily]
kind = "lisa"
input = "traffic"
value = "indicator"
interval = "1d"
permutations = 9

[views.flood]
kind = "runoff"
input = "gps"
value = "speed"
measure = "total"
interval = "6h"
catchments = [{ id = "a", gauge = { 0 = 1, 1 = 2 }, area_km2 = 1, curve_number = 90, lag = "3h" }]
"#;
/// Every kind that takes its rows one after another, some of them below others.
const SEQUENCES: &str = r#"
[views.sliding]
kind = "window"
input = "gps"
window = { sliding = "7h" }
select = ["avg(speed) AS mean", "stddev(speed) AS spread", "max(lon) AS east", "speed - lag(speed, 2) AS change"]

[views.counted]
kind = "window"
input = "gps"
window = { rows = 3 }
where = "speed > 5"
select = ["sum(speed) AS total", "slope(speed) AS slope"]

[views.tumbling]
kind = "window"
input = "sliding"
window = { tumbling = "1d" }
select = ["count(*) AS n", "first(mean) AS opening", "mean - lag(mean) AS change"]

[views.together]
kind = "join"
input = ["gps", "counted", "tumbling"]
max_age = "2h"

[views.states]
kind = "cluster"
input = "together"
features = ["gps_speed", "gps_lon"]
shared = true
training = 20

[views.unusual]
kind = "lisa"
input = "sliding"
value = "mean"
interval = "6h"
neighbours = { file = "pairs.csv" }
permutations = 9
"#;
const FIXES: usize = 80;
const STEPS: usize = 50;

struct World {
    config: ConfigFile,
    disk: Arc<FlakyDisk>,
    now: Arc<AtomicI64>,
    random: RefCell<Random>,
    fixes: Vec<Fix>,
    /// How far the orderly part of the feed has come.
    cursor: Cell<usize>,
    acknowledged: RefCell<BTreeSet<Fix>>,
    /// In a world without imports, readers follow some tables, and keep what they are given.
    copies: RefCell<Copies>,
    _folder: tempfile::TempDir,
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(otherwise())) }
}

impl World {
    fn new(seed: u64, skips_sync: fn(&Path) -> bool) -> Self {
        // SQLite's own syncs are real, and cost nothing in memory.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let (views, followed) =
            if seed % 4 < 2 { (VIEWS, ["traffic", "daily"]) } else { (SEQUENCES, ["sliding", "tumbling"]) };
        std::fs::write(folder.path().join("weir.toml"), format!("timezone = 'America/Chicago'\n{GPS}{views}")).unwrap();
        std::fs::write(folder.path().join("pairs.csv"), "from,to\n0,1\n1,2\n").unwrap();
        std::fs::write(folder.path().join("areas.geojson"), areas(4)).unwrap();
        let mut random = Random::seed_from_u64(seed);
        let fix = |_| Fix { second: T0 + random.random_range(0..3 * DAY), vehicle: random.random_range(0..3) };
        let fixes = (0..FIXES).map(fix).collect::<BTreeSet<_>>().into_iter().collect();
        // The fixes are history, or lie around the present.
        let now = T0 + if random.random() { 100 * DAY } else { random.random_range(DAY..3 * DAY) };
        Self {
            config: ConfigFile::read(&folder.path().join("weir.toml")).unwrap(),
            disk: Arc::new(FlakyDisk::new(Random::from_rng(&mut random), skips_sync)),
            now: Arc::new(AtomicI64::new(now * SECOND)),
            random: RefCell::new(random),
            fixes,
            cursor: Cell::new(0),
            acknowledged: RefCell::default(),
            copies: Copies::of(followed.into_iter().chain(["gps"]).filter(|_| seed.is_multiple_of(3))).into(),
            _folder: folder,
        }
    }

    fn pick(&self, below: usize) -> usize {
        self.random.borrow_mut().random_range(0..below)
    }

    fn options(&self) -> (weir_store::Options, Vec<Arc<View>>) {
        let now = self.now.clone();
        node::options(&self.config, self.disk.clone(), Clock::new(move || now.load(SeqCst)))
    }

    /// Sends the feed's next fixes, or some from anywhere, which are early, late or repeats.
    fn append(&self, node: &Node) -> Result<()> {
        let (count, orderly) = (1 + self.pick(8), self.pick(3) > 0);
        let next =
            |_| if orderly { self.cursor.replace(self.cursor.get() + 1) } else { self.pick(self.cursor.get() + 8) };
        let fixes: Vec<Fix> = (0..count).map(next).map(|at| self.fixes[at % self.fixes.len()]).collect();
        let origins = [Origin::Source("a".into()), Origin::Source("b".into()), Origin::Import];
        let origin = origins[self.pick(8 + usize::from(self.copies.borrow().is_empty())) / 4].clone();
        let _importing = (origin == Origin::Import).then(|| node.speed.import("gps"));
        node.append(&origin, &fixes)?;
        self.acknowledged.borrow_mut().extend(fixes);
        Ok(())
    }

    fn act(&self, node: &Node) -> Result<()> {
        if self.pick(4) == 0 {
            self.copies.borrow_mut().read(node, 1 + self.pick(8))?;
        }
        match self.pick(16) {
            0..6 => self.append(node),
            6..8 => {
                self.now.fetch_add([1, 20, 4000][self.pick(3)] * SECOND, SeqCst);
                node.speed.step()
            }
            8..10 => node.store.flush(),
            10..12 => node.speed.commit(),
            12 => node.store.compact(Some(i64::MAX)).and_then(|_| node.store.sweep()),
            _ => {
                // Between a correction's windows, rows arrive, the views are committed, or it is told to stop.
                let meanwhile = || match self.pick(12) {
                    0..3 => self.append(node).and_then(|()| node.speed.step()).is_err(),
                    3 => node.speed.commit().is_err(),
                    4 => true,
                    _ => false,
                };
                node.corrector.settle(&meanwhile).map(drop)
            }
        }
    }

    /// One life of the process, until it dies or its steps are used up.
    fn live(&self, steps: &mut usize) -> Result<()> {
        let node = Node::open(self.options())?;
        self.copies.borrow().follow(&node)?;
        self.check_rows(&node)?;
        while *steps > 0 && self.pick(25) > 0 {
            *steps -= 1;
            let full = self.pick(20) == 0;
            self.disk.state.lock().unwrap().full = full;
            let outcome = self.act(&node);
            self.disk.state.lock().unwrap().full = false;
            if !(full && matches!(outcome, Err(Error::Unavailable(_)))) {
                outcome?;
            }
        }
        self.check_rows(&node)?;
        self.check_views(&node, false)
    }

    fn check_rows(&self, node: &Node) -> Result<()> {
        let (stored, rows) = node.fixes()?;
        ensure(rows == stored.len(), || "a row is doubled".into())?;
        ensure(stored.is_superset(&self.acknowledged.borrow()), || "an acknowledged row is lost".into())
    }

    fn check_views(&self, node: &Node, settled: bool) -> Result<()> {
        let verdicts = weir_batch::verify(&node.speed, &|| false)?;
        ensure(verdicts.iter().all(|it| it.different == 0 && (it.pending == 0 || !settled)), || format!("{verdicts:?}"))
    }

    /// Sends every fix, lets all intervals close, and returns the views' rows.
    fn finish(&self, origin: Origin) -> Result<Vec<arrow::array::RecordBatch>> {
        let node = Node::open(self.options())?;
        self.check_rows(&node)?;
        self.copies.borrow().follow(&node)?;
        node.append(&origin, &self.fixes)?;
        drop((origin == Origin::Import).then(|| node.speed.import("gps")));
        node.speed.step()?;
        self.now.fetch_add(10 * DAY * SECOND, SeqCst);
        node.corrector.settle(&|| false)?;
        self.check_views(&node, true)?;
        while self.copies.borrow_mut().read(&node, 100)? {}
        self.copies.borrow().check(&node, origin == Origin::Import)?;
        ensure(node.fixes()?.1 == self.fixes.len(), || "the stream has the wrong number of rows".into())?;
        node.speed.commit()?;
        node.store.sweep()?;
        let listed: usize = node.store.snapshot().tables().map(|table| table.files.len()).sum();
        ensure(listed == crate::harness::files(&self.config.data.join("archive")).len(), || {
            "the archive holds a stray file".into()
        })?;
        node.views()
    }
}

fn simulate(seed: u64, skips_sync: fn(&Path) -> bool) -> Result<()> {
    let (world, mut steps) = (World::new(seed, skips_sync), STEPS);
    while steps > 0 {
        world.disk.state.lock().unwrap().fuse = Some(1 + world.pick(150) as u32);
        let outcome = world.live(&mut steps);
        let state = &mut *world.disk.state.lock().unwrap();
        if !std::mem::take(&mut state.dead) {
            outcome?;
        }
        state.fuse = None;
        // A process that is only killed leaves what it never synced to a later power cut.
        if world.pick(3) > 0 {
            state.cut_power();
        }
    }
    let rows = world.finish(Origin::Source("a".into()))?;
    let expected = World::new(seed, |_| false).finish(Origin::Import)?;
    ensure(expected[0].num_rows() > 20 && View::same_rows(&rows, &expected), || {
        let show = |tables: &[arrow::array::RecordBatch]| {
            tables
                .iter()
                .map(|it| arrow::util::pretty::pretty_format_batches(std::slice::from_ref(it)).unwrap().to_string())
                .collect::<Vec<_>>()
                .join("\n")
        };
        format!("the views are\n{}\nand one import gives\n{}", show(&rows), show(&expected))
    })
}

#[test]
fn any_order_and_any_crash_end_in_the_same_rows() {
    let seeds = std::env::var("WEIR_SEEDS").unwrap_or("0..300".into());
    let (first, end): (u64, u64) =
        seeds.split_once("..").map(|(first, end)| (first.parse().unwrap(), end.parse().unwrap())).unwrap();
    std::thread::scope(|scope| {
        for half in 0..2 {
            scope.spawn(move || {
                (first + half..end)
                    .step_by(2)
                    .for_each(|seed| simulate(seed, |_| false).unwrap_or_else(|error| panic!("seed {seed}: {error}")))
            });
        }
    });
}

#[test]
fn leaving_out_any_kind_of_sync_is_noticed() {
    let omissions: [fn(&Path) -> bool; 5] = [
        |path| path.extension().is_some_and(|it| it == "log"),
        |path| path.ends_with("log"),
        |path| path.extension().is_some_and(|it| it == "parquet"),
        |path| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with("date=")),
        |path| path.ends_with("gps"),
    ];
    for (at, omission) in omissions.into_iter().enumerate() {
        assert!((0..50).any(|seed| simulate(seed, omission).is_err()), "omission {at}");
    }
}

#[test]
fn a_failed_sync_is_never_retried_into_an_acknowledgement() {
    let world = World::new(0, |_| false);
    let node = Node::open(world.options()).unwrap();
    let append = || node.append(&Origin::Import, &world.fixes[1..2]);
    node.append(&Origin::Import, &world.fixes[..1]).unwrap();
    // The write goes through and its sync fails. Then the disk works again.
    world.disk.state.lock().unwrap().fuse = Some(2);
    assert!(append().unwrap_err().to_string().contains("cannot sync the log"));
    let mut state = world.disk.state.lock().unwrap();
    (state.fuse, state.dead) = (None, false);
    drop(state);
    assert!(append().is_err() && append().is_err() && node.store.health().is_err());
}
