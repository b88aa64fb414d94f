//! Publishes to a broker, at QoS 1.

use std::time::Duration;

use bytes::Bytes;

use super::client::Broker;
use super::session::{self, Event, Events, Requests};
use crate::Failure;

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Publisher {
    broker: Broker,
    topic: String,
    connection: Option<(Requests, Events)>,
}

impl Publisher {
    pub(crate) fn new(broker: Broker, topic: String) -> Self {
        Self { broker, topic, connection: None }
    }

    async fn connect(broker: &Broker) -> Result<(Requests, Events), Failure> {
        let mut problem = String::new();
        for version in broker.versions() {
            let (requests, mut events) = session::open(broker, version);
            match events.next().await {
                Ok(_) => return Ok((requests, events)),
                Err(refusal) => problem = refusal,
            }
        }
        Err(Failure::new(problem))
    }

    /// Returns once the broker has taken all. After a failure the connection is dropped, so that no old
    /// acknowledgement is counted for a new message.
    pub(crate) async fn send(&mut self, messages: &[Bytes]) -> Result<(), Failure> {
        let (requests, mut events) = match self.connection.take() {
            Some(connection) => connection,
            None => Self::connect(&self.broker).await?,
        };
        let publish = async {
            for message in messages {
                requests.publish(&self.topic, message.clone()).await;
            }
            Ok(())
        };
        let confirm = async {
            let mut left = messages.len();
            while left > 0 {
                match tokio::time::timeout(PATIENCE, events.next()).await?.map_err(Failure::new)? {
                    Event::Published { accepted: true } => left -= 1,
                    Event::Published { accepted: false } => return Err(Failure::new("the broker refuses the message")),
                    _ => {}
                }
            }
            Ok(())
        };
        tokio::try_join!(publish, confirm)?;
        self.connection = Some((requests, events));
        Ok(())
    }

    /// Keeps the connection alive.
    pub(crate) async fn idle(&mut self) {
        if let Some((_, events)) = &mut self.connection {
            while events.next().await.is_ok() {}
            self.connection = None;
        }
    }
}
