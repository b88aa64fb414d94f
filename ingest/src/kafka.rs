//! Kafka's topics, read from offsets that are committed with the rows, or written to. No consumer group is used.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rskafka::BackoffConfig;
use rskafka::client::error::{Error as KafkaError, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt, PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use rskafka::record::Record;
use serde::Deserialize;
use tokio_rustls::rustls::ClientConfig;
use weir_store::Bookmark;

use crate::connection::Context;
use crate::failure::patiently;
use crate::remote::{Remote, is_secure};
use crate::{Error, Failure, Framing, Result};

const FETCH_BYTES: i32 = 1 << 20;
/// A broker answers one request of a connection at a time, so waiting there would hold up the other partitions.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// How often it looks for new partitions.
const LOOK_EVERY: Duration = Duration::from_secs(10);
/// So few messages that the decoder takes them in one batch.
const COMMIT_MESSAGES: usize = 1 << 14;
/// Under a broker's usual limit for one batch.
const PRODUCE_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sasl {
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

#[derive(Clone)]
pub(crate) struct Topics {
    remote: Remote,
    /// Any one of them tells of the rest.
    brokers: Vec<String>,
    names: Vec<String>,
    sasl: Sasl,
    tls: Option<Arc<ClientConfig>>,
}

impl Topics {
    /// Without `names`, the topic is the path of the address.
    pub(crate) fn new(remote: Remote, names: &[String], sasl: Option<Sasl>) -> Result<Self> {
        let names = if names.is_empty() { vec![remote.address.path()?] } else { names.to_vec() };
        let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if names.iter().any(|name| name.is_empty() || !name.chars().all(is_legal)) {
            return Err(Error::Config("it needs a `topic` of letters, digits, dots, _ and -".into()));
        }
        let tls = is_secure(remote.address.url.scheme()).then(|| remote.tls().map(Arc::new)).transpose()?;
        let others = remote.address.url.query_pairs().map(|(key, broker)| (key == "broker").then(|| broker.into()));
        let brokers: Option<_> = [Some(remote.address.socket())].into_iter().chain(others).collect();
        let brokers = brokers.ok_or_else(|| {
            Error::Config("its address may end in ?broker=HOST:PORT&broker=…, and nothing else".into())
        })?;
        Ok(Self { remote, brokers, names, sasl: sasl.unwrap_or(Sasl::ScramSha512), tls })
    }

    async fn connect(&self) -> Result<Client, Failure> {
        // The library would try again for ever, and so keep errors from the policy.
        let briefly = BackoffConfig { deadline: Some(Duration::from_millis(500)), ..BackoffConfig::default() };
        let mut client = ClientBuilder::new(self.brokers.clone()).client_id("weir").backoff_config(briefly);
        if let Some(tls) = self.tls.clone() {
            client = client.tls_config(tls);
        }
        if let Some((user, password)) = self.remote.login.clone() {
            let mechanism = match self.sasl {
                Sasl::Plain => SaslConfig::Plain,
                Sasl::ScramSha256 => SaslConfig::ScramSha256,
                Sasl::ScramSha512 => SaslConfig::ScramSha512,
            };
            client = client.sasl_config(mechanism(Credentials::new(user, password)));
        }
        patiently(client.build()).await
    }

    async fn partitions(&self, client: &Client) -> Result<BTreeSet<(String, i32)>, Failure> {
        let (all, mut partitions) = (patiently(client.list_topics()).await?, BTreeSet::new());
        for name in &self.names {
            let topic = all.iter().find(|topic| topic.name == *name && !topic.partitions.is_empty());
            let topic = topic.ok_or_else(|| Failure::new(format!("it has no topic {name}")))?;
            partitions.extend(topic.partitions.iter().map(|&partition| (name.clone(), partition)));
        }
        Ok(partitions)
    }

    pub(crate) async fn run(&self, context: &Context) -> Result<(), Failure> {
        let outcome = context.inlet.stop.run_until_cancelled(self.read_all(context)).await;
        // An offset that is still on its way to the log must be there for the next attempt.
        while context.inlet.is_storing() && context.rest(IDLE_PAUSE).await {}
        outcome.unwrap_or(Ok(())).map_err(|it| it.within(format!("cannot read from {}", self.remote.address.socket())))
    }

    async fn read_all(&self, context: &Context) -> Result<(), Failure> {
        let (client, mut known) = (self.connect().await?, BTreeSet::new());
        let mut readers = FuturesUnordered::new();
        let mut found = self.partitions(&client).await?;
        loop {
            let new = found.into_iter().filter(|partition| known.insert(partition.clone()));
            readers.extend(new.map(|partition| self.read(context, &client, partition)));
            let look = async {
                tokio::time::sleep(LOOK_EVERY).await;
                self.partitions(&client).await
            };
            found = tokio::select! { Some(ended) = readers.next() => return ended, found = look => found? };
        }
    }

    /// Returns only when it fails.
    async fn read(&self, context: &Context, client: &Client, (topic, number): (String, i32)) -> Result<(), Failure> {
        // Another cluster's offsets mean nothing here.
        let name = format!("{}/{}/{topic}/{number}", context.note_name("kafka"), self.remote.address.socket());
        let partition = patiently(client.partition_client(&topic, number, UnknownTopicHandling::Error)).await?;
        let mut offset = match context.inlet.store.snapshot().bookmark(&name).map(str::parse) {
            Some(noted) => noted?,
            None => patiently(partition.get_offset(OffsetAt::Earliest)).await?,
        };
        let (mut delivery, bookmark) = (context.delivery(Framing::Message), |offset: i64| Bookmark {
            name: name.clone(),
            value: offset.to_string(),
        });
        loop {
            let fetched =
                patiently(async { Ok::<_, Failure>(partition.fetch_records(offset, 1..FETCH_BYTES, 0).await) });
            let messages = match fetched.await? {
                Err(KafkaError::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }) => {
                    let earliest = patiently(partition.get_offset(OffsetAt::Earliest)).await?;
                    let gap = format!("{topic}, partition {number}: from offset {offset} to {earliest}");
                    delivery
                        .decoder
                        .reject("the broker no longer has the next message; going on from its first", gap.as_bytes());
                    offset = earliest;
                    delivery.commit(bookmark(offset)).await?;
                    Vec::new()
                }
                fetched => fetched?.0,
            };
            for messages in messages.chunks(COMMIT_MESSAGES) {
                for message in messages {
                    let payload = message.record.value.as_deref().unwrap_or_default();
                    delivery.message(topic.as_bytes(), payload, payload.len()).await?;
                    offset = message.offset + 1;
                }
                delivery.commit(bookmark(offset)).await?;
            }
            context.works();
            if messages.is_empty() {
                tokio::time::sleep(IDLE_PAUSE).await;
            }
        }
    }
}

/// Writes to a topic's first partition, since a revision must follow the rows that it replaces.
pub(crate) struct Producer {
    topic: Topics,
    partition: Option<PartitionClient>,
}

impl Producer {
    pub(crate) fn new(topic: Topics) -> Self {
        Self { topic, partition: None }
    }

    pub(crate) async fn send(&mut self, mut rows: &[Bytes]) -> Result<(), Failure> {
        let partition = match self.partition.take() {
            Some(partition) => partition,
            None => {
                let client = self.topic.connect().await?;
                patiently(client.partition_client(&self.topic.names[0], 0, UnknownTopicHandling::Error)).await?
            }
        };
        while !rows.is_empty() {
            let fitting =
                rows.iter().scan(PRODUCE_BYTES, |room, row| room.checked_sub(row.len()).map(|it| *room = it)).count();
            let (batch, timestamp);
            ((batch, rows), timestamp) = (rows.split_at(fitting.max(1)), chrono::Utc::now());
            let record =
                |row: &Bytes| Record { key: None, value: Some(row.to_vec()), headers: Default::default(), timestamp };
            patiently(partition.produce(batch.iter().map(record).collect(), Compression::NoCompression)).await?;
        }
        self.partition = Some(partition);
        Ok(())
    }
}
