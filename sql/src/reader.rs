//! Reads the archive's files for DataFusion.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    CachedParquetFileReaderFactory, ParquetAccessPlan, RowGroupAccess,
};
use datafusion::datasource::physical_plan::{FileGroup, ParquetFileReaderFactory};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

/// Marks a file that lies on this machine. Its pages are read on the query's own thread, since handing a small
/// read to another takes longer than the read.
struct OnDisk(PathBuf);

impl From<&crate::protocol::File> for PartitionedFile {
    fn from(file: &crate::protocol::File) -> Self {
        file.on_disk.iter().cloned().map(OnDisk).fold(Self::new(&file.path, file.bytes), Self::with_extension)
    }
}

/// Gives each core its share of every large row group. DataFusion would leave a row group to one.
pub(crate) async fn share_out(
    files: Vec<PartitionedFile>,
    readers: &Readers,
    cores: usize,
) -> datafusion::common::Result<Vec<FileGroup>> {
    const LEAST_SHARE: usize = 1 << 16;
    let mut shares = vec![Vec::new(); cores];
    for file in files {
        let footer = readers.create_reader(0, file.clone(), None, &Default::default())?.get_metadata(None).await?;
        for (core, share) in shares.iter_mut().enumerate() {
            let access = |group: &RowGroupMetaData| {
                let rows = group.num_rows() as usize;
                let each = rows.div_ceil(cores).max(LEAST_SHARE);
                match (core * each).min(rows)..((core + 1) * each).min(rows) {
                    own if own.is_empty() => RowGroupAccess::Skip,
                    own => RowGroupAccess::Selection(RowSelection::from_consecutive_ranges([own].into_iter(), rows)),
                }
            };
            let plan = ParquetAccessPlan::new(footer.row_groups().iter().map(access).collect());
            let has_rows = plan.row_group_index_iter().next().is_some();
            share.extend(has_rows.then(|| file.clone().with_extension(plan)));
        }
    }
    Ok(shares.into_iter().filter(|share| !share.is_empty()).map(FileGroup::new).collect())
}

/// Files never change, so their footers stay good from query to query.
#[derive(Debug)]
pub(crate) struct Readers {
    pub cached: CachedParquetFileReaderFactory,
    /// Whether the index of pages is read and kept with a footer. DataFusion would read it for each query anew.
    pub with_index: bool,
}

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::common::Result<Box<dyn AsyncFileReader + Send>> {
        let path = file.extensions.get::<OnDisk>().map(|on_disk| on_disk.0.clone());
        let footer = self.cached.create_reader(partition, file, hint, metrics)?;
        Ok(match path {
            Some(path) => Box::new(Local { footer, path, with_index: self.with_index }),
            None => footer,
        })
    }
}

struct Local {
    footer: Box<dyn AsyncFileReader + Send>,
    path: PathBuf,
    with_index: bool,
}

impl Local {
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let read = |file: &File, range: &Range<u64>| -> std::io::Result<Bytes> {
            let length = range.end.saturating_sub(range.start) as usize;
            let mut bytes = Vec::with_capacity(length);
            while bytes.len() < length {
                let offset = range.start + bytes.len() as u64;
                if rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset)? == 0 {
                    return Err(std::io::ErrorKind::UnexpectedEof.into());
                }
            }
            bytes.truncate(length);
            Ok(bytes.into())
        };
        let all = File::open(&self.path).and_then(|file| ranges.iter().map(|range| read(&file, range)).collect());
        all.map_err(|error| {
            ParquetError::General(format!("{}: {error}", self.path.file_name().unwrap_or_default().display()))
        })
    }
}

impl AsyncFileReader for Local {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        ready(self.read(&[range]).map(|mut only| only.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        ready(self.read(&ranges)).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        self.footer.get_metadata(options.filter(|_| !self.with_index))
    }
}
