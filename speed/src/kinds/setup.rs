//! What every kind of view is built with: its settings, its input's columns, its files and its tables.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use chrono_tz::Tz;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};
use weir_geo::{Areas, Grid, NeighboursConfig, Network, Surroundings};
use weir_sql::{Language, plain_type};
use weir_store::time::{SECOND, Span};
use weir_store::{TableKind, TableSpec, time_type};
use weir_text::TextFile;
use xxhash_rust::xxh3::Xxh3;

use super::ConfigError;
use crate::run::KindRun;
use crate::view::{Start, Summary, TRAILING};
use crate::{Interval, Kind, Operator, View, ViewInput};

/// A table that a view names as its input.
#[derive(Clone, Copy)]
pub(super) struct Upstream<'a> {
    pub spec: &'a TableSpec,
    /// If it is a view's.
    pub view: Option<&'a View>,
    pub lateness: i64,
}

impl Upstream<'_> {
    /// Reads its time, then `key`, then `others`, each as its plain type.
    pub(super) fn read_rows(&self, key: &[usize], others: impl IntoIterator<Item = usize>) -> ViewInput {
        let first: Vec<usize> = self.spec.time.into_iter().chain(key.iter().copied()).collect();
        let columns = first.iter().copied().chain(others.into_iter().filter(|column| !first.contains(column)));
        let kind = |column| plain_type(self.spec.schema.field(column).data_type()).unwrap_or(DataType::Utf8);
        ViewInput { keys: key.len(), ..self.read(columns.map(|column| (column, kind(column))).collect()) }
    }

    fn read(&self, columns: Vec<(usize, DataType)>) -> ViewInput {
        let fields = columns.iter().map(|(at, kind)| (self.spec.schema.field(*at).name().as_str(), kind.clone()));
        ViewInput {
            table: self.spec.name.clone(),
            schema: weir_store::schema(fields),
            columns: columns.into_iter().map(|(at, _)| at).collect(),
            lateness: self.lateness,
            keys: 0,
        }
    }

    /// Its columns other than the time, the key, and those that end every view's table.
    pub(super) fn values(&self) -> impl Iterator<Item = usize> {
        let count = self.spec.schema.fields().len() - self.view.map_or(0, |_| TRAILING.len());
        (0..count).filter(|column| Some(*column) != self.spec.time && !self.spec.key.contains(column))
    }
}

/// What a kind with an [`Operator`] says of its view.
pub(super) struct RowShape {
    pub inputs: Vec<ViewInput>,
    /// Without one, it has that of its input.
    pub interval: Option<Interval>,
    /// Its own columns after the time. The first `keys` of them are the key.
    pub fields: Vec<(String, DataType)>,
    pub keys: usize,
    pub lookback: i64,
}

/// The names and types of some columns.
pub(super) fn fields_of(schema: &SchemaRef, columns: impl IntoIterator<Item = usize>) -> Vec<(String, DataType)> {
    columns.into_iter().map(|at| (schema.field(at).name().clone(), schema.field(at).data_type().clone())).collect()
}

/// What a kind is built from. Whatever it takes from here goes into the view's fingerprint.
pub(super) struct Setup<'a> {
    pub name: &'a str,
    pub kind: &'static str,
    pub section: Spanned<DeValue<'a>>,
    pub inputs: Vec<Upstream<'a>>,
    /// The first of them, and its view if it is one.
    pub input: &'a TableSpec,
    pub above: Option<&'a View>,
    pub language: &'a Language,
    pub retention: Option<i64>,
    pub base: &'a Path,
    pub zone: Tz,
    pub fingerprint: Xxh3,
    pub files: Vec<PathBuf>,
    pub columns: Vec<(usize, DataType)>,
}

