//! The traffic demo: rush hours, rain, and a jam.

use std::fmt::Write as _;
use std::io::{Cursor, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rumqttc::{AsyncClient, MqttOptions, QoS};
use tokio::io::AsyncWriteExt;
use weir_ingest::{Format, Reading};
use weir_simulate::{City, Fix};

use super::{INTERVAL, Stage, now};
use crate::Result;
use crate::client::Client;
use crate::commands::{import::upload, job};

const LIVE_PERIOD: Duration = Duration::from_secs(2);

const SIGHTS: [(&str, &str); 3] = [
    (
        "The slowest districts in the last closed interval. speed_ratio is speed over free flow, and indicator over usual speed.",
        "SELECT time, area, vehicles, round(mean_speed, 1) AS kmh, free_flow_speed, round(speed_ratio, 2) AS speed_ratio,
         round(indicator, 2) AS indicator
         FROM traffic WHERE time = (SELECT max(time) FROM hotspots) ORDER BY speed_ratio LIMIT 5",
    ),
    (
        "Hot spots: slow districts among slow neighbours (LL), by local Moran's I.",
        "SELECT node, round(value, 2) AS speed_ratio, round(i, 1) AS i, round(q, 4) AS q, quadrant FROM hotspots
         WHERE time = (SELECT max(time) FROM hotspots) AND significant AND quadrant = 'LL' ORDER BY i DESC LIMIT 7",
    ),
    (
        "The correlation of the hourly indicator with road friction: wet roads are slow roads.",
        "SELECT key, n, round(r, 2) AS r, round(r_adjusted, 2) AS r_adjusted, round(low, 2) AS low, round(high, 2) AS high
         FROM weather ORDER BY r DESC LIMIT 5",
    ),
];

fn city() -> City {
    City::new(1, now() - 4 * INTERVAL)
}

/// Writes the districts, and returns the configuration.
pub(super) fn prepare(folder: &Path) -> Result<String> {
    std::fs::write(folder.join("districts.geojson"), city().geojson())?;
    Ok(include_str!("traffic.toml").into())
}

pub(super) fn play(stage: &Stage) -> Result<Vec<String>> {
    let city = Arc::new(city());
    let (api, jam) = (&stage.addresses.api, city.jam());
    println!("Simulating {} days of a city with rush hours, rain, and now a jam around {jam}.", stage.days);
    let stored = load_history(&stage.client, &city, stage.days)?;
    println!("Stored {stored} fixes. The fleet now reports live, half over TCP and half over MQTT.");
    // It ends with an error when the server stops.
    stage.instance.runtime.spawn(drive(city.clone(), stage.address("fleet_tcp")?, stage.address("fleet_mqtt")?));
    job::run(&stage.client, job::Command::Run { name: "weather".into(), from: None, to: None, reset: false })?;
    stage.show(&SIGHTS)?;
    let latest =
        format!("SELECT time, events, mean_speed, layer FROM traffic WHERE area = '{jam}' ORDER BY time DESC LIMIT 8");
    Ok(vec![
        format!("'{api}/v1/traffic/traffic?area={jam}'"),
        format!("'{api}/v1/views/hotspots?format=geojson'"),
        format!("{api}/v1/sql -d \"{latest}\""),
    ])
}

fn load_history(client: &Client, city: &Arc<City>, days: u32) -> Result<u64> {
    let (end, reading) = (now(), Reading::plain(Format::Csv, chrono_tz::UTC));
    let times = (end - i64::from(days) * 86_400..=end).step_by(INTERVAL as usize);
    let weather: String = times.clone().step_by(4).map(|time| weather_csv(city, time)).collect();
    upload(client, "road_weather", &reading, Cursor::new(weather))?;
    let city = city.clone();
    let (reader, mut writer) = std::io::pipe()?;
    std::thread::spawn(move || {
        times.into_iter().try_for_each(|time| writer.write_all(fixes_csv(city.fixes(time), time).as_bytes()))
    });
    let counts = upload(client, "gps", &reading, reader)?.counts;
    client.settle()?;
    Ok(counts.stored)
}

fn weather_csv(city: &City, time: i64) -> String {
    city.friction(time).map(|(area, friction)| format!("{area},{time},{friction:.2}\n")).collect()
}

fn fixes_csv(fixes: impl Iterator<Item = Fix>, time: i64) -> String {
    let mut text = String::new();
    for Fix { vehicle, lat, lon, speed } in fixes {
        // Whole numbers with an exponent are several times quicker to write than decimals.
        let [lat, lon, speed] = [lat * 1e5, lon * 1e5, speed * 10.0].map(|value| value as i32);
        let _ = writeln!(text, "bus{vehicle},{time},{lat}e-5,{lon}e-5,{speed}e-1");
    }
    text
}

/// Reports as devices would: CSV lines over TCP, and one JSON message per fix over MQTT.
async fn drive(city: Arc<City>, tcp: SocketAddr, mqtt: SocketAddr) -> Result<()> {
    let mut lines = tokio::net::TcpStream::connect(tcp).await?;
    let (publisher, mut events) =
        AsyncClient::new(MqttOptions::new("demo-fleet", mqtt.ip().to_string(), mqtt.port()), 1024);
    tokio::spawn(async move { while events.poll().await.is_ok() {} });
    loop {
        let time = now();
        let (by_tcp, by_mqtt): (Vec<Fix>, Vec<Fix>) = city.fixes(time).partition(|fix| fix.vehicle % 2 == 0);
        lines.write_all(fixes_csv(by_tcp.into_iter(), time).as_bytes()).await?;
        for Fix { vehicle, lat, lon, speed } in by_mqtt {
            let message = format!(
                r#"{{"vehicle":"bus{vehicle}","time":{time},"lat":{lat:.5},"lon":{lon:.5},"speed":{speed:.1}}}"#
            );
            publisher.publish(format!("fleet/bus{vehicle}/gps"), QoS::AtLeastOnce, false, message).await?;
        }
        tokio::time::sleep(LIVE_PERIOD).await;
    }
}
