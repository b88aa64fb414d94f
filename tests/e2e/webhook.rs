//! A stand-in for a webhook's receiver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(crate) struct Webhook {
    pub url: String,
    /// What it answers. With 0, it drops the connection.
    pub status: AtomicU16,
    /// Each request that it accepted, as its headers in lower case and its body.
    pub accepted: Mutex<Vec<(String, Value)>>,
}

impl Webhook {
    pub(crate) fn new() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let hook = Arc::new(Self { url, status: 200.into(), accepted: Mutex::default() });
        let shared = hook.clone();
        std::thread::spawn(move || {
            for (connection, hook) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || hook.serve(BufReader::new(connection)));
            }
        });
        hook
    }

    fn serve(&self, mut connection: BufReader<TcpStream>) -> Option<()> {
        loop {
            let lines = connection.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head: String = lines.map(|line| line.to_lowercase() + "\n").collect();
            let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
            connection.read_exact(&mut body).ok()?;
            let status = Some(self.status.load(SeqCst)).filter(|&status| status != 0)?;
            if status == 200 {
                self.accepted.lock().unwrap().push((head, serde_json::from_slice(&body).unwrap()));
            }
            connection
                .get_mut()
                .write_all(format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").as_bytes())
                .ok()?;
        }
    }

    pub(crate) fn rows(&self) -> Vec<Value> {
        self.accepted.lock().unwrap().iter().flat_map(|(_, body)| body["rows"].as_array().unwrap().clone()).collect()
    }

    pub(crate) fn sink(&self, name: &str, input: &str) -> String {
        format!("\n[sinks.{name}]\ninput = '{input}'\nconnect = '{}'\n", self.url)
    }
}
