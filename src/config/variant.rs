//! The configuration with some settings of its views changed, as a scenario has it.

use toml::Value;
use weir_text::TextFile;

use super::ConfigFile;
use crate::Result;

/// The keys of an `exec` view that do not say what program runs, or how.
pub(crate) const TUNABLE: [&str; 7] =
    ["parameters", "input", "interval", "history", "columns", "timeout", "attributes"];

/// Tables are merged key by key. A table that meets a list of tables is merged into each of them, and a list of tables
/// with an `id` into those of the same `id`.
pub(crate) fn merge(settings: &mut Value, changes: &Value) {
    match (settings, changes) {
        (Value::Table(settings), Value::Table(changes)) => {
            for (key, change) in changes {
                merge(settings.entry(key).or_insert(change.clone()), change);
            }
        }
        (Value::Array(items), Value::Table(_)) if items.iter().all(Value::is_table) => {
            items.iter_mut().for_each(|item| merge(item, changes));
        }
        (Value::Array(items), Value::Array(changes))
            if !changes.is_empty() && items.iter().chain(changes).all(|it| it.get("id").is_some()) =>
        {
            for change in changes {
                match items.iter_mut().find(|item| item.get("id") == change.get("id")) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        (settings, _) => *settings = changes.clone(),
    }
}

impl ConfigFile {
    /// A file of the views alone. `set` has changes by the name of the view.
    pub(super) fn variant(&self, set: &serde_json::Map<String, serde_json::Value>) -> Result<TextFile> {
        let mut views = self.table.get("views").cloned().ok_or("there is no view")?;
        for (name, changes) in set {
            let view = views.get_mut(name).ok_or_else(|| format!("`set` changes `{name}`, which is not a view"))?;
            let keys = changes.as_object().ok_or("`set` is like { flood = { interval = \"1h\" } }")?.keys();
            let is_program = view.get("command").is_some();
            let mut fixed =
                keys.filter(|key| if is_program { !TUNABLE.contains(&key.as_str()) } else { *key == "kind" });
            if let Some(key) = fixed.next() {
                return Err(format!("a scenario cannot change `{key}` of `{name}`").into());
            }
            merge(view, &serde_json::from_value(changes.clone())?);
        }
        Ok(TextFile { path: "`set`".into(), text: toml::Table::from_iter([("views".into(), views)]).to_string() })
    }
}
