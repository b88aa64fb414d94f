//! One connection to a broker, in either version of the protocol.

use std::time::Duration;

use bytes::Bytes;
use rumqttc::v5::mqttbytes::{QoS as QoS5, v5 as packets};
use rumqttc::{QoS, Transport, v5};

use super::client::Broker;

/// The protocol's own limit. A smaller one would drop the connection, and get the message again.
const MAX_PACKET: u32 = 268_435_455;
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const REQUESTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub(crate) enum Version {
    #[serde(rename = "3.1.1")]
    V3,
    #[serde(rename = "5")]
    V5,
}

pub(super) enum Event {
    Connected {
        resumed: bool,
    },
    Subscribed {
        granted: bool,
    },
    /// The id is 0 for a message that wants no acknowledgement. A `retained` one is sent only
    /// because of a subscription, and for the first time on that account.
    Message {
        id: u16,
        topic: Bytes,
        payload: Bytes,
        retained: bool,
    },
    /// The broker has answered for a message that was published.
    Published {
        accepted: bool,
    },
    Other,
}

pub(super) enum Events {
    V3(Box<rumqttc::EventLoop>),
    V5(Box<v5::EventLoop>),
}

pub(super) enum Requests {
    V3(rumqttc::AsyncClient),
    V5(v5::AsyncClient),
}

/// Prepares a session with manual acknowledgements, which persists if it has topics. It connects when polled.
pub(super) fn open(broker: &Broker, version: Version) -> (Requests, Events) {
    macro_rules! options {
        ($options:ty) => {{
            let mut options =
                <$options>::new(&broker.client_id, broker.web_socket.as_ref().unwrap_or(&broker.host), broker.port);
            options.set_keep_alive(KEEP_ALIVE).set_manual_acks(true);
            options.set_transport(match broker.web_socket {
                Some(_) => broker.tls.clone().map_or(Transport::Ws, Transport::Wss),
                None => broker.tls.clone().map_or(Transport::Tcp, Transport::Tls),
            });
            if let Some((user, password)) = &broker.login {
                options.set_credentials(user, password);
            }
            options
        }};
    }
    let mut network = rumqttc::NetworkOptions::new();
    network.set_tcp_nodelay(true);
    if version == Version::V3 {
        let mut options = options!(rumqttc::MqttOptions);
        options
            .set_clean_session(broker.topics.is_empty())
            .set_max_packet_size(MAX_PACKET as usize, MAX_PACKET as usize);
        let (client, mut events) = rumqttc::AsyncClient::new(options, REQUESTS);
        events.set_network_options(network);
        return (Requests::V3(client), Events::V3(Box::new(events)));
    }
    let mut options = options!(v5::MqttOptions);
    options.set_clean_start(broker.topics.is_empty()).set_network_options(network).set_connect_properties(
        packets::ConnectProperties {
            session_expiry_interval: (!broker.topics.is_empty()).then_some(u32::MAX),
            // Many messages then share one sync; a broker's own default may be as low as 20.
            receive_maximum: Some(u16::MAX / 2),
            max_packet_size: Some(MAX_PACKET),
            ..packets::ConnectProperties::new()
        },
    );
    let (client, events) = v5::AsyncClient::new(options, REQUESTS);
    (Requests::V5(client), Events::V5(Box::new(events)))
}

impl Events {
    pub(super) async fn next(&mut self) -> Result<Event, String> {
        use rumqttc::{Event::Incoming, Packet, SubscribeReasonCode::Failure};
        Ok(match self {
            Self::V3(events) => match events.poll().await.map_err(|error| error.to_string())? {
                Incoming(Packet::ConnAck(ack)) => Event::Connected { resumed: ack.session_present },
                Incoming(Packet::SubAck(ack)) => Event::Subscribed { granted: !ack.return_codes.contains(&Failure) },
                Incoming(Packet::PubAck(_)) => Event::Published { accepted: true },
                Incoming(Packet::Publish(message)) => Event::Message {
                    id: message.pkid,
                    retained: message.retain && !message.dup,
                    topic: message.topic.into(),
                    payload: message.payload,
                },
                _ => Event::Other,
            },
            Self::V5(events) => match events.poll().await.map_err(|error| error.to_string())? {
                v5::Event::Incoming(packets::Packet::ConnAck(ack)) => Event::Connected { resumed: ack.session_present },
                v5::Event::Incoming(packets::Packet::SubAck(ack)) => Event::Subscribed {
                    granted: ack
                        .return_codes
                        .iter()
                        .all(|code| matches!(code, packets::SubscribeReasonCode::Success(_))),
                },
                v5::Event::Incoming(packets::Packet::PubAck(ack)) => Event::Published {
                    accepted: matches!(
                        ack.reason,
                        packets::PubAckReason::Success | packets::PubAckReason::NoMatchingSubscribers
                    ),
                },
                v5::Event::Incoming(packets::Packet::Publish(message)) => Event::Message {
                    id: message.pkid,
                    retained: message.retain && !message.dup,
                    topic: message.topic,
                    payload: message.payload,
                },
                _ => Event::Other,
            },
        })
    }
}

/// A request fails only when the connection is gone, which [`Events::next`] reports.
impl Requests {
    pub(super) async fn subscribe(&self, topics: &[String]) {
        let topics = topics.iter().cloned();
        match self {
            Self::V3(client) => drop(
                client.subscribe_many(topics.map(|topic| rumqttc::SubscribeFilter::new(topic, QoS::AtLeastOnce))).await,
            ),
            Self::V5(client) => {
                drop(client.subscribe_many(topics.map(|topic| packets::Filter::new(topic, QoS5::AtLeastOnce))).await)
            }
        }
    }

    pub(super) async fn publish(&self, topic: &str, payload: Bytes) {
        match self {
            Self::V3(client) => drop(client.publish_bytes(topic, QoS::AtLeastOnce, false, payload).await),
            Self::V5(client) => drop(client.publish(topic, QoS5::AtLeastOnce, false, payload).await),
        }
    }

    pub(super) async fn unsubscribe(&self, topic: &str) {
        match self {
            Self::V3(client) => drop(client.unsubscribe(topic).await),
            Self::V5(client) => drop(client.unsubscribe(topic).await),
        }
    }

    pub(super) async fn acknowledge(&self, pkid: u16) {
        match self {
            Self::V3(client) => {
                drop(client.ack(&rumqttc::Publish { pkid, ..rumqttc::Publish::new("", QoS::AtLeastOnce, []) }).await)
            }
            Self::V5(client) => {
                drop(client.ack(&packets::Publish { pkid, qos: QoS5::AtLeastOnce, ..Default::default() }).await)
            }
        }
    }

    pub(super) async fn disconnect(&self) {
        match self {
            Self::V3(client) => drop(client.disconnect().await),
            Self::V5(client) => drop(client.disconnect().await),
        }
    }
}
