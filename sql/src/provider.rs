//! A stored table as DataFusion sees it: the union of its Parquet files and its rows in memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::DataFusionError;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use weir_store::time::{ALWAYS, SECOND};

use crate::protocol::{About, Channel, File, Found, Report};
use crate::reader::{Readers, share_out};
use crate::shortcuts::{Need, latest, totals};
use crate::{finite, texts};

pub(crate) type Server = Arc<tokio::sync::Mutex<Channel<tokio::net::UnixStream>>>;

#[derive(Clone)]
pub(crate) struct StoredTable {
    pub about: About,
    pub schema: SchemaRef,
    pub server: Server,
    pub need: Need,
}

impl std::fmt::Debug for StoredTable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.about.name)
    }
}

/// The name under which the session knows the local or the remote archive.
pub(crate) fn location(remote: bool) -> Result<ObjectStoreUrl> {
    ObjectStoreUrl::parse(if remote { "weir://remote" } else { "weir://local" })
}

#[async_trait::async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let times = self.times(filters);
        let (is_brief, (files, batches)) = (times != ALWAYS, self.ask(&columns, times).await?);
        let schema = SchemaRef::from(self.schema.project(&columns)?);
        let mut batches = batches.iter().map(|batch| texts::convert(batch, &schema)).collect::<Result<Vec<_>, _>>()?;
        let (remote, local): (Vec<File>, Vec<File>) = files.into_iter().partition(|file| file.on_disk.is_none());
        let mut plans = Vec::new();
        for (is_remote, all) in [(false, local), (true, remote)].into_iter().filter(|(_, files)| !files.is_empty()) {
            let ((url, readers), mut files) = (self.readers(state, is_remote, !filters.is_empty())?, Vec::new());
            for file in all {
                match if self.need == Need::Totals { totals::stand_in(&file, &readers, &schema).await? } else { None } {
                    Some(rows) => batches.push(rows),
                    None => files.push(file),
                }
            }
            if !files.is_empty() {
                plans.push(self.parquet(state, (url, readers), &files, &columns, is_brief).await?);
            }
        }
        if plans.is_empty() || !batches.is_empty() {
            plans.push(MemorySourceConfig::try_new_exec(&[batches], schema, None)?);
        }
        UnionExec::try_new(plans)
    }
}

impl StoredTable {
    /// A range outside of which no row meets all `filters`.
    pub(crate) fn times(&self, filters: &[Expr]) -> Range<i64> {
        let bounds = filters.iter().filter_map(|filter| self.time_bounds(filter));
        bounds.fold(ALWAYS, |all, one| all.start.max(one.start)..all.end.min(one.end))
    }

    /// The files, and some columns of the rows in memory, that may lie within `times`.
    pub(crate) async fn ask(&self, columns: &[usize], times: Range<i64>) -> Result<(Vec<File>, Vec<RecordBatch>)> {
        let ask = async {
            let mut server = self.server.lock().await;
            server.send(&Report::Scan { table: self.about.name.clone(), columns: columns.into(), times }).await?;
            Ok::<_, crate::Error>((server.receive::<Found>().await?.files, server.receive_rows().await?.1))
        };
        ask.await.map_err(|error| DataFusionError::External(error.into()))
    }

    pub(crate) fn readers(
        &self,
        state: &dyn Session,
        is_remote: bool,
        with_index: bool,
    ) -> Result<(ObjectStoreUrl, Readers)> {
        let (url, runtime) = (location(is_remote)?, state.runtime_env());
        let footers = runtime.cache_manager.get_file_metadata_cache();
        let cached = CachedParquetFileReaderFactory::new(runtime.object_store(&url)?, footers);
        Ok((url, Readers { cached, with_index }))
    }

    /// `is_brief` says that the query bounds the time, and so may want just one row group of a file.
    pub(crate) async fn parquet(
        &self,
        state: &dyn Session,
        (url, readers): (ObjectStoreUrl, Readers),
        files: &[File],
        columns: &[usize],
        is_brief: bool,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut rows, cores) =
            (Precision::Exact(files.iter().map(|file| file.rows as usize).sum()), state.config().target_partitions());
        let files: Vec<_> = files.iter().map(Into::into).collect();
        let shared = is_brief && files.len() <= 2;
        let groups = match (&self.need, &self.about.time) {
            (Need::LatestBy(key), Some(time)) => {
                rows = rows.to_inexact();
                FileGroup::new(latest::narrow(files, &readers, key, time).await?).split_files(cores)
            }
            _ if shared => share_out(files, &readers, cores).await?,
            _ => FileGroup::new(files).split_files(cores),
        };
        // A scan whose partitions are declared is not split again.
        let count = groups.len();
        let source = ParquetSource::new(self.schema.clone())
            .with_table_parquet_options(state.default_table_options().parquet)
            .with_parquet_file_reader_factory(Arc::new(readers));
        let scan = FileScanConfigBuilder::new(url, Arc::new(source))
            .with_file_groups(groups)
            .with_expr_adapter(Some(Arc::new(finite::AdapterFactory)))
            .with_statistics(Statistics::new_unknown(&self.schema).with_num_rows(rows))
            .with_output_partitioning(shared.then(|| Partitioning::UnknownPartitioning(count)))
            .with_projection_indices(Some(columns.to_vec()))?;
        Ok(DataSourceExec::from_data_source(scan.build()))
    }

    /// A range outside of which `filter` holds for no row, if it compares the time with a constant.
    fn time_bounds(&self, filter: &Expr) -> Option<Range<i64>> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
        let (op, time) = match (self.is_time(left), self.is_time(right)) {
            (true, _) => (*op, instant(right)?),
            (_, true) => (op.swap()?, instant(left)?),
            _ => return None,
        };
        // The margin covers a cast of the column to a coarser unit.
        let (from, to) = (time.saturating_sub(SECOND), time.saturating_add(SECOND));
        match op {
            Operator::Eq => Some(from..to),
            Operator::Gt | Operator::GtEq => Some(from..ALWAYS.end),
            Operator::Lt | Operator::LtEq => Some(ALWAYS.start..to),
            _ => None,
        }
    }

    fn is_time(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(column) => Some(&column.name) == self.about.time.as_ref(),
            Expr::Cast(cast) => {
                matches!(cast.field.data_type(), DataType::Timestamp(_, Some(_))) && self.is_time(&cast.expr)
            }
            _ => false,
        }
    }
}

fn instant(expr: &Expr) -> Option<i64> {
    match expr.as_literal()? {
        ScalarValue::TimestampSecond(time, _) => (*time)?.checked_mul(SECOND),
        ScalarValue::TimestampMillisecond(time, _) => (*time)?.checked_mul(1000),
        ScalarValue::TimestampMicrosecond(time, _) => *time,
        ScalarValue::TimestampNanosecond(time, _) => Some((*time)? / 1000),
        _ => None,
    }
}
