//! Queries, jobs and corrections on Apache DataFusion Ballista, over the archive in an object store.
//!
//! ```text
//! query process, corrector ─► plan with lists of files ─► scheduler ─► executors ─► S3
//! ```
//! Functions travel by name, so every node is a `weir` with the same configuration. The server keeps the catalog, and its
//! snapshot keeps the files from deletion while a plan runs.

mod codec;
mod corrections;
mod nodes;

use std::sync::Arc;

use ballista_core::extension::{SessionConfigExt, SessionStateExt};
use chrono_tz::Tz;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};

pub use corrections::Corrections;
pub use nodes::Node;

/// A plan carries the rows that are not yet in the archive.
const MAX_MESSAGE: usize = 256 << 20;
/// How many tasks a join or an aggregate is shared among.
const PARTITIONS: usize = 16;

/// Nodes that differ in this would give wrong answers together. It travels as the name of each job.
fn signature(zone: Tz) -> String {
    format!("Weir {} with timezone {zone}", env!("CARGO_PKG_VERSION"))
}

fn settings(zone: Tz) -> SessionConfig {
    let config = weir_sql::settings().with_target_partitions(PARTITIONS).upgrade_for_ballista();
    let config =
        config.with_ballista_job_name(&signature(zone)).with_ballista_grpc_client_max_message_size(MAX_MESSAGE);
    config.with_ballista_logical_extension_codec(Arc::new(codec::Codec::default()))
}

/// A session that runs its plans at a scheduler.
pub fn connect(scheduler: &str, zone: Tz) -> Result<SessionContext> {
    let state = SessionStateBuilder::new_with_default_features().with_config(settings(zone)).build();
    let context = weir_sql::add_functions(state.upgrade_for_ballista(format!("http://{scheduler}"))?, zone)?;
    Ok(context)
}
