//! The signals demo: three noisy waves, of which one has grown and one has slowed.

use std::net::TcpStream;

use weir_ingest::{Format, Reading};
use weir_simulate::{Arrivals, Change, Signal};
use weir_store::time::{MINUTE, SECOND};

use super::{Stage, now};
use crate::Result;
use crate::commands::import::upload;
use crate::commands::signal::{Feed, shape};

pub(super) const CONFIG: &str = include_str!("../../../configs/signals.toml");
const HISTORY: i64 = 60 * MINUTE;
/// The end of the history is sent as a live feed, so that the rules see it.
const BACKLOG: i64 = 4 * MINUTE;

const SIGHTS: [(&str, &str); 3] = [
    (
        "The commonest states of the steady wave: above or below zero, rising or falling.",
        "SELECT cluster_id, count(*) AS points, round(avg(mean), 2) AS mean, round(avg(slope), 3) AS slope FROM states
         WHERE sensor = 'steady' AND cluster_id IS NOT NULL GROUP BY cluster_id ORDER BY points DESC LIMIT 8",
    ),
    (
        "How three batch methods agree with those labels.",
        "SELECT method, clusters, round(adjusted_rand, 2) AS adjusted_rand, round(purity, 2) AS purity FROM agreement
         WHERE key = 'steady' ORDER BY method",
    ),
    ("Alerts.", "SELECT rule, key, severity, state, start_time, message FROM alerts ORDER BY start_time"),
];

pub(super) fn play(stage: &Stage) -> Result<Vec<String>> {
    let present = now() * SECOND;
    let (start, at) = (present - HISTORY, ((HISTORY - 3 * MINUTE) / SECOND) as f64);
    let waves = [
        ("steady", "sine", None, Arrivals::Regular(2.0)),
        ("growing", "sine", Some("sine amplitude=2"), Arrivals::Regular(2.0)),
        ("slowing", "cosine", Some("cosine period=120"), Arrivals::Poisson(4.0)),
    ];
    let mut feed = Feed { signals: Vec::new(), truth: false };
    for (seed, (name, first, then, arrivals)) in (1..).zip(waves) {
        let change = then.map(shape).transpose()?.map(|shape| Change { at, shape });
        feed.signals.push((name.into(), Signal::new(&shape(first)?, change.as_slice(), arrivals, start, seed)?));
    }
    println!(
        "Simulating an hour of three noisy waves. Three minutes ago, one doubled its amplitude and one its period."
    );
    let history = std::io::Cursor::new(feed.lines(start..present - BACKLOG));
    upload(&stage.client, "signal", &Reading::plain(Format::Csv, chrono_tz::UTC), history)?;
    stage.client.settle()?;
    let connection = TcpStream::connect(stage.address("loggers")?)?;
    // It ends with an error when the server stops.
    std::thread::spawn(move || feed.go_on(present - BACKLOG, connection));
    println!("The sensors now report live, over TCP.");
    stage.wait_for("SELECT 1 FROM alerts WHERE rule = 'new_regime' LIMIT 1")?;
    stage.client.ask::<serde_json::Value>(stage.client.post(&["v1", "jobs", "agreement", "run"])?)?;
    stage.show(&SIGHTS)?;
    let api = &stage.addresses.api;
    Ok(vec![
        format!("{api}/v1/views/states"),
        format!("{api}/v1/alerts"),
        format!("-X POST '{api}/v1/alerts/acknowledge?rule=too_high'"),
        format!("{api}/v1/rules/low/try -d '{{\"input\": \"signal\", \"when\": \"value < -1.5\", \"for\": \"5s\"}}'"),
    ])
}
