//! A `[sources.NAME]` section, and the transport that it describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use ipnet::IpNet;
use serde::Deserialize;
use weir_store::time::{SECOND, Span};

use super::{Feed, Transport};
use crate::access::{Secret, Text, Tokens};
use crate::files::{Files, Shelf};
use crate::listen::{Endpoint, TlsConfig};
use crate::lookup::LookupConfig;
use crate::mqtt::client::{Broker, Version};
use crate::poll::Poll;
use crate::remote::{Address, Remote, Schemes, is_secure, scheme};
use crate::resource::Purpose;
use crate::{Error, Format, Mapping, Names, Policy, Precision, Reading, Result, ftp, kafka, postgres};

const POLL_EVERY: Span = Span(30 * SECOND);
const QUERY_EVERY: Span = Span(SECOND);
const LOOK_EVERY: Span = Span(SECOND / 4);
const POLL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    /// The stream that it fills. Required.
    pub stream: String,
    /// `"csv"`, `"json"`, `"form"`, `"influx"`, `"gtfs-realtime"` or `"grid"`. See [Formats](formats.md). Left out for
    /// `postgres://`.
    /// Required.
    format: Option<Format>,
    /// The zone of times without one. Default: the top-level one.
    timezone: Option<Tz>,
    /// A strftime pattern, such as `"%d/%m/%Y %H:%M"`. Default: ISO 8601 or epoch.
    time_format: Option<String>,
    /// The [unit of epochs](ingest.md#epochs): `"ns"`, `"us"`, `"ms"`, `"s"`, `"m"`, `"h"`, or `"auto"` to infer it.
    /// Default: `"auto"`.
    precision: Option<Precision>,
    /// See [field mapping](mapping.md). Default: each column by its name.
    #[serde(default)]
    fields: Mapping,
    /// The path of a JSON [array whose elements are the records](mapping.md#arrays). Default: none.
    expand: Option<String>,
    /// A [SQL condition](mapping.md#filters-and-computed-columns) that a record must meet. Default: none.
    filter: Option<String>,
    /// `{ file, on, key, expand }`: a [table to take columns from](mapping.md#look-ups). Default: none.
    lookup: Option<LookupConfig>,
    /// A table of texts [to find and steer it by](flows.md#components). Default: none.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    /// For a source that connects, its [error policy](flows.md#error-policies).
    /// Default: it keeps trying, or fails over.
    pub on_error: Option<Policy>,

    /// `tcp://host:port`, or the same with `mqtt`, `mqtts`, `http`, `https` or `coap`. Port 0 takes a free one.
    /// Default: none.
    listen: Option<String>,
    /// The networks that may connect, such as `["10.0.0.0/8"]`. Default: any.
    allow: Option<Vec<IpNet>>,
    /// `{ cert = "chain.pem", key = "key.pem" }`. Required for `mqtts` and `https`, and not available for CoAP.
    /// Default: none.
    tls: Option<TlsConfig>,
    /// How many may be open at once. Not for CoAP. Default: 16384.
    max_connections: Option<usize>,
    /// TCP only: writes a line after each sync. Default: `false`.
    acks: Option<bool>,

    /// The address of a server, or of files. Default: none.
    connect: Option<String>,
    /// An address, or a list of them, to [turn to](flows.md#fallbacks) when `connect` fails. Default: none.
    pub fallback: Option<Names>,
    /// For the server's login, or for Basic authentication. PostgreSQL needs one. Default: none.
    username: Option<String>,
    /// A secret, which goes with `username`. Default: none.
    password: Option<Secret>,
    /// A PEM file, for `mqtts://`, `wss://`, `https://`, `ftps://`, `postgres://` and `kafkas://`.
    /// Default: the system's roots.
    ca: Option<PathBuf>,
    /// For MQTT, which needs it, a topic filter. For Kafka, a topic. Or a list of them.
    /// Default: for Kafka, the address's path.
    topic: Option<Names>,
    /// Shares the MQTT subscription under this name, which has no `/`, `+` or `#`. Default: none.
    group: Option<String>,
    /// Names the session at the MQTT broker. Default: made once per data folder.
    client_id: Option<String>,
    /// Set it to use just one. Default: `"5"`, then `"3.1.1"`.
    mqtt_version: Option<Version>,
    /// The pause between looks, or for HTTP the time from the start of one poll to the next. At least `"100ms"`.
    /// Default: `"30s"` for HTTP and FTP, `"1s"` for PostgreSQL, `"250ms"` for files.
    every: Option<Span>,
    /// For HTTP, a table of further headers. Each value is a text or a secret. Default: none.
    headers: Option<BTreeMap<String, Text>>,
    /// For HTTP, a table of further parameters, each a text or a secret. For PostgreSQL, which needs it, a query.
    /// Default: none.
    query: Option<Query>,
    /// For PostgreSQL, which needs it, the column of `query` that only grows. Default: none.
    cursor: Option<String>,
    /// For Kafka with a `username`. Or `"scram-sha-256"` or `"plain"`. Default: `"scram-sha-512"`.
    sasl: Option<kafka::Sasl>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "SQL, or the parameters of a URL")]
