//! A source's `fields`: where columns come from, if not from a field of their own name.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use weir_store::ColumnType;
use weir_text::parse_number;

use crate::decode::csv::plain;
use crate::{Error, Result, Stream};

/// Rules by column. A name that is no column is a helper field, which is read and not stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mapping(BTreeMap<String, Entry>);

/// A rule, which may be written as just its `from`.
#[derive(Clone, Debug, Serialize)]
struct Entry(Rule);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rule {
    /// A field's name, or a JSON path with dots between the levels. A plain text is short for this.
    /// Default: the field's own name.
    pub from: Option<String>,
    /// A level of the MQTT or Kafka topic, or of the path at an HTTP or CoAP listener, counted from 0. A topic's
    /// leading `/` makes level 0 empty.
    /// Default: none.
    pub topic: Option<usize>,
    /// A constant, written as text. Default: none.
    pub value: Option<String>,
    /// Takes the name of the imported or [followed](transports.md#files-and-folders) file, without its extension.
    /// Default: `false`.
    file: bool,
    /// A column of the [look-up table](#look-ups). Default: none.
    pub lookup: Option<String>,
    /// An [expression](#filters-and-computed-columns) that gives the column. Default: none.
    pub sql: Option<String>,
    /// The type that it is read as: for a helper field, or a column that `sql` converts. Default: the column's.
    #[serde(rename = "type")]
    kind: Option<ColumnType>,
    /// Multiplies a `double`. Default: none.
    pub scale: Option<f64>,
    /// Values that mean missing. Default: `[]`.
    pub null: Vec<String>,
}

impl Rule {
    /// Whether `text` is one of its markers, or if it is a `double`, equal to one: `-1.0` for `-1`.
    pub(crate) fn is_null(&self, text: &[u8], double: bool, decimal_comma: bool) -> bool {
        let number = parse_number(text, decimal_comma).ok().filter(|_| double);
        self.null.iter().any(|marker| marker.as_bytes() == text || number.is_some() && marker.parse().ok() == number)
    }

    /// Whether the value comes from the record itself.
    pub(crate) fn reads_record(&self) -> bool {
        self.reads_own_name() || self.from.is_some() && self.outer_path().is_none()
    }

    /// Its path from the root, if it lies outside the elements that are expanded.
    pub(crate) fn outer_path(&self) -> Option<&str> {
        self.from.as_ref()?.strip_prefix("$.")
    }

    pub(crate) fn reads_own_name(&self) -> bool {
        self.origins() == 0
    }

    pub(crate) fn is_only_computed(&self) -> bool {
        self.sql.is_some() && self.origins() == 0
    }

    /// The same treatment of a value, read from `heading`.
    pub(crate) fn read_from(&self, heading: &str) -> Self {
        Self { from: Some(heading.into()), scale: self.scale, null: self.null.clone(), ..Self::default() }
    }

    pub(crate) fn level(level: usize) -> Self {
        Self { topic: Some(level), ..Self::default() }
    }

    fn origins(&self) -> usize {
        let given = [self.from.is_some(), self.topic.is_some(), self.value.is_some(), self.file, self.lookup.is_some()];
        given.into_iter().filter(|&given| given).count()
    }
}

impl FromIterator<(String, Rule)> for Mapping {
    fn from_iter<I: IntoIterator<Item = (String, Rule)>>(rules: I) -> Self {
        Self(rules.into_iter().map(|(name, rule)| (name, Entry(rule))).collect())
    }
}

impl Mapping {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn rule(&self, column: &str) -> Rule {
        self.0.get(column).map_or_default(|entry| entry.0.clone())
    }

    /// The same rules for one imported file, whose name becomes a constant.
    pub fn for_file(&self, name: &str) -> Self {
        let mut mapping = self.clone();
        for Entry(rule) in mapping.0.values_mut().filter(|entry| entry.0.file) {
            (rule.file, rule.value) = (false, Some(name.into()));
        }
        mapping
    }

    /// The same rules for files whose names come as topics.
    pub(crate) fn for_folder(&self) -> Self {
        let mut mapping = self.clone();
        for Entry(rule) in mapping.0.values_mut().filter(|entry| entry.0.file) {
            (rule.file, rule.topic) = (false, Some(0));
        }
        mapping
    }

    /// Whether a table's column may be read into `stream`.
    pub fn reads_heading(&self, stream: &Stream, heading: &str) -> bool {
        let named = self.0.iter().map(|(name, Entry(rule))| rule.from.as_ref().unwrap_or(name));
        named.chain(stream.fields().iter().map(|field| field.name())).any(|name| plain(name) == plain(heading))
    }

    pub fn reads_topic(&self) -> bool {
        self.0.values().any(|entry| entry.0.topic.is_some())
    }

    /// The stream's columns and then the helper fields, each with its rule and the type that it is
    /// read as. Refuses rules that cannot work. A file's name must have been filled in.
    pub(crate) fn resolve(&self, stream: &Stream, has_topic: bool, has_lookup: bool) -> Result<Vec<(Field, Rule)>> {
        let declared = |name: &str| stream.fields().iter().find(|field| field.name() == name);
        let helpers = self.0.keys().filter(|name| declared(name).is_none());
        let resolve = |name: &String| {
            let (rule, column) = (self.rule(name), declared(name).map(|field| field.data_type()));
            let refuse = |wrong: &str| Err(Error::Input(format!("in `fields`, `{name}` {wrong}")));
            let Some(kind) = rule.kind.map(DataType::from).or(column.cloned()) else {
                return refuse(
                    "is not a column of the stream; a field that only `sql`, `filter` or `lookup` uses needs a `type`",
                );
            };
            refuse(match rule.sql {
                _ if rule.origins() > 1 => "takes only one of `from`, `topic`, `value`, `file` and `lookup`",
                _ if rule.topic.is_some() && !has_topic => {
                    "is read from the topic, and only MQTT, CoAP and HTTP listeners have one"
                }
                _ if rule.file => "is read from the file's name, so its source is for imports, or connects to file://",
                _ if rule.lookup.is_some() && !has_lookup => "is looked up, so its source needs a `lookup`",
                _ if rule.scale.is_some_and(|scale| !scale.is_finite() || kind != DataType::Float64) => {
                    "must be a double to have a `scale`, and that must be finite"
                }
                Some(_) if column.is_none() => "has `sql`, so it must be a column of the stream",
                Some(_)
                    if rule.is_only_computed()
                        && (rule.scale.is_some() || !rule.null.is_empty() || rule.kind.is_some()) =>
                {
                    "is only computed, so `scale`, `null` and `type` do not apply; add `from` to read it first"
                }
                None if column.is_some_and(|column| *column != kind) => {
                    "has another `type` than its column, and no `sql` to convert it"
                }
                _ => return Ok((Field::new(name, kind, true), rule)),
            })
        };
        stream.fields().iter().map(|field| field.name()).chain(helpers).map(resolve).collect()
    }
}

/// By hand and not `untagged`, so that a misspelt key in a rule is named.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrRule;

        impl<'de> Visitor<'de> for NameOrRule {
            type Value = Rule;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a field's name, or a table such as { topic = 1 }")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Rule, E> {
                Ok(Rule { from: Some(name.into()), ..Rule::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Rule, A::Error> {
                Rule::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(NameOrRule).map(Self)
    }
}
