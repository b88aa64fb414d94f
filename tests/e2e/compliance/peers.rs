//! The other end of each transport.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::Mutex;
use std::time::Duration;

use coap_lite::block_handler::BlockValue;
use coap_lite::{CoapOption, MessageClass, MessageType, Packet, RequestType, ResponseType};

use crate::harness::*;

pub(crate) trait Peer: Sync {
    /// The lines of a source that works with it.
    fn source(&self) -> String;
    fn format(&self) -> &str {
        "csv"
    }
    /// Delivers one message, and says whether it was acknowledged.
    fn send(&self, server: &Server, message: &[u8]) -> bool;
    /// Goes away after the first `sent` bytes of a message.
    fn cut(&self, server: &Server, message: &[u8], sent: usize);
}

fn listens(scheme: &str) -> String {
    format!("listen = '{scheme}://127.0.0.1:0'")
}

pub(crate) struct Tcp;

impl Peer for Tcp {
    fn source(&self) -> String {
        listens("tcp")
    }

    fn send(&self, server: &Server, message: &[u8]) -> bool {
        let mut connection = server.connect("tested");
        connection.write_all(message).unwrap();
        finish(connection).starts_with("ok")
    }

    /// A plain close would say that the line is whole, so this resets the connection.
    fn cut(&self, server: &Server, message: &[u8], sent: usize) {
        let mut connection = server.connect("tested");
        connection.write_all(&message[..sent]).unwrap();
        tokio::net::TcpSocket::from_std_stream(connection).set_zero_linger().unwrap();
    }
}

/// An MQTT 3.1.1 PUBLISH at QoS 1.
fn publish_packet(payload: &[u8]) -> Vec<u8> {
    let mut bytes = bytes::BytesMut::new();
    rumqttc::Publish { pkid: 1, ..rumqttc::Publish::new("t", rumqttc::QoS::AtLeastOnce, payload) }
        .write(&mut bytes)
        .unwrap();
    bytes.into()
}

/// The type and body of a short packet.
fn short_packet(connection: &mut TcpStream) -> Option<(u8, Vec<u8>)> {
    let mut head = [0; 2];
    connection.read_exact(&mut head).ok()?;
    let mut body = vec![0; head[1].into()];
    connection.read_exact(&mut body).ok().map(|()| (head[0] >> 4, body))
}

fn is_acknowledged(connection: &mut TcpStream, message: &[u8]) -> bool {
    connection.write_all(&publish_packet(message)).unwrap();
    short_packet(connection) == Some((4, vec![0, 1]))
}

fn cut_packet(mut connection: TcpStream, message: &[u8], sent: usize) {
    let packet = publish_packet(message);
    connection.write_all(&packet[..packet.len() - message.len() + sent]).unwrap();
}

pub(crate) struct Device;

impl Device {
    fn connect(server: &Server) -> TcpStream {
        let mut connection = server.connect("tested");
        connection.write_all(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01d").unwrap();
        assert_eq!(short_packet(&mut connection), Some((2, vec![0, 0])));
        connection
    }
}

impl Peer for Device {
    fn source(&self) -> String {
        listens("mqtt")
    }

    fn send(&self, server: &Server, message: &[u8]) -> bool {
        is_acknowledged(&mut Self::connect(server), message)
    }

    fn cut(&self, server: &Server, message: &[u8], sent: usize) {
        cut_packet(Self::connect(server), message, sent);
    }
}

/// Hands over each connection once it has subscribed.
pub(crate) struct Broker {
    port: u16,
    subscribers: Mutex<std::sync::mpsc::Receiver<TcpStream>>,
}

impl Broker {
    pub(crate) fn new() -> Self {
        let (listener, (sender, subscribers)) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::mpsc::channel());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let mut greet = || {
                    short_packet(&mut connection)?;
                    connection.write_all(&[0x20, 2, 0, 0]).ok()?;
                    let (_, subscribe) = short_packet(&mut connection)?;
                    connection.write_all(&[0x90, 3, subscribe[0], subscribe[1], 1]).ok()
                };
                if greet().is_some() && sender.send(connection).is_err() {
                    return;
                }
            }
        });
        Self { port, subscribers: Mutex::new(subscribers) }
    }

    fn subscriber(&self) -> TcpStream {
        self.subscribers.lock().unwrap().recv_timeout(Duration::from_secs(120)).unwrap()
    }
}

impl Peer for Broker {
    fn source(&self) -> String {
        format!("connect = 'mqtt://127.0.0.1:{}'\ntopic = 't'\nmqtt_version = '3.1.1'", self.port)
    }

    fn send(&self, _: &Server, message: &[u8]) -> bool {
        is_acknowledged(&mut self.subscriber(), message)
    }

