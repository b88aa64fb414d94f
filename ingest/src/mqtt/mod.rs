//! MQTT, as a broker's client or as the endpoint that devices publish to. Either way a message
//! is acknowledged only once its records are durable, and in the order of arrival.

pub(crate) mod client;
pub(crate) mod listener;
pub(crate) mod publisher;
mod session;
mod wire;
