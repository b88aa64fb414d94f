//! A table as it travels to a cluster: a list of files in the shared archive, and the rows that are not there yet.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use weir_store::envelope;

use crate::provider::location;

/// The most tasks that one table's files are shared among.
const MAX_TASKS: usize = 256;

#[derive(Debug)]
pub struct Shipment {
    pub schema: SchemaRef,
    /// Each with its path, bytes and rows.
    pub files: Vec<(String, u64, u64)>,
    /// They have only the columns that the query reads.
    pub rows: Vec<RecordBatch>,
}

fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl Shipment {
    pub fn write(&self, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(envelope::write(&self.files, &self.rows)?);
        Ok(())
    }

    pub fn read(bytes: &[u8], schema: SchemaRef) -> Result<Self> {
        let (files, mut contents) = envelope::read(bytes.into())?;
        let rows = std::iter::from_fn(|| (!contents.is_empty()).then(|| contents.take()));
        Ok(Self { schema, files, rows: rows.collect::<Result<_, _>>()? })
    }
}

#[async_trait::async_trait]
impl TableProvider for Shipment {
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
        _: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut plans = Vec::<Arc<dyn ExecutionPlan>>::new();
        if !self.files.is_empty() {
            let files =
                FileGroup::new(self.files.iter().map(|(path, bytes, _)| PartitionedFile::new(path, *bytes)).collect());
            let rows = Precision::Inexact(self.files.iter().map(|(.., rows)| *rows as usize).sum());
            let scan = FileScanConfigBuilder::new(location(true)?, Arc::new(ParquetSource::new(self.schema.clone())))
                .with_file_groups(files.split_files(MAX_TASKS))
                .with_statistics(Statistics::new_unknown(&self.schema).with_num_rows(rows))
                .with_projection_indices(columns.cloned())?;
            plans.push(DataSourceExec::from_data_source(scan.build()));
        }
        if plans.is_empty() || !self.rows.is_empty() {
            let rows = self.rows.iter().map(|rows| weir_store::conform(rows, &self.schema)).collect::<Result<_, _>>();
            plans.push(MemorySourceConfig::try_new_exec(
                &[rows.map_err(external)?],
                self.schema.clone(),
                columns.cloned(),
            )?);
        }
        UnionExec::try_new(plans)
    }
}