    fn cut(&self, _: &Server, message: &[u8], sent: usize) {
        cut_packet(self.subscriber(), message, sent);
    }
}

pub(crate) struct Http {
    pub api: bool,
}

impl Http {
    fn address<'a>(&self, server: &'a Server) -> &'a str {
        if self.api { server.api.trim_start_matches("http://") } else { &server.sources["tested"] }
    }
}

impl Peer for Http {
    fn source(&self) -> String {
        listens("http")
    }

    fn send(&self, server: &Server, message: &[u8]) -> bool {
        let request = server
            .http
            .post(format!("http://{}/v1/streams/gps", self.address(server)))
            .header("content-type", "text/csv");
        request.body(message.to_vec()).send().unwrap().status().is_success()
    }

    fn cut(&self, server: &Server, message: &[u8], sent: usize) {
        let mut connection = TcpStream::connect(self.address(server)).unwrap();
        let head = "POST /v1/streams/gps HTTP/1.1\r\nhost: localhost\r\ncontent-type: text/csv";
        write!(connection, "{head}\r\ncontent-length: {}\r\n\r\n", message.len()).unwrap();
        connection.write_all(&message[..sent]).unwrap();
        assert!(!finish(connection).contains("200 OK"));
    }
}

/// A web server that a test answers for, request by request.
pub(crate) struct Site(TcpListener);

impl Site {
    pub(crate) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/feed", self.0.local_addr().unwrap())
    }

    /// Answers the next request with `status`, which may go on with headers, and returns the request in lower case.
    pub(crate) fn answer(&self, status: &str, body: &[u8]) -> String {
        self.answer_part(status, body, body.len())
    }

    fn answer_part(&self, status: &str, body: &[u8], sent: usize) -> String {
        let mut connection = self.0.accept().unwrap().0;
        let request: Vec<String> =
            BufReader::new(&connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        write!(connection, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
        connection.write_all(&body[..sent]).unwrap();
        request.join("\n").to_lowercase()
    }
}

/// What acknowledges a document is that the next request names its version.
impl Peer for Site {
    fn source(&self) -> String {
        format!("connect = '{}'\nevery = '100ms'", self.url())
    }

    fn send(&self, _: &Server, message: &[u8]) -> bool {
        let version = format!("\"{}\"", message.len());
        let asked = self.answer(&format!("200 OK\r\netag: {version}"), message);
        !asked.contains(&version) && self.answer("304 Not Modified", b"").contains(&format!("if-none-match: {version}"))
    }

    fn cut(&self, _: &Server, message: &[u8], sent: usize) {
        self.answer_part(&format!("200 OK\r\netag: \"{}\"", message.len()), message, sent);
    }
}

pub(crate) struct Coap;

impl Coap {
    pub(crate) fn socket(server: &Server) -> UdpSocket {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(&server.sources["tested"]).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        socket
    }

    pub(crate) fn post(id: usize, payload: &[u8]) -> Packet {
        let mut request = Packet::new();
        (request.header.code, request.header.message_id) = (MessageClass::Request(RequestType::Post), id as u16);
        request.header.set_type(MessageType::Confirmable);
        request.payload = payload.into();
        request
    }

    pub(crate) fn ask(socket: &UdpSocket, request: &Packet) -> MessageClass {
        socket.send(&request.to_bytes().unwrap()).unwrap();
        let mut bytes = [0; 64];
        let length = socket.recv(&mut bytes).unwrap();
        let reply = Packet::from_bytes(&bytes[..length]).unwrap();
        assert_eq!(reply.header.message_id, request.header.message_id);
        reply.header.code
    }

    /// The answer to the last block that was sent.
    fn blocks(server: &Server, message: &[u8], sent: usize) -> Option<MessageClass> {
        let socket = Self::socket(server);
        let block = |(number, payload): (usize, &[u8])| {
            let mut request = Self::post(number, payload);
            request.add_option_as(
                CoapOption::Block1,
                BlockValue::new(number, 1024 * (number + 1) < message.len(), 1024).unwrap(),
            );
            Self::ask(&socket, &request)
        };
        message[..sent].chunks(1024).enumerate().map(block).collect::<Vec<_>>().pop()
    }
}

impl Peer for Coap {
    fn source(&self) -> String {
        listens("coap")
    }

    fn send(&self, server: &Server, message: &[u8]) -> bool {
        Self::blocks(server, message, message.len()) == Some(MessageClass::Response(ResponseType::Changed))
    }

    fn cut(&self, server: &Server, message: &[u8], sent: usize) {
        assert_eq!(Self::blocks(server, message, sent), Some(MessageClass::Response(ResponseType::Continue)));
    }
}
