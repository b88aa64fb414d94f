//! Named polygons.

use geo::{BoundingRect, GeodesicArea, LineString, MultiPolygon, Polygon};
use geojson::JsonObject;

use crate::{Error, Feature, Layer};

#[derive(Clone, Debug)]
pub struct Area {
    pub id: String,
    /// In degrees of longitude and latitude.
    pub shape: MultiPolygon,
    pub properties: JsonObject,
}

impl Area {
    pub(crate) fn plain(id: String, shape: MultiPolygon) -> Self {
        Self { id, shape, properties: JsonObject::new() }
    }

    /// The longitude and latitude of its centroid.
    pub fn centre(&self) -> Option<(f64, f64)> {
        geo::Centroid::centroid(&self.shape).map(|point| point.x_y())
    }

    /// On the WGS 84 ellipsoid, whichever way its rings run.
    pub fn km2(&self) -> f64 {
        let ring = |ring: &LineString| Polygon::new(ring.clone(), Vec::new()).geodesic_area_signed().abs();
        let part = |part: &Polygon| ring(part.exterior()) - part.interiors().iter().map(ring).sum::<f64>();
        self.shape.iter().map(part).sum::<f64>() / 1e6
    }

    pub fn geometry(&self) -> geojson::Geometry {
        geojson::Geometry::new((&self.shape).into())
    }
}

/// Areas in ascending order of id, so that no result depends on their order in the file.
#[derive(Debug)]
pub struct Areas {
    list: Vec<Area>,
    pub recipe: Option<crate::Recipe>,
}

impl std::ops::Deref for Areas {
    type Target = [Area];

    fn deref(&self) -> &[Area] {
        &self.list
    }
}

impl Areas {
    pub fn new(mut areas: Vec<Area>) -> Result<Self, String> {
        areas.sort_by(|a, b| a.id.cmp(&b.id));
        match areas.windows(2).find(|pair| pair[0].id == pair[1].id) {
            Some(twins) => {
                Err(format!("two features have the `id` {:?}; choose a property that is unique", twins[0].id))
            }
            None if areas.is_empty() => Err("there are no areas".into()),
            None => Ok(Self { list: areas, recipe: None }),
        }
    }

    /// The polygons of a layer, named by the property `id`.
    pub fn of(layer: &Layer, id: &str) -> Result<Self, Error> {
        let area = |(feature, id): (&Feature, String)| {
            if feature.polygons.iter().any(|part| part.exterior().0.len() >= 4) {
                return Ok(Area { id, shape: feature.polygons.clone(), properties: feature.properties.clone() });
            }
            let advice =
                if feature.lines.0.is_empty() { "" } else { "; for corridors along lines, give a `width` in metres" };
            Err(format!("{id:?} is not a polygon{advice}"))
        };
        let areas = layer.features.iter().zip(layer.ids(id)?).map(area).collect::<Result<_, _>>();
        areas.and_then(Self::new).map_err(|reason| layer.error(reason))
    }

    /// West, south, east and north.
    pub fn bounds(&self) -> Option<[f64; 4]> {
        let corners = self.iter().filter_map(|area| area.shape.bounding_rect()).flat_map(|it| [it.min(), it.max()]);
        LineString::from_iter(corners).bounding_rect().map(|it| [it.min().x, it.min().y, it.max().x, it.max().y])
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.binary_search_by(|area| area.id.as_str().cmp(id)).ok()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use serde_json::json;

    pub(crate) fn parse(shapes: &[(&str, Vec<Vec<[f64; 2]>>)]) -> Result<Areas, Error> {
        let feature = |(name, rings): &(&str, _)| json!({"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": rings}});
        let text = json!({"type": "FeatureCollection", "features": shapes.iter().map(feature).collect::<Vec<_>>()});
        Areas::of(&Layer::parse(crate::file("areas.geojson", &text.to_string()))?.in_degrees(None)?, "name")
    }

    pub(crate) fn linked(areas: &Areas, config: serde_json::Value) -> weir_stats::Weights {
        let config: crate::NeighboursConfig = serde_json::from_value(config).unwrap();
        config.build("".as_ref(), crate::Surroundings { areas: Some(areas), names: None }, &mut |_| {}).unwrap().weights
    }

    pub(crate) fn square(x: f64, y: f64, side: f64) -> Vec<[f64; 2]> {
        vec![[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
    }

    #[test]
    fn areas_touch_by_edge_corner_or_overlap() {
        let at = |name, x, y, side| (name, vec![square(x, y, side)]);
        let shapes = [
            at("a", 0., 0., 2.),
            at("b", 2., 0.5, 1.),
            at("c", 2., 2., 1.),
            at("d", 0.5, 0.5, 1.),
            at("e", 9., 9., 1.),
        ];
        let areas = parse(&shapes).unwrap();
        for (config, neighbours, links) in [
            (json!({}), &[1, 2, 3][..], 6),
            (json!({"contiguity": "rook"}), &[1, 3], 4),
            (json!({"nearest": 2}), &[1, 3], 10),
            (json!({"within": 170_000}), &[1, 3], 8),
        ] {
            let weights = linked(&areas, config);
            assert_eq!((weights.neighbours(0), weights.links()), (neighbours, links));
        }
    }

    #[test]
    fn unusable_files_name_the_cause() {
        let twins = parse(&[("a", vec![square(0., 0., 1.)]), ("a", vec![square(2., 0., 1.)])]);
        assert!(twins.unwrap_err().to_string().contains("two features have the `id` \"a\""));
        let metres = parse(&[("a", vec![square(25_500_000., 6_670_000., 250.)])]);
        assert!(metres.unwrap_err().to_string().contains("WGS 84"));
    }
}
