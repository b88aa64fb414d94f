//! A hub and eight edges, each in a network namespace of its own, on links that are slow, lossy and cut.
//!
//! ```text
//! edge ─ tap ─ wirefilter ─ tap ─ bridge ─ hub        nftables at the hub drops packets, and counts bytes
//! ```

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::edges::{as_edge, as_hub, assert_as_one_node, fleet};
use crate::harness::*;

const EDGES: u64 = 8;
const HUB: &str = "10.77.0.100:8443";
/// Of each edge.
const VEHICLES: u64 = 100;

struct Namespace(String);

impl Namespace {
    fn new(name: impl std::fmt::Display) -> Self {
        let own = Self(format!("weir-{}-{name}", std::process::id()));
        succeeded(Command::new("ip").args(["netns", "add", &own.0]).output().unwrap());
        own.run("ip link set lo up");
        own
    }

    fn prefix(&self) -> Vec<String> {
        ["ip", "netns", "exec", &self.0].map(String::from).into()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new("ip");
        command.args(&self.prefix()[1..]).args(words.split(' '));
        command
    }

    fn run(&self, words: &str) -> String {
        succeeded(self.command(words).output().unwrap())
    }

    fn hosting(&self, weir: Weir) -> Weir {
        weir.within(self.prefix())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = Command::new("ip").args(["netns", "delete", &self.0]).status();
    }
}

