//! Edges, relays and a hub on loopback. What the hub ends with is compared with one node that had all rows.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::harness::*;

fn secret(edge: &str) -> String {
    format!("{edge}-0123456789abcdef")
}

/// Has a node take these edges, on an address that stays the same across restarts.
pub(crate) fn as_hub(mut weir: Weir, address: &str, edges: &[&str], keys: &str) -> Weir {
    let mut sections = format!("[hub]\nedges = {edges:?}\n{keys}\n");
    for edge in edges {
        sections += &format!("[tokens.{edge}]\nsecret = {{ env = 'T_{edge}' }}\nscope = 'write'\n");
        weir = weir.with_env(&format!("T_{edge}"), &secret(edge));
    }
    let http = format!("{sections}[http]\nlisten = '{address}'\ntls = {{ cert = 'cert.pem', key = 'key.pem' }}");
    weir.edit("[http]\nlisten = \"127.0.0.1:0\"", &http);
    weir.write_certificate_for(address.rsplit_once(':').unwrap().0);
    weir
}

pub(crate) fn as_edge(weir: Weir, name: &str, (hub, address): (&Weir, &str), keys: &str) -> Weir {
    let ca = hub.path("cert.pem");
    let upstream =
        format!("[upstream]\nconnect = 'https://{address}'\nca = {ca:?}\ntoken = {{ env = 'TOKEN' }}\n{keys}");
    weir.edit("[streams.", &format!("{upstream}\n[streams."));
    weir.with_env("TOKEN", &secret(name))
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Asserts that the hub's views come to be those of one node with `fixes`, and that none of their rows stays incomplete.
pub(crate) fn assert_as_one_node(hub: &Weir, config: &str, fixes: &str) {
    let single = Weir::new(config);
    single.import("gps", fixes);
    for table in ["traffic", "traffic_skipped", "hotspots"] {
        let all = |weir: &Weir| {
            weir.rows(&format!("SELECT * EXCEPT (layer), layer IN ('speed', 'batch') FROM {table} ORDER BY 1, 2"))
        };
        let (expected, mut found, began) = (all(&single), all(hub), std::time::Instant::now());
        while found != expected && began.elapsed().as_secs() < 100 {
            std::thread::sleep(std::time::Duration::from_millis(200));
            found = all(hub);
        }
        assert_eq!(found, expected);
    }
    hub.assert_verified();
}

/// A fix a second from each vehicle, as CSV and as JSON. They drive through the four areas and beyond.
pub(crate) fn fleet(vehicles: std::ops::Range<u64>, seconds: std::ops::Range<i64>) -> (String, String) {
    let (mut csv, mut json) = (String::new(), String::new());
    for (time, vehicle) in seconds.flat_map(|time| vehicles.clone().map(move |vehicle| (time, vehicle))) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(vehicle << 32 | time as u64);
        let along = (vehicle as f64 * 0.37 + time as f64 * 1e-4 * (1 + vehicle % 3) as f64) % 4.2;
        let (lat, lon) = (
            0.1 + (vehicle as f64 * 0.61) % 0.8 + random.random_range(0.0..1e-4),
            along + random.random_range(0.0..5e-5),
        );
        let (name, speed, iso) =
            (format!("bus-{vehicle:04}"), random.random_range(0.0..60.0), weir_store::time::iso(time * 1_000_000));
        csv += &format!("{name},{time},{lat:.6},{lon:.6},{speed:.1}\n");
        json += &format!(
            "{{\"vehicle\":\"{name}\",\"time\":\"{iso}\",\"lat\":{lat:.6},\"lon\":{lon:.6},\"speed\":{speed:.1}}}\n"
        );
    }
    (csv, json)
}

/// Passes connections on, and counts their bytes. Once so many more have passed, it cuts the one that it is at.
struct Wire {
    address: String,
    bytes: AtomicU64,
    cut_every: u64,
}

