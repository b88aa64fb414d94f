//! One suite that every transport must pass.

pub(crate) mod fetched;
pub(crate) mod peers;

use std::time::Duration;

use crate::harness::*;
use crate::outside::servers::{Ftp, Kafka, Postgres};
use fetched::*;
use peers::*;

fn weir(peer: &dyn Peer) -> Weir {
    Weir::new(&format!("{GPS}\n[sources.tested]\nstream = 'gps'\nformat = '{}'\n{}", peer.format(), peer.source()))
}

fn bad_and_oversized_records_cost_only_themselves(peer: &dyn Peer) {
    let weir = weir(peer);
    let server = weir.start();
    let records = [
        fix("a", T0, 0, 1),
        "b,never,1,1,1\n".into(),
        fix("c", T0, 0, 1),
        "x".repeat(1 << 20) + "x\n",
        fix("d", T0, 0, 1),
    ];
    assert!(peer.send(&server, records.concat().as_bytes()));
    assert_eq!(weir.rows("SELECT vehicle FROM gps ORDER BY 1"), ["a", "c", "d"]);
    let kept = "payload LIKE '%b%never%', payload LIKE '%xxxxxxx%'";
    let rejects = weir.rows(&format!("SELECT {kept}, reason LIKE '%limit of 1 MiB%' FROM rejects ORDER BY 2"));
    assert_eq!(rejects, ["true,false,false", "false,true,true"]);
}

fn a_dropped_connection_stores_no_half_record(peer: &dyn Peer) {
    let weir = weir(peer);
    let server = weir.start();
    // The start of the record is a good row too, with another speed.
    let record = fix("v".repeat(990), T0, 0, 123_456_789_012_345_678);
    peer.cut(&server, record.as_bytes(), 1024);
    assert!(peer.send(&server, record.as_bytes()));
    server.stop();
    assert_eq!((weir.count("gps"), weir.count("gps WHERE speed > 1e17")), (1, 1));
}

fn the_acknowledgement_waits_for_the_sync(peer: &dyn Peer) {
    let weir = weir(peer).preload_library("hold_sync");
    let hold = weir.path("hold");
    let weir = weir.with_env("HOLD_SYNC", hold.to_str().unwrap());
    let server = weir.start();
    assert!(peer.send(&server, fix("first", T0, 0, 1).as_bytes()));
    weir.write("hold", "");
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| peer.send(&server, fix("second", T0, 0, 1).as_bytes()));
        eventually("the sync", || weir.path("hold.held").exists());
        // Time for an early acknowledgement to arrive. A slow machine can only make this pass.
        std::thread::sleep(Duration::from_millis(400));
        let early = sender.is_finished();
        std::fs::remove_file(&hold).unwrap();
        assert!(sender.join().unwrap() && !early);
    });
    drop(server);
    assert_eq!(weir.count("gps"), 2);
}

macro_rules! suite {
    ($($(#[$needs:meta])* $name:ident: $peer:expr),*) => {$(
        mod $name {
            use super::*;

            #[test]
            $(#[$needs])*
            fn bad_and_oversized_records() {
                bad_and_oversized_records_cost_only_themselves(&$peer);
            }

            #[test]
            $(#[$needs])*
            fn dropped_connection() {
                a_dropped_connection_stores_no_half_record(&$peer);
            }

            #[test]
            $(#[$needs])*
            #[cfg(target_os = "linux")]
            fn acknowledgement_after_sync() {
                the_acknowledgement_waits_for_the_sync(&$peer);
            }
        }
    )*};
}

suite!(
    tcp: Tcp,
    mqtt_listener: Device,
    mqtt_client: Broker::new(),
    http_source: Http { api: false },
    http_api: Http { api: true },
    http_polling: Site::new(),
    coap: Coap,
    tcp_client: Fetched(Logger::new()),
    growing_file: Fetched(Growing::new()),
    folder: Fetched(Inbox::new()),
    #[ignore = "needs vsftpd"] ftp: Fetched(Ftp::start(false)),
    #[ignore = "needs PostgreSQL"] postgres: Fetched(Postgres::start()),
    #[ignore = "needs kcat"] kafka: Fetched(Kafka::start())
);
