//! How commands reach the data: through the server if one runs, and otherwise through a private
//! one in this process. So each command has one implementation.

use std::io::{BufReader, Read};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio_util::io::{StreamReader, SyncIoBridge};
use weir_sql::Output;

use crate::config::ConfigFile;
use crate::instance::{Contact, Instance, runtime};
use crate::{Result, progress};

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    runtime: std::sync::Arc<tokio::runtime::Runtime>,
    contact: Contact,
}

pub(crate) fn with_client<T>(config: &ConfigFile, command: impl FnOnce(&Client) -> Result<T>) -> Result<T> {
    for attempt in 0.. {
        if !weir_store::is_locked(&config.data) {
            match Instance::open(config, config.model()?, runtime()?) {
                Ok(instance) => return alone(instance, command),
                Err(error) if matches!(error.downcast_ref(), Some(weir_store::Error::Locked(_))) => {}
                Err(error) => return Err(error),
            }
        } else if let Some(contact) =
            Contact::read(&config.data).filter(|it| std::net::TcpStream::connect(it.address).is_ok())
        {
            return command(&Client::new(contact)?);
        }
        if attempt == 40 {
            eprintln!("waiting for another Weir process to finish with {}", config.data.display());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Err("the data folder stays in use".into())
}

fn alone<T>(instance: Instance, command: impl FnOnce(&Client) -> Result<T>) -> Result<T> {
    let outcome = Client::new(instance.contact.clone()).and_then(|client| {
        // With no server to do it, what is pending is computed first.
        if let Err(error) = client.settle() {
            tracing::warn!("some intervals await correction: {error}");
        }
        command(&client)
    });
    // What the command stored is in the log by now, whatever becomes of the flush.
    if let Err(error) = instance.close() {
        tracing::warn!("not everything was written to Parquet, which the next start makes up for: {error}");
    }
    outcome
}

impl Client {
    pub(crate) fn new(contact: Contact) -> Result<Self> {
        let http =
            reqwest::Client::builder().no_proxy().tls_backend_preconfigured(weir_ingest::trusting_none()?).build()?;
        Ok(Self {
            http,
            contact,
            runtime: tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?.into(),
        })
    }

    pub(crate) fn get(&self, path: &[&str]) -> Result<RequestBuilder> {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &[&str]) -> Result<RequestBuilder> {
        self.request(Method::POST, path)
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let mut url = url::Url::parse(&format!("http://{}", self.contact.address))?;
        url.path_segments_mut().map_err(|()| "the server's address is not a URL")?.extend(path);
        Ok(self.http.request(method, url).bearer_auth(&self.contact.secret))
    }

    /// The response's body, or the server's own words for why there is none.
    fn send(&self, request: RequestBuilder) -> Result<impl Read + use<>> {
        let response = self.runtime.block_on(async { request.send().await }).map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let what = if causes.clone().any(|cause| cause.is::<Unreadable>()) {
                "it is cut short or damaged"
            } else {
                "the request did not get through"
            };
            format!("{what}: {}", causes.last().unwrap_or(&error))
        })?;
        let (status, pieces) = (response.status(), response.bytes_stream().map_err(std::io::Error::other));
        let body =
            BufReader::new(SyncIoBridge::new_with_handle(StreamReader::new(pieces), self.runtime.handle().clone()));
        if status.is_success() {
            return Ok(body);
        }
        let body: serde_json::Value = serde_json::from_reader(body).unwrap_or_default();
        Err(body["error"].as_str().map_or_else(|| format!("the server answered {status}"), str::to_owned).into())
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        Ok(serde_json::from_reader(self.send(request)?)?)
    }

    /// As [`Self::ask`], showing meanwhile `what` goes on.
    pub(crate) fn wait<T: DeserializeOwned>(&self, what: &str, request: RequestBuilder) -> Result<T> {
        let _shown = progress::start(what);
        self.ask(request)
    }

    pub(crate) fn rendered(&self, sql: &str, output: Output) -> Result<impl Read + use<>> {
        self.send(self.post(&["v1", "sql"])?.header("accept", output.media_type()).body(sql.to_owned()))
    }

    pub(crate) fn query(&self, sql: &str) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
        self.rows(self.post(&["v1", "sql"])?.body(sql.to_owned()))
    }

    pub(crate) fn rows(
        &self,
        request: RequestBuilder,
    ) -> Result<(SchemaRef, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
        let body = self.send(request.header("accept", Output::Arrow.media_type()))?;
        let batches = arrow::ipc::reader::StreamReader::try_new(body, None)?;
        let broke_off = |_| "the result broke off: the query failed or passed a limit partway".into();
        Ok((batches.schema(), batches.map(move |batch| batch.map_err(broke_off))))
    }

    /// Calls a control route that takes nothing.
    pub(crate) fn control<T: DeserializeOwned>(&self, action: &str) -> Result<T> {
        self.ask(self.post(&["control", action])?)
    }

    /// Computes every interval that is marked now.
    pub(crate) fn settle(&self) -> Result<()> {
        let (working, done) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut bar = None;
                while done.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                    let bar = bar.get_or_insert_with(|| progress::start("computing the views"));
                    let Some(Ok(left)) = (!bar.is_hidden()).then(|| self.control::<u64>("pending")) else { return };
                    progress::set_length(bar, bar.length().unwrap_or(1).max(left));
                    bar.set_position(bar.length().unwrap_or(left) - left);
                }
            });
            let _working = working;
            self.control::<bool>("settle").map(drop)
        })
    }
}

/// The input of a request could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreadable(std::io::Error);

/// A request's body, read on a thread of its own in large pieces.
pub(crate) fn body(mut input: impl Read + Send + 'static) -> reqwest::Body {
    const PIECE: usize = 1 << 20;
    let (sender, mut pieces) = tokio::sync::mpsc::channel(2);
    std::thread::spawn(move || {
        loop {
            let mut piece = Vec::with_capacity(PIECE);
            let read = input.by_ref().take(PIECE as u64).read_to_end(&mut piece);
            let last = !matches!(read, Ok(PIECE));
            if sender.blocking_send(read.map(|_| piece).map_err(Unreadable)).is_err() || last {
                return;
            }
        }
    });
    reqwest::Body::wrap_stream(futures::stream::poll_fn(move |context| pieces.poll_recv(context)))
}
