//! A worker's DataFusion session, and the way from a query's text to its rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use chrono_tz::Tz;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::physical_plan::EmptyRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use parking_lot::Mutex;

use crate::catalog::{Catalog, Tables};
use crate::conformance::guards::ShortCircuitFilters;
use crate::conformance::limits::SeparateLimitFromSort;
use crate::conformance::{Mode, Semantics, Zone};
use crate::functions::places::{self, Atlas};
use crate::functions::times;
use crate::protocol::Query;
use crate::provider::{StoredTable, location};
use crate::{
    Connect, Error, Result, corr, distribute, finite, guard, hourly, parameters, postgres, shortcuts, spatial,
};

pub(crate) struct Session {
    context: SessionContext,
    tables: Arc<Tables>,
    geography: Geography,
    /// The state for the most recent session zone that was not the configured one.
    other_zone: Mutex<Option<(Zone, SessionState)>>,
    connect: Option<Connect>,
}

/// The networks and areas of the views that the current query names.
#[derive(Default)]
struct Geography {
    networks: spatial::Networks,
    atlas: Arc<Mutex<Atlas>>,
}

pub fn settings() -> SessionConfig {
    let mut config =
        SessionConfig::new().with_information_schema(true).with_default_catalog_and_schema("weir", "public");
    let options = config.options_mut();
    options.execution.time_zone = Some("UTC".into());
    options.execution.parquet.bloom_filter_on_read = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    config
}

/// `zone` is the configured zone.
fn create_context(
    runtime: Arc<RuntimeEnv>,
    tables: &Arc<Tables>,
    zone: Tz,
    geography: &Geography,
) -> Result<SessionContext> {
    let state = SessionStateBuilder::new_with_default_features().with_config(settings()).with_runtime_env(runtime);
    let context = add_functions_with(shortcuts::add(state, tables).build(), zone, geography)?;
    context.register_catalog("weir", Catalog::of(tables.clone()));
    Ok(context)
}

fn add_functions_with(
    state: SessionState,
    zone: Tz,
    geography: &Geography,
) -> datafusion::common::Result<SessionContext> {
    let mut physical_rules = state.physical_optimizers().to_vec();
    physical_rules.insert(0, Arc::new(SeparateLimitFromSort));
    physical_rules.push(Arc::new(ShortCircuitFilters));
    let state = SessionStateBuilder::new_from_existing(state).with_physical_optimizer_rules(physical_rules).build();
    let context = SessionContext::new_with_state(get_semantics(Zone::Named(zone)).install(state)?);
    let scalars = times::functions(zone).into_iter().chain(places::functions(&geography.atlas));
    scalars
        .chain([crate::dialect::text_list(), finite::create_function()])
        .for_each(|function| context.register_udf(function));
    corr::create_functions()
        .into_iter()
        .chain([hourly::function()])
        .for_each(|function| context.register_udaf(function));
    spatial::functions(&geography.networks).for_each(|function| context.register_udwf(function));
    Ok(context)
}

/// Returns a session with Weir's functions in the configured `zone`, and without any view's areas or network.
pub fn add_functions(state: SessionState, zone: Tz) -> datafusion::common::Result<SessionContext> {
    add_functions_with(state, zone, &Geography::default())
}

fn get_semantics(zone: Zone) -> Semantics {
    Semantics { zone, mode: Mode::Query }
}

/// One that reaches the `remote` archive, and no file of this machine. It must be called within a Tokio runtime.
pub fn archive_runtime(builder: RuntimeEnvBuilder, remote: Option<&url::Url>) -> Result<Arc<RuntimeEnv>> {
    let runtime = builder.build_arc()?;
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    if let Some(url) = remote {
        let archive = weir_store::remote_archive(url, &tokio::runtime::Handle::current())?;
        runtime.register_object_store(location(true)?.as_ref(), archive);
    }
    Ok(runtime)
}

impl Session {
    pub(crate) fn open(query: &Query, connect: Option<Connect>) -> Result<Self> {
        let no_spilling = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        let runtime =
            archive_runtime(RuntimeEnvBuilder::new().with_disk_manager_builder(no_spilling), query.remote.as_ref())?;
        runtime.register_object_store(location(false)?.as_ref(), weir_store::local_archive(&query.folder)?);
        let (tables, geography) = Default::default();
        let context = create_context(runtime, &tables, query.zone, &geography)?;
        Ok(Self { context, tables, geography, other_zone: Mutex::default(), connect })
    }

