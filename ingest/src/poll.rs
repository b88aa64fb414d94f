//! Fetches a URL again and again, with conditional requests.

use std::time::Duration;

use reqwest::header::{self, HeaderMap};
use reqwest::{Method, StatusCode};
use tokio::time::Instant;

use crate::connection::Context;
use crate::failure::Failure;
use crate::resource::{Resource, read_body};
use crate::{Counts, Framing, MAX_MESSAGE, gunzip};

#[derive(Clone)]
pub(crate) struct Poll {
    resource: Resource,
    pub every: Duration,
    conditions: HeaderMap,
}

impl Poll {
    pub(crate) fn new(resource: Resource, every: Duration) -> Self {
        Self { resource, every, conditions: HeaderMap::new() }
    }

    pub(crate) async fn run(&mut self, context: &Context) -> Result<(), Failure> {
        loop {
            let (began, outcome) = (Instant::now(), self.once(context).await);
            let host = self.resource.url.host_str().unwrap_or_default();
            outcome.map_err(|failure| failure.within(format!("cannot poll {host}")))?;
            context.works();
            if !context.rest(self.every.saturating_sub(began.elapsed())).await {
                return Ok(());
            }
        }
    }

    async fn once(&mut self, context: &Context) -> Result<(), Failure> {
        let fetched = context.inlet.stop.run_until_cancelled(fetch(self)).await;
        let Some((body, newer)) = fetched.transpose()?.flatten() else { return Ok(()) };
        // The conditions change only once the answer is stored, so that none is missed.
        store(context, &body).await.inspect(|_| self.conditions = newer).and_then(usable)
    }
}

async fn store(context: &Context, body: &[u8]) -> Result<Counts, Failure> {
    let mut delivery = context.delivery(Framing::Message);
    delivery.message(b"", body, body.len()).await?;
    Ok(delivery.hand_over().await?.stored().await?)
}

/// An answer without one good record is a login page, or the like.
fn usable(counts: Counts) -> Result<(), Failure> {
    let reason = counts.reasons.first().filter(|_| counts.stored + counts.repeats + counts.filtered == 0);
    reason.map_or(Ok(()), |reason| Err(Failure::new(format!("its answer cannot be read: {}", reason.cause))))
}

/// The body, up to a little past the limit, and the conditions for the next request. `None` if nothing has changed.
async fn fetch(poll: &Poll) -> Result<Option<(Vec<u8>, HeaderMap)>, Failure> {
    let request = poll.resource.request(Method::GET).headers(poll.conditions.clone());
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    match response.status() {
        StatusCode::NOT_MODIFIED => return Ok(None),
        status if !status.is_success() => return Err(Failure::answered(&response)),
        _ => {}
    }
    let mut body = read_body(&mut response, MAX_MESSAGE).await?;
    let headers = response.headers();
    if body.len() <= MAX_MESSAGE && body.starts_with(&[0x1f, 0x8b]) {
        body = gunzip(&body)?;
    }
    // A file that changed within this very second may change again under the same Last-Modified.
    let modified = headers.get(header::LAST_MODIFIED).filter(|&time| headers.get(header::DATE) != Some(time));
    let conditions = [(header::IF_NONE_MATCH, headers.get(header::ETAG)), (header::IF_MODIFIED_SINCE, modified)];
    Ok(Some((body, conditions.into_iter().filter_map(|(name, value)| Some((name, value?.clone()))).collect())))
}
