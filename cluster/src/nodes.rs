//! The scheduler and the executors.
//!
//! Ballista has no authentication. So it listens on 127.0.0.1 alone, and any other address is a relay to there that
//! admits only the allowed networks.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use ballista_core::config::{BALLISTA_JOB_NAME, TaskSchedulingPolicy};
use ballista_core::extension::SessionConfigExt;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use chrono_tz::Tz;
use datafusion::common::config_err;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_ingest::listen::Endpoint;
use weir_speed::View;
use weir_sql::ClusterConfig;

use crate::codec::Codec;
use crate::{MAX_MESSAGE, corrections, settings, signature};

/// An executor polls at least every 5 s. After this many without, its tasks go to the others.
const EXECUTOR_TIMEOUT: u64 = 15;
const INNER: Ipv4Addr = Ipv4Addr::LOCALHOST;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What every node takes from the configuration.
pub struct Node {
    pub config: ClusterConfig,
    pub archive: url::Url,
    pub zone: Tz,
    pub views: Vec<Arc<View>>,
}

impl Node {
    fn runtime(
        &self,
        config: &SessionConfig,
        builder: RuntimeEnvBuilder,
    ) -> datafusion::common::Result<Arc<RuntimeEnv>> {
        let (own, settings) = (signature(self.zone), config.ballista_config());
        match settings.settings().get(BALLISTA_JOB_NAME).filter(|&asked| *asked != own) {
            Some(asked) => config_err!("the query is from {asked}, and a node is {own}"),
            None => weir_sql::archive_runtime(builder, Some(&self.archive))
                .map_err(|error| DataFusionError::External(error.into())),
        }
    }

    fn session(&self, config: SessionConfig) -> datafusion::common::Result<SessionState> {
        let runtime = self.runtime(&config, RuntimeEnvBuilder::new())?;
        let state = SessionStateBuilder::new_from_existing(ballista_core::utils::default_session_builder(config)?);
        let context = weir_sql::add_functions(state.with_runtime_env(runtime).build(), self.zone)?;
        self.views.iter().filter_map(corrections::function).for_each(|function| context.register_udf(function));
        Ok(context.state())
    }

    fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let remedy = "Ballista has no authentication, so list the trusted networks in [cluster], as in allow = [\"10.0.0.0/24\"]";
        Ok(Endpoint::new(address, false, self.config.allow.clone(), remedy)?)
    }

    /// Serves until it fails.
    pub async fn schedule(self, listen: Option<&str>) -> Result<()> {
        let (endpoint, zone) = (self.endpoint(listen.unwrap_or(&self.config.scheduler))?, self.zone);
        let port = if endpoint.address.ip() == INNER { endpoint.address.port() } else { 0 };
        let listener = TcpListener::bind((INNER, port)).await.map_err(|error| endpoint.cannot_bind(error))?;
        let config = Arc::new(SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            executor_timeout_seconds: EXECUTOR_TIMEOUT,
            no_executors_grace_period_seconds: EXECUTOR_TIMEOUT,
            expire_dead_executor_interval_seconds: 1,
            finished_job_state_clean_up_interval_seconds: 300,
            grpc_server_max_decoding_message_size: MAX_MESSAGE as u32,
            grpc_server_max_encoding_message_size: MAX_MESSAGE as u32,
            override_logical_codec: Some(Arc::new(Codec::default())),
            override_config_producer: Some(Arc::new(move || settings(zone))),
            override_session_builder: Some(Arc::new(move |config| self.session(config))),
            ..SchedulerConfig::default()
        });
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config).await?;
        open(&endpoint, listener.local_addr()?)?;
        Ok(start_grpc_service_with_listener(listener, scheduler).await?)
    }

    /// Serves until SIGINT or SIGTERM. `listen` is where the other nodes and the server fetch its results.
    pub async fn execute(self, listen: &str, cores: Option<usize>) -> Result<()> {
        let (endpoint, scheduler) =
            (self.endpoint(listen)?, url::Url::parse(&format!("tcp://{}", self.config.scheduler))?);
        let (address, zone, folder) = (endpoint.address, self.zone, tempfile::tempdir()?);
        if address.ip().is_unspecified() || address.port() == 0 {
            return Err("an executor listens on an address and port by which the others can reach it".into());
        }
        let (functions, spill) =
            (BallistaFunctionRegistry::from(&self.session(settings(zone))?), folder.path().to_owned());
        let config = ExecutorProcessConfig {
            bind_host: INNER.to_string(),
            external_host: Some(endpoint.host.clone()),
            port: address.port(),
            scheduler_host: scheduler.host_str().unwrap_or_default().into(),
            scheduler_port: scheduler.port().ok_or("`scheduler` is a host and port, such as 127.0.0.1:50050")?,
            scheduler_connect_timeout_seconds: u16::MAX,
            task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
            vcores: cores.unwrap_or(0),
            work_dir: Some(folder.path().display().to_string()),
            grpc_max_decoding_message_size: MAX_MESSAGE as u32,
            grpc_max_encoding_message_size: MAX_MESSAGE as u32,
            override_function_registry: Some(Arc::new(functions)),
            override_config_producer: Some(Arc::new(move || settings(zone))),
            override_runtime_producer: Some(Arc::new(move |config| {
                self.runtime(config, RuntimeEnvBuilder::new().with_temp_file_path(&spill))
            })),
            ..ExecutorProcessConfig::default()
        };
        open(&endpoint, (INNER, address.port()).into())?;
        Ok(start_executor_process(Arc::new(config)).await?)
    }
}

/// Makes `inner` reachable at the endpoint.
fn open(endpoint: &Endpoint, inner: SocketAddr) -> Result<()> {
    if endpoint.address.ip() != INNER {
        endpoint.bind()?.serve(
            &TaskTracker::new(),
            CancellationToken::new(),
            |_| Vec::new(),
            move |mut outer| async move {
                // A connection's errors are its client's to see.
                if let Ok(mut inner) = TcpStream::connect(inner).await.and_then(|it| it.set_nodelay(true).map(|()| it))
                {
                    let _ = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
                }
            },
        );
    }
    tracing::info!("serving {}", endpoint.address);
    Ok(())
}
