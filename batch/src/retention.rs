//! Removes the days that tables no longer keep, but never before the views, rules and sinks are done with them.

use weir_speed::{Sequence, Status};
use weir_store::Result;
use weir_store::time::day_of;

use crate::Corrector;

impl Corrector {
    pub fn apply_retention(&self) -> Result<()> {
        let (speed, store) = (&self.speed, self.speed.store());
        let now = store.clock().now();
        // Only names leave the snapshot, so that it does not keep the files from deletion.
        let overdue: Vec<(String, i64)> = (store.snapshot().tables())
            .filter_map(|table| {
                let cutoff = day_of(now - table.spec.retention?).start;
                table.files.iter().any(|file| file.times.start < cutoff).then(|| (table.spec.name.clone(), cutoff))
            })
            .collect();
        for (table, cutoff) in overdue {
            let Some(_alone) = self.alone.try_lock() else { return Ok(()) };
            let (snapshot, statuses) = speed.snapshot(|_| false)?;
            let users = statuses
                .iter()
                .filter(|it| it.view.reads(&table) || it.view.tables.iter().any(|own| own.name == table));
            let needed_from = users.clone().map(|it| {
                let done = it.pending.span().map_or(it.closed_until, |pending| pending.start.min(it.closed_until));
                done - if it.view.is_sequence() { it.view.lookback } else { 0 }
            });
            let cutoff = day_of(needed_from.chain(speed.cursors.needed_from(&table)).fold(cutoff, i64::min)).start;
            let ends = snapshot.table(&table)?.files.iter().map(|file| day_of(file.times.start).end);
            let Some(cutoff) = ends.filter(|&end| end <= cutoff).max().filter(|_| !speed.is_importing()) else {
                continue;
            };
            // A sequence needs its state where it will be frozen.
            for Status { view, frozen_before, .. } in users.filter(|it| it.view.is_sequence() && it.view.learns) {
                let time = view.first_without(cutoff);
                if time > *frozen_before {
                    let state = Sequence::resume(view, store, &snapshot, *frozen_before, time)?.save()?;
                    store.put_checkpoint(&view.name, time, state);
                }
            }
            // What was computed from those days must be durable before they go.
            speed.commit()?;
            store.expire(&table, cutoff)?;
        }
        Ok(())
    }
}
