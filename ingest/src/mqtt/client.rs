//! Subscribes to a broker.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

pub(crate) use super::session::Version;
use super::session::{self, Event, Events, Requests};
use crate::connection::Context;
use crate::delivery::Sent;
use crate::{Failure, Framing, Result};

/// The broker waits while this much of what it sent is not yet decoded.
const BACKLOG_BYTES: usize = 8 << 20;
/// How long a source that is stopped goes on acknowledging.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Broker {
    pub host: String,
    pub port: u16,
    pub topics: Vec<String>,
    pub former_topics: Vec<String>,
    /// Whether the session has yet to subscribe to one of `topics` for the first time.
    pub has_new_topic: bool,
    pub client_id: String,
    pub login: Option<(String, String)>,
    pub tls: Option<rumqttc::TlsConfiguration>,
    /// The whole URL, if the connection is a WebSocket.
    pub web_socket: Option<String>,
    /// Without one, version 5 is tried first and 3.1.1 right after.
    pub version: Option<Version>,
}

impl Broker {
    pub(super) fn versions(&self) -> Vec<Version> {
        self.version.map_or(vec![Version::V5, Version::V3], |version| vec![version])
    }
}

/// Reads until the connection ends.
pub(crate) async fn run(context: &Context, broker: &mut Broker) -> Result<(), Failure> {
    let mut problem = String::new();
    for version in broker.versions() {
        // Each connection has its own channels, so no old acknowledgement reaches a new one.
        let (requests, mut events) = session::open(broker, version);
        match context.inlet.stop.run_until_cancelled(events.next()).await {
            None => return Ok(()),
            Some(Err(refusal)) => problem = refusal,
            Some(Ok(event)) => {
                for topic in &broker.former_topics {
                    requests.unsubscribe(topic).await;
                }
                // A resumed session has had the retained messages, and this stream would store them again.
                let skip_retained = !std::mem::take(&mut broker.has_new_topic)
                    && matches!(event, Event::Connected { resumed: true })
                    && context.inlet.stream.spec.keep_repeats;
                requests.subscribe(&broker.topics).await;
                problem = receive(context, &requests, events, skip_retained).await;
                break;
            }
        }
    }
    Err(Failure::new(format!("no connection to the broker at {}:{}: {problem}", broker.host, broker.port)))
}

/// Its id, topic and payload, and its share of the backlog.
type Message<'a> = (u16, Bytes, Bytes, Option<SemaphorePermit<'a>>);

/// Stores and acknowledges messages until the connection ends, and returns why it did.
async fn receive(context: &Context, requests: &Requests, mut events: Events, skip_retained: bool) -> String {
    let backlog = Semaphore::new(BACKLOG_BYTES);
    let (arrived, messages) = mpsc::unbounded_channel();
    let (sender, mut sent) = mpsc::unbounded_channel::<(Sent, Vec<u16>)>();
    let poll = async {
        let arrived = arrived;
        loop {
            match events.next().await {
                Ok(Event::Message { id, topic, payload, retained }) => {
                    let payload = if retained && skip_retained { Bytes::new() } else { payload };
                    let room =
                        backlog.acquire_many((topic.len() + payload.len() + 64).min(BACKLOG_BYTES) as u32).await.ok();
                    // After a stop it is not stored, and so not acknowledged.
                    let _ = arrived.send((id, topic, payload, room));
                }
                Ok(Event::Subscribed { granted: true }) => context.works(),
                Ok(Event::Subscribed { granted: false }) => return "it refused the subscription".to_string(),
                Ok(Event::Connected { .. } | Event::Published { .. } | Event::Other) => {}
                Err(problem) => return problem,
            }
        }
    };
    let lost = CancellationToken::new();
    let poll = async {
        let _lost = lost.clone().drop_guard();
        let patience = async {
            context.inlet.stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! { problem = poll => problem, () = patience => String::new() }
    };
    let acknowledge = async {
        while let Some((sent, ids)) = sent.recv().await {
            sent.stored().await?;
            for id in ids {
                lost.run_until_cancelled(requests.acknowledge(id)).await;
            }
        }
        Ok(())
    };
    let store = async {
        let outcome = tokio::try_join!(decode(context, messages, sender), acknowledge);
        lost.run_until_cancelled(requests.disconnect()).await;
        outcome
    };
    let (problem, stored) = tokio::join!(poll, store);
    stored.map_or_else(|error| error.to_string(), |_| problem)
}

async fn decode(
    context: &Context,
    mut messages: mpsc::UnboundedReceiver<Message<'_>>,
    sent: mpsc::UnboundedSender<(Sent, Vec<u16>)>,
) -> Result<()> {
    let (mut delivery, mut batch) = (context.delivery(Framing::Message), Vec::new());
    loop {
        if context.inlet.stop.run_until_cancelled(messages.recv_many(&mut batch, 1 << 14)).await.is_none() {
            messages.close();
            messages.recv_many(&mut batch, usize::MAX).await;
        }
        if batch.is_empty() {
            return Ok(());
        }
        for (_, topic, payload, _) in &batch {
            delivery.message(topic, payload, payload.len()).await?;
        }
        let stored = delivery.hand_over().await?;
        // The receiver goes only after an error, which ends this loop too.
        let _ = sent.send((stored, batch.drain(..).map(|(id, ..)| id).filter(|&id| id != 0).collect()));
    }
}
