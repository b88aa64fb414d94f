//! The HTTP client of polls, webhooks and an edge's link.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response};
use url::Url;

use crate::access::{Secret, Text};
use crate::remote::{Address, Remote, is_secure, scheme, trusting_none};
use crate::{Error, Failure, Result};

const MAX_REDIRECTS: usize = 5;

/// What a [`Resource`] is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Only this follows redirects, since a POST would lose its body.
    Fetch,
    Post,
    /// To another Weir, where every byte counts, and Weir's own heartbeats watch the connection.
    Link,
}

/// One URL, and a client that sends its headers.
#[derive(Clone)]
pub struct Resource {
    client: Client,
    pub url: Url,
    login: Option<(String, String)>,
}

impl Remote {
    pub(crate) fn resource(
        self,
        own: &Option<BTreeMap<String, Text>>,
        timeout: Duration,
        purpose: Purpose,
    ) -> Result<Resource> {
        let (mut headers, mut client, fetched) = (HeaderMap::new(), Client::builder(), purpose == Purpose::Fetch);
        let may_use_tls = fetched || self.ca.is_some() || is_secure(self.address.url.scheme());
        client = client.tls_backend_preconfigured(if may_use_tls { self.tls()? } else { trusting_none()? });
        let Self { address: Address { url, .. }, login, .. } = self;
        headers.extend(fetched.then_some((header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"))));
        client = match purpose {
            Purpose::Link => client.tcp_keepalive(None).tcp_keepalive_interval(None).tcp_keepalive_retries(None),
            _ => client.user_agent(concat!("weir/", env!("CARGO_PKG_VERSION"))),
        };
        for (name, text) in own.iter().flatten() {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(text.read()?).ok());
            let (name, value) =
                header.ok_or_else(|| Error::Config(format!("in `headers`, {name:?} is not a valid header")))?;
            headers.insert(name, value);
        }
        // Secrets go to the configured server alone, and nothing falls back from TLS.
        let has_secret = login.is_some() || own.iter().flatten().any(|(_, text)| matches!(text, Text::Secret(_)));
        let home = url.clone();
        let redirects = Policy::custom(move |hop| {
            let leaves = hop.url().origin() != home.origin()
                && (has_secret || is_secure(home.scheme()) && !is_secure(hop.url().scheme()));
            match hop.previous().len() {
                _ if !fetched => hop.stop(),
                _ if leaves => hop.error("it redirects to another server; name that one in `connect`"),
                ..=MAX_REDIRECTS => hop.follow(),
                _ => hop.error("it redirects too often"),
            }
        });
        let unusable =
            |error: reqwest::Error| Error::Config(format!("cannot set up its connection: {}", error.without_url()));
        client = client.default_headers(headers).redirect(redirects).referer(false).timeout(timeout);
        Ok(Resource { client: client.build().map_err(unusable)?, url, login })
    }
}

impl Resource {
    /// A route of another Weir's API. Off loopback it must use TLS. `ca` is relative to `base`.
    pub fn of_weir(url: &str, route: &str, token: &Secret, ca: &Option<PathBuf>, base: &Path) -> Result<Self> {
        let address = Address::parse(&format!("{}{route}", url.trim_end_matches('/')))?;
        if !(scheme(url) == "https" || scheme(url) == "http" && address.is_loopback() && ca.is_none()) {
            return Err(Error::Config("it connects to https://, or on loopback and without `ca`, to http://".into()));
        }
        let headers = [("authorization".into(), Text::Plain(format!("Bearer {}", token.read_strong()?)))];
        Remote::new(address, (&None, &None), ca, base)?.resource(&Some(headers.into()), Duration::MAX, Purpose::Link)
    }

    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.client.request(method, self.url.clone());
        match &self.login {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }
}

/// Stops reading once it has more than `most` bytes.
pub async fn read_body(response: &mut Response, most: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(piece) = response.chunk().await.map_err(reqwest::Error::without_url)?
    {
        body.extend_from_slice(&piece);
    }
    Ok(body)
}
