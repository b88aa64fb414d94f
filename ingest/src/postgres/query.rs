//! Polls a query for the rows past a cursor column.
//!
//! Transactions commit out of order, so a row can appear behind the cursor. A poll therefore finds the greatest value,
//! waits for the open transactions that may yet add a lower one, and reads no further than that value.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio_postgres::Client;
use weir_store::{Bookmark, quoted};
use xxhash_rust::xxh3::xxh3_64;

use super::Database;
use crate::connection::Context;
use crate::failure::patiently;
use crate::remote::Remote;
use crate::{Failure, Framing, Result};

const COMMIT_ROWS: usize = 1 << 14;
const COMMIT_BYTES: usize = 4 << 20;
/// The most rows that may share one value of the cursor.
const MAX_TIES: usize = 100_000;
const WRITERS_PAUSE: Duration = Duration::from_millis(50);
/// A wait for writers that lasts this long is the source's problem.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// The other transactions that may write to a table which this one has read.
const WRITERS: &str = "SELECT coalesce(array_agg(DISTINCT other.virtualtransaction), '{}') \
    FROM pg_locks own JOIN pg_locks other USING (database, relation) \
    WHERE own.pid = pg_backend_pid() AND other.mode = 'RowExclusiveLock'";
/// `now()` is the start of a transaction, which may touch the table much later. So with a time as the cursor, all count.
const OPEN: &str = "SELECT coalesce(array_agg(DISTINCT virtualtransaction), '{}') \
    FROM pg_locks JOIN pg_stat_activity USING (pid) \
    WHERE datname = current_database() AND usesysid IS NOT NULL AND application_name <> 'weir'";
const ARE_WRITING: &str = "SELECT EXISTS (SELECT FROM pg_locks WHERE virtualtransaction = ANY($1))";

#[derive(Clone)]
pub(crate) struct Query {
    database: Database,
    /// As an item of FROM, named `weir`.
    rows: String,
    cursor: String,
    pub every: Duration,
}

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    /// The cursor's last value that was read, as the database writes it.
    value: Option<String>,
    /// The hashes of the rows with that value, since more of them may come.
    ties: Vec<u64>,
}

impl Query {
    pub(crate) fn new(remote: Remote, query: &str, cursor: &str, every: Duration) -> Result<Self> {
        let rows = format!("(\n{}\n) weir", query.trim_end().trim_end_matches(';'));
        Ok(Self { database: Database::new(remote)?, rows, cursor: cursor.into(), every })
    }

    pub(crate) async fn run(&self, context: &Context) -> Result<(), Failure> {
        let outcome = context.inlet.stop.run_until_cancelled(self.follow(context)).await;
        outcome.unwrap_or(Ok(())).map_err(|failure| failure.within(format!("cannot query {}", self.database.host)))
    }

    async fn follow(&self, context: &Context) -> Result<(), Failure> {
        let (mut client, rows, column) = (self.database.connect().await?, &self.rows, quoted(&self.cursor));
        let settings =
            "SET default_transaction_read_only = on; SET DateStyle = ISO; SET TimeZone = UTC; SET lock_timeout = '30s'";
        patiently(client.batch_execute(settings)).await?;
        let statement = patiently(client.prepare(&format!("SELECT weir.{column}, * FROM {rows}"))).await?;
        let kind = statement.columns()[0].type_();
        // A column that the stream does not read, such as an age, may differ from poll to poll.
        let is_read = |own: &str| {
            own == self.cursor
                || context
                    .plan
                    .names
                    .iter()
                    .any(|name| name.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case(own)))
        };
        let read = statement.columns().iter().map(|column| column.name()).filter(|name| is_read(name));
        let read = Vec::from_iter(read.map(|name| format!("weir.{}", quoted(name)))).join(", ");
        let value = |number: u8| format!("${number}::text::{}.{}", quoted(kind.schema()), quoted(kind.name()));
        let rivals = if kind.name().starts_with("timestamp") { OPEN } else { WRITERS };
        let greatest = format!("SELECT max(weir.{column})::text FROM {rows}");
        let between = format!(
            "SELECT weir.{column}::text, row_to_json(weir.*)::text, ROW({read})::text FROM {rows} \
             WHERE ($1::text IS NULL OR weir.{column} >= {}) AND weir.{column} <= {} ORDER BY weir.{column}",
            value(1),
            value(2)
        );
        loop {
            if let Some(last) = safe_value(context, &mut client, &greatest, rivals).await? {
                self.read(context, &client, &between, last).await?;
            }
            context.works();
            tokio::time::sleep(self.every).await;
        }
    }

    async fn read(&self, context: &Context, client: &Client, query: &str, last: String) -> Result<(), Failure> {
        // Another query or database has other rows behind the same value.
        let Self { database, rows, cursor, .. } = self;
        let origin = format!("{} {:?} {rows} {cursor}", database.host, database.config.get_dbname());
        let name = format!("{}/{:x}", context.note_name("postgres"), xxh3_64(origin.as_bytes()));
        let noted = context.inlet.store.snapshot().bookmark(&name).map(serde_json::from_str).transpose()?;
        let (mut place, mut seen): (Place, HashMap<u64, usize>) = (noted.unwrap_or_default(), HashMap::new());
        place.ties.iter().for_each(|&hash| *seen.entry(hash).or_default() += 1);
        let mut rows = std::pin::pin!(patiently(client.query_raw(query, [place.value.clone(), Some(last)])).await?);
        let (mut delivery, mut count, mut bytes) = (context.delivery(Framing::Message), 0, 0);
        let bookmark = |place: &Place| serde_json::to_string(place).map(|value| Bookmark { name: name.clone(), value });
        while let Some(row) = patiently(rows.try_next()).await? {
            let (value, record): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
            let hash = xxh3_64(row.try_get::<_, &str>(2)?.as_bytes());
            if let Some(times) = seen.get_mut(&hash).filter(|times| **times > 0) {
                *times -= 1;
                continue;
            }
            if place.value.as_deref() != Some(value) {
                place = Place { value: Some(value.into()), ties: Vec::new() };
            }
            if place.ties.len() == MAX_TIES {
                let cursor = &self.cursor;
                return Err(Failure::new(format!(
                    "more than {MAX_TIES} rows have the same `{cursor}`; choose a finer `cursor`"
                )));
            }
            place.ties.push(hash);
            delivery.message(b"", record.as_bytes(), record.len()).await?;
            (count, bytes) = (count + 1, bytes + record.len());
            if count == COMMIT_ROWS || bytes >= COMMIT_BYTES {
                delivery.commit(bookmark(&place)?).await?;
                (count, bytes) = (0, 0);
            }
        }
        if count > 0 {
            delivery.commit(bookmark(&place)?).await?;
        }
        Ok(())
    }
}

/// The greatest value of the cursor, once no row can appear before it.
async fn safe_value(
    context: &Context,
    client: &mut Client,
    greatest: &str,
    rivals: &str,
) -> Result<Option<String>, Failure> {
    let (transaction, began) = (client.transaction().await?, Instant::now());
    let value = patiently(transaction.query_one(greatest, &[])).await?.try_get(0)?;
    let writers: Vec<String> = transaction.query_one(rivals, &[]).await?.try_get(0)?;
    transaction.commit().await?;
    while !writers.is_empty() && client.query_one(ARE_WRITING, &[&writers]).await?.try_get(0)? {
        if began.elapsed() > LONG_WAIT {
            context.inlet.report(Some("it waits for an open transaction, which may yet add earlier rows".into()));
        }
        tokio::time::sleep(WRITERS_PAUSE).await;
    }
    Ok(value)
}
