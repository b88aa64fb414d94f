//! `weir script`: runs a Rhai script against the API. It reaches no file and no program.

use std::path::{Path, PathBuf};

use reqwest::Method;
use rhai::serde::{from_dynamic, to_dynamic};
use rhai::{AST, Array, Dynamic, Engine, EvalAltResult, Map, Scope};
use serde_json::{Value, json};
use weir_text::TextFile;

use super::flow::condition;
use crate::Result;
use crate::client::Client;
use crate::config::merge;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    file: PathBuf,
    /// The script has them as `args`
    #[arg(allow_hyphen_values = true)]
    args: Vec<String>,
    /// An error to decide about, as JSON. The decision is printed as JSON.
    #[arg(long, hide = true)]
    error: Option<String>,
}

/// What a script's functions give. It can catch their errors.
type Answer = std::result::Result<Dynamic, Box<EvalAltResult>>;

fn answer(outcome: Result<Value>) -> Answer {
    to_dynamic(outcome.map_err(|error| error.to_string())?)
}

fn compile(path: &Path) -> Result<(Engine, AST, TextFile)> {
    let (file, mut engine) = (TextFile::read(path)?, Engine::new());
    engine.set_module_resolver(rhai::module_resolvers::DummyModuleResolver).set_fail_on_invalid_map_property(true);
    engine.set_max_call_levels(64).set_max_expr_depths(64, 64);
    let script = engine.compile(&file.text).map_err(|error| file.error(error.to_string()))?;
    Ok((engine, script, file))
}

pub(crate) fn check(path: &Path) -> Result<()> {
    compile(path).map(drop)
}

pub(crate) fn run(client: &Client, Arguments { file, args, error }: Arguments) -> Result<()> {
    let ((mut engine, script, file), mut scope) = (compile(&file)?, Scope::new());
    register(&mut engine, client);
    scope.push_constant("args", args.into_iter().map(Dynamic::from).collect::<Array>());
    if let Some(error) = &error {
        scope.push_constant("error", to_dynamic(serde_json::from_str::<Value>(error)?).map_err(|it| it.to_string())?);
        engine.on_print(|line| eprintln!("{line}")).on_debug(|line, _, _| eprintln!("{line}"));
    }
    let last: Dynamic =
        engine.eval_ast_with_scope(&mut scope, &script).map_err(|error| file.error(error.to_string()))?;
    if error.is_some() {
        println!("{}", json!(last.into_string().ok()));
    }
    Ok(())
}

fn register(engine: &mut Engine, client: &Client) {
    macro_rules! function {
        ($name:expr, |$api:ident $(, $argument:ident: $kind:ty)*| $body:expr) => {{
            let $api = Api(client.clone());
            engine.register_fn($name, move |$($argument: $kind),*| answer($body));
        }};
    }
    function!("find", |api| api.components(None, Map::new().into()));
    function!("find", |api, which: Dynamic| api.components(None, which));
    for action in ["start", "suspend", "resume", "stop"] {
        function!(action, |api, which: Dynamic| api.components(Some(action), which));
    }
    function!("settings", |api, id: &str| api.settings(id));
    function!("define", |api, id: &str, settings: Map| api.section(Method::PUT, id, json!(settings)));
    function!("set", |api, id: &str, changes: Map| api.set(id, changes));
    function!("remove", |api, id: &str| api.section(Method::DELETE, id, Value::Null));
    function!("sql", |api, query: &str| api.sql(query, Array::new().into()));
    function!("sql", |api, query: &str, parameters: Dynamic| api.sql(query, parameters));
    function!("run_job", |api, name: &str| api.run_job(name));
    function!("scenario", |api, name: &str, settings: Map| api.scenario(name, settings));
    function!("settle", |api| api.settle());
}

struct Api(Client);

fn split(id: &str) -> Result<(&str, &str)> {
    Ok(id.split_once('.').ok_or_else(|| format!("{id:?} is not an id such as \"views.flood\""))?)
}

impl Api {
    /// `which` is a name, an id, a component as it was found, or a map of what they must all have.
    fn components(&self, action: Option<&str>, which: Dynamic) -> Result<Value> {
        let which: Value = from_dynamic(&which).map_err(|error| error.to_string())?;
        let wanted: Vec<(&str, &str)> = match which.as_str().or(which["id"].as_str()) {
            Some(text) => vec![condition(text)],
            None => (which.as_object())
                .and_then(|map| map.iter().map(|(name, value)| Some((name.as_str(), value.as_str()?))).collect())
                .ok_or("components are chosen by a name, or by a map of texts such as #{ county: \"north\" }")?,
        };
        let request =
            action.map_or_else(|| self.0.get(&["v1", "components"]), |it| self.0.post(&["v1", "components", it]));
        self.0.ask(request?.query(&wanted))
    }

    fn settings(&self, id: &str) -> Result<Value> {
        let (group, name) = split(id)?;
        let mut all: Vec<Value> = self.0.ask(self.0.get(&["v1", group])?)?;
        let own = all.iter_mut().find(|item| item["name"] == name).and_then(|item| item.get_mut("settings"));
        Ok(own.ok_or_else(|| format!("no running server has {id}"))?.take())
    }

    fn section(&self, method: Method, id: &str, settings: Value) -> Result<Value> {
        let (group, name) = split(id)?;
        Ok(self.0.ask::<Value>(self.0.request(method, &["v1", group, name])?.json(&settings))?["changed"].take())
    }

    fn set(&self, id: &str, changes: Map) -> Result<Value> {
        let mut settings = serde_json::from_value(self.settings(id)?)?;
        merge(&mut settings, &serde_json::from_value(json!(changes))?);
        self.section(Method::PUT, id, json!(settings))
    }

    fn sql(&self, query: &str, parameters: Dynamic) -> Result<Value> {
        self.0.ask(self.0.post(&["v1", "sql"])?.json(&json!({"query": query, "parameters": parameters})))
    }

    /// Fails if a view's program does.
    fn settle(&self) -> Result<Value> {
        self.0.settle()?;
        let stuck = "SELECT id, problem FROM weir_components WHERE kind = 'view' AND problem IS NOT NULL \
                     AND name IN (SELECT view FROM weir_pending)";
        let stuck = self.sql(stuck, Array::new().into())?;
        let text = |name: &str| stuck[0][name].as_str().map(String::from);
        text("id").zip(text("problem")).map_or(Ok(Value::Null), |(id, problem)| Err(format!("{id}: {problem}").into()))
    }

    fn run_job(&self, name: &str) -> Result<Value> {
        Ok(self.0.ask::<Value>(self.0.post(&["v1", "jobs", name, "run"])?)?["runs"].take())
    }

    fn scenario(&self, name: &str, mut settings: Map) -> Result<Value> {
        let id = format!("jobs.{name}");
        if self.settings(&id).is_ok_and(|job| job["kind"] != "scenario") {
            return Err(format!("`{name}` is another kind of job").into());
        }
        settings.insert("kind".into(), "scenario".into());
        self.section(Method::PUT, &id, json!(settings)).and_then(|_| self.run_job(name))
    }
}
