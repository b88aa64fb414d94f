//! Turns the rows that a sink is owed into what it sends.

use std::collections::BTreeMap;

use arrow::array::{AsArray, BooleanArray};
use bytes::Bytes;
use serde_json::json;
use weir_ingest::Parcel;
use weir_speed::{Due, Ordered};
use weir_store::time::iso;
use weir_store::{TableKind, conform, times};

use super::Sink;
use crate::alerts::NOTES_COLUMN;
use crate::{ALERT_LOG, Result};

const PARCEL_ROWS: usize = 500;

impl Sink {
    /// A revision is numbered by the clock, which says `now`.
    pub(super) fn parcels(&self, due: &Due, now: i64) -> Result<Vec<Parcel>> {
        let (table, time) = (&self.table, self.table.time.unwrap_or_default());
        let is_alerts = table.name == ALERT_LOG;
        // An event's `_id` leaves out `notes`, so that it is the same as under versions without that column.
        let is_hashed = |column: &usize| !is_alerts || table.schema.field(*column).name() != NOTES_COLUMN;
        // A view's row stays the same row when its values are corrected.
        let identity = if table.kind == TableKind::View {
            table.key.clone()
        } else {
            (0..table.schema.fields().len()).filter(is_hashed).collect()
        };
        let rows = due.rows.iter().map(|rows| conform(rows, &table.schema)).collect::<Result<Vec<_>, _>>()?;
        let all = Ordered::new(&table.schema, &rows, time, &identity)?;
        let times = times(&all.rows, time);
        let wanted = self.filter.as_ref().map(|filter| filter.evaluate_each(&all.rows, &mut Vec::new())).transpose()?;
        let wanted: Option<&BooleanArray> = wanted.as_ref().map(|wanted| wanted.as_boolean());
        let (mut kept, mut ids, mut twin) = (Vec::new(), Vec::new(), 0);
        for (row, wanted) in (0..times.len()).zip(wanted.into_iter().flatten().chain(std::iter::repeat(Some(true)))) {
            twin = if row > 0 && (times[row], all.keys[row]) == (times[row - 1], all.keys[row - 1]) {
                twin + 1
            } else {
                0
            };
            if wanted == Some(true) && !(is_alerts && all.rows["muted"].as_boolean().value(row)) {
                kept.push(row as u32);
                ids.push(format!("{}-{:016x}", times[row], all.keys[row].wrapping_add(twin)));
            }
        }
        let (rows, revision) = (all.pick(kept)?.rows, if due.is_revision { now } else { 0 });
        let mut groups = BTreeMap::<Option<&str>, Vec<Bytes>>::new();
        for (row, (object, id)) in crate::json::objects(&rows)?.into_iter().zip(ids).enumerate() {
            let head = format!(r#"{{"_id":"{id}","_revision":{revision},"#);
            let group = is_alerts.then(|| rows["group_name"].as_string::<i32>().value(row));
            groups.entry(group).or_default().push([head.as_bytes(), &object[1..]].concat().into());
        }
        if let Some(times) = due.times.as_ref().filter(|_| due.is_revision) {
            let end = json!({"_revision": revision, "_replaces": {"from": iso(times.start), "to": iso(times.end)}});
            groups.entry(None).or_default().push(end.to_string().into());
        }
        let parcels = groups.iter().flat_map(|(group, rows)| {
            let about = json!({"sink": self.name, "input": self.input, "group": group}).to_string();
            rows.chunks(PARCEL_ROWS).map(move |rows| Parcel { about: about.clone(), rows: rows.into() })
        });
        Ok(parcels.collect())
    }
}