/// What a kind says of its view.
pub(super) struct Shape {
    pub interval: Interval,
    /// Its own columns. The first is the key.
    pub fields: Vec<(&'static str, DataType)>,
    pub areas: Option<Arc<Areas>>,
    pub breadth: usize,
    /// How long before an interval its input starts.
    pub lookback: i64,
    pub network: Option<Arc<Network>>,
    /// Beside `_skipped`, each with the end of its name.
    pub more_tables: Vec<(&'static str, Vec<(&'static str, DataType)>)>,
    pub summary: Option<Summary>,
}

impl Shape {
    pub(super) fn new(interval: Interval, fields: Vec<(&'static str, DataType)>, breadth: usize) -> Self {
        Self {
            interval,
            fields,
            areas: None,
            breadth,
            lookback: 0,
            network: None,
            more_tables: Vec::new(),
            summary: None,
        }
    }
}

/// A key that [`Common`] has read, and that does not change results.
#[derive(Default, Deserialize, Serialize)]
#[serde(from = "serde::de::IgnoredAny")]
pub(super) struct Shared;

impl From<serde::de::IgnoredAny> for Shared {
    fn from(_: serde::de::IgnoredAny) -> Self {
        Self
    }
}

impl Setup<'_> {
    pub(super) fn settings<T: DeserializeOwned + Serialize>(&mut self) -> Result<T, ConfigError> {
        let settings = T::deserialize(ValueDeserializer::from(self.section.clone()))?;
        self.fingerprint.update(serde_json::json!([self.input.name, settings]).to_string().as_bytes());
        Ok(settings)
    }

    /// Returns the view's `definition` for the current `fingerprint`.
    pub(super) fn get_definition(&self) -> String {
        format!("{:012x}", self.fingerprint.digest() >> 16)
    }

    pub(super) fn file(&mut self, path: &Path) -> Result<TextFile, ConfigError> {
        let file = TextFile::read(self.files.push_mut(self.base.join(path)))?;
        self.fingerprint.update(file.text.as_bytes());
        Ok(file)
    }

    /// A file of any contents.
    pub(super) fn depend_on(&mut self, path: &Path) -> Result<(), ConfigError> {
        let bytes = std::fs::read(self.files.push_mut(self.base.join(path)));
        self.fingerprint.update(&bytes.map_err(|error| ConfigError::Invalid(format!("{}: {error}", path.display())))?);
        Ok(())
    }

    /// A grid, with the coordinate system that is stated for it.
    pub(super) fn grid(&mut self, path: &Path, crs: &Option<String>) -> Result<Grid, ConfigError> {
        let (mut grid, bytes) = Grid::read(self.files.push_mut(self.base.join(path)))?;
        grid.lattice.crs = crs.clone().or(grid.lattice.crs);
        self.fingerprint.update(&bytes);
        self.fingerprint.update(grid.lattice.crs.as_deref().unwrap_or_default().as_bytes());
        Ok(grid)
    }

    /// The neighbours that `config` describes, or without one, those of the input.
    pub(super) fn network(&mut self, config: Option<&NeighboursConfig>) -> Result<Arc<Network>, ConfigError> {
        if let Some(network) = self.above.and_then(|above| above.network.clone()).filter(|_| config.is_none()) {
            return Ok(network);
        }
        let (config, areas) =
            (config.cloned().unwrap_or_default(), self.above.and_then(|above| above.areas.as_deref()));
        self.files.extend(config.files(self.base));
        let network =
            config.build(self.base, Surroundings { areas, names: None }, &mut |bytes| self.fingerprint.update(bytes));
        network.map(Arc::new).map_err(ConfigError::Invalid)
    }

    /// Reads the input's key as the node, and returns the view's `own` interval, or else its input's.
    pub(super) fn read_nodes(&mut self, own: Option<Span>) -> Result<Interval, ConfigError> {
        self.read_key("sensor")?;
        if self.input.key.len() > 1 {
            return Err(ConfigError::Invalid("its input must have a key of one column, which names the node".into()));
        }
        self.own_interval(own)
    }

