//! The Postgres wire protocol: the start of a connection, and its messages' way to a [`Session`].
//!
//! `pgwire` reads and writes the messages. Its own server is not used, since that holds a whole result in memory.

mod control;
mod session;
mod values;
mod zone;

use std::collections::HashMap;
use std::io::{Error as IoError, Result as IoResult};
use std::sync::Arc;

use axum::http::StatusCode;
use bytes::BytesMut;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use pgwire::error::ErrorInfo;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, SecretKey};
use pgwire::messages::{DecodeContext, PgWireBackendMessage as Answer, PgWireFrontendMessage as Message};
use pgwire::messages::{ProtocolVersion, SslNegotiationMetaMessage as Encryption};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_util::codec::{Decoder, Encoder, Framed};
use tokio_util::either::Either;
use weir_ingest::access::Tokens;
use weir_ingest::listen::{Connection, HANDSHAKE};
use weir_sql::Zone;

use crate::Services;
use crate::access::Reader;
use crate::error::{Error, Result};
use session::Session;
use zone::SessionZone;

const MAX_MESSAGE: usize = 2 * weir_sql::MAX_QUERY;

type Socket = Framed<Connection, Codec>;

struct Codec(DecodeContext);

impl Decoder for Codec {
    type Item = Message;
    type Error = IoError;

    fn decode(&mut self, bytes: &mut BytesMut) -> IoResult<Option<Message>> {
        let length = bytes.get(usize::from(!self.0.awaiting_frontend_startup)..).and_then(<[u8]>::first_chunk);
        if length.is_some_and(|length| u32::from_be_bytes(*length) as usize > MAX_MESSAGE) {
            return Err(IoError::other("a message is longer than the limit of 2 MiB"));
        }
        Ok(Message::decode(bytes, &self.0)?)
    }
}

impl Encoder<Answer> for Codec {
    type Error = IoError;

    fn encode(&mut self, answer: Answer, bytes: &mut BytesMut) -> IoResult<()> {
        Ok(answer.encode(bytes)?)
    }
}

fn complaint(severity: &str, code: &str, message: &str) -> Answer {
    Answer::ErrorResponse(ErrorInfo::new(severity.into(), code.into(), message.replace('\0', "\u{fffd}")).into())
}

/// The SQLSTATE that tells a driver what kind of error it is.
fn code(Error(status, message): &Error) -> &'static str {
    match *status {
        StatusCode::UNAUTHORIZED => "28P01",
        StatusCode::FORBIDDEN => "42501",
        StatusCode::SERVICE_UNAVAILABLE => "53000",
        _ if status.is_server_error() => "XX000",
        _ if message.contains("read-only") => "25006",
        _ if message.contains("time limit") => "57014",
        _ if message.contains("; the tables are") => "42P01",
        _ => "42000",
    }
}

pub(crate) fn refusal(reason: &str) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    complaint("FATAL", "53300", reason).encode(&mut bytes).map_or(Vec::new(), |()| bytes.into())
}

pub(crate) struct Server {
    services: Arc<Services>,
    tokens: Tokens,
    /// With it, a connection must be encrypted.
    tls: Option<TlsAcceptor>,
    /// By the two random numbers that a client must send to cancel its query.
    sessions: Mutex<HashMap<[i32; 2], std::sync::Weak<Notify>>>,
}

impl Server {
    pub(crate) fn new(services: Arc<Services>, tokens: Tokens, tls: Option<TlsAcceptor>) -> Self {
        Self { services, tokens, tls, sessions: Mutex::default() }
    }

    pub(crate) async fn serve(self: Arc<Self>, connection: Connection) {
        let socket = Framed::new(connection, Codec(DecodeContext::new(ProtocolVersion::PROTOCOL3_0)));
        let Ok(Ok(Some(mut socket))) = tokio::time::timeout(HANDSHAKE, self.encrypt(socket)).await else { return };
        let conversation = async {
            let admitted = tokio::time::timeout(HANDSHAKE, self.admit(&mut socket)).await;
            let Some((reader, zone)) = admitted.unwrap_or(Ok(None))? else { return Ok(()) };
            let cancelled = self.welcome(&mut socket, zone.get_current()).await?;
            Session::new(reader, zone).converse(&mut socket, &cancelled).await
        };
        if let Err(error) = conversation.await {
            // A client that has gone needs no answer.
            let _ = tokio::time::timeout(HANDSHAKE, socket.send(complaint("FATAL", code(&error), &error.1))).await;
        }
    }

