//! `weir cluster`, which needs the cargo feature of that name.

use crate::Result;
use crate::config::ConfigFile;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Share out the plans of a server that has a [cluster] section
    Scheduler {
        /// [default: the `scheduler` of that section]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
    },
    /// Run tasks for that scheduler
    Executor {
        /// Where the server and other executors can reach it
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50051")]
        listen: String,
        /// How many tasks it runs at once [default: one for each core]
        #[arg(long)]
        cores: Option<usize>,
    },
}

pub(crate) const MISSING: &str = "this Weir was built without the cargo feature `cluster`";

#[cfg(not(feature = "cluster"))]
pub(crate) const CONNECT: Option<weir_sql::Connect> = None;
#[cfg(feature = "cluster")]
pub(crate) const CONNECT: Option<weir_sql::Connect> = Some(weir_cluster::connect);

#[cfg(not(feature = "cluster"))]
pub(crate) fn run(_: &ConfigFile, _: Command) -> Result<()> {
    Err(MISSING.into())
}

#[cfg(feature = "cluster")]
pub(crate) fn run(file: &ConfigFile, command: Command) -> Result<()> {
    let model = file.model()?;
    let (config, archive) =
        model.cluster.zip(model.store.settings.archive).ok_or("the configuration has no [cluster] section")?;
    let node = weir_cluster::Node { config, archive, zone: file.zone, views: model.views };
    // Planning recurses once per operator.
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(256 << 20).enable_all().build()?;
    match command {
        Command::Scheduler { listen } => runtime.block_on(node.schedule(listen.as_deref())),
        Command::Executor { listen, cores } => runtime.block_on(node.execute(&listen, cores)),
    }
}
