//! The way out for a sink's rows: a webhook, a broker, a database, a socket or a file.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::{Method, header};
use tokio::time::timeout;

use crate::access::{Secret, Text};
use crate::failure::Failure;
use crate::files::name_of;
use crate::mqtt::publisher::Publisher;
use crate::remote::{Address, Remote, Schemes, scheme};
use crate::resource::{Purpose, Resource};
use crate::{Error, RETURN_EVERY, Result, Sasl, ftp, kafka, postgres};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(20);

/// The keys of a sink's section that say where its rows go.
pub struct OutletConfig<'a> {
    /// The first address, and then its fallbacks.
    pub connect: Vec<&'a Text>,
    pub login: (&'a Option<String>, &'a Option<Secret>),
    pub ca: &'a Option<PathBuf>,
    pub headers: &'a Option<BTreeMap<String, Text>>,
    pub topic: &'a Option<String>,
    pub sasl: Option<Sasl>,
    pub table: &'a Option<String>,
}

/// Rows that go out together, each a JSON object.
pub struct Parcel {
    /// A JSON object that says what they are, with at least one member. A webhook gets the rows within it.
    pub about: String,
    pub rows: Vec<Bytes>,
}

impl Parcel {
    fn lines(&self) -> Vec<u8> {
        self.rows.iter().flat_map(|row| [&row[..], b"\n"]).collect::<Vec<_>>().concat()
    }
}

pub struct Outlet {
    ways: Vec<Way>,
    /// When the first was last tried.
    tried_at: Instant,
}

enum Way {
    Webhook(Resource),
    Broker(Box<Publisher>),
    Kafka(Box<kafka::Producer>),
    Postgres(Box<postgres::Table>),
    Ftp(Box<ftp::Folder>),
    Tcp(String),
    File(PathBuf),
}

impl Way {
    fn new(url: &str, config: &OutletConfig, base: &Path) -> Result<Self> {
        let remote = || Remote::new(Address::parse(url)?, config.login, config.ca, base);
        let needs = |what: &str| Error::Config(format!("it needs {what}"));
        Ok(match scheme(url) {
            "file" if url.len() > "file://".len() => Self::File(base.join(&url["file://".len()..])),
            "file" => return Err(needs("the name of a file after file://")),
            "tcp" => Self::Tcp(Address::parse(url)?.socket()),
            scheme if Schemes::WEB.contains(&scheme) => {
                Self::Webhook(remote()?.resource(config.headers, WEBHOOK_TIMEOUT, Purpose::Post)?)
            }
            scheme if Schemes::MQTT.contains(&scheme) => {
                let topic = config.topic.clone().filter(|topic| !topic.is_empty() && rumqttc::valid_topic(topic));
                let topic = topic.ok_or_else(|| needs("a `topic` without + or #"))?;
                let broker = remote()?.broker(Vec::new(), format!("weir-{:016x}", rand::random::<u64>()), None);
                Self::Broker(Publisher::new(broker, topic).into())
            }
            scheme if Schemes::KAFKA.contains(&scheme) => Self::Kafka(
                kafka::Producer::new(kafka::Topics::new(remote()?, config.topic.as_slice(), config.sasl)?).into(),
            ),
            scheme if Schemes::POSTGRES.contains(&scheme) => {
                let table = config.table.as_ref().ok_or_else(|| needs("the name of a `table`"))?;
                Self::Postgres(postgres::Table::new(remote()?, table)?.into())
            }
            scheme if Schemes::FTP.contains(&scheme) => Self::Ftp(ftp::Folder::new(remote()?)?.into()),
            other => return Err(Schemes::unknown(other)),
        })
    }
}

