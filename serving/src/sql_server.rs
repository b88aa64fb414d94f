//! The `[postgres]` and `[flight]` sections.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_ingest::Result;
use weir_ingest::access::Tokens;
use weir_ingest::listen::{Endpoint, TlsConfig};

use crate::{Services, flight, postgres};

/// Each connection may hold a few MiB of statements.
const DEFAULT_CONNECTIONS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SqlConfig {
    /// `host:port`. Required.
    listen: String,
    /// As for a source. Default: none.
    tls: Option<TlsConfig>,
    /// As for a source. Default: 256.
    max_connections: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Protocol {
    Postgres,
    Flight,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        ["postgres", "flight"][self as usize]
    }
}

/// A listener that is ready to start.
pub struct SqlServer {
    pub protocol: Protocol,
    endpoint: Endpoint,
    tokens: Tokens,
}

impl SqlServer {
    /// Paths are relative to `base`.
    pub fn new(protocol: Protocol, config: &SqlConfig, base: &Path, tokens: Tokens) -> Result<Self> {
        let endpoint = Endpoint::new(&config.listen, !tokens.is_empty(), None, "add a [tokens.NAME] section")?;
        let endpoint = endpoint.with_limit(config.max_connections.or(Some(DEFAULT_CONNECTIONS)));
        Ok(Self { protocol, endpoint: endpoint.with_tls(config.tls.as_ref(), base)?, tokens })
    }

    /// Serves in `tasks` until `stop`, and returns the address.
    pub fn start(self, services: Arc<Services>, tasks: &TaskTracker, stop: CancellationToken) -> Result<SocketAddr> {
        let Self { protocol, endpoint, tokens } = self;
        let mut endpoint = endpoint.speaking(["postgresql", "h2"][protocol as usize]);
        let tls = matches!(protocol, Protocol::Postgres).then(|| endpoint.take_tls()).flatten();
        let (listener, ended) = (endpoint.bind()?, stop.clone());
        let address = listener.endpoint.address;
        match protocol {
            Protocol::Postgres => {
                let server = Arc::new(postgres::Server::new(services, tokens, tls));
                let serve = move |connection| ended.clone().run_until_cancelled_owned(server.clone().serve(connection));
                listener.serve(tasks, stop, postgres::refusal, move |connection| {
                    futures::FutureExt::map(serve(connection), drop)
                });
            }
            Protocol::Flight => {
                let server = Arc::new(flight::Server { services, tokens });
                let serve = move |connection| ended.clone().run_until_cancelled_owned(server.clone().serve(connection));
                listener.serve(
                    tasks,
                    stop,
                    |_| Vec::new(),
                    move |connection| futures::FutureExt::map(serve(connection), drop),
                );
            }
        }
        Ok(address)
    }
}
