//! Closed by default: addresses, other sites, tokens, TLS, secrets and pseudonyms.

use std::io::{Read, Write};
use std::sync::Arc;

use rumqttc::QoS;
use serde_json::json;
use tokio_rustls::rustls;

use crate::harness::*;

const TOKENS: &str = r#"
[tokens.wall]
secret = { env = "WALL" }
scope = "read"
tables = ["traffic"]

[tokens.bus]
secret = { env = "BUS" }
scope = "write"
tables = ["gps"]

[tokens.root]
secret = { env = "ROOT" }
scope = "admin"

[jobs.one]
kind = "sql"
query = "SELECT 1"
"#;
const WALL: &str = "secret-of-the-wall";
const BUS: &str = "secret-of-the-buses";
const ROOT: &str = "secret-of-the-root";

fn assert_nowhere(weir: &Weir, log: &str, secrets: &[&str]) {
    let stored = weir.files("").into_iter().map(|file| String::from_utf8_lossy_owned(std::fs::read(file).unwrap()));
    for text in stored.chain([log.into()]) {
        assert!(!secrets.iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn addresses_off_loopback_need_credentials_or_networks() {
    for (old, new, remedy) in [
        ("\"127.0.0.1:0", "\"0.0.0.0:0", "[tokens.NAME]"),
        ("tcp://127.0.0.1", "tcp://0.0.0.0", "allow = "),
        ("mqtt://127.0.0.1", "mqtt://[::]", "write token"),
    ] {
        let weir = Weir::new(&format!("{GPS}{DEVICES}"));
        weir.edit(old, new);
        weir.fails(&["check"], remedy);
    }
    let weir = Weir::new(&format!("{GPS}allow = ['127.0.0.2/32']"));
    assert_eq!((weir.start().send(fix("a", T0, 0, 1)).as_str(), weir.count("gps")), ("", 0));
}

#[test]
fn a_page_of_another_site_gets_nothing() {
    let weir = Weir::new(&GPS.replace("[http]", "[http]\norigins = ['https://wall.example']"));
    let server = weir.start();
    server.sql("SELECT 1").header("host", "evil.example").refused(403, "Host");
    for origin in ["https://evil.example", "null", "http://127.0.0.1:1"] {
        server.post_csv(&fix("a", T0, 0, 1)).header("origin", origin).refused(403, "Origin");
    }
    server.sql("SELECT 1").header("origin", &server.api).ok();
    let allowed = server.sql("SELECT 1").header("origin", "https://wall.example").send().unwrap();
    assert_eq!(allowed.headers()["access-control-allow-origin"], "https://wall.example");
    assert_eq!(server.send(format!("POST /x HTTP/1.1\r\nHost: x\r\n\r\n{}", fix("a", T0, 0, 1))), "");
    assert_eq!(weir.count("gps") + weir.count("rejects"), 0);
    server.post("/control/backup", "").refused(404, "no route");
}

#[test]
fn tokens_are_held_to_their_scope_and_tables() {
    let weir = Weir::new(&format!("{}{DEVICES}{TOKENS}", city()))
        .with_env("WALL", WALL)
        .with_env("BUS", BUS)
        .with_env("ROOT", ROOT);
    let server = weir.start();
    server.get("/health").ok();
    server.sql("SELECT 1").refused(401, "token");
    server.get("/metrics").bearer_auth("secret-of-nobody-at-all").refused(401, "token");

    server.post_csv(&fix("a", T0, 0, 1)).bearer_auth(BUS).ok();
    server.post_csv(&fix("a", T0, 0, 2)).bearer_auth(WALL).refused(403, "write");
    server.sql("SELECT 1").bearer_auth(BUS).refused(403, "read");
    let accepted = [None, Some(WALL), Some(BUS)].map(|password| {
        publish(&server.sources["devices"], password, QoS::AtLeastOnce, vec![fix("b", T0, 0, 1).into()])
    });
    assert_eq!(accepted, [false, false, true]);

    assert_eq!(server.sql("SELECT count(*) AS n FROM gps").bearer_auth(ROOT).ok(), json!([{"n": 2}]));
    assert_eq!(server.sql("SELECT events FROM traffic").bearer_auth(WALL).ok(), json!([{"events": 2}]));
    for query in [
        "SELECT * FROM gps",
        "SELECT (SELECT max(vehicle) FROM weir.public.gps) FROM traffic",
        "EXPLAIN SELECT * FROM rejects",
        "DESCRIBE gps",
        "FROM weir_files",
    ] {
        server.sql(query).bearer_auth(WALL).refused(400, "not found");
    }
    let listed = server
        .sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'")
        .bearer_auth(WALL)
        .ok();
    assert_eq!(listed, json!([{"table_name": "traffic"}]));
    server.get("/v1/traffic/traffic").bearer_auth(WALL).ok();
    for path in ["/v1/views/hotspots", "/metrics", "/v1/jobs"] {
        server.get(path).bearer_auth(WALL).refused(403, "read");
    }
    server.post("/v1/jobs/one/run", "").bearer_auth(WALL).refused(403, "administer");
    server.post("/v1/jobs/one/run", "").bearer_auth(ROOT).ok();
    assert_nowhere(&weir, &server.log.lock().unwrap(), &[WALL, BUS, ROOT]);
}

#[test]
fn a_secret_written_into_the_configuration_is_not_repeated() {
    for (lines, cause) in [
        ("[tokens.a]\nscope = 'read'\nsecret = 'hunter2'", "env = "),
        (
            "[sources.b]\nstream = 'gps'\nformat = 'csv'\ntopic = 't'\nconnect = 'mqtt://me:hunter2@127.0.0.1:1'",
            "out of the address",
        ),
        ("[tokens]\nwall = 'hunter2'", "env = "),
        ("pass = 'hunter2'", "did you mean `password`"),
        ("url = 'mqtt://me:hunter2@127.0.0.1'", "unknown field `url`"),
        ("[tokens.a]\nscope = 'read'\nsecret = { env = 'SHORT' }", "at least 16"),
    ] {
        let message = Weir::new(&format!("{GPS}{lines}")).with_env("SHORT", "hunter2").fails(&["check"], cause);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_pseudonym_replaces_the_key_before_anything_is_stored() {
    let mut weir = Weir::new(&city().replace("lateness", "pseudonym = { env = 'SALT' }\nlateness"))
        .with_env("SALT", "0123456789abcdef");
    let server = weir.start();
    let lines = [
        fix("PLATE-1", T0, 0, 1),
        fix("PLATE-1", T0, 0, 1),
        fix("PLATE-1", T0 + 1, 0, 1),
        format!("{T0},PLATE-1,0,0,1\nPLATE-1,broken\n"),
    ];
    let answer = server.post_csv(&lines.concat()).ok();
    assert_eq!([&answer["stored"], &answer["repeats"], &answer["rejected"]], [2, 1, 2]);
    // The first half of HMAC-SHA-256, as `openssl dgst -sha256 -hmac` gives it.
    assert_eq!(weir.rows("SELECT DISTINCT vehicle FROM gps"), ["ae279238bcdc4713854d495dacfb4a40"]);
    assert_nowhere(&weir, &answer.to_string(), &["PLATE", "0123456789abcdef"]);
    server.stop();
    assert_nowhere(&weir, "", &["PLATE"]);
    weir = weir.with_env("SALT", "fedcba9876543210");
    weir.fails(&["run"], "another `pseudonym`");
}

#[test]
fn listeners_speak_tls() {
    let tls = "tls = { cert = 'cert.pem', key = 'key.pem' }\n";
    let weir = Weir::new(&(GPS.replace("[http]\n", &format!("[http]\n{tls}")) + tls));
    let certificate = weir.write_certificate();
    let mut server = weir.start();
    assert!(!server.send(fix("plain", T0, 0, 1)).starts_with("ok"));

    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.der().clone()).unwrap();
    #[allow(deprecated, reason = "the default provider is ring, as in the server")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let session = rustls::ClientConnection::new(Arc::new(config.clone()), "127.0.0.1".try_into().unwrap()).unwrap();
    let (mut secured, mut answer) = (rustls::StreamOwned::new(session, server.connect("fleet")), String::new());
    secured.write_all(fix("secured", T0, 0, 1).as_bytes()).unwrap();
    secured.conn.send_close_notify();
    secured.flush().and_then(|()| secured.read_to_string(&mut answer)).unwrap();
    assert!(answer.starts_with("ok stored=1"), "{answer}");
    server.http = reqwest::blocking::Client::builder().no_proxy().tls_backend_preconfigured(config).build().unwrap();
    assert!(server.api.starts_with("https://"));
    assert_eq!(server.sql("SELECT vehicle FROM gps").ok(), json!([{"vehicle": "secured"}]));
}