impl Outlet {
    /// Paths are relative to `base`. It connects only when it has something to send.
    pub fn new(config: &OutletConfig, base: &Path) -> Result<Self> {
        let urls = config.connect.iter().map(|url| url.read()).collect::<Result<Vec<_>>>()?;
        let schemes = Schemes::of(&urls);
        let is_kafka = schemes.has(Schemes::KAFKA);
        crate::check_keys([
            ("username", config.login.0.is_some(), (schemes.take_login(), "a sink that logs in to a server")),
            ("password", config.login.1.is_some(), (config.login.0.is_some(), "a sink with a `username`")),
            ("ca", config.ca.is_some(), (schemes.take_tls(), "a sink that connects with TLS")),
            (
                "headers",
                config.headers.is_some(),
                (schemes.has(Schemes::WEB), "a sink that connects to http:// or https://"),
            ),
            (
                "topic",
                config.topic.is_some(),
                (schemes.has(Schemes::MQTT) || is_kafka, "a sink that connects to a broker"),
            ),
            ("sasl", config.sasl.is_some(), (is_kafka, "a sink that connects to kafka://")),
            ("table", config.table.is_some(), (schemes.has(Schemes::POSTGRES), "a sink that connects to postgres://")),
        ])?;
        urls.iter()
            .map(|url| Way::new(url, config, base))
            .collect::<Result<_>>()
            .map(|ways| Self { ways, tried_at: Instant::now() })
    }

    /// How many addresses it has.
    pub fn places(&self) -> usize {
        self.ways.len()
    }

    /// Returns once the other side has them. Now and then, it tries to bring `place` back from a fallback.
    pub async fn send(&mut self, place: &mut usize, parcel: &Parcel) -> Result<(), Failure> {
        if *place == 0 || self.tried_at.elapsed() >= RETURN_EVERY {
            let (is_trial, sent) = (*place > 0, self.send_to(0, parcel));
            // A first address that hangs must not hold up a fallback that works.
            let outcome = if is_trial {
                timeout(RETURN_EVERY / 5, sent).await.unwrap_or_else(|late| Err(late.into()))
            } else {
                sent.await
            };
            self.tried_at = Instant::now();
            if *place == 0 || outcome.is_ok() {
                *place = 0;
                return outcome;
            }
        }
        self.send_to(*place, parcel).await
    }

    async fn send_to(&mut self, place: usize, parcel: &Parcel) -> Result<(), Failure> {
        match &mut self.ways[place] {
            Way::Webhook(resource) => {
                let head = parcel.about.strip_suffix('}').unwrap_or_default().as_bytes();
                let body = [head, br#","rows":["#, &parcel.rows.join(&b","[..]), b"]}"].concat();
                let request = resource.request(Method::POST).header(header::CONTENT_TYPE, "application/json");
                let mut response = request.body(body).send().await.map_err(reqwest::Error::without_url)?;
                response.status().is_success().ok_or_else(|| Failure::answered(&response))?;
                // Only a connection whose answer has been read is used again.
                let _ = timeout(Duration::from_millis(1), response.chunk()).await;
                Ok(())
            }
            Way::Broker(publisher) => publisher.send(&parcel.rows).await,
            Way::Kafka(producer) => producer.send(&parcel.rows).await,
            Way::Postgres(table) => table.send(&parcel.rows).await,
            Way::Ftp(folder) => {
                let name =
                    format!("{}-{:08x}.jsonl", chrono::Utc::now().format("%Y%m%dT%H%M%S%6fZ"), rand::random::<u32>());
                folder.upload(&name, &parcel.lines()).await
            }
            Way::Tcp(address) => crate::tcp::send(address, &parcel.lines()).await,
            Way::File(path) => {
                let (own, lines) = (path.clone(), parcel.lines());
                let appended = tokio::task::spawn_blocking(move || append(&own, lines)).await?;
                appended.map_err(|error| Failure::from(error).within(name_of(path)))
            }
        }
    }

    /// Looks after its connection while there is nothing to send. It never returns.
    pub async fn idle(&mut self, place: usize) -> ! {
        if let Way::Broker(publisher) = &mut self.ways[place] {
            publisher.idle().await;
        }
        std::future::pending().await
    }
}

/// The file is opened each time, so that it can be rotated.
fn append(path: &Path, lines: Vec<u8>) -> std::io::Result<()> {
    let mut file = std::fs::File::options().create(true).read(true).append(true).mode(0o640).open(path)?;
    let (length, mut last) = (file.metadata()?.len(), *b"\n");
    file.read_at(&mut last, length.saturating_sub(1))?;
    // A line that a crash cut short must not swallow the next.
    file.write_all(&[if last == *b"\n" { &b""[..] } else { b"\n" }, &lines].concat())?;
    file.sync_data()?;
    path.parent().filter(|_| length == 0).map_or(Ok(()), |folder| std::fs::File::open(folder)?.sync_all())
}
