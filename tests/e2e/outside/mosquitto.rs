//! The MQTT client against Mosquitto, and the listener against its `mosquitto_pub`.

use std::process::Command;

use rustix::process::Signal;

use super::{daemon, free_port};
use crate::harness::*;

pub(super) fn subscriber(port: u16, more: &str) -> Weir {
    let source = format!(
        "[sources.broker]\nstream = 'gps'\nconnect = 'mqtt://127.0.0.1:{port}'\ntopic = 'fleet/+/gps'\nformat = 'csv'"
    );
    let weir = Weir::new(&format!("{GPS}{source}\n{more}"));
    weir.write("mosquitto.conf", format!("listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"));
    weir
}

fn mosquitto(weir: &Weir, port: u16) -> Process {
    daemon(Command::new("mosquitto").arg("-c").arg(weir.path("mosquitto.conf")), port)
}

pub(super) fn await_subscription(weir: &Weir) {
    eventually("the subscription", || weir.count("weir_sources WHERE problem IS NOT NULL") == 0);
}

/// Mosquitto with a second listener, on `secured`, that has TLS and speaks `protocol`.
fn with_tls(weir: &Weir, [plain, secured]: [u16; 2], protocol: &str) -> Process {
    weir.write_certificate();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| weir.path(name).display().to_string());
    // Without `socket_domain`, a WebSocket listener ignores its address.
    let second = format!(
        "listener {secured} 127.0.0.1\nprotocol {protocol}\nsocket_domain ipv4\ncertfile {cert}\nkeyfile {key}"
    );
    weir.write(
        "mosquitto.conf",
        format!("user root\nallow_anonymous true\nmax_queued_messages 0\nlistener {plain} 127.0.0.1\n{second}\n"),
    );
    mosquitto(weir, secured)
}

pub(super) fn publish_fixes(port: u16, vehicles: std::ops::Range<i64>) {
    let messages = vehicles.map(|vehicle| fix(vehicle, T0, 0, 1).into()).collect();
    assert!(publish(&format!("127.0.0.1:{port}"), None, rumqttc::QoS::AtLeastOnce, messages));
}

