//! Keeps the limit of `ORDER BY … LIMIT` above a window function.
//!
//! When DataFusion removes a redundant sort, it may move the sort's limit below the window, which then sees too few rows.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

/// Must run first. A later rule of DataFusion's merges the limit into a sort that remains.
#[derive(Debug)]
pub(crate) struct SeparateLimitFromSort;

impl PhysicalOptimizerRule for SeparateLimitFromSort {
    fn name(&self) -> &str {
        "separate_limit_from_sort"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let is_window =
            |node: &Arc<dyn ExecutionPlan>| Ok(node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>());
        let separate = |node: Arc<dyn ExecutionPlan>| match node.downcast_ref::<SortExec>() {
            Some(sort) if sort.fetch().is_some() && node.exists(is_window)? => {
                let unlimited = SortExec::new(sort.expr().clone(), sort.input().clone());
                Ok(Transformed::yes(Arc::new(GlobalLimitExec::new(Arc::new(unlimited), 0, sort.fetch())) as _))
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up(separate).data()
    }
}
