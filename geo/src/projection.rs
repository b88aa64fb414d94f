//! From a map's coordinates to longitude and latitude in WGS 84, and back.

use geo::Coord;
use proj4rs::Proj;

/// Parts of the names of datums that lie within two metres of WGS 84.
const MODERN: [&str; 20] = [
    "wgs1984",
    "wgs84",
    "worldgeodeticsystem1984",
    "etrs",
    "europeanterrestrial",
    "euref",
    "sweref",
    "rgf",
    "reseaugeodesiquefrancais",
    "irenet",
    "northamerican1983",
    "northamericandatum1983",
    "nad83",
    "nad1983",
    "gda",
    "sirgas",
    "nzgd2000",
    "jgd",
    "itrf",
    "china2000",
];

pub(crate) struct Projection {
    from: Proj,
    to: Proj,
}

impl Projection {
    /// `crs` is `EPSG:` and a code, a PROJ string, or the text of a `.prj` file.
    pub(crate) fn new(crs: &str) -> Result<Self, String> {
        let crs = crs.trim();
        let from = if crs.contains('[') {
            let code = crs.rsplit_once("\"EPSG\",").map(|(_, rest)| rest.trim_start_matches([' ', '"']));
            let code = code
                .filter(|rest| rest.matches(']').count() == 2)
                .and_then(|rest| rest.split(['"', ']']).next()?.parse().ok());
            code.and_then(|code| Proj::from_epsg_code(code).ok()).map_or_else(|| from_wkt(crs), Ok)?
        } else {
            Proj::from_user_string(crs).map_err(|error| unknown(&error))?
        };
        let to = Proj::from_proj_string("+proj=longlat +datum=WGS84").map_err(|error| unknown(&error))?;
        Ok(Self { from, to })
    }

    pub(crate) fn is_planar(&self) -> bool {
        !self.from.is_latlong()
    }

    /// Not a number, for a point that lies outside the map.
    pub(crate) fn to_degrees(&self, Coord { x, y }: Coord) -> Coord {
        let mut point = if self.from.is_latlong() { (x.to_radians(), y.to_radians(), 0.0) } else { (x, y, 0.0) };
        let (x, y, _) = proj4rs::transform::transform(&self.from, &self.to, &mut point)
            .map_or((f64::NAN, f64::NAN, 0.0), |()| point);
        Coord { x: crate::rounded(x.to_degrees()), y: crate::rounded(y.to_degrees()) }
    }

    /// Not a number, for a position that the map cannot show.
    pub(crate) fn to_map(&self, Coord { x, y }: Coord) -> Coord {
        let mut point = (x.to_radians(), y.to_radians(), 0.0);
        let (x, y, _) = proj4rs::transform::transform(&self.to, &self.from, &mut point)
            .map_or((f64::NAN, f64::NAN, 0.0), |()| point);
        if self.from.is_latlong() { Coord { x: x.to_degrees(), y: y.to_degrees() } } else { Coord { x, y } }
    }
}

fn unknown(error: &dyn std::fmt::Display) -> String {
    match error.to_string() {
        reason if reason.contains("grid") => {
            "its datum needs a grid of shifts, which Weir lacks, so save the file in WGS 84".into()
        }
        reason => format!("its coordinate system cannot be used ({reason})"),
    }
}

fn from_wkt(text: &str) -> Result<Proj, String> {
    let plain = text.to_lowercase().replace(['_', ' '], "");
    let datum = plain.split_once("datum[\"").and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default();
    // Most .prj files name a national datum without its shift, which is often 100 m or more.
    if !plain.contains("towgs84[") && !MODERN.iter().any(|name| datum.contains(name)) {
        return Err("its .prj does not say how its datum lies to WGS 84".into());
    }
    let extension = text.split_once("\"PROJ4\",").and_then(|(_, rest)| rest.split('"').nth(1));
    let text = extension
        .map_or_else(|| proj4wkt::wkt_to_projstring(text), |given| Ok(given.into()))
        .map_err(|error| unknown(&error))?;
    Proj::from_proj_string(&text).map_err(|error| unknown(&error))
}
