//! Where Parquet files live: the data folder, and an object store behind it if one is set.
//!
//! Every file is first written locally, so that an outage of the object store holds nothing up.

use std::future::Future;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::client::SpawnedReqwestConnector;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use crate::disk::{self, Disk};
use crate::error::At;
use crate::parquet_file::Staged;
use crate::{Error, Position, Result};

pub(crate) const FOLDER: &str = "archive";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Local,
    Remote,
}

/// A Parquet file with rows of one table and one UTC day.
#[derive(Clone, Debug)]
pub struct DataFile {
    /// `<table>/date=YYYY-MM-DD/<name>.parquet`, below the archive's root.
    pub path: String,
    pub place: Place,
    pub table: String,
    pub rows: u64,
    pub bytes: u64,
    /// The bytes that its rows take in memory.
    pub decoded: u64,
    pub times: Range<i64>,
    /// The file holds all of the day's rows from these commits.
    pub positions: RangeInclusive<Position>,
    /// Whether compaction has laid it out by time and key.
    pub sorted: bool,
    /// When its newest rows were first written to Parquet.
    pub written: i64,
}

pub(crate) struct Archive {
    pub disk: Arc<dyn Disk>,
    pub folder: PathBuf,
    pub staging: PathBuf,
    local: Arc<dyn ObjectStore>,
    remote: Option<(Url, Arc<dyn ObjectStore>)>,
    /// Drives the object store's requests for the store's plain threads.
    runtime: Option<tokio::runtime::Runtime>,
}

impl Archive {
    pub(crate) fn open(disk: Arc<dyn Disk>, data: &Path, remote: Option<&Url>) -> Result<Self> {
        let (folder, staging) = (data.join(FOLDER), data.join("staging"));
        disk.create_folder(&folder)?;
        disk.create_folder(&staging)?;
        disk::list(&staging)?.iter().try_for_each(|unfinished| disk.remove(unfinished))?;
        let local = local_archive(data)?;
        let mut archive = Self { disk, folder, staging, local, remote: None, runtime: None };
        if let Some(url) = remote {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let runtime = builder.worker_threads(1).thread_name("archive").enable_all().build().at(data)?;
            let store = remote_archive(url, archive.runtime.insert(runtime).handle())?;
            archive.remote = Some((url.clone(), store));
        }
        Ok(archive)
    }

    pub(crate) fn has_remote(&self) -> bool {
        self.remote.is_some()
    }

    pub(crate) fn store(&self, place: Place) -> Result<&Arc<dyn ObjectStore>> {
        match (place, &self.remote) {
            (Place::Local, _) => Ok(&self.local),
            (Place::Remote, Some((_, store))) => Ok(store),
            (Place::Remote, None) => {
                Err(Error::Mismatch("part of the archive is on S3, but `storage.archive` is not set".into()))
            }
        }
    }

    /// The Parquet files that are in fact there, with their sizes.
    pub(crate) fn list(&self) -> impl Stream<Item = Result<(String, Place, u64)>> {
        let remote = self.remote.iter().map(|(_, store)| (Place::Remote, store));
        let lists = remote.chain([(Place::Local, &self.local)]).map(|(place, store)| {
            store.list(None).map_ok(move |file| (String::from(file.location), place, file.size)).err_into()
        });
        futures::stream::iter(lists).flatten().try_filter(|(path, ..)| std::future::ready(path.ends_with(".parquet")))
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(self.wait(std::pin::pin!(self.list()).try_next())?.is_none())
    }

    /// Where a program other than Weir finds a file.
    pub(crate) fn location(&self, file: &DataFile) -> String {
        match (file.place, &self.remote) {
            (Place::Remote, Some((url, _))) => format!("{}/{}", url.as_str().trim_end_matches('/'), file.path),
            _ => self.folder.join(&file.path).display().to_string(),
        }
    }

    /// Waits for work on an object store, from a thread that runs no async tasks.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let _context = self.runtime.as_ref().map(tokio::runtime::Runtime::enter);
        futures::executor::block_on(work)
    }

    /// Moves synced files from staging into the archive, durably.
    pub(crate) fn admit(&self, staged: &[Staged]) -> Result<()> {
        let paths: Vec<_> = staged.iter().map(|staged| self.folder.join(&staged.file.path)).collect();
        for (staged, path) in staged.iter().zip(&paths) {
            path.parent().map_or(Ok(()), |day| self.disk.create_folder(day))?;
            self.disk.rename(&staged.path.0, path)?;
        }
        self.disk.sync_names(paths.iter().map(PathBuf::as_path), &self.folder)
    }

    pub(crate) fn fetch(&self, file: &DataFile) -> Result<bytes::Bytes> {
        let store = self.store(file.place)?;
        Ok(self.wait(async { store.get(&file.path.as_str().into()).await?.bytes().await })?)
    }

    pub(crate) fn upload(&self, file: &DataFile, path: &str) -> Result<()> {
        let (store, bytes) = (self.store(Place::Remote)?, self.fetch(file)?);
        Ok(self.wait(store.put(&path.into(), bytes.into())).map(drop)?)
    }

    /// Deletes a file for good. One that is already gone is no error.
    pub(crate) fn delete(&self, path: &str, place: Place) -> Result<()> {
        if place == Place::Remote {
            return match self.wait(self.store(place)?.delete(&path.into())) {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                other => Ok(other?),
            };
        }
        let path = self.folder.join(path);
        self.disk.remove(&path)?;
        path.parent().filter(|day| day.exists()).map_or(Ok(()), |day| self.disk.sync(day))
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The archive in a data folder.
pub fn local_archive(data: &Path) -> Result<Arc<dyn ObjectStore>> {
    Ok(Arc::new(LocalFileSystem::new_with_prefix(data.join(FOLDER))?))
}

/// The archive on S3. Credentials, region and endpoint come from the usual `AWS_` variables.
pub fn remote_archive(url: &Url, runtime: &tokio::runtime::Handle) -> Result<Arc<dyn ObjectStore>> {
    if url.scheme() != "s3" || !url.username().is_empty() {
        return Err(Error::Mismatch("`storage.archive` must look like s3://bucket/prefix".into()));
    }
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let bucket = AmazonS3Builder::from_env()
        .with_bucket_name(url.host_str().unwrap_or_default())
        .with_config(object_store::aws::AmazonS3ConfigKey::Client(object_store::ClientConfigKey::Timeout), "5m")
        .with_retry(retry)
        .with_http_connector(SpawnedReqwestConnector::new(runtime.clone()))
        .build()?;
    let prefix = object_store::path::Path::from_url_path(url.path()).map_err(object_store::Error::from)?;
    Ok(Arc::new(PrefixStore::new(bucket, prefix)))
}
