//! Decides whether a request gets in, and with what rights.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use weir_ingest::access::Tokens;

use crate::error::{Error, Result};

pub(crate) struct Gate {
    pub tokens: Tokens,
    /// The names under which the server may be asked, beside `localhost` and its addresses.
    pub hosts: Vec<String>,
    /// The other sites whose pages may call it.
    pub origins: Vec<String>,
    pub on_loopback: bool,
    /// Whether it guards a source's own listener, where every path takes records.
    pub for_devices: bool,
}

/// Marks a request that came with a configured token.
#[derive(Clone)]
pub(crate) struct Authenticated;

const TOKEN: &str = "token=";

/// Whether a part of a query is the token.
pub(crate) fn is_token(pair: &[u8]) -> bool {
    pair.starts_with(TOKEN.as_bytes())
}

pub(crate) async fn guard(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let origin = match gate.check_site(&request) {
        Ok(origin) => origin,
        Err(error) => return error.into_response(),
    };
    let secret = gate.secret(&request);
    let mut response = match gate.tokens.grant(secret.as_deref()) {
        _ if request.method() == Method::OPTIONS && origin.is_some() => (
            StatusCode::NO_CONTENT,
            [
                (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, last-event-id"),
                (header::ACCESS_CONTROL_ALLOW_METHODS, "PUT, DELETE"),
            ],
        )
            .into_response(),
        Some(grant) => {
            request.extensions_mut().insert(grant);
            if !gate.tokens.is_empty() {
                request.extensions_mut().insert(Authenticated);
            }
            next.run(request).await
        }
        None if is_public(request.uri().path()) && !gate.for_devices => next.run(request).await,
        None => Error(StatusCode::UNAUTHORIZED, "send a valid token as `Authorization: Bearer TOKEN`".into())
            .into_response(),
    };
    let (has_body, headers) = (response.status() != StatusCode::NO_CONTENT, response.headers_mut());
    if has_body {
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    headers.extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

/// These say nothing of the data.
fn is_public(path: &str) -> bool {
    ["/", "/health", "/openapi.json", "/docs"].contains(&path)
        || ["/docs/", "/console/"].iter().any(|folder| path.starts_with(folder))
}

fn text(request: &Request, name: header::HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// The token of an `Authorization` header: a bearer's, or the password of basic authentication.
pub(crate) fn secret_in(header: &str, takes_password: bool) -> Option<Vec<u8>> {
    let (scheme, secret) = header.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" | "token" => Some(secret.trim().into()),
        "basic" if takes_password => {
            let login = BASE64_STANDARD_NO_PAD.decode(secret.trim().trim_end_matches('=')).ok()?;
            Some(login.splitn(2, |&byte| byte == b':').nth(1)?.into())
        }
        _ => None,
    }
}

impl Gate {
    /// Where records are taken, a token may also come as a password or in the query, since many
    /// devices can set nothing but a URL.
    fn secret(&self, request: &Request) -> Option<Vec<u8>> {
        let for_records = self.for_devices || request.uri().path().starts_with("/v1/streams/");
        let Some(header) = text(request, header::AUTHORIZATION).filter(|value| value.contains(' ')) else {
            let secret =
                request.uri().query().filter(|_| for_records)?.split('&').find_map(|pair| pair.strip_prefix(TOKEN))?;
            return Some(percent_encoding::percent_decode_str(secret).collect());
        };
        // A browser keeps a password and sends it unasked, so it counts only for devices.
        secret_in(header, self.for_devices)
    }

    /// Keeps out pages of other sites, also those that point their own name at this address.
    /// Returns the origin if it is another site that is allowed.
    fn check_site(&self, request: &Request) -> Result<Option<HeaderValue>> {
        let refuse = |what: &str, setting: &str| {
            Error(StatusCode::FORBIDDEN, format!("this {what} is not allowed; list it in `{setting}`"))
        };
        let host = text(request, header::HOST);
        if host.is_some_and(|host| !host.parse().is_ok_and(|host: Authority| self.is_own(host.host()))) {
            return Err(refuse("Host", "http.hosts"));
        }
        match text(request, header::ORIGIN) {
            None => Ok(None),
            Some(origin) if self.origins.iter().any(|allowed| allowed == origin) => {
                Ok(request.headers().get(header::ORIGIN).cloned())
            }
            Some(origin) if origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host) => Ok(None),
            Some(_) => Err(refuse("Origin", "http.origins")),
        }
    }

    fn is_own(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.on_loopback)
            || self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(host))
    }
}
