//! CoAP over UDP (RFC 7252): each POST or PUT is a message, whole or in blocks (RFC 7959).
//!
//! Replies leave in the order of their requests, each after the sync of all that came before it.
//! So the reply to a retransmission cannot overtake the storing of its original.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use coap_lite::option_value::OptionValueU32;
use coap_lite::{CoapOption, MessageClass, MessageType, Packet, RequestType, ResponseType};
use hashbrown::HashMap;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use url::form_urlencoded::byte_serialize;

use crate::connection::Context;
use crate::delivery::{Delivery, Sent, TOO_LARGE};
use crate::listen::Endpoint;
use crate::{Format, Framing, MAX_MESSAGE, Result};

/// The protocol's EXCHANGE_LIFETIME: no retransmission comes later.
const LIFETIME: Duration = Duration::from_secs(247);
const MAX_EXCHANGES: usize = 1 << 18;
/// The limits on messages of which only some blocks have come.
const MAX_TRANSFERS: usize = 1 << 14;
const MAX_TRANSFER_BYTES: usize = 64 << 20;
/// The most datagrams that share one batch.
const BURST: usize = 1024;
/// The critical options that change nothing here, or are handled: the URI's parts, Accept and the blocks.
const UNDERSTOOD: [u16; 7] = [3, 7, 11, 15, 17, 23, 27];
const REQUEST_TAG: CoapOption = CoapOption::Unknown(292);
const UNFINISHED: &str = "the sender did not finish this message";

/// A sender, and a hash of what it sent. A device that restarts may use a message id again for other data.
type Exchange = (SocketAddr, u64);
type Replies = Vec<(SocketAddr, Vec<u8>)>;

struct Server {
    delivery: Delivery,
    hasher: RandomState,
    replies: HashMap<Exchange, Vec<u8>>,
    by_age: VecDeque<(Instant, Exchange)>,
    transfers: HashMap<Exchange, (Instant, Vec<u8>)>,
    transfer_bytes: usize,
    next_id: u16,
}

/// Runs until Weir stops.
pub(crate) async fn run(context: Context, endpoint: Endpoint, socket: UdpSocket) {
    while !context.inlet.stop.is_cancelled() {
        let (sender, mut sent) = mpsc::channel::<(Sent, Replies)>(256);
        let server = Server {
            delivery: context.delivery(Framing::Message),
            hasher: RandomState::new(),
            replies: HashMap::new(),
            by_age: VecDeque::new(),
            transfers: HashMap::new(),
            transfer_bytes: 0,
            next_id: rand::random(),
        };
        let answer = async {
            while let Some((sent, replies)) = sent.recv().await {
                sent.stored().await?;
                for (peer, reply) in replies {
                    // A sender that misses its reply asks again.
                    let _ = socket.send_to(&reply, peer).await;
                }
            }
            Ok(())
        };
        // After an error every exchange is forgotten, so that a retransmission is stored and not just answered.
        if let Err(error) = tokio::try_join!(server.receive(&endpoint, &socket, sender), answer) {
            context.inlet.report(Some(error.to_string()));
        }
    }
}

impl Server {
    async fn receive(
        mut self,
        endpoint: &Endpoint,
        socket: &UdpSocket,
        sent: mpsc::Sender<(Sent, Replies)>,
    ) -> Result<()> {
        let (mut buffer, stop, mut swept) = (vec![0; 1 << 16], self.delivery.inlet.stop.clone(), Instant::now());
        loop {
            let wait = tokio::time::timeout(LIFETIME, socket.readable());
            let (stopping, mut replies) = (stop.run_until_cancelled(wait).await.is_none(), Vec::new());
            for _ in 0..BURST {
                let Ok((length, peer)) = socket.try_recv_from(&mut buffer) else { break };
                if endpoint.allows(peer) {
                    replies.extend(self.datagram(&buffer[..length], peer).await?.map(|reply| (peer, reply)));
                }
            }
            if stopping || swept.elapsed() > LIFETIME / 16 {
                swept = Instant::now();
                let over = self.transfers.iter().filter(|(_, (touched, _))| stopping || touched.elapsed() > LIFETIME);
                over.map(|(key, _)| *key).collect::<Vec<_>>().into_iter().for_each(|key| self.abandon(key, UNFINISHED));
            }
            if sent.send((self.delivery.hand_over().await?, replies)).await.is_err() || stopping {
                return Ok(());
            }
        }
    }

