//! Steering components, and tcp:// in both directions.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use crate::harness::*;
use crate::webhook::Webhook;

const VIEW: &str = "[views.features]\nkind = 'window'\ninput = 'signal'\nwindow = { rows = 9 }\n\
    select = ['sum(value) AS total']\nattributes = { county = 'north' }\n";

fn flow(weir: &Weir, arguments: &[&str]) -> Vec<String> {
    let lines = weir.ok(&[&["flow", "--format", "csv"], arguments].concat());
    lines.lines().skip(1).map(|line| Vec::from_iter(line.split(',').take(2)).join(" ")).collect()
}

#[test]
fn components_are_found_by_attributes_and_lose_nothing_while_they_are_suspended() {
    let hook = Webhook::new();
    let attributes = "attributes = { county = 'north', measures = 'rain' }\n";
    let weir = Weir::new(&format!("{SIGNAL}{attributes}{VIEW}{}", hook.sink("out", "features")));
    let server = weir.start();
    assert_eq!(flow(&weir, &["list", "county=north"]), ["sources.fleet running", "views.features running"]);
    assert_eq!(flow(&weir, &["suspend", "county=north", "measures=rain"]), ["sources.fleet suspended"]);
    weir.fails(&["flow", "stop", "county=south"], "no such component");
    weir.fails(&["flow", "stop"], "say which");
    flow(&weir, &["suspend", "features"]);
    flow(&weir, &["stop", "sinks.out"]);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| server.send(readings("a", &[(0, "1"), (1, "2"), (2, "4")])));
        // A slow machine can only make these pass.
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert_eq!((weir.count("signal"), sender.is_finished()), (0, false));
        flow(&weir, &["resume", "fleet"]);
        assert!(sender.join().unwrap().starts_with("ok stored=3"));
    });
    assert_eq!(weir.count("features WHERE layer <> 'open'"), 0);
    drop(server);

    let server = weir.start();
    assert_eq!(weir.rows("SELECT state FROM weir_components ORDER BY id"), ["stopped", "running", "suspended"]);
    server.send(readings("a", &[(3, "8"), (4, "16")]));
    assert_eq!(weir.count("features WHERE layer <> 'open'"), 0);
    flow(&weir, &["resume", "kind=view"]);
    eventually("the view", || weir.count("features WHERE layer <> 'open'") >= 4);
    assert!(hook.rows().is_empty());
    flow(&weir, &["start", "state=stopped"]);
    eventually("the sink", || {
        [1.0, 3.0, 7.0, 15.0].iter().all(|&total| hook.rows().iter().any(|row| row["total"] == total))
    });
    weir.assert_verified();
}

#[test]
fn a_stopped_source_closes_its_port_until_it_is_started() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let weir = Weir::new(&SIGNAL.replace("tcp://127.0.0.1:0", &format!("tcp://{address}")));
    let server = weir.start();
    flow(&weir, &["stop", "fleet"]);
    weir.ok(&["reload"]);
    assert!(TcpStream::connect(address).is_err());
    server.stop();
    let _server = weir.start();
    assert!(TcpStream::connect(address).is_err());
    flow(&weir, &["start", "fleet"]);
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(readings("a", &[(0, "1")]).as_bytes()).unwrap();
    assert!(finish(connection).starts_with("ok stored=1"));
}

#[test]
fn rows_are_read_from_a_server_that_breaks_off_and_sent_on_to_another_weir() {
    let (feed, receiver) = (TcpListener::bind("127.0.0.1:0").unwrap(), Weir::new(&SIGNAL.replace("\"csv\"", "'json'")));
    let other = receiver.start();
    let weir = Weir::new(&format!(
        "{SIGNAL}[sources.logger]\nstream = 'signal'\nconnect = 'tcp://{}'\nformat = 'csv'\n\
         [sinks.onward]\ninput = 'signal'\nconnect = 'tcp://{}'",
        feed.local_addr().unwrap(),
        other.sources["fleet"]
    ));
    let _server = weir.start();
    for lines in [format!("a,{T0},1\nbad\nb,{T0},2"), format!("b,{T0},25\n")] {
        feed.accept().unwrap().0.write_all(lines.as_bytes()).unwrap();
    }
    eventually("the rows", || receiver.rows("SELECT sensor, value FROM signal ORDER BY 1") == ["a,1.0", "b,25.0"]);
    assert_eq!(weir.rows("SELECT left(payload, 2) FROM rejects ORDER BY 1"), ["\"b,\"", "ba"]);
}
