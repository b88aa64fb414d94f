//! Asks the views whether their input looks as their settings say.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use weir_store::{Part, Upkeep};

use crate::{Result, Speed, View};

const SAMPLE_ROWS: usize = 1 << 18;
const EVERY: Duration = Duration::from_secs(5);

/// Whole batches, spread evenly over all that were offered. Neighbouring rows stay together.
#[derive(Default)]
pub struct Sample {
    batches: Vec<RecordBatch>,
    rows: usize,
    offered: usize,
    /// One in two to this power is kept.
    thinned: u32,
}

impl Sample {
    pub fn offer(&mut self, batch: &RecordBatch) {
        if self.offered.is_multiple_of(1 << self.thinned) {
            self.rows += self.batches.push_mut(batch.clone()).num_rows();
        }
        self.offered += 1;
        if self.rows > SAMPLE_ROWS && self.batches.len() > 2 {
            self.batches = std::mem::take(&mut self.batches).into_iter().step_by(2).collect();
            (self.rows, self.thinned) = (self.batches.iter().map(RecordBatch::num_rows).sum(), self.thinned + 1);
        }
    }

    /// The advice of those `views` that read `stream`, each with its view's name.
    pub fn advice(&self, stream: &str, views: &[Arc<View>]) -> Result<Vec<String>> {
        let mut advice = Vec::new();
        for view in views.iter().filter(|view| view.reads(stream)) {
            advice.extend(view.advise(&self.batches)?.into_iter().map(|text| format!("view `{}`: {text}", view.name)));
        }
        Ok(advice)
    }
}

impl Speed {
    /// Looks at the newest rows now and then, on a thread of its own. New advice is logged.
    pub fn keep_advising(self: &Arc<Self>, upkeep: &mut Upkeep) -> Result<()> {
        let speed = self.clone();
        upkeep.repeat("advice", move |_| {
            let (views, snapshot) = (speed.views(), speed.store.snapshot());
            for view in views.iter().filter(|view| view.roots().count() > 0 && !view.is_sequence()) {
                let mut sample = Sample::default();
                for part in snapshot.table(&view.inputs[0].table)?.parts() {
                    if let Part::Memory(chunk) = part {
                        sample.offer(chunk.batch());
                    }
                }
                if sample.rows == 0 {
                    continue;
                }
                let advice = view.advise(&sample.batches)?.pop();
                let mut engine = speed.engine.lock();
                let Some(live) = engine.lives.iter_mut().find(|live| Arc::ptr_eq(&live.view, view)) else { continue };
                let before = std::mem::replace(&mut live.advice, advice.clone());
                if let Some(advice) = advice.filter(|_| before.is_none()) {
                    tracing::warn!("view {}: {advice}", view.name);
                }
            }
            Ok::<_, crate::Error>(EVERY)
        })
    }
}