/// Joins an edge to the hub's bridge, with 200 ms of delay each way, give or take 50.
fn wire(edge: &Namespace, hub: &Namespace, number: u64) -> [Process; 4] {
    let filter = || {
        let mut wirefilter = Command::new("wirefilter");
        wirefilter.args(["-d", "200+50"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        Process(wirefilter.spawn().unwrap())
    };
    let plug = |side: &Namespace, tap: &str, from: &mut Process, to: &mut Process| {
        side.run(&format!("ip tuntap add {tap} mode tap"));
        side.run(&format!("ip link set {tap} up"));
        let mut plug = side.command(&format!("vde_plug tap://{tap}"));
        Process(plug.stdin(from.0.stdout.take().unwrap()).stdout(to.0.stdin.take().unwrap()).spawn().unwrap())
    };
    let (tap, mut up, mut down) = (format!("edge{number}"), filter(), filter());
    let all = [plug(edge, "up0", &mut down, &mut up), plug(hub, &tap, &mut up, &mut down), up, down];
    edge.run(&format!("ip address add 10.77.0.{}/24 dev up0", number + 1));
    hub.run(&format!("ip link set {tap} master mesh"));
    eventually("the link", || edge.command("ping -c 1 -W 2 10.77.0.100").output().unwrap().status.success());
    all
}

/// Says whether the edge has acknowledged them.
fn send(edge: &Namespace, fixes: &str) -> bool {
    let mut sender = edge.command("nc -N 127.0.0.1 7000").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _ = sender.stdin.take().unwrap().write_all(fixes.as_bytes());
    sender.wait_with_output().unwrap().stdout.starts_with(b"ok")
}

#[test]
#[ignore = "needs root, nftables and wirefilter, and takes five minutes"]
fn a_hub_ends_as_one_node_would_after_delay_loss_a_partition_and_kills() {
    let (top, config) = (Namespace::new("hub"), city().replace("tcp://127.0.0.1:0", "tcp://127.0.0.1:7000"));
    ["link add mesh type bridge", "address add 10.77.0.100/24 dev mesh", "link set mesh up"]
        .iter()
        .for_each(|it| drop(top.run(&format!("ip {it}"))));
    let spaces = Vec::from_iter((0..EDGES).map(Namespace::new));
    let _wires = Vec::from_iter((0..EDGES).map(|number| wire(&spaces[number as usize], &top, number)));
    top.run("nft add table ip mesh { set cut { type ipv4_addr ; } ; }");
    for (chain, peer) in [("input", "saddr"), ("output", "daddr")] {
        top.run(&format!("nft add chain ip mesh {chain} {{ type filter hook {chain} priority 0 ; }}"));
        for edge in [1, 8] {
            top.run(&format!("nft add counter ip mesh edge{edge}"));
            top.run(&format!("nft add rule ip mesh {chain} ip {peer} 10.77.0.{edge} counter name edge{edge}"));
        }
    }
    // A packet that is dropped on its way out is no loss to its sender's TCP, so each side drops what comes in.
    for (side, link) in spaces.iter().map(|side| (side, "up0")).chain([(&top, "mesh")]) {
        side.run("nft add table ip mesh { set cut { type ipv4_addr ; } ; chain input { type filter hook input priority 0 ; } ; }");
        side.run(&format!("nft add rule ip mesh input iifname {link} numgen random mod 100 < 5 drop"));
        side.run("nft add rule ip mesh input ip saddr @cut drop");
    }

    let names = Vec::from_iter((0..EDGES).map(|number| format!("edge{number}")));
    let hub =
        top.hosting(as_hub(Weir::new(&config), HUB, &Vec::from_iter(names.iter().map(String::as_str)), "wait = '20s'"));
    let edge = |at: usize| {
        let keys = if at == 7 {
            "raw = 'never'"
        } else if at % 3 == 2 {
            "budget = '2kB'"
        } else {
            ""
        };
        spaces[at].hosting(as_edge(Weir::new(&config), &names[at], (&hub, HUB), keys))
    };
    let edges = Vec::from_iter((0..EDGES as usize).map(edge));
    let (mut hub_running, mut running) =
        (Some(hub.start()), Vec::from_iter(edges.iter().map(|edge| Some(edge.start()))));
    let lost = || hub.rows("SELECT name FROM weir_links WHERE times_lost > 0 ORDER BY 1");
    let cut = |verb: &str| {
        top.run(&format!("nft {verb} element ip mesh cut {{ 10.77.0.2, 10.77.0.3 }}"));
        spaces[1..3]
            .iter()
            .for_each(|side| drop(side.run(&format!("nft {verb} element ip mesh cut {{ 10.77.0.100 }}"))));
    };

    let (start, began, mut all, mut json, mut unsent) =
        (now(), Instant::now(), String::new(), [0; 8], vec![String::new(); 8]);
    for second in 0..200 {
        match second {
            10 => cut("add"),
            40 => running[3] = None,
            45 => running[3] = Some(edges[3].start()),
            130 => {
                assert!(
                    hub.count("traffic WHERE layer = 'incomplete'") > 0
                        && edges[1].count("traffic WHERE layer = 'speed'") > 0
                );
                assert_eq!(lost(), ["edge1", "edge2"]);
                cut("delete");
            }
            150 => {
                assert_eq!(lost(), ["edge1", "edge2"]);
                hub_running = None;
            }
            155 => hub_running = Some(hub.start()),
            _ => {}
        }
        // Every 50 s, all vehicles move on to the next edge.
        for at in 0..EDGES {
            let first = (at + second / 50) % EDGES * VEHICLES;
            let (fixes, as_json) = fleet(first..first + VEHICLES, start + second as i64..start + second as i64 + 1);
            let at = at as usize;
            (json[at], all) = (json[at] + as_json.len(), all + &fixes);
            unsent[at] += &fixes;
            if send(&spaces[at], &unsent[at]) {
                unsent[at].clear();
            }
        }
        std::thread::sleep(Duration::from_secs(second + 1).saturating_sub(began.elapsed()));
    }
    assert!(unsent.concat().is_empty() && hub_running.is_some());
    let raw: u64 = edges[..7].iter().map(|edge| edge.count("gps")).sum();
    eventually("the rows", || hub.count("gps") >= raw);
    eventually("the last interval", || now() > start + 200 + (60 - (start + 200) % 60) % 60 + 2);
    eventually("the partials", || {
        hub.count(&format!("weir_links WHERE partials_until > to_timestamp({start} + 200)")) == EDGES
    });
    let bytes = [1, 8].map(|edge| {
        let counter = top.run(&format!("nft list counter ip mesh edge{edge}"));
        counter.split_whitespace().skip_while(|&word| word != "bytes").nth(1).unwrap().parse::<usize>().unwrap()
    });
    assert_as_one_node(&hub, &config, &all);
    assert_eq!((raw, hub.count("gps"), lost()), (7 * 200 * VEHICLES, raw, Vec::new()));
    let messages = edges[7].rows("SELECT bytes FROM weir_links").concat();
    println!("bytes on the link: raw {} of {} as JSON, partials {} of {}", bytes[0], json[0], bytes[1], json[7]);
    println!("of those, the messages of partials are {messages}");
    assert!(4 * bytes[0] <= json[0] && 50 * bytes[1] <= json[7]);
}
