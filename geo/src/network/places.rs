//! Neighbours from geometry: shapes that touch, the nearest few, or all within a distance.

use geo::{BoundingRect, Centroid, Intersects, Line, LinesIter, MultiPolygon, Polygon, line_intersection};
use rstar::RTree;
use rstar::primitives::{GeomWithData, Rectangle};
use serde::{Deserialize, Serialize};

use super::builder::Builder;
use super::{Network, Reach};
use crate::sphere::METRES_PER_DEGREE;
use crate::{Areas, Error, Layer, TextFile, TextTable, table};

const MAX_LINKS: usize = 50_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Contiguity {
    /// They share at least a point.
    Queen,
    /// They share a stretch of border, or overlap.
    Rook,
}

/// Named places, with their shapes if they have any.
pub(super) struct Places<'a> {
    ids: Vec<String>,
    points: Vec<(f64, f64)>,
    shapes: Vec<&'a MultiPolygon>,
    /// If so, distances are metres. Otherwise they are in the coordinates' own unit.
    in_degrees: bool,
}

impl<'a> Places<'a> {
    pub(super) fn of_areas(areas: &'a Areas) -> Self {
        let points = areas.iter().map(|area| area.shape.centroid().unwrap_or_default().x_y()).collect();
        Self {
            ids: areas.iter().map(|it| it.id.clone()).collect(),
            points,
            shapes: areas.iter().map(|it| &it.shape).collect(),
            in_degrees: true,
        }
    }

    /// Without `id`, the features are nodes 1 to n.
    pub(super) fn of_layer(layer: &'a Layer, id: Option<&str>, in_degrees: bool) -> Result<Self, Error> {
        let ids = id.map_or_else(
            || Ok((1..=layer.features.len()).map(|number| number.to_string()).collect()),
            |id| layer.ids(id),
        )?;
        let ids: Vec<String> = ids.into_iter().map(table::whole).collect();
        let centre = |(feature, id): (&crate::Feature, &String)| {
            let centre = feature.polygons.centroid().or(feature.lines.centroid()).or(feature.points.centroid());
            centre.map(|centre| centre.x_y()).ok_or_else(|| layer.error(format!("{id:?} has no geometry")))
        };
        let points = layer.features.iter().zip(&ids).map(centre).collect::<Result<_, _>>()?;
        let shapes =
            layer.features.iter().map(|feature| &feature.polygons).filter(|shape| !shape.0.is_empty()).collect();
        Ok(Self { ids, points, shapes, in_degrees })
    }

    /// `None` if the table has no columns of coordinates.
    pub(super) fn of_table(file: &TextFile, config: &super::NeighboursConfig) -> Result<Option<Self>, Error> {
        let table = TextTable::parse(file, b',')?;
        let Some((columns, in_degrees)) = table.coordinate_columns() else { return Ok(None) };
        let points =
            table.rows[1..].iter().map(|row| table::point(file, row, columns, in_degrees)).collect::<Result<_, _>>()?;
        Ok(Some(Self { ids: table.ids(file, config)?, points, shapes: Vec::new(), in_degrees }))
    }

    pub(super) fn touching(&self, contiguity: Contiguity) -> Result<Network, String> {
        if self.shapes.len() < self.ids.len() {
            return Err("only polygons touch; for points and lines, choose `nearest` or `within`".into());
        }
        let parts = self.shapes.iter().zip(0u32..).flat_map(|(shape, at)| shape.iter().map(move |part| (part, at)));
        let boxes = parts.filter_map(|(part, at)| {
            let bounds = part.bounding_rect()?;
            Some(GeomWithData::new(Rectangle::from_corners(bounds.min().x_y(), bounds.max().x_y()), (part, at)))
        });
        let tree = RTree::bulk_load(boxes.collect());
        let links = tree
            .intersection_candidates_with_other_tree(&tree)
            .map(|(a, b)| (a.data, b.data))
            .filter(|((a, from), (b, to))| {
                from < to && touch(a, b) && (contiguity == Contiguity::Queen || share_a_border(a, b))
            })
            .flat_map(|((_, from), (_, to))| [(from, to), (to, from)]);
        self.network(links.collect(), Vec::new())
    }