    /// The view's `own` interval, or else its input's.
    pub(super) fn own_interval(&self, own: Option<Span>) -> Result<Interval, ConfigError> {
        let refuse = |reason: &str| Err(ConfigError::Invalid(reason.into()));
        match (own, self.above.map(|above| above.interval).filter(|above| !above.is_instant())) {
            (Some(own), Some(above)) if own.0 % above.length != 0 => {
                refuse("its `interval` must be a multiple of its input's")
            }
            (Some(own), _) => self.interval(own),
            (None, Some(above)) => Ok(above),
            (None, None) => refuse("it needs an `interval`, such as \"5m\""),
        }
    }

    pub(super) fn interval(&self, length: Span) -> Result<Interval, ConfigError> {
        if length.0 < SECOND / 10 {
            return Err(ConfigError::Invalid("its `interval` must be at least 100ms".into()));
        }
        Ok(Interval { length: length.0, zone: self.zone })
    }

    /// Reads the numeric column that the setting `key` names as doubles, and returns its place in prepared input.
    pub(super) fn read_number(&mut self, key: &str, column: &str) -> Result<usize, ConfigError> {
        self.read(key, column, DataType::Float64)
    }

    /// As [`Self::read_number`], for any column as text.
    pub(super) fn read_text(&mut self, key: &str, column: &str) -> Result<usize, ConfigError> {
        self.read(key, column, DataType::Utf8)
    }

    /// Values of a column, as they are once it is read as text: `1` is `1.0` in a column of doubles.
    pub(super) fn spell_values(&self, column: &str, values: Vec<String>) -> Result<Vec<String>, ConfigError> {
        let Ok(field) = self.input.schema.field_with_name(column) else { return Ok(values) };
        let typed = cast_with_options(
            &StringArray::from(values),
            field.data_type(),
            &CastOptions { safe: false, ..CastOptions::default() },
        );
        let texts = typed.and_then(|values| cast(&values, &DataType::Utf8));
        let texts =
            texts.map_err(|error| ConfigError::Invalid(format!("`{column}` cannot have such a value: {error}")))?;
        Ok(texts.as_string::<i32>().iter().flatten().map(Into::into).collect())
    }

    pub(super) fn read(&mut self, key: &str, column: &str, kind: DataType) -> Result<usize, ConfigError> {
        let fields = self.input.schema.fields().iter().enumerate();
        let fitting = fields.filter(|(_, field)| field.data_type().is_numeric() || !kind.is_numeric());
        let Some((at, _)) = fitting.clone().find(|(_, field)| field.name() == column) else {
            let known = fitting.map(|(_, field)| field.name().as_str()).collect::<Vec<_>>().join(", ");
            let (input, sort) = (&self.input.name, if kind.is_numeric() { "numeric column" } else { "column" });
            return Err(ConfigError::Invalid(format!(
                "`{input}` has no {sort} `{column}`; set `{key}` to one of: {known}"
            )));
        };
        self.columns.push((at, kind));
        Ok(self.columns.len())
    }

    /// Reads the input's key as the next columns, of text, and returns the place of the first.
    pub(super) fn read_key(&mut self, meaning: &str) -> Result<usize, ConfigError> {
        if self.input.key.is_empty() {
            return Err(ConfigError::Invalid(format!("`{}` needs a `key` that names the {meaning}", self.input.name)));
        }
        let first = self.columns.len() + 1;
        self.columns.extend(self.input.key.iter().map(|&column| (column, DataType::Utf8)));
        Ok(first)
    }

    /// A table of the view. Its `own` columns come between the time and the trailing ones.
    fn table(&self, name: &str, own: &[(&str, DataType)]) -> TableSpec {
        let trailing = TRAILING.map(|name| (name, DataType::Utf8));
        let fields = [("time", time_type())].into_iter().chain(own.iter().cloned()).chain(trailing);
        TableSpec {
            key: if own.get(1).is_some_and(|(name, _)| *name == "parameter") { vec![1, 2] } else { vec![1] },
            retention: self.retention,
            ..TableSpec::new(name, TableKind::View, weir_store::schema(fields), Some(0))
        }
    }