impl Wire {
    fn to(target: &str, cut_every: u64) -> Arc<Self> {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
        let wire = Arc::new(Self { address: listener.local_addr().unwrap().to_string(), bytes: 0.into(), cut_every });
        let own = wire.clone();
        std::thread::spawn(move || {
            for (near, far) in
                listener.incoming().flatten().filter_map(|near| Some((near, TcpStream::connect(&target).ok()?)))
            {
                for (from, to, is_answer) in [(&near, &far, false), (&far, &near, true)] {
                    let (from, to, own) = (from.try_clone().unwrap(), to.try_clone().unwrap(), own.clone());
                    std::thread::spawn(move || own.pass(from, to, is_answer));
                }
            }
        });
        wire
    }

    /// It is answers that are lost, since then the hub has stored what the edge must take for unsent.
    fn pass(&self, mut from: TcpStream, mut to: TcpStream, is_answer: bool) {
        let (mut buffer, first) = ([0; 1 << 14], self.bytes.load(SeqCst));
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let passed = self.bytes.fetch_add(count as u64, SeqCst) - first;
            if is_answer && passed > self.cut_every || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}

#[test]
fn each_row_reaches_the_hub_once_across_lost_answers_and_kills() {
    let config =
        format!("{}\n[storage]\nflush_every = '100ms'", city().replace("lateness", "repeats = 'keep'\nlateness"));
    let address = free_address();
    let (hub, wire) = (as_hub(Weir::new(&config), &address, &["north"], ""), Wire::to(&address, 9000));
    let edge = as_edge(Weir::new(&config), "north", (&hub, &wire.address), "every = '100ms'");
    let mut all = fleet(0..20, T0..T0 + 100).0;
    edge.import("gps", &all);
    for round in 1..5 {
        let (_hub, running) = (hub.start(), edge.start());
        for part in 0..4 {
            let start = T0 + 100 * round + 25 * part;
            all += &Some(fleet(0..20, start..start + 25).0)
                .inspect(|fixes| assert!(running.send(fixes).starts_with("ok")))
                .unwrap();
            std::thread::sleep(std::time::Duration::from_millis(40 * round as u64));
        }
    }
    let _running = (hub.start(), edge.start());
    assert_as_one_node(&hub, &config, &all);
    let rows = |weir: &Weir| weir.rows("SELECT * FROM gps ORDER BY time, vehicle");
    eventually("the rows", || hub.count("gps") >= 10_000);
    assert_eq!((rows(&hub), hub.count("gps")), (rows(&edge), 10_000));
    assert_eq!(hub.rows("SELECT coalesce(sum(events), 0) FROM traffic_partials"), ["0"]);
    eventually("the edge's log to be trimmed", || edge.files("log").len() <= 1);
}

#[test]
fn partials_come_first_through_a_relay_and_their_rows_change_nothing() {
    let (config, top, middle) = (
        city().replace("reference = 40.0", "min_intervals = 2") + "[storage]\nflush_every = '1h'",
        free_address(),
        free_address(),
    );
    let hub = as_hub(Weir::new(&config), &top, &["relay", "west"], "");
    let thin = "raw = 'never'\nevery = '100ms'";
    let relay = as_edge(as_hub(Weir::new(&config), &middle, &["east"], ""), "relay", (&hub, &top), thin);
    let east = as_edge(Weir::new(&config), "east", (&relay, &middle), thin);
    let west = as_edge(Weir::new(&config), "west", (&hub, &top), thin);
    // The vehicles change edges in mid-interval.
    let shares = [(&east, 0..90), (&west, 90..200), (&relay, 200..300)]
        .map(|(edge, it)| (edge, fleet(0..12, T0 + it.start..T0 + it.end).0));
    let all: String = shares.iter().map(|(_, fixes)| fixes.as_str()).collect();
    let _hub = hub.start();
    let running = shares.each_ref().map(|(edge, fixes)| Some(edge.start()).inspect(|it| drop(it.send(fixes))));
    assert_as_one_node(&hub, &config, &all);
    assert_eq!((hub.count("gps"), hub.count("traffic WHERE vehicles > 12")), (0, 0));
    assert_eq!(
        east.rows("SELECT sum(events) FROM (SELECT events FROM traffic UNION ALL SELECT events FROM traffic_skipped)"),
        ["1080"]
    );

    drop(running);
    shares.iter().for_each(|(edge, _)| edge.edit("raw = 'never'", "budget = '20kB'"));
    // Two edges hear the same fixes.
    west.import("gps", fleet(0..12, T0 + 80..T0 + 90).0);
    let _running = shares.each_ref().map(|(edge, _)| edge.start());
    eventually("the rows", || {
        hub.count("gps") == 3600 && hub.rows("SELECT sum(events) FROM traffic_partials") == ["0"]
    });
    assert_as_one_node(&hub, &config, &all);
}

#[test]
fn a_hub_that_changes_its_view_and_changes_it_back_counts_nothing_twice() {
    let (address, fixes) = (free_address(), fleet(0..8, T0..T0 + 120).0);
    let hub = as_hub(Weir::new(&city()), &address, &["north"], "");
    let edge = as_edge(Weir::new(&city()), "north", (&hub, &address), "budget = '1B'\nevery = '100ms'");
    edge.import("gps", &fixes);
    let (_hub, running) = (hub.start(), edge.start());
    assert_as_one_node(&hub, &city(), &fixes);
    hub.edit("km/h", "mph");
    hub.ok(&["reload"]);
    eventually("the problem", || hub.count("weir_links WHERE problem LIKE '%missing or different%'") == 1);
    drop(running);
    edge.edit("1B", "1MB");
    let _running = edge.start();
    assert_as_one_node(&hub, &city().replace("km/h", "mph"), &fixes);
    hub.edit("mph", "km/h");
    hub.ok(&["reload"]);
    assert_as_one_node(&hub, &city(), &fixes);
}

#[test]
fn a_lost_edge_holds_the_hub_back_for_a_while_and_its_intervals_are_incomplete_until_it_returns() {
    let (config, address) = (city().replace("\"1m\"", "'1s'"), free_address());
    let hub = as_hub(Weir::new(&config), &address, &["north", "south"], "wait = '1h'");
    let [north, south] =
        ["north", "south"].map(|name| as_edge(Weir::new(&config), name, (&hub, &address), "every = '100ms'"));
    let (first, near, start) = (hub.start(), north.start(), now() + 1);
    let (ours, theirs) = (fleet(0..4, start..start + 3).0, fleet(4..6, start..start + 2).0);
    near.send(&ours);
    eventually("the edge's own view", || north.count("traffic WHERE layer = 'open'") == 0);
    eventually("the edge's word", || {
        hub.count(&format!("weir_links WHERE rows_until > to_timestamp({start} + 3)")) == 1
    });
    assert_eq!(hub.rows("SELECT DISTINCT layer FROM traffic"), ["open"]);
    assert_eq!(hub.rows("SELECT state IN ('waiting', 'lost') FROM weir_links ORDER BY name"), ["false", "true"]);

    first.stop();
    hub.edit("1h", "6s");
    let _hub = hub.start();
    eventually("the intervals", || {
        hub.rows("SELECT DISTINCT layer FROM (SELECT layer FROM traffic UNION SELECT layer FROM hotspots)")
            == ["incomplete"]
    });
    south.import("gps", &theirs);
    let _far = south.start();
    assert_as_one_node(&hub, &config, &(ours + &theirs));
}

#[test]
fn rows_take_a_quarter_of_their_json_on_the_wire_and_partials_a_fiftieth() {
    for (keys, share) in [("", 4), ("raw = 'never'", 50)] {
        let (address, (fixes, json)) = (free_address(), fleet(0..100, T0..T0 + 180));
        let (hub, wire) = (as_hub(Weir::new(&city()), &address, &["north"], ""), Wire::to(&address, u64::MAX));
        let edge = as_edge(Weir::new(&city()), "north", (&hub, &wire.address), keys);
        edge.import("gps", &fixes);
        let _running = (hub.start(), edge.start());
        eventually("the rows", || {
            hub.count("weir_links WHERE backlog_bytes IS NOT NULL AND partials_until > '2024-01-01'") == 1
        });
        eventually("the rows", || share == 50 || hub.count("gps") == 18_000);
        println!("bytes on the wire with `{keys}`: {:?} of {} as JSON", wire.bytes, json.len());
        assert!(wire.bytes.load(SeqCst) * share <= json.len() as u64);
        assert_as_one_node(&hub, &city(), &fixes);
    }
}

#[test]
fn an_edge_with_a_wrong_clock_or_another_view_stalls_nothing_and_is_not_taken_for_complete() {
    let (config, address) = (city().replace("\"1m\"", "'1s'"), free_address());
    let hub = as_hub(Weir::new(&config), &address, &["slow", "odd"], "wait = '1s'");
    let slow = as_edge(Weir::new(&config), "slow", (&hub, &address), "");
    let odd = as_edge(Weir::new(&config.replace("km/h", "mph")), "odd", (&hub, &address), "raw = 'never'");
    let (own, behind, _odd) = (hub.start(), slow.start(), odd.start());
    let feed = |condition: &str| {
        behind.send(fix("late", now() - 3600, 0, 10));
        own.send(fix("own", now(), 1, 10));
        hub.count(&format!("traffic WHERE area = 'a1' AND {condition}"))
    };
    eventually("the hub's own intervals", || feed("layer = 'incomplete'") > 2);
    assert_eq!((feed("layer IN ('speed', 'batch')"), hub.count("weir_links WHERE state = 'lost'")), (0, 0));
}

#[test]
fn rows_flow_again_after_those_that_were_never_to_be_sent_have_left_the_log() {
    let (address, fixes) = (free_address(), [0, 90].map(|start| fleet(0..4, T0 + start..T0 + start + 90).0));
    let hub = as_hub(Weir::new(&city()), &address, &["north"], "");
    let edge = as_edge(Weir::new(&city()), "north", (&hub, &address), "raw = 'never'");
    edge.import("gps", &fixes[0]);
    let (_hub, running) = (hub.start(), edge.start());
    eventually("the log to be trimmed", || edge.files("log").is_empty());
    running.stop();
    edge.edit("never", "now");
    edge.import("gps", &fixes[1]);
    let _running = edge.start();
    assert_as_one_node(&hub, &city(), &fixes.concat());
    eventually("the rows", || hub.count("gps") == 360);
}

#[test]
fn what_would_lose_or_leak_rows_is_refused_and_kept_at_the_edge() {
    let address = free_address();
    let hub = as_hub(Weir::new(&city()), &address, &["north"], "");
    let edge = as_edge(
        Weir::new(&city().replace("\"speed double\"", "'speed double', 'door text'")),
        "north",
        (&hub, &address),
        "",
    );
    edge.import("gps", format!("a,{T0},0.5,0.5,10,open\n"));
    let _running = (hub.start(), edge.start());
    eventually("the refusal", || edge.count("weir_links WHERE problem LIKE '%no column `door`%'") == 1);
    hub.edit("\"speed double\"", "'speed double', 'door text'");
    hub.ok(&["reload"]);
    eventually("the row", || hub.rows("SELECT door FROM gps") == ["open"]);

    let stranger = as_edge(Weir::new(&city()), "nobody", (&hub, &address), "");
    let _stranger = stranger.start();
    eventually("the refusal", || stranger.count("weir_links WHERE problem LIKE '%401%'") == 1);
    stranger.edit(&format!("https://{address}"), "http://192.0.2.1:8080");
    stranger.fails(&["check"], "it connects to https://");
    hub.edit("\"north\"", "'south'");
    hub.fails(&["check"], "[tokens.south]");
}