enum Query {
    Sql(String),
    Parameters(BTreeMap<String, Text>),
}

impl SourceConfig {
    /// Paths are relative to `base`, and `zone` is the default for times without one.
    pub fn reading(&self, base: &Path, zone: Tz) -> Reading {
        Reading {
            time_format: self.time_format.clone(),
            precision: self.precision,
            fields: self.fields.clone(),
            expand: self.expand.clone(),
            filter: self.filter.clone(),
            lookup: self.lookup.as_ref().map(|lookup| lookup.within(base)),
            ..Reading::plain(self.format.unwrap_or(Format::Json), self.timezone.unwrap_or(zone))
        }
    }

    pub fn is_live(&self) -> bool {
        self.listen.is_some() || self.connect.is_some()
    }

    /// `None` for a source that only describes files.
    pub(super) fn transport(&self, base: &Path, tokens: &Tokens) -> Result<Option<Transport>> {
        let fallbacks = self.fallback.iter().flat_map(Names::list);
        let urls: Vec<&str> = self
            .connect
            .iter()
            .flat_map(|url| [url].into_iter().chain(fallbacks.clone()))
            .map(String::as_str)
            .collect();
        if self.listen.is_some() && self.connect.is_some() {
            return Err(Error::Config("it takes `listen` or `connect`, and not both".into()));
        }
        self.check_keys(&Schemes::of(&urls))?;
        match &self.listen {
            Some(url) => self.listener(&Address::parse(url)?, base, tokens).map(Some),
            None if urls.is_empty() => Ok(None),
            None => urls.iter().map(|url| self.feed(url, base)).collect::<Result<_>>().map(Transport::Feeds).map(Some),
        }
    }

    /// A key applies if it does to any of the addresses that it `connects` to.
    fn check_keys(&self, connects: &Schemes) -> Result<()> {
        let (listens, queries) = (self.listen.as_deref().map(scheme), connects.has(Schemes::POSTGRES));
        match self.format {
            None if !connects.are_all(Schemes::POSTGRES) => {
                return Err(Error::Config("it needs a `format`, such as \"csv\" or \"json\"".into()));
            }
            Some(format) if queries && format != Format::Json => {
                return Err(Error::Config("rows from postgres:// are read as JSON; leave `format` out".into()));
            }
            _ => {}
        }
        let acceptor = (listens.is_some_and(|scheme| scheme != "coap"), "a source that listens for connections");
        let client = (connects.is_any(), "a source that connects");
        let subscriber = (connects.has(Schemes::MQTT), "a source that connects to an MQTT broker");
        let poller = (connects.has(Schemes::WEB), "a source that connects to http:// or https://");
        let querier = (queries, "a source that connects to postgres://");
        let polls = poller.0 || queries || connects.has(Schemes::FTP) || connects.has(&["file"]);
        let keys = [
            ("allow", self.allow.is_some(), (listens.is_some(), "a source that listens")),
            ("tls", self.tls.is_some(), acceptor),
            ("max_connections", self.max_connections.is_some(), acceptor),
            ("acks", self.acks.is_some(), (listens == Some("tcp"), "a source that listens on tcp://")),
            ("fallback", self.fallback.is_some(), client),
            ("on_error", self.on_error.is_some(), client),
            ("username", self.username.is_some(), (connects.take_login(), "a source that logs in to a server")),
            ("password", self.password.is_some(), (self.username.is_some(), "a source with a `username`")),
            ("ca", self.ca.is_some(), (connects.take_tls(), "a source that connects with TLS")),
            (
                "topic",
                self.topic.is_some(),
                (subscriber.0 || connects.has(Schemes::KAFKA), "a source that connects to a broker"),
            ),
            ("group", self.group.is_some(), subscriber),
            ("client_id", self.client_id.is_some(), subscriber),
            ("mqtt_version", self.mqtt_version.is_some(), subscriber),
            ("sasl", self.sasl.is_some(), (connects.has(Schemes::KAFKA), "a source that connects to kafka://")),
            ("every", self.every.is_some(), (polls, "a source that polls a web server, files or a database")),
            ("headers", self.headers.is_some(), poller),
            ("query", self.query.is_some(), if matches!(self.query, Some(Query::Sql(_))) { querier } else { poller }),
            ("cursor", self.cursor.is_some(), querier),
        ];
        crate::check_keys(keys)
    }

