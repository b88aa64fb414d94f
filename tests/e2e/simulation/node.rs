//! Weir's store and both layers in this process, with no threads but the log's, on a given disk and clock.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, Float64Array, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use weir::config::ConfigFile;
use weir_batch::Corrector;
use weir_speed::{Speed, in_order};
use weir_store::disk::Disk;
use weir_store::time::{ALWAYS, Clock, SECOND};
use weir_store::{Options, Origin, Result, Store, time_array, times};

/// The vehicle and the time tell fixes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fix {
    pub second: i64,
    pub vehicle: u8,
}

pub(super) struct Node {
    pub store: Store,
    pub speed: Arc<Speed>,
    pub corrector: Arc<Corrector>,
}

pub(super) fn options(config: &ConfigFile, disk: Arc<dyn Disk>, clock: Clock) -> (Options, Vec<Arc<weir_speed::View>>) {
    let model = config.model().unwrap();
    (Options { disk, clock, ..model.store }, model.views)
}

impl Node {
    pub(super) fn open((options, views): (Options, Vec<Arc<weir_speed::View>>)) -> Result<Self> {
        let store = Store::open(options)?;
        let speed = Speed::open(store.clone(), views)?;
        Ok(Self { corrector: Corrector::new(speed.clone(), weir_ingest::Supervisor::new(store.clone())), store, speed })
    }

    pub(super) fn append(&self, origin: &Origin, fixes: &[Fix]) -> Result<()> {
        let numbers = |of: fn(&Fix) -> f64| Arc::new(Float64Array::from_iter_values(fixes.iter().map(of)));
        let batch = RecordBatch::try_new(
            self.store.snapshot().table("gps")?.spec.schema.clone(),
            vec![
                Arc::new(StringArray::from_iter_values(fixes.iter().map(|fix| fix.vehicle.to_string()))),
                time_array(fixes.iter().map(|fix| fix.second * SECOND).collect::<Vec<_>>()),
                numbers(|_| 0.5),
                numbers(|fix| (fix.second % 9) as f64 / 2.0 + 0.1),
                numbers(|fix| (fix.second % 83) as f64 / 1.3),
            ],
        )?;
        futures::executor::block_on(async { self.store.submit(origin, (&"gps".into(), &batch)).await?.await.map(drop) })
    }

    pub(super) fn table(&self, name: &str) -> Result<RecordBatch> {
        let snapshot = self.store.snapshot();
        let table = snapshot.table(name)?;
        Ok(concat_batches(&table.spec.schema, &snapshot.collect(table, &ALWAYS.into())?)?)
    }

    /// The stored fixes, and how many rows they take.
    pub(super) fn fixes(&self) -> Result<(BTreeSet<Fix>, usize)> {
        let rows = self.table("gps")?;
        let pairs = rows.column(0).as_string::<i32>().iter().flatten().zip(times(&rows, 1));
        Ok((
            pairs.map(|(vehicle, time)| Fix { second: time / SECOND, vehicle: vehicle.parse().unwrap() }).collect(),
            rows.num_rows(),
        ))
    }

    /// Every table of every view, in order.
    pub(super) fn views(&self) -> Result<Vec<RecordBatch>> {
        self.speed
            .views()
            .iter()
            .flat_map(|view| &view.tables)
            .map(|table| in_order(&self.table(&table.name)?))
            .collect()
    }
}
