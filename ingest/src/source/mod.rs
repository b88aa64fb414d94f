//! A source: a transport and a plan, and starting it.

mod config;
mod feed;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use tokio_util::sync::CancellationToken;
use weir_store::Origin;

use crate::access::Tokens;
use crate::connection::Context;
use crate::listen::Endpoint;
use crate::mqtt::client::Broker;
use crate::mqtt::listener;
use crate::{Error, Ingest, Inlet, Plan, Reading, Result, Sql, Stream, coap, tcp};
pub use config::SourceConfig;
use feed::Feed;

/// How long a start waits for a broker's first answer. The source keeps trying after that.
const FIRST_ANSWER: Duration = Duration::from_secs(2);
/// The note that tells this data folder's sessions at a broker from another Weir's.
const INSTANCE: &str = "instance";

enum Transport {
    Tcp {
        endpoint: Endpoint,
        acks: bool,
    },
    MqttListener {
        endpoint: Endpoint,
        tokens: Arc<Tokens>,
    },
    Coap(Endpoint),
    Http(Endpoint),
    /// The first address, and then its fallbacks.
    Feeds(Vec<Feed>),
}

/// A checked source definition.
pub struct Source {
    pub name: String,
    pub plan: Arc<Plan>,
    transport: Transport,
}

impl Source {
    /// `None` for a source that only describes files to import. Paths are relative to `base`, and
    /// `zone` is the default for times without one.
    pub fn new(
        name: &str,
        config: &SourceConfig,
        stream: Arc<Stream>,
        (base, zone): (&Path, Tz),
        tokens: &Tokens,
        sql: &dyn Sql,
    ) -> Result<Option<Self>> {
        let mut reading = config.reading(base, zone);
        let Some(transport) = config.transport(base, tokens)? else {
            let for_any_file = Reading { fields: reading.fields.for_file(""), ..reading };
            return Plan::new(stream, for_any_file, true, Some(sql)).map(|_| None);
        };
        let feeds = if let Transport::Feeds(feeds) = &transport { &feeds[..] } else { &[] };
        if !feeds.is_empty() && feeds.iter().all(|feed| matches!(feed, Feed::Files(_))) {
            reading.fields = reading.fields.for_folder();
        }
        let has_topic = !matches!(transport, Transport::Tcp { .. }) && feeds.iter().all(Feed::has_topic);
        Ok(Some(Self { name: name.into(), plan: Plan::new(stream, reading, has_topic, Some(sql))?, transport }))
    }

    pub fn inlet(&self, ingest: &Ingest) -> Result<Arc<Inlet>> {
        let stream = &self.plan.stream.name;
        let inlet = ingest.inlet(stream, Origin::Source(self.name.as_str().into()));
        inlet.ok_or_else(|| Error::Config(format!("there is no stream `{stream}`")))
    }

    /// Where it takes HTTP requests, if it does. Those are served behind the API's gate, and not by [`Self::start`].
    pub fn http(&self) -> Option<&Endpoint> {
        if let Transport::Http(endpoint) = &self.transport { Some(endpoint) } else { None }
    }

    /// Where it listens, if it does, and whether that is by UDP.
    pub fn address(&self) -> Option<(SocketAddr, bool)> {
        match &self.transport {
            Transport::Tcp { endpoint, .. } | Transport::MqttListener { endpoint, .. } | Transport::Http(endpoint) => {
                Some((endpoint.address, false))
            }
            Transport::Coap(endpoint) => Some((endpoint.address, true)),
            Transport::Feeds(_) => None,
        }
    }

    /// Starts receiving, and returns the address that it listens on, if it does.
    pub async fn start(&self, ingest: &Ingest) -> Result<Option<SocketAddr>> {
        let inlet = self.inlet(ingest)?;
        let (context, stop) = (Context::new(inlet.clone(), self.plan.clone()), inlet.stop.clone());
        match &self.transport {
            &Transport::Tcp { ref endpoint, acks } => {
                let (listener, context) = (endpoint.bind()?, Arc::new(context));
                let address = listener.endpoint.address;
                let refusal = |reason: &str| format!("error {reason}\n").into();
                listener.serve(&inlet.tasks, stop, refusal, move |connection| {
                    tcp::serve(context.clone(), connection, acks)
                });
                Ok(Some(address))
            }
            Transport::MqttListener { endpoint, tokens } => {
                let (listener, context, tokens) = (endpoint.bind()?, Arc::new(context), tokens.clone());
                let address = listener.endpoint.address;
                let serve = move |connection| listener::serve(context.clone(), tokens.clone(), connection);
                listener.serve(&inlet.tasks, stop, |_| listener::UNAVAILABLE.into(), serve);
                Ok(Some(address))
            }
            Transport::Feeds(feeds) => {
                let (mut own, tried) = (Vec::new(), CancellationToken::new());
                for (place, mut feed) in feeds.iter().cloned().enumerate() {
                    if let Feed::Mqtt(broker) = &mut feed {
                        if broker.client_id.is_empty() {
                            broker.client_id = format!("weir-{}-{}", instance(ingest)?, self.name);
                        }
                        recall_topics(ingest, broker)?;
                    }
                    own.push((feed, Context::new(inlet.clone(), self.plan.clone()).at(place)));
                }
                let attempts = ingest.supervisor.attempts(format!("sources.{}", self.name), own.len());
                inlet.tasks.spawn(feed::follow(own, attempts, tried.clone()));
                // A broker keeps nothing for a session that has yet to subscribe.
                if matches!(feeds[0], Feed::Mqtt(_)) {
                    let _ = tokio::time::timeout(FIRST_ANSWER, tried.cancelled()).await;
                }
                Ok(None)
            }
            Transport::Coap(endpoint) => {
                let socket =
                    tokio::net::UdpSocket::bind(endpoint.address).await.map_err(|error| endpoint.cannot_bind(error))?;
                let address = socket.local_addr()?;
                inlet.tasks.spawn(coap::run(context, endpoint.clone(), socket));
                Ok(Some(address))
            }
            Transport::Http(_) => Ok(None),
        }
    }
}

fn instance(ingest: &Ingest) -> Result<String> {
    if let Some(id) = ingest.store.note(INSTANCE)? {
        return Ok(id);
    }
    let id = format!("{:08x}", rand::random::<u32>());
    ingest.store.set_note(INSTANCE, &id)?;
    Ok(id)
}

/// Compares the topics with all that this session ever had. A broker keeps subscriptions until it
/// is told otherwise.
fn recall_topics(ingest: &Ingest, broker: &mut Broker) -> Result<()> {
    let note = format!("topics/{}", broker.client_id);
    let known = ingest.store.note(&note)?.unwrap_or_default();
    let ever: std::collections::BTreeSet<&str> =
        known.split_terminator('\0').chain(broker.topics.iter().map(String::as_str)).collect();
    let all: String = ever.iter().map(|topic| format!("{topic}\0")).collect();
    if all != known {
        ingest.store.set_note(&note, &all)?;
    }
    let former = ever.into_iter().map(String::from).filter(|topic| !broker.topics.contains(topic)).collect();
    (broker.former_topics, broker.has_new_topic) = (former, all != known);
    Ok(())
}
