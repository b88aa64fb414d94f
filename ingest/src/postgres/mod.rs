//! A PostgreSQL database, as a source or a sink.

mod query;
mod table;

use std::time::Duration;

use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::ClientConfig;

use crate::failure::patiently;
use crate::remote::{Remote, trusting_none};
use crate::{Error, Failure, Result};
pub(crate) use query::Query;
pub(crate) use table::Table;

const KEEPALIVE: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct Database {
    config: Box<Config>,
    tls: ClientConfig,
    host: String,
}

impl Database {
    /// Off loopback it uses TLS, and checks the certificate, unless the address says otherwise.
    fn new(remote: Remote) -> Result<Self> {
        let (address, refuse) = (&remote.address, |reason: &str| Error::Config(reason.into()));
        let is_secure = match address.url.query() {
            None => remote.ca.is_some() || !address.is_loopback(),
            Some("sslmode=require" | "sslmode=verify-ca" | "sslmode=verify-full") => true,
            Some("sslmode=disable") => false,
            Some(_) => {
                return Err(refuse(
                    "its address may end in ?sslmode=verify-full or ?sslmode=disable, and nothing else",
                ));
            }
        };
        let (user, password) = remote.login.as_ref().ok_or_else(|| refuse("it needs a `username`"))?;
        let mut config = Box::new(Config::new());
        config.host(address.bare_host()).port(address.port).user(user).password(password).dbname(address.path()?);
        config.ssl_mode(if is_secure { SslMode::Require } else { SslMode::Disable });
        config.application_name("weir").keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE / 4);
        let tls = if is_secure { remote.tls()? } else { trusting_none()? };
        Ok(Self { config, tls, host: address.socket() })
    }

    async fn connect(&self) -> Result<Client, Failure> {
        let (client, connection) = patiently(self.config.connect(MakeRustlsConnect::new(self.tls.clone()))).await?;
        // It ends with the client, which also hears of its errors.
        tokio::spawn(connection);
        Ok(client)
    }
}
