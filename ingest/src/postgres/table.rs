//! Keeps a table equal to a sink's rows: one row for each `_id`, of its latest revision.

use bytes::Bytes;
use serde_json::{Map, Value};
use tokio_postgres::Client;
use weir_store::quoted;

use super::Database;
use crate::failure::patiently;
use crate::remote::Remote;
use crate::{Failure, Result};

pub(crate) struct Table {
    database: Database,
    /// Quoted, with its schema if one was named.
    name: String,
    client: Option<Client>,
}

impl Table {
    pub(crate) fn new(remote: Remote, name: &str) -> Result<Self> {
        let name = name.split('.').map(quoted).collect::<Vec<_>>().join(".");
        Ok(Self { database: Database::new(remote)?, name, client: None })
    }

    pub(crate) async fn send(&mut self, rows: &[Bytes]) -> Result<(), Failure> {
        let mut client = match self.client.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => self.database.connect().await?,
        };
        let objects =
            rows.iter().map(|row| serde_json::from_slice(row)).collect::<Result<Vec<Map<String, Value>>, _>>()?;
        patiently(self.write(&mut client, objects)).await?;
        self.client = Some(client);
        Ok(())
    }

    async fn write(&self, client: &mut Client, objects: Vec<Map<String, Value>>) -> Result<(), Failure> {
        let (rows, ends): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.contains_key("_id"));
        let (transaction, table) = (client.transaction().await?, &self.name);
        if let Some(first) = rows.first() {
            let statement = transaction.prepare(&format!("SELECT * FROM {table}")).await?;
            let names = statement.columns().iter().map(|column| column.name()).filter(|&name| first.contains_key(name));
            let names = Vec::from_iter(names.map(quoted));
            if !["_id", "_revision"].iter().all(|name| names.contains(&quoted(name))) {
                return Err(Failure::new(format!(
                    "{table} needs the columns _id text PRIMARY KEY and _revision bigint"
                )));
            }
            let updates = Vec::from_iter(names.iter().map(|name| format!("{name} = excluded.{name}"))).join(", ");
            let names = names.join(", ");
            let upsert = format!(
                "INSERT INTO {table} AS kept ({names}) SELECT {names} FROM json_populate_recordset(NULL::{table}, $1::text::json) \
                 ON CONFLICT (_id) DO UPDATE SET {updates} WHERE kept._revision <= excluded._revision"
            );
            transaction.execute(&upsert, &[&serde_json::to_string(&rows)?]).await?;
        }
        for end in ends {
            let (range, revision) = (&end["_replaces"], end["_revision"].as_i64());
            let delete = format!(
                "DELETE FROM {table} WHERE time >= $1::text::timestamptz AND time < $2::text::timestamptz AND _revision < $3"
            );
            transaction.execute(&delete, &[&range["from"].as_str(), &range["to"].as_str(), &revision]).await?;
        }
        Ok(transaction.commit().await?)
    }
}
