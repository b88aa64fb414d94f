//! `weir try`.

use crate::Result;
use crate::cli::Format;
use crate::client::with_client;
use crate::config::ConfigFile;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A rule, or a window, join or cluster view, as the configuration file now has it
    name: String,
    /// [default: a week before --to]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The most alerts or rows to show
    #[arg(long, default_value_t = 1000)]
    limit: usize,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn run(config: &ConfigFile, Arguments { name, from, to, limit, format }: Arguments) -> Result<()> {
    let has = |group: &&str| config.table.get(*group).is_some_and(|sections| sections.get(&name).is_some());
    let group = ["rules", "views"].into_iter().find(has).ok_or_else(|| format!("there is no rule or view `{name}`"))?;
    let period =
        if from.is_some() { "" } else { " in the week that was tried; choose another time with --from and --to" };
    with_client(config, |client| {
        let options = [("from", from), ("to", to), ("limit", Some(limit.to_string()))];
        let (schema, batches) = client.rows(client.post(&["v1", group, &name, "try"])?.query(&options))?;
        let mut count = 0;
        super::print(
            format.into(),
            &schema,
            batches.inspect(|rows| count += rows.as_ref().map_or(0, |it| it.num_rows())),
        )?;
        match count {
            0 => eprintln!("it gives nothing{period}"),
            _ if count == limit => eprintln!("these are the first {limit}; --limit shows more"),
            _ => {}
        }
        Ok(())
    })
}