    /// The view has a second table, `<name>_skipped`, for the input that it left out.
    fn view(self, table: TableSpec, inputs: Vec<ViewInput>, shape: Shape, learns: bool, start: Start) -> View {
        let skipped =
            self.table(&format!("{}_skipped", self.name), &[("reason", DataType::Utf8), ("events", DataType::Int64)]);
        let more = shape.more_tables.iter().map(|(end, fields)| self.table(&format!("{}_{end}", self.name), fields));
        let streams =
            self.inputs.iter().flat_map(|it| it.view.map_or(vec![it.spec.name.clone()], |it| it.streams.clone()));
        let grain = self.inputs.iter().filter_map(|input| Some(input.view?.grain)).max().unwrap_or(0);
        View {
            name: self.name.into(),
            kind: self.kind,
            interval: shape.interval,
            streams: BTreeSet::from_iter(streams).into_iter().collect(),
            lateness: inputs.iter().map(|input| input.lateness).max().unwrap_or(0),
            grain: grain + shape.interval.longest() - 1,
            inputs,
            definition: self.get_definition(),
            upgrade: None,
            gps_columns: None,
            algorithm_version: 0,
            tables: [table, skipped].into_iter().chain(more).collect(),
            areas: shape.areas,
            network: shape.network,
            summary: shape.summary,
            partials: None,
            files: self.files,
            breadth: shape.breadth.max(1),
            lookback: shape.lookback,
            lookahead: 0,
            learns,
            recalls: false,
            is_deferred: matches!(start, Start::Program(_))
                || self.inputs.iter().any(|it| it.view.is_some_and(|it| it.is_deferred)),
            start,
        }
    }

    pub(super) fn finish<K: Kind>(self, kind: K, shape: Shape) -> View {
        self.finish_shared(Arc::new(kind), shape)
    }

    pub(super) fn finish_shared<K: Kind>(self, kind: Arc<K>, shape: Shape) -> View {
        let columns = [(self.input.time.unwrap_or_default(), time_type())].into_iter().chain(self.columns.clone());
        let (input, table) = (self.inputs[0].read(columns.collect()), self.table(self.name, &shape.fields));
        let (learns, recalls) = (kind.learns(), kind.recalls());
        let start = Start::Intervals(Box::new(move |view| Box::new(KindRun::new(kind.clone(), view))));
        View { recalls, ..self.view(table, vec![input], shape, learns, start) }
    }

    pub(super) fn finish_rows<O: Operator + 'static>(
        self,
        shape: RowShape,
        start: impl Fn() -> O + Send + Sync + 'static,
    ) -> Result<View, ConfigError> {
        self.finish_with(shape, Start::Rows(Box::new(move || Box::new(start()))))
    }

    pub(super) fn finish_with(mut self, shape: RowShape, start: Start) -> Result<View, ConfigError> {
        let own: Vec<_> = shape.fields.iter().map(|(name, kind)| (name.as_str(), kind.clone())).collect();
        let table = TableSpec { key: (1..=shape.keys).collect(), ..self.table(self.name, &own) };
        let mut names = BTreeSet::new();
        if let Some(twice) = table.schema.fields().iter().find(|field| !names.insert(field.name().to_lowercase())) {
            return Err(ConfigError::Invalid(format!("two of its columns would be named `{}`", twice.name())));
        }
        // A stream may gain columns, and with them the view.
        self.fingerprint.update(
            serde_json::json!(own.iter().map(|(name, kind)| format!("{name} {kind}")).collect::<Vec<_>>())
                .to_string()
                .as_bytes(),
        );
        let interval = shape.interval.or(self.above.map(|above| above.interval)).unwrap_or(Interval::INSTANT);
        let common = Shape { lookback: shape.lookback, ..Shape::new(interval, Vec::new(), 1) };
        Ok(self.view(table, shape.inputs, common, matches!(start, Start::Rows(_)), start))
    }
}
