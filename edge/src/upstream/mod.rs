//! The `[upstream]` section: sends one message after another to the hub, as large and as often as the link bears.

mod channels;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use weir_ingest::access::Secret;
use weir_ingest::{Failure, Resource, Stream, read_body};
use weir_speed::Speed;
use weir_store::time::{SECOND, Span};
use weir_store::{Bytes, Names};

use crate::detector::Detector;
use crate::message::Cursors;
use crate::{Error, Link, ROUTE, Result};
use channels::{Allowance, Channels, Draft};

const TICK: Duration = Duration::from_millis(100);
/// The rows of a message.
const ROWS: std::ops::RangeInclusive<usize> = 64..=1 << 17;
const FIRST_ROWS: usize = 2048;
/// Messages grow while an exchange is quicker than this, and shrink while it is slower.
const EXCHANGE: std::ops::Range<Duration> = Duration::from_secs(2)..Duration::from_secs(8);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The rows of a message take about this long to earn from the budget, at a guess of their size.
const BUDGET_SECONDS: u64 = 10;
const ROW_BYTES: u64 = 10;
const MAX_ANSWER: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpstreamConfig {
    /// The hub's API: an `https://` URL, or on loopback `http://`. Required.
    connect: String,
    /// A secret: that of this edge's token at the hub. Required.
    token: Secret,
    /// A PEM file, for `https://`. Default: the system's roots.
    ca: Option<PathBuf>,
    /// The stream that it sends, or a list of them. Default: all.
    pub streams: Option<Names>,
    /// Or `"never"`. When rows go, beside their [partials](edges.md#partials).
    /// Default: `"later"` with a `budget`, or else `"now"`.
    raw: Option<Raw>,
    /// The bytes a second for raw rows, such as `"20kB"`. Only with `"later"`. Default: none.
    budget: Option<Bytes>,
    /// How often it sends rows, from `"100ms"` to `"10m"`. Default: `"1s"` with `"now"`, or else `"25s"`.
    every: Option<Span>,
}

/// When a stream's own rows are sent.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Raw {
    /// Partials go first only while a slow link has a backlog.
    Now,
    /// After their partials.
    Later,
    Never,
}

pub struct Upstream {
    hub: Resource,
    streams: Option<Names>,
    raw: Raw,
    budget: Option<u64>,
    /// How often it sends rows, and how long it is silent at most.
    every: Duration,
    heartbeat: Duration,
    /// Once it runs.
    status: Mutex<Option<(Detector, Link)>>,
}

impl Upstream {
    /// This reads its secret. Paths are relative to `base`.
    pub fn new(config: &UpstreamConfig, base: &Path) -> Result<Arc<Self>> {
        let refuse = |reason: &dyn std::fmt::Display| Error::Invalid(format!("upstream: {reason}"));
        let hub = Resource::of_weir(&config.connect, ROUTE, &config.token, &config.ca, base)
            .map_err(|error| refuse(&error))?;
        let raw = config.raw.unwrap_or(if config.budget.is_some() { Raw::Later } else { Raw::Now });
        if config.budget.is_some_and(|budget| budget.0 == 0 || raw != Raw::Later) {
            return Err(refuse(&"a `budget` is above 0, and applies only to raw = \"later\""));
        }
        // A hub closes a connection that is idle for 30 s, and a new one costs more than a heartbeat.
        let every = config.every.unwrap_or(Span(if raw == Raw::Now { SECOND } else { 25 * SECOND })).duration();
        if !(TICK..=Duration::from_secs(600)).contains(&every) {
            return Err(refuse(&"its `every` is from 100ms to 10m"));
        }
        let (streams, budget, heartbeat) =
            (config.streams.clone(), config.budget.map(|it| it.0), every.max(Duration::from_secs(5)));
        Ok(Arc::new(Self { hub, streams, raw, budget, every, heartbeat, status: Mutex::default() }))
    }

    pub fn link(&self, now: i64) -> Option<Link> {
        let status = self.status.lock();
        let (detector, Link { backlog_bytes, rows_until, partials_until, bytes, problem, .. }) = status.clone()?;
        let name = self.hub.url.host_str().unwrap_or_default().into();
        Some(Link {
            name,
            kind: "upstream",
            backlog_bytes,
            rows_until,
            partials_until,
            bytes,
            problem,
            ..detector.link(now)
        })
    }

    fn note<T>(&self, now: i64, change: impl FnOnce(&mut Detector, &mut Link) -> T) -> T {
        let mut status = self.status.lock();
        let (detector, link) = status.get_or_insert_with(|| (Detector::new(now), Link::default()));
        let before = link.problem.clone();
        let outcome = change(detector, link);
        match &link.problem {
            Some(problem) if link.problem != before => tracing::warn!("upstream: {problem}"),
            None if before.is_some() => tracing::info!("upstream: sending again"),
            _ => {}
        }
        outcome
    }

