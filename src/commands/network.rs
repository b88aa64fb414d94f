//! `weir network`, and the options that say how a file's nodes are linked.

use std::path::{Path, PathBuf};

use weir_geo::{Contiguity, NeighboursConfig, Network, Surroundings};

use crate::Result;
use crate::cli::word;

#[derive(clap::Args)]
pub(crate) struct Linking {
    /// For polygons: queen, where a shared point is enough, or rook [default: queen]
    #[arg(long, value_parser = word::<Contiguity>)]
    contiguity: Option<Contiguity>,
    /// Link each place, or each sensor along a network's links, to this many nearest
    #[arg(long, value_name = "K")]
    nearest: Option<usize>,
    /// Or to all within this distance: metres, or the unit of coordinates that are not on the globe
    #[arg(long, value_name = "DISTANCE")]
    within: Option<f64>,
    /// Whether only some nodes have sensors [default: in an .inp file, if under 90% of the junctions do]
    #[arg(long, value_name = "true|false")]
    sparse: Option<bool>,
    /// Let all neighbours count equally, whatever weights the file has
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    binary: Option<bool>,
    /// A table of all nodes, for an edge list, or in their order, for a matrix
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// The places' coordinate system, such as EPSG:3067, or planar
    #[arg(long)]
    crs: Option<String>,
}

impl Linking {
    pub(super) fn config(&self, file: &Path, id: Option<String>) -> NeighboursConfig {
        let Self { contiguity, nearest, within, sparse, binary, .. } = *self;
        NeighboursConfig {
            file: Some(file.into()),
            nodes: self.nodes.clone(),
            id,
            crs: self.crs.clone(),
            contiguity,
            nearest,
            within,
            sparse,
            binary,
            likely_id: None,
        }
    }
}

pub(super) fn build(config: &NeighboursConfig, names: Option<&[&str]>) -> Result<Network> {
    Ok(config.build("".as_ref(), Surroundings { areas: None, names }, &mut |_| {})?)
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Any file that `neighbours` takes
    file: PathBuf,
    /// The property or column that names the places, or the --nodes
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    linking: Linking,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let network = build(&arguments.linking.config(&arguments.file, arguments.id), None)?;
    let (nodes, weights) = (network.ids.len(), &network.weights);

    let isolated = (0..nodes).filter(|&node| weights.neighbours(node).is_empty()).count();
    let counts = [
        ("nodes", nodes),
        ("linked_pairs", weights.pairs().count()),
        ("isolated", isolated),
        ("with_coordinates", network.coordinates.iter().flatten().count()),
    ];
    println!(
        "{}",
        counts
            .iter()
            .chain(&network.parts)
            .map(|(what, count)| format!("{what}={count}"))
            .collect::<Vec<_>>()
            .join(" ")
    );
    Ok(())
}
