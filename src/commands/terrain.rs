//! `weir terrain`: the catchments of some outlets, as GeoJSON.

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;
use weir_geo::{Grid, Outlet, Terrain};
use weir_speed::kinds::runoff::{LAG_SHARE, USUAL_SNAP};

use crate::Result;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Heights in metres, as GeoTIFF or ESRI ASCII
    file: PathBuf,
    /// Longitude and latitude. Give several for sub-catchments, which are numbered from 1
    #[arg(long = "outlet", required = true, value_name = "LON,LAT", value_parser = position, allow_hyphen_values = true)]
    outlets: Vec<(f64, f64)>,
    /// How many metres an outlet may move to reach the stream
    #[arg(long, default_value_t = USUAL_SNAP)]
    snap: f64,
    /// The file's coordinate system, if it does not say
    #[arg(long)]
    crs: Option<String>,
}

fn position(text: &str) -> std::result::Result<(f64, f64), &'static str> {
    let position = text.split_once(',').and_then(|(lon, lat)| lon.trim().parse().ok().zip(lat.trim().parse().ok()));
    position.filter(|&it| weir_geo::is_position(it)).ok_or("give longitude and latitude, as in -97.29,32.73")
}

pub(crate) fn run(Arguments { file, outlets, snap, crs }: Arguments) -> Result<()> {
    let outlets =
        Vec::from_iter((1..).zip(outlets).map(|(number, position)| Outlet { id: format!("{number}"), position, snap }));
    let basins = Terrain::new(Grid::read(&file)?.0, crs.as_deref()).and_then(|terrain| terrain.basins(&outlets));
    let features = basins.map_err(|reason| weir_text::Error::new(&file, reason))?.into_iter().map(|basin| {
        let (below, seconds) = basin.drains_to.unzip();
        let properties = json!({
            "id": basin.area.id,
            "outlet": basin.outlet,
            "area_km2": basin.km2,
            "lag_hours": LAG_SHARE * basin.longest_travel / 3600.0,
            "drains_to": below.map(|below| &outlets[below].id),
            "travel_hours": seconds.map(|seconds| seconds / 3600.0),
            "touches_edge": basin.touches_edge,
        });
        json!({"type": "Feature", "properties": properties, "geometry": basin.area.geometry()})
    });
    Ok(writeln!(std::io::stdout(), "{}", json!({"type": "FeatureCollection", "features": Vec::from_iter(features)}))?)
}
