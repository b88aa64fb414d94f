//! Why another server could not be used, and how long it is waited for.

use std::time::Duration;

use reqwest::{Response, header};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Gives a server a minute to answer.
pub(crate) async fn patiently<T, E: Into<Failure>>(work: impl Future<Output = Result<T, E>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(Duration::from_secs(60), work).await;
    answer.map_err(|_| Failure::new("it has not answered for a minute"))?.map_err(Into::into)
}

/// Why a server could not be used this time.
pub struct Failure {
    pub reason: String,
    /// How long it asked to be left alone.
    pub wait: Duration,
}

impl Failure {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), wait: Duration::ZERO }
    }

    /// Says first what could not be done.
    pub fn within(self, what: impl std::fmt::Display) -> Self {
        Self { reason: format!("{what}: {}", self.reason), ..self }
    }

    pub(crate) fn answered(response: &Response) -> Self {
        let text = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()).unwrap_or("");
        let until = || (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - chrono::Utc::now()).to_std().ok();
        let wait = text.parse().ok().map(Duration::from_secs).or_else(until).unwrap_or_default();
        Self { reason: format!("it answers {}", response.status()), wait: wait.min(LONGEST_RETRY_AFTER) }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    /// Only the innermost cause is named. The outer ones quote the URL, which may hold a key.
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::new(causes.last().unwrap_or(&error).to_string())
    }
}
