//! A source that connects: it reads from one of its addresses until that fails, and then does as its policy says.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::connection::Context;
use crate::files::Files;
use crate::mqtt::client::{self, Broker};
use crate::poll::Poll;
use crate::{Attempts, Failure, RETURN_EVERY, kafka, postgres, tcp};

const RECONNECT: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(2);
/// A poll backs off up to this, or up to its usual pause if that is longer.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) enum Feed {
    Mqtt(Broker),
    Poll(Poll),
    Files(Files),
    /// A host and port.
    Tcp(String),
    Postgres(postgres::Query),
    Kafka(kafka::Topics),
}

impl Feed {
    pub(super) fn has_topic(&self) -> bool {
        matches!(self, Self::Mqtt(_) | Self::Files(_) | Self::Kafka(_))
    }

    fn pauses(&self) -> RangeInclusive<Duration> {
        match self {
            Self::Mqtt(_) | Self::Tcp(_) | Self::Kafka(_) => RECONNECT,
            Self::Files(files) if files.is_local() => files.every..=files.every,
            Self::Poll(Poll { every, .. })
            | Self::Files(Files { every, .. })
            | Self::Postgres(postgres::Query { every, .. }) => *every..=LONGEST_BACK_OFF.max(*every),
        }
    }

    /// Returns `Ok` once the source is stopped.
    async fn read(&mut self, context: &Context) -> Result<(), Failure> {
        match self {
            Self::Mqtt(broker) => client::run(context, broker).await,
            Self::Poll(poll) => poll.run(context).await,
            Self::Files(files) => files.run(context).await,
            Self::Tcp(address) => tcp::subscribe(context, address).await,
            Self::Postgres(query) => query.run(context).await,
            Self::Kafka(topics) => topics.run(context).await,
        }
    }
}

/// Runs until the source is stopped. `tried` is cancelled once the first attempt has worked or failed.
pub(super) async fn follow(mut feeds: Vec<(Feed, Context)>, mut attempts: Attempts, tried: CancellationToken) {
    let stop = feeds[0].1.inlet.stop.clone();
    while let Err(failure) = read(&mut feeds, &mut attempts, &tried).await
        && !stop.is_cancelled()
    {
        let (feed, context) = &feeds[attempts.place];
        if context.working.notified().now_or_never().is_some() {
            attempts.succeeded();
        }
        context.inlet.report(Some(failure.reason.clone()));
        tried.cancel();
        let next = stop.run_until_cancelled(attempts.failed(&failure, feed.pauses())).await;
        if !context.rest(next.map_or(Duration::ZERO, |next| next.pause)).await {
            return;
        }
    }
}

/// Reads from the address in use until that fails. Beside a fallback it tries the first, and keeps to that once it works.
async fn read(
    feeds: &mut [(Feed, Context)],
    attempts: &mut Attempts,
    tried: &CancellationToken,
) -> Result<(), Failure> {
    let Some(((first, home), others)) = feeds.split_first_mut() else { return Ok(()) };
    let (home, is_home) = (&*home, AtomicBool::new(attempts.place == 0));
    let mut main = std::pin::pin!(async {
        loop {
            if !is_home.load(Relaxed) {
                tokio::time::sleep(RETURN_EVERY).await;
            }
            let outcome = first.read(home).await;
            if is_home.load(Relaxed) {
                return outcome;
            }
        }
    });
    if let Some((feed, context)) = attempts.place.checked_sub(1).map(|at| &mut others[at]) {
        let mut spare = Box::pin(feed.read(context));
        loop {
            tokio::select! {
                biased;
                () = home.working.notified() => break,
                () = context.working.notified() => attempts.succeeded(),
                outcome = &mut spare => return outcome,
                outcome = &mut main => return outcome,
            }
        }
        is_home.store(true, Relaxed);
        attempts.place = 0;
        attempts.succeeded();
    }
    loop {
        tokio::select! {
            biased;
            () = home.working.notified() => attempts.succeeded(),
            outcome = &mut main => return outcome,
        }
        tried.cancel();
    }
}