    /// Equal distances are decided by id.
    pub(super) fn near(&self, reach: Reach) -> Result<Network, String> {
        // On the globe, the straight line through it is as good as the arc, for places in one region.
        let in_space = |&(x, y): &(f64, f64)| {
            let ((sin_x, cos_x), (sin_y, cos_y)) = (libm::sincos(x.to_radians()), libm::sincos(y.to_radians()));
            if self.in_degrees {
                [cos_x * cos_y, sin_x * cos_y, sin_y].map(|part| part * METRES_PER_DEGREE.to_degrees())
            } else {
                [x, y, 0.0]
            }
        };
        let points: Vec<[f64; 3]> = self.points.iter().map(in_space).collect();
        let tree =
            RTree::bulk_load(points.iter().zip(0u32..).map(|(&point, at)| GeomWithData::new(point, at)).collect());
        let (mut links, mut lengths, mut seen) = (Vec::new(), Vec::new(), 0);
        for (point, from) in points.iter().zip(0..) {
            let mut found: Vec<(f64, u32)> = Vec::new();
            for (other, square) in
                tree.nearest_neighbor_iter_with_distance_2(*point).filter(|(other, _)| other.data != from)
            {
                match reach {
                    Reach::Nearest(count) if found.get(count - 1).is_some_and(|(last, _)| *last < square.sqrt()) => {
                        break;
                    }
                    Reach::Within(distance) if square.sqrt() > distance => break,
                    _ => found.push((square.sqrt(), other.data)),
                }
            }
            seen += found.len();
            if seen > MAX_LINKS {
                return Err(format!("that gives more than the limit of {MAX_LINKS} links"));
            }
            if let Reach::Nearest(count) = reach {
                found.sort_by(|a, b| {
                    a.0.total_cmp(&b.0).then_with(|| self.ids[a.1 as usize].cmp(&self.ids[b.1 as usize]))
                });
                found.truncate(count);
            }
            links.extend(found.iter().map(|&(_, to)| (from, to)));
            lengths.extend(found.iter().map(|(length, _)| length));
        }
        self.network(links, lengths)
    }

    fn network(&self, links: Vec<(u32, u32)>, lengths: Vec<f64>) -> Result<Network, String> {
        let mut builder = Builder::with_capacity(self.ids.len());
        if let Some((id, _)) = self.ids.iter().zip(0..).find(|(id, at)| builder.node(id) != *at) {
            return Err(format!("two places have the `id` {id:?}; choose a column that is unique"));
        }
        (builder.links, builder.lengths) = (links, lengths);
        let mut network = builder.finish();
        (network.coordinates, network.in_degrees) = (vec![None; self.ids.len()], self.in_degrees);
        for (id, point) in self.ids.iter().zip(&self.points) {
            network.position(id).into_iter().for_each(|at| network.coordinates[at as usize] = Some(*point));
        }
        Ok(network)
    }
}

fn touch(a: &Polygon, b: &Polygon) -> bool {
    // Neighbours nearly always share a vertex, which is far cheaper to find than a crossing.
    let bounds = b.bounding_rect();
    let mut near = a.exterior().coords().filter(|&vertex| bounds.is_some_and(|bounds| bounds.intersects(vertex)));
    near.any(|vertex| b.exterior().0.contains(vertex)) || a.intersects(b)
}

/// Of polygons that touch, whether they have more in common than single points.
fn share_a_border(a: &Polygon, b: &Polygon) -> bool {
    use line_intersection::LineIntersection::{Collinear, SinglePoint};
    let near = |own: &Polygon, other: &Polygon| -> Vec<Line> {
        let bounds = other.bounding_rect();
        own.lines_iter().filter(|line| bounds.is_some_and(|bounds| bounds.intersects(&line.bounding_rect()))).collect()
    };
    let (ours, theirs, mut borders_meet) = (near(a, b), near(b, a), false);
    let mut meetings = ours
        .iter()
        .flat_map(|&our| theirs.iter().filter_map(move |&their| line_intersection::line_intersection(our, their)));
    let shared = meetings.any(|meeting| {
        borders_meet = true;
        match meeting {
            Collinear { intersection } => intersection.start != intersection.end,
            SinglePoint { is_proper, .. } => is_proper,
        }
    });
    // If their borders never meet, one lies within the other.
    shared || !borders_meet
}