    /// Returns the reply, if the datagram deserves one.
    async fn datagram(&mut self, bytes: &[u8], peer: SocketAddr) -> Result<Option<Vec<u8>>> {
        let Some(request) = Packet::from_bytes(bytes).ok().filter(|request| request.header.get_version() == 1) else {
            return Ok(None);
        };
        let mut full = self.by_age.len() >= MAX_EXCHANGES;
        while let Some((_, old)) =
            self.by_age.pop_front_if(|(time, _)| std::mem::take(&mut full) || time.elapsed() > LIFETIME)
        {
            self.replies.remove(&old);
        }
        let exchange = (peer, self.hasher.hash_one(bytes));
        if let Some(reply) = self.replies.get(&exchange) {
            return Ok(Some(reply.clone()));
        }
        let mut reply = Packet::new();
        reply.header.message_id = request.header.message_id;
        match (request.header.get_type(), request.header.code) {
            (kind @ (MessageType::Confirmable | MessageType::NonConfirmable), MessageClass::Request(method)) => {
                reply.header.set_type(MessageType::Acknowledgement);
                if kind == MessageType::NonConfirmable {
                    self.next_id = self.next_id.wrapping_add(1);
                    reply.header.message_id = self.next_id;
                    reply.header.set_type(kind);
                }
                reply.set_token(request.get_token().into());
                reply.header.code = MessageClass::Response(self.request(&request, method, peer, &mut reply).await?);
            }
            // A ping, or something that is no request.
            (MessageType::Confirmable, _) => {
                reply.header.code = MessageClass::Empty;
                reply.header.set_type(MessageType::Reset);
            }
            _ => return Ok(None),
        }
        Ok(reply.to_bytes().ok().inspect(|reply| {
            self.replies.insert(exchange, reply.clone());
            self.by_age.push_back((Instant::now(), exchange));
        }))
    }

    async fn request(
        &mut self,
        request: &Packet,
        method: RequestType,
        peer: SocketAddr,
        reply: &mut Packet,
    ) -> Result<ResponseType> {
        if !matches!(method, RequestType::Post | RequestType::Put) {
            return Ok(ResponseType::MethodNotAllowed);
        }
        if request.options().any(|(number, _)| number % 2 == 1 && !UNDERSTOOD.contains(number)) {
            return Ok(ResponseType::BadOption);
        }
        let levels = request.get_option(CoapOption::UriPath).into_iter().flatten();
        let topic = levels.map(Vec::as_slice).collect::<Vec<_>>().join(&b'/');
        let query = request.get_option(CoapOption::UriQuery).into_iter().flatten();
        if query.clone().next().is_some() && self.delivery.decoder.plan().reading.format == Format::Form {
            // The parts of a query come unescaped.
            let escaped = |part: &Vec<u8>| {
                part.splitn(2, |&byte| byte == b'=')
                    .map(|half| byte_serialize(half).collect())
                    .collect::<Vec<String>>()
                    .join("=")
            };
            let form = [query.map(escaped).collect::<Vec<_>>().join("&").as_bytes(), &request.payload].join(&b'&');
            if request.get_option(CoapOption::Block1).is_some() {
                return Ok(ResponseType::BadOption);
            }
            return self.delivery.message(&topic, &form, form.len()).await.map(|()| ResponseType::Changed);
        }
        if request.payload.is_empty() && request.get_option(CoapOption::Block1).is_none() {
            return Ok(ResponseType::BadRequest);
        }
        let block = match request.get_first_option_as::<OptionValueU32>(CoapOption::Block1) {
            None => {
                self.delivery.message(&topic, &request.payload, request.payload.len()).await?;
                return Ok(ResponseType::Changed);
            }
            Some(Ok(OptionValueU32(block))) => block as usize,
            Some(Err(_)) => return Ok(ResponseType::BadOption),
        };
        let (offset, more) = ((block >> 4) * (16 << (block & 7)), block & 8 != 0);
        let key = (peer, self.hasher.hash_one((&topic, request.get_first_option(REQUEST_TAG))));
        if offset == 0 {
            self.abandon(key, UNFINISHED);
        }
        if self.transfers.get(&key).map_or(0, |(_, bytes)| bytes.len()) != offset {
            return Ok(ResponseType::RequestEntityIncomplete);
        }
        if self.transfer_bytes > MAX_TRANSFER_BYTES || offset == 0 && self.transfers.len() >= MAX_TRANSFERS {
            self.abandon(key, "unfinished messages fill the limit of 64 MiB");
            return Ok(ResponseType::ServiceUnavailable);
        }
        let (touched, bytes) = self.transfers.entry(key).or_insert_with(|| (Instant::now(), Vec::new()));
        bytes.extend_from_slice(&request.payload);
        (*touched, self.transfer_bytes) = (Instant::now(), self.transfer_bytes + request.payload.len());
        let announced = request.get_first_option_as::<OptionValueU32>(CoapOption::Size1).and_then(Result::ok);
        if bytes.len().max(announced.map_or(0, |size| size.0 as usize)) > MAX_MESSAGE {
            self.abandon(key, TOO_LARGE);
            reply.add_option_as(CoapOption::Size1, OptionValueU32(MAX_MESSAGE as u32));
            return Ok(ResponseType::RequestEntityTooLarge);
        }
        reply.add_option_as(CoapOption::Block1, OptionValueU32(block as u32));
        if more {
            return Ok(ResponseType::Continue);
        }
        let whole = self.end_transfer(key).unwrap_or_default();
        self.delivery.message(&topic, &whole, whole.len()).await.map(|()| ResponseType::Changed)
    }

    fn end_transfer(&mut self, key: Exchange) -> Option<Vec<u8>> {
        self.transfers.remove(&key).map(|(_, bytes)| bytes).inspect(|bytes| self.transfer_bytes -= bytes.len())
    }

    fn abandon(&mut self, key: Exchange, reason: &str) {
        if let Some(bytes) = self.end_transfer(key) {
            self.delivery.decoder.reject(reason, &bytes);
        }
    }
}
