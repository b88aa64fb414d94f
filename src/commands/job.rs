//! `weir job run`.

use weir_serving::Ran;

use crate::Result;
use crate::client::Client;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a job now, and then those that follow it
    Run {
        name: String,
        /// Backfill: run it for each period from this time or date on
        #[arg(long, value_name = "TIME")]
        from: Option<String>,
        /// [default: the end of the last complete period]
        #[arg(long, value_name = "TIME", requires = "from")]
        to: Option<String>,
        /// Drop the output of all other periods
        #[arg(long)]
        reset: bool,
    },
}

pub(crate) fn run(client: &Client, Command::Run { name, from, to, reset }: Command) -> Result<()> {
    let options = [("from", from), ("to", to), ("reset", Some(reset.to_string()))];
    let ran: Ran = client.wait(&format!("job {name}"), client.post(&["v1", "jobs", &name, "run"])?.query(&options))?;
    for runs in ran.runs.chunk_by(|a, b| a.job == b.job) {
        let (rows, seconds): (u64, f64) =
            (runs.iter().filter_map(|run| run.rows).sum(), runs.iter().map(|run| run.seconds).sum());
        let span = runs[0].period_start.as_ref().zip(runs[runs.len() - 1].period_end.as_ref());
        let span = span.map_or_default(|(start, end)| format!(" for {start} to {end}"));
        println!("job {} wrote {rows} rows{span} in {seconds:.2} s", runs[0].job);
    }
    Ok(())
}
