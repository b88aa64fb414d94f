//! The shipped configurations of public feeds, against stand-ins on loopback.

use serde_json::json;

use crate::harness::*;

#[test]
fn traccar_and_osmand_speeds_all_become_kilometres_per_hour() {
    let weir = Weir::shipped("traccar", "");
    let server = weir.start();
    let url = |source: &str, query: &str| format!("http://{}/?{query}", server.sources[source]);
    let place = format!("lat=60.17&lon=24.94&timestamp={T0}");
    server.http.post(url("form", &format!("id=a&{place}&speed=10&batt=75"))).ok();
    server.http.get(url("form", &format!("deviceid=b&{place}000&speed=10&unit=mps"))).ok();
    for (device, speed) in [("c", 5), ("d", -1)] {
        let coords = json!({"latitude": 60.17, "longitude": 24.94, "speed": speed, "accuracy": 4});
        let body =
            json!({"location": {"timestamp": "2023-11-13T00:00:00.000Z", "coords": coords}, "device_id": device});
        server.http.post(url("json", "")).json(&body).ok();
    }
    let rows =
        weir.rows(&format!("SELECT device, round(speed, 2) FROM phones WHERE to_unixtime(time) = {T0} ORDER BY 1"));
    assert_eq!(rows, ["a,18.52", "b,36.0", "c,18.0", "d,"]);
}

#[test]
fn fiware_notifications_expand_and_minus_one_is_unknown() {
    let weir = Weir::shipped("fiware", "");
    let server = weir.start();
    let entity = |id: &str, kind: &str, speed: i32| {
        let location =
            json!({"type": "geo:json", "value": {"type": "Point", "coordinates": [-3.16, 40.62]}, "metadata": {}});
        let modified = json!({"type": "DateTime", "value": "2023-11-13T00:00:00.000Z"});
        json!({"id": id, "type": kind, "location": location, "speed": {"type": "Number", "value": speed}, "dateModified": modified})
    };
    let data = [
        entity("a", "Vehicle", 50),
        entity("b", "Vehicle", -1),
        entity("c", "Bin", 0),
        json!({"id": "d", "type": "Vehicle"}),
    ];
    let request = server.http.post(format!("http://{}/notify", server.sources["notifications"]));
    let counts = request.json(&json!({"subscriptionId": "1", "data": data})).ok();
    assert_eq!([&counts["stored"], &counts["filtered"], &counts["rejected"]], [2, 1, 1]);
    assert_eq!(
        weir.rows("SELECT vehicle, lat, lon, speed FROM vehicles ORDER BY 1"),
        ["a,40.62,-3.16,50.0", "b,40.62,-3.16,"]
    );
    assert_eq!(weir.rows("SELECT reason, payload LIKE '%\"d\"%' FROM rejects"), ["`time` is missing,true"]);
}