#[test]
#[ignore = "needs Mosquitto"]
fn messages_published_while_weir_is_killed_arrive_once_each() {
    for version in ["", "mqtt_version = '3.1.1'"] {
        let port = free_port();
        let weir = subscriber(port, version);
        let _broker = mosquitto(&weir, port);
        let server = weir.start();
        // The kill comes while messages are in flight.
        publish_fixes(port, 0..2000);
        drop(server);
        publish_fixes(port, 2000..4000);
        let server = weir.start();
        eventually("all messages", || weir.count("(SELECT DISTINCT vehicle FROM gps)") == 4000);
        assert_eq!(weir.count("gps"), 4000);
        server.stop();

        // They were acknowledged, so the broker does not send them again.
        let _server = weir.start();
        publish_fixes(port, 4000..4001);
        eventually("one more", || weir.count("gps") == 4001);
        assert_eq!(weir.rows("SELECT stored, repeats FROM weir_sources WHERE source = 'broker'"), ["1,0"]);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_client_outlasts_a_broker_restart_and_bad_messages() {
    let port = free_port();
    let weir = subscriber(port, "");
    let _server = weir.start();
    let connected = || weir.count("weir_sources WHERE source = 'broker' AND problem IS NULL") == 1;
    for round in 0..2 {
        eventually("the outage", || !connected());
        let mut broker = mosquitto(&weir, port);
        eventually("the subscription", connected);
        let bad = vec![vec![b'x'; 17 << 20], vec![0xff; 9]];
        assert!(publish(&format!("127.0.0.1:{port}"), None, rumqttc::QoS::AtLeastOnce, bad));
        publish_fixes(port, round..round + 1);
        eventually("the message", || weir.count("gps") == round as u64 + 1);
        broker.signal(Signal::TERM);
        broker.0.wait().unwrap();
    }
    assert_eq!((weir.count("rejects"), weir.count("rejects WHERE reason LIKE '%16 MiB%'")), (4, 2));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_restart_neither_repeats_a_retained_message_nor_keeps_an_old_topic() {
    let port = free_port();
    let weir = subscriber(port, "");
    weir.edit("lateness", "repeats = 'keep'\nlateness");
    let _broker = mosquitto(&weir, port);
    let send = |topic: &str, vehicle: &str| {
        let (url, message) = (format!("mqtt://127.0.0.1:{port}/{topic}"), fix(vehicle, T0, 0, 1));
        succeeded(Command::new("mosquitto_pub").args(["-L", &url, "-r", "-q", "1", "-m", &message]).output().unwrap());
    };
    send("fleet/1/gps", "retained");
    for (round, topic) in ["fleet/2/gps", "fleet/3/gps", "bus/1/gps"].into_iter().enumerate() {
        if round == 2 {
            weir.edit("fleet/+/gps", "bus/+/gps");
        }
        let server = weir.start();
        send("fleet/1/gps", if round == 2 { "unwanted" } else { "wanted" });
        send(topic, topic);
        eventually("the message", || weir.count(&format!("gps WHERE vehicle = '{topic}'")) == 1);
        server.stop();
    }
    assert_eq!((weir.count("gps"), weir.count("gps WHERE vehicle = 'unwanted'")), (6, 0));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_listener_takes_every_version_and_qos() {
    let weir = Weir::new(&format!("{GPS}{DEVICES}"));
    let server = weir.start();
    for version in ["mqttv31", "mqttv311", "mqttv5"] {
        for qos in ["0", "1", "2"] {
            let (url, message) =
                (format!("mqtt://{}/bus", server.sources["devices"]), fix(format!("{version}-{qos}"), T0, 0, 1));
            succeeded(
                Command::new("mosquitto_pub")
                    .args(["-L", &url, "-V", version, "-q", qos, "-m", &message])
                    .output()
                    .unwrap(),
            );
        }
    }
    eventually("all messages", || weir.count("gps") == 9);
}

#[test]
#[ignore = "needs Mosquitto"]
fn two_instances_share_a_subscription() {
    let port = free_port();
    let weirs = [subscriber(port, "group = 'weir'"), subscriber(port, "group = 'weir'")];
    let _broker = mosquitto(&weirs[0], port);
    let _servers = weirs.each_ref().map(|weir| (weir.start(), await_subscription(weir)));
    publish_fixes(port, 0..200);
    eventually("all messages", || weirs.iter().map(|weir| weir.count("gps")).sum::<u64>() >= 200);
    assert_eq!(weirs.each_ref().map(|weir| weir.count("gps")), [100, 100]);
}

#[test]
#[ignore = "needs Mosquitto and the data sets"]
fn the_helsinki_configuration_reads_version_2_topics_over_tls() {
    let ports = [free_port(), free_port()];
    let weir = Weir::shipped("helsinki", &format!("mqtts://localhost:{}", ports[1]));
    let _broker = with_tls(&weir, ports, "mqtt");
    let distrusting = weir.start();
    eventually("the refusal", || weir.count("weir_sources WHERE lower(problem) LIKE '%certificate%'") == 1);
    drop(distrusting);
    weir.edit("\ntopic =", "\nca = 'cert.pem'\ntopic =");
    let (_server, sample) = (weir.start(), super::real_feeds::hfp_sample());
    await_subscription(&weir);
    let upgrade =
        |topic: &str| topic.replace("/v1/", "/v2/").replace("going/", "going/vp/").replace("coming/", "coming/vp/");
    let messages: Vec<_> =
        super::real_feeds::hfp_messages(&sample).map(|(topic, payload)| (upgrade(topic), payload)).collect();
    let messages = messages.iter().map(|(topic, payload)| (topic.as_str(), payload.clone())).collect();
    assert!(publish_on(&format!("127.0.0.1:{}", ports[0]), None, rumqttc::QoS::AtLeastOnce, messages));
    // The journeys of buses and trams, and those of trains.
    let counts = "SELECT stored + repeats, filtered, rejected FROM weir_sources WHERE source = 'hfp'";
    eventually("all messages", || weir.rows(counts) == ["3805,362,0"]);
    assert!(
        weir.count("traffic WHERE mean_speed > 20") > 100
            && weir.count("traffic_skipped WHERE reason = 'dwelling'") > 0
    );
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_digitraffic_configuration_scores_road_conditions_over_websockets() {
    for version in ["5", "3.1.1"] {
        let ports = [free_port(), free_port()];
        let weir = Weir::shipped("digitraffic", &format!("wss://localhost:{}/mqtt", ports[1]));
        weir.edit(
            "\ntopic = [",
            &format!("\nca = 'cert.pem'\nmqtt_version = '{version}'\ntopic = ['weather-v2/status', "),
        );
        let (_broker, _server) = (with_tls(&weir, ports, "websockets"), weir.start());
        await_subscription(&weir);
        let reading = |value: f64| format!(r#"{{"value":{value:?},"time":{T0}}}"#).into_bytes();
        let messages = vec![
            ("weather-v2/status", br#"{"readCount":9}"#.to_vec()),
            ("weather-v2/1001/3", reading(-1.5)),
            ("weather-v2/1012/27", reading(7.0)),
            ("weather-v2/9999/27", reading(0.0)),
        ];
        assert!(publish_on(&format!("127.0.0.1:{}", ports[0]), None, rumqttc::QoS::AtLeastOnce, messages));
        let query = "SELECT station, round(lat), road_c, surface, slipperiness FROM road_weather ORDER BY 1";
        eventually("the readings", || weir.rows(query) == ["1001,60.0,-1.5,,", "1012,60.0,,ice,1.0", "9999,,,,"]);
        assert_eq!(weir.rows("SELECT filtered, rejected FROM weir_sources"), ["1,0"]);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_sink_publishes_every_row_to_a_broker_that_was_down() {
    let port = free_port();
    let sink = format!("[sinks.out]\ninput = 'signal'\nconnect = 'mqtt://127.0.0.1:{port}'\ntopic = 'weir/rows'");
    let weir = Weir::new(&format!("{SIGNAL}{sink}"));
    let stored = format!("persistence true\npersistence_location {}\nuser root", weir.path("").display());
    weir.write(
        "mosquitto.conf",
        format!("listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n{stored}\n"),
    );
    let subscribe = |more: &[&str]| {
        let session = [
            "-h",
            "127.0.0.1",
            "-p",
            &port.to_string(),
            "-t",
            "weir/rows",
            "-q",
            "1",
            "-c",
            "-i",
            "reader",
            "-W",
            "100",
        ]
        .map(String::from);
        succeeded(Command::new("mosquitto_sub").args(session).args(more).output().unwrap())
    };
    let mut broker = mosquitto(&weir, port);
    subscribe(&["-E"]);
    let server = weir.start();
    server.send(readings("a", &[(0, "0")]));
    eventually("the first row", || weir.count("weir_sinks WHERE sent = 1") == 1);
    broker.signal(Signal::TERM);
    broker.0.wait().unwrap();
    server.send(readings("a", &Vec::from_iter((1..3000).map(|second| (second, "1")))));
    eventually("the problem", || weir.count("weir_sinks WHERE problem IS NOT NULL") == 1);
    let _broker = mosquitto(&weir, port);
    let rows = subscribe(&["-C", "3000"]);
    let times = rows.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["time"].to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(times).len(), 3000);
}
