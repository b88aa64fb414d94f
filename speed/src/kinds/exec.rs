//! Passes each interval's rows through the user's own program. The batch layer runs it, so that it holds up no ingest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_store::time::{MINUTE, Span};
use weir_store::{Column, Names};
use weir_text::has_extension;

use super::{ConfigError, RowShape, Setup, Shared};
use crate::View;
use crate::view::Start;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Shared,
    input: Shared,
    #[serde(default)]
    retention: Shared,
    /// The [program](programs.md) and its arguments, as a list. Required.
    command: Vec<String>,
    /// Another command, to [turn to](flows.md#fallbacks) when `command` fails. Default: none.
    fallback: Option<Vec<String>>,
    /// Or `"arrow"`. Default: `"json"`.
    #[serde(default)]
    format: Exchange,
    /// As for `lisa`. Default: that of an input view.
    interval: Option<Span>,
    /// How much earlier input each run also gets. Default: none.
    history: Option<Span>,
    /// What it prints, written as a stream's are. `time` need not be listed. Required.
    #[serde(skip_serializing)]
    columns: Vec<Column>,
    /// One of `columns`, or a list of them. Default: that of the input, if it is among `columns`.
    key: Option<Names>,
    /// A table that the program gets as JSON. Default: none.
    #[serde(default)]
    parameters: serde_json::Map<String, serde_json::Value>,
    /// Further files whose change rebuilds the view. Default: `[]`.
    #[serde(default)]
    files: Vec<PathBuf>,
    /// Lets one run take [many intervals](programs.md#runs). Default: `false`.
    #[serde(default, skip_serializing)]
    together: bool,
    /// For each run. Default: `"1m"`.
    #[serde(skip_serializing)]
    timeout: Option<Span>,
    /// Further environment variables that it gets. Default: `[]`.
    #[serde(default)]
    pass_env: Vec<String>,
}

/// How rows are written to a program, and read from it.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exchange {
    #[default]
    #[serde(alias = "ndjson", alias = "jsonl")]
    Json,
    Arrow,
}

pub struct Program {
    /// Its command, and then any fallback.
    pub commands: Vec<Vec<String>>,
    pub folder: PathBuf,
    pub pass_env: Vec<String>,
    pub format: Exchange,
    /// A JSON object.
    pub parameters: String,
    /// One run may be given several intervals.
    pub together: bool,
    pub timeout: Span,
}

/// The files that a command runs. Other arguments may be files that it writes, and an interpreter may be upgraded.
fn scripts<'a>(words: &'a [String], base: &Path) -> Vec<&'a Path> {
    const SCRIPTS: [&str; 16] =
        ["py", "r", "sh", "js", "mjs", "ts", "jl", "rb", "pl", "lua", "m", "awk", "jq", "jar", "php", "tcl"];
    let exists = |path: &&Path| base.join(path).is_file();
    let scripts = words[1..].iter().map(Path::new).filter(|path| SCRIPTS.iter().any(|end| has_extension(path, end)));
    let scripts = Vec::from_iter(scripts.filter(exists));
    if scripts.is_empty() && words[0].contains('/') {
        [Path::new(&words[0])].into_iter().filter(exists).collect()
    } else {
        scripts
    }
}

pub(super) fn build(mut setup: Setup) -> Result<View, ConfigError> {
    let (own, invalid): (Settings, _) = (setup.settings()?, |reason: &str| ConfigError::Invalid(reason.into()));
    let commands = Vec::from_iter([own.command].into_iter().chain(own.fallback));
    if commands.iter().any(Vec::is_empty) {
        return Err(invalid("it needs a `command` such as [\"python3\", \"model.py\"]"));
    }
    let scripts = Vec::from_iter(commands.iter().flat_map(|words| scripts(words, setup.base)));
    scripts.into_iter().chain(own.files.iter().map(PathBuf::as_path)).try_for_each(|path| setup.depend_on(path))?;
    let interval = setup.own_interval(own.interval)?;
    let mut fields =
        Vec::from_iter(own.columns.iter().map(|Column(field)| (field.name().clone(), field.data_type().clone())));
    fields.retain(|(name, kind)| name != "time" || *kind != weir_store::time_type());
    let is_declared = |name: &str| fields.iter().any(|(own, _)| own == name);
    let key = match &own.key {
        Some(key) => key.list().iter().map(String::as_str).collect(),
        None => {
            Some(setup.input.key_names()).filter(|key| key.iter().all(|name| is_declared(name))).unwrap_or_default()
        }
    };
    if fields.is_empty() || !key.iter().all(|name| is_declared(name)) {
        return Err(invalid(
            "its `columns` list what the program prints, such as \"level double\", its `key` among them",
        ));
    }
    fields.sort_by_key(|(name, _)| key.iter().position(|own| own == name).unwrap_or(key.len()));
    let (input, lookback) = (setup.inputs[0], own.history.map_or(0, |span| span.0));
    let inputs = vec![input.read_rows(&input.spec.key, input.values())];
    let program = Program {
        commands,
        folder: setup.base.into(),
        pass_env: own.pass_env,
        format: own.format,
        parameters: serde_json::Value::Object(own.parameters).to_string(),
        together: own.together,
        timeout: own.timeout.unwrap_or(Span(MINUTE)),
    };
    let shape = RowShape { inputs, interval: Some(interval), keys: key.len(), fields, lookback };
    setup.finish_with(shape, Start::Program(Arc::new(program)))
}