    /// Runs until `stop`. `streams` gives those that are defined at the time.
    pub async fn run(
        self: Arc<Self>,
        speed: Arc<Speed>,
        streams: impl Fn() -> Vec<Arc<Stream>>,
        stop: CancellationToken,
    ) {
        let (clock, channels) = (speed.store().clock().clone(), Arc::new(Mutex::new(Channels::new(speed, self.raw))));
        let (mut rows, mut failures, mut delay) = (FIRST_ROWS, 0, Duration::ZERO);
        let most = self.budget.map_or(*ROWS.end(), |it| (it.saturating_mul(BUDGET_SECONDS) / ROW_BYTES) as usize);
        let (mut raw_at, mut heartbeat_at) = (Instant::now(), Instant::now());
        while !stop.is_cancelled() {
            let (mut own, began) = (streams(), Instant::now());
            own.retain(|stream| self.streams.as_ref().is_none_or(|names| names.list().contains(&stream.spec.name)));
            let allowance = Allowance {
                rows,
                raw_rows: (began >= raw_at).then(|| rows.min(most).clamp(*ROWS.start(), *ROWS.end())),
                must_send: began >= heartbeat_at,
                timing: [self.heartbeat, delay].map(|it| it.as_millis() as u32),
            };
            let exchange = async {
                let drafting = channels.clone();
                let draft = tokio::task::spawn_blocking(move || drafting.lock().draft(&own, allowance)).await??;
                let Some(draft) = draft else { return Ok(None) };
                let patience = self.note(clock.now(), |detector, link| {
                    (link.backlog_bytes, link.bytes) = (Some(draft.owed), link.bytes + draft.message.len() as u64);
                    Duration::from_micros(detector.patience() as u64)
                });
                // Its own silence must end before the hub's patience does, unless the link has proved slower than that.
                let (sent, timeout) =
                    (Instant::now(), (patience - self.heartbeat.min(patience / 2)) / 2 * (1 + failures / 2).min(8));
                let cursors = self.post(draft.message.clone(), timeout).await?;
                Ok::<_, Failure>(Some((draft, cursors, sent.elapsed())))
            };
            let pause = match stop.run_until_cancelled(exchange).await {
                None | Some(Ok(None)) => TICK,
                Some(Ok(Some((draft, cursors, took)))) => {
                    let Draft { raw_bytes, has_more, is_full, .. } = draft;
                    (failures, delay, heartbeat_at) = (0, took, began + self.heartbeat);
                    self.note(clock.now(), |detector, link| {
                        detector.observe(clock.now(), self.heartbeat.as_micros() as i64, took.as_micros() as i64);
                        let (problem, backlog_bytes) = (draft.problem.clone(), Some(draft.backlog));
                        *link = Link { problem, backlog_bytes, ..link.clone().reaching(&draft.reach) };
                    });
                    rows = if took > EXCHANGE.end {
                        rows / 2
                    } else if took < EXCHANGE.start && is_full {
                        2 * rows
                    } else {
                        rows
                    };
                    if cursors.is_some() {
                        heartbeat_at = began;
                    } else if allowance.raw_rows.is_some() {
                        let earned = self
                            .budget
                            .map_or(Duration::ZERO, |it| Duration::from_secs_f64(raw_bytes as f64 / it as f64));
                        raw_at = began + if has_more { earned } else { earned.max(self.every) };
                    }
                    channels.lock().confirm(draft, cursors, took);
                    Duration::ZERO
                }
                Some(Err(failure)) => {
                    self.note(clock.now(), |_, link| link.problem = Some(failure.reason));
                    (failures, rows, heartbeat_at) = (failures + 1, rows / 2, began);
                    // Edges that lost the hub together should not all come back together.
                    (TICK * 2u32.pow(failures.min(8))).min(LONGEST_PAUSE).mul_f64(rand::random_range(0.5..1.0))
                }
            };
            rows = rows.clamp(*ROWS.start(), *ROWS.end());
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
    }

    /// The hub's cursors, if the message was not based on them.
    async fn post(&self, message: Vec<u8>, timeout: Duration) -> Result<Option<Cursors>, Failure> {
        let request = self.hub.request(Method::POST).timeout(timeout).body(message);
        let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
        let body = read_body(&mut response, MAX_ANSWER).await?;
        match response.status().as_u16() {
            204 => Ok(None),
            200 => {
                Ok(Some(serde_json::from_slice(&body).map_err(|_| Failure::new("it does not answer as a hub does"))?))
            }
            status => {
                let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
                Err(Failure::new(format!(
                    "the hub answers {status}: {:.300}",
                    answer["error"].as_str().unwrap_or_default()
                )))
            }
        }
    }
}
