//! The commands that look after a data folder.

use std::path::Path;

use arrow::datatypes::DataType::{Int64, Utf8};
use weir_batch::Verdict;
use weir_sql::Output;
use weir_store::{schema, to_batch};

use crate::Result;
use crate::client::Client;
use crate::config::ConfigFile;

pub(crate) fn verify(client: &Client, output: Output) -> Result<()> {
    let verdicts: Vec<Verdict> = client.wait("verifying", client.post(&["control", "verify"])?)?;
    if verdicts.is_empty() && output == Output::Table {
        println!("the configuration has no views to verify");
        return Ok(());
    }
    let counts = ["equal", "pending", "frozen", "different"].map(|name| (name, Int64));
    let schema = schema([("view", Utf8)].into_iter().chain(counts).chain([("first_difference", Utf8)]));
    super::print(output, &schema, [Ok(to_batch(&schema, &verdicts)?)].into_iter())?;
    match verdicts.iter().map(|verdict| verdict.different).sum::<u64>() {
        0 => Ok(()),
        different => Err(format!("{different} intervals differ from what their input gives").into()),
    }
}

pub(crate) fn compact(client: &Client) -> Result<()> {
    println!("the archive has {} files", client.wait::<usize>("compacting", client.post(&["control", "compact"])?)?);
    Ok(())
}

pub(crate) fn backup(client: &Client, folder: &Path) -> Result<()> {
    let files: usize =
        client.wait("copying", client.post(&["control", "backup"])?.json(&std::path::absolute(folder)?))?;
    println!("copied the catalog and {files} files to {}", folder.display());
    Ok(())
}

pub(crate) fn restore(config: &ConfigFile, backup: &Path) -> Result<()> {
    println!(
        "restored the catalog and {} files to {}",
        weir_store::restore(backup, &config.data)?,
        config.data.display()
    );
    Ok(())
}

pub(crate) fn rebuild_catalog(config: &ConfigFile) -> Result<()> {
    println!("the new catalog lists {} files", weir_store::rebuild_catalog(config.model()?.store)?);
    Ok(())
}

pub(crate) fn reload(client: &Client) -> Result<()> {
    let answer: std::collections::BTreeMap<String, Vec<String>> = client.ask(client.post(&["v1", "reload"])?)?;
    let changed = answer.into_values().flatten().collect::<Vec<_>>().join(", ");
    println!("{}", if changed.is_empty() { "nothing has changed".into() } else { format!("changed {changed}") });
    Ok(())
}
