//! A view's `neighbours`, and the same options of `weir lisa`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::places::{Contiguity, Places};
use super::{Network, Reach, epanet, geoda, tables};
use crate::{Areas, Error, Layer, TextFile, TextTable, has_extension};

const MAX_NEAREST: usize = 1000;
/// The `crs` of coordinates that are no longitude and latitude, though they may look it.
const PLANAR: &str = "planar";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct NeighboursConfig {
    /// Links or places. Default: the input's areas.
    // The contents of files count, and not where they lie.
    #[serde(skip_serializing)]
    pub file: Option<PathBuf>,
    /// A table with a header and a row per node. It adds unlinked nodes to an edge list, or names a matrix's rows in
    /// order.
    /// Default: none.
    #[serde(skip_serializing)]
    pub nodes: Option<PathBuf>,
    /// The property or column that names the places, or the `nodes`. Default: a column with a likely heading, or 1…n.
    pub id: Option<String>,
    /// For a Shapefile or GeoJSON: [its system](areas.md#files), or `"planar"` to measure it as drawn.
    /// Default: the file's.
    pub crs: Option<String>,
    /// For polygons. With `"queen"`, a shared point is enough. `"rook"` needs a stretch of border, or an overlap.
    /// Default: `"queen"`.
    pub contiguity: Option<Contiguity>,
    /// Links each place, or each [sparse sensor](#sparse-sensors), to this many nearest, from 1 to 1,000.
    /// Default: none.
    pub nearest: Option<usize>,
    /// Or to all within this distance. Default: none.
    pub within: Option<f64>,
    /// For a file of links: whether only some nodes have sensors. Default: see [sparse sensors](#sparse-sensors).
    pub sparse: Option<bool>,
    /// Lets all neighbours count equally, whatever weights the file has. Default: none.
    pub binary: Option<bool>,
    /// In place of an `id`, if a table has such a column.
    #[serde(skip)]
    pub likely_id: Option<String>,
}

/// What a network may be made from, beside its files.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    pub areas: Option<&'a Areas>,
    /// Names for the rows of a matrix, if there is no table of them.
    pub names: Option<&'a [&'a str]>,
}

impl NeighboursConfig {
    pub fn files(&self, base: &Path) -> Vec<PathBuf> {
        self.file.iter().chain(&self.nodes).map(|file| base.join(file)).collect()
    }

    /// Whether the file's links might be a matrix.
    pub fn may_be_matrix(&self) -> bool {
        self.file.as_ref().is_some_and(|file| {
            !["gal", "gwt", "inp"].iter().any(|it| has_extension(file, it)) && !Layer::is_named(file)
        })
    }

    /// Files are relative to `base`, and `read` is given their bytes.
    pub fn build(&self, base: &Path, around: Surroundings, read: &mut dyn FnMut(&[u8])) -> Result<Network, String> {
        let reach = match (self.nearest, self.within, self.contiguity) {
            (None, None, _) => None,
            (Some(count @ 1..=MAX_NEAREST), None, None) => Some(Reach::Nearest(count)),
            (None, Some(distance), None) if distance > 0.0 => Some(Reach::Within(distance)),
            _ => {
                return Err(format!(
                    "choose one of `contiguity`, `nearest` (1 to {MAX_NEAREST}) and `within` (above 0)"
                ));
            }
        };
        let from_places = |places: Places| match reach {
            _ if self.sparse.is_some() => Err("`sparse` applies only to a file of links".to_owned()),
            Some(reach) => places.near(reach),
            None => places.touching(self.contiguity.unwrap_or(Contiguity::Queen)),
        };
        let Some(path) = self.file.as_ref().map(|file| base.join(file)) else {
            let needed =
                "it needs neighbours = { file = … }: an .inp, .gal or .gwt file, an edge list, a matrix, or places";
            return from_places(Places::of_areas(around.areas.ok_or(needed)?));
        };
        let mut from_files = || -> Result<Network, Error> {
            if Layer::is_named(&path) {
                let layer = Layer::read(&path)?;
                read(&layer.contents);
                let (layer, in_degrees) = self.for_measuring(layer, reach.is_some())?;
                return from_places(Places::of_layer(&layer, self.id.as_deref(), in_degrees)?)
                    .map_err(|reason| layer.error(reason));
            }
            let mut text = |path: &Path| {
                (if has_extension(path, "inp") { TextFile::read_lossily } else { TextFile::read })(path)
                    .inspect(|file| read(file.text.as_bytes()))
            };
            let file = text(&path)?;
            if reach.is_some()
                && self.may_be_matrix()
                && let Some(places) = Places::of_table(&file, self)?
            {
                return from_places(places).map_err(|reason| file.error(reason));
            }
            let names = self.nodes.as_ref().map(|nodes| {
                let file = text(&base.join(nodes))?;
                TextTable::parse(&file, b',')?.ids(&file, self)
            });
            let names = names.transpose()?;
            let names: Option<Vec<&str>> = names.as_ref().map(|names| names.iter().map(String::as_str).collect());
            let binary = self.binary == Some(true) && has_extension(&path, "gwt");
            let mut network =
                if binary { geoda::gwt(&file, true) } else { Network::parse(&file, names.as_deref(), around.names) }?;
            if has_extension(&path, "gwt") && self.binary.is_none() && geoda::are_distances(&network.weights) {
                let choice = "set `binary` to true to ignore it, as GeoDa does, or to false to take it as weights";
                return Err(file.error(format!("its third column looks like distances; {choice}")));
            }
            if self.contiguity.is_some() || reach.is_some() && self.sparse == Some(false) {
                return Err(file.error("its links are given, so `contiguity` does not apply, nor do `nearest` and `within` with sparse = false"));
            }
            network.sparse = self.sparse.or(reach.map(|_| true)).or(network.sites.is_empty().then_some(false));
            network.reach = reach.unwrap_or(network.reach);
            Ok(network)
        };
        let network = from_files().map_err(|error| error.to_string())?;
        Ok(if self.binary == Some(true) { Network { weights: network.weights.binary(), ..network } } else { network })
    }

    /// Also says whether it is then in degrees. A layer that does not say where it lies is measured as it is drawn.
    fn for_measuring(&self, layer: Layer, is_measured: bool) -> Result<(Layer, bool), Error> {
        let is_drawing = layer.crs.is_none()
            || !layer.is_projected()
                && !layer.features.iter().flat_map(|it| it.coordinates()).all(|at| crate::is_position(at.x_y()));
        match self.crs.as_deref() {
            Some(PLANAR) => Ok((layer, false)),
            None if is_drawing => Ok((layer, false)),
            _ if !is_measured => Ok((layer, false)),
            crs => Ok((layer.in_degrees(crs)?, true)),
        }
    }
}

impl Network {
    /// Reads a file of links, by its extension.
    pub(super) fn parse(file: &TextFile, nodes: Option<&[&str]>, names: Option<&[&str]>) -> Result<Self, Error> {
        match file.path.extension().and_then(|text| text.to_str()).map(str::to_lowercase).as_deref() {
            Some("gal") => geoda::gal(file),
            Some("gwt") => geoda::gwt(file, false),
            Some("inp") => epanet::read(file),
            _ => tables::read(file, nodes, names),
        }
    }
}
