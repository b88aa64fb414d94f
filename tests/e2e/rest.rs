//! The API's description, paging, events and errors.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::harness::*;

fn minutes(range: std::ops::Range<i64>) -> String {
    range.flat_map(|minute| (0..4).map(move |area| fix(area, T0 + 60 * minute, area, 10 + minute))).collect()
}

#[test]
fn every_documented_operation_is_served_and_every_error_has_one_shape() {
    let weir = Weir::new(&city());
    let server = weir.start();
    let document = server.get("/openapi.json").ok();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let response =
                server.http.request(method.parse().unwrap(), format!("{}{path}", server.api)).send().unwrap();
            if !response.status().is_success() {
                let error = response.json::<Value>().unwrap()["error"].take();
                assert!(!error.as_str().unwrap().contains("the routes are"), "{method} {path}: {error}");
            }
        }
    }
    server.get("/v1/views/%ff").refused(400, "UTF-8");
    server.get("/v1/views/traffic?limit=many").refused(400, "limit");
    server.delete("/health").refused(405, "GET /health");
    assert!(server.get("/docs").send().unwrap().text().unwrap().contains("swagger-ui"));
    assert!(server.get("/docs/swagger-initializer.js").send().unwrap().text().unwrap().contains("../openapi.json"));
}

#[test]
fn pages_of_any_size_add_up_to_the_whole() {
    let weir = Weir::new(&city());
    weir.import("gps", minutes(0..5) + &minutes(100..103));
    let server = weir.start();
    for (selection, count) in
        [(format!("from={T0}"), 32), (format!("to={}&area=a1", T0 + 6060), 6), ("format=json".into(), 4)]
    {
        let whole = server.get(&format!("/v1/views/traffic?{selection}")).ok()["rows"].take();
        for limit in [1, 3, 4, 9] {
            let (mut rows, mut cursor) = (Vec::new(), Some(String::new()));
            while let Some(after) = cursor {
                let page = server.get(&format!("/v1/views/traffic?{selection}&limit={limit}{after}")).ok();
                cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
                rows.extend(page["rows"].as_array().cloned().filter(|own| (1..=limit).contains(&own.len())).unwrap());
            }
            assert_eq!((rows.len(), &Value::from(rows)), (count, &whole), "{selection} {limit}");
        }
    }
    server.get("/v1/views/traffic?cursor=x").refused(400, "`cursor`");
}

#[test]
fn events_bring_each_closed_interval_once_and_resume() {
    let weir = Weir::new(&city());
    let server = weir.start();
    server.send(minutes(0..3));
    let follow = |request: reqwest::blocking::RequestBuilder| {
        let lines = BufReader::new(request.send().unwrap()).lines().map_while(Result::ok);
        let rows = lines.filter_map(|line| serde_json::from_str::<Vec<Value>>(line.strip_prefix("data: ")?).ok());
        rows.map(|rows| (rows.len(), rows[0]["mean_speed"].as_f64().unwrap() as i64 - 10))
    };
    let mut new = follow(server.get("/v1/views/traffic/events"));
    let mut resumed =
        follow(server.get("/v1/views/traffic/events?area=a2").header("last-event-id", "2023-11-13T00:00:00Z"));
    server.send(minutes(3..5));
    assert_eq!(new.by_ref().take(2).collect::<Vec<_>>(), [(4, 2), (4, 3)]);
    assert_eq!(resumed.by_ref().take(3).collect::<Vec<_>>(), [(1, 1), (1, 2), (1, 3)]);
    server.get("/v1/views/none/events").refused(404, "no view");
    server.stop();
    assert_eq!(new.next(), None);
}

#[test]
fn the_console_is_open_to_all_and_the_maps_behind_it_need_a_token() {
    let tiles = "[http]\nbasemap = { url = 'https://tiles.example.org/{z}/{x}/{y}.png', attribution = 'Someone' }";
    let pipes = "[views.pipes]\nkind = 'lisa'\ninput = 'gps'\nvalue = 'speed'\ninterval = '1m'\nneighbours = { file = 'net.inp' }";
    let token = "[tokens.wall]\nscope = 'read'\ntables = ['hotspots', 'pipes']\nsecret = { env = 'SECRET' }";
    let weir = Weir::new(&format!("{}{pipes}\n{token}", city().replace("[http]", tiles)))
        .with_env("SECRET", "0123456789abcdef");
    weir.write(
        "net.inp",
        "[JUNCTIONS]\n0\nm\n1\n[PIPES]\na 0 m 5\nb m 1 5\n[COORDINATES]\n0 500 0\nm 600 0\n1 700 0\n",
    );
    weir.import("gps", minutes(0..3));
    let server = weir.start();
    let page = server.get("/").send().unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().contains("data: https://tiles.example.org;"));
    assert!(
        page.text().unwrap().contains("console/app.js")
            && server.get("/console/app.js").send().unwrap().status() == 200
    );
    let get = |path: &str| server.get(path).bearer_auth("0123456789abcdef");
    server.get("/v1/views/hotspots/map").refused(401, "token");
    get("/v1/views/traffic/map").refused(403, "read this view");
    let (areas, network, views) =
        (get("/v1/views/hotspots/map").ok(), get("/v1/views/pipes/map").ok(), get("/v1/views").ok());
    assert_eq!(
        areas["features"][1]["properties"],
        json!({"neighbours": ["a0", "a2"], "sensor": true, "details": {"name": "a1", "limit": 20}})
    );
    let [first, middle, pipes] = [0, 2, 3].map(|at| &network["features"][at]);
    assert_eq!(
        [&first["properties"]["neighbours"], &middle["properties"]["sensor"], &network["geographic"]],
        [&json!(["1"]), &json!(false), &json!(false)]
    );
    assert_eq!(pipes["geometry"]["coordinates"].as_array().unwrap().len(), 2);
    assert!(
        views.as_array().unwrap().iter().all(|view| view["map"].is_string()
            && view["stale"] == true
            && view["last_time"] == "2023-11-13T00:02:00Z")
    );
    weir.edit("{y}", "");
    weir.fails(&["check"], "`basemap`");
}
