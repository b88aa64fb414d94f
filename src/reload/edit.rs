//! Changes one section of the configuration file on behalf of the API, and keeps the rest as it is written.
//!
//! Whoever may call the API need not own the machine. So a section from there runs no program, names no
//! secret, writes no file, and reads only data files that lie beside the configuration.

use std::io::Write;
use std::path::PathBuf;

use toml::Value;
use toml_edit::{DocumentMut, Item, Table};
use weir_text::{TextFile, has_extension};

use super::section;
use crate::Result;
use crate::config::{ConfigFile, TUNABLE};

const DATA_FILES: [&str; 13] =
    ["asc", "tif", "tiff", "csv", "tsv", "txt", "geojson", "json", "shp", "inp", "gal", "gwt", "sql"];

/// `settings` is a JSON object or TOML. Without it, the section is removed.
pub(super) fn with_section(old: &ConfigFile, group: &str, name: &str, settings: Option<&str>) -> Result<ConfigFile> {
    if TextFile::read(&old.file.path)?.text != old.file.text {
        return Err("the configuration file has been edited since it was read; reload it first".into());
    }
    let mut document: DocumentMut = old.file.text.parse()?;
    let mut heading = Table::new();
    heading.set_implicit(true);
    let sections = document.entry(group).or_insert(Item::Table(heading));
    let sections = sections.as_table_like_mut().ok_or_else(|| format!("`{group}` is not a table"))?;
    match settings {
        None => drop(sections.remove(name)),
        Some(text) => {
            let mut table = read(text).map_err(|error| format!("the body is not a JSON object or TOML: {error}"))?;
            if let Some(before) = sections.get(name).and_then(Item::as_table) {
                *table.decor_mut() = before.decor().clone();
                table.set_position(before.position());
            }
            sections.insert(name, Item::Table(table));
        }
    }
    let new = ConfigFile::parse(TextFile { path: old.file.path.clone(), text: document.to_string() })?;
    let Some(own) = section(&new, group, name) else { return Ok(new) };
    let only_in_file = |what: &str| Err(format!("{what} can be named only in the configuration file").into());
    let keeps_pseudonym =
        group == "streams" && own.get("pseudonym") == section(old, group, name).and_then(|it| it.get("pseudonym"));
    if section(old, group, name).is_some_and(|old| is_retuned(group, old, own)) {
        return Ok(new);
    }
    if own.get("command").or(own.get("on_error").and_then(|policy| policy.get("script"))).is_some() {
        return only_in_file("a program");
    }
    let addresses = ["connect", "fallback"].into_iter().filter_map(|key| own.get(key)).flat_map(all_within);
    // A database that asks for no password can be made to read files.
    let is_barred = |address: &str| {
        address.starts_with("file:") || url::Url::parse(address).is_ok_and(|url| url.scheme().starts_with("postgres"))
    };
    if addresses.filter_map(Value::as_str).any(is_barred) {
        return only_in_file("a file:// or postgres:// address");
    }
    if !keeps_pseudonym && all_within(own).iter().any(|value| value.get("env").is_some()) {
        return only_in_file("a secret");
    }
    let (base, data) = (new.base.canonicalize()?, new.data.canonicalize()?);
    let is_open = |path: &PathBuf| {
        let is_data_file = DATA_FILES.iter().any(|extension| has_extension(path, extension));
        is_data_file && path.canonicalize().is_ok_and(|path| path.starts_with(&base) && !path.starts_with(&data))
    };
    if !files(&new, own).iter().all(is_open) {
        return only_in_file("anything but a data file in the configuration's folder");
    }
    Ok(new)
}

/// Whether a section reaches the same programs, files and servers as before, in the same way.
fn is_retuned(group: &str, old: &Value, new: &Value) -> bool {
    let [script, same] = [old, new].map(|section| section.get("on_error").and_then(|policy| policy.get("script")));
    let is_harmless = |key: &str| match key {
        "on_error" => same.is_none() || script == same,
        "attributes" | "every" | "filter" | "where" | "wait" => true,
        _ => group == "views" && old.get("command").is_some() && TUNABLE.contains(&key),
    };
    let keys = [old, new].into_iter().filter_map(Value::as_table).flat_map(toml::Table::keys);
    keys.filter(|key| !is_harmless(key)).all(|key| old.get(key) == new.get(key))
}

fn read(text: &str) -> Result<Table> {
    let settings: toml::Table =
        if text.trim_start().starts_with('{') { serde_json::from_str(text)? } else { text.parse()? };
    // Written anew, so that nested tables are inline, and stay within the section.
    let entry = |(key, value): (String, Value)| Ok((key, value.to_string().parse::<toml_edit::Value>()?));
    let mut entries = settings.into_iter().map(entry).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|(key, _)| key != "kind");
    Ok(entries.into_iter().collect())
}

fn all_within(value: &Value) -> Vec<&Value> {
    let inner =
        value.as_table().into_iter().flat_map(toml::Table::values).chain(value.as_array().into_iter().flatten());
    inner.flat_map(all_within).chain([value]).collect()
}

/// The files that exist under the name of any text in a section.
pub(super) fn files(config: &ConfigFile, section: &Value) -> Vec<PathBuf> {
    let paths = all_within(section).into_iter().filter_map(Value::as_str).map(|text| config.base.join(text));
    paths.filter(|path| path.exists() && !path.is_dir()).collect()
}

/// Replaces the file whole, durably.
pub(super) fn save(file: &TextFile) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let path = file.path.canonicalize()?;
        let (folder, permissions) = (path.parent().unwrap_or(&path), path.metadata()?.permissions());
        if permissions.readonly() {
            return Err(std::io::ErrorKind::PermissionDenied.into());
        }
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(file.text.as_bytes())?;
        new.as_file().set_permissions(permissions).and_then(|()| new.as_file().sync_all())?;
        new.persist(&path)?;
        std::fs::File::open(folder)?.sync_all()
    };
    Ok(write().map_err(|error| file.error(format!("cannot be rewritten: {error}")))?)
}
