//! Accepts connections, for every listener: closed by default, optionally TLS, bounded in number.

use std::future::Future;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::{Error, Result};

const DEFAULT_CONNECTIONS: usize = 16_384;
pub const HANDSHAKE: Duration = Duration::from_secs(10);

pub type Connection = Either<TcpStream, Box<tokio_rustls::server::TlsStream<TcpStream>>>;

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
pub(crate) fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// PEM files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file with the chain of certificates. Required.
    cert: PathBuf,
    /// A PEM file with the private key. Required.
    key: PathBuf,
}

/// Where to listen, and for whom.
#[derive(Clone)]
pub struct Endpoint {
    /// As it was given.
    pub host: String,
    pub address: SocketAddr,
    allow: Option<Vec<IpNet>>,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
}

impl Endpoint {
    /// `address` is `host:port`. Off loopback it needs `credentials` to be required, or `allow`.
    pub fn new(address: &str, credentials: bool, allow: Option<Vec<IpNet>>, remedy: &str) -> Result<Self> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).into();
        let resolved = address.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let address = resolved
            .ok_or_else(|| Error::Config(format!("{address:?} is not a host and port such as 127.0.0.1:8080")))?;
        if !address.ip().is_loopback() && !credentials && allow.is_none() {
            return Err(Error::Config(format!(
                "{address} is not a loopback address, and would be open to anyone; {remedy}"
            )));
        }
        Ok(Self { host, address, allow, tls: None, max_connections: DEFAULT_CONNECTIONS })
    }

    pub fn with_limit(self, max_connections: Option<usize>) -> Self {
        Self { max_connections: max_connections.unwrap_or(DEFAULT_CONNECTIONS).min(Semaphore::MAX_PERMITS), ..self }
    }

    pub fn with_tls(self, tls: Option<&TlsConfig>, base: &Path) -> Result<Self> {
        let Some(tls) = tls else { return Ok(self) };
        let (cert, key) = (base.join(&tls.cert), base.join(&tls.key));
        let chain = CertificateDer::pem_file_iter(&cert).and_then(Iterator::collect);
        let chain = chain.map_err(|error| Error::Config(format!("{}: {error}", cert.display())))?;
        // The parser's own message may quote the file.
        let secret = PrivateKeyDer::from_pem_file(&key);
        let secret = secret.map_err(|_| Error::Config(format!("{}: cannot read a PEM private key", key.display())))?;
        let config = rustls::ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        let config = config.map_err(|error| Error::Config(format!("{}: {error}", cert.display())))?;
        Ok(Self { tls: Some(Arc::new(config).into()), ..self })
    }

    /// Offers `protocol` in the TLS handshake.
    pub fn speaking(self, protocol: &str) -> Self {
        let offering = |tls: &TlsAcceptor| {
            let mut config = rustls::ServerConfig::clone(tls.config());
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config).into()
        };
        Self { tls: self.tls.as_ref().map(offering), ..self }
    }

    /// For a protocol that starts TLS itself.
    pub fn take_tls(&mut self) -> Option<TlsAcceptor> {
        self.tls.take()
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) fn allows(&self, peer: SocketAddr) -> bool {
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(|network| network.contains(&peer.ip().to_canonical())))
    }

    pub fn cannot_bind(&self, error: std::io::Error) -> Error {
        Error::Config(format!("cannot listen on {}: {error}", self.address))
    }

    pub fn bind(&self) -> Result<Listener> {
        let bind = || {
            let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_keepalive(true)?;
            socket.set_nodelay(true)?;
            socket.bind(self.address)?;
            let socket = socket.listen(4096)?;
            Ok(Listener { endpoint: Self { address: socket.local_addr()?, ..self.clone() }, socket })
        };
        bind().map_err(|error| self.cannot_bind(error))
    }
}

pub struct Listener {
    pub endpoint: Endpoint,
    socket: TcpListener,
}

impl Listener {
    /// Serves each connection as a task until `stop`. One past the limit is sent the bytes that
    /// `refusal` makes of the reason, and closed.
    pub fn serve<F: Future<Output = ()> + Send>(
        self,
        tasks: &TaskTracker,
        stop: CancellationToken,
        refusal: fn(&str) -> Vec<u8>,
        serve: impl Fn(Connection) -> F + Send + Sync + 'static,
    ) {
        let Self { endpoint, socket } = self;
        let (serve, spawner, seats) =
            (Arc::new(serve), tasks.clone(), Arc::new(Semaphore::new(endpoint.max_connections)));
        let refusal: Arc<[u8]> =
            refusal(&format!("the limit of {} connections (max_connections) is reached", endpoint.max_connections))
                .into();
        tasks.spawn(async move {
            loop {
                let accepted = tokio::select! {
                    // Connections that are already waiting may carry data, so they go before the stop.
                    biased;
                    accepted = socket.accept() => accepted,
                    () = stop.cancelled() => return,
                };
                let (socket, peer) = match accepted {
                    Ok(accepted) => accepted,
                    Err(_) if stop.is_cancelled() => return,
                    Err(error) => {
                        tracing::warn!("cannot accept a connection on {}: {error}", endpoint.address);
                        tokio::time::sleep(Duration::from_secs(1)).await;
                        continue;
                    }
                };
                if !endpoint.allows(peer) {
                    continue;
                }
                let (seat, tls) = (seats.clone().try_acquire_owned(), endpoint.tls.clone());
                let (serve, refusal, stop) = (serve.clone(), refusal.clone(), stop.clone());
                spawner.spawn(async move {
                    let mut connection = match tls {
                        None => Either::Left(socket),
                        Some(_) if seat.is_err() => return,
                        Some(tls) => {
                            match stop.run_until_cancelled(tokio::time::timeout(HANDSHAKE, tls.accept(socket))).await {
                                Some(Ok(Ok(secured))) => Either::Right(Box::new(secured)),
                                _ => return,
                            }
                        }
                    };
                    match seat {
                        Ok(_seat) => serve(connection).await,
                        Err(_) => say_last(&mut connection, &refusal).await,
                    }
                });
            }
        });
    }
}

/// Writes a last message and closes. Closing with input unread would reset the connection, and
/// the peer might never see the message.
pub(crate) async fn say_last(connection: &mut Connection, message: &[u8]) {
    let farewell = async {
        connection.write_all(message).await?;
        connection.shutdown().await?;
        tokio::io::copy(connection, &mut tokio::io::sink()).await
    };
    // A peer that has gone needs no answer.
    let _ = tokio::time::timeout(Duration::from_millis(500), farewell).await;
}
