//! The listener's packets, with the differences between MQTT 3.1.1 and 5 taken out.

use std::num::NonZeroU16;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use rmqtt_codec::types::QoS;
use rmqtt_codec::version::{ProtocolVersion, VersionCodec};
use rmqtt_codec::{MqttCodec, MqttPacket, v3, v5};
use tokio_util::codec::{Decoder, Encoder};

use crate::{Error, MAX_MESSAGE, MAX_RECORD, Result};

/// The largest packet that is not a message.
const MAX_CONTROL: usize = 256 << 10;
const PUBLISH: u8 = 3;

pub(super) enum Request {
    Connect {
        password: Option<Bytes>,
        keep_alive: u16,
    },
    /// `length` is more than the payload's if the message was too large to keep.
    Publish {
        qos: QoS,
        id: Option<NonZeroU16>,
        topic: Bytes,
        payload: Bytes,
        length: usize,
    },
    Release(NonZeroU16),
    Subscribe(NonZeroU16, usize),
    Ping,
    Leave,
}

pub(super) enum Reply {
    Connect {
        accepted: bool,
    },
    Acknowledge(NonZeroU16),
    Received(NonZeroU16),
    Complete(NonZeroU16),
    /// Weir is no broker: each of this many subscriptions is refused.
    Subscribe(NonZeroU16, usize),
    Ping,
}

pub(super) struct Wire {
    codec: MqttCodec,
    /// What is left of an oversized message, to be dropped as it arrives.
    skip: usize,
    needs_id: bool,
    /// The size of the packet that is arriving.
    pub awaited: usize,
}

impl Wire {
    pub(super) fn new() -> Self {
        Self { codec: MqttCodec::Version(VersionCodec), skip: 0, needs_id: false, awaited: 0 }
    }

    /// Takes the next whole packet from `buffer`.
    pub(super) fn read(&mut self, buffer: &mut BytesMut, connected: bool) -> Result<Option<Request>> {
        let skipped = self.skip.min(buffer.len());
        buffer.advance(skipped);
        self.skip -= skipped;
        let Some((header, length)) = fixed_header(buffer)? else { return Ok(None) };
        if length > MAX_CONTROL && !(connected && buffer[0] >> 4 == PUBLISH) {
            return Err(Error::Input("an MQTT packet is too large".into()));
        }
        let kept = if length > MAX_MESSAGE + MAX_CONTROL { MAX_RECORD } else { length };
        self.awaited = header + kept;
        if buffer.len() < self.awaited {
            return Ok(None);
        }
        if kept < length {
            // The start is decoded as a message of its own, so that it can be rejected and acknowledged.
            const _: () = assert!(MAX_RECORD == 0x40 << 14);
            let mut start = BytesMut::from(&[buffer[0], 0x80, 0x80, 0x40][..]);
            start.put(&buffer.split_to(header + kept)[header..]);
            self.skip = length - kept;
            return self.decode(&mut start, self.skip);
        }
        self.decode(buffer, 0)
    }

    fn decode(&mut self, buffer: &mut BytesMut, dropped: usize) -> Result<Option<Request>> {
        let packet = self.codec.decode(buffer).map_err(|error| Error::Input(error.to_string()))?;
        let Some((packet, _)) = packet else { return Ok(None) };
        Ok(Some(match packet {
            MqttPacket::Version(version) => {
                self.codec = match version {
                    ProtocolVersion::MQTT3 => MqttCodec::V3(v3::Codec::new(0)),
                    ProtocolVersion::MQTT5 => MqttCodec::V5(v5::Codec::new(0, 0)),
                };
                return self.decode(buffer, dropped);
            }
            MqttPacket::V3(v3::Packet::Connect(it)) => {
                Request::Connect { password: it.password, keep_alive: it.keep_alive }
            }
            MqttPacket::V5(v5::Packet::Connect(it)) => {
                self.needs_id = it.client_id.is_empty();
                Request::Connect { password: it.password, keep_alive: it.keep_alive }
            }
            MqttPacket::V3(v3::Packet::Publish(it)) | MqttPacket::V5(v5::Packet::Publish(it)) => Request::Publish {
                qos: it.qos,
                id: it.packet_id,
                topic: it.topic.into_bytes(),
                length: it.payload.len() + dropped,
                payload: it.payload,
            },
            MqttPacket::V3(v3::Packet::PublishRelease { packet_id })
            | MqttPacket::V5(v5::Packet::PublishRelease(v5::PublishAck2 { packet_id, .. })) => {
                Request::Release(packet_id)
            }
            MqttPacket::V3(v3::Packet::Subscribe { packet_id, topic_filters }) => {
                Request::Subscribe(packet_id, topic_filters.len())
            }
            MqttPacket::V5(v5::Packet::Subscribe(it)) => Request::Subscribe(it.packet_id, it.topic_filters.len()),
            MqttPacket::V3(v3::Packet::PingRequest) | MqttPacket::V5(v5::Packet::PingRequest) => Request::Ping,
            _ => Request::Leave,
        }))
    }

    pub(super) fn write(&mut self, reply: Reply, output: &mut BytesMut) -> Result<()> {
        // With no reason or properties, these are the same bytes in both versions.
        let mut short = |kind: u8, id: NonZeroU16| {
            output.put_u32(u32::from(kind) << 24 | 2 << 16 | u32::from(id.get()));
            Ok(())
        };
        let packet = match (reply, matches!(self.codec, MqttCodec::V5(_))) {
            (Reply::Acknowledge(id), _) => return short(0x40, id),
            (Reply::Received(id), _) => return short(0x50, id),
            (Reply::Complete(id), _) => return short(0x70, id),
            (Reply::Ping, false) => MqttPacket::V3(v3::Packet::PingResponse),
            (Reply::Ping, true) => MqttPacket::V5(v5::Packet::PingResponse),
            (Reply::Connect { accepted }, false) => MqttPacket::V3(v3::Packet::ConnectAck(v3::ConnectAck {
                return_code: if accepted {
                    v3::ConnectAckReason::ConnectionAccepted
                } else {
                    v3::ConnectAckReason::NotAuthorized
                },
                session_present: false,
            })),
            (Reply::Connect { accepted }, true) => MqttPacket::V5(v5::Packet::ConnectAck(Box::new(v5::ConnectAck {
                reason_code: if accepted { v5::ConnectAckReason::Success } else { v5::ConnectAckReason::NotAuthorized },
                assigned_client_id: self.needs_id.then(|| format!("weir{:016x}", rand::random::<u64>()).into()),
                ..Default::default()
            }))),
            (Reply::Subscribe(packet_id, count), false) => MqttPacket::V3(v3::Packet::SubscribeAck {
                packet_id,
                status: vec![v3::SubscribeReturnCode::Failure; count],
            }),
            (Reply::Subscribe(packet_id, count), true) => MqttPacket::V5(v5::Packet::SubscribeAck(v5::SubscribeAck {
                packet_id,
                properties: Vec::new(),
                reason_string: None,
                status: vec![v5::SubscribeAckReason::NotAuthorized; count],
            })),
        };
        self.codec.encode(packet, output).map_err(|error| Error::Input(error.to_string()))
    }
}

/// The length of a packet's fixed header and of what follows it, once the header is there.
fn fixed_header(buffer: &[u8]) -> Result<Option<(usize, usize)>> {
    let mut length = 0;
    for (at, byte) in buffer.iter().skip(1).take(4).enumerate() {
        length |= usize::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            return Ok(Some((at + 2, length)));
        }
    }
    if buffer.len() > 4 { Err(Error::Input("an MQTT packet has no valid length".into())) } else { Ok(None) }
}
