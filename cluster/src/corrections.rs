//! Has the executors read a view's input and reduce it to partials, with the view's own code. The server merges those.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryBuilder, ListBuilder, RecordBatch};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use chrono_tz::Tz;
use datafusion::common::{Result, ScalarValue, UnnestOptions};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::prelude::{ident, lit};
use futures::TryStreamExt;
use tokio::runtime::Handle;
use weir_batch::Helpers;
use weir_speed::{Partials, Sums, View};
use weir_sql::{ClusterConfig, Shipment};
use weir_store::{DataFile, TableSpec};

/// For one day of input.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(600);

/// Takes the columns that a view reads. For each batch, the first row lists an Arrow stream of partials, and the rest
/// nothing. Unnesting drops those. A filter would be moved below the function, and leave it one row of each batch.
struct Reduce {
    /// An executor whose view differs has no function of this name.
    name: String,
    signature: Signature,
    view: Arc<View>,
}

/// `None` for a view that has no partials.
pub(crate) fn function(view: &Arc<View>) -> Option<ScalarUDF> {
    let name = format!("weir_partials_{}", view.partials.as_ref()?.definition);
    // Being volatile, it is neither folded into a constant nor computed twice.
    Some(Reduce { name, signature: Signature::variadic_any(Volatility::Volatile), view: view.clone() }.into())
}

fn external(error: weir_store::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl ScalarUDFImpl for Reduce {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(DataType::Binary, true))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = ColumnarValue::values_to_arrays(&arguments.args)?;
        let columns = columns.iter().map(|column| ("", weir_store::nullify_non_finite(column)));
        let (input, mut sums) = (self.view.inputs[0].prepare(&RecordBatch::try_from_iter(columns)?), Sums::default());
        let definition = self.view.partials.as_ref().map_or("", |partials| &partials.definition);
        let partials =
            input.and_then(|input| sums.add_input(&self.view, &input)).and_then(|()| sums.rows("", definition, 1));
        let mut writer = StreamWriter::try_new(Vec::new(), &Partials::schema())?;
        writer.write(&partials.map_err(external)?)?;
        let mut lists = ListBuilder::new(BinaryBuilder::new());
        lists.values().append_value(writer.into_inner()?);
        (0..arguments.number_rows).for_each(|_| lists.append(true));
        Ok(ColumnarValue::Array(Arc::new(lists.finish())))
    }
}

impl std::fmt::Debug for Reduce {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

weir_sql::same_if_named_alike!(Reduce);

pub struct Corrections {
    pub config: ClusterConfig,
    pub zone: Tz,
    pub runtime: Handle,
}

impl Helpers for Corrections {
    fn above(&self) -> u64 {
        self.config.above()
    }

    fn partials(
        &self,
        view: &Arc<View>,
        table: &TableSpec,
        files: &[&DataFile],
        times: Range<i64>,
        each: &dyn Fn(RecordBatch) -> weir_store::Result<()>,
    ) -> weir_store::Result<()> {
        let Some(reduce) = function(view) else { return Ok(()) };
        let files = files.iter().map(|file| (file.path.clone(), file.bytes, file.rows)).collect();
        let columns = Vec::from_iter(view.inputs[0].columns.iter().map(|&at| ident(table.schema.field(at).name())));
        let [start, end] =
            [times.start, times.end].map(|time| lit(ScalarValue::TimestampMicrosecond(Some(time), Some("UTC".into()))));
        let run = async {
            let context = crate::connect(&self.config.scheduler, self.zone)?;
            let rows =
                context.read_table(Arc::new(Shipment { schema: table.schema.clone(), files, rows: Vec::new() }))?;
            let rows = rows.filter(columns[0].clone().gt_eq(start).and(columns[0].clone().lt(end)))?;
            let partials = rows
                .select([reduce.call(columns).alias("partials")])?
                .unnest_columns_with_options(&["partials"], UnnestOptions::new().with_preserve_nulls(false))?;
            let mut batches = partials.execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                for bytes in batch.column(0).as_binary::<i32>().iter().flatten() {
                    StreamReader::try_new(bytes, None)?.try_for_each(|partials| each(partials?).map_err(external))?;
                }
            }
            Result::<()>::Ok(())
        };
        let failed = |why: &dyn std::fmt::Display| {
            weir_store::Error::Unavailable(format!("at the cluster {}: {why}", self.config.scheduler))
        };
        let outcome = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, run).await });
        outcome.map_err(|_| failed(&"no answer in time"))?.map_err(|error| failed(&error))?;
        tracing::info!(
            "view {}: the cluster has read its input from {}",
            view.name,
            weir_store::time::iso(times.start)
        );
        Ok(())
    }
}
