//! GTFS-Realtime vehicle positions. Each entity is a record, so a feed is read as it arrives.

use prost::Message;

use super::named::Named;
use super::rows::Rows;
use crate::MAX_RECORD;
use crate::rejects::Problem;

/// The names under which an entity's values are offered.
pub(crate) const GTFS_FIELDS: [&str; 18] = [
    "vehicle",
    "time",
    "lat",
    "lon",
    "speed",
    "bearing",
    "odometer",
    "label",
    "license_plate",
    "trip_id",
    "route_id",
    "direction_id",
    "start_date",
    "start_time",
    "stop_id",
    "status",
    "entity",
    "feed_time",
];

/// The keys of a feed's two fields, which are both messages.
const HEADER: usize = 1 << 3 | 2;
const ENTITY: usize = 2 << 3 | 2;
const STATUSES: [&str; 3] = ["INCOMING_AT", "STOPPED_AT", "IN_TRANSIT_TO"];

#[derive(Message)]
struct Header {
    #[prost(uint64, optional, tag = "3")]
    timestamp: Option<u64>,
}

#[derive(Message)]
struct Entity {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(bool, tag = "2")]
    is_deleted: bool,
    #[prost(message, optional, tag = "4")]
    vehicle: Option<Fix>,
}

#[derive(Message)]
struct Fix {
    #[prost(message, optional, tag = "1")]
    trip: Option<Trip>,
    #[prost(message, optional, tag = "2")]
    position: Option<Position>,
    #[prost(uint32, optional, tag = "4")]
    status: Option<u32>,
    #[prost(uint64, optional, tag = "5")]
    timestamp: Option<u64>,
    #[prost(string, tag = "7")]
    stop_id: String,
    #[prost(message, optional, tag = "8")]
    vehicle: Option<Vehicle>,
}

#[derive(Message)]
struct Trip {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    start_time: String,
    #[prost(string, tag = "3")]
    start_date: String,
    #[prost(string, tag = "5")]
    route_id: String,
    #[prost(uint32, optional, tag = "6")]
    direction_id: Option<u32>,
}

#[derive(Message)]
struct Position {
    #[prost(float, optional, tag = "1")]
    latitude: Option<f32>,
    #[prost(float, optional, tag = "2")]
    longitude: Option<f32>,
    #[prost(float, optional, tag = "3")]
    bearing: Option<f32>,
    #[prost(double, optional, tag = "4")]
    odometer: Option<f64>,
    #[prost(float, optional, tag = "5")]
    speed: Option<f32>,
}

#[derive(Message)]
struct Vehicle {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    label: String,
    #[prost(string, tag = "3")]
    license_plate: String,
}

pub(super) struct Gtfs {
    named: Named,
    feed_time: Option<u64>,
}

impl Gtfs {
    pub(super) fn new(names: &[String]) -> Self {
        Self { named: Named::new(names), feed_time: None }
    }

    pub(super) fn restart(&mut self) {
        self.feed_time = None;
    }

    /// Reads the feed's field at the start of `input`, and returns its length. `None` if there is none.
    pub(super) fn record(&mut self, input: &[u8], rows: &mut Rows) -> Option<usize> {
        let mut rest = input;
        // Extensions of a feed are messages too, numbered from 1000.
        let is_known = |key: &usize| [HEADER, ENTITY].contains(key) || key & 7 == 2 && key >> 3 >= 1000;
        let key = prost::decode_length_delimiter(&mut rest).ok().filter(is_known)?;
        let length = prost::decode_length_delimiter(&mut rest).ok()?;
        let body = rest.get(..length)?;
        let record = Some(&input[..input.len() - rest.len() + length]).filter(|record| record.len() <= MAX_RECORD)?;
        match key {
            HEADER => self.feed_time = Header::decode(body).ok()?.timestamp.filter(|&time| time > 0),
            ENTITY => match Entity::decode(body) {
                Ok(Entity { id, is_deleted: false, vehicle: Some(fix) }) => self.row(id, fix, record, rows),
                // A trip update, an alert or a deletion.
                Ok(_) => rows.filtered += 1,
                Err(error) => rows.reject(Problem::because("the entity is not valid GTFS-Realtime", error), record),
            },
            _ => {}
        }
        Some(record.len())
    }

    fn row(&mut self, entity: String, fix: Fix, record: &[u8], rows: &mut Rows) {
        fn text(value: Option<impl ToString>) -> String {
            value.map_or_default(|value| value.to_string())
        }
        let (trip, position, vehicle) =
            (fix.trip.unwrap_or_default(), fix.position.unwrap_or_default(), fix.vehicle.unwrap_or_default());
        let name = text([&vehicle.id, &vehicle.label, &entity].into_iter().find(|name| !name.is_empty()));
        let values: [String; GTFS_FIELDS.len()] = [
            name,
            text(fix.timestamp.filter(|&time| time > 0).or(self.feed_time)),
            text(position.latitude),
            text(position.longitude),
            text(position.speed),
            text(position.bearing),
            text(position.odometer),
            vehicle.label,
            vehicle.license_plate,
            trip.id,
            trip.route_id,
            text(trip.direction_id),
            trip.start_date,
            trip.start_time,
            fix.stop_id,
            text(fix.status.and_then(|status| STATUSES.get(status as usize))),
            entity,
            text(self.feed_time),
        ];
        GTFS_FIELDS.iter().zip(&values).for_each(|(name, value)| self.named.put(name, value, rows));
        self.named.end(record, rows);
    }
}