    fn get_state_in(&self, zone: Zone) -> Result<SessionState> {
        let mut cached = self.other_zone.lock();
        let entry = match cached.take() {
            Some(entry) if entry.0 == zone => entry,
            _ => (zone, get_semantics(zone).install(self.context.state())?),
        };
        Ok(cached.insert(entry).1.clone())
    }

    /// The query sees `tables`, and nothing of what an earlier one was allowed.
    pub(crate) async fn run(
        &self,
        query: Query,
        tables: Vec<StoredTable>,
        values: RecordBatch,
    ) -> Result<SendableRecordBatchStream> {
        *self.tables.0.write() = tables.into_iter().map(|table| (table.about.name.clone(), Arc::new(table))).collect();
        // A cluster has no areas or networks, and its functions have the configured zone.
        let (semantics, has_configured_zone) =
            (get_semantics(query.session_zone), query.session_zone == Zone::Named(query.zone));
        let cluster = query.cluster.zip(self.connect);
        let cluster = cluster.filter(|_| query.networks.is_empty() && query.areas.is_empty() && has_configured_zone);
        *self.geography.networks.write() =
            query.networks.into_iter().map(|(name, network)| (name, network.into())).collect();
        self.geography.atlas.lock().named = query.areas;

        guard::check_length(&query.text, guard::MAX_TERMS)?;
        let about_catalog = if query.postgres { postgres::rewrite(&query.text, &self.tables)? } else { None };
        let (mut state, statement) = match about_catalog {
            Some(statement) => {
                let context =
                    create_context(self.context.runtime_env(), &self.tables, query.zone, &Geography::default())?;
                postgres::furnish(&context, query.session_zone).await?;
                (semantics.install(context.state())?, statement)
            }
            None if has_configured_zone => (self.context.state(), guard::parse_statement(&query.text)?),
            None => (self.get_state_in(query.session_zone)?, guard::parse_statement(&query.text)?),
        };
        state.mark_start_execution();
        let plan = guard::plan(&state, statement.clone(), values.schema_ref(), &query.gps_projections).await?;
        if query.only_describe {
            let parameters = Field::new_struct("parameters", parameters::described(&plan, values.schema_ref())?, true);
            // A plan may need its parameters' values to be rewritten. It is then described as it was planned.
            let columns = semantics.conform_plan(&state, plan.clone()).unwrap_or(plan).schema().fields().clone();
            let both = Schema::new(vec![Field::new_struct("columns", columns, true), parameters]);
            return Ok(Box::pin(EmptyRecordBatchStream::new(both.into())));
        }
        let plan = semantics.conform_plan(&state, parameters::bind(plan, &values, semantics)?)?;
        if let Some(((scheduler, above), connect)) = cluster
            && let Some(shipments) = distribute::shipments(&state, &plan, above).await?
        {
            let there = connect(&scheduler, query.zone)?;
            shipments.into_iter().try_for_each(|(name, table)| {
                let table = finite::nullify_columns(there.read_table(Arc::new(table))?)?;
                there.register_table(TableReference::bare(name), table.into_view()).map(drop)
            })?;
            let started = async {
                let state = there.state();
                let plan = guard::plan(&state, statement, values.schema_ref(), &query.gps_projections).await?;
                let plan = semantics.conform_plan(&state, parameters::bind(plan, &values, semantics)?)?;
                Ok::<_, Error>(there.execute_logical_plan(plan).await?.execute_stream().await?)
            };
            // Nothing has been sent yet. What fails this early is a plan that cannot travel.
            if let Ok(rows) = started.await {
                let (schema, blame) = (rows.schema(), move |error| {
                    DataFusionError::Context(format!("at the cluster {scheduler}"), Box::new(error))
                });
                return Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.map_err(blame))));
            }
        }
        let plan = state.create_physical_plan(&plan).await?;
        Ok(datafusion::physical_plan::execute_stream(plan, state.task_ctx())?)
    }
}
