//! Takes what devices publish, on any topic, with no broker in between.

use std::collections::HashSet;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use rmqtt_codec::types::QoS;
use tokio::io::AsyncRead;
use tokio::sync::mpsc;

use super::wire::{Reply, Request, Wire};
use crate::access::{Scope, Tokens};
use crate::connection::{Context, Flow, Reader};
use crate::delivery::{Delivery, Sent};
use crate::listen::{Connection, HANDSHAKE};
use crate::{Framing, Result};

/// A CONNACK that says "server unavailable".
pub(crate) const UNAVAILABLE: [u8; 4] = [0x20, 2, 0, 3];

struct Device<'a> {
    tokens: &'a Tokens,
    delivery: Delivery,
    wire: Wire,
    connected: bool,
    /// How long it may stay silent.
    patience: Duration,
    /// QoS 2 messages that were stored and not yet released.
    unreleased: HashSet<NonZeroU16>,
}

pub(crate) async fn serve(context: Arc<Context>, tokens: Arc<Tokens>, connection: Connection) {
    let (input, mut output) = tokio::io::split(connection);
    let (sender, mut sent) = mpsc::channel::<(Sent, BytesMut)>(256);
    let delivery = context.delivery(Framing::Message);
    let device = Device {
        tokens: &tokens,
        delivery,
        wire: Wire::new(),
        connected: false,
        patience: HANDSHAKE,
        unreleased: HashSet::new(),
    };
    let answer = async {
        let mut listening = true;
        while let Some((sent, replies)) = sent.recv().await {
            sent.stored().await?;
            // A device that has gone, or does not read, still has its messages stored.
            listening = listening && context.answer(&mut output, &replies).await;
        }
        Ok(())
    };
    // After an error the connection closes unacknowledged, and the device sends again.
    let _ = tokio::try_join!(device.receive(Reader::new(input, &context), sender), answer);
}

impl Device<'_> {
    async fn receive(
        mut self,
        mut reader: Reader<'_, impl AsyncRead + Unpin>,
        sent: mpsc::Sender<(Sent, BytesMut)>,
    ) -> Result<()> {
        loop {
            let (flow, turn) = reader.fill(self.patience, self.wire.awaited).await;
            let (mut replies, mut staying) = (BytesMut::new(), true);
            while staying
                && let Some(request) =
                    self.wire.read(&mut reader.buffer, self.connected).unwrap_or(Some(Request::Leave))
            {
                staying = self.handle(request, &mut replies).await?;
            }
            let batch = self.delivery.hand_over().await?;
            drop(turn);
            if sent.send((batch, replies)).await.is_err() || !staying || flow != Flow::Open {
                return Ok(());
            }
        }
    }

    /// Returns whether the connection goes on.
    async fn handle(&mut self, request: Request, replies: &mut BytesMut) -> Result<bool> {
        let reply = match (request, self.connected) {
            (Request::Connect { password, keep_alive }, false) => {
                let grant = self.tokens.grant(password.as_deref());
                self.connected =
                    grant.is_some_and(|grant| grant.allows(Scope::Write, &self.delivery.inlet.stream.name));
                self.patience =
                    if keep_alive == 0 { Duration::MAX } else { Duration::from_millis(1500) * keep_alive.into() };
                Reply::Connect { accepted: self.connected }
            }
            (Request::Publish { qos, id, topic, payload, length }, true) => {
                if qos != QoS::ExactlyOnce || id.is_some_and(|id| self.unreleased.insert(id)) {
                    self.delivery.message(&topic, &payload, length).await?;
                }
                match (qos, id) {
                    (QoS::AtLeastOnce, Some(id)) => Reply::Acknowledge(id),
                    (QoS::ExactlyOnce, Some(id)) => Reply::Received(id),
                    _ => return Ok(true),
                }
            }
            (Request::Release(id), true) => {
                self.unreleased.remove(&id);
                Reply::Complete(id)
            }
            (Request::Subscribe(id, count), true) => Reply::Subscribe(id, count),
            (Request::Ping, true) => Reply::Ping,
            _ => return Ok(false),
        };
        self.wire.write(reply, replies)?;
        Ok(self.connected)
    }
}
