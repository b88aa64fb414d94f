//! Road corridors: what lies within half a width of a line, and perhaps heads along it.

use geo::{BoundingRect, Buffer, Coord, Line, LinesIter, MapCoords, MultiLineString, MultiPolygon};
use rstar::RTree;
use rstar::primitives::{GeomWithData, Rectangle};
use serde::{Deserialize, Serialize};

use crate::{Area, Areas, Error, Feature, Layer, rounded, sphere};

/// A vehicle follows a road if its heading is within this many degrees of the road's.
const TOLERANCE: f64 = 60.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    #[default]
    Any,
    /// As the line is drawn.
    Forward,
    Backward,
    /// Each line gives two areas.
    Both,
}

#[derive(Debug)]
struct Segment {
    line: Line,
    /// The heading that a vehicle must have, if any.
    bearing: Option<f64>,
    area: u32,
}

#[derive(Debug)]
pub struct Corridors {
    segments: RTree<GeomWithData<Rectangle<(f64, f64)>, Segment>>,
    reach: f64,
    pub(crate) is_directed: bool,
}

impl Corridors {
    pub(crate) fn along(layer: &Layer, id: &str, width: f64, direction: Direction) -> Result<(Areas, Self), Error> {
        let ways: &[(&str, Option<f64>)] = match direction {
            Direction::Any => &[("", None)],
            Direction::Forward => &[("", Some(0.0))],
            Direction::Backward => &[("", Some(180.0))],
            Direction::Both => &[(" forward", Some(0.0)), (" backward", Some(180.0))],
        };
        // A road is often drawn as several features with one name.
        let (reach, mut roads, mut areas) = (width / 2.0, std::collections::BTreeMap::<_, Feature>::new(), Vec::new());
        for (feature, id) in layer.features.iter().zip(layer.ids(id)?) {
            roads
                .entry(id)
                .or_insert_with(|| Feature::new(feature.properties.clone()))
                .lines
                .0
                .extend(feature.lines.iter().cloned());
        }
        for (id, feature) in &roads {
            let shape = outline(&feature.lines, reach);
            let shape =
                shape.ok_or_else(|| layer.error(format!("{id:?} is not a line, and `width` applies only to lines")))?;
            let area = |(suffix, _): &(&str, _)| Area {
                id: format!("{id}{suffix}"),
                shape: shape.clone(),
                properties: feature.properties.clone(),
            };
            areas.extend(ways.iter().map(area));
        }
        let (areas, mut segments) = (Areas::new(areas).map_err(|reason| layer.error(reason))?, Vec::new());
        for ((id, feature), (suffix, turn)) in roads.iter().flat_map(|road| ways.iter().map(move |way| (road, way))) {
            let area = areas.position(&format!("{id}{suffix}")).unwrap_or_default() as u32;
            segments.extend(feature.lines.lines_iter().filter(|line| line.start != line.end).map(|line| {
                let (low, high) = sphere::widened(line.bounding_rect(), reach);
                let bearing = turn.map(|turn| sphere::bearing(line.start.x_y(), line.end.x_y()) + turn);
                GeomWithData::new(Rectangle::from_corners(low, high), Segment { line, bearing, area })
            }));
        }
        Ok((areas, Self { segments: RTree::bulk_load(segments), reach, is_directed: direction != Direction::Any }))
    }

    /// The nearest corridor that holds the point and fits its heading.
    pub(crate) fn locate(&self, point: (f64, f64), heading: f64) -> Option<u32> {
        let fits = |bearing: f64| ((heading - bearing + 180.0).rem_euclid(360.0) - 180.0).abs() <= TOLERANCE;
        let fitting = self.holding(point).filter(|(_, segment)| segment.bearing.is_none_or(fits));
        fitting.map(|(square, segment)| (square.to_bits(), segment.area)).min().map(|(_, area)| area)
    }

    pub(crate) fn holds(&self, point: (f64, f64)) -> bool {
        self.holding(point).next().is_some()
    }

    /// The segments within reach, each with its squared distance.
    fn holding(&self, point: (f64, f64)) -> impl Iterator<Item = (f64, &Segment)> {
        let near = sphere::is_position(point).then(|| self.segments.locate_all_at_point(point));
        near.into_iter().flatten().filter_map(move |found| {
            let [start, end] = [found.data.line.start, found.data.line.end].map(|end| sphere::offset(point, end.x_y()));
            let (along, dot) = (end - start, |a: Coord, b: Coord| a.x * b.x + a.y * b.y);
            let nearest = start + along * (-dot(start, along) / dot(along, along)).clamp(0.0, 1.0);
            Some((dot(nearest, nearest), &found.data)).filter(|(square, _)| *square <= self.reach * self.reach)
        })
    }
}

/// The corridor's shape, for maps and for finding neighbours.
fn outline(lines: &MultiLineString, reach: f64) -> Option<MultiPolygon> {
    let centre = lines.bounding_rect()?.center();
    let scale = sphere::scale(centre.y);
    let shape = lines
        .map_coords(|point| Coord { x: (point.x - centre.x) * scale.x, y: (point.y - centre.y) * scale.y })
        .buffer(reach);
    Some(shape.map_coords(|point| Coord {
        x: rounded(centre.x + point.x / scale.x),
        y: rounded(centre.y + point.y / scale.y),
    }))
}
