//! The HTTP API over both layers, and SQL by the Postgres protocol and Arrow Flight SQL.
//!
//! Every HTTP request first passes the [`gate`]: host, origin and token. Commands reach a running
//! server through a second, private listener, which also has the routes in [`control`].

mod access;
mod alerts;
mod body;
mod components;
mod console;
mod control;
mod definitions;
mod devices;
mod edges;
mod error;
mod events;
mod flight;
mod formulas;
mod gate;
mod imports;
mod jobs;
mod map;
mod monitor;
mod openapi;
mod postgres;
mod query;
mod server;
mod sql_server;
mod streams;
mod trial;
mod views;

use std::sync::Arc;

use chrono_tz::Tz;
use weir_batch::Corrector;
use weir_batch::jobs::Jobs;
use weir_edge::{Hub, Upstream};
use weir_ingest::Ingest;
use weir_notify::{Alerts, Sinks};
use weir_speed::Speed;
use weir_sql::Sql;

pub use components::{ComponentState, States, components_table};
pub use definitions::{Change, Configuration};
pub use formulas::Formulas;
pub use imports::Imported;
pub use jobs::Ran;
pub use server::{HttpConfig, Server};
pub use sql_server::{Protocol, SqlConfig, SqlServer};
pub use trial::Drafts;

/// The prefix of the tables that describe Weir itself.
pub const SYSTEM_PREFIX: &str = "weir_";

/// The parts of a running Weir that the API serves.
pub struct Services {
    pub ingest: Ingest,
    pub speed: Arc<Speed>,
    pub corrector: Arc<Corrector>,
    pub jobs: Arc<Jobs>,
    pub sql: Arc<Sql>,
    pub alerts: Arc<Alerts>,
    pub sinks: Sinks,
    pub hub: Option<Arc<Hub>>,
    /// Set once it serves, if it is an edge.
    pub upstream: std::sync::OnceLock<Arc<Upstream>>,
    pub drafts: Drafts,
    pub zone: Tz,
    /// Set once it serves.
    pub configuration: std::sync::OnceLock<std::sync::Weak<dyn Configuration>>,
}

impl Services {
    /// Reads the parameter `name`.
    fn time(&self, name: &str, text: &Option<String>) -> error::Result<Option<i64>> {
        let reading = weir_ingest::Reading::plain(weir_ingest::Format::Csv, self.zone);
        let wrong = |_| {
            error::Error::bad_request(format!(
                "`{name}` is not an ISO 8601 time or an epoch from 1990 on; in a URL, write + as %2B"
            ))
        };
        text.as_ref().map(|text| weir_ingest::parse_time(text.as_bytes(), &reading).map_err(wrong)).transpose()
    }
}

/// The state of one listener's handlers.
struct App {
    services: Arc<Services>,
    basemap: Option<console::Basemap>,
    bodies: body::Bodies,
    latest: views::Cache,
    /// Reads of a view's history that run at once.
    scans: tokio::sync::Semaphore,
    stop: tokio_util::sync::CancellationToken,
}

impl std::ops::Deref for App {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

type State = axum::extract::State<Arc<App>>;
type Caller = axum::Extension<Arc<weir_ingest::access::Grant>>;

/// Runs work that blocks, away from the threads that serve connections.
async fn blocking<T: Send + 'static, E: Into<error::Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> error::Result<T> {
    tokio::task::spawn_blocking(work).await?.map_err(Into::into)
}

/// As [`blocking`], for long work, which is told when its caller has gone.
async fn while_wanted<T: Send + 'static, E: Into<error::Error> + Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T, E> + Send + 'static,
) -> error::Result<T> {
    let gone = tokio_util::sync::CancellationToken::new();
    let _present = gone.clone().drop_guard();
    blocking(move || work(&|| gone.is_cancelled())).await
}
