//! The listeners against Paho and coap-client, and the MQTT client against ActiveMQ.

use std::process::Command;

use super::{daemon, free_port, python};
use crate::harness::*;

#[test]
#[ignore = "needs Paho"]
fn paho_publishes_over_tls_with_a_token_in_every_version_and_qos() {
    let secured =
        "tls = { cert = 'cert.pem', key = 'key.pem' }\n[tokens.devices]\nsecret = { env = 'TOKEN' }\nscope = 'write'";
    let weir = Weir::new(&format!("{GPS}{}{secured}", DEVICES.replace("mqtt:", "mqtts:")))
        .with_env("TOKEN", "0123456789abcdef");
    weir.write_certificate();
    let server = weir.start();
    let publish = |password| {
        python(
            "publish.py",
            &[&server.sources["devices"], weir.path("cert.pem").to_str().unwrap(), password, &fix("{}", T0, 0, 1)],
        )
    };
    assert_eq!((publish("guess").trim(), weir.count("gps")), ("refused 2", 0));
    assert_eq!(publish("0123456789abcdef").trim(), "refused 0");
    eventually("all messages", || weir.count("gps") == 2 * 3 * 50);
}

#[test]
#[ignore = "needs coap-client"]
fn coap_client_posts_whole_and_in_blocks() {
    let weir =
        Weir::new(&format!("{GPS}{}fields = {{ vehicle = {{ topic = 1 }} }}", DEVICES.replace("mqtt:", "coap:")));
    let server = weir.start();
    weir.write("many", (0..500).map(|at| format!("{},1,1,1\n", T0 + at)).collect::<String>());
    let (one, many) = (format!("{T0},1,1,1"), weir.path("many"));
    for (vehicle, options) in [
        ("con", &["-e", &one][..]),
        ("non", &["-N", "-e", &one]),
        ("blocks", &["-b", "256", "-f", many.to_str().unwrap()]),
    ] {
        let url = format!("coap://{}/bus/{vehicle}", server.sources["devices"]);
        let output = Command::new("coap-client-notls")
            .args(["-m", "post", "-a", "127.0.0.1"])
            .args(options)
            .arg(url)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr) + &*succeeded(output.clone()), "");
    }
    assert_eq!(weir.rows("SELECT vehicle, count(*) FROM gps GROUP BY 1 ORDER BY 1"), ["blocks,500", "con,1", "non,1"]);
}

#[test]
#[ignore = "needs ActiveMQ"]
fn activemq_holds_messages_while_weir_is_killed() {
    let port = free_port();
    let weir = super::mosquitto::subscriber(port, "");
    let mut java = Command::new("java");
    // Its id generator would otherwise open a port of its own, on every interface.
    java.arg(format!("-Dactivemq.idgenerator.localport={port}")).current_dir(weir.path(""));
    java.args([
        "-cp",
        "/usr/share/activemq/lib/*:/usr/share/java/mqtt-client.jar",
        "org.apache.activemq.console.command.ShellCommand",
    ]);
    let _broker = daemon(java.arg("start").arg(format!("broker:(mqtt://127.0.0.1:{port})?useJmx=false")), port);
    let server = weir.start();
    super::mosquitto::await_subscription(&weir);
    super::mosquitto::publish_fixes(port, 0..200);
    drop(server);
    super::mosquitto::publish_fixes(port, 200..400);
    let _server = weir.start();
    eventually("all messages", || weir.count("gps") == 400);
}
