//! Plans that make use of how the archive is laid out. None changes a result.

mod joins;
pub(crate) mod latest;
mod runs;
pub(crate) mod totals;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Aggregate, LogicalPlan, TableScan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::catalog::Tables;
use crate::provider::StoredTable;

/// What a query needs of a scan.
#[derive(Clone, PartialEq)]
pub(crate) enum Need {
    AllRows,
    /// For each value of this column, the latest row.
    LatestBy(String),
    Totals,
}

pub(crate) fn add(state: SessionStateBuilder, tables: &Arc<Tables>) -> SessionStateBuilder {
    let state = state.with_optimizer_rule(Arc::new(Needs)).with_optimizer_rule(Arc::new(joins::Rule));
    state.with_physical_optimizer_rule(Arc::new(runs::Rule(tables.clone())))
}

pub(crate) fn stored(scan: &TableScan) -> Option<StoredTable> {
    (&*source_as_provider(&scan.source).ok()? as &dyn std::any::Any).downcast_ref().cloned()
}

/// Tells a scan if the aggregate right above it needs less than all rows.
#[derive(Debug)]
struct Needs;

impl OptimizerRule for Needs {
    fn name(&self) -> &str {
        "needs_of_scans"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(mut aggregate) = plan else { return Ok(Transformed::no(plan)) };
        let Some(input) = marked(&aggregate, &aggregate.input) else {
            return Ok(Transformed::no(LogicalPlan::Aggregate(aggregate)));
        };
        aggregate.input = Arc::new(input);
        Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
    }
}

fn marked(aggregate: &Aggregate, input: &LogicalPlan) -> Option<LogicalPlan> {
    let scan = match input {
        LogicalPlan::SubqueryAlias(alias) => {
            return input.with_new_exprs(Vec::new(), vec![marked(aggregate, &alias.input)?]).ok();
        }
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => scan,
        _ => return None,
    };
    let table = stored(scan).filter(|table| table.need == Need::AllRows)?;
    let need = latest::key(aggregate, &table)
        .map(Need::LatestBy)
        .or(totals::suffice(aggregate, &table).then_some(Need::Totals))?;
    Some(LogicalPlan::TableScan(TableScan {
        source: provider_as_source(Arc::new(StoredTable { need, ..table })),
        ..scan.clone()
    }))
}