    /// Answers the requests for encryption that may come first. `None` if the client has gone.
    async fn encrypt(&self, mut socket: Socket) -> IoResult<Option<Socket>> {
        loop {
            match (socket.next().await.transpose()?, &self.tls) {
                (Some(Message::SslNegotiation(Encryption::PostgresGss(_))), _) => {
                    socket.send(Answer::GssEncResponse(GssEncResponse::Refuse)).await?
                }
                (Some(Message::SslNegotiation(Encryption::PostgresSsl(_))), None) => {
                    socket.send(Answer::SslResponse(SslResponse::Refuse)).await?
                }
                (Some(Message::SslNegotiation(Encryption::PostgresSsl(_))), Some(tls)) => {
                    socket.send(Answer::SslResponse(SslResponse::Accept)).await?;
                    // Whatever came unencrypted behind the request is dropped.
                    let parts = socket.into_parts();
                    let Either::Left(plain) = parts.io else { return Ok(None) };
                    socket = Framed::new(Either::Right(Box::new(tls.accept(plain).await?)), parts.codec);
                }
                (Some(Message::SslNegotiation(_)), _) => {
                    socket.codec_mut().0.awaiting_frontend_ssl = false;
                    return Ok(Some(socket));
                }
                _ => return Ok(None),
            }
        }
    }

    /// The password is a token, and the names of user and database do not count. `None` if the client wants no session.
    async fn admit(&self, socket: &mut Socket) -> Result<Option<(Reader, SessionZone)>> {
        let startup = match socket.next().await.transpose()? {
            Some(Message::Startup(startup)) => startup,
            Some(Message::CancelRequest(request)) => {
                let key = request.secret_key.as_i32().map(|secret| [request.pid, secret]);
                key.and_then(|key| self.sessions.lock().get(&key)?.upgrade()).inspect(|query| query.notify_waiters());
                return Ok(None);
            }
            _ => return Ok(None),
        };
        socket.codec_mut().0.awaiting_frontend_startup = false;
        if self.tls.is_some() && matches!(socket.get_ref(), Either::Left(_)) {
            return Err(Error(StatusCode::UNAUTHORIZED, "this server needs TLS; connect with sslmode=require".into()));
        }
        if startup.protocol_number_minor > 0 {
            let older = NegotiateProtocolVersion::new(ProtocolVersion::PROTOCOL3_0.into(), Vec::new());
            socket.feed(Answer::NegotiateProtocolVersion(older)).await?;
        }
        let mut secret = None;
        if !self.tokens.is_empty() {
            socket.send(Answer::Authentication(Authentication::CleartextPassword)).await?;
            let Some(Message::PasswordMessageFamily(message)) = socket.next().await.transpose()? else {
                return Ok(None);
            };
            secret = message.into_password().ok().map(|it| it.password);
        }
        let reader = Reader::new(&self.services, self.tokens.grant(secret.as_ref().map(String::as_bytes)))?;
        Ok(Some((reader, SessionZone::new(Zone::Named(self.services.sql.zone), &startup.parameters)?)))
    }

    /// Returns what tells the session to cancel its query.
    async fn welcome(&self, socket: &mut Socket, zone: Zone) -> Result<Arc<Notify>> {
        let (key, cancelled) = (rand::random::<[i32; 2]>().map(i32::saturating_abs), Arc::new(Notify::new()));
        self.sessions.lock().retain(|_, session| session.strong_count() > 0);
        self.sessions.lock().insert(key, Arc::downgrade(&cancelled));
        socket.feed(Answer::Authentication(Authentication::Ok)).await?;
        for (name, value) in weir_sql::list_postgres_settings(zone) {
            socket.feed(Answer::ParameterStatus(ParameterStatus::new(name.into(), value))).await?;
        }
        socket.feed(Answer::BackendKeyData(BackendKeyData::new(key[0], SecretKey::I32(key[1])))).await?;
        Ok(cancelled)
    }
}

impl From<pgwire::error::PgWireError> for Error {
    fn from(error: pgwire::error::PgWireError) -> Self {
        Self::bad_request(ErrorInfo::from(error).message)
    }
}
