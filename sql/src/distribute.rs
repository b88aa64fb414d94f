//! The `[cluster]` section, and which queries go there: those that read much of the shared archive.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use serde::Deserialize;
use weir_store::{Bytes, size};

use crate::provider::StoredTable;
use crate::shortcuts::{Need, stored};
use crate::{Result, Shipment, texts};

/// With more than this outside the shared archive, a query stays here.
const MAX_SHIPPED: usize = 64 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterConfig {
    /// `host:port`. Required.
    pub scheduler: String,
    /// Work [goes there](ballista.md#what-runs-where) if its files are larger than this. Default: `"256MiB"`.
    above: Option<Bytes>,
    /// The networks that the scheduler and executors [answer](ballista.md#access). Default: none.
    pub allow: Option<Vec<ipnet::IpNet>>,
}

impl ClusterConfig {
    /// Work goes to the cluster if the files that it reads are larger than this.
    pub fn above(&self) -> u64 {
        self.above.map_or(256 << 20, |bytes| bytes.0)
    }
}

/// Gives a session that runs its plans at a scheduler, with Weir's functions in a zone.
pub type Connect = fn(&str, chrono_tz::Tz) -> datafusion::common::Result<SessionContext>;

/// The tables that `plan` reads, by name. `None` if it is better run here.
pub(crate) async fn shipments(
    state: &SessionState,
    plan: &LogicalPlan,
    above: u64,
) -> Result<Option<Vec<(String, Shipment)>>> {
    let mut scans = BTreeMap::<String, (StoredTable, BTreeSet<usize>, Range<i64>)>::new();
    let walk = state.optimize(plan)?.apply_with_subqueries(|node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(TreeNodeRecursion::Continue) };
        // A shortcut reads little, and a table function cannot travel.
        let Some(table) = stored(scan).filter(|table| table.need == Need::AllRows) else {
            return Ok(TreeNodeRecursion::Stop);
        };
        let (own, count) = (table.times(&scan.filters), table.schema.fields().len());
        let filtered = scan.filters.iter().flat_map(|filter| filter.column_refs());
        let filtered = Vec::from_iter(filtered.filter_map(|column| table.schema.index_of(&column.name).ok()));
        // The first column gives a count of rows something to count.
        let (_, columns, times) = scans.entry(table.about.name.clone()).or_insert((table, [0].into(), own.clone()));
        columns.extend(scan.projection.clone().unwrap_or_else(|| (0..count).collect()).into_iter().chain(filtered));
        *times = times.start.min(own.start)..times.end.max(own.end);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if walk == TreeNodeRecursion::Stop
        || scans.values().map(|(table, ..)| table.about.shared_bytes).sum::<u64>() <= above
    {
        return Ok(None);
    }
    let (mut shipments, mut shared, mut room) = (Vec::new(), 0, MAX_SHIPPED);
    for (name, (table, columns, times)) in scans {
        let (columns, schema) = (Vec::from_iter(columns), texts::as_plain(&table.schema));
        let (files, mut rows) = table.ask(&columns, times).await?;
        let (remote, local): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.on_disk.is_none());
        let unshared = rows.iter().map(size).chain(local.iter().map(|file| file.rows as usize * 8 * columns.len()));
        let Some(left) = room.checked_sub(unshared.sum()) else { return Ok(None) };
        if !local.is_empty() {
            let plan = table.parquet(state, table.readers(state, false, false)?, &local, &columns, false).await?;
            rows.extend(collect(plan, state.task_ctx()).await?);
        }
        let own = schema.project(&columns)?.into();
        let rows = rows.iter().map(|rows| texts::convert(rows, &own)).collect::<Result<_, _>>()?;
        (room, shared) = (left, shared + remote.iter().map(|file| file.bytes).sum::<u64>());
        let files = remote.into_iter().map(|file| (file.path, file.bytes, file.rows)).collect();
        shipments.push((name, Shipment { schema, files, rows }));
    }
    Ok((shared > above).then_some(shipments))
}
