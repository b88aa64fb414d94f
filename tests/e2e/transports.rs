//! What is particular to polling, HTTP listeners and CoAP.

use coap_lite::{MessageClass, RequestType, ResponseType};

use crate::compliance::peers::{Coap, Site};
use crate::harness::*;

const SECRET: &str = "0123456789abcdef";

fn with_source(lines: &str) -> Weir {
    Weir::new(&format!("{GPS}\n[sources.tested]\nstream = 'gps'\n{lines}")).with_env("SECRET", SECRET)
}

#[test]
fn a_poll_unpacks_backs_off_and_keeps_its_secrets() {
    let (site, stranger) = (Site::new(), Site::new());
    let secrets = "headers = { x-key = { env = 'SECRET' } }\nquery = { key = { env = 'SECRET' } }";
    let weir = with_source(&format!("format = 'csv'\nconnect = '{}'\nevery = '100ms'\n{secrets}", site.url()));
    let server = weir.start();
    let problem =
        |cause: &str| eventually(cause, || weir.count(&format!("weir_sources WHERE problem LIKE '%{cause}%'")) == 1);
    let modified = "last-modified: mon, 13 nov 2023 00:00:00 gmt";
    let request = site.answer(&format!("200 OK\r\ncontent-encoding: gzip\r\n{modified}"), &gzip(fix("a", T0, 0, 1)));
    assert!(request.contains(&format!("/feed?key={SECRET}")) && request.contains(&format!("x-key: {SECRET}")));

    let began = std::time::Instant::now();
    assert!(site.answer("429 Too Many Requests\r\nretry-after: 2", b"busy").contains("if-modified-since: mon, 13 nov"));
    problem("429");
    site.answer(&format!("302 Found\r\nlocation: {}", stranger.url()), b"");
    assert!(began.elapsed().as_secs() >= 2);
    problem("another server");
    site.answer("200 OK", b"<html>Sign in</html>");
    problem("cannot be read");
    site.answer("200 OK", fix("b", T0, 0, 1).as_bytes());
    eventually("the recovery", || weir.count("weir_sources WHERE source = 'tested' AND problem IS NULL") == 1);
    assert_eq!((weir.count("gps"), weir.count("rejects")), (2, 1));
    assert!(!server.log.lock().unwrap().contains(SECRET));
}

#[test]
fn forms_come_by_get_or_post_and_never_from_a_page() {
    let weir = with_source("format = 'form'\nlisten = 'http://127.0.0.1:0'\nfields = { vehicle = { topic = 1 } }");
    let server = weir.start();
    let own = |name: &str| format!("http://{}/bus/{name}?time={T0}&lat=1", server.sources["tested"]);
    server.http.get(own("%C3%A4")).send().unwrap();
    server.http.post(own("b")).form(&[("speed", "2.5")]).ok();
    server.get(&format!("/v1/streams/gps?vehicle=c+d&time={T0}")).ok();
    server.post("/v1/streams/gps", "").form(&[("vehicle", "e"), ("time", "2023-11-13T02:00:00+02:00")]).ok();
    for (name, value) in
        [("sec-fetch-site", "cross-site"), ("referer", "http://page.test/"), ("user-agent", "Mozilla/5.0")]
    {
        server.http.get(own("page")).header(name, value).refused(403, "browser");
        server.get(&format!("/v1/streams/gps?vehicle=page&time={T0}")).header(name, value).refused(403, "browser");
    }
    server.http.post(own("page")).header("origin", "http://page.test").refused(403, "Origin");
    server.http.get(own("page")).header("host", "page.test").refused(403, "Host");
    assert_eq!(server.http.head(own("probe")).send().unwrap().status(), 405);
    let rows = weir.rows(&format!("SELECT vehicle, lat, speed FROM gps WHERE to_unixtime(time) = {T0} ORDER BY 1"));
    assert_eq!(rows, ["b,1.0,2.5", "c d,,", "e,,", "ä,1.0,"]);
}