    fn listener(&self, address: &Address, base: &Path, tokens: &Tokens) -> Result<Transport> {
        let scheme = address.url.scheme();
        if is_secure(scheme) && self.tls.is_none() {
            return Err(Error::Config(format!("{scheme}:// needs tls = {{ cert = …, key = … }}")));
        }
        let endpoint = |credentials, remedy| {
            let endpoint = Endpoint::new(&address.socket(), credentials, self.allow.clone(), remedy)?;
            endpoint.with_limit(self.max_connections).with_tls(self.tls.as_ref(), base)
        };
        let by_network = || endpoint(false, "list the senders' networks, as in allow = [\"10.0.0.0/8\"]");
        let by_token = || endpoint(!tokens.is_empty(), "add a write token for devices to use as their password");
        match scheme {
            "tcp" => Ok(Transport::Tcp { endpoint: by_network()?, acks: self.acks.unwrap_or(false) }),
            "coap" => Ok(Transport::Coap(by_network()?)),
            "mqtt" | "mqtts" => Ok(Transport::MqttListener { endpoint: by_token()?, tokens: Arc::new(tokens.clone()) }),
            "http" | "https" => Ok(Transport::Http(by_token()?)),
            other => Err(Error::Config(format!(
                "it can listen on tcp://, mqtt://, mqtts://, http://, https:// or coap://, not {other}://"
            ))),
        }
    }

    fn feed(&self, url: &str, base: &Path) -> Result<Feed> {
        if let Some(path) = url.strip_prefix("file://") {
            return Ok(Feed::Files(Files::new(Shelf::Local(base.join(path)), self.every(LOOK_EVERY)?)));
        }
        let remote = Remote::new(Address::parse(url)?, (&self.username, &self.password), &self.ca, base)?;
        Ok(match remote.address.url.scheme() {
            "tcp" => Feed::Tcp(remote.address.socket()),
            scheme if Schemes::MQTT.contains(&scheme) => Feed::Mqtt(self.broker(remote)?),
            scheme if Schemes::WEB.contains(&scheme) => Feed::Poll(self.poll(remote)?),
            scheme if Schemes::FTP.contains(&scheme) => {
                Feed::Files(Files::new(Shelf::Ftp(ftp::Folder::new(remote)?.into()), self.every(POLL_EVERY)?))
            }
            scheme if Schemes::KAFKA.contains(&scheme) => {
                Feed::Kafka(kafka::Topics::new(remote, self.topic.as_ref().map_or(&[], Names::list), self.sasl)?)
            }
            scheme if Schemes::POSTGRES.contains(&scheme) => {
                let (Some(Query::Sql(query)), Some(cursor)) = (&self.query, &self.cursor) else {
                    return Err(Error::Config(
                        "it needs a `query`, and a `cursor`: one of its columns, that only grows".into(),
                    ));
                };
                Feed::Postgres(postgres::Query::new(remote, query, cursor, self.every(QUERY_EVERY)?)?)
            }
            other => return Err(Schemes::unknown(other)),
        })
    }

    fn broker(&self, remote: Remote) -> Result<Broker> {
        let topics = self.topic.as_ref().map_or(&[][..], Names::list);
        if topics.is_empty() || !topics.iter().all(|topic| rumqttc::valid_filter(topic)) {
            return Err(Error::Config("it needs a valid `topic`, such as \"fleet/+/gps\"".into()));
        }
        if self.group.as_ref().is_some_and(|group| group.is_empty() || group.contains(['/', '+', '#'])) {
            return Err(Error::Config("its `group` must be a name without /, + or #".into()));
        }
        let share = self.group.as_ref().map_or_default(|group| format!("$share/{group}/"));
        let topics = topics.iter().map(|topic| format!("{share}{topic}")).collect();
        Ok(remote.broker(topics, self.client_id.clone().unwrap_or_default(), self.mqtt_version))
    }

    fn every(&self, usual: Span) -> Result<Duration> {
        let every = Some(self.every.unwrap_or(usual)).filter(|every| every.0 >= SECOND / 10);
        every.map(Span::duration).ok_or_else(|| Error::Config("its `every` must be at least 100ms".into()))
    }

    fn poll(&self, mut remote: Remote) -> Result<Poll> {
        if let Some(Query::Parameters(parameters)) = &self.query {
            for (name, text) in parameters {
                remote.address.url.query_pairs_mut().append_pair(name, &text.read()?);
            }
        }
        Ok(Poll::new(remote.resource(&self.headers, POLL_TIMEOUT, Purpose::Fetch)?, self.every(POLL_EVERY)?))
    }
}
