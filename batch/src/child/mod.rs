//! Runs a child process, which ends with the run, along with whatever it has started.

pub(crate) mod output;

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::{Error, Result};

const MAX_OUTPUT: u64 = 256 << 20;
/// An error shows this much of the end of standard error.
const SHOWN: usize = 2000;

/// The program gets only these of the server's variables, since the others may hold its secrets.
const PASSED: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
];

/// A user's program, to be run in `folder`.
pub(crate) fn command(words: &[String], folder: &Path, pass_env: &[String]) -> Command {
    let mut command =
        Command::new(if words[0].contains('/') { folder.join(&words[0]) } else { words[0].clone().into() });
    let passed = PASSED.into_iter().chain(pass_env.iter().map(String::as_str));
    command.args(&words[1..]).current_dir(folder).env_clear();
    command.envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Returns its standard output. `explain` may know what an exit code means.
pub async fn run(mut command: Command, input: Vec<u8>, explain: impl Fn(i32) -> Option<String>) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().display().to_string();
    // It leads the process group, and ends it once its input closes. So that holds also if Weir is killed.
    let mut guard = Command::new("/bin/sh")
        .args(["-c", "read line; kill -s KILL 0"])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()?;
    let (group, leader) = (guard.stdin.take(), guard.id().unwrap_or_default() as i32);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(leader).spawn();
    let mut child = child.map_err(|error| Error::Job(format!("cannot start {program}: {error}")))?;
    let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Error::Job(format!("cannot connect to {program}")));
    };
    // If it does not read all of its input, its exit status says why.
    let feed = async move { Ok(stdin.write_all(&input).await.ok()) };
    let output = async {
        let mut bytes = Vec::new();
        match stdout.take(MAX_OUTPUT + 1).read_to_end(&mut bytes).await? as u64 {
            ..=MAX_OUTPUT => Ok(bytes),
            _ => Err(Error::Job(format!("the output is larger than the limit of {}", weir_store::Bytes(MAX_OUTPUT)))),
        }
    };
    let complaints = async {
        let mut tail = Vec::with_capacity(8 * SHOWN);
        while stderr.read_buf(&mut tail).await? > 0 {
            tail.drain(..tail.len().saturating_sub(SHOWN));
        }
        Ok(String::from_utf8_lossy(&tail).trim().to_owned())
    };
    let exit = async move {
        let _ends_with_it = group;
        Ok(child.wait().await?)
    };
    match tokio::try_join!(feed, output, complaints, exit)? {
        (_, output, _, status) if status.success() => Ok(output),
        (.., complaints, status) => Err(Error::Job(status.code().and_then(explain).unwrap_or_else(|| {
            format!("the program ended with {status}{}{complaints}", if complaints.is_empty() { "" } else { ": " })
        }))),
    }
}
