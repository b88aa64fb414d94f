//! How Weir connects to another server, as a source or as a sink.

use std::path::{Path, PathBuf};

use rumqttc::TlsConfiguration;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::access::Secret;
use crate::mqtt::client::{Broker, Version};
use crate::{Error, Result};

pub(crate) fn is_secure(scheme: &str) -> bool {
    ["mqtts", "wss", "https", "ftps", "kafkas"].contains(&scheme)
}

pub(crate) fn scheme(url: &str) -> &str {
    url.split_once("://").map_or("", |(scheme, _)| scheme)
}

/// Those of the addresses that a source or sink connects to.
pub(crate) struct Schemes<'a>(Vec<&'a str>);

impl<'a> Schemes<'a> {
    pub(crate) const WEB: &'static [&'static str] = &["http", "https"];
    pub(crate) const MQTT: &'static [&'static str] = &["mqtt", "mqtts", "ws", "wss"];
    pub(crate) const FTP: &'static [&'static str] = &["ftp", "ftps"];
    pub(crate) const KAFKA: &'static [&'static str] = &["kafka", "kafkas"];
    pub(crate) const POSTGRES: &'static [&'static str] = &["postgres", "postgresql"];

    pub(crate) fn of(urls: &'a [impl AsRef<str>]) -> Self {
        Self(urls.iter().map(|url| scheme(url.as_ref())).collect())
    }

    pub(crate) fn is_any(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn has(&self, family: &[&str]) -> bool {
        self.0.iter().any(|scheme| family.contains(scheme))
    }

    pub(crate) fn are_all(&self, family: &[&str]) -> bool {
        self.is_any() && self.0.iter().all(|scheme| family.contains(scheme))
    }

    pub(crate) fn take_login(&self) -> bool {
        self.is_any() && !self.are_all(&["file", "tcp"])
    }

    pub(crate) fn take_tls(&self) -> bool {
        self.0.iter().any(|scheme| is_secure(scheme)) || self.has(Self::POSTGRES)
    }

    pub(crate) fn unknown(scheme: &str) -> Error {
        let known = [Self::MQTT, Self::WEB, Self::FTP, Self::KAFKA, &["postgres", "tcp"]].concat().join("://, ");
        Error::Config(format!("it can connect to {known}:// or file://, not {scheme}://"))
    }
}

#[derive(Clone)]
pub(crate) struct Address {
    pub url: Url,
    pub host: String,
    pub port: u16,
}

impl Address {
    pub(crate) fn socket(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Without the brackets of an IPv6 address.
    pub(crate) fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.bare_host().parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// What follows the host and its slash.
    pub(crate) fn path(&self) -> Result<String> {
        let path = percent_encoding::percent_decode_str(self.url.path().get(1..).unwrap_or_default()).decode_utf8();
        let path = path.ok().filter(|path| !path.contains(char::is_control));
        path.map(String::from).ok_or_else(|| Error::Config("the path in its address is not plain text".into()))
    }

    /// Errors do not repeat the text, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let malformed =
            || Error::Config("its address should look like tcp://127.0.0.1:7000 or mqtt://host:1883".into());
        let url = Url::parse(text).map_err(|_| malformed())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::Config(
                "keep credentials out of the address: use `username` and password = { env = \"NAME\" }".into(),
            ));
        }
        let usual = match url.scheme() {
            "mqtt" => Some(1883),
            "mqtts" => Some(8883),
            "coap" => Some(5683),
            "ftps" => Some(21),
            "kafka" | "kafkas" => Some(9092),
            "postgres" | "postgresql" => Some(5432),
            _ => None,
        };
        let port = url.port_or_known_default().or(usual).ok_or_else(malformed)?;
        Ok(Self { host: url.host_str().ok_or_else(malformed)?.into(), port, url })
    }
}

/// A server, with what it takes to log in and to trust it.
#[derive(Clone)]
pub(crate) struct Remote {
    pub address: Address,
    pub login: Option<(String, String)>,
    pub ca: Option<Vec<u8>>,
}

impl Remote {
    /// `ca` is relative to `base`.
    pub(crate) fn new(
        address: Address,
        (username, password): (&Option<String>, &Option<Secret>),
        ca: &Option<PathBuf>,
        base: &Path,
    ) -> Result<Self> {
        let read = |ca: &PathBuf| {
            std::fs::read(base.join(ca)).map_err(|error| Error::Config(format!("{}: {error}", ca.display())))
        };
        let password = password.as_ref().map(Secret::read).transpose()?.unwrap_or_default();
        Ok(Self {
            address,
            login: username.clone().map(|user| (user, password)),
            ca: ca.as_ref().map(read).transpose()?,
        })
    }

    /// Trusts `ca`, or without one, the system's certificates.
    pub(crate) fn tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        let (trusted, _) = roots.add_parsable_certificates(match &self.ca {
            Some(ca) => CertificateDer::pem_slice_iter(ca).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        if trusted == 0 && self.ca.is_some() {
            return Err(Error::Config("its `ca` holds no PEM certificate".into()));
        }
        trusting(roots)
    }

    pub(crate) fn broker(self, topics: Vec<String>, client_id: String, version: Option<Version>) -> Broker {
        let trust = |ca| TlsConfiguration::Simple { ca, alpn: None, client_auth: None };
        let Address { url, host, port } = self.address;
        Broker {
            host,
            port,
            topics,
            former_topics: Vec::new(),
            has_new_topic: false,
            client_id,
            login: self.login,
            tls: is_secure(url.scheme()).then(|| self.ca.map_or_default(trust)),
            web_socket: url.scheme().starts_with("ws").then(|| url.into()),
            version,
        }
    }
}

/// For a client that speaks no TLS, which is spared reading the system's certificates.
pub fn trusting_none() -> Result<ClientConfig> {
    trusting(RootCertStore::empty())
}

fn trusting(roots: RootCertStore) -> Result<ClientConfig> {
    let config =
        ClientConfig::builder_with_provider(crate::listen::cryptography()).with_safe_default_protocol_versions();
    Ok(config.map_err(|error| Error::Config(error.to_string()))?.with_root_certificates(roots).with_no_client_auth())
}