#[test]
fn a_device_may_give_its_token_in_any_way_that_it_can() {
    let token = "[tokens.devices]\nsecret = { env = 'SECRET' }\nscope = 'write'";
    let weir = with_source(&format!("format = 'form'\nlisten = 'http://127.0.0.1:0'\n{token}"));
    let server = weir.start();
    let get = |query: &str| server.http.get(format!("http://{}/health?time={T0}&{query}", server.sources["tested"]));
    get("vehicle=none").refused(401, "token");
    get("vehicle=wrong&token=guess").refused(401, "token");
    get(&format!("token={SECRET}&vehicle=a")).header("user-agent", "Mozilla/5.0").ok();
    get("vehicle=b").basic_auth("phone", Some(SECRET)).ok();
    get("vehicle=c").header("authorization", format!("Token {SECRET}")).ok();
    assert_eq!(get(&format!("token={SECRET}&vehicle=d&lat=north")).ok()["rejected"], 1);
    assert_eq!(weir.rows("SELECT payload FROM rejects"), [format!("time={T0}&vehicle=d&lat=north")]);
    assert_eq!(weir.count("gps"), 3);
}

#[test]
fn line_protocol_comes_as_telegraf_sends_it() {
    let weir = with_source("format = 'influx'\nlisten = 'http://127.0.0.1:0'");
    let server = weir.start();
    let request = server.http.post(format!("http://{}/api/v2/write?bucket=b", server.sources["tested"]));
    let body = gzip(format!("gps,vehicle=a\\ b speed=7i,lat=1.5 {T0}000000000\n"));
    assert_eq!(request.header("content-encoding", "gzip").body(body).send().unwrap().status(), 204);
    assert_eq!(weir.rows("SELECT * FROM gps"), ["a b,2023-11-13T00:00:00Z,1.5,,7.0"]);
}

#[test]
fn a_coap_retransmission_counts_once_and_a_reused_id_does_not_hide_new_data() {
    let weir = with_source("format = 'csv'\nlisten = 'coap://127.0.0.1:0'");
    weir.edit("lateness", "repeats = 'keep'\nlateness");
    let server = weir.start();
    let socket = Coap::socket(&server);
    socket.send(b"\xff\xff").unwrap();
    for vehicle in ["a", "a", "b"] {
        let request = Coap::post(7, fix(vehicle, T0, 0, 1).as_bytes());
        assert_eq!(Coap::ask(&socket, &request), MessageClass::Response(ResponseType::Changed));
    }
    let mut get = Coap::post(8, b"");
    get.header.code = MessageClass::Request(RequestType::Get);
    assert_eq!(Coap::ask(&socket, &get), MessageClass::Response(ResponseType::MethodNotAllowed));
    assert_eq!(weir.rows("SELECT vehicle FROM gps ORDER BY 1"), ["a", "b"]);
}

#[test]
fn listeners_are_closed_by_default_and_keys_stay_with_their_transport() {
    for (lines, cause) in [
        ("listen = 'coap://0.0.0.0'", "allow = "),
        ("listen = 'http://0.0.0.0:5055'", "write token"),
        ("listen = 'https://127.0.0.1:0'", "needs tls"),
        ("listen = 'tcp://127.0.0.1:0'\nevery = '1s'", "`every` applies only"),
        ("connect = 'http://127.0.0.1:1/'\ntopic = 'a'", "`topic` applies only"),
        ("connect = 'ws://127.0.0.1:1/'\ntopic = 'a'\ngroup = 'a/b'", "`group`"),
    ] {
        with_source(&format!("format = 'csv'\n{lines}")).fails(&["check"], cause);
    }
}

#[test]
fn a_coap_query_is_a_form() {
    let weir = with_source("format = 'form'\nlisten = 'coap://127.0.0.1:0'");
    let (server, mut request) = (weir.start(), Coap::post(1, b"speed=3"));
    request.set_option(
        coap_lite::CoapOption::UriQuery,
        ["vehicle=a&b", "time=2023-11-13T02:00+02:00"].map(Vec::from).into(),
    );
    assert_eq!(Coap::ask(&Coap::socket(&server), &request), MessageClass::Response(ResponseType::Changed));
    assert_eq!(weir.rows("SELECT * FROM gps"), ["a&b,2023-11-13T00:00:00Z,,,3.0"]);
}
