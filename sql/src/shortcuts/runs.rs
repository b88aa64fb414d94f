//! Groups by a table's key with one look-up for each run of equal keys, in place of one for each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions, evaluate_many};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PhysicalExpr, PlanProperties,
};
use futures::TryStreamExt;

use crate::catalog::Tables;

/// With this many groups, it passes them on and starts again.
const MAX_GROUPS: usize = 1 << 17;

#[derive(Debug)]
pub(super) struct Rule(pub Arc<Tables>);

impl PhysicalOptimizerRule for Rule {
    fn name(&self) -> &str {
        "group_by_runs"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let replace = |node: Arc<dyn ExecutionPlan>| {
            Ok(match node.downcast_ref::<AggregateExec>().and_then(|own| self.by_runs(own)) {
                Some(faster) => Transformed::yes(Arc::new(faster) as _),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(replace).data()
    }
}

impl Rule {
    fn by_runs(&self, aggregate: &AggregateExec) -> Option<ByRuns> {
        let [(key, _)] = aggregate.group_expr().expr() else { return None };
        let key = key.downcast_ref::<Column>().filter(|column| self.0.has_key(column.name()))?.index();
        let is_plain = *aggregate.mode() == AggregateMode::Partial
            && *aggregate.input_order_mode() == InputOrderMode::Linear
            && *aggregate.input().schema().field(key).data_type() == DataType::Utf8View
            && aggregate.group_expr().is_single()
            && aggregate.limit_options().is_none()
            && aggregate.filter_expr().iter().all(Option::is_none)
            && aggregate.aggr_expr().iter().all(|it| it.groups_accumulator_supported());
        is_plain.then(|| ByRuns { aggregate: aggregate.clone(), input: aggregate.input().clone(), key })
    }
}

/// Does the work of a partial `aggregate`.
#[derive(Clone, Debug)]
struct ByRuns {
    aggregate: AggregateExec,
    input: Arc<dyn ExecutionPlan>,
    key: usize,
}

impl ByRuns {
    /// Reads until the input ends or there are many groups, and gives their states.
    async fn next(&self, input: &mut SendableRecordBatchStream) -> Result<Option<RecordBatch>> {
        let (functions, schema) = (self.aggregate.aggr_expr(), self.aggregate.schema());
        let arguments = aggregate_expressions(functions, &AggregateMode::Partial, 0)?;
        let mut accumulators = functions.iter().map(|it| it.create_groups_accumulator()).collect::<Result<Vec<_>>>()?;
        let mut groups = new_group_values(schema.project(&[0])?.into(), &GroupOrdering::None)?;
        let (mut of_runs, mut of_rows) = (Vec::new(), Vec::new());
        while groups.len() < MAX_GROUPS
            && let Some(batch) = input.try_next().await?
        {
            let (keys, mut lengths) = (batch.column(self.key), None);
            of_rows.clear();
            match run_starts(keys) {
                None => groups.intern(std::slice::from_ref(keys), &mut of_rows)?,
                Some(starts) => {
                    groups.intern(&[arrow::compute::take(keys, &starts, None)?], &mut of_runs)?;
                    let ends = starts.values()[1..].iter().copied().chain([keys.len() as u32]);
                    lengths = Some(Int64Array::from_iter_values(
                        ends.zip(starts.values()).map(|(end, start)| (end - start).into()),
                    ));
                }
            }
            for ((accumulator, function), arguments) in accumulators.iter_mut().zip(functions).zip(&arguments) {
                let counts_rows = function.fun().name() == "count"
                    && !function.is_distinct()
                    && arguments.iter().all(|it| it.downcast_ref::<Literal>().is_some_and(|it| !it.value().is_null()));
                if let Some(lengths) = lengths.as_ref().filter(|_| counts_rows) {
                    accumulator.merge_batch(&[Arc::new(lengths.clone())], &of_runs, groups.len())?;
                    continue;
                }
                if let Some(lengths) = lengths.as_ref().filter(|_| of_rows.is_empty()) {
                    let runs = of_runs.iter().zip(lengths.values());
                    runs.for_each(|(&group, &length)| of_rows.extend(std::iter::repeat_n(group, length as usize)));
                }
                let values = evaluate_many(std::slice::from_ref(arguments), &batch)?;
                accumulator.update_batch(&values[0], &of_rows, None, groups.len())?;
            }
        }
        if groups.is_empty() {
            return Ok(None);
        }
        let mut columns = groups.emit(EmitTo::All)?;
        for accumulator in &mut accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(schema, columns)?))
    }
}

/// `None` if the runs are too short to be worth it. Equal views are equal texts, and a run that is split does no harm.
fn run_starts(keys: &ArrayRef) -> Option<UInt32Array> {
    let (views, mut starts) = (keys.as_string_view().views(), Vec::new());
    let mut last = (!views.first().filter(|_| keys.null_count() == 0)?).to_owned();
    for (row, &view) in (0..).zip(views) {
        if std::mem::replace(&mut last, view) != view {
            starts.push(row);
            if starts.len() > 64 + row as usize / 2 {
                return None;
            }
        }
    }
    Some(starts.into())
}

impl DisplayAs for ByRuns {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.aggregate.fmt_as(style, f)
    }
}

impl ExecutionPlan for ByRuns {
    fn name(&self) -> &str {
        "AggregateByRunsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children[0].clone(), ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let next = async |(own, mut input): (Self, _)| {
            let states = own.next(&mut input).await?;
            Ok(states.map(|states| (states, (own, input))))
        };
        let input = self.input.execute(partition, context)?;
        // It is read again after its end.
        let input = Box::pin(RecordBatchStreamAdapter::new(input.schema(), futures::StreamExt::fuse(input))) as _;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::try_unfold((self.clone(), input), next),
        )))
    }
}
